# mypy: disable-error-code="misc, no-untyped-call"
"""Numba's compiler, without the work that it would repeat.

Left alone, Numba optimises a helper three times and makes machine code of it, and does so again in every caller, for
every literal argument. Here a helper is only translated, and each kernel is optimised once, with its helpers in it.
This leans on Numba's internals, which is why its version has an upper bound.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any

from numba import types
from numba.core import compiler, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, type_callable

from kithrec.kernels.inference import KernelTyping
from kithrec.kernels.lowering import DirectLowering

# Kernels have no closures, `with` blocks or literal arguments, for which Numba has twice as many.
PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.RewriteDynamicRaises,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.NoPythonSupportedFeatureValidation,
    typed_passes.IRLegalization,
    DirectLowering,
    typed_passes.NoPythonBackend,
)


class _Translated(JITCodeLibrary):
    """A helper's LLVM code as it was written. What it calls is only listed, or each level would copy all below it."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True


class _OptimisedOnce(_Translated):
    def finalize(self) -> None:
        self._linking_libraries = [*reversed(_callees(self, {}))]  # The linker drops what nothing has called yet.
        JITCodeLibrary.finalize(self)

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


def _callees(library: Any, found: dict[Any, None]) -> dict[Any, None]:
    """Adds all that the library reaches, each after those that it calls itself."""
    for callee in library._linking_libraries if isinstance(library, _Translated) else ():
        if callee not in found:
            _callees(callee, found)
            found[callee] = None
    return found


class _FewerPasses(compiler.Compiler):
    def __init__(self, typing: Any, *others: Any) -> None:
        super().__init__(KernelTyping(typing), *others)

    def define_pipelines(self) -> Any:
        pipeline = PassManager("kernel")
        for step in PASSES:
            if self.state.flags.nrt or step is not typed_passes.IRLegalization:  # It releases references.
                pipeline.add_pass(step)
        pipeline.finalize()
        return [pipeline]


class KernelCompiler(_FewerPasses):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _OptimisedOnce(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        with _collector_paused():
            return super().compile_extra(function)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """It would search the compiler's millions of objects again and again while they are still in use."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def make_callable(
    function: Callable[..., Any], options: dict[str, Any], body_for: Callable[[Any], Any] | None = None
) -> None:
    """Lets kernels call the function. It counts no references, so it may not return an array.

    With `body_for`, the code is that of body_for(the Numba type of the first argument).
    """

    @cache
    def translated(*kinds: Any) -> Any:
        typing, target, flags = cpu_target.typing_context, cpu_target.target_context, compiler.Flags()
        cpu_target.options.parse_as_flags(flags, options | {"no_cpython_wrapper": True, "_nrt": False})
        flags.no_compile = True
        body = body_for(kinds[0]) if body_for else function
        library = _Translated(target.codegen(), body.__qualname__)
        result = compiler.compile_extra(typing, target, body, kinds, None, flags, {}, library, _FewerPasses)
        if target.data_model_manager[result.signature.return_type].contains_nrt_meminfo():
            raise TypeError(f"{function.__qualname__} may not return an array")
        if not flags.forceinline:
            library.get_function(result.fndesc.mangled_name).add_function_attribute("noinline")
        return result

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = translated(*signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)

    @wraps(function)
    def signature_for(*kinds: Any) -> Any:
        """One translation serves both widths of integer."""
        return translated(*(types.int64 if kind == types.int32 else kind for kind in kinds)).signature

    type_callable(function)(lambda _: signature_for)
    lower_builtin(function, types.VarArg(types.Any))(call)
