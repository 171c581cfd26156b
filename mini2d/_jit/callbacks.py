"""Calls from compiled code back to Python, for rare work. They take the GIL."""

from collections.abc import Callable, Sequence
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def call_python(
    context: Any, builder: Any, function: Any, kinds: Sequence[Any], values: Sequence[Any], returned: Any
) -> Any:
    """Emit a call to something that pickles. It takes numbers, and its error becomes the caller's."""
    python = context.get_python_api(builder)
    result, failed = (
        cgutils.alloca_once(builder, kind) for kind in (context.get_value_type(returned), cgutils.bool_t)
    )
    gil = python.gil_ensure()
    with python.err_push(keep_new=True):  # an earlier turn of a `prange` may have left an error
        boxed = [python.from_native_value(kind, value) for kind, value in zip(kinds, values, strict=True)]
        callee = python.unserialize(python.serialize_object(function))
        answer = python.call_function_objargs(callee, boxed)
        builder.store(cgutils.is_null(builder, answer), failed)
        with builder.if_then(cgutils.is_not_null(builder, answer)):
            native = python.to_native_value(returned, answer)
            builder.store(native.value, result)
            builder.store(native.is_error, failed)
        for held in (answer, callee, *boxed):
            python.decref(held)
    python.gil_release(gil)
    with cgutils.if_unlikely(builder, builder.load(failed)):
        context.call_conv.return_exc(builder)
    return builder.load(result)


def in_python(function: Callable[..., None]) -> Any:
    """Make what a kernel calls with a tuple of numbers, to have `function` called with them."""

    @intrinsic
    def call(typing: Any, numbers: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            values = cgutils.unpack_tuple(builder, args[0])
            return call_python(context, builder, function, list(numbers), values, types.none)

        return types.none(numbers), emit

    return call
