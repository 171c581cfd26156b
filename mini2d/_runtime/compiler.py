"""numba's compiler without the work that kernels do not need.

It is made of subclasses that only mini2d's own functions pass through, so a user's code compiles as ever.
They shorten the compile time only: typing remembers signatures, lowering emits fewer instructions, and a
kernel is optimised once, together with its parts.
"""

import contextlib
import functools
import operator
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from llvmlite import binding
from numba import types
from numba.core import analysis, cgutils, config, ir, lowering, typed_passes, untyped_passes
from numba.core.callconv import RETCODE_OK
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.dispatcher import _FunctionCompiler
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from mini2d._runtime.structs import array_at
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


def function_type(resolve: Callable[..., Any], emit: Callable[..., Any]) -> Any:
    """numba's type for a function of ours: `resolve` gives a call's signature, and `emit` its code."""

    class Template(AbstractTemplate):
        key = emit

        def generic(self, given: Any, keywords: Any) -> Any:
            return resolve(given, keywords)

    lower_builtin(emit, types.VarArg(types.Any))(emit)
    return types.Function(Template)


def _pairwise(better: Any) -> Any:
    """`min` or `max` of numbers. numba would compile a function for each mix of types."""
    unify = cpu_target.typing_context.unify_types

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        best, kind = values[0], signature.args[0]
        for other, other_kind in zip(values[1:], signature.args[1:], strict=True):
            common = unify(kind, other_kind)
            best = context.cast(builder, best, kind, common)
            other = context.cast(builder, other, other_kind, common)
            compare = context.get_function(better, types.boolean(common, common))
            best, kind = builder.select(compare(builder, (other, best)), other, best), common
        return context.cast(builder, best, kind, signature.return_type)

    return function_type(lambda given, keywords: unify(*given)(*given), emit)


_EXTREMES = {min: _pairwise(operator.lt), max: _pairwise(operator.gt)}


def _extreme_for(function: Any, given: Any) -> Any:
    """What stands for `function` if this call is `min` or `max` of numbers, or else `function`."""
    ours = _EXTREMES.get(function.typing_key) if type(function) is types.Function else None
    if ours and len(given) > 1 and all(isinstance(kind, types.Integer | types.Float) for kind in given):
        return ours
    return function


class SignatureCache:
    """Stands for numba's typing context, and remembers the signature of each call.

    numba tries every template again at each call site, in each round of inference, and once more to lower it.
    """

    def __init__(self, context: Any) -> None:
        self._context = context
        self._known: dict[Any, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, given: Any, keywords: Any) -> Any:
        if keywords or type(function) is not types.Function:
            return self._context.resolve_function_type(function, given, keywords)
        key = function, tuple(given)
        if key not in self._known:
            function = _extreme_for(function, given)
            signature = self._context.resolve_function_type(function, given, keywords)
            if signature is None:
                return None
            self._known[key] = signature, function._impl_keys, function._impl_keys.get(signature.args)
        signature, chosen, implementation = self._known[key]
        if implementation is not None:
            chosen[signature.args] = implementation  # a caller with other options may have put its own there
        return signature


@functools.cache
def _signature_cache(context: Any, allocates: bool) -> SignatureCache:
    """numba's library is compiled with reference counts or without, as its caller is."""
    return SignatureCache(context)


class Lower(lowering.Lower):
    """Emits fewer LLVM instructions than numba does. Each takes time to build, and more to optimise away."""

    def init(self) -> None:
        super().init()
        self._signatures = _signature_cache(self.context.typing_context, self.context.enable_nrt)
        if not self.func_ir.func_id.is_generator:
            self._singly_assigned_vars |= self._plain_values()

    def _plain_values(self) -> set[str]:
        """Variables that need no place on the stack: set once, before every use. numba looks in one block."""
        set_in, used_in = defaultdict(list), defaultdict(list)
        for label, block in self.blocks.items():
            for assignment in block.find_insts(ir.Assign):
                set_in[assignment.target.name].append(label)
        for label, names in analysis.compute_use_defs(self.func_ir.blocks).usemap.items():
            for name in names:
                used_in[name].append(label)
        dominators = analysis.compute_cfg_from_blocks(self.func_ir.blocks).dominators()
        return {
            name
            for name, (home, *others) in set_in.items()
            if not others
            and all(home < label and home in dominators.get(label, ()) for label in used_in[name])
            and not self._is_counted(name)
        }

    def _is_counted(self, name: str) -> bool:
        context = self.context
        return context.enable_nrt and context.data_model_manager[self.typeof(name)].contains_nrt_meminfo()

    def _cast(self, variable: Any, kind: Any) -> Any:
        return self.context.cast(self.builder, self.loadvar(variable.name), self.typeof(variable.name), kind)

    def _apply(self, operation: Any, signature: Any, *variables: Any) -> Any:
        function = self._signatures.resolve_value_type(operation)
        chosen = self._signatures.resolve_function_type(function, signature.args, {})
        values = [self._cast(*operand) for operand in zip(variables, signature.args, strict=True)]
        return self.context.get_function(function, chosen)(self.builder, values)

    def lower_block(self, block: Any) -> None:
        self.pre_block(block)
        for statement in block.body:
            self.loc = statement.loc
            if type(statement) is ir.Assign and not self.context.enable_debuginfo:
                name = statement.target.name
                self._assign(name, self.lower_assign(self.typeof(name), statement))
            elif type(statement) is not ir.Del or self._is_counted(statement.value):
                self.lower_inst(statement)
        self.post_block(block)

    def _assign(self, name: str, value: Any) -> None:
        if name in self._singly_assigned_vars or self._is_counted(name):
            self.storevar(value, name)
        else:
            self.builder.store(value, self.getvar(name))

    def alloca(self, name: str, kind: Any) -> Any:
        if self.context.enable_debuginfo:
            return super().alloca(name, kind)
        # Under a temporary's name, numba does not work out a size for the debugger.
        return self.alloca_lltype("$", self.context.get_value_type(kind))

    def lower_binop(self, kind: Any, expression: Any, operation: Any) -> Any:
        if expression.static_lhs is not ir.UNDEFINED or expression.static_rhs is not ir.UNDEFINED:
            return super().lower_binop(kind, expression, operation)
        signature = self.fndesc.calltypes[expression]
        result = self._apply(operation, signature, expression.lhs, expression.rhs)
        return self.context.cast(self.builder, result, signature.return_type, kind)

    def lower_getitem(self, kind: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        result = self._apply(operator.getitem, signature, array, index)
        return self.context.cast(self.builder, result, signature.return_type, kind)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> None:
        self._apply(operator.setitem, signature, array, index, value)

    def lower_expr(self, kind: Any, expression: Any) -> Any:
        context, builder = self.context, self.builder
        # An array inside a record has a constant shape.
        if expression.op == "getattr" and type(kind) is types.NestedArray:
            record = self.typeof(expression.value.name)
            if type(record) is types.Record:
                offset, element = record.offset(expression.attr), context.get_data_type(kind.dtype)
                address = self.loadvar(expression.value.name)
                start = cgutils.get_record_member(builder, address, offset, element)
                return array_at(context, builder, kind, start, kind.shape, kind.strides)
        # The halves of a loop's (value, is_valid) pair need no trip through the stack.
        if expression.op in ("pair_first", "pair_second") and not self._is_counted(expression.value.name):
            pair = self.loadvar(expression.value.name)
            return builder.extract_value(pair, 0 if expression.op == "pair_first" else 1)
        return super().lower_expr(kind, expression)

    def _lower_call_normal(self, function: Any, expression: Any, signature: Any) -> Any:
        return super()._lower_call_normal(_extreme_for(function, signature.args), expression, signature)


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
        functions = (function for module in self._modules for function in module.functions)
        self._exported = {function.name for function in functions if not function.is_declaration}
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
        state.typingctx = _signature_cache(context, state.flags.nrt)
        try:
            return super().run_pass(state)
        finally:
            state.typingctx = context


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "mini2d_lowering"
    lowering_class = Lower

    def run_pass(self, state: Any) -> bool:
        name = state.func_id.func_qualname
        state.library = _Library(state.targetctx.codegen(), name, is_part=state.flags.no_compile)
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

    def resolve(given: Any, keywords: Any) -> Any:
        parameters, arguments = compiler.fold_argument_types(given, keywords)
        if arguments not in compiled:
            compiled[arguments] = compiler.compile(arguments, None)
        return compiled[arguments].signature.replace(pysig=parameters)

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

    infer_global(function, function_type(resolve, emit))
