"""How far apart two shapes are, which way, and where they meet.

A separation is the distance between the surfaces, or minus the depth where they overlap. Normals are unit
vectors from a to b: moving b along the normal is the quickest way to raise the separation.
"""

import math

import numpy as np

from mini2d._geometry.minkowski import before_first_edge, length, next_edge, side_count
from mini2d._geometry.shape import Shape, bounds, box, circle, corner, is_circle, is_upright
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.types import Box, Floats

Contact = tuple[float, float, float]  # separation, normal x, normal y

_FLAT = 1e-9  # a side that tilts less than this against the contact lies flat on it


@inline
def _between_points(dx: float, dy: float) -> Contact:
    distance = length(dx, dy)
    if distance == 0:
        return 0.0, 1.0, 0.0
    return distance, dx / distance, dy / distance


@inline
def _gap(a: float, half_a: float, b: float, half_b: float) -> tuple[float, float]:
    """The gap between two intervals, and the side of a on which b lies."""
    ahead, behind = (b - half_b) - (a + half_a), (a - half_a) - (b + half_b)
    return max(ahead, behind), 1.0 if ahead >= behind else -1.0


@inline
def _between_upright_boxes(a: Shape, b: Shape) -> Contact:
    gap_x, side_x = _gap(a.x, a.half_x, b.x, b.half_x)
    gap_y, side_y = _gap(a.y, a.half_y, b.y, b.half_y)
    if gap_x > 0 and gap_y > 0:
        return _between_points(side_x * gap_x, side_y * gap_y)
    return (gap_x, side_x, 0.0) if gap_x >= gap_y else (gap_y, 0.0, side_y)


@bare_kernel
def _between_polygons(a: Shape, b: Shape, vertices: Floats) -> Contact:
    """The best separating axis, unless two corners face each other."""
    best = -math.inf, 1.0, 0.0
    edge, out_x, out_y = before_first_edge(a, b, vertices), 0.0, 0.0
    for _ in range(side_count(a) + side_count(b) + 1):  # the first corner is judged last
        in_x, in_y, edge = out_x, out_y, next_edge(a, b, edge, vertices)
        out_x, out_y = edge.dx / edge.length, edge.dy / edge.length
        x, y = b.x - a.x - edge.x, b.y - a.y - edge.y
        past_in, before_out = x * in_x + y * in_y, -(x * out_x + y * out_y)
        # Between parallel edges, rounding alone could pass the first two tests on the inner side.
        outward = past_in + before_out + x * (in_y + out_y) - y * (in_x + out_x)
        if (past_in > 0) & (before_out > 0) & (outward > 0):
            return _between_points(x, y)
        separation = (x * edge.dy - y * edge.dx) / edge.length
        if separation > best[0]:
            best = separation, out_y, -out_x
    return best


@part
def contact_between(a: Shape, b: Shape, vertices: Floats) -> Contact:
    """The separation of two shapes, however far apart they are, and the normal from a to b."""
    if is_circle(a) and is_circle(b):
        gap, normal_x, normal_y = _between_points(b.x - a.x, b.y - a.y)
    elif is_upright(a) and is_upright(b):
        gap, normal_x, normal_y = _between_upright_boxes(a, b)
    else:
        gap, normal_x, normal_y = _between_polygons(a, b, vertices)
    return gap - (a.radius + b.radius), normal_x, normal_y


@inline
def _clipped(low: float, high: float, near: float, far: float) -> tuple[float, float]:
    """The centre and half size of the part of an interval that is round `near` to `far`.

    A long interval would lose its ends to rounding. Cuts fall on multiples of a power of two, which is exact.
    """
    grain = math.ldexp(1.0, math.frexp(far - near)[1])
    low, high = max(low, (np.floor(near / grain) - 1) * grain), min(high, (np.floor(far / grain) + 2) * grain)
    return 0.5 * (low + high), 0.5 * (high - low)


@bare_kernel
def touches_box(shape: Shape, sides: Box, vertices: Floats) -> bool:
    """Whether a shape touches the box xmin, ymin, xmax, ymax."""
    if is_upright(shape) or is_circle(shape):
        gap_x = max(sides[0] - (shape.x + shape.half_x), (shape.x - shape.half_x) - sides[2], 0.0)
        gap_y = max(sides[1] - (shape.y + shape.half_y), (shape.y - shape.half_y) - sides[3], 0.0)
        return length(gap_x, gap_y) <= shape.radius
    left, low, right, high = bounds(shape, 0.0, vertices)
    x, half_x = _clipped(sides[0], sides[2], left, right)
    y, half_y = _clipped(sides[1], sides[3], low, high)
    if half_x < 0 or half_y < 0:
        return False
    return contact_between(shape, box(x, y, 0.0, half_x, half_y, 1.0, 0.0), vertices)[0] <= 0


@inline
def way_to(shape: Shape, x: float, y: float, vertices: Floats) -> tuple[float, float, float]:
    """The distance and the vector from a point to the nearest point of a shape. All are 0 inside."""
    separation, normal_x, normal_y = contact_between(circle(x, y, 0.0), shape, vertices)
    distance = max(0.0, separation)
    return distance, distance * normal_x, distance * normal_y


@part
def _profile(shape: Shape, x: float, y: float, vertices: Floats) -> tuple[float, float, float, float]:
    """The span of the core along a direction, then the span of its foremost corner or side across it."""
    if is_upright(shape):
        front = abs(x) * shape.half_x + abs(y) * shape.half_y
        if min(abs(x), abs(y)) <= _FLAT:  # a normal from a round corner is upright only to within rounding
            width = abs(y) * shape.half_x + abs(x) * shape.half_y
            return -front, front, -width, width
        across = x * math.copysign(shape.half_y, y) - y * math.copysign(shape.half_x, x)
        return -front, front, across, across
    back, front, tip = math.inf, -math.inf, 0.0
    for index in range(shape.corners):
        corner_x, corner_y = corner(shape, index, vertices)
        along = x * corner_x + y * corner_y
        back = min(back, along)
        if along > front:
            front, tip = along, x * corner_y - y * corner_x
    low = high = tip
    for index in range(shape.corners):
        corner_x, corner_y = corner(shape, index, vertices)
        across = x * corner_y - y * corner_x
        if front - (x * corner_x + y * corner_y) <= _FLAT * abs(across - tip):
            low, high = min(low, across), max(high, across)
    return back, front, low, high


@inline
def has_side(shape: Shape, x: float, y: float, vertices: Floats) -> bool:
    """Whether the core has a side, and not just a corner, that faces along the unit vector `x, y`."""
    _, _, low, high = _profile(shape, x, y, vertices)
    return high > low


@inline
def _middle_of_overlap(low: float, high: float, other_low: float, other_high: float) -> float:
    return 0.5 * (max(low, other_low) + min(high, other_high))


@bare_kernel
def contact_point(a: Shape, b: Shape, x: float, y: float, vertices: Floats) -> tuple[float, float]:
    """The middle of the overlap, or of the gap, of two shapes whose contact has the normal `x, y`."""
    along, across = x * (b.x - a.x) + y * (b.y - a.y), x * (b.y - a.y) - y * (b.x - a.x)
    if is_circle(a) and is_circle(b):
        along, across = _middle_of_overlap(-a.radius, a.radius, along - b.radius, along + b.radius), 0.0
    else:
        back, front, low, high = _profile(a, x, y, vertices)
        b_back, b_front, b_low, b_high = _profile(b, -x, -y, vertices)
        b_near, b_far = along - b_front - b.radius, along - b_back + b.radius
        along = _middle_of_overlap(back - a.radius, front + a.radius, b_near, b_far)
        across = _middle_of_overlap(low, high, across - b_high, across - b_low)
    return a.x + x * along - y * across, a.y + y * along + x * across
