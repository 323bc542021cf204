"""Options that come as text, on the command line or in a query."""

from collections.abc import Sequence
from typing import Any

from kithrec.errors import InputError, require


def commas(text: str | None) -> list[str] | None:
    return None if text is None else [word.strip() for word in text.split(",") if word.strip()]


def assignments(texts: Sequence[str], option: str) -> dict[str, str]:
    for text in texts:
        require("=" in text, f"{option} takes KEY=VALUE, not {text!r}")
    return {key.strip(): value.strip() for key, _, value in (text.partition("=") for text in texts)}


def amounts(texts: Sequence[str], option: str, kind: type) -> dict[str, Any]:
    """As `assignments`, for numbers, whose names may hold a = too."""
    try:
        return {name.strip(): kind(number) for name, number in (text.rsplit("=", 1) for text in texts)}
    except ValueError:
        raise InputError(f"{option} takes NAME=NUMBER, not {' '.join(texts)!r}") from None
