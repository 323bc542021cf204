# mypy: disable-error-code="misc, no-untyped-call"
"""Writes LLVM code for indexing and arithmetic directly, and leaves the rest to Numba.

Numba copies an array's whole description to the stack to read one item. Writing, printing, parsing and then removing
those instructions would be the larger part of translating a kernel.
"""

from typing import Any

from numba import types
from numba.core import cgutils, ir
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

from kithrec.kernels.inference import KernelTyping


def field_of(context: Any, builder: Any, kind: Any, value: Any, name: str) -> Any:
    """One field of an array's description, or of another of Numba's records."""
    return builder.extract_value(value, context.data_model_manager[kind].get_field_position(name))


class _Direct(Lower):
    def lower_block(self, block: Any) -> None:
        """Numba would turn each statement into text twice, in case it fails."""
        self.pre_block(block)
        for statement in block.body:
            self.loc = statement.loc
            if isinstance(statement, ir.Assign):
                name = statement.target.name
                self.storevar(self.lower_assign(self.typeof(name), statement), name)
            else:
                self.lower_inst(statement)
        self.post_block(block)

    def alloca(self, name: str, kind: Any) -> Any:
        """Numba would have LLVM measure each variable, for a debugger."""
        return cgutils.alloca_once(self.builder, self.context.get_value_type(kind))

    def lower_expr(self, kind: Any, expression: Any) -> Any:
        match expression.op:
            case "getattr" if expression.attr == "shape" and self._is_array(expression.value):
                return self._field(expression.value, "shape")
            case "call" if self._is_length_of_array(expression):
                size = self.builder.extract_value(self._field(expression.args[0], "shape"), 0)
                return self._cast(size, types.intp, kind)
            case "pair_first" | "pair_second" if isinstance(kind, types.Number | types.Boolean):
                return self._field(expression.value, expression.op.removeprefix("pair_"))
        return super().lower_expr(kind, expression)

    def lower_binop(self, kind: Any, expression: Any, operator: Any) -> Any:
        """Numba would first try three ways in which the operands might be constants."""
        typing = KernelTyping(self.context.typing_context)
        signature = self.fndesc.calltypes[expression]
        operands = [*map(self._load_as, (expression.lhs, expression.rhs), signature.args)]
        function = typing.resolve_value_type(operator)
        build = self.context.get_function(function, function.get_call_type(typing, signature.args, {}))
        return self._cast(build(self.builder, operands), signature.return_type, kind)

    def lower_getitem(self, kind: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        if not self._names_one_item(*signature.args):
            return super().lower_getitem(kind, expression, array, index, signature)
        address = self._address(array, index, signature.args[1])
        item = self.context.unpack_value(self.builder, signature.return_type, address)
        return self._cast(item, signature.return_type, kind)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        array_kind, index_kind, value_kind = signature.args
        if not self._names_one_item(array_kind, index_kind):
            return super().lower_setitem(array, index, value, signature)
        address = self._address(array, index, index_kind)
        item = self._cast(self._load_as(value, value_kind), value_kind, array_kind.dtype)
        return self.context.pack_value(self.builder, array_kind.dtype, item, address)

    def _names_one_item(self, array: Any, index: Any) -> bool:
        """Under NUMBA_BOUNDSCHECK, all indexing is left to Numba."""
        if not isinstance(array, types.Array) or self.context.enable_boundscheck:
            return False
        indices: Any = index if isinstance(index, types.BaseTuple) else [index]
        integers = [isinstance(each, types.Integer) for each in indices]
        return array.layout == "C" and array.aligned and integers == [True] * array.ndim

    def _address(self, array: Any, index: Any, kind: Any) -> Any:
        builder = self.builder
        given = self._load_as(index, kind)
        several = isinstance(kind, types.BaseTuple)
        places = zip(cgutils.unpack_tuple(builder, given), kind, strict=True) if several else [(given, kind)]
        shape = self._field(array, "shape")
        offset = None
        for axis, (place, integer) in enumerate(places):
            size = builder.extract_value(shape, axis)
            place = self._cast(place, integer, types.intp)
            if integer.signed:
                place = builder.select(cgutils.is_neg_int(builder, place), builder.add(place, size), place)
            offset = builder.add(builder.mul(offset, size), place) if axis else place
        return builder.gep(self._field(array, "data"), [offset])

    def _is_length_of_array(self, call: Any) -> bool:
        is_length = getattr(self.typeof(call.func.name), "typing_key", None) is len
        return is_length and any(map(self._is_array, call.args))

    def _is_array(self, variable: Any) -> bool:
        return isinstance(self.typeof(variable.name), types.Array)

    def _field(self, variable: Any, name: str) -> Any:
        return field_of(self.context, self.builder, self.typeof(variable.name), self.loadvar(variable.name), name)

    def _load_as(self, variable: Any, kind: Any) -> Any:
        return self._cast(self.loadvar(variable.name), self.typeof(variable.name), kind)

    def _cast(self, value: Any, given: Any, wanted: Any) -> Any:
        return self.context.cast(self.builder, value, given, wanted)


@register_pass(mutates_CFG=False, analysis_only=False)
class DirectLowering(NativeLowering):
    _name = "kithrec_lowering"
    lowering_class = _Direct
