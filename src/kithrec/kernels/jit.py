"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.core import event
from numpy.typing import NDArray

from kithrec.progress import log

Array: TypeAlias = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])

# The other fast-math flags would break checks for NaN, which marks a missing rating or time.
OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: F) -> F:
    """A function that Python calls. It is compiled on first use and cached on disk."""
    return cast(F, numba.njit(cache=True, **OPTIONS)(function))


def helper(function: F) -> F:
    """A small function that only kernels call. LLVM inlines it into them."""
    return cast(F, numba.njit(forceinline=True, **OPTIONS | {"no_cpython_wrapper": True})(function))


class _CompileNotice(event.Listener):
    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("kithrec."):
            self.given = True
            log.info("Compiling kernels for this machine. Later runs reuse them.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
