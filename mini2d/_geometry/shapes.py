"""A shape is a convex core plus a radius. The core of a circle is a point, that of a capsule a segment.

A walk round the Minkowski difference of two cores turns any two shapes into a polygon and a point: core b
overlaps core a exactly when b's pivot, seen from a's, lies in the polygon "a minus b". Its edges are those of
a and of b mirrored, merged by direction, so a walk takes linear time and needs no memory.
"""

import math
from typing import NamedTuple

from numba import uint64

from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.limits import MAX_COORDINATE, ROUNDING
from mini2d._runtime.types import Box, Floats
from mini2d._runtime.vector import Vector, lane, maximum, minimum, pack

CIRCLE, BOX, POLYGON = 0, 1, 2

LEAST_SQUARE = 1e-280  # under this, a sum of squares may have lost digits to underflow
_MAGNIFIED = 2.0**600


class Shape(NamedTuple):
    """A placed core and a radius. The core's corners run from +x toward +y, and no three are in line."""

    x: float
    y: float
    radius: float
    half_x: float
    half_y: float
    cos: float
    sin: float
    first: int  # where the corners start in the pool, or -1 if they are those of the half size
    corners: int


@inline
def circle(x: float, y: float, radius: float) -> Shape:
    return Shape(x, y, radius, 0.0, 0.0, 1.0, 0.0, -1, 1)


@inline
def box(x: float, y: float, radius: float, half_x: float, half_y: float, cos: float, sin: float) -> Shape:
    if cos == 0:  # a quarter turn leaves a box upright
        half_x, half_y, cos, sin = half_y, half_x, 1.0, 0.0
    corners = (2 if half_x > 0 else 1) * (2 if half_y > 0 else 1)
    return Shape(x, y, radius, half_x, half_y, cos, sin, -1, corners)


@inline
def polygon(
    x: float, y: float, radius: float, cos: float, sin: float, first: int, corners: int, vertices: Floats
) -> Shape:
    if corners == 1:
        shift_x, shift_y = rotated(vertices[first, 0], vertices[first, 1], cos, sin)
        return circle(x + shift_x, y + shift_y, radius)
    return Shape(x, y, radius, 0.0, 0.0, cos, sin, first, corners)


@inline
def shifted(shape: Shape, dx: float, dy: float) -> Shape:
    x, y, radius, half_x, half_y, cos, sin, first, corners = shape
    return Shape(x + dx, y + dy, radius, half_x, half_y, cos, sin, first, corners)


@inline
def is_circle(shape: Shape) -> bool:
    return shape.corners == 1


@inline
def is_upright(shape: Shape) -> bool:
    """Whether the core is an axis-aligned box, as that of a circle is."""
    return (shape.first < 0) & (shape.sin == 0)


@inline
def rotated(x: float, y: float, cos: float, sin: float) -> tuple[float, float]:
    return cos * x - sin * y, sin * x + cos * y


@inline
def unturned_corner(shape: Shape, index: int, vertices: Floats) -> tuple[float, float]:
    """A corner of the core, from the pivot and before rotation."""
    if shape.first >= 0:
        row = uint64(shape.first + index)
        return vertices[row, 0], vertices[row, 1]
    if shape.corners == 2:
        index *= 2
    return shape.half_x if 0 < index < 3 else -shape.half_x, shape.half_y if index > 1 else -shape.half_y


@inline
def corner(shape: Shape, index: int, vertices: Floats) -> tuple[float, float]:
    """A corner of the core, from the pivot."""
    x, y = unturned_corner(shape, index, vertices)
    return rotated(x, y, shape.cos, shape.sin)


@part
def core_bounds(shape: Shape, vertices: Floats) -> Box:
    left, low = right, high = corner(shape, 0, vertices)
    for index in range(1, shape.corners):
        x, y = corner(shape, index, vertices)
        left, low, right, high = min(left, x), min(low, y), max(right, x), max(high, y)
    return left, low, right, high


@inline
def bounds_vector(shape: Shape, margin: float, vertices: Floats) -> Vector:
    """A box round the shape and `margin` more, rounded outward so that it hides no contact."""
    left, low, right, high = -shape.half_x, -shape.half_y, shape.half_x, shape.half_y
    size = right + high
    if shape.first >= 0:
        left, low, right, high = core_bounds(shape, vertices)
        size = max(-left, right) + max(-low, high)
    elif shape.sin != 0:
        right = abs(shape.cos) * shape.half_x + abs(shape.sin) * shape.half_y
        high = abs(shape.sin) * shape.half_x + abs(shape.cos) * shape.half_y
        left, low, size = -right, -high, right + high
    pivot, reach = pack((shape.x, shape.y, shape.x, shape.y)), shape.radius + margin
    padding = reach + ROUNDING * (maximum(pivot, 0.0 - pivot) + (size + reach))
    sides = pivot + pack((left, low, right, high)) + padding * pack((-1.0, -1.0, 1.0, 1.0))
    return minimum(maximum(sides, -MAX_COORDINATE), MAX_COORDINATE)


@inline
def bounds(shape: Shape, margin: float, vertices: Floats) -> Box:
    sides = bounds_vector(shape, margin, vertices)
    return lane(sides, 0), lane(sides, 1), lane(sides, 2), lane(sides, 3)


@bare_kernel
def slab_of(shape: Shape, vertices: Floats) -> Box:
    """The normal of a slanted shape's longest side, and the shape's range along it, rounded outward.

    The range is unbounded, with a zero normal, unless the shape leaves most of its box empty.
    """
    longest, normal_x, normal_y = 0.0, 0.0, 0.0
    x, y = corner(shape, shape.corners - 1, vertices)
    for index in range(shape.corners):
        next_x, next_y = corner(shape, index, vertices)
        side = math.sqrt((next_x - x) ** 2 + (next_y - y) ** 2)
        if side > longest:
            longest, normal_x, normal_y = side, (next_y - y) / side, (x - next_x) / side
        x, y = next_x, next_y
    low, high, size = math.inf, -math.inf, 0.0
    for index in range(shape.corners):
        x, y = corner(shape, index, vertices)
        along = normal_x * x + normal_y * y
        low, high, size = min(low, along), max(high, along), max(size, abs(x) + abs(y))
    left, bottom, right, top = core_bounds(shape, vertices)
    margin = shape.radius + 1e-12 * (size + shape.radius) + 16 * ROUNDING * (abs(shape.x) + abs(shape.y))
    if not (longest > 1e-140 and 4 * (high - low + 2 * margin) < min(right - left, top - bottom)):
        return 0.0, 0.0, -math.inf, math.inf
    pivot = normal_x * shape.x + normal_y * shape.y
    return normal_x, normal_y, pivot + low - margin, pivot + high + margin


@inline
def clamped(coordinate: float) -> float:
    return min(max(coordinate, -MAX_COORDINATE), MAX_COORDINATE)


class Edge(NamedTuple):
    """An edge of a Minkowski difference. Its outward normal is `(dy, -dx) / length`."""

    x: float
    y: float
    dx: float
    dy: float
    length: float
    # Where the walk stands after this edge: the corner of each core, and how many sides each has left.
    at_a: int
    at_b: int
    left_a: int
    left_b: int


@inline
def side_count(shape: Shape) -> int:
    return shape.corners if shape.corners > 1 else 0


@inline
def _after(shape: Shape, index: int) -> int:
    return index + 1 if index + 1 < shape.corners else 0


@inline
def _side(shape: Shape, index: int, sign: float, vertices: Floats) -> tuple[float, float, float, float]:
    """A side's start and its vector, mirrored if `sign` is -1."""
    x, y = unturned_corner(shape, index, vertices)
    end_x, end_y = unturned_corner(shape, _after(shape, index), vertices)
    cos, sin = sign * shape.cos, sign * shape.sin
    return rotated(x, y, cos, sin) + rotated(end_x - x, end_y - y, cos, sin)


@inline
def _turns_less(x: float, y: float, other_x: float, other_y: float) -> bool:
    """Whether a direction's angle from +x, in [0, 2 pi), is less than another's."""
    late, other_late = (y < 0) | ((y == 0) & (x < 0)), (other_y < 0) | ((other_y == 0) & (other_x < 0))
    return (other_late > late) | ((late == other_late) & (x * other_y > y * other_x))


@part
def _first_side(shape: Shape, sign: float, vertices: Floats) -> int:
    first, first_x, first_y = 0, 0.0, 0.0
    for index in range(side_count(shape)):
        _, _, dx, dy = _side(shape, index, sign, vertices)
        if index == 0 or _turns_less(dx, dy, first_x, first_y):
            first, first_x, first_y = index, dx, dy
    return first


@inline
def next_edge(a: Shape, b: Shape, edge: Edge, vertices: Floats) -> Edge:
    """The edge that follows `edge`. After the last comes the first again."""
    at_a, at_b, left_a, left_b = edge.at_a, edge.at_b, edge.left_a, edge.left_b
    if left_a + left_b == 0:
        left_a, left_b = side_count(a), side_count(b)
    ax, ay, dx, dy = _side(a, at_a, 1.0, vertices)
    bx, by, other_dx, other_dy = _side(b, at_b, -1.0, vertices)
    if left_b == 0 or (left_a > 0 and _turns_less(dx, dy, other_dx, other_dy)):
        at_a, left_a = _after(a, at_a), left_a - 1
    else:
        at_b, left_b, dx, dy = _after(b, at_b), left_b - 1, other_dx, other_dy
    return Edge(ax + bx, ay + by, dx, dy, length(dx, dy), at_a, at_b, left_a, left_b)


@inline
def before_first_edge(a: Shape, b: Shape, vertices: Floats) -> Edge:
    """The start of a walk of `side_count(a) + side_count(b)` edges. The shapes must not both be circles."""
    return Edge(0.0, 0.0, 0.0, 0.0, 0.0, _first_side(a, 1.0, vertices), _first_side(b, -1.0, vertices), 0, 0)


@inline
def length(x: float, y: float) -> float:
    """The length of a vector, also of one so short that its square underflows."""
    square = x * x + y * y
    if square > LEAST_SQUARE:
        return math.sqrt(square)
    x, y = x * _MAGNIFIED, y * _MAGNIFIED  # math.hypot is a call, which would slow every loop round it
    return math.sqrt(x * x + y * y) / _MAGNIFIED
