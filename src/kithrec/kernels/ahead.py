"""Has a second process compile a long kernel into the cache, since Numba compiles one at a time in each."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core import event

from kithrec.kernels.jit import awaits_caching

HAS_PYTHON = Path(sys.executable or "").name.lower().startswith("python")  # A program that embeds it names itself.

_compilers: dict[Callable[..., Any], subprocess.Popen[bytes] | None] = {}


def start(function: Callable[..., Any], module: str) -> None:
    """Runs the module that compiles the function, unless the cache has it. If that fails, it is compiled on use."""
    if function not in _compilers:
        _compilers[function] = None
        if HAS_PYTHON and awaits_caching(function):
            command = [sys.executable, "-P", "-m", module]  # With -P, nothing is imported from the current folder.
            nowhere = subprocess.DEVNULL
            _compilers[function] = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)


def wait_for(function: Callable[..., Any]) -> None:
    if compiler := _compilers.get(function):
        with event.trigger_event("numba:compiler_lock"):  # So that timings count it as compiling.
            compiler.wait()
