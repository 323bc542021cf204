"""Compiles the pass without any data. The first fit runs this module beside itself."""

from typing import Any

import numpy as np
from numba import typeof

from kithrec.data.rows import Rows
from kithrec.kernels.jit import kernel
from kithrec.models.ensemble.chain import chain_of, views_of
from kithrec.models.ensemble.network import Weights
from kithrec.models.ensemble.passes import NO_SAMPLES
from kithrec.models.ensemble.scoring import Answers, Ranking, serve
from kithrec.models.ensemble.shared.histories import EVENT_COLUMNS, PAIR_COLUMNS, Events, Interactions, view
from kithrec.models.ensemble.shared.state import PeopleView, SharedView
from kithrec.models.ensemble.signals import SIGNALS
from kithrec.models.ensemble.views import sparse_view
from kithrec.models.ensemble.workspace import Work, scratch_for

CODES = np.empty(0, np.int32)
CODE_MATRIX = np.empty((0, 0), np.int32)
MATRIX = np.empty((0, 0), np.float32)


def signature() -> tuple[Any, ...]:
    """The types of the pass's arguments, which are the same for all data."""
    interactions = view(Interactions, Rows.empty(0, **PAIR_COLUMNS))
    shared = _blank(
        SharedView,
        interactions=interactions,
        counts=np.empty((0, 0)),
        head=CODES,
        places=CODES,
        item_vectors=MATRIX,
        user_vectors=MATRIX,
    )
    people = _blank(
        PeopleView,
        interactions=interactions,
        events=view(Events, Rows.empty(0, **EVENT_COLUMNS)),
        users=CODES,
        vectors=MATRIX,
        contexts=CODE_MATRIX,
        now=np.empty(0),
    )
    answers = _blank(
        Answers,
        traits=MATRIX,
        allowed=np.empty(0, bool),
        items=CODE_MATRIX,
        scores=MATRIX,
        log_odds=np.empty(0, np.float32),
        inputs=MATRIX,
    )
    work = Work(shared, people, scratch_for(0))
    ranking = Ranking(Weights(MATRIX, MATRIX, MATRIX, MATRIX, np.empty(0, np.int64)), MATRIX, MATRIX, False, 0)
    return tuple(map(typeof, (0, 0, chain_of(views_of(SIGNALS, {})), work, ranking, answers, NO_SAMPLES)))


def _blank(kind: Any, **given: Any) -> Any:
    """The fields that are not given are numbers, or else sparse rows."""
    numbers = {name: hint() for name, hint in kind.__annotations__.items() if hint in (bool, float)}
    return kind(**dict.fromkeys(kind._fields, sparse_view(Rows.empty(0))) | numbers | given)


if __name__ == "__main__":
    kernel(serve).compile(signature())  # type: ignore[attr-defined]
