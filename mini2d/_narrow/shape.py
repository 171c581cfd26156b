"""A shape is a convex core plus a radius. The core of a circle is a point, that of a capsule a segment."""

from typing import Any, Final, NamedTuple

from numba import uint64

from mini2d._arrays import MAX_COORDINATE, Floats
from mini2d._runtime.compile import inline, step
from mini2d._runtime.vector import Vector, lane, maximum, minimum, pack

CIRCLE, BOX, POLYGON = 0, 1, 2

# The columns kind, position, radius, half_size, rotation (cos, sin) and outline (first vertex, count), then
# the pool of vertices. A plain tuple, because numba is slow to take a named one from Python.
Shapes = tuple[Any, Floats, Floats, Floats, Floats, Any, Floats]
POOL: Final = 6  # shapes[POOL] is the pool
Box = tuple[float, float, float, float]

ROUNDING = 2.0**-50  # a few units in the last place


class Shape(NamedTuple):
    """One body's geometry. The core's corners run from +x toward +y, and no three are in line."""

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
def shape_of(shapes: Shapes, row: int) -> Shape:
    kind, position, radius, half_size, rotation, outline, vertices = shapes
    x, y = position[row, 0], position[row, 1]
    if kind[row] == CIRCLE:
        return circle(x, y, radius[row])
    cos, sin = rotation[row, 0], rotation[row, 1]
    if kind[row] == BOX:
        return box(x, y, radius[row], half_size[row, 0], half_size[row, 1], cos, sin)
    first, corners = outline[row, 0], outline[row, 1]
    if corners == 1:
        shift_x, shift_y = rotated(vertices[first, 0], vertices[first, 1], cos, sin)
        return circle(x + shift_x, y + shift_y, radius[row])
    return Shape(x, y, radius[row], 0.0, 0.0, cos, sin, first, corners)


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


@step
def _core_bounds(shape: Shape, vertices: Floats) -> Box:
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
    if not is_upright(shape):
        left, low, right, high = _core_bounds(shape, vertices)
        size = max(-left, right) + max(-low, high)
    pivot, reach = pack((shape.x, shape.y, shape.x, shape.y)), shape.radius + margin
    padding = reach + ROUNDING * (maximum(pivot, 0.0 - pivot) + (size + reach))
    sides = pivot + pack((left, low, right, high)) + padding * pack((-1.0, -1.0, 1.0, 1.0))
    return minimum(maximum(sides, -MAX_COORDINATE), MAX_COORDINATE)


@inline
def bounds(shape: Shape, margin: float, vertices: Floats) -> Box:
    sides = bounds_vector(shape, margin, vertices)
    return lane(sides, 0), lane(sides, 1), lane(sides, 2), lane(sides, 3)


@inline
def clamped(coordinate: float) -> float:
    return min(max(coordinate, -MAX_COORDINATE), MAX_COORDINATE)
