"""The signals that were fitted on one Dataset, and running the compiled pass over people."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from kithrec.core.scorer import Eligible, Lists, People
from kithrec.data.changes import Changes
from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.kernels import ahead
from kithrec.kernels.jit import Array, kernel
from kithrec.kernels.lanes import whole_lanes
from kithrec.kernels.runner import cut_evenly, run, thread_count
from kithrec.models.ensemble import dispatch
from kithrec.models.ensemble.chain import chain_of, views_of
from kithrec.models.ensemble.network import Network, Weights
from kithrec.models.ensemble.overlap import overlapped
from kithrec.models.ensemble.scoring import Answers, Ranking, Samples, serve
from kithrec.models.ensemble.shared.state import Config, Shared, SharedView
from kithrec.models.ensemble.signal import Column, Signal, columns_of
from kithrec.models.ensemble.signals import SIGNALS
from kithrec.models.ensemble.traits import TRAITS
from kithrec.models.ensemble.views import SparseView, check_types, sparse_view
from kithrec.models.ensemble.workspace import Work, scratch_for
from kithrec.storage.checkpoints import stage

_NOTHING = np.empty((0, 0), np.float32)
_NO_ROWS = sparse_view(Rows.empty(0))
NO_SAMPLES = Samples(_NO_ROWS, np.empty(0), _NOTHING, _NOTHING, _NOTHING, _NOTHING, np.empty((0, 0), bool))


@dataclass
class Aligned:
    """A network in the order of some signals' columns."""

    scales: Array
    usual: Array
    weights: Weights


class _Views(NamedTuple):
    """What the pass reads of the model. They are kept from one update to the next."""

    shared: SharedView
    states: list[tuple[Any, int]]
    types: bytes
    built_in: bool  # Whether all signals are the package's own.

    @classmethod
    def of(cls, shared: SharedView, states: list[tuple[Any, int]]) -> "_Views":
        built_in = all(view.__module__.startswith("kithrec.") for view, _ in states)
        return cls(shared, states, dispatch.types_of(shared, *states), built_in)


@dataclass
class Signals:
    shared: Shared
    states: dict[str, Signal]  # By name. One that the data cannot feed is absent.

    def __post_init__(self) -> None:
        self._views: _Views | None = None

    @classmethod
    def of(cls, data: Dataset, config: Config, start: Array | None = None) -> "Signals":
        """`start` holds the users' ALS vectors from a validation fold."""
        shared = stage(Shared, Shared.of, data, config, start)
        states = overlapped(data, *(partial(kind.fit, data, shared) for kind in SIGNALS))
        return cls(shared, {state.name: state for state in states if state})

    @cached_property
    def owners(self) -> list[Signal]:
        """For each column, its signal."""
        return [self.states[kind.name] for kind in SIGNALS if kind.name in self.states for _ in kind.columns]

    @cached_property
    def columns(self) -> dict[str, Column]:
        return columns_of(kind for kind in SIGNALS if kind.name in self.states)

    def prior(self) -> Network:
        priors = np.array([(column.logarithmic, column.relative) for column in self.columns.values()])
        return Network.of_priors(list(self.columns), TRAITS, priors)

    def aligned(self, network: Network) -> Aligned:
        return Aligned(*network.aligned(list(self.columns), TRAITS))

    def fold_in(self, data: Dataset, changes: Changes) -> None:
        self._views = None
        edit = self.shared.fold_in(data, changes)
        for state in self.states.values():
            state.fold_in(data, self.shared, edit)

    def check(self, data: Dataset) -> None:
        self.shared.check(data)
        for state in self.states.values():
            check_types(state)
            state.check(data, self.shared)

    def run(
        self,
        data: Dataset,
        network: Aligned,
        people: People,
        contexts: Array,
        keep_seen: bool = False,
        *,
        listing: tuple[Eligible, Lists] | None = None,
        asked: Rows | None = None,
        with_inputs: bool = False,
        samples: Samples = NO_SAMPLES,
    ) -> Answers:
        """Fills the lists and the samples, and scores the packed items that each person is `asked` about.

        `contexts` has a row for each person.
        """
        count = len(people)
        nobody = Rows.empty(count)
        eligible, lists = listing or (Eligible(data.items.available, nobody), Lists.empty(count, 0))
        asked = nobody if asked is None else asked
        answers = Answers(
            traits=np.empty((count, len(TRAITS)), np.float32),
            allowed=eligible.allowed,
            banned=sparse_view(eligible.banned),
            items=lists.items,
            scores=lists.scores,
            asked=SparseView(asked.spans, asked.index, np.empty(len(asked.index), np.float32)),
            log_odds=np.empty(len(asked.index), np.float32),
            inputs=np.empty((len(asked.index), len(network.usual) * with_inputs), np.float32),
        )
        views = self._views = self._views or _Views.of(self.shared.view(data), views_of(SIGNALS, self.states))
        served = self.shared.people_view(data, people, contexts)
        ranking = Ranking(network.weights, network.scales, self._of_own, keep_seen, self.shared.config.new_every)
        codes = max(len(data.users), len(data.items), data.items.width)
        sizes = codes, len(self.shared.factors.precision), network.scales.shape[1]
        types = views.types + dispatch.types_of(served, ranking, answers, samples)

        def serve_block(start: int, stop: int) -> None:
            work = Work(views.shared, served, scratch_for(*sizes))
            arguments = start, stop, chain_of(views.states), work, ranking, answers, samples
            dispatch.call(_compiled(views.built_in), types, *arguments)

        run(serve_block, cut_evenly(count, 16))
        return answers

    @cached_property
    def _of_own(self) -> Array:
        flags = np.zeros((1, whole_lanes(len(self.columns))), np.float32)
        flags[0, : len(self.columns)] = [column.of_own_items for column in self.columns.values()]
        return flags


def compile_ahead() -> None:
    """The pass takes as long to compile as all other kernels of a fit, so a spare core starts on it at once."""
    if thread_count() > 1:
        ahead.start(serve, "kithrec.models.ensemble.blank_pass")


@cache
def _compiled(built_in: bool) -> Callable[..., None]:
    """The cache of compiled code would not notice a change to a signal from outside the package."""
    ahead.wait_for(serve)
    return kernel(serve, cached=built_in)
