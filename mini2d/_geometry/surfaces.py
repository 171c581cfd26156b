"""What motion needs to know about shapes, beyond where they touch."""

import math
from typing import NamedTuple

from mini2d._geometry.cast import rounding_slop
from mini2d._geometry.shapes import (
    Shape,
    before_first_edge,
    corner,
    is_circle,
    is_upright,
    length,
    next_edge,
    side_count,
    unturned_corner,
)
from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.types import Floats

Line = tuple[float, float, float]  # a gap, and the normal across it

FLUSH = 1e-4  # surfaces are level if they differ by less than this share of the min extent of a body on them
SUNK = 0.1  # a body that is deeper than this share of its min extent in a one-way body is passing through it

SAME_WAY = 1 - 1e-14  # the cosine between normals that differ only by rounding
_OPPOSITE = -1 + 1e-12  # and that past which a normal is that of the far side of something thin
SLOWEST_BOUNCE = 2.0  # in steps of free fall. Slower hits stop, or nothing would come to rest.


@part
def _polygon_extent(shape: Shape, vertices: Floats) -> float:
    """Area over perimeter, which is between a half and the whole of the largest radius that fits inside."""
    first_x, first_y = x, y = unturned_corner(shape, shape.corners - 1, vertices)
    area = perimeter = 0.0
    for index in range(shape.corners):
        next_x, next_y = unturned_corner(shape, index, vertices)
        area += 0.5 * ((x - first_x) * (next_y - y) - (y - first_y) * (next_x - x))
        perimeter += length(next_x - x, next_y - y)
        x, y = next_x, next_y
    return area / perimeter if area > 0 else 0.0


@inline
def min_extent(shape: Shape, vertices: Floats) -> float:
    """About half the shape's thickness, and never more. Every tolerance is a share of it."""
    core = min(shape.half_x, shape.half_y) if shape.first < 0 else _polygon_extent(shape, vertices)
    return core + shape.radius


@part
def support(shape: Shape, x: float, y: float, vertices: Floats) -> float:
    """How far the shape reaches from its pivot along a unit vector."""
    if is_upright(shape):
        return abs(x) * shape.half_x + abs(y) * shape.half_y + shape.radius
    most = -math.inf
    for index in range(shape.corners):
        corner_x, corner_y = corner(shape, index, vertices)
        most = max(most, x * corner_x + y * corner_y)
    return most + shape.radius


@part
def side_facing(shape: Shape, x: float, y: float, vertices: Floats) -> int:
    """The corner at which the straight side with this outward unit normal starts, or -1."""
    last, (last_x, last_y) = shape.corners - 1, corner(shape, shape.corners - 1, vertices)
    for index in range(shape.corners):
        next_x, next_y = corner(shape, index, vertices)
        dx, dy = next_x - last_x, next_y - last_y
        if abs(x * dx + y * dy) < 1e-9 * (x * dy - y * dx):
            return last
        last, last_x, last_y = index, next_x, next_y
    return -1


@inline
def is_side(shape: Shape, x: float, y: float, vertices: Floats) -> bool:
    return side_facing(shape, x, y, vertices) >= 0


@part
def gap_along(a: Shape, b: Shape, x: float, y: float, vertices: Floats) -> float:
    """The gap from a to b along a unit vector. It is negative unless b lies wholly ahead."""
    return x * (b.x - a.x) + y * (b.y - a.y) - support(a, x, y, vertices) - support(b, -x, -y, vertices)


@part
def hides(surface: Shape, x: float, y: float, other: Shape, extent: float, vertices: Floats) -> bool:
    """Whether `other` lies wholly behind the line that touches `surface` with the outward normal `x, y`.

    A body that stays in front of that line cannot meet `other`. This is what makes seams smooth.
    """
    ahead = x * (other.x - surface.x) + y * (other.y - surface.y)
    rise = ahead + support(other, x, y, vertices) - support(surface, x, y, vertices)
    return rise <= FLUSH * extent + rounding_slop(surface, other)


@inline
def is_one_way(one_way: Floats, row: int) -> bool:
    return (one_way[row, 0] != 0) | (one_way[row, 1] != 0)


class NormalCone(NamedTuple):
    """The normals along which a body is clear of a shape, turning from +x toward +y from right to left."""

    right_x: float
    right_y: float
    left_x: float
    left_y: float


@inline
def _widened(cone: NormalCone, x: float, y: float, other_x: float, other_y: float) -> NormalCone:
    """A cone that holds `x, y`, with one more normal."""
    right_x, right_y, left_x, left_y = cone
    side = x * other_y - y * other_x if x * other_x + y * other_y > _OPPOSITE else 0.0
    if side > 0 and left_x * other_y > left_y * other_x:
        left_x, left_y = other_x, other_y
    if side < 0 and right_x * other_y < right_y * other_x:
        right_x, right_y = other_x, other_y
    return NormalCone(right_x, right_y, left_x, left_y)


@bare_kernel
def normal_cone(target: Shape, body: Shape, x: float, y: float, slack: float, vertices: Floats) -> NormalCone:
    """The normal `x, y` of a contact, and those of the sides that the body is within `slack` of clearing."""
    cone = NormalCone(x, y, x, y)
    dx, dy, least = body.x - target.x, body.y - target.y, target.radius + body.radius - slack
    if is_circle(target) and is_circle(body):
        return cone
    if is_upright(target) and is_upright(body):
        if abs(dx) - (target.half_x + body.half_x) >= least:
            cone = _widened(cone, x, y, 1.0 if dx > 0 else -1.0, 0.0)
        if abs(dy) - (target.half_y + body.half_y) >= least:
            cone = _widened(cone, x, y, 0.0, 1.0 if dy > 0 else -1.0)
        return cone
    edge = before_first_edge(target, body, vertices)
    for _ in range(side_count(target) + side_count(body)):
        edge = next_edge(target, body, edge, vertices)
        if (dx - edge.x) * edge.dy - (dy - edge.y) * edge.dx >= least * edge.length:
            cone = _widened(cone, x, y, edge.dy / edge.length, -edge.dx / edge.length)
    return cone


@inline
def is_corner(cone: NormalCone) -> bool:
    return cone.right_x * cone.left_x + cone.right_y * cone.left_y < SAME_WAY


@inline
def blocks(cone: NormalCone, dx: float, dy: float, margin: float) -> bool:
    """Whether a move leads in by more than `margin` along every normal."""
    return max(cone.right_x * dx + cone.right_y * dy, cone.left_x * dx + cone.left_y * dy) < -margin


@inline
def spans(cone: NormalCone, x: float, y: float) -> bool:
    """Whether a normal lies in the cone. None does if the ends have crossed, as they do in a hollow."""
    return min(cone.right_x * y - cone.right_y * x, x * cone.left_y - y * cone.left_x) >= -1e-12
