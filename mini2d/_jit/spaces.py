"""Worlds and indexes as arguments of a user's function.

Inside, a space is a counted reference to a `Lease`, which opens as the call begins and closes as it ends.
A query on a closed one goes through Python, which borrows the space again.
"""

import functools
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.imputils import lower_constant
from numba.extending import NativeValue, box, intrinsic, models, register_model, typeof_impl, unbox

from mini2d._jit.lease import Lease, ask_again, lend, raise_lost_error
from mini2d._jit.links import call_kernel, call_python, cast_all, signature_of, stamp_code
from mini2d._search.index import Index
from mini2d._world.world import World


class SpaceType(types.Type):
    """Users' caches name this class, so it must keep its name and place."""


WORLD, INDEX, LEASE = SpaceType("mini2d.World"), SpaceType("mini2d.Index"), numba.typeof(Lease())

typeof_impl.register(World)(lambda value, context: WORLD)
typeof_impl.register(Index)(lambda value, context: INDEX)


@register_model(SpaceType)
class _SpaceModel(models.StructModel):
    def __init__(self, manager: Any, kind: SpaceType) -> None:
        members = [("meminfo", types.MemInfoPointer(types.voidptr)), ("lease", LEASE)]
        super().__init__(manager, kind, members)


@lower_constant(SpaceType)
def _constant(context: Any, builder: Any, kind: SpaceType, value: Any) -> Any:
    raise TypingError(f"numba would freeze this global {kind}; pass it to the function as an argument")


def _field(context: Any, builder: Any, lease: Any, name: str) -> Any:
    return context.get_getattr(LEASE, name)(context, builder, LEASE, lease, name)


def _lease_object(c: Any, lease: Any) -> Any:
    return c.builder.inttoptr(_field(c.context, c.builder, lease, "key"), c.pyapi.pyobj)


def _call(python: Any, function: Any, *arguments: Any) -> Any:
    callee = python.unserialize(python.serialize_object(function))
    answer = python.call_function_objargs(callee, arguments)
    python.decref(callee)
    return answer


def _close(c: Any, kind: SpaceType, space: Any) -> None:
    """No Python code runs before the lock is released, since that is where a Ctrl-C would land."""
    context, builder, python = c.context, c.builder, c.pyapi
    lease = context.make_helper(builder, kind, space).lease
    with builder.if_then(_field(context, builder, lease, "is_open")), python.err_push():
        context.get_setattr("is_open", types.none(LEASE, types.boolean))(builder, (lease, cgutils.false_bit))
        python.decref(python.call_method(_lease_object(c, lease), "unlock"))
    if builder.function.return_value.type != python.pyobj:  # an `objmode` block has returned the space
        return
    # In a `prange`, the calling thread leaves its error set and goes on, and the other threads lose theirs.
    is_pending = builder.and_(_field(context, builder, lease, "has_refused"), python.c_api_error())
    with cgutils.if_unlikely(
        builder, builder.or_(_field(context, builder, lease, "has_lost_error"), is_pending)
    ):
        python.err_clear()
        answer = _call(python, raise_lost_error, _lease_object(c, lease))
        context.nrt.decref(builder, kind, space)
        builder.ret(answer)


@unbox(SpaceType)
def _unbox(kind: SpaceType, value: Any, c: Any) -> Any:
    builder, python, module = c.builder, c.pyapi, c.builder.module
    stamp_code(c.context, builder)
    # numba never cleans up after the items of a list. Whether it asks for that is known only later.
    will_be_closed = cgutils.add_global_variable(module, cgutils.bool_t, module.get_unique_name("is_closed"))
    will_be_closed.linkage, will_be_closed.initializer = "internal", ir.Constant(cgutils.bool_t, 0)
    flag = python.bool_from_bool(builder.load(will_be_closed))
    lease, made = _call(python, lend, value, flag), c.context.make_helper(builder, kind)
    python.decref(flag)
    with builder.if_then(cgutils.is_not_null(builder, lease), likely=True):
        made.lease = c.unbox(LEASE, lease).value
        made.meminfo = python.nrt_meminfo_new_from_pyobject(made.lease, lease)
        python.decref(lease)
    space = made._getvalue()

    def cleanup() -> None:
        will_be_closed.initializer = ir.Constant(cgutils.bool_t, 1)
        with builder.if_then(cgutils.is_not_null(builder, lease), likely=True):
            _close(c, kind, space)

    return NativeValue(space, is_error=cgutils.is_null(builder, lease), cleanup=cleanup)


@box(SpaceType)
def _box(kind: SpaceType, space: Any, c: Any) -> Any:
    stamp_code(c.context, c.builder)
    lease = c.context.make_helper(c.builder, kind, space).lease
    lender = c.pyapi.object_getattr_string(_lease_object(c, lease), "lender")
    c.context.nrt.decref(c.builder, kind, space)
    return lender


def asker(kernel: Any, query: str) -> Any:
    """Make what a user's code calls to have the `kernel` of a `query` answer it, given a tuple of numbers."""

    @intrinsic
    def ask(typing: Any, space: Any, numbers: Any) -> Any:
        called = signature_of(kernel, LEASE, *numbers)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            lease, kinds = context.make_helper(builder, space, args[0]).lease, called.args[1:]
            values = cast_all(context, builder, args[1:], numbers, kinds)
            answer = cgutils.alloca_once(builder, context.get_value_type(called.return_type))
            with builder.if_else(_field(context, builder, lease, "is_open"), likely=True) as (
                is_open,
                is_closed,
            ):
                with is_open:
                    builder.store(call_kernel(context, builder, kernel, called, [lease, *values]), answer)
                with is_closed:
                    again = functools.partial(ask_again, kernel.__module__, query)
                    given = (types.int64, *kinds), (_field(context, builder, lease, "key"), *values)
                    builder.store(call_python(context, builder, again, *given, called.return_type), answer)
            return builder.load(answer)

        return called.return_type(space, numbers), emit

    return ask
