# mypy: disable-error-code="attr-defined, no-untyped-call"
"""How every kernel is compiled and kept."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from inspect import getfile
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.core import caching
from numba.core.runtime.nrt import rtsys
from numpy.typing import NDArray

from kithrec.kernels.compiler import KernelCompiler, make_callable
from kithrec.progress import log

Array: TypeAlias = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])

# The other fast-math flags would break checks for NaN, which marks a missing rating or time.
OPTIONS: dict[str, Any] = {
    "nopython": True,
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
}
ALLOCATORS = {"empty", "zeros", "full"}


def kernel(function: F, *, cached: bool = True) -> F:
    """A function that Python calls. It is compiled on first use and cached on disk.

    It returns no array, and makes new ones only with NumPy's ALLOCATORS. If it names none, it counts no references.
    """
    allocates = not ALLOCATORS.isdisjoint(function.__code__.co_names)
    dispatcher = numba.jit(function, pipeline_class=KernelCompiler, **OPTIONS | {"_nrt": allocates})
    if cached:
        dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


def awaits_caching(function: Callable[..., Any]) -> bool:
    """Whether the cache lacks this kernel, and could keep it."""
    stored = _Cache(function)
    with suppress(OSError):
        return os.access(stored.cache_path, os.W_OK) and not any(file._load_index() for file in stored._files)
    return False


def helper(function: F) -> F:
    """A small function that only kernels call, and that is inlined into them. It neither makes nor returns an array."""
    make_callable(function, OPTIONS | {"forceinline": True})
    return function


def subroutine(function: F) -> F:
    """As `helper`, but never inlined: a part of a long kernel, which would be slow to compile in one piece."""
    make_callable(function, OPTIONS)
    return function


def chosen_by_type(body_for: Callable[[Any], Any]) -> Callable[[F], F]:
    """Makes a subroutine of a declaration. Its code is body_for(the Numba type of its first argument)."""

    def declare(function: F) -> F:
        make_callable(function, OPTIONS, body_for)
        return function

    return declare


class _Unwritable(caching.InTreeCacheLocator):
    """The last resort, so that a cache can be read where none can be written."""

    def ensure_cache_path(self) -> None:
        return


class _Store(caching.CompileResultCacheImpl):
    _locator_classes = (*caching.CompileResultCacheImpl._locator_classes, _Unwritable)  # type: ignore[assignment]


class _Cache(caching.FunctionCache):
    """It is written in NUMBA_CACHE_DIR, or beside the source, or else in the user's cache folder.

    The first choice is read even where it cannot be written, which Numba would not do.
    """

    _impl_class = _Store  # type: ignore[assignment]

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        source = getfile(function)
        # Numba would miss a change to a helper in another file.
        stamp = _stamp(Path(__file__).parent) + _stamp(Path(source).parent)
        first_choice = caching.UserProvidedCacheLocator if numba.config.CACHE_DIR else caching.InTreeCacheLocator
        folders = (self.cache_path, first_choice(function, source).get_cache_path())
        self._files = [caching.IndexDataCacheFile(each, self._impl.filename_base, stamp) for each in folders]
        self._cache_file = self._files[0]

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it can compile, which takes a third of a second."""
        rtsys.initialize(context)
        for file in self._files:
            with suppress(OSError):
                if stored := file.load(self._index_key(signature, context.codegen())):
                    return self._impl.rebuild(context, stored)
        return _say_once("Compiling the kernels that this step needs. Later runs reuse them.")

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError:
            _say_once("Kernels are compiled on every run, as no folder can keep them. Name one in NUMBA_CACHE_DIR.")


@cache
def _stamp(folder: Path) -> bytes:
    return sha256(b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))).digest()


@cache
def _say_once(note: str) -> None:
    log.warning(note)
