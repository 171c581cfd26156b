"""Functions that are compiled into their callers, and never alone."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.dispatcher import _FunctionCompiler
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from mini2d._runtime.compiler.pipeline import Pipeline
from mini2d._runtime.settings import OPTIONS


def register_piece(function: Callable[..., Any], forceinline: bool) -> None:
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
        piece = compiled[signature.args]
        context.add_linking_libs([piece.library])
        if getattr(piece.library, "may_raise", True) or isinstance(signature.return_type, types.Optional):
            return context.call_internal(builder, piece.fndesc, signature, values)
        callee = context.declare_function(builder.module, piece.fndesc)
        result, no_error = (
            cgutils.alloca_once(builder, callee.args[0].type.pointee),
            callee.args[1].type(None),
        )
        arguments = context.get_arg_packer(signature.args).as_arguments(builder, values)
        builder.call(callee, [result, no_error, *arguments])
        return context.get_returned_value(builder, signature.return_type, builder.load(result))
