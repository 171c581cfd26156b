"""When two shapes that move and turn first come to some separation, by conservative advancement."""

import math
from typing import NamedTuple

from mini2d._geometry.distance import Contact
from mini2d._geometry.manifold import nearest_plane
from mini2d._geometry.shapes import Shape, length, rotated, shifted
from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.types import Floats

_MOST_ADVANCES = 100


class Sweep(NamedTuple):
    """A shape that moves by `dx, dy` from the time 0 to 1, and turns about a centre on the way."""

    shape: Shape
    center_x: float
    center_y: float
    dx: float
    dy: float
    turn: float
    core_radius: float  # no corner is further than this from the centre


@inline
def turned_about(shape: Shape, x: float, y: float, angle: float) -> Shape:
    cos, sin = math.cos(angle), math.sin(angle)
    arm_x, arm_y = rotated(shape.x - x, shape.y - y, cos, sin)
    cos, sin = rotated(shape.cos, shape.sin, cos, sin)
    x, y = x + arm_x, y + arm_y
    return Shape(x, y, shape.radius, shape.half_x, shape.half_y, cos, sin, shape.first, shape.corners)


@part
def shape_at_time(sweep: Sweep, time: float) -> Shape:
    shape = sweep.shape
    if sweep.turn * time != 0:
        shape = turned_about(shape, sweep.center_x, sweep.center_y, sweep.turn * time)
    return shifted(shape, time * sweep.dx, time * sweep.dy)


@bare_kernel
def time_of_impact(
    a: Sweep, b: Sweep, start: Contact, least: float, tolerance: float, vertices: Floats
) -> tuple[float, float, float, float]:
    """The time, the separation and the normal at which the separation is within `tolerance` of `least`.

    `start` is the `nearest_plane` at the time 0. The time is inf if the shapes never come so near.

    The gap along a fixed normal is never more than the separation, and closes no faster than the move along
    it plus the swing of the corners, so each advance is safe. A pair that skims along for too many advances
    gets the time that it has reached.
    """
    dx, dy, swing = b.dx - a.dx, b.dy - a.dy, abs(a.turn) * a.core_radius + abs(b.turn) * b.core_radius
    # Seen from a, which may be a large platform, b drifts by `dx, dy` less a's speed there, and spins less.
    travel = length(dx, dy)
    apart = length(b.center_x - a.center_x, b.center_y - a.center_y) + travel
    swing_from_a = abs(b.turn - a.turn) * b.core_radius + abs(a.turn) * (2 * travel + abs(a.turn) * apart)
    time, (separation, x, y) = 0.0, start
    for advance in range(_MOST_ADVANCES):
        arm_x, arm_y = b.center_x - a.center_x + time * dx, b.center_y - a.center_y + time * dy
        closing = min(swing, a.turn * (arm_x * y - arm_y * x) + swing_from_a) - (dx * x + dy * y)
        if separation - least >= closing * (1 - time) and separation > least:
            return math.inf, separation, x, y
        if closing <= 0 or separation - least <= tolerance or advance == _MOST_ADVANCES - 1:
            break
        time += (separation - least) / closing
        separation, x, y = nearest_plane(shape_at_time(a, time), shape_at_time(b, time), vertices)
    return time, separation, x, y
