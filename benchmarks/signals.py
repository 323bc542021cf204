"""What each signal of the default model is worth: the change in accuracy when it is fitted without that one."""

import statistics
import sys
from unittest.mock import patch

from cases import Case
from harness import Bench, Table, accuracy_of
from ratings import CASES as RATED
from recipes import RECIPES

import kithrec as kr
from kithrec.models.ensemble.signals import SIGNALS


def changes(case: Case) -> dict[str, float]:
    """For each signal that the case can feed."""
    data = case.dataset()
    model = kr.Ensemble(rater=False).fit(data)
    whole = accuracy_of(model, case)
    fed = model.scorer.ranker.signals.states.keys() - (set() if "trust" in case.sides else {"friends"})
    found = {}
    for signal in (signal for signal in SIGNALS if signal.name in fed):
        with patch.object(signal, "fit", return_value=None):
            found[signal.name] = accuracy_of(model.unfitted().fit(data), case) / whole - 1
    print(case.name, ", ".join(f"{name} {change:+.1%}" for name, change in found.items()), file=sys.stderr)
    return found


def percent(change: float) -> str:
    return f"{change:+.1%}".replace("-", "−")


def table(bench: Bench) -> Table:
    by_case = {case.name: changes(case) for case in bench.cases(*(name for name in RECIPES if name not in RATED))}
    yield ["Without", "Cases that feed it", "Mean change", "The two largest losses", "The largest gain"]
    for signal in SIGNALS:
        if found := sorted((each[signal.name], name) for name, each in by_case.items() if signal.name in each):
            losses = [f"{percent(change)} on `{name}`" for change, name in found[:2] if change < 0]
            gains = [f"{percent(change)} on `{name}`" for change, name in found[-1:] if change > 0]
            mean = statistics.mean(change for change, _ in found)
            yield [signal.name, len(found), percent(mean), ", ".join(losses), ", ".join(gains)]
