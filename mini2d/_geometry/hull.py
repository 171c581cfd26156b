"""Turns users' outlines into cores: the corners of their convex hulls, in order."""

import numpy as np

from mini2d._geometry.minkowski import length
from mini2d._runtime.compile import kernel, part
from mini2d._runtime.types import Floats, Ints

# Sides must differ in direction by more than rounding, or a rotation could swap their order.
_STRAIGHT = 1e-12
# An outline is convex if it is as long as its hull. This lets a dent of a millionth of its size pass.
_LONGER = 1 + 1e-12


@part
def _bend(points: Floats, before: int, at: int, after: int) -> tuple[float, float]:
    """The cross and the dot product of the sides that meet at a point."""
    in_x, in_y = points[at, 0] - points[before, 0], points[at, 1] - points[before, 1]
    out_x, out_y = points[after, 0] - points[at, 0], points[after, 1] - points[at, 1]
    return in_x * out_y - in_y * out_x, in_x * out_x + in_y * out_y


@part
def _distance(points: Floats, first: int, second: int) -> float:
    return length(points[first, 0] - points[second, 0], points[first, 1] - points[second, 1])


@part
def _wrap(points: Floats, order: Ints, hull: Ints) -> int:
    """Andrew's monotone chain: out along one side of the sorted points, and back along the other."""
    last = len(order) - 1
    if _distance(points, order[0], order[last]) == 0:
        hull[0] = order[0]
        return 1
    count, fixed = 0, 1
    for visit in range(2 * last + 1):
        point = order[last - abs(last - visit)]
        if count > 0 and _distance(points, hull[count - 1], point) == 0:
            count -= 1
        while count > fixed and _bend(points, hull[count - 2], hull[count - 1], point)[0] <= 0:
            count -= 1
        hull[count] = point
        count += 1
        if visit == last:
            fixed = count
    return count - 1


@part
def _drop_straight(points: Floats, hull: Ints, count: int) -> int:
    kept = 0
    for index in range(count):
        before, after = hull[kept - 1 if kept else count - 1], hull[index + 1 if index + 1 < count else 0]
        cross, dot = _bend(points, before, hull[index], after)
        if dot <= 0 or cross > _STRAIGHT * dot:
            hull[kept] = hull[index]
            kept += 1
    return kept


@kernel
def convex_cores(points: Floats, offsets: Ints, order: Ints, corners: Ints, outlines: Ints) -> int:
    """Fill `corners` with rows of `points`, and `outlines` with each core's first corner and count.

    `order` sorts each outline by x, then y. Returns the first concave outline, or -1.
    """
    hull = np.empty(2 * len(points), np.int64)
    used = 0
    for outline in range(len(outlines)):
        start, stop = offsets[outline], offsets[outline + 1]
        count = _wrap(points, order[start:stop], hull)
        around_hull = around_outline = 0.0
        for index in range(count):
            around_hull += _distance(points, hull[index], hull[(index + 1) % count])
        for point in range(start, stop):
            around_outline += _distance(points, point, point + 1 if point + 1 < stop else start)
        count = _drop_straight(points, hull, count)
        if count > 2 and around_outline > _LONGER * around_hull:
            return outline
        outlines[outline, 0], outlines[outline, 1] = used, count
        for index in range(count):
            corners[used + index] = hull[index]
        used += count
    return -1
