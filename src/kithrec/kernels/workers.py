"""Where large pieces of work go: shards of a matrix, batches of lists, folds and trials.

By default they run here, one after another. `kithrec.cluster` puts other machines behind the same two calls.
Either way, a piece spreads its own blocks over threads with `runner.run`.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import starmap
from typing import Any, TypeVar

T = TypeVar("T")


class Workers:
    """This process, as the only worker."""

    count = 1

    def keep(self, value: object) -> Any:
        """What to put in tasks in place of a large value, so that it travels to a worker only once."""
        return value

    def each(self, function: Callable[..., T], tasks: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        """`function(*task)` for each task, lazily and in order. The first `count` go to one worker each, in turn.

        A task may run on copies, and more than once, so only its result counts.
        """
        return starmap(function, tasks)


HERE = Workers()
_current = ContextVar("workers", default=HERE)
current = _current.get


@contextmanager
def using(workers: Workers) -> Iterator[None]:
    token = _current.set(workers)
    try:
        yield
    finally:
        _current.reset(token)
