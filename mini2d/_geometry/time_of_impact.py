"""When two shapes that move and turn first come to some separation, by conservative advancement."""

import math
from typing import NamedTuple

from mini2d._geometry.contact import contact_between
from mini2d._geometry.shape import Shape, rotated
from mini2d._runtime.compile import bare_kernel, inline, part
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
    return Shape(
        x + arm_x, y + arm_y, shape.radius, shape.half_x, shape.half_y, cos, sin, shape.first, shape.corners
    )


@part
def shape_at_time(sweep: Sweep, time: float) -> Shape:
    shape = sweep.shape
    if sweep.turn * time != 0:
        shape = turned_about(shape, sweep.center_x, sweep.center_y, sweep.turn * time)
    x, y, radius, half_x, half_y, cos, sin, first, corners = shape
    return Shape(x + time * sweep.dx, y + time * sweep.dy, radius, half_x, half_y, cos, sin, first, corners)


@bare_kernel
def time_of_impact(
    a: Sweep, b: Sweep, least: float, tolerance: float, vertices: Floats
) -> tuple[float, float, float, float]:
    """The time, the separation and the normal at which the separation is within `tolerance` of `least`.

    The time is inf if that never happens. The gap along a fixed normal is never more than the separation, and
    closes no faster than the move along it plus the swing of the corners, so each advance is safe. A pair
    that skims along for too many advances gets the time that it has reached.
    """
    swing = abs(a.turn) * a.core_radius + abs(b.turn) * b.core_radius
    time = separation = x = y = 0.0
    for advance in range(_MOST_ADVANCES):
        separation, x, y = contact_between(shape_at_time(a, time), shape_at_time(b, time), vertices)
        closing = (a.dx - b.dx) * x + (a.dy - b.dy) * y + swing
        if separation - least >= closing * (1 - time) and separation > least:
            return math.inf, separation, x, y
        if separation - least <= tolerance or advance == _MOST_ADVANCES - 1:
            break
        time += (separation - least) / closing
    return time, separation, x, y
