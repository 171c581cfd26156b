"""Distances, in an open or a wrapping world.

A distance is `sqrt(dx * dx + dy * dy)`. On a wrapping axis, coordinates are first moved by whole periods
into [-period / 2, period), which is exact, and so one more period at most makes a difference the shortest.
Rounding never reverses an order, so the bounds for boxes hold to the last bit with no margin.
"""

import math

import numpy as np
from numba import uint64

from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.lanes import item
from mini2d._runtime.types import Floats, Ints
from mini2d._runtime.vector import Vector, load, maximum, minimum, pack, prefetch, store, where

Period = tuple[float, float]
OPEN = math.inf, math.inf  # the period of a world that does not wrap
BoxLanes = tuple[Vector, Vector, Vector, Vector]  # xmin, ymin, xmax, ymax, as vectors or numbers

SLACK = 2.0**-49  # more than the relative error of a few operations
_HITS_AT_ONCE = 1024
_BEYOND_ALL = 1e150  # more than any distance, with a square that is less than an empty box's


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
    return maximum(gap, 0.0)


@inline
def squared_gap(a: BoxLanes, b: BoxLanes, period: Period) -> Vector:
    """No point of box `a` is nearer than this to a point of box `b`."""
    dx, dy = _gap(b[0] - a[2], a[0] - b[2], period[0]), _gap(b[1] - a[3], a[1] - b[3], period[1])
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
def reach_of(limit: float) -> float:
    return widened(math.sqrt(limit))


@inline
def wrap(coordinate: float, period: float) -> float:
    if (coordinate >= period) | (2 * coordinate < -period):
        rest = np.fmod(coordinate, period)
        return rest + period if 2 * rest < -period else rest
    return coordinate


@kernel
def wrap_into(points: Floats, period: Period, copy: Floats) -> Floats:
    """Make `copy` the same points, with each wrapping coordinate in [-period / 2, period)."""
    for row in range(len(points)):
        copy[row, 0], copy[row, 1] = wrap(points[row, 0], period[0]), wrap(points[row, 1], period[1])
    return copy


@kernel
def wrapped(points: Floats, period: Period) -> Floats:
    return wrap_into(points, period, np.empty((len(points), 2)))


@inline
def shortest(difference: float, period: float) -> float:
    """The shortest way round, and the positive one at exactly half."""
    if 2 * difference > period:
        return difference - period
    return difference + period if 2 * difference <= -period else difference


@kernel
def measure(
    points: Floats, queries: Floats, period: Period, offsets: Ints, indices: Ints, out: Floats
) -> None:
    """Write the step from each query to each of its hits, or zero for an index that is no row.

    One flat loop takes the hits, since a loop for each query would mispredict its end, and then stall on the
    points that it has to fetch.
    """
    count, lengths = min(len(queries), len(offsets) - 1), pack(period)
    askers, upcoming, asker = np.empty(_HITS_AT_ONCE, np.int64), 0, -1
    for start in range(0, len(indices), _HITS_AT_ONCE):
        stop = min(start + _HITS_AT_ONCE, len(indices))
        for at in range(stop - start):
            askers[at] = -1
            prefetch(points, 2 * item(indices, start + at))
        while upcoming < count and offsets[upcoming] < stop:
            askers[uint64(max(offsets[upcoming], start) - start)] = upcoming
            upcoming += 1
        for at in range(stop - start):
            asker, row = max(asker, askers[at]), item(indices, start + at)
            step = pack((0.0, 0.0))
            if (uint64(row) < uint64(len(points))) & (asker >= 0):
                step = load(points, 2 * row, 2) - load(queries, 2 * asker, 2)
                twice = step + step
                step = where(
                    twice > lengths, step - lengths, where(twice <= 0.0 - lengths, step + lengths, step)
                )
            store(out, 2 * (start + at), step)


@kernel
def measure_pairs(points: Floats, period: Period, pairs: Ints, out: Floats) -> None:
    """Write the step along each pair."""
    for pair in range(len(pairs)):
        first, second = uint64(pairs[pair, 0]), uint64(pairs[pair, 1])
        out[pair, 0] = shortest(points[second, 0] - points[first, 0], period[0])
        out[pair, 1] = shortest(points[second, 1] - points[first, 1], period[1])
