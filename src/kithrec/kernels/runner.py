"""Runs serial kernels over blocks of rows on one thread pool.

Blocks are cut by the data alone and results come back in block order, so the thread count never changes a result.
"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np

from kithrec.kernels.jit import Array

Blocks: TypeAlias = Sequence[tuple[int, int]]
T = TypeVar("T")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
MAX_BLOCKS = 64
GRAIN_SCALE = 1.0  # Multiplies every grain. Tests lower it, so that little data still makes many blocks.

_threads: ContextVar[int] = ContextVar("threads", default=CORES)


def cut(work: Array, grain: int = 20_000, most: int = MAX_BLOCKS) -> Blocks:
    """Cuts rows into at most `most` ranges of about equal work, each worth at least `grain`."""
    if len(work) <= 1:
        return [(0, len(work))]
    total = np.cumsum(work)
    count = min(most, int(total[-1] / (grain * GRAIN_SCALE)))
    if count <= 1:
        return [(0, len(total))]
    inner = np.searchsorted(total, total[-1] * np.arange(1, count) / count) + 1
    return list(pairwise(sorted({0, *inner.tolist(), len(total)})))


def cut_evenly(rows: int, grain: int = 20_000, most: int = MAX_BLOCKS) -> Blocks:
    """As `cut`, for rows of equal work."""
    count = max(1, min(most, rows, int(rows / (grain * GRAIN_SCALE))))
    return list(pairwise(rows * block // count for block in range(count + 1)))


def run(function: Callable[..., T], blocks: Blocks, *arguments: Any) -> list[T]:
    """Calls `function(start, stop, *arguments)` for each block. The calling thread works too, so calls may nest."""
    if len(blocks) == 1:
        return [function(*blocks[0], *arguments)]
    results: list[Any] = [None] * len(blocks)
    waiting = iter(list(enumerate(blocks)))

    def work() -> None:
        try:
            for place, (start, stop) in waiting:
                results[place] = function(start, stop, *arguments)
        finally:
            list(waiting)  # After a failure or Ctrl-C, the other threads find nothing left.

    others = [_pool().submit(copy_context().run, work) for _ in range(min(_threads.get(), len(blocks)) - 1)]
    try:
        work()
    finally:
        for other in others:
            if not other.cancel():
                other.result()
    return results


def each(function: Callable[..., T], *arguments: Sequence[Any]) -> list[T]:
    """As `map`, with the calls side by side."""
    calls = list(zip(*arguments, strict=True))
    return run(lambda place, _: function(*calls[place]), list(pairwise(range(len(calls) + 1))))


@contextmanager
def threads(count: int | None) -> Iterator[None]:
    """Sets how many threads `run` uses. None leaves it as it is, which at first is every core."""
    token = _threads.set(count or _threads.get())
    try:
        yield
    finally:
        _threads.reset(token)


def thread_count() -> int:
    return _threads.get()


def serial_blas() -> AbstractContextManager[Any]:
    """Holds BLAS to one thread, because its threaded sums depend on the thread count."""
    return _blas_controller("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")


@cache
def _blas_controller(scipy_loaded: bool) -> Any:
    """Finding the libraries is slow, so it is done again only once SciPy has brought its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_BLOCKS, thread_name_prefix="kithrec")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
