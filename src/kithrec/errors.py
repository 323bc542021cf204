"""The errors that users are meant to see."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """Something is wrong with a file, an option or a request. The message names the cause."""


class StorageError(InputError):
    """A file could not be written, through no fault of the request."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among the choices."""
    options = list(choices)
    hint = "".join(f" Did you mean {close!r}?" for close in difflib.get_close_matches(name, options, n=1))
    listed = ", ".join(options[:20]) + (", ..." if len(options) > 20 else "")
    return InputError(f"unknown {kind} {name!r}.{hint} " + (f"Choose from: {listed}." if options else "There is none."))


def require(holds: object, message: str) -> None:
    if not holds:
        raise InputError(message)


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"this needs the {extra!r} extra. In a clone of kithrec: pip install '.[{extra}]'") from error
