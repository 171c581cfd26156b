"""A walk round the Minkowski difference of two cores, which turns any two shapes into a polygon and a point.

Core b overlaps core a exactly when b's pivot, seen from a's, lies in the polygon "a minus b". Its edges
are those of a and of b mirrored, merged by direction, so a walk takes linear time and needs no memory.
"""

import math
from typing import NamedTuple

from mini2d._geometry.shape import Shape, rotated, unturned_corner
from mini2d._runtime.compile import inline, part
from mini2d._runtime.types import Floats

LEAST_SQUARE = 1e-280  # under this, a sum of squares may have lost digits to underflow
_MAGNIFIED = 2.0**600


class Edge(NamedTuple):
    """An edge of the difference. Its outward normal is `(dy, -dx) / length`."""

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
