"""`Layer`: a table and the edits since it was built, so that a small change rebuilds nothing.

A changed row gets a tombstone in the table, and waits in the pending list, which every search scans. Those
scans are the layer's rent. Once it has paid the price of a table, its owner builds a new one. So a layer of
few boxes, or one that changes wholly between a few searches, is only ever a list.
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
from mini2d._spatial.table import EMPTY_TABLE, MOST_ARENAS_ROAMED, Table

_PRICE, _PRICE_PER_BOX = 4000, 12  # of building a table, in blocks scanned
_GONE = math.inf, math.inf, -math.inf, -math.inf  # touches nothing, and is infinitely far


@struct
class Layer(Struct):
    is_outdated: bool  # too much has changed to keep track of, so the owner will list everything anew
    has_table: bool  # or else the pending list is all
    table: Table
    tombstones: Flags  # by row; empty if the table is
    has_tombstones: bool  # or rows that were dropped from the pending list
    pending: Entries  # in rising order of row
    layer_bits: BitMask  # at least every layer bit of an entry
    rent: int
    # Ordered walks that find the cells too empty run up a debt, and then get a tree of everything instead.
    debt: int
    tree: Table
    is_roamed: bool  # a query from ANY_ARENA has had to visit many arenas


@struct
class Space(Struct):
    """The two layers that a walk searches."""

    static: Layer
    dynamic: Layer


def new_layer(table: Table = EMPTY_TABLE, pending: Entries = EMPTY_TABLE.entries) -> Layer:
    return Layer(has_table=True, table=table, pending=pending, tree=EMPTY_TABLE, layer_bits=ALL)


@inline
def price_of_table(boxes: int) -> int:
    return _PRICE + _PRICE_PER_BOX * boxes


@inline
def rent_of(layer: Layer, queries: int) -> int:
    """What some queries spend on the pending list. Up to two blocks cost no more than a table would."""
    return queries * max(layer.pending.size - 2 * LANES, 0) // LANES


@inline
def wants_tree(layer: Layer) -> bool:
    return layer.debt > price_of_table(layer.table.entries.size) // 4 and not layer.tree.entries.size


@inline
def note_roaming(layer: Layer, grids: int) -> None:
    if grids > MOST_ARENAS_ROAMED:
        layer.is_roamed = True
        layer.rent += grids


@inline
def without_buried(layer: Layer, tags: Vector, hits: int) -> int:
    """The hits in a block of the table whose rows have no tombstone."""
    left = hits if layer.has_tombstones else uint64(0)
    while left:
        which = lowest_bit(left)
        left &= left - uint64(1)
        hits ^= uint64(layer.tombstones[lane(tags, which) & ROW]) << which
    return hits


@inline
def pending_place(layer: Layer, row: int) -> tuple[int, bool]:
    """Where a row belongs in the pending list, and whether it is there."""
    tags, low, high = layer.pending.tags, int64(0), layer.pending.size
    if high and tags[high - 1] & ROW < row:
        return high, False
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if tags[middle] & ROW < row else (low, middle)
    return low, low < layer.pending.size and tags[low] & ROW == row


@bare_kernel
def drop(layer: Layer, row: int) -> None:
    """Take a row out, if it is in the layer."""
    layer.has_tombstones = True
    if row < len(layer.tombstones):
        layer.tombstones[row] = True
    at, is_there = pending_place(layer, row)
    if is_there:
        store(layer.pending.boxes, 4 * at, pack(_GONE))
        layer.pending.size -= at == layer.pending.size - 1


@bare_kernel
def make_pending(layer: Layer, row: int) -> int:
    """The place in the pending list for a row's new entry, which the caller fills in. The list needs room."""
    if row < len(layer.tombstones):
        layer.tombstones[row] = layer.has_tombstones = True
    pending, (at, is_there) = layer.pending, pending_place(layer, row)
    if not is_there:
        for later in range(pending.size, at, -1):
            copy_entry(pending, later - 1, pending, later, 0)
        layer.rent += pending.size - at
        pending.size += 1
    pending.tags[at] = row
    return at
