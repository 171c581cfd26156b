"""Kernels for the loop over pairs of points.

If a radius grid suits the points, its `strips` give the pairs that are near in a straight line, and a tree of
the points at the seams gives those that are near the other way round. Otherwise a tree of all gives them all.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from mini2d._jit.checks import NO_LEASE, PERIOD, POINT_ROW, RADIUS, check_length, check_pair, refuse
from mini2d._jit.records import STEP_BLOCKS, STEPS, hold
from mini2d._jit.strips import RUN, STRIPS, next_steps, pad, room_for_runs
from mini2d._runtime.compile import bare_kernel, kernel
from mini2d._runtime.lanes import LANES
from mini2d._runtime.limits import MAX_COORDINATE
from mini2d._runtime.types import Bits, Floats, Records, Rows
from mini2d._runtime.vector import bits, load, maximum, minimum, pack, store
from mini2d._spatial.collect import halves_of
from mini2d._spatial.points.grid import CROWDING, RadiusGrid, sorted_grid
from mini2d._spatial.points.metric import SLACK, Period, shortest, squared_limits, wrapped
from mini2d._spatial.points.tree import PointTree, sorted_tree
from mini2d._spatial.points.tree_radius import find_pairs

_KEYS = 4096  # the pairs that a piece of the tree aims at
_MOST_KEYS = 8 * _KEYS  # past this it starts again, smaller

_PIECES = np.dtype([(name, "i8") for name in ("leaf", "span", "taken", "found")])


class Rest(NamedTuple):
    """The points that the tree serves."""

    tree: PointTree  # with places for rows, so that its pairs lead to points that are in the cache
    rows: Rows
    period: Period
    limit: float
    only_wraps: bool


@kernel
def _checked(points: Floats, period: Period) -> Floats:
    """The points, wrapped. They are copied only if that moves some."""
    low, high = maximum(pack(period) * -0.5, -MAX_COORDINATE), minimum(pack(period), MAX_COORDINATE)
    are_inside = True
    for row in range(len(points)):
        point = load(points, 2 * row, 2)
        are_inside &= bits((point >= low) & (point < high)) == 3
    if are_inside:
        return points
    for row in range(len(points)):
        check_pair(NO_LEASE, POINT_ROW, row, points[row, 0], points[row, 1])
    return wrapped(points, period)


@kernel
def _at_seams(grid: RadiusGrid, period: Period) -> tuple[Floats, Rows]:
    """The points that may reach round to another, and their rows."""
    frame, size, count = grid.frame, len(grid.xs) - LANES if min(period) < math.inf else 0, 0
    gaps = pack(period) * (1 - SLACK) - frame.reach
    low, high = pack((frame.xmax, frame.ymax)) - gaps, pack((frame.xmin, frame.ymin)) + gaps
    points, rows = np.empty((size, 2)), np.empty(size, np.int32)
    for place in range(size):
        point = pack((grid.xs[place], grid.ys[place]))
        if bits((point <= low) | (point >= high)):
            store(points, 2 * count, point)
            rows[count] = grid.rows[place]
            count += 1
    return points[:count], rows[:count]


@kernel
def plan_radius_pairs(points: Floats, radius: float, width: float, height: float) -> Any:
    check_length(NO_LEASE, RADIUS, radius)
    if not (width > 0 and height > 0):
        refuse(NO_LEASE, PERIOD, 0, width, height, 0, 0)
    period, limit = (width, height), squared_limits(np.full(1, radius))[0]
    points = _checked(points, period) if len(points) else np.zeros((1, 2))
    grid = sorted_grid(points, limit, True, CROWDING)
    # In a narrow world, a straight step within the radius need not be the shortest.
    has_strips, names = grid.columns > 0 and 3 * grid.frame.reach < min(period), grid.rows
    if has_strips:
        pad(grid)
        points, names = _at_seams(grid, period)
    tree = sorted_tree(points if len(points) else np.zeros((1, 2)))
    rows = np.empty(len(points), np.int32)
    for place in range(len(points)):
        rows[place], tree.rows[place] = names[tree.rows[place]] if has_strips else tree.rows[place], place
    return hold((grid, Rest(tree, rows, period, limit, has_strips)))


@kernel
def begin_radius_pairs(plan: Any) -> tuple[Any, int]:
    grid, rest = plan.value
    strips, pieces, batch = np.zeros(1, STRIPS), np.zeros(1, _PIECES), np.empty(1, STEPS)
    strips[0].place, pieces[0].span = 0 if rest.only_wraps else len(grid.xs), 8
    # Room for all the pairs of one leaf. Only what a piece fills is ever touched.
    count = len(rest.rows)
    keys = np.empty(min(LANES * count + _MOST_KEYS, count**2) + LANES, np.uint64)
    runs = np.empty(room_for_runs(grid), RUN)
    return hold((grid, rest, strips, runs, pieces, keys, batch)), int64(batch.ctypes.data)


@bare_kernel
def _next_piece(rest: Rest, progress: Records, keys: Bits) -> None:
    """Fill `keys` from the next leaves. Their number follows the density that it meets."""
    state = progress[0]
    start, stop = state.leaf, min(state.leaf + state.span, rest.tree.leaves)
    most = _MOST_KEYS if stop - start > 1 else len(keys)
    found = find_pairs(rest.tree, rest.period, rest.limit, start, stop, keys, most)
    state.span = max(min((stop - start) * _KEYS // (found + 1), 4 * state.span), 1)
    state.leaf, state.taken, state.found = (stop, 0, found) if found <= most else (start, 0, 0)


@bare_kernel
def _measure(rest: Rest, keys: Bits, batch: Records) -> int:
    xs, ys, rows, period = rest.tree.xs, rest.tree.ys, rest.rows, rest.period
    steps, half, count = batch[0], min(period) / 2, uint64(0)
    for at in range(len(keys)):
        a, b = halves_of(keys[at])
        i, j = rows[a], rows[b]
        swap = (a ^ b) & (uint64(0) - uint64(i > j))
        dx, dy = xs[b ^ swap] - xs[a ^ swap], ys[b ^ swap] - ys[a ^ swap]
        wraps = max(abs(dx), abs(dy)) >= half
        if wraps:
            short_x, short_y = shortest(dx, period[0]), shortest(dy, period[1])
            dx, dy, wraps = short_x, short_y, (short_x != dx) | (short_y != dy)
        steps.i[at], steps.j[at], steps.dx[at], steps.dy[at] = min(i, j), max(i, j), dx, dy
        steps.order[count] = at
        count += uint64(wraps | (not rest.only_wraps))
    return int64(count)


@kernel
def more_radius_pairs(cursor: Any) -> int:
    grid, rest, strips, runs, pieces, keys, batch = cursor.value
    count, state = next_steps(grid, rest.limit, strips, runs, batch), pieces[0]
    while not count and (state.taken < state.found or state.leaf < rest.tree.leaves):
        if state.taken == state.found:
            _next_piece(rest, pieces, keys)
        start, state.taken = state.taken, min(state.taken + LANES * STEP_BLOCKS, state.found)
        count = _measure(rest, keys[start : state.taken], batch)
    return count
