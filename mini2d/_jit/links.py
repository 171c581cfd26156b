"""Calls from a user's compiled function to mini2d's kernels, in a way that numba can cache.

numba pickles a function together with each environment that its code names. So every call names one of ours,
which holds a `Link`. Unpickling that defines the kernel's symbol or, if mini2d has changed, spoils the entry.
"""

import pickle
from collections.abc import Callable, Sequence
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.environment import Environment, lookup_environment
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from mini2d._runtime.fingerprint import source_stamp
from mini2d._runtime.kernels import Callee, link_again

_stamp = source_stamp()

_environments: dict[str, Any] = {}  # numba holds them weakly


class Link:
    def __init__(self, callees: list[Callee]) -> None:
        self.callees = callees

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickled apart, since another version may lack the types that they name.
        return relink, (_stamp, pickle.dumps(self.callees))


def relink(stamp: str, callees: bytes) -> Link:
    """Users' caches name this function, so it must keep its name, place and arguments."""
    if stamp != _stamp:
        raise FileNotFoundError("compiled for another mini2d")  # numba takes it for a miss, and compiles anew
    link = Link(pickle.loads(callees))
    link_again(link.callees)
    return link


def stamp_code(context: Any, builder: Any, *callees: Callee) -> None:
    """Tie the code that is being built to this version of mini2d, and to the kernels that it calls."""
    name = "_ZN08NumbaEnv_mini2d" + "".join(f"_{callee[1]}" for callee in callees)
    if name not in _environments:
        environment = _environments[name] = lookup_environment(name) or Environment(globals())
        environment.env_name, environment.consts[:] = name, [Link(list(callees))]
        Environment._memo[name] = environment
    context.declare_env_global(builder.module, name)


def signature_of(kernel: Any, *given: Any) -> Any:
    """Compile or load the kernel that takes arguments of these types."""
    return numba.typeof(kernel).get_call_type(cpu_target.typing_context, given, {})


def call_kernel(context: Any, builder: Any, kernel: Any, signature: Any, values: list[Any]) -> Any:
    """Emit a call, with `values` of the types in `signature`."""
    stamp_code(context, builder, (kernel.__module__, kernel.__name__, signature.args))
    return context.get_function(numba.typeof(kernel), signature)(builder, values)


# Calls from compiled code back to Python, for rare work. They take the GIL.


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


def in_python(function: Callable[..., Any], returned: Any = types.none) -> Any:
    """Make what a kernel calls with a tuple of numbers, to have `function` called with them."""

    @intrinsic
    def call(typing: Any, numbers: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            values = cgutils.unpack_tuple(builder, args[0])
            return call_python(context, builder, function, list(numbers), values, returned)

        return returned(numbers), emit

    return call


@intrinsic
def holds_gil(typing: Any) -> Any:
    """False in a `prange`, and in a function with `nogil=True`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shape = ir.FunctionType(cgutils.int32_t, [])
        check = cgutils.get_or_insert_function(builder.module, shape, "PyGILState_Check")
        return cgutils.is_not_null(builder, builder.call(check, []))

    return types.boolean(), emit
