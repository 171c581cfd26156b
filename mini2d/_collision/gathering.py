"""Finds the shapes near fans of rays, up to a budget. A few too many do no harm, nor does one twice."""

from numba import int64, uint64

from mini2d._collision.bodies import Bodies, Queries, shape_of, vector_of
from mini2d._collision.layers import layer_of
from mini2d._collision.queries import UNDER, filter_of
from mini2d._collision.scenery import FURTHER, is_hidden, take_apart, weight_of
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.lanes import LANES, value_for
from mini2d._runtime.limits import MAX_COORDINATE
from mini2d._runtime.structs import local
from mini2d._runtime.types import Box, Record
from mini2d._runtime.vector import count_bits, load, store
from mini2d._spatial.collect import hits_first
from mini2d._spatial.entries import ROW, Entries, Filter, admitted
from mini2d._spatial.grid import CellRange, cell_range, fresh_lanes, without_repeats
from mini2d._spatial.heap import NO_ROW
from mini2d._spatial.measures import lanes_before, load_block, touching
from mini2d._spatial.proxies import ProxySet, charge_arena_visits, without_tombstones
from mini2d._spatial.table import Table, grids_for, leaves_below
from mini2d._spatial.walk import WALK, next_row, walk_around

_ENTRIES_PER_WEIGHT = 4  # that may be read in a table. Many are repeats, or are filtered out.


@inline
def _list_block(entries: Entries, at: int, hits: int, near: Record, count: int) -> int:
    store(near.shapes, count, hits_first(load(entries.tags, at, LANES), hits) & ROW)
    return count + int64(count_bits(hits))


@inline
def _run_of(table: Table, grid: Record, cells: CellRange, line: int) -> tuple[int, int, int]:
    """The start of a window's entries in one line, the stop of its first cell's, and that of all."""
    cell, offsets = uint64(grid.first_cell + line * grid.columns + cells[0]), table.offsets
    last = cell + uint64(cells[2] - cells[0])
    return int64(offsets[cell]), int64(offsets[cell + uint64(1)]), int64(offsets[last + uint64(1)])


@inline
def _list_table(layer: ProxySet, wanted: Filter, area: Box, near: Record, count: int, budget: int) -> int:
    """Add a table's shapes in `area` to the first `count`. Returns the new count, or more than `budget`.

    The probe cannot be cut short, and is slower on an arena that lies wholly in `area`. Here such an arena
    is one run, whose boxes are not read.
    """
    table, entries, allowance = layer.table, layer.table.entries, _ENTRIES_PER_WEIGHT * budget
    first, last, shared = grids_for(table, wanted.arena)
    charge_arena_visits(layer, last - first)
    for turn in range(first, last + (shared >= 0)):
        grid = table.grids[uint64(turn if turn < last else shared)]
        left, bottom, right, top = cell_range(grid, area)
        is_whole = (left + bottom == 0) & (right == grid.columns - 1) & (top == grid.last[1])
        is_whole &= not entries.has_slanted  # whose repeats are only known line by line
        cells = (0, 0, grid.columns * (top + 1) - 1, 0) if is_whole else (left, bottom, right, top)
        for line in range(bottom - (grid.root > 0), cells[3] + 1 if grid.columns else bottom):
            is_tree = line < bottom  # which holds what the cells do not
            if is_tree:
                start, stop = leaves_below(table, grid.root, grid.root + 1)
                home_stop = stop
            else:
                start, home_stop, stop = _run_of(table, grid, cells, line)
            allowance -= 1 + stop - start
            if allowance < 0:
                return budget + 1
            for at in range(start, stop, LANES):
                tags, hits = load(entries.tags, at, LANES), lanes_before(at, stop)
                hits &= admitted(entries, at, wanted)
                hits &= fresh_lanes(tags, at, home_stop, (line > bottom) | is_whole & (not is_tree))
                if is_tree or not is_whole:
                    hits &= touching(load_block(entries.boxes, at), area)
                if entries.has_slanted and line > bottom and hits:
                    hits = without_repeats(entries, at, hits, grid, cells, line)
                count = _list_block(entries, at, without_tombstones(layer, tags, hits), near, count)
                if count > budget:
                    return count
    return count


@bare_kernel
def gather_all(
    bodies: Bodies, queries: Queries, fan: int, origins: Box, reach: float, budget: int, near: Record
) -> bool:
    """Fill `near` with all that rays like this fan's can hit, from `origins` and within `reach`.

    Returns False if that weighs more than `budget`, or might take long to find.
    """
    radius, wanted, count = value_for(queries.radii, fan), filter_of(queries, fan), int64(0)
    far = min((reach + radius) * FURTHER**2, 4 * MAX_COORDINATE)
    area = origins[0] - far, origins[1] - far, origins[2] + far, origins[3] + far
    for turn in range(2):
        layer = layer_of(bodies, turn == 0)
        if not layer.layer_bits & wanted.mask:
            continue
        pending = layer.pending
        for at in range(0, pending.size, LANES):
            hits = lanes_before(at, pending.size) & admitted(pending, at, wanted)
            if hits:
                count = _list_block(
                    pending, at, hits & touching(load_block(pending.boxes, at), area), near, count
                )
                if count > budget:
                    return False
        if layer.has_table:
            count = _list_table(layer, wanted, area, near, count, budget)
            if count > budget:
                return False
    return take_apart(bodies, queries, near, count, origins, radius, budget)


@part
def _keep_nearer_half(bodies: Bodies, near: Record, count: int) -> tuple[int, int, float]:
    """Returns how many shapes are left, their weight, and the score up to which none was dropped."""
    total, kept, weight = 0.0, int64(0), int64(0)
    for place in range(count):
        total += near.score[place]
    limit = total / count * (1 - 1e-9) - 1e-300
    for place in range(count):
        if near.score[place] <= limit:
            near.score[kept], near.shapes[kept] = near.score[place], near.shapes[place]
            kept, weight = kept + 1, weight + weight_of(shape_of(bodies, near.shapes[place]))
    return kept, weight, limit


@bare_kernel
def gather_nearest(
    bodies: Bodies, queries: Queries, fan: int, reach: float, budget: int, near: Record
) -> float:
    """`gather_all` for one fan, with as much of its reach as the budget allows. Returns that, or -1."""
    walk, radius, (x, y) = local(WALK), value_for(queries.radii, fan), vector_of(queries.points, fan)
    walk_around(walk, (x, y, x, y), filter_of(queries, fan), budget // 3, UNDER)
    limit, count, weight = (reach + radius) * FURTHER**2, int64(0), int64(0)
    while next_row(bodies.space, walk, limit, NO_ROW):
        if not is_hidden(bodies, queries, walk.row):
            near.score[uint64(count)], near.shapes[uint64(count)] = walk.score, walk.row
            count, weight = count + 1, weight + weight_of(shape_of(bodies, walk.row))
            while weight > budget:
                count, weight, limit = _keep_nearer_half(bodies, near, count)
                reach = min(reach, limit / FURTHER**2 - radius)
                if reach < 0:
                    return -1.0
    take_apart(bodies, queries, near, count, (x, y, x, y), radius, budget)
    return reach
