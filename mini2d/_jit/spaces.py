"""Worlds and indexes as arguments of a user's function.

Inside, a space is a counted reference to a `Handle`. That opens as the call begins, which locks a world and
readies the space for any number of queries, and closes as the call ends.
"""

import ctypes
import threading
import weakref
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.imputils import lower_constant
from numba.extending import NativeValue, box, models, register_model, typeof_impl, unbox

from mini2d._collision.bodies import Bodies
from mini2d._collision.proxies import relist
from mini2d._jit.links import in_python, stamp_code
from mini2d._runtime.kernels import bare_kernel, inline
from mini2d._runtime.structs import Struct, struct
from mini2d._runtime.threads import ProcessLock
from mini2d._search.index import Index
from mini2d._search.index_kernels import IndexView
from mini2d._spatial.table import ProxySet, Space, cost_of_scans, wants_tree
from mini2d._world.world import World

# How many queries a call is taken to make, beyond one for each edited body. More are charged as they come.
_QUERIES = 256
_FREE_SCAN_COST = 32  # threads that all wrote to a proxy set would lose more than so many blocks cost


@struct
class Handle(Struct):
    """Python adds the `owner`, which is the world or index, the `state` that it holds, and `unlock`."""

    key: int  # by which kernels name it to Python
    is_world: bool
    is_open: bool  # the call is still running, so no other thread can edit the space
    has_refused: bool  # a query has raised an error
    has_lost_error: bool  # and that on a thread of `prange`, where numba drops it
    space: Space
    bodies: Bodies  # of a world
    index: IndexView  # of an index


def handle_of(key: int) -> Any:
    return ctypes.cast(key, ctypes.py_object).value


# Opening and closing.


class _ThreadsHandles(threading.local):
    def __init__(self) -> None:
        self.references: list[Any] = []  # weak ones; some have closed since

    def still_open(self) -> list[Any]:
        return [handle for held in self.references if (handle := held()) is not None and handle.is_open]


_handles = _ThreadsHandles()


def _open_index(handle: Any) -> None:
    """An edit makes a new state, so this one needs no lock."""
    index = handle.owner
    state = handle.state = index._for_queries(_QUERIES + index._state.proxies.pending.size)[0]
    handle.space, handle.index = state.space, state.view
    handle.unlock = int  # which does nothing, and runs no Python code
    handle.is_open = True


def _open_worlds(handle: Any, others: list[Any]) -> None:
    """Worlds are locked in one order, or two threads that each pass the same two could wait for ever."""
    later = [other for other in others if other.is_world and id(other.owner) > id(handle.owner)]
    for other in later:
        close(other)
    for each in (handle, *sorted(later, key=lambda other: id(other.owner))):
        each.unlock = each.owner._lock.release
        each.owner._lock.acquire()
        each.is_open = True
        store = each.state = each.owner._store
        store.prepare(_QUERIES + store.space.static.pending.size + store.space.dynamic.pending.size)
        each.space, each.bodies = store.space, store.bodies


def new_handle(space: World | Index, will_be_closed: bool) -> Any:
    """It is opened only if it `will_be_closed`."""
    handle: Any = Handle()
    handle.key, handle.owner, handle.is_world = id(handle), space, isinstance(space, World)
    if will_be_closed:
        others = _handles.still_open()
        _handles.references = [weakref.ref(each) for each in (*others, handle)]
        try:
            if handle.is_world:
                _open_worlds(handle, others)
            else:
                _open_index(handle)
        except BaseException:
            close(handle)
            raise
    return handle


def close(handle: Any) -> None:
    if handle.is_open:
        handle.is_open = False
        handle.unlock()


def _raise_lost_error(handle: Any) -> None:
    """The call ends here, so its other handles will not be closed for it."""
    for other in _handles.still_open():
        close(other)
    raise handle.error


# Upkeep in the middle of a call.

_maintaining = ProcessLock()


def _maintain(key: int) -> None:
    """The threads of a `prange` may be walking, so no table is replaced. `objmode` can outdate a table."""
    handle = handle_of(key)
    if not handle.is_world:
        handle.state.add_tree_if_due()
        return
    store = handle.state
    with _maintaining():
        for is_static, proxies in ((True, store.space.static), (False, store.space.dynamic)):
            if proxies.is_outdated:
                relist(store.bodies, is_static)
    store.build_wanted_trees()


_maintain_in_python = in_python(_maintain)


@inline
def _charge(proxies: ProxySet) -> bool:
    """Charge a proxy set for one query, and say whether it needs its owner first."""
    scan_cost = cost_of_scans(proxies, 1)
    if scan_cost > _FREE_SCAN_COST:
        proxies.scan_cost += scan_cost
    if proxies.is_outdated:
        return proxies.layer_bits != 0
    return proxies.wasted_work > 0 and proxies.has_table and wants_tree(proxies)


@bare_kernel
def before_query(handle: Handle) -> None:
    """Let a proxy set get its tree in the middle of a call, as it does between the pieces of a batch."""
    if _charge(handle.space.static) | _charge(handle.space.dynamic):
        _maintain_in_python((handle.key,))


# The type that numba sees.


class SpaceType(types.Type):
    """Users' caches name this class, so it must keep its name and place."""


WORLD, INDEX, HANDLE = SpaceType("mini2d.World"), SpaceType("mini2d.Index"), numba.typeof(Handle())

typeof_impl.register(World)(lambda value, context: WORLD)
typeof_impl.register(Index)(lambda value, context: INDEX)


@register_model(SpaceType)
class _SpaceModel(models.StructModel):
    def __init__(self, manager: Any, kind: SpaceType) -> None:
        members = [("meminfo", types.MemInfoPointer(types.voidptr)), ("handle", HANDLE)]
        super().__init__(manager, kind, members)


@lower_constant(SpaceType)
def _constant(context: Any, builder: Any, kind: SpaceType, value: Any) -> Any:
    raise TypingError(f"numba would freeze this global {kind}; pass it to the function as an argument")


def handle_field(context: Any, builder: Any, handle: Any, name: str) -> Any:
    return context.get_getattr(HANDLE, name)(context, builder, HANDLE, handle, name)


def _handle_object(c: Any, handle: Any) -> Any:
    return c.builder.inttoptr(handle_field(c.context, c.builder, handle, "key"), c.pyapi.pyobj)


def _call(python: Any, function: Any, *arguments: Any) -> Any:
    callee = python.unserialize(python.serialize_object(function))
    answer = python.call_function_objargs(callee, arguments)
    python.decref(callee)
    return answer


def _close(c: Any, kind: SpaceType, space: Any) -> None:
    """No Python code runs before the lock is released, since that is where a Ctrl-C would land."""
    context, builder, python = c.context, c.builder, c.pyapi
    handle = context.make_helper(builder, kind, space).handle
    with builder.if_then(handle_field(context, builder, handle, "is_open")), python.err_push():
        set_is_open = context.get_setattr("is_open", types.none(HANDLE, types.boolean))
        set_is_open(builder, (handle, cgutils.false_bit))
        python.decref(python.call_method(_handle_object(c, handle), "unlock"))
    if builder.function.return_value.type != python.pyobj:  # an `objmode` block has returned the space
        return
    # In a `prange`, the calling thread leaves its error set and goes on, and the other threads lose theirs.
    is_pending = builder.and_(handle_field(context, builder, handle, "has_refused"), python.c_api_error())
    is_lost = handle_field(context, builder, handle, "has_lost_error")
    with cgutils.if_unlikely(builder, builder.or_(is_lost, is_pending)):
        python.err_clear()
        answer = _call(python, _raise_lost_error, _handle_object(c, handle))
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
    handle, made = _call(python, new_handle, value, flag), c.context.make_helper(builder, kind)
    python.decref(flag)
    with builder.if_then(cgutils.is_not_null(builder, handle), likely=True):
        made.handle = c.unbox(HANDLE, handle).value
        made.meminfo = python.nrt_meminfo_new_from_pyobject(made.handle, handle)
        python.decref(handle)
    space = made._getvalue()

    def cleanup() -> None:
        will_be_closed.initializer = ir.Constant(cgutils.bool_t, 1)
        with builder.if_then(cgutils.is_not_null(builder, handle), likely=True):
            _close(c, kind, space)

    return NativeValue(space, is_error=cgutils.is_null(builder, handle), cleanup=cleanup)


@box(SpaceType)
def _box(kind: SpaceType, space: Any, c: Any) -> Any:
    stamp_code(c.context, c.builder)
    handle = c.context.make_helper(c.builder, kind, space).handle
    owner = c.pyapi.object_getattr_string(_handle_object(c, handle), "owner")
    c.context.nrt.decref(c.builder, kind, space)
    return owner
