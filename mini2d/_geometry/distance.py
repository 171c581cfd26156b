"""How far apart two shapes are, which way, and where they meet.

A separation is the distance between the surfaces, or minus the depth where they overlap. Normals are unit
vectors from a to b: moving b along the normal is the quickest way to raise the separation.
"""

import math

import numpy as np

from mini2d._geometry.shapes import (
    Shape,
    before_first_edge,
    bounds,
    box,
    circle,
    core_bounds,
    is_circle,
    is_upright,
    length,
    next_edge,
    rotated,
    side_count,
    unturned_corner,
)
from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.limits import ROUNDING
from mini2d._runtime.types import Box, Floats

Contact = tuple[float, float, float]  # separation, normal x, normal y
Profile = tuple[float, float, float]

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


@inline
def _are_thin(a: Shape, b: Shape) -> bool:
    """Whether one is a segment, and no radius hides rounding."""
    is_sharp = a.radius + b.radius <= _FLAT * (abs(b.x - a.x) + abs(b.y - a.y))
    return is_sharp & ((a.corners == 2) | (b.corners == 2))


@bare_kernel
def _between_thin(a: Shape, b: Shape, vertices: Floats) -> Contact:
    """A segment is kept as its middle and the ways to its ends, which moves those ends by a rounding error.

    So a gap as small as that is none, and segments that were given the same end touch.
    """
    gap, x, y = _between_polygons(a, b, vertices)
    blur = 0.0
    for shape in (a, b):
        left, low, right, high = core_bounds(shape, vertices)
        blur += ROUNDING * (abs(x) * max(-left, right) + abs(y) * max(-low, high))
    return 0.0 if 0 < gap <= blur else gap, x, y


@part
def contact_between(a: Shape, b: Shape, vertices: Floats) -> Contact:
    """The separation of two shapes, however far apart they are, and the normal from a to b."""
    if is_circle(a) and is_circle(b):
        gap, normal_x, normal_y = _between_points(b.x - a.x, b.y - a.y)
    elif is_upright(a) and is_upright(b):
        gap, normal_x, normal_y = _between_upright_boxes(a, b)
    elif _are_thin(a, b):
        gap, normal_x, normal_y = _between_thin(a, b, vertices)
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


@inline
def _corner_along(shape: Shape, index: int, x: float, y: float, vertices: Floats) -> tuple[float, float]:
    """A corner of the core, from the pivot: along the unit vector `x, y`, and across it."""
    x, y = rotated(x, y, shape.cos, -shape.sin)  # a loop over the corners turns the vector only once
    corner_x, corner_y = unturned_corner(shape, index, vertices)
    return rotated(corner_x, corner_y, x, -y)


@inline
def _profile(shape: Shape, x: float, y: float, vertices: Floats) -> Profile:
    """How far the core reaches along a direction, and the span of its foremost corner or side across it."""
    if is_circle(shape):
        return 0.0, 0.0, 0.0
    if shape.first < 0:
        x, y = rotated(x, y, shape.cos, -shape.sin)
        front = abs(x) * shape.half_x + abs(y) * shape.half_y
        if min(abs(x), abs(y)) <= _FLAT:  # a normal from a round corner is upright only to within rounding
            width = abs(y) * shape.half_x + abs(x) * shape.half_y
            return front, -width, width
        across = x * math.copysign(shape.half_y, y) - y * math.copysign(shape.half_x, x)
        return front, across, across
    front, tip = -math.inf, 0.0
    for index in range(shape.corners):
        along, across = _corner_along(shape, index, x, y, vertices)
        if along > front:
            front, tip = along, across
    low = high = tip
    for index in range(shape.corners):
        along, across = _corner_along(shape, index, x, y, vertices)
        if front - along <= _FLAT * abs(across - tip):
            low, high = min(low, across), max(high, across)
    return front, low, high


@part
def has_side(shape: Shape, x: float, y: float, vertices: Floats) -> bool:
    """Whether the core has a side, and not just a corner, that faces along the unit vector `x, y`."""
    _, low, high = _profile(shape, x, y, vertices)
    return high > low


@inline
def _back(shape: Shape, x: float, y: float, profile: Profile, line: float, vertices: Floats) -> float:
    """Where a line along `x, y` enters the core, to leave it by its foremost part. It lies `line` across."""
    front, low, high = profile
    if shape.first < 0 and (is_circle(shape) or high > low):  # a point, or a box that is met square on
        return -front
    side = front, front, 0.0, 1.0  # the ends of the side that it enters by, and how far along, as a ratio
    along, across = _corner_along(shape, shape.corners - 1, x, y, vertices)
    for index in range(shape.corners):
        next_along, next_across = _corner_along(shape, index, x, y, vertices)
        if (across >= line) & (line >= next_across) & (across > next_across):
            side = along, next_along, across - line, across - next_across
        along, across = next_along, next_across
    return min(front, side[0] + side[2] / side[3] * (side[1] - side[0]))


@bare_kernel
def _shared_point(a: Shape, b: Shape, x: float, y: float, vertices: Floats) -> tuple[float, float]:
    """A point of both cores, along and across `x, y` from a's pivot. NaN if they do not overlap.

    Each point of the Minkowski difference is a point of a less one of b. A line through b's pivot meets its
    border twice, and the blend of those two places that gives the pivot blends their points of a into one.
    """
    shift, line = rotated(b.x - a.x, b.y - a.y, x, -y)
    ahead, behind = (-math.inf, 0.0, 0.0), (math.inf, 0.0, 0.0)  # how far from the pivot, and the point of a
    edge = before_first_edge(a, b, vertices)
    along = across = own_along = own_across = math.nan
    for _ in range(side_count(a) + side_count(b) + 1):
        next_own_along, next_own_across = _corner_along(a, edge.at_a, x, y, vertices)
        other_along, other_across = _corner_along(b, edge.at_b, x, y, vertices)
        next_along, next_across = next_own_along - other_along - shift, next_own_across - other_across - line
        if (across <= 0 < next_across) or (next_across <= 0 < across):
            share = across / (across - next_across)
            met = (
                along + share * (next_along - along),
                own_along + share * (next_own_along - own_along),
                own_across + share * (next_own_across - own_across),
            )
            ahead, behind = met if met[0] > ahead[0] else ahead, met if met[0] < behind[0] else behind
        along, across, own_along, own_across = next_along, next_across, next_own_along, next_own_across
        edge = next_edge(a, b, edge, vertices)
    if not ahead[0] > 0 >= behind[0]:
        return math.nan, math.nan
    share = ahead[0] / (ahead[0] - behind[0])
    return ahead[1] + share * (behind[1] - ahead[1]), ahead[2] + share * (behind[2] - ahead[2])


@inline
def _middle_of_overlap(low: float, high: float, other_low: float, other_high: float) -> float:
    return 0.5 * (max(low, other_low) + min(high, other_high))


@bare_kernel
def contact_point(a: Shape, b: Shape, x: float, y: float, vertices: Floats) -> tuple[float, float]:
    """A point of both shapes, whose contact has the normal `x, y`, or else the middle of their gap.

    It is the middle of what they share of the line along the normal through their foremost corners or sides.
    """
    if is_circle(a) and is_circle(b):
        shift = x * (b.x - a.x) + y * (b.y - a.y)
        along = _middle_of_overlap(-a.radius, a.radius, shift - b.radius, shift + b.radius)
        return a.x + x * along, a.y + y * along
    for is_retry in (False, True):
        shift, aside = rotated(b.x - a.x, b.y - a.y, x, -y)
        front, low, high = profile = _profile(a, x, y, vertices)
        b_front, b_low, b_high = b_profile = _profile(b, -x, -y, vertices)
        blur = 8 * ROUNDING * (abs(shift) + abs(aside) + high - low)
        if is_retry or max(low - (aside - b_low), (aside - b_high) - high) <= blur:
            break
        # A cast's normal may be too rough to pick the right corners.
        _, x, y = contact_between(a, b, vertices)
    across = _middle_of_overlap(low, high, aside - b_high, aside - b_low)
    start, stop = shift - b_front - b.radius, front + a.radius
    if start < front - a.radius:
        start = max(start, _back(a, x, y, profile, across, vertices) - a.radius)
    if stop > shift - b_front + b.radius:
        stop = min(stop, shift - _back(b, -x, -y, b_profile, aside - across, vertices) + b.radius)
    along = 0.5 * (start + stop)
    # A thin shape may have gone right through the other, so that they share nothing of that line.
    if min(start - stop, front + b_front - shift) > blur:
        shared = _shared_point(a, b, x, y, vertices)
        along, across = (along, across) if math.isnan(shared[0]) else shared
    return a.x + x * along - y * across, a.y + y * along + x * across
