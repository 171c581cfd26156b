"""Lends a world or an index to a user's function: locked, and ready for any number of queries."""

import importlib
import threading
import weakref
from typing import Any

from mini2d._collision.layers import relist
from mini2d._jit.lease import Lease, lease_of
from mini2d._runtime.threads import ProcessLock
from mini2d._search.index import Index
from mini2d._world.world import World

# How many queries a call is taken to make, beyond one for each edited body. If it makes more, they pay rent.
_QUERIES = 256


class _Borrowed(threading.local):
    def __init__(self) -> None:
        self.leases: list[Any] = []  # weak references; some have closed since

    def open_leases(self) -> list[Any]:
        return [lease for held in self.leases if (lease := held()) is not None and lease.is_open]


_borrowed, _tending = _Borrowed(), ProcessLock()


def _tend_index(lease: Any) -> None:
    lease.snapshot.settle_debt()


def _open_index(lease: Any, index: Index) -> None:
    """An edit makes a new snapshot, so this one needs no lock."""
    snapshot = lease.snapshot = index._for_queries(_QUERIES + index._snapshot.layer.pending.size)[0]
    base = snapshot.base
    lease.space, lease.boxes, lease.skipped = snapshot.space, base.boxes, base.next_id - base.size
    if lease.skipped:
        lease.ids = base.ids
    lease.tend, lease.unlock, lease.is_open = _tend_index, int, True


def _tend_world(lease: Any) -> None:
    """The threads of a `prange` may be walking, so no table is replaced. `objmode` can outdate a layer."""
    store = lease.store
    with _tending():
        for is_static, layer in ((True, store.space.static), (False, store.space.dynamic)):
            if layer.is_outdated:
                relist(store.bodies, is_static)
    store.settle_debts()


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
        other for other in others if other.tend is _tend_world and _lock_order(other) > _lock_order(lease)
    ]
    lease.tend = _tend_world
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


def ask_again(module: str, name: str, key: int, *arguments: Any) -> Any:
    """One query on a space that has outlived its call, as it does in a generator or a typed list."""
    kernel = getattr(importlib.import_module(module), name)
    lease = lend(lease_of(key).lender, True)
    try:
        return kernel.get_overload(kernel.signatures[0])(lease, *arguments)
    finally:
        close(lease)
