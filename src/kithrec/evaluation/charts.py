"""The report's charts, as SVG."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np

from kithrec.data.metrics import METRICS
from kithrec.errors import import_extra
from kithrec.evaluation.ablation import INPUTS
from kithrec.evaluation.result import BASELINES, Evaluation

INK, MUTED, ACCENT = "#1d2433", "#7b8494", "#2457c5"
VERDICTS = {"helps": "#1a7f46", "hurts": "#b3261e"}
STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "text.color": INK,
    "text.parse_math": False,  # A label is text, even with dollars in it.
    "text.usetex": False,
    "svg.hashsalt": "kithrec",
}
WIDTH = 9.6  # Inches.
LINE = 0.055  # The height of a label, as a share of its axes.


def accuracy_against_time(result: Evaluation) -> bytes:
    def draw(axes: Any, place: int) -> None:
        metric = result.metrics[place]
        rows = result.ranked(metric)
        seconds, figures = np.maximum(rows["fit_seconds"].to_numpy(), 1e-3), rows[metric].to_numpy()
        colours = [MUTED if name in BASELINES.values() else ACCENT for name in rows["model"]]
        axes.scatter(seconds, figures, c=colours, zorder=3)
        axes.set(xscale="log", xlabel="Seconds to fit", title=_title(result, metric))
        axes.set_xlim(seconds.min() / 2, seconds.max() * 2)
        axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
        axes.minorticks_off()
        axes.margins(y=0.12)
        if METRICS[metric].sign < 0:
            axes.invert_yaxis()
        # Names stand in a column beside the plot, where close points cannot hide each other's.
        bottom, top = axes.get_ylim()
        step, order = min(LINE, 1 / rows.height), np.arange(rows.height)
        heights = np.minimum.accumulate((figures - bottom) / (top - bottom) + step * order) - step * order
        heights = np.maximum(heights, step * order[::-1])
        line = {"arrowstyle": "-", "color": "#c9ced8", "linewidth": 0.7, "relpos": (0, 0.5)}
        for name, point, height in zip(rows["model"], zip(seconds, figures, strict=True), heights, strict=True):
            axes.annotate(_short(name), point, (1.03, height), textcoords="axes fraction", va="center", arrowprops=line)

    return _panels(len(result.metrics), 2, 3.4, draw)


def ablation_intervals(result: Evaluation) -> bytes | None:
    """Gains point right, whichever way the metric runs."""
    panels = result.ablation.drop_nulls("low").partition_by("metric", maintain_order=True)
    if not panels:
        return None

    def draw(axes: Any, place: int) -> None:
        rows, metric = panels[place], panels[place]["metric"][0]
        sign, several = METRICS[metric].sign, result.ablation["model"].n_unique() > 1
        for at, row in enumerate(rows.iter_rows(named=True)):
            colour = VERDICTS.get(row["verdict"], MUTED)
            axes.plot([sign * row["low"], sign * row["high"]], [at, at], color=colour, linewidth=2)
            axes.plot(sign * row["difference"], at, "o", color=colour)
        names = [
            INPUTS[name].removeprefix("the ") + f" ({_short(model)})" * several
            for name, model in rows.select("input", "model").iter_rows()
        ]
        axes.axvline(0, color=INK, linewidth=0.8)
        axes.set_yticks(range(rows.height), names)
        axes.set(ylim=(rows.height - 0.5, -0.5), title=METRICS[metric].of.capitalize())
        axes.set_xlabel(f"{'Rise' if sign > 0 else 'Fall'} in {result.label(metric)} that the input brings")
        axes.locator_params(axis="x", nbins=5)

    return _panels(len(panels), 2, 1 + 0.32 * max(rows.height for rows in panels), draw)


def loss_curves(result: Evaluation) -> bytes | None:
    curves = [
        (label, name, values)
        for label, report in result.reports.items()
        for name, values in report.curves.items()
        if len(values) > 1
    ]

    def draw(axes: Any, place: int) -> None:
        label, name, values = curves[place]
        axes.plot(range(1, len(values) + 1), values, color=ACCENT)
        axes.set(title=f"{_short(label)}: {name}", xlabel="Step")
        axes.locator_params(axis="x", integer=True, nbins=5)
        axes.ticklabel_format(axis="y", useOffset=False)

    return _panels(len(curves), 3, 2.1, draw) if curves else None


def _panels(count: int, columns: int, height: float, draw: Callable[[Any, int], None]) -> bytes:
    with import_extra("matplotlib", "report").rc_context(STYLE):
        from matplotlib.figure import Figure

        columns = min(columns, max(count, columns - 1))
        rows, svg = -(-count // columns), io.BytesIO()
        figure = Figure(figsize=(WIDTH, height * rows), layout="constrained")
        for place in range(count):
            draw(figure.add_subplot(rows, columns, place + 1), place)
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def _title(result: Evaluation, metric: str) -> str:
    return f"{METRICS[metric].of.capitalize()}: {result.label(metric)}, best at the top"


def _short(label: str) -> str:
    return label if len(label) <= 28 else f"{label[:13]}…{label[-14:]}"
