"""Calls a kernel whose arguments hold hundreds of arrays, most of which stay from one call to the next.

Numba would look at the type of each array at every call, which takes longer than a short list does.
"""

from collections.abc import Callable
from typing import Any

from numba import typeof
from numba._dispatcher import compute_fingerprint

_entries: dict[tuple[Any, bytes], Callable[..., None]] = {}


def types_of(*values: Any) -> bytes:
    """What Numba tells the types of arguments apart by."""
    return compute_fingerprint(values)


def call(kernel: Any, types: bytes, *arguments: Any) -> None:
    """Calls the kernel. Nothing is checked, so `types` must cover every argument whose type can differ."""
    if (entry := _entries.get((kernel, types))) is None:
        entry = _entries[kernel, types] = kernel.compile(tuple(map(typeof, arguments)))
    entry(*arguments)
