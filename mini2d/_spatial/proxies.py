"""`ProxySet`: a table of boxes and the edits since it was built, so that a small change rebuilds nothing.

A changed row gets a tombstone in the table, and waits in the pending list, which every search scans. Once
those scans have cost as much as a rebuild, the owner builds a new table. So a set of few boxes, or one that
changes wholly between a few searches, is only ever a list.
"""

import math

from numba import int64, uint64

from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.lanes import LANES
from mini2d._runtime.limits import ALL
from mini2d._runtime.structs import Struct, struct
from mini2d._runtime.types import BitMask, Flags
from mini2d._runtime.vector import Vector, lane, lowest_bit, pack, store
from mini2d._spatial.entries import ROW, Entries, copy_entry
from mini2d._spatial.table import EMPTY_TABLE, MOST_ARENAS_VISITED, Table

_REBUILD_COST, _REBUILD_COST_PER_BOX = 4000, 12  # of building a table, in blocks scanned
_GONE = math.inf, math.inf, -math.inf, -math.inf  # touches nothing, and is infinitely far


@struct
class ProxySet(Struct):
    is_outdated: bool  # too much has changed to keep track of, so the owner will list everything anew
    has_table: bool  # or else the pending list is all
    table: Table
    tombstones: Flags  # by row; empty if the table is
    has_tombstones: bool  # or rows that were dropped from the pending list
    pending: Entries  # in rising order of row
    layer_bits: BitMask  # at least every layer bit of an entry
    scan_cost: int  # of the pending list, in blocks, since the table was built
    # Ordered walks that find the cells too empty waste work. After enough, they get a tree of everything.
    wasted_work: int
    tree: Table
    wants_merged_grid: bool  # a query from ANY_ARENA has had to visit many arenas


@struct
class Space(Struct):
    """The two sets that a walk searches."""

    static: ProxySet
    dynamic: ProxySet


def new_proxy_set(table: Table = EMPTY_TABLE, pending: Entries = EMPTY_TABLE.entries) -> ProxySet:
    return ProxySet(has_table=True, table=table, pending=pending, tree=EMPTY_TABLE, layer_bits=ALL)


@inline
def rebuild_cost(boxes: int) -> int:
    return _REBUILD_COST + _REBUILD_COST_PER_BOX * boxes


@inline
def cost_of_scans(proxies: ProxySet, queries: int) -> int:
    """What some queries spend on the pending list. Up to two blocks cost no more than a table would."""
    return queries * max(proxies.pending.size - 2 * LANES, 0) // LANES


@inline
def wants_tree(proxies: ProxySet) -> bool:
    return (
        proxies.wasted_work > rebuild_cost(proxies.table.entries.size) // 4 and not proxies.tree.entries.size
    )


@inline
def charge_arena_visits(proxies: ProxySet, grids: int) -> None:
    if grids > MOST_ARENAS_VISITED:
        proxies.wants_merged_grid = True
        proxies.scan_cost += grids


@inline
def without_tombstones(proxies: ProxySet, tags: Vector, hits: int) -> int:
    """The hits in a block of the table whose rows have no tombstone."""
    left = hits if proxies.has_tombstones else uint64(0)
    while left:
        which = lowest_bit(left)
        left &= left - uint64(1)
        hits ^= uint64(proxies.tombstones[lane(tags, which) & ROW]) << which
    return hits


@inline
def pending_place(proxies: ProxySet, row: int) -> tuple[int, bool]:
    """Where a row belongs in the pending list, and whether it is there."""
    tags, low, high = proxies.pending.tags, int64(0), proxies.pending.size
    if high and tags[high - 1] & ROW < row:
        return high, False
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if tags[middle] & ROW < row else (low, middle)
    return low, low < proxies.pending.size and tags[low] & ROW == row


@bare_kernel
def drop(proxies: ProxySet, row: int) -> None:
    """Take a row out, if it is in the set."""
    proxies.has_tombstones = True
    if row < len(proxies.tombstones):
        proxies.tombstones[row] = True
    at, is_there = pending_place(proxies, row)
    if is_there:
        store(proxies.pending.boxes, 4 * at, pack(_GONE))
        proxies.pending.size -= at == proxies.pending.size - 1


@bare_kernel
def make_pending(proxies: ProxySet, row: int) -> int:
    """The place in the pending list for a row's new entry, which the caller fills in. The list needs room."""
    if row < len(proxies.tombstones):
        proxies.tombstones[row] = proxies.has_tombstones = True
    pending, (at, is_there) = proxies.pending, pending_place(proxies, row)
    if not is_there:
        for later in range(pending.size, at, -1):
            copy_entry(pending, later - 1, pending, later, 0)
        proxies.scan_cost += pending.size - at
        pending.size += 1
    pending.tags[at] = row
    return at
