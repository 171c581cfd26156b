"""`Table`, boxes laid out for searching, and `ProxySet`, a table plus the edits since it was built.

Each arena of a table has a CSR grid, and a tree for the boxes that cells serve badly. The entries are the
trees' boxes, then the trees' nodes, then the contents of all cells. A node's entry has the box around all
below it, their lowest proxy, and all their layer and mask bits. Its run is the start and stop of its
children's entries: up to four nodes, or for a leaf any number of boxes.

A proxy that changes gets a tombstone in the table, and waits in a pending list, which every search scans.
Once those scans have cost as much as a rebuild, the owner builds a new table. So a set of few boxes, or one
that changes wholly between a few searches, is only ever a list.
"""

import math

import numpy as np
from numba import int16, int32, int64, uint64

from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.lanes import LANES, first_at_least
from mini2d._runtime.limits import ALL, ANY_ARENA
from mini2d._runtime.structs import Struct, struct
from mini2d._runtime.types import BitMask, Bits, Box, Flags, Floats, Ints, Record, Rows, Words
from mini2d._runtime.vector import (
    Vector,
    bits,
    convert,
    lane,
    load,
    lowest_bit,
    pack,
    reinterpret,
    splat,
    store,
)
from mini2d._spatial.entries import NO_SLAB, PADDING, PROXY, Entries, copy_entry, new_entries
from mini2d._spatial.grid import (
    COVERED,
    GRID,
    CellRange,
    Grids,
    count_entries,
    grid_bounds,
    lay_out,
    scatter_entries,
)
from mini2d._spatial.sweep.jobs import order_by_arena
from mini2d._spatial.sweep.quantize import EDGE, depths, halves, scaled_sides
from mini2d._spatial.tree import SURFACE_AREA, BoxTree, Runs, split_tree

_LEAF_SIZE = 16
_MOST_ARENAS_VISITED = 8  # a query from ANY_ARENA visits up to this many one by one at little cost
_FEWEST_TO_PACK = 16_000  # entries. Fewer stay in the cache as they are.
_MOST_CELLS_ACROSS = 8192  # in a packed table, or a cell would span too few steps of the scale
_REBUILD_COST, _REBUILD_COST_PER_BOX = 4000, 12  # of building a table, in blocks scanned
_GONE = math.inf, math.inf, -math.inf, -math.inf  # the box of a dropped pending entry, which touches nothing


@struct
class Table(Struct):
    entries: Entries
    first_node: int
    runs: Runs
    last_proxies: Words  # by node: the highest proxy below it. `table_of_tree` leaves it empty.
    offsets: Words
    arenas: Ints  # rising
    grids: Grids  # one for each arena, and perhaps one more that holds them all
    shared: int  # the grid of ANY_ARENA, or -1
    packed: Bits  # each entry's box in 64 bits, as the sweep packs them, or empty
    frame: Floats  # the origin and the scale of those


EMPTY_TABLE = Table(entries=new_entries(0), shared=-1)


@inline
def grids_for(table: Table, arena: int) -> tuple[int, int, int]:
    """The start and stop of the grids that a query from `arena` searches, then one more or -1."""
    arenas = table.arenas
    if arena == ANY_ARENA:
        return len(arenas) if len(table.grids) > len(arenas) else 0, len(table.grids), -1
    own = first_at_least(arenas, arena, 0, len(arenas))
    return own, own + (own < len(arenas) and arenas[own] == arena), table.shared


@inline
def run_in_line(table: Table, grid: Record, window: CellRange, line: int) -> tuple[int, int, int]:
    """Where a window's entries in one line start, where those of its first cell stop, and where all stop."""
    offsets, first = table.offsets, uint64(grid.first_cell + line * grid.columns + window[0])
    last = first + uint64(window[2] - window[0])
    return int64(offsets[first]), int64(offsets[first + uint64(1)]), int64(offsets[last + uint64(1)])


@inline
def are_nodes(table: Table, entry: int) -> bool:
    return uint64(entry - table.first_node) < uint64(len(table.runs))


@inline
def children_of(table: Table, entry: int) -> tuple[int, int]:
    node = uint64(entry - table.first_node)
    return int64(table.runs[node, 0]), int64(table.runs[node, 1])


@part
def leaves_below(table: Table, start: int, stop: int) -> tuple[int, int]:
    """The run of all boxes under a run of nodes, for a search whose stack is too short for the tree."""
    while are_nodes(table, start):
        start = children_of(table, start)[0]
    while are_nodes(table, stop - 1):
        stop = children_of(table, stop - 1)[1]
    return start, stop


@bare_kernel
def _copy_trees(listed: Entries, boxes: Floats, places: Rows, table: Table) -> None:
    """Fill in the entries of the trees, given their boxes and their `places` in `listed`."""
    entries, first_node = table.entries, table.first_node
    for entry in range(first_node):
        copy_entry(listed, places[entry], entries, entry, 0)

    # Children come after their parents, so go backward to sum up what is below each node.
    for entry in range(first_node + len(table.runs) - 1, first_node - 1, -1):
        store(entries.boxes, 4 * entry, load(boxes, 4 * entry, 4))
        entries.refs[entry] = listed.refs[places[entry]] & PROXY
        last = 0
        for child in range(*children_of(table, entry)):
            is_node = child >= first_node
            last = max(
                last, table.last_proxies[child - first_node] if is_node else entries.refs[child] & PROXY
            )
        table.last_proxies[entry - first_node] = last
        if len(entries.slabs):
            store(entries.slabs, 4 * entry, pack(NO_SLAB))
        if len(entries.layers):
            entries.layers[entry] = entries.masks[entry] = 0
            for child in range(*children_of(table, entry)):
                entries.layers[entry] |= entries.layers[child]
                entries.masks[entry] |= entries.masks[child]


def _by_arena(listed: Entries, merges: bool) -> tuple[Ints, Ints, Ints]:
    """The arenas, the entries in their order, and where each arena starts in that."""
    size, given = listed.size, listed.arenas[: listed.size]
    if not len(given) or given.min() == given.max():
        arenas = given[:1].copy() if len(given) else np.zeros(1, np.int64)
        return arenas, np.arange(size, dtype=np.int64), np.array([0, size], np.int64)
    order = order_by_arena(given)
    ordered = given.take(order)
    starts = np.concatenate([[0], np.flatnonzero(ordered[1:] != ordered[:-1]) + 1, [size]])
    arenas = ordered[starts[:-1]]
    if merges and len(arenas) > _MOST_ARENAS_VISITED:
        return arenas, np.append(order, np.arange(size)), np.append(starts, 2 * size)
    return arenas, order, starts


def build_table(
    listed: Entries,
    cell_size: float = 0.0,
    *,
    has_cells: bool = True,
    merges: bool = False,
    is_plain: bool = False,
) -> Table:
    """A table of entries whose proxies rise. It keeps none of their arrays.

    `merges` adds a grid of all arenas, if they are many, for queries from ANY_ARENA. `is_plain` leaves crowds
    and outliers in their cells, which is for showing and not for searching.
    """
    if not listed.size:
        return EMPTY_TABLE

    # Choose each arena's cells, and count their entries.
    arenas, order, starts = _by_arena(listed, merges)
    grids, ranges = np.zeros(len(starts) - 1, GRID), np.zeros((len(order), COVERED + 1), np.int32)
    grids["start"], grids["stop"] = starts[:-1], starts[1:]
    cells = lay_out(listed, order, cell_size, is_plain, grids) if has_cells else 0
    offsets = np.zeros(cells + 2, np.uint32)
    in_cells = count_entries(listed, order, grids, is_plain, ranges, offsets)

    # Build a tree in each arena for the boxes that got no cells.
    evicted = np.flatnonzero(ranges[:, COVERED] == 0)
    cuts = evicted.searchsorted(starts)
    has_tree = cuts[1:] > cuts[:-1]
    roots = np.column_stack([cuts[:-1], cuts[1:]])[has_tree]
    trees = split_tree(listed.boxes, SURFACE_AREA, order.take(evicted), roots=roots, max_items=_LEAF_SIZE)
    grids["root"][has_tree] = trees.size + np.arange(len(roots))
    offsets += trees.size + len(trees.runs)

    # Copy both into one list of entries.
    size = trees.size + len(trees.runs) + in_cells
    optional = ("layers", "masks") * bool(len(listed.layers)) + ("slabs",) * listed.has_slanted
    entries = new_entries(size, *optional)
    entries.size, entries.has_slanted = size, listed.has_slanted
    entries.common_layers, entries.common_masks = listed.common_layers, listed.common_masks
    shared = next(iter(np.flatnonzero(arenas == ANY_ARENA).tolist()), -1)
    table = Table(entries=entries, offsets=offsets, arenas=arenas, grids=grids, shared=shared)
    table.first_node, table.runs = trees.size, trees.runs
    table.last_proxies = np.empty(len(trees.runs), np.uint32)
    _copy_trees(listed, trees.boxes, trees.rows, table)
    scatter_entries(listed, order, grids, ranges, offsets, entries)
    return table


def table_of_tree(tree: BoxTree) -> Table:
    """A table of one arena, with no cells, that shares the tree's arrays."""
    if not tree.size:
        return EMPTY_TABLE
    grids = np.zeros(1, GRID)
    grids["root"] = tree.size
    size, refs = len(tree.rows) - PADDING, tree.rows.view(np.uint32)
    entries = Entries(size=size, boxes=tree.boxes, refs=refs, common_layers=ALL, common_masks=ALL)
    arenas = np.zeros(1, np.int64)
    return Table(entries=entries, first_node=tree.size, runs=tree.runs, arenas=arenas, grids=grids, shared=-1)


def with_packed_boxes(table: Table) -> Table:
    """Pack the boxes of a large table that will last, so that the probe reads a quarter of the bytes."""
    entries, grids = table.entries, table.grids
    is_even = len(grids) == 1 and grids[0]["columns"] and grids[0]["last"].max() < _MOST_CELLS_ACROSS
    if entries.size >= _FEWEST_TO_PACK and is_even and not entries.has_slanted:
        table.resize(8, "frame")
        table.resize(entries.size + PADDING, "packed")
        _pack_entries(table)
    return table


@inline
def _packed_box(box: Vector, frame: Floats) -> Vector:
    return reinterpret(convert(scaled_sides(box, load(frame, 0, 4), load(frame, 4, 4)), int16), uint64)


@bare_kernel
def _pack_entries(table: Table) -> None:
    left, bottom, right, top = grid_bounds(table.grids[0])
    x, y = (left + right) / 2, (bottom + top) / 2
    across, up = 2 * EDGE / (right - left), 2 * EDGE / (top - bottom)
    store(table.frame, 0, pack((x, y, x, y, -across, -up, across, up)))
    for at in range(len(table.packed)):
        store(table.packed, at, _packed_box(load(table.entries.boxes, 4 * at, 4), table.frame))


@inline
def packed_hits(table: Table, at: int, box: Box) -> tuple[int, int]:
    """Bits for the packed boxes of a block that may touch a box, and for those that tie with it."""
    own_low, own_high = halves(splat(lane(_packed_box(pack(box), table.frame), 0), LANES))
    lows, highs = halves(load(table.packed, at, LANES))
    deep = reinterpret(depths(lows, highs, own_low, own_high), int32)
    return bits(deep >= 0), bits(deep == 0)


@struct
class ProxySet(Struct):
    is_outdated: bool  # too much has changed to keep track of, so the owner will list everything anew
    has_table: bool  # or else the pending list is all
    table: Table
    tombstones: Flags  # by proxy; empty if the table is
    has_tombstones: bool  # or proxies that were dropped from the pending list
    pending: Entries  # in rising order of proxy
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
    worth_a_tree = rebuild_cost(proxies.table.entries.size) // 4
    return proxies.wasted_work > worth_a_tree and not proxies.tree.entries.size


@inline
def charge_arena_visits(proxies: ProxySet, grids: int) -> None:
    if grids > _MOST_ARENAS_VISITED:
        proxies.wants_merged_grid = True
        proxies.scan_cost += grids


@inline
def without_tombstones(proxies: ProxySet, refs: Vector, hits: int) -> int:
    """The hits in a block of the table whose proxies have no tombstone."""
    left = hits if proxies.has_tombstones else uint64(0)
    while left:
        which = lowest_bit(left)
        left &= left - uint64(1)
        hits ^= uint64(proxies.tombstones[lane(refs, which) & PROXY]) << which
    return hits


@inline
def pending_place(proxies: ProxySet, proxy: int) -> tuple[int, bool]:
    """Where a proxy belongs in the pending list, and whether it is there."""
    refs, low, high = proxies.pending.refs, int64(0), proxies.pending.size
    if high and refs[high - 1] & PROXY < proxy:
        return high, False
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if refs[middle] & PROXY < proxy else (low, middle)
    return low, low < proxies.pending.size and refs[low] & PROXY == proxy


@bare_kernel
def drop(proxies: ProxySet, proxy: int) -> None:
    """Take a proxy out, if it is in the set."""
    proxies.has_tombstones = True
    if proxy < len(proxies.tombstones):
        proxies.tombstones[proxy] = True
    at, is_there = pending_place(proxies, proxy)
    if is_there:
        store(proxies.pending.boxes, 4 * at, pack(_GONE))
        proxies.pending.size -= at == proxies.pending.size - 1


@bare_kernel
def make_pending(proxies: ProxySet, proxy: int) -> int:
    """The place in the pending list, which must have room, at which the caller fills in a new entry."""
    if proxy < len(proxies.tombstones):
        proxies.tombstones[proxy] = proxies.has_tombstones = True
    pending, (at, is_there) = proxies.pending, pending_place(proxies, proxy)
    if not is_there:
        for later in range(pending.size, at, -1):
            copy_entry(pending, later - 1, pending, later, 0)
        proxies.scan_cost += pending.size - at
        pending.size += 1
    pending.refs[at] = proxy
    return at
