"""The exact tests, on several boxes at a time.

Rounding keeps order, so each test gives a box a result at least as good as that of any box inside it.
A tree can therefore prune with the very test that it answers with, and needs no tolerance.
"""

import math
from collections.abc import Callable

from numba import uint64

from mini2d._arrays import Floats
from mini2d._runtime.compile import inline
from mini2d._runtime.vector import Vector, bits, load, maximum, minimum, shuffle, sqrt, where

FANOUT = 4  # a node's children, which are tested at once
BLOCK = 8  # bodies that are tested at once
FARTHEST = 1e300  # stands for an infinite limit, so that the `inf` of a miss never passes

Sides = tuple[Vector, Vector, Vector, Vector]  # xmin, ymin, xmax, ymax of several boxes
Box = tuple[float, float, float, float]
Point = tuple[float, float]
Ray = tuple[float, float, float, float, float]  # x, y, dx, dy, and the length of (dx, dy)


@inline
def box_at(boxes: Floats, at: int) -> Box:
    row = uint64(at)
    return boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]


def _loader(lanes: int) -> Callable[[Floats, int], Sides]:
    numbers = 4 * lanes
    xmin, ymin, xmax, ymax = (shuffle(*range(side, numbers, 4)) for side in range(4))

    def load_columns(boxes: Floats, at: int) -> Sides:
        rows = load(boxes, 4 * at, numbers)
        return xmin(rows, rows), ymin(rows, rows), xmax(rows, rows), ymax(rows, rows)

    return inline(load_columns)


load_sides, load_block = _loader(FANOUT), _loader(BLOCK)


@inline
def lanes_before(at: int, stop: int) -> int:
    """A bit for each place of a block, from `at` on, that lies before `stop`."""
    return uint64((1 << min(stop - at, BLOCK)) - 1)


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
def ray_at(rays: Floats, at: int) -> Ray:
    row = uint64(at)
    return rays[row, 0], rays[row, 1], rays[row, 2], rays[row, 3], rays[row, 4]


@inline
def _in_order(low: Vector, high: Vector, heading: float) -> tuple[Vector, Vector]:
    """Two sides in the order that a ray meets them."""
    backward = low * 0.0 + heading < 0.0  # as a vector, or it becomes a branch that rays mispredict
    return where(backward, high, low), where(backward, low, high)


@inline
def ray_span(sides: Sides, ray: Ray) -> tuple[Vector, Vector]:
    """When the ray enters and leaves each box. It hits if it enters no later than it leaves."""
    xmin, ymin, xmax, ymax = sides
    x, y, dx, dy, _ = ray
    near_x, far_x = _in_order(xmin, xmax, dx)
    near_y, far_y = _in_order(ymin, ymax, dy)
    # A ray along a side gives 0 / 0, which these pass over.
    enter = maximum((near_x - x) / dx, maximum((near_y - y) / dy, 0.0))
    leave = minimum((far_x - x) / dx, minimum((far_y - y) / dy, FARTHEST))
    return enter, leave


@inline
def ray_distances(sides: Sides, ray: Ray) -> Vector:
    enter, leave = ray_span(sides, ray)
    return where(enter <= leave, enter * ray[4], math.inf)
