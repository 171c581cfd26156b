"""Which of numba's passes a function goes through."""

import warnings
from types import CodeType
from typing import Any

from numba.core import typed_passes, untyped_passes
from numba.core.compiler import Compiler, CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.errors import NumbaError

from mini2d._runtime.compiler.calls import calls_for
from mini2d._runtime.compiler.library import Library
from mini2d._runtime.compiler.lowering import Lower


@register_pass(mutates_CFG=True, analysis_only=False)
class _Typing(typed_passes.NopythonTypeInference):
    _name = "mini2d_typing"

    def run_pass(self, state: Any) -> bool:
        context = state.typingctx
        state.typingctx = calls_for(context, state.flags.nrt)
        try:
            return super().run_pass(state)
        finally:
            state.typingctx = context


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "mini2d_lowering"
    lowering_class = Lower

    def run_pass(self, state: Any) -> bool:
        state.library = Library(
            state.targetctx.codegen(), state.func_id.func_qualname, state.flags.no_compile
        )
        super().run_pass(state)
        state.library.environment = state.cr.env
        return True


class _Passes(PassManager):
    def _runPass(self, index: int, step: Any, state: Any) -> None:
        """numba's own describes the whole state for listeners, and checks it, around every pass."""
        step.analysis = self._analysis
        step.run_pass(state)


_OURS = {typed_passes.NopythonTypeInference: _Typing, typed_passes.NativeLowering: _Lowering}
_NEEDLESS = {untyped_passes.IRProcessing, untyped_passes.WithLifting, typed_passes.AnnotateTypes}
_FOR_CLOSURES = {untyped_passes.InlineClosureLikes}
# These fuse expressions on whole arrays, and find where to release each array.
_FOR_ALLOCATION = {typed_passes.NopythonRewrites, typed_passes.IRLegalization}


class Pipeline(CompilerBase):
    def __init__(
        self, typing: Any, target: Any, library: Any, args: Any, returned: Any, flags: Any, *rest: Any
    ) -> None:
        flags.no_compile = flags.no_cpython_wrapper  # a piece never runs alone
        self._request = typing, target, library, args, returned, flags.copy(), *rest
        super().__init__(typing, target, library, args, returned, flags, *rest)

    def compile_extra(self, function: Any) -> Any:
        try:
            return super().compile_extra(function)
        except NumbaError:
            raise
        except Exception as error:  # an internal has changed, unless numba's own compiler fails too
            compiled = Compiler(*self._request).compile_extra(function)
            warnings.warn(f"mini2d compiles slowly with this numba: {error!r}", RuntimeWarning, stacklevel=1)
            return compiled

    def define_pipelines(self) -> list[Any]:
        state, skipped = self.state, set(_NEEDLESS)
        if not any(isinstance(constant, CodeType) for constant in state.func_id.code.co_consts):
            skipped |= _FOR_CLOSURES
        if not state.flags.nrt:
            skipped |= _FOR_ALLOCATION
        passes = _Passes("mini2d")
        for step, about in DefaultPassBuilder.define_nopython_pipeline(state).passes:
            if step not in skipped or state.func_id.is_generator:
                passes.add_pass(_OURS.get(step, step), about)
        passes.finalize()
        return [passes]
