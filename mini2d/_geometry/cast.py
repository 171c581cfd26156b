"""When a shape that moves along a straight line first meets another. A ray is a moving circle.

Times count in multiples of the motion `dx, dy` and may exceed 1; a miss takes for ever. Normals are unit
vectors out of the target.
"""

import math

from mini2d._geometry.distance import contact_between, has_side, way_to
from mini2d._geometry.shapes import (
    Shape,
    before_first_edge,
    circle,
    is_circle,
    is_upright,
    length,
    next_edge,
    rotated,
    side_count,
)
from mini2d._inputs.rays import aim
from mini2d._runtime.kernels import bare_kernel, inline
from mini2d._runtime.limits import ROUNDING
from mini2d._runtime.types import Floats

Impact = tuple[float, float, float]  # time, normal x, normal y
# Where the whole line enters the target, perhaps in the past, and how far it must shift sideways to miss.
Entry = tuple[float, float, float, float]

_MISS = math.inf, 0.0, 0.0
PARALLEL = 1e-12  # a motion that turns less than this into a surface slides along it
_BLUR = 1e-13  # the share of a shape's size by which earlier moves may have misplaced its corners


@inline
def _enter_circle(x: float, y: float, radius: float, dx: float, dy: float, speed: float) -> Impact:
    """Enter the circle whose centre lies at `x, y` from the start."""
    aside = (dx * y - dy * x) / speed
    if abs(aside) > radius:
        return _MISS
    unit_x, unit_y = dx / speed, dy / speed
    back = math.sqrt((radius - aside) * (radius + aside))
    time = (unit_x * x + unit_y * y - back) / speed
    if x * x + y * y <= radius * radius:  # rounding must not put a start on the rim outside it
        time = min(time, 0.0)
    if radius == 0:
        return x / dx if abs(dx) > abs(dy) else y / dy, -unit_x, -unit_y
    return time, (aside * unit_y - back * unit_x) / radius, (-aside * unit_x - back * unit_y) / radius


@inline
def _enter_slab(low: float, high: float, motion: float) -> float:
    return -math.inf if motion == 0 else (low if motion > 0 else high) / motion


@inline
def _enter_upright_box(mover: Shape, target: Shape, dx: float, dy: float, speed: float) -> Entry:
    radius = mover.radius + target.radius
    left = (target.x - target.half_x) - (mover.x + mover.half_x)
    right = (target.x + target.half_x) - (mover.x - mover.half_x)
    low = (target.y - target.half_y) - (mover.y + mover.half_y)
    high = (target.y + target.half_y) - (mover.y - mover.half_y)
    most = max(dx * low, dx * high) - min(dy * left, dy * right)
    least = min(dx * low, dx * high) - max(dy * left, dy * right)
    bite = radius + min(most, -least) / speed
    if bite < 0:
        return math.inf, 0.0, 0.0, bite
    time_x = _enter_slab(left - radius, right + radius, dx)
    time_y = _enter_slab(low - radius, high + radius, dy)
    if radius > 0:  # a line that enters the box round it all beyond the end of a side meets that corner's arc
        if time_x >= time_y:
            x, y = left if dx > 0 else right, min(max(time_x * dy, low), high)
            is_past_side = y != time_x * dy
        else:
            x, y = min(max(time_y * dx, left), right), low if dy > 0 else high
            is_past_side = x != time_y * dx
        if is_past_side:
            time, normal_x, normal_y = _enter_circle(x, y, radius, dx, dy, speed)
            return time, normal_x, normal_y, bite
    if time_x >= time_y:
        return time_x, -math.copysign(1.0, dx), 0.0, bite
    return time_y, 0.0, -math.copysign(1.0, dy), bite


@inline
def _aside(x: float, y: float, dx: float, dy: float, speed: float, blur: float) -> float:
    """How far a corner lies beside the line of motion, or 0 if that is within `blur`.

    Two segments each round their common end in their own way, and no ray may slip between them.
    """
    aside = (dx * y - dy * x) / speed
    return aside if abs(aside) > blur else 0.0


@bare_kernel
def _enter_polygon(
    mover: Shape, target: Shape, dx: float, dy: float, speed: float, vertices: Floats
) -> Entry:
    radius = mover.radius + target.radius
    shift_x, shift_y = target.x - mover.x, target.y - mover.y
    unit_x, unit_y = dx / speed, dy / speed
    on_side = on_corner = _MISS
    least, most, size = math.inf, -math.inf, 0.0
    rounding = ROUNDING * (abs(target.x) + abs(target.y) + abs(shift_x) + abs(shift_y))
    best = math.inf
    following = before_first_edge(target, mover, vertices)
    for visit in range(side_count(mover) + side_count(target) + 1):
        edge, following = following, next_edge(target, mover, following, vertices)
        if visit == 0:
            continue
        x, y = shift_x + edge.x, shift_y + edge.y
        end_x, end_y = shift_x + following.x, shift_y + following.y
        # Both edges at a corner see it on the same side of the line, so no line slips between them.
        blur = rounding + _BLUR * (abs(edge.x) + abs(edge.y))
        end_blur = rounding + _BLUR * (abs(following.x) + abs(following.y))
        aside, end_aside = _aside(x, y, dx, dy, speed, blur), _aside(end_x, end_y, dx, dy, speed, end_blur)
        least, most, size = min(least, aside), max(most, aside), max(size, abs(edge.x) + abs(edge.y))
        impact = _enter_circle(x, y, radius, dx, dy, speed)
        if impact[0] < on_corner[0]:
            on_corner = impact
        normal_x, normal_y = edge.dy / edge.length, -edge.dx / edge.length
        facing = edge.dy * dx - edge.dx * dy  # with no unit vector, whole numbers give exact times
        swell = radius * (unit_x * normal_y - unit_y * normal_x)
        if facing < 0 and end_aside + swell <= 0 <= aside + swell:
            time = (edge.dy * x - edge.dx * y + radius * edge.length) / facing
            # A line almost along the edge meets it anywhere, but never beyond its ends.
            along, end_along = unit_x * x + unit_y * y, unit_x * end_x + unit_y * end_y
            slack = 4 * ROUNDING * (abs(along) + abs(end_along))
            lead = radius * min(-2 * facing / (edge.length * speed), 1.0)  # ample, but none along the edge
            earliest, latest = min(along, end_along) - lead - slack, max(along, end_along) + slack
            time = min(max(time, earliest / speed), latest / speed)
            # Where corner meets corner, a side of the target goes before one of the mover.
            is_own = not (is_circle(mover) or has_side(target, normal_x, normal_y, vertices))
            rank = time * speed + is_own * 64 * (blur + end_blur)
            if rank <= best + slack:
                best, on_side = rank, (time, normal_x, normal_y)
    sharp = radius == 0 and on_side[0] < math.inf
    time, normal_x, normal_y = on_side if sharp or on_side[0] <= on_corner[0] else on_corner
    return time, normal_x, normal_y, radius + min(most, -least) - 4 * ROUNDING * size


@inline
def _enter(
    mover: Shape, target: Shape, dx: float, dy: float, speed: float, is_ray: bool, vertices: Floats
) -> Entry:
    """A ray takes a rounded box as a polygon, so that its distance is that of a packet, bit for bit."""
    radius = mover.radius + target.radius
    if is_circle(mover) and is_circle(target):
        x, y = target.x - mover.x, target.y - mover.y
        time, normal_x, normal_y = _enter_circle(x, y, radius, dx, dy, speed)
        return time, normal_x, normal_y, radius - abs(dx * y - dy * x) / speed
    if (radius == 0 or not is_ray) and is_upright(mover) and is_upright(target):
        return _enter_upright_box(mover, target, dx, dy, speed)
    return _enter_polygon(mover, target, dx, dy, speed, vertices)


@inline
def cast_ray(mover: Shape, target: Shape, dx: float, dy: float, vertices: Floats) -> Impact:
    """The first touch. Grazing counts, and a start in touch gives time 0 and a zero normal."""
    speed = length(dx, dy)
    if speed > 0:
        time, normal_x, normal_y, _ = _enter(mover, target, dx, dy, speed, True, vertices)
        if time > 0:
            return time, normal_x, normal_y
    separation, normal_x, normal_y = contact_between(target, mover, vertices)
    if separation <= 0:
        return 0.0, 0.0, 0.0
    return (0.0, normal_x, normal_y) if normal_x * dx + normal_y * dy < 0 else _MISS


@inline
def rounding_slop(a: Shape, b: Shape) -> float:
    """An overlap so small that it may come from rounding the shapes' coordinates."""
    places = abs(a.x) + abs(a.y) + abs(b.x) + abs(b.y)
    return 4 * ROUNDING * (places + a.half_x + a.half_y + a.radius + b.half_x + b.half_y + b.radius)


@bare_kernel
def cast_shape(mover: Shape, target: Shape, dx: float, dy: float, slop: float, vertices: Floats) -> Impact:
    """The first touch that blocks the mover.

    A path that cuts at most `slop` into the target's side only grazes it, and goes on. A start in touch
    gives time 0 if the motion leads further in, and else a miss.
    """
    speed = length(dx, dy)
    if speed == 0:
        return _MISS
    time, normal_x, normal_y, bite = _enter(mover, target, dx, dy, speed, False, vertices)
    if bite <= slop:
        return _MISS
    if time > 0:
        return time, normal_x, normal_y
    if -time * speed > 32 * rounding_slop(mover, target):  # or else it is only now coming in
        _, normal_x, normal_y = contact_between(target, mover, vertices)
    return (0.0, normal_x, normal_y) if normal_x * dx + normal_y * dy < -PARALLEL * speed else _MISS


@bare_kernel
def touches_sector(
    shape: Shape, x: float, y: float, radius: float, dx: float, dy: float, half_angle: float, vertices: Floats
) -> bool:
    """Whether a shape touches the part of a disc that lies within `half_angle` of the direction `dx, dy`.

    A convex shape whose nearest point lies outside the angle comes nearest on one of the two sides.
    """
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
