"""What a shape blocks where a body touches it: a half-plane of moves at a side, and a wedge at a corner."""

from typing import NamedTuple

from mini2d._geometry.minkowski import before_first_edge, next_edge, side_count
from mini2d._geometry.shape import Shape, is_circle, is_upright
from mini2d._geometry.surfaces import SAME_WAY
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.types import Floats

_OPPOSITE = -1 + 1e-12  # the cosine past which a normal is that of the far side of something thin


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
