"""The exact tests, on four boxes at a time.

Rounding keeps order, so each test gives a box a result at least as good as that of any box inside it.
A tree can therefore prune with the very test that it answers with, and needs no tolerance.
"""

import math

import numpy as np
from numba import uint64

from mini2d._arrays import Floats
from mini2d._runtime.compile import inline
from mini2d._runtime.vector import Vector, bits, load, maximum, minimum, shuffle, sqrt, where

LANES = 4
FARTHEST = 1e300  # stands for an infinite limit, so that the `inf` of a miss never passes

Sides = tuple[Vector, Vector, Vector, Vector]  # xmin, ymin, xmax, ymax of four boxes
Box = tuple[float, float, float, float]
Point = tuple[float, float]
Ray = tuple[float, float, float, float, float]  # x, y, dx, dy, and the length of (dx, dy)

_xmin, _ymin, _xmax, _ymax = (shuffle(*range(side, 4 * LANES, 4)) for side in range(4))


@inline
def box_at(boxes: Floats, at: int) -> Box:
    row = uint64(at)
    return boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]


@inline
def load_sides(boxes: Floats, at: int) -> Sides:
    rows = load(boxes, 4 * at, 16)
    return _xmin(rows, rows), _ymin(rows, rows), _xmax(rows, rows), _ymax(rows, rows)


@inline
def lanes_before(at: int, stop: int) -> int:
    """A bit for each of the four places from `at` on that lie before `stop`."""
    return uint64((1 << min(stop - at, LANES)) - 1)


@inline
def overlapping(sides: Sides, box: Box) -> int:
    xmin, ymin, xmax, ymax = sides
    return bits((xmin <= box[2]) & (ymin <= box[3]) & (xmax >= box[0]) & (ymax >= box[1]))


@inline
def point_distances(sides: Sides, point: Point) -> Vector:
    xmin, ymin, xmax, ymax = sides
    x, y = point
    dx = maximum(maximum(xmin - x, x - xmax), 0.0)
    dy = maximum(maximum(ymin - y, y - ymax), 0.0)
    return sqrt(dx * dx + dy * dy)


@inline
def ray_at(rays: Floats, row: int) -> Ray:
    """The ray in a row of x, y, dx, dy.

    A unit direction would be rounded, and could miss a corner that the given one grazes.
    So the direction is only scaled by a power of two, which is exact, to sides under 1.
    """
    x, y, dx, dy = rays[row, 0], rays[row, 1], rays[row, 2], rays[row, 3]
    if max(abs(dx), abs(dy)) < 1e-300:  # a subnormal number has no exponent to read
        dx, dy = dx * 2.0**200, dy * 2.0**200
    largest = max(abs(dx), abs(dy), 1e-300)
    scale = 0.5 / np.int64(np.float64(largest).view(np.int64) >> 52 << 52).view(np.float64)
    dx, dy = dx * scale + 0.0, dy * scale + 0.0  # adding zero turns -0.0 into 0.0
    if dx == 0 or dy == 0:
        return x, y, 1.0 * (dx > 0) - (dx < 0), 1.0 * (dy > 0) - (dy < 0), 1.0
    return x, y, dx, dy, math.sqrt(dx * dx + dy * dy)


@inline
def ray_span(sides: Sides, ray: Ray) -> tuple[Vector, Vector]:
    """When the ray enters and leaves each box. It hits if it enters no later than it leaves, in finite time."""
    xmin, ymin, xmax, ymax = sides
    x, y, dx, dy, _ = ray
    near_x, far_x = (xmin, xmax) if dx >= 0 else (xmax, xmin)
    near_y, far_y = (ymin, ymax) if dy >= 0 else (ymax, ymin)
    # A ray along a side gives 0 / 0, which these pass over.
    enter = maximum((near_x - x) / dx, maximum((near_y - y) / dy, 0.0))
    leave = minimum((far_x - x) / dx, minimum((far_y - y) / dy, FARTHEST))
    return enter, leave


@inline
def ray_distances(sides: Sides, ray: Ray) -> Vector:
    enter, leave = ray_span(sides, ray)
    return where(enter <= leave, enter * ray[4], math.inf)
