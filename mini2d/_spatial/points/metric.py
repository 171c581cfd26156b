"""Distances, in an open or a wrapping world.

A distance is `sqrt(dx * dx + dy * dy)`. On a wrapping axis, coordinates are first moved by whole periods
into [-period / 2, period), which is exact, and so one more period at most makes a difference the shortest.
Rounding never reverses an order, so the bounds for boxes hold to the last bit with no margin.
"""

import math

import numpy as np
from numba import uint64

from mini2d._runtime.kernels import bare_kernel, inline, kernel
from mini2d._runtime.lanes import LANES, item
from mini2d._runtime.types import Box, Floats, Ints
from mini2d._runtime.vector import Vector, lane, load, maximum, minimum, pack, prefetch, shuffle, store, where

Period = tuple[float, float]
OPEN = math.inf, math.inf  # the period of a world that does not wrap
BoxLanes = tuple[Vector, Vector, Vector, Vector]  # xmin, ymin, xmax, ymax, as vectors or numbers

SLACK = 2.0**-49  # more than the relative error of a few operations
_HITS_AT_ONCE = 1024
_BEYOND_ALL = 1e150  # more than any distance, with a square that is less than an empty box's

_four_times = shuffle(*[0, 1] * 4)


@inline
def _square(difference: Vector, period: float) -> Vector:
    if period < math.inf:
        straight = maximum(difference, 0.0 - difference)
        difference = minimum(straight, period - straight)
    return difference * difference


@inline
def squared_length(dx: Vector, dy: Vector, period: Period) -> Vector:
    return _square(dx, period[0]) + _square(dy, period[1])


@inline
def _gap(ahead: Vector, behind: Vector, period: float) -> Vector:
    gap = maximum(ahead, behind)
    if period < math.inf:
        gap = minimum(maximum(ahead + period, behind - period), gap)
        gap = minimum(maximum(ahead - period, behind + period), gap)
    return maximum(gap, -0.0)  # one instruction, where 0.0 would compile to two


@inline
def squared_gap(a: BoxLanes, b: BoxLanes, period: Period) -> Vector:
    """No point of box `a` is nearer than this to a point of box `b`."""
    dx, dy = _gap(b[0] - a[2], a[0] - b[2], period[0]), _gap(b[1] - a[3], a[1] - b[3], period[1])
    return dx * dx + dy * dy


@inline
def squared_distance(x: Vector, y: Vector, box: BoxLanes, period: Period) -> Vector:
    """`squared_gap` from points."""
    if min(period) < math.inf:
        return squared_gap((x, y, x, y), box, period)
    dx, dy = minimum(maximum(x, box[0]), box[2]) - x, minimum(maximum(y, box[1]), box[3]) - y
    return dx * dx + dy * dy


@inline
def _span(ahead: Vector, behind: Vector, period: float) -> Vector:
    # The same bound as a gap, but between the far sides. No way round is longer than half a period.
    return minimum(_gap(ahead, behind, period), period / 2)


@inline
def squared_span(x: Vector, y: Vector, box: BoxLanes, period: Period) -> Vector:
    """No point of `box` is further than this from x, y."""
    dx, dy = _span(box[2] - x, x - box[0], period[0]), _span(box[3] - y, y - box[1], period[1])
    return dx * dx + dy * dy


@kernel
def squared_limits(radii: Floats) -> Floats:
    """For each radius, the greatest number whose rounded root is within it."""
    limits = np.empty(len(radii))
    for i in range(len(radii)):
        radius = min(radii[i], _BEYOND_ALL)
        limit = radius * radius
        while math.sqrt(limit) <= radius:
            limit = np.nextafter(limit, math.inf)
        while math.sqrt(limit) > radius:
            limit = np.nextafter(limit, 0.0)
        limits[i] = limit
    return limits


@inline
def widened(radius: float) -> float:
    """No point within `radius` is further than this along an axis, even if its square underflows."""
    return radius * (1 + SLACK) + 1e-161


@inline
def wrap(coordinate: float, period: float) -> float:
    if (coordinate >= period) | (2 * coordinate < -period):
        rest = np.fmod(coordinate, period)
        return rest + period if 2 * rest < -period else rest
    return coordinate


@bare_kernel
def bounds(points: Floats) -> Box:
    """The box around finite points, or around the origin if there are none."""
    low = high = load(points, 0, 2) if len(points) else pack((0.0, 0.0))
    lows = highs = _four_times(low, low)
    for row in range(0, len(points) - 3, 4):
        four = load(points, 2 * row, LANES)
        lows, highs = minimum(four, lows), maximum(four, highs)
    for first in range(0, LANES, 2):
        low = minimum(pack((lane(lows, first), lane(lows, first + 1))), low)
        high = maximum(pack((lane(highs, first), lane(highs, first + 1))), high)
    for row in range(len(points) & -4, len(points)):
        point = load(points, 2 * row, 2)
        low, high = minimum(point, low), maximum(point, high)
    return lane(low, 0), lane(low, 1), lane(high, 0), lane(high, 1)


@bare_kernel
def _are_wrapped(points: Floats, period: Period) -> bool:
    xmin, ymin, xmax, ymax = bounds(points)
    return -period[0] <= 2 * xmin and xmax < period[0] and -period[1] <= 2 * ymin and ymax < period[1]


@bare_kernel
def _wrap_into(points: Floats, period: Period, out: Floats) -> None:
    for row in range(len(points)):
        out[row, 0], out[row, 1] = wrap(points[row, 0], period[0]), wrap(points[row, 1], period[1])


def wrapped(points: Floats, period: Period) -> Floats:
    """The points with each wrapping coordinate in [-period / 2, period). They are copied only if need be."""
    if period == OPEN or _are_wrapped(points, period):
        return points
    copy = np.empty_like(points)  # numpy asks for huge pages, and numba does not
    _wrap_into(points, period, copy)
    return copy


@inline
def shortest(difference: float, period: float) -> float:
    """The shortest way round, and the positive one at exactly half."""
    if 2 * difference > period:
        return difference - period
    return difference + period if 2 * difference <= -period else difference


@inline
def shortest_lanes(differences: Vector, period: Vector) -> Vector:
    """`shortest` for each lane."""
    twice = differences + differences
    raised = where(twice <= 0.0 - period, differences + period, differences)
    return where(twice > period, differences - period, raised)


@kernel
def measure(
    points: Floats, queries: Floats, period: Period, offsets: Ints, indices: Ints, out: Floats
) -> None:
    """Write the step from each query to each of its hits, or zero for an index that is no row.

    One flat loop takes the hits, since a loop for each query would mispredict its end, and then stall on the
    points that it has to fetch.
    """
    count = min(len(queries), len(offsets) - 1)
    firsts = np.empty(_HITS_AT_ONCE, np.int64)  # for each hit, the query whose first it is, or -1
    query, next_query = -1, 0
    for start in range(0, len(indices), _HITS_AT_ONCE):
        stop = min(start + _HITS_AT_ONCE, len(indices))
        for at in range(stop - start):
            firsts[at] = -1
            prefetch(points, 2 * item(indices, start + at))
        while next_query < count and offsets[next_query] < stop:
            firsts[uint64(max(offsets[next_query], start) - start)] = next_query
            next_query += 1
        for at in range(stop - start):
            query, row = max(query, firsts[at]), item(indices, start + at)
            step = pack((0.0, 0.0))
            if (uint64(row) < uint64(len(points))) & (query >= 0):
                step = shortest_lanes(load(points, 2 * row, 2) - load(queries, 2 * query, 2), pack(period))
            store(out, 2 * (start + at), step)


@bare_kernel
def measure_pairs(points: Floats, period: Period, pairs: Ints, out: Floats) -> None:
    """Write the step along each pair."""
    for pair in range(len(pairs)):
        step = load(points, 2 * pairs[pair, 1], 2) - load(points, 2 * pairs[pair, 0], 2)
        store(out, 2 * pair, shortest_lanes(step, pack(period)))
