"""numba's compiler without the work that kernels do not need.

It is made of subclasses that only mini2d's own functions pass through, so a user's code compiles as ever.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from llvmlite import binding
from numba import types
from numba.core import cgutils, config, typed_passes, untyped_passes
from numba.core.callconv import RETCODE_OK
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.dispatcher import _FunctionCompiler
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from mini2d._runtime.lowering import Lower, signature_cache
from mini2d._runtime.threads import deliver_interrupt

# Whatever is not set here is inherited from the first caller, which may be a user's function.
OPTIONS = {"nopython": True, "error_model": "numpy", "fastmath": False, "forceinline": False}


class _ForOtherThreads(int):
    """A setting that is true, except in the thread that made it."""

    def __init__(self, value: int) -> None:
        self._thread = threading.get_ident()

    def __bool__(self) -> bool:
        return threading.get_ident() != self._thread


@contextlib.contextmanager
def jit_enabled() -> Iterator[None]:
    """Lift `NUMBA_DISABLE_JIT` for this thread alone, which must hold numba's compiler lock.

    The setting is for the user's code. Kernels use instructions that Python does not have.
    """
    setting = config.DISABLE_JIT
    if not setting:
        yield
        return
    config.DISABLE_JIT = _ForOtherThreads(setting)
    try:
        yield
    finally:
        config.DISABLE_JIT = setting


class _Library(JITCodeLibrary):
    """Optimises a kernel and its parts together, once.

    numba optimises each function alone, makes machine code of it, and does both again in every caller.
    """

    def __init__(self, codegen: Any, name: str, is_part: bool) -> None:
        super().__init__(codegen, name)
        self.enable_object_caching()
        self._is_part = is_part
        self._modules: list[Any] = []
        self._parts: list[_Library] = []
        self._linking_libraries: list[Any] = []
        self._exported: set[str] = set()
        self.may_raise = False
        self.environment: Any = None

    def add_ir_module(self, module: Any) -> None:
        ends = (block.terminator for function in module.functions for block in function.blocks)
        self.may_raise |= any(end.opname == "ret" and end.return_value != RETCODE_OK for end in ends)
        super().add_ir_module(module)

    def add_llvm_module(self, module: Any) -> None:
        self._modules.append(module)

    def add_linking_library(self, library: Any) -> None:
        if isinstance(library, _Library) and library._is_part:
            self._parts.append(library)
        else:
            super().add_linking_library(library)

    def _with_all_parts(self) -> list["_Library"]:
        found = [self]
        for library in found:
            found += [part for part in dict.fromkeys(library._parts) if part not in found]
        return found

    def finalize(self) -> None:
        self._exported = {
            f.name for module in self._modules for f in module.functions if not f.is_declaration
        }
        # Gather the unoptimised code of every part that is reached.
        libraries = self._with_all_parts()
        for library in libraries:
            for module in library._modules:
                self._final_module.link_in(module, preserve=library._is_part)
        self._linking_libraries = [other for library in libraries for other in library._linking_libraries]
        super().finalize()
        for part in () if self._is_part else libraries[1:]:  # for those that `print`
            self._codegen.set_env(part.environment.env_name, part.environment)

    def _optimize_final_module(self) -> None:
        # Private functions may be changed freely, and cannot clash with those of another process's kernels.
        for function in self._final_module.functions:
            name = function.name
            if name.startswith("_ZN") and name not in self._exported and not function.is_declaration:
                function.linkage = binding.Linkage.internal
        passes = self._codegen._module_pass_manager()
        if isinstance(passes, tuple):
            passes[0].run(self._final_module, passes[1])
        else:  # numba 0.61, whose passes over a module count on those over each function
            self._optimize_functions(self._final_module)
            passes.run(self._final_module)

    def _finalize_final_module(self) -> None:
        if self._is_part:  # a user's function is about to copy it
            self._finalized = True
        else:
            super()._finalize_final_module()


@register_pass(mutates_CFG=True, analysis_only=False)
class _Typing(typed_passes.NopythonTypeInference):
    _name = "mini2d_typing"

    def run_pass(self, state: Any) -> bool:
        context = state.typingctx
        state.typingctx = signature_cache(context, state.flags.nrt)
        try:
            return super().run_pass(state)
        finally:
            state.typingctx = context


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "mini2d_lowering"
    lowering_class = Lower

    def run_pass(self, state: Any) -> bool:
        state.library = _Library(
            state.targetctx.codegen(), state.func_id.func_qualname, state.flags.no_compile
        )
        super().run_pass(state)
        state.library.environment = state.cr.env
        return True


class _Passes(PassManager):
    def _runPass(self, index: int, step: Any, state: Any) -> None:
        """numba's own describes the whole state for listeners, and checks it, around every pass."""
        deliver_interrupt()
        step.analysis = self._analysis
        step.run_pass(state)


_OURS = {typed_passes.NopythonTypeInference: _Typing, typed_passes.NativeLowering: _Lowering}
_NEEDLESS = {untyped_passes.IRProcessing, untyped_passes.WithLifting, typed_passes.AnnotateTypes}
_FOR_CLOSURES = {untyped_passes.InlineClosureLikes}
# These fuse expressions on whole arrays, and find where to release each array.
_FOR_ALLOCATION = {typed_passes.NopythonRewrites, typed_passes.IRLegalization}


class Pipeline(CompilerBase):
    """The passes that a kernel or a part goes through."""

    def __init__(
        self, typing: Any, target: Any, library: Any, args: Any, returned: Any, flags: Any, *rest: Any
    ) -> None:
        flags.no_compile = flags.no_cpython_wrapper  # a part never runs alone
        super().__init__(typing, target, library, args, returned, flags, *rest)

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


def register_part(function: Callable[..., Any], forceinline: bool) -> None:
    """Teach numba to compile `function` into its callers, and never alone."""
    # Without reference counts, passing an array costs no atomic operation.
    options = OPTIONS | {"_nrt": False, "forceinline": forceinline}
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    vars(function)["compiled_as"] = options
    compiled: dict[Any, Any] = {}
    compiler = _FunctionCompiler(function, cpu_target, options, {}, Pipeline)

    class Template(AbstractTemplate):
        key = function

        def generic(self, given: Any, keywords: Any) -> Any:
            parameters, arguments = compiler.fold_argument_types(given, keywords)
            if arguments not in compiled:
                compiled[arguments] = compiler.compile(arguments, None)
            return compiled[arguments].signature.replace(pysig=parameters)

    infer_global(function, types.Function(Template))

    @lower_builtin(function, types.VarArg(types.Any))
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        part = compiled[signature.args]
        context.add_linking_libs([part.library])
        if part.library.may_raise or isinstance(signature.return_type, types.Optional):
            return context.call_internal(builder, part.fndesc, signature, values)
        # It cannot raise, so its status needs no check.
        callee = context.declare_function(builder.module, part.fndesc)
        result = cgutils.alloca_once(builder, callee.args[0].type.pointee)
        no_error = callee.args[1].type(None)
        arguments = context.get_arg_packer(signature.args).as_arguments(builder, values)
        builder.call(callee, [result, no_error, *arguments])
        return context.get_returned_value(builder, signature.return_type, builder.load(result))
