# mypy: disable-error-code="attr-defined, misc, no-untyped-call"
"""Finds the types of the calls in kernels: once for each, and without compiling Numba's own Python functions."""

import operator
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.datamodel import default_manager
from numba.core.typing import Context
from numba.extending import intrinsic, models, register_model


class _Remembering(types.Function):
    """Numba would try every meaning of `+` at each use, in each round of inference, and once more to write its code."""

    def __init__(self, function: Any) -> None:
        super().__init__(function.templates)
        self._function = function
        self._known: dict[Any, Any] = {}

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        key = (*arguments, *dict(keywords).items())
        if key in self._known:
            return self._known[key]
        signature = self._function.get_call_type(context, arguments, keywords)
        self._impl_keys[signature.args] = self._function.get_impl_key(signature)
        # Code that returns an array differs by whether its caller counts references.
        if not default_manager[signature.return_type].contains_nrt_meminfo():
            self._known[key] = signature
        return signature


register_model(_Remembering)(models.OpaqueModel)
_remembering = cache(_Remembering)


def _extreme(beats: Any) -> Any:
    """`min` or `max` of two or more numbers."""

    @intrinsic
    def extreme(typing: Any, *numbers: Any) -> Any:
        from numba.cpython.builtins import do_minmax

        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return do_minmax(context, builder, numbers, cgutils.unpack_tuple(builder, values[0]), beats)

        kind = typing.unify_types(*numbers)
        is_number = isinstance(kind, types.Number | types.Boolean)
        return (kind(types.StarArgTuple.from_types(numbers)), build) if is_number else None

    return extreme


def _allocator(zeroed: bool) -> Any:
    """`np.zeros` or `np.empty`."""

    @intrinsic
    def allocate(typing: Any, shape: Any, dtype: Any = None) -> Any:
        from numba.np import arrayobj

        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            kind, sizes = arrayobj._parse_empty_args(context, builder, signature, values)
            array = arrayobj._empty_nd_impl(context, builder, kind, sizes)
            if zeroed:
                cgutils.memset(builder, array.data, builder.mul(array.itemsize, array.nitems), 0)
            return array._getvalue()

        item = arrayobj.ty_parse_dtype(dtype) if dtype else types.float64
        return types.Array(item, arrayobj.ty_parse_shape(shape), "C")(shape, dtype or types.none), build

    return allocate


# Numba would compile each of these as a function of its own, for every combination of types and options.
_IN_PLACE = {
    id(min): _extreme(operator.lt),
    id(max): _extreme(operator.gt),
    id(np.empty): _allocator(zeroed=False),
    id(np.zeros): _allocator(zeroed=True),
}


class KernelTyping(Context):
    """Numba's typing context as kernels see it. Other users of Numba keep the shared one."""

    def __init__(self, shared: Context) -> None:
        self.__dict__ = shared.__dict__

    def resolve_value_type(self, value: Any) -> Any:
        kind = super().resolve_value_type(_IN_PLACE.get(id(value), value))
        return _remembering(kind) if type(kind) is types.Function else kind
