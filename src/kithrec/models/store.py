"""The model file: a safetensors file whose metadata is a JSON tree that points at its arrays.

Each array is followed by some spare rows of zeros, and the file is mapped copy-on-write. So an update writes to
a few private pages, and neither copies the model nor touches the file.
"""

import json
import mmap
import os
import time
import zlib
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from kithrec.data.arrays import front_of
from kithrec.data.ids import Fingerprints, Ids
from kithrec.data.rows import Rows
from kithrec.errors import InputError
from kithrec.files import replacing
from kithrec.kernels.jit import Array

FORMAT = 1
ALWAYS_CHECKED = 32 << 20  # Bytes of a file that take no time to check.


def write(path: str | os.PathLike[str], parts: dict[str, Any]) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    arrays: dict[str, Array] = {}
    sealed = int(time.time()) * 10**9
    tree = json.dumps({"format": FORMAT, "sealed": sealed, "parts": _flattened(parts, arrays)}, separators=(",", ":"))
    with replacing(path) as scratch:
        try:
            save_file(arrays, scratch, {"kithrec": json.dumps([zlib.crc32(tree.encode()), tree])})
        except SafetensorError as error:
            raise OSError(str(error)) from error
        os.utime(scratch, ns=(sealed, sealed))


class ModelFile:
    """An open model file, whose parts are rebuilt by their types.

    A mapped file may be replaced, but writing into it would pull the arrays away. One that is not mapped is copied.
    """

    def __init__(self, path: str | os.PathLike[str], mapped: bool = True) -> None:
        self.path = path
        try:
            with Path(path).open("rb") as file:
                status = os.fstat(file.fileno())
                self._bytes = mmap.mmap(file.fileno() if mapped else -1, status.st_size, access=mmap.ACCESS_COPY)
                if not mapped:
                    file.readinto(self._bytes)
            self._start = 8 + int.from_bytes(self._bytes[:8], "little")
            self._header = json.loads(self._bytes[8 : self._start if self._start <= len(self._bytes) else 0])
            checksum, text = json.loads(self._header["__metadata__"]["kithrec"])
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not a kithrec model, or it is damaged") from error
        self._check(zlib.crc32(text.encode()) == checksum)
        tree = json.loads(text)
        if tree["format"] > FORMAT:
            raise InputError(f"{path} has format {tree['format']}; this kithrec reads up to {FORMAT}. Upgrade kithrec")
        self._parts = tree["parts"]
        # Reading a large file through would undo the mapping. It is spared that if nothing wrote to it since `write`.
        self._trusted = mapped and status.st_size > ALWAYS_CHECKED and status.st_mtime_ns == tree["sealed"]

    def part(self, name: str, kind: Any) -> Any:
        return self._rebuilt(self._parts[name], kind)

    def _rebuilt(self, node: Any, kind: Any) -> Any:
        origin, inner = get_origin(kind), get_args(kind)
        if node is None:
            return None
        if kind == Array:
            return self._array(**node)
        if origin in (Union, UnionType):
            return self._rebuilt(node, next(option for option in inner if option is not NoneType))
        if isinstance(kind, type) and is_dataclass(kind):
            return kind(**{name: self._rebuilt(value, _hints(kind)[name]) for name, value in node.items()})
        if origin is dict:
            return {key: self._rebuilt(value, inner[1]) for key, value in node.items()}
        if origin in (list, tuple):
            return origin(node if inner[0] in (str, int, float) else [self._rebuilt(each, inner[0]) for each in node])
        return node

    def _array(self, name: str, dtype: str, shape: list[int], spare: int, checksum: int) -> Array:
        if not np.prod(shape[1:]):
            return np.empty(shape, dtype)
        try:
            (start, stop), (after, _) = (self._header[key]["data_offsets"] for key in (name, f"{name}+"))
            buffer: Array = np.ndarray((shape[0] + spare, *shape[1:]), dtype, self._bytes, self._start + start)
        except (ValueError, KeyError, TypeError):
            self._check(False)
        array = front_of(buffer, shape[0])
        self._check(stop == after and (self._trusted or zlib.crc32(array.data) == checksum))
        return array

    def _check(self, sound: bool) -> None:
        if not sound:
            raise InputError(f"{self.path} is damaged: it is cut short or fails its checksum")


@cache
def _hints(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)


def _flattened(value: Any, arrays: dict[str, Array]) -> Any:
    """The value as JSON, with its arrays moved to `arrays`."""
    if isinstance(value, Rows | Ids | Fingerprints):
        value = value.packed()
    if isinstance(value, np.ndarray):
        name, spare = f"{len(arrays) // 2:04}", len(value) // 64 + (4096 if value.ndim == 1 else 64)
        # safetensors orders by type and name, so the spare rows follow their array.
        arrays[name] = array = np.ascontiguousarray(value)
        arrays[f"{name}+"] = np.zeros((spare, *array.shape[1:]), array.dtype)
        checksum = zlib.crc32(array.data) if array.size else 0
        return {"name": name, "dtype": array.dtype.str, "shape": array.shape, "spare": spare, "checksum": checksum}
    if is_dataclass(value):
        value = {each.name: getattr(value, each.name) for each in fields(value)}
    if isinstance(value, dict):
        return {key: _flattened(each, arrays) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_flattened(each, arrays) for each in value]
    return value.item() if isinstance(value, np.generic) else value
