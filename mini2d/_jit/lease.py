"""`Lease`: all that the single queries know of a world or an index, during one call of a user's function."""

import ctypes
import importlib
import inspect
import math
import threading
import warnings
import weakref
from typing import Any

import numpy as np

from mini2d._collision.bodies import Bodies
from mini2d._collision.proxies import relist
from mini2d._jit.links import in_python
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.structs import Struct, struct
from mini2d._runtime.threads import ProcessLock
from mini2d._search.index import Index
from mini2d._search.index_kernels import NEAR, IndexView
from mini2d._spatial.table import ProxySet, Space, cost_of_scans, wants_tree
from mini2d._world.world import World

_FREE_SCAN_COST = 32  # threads that all wrote to a proxy set would lose more than so many blocks cost


@struct
class Lease(Struct):
    """Python adds the `lender`, and the functions `maintain` and `unlock`."""

    key: int  # by which kernels name it to Python
    is_open: bool  # the call is still running, so no other thread can edit the space
    has_refused: bool  # a query has raised an error
    has_lost_error: bool  # and that on a thread of `prange`, where numba drops it
    space: Space

    bodies: Bodies  # of a world
    index: IndexView  # of an index


def lease_of(key: int) -> Any:
    return ctypes.cast(key, ctypes.py_object).value


def _maintain(key: int) -> None:
    lease = lease_of(key)
    lease.maintain(lease)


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
def before_query(lease: Lease) -> None:
    """Let a proxy set get its tree in the middle of a call, as it does between the pieces of a batch."""
    if _charge(lease.space.static) | _charge(lease.space.dynamic):
        _maintain_in_python((lease.key,))


# Lends a world or an index to a user's function: locked, and ready for any number of queries.

# How many queries a call is taken to make, beyond one for each edited body. More are charged as they come.
_QUERIES = 256


class _Borrowed(threading.local):
    def __init__(self) -> None:
        self.leases: list[Any] = []  # weak references; some have closed since

    def open_leases(self) -> list[Any]:
        return [lease for held in self.leases if (lease := held()) is not None and lease.is_open]


_borrowed, _maintaining = _Borrowed(), ProcessLock()


def _maintain_index(lease: Any) -> None:
    lease.state.add_tree_if_due()


def _open_index(lease: Any, index: Index) -> None:
    """An edit makes a new state, so this one needs no lock."""
    state = lease.state = index._for_queries(_QUERIES + index._state.proxies.pending.size)[0]
    lease.space, lease.index = state.space, state.view
    lease.maintain, lease.unlock, lease.is_open = _maintain_index, int, True


def _maintain_world(lease: Any) -> None:
    """The threads of a `prange` may be walking, so no table is replaced. `objmode` can outdate a table."""
    store = lease.store
    with _maintaining():
        for is_static, proxies in ((True, store.space.static), (False, store.space.dynamic)):
            if proxies.is_outdated:
                relist(store.bodies, is_static)
    store.build_wanted_trees()


def _ready_world(lease: Any) -> None:
    store = lease.store = lease.lender._store
    space = store.space
    store.prepare(_QUERIES + space.static.pending.size + space.dynamic.pending.size)
    lease.space, lease.bodies = space, store.bodies


def _lock_order(lease: Any) -> int:
    return id(lease.lender)


def _lock(lease: Any) -> None:
    lock = lease.lender._lock
    lease.unlock = lock.release
    lock.acquire()
    lease.is_open = True
    _ready_world(lease)


def _open_world(lease: Any, others: list[Any]) -> None:
    """Worlds are locked in one order, or two threads that each pass the same two could wait for ever."""
    later = [
        other
        for other in others
        if other.maintain is _maintain_world and _lock_order(other) > _lock_order(lease)
    ]
    lease.maintain = _maintain_world
    for other in later:
        close(other)
    for each in (lease, *sorted(later, key=_lock_order)):
        _lock(each)


def lend(space: World | Index, will_be_closed: bool) -> Any:
    lease: Any = Lease()
    lease.key, lease.lender = id(lease), space
    if will_be_closed:
        others = _borrowed.open_leases()
        _borrowed.leases = [weakref.ref(each) for each in (*others, lease)]
        try:
            if isinstance(space, World):
                _open_world(lease, others)
            else:
                _open_index(lease, space)
        except BaseException:
            close(lease)
            raise
    return lease


def close(lease: Any) -> None:
    if lease.is_open:
        lease.is_open = False
        lease.unlock()


def raise_lost_error(lease: Any) -> None:
    """The call ends here, so its other leases will not be closed for it."""
    for other in _borrowed.open_leases():
        close(other)
    raise lease.error


def warn_from_prange(error: Exception) -> None:
    """Report bad input where raising would make numba skip the rest of the thread's turns in silence."""
    message = f"in prange, bad input finds nothing: {error}"
    try:
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    except RuntimeWarning:  # a filter has made it an error
        warnings.showwarning(message, RuntimeWarning, __file__, 0)


def ask_once(space: World | Index, kernel: Any, *arguments: Any) -> Any:
    """One query, with a lease of its own."""
    lease = lend(space, True)
    try:
        return kernel(lease, *arguments)
    finally:
        close(lease)


def ask_again(module: str, query: str, key: int, *arguments: Any) -> Any:
    """One query on a space that has outlived its call, as it does in a generator or a typed list."""
    kernel = importlib.import_module(module).KERNELS[query]
    try:
        return ask_once(lease_of(key).lender, kernel.get_overload(kernel.signatures[0]), *arguments)
    except (KeyError, ValueError) as error:
        if inspect.currentframe().f_back:  # type: ignore[union-attr]
            raise
        warn_from_prange(error)  # with no caller in Python, this is one of numba's threads
        return {"query": np.empty(0, np.int64), "within": np.empty(0, NEAR)}.get(query, (-1, math.inf))
