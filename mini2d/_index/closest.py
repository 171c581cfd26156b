"""Kernels that find the closest bodies: to a point, or along a ray. The two differ in their measure."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import int64, uint64

from mini2d._arrays import Floats, Ints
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
    turns,
)
from mini2d._index.march import BATCH, WALK, march
from mini2d._index.measures import (
    BLOCK,
    FARTHEST,
    Box,
    Point,
    lanes_before,
    load_block,
    load_sides,
    point_distances,
    ray_at,
    ray_distances,
)
from mini2d._lanes import lane_numbers, least
from mini2d._ranking import NO_ROW, ranks_before, replace_top
from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.vector import bits, count_bits, lane, lowest_bit, prefetch, where

# The distances and rows of the k best bodies so far, the worst first: in order, or past _FEW as a heap.
Best = tuple[Floats, Ints]
Part = Callable[..., Any]

_FEW = 48


@inline
def _replace_worst(best: Best, distance: float, row: int) -> None:
    distances, rows = best
    if len(rows) > _FEW:
        replace_top(distances, rows, len(rows), distance, row)
        return
    place, better = uint64(0), uint64(1)
    while better < uint64(len(rows)) and ranks_before(distance, row, distances[better], rows[better]):
        distances[place], rows[place] = distances[better], rows[better]
        place, better = better, better + uint64(1)
    distances[place], rows[place] = distance, row


@inline
def _write_in_order(best: Best, distances: Floats, rows: Ints, query: int) -> None:
    k = len(best[0])
    for last in range(k - 1, -1, -1):
        worst = 0 if k > _FEW else k - 1 - last
        distance, row = best[0][worst], best[1][worst]
        distances[query, last], rows[query, last] = (distance, row) if row != NO_ROW else (math.inf, -1)
        if k > _FEW:
            replace_top(best[0], best[1], last, best[0][last], best[1][last])


def _scanner(measure: Part) -> Part:
    @inline
    def scan(
        boxes: Floats, rows: Rows, start: int, stop: int, window: Box, stale: Stale, probe: Any, best: Best
    ) -> None:
        while start < stop:
            sides = load_block(boxes, start)
            distances = measure(sides, probe)
            reach = best[0][0]
            if len(best[0]) == 1 and not len(stale):  # only the closest of the block can win
                reach = min(reach, least(where(lane_numbers() < stop - start, distances, math.inf)))
            near = bits(distances <= reach) & inside(sides, window) & lanes_before(start, stop)
            while near:
                which = lowest_bit(near)
                near &= near - uint64(1)
                distance, row = lane(distances, which), int64(rows[uint64(start) + which])
                if ranks_before(distance, row, best[0][0], best[1][0]) and not is_stale(stale, row):
                    _replace_worst(best, distance, row)
            start += BLOCK

    return scan


def _descender(measure: Part, scan: Part) -> Part:
    @inline
    def descend(tree: TreeArrays, stale: Stale, probe: Any, stack: Ints, bounds: Floats, best: Best) -> None:
        """Visit nodes depth first, the nearest child first. No body under a node precedes its entry."""
        boxes, rows, runs = tree
        bodies = len(rows) - PADDING - len(runs)
        stack[0], bounds[0], top = bodies, 0.0, 1
        while top:
            top -= 1
            entry = stack[uint64(top)]
            if not ranks_before(bounds[uint64(top)], int64(rows[uint64(entry)]), best[0][0], best[1][0]):
                continue
            start, stop = int64(runs[uint64(entry - bodies), 0]), int64(runs[uint64(entry - bodies), 1])
            if start < bodies:
                scan(boxes, rows, start, stop, EVERYWHERE, stale, probe, best)
                continue
            prefetch(runs, 2 * (start - bodies))
            prefetch(rows, start)
            distances = measure(load_sides(boxes, start), probe)
            children = near = bits(distances <= best[0][0]) & lanes_before(start, stop)
            floor = top
            while near:
                which = lowest_bit(near)
                near &= near - uint64(1)
                distance = lane(distances, which)
                # Each child goes straight to its place, above those that are farther, or as far and later.
                later = bits(distances == distance) & near
                place = uint64(floor) + count_bits(bits(distances > distance) & children | later)
                stack[place], bounds[place] = start + int64(which), distance
                top += 1

    return descend


_scan_around, _scan_along = _scanner(point_distances), _scanner(ray_distances)


@inline
def _spiral(cells: CellArrays, stale: Stale, point: Point, best: Best, credit: int) -> int:
    """Visit rings of cells around the point, until the best bodies are nearer than the next ring."""
    boxes, rows, offsets, xs, ys, scale, _ = cells
    x, y = point
    columns, lines = len(xs) - 1, len(ys) - 1
    home_column, home_line = locate(xs, scale, x), locate(ys, scale, y)
    ring, gap = 0, 0.0
    while math.sqrt(gap * gap) <= best[0][0]:
        left, right = max(home_column - ring, 0), min(home_column + ring + 1, columns)
        low, high = max(home_line - ring, 0), min(home_line + ring + 1, lines)
        for line in range(low, high):
            on_rim = abs(line - home_line) == ring
            column, stride = (left, 1) if on_rim else (home_column - ring, 2 * ring)
            column += stride * (column < 0)
            credit -= 1
            while column < right:
                cell = line * columns + column
                start, stop = offsets[uint64(cell)], offsets[uint64(cell + 1)]
                credit -= 1 + (stop - start >> 2)
                if credit < 0:
                    return credit
                window = cell_window(xs, ys, column, line, home_column, home_line)
                _scan_around(boxes, rows, start, stop, window, stale, point, best)
                column += stride
        gap = min(min(x - xs[left], xs[right] - x), min(y - ys[low], ys[high] - y))
        ring += 1
    return credit


_descend_around, _descend_along = (
    _descender(point_distances, _scan_around),
    _descender(ray_distances, _scan_along),
)


@kernel
def find_nearest(
    cells: CellArrays,
    tree: TreeArrays,
    recent: TreeArrays,
    stale: Stale,
    stack: Ints,
    points: Floats,
    limits: Floats,
    distances: Floats,
    rows: Ints,
) -> int:
    """Fill the `(q, k)` distances and rows, nearest first. Return 0, or `GAVE_UP`."""
    k = rows.shape[1]
    best, bounds = (np.empty(k), np.empty(k, np.int64)), np.empty(len(stack))
    credit, fresh = CREDIT_AT_START, stale[:0]
    first_turn, last_turn = turns(tree, recent)
    for query in range(len(points)):
        point = points[query, 0], points[query, 1]
        for place in range(k):
            best[0][place], best[1][place] = min(limits[query], FARTHEST), NO_ROW
        if len(cells[2]):
            coming = min(query + AHEAD, len(points) - 1)
            fetch_cells(cells, points[coming, 0], points[coming, 1])
            credit = _spiral(cells, stale, point, best, credit + CREDIT_PER_QUERY + CREDIT_PER_HIT * k)
            if credit < 0:
                return GAVE_UP
        for turn in range(first_turn, last_turn):
            _descend_around(recent if turn else tree, fresh if turn else stale, point, stack, bounds, best)
        _write_in_order(best, distances, rows, query)
    return 0


@kernel
def find_first_hits(
    cells: CellArrays,
    tree: TreeArrays,
    recent: TreeArrays,
    stale: Stale,
    stack: Ints,
    rays: Floats,
    limits: Floats,
    distances: Floats,
    rows: Ints,
) -> int:
    """Like `find_nearest` with a `k` of 1, along rays."""
    for query in range(len(rays)):
        distances[query, 0], rows[query, 0] = min(limits[query], FARTHEST), NO_ROW
    scratch = np.empty((BATCH, WALK), np.int64), np.empty(BATCH), np.empty(BATCH, np.int64)
    if len(cells[2]) and not march(cells, stale, rays, distances, rows, scratch):
        return GAVE_UP
    best, bounds, fresh = (np.empty(1), np.empty(1, np.int64)), np.empty(len(stack)), stale[:0]
    first_turn, last_turn = turns(tree, recent)
    for query in range(len(rays)):
        ray, best[0][0], best[1][0] = ray_at(rays, query), distances[query, 0], rows[query, 0]
        for turn in range(first_turn, last_turn):
            _descend_along(recent if turn else tree, fresh if turn else stale, ray, stack, bounds, best)
        _write_in_order(best, distances, rows, query)
    return 0
