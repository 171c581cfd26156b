"""Kernels that find every body which a box or a circle touches."""

from numba import int64, uint64

from mini2d._arrays import Bits, Floats, Ints
from mini2d._index.layout import (
    CREDIT_AT_START,
    CREDIT_PER_HIT,
    CREDIT_PER_QUERY,
    EVERYWHERE,
    GAVE_UP,
    NO_ROW,
    PADDING,
    CellArrays,
    Rows,
    Stale,
    TreeArrays,
    cell_window,
    inside,
    is_stale,
    locate,
)
from mini2d._index.measures import (
    LANES,
    Box,
    Point,
    lanes_before,
    load_sides,
    overlapping,
    point_distances,
)
from mini2d._pairs import emit
from mini2d._results.kernels import note_hit
from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.vector import bits, load, lowest_bit

# A box; a centre and a radius, which is negative if the box is all; and the row that hits must lie below.
Probe = tuple[Box, Point, float, int]


@inline
def _probe_at(queries: Floats, radii: Floats, owners: Rows, query: int) -> Probe:
    x, y = queries[query, 0], queries[query, 1]
    if len(radii):
        reach = radii[query] * (1 + 1e-14) + 1e-150  # a distance may be rounded down, or underflow
        return (x - reach, y - reach, x + reach, y + reach), (x, y), radii[query], NO_ROW
    ceiling = int64(owners[query]) if len(owners) else NO_ROW
    return (x, y, queries[query, 2], queries[query, 3]), (x, y), -1.0, ceiling


@inline
def _touching(boxes: Floats, rows: Rows, at: int, stop: int, window: Box, probe: Probe) -> int:
    box, center, radius, ceiling = probe
    sides = load_sides(boxes, at)
    hits = overlapping(sides, box) & inside(sides, window) & bits(load(rows, at, 4) < ceiling)
    if radius >= 0:
        hits &= bits(point_distances(sides, center) <= radius)
    return hits & lanes_before(at, stop)


@inline
def _scan(
    boxes: Floats,
    rows: Rows,
    start: int,
    stop: int,
    window: Box,
    stale: Stale,
    probe: Probe,
    found: Ints,
    total: int,
) -> int:
    while start < stop:
        hits = int64(_touching(boxes, rows, start, stop, window, probe))
        for lane in range(LANES):
            row = rows[uint64(start + lane)]
            total = note_hit(found, total, row, (hits >> lane & 1 != 0) & ~is_stale(stale, row))
        start += LANES
    return total


@inline
def _descend(tree: TreeArrays, stale: Stale, probe: Probe, stack: Ints, found: Ints, total: int) -> int:
    boxes, rows, runs = tree
    bodies = len(rows) - PADDING - len(runs)
    stack[0], top = 0, min(len(runs), 1)
    while top:
        top -= 1
        node = uint64(stack[uint64(top)])
        start, stop = int64(runs[node, 0]), int64(runs[node, 1])
        if start < bodies:
            total = _scan(boxes, rows, start, stop, EVERYWHERE, stale, probe, found, total)
        else:
            hits = int64(_touching(boxes, rows, start, stop, EVERYWHERE, probe))
            for lane in range(LANES):
                stack[uint64(top)] = start - bodies + lane
                top += hits >> lane & 1
    return total


@inline
def _cover(
    cells: CellArrays, stale: Stale, probe: Probe, found: Ints, total: int, credit: int
) -> tuple[int, int]:
    boxes, rows, offsets, xs, ys, scale, _ = cells
    xmin, ymin, xmax, ymax = probe[0]
    first_column, last_column = locate(xs, scale, xmin), locate(xs, scale, xmax)
    first_line, last_line = locate(ys, scale, ymin), locate(ys, scale, ymax)
    for line in range(first_line, last_line + 1):
        for column in range(first_column, last_column + 1):
            cell = line * (len(xs) - 1) + column
            start, stop = offsets[uint64(cell)], offsets[uint64(cell + 1)]
            credit -= 1 + (stop - start >> 2)
            if credit < 0:
                return total, credit
            window = cell_window(xs, ys, column, line, first_column, first_line)
            before = total
            total = _scan(boxes, rows, start, stop, window, stale, probe, found, total)
            credit += CREDIT_PER_HIT * (total - before)
    return total, credit


@kernel
def gather(
    cells: CellArrays,
    tree: TreeArrays,
    recent: TreeArrays,
    stale: Stale,
    stack: Ints,
    queries: Floats,
    radii: Floats,
    owners: Rows,
    counts: Ints,
    found: Ints,
    limit: int,
) -> int:
    """Write the rows that the queries touch to `found`, and return their number, or `GAVE_UP`.

    With `radii`, the queries are circles. With `owners`, they are the boxes of those rows, and
    `found` gets the keys of their pairs with lower rows.
    """
    total, credit, fresh = 0, CREDIT_AT_START, stale[:0]
    for query in range(len(queries)):
        probe = _probe_at(queries, radii, owners, query)
        before = total
        if len(cells[2]):
            total, credit = _cover(cells, stale, probe, found, total, credit + CREDIT_PER_QUERY)
            if credit < 0:
                return GAVE_UP
        for turn in range(1 + (len(recent[2]) > 0)):
            total = _descend(recent if turn else tree, fresh if turn else stale, probe, stack, found, total)
        if len(owners):
            for hit in range(before, min(total, len(found))):
                found[uint64(hit)] = found[uint64(hit)] << 32 | owners[query]
        else:
            counts[query] = total - before
        if total > limit:
            break
    return total


@kernel
def sweep(boxes: Floats, rows: Rows, ends: Ints, start: int, stop: int, keys: Bits, limit: int) -> int:
    """Emit the pairs of each entry from `start` to `stop` with the later ones before its place in `ends`."""
    count = 0
    for entry in range(start, stop):
        box = boxes[entry, 0], boxes[entry, 1], boxes[entry, 2], boxes[entry, 3]
        row, end = rows[entry], ends[entry]
        for at in range(entry + 1, end, LANES):
            hits = overlapping(load_sides(boxes, at), box) & lanes_before(at, end)
            while hits:
                other = rows[uint64(at) + lowest_bit(hits)]
                count = emit(keys, count, min(row, other), max(row, other), True)
                hits &= hits - uint64(1)
        if count > limit:
            break
    return count
