"""Whether a shape touches a sector: the part of a disc that lies within an angle of a direction."""

import math

from mini2d._geometry.cast import cast_ray
from mini2d._geometry.contact import way_to
from mini2d._geometry.shape import Shape, circle, rotated
from mini2d._inputs.rays import aim
from mini2d._runtime.compile import bare_kernel
from mini2d._runtime.types import Floats


@bare_kernel
def touches_sector(
    shape: Shape, x: float, y: float, radius: float, dx: float, dy: float, half_angle: float, vertices: Floats
) -> bool:
    """A convex shape whose nearest point lies outside the angle comes nearest on one of the two sides."""
    distance, to_x, to_y = way_to(shape, x, y, vertices)
    if distance > radius or distance == 0:
        return distance <= radius
    dx, dy, speed = aim(dx, dy)
    if math.atan2(abs(dx * to_y - dy * to_x), dx * to_x + dy * to_y) <= half_angle:
        return True
    cos, sin = math.cos(half_angle), math.sin(half_angle)
    if abs(cos) < 1e-15:  # a half plane has exact sides, which flush boxes touch
        cos = 0.0
    for turn in (sin, -sin):
        side_x, side_y = rotated(dx, dy, cos, turn)
        if cast_ray(circle(x, y, 0.0), shape, side_x, side_y, vertices)[0] * speed <= radius:
            return True
    return False
