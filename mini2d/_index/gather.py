"""Kernels that find every body which a box or a circle touches."""

from numba import int64, uint64

from mini2d._arrays import Floats, Ints
from mini2d._blocks import hits_first
from mini2d._index.layout import (
    AHEAD,
    CREDIT_AT_START,
    CREDIT_PER_HIT,
    CREDIT_PER_QUERY,
    EVERYWHERE,
    GAVE_UP,
    PADDING,
    CellArrays,
    Rows,
    Stale,
    TreeArrays,
    cell_window,
    fetch_cells,
    inside,
    is_stale,
    locate,
    push_children,
    turns,
)
from mini2d._index.measures import (
    BLOCK,
    Box,
    Point,
    Sides,
    box_at,
    lanes_before,
    load_block,
    load_sides,
    overlapping,
    point_distances,
)
from mini2d._results.kernels import note_hit
from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.vector import bits, convert, count_bits, lane, load, prefetch, store

_LONG_RUN = 32  # in a longer run most blocks have no hit, so a branch on that is predictable

Probe = tuple[Box, Point, float]  # a box, then a centre and a radius, which is negative if the box is all


@inline
def _probe_at(queries: Floats, radii: Floats, query: int) -> Probe:
    x, y = queries[query, 0], queries[query, 1]
    if len(radii):
        reach = radii[query] * (1 + 1e-14) + 1e-150  # a distance may be rounded down, or underflow
        return (x - reach, y - reach, x + reach, y + reach), (x, y), radii[query]
    return box_at(queries, query), (x, y), -1.0


@inline
def _touching(sides: Sides, probe: Probe) -> int:
    box, center, radius = probe
    hits = overlapping(sides, box)
    if radius >= 0:
        hits &= bits(point_distances(sides, center) <= radius)
    return hits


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
        sides, block = load_block(boxes, start), load(rows, start, BLOCK)
        hits = int64(_touching(sides, probe) & inside(sides, window) & lanes_before(start, stop))
        start += BLOCK
        if (hits == 0) & (stop - start > _LONG_RUN):
            continue
        if len(stale):
            for which in range(BLOCK):
                hits &= ~(is_stale(stale, lane(block, which)) << which)
        if total + BLOCK <= len(found):
            store(found, total, convert(hits_first(block, uint64(hits)), int64))
            total += int64(count_bits(uint64(hits)))
        else:
            for which in range(BLOCK):
                total = note_hit(found, total, lane(block, which), hits >> which & 1 != 0)
    return total


@inline
def _descend(tree: TreeArrays, stale: Stale, probe: Probe, stack: Ints, found: Ints, total: int) -> int:
    boxes, rows, runs = tree
    bodies = len(rows) - PADDING - len(runs)
    stack[0], top = 0, 1
    while top:
        top -= 1
        node = uint64(stack[uint64(top)])
        start, stop = int64(runs[node, 0]), int64(runs[node, 1])
        if start < bodies:
            total = _scan(boxes, rows, start, stop, EVERYWHERE, stale, probe, found, total)
        else:
            prefetch(runs, 2 * (start - bodies))
            hits = _touching(load_sides(boxes, start), probe) & lanes_before(start, stop)
            top = push_children(stack, top, start - bodies, hits)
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
    counts: Ints,
    found: Ints,
    limit: int,
) -> int:
    """Write the rows that the queries touch to `found`, and return their number, or `GAVE_UP`.

    With `radii`, the queries are the centres of circles.
    """
    total, credit, fresh = 0, CREDIT_AT_START, stale[:0]
    first_turn, last_turn = turns(tree, recent)
    for query in range(len(queries)):
        probe = _probe_at(queries, radii, query)
        before = total
        if len(cells[2]):
            xmin, ymin, xmax, ymax = _probe_at(queries, radii, min(query + AHEAD, len(queries) - 1))[0]
            fetch_cells(cells, (xmin + xmax) / 2, (ymin + ymax) / 2)
            total, credit = _cover(cells, stale, probe, found, total, credit + CREDIT_PER_QUERY)
            if credit < 0:
                return GAVE_UP
        for turn in range(first_turn, last_turn):
            total = _descend(recent if turn else tree, fresh if turn else stale, probe, stack, found, total)
        counts[query] = total - before
        if total > limit:
            break
    return total
