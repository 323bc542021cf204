"""The model file: a safetensors file whose metadata is a JSON tree that points at its arrays.

Each array is followed by some spare rows of zeros, and the file is mapped copy-on-write. So an update writes to
a few private pages, and neither copies the model nor touches the file.

A dataclass is stored by its fields' names. To rename a field, keep its stored name: `field(metadata={"stored": OLD})`.
"""

import hashlib
import json
import mmap
import os
import zlib
from bisect import bisect
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields, is_dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin, get_type_hints

import numpy as np
import polars as pl

from kithrec.data import validate
from kithrec.data.arrays import front_of
from kithrec.data.edits import Edits
from kithrec.data.ids import HashSet, Ids
from kithrec.data.rows import Rows
from kithrec.errors import InputError
from kithrec.files import WINDOWS, replacing, stamp
from kithrec.kernels.jit import Array
from kithrec.storage import migrations

FORMAT = 2
SPARE_VALUES = 4096  # Room for updates after a flat array, beside a 64th of its length.
SPARE_ROWS = 64  # The same after a matrix.
ALWAYS_CHECKED = 32 << 20  # Bytes of a file that take no time to check.


class LaterFormatError(InputError):
    """A file is of a later release."""


def write(path: str | os.PathLike[str], parts: dict[str, Any], *, private: bool = False) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    arrays: dict[str, Array] = {}
    tree = json.dumps({"format": FORMAT, "parts": _flattened(parts, arrays)}, separators=(",", ":"))
    with replacing(path, private=private) as scratch:
        try:
            save_file(arrays, scratch, {"kithrec": json.dumps([zlib.crc32(tree.encode()), tree])})
        except SafetensorError as error:
            raise OSError(str(error)) from error


def digest(parts: dict[str, Any]) -> str:
    """Differs where a file of these parts would."""
    return hashlib.sha256(json.dumps(_flattened(parts, {})).encode()).hexdigest()[:16]


def revision_of(path: str | os.PathLike[str]) -> str | None:
    """What names a model's saved state. Folding the journal in keeps it. None if no model can be read."""
    with suppress(InputError), ModelFile(path).parts() as parts:
        return parts["revision"]
    return None


class ModelFile:
    """An open model file, whose parts are rebuilt by their types.

    A mapped file may be replaced, but writing into it would pull the arrays away. One that is not mapped is copied.
    Checking a large file would read all of it, so that is done once, and not again until the file changes.
    """

    def __init__(self, path: str | os.PathLike[str], mapped: bool = True) -> None:
        self.path = path
        self._claims: list[tuple[int, int]] = []
        mapped = mapped and not WINDOWS  # There, nobody could replace a file that is mapped.
        try:
            with Path(path).open("rb") as file:
                self.stamp = stamp(file.fileno())
                size = os.fstat(file.fileno()).st_size
                self._bytes = mmap.mmap(file.fileno() if mapped else -1, size, access=mmap.ACCESS_COPY) if size else b""
                if isinstance(self._bytes, mmap.mmap) and not mapped:
                    with suppress(AttributeError, OSError):  # Where there are huge pages, a large model is faster.
                        self._bytes.madvise(mmap.MADV_HUGEPAGE)
                    file.readinto(self._bytes)
            self._start = 8 + int.from_bytes(self._bytes[:8], "little")
            self._header = json.loads(self._bytes[8 : self._start if self._start <= size else 0])
            self._checksum, self._tree = json.loads(self._header["__metadata__"]["kithrec"])
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(f"{path} is not a kithrec model, or it is damaged") from error
        self.checked = size > ALWAYS_CHECKED and _was_verified(path, self.stamp)

    @contextmanager
    def parts(self) -> Iterator[dict[str, Any]]:
        """The tree. Whatever goes wrong while it is rebuilt and checked is damage to the file."""
        try:
            _verify(self._tree.encode(), self._checksum)
            tree = json.loads(self._tree)
            if tree["format"] > FORMAT:
                raise LaterFormatError(
                    f"it has format {tree['format']}, and this kithrec reads up to {FORMAT}. Upgrade kithrec"
                )
            yield migrations.upgrade_model(tree["parts"], tree["format"])
        except InputError as error:
            raise type(error)(f"{self.path}: {error}") from error
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            ArithmeticError,
            pl.exceptions.PolarsError,
        ) as error:
            raise InputError(f"{self.path} is damaged: {error}") from error

    def rebuilt(self, node: Any, kind: Any) -> Any:
        origin = get_origin(kind)
        inner = get_args(kind)
        if kind == Array:
            return self._array(**node)
        if origin in (Union, UnionType):
            return None if node is None else self.rebuilt(node, next(each for each in inner if each is not NoneType))
        if isinstance(kind, type) and is_dataclass(kind):
            known = stored_fields(kind)
            return kind(**{known[name].name: self.rebuilt(value, known[name].kind) for name, value in node.items()})
        if origin is dict and hasattr(inner[1], "named"):  # Each key names a subclass, or one that is gone.
            return {key: self.rebuilt(value, kind) for key, value in node.items() if (kind := inner[1].named(key))}
        if origin is dict:
            return {key: self.rebuilt(value, inner[1]) for key, value in node.items()}
        if origin in (list, tuple):
            return origin(node if inner[0] in (str, int, float) else [self.rebuilt(each, inner[0]) for each in node])
        return node

    def _array(self, name: str, dtype: str, shape: list[int], spare: int, checksum: int) -> Array:
        validate.holds(np.dtype(dtype).kind in "biuf" and min(spare, *shape) >= 0)
        if 0 in shape[1:]:
            return np.empty(shape, dtype)
        (start, stop), (after, end) = (self._header[key]["data_offsets"] for key in (name, f"{name}+"))
        if self._start + end > len(self._bytes):
            raise ValueError("it is cut short")
        buffer: Array = np.ndarray((shape[0] + spare, *shape[1:]), dtype, self._bytes, self._start + start)
        array = front_of(buffer, shape[0])
        validate.holds(
            start + array.nbytes == stop == after and start + buffer.nbytes == end and self._claim(start, end)
        )
        if not self.checked:
            _verify(array.data if array.size else b"", checksum)
        return array

    def _claim(self, start: int, end: int) -> bool:
        """Arrays must not overlap, or an update of one would rewrite the indices of another."""
        place = bisect(self._claims, (start, end))
        self._claims.insert(place, (start, end))
        return all(left[1] <= right[0] for left, right in pairwise(self._claims[max(place - 1, 0) : place + 2]))


def _verify(content: bytes | memoryview, checksum: int) -> None:
    if zlib.crc32(content) != checksum:
        raise ValueError("it fails its checksum")


def _mark_of(path: str | os.PathLike[str]) -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("kithrec") / "checked" / hashlib.sha256(bytes(Path(path).resolve())).hexdigest()[:32]


def mark_verified(path: str | os.PathLike[str], file_stamp: str) -> None:
    """Notes that the file with this stamp has passed its checks."""
    with suppress(OSError):  # Without a cache, the file is simply checked each time.
        if Path(path).stat().st_size > ALWAYS_CHECKED:
            _mark_of(path).parent.mkdir(parents=True, exist_ok=True)
            _mark_of(path).write_text(file_stamp)


def _was_verified(path: str | os.PathLike[str], file_stamp: str) -> bool:
    with suppress(OSError):
        return _mark_of(path).read_text() == file_stamp
    return False


class StoredField(NamedTuple):
    name: str
    kind: Any


@cache
def stored_fields(kind: type) -> dict[str, StoredField]:
    """A dataclass's fields, by the names that they have in a file."""
    hints = get_type_hints(kind)
    return {each.metadata.get("stored", each.name): StoredField(each.name, hints[each.name]) for each in fields(kind)}


def _flattened(value: Any, arrays: dict[str, Array]) -> Any:
    """The value as JSON, with its arrays moved to `arrays`."""
    if isinstance(value, Rows | Ids | HashSet | Edits):
        value = value.packed()
    if isinstance(value, np.ndarray):
        name = f"{len(arrays) // 2:04}"
        spare = len(value) // 64 + (SPARE_VALUES if value.ndim == 1 else SPARE_ROWS)
        # safetensors orders by type and name, so the spare rows follow their array.
        arrays[name] = array = np.ascontiguousarray(value)
        arrays[f"{name}+"] = np.zeros((spare, *array.shape[1:]), array.dtype)
        checksum = zlib.crc32(array.data) if array.size else 0
        return {"name": name, "dtype": array.dtype.str, "shape": array.shape, "spare": spare, "checksum": checksum}
    if is_dataclass(value):
        value = {each.metadata.get("stored", each.name): getattr(value, each.name) for each in fields(value)}
    if isinstance(value, dict):
        return {key: _flattened(each, arrays) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_flattened(each, arrays) for each in value]
    return value.item() if isinstance(value, np.generic) else value
