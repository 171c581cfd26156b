"""The contact plane between two shapes, and the one or two points at which they press on it.

Normals lead from a to b. "Along" is measured on the normal `x, y`, and "across" on the tangent `-y, x`.
These tests are several times as quick as `contact_between`, and agree with it to within rounding.
"""

import math
from typing import NamedTuple

from numba import int64

from mini2d._geometry.cast import rounding_slop
from mini2d._geometry.contact import contact_between
from mini2d._geometry.minkowski import length
from mini2d._geometry.shape import Shape, is_circle, is_upright, rotated, unturned_corner
from mini2d._geometry.surfaces import Line
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.types import Floats
from mini2d._runtime.vector import lane, minimum, pack, splat, sqrt, where

_MOST_CORNER_PAIRS = 400  # past this, the linear walk of `contact_between` is quicker


class Side(NamedTuple):
    """A side of a core, from its pivot. The start is the end that lies less far across."""

    start_across: float
    start_along: float
    end_across: float
    end_along: float
    number: int


class ManifoldPoint(NamedTuple):
    """Where each core has the point, from its own pivot."""

    clearance: float  # its separation, less that of the plane
    across_a: float
    along_a: float
    across_b: float
    along_b: float


class Manifold(NamedTuple):
    first: ManifoldPoint
    second: ManifoldPoint
    overlap: float  # of the two sides, across the normal. Only if it is positive are there two points.
    features: int  # names the two sides


@inline
def _is_full_box(shape: Shape) -> bool:
    return (shape.first < 0) & (shape.corners == 4)


@inline
def _corner_in_frame(shape: Shape, index: int, x: float, y: float, vertices: Floats) -> tuple[float, float]:
    """Along and across, for a normal that is given in the shape's own frame."""
    corner_x, corner_y = unturned_corner(shape, index, vertices)
    return rotated(corner_x, corner_y, x, -y)


@inline
def facing_side(shape: Shape, x: float, y: float, vertices: Floats) -> Side:
    """Of the two sides at the foremost corner, the one that faces the normal more squarely."""
    if is_circle(shape):
        return Side(0.0, 0.0, 0.0, 0.0, int64(0))
    x, y = rotated(x, y, shape.cos, -shape.sin)
    if _is_full_box(shape):
        is_upright_side = abs(x) >= abs(y)
        sign = math.copysign(1.0, x if is_upright_side else y)
        start_x, start_y = sign * shape.half_x, sign * (-shape.half_y if is_upright_side else shape.half_y)
        end_x, end_y = start_x if is_upright_side else -start_x, sign * shape.half_y
        start_along, start_across = rotated(start_x, start_y, x, -y)
        end_along, end_across = rotated(end_x, end_y, x, -y)
        number = (1 if is_upright_side else 2) ^ (0 if sign > 0 else 2)
        return Side(start_across, start_along, end_across, end_along, int64(number))

    tip, front = int64(0), -math.inf
    for index in range(shape.corners):
        along = _corner_in_frame(shape, index, x, y, vertices)[0]
        tip, front = (index if along > front else tip), max(along, front)
    before, after = (tip if tip else shape.corners) - 1, tip + 1 if tip + 1 < shape.corners else 0
    across = _corner_in_frame(shape, tip, x, y, vertices)[1]
    before_along, before_across = _corner_in_frame(shape, before, x, y, vertices)
    after_along, after_across = _corner_in_frame(shape, after, x, y, vertices)
    run_before, run_after = across - before_across, after_across - across
    if run_before <= 0 or (front - after_along) * run_before < (front - before_along) * run_after:
        return Side(across, front, max(after_across, across), after_along, tip)
    return Side(before_across, before_along, across, front, before)


@inline
def _point_on(side: Side, across: float) -> tuple[float, float, float]:
    """Across and along of the nearest point of a side, and how far that lies behind its foremost end."""
    across = min(max(across, side.start_across), side.end_across)
    front, run = max(side.start_along, side.end_along), side.end_across - side.start_across
    along = front
    if run > 0:
        along = side.start_along + (across - side.start_across) / run * (side.end_along - side.start_along)
    return across, along, front - along


@inline
def _manifold_point(side_a: Side, side_b: Side, across: float, offset: float) -> ManifoldPoint:
    across_a, along_a, behind_a = _point_on(side_a, across)
    across_b, along_b, behind_b = _point_on(side_b, offset - across)
    return ManifoldPoint(behind_a + behind_b, across_a, along_a, -across_b, -along_b)


@inline
def _shared_span(side_a: Side, side_b: Side, offset: float) -> tuple[float, float]:
    """`side_b` is measured against the normal, from a pivot that lies `offset` across."""
    low = max(side_a.start_across, offset - side_b.end_across)
    return low, min(side_a.end_across, offset - side_b.start_across)


@inline
def manifold_of(a: Shape, b: Shape, x: float, y: float, drift: float, vertices: Floats) -> Manifold:
    """Clip the two facing sides to each other, once b has moved by `drift` across the normal."""
    side_a, side_b = facing_side(a, x, y, vertices), facing_side(b, -x, -y, vertices)
    offset = x * (b.y - a.y) - y * (b.x - a.x) + drift
    low, high = _shared_span(side_a, side_b, offset)
    first, second = (
        _manifold_point(side_a, side_b, low, offset),
        _manifold_point(side_a, side_b, high, offset),
    )
    return Manifold(first, second, high - low, side_a.number << 16 | side_b.number)


@inline
def _axis_between_boxes(a: Shape, b: Shape) -> Line:
    dx, dy = b.x - a.x, b.y - a.y
    cos, sin = rotated(b.cos, b.sin, a.cos, -a.sin)
    cos, sin = abs(cos), abs(sin)
    best, best_x, best_y = -math.inf, 1.0, 0.0
    for x, y, reach in (
        (a.cos, a.sin, a.half_x + (cos * b.half_x + sin * b.half_y)),
        (-a.sin, a.cos, a.half_y + (sin * b.half_x + cos * b.half_y)),
        (b.cos, b.sin, b.half_x + (cos * a.half_x + sin * a.half_y)),
        (-b.sin, b.cos, b.half_y + (sin * a.half_x + cos * a.half_y)),
    ):
        distance = x * dx + y * dy
        gap, sign = abs(distance) - reach, 1.0 if distance >= 0 else -1.0
        best_x, best_y = (sign * x if gap > best else best_x), (sign * y if gap > best else best_y)
        best = max(best, gap)
    return best, best_x, best_y


@part
def _best_side(a: Shape, b: Shape, vertices: Floats) -> Line:
    """The side of a that b's core lies furthest beyond. Four sides are tried at once, in a's frame."""
    origin_x, origin_y = rotated(b.x - a.x, b.y - a.y, a.cos, -a.sin)
    cos, sin = rotated(b.cos, b.sin, a.cos, -a.sin)
    best, best_x, best_y = -math.inf, 1.0, 0.0
    for first in range(0, a.corners if a.corners > 1 else 0, 4):
        # Past the last corner the first repeats, which gives sides of no length.
        x0, y0 = unturned_corner(a, first, vertices)
        x1, y1 = unturned_corner(a, first + 1 if first + 1 < a.corners else 0, vertices)
        x2, y2 = unturned_corner(a, first + 2 if first + 2 < a.corners else 0, vertices)
        x3, y3 = unturned_corner(a, first + 3 if first + 3 < a.corners else 0, vertices)
        x4, y4 = unturned_corner(a, first + 4 if first + 4 < a.corners else 0, vertices)
        xs, ys = pack((x0, x1, x2, x3)), pack((y0, y1, y2, y3))
        out_x, out_y = pack((y1, y2, y3, y4)) - ys, xs - pack((x1, x2, x3, x4))
        lengths = sqrt(out_x * out_x + out_y * out_y)
        xs, ys, gaps = origin_x - xs, origin_y - ys, splat(math.inf, 4)
        for index in range(b.corners):
            x, y = unturned_corner(b, index, vertices)
            x, y = rotated(x, y, cos, sin)
            gaps = minimum(gaps, out_x * (xs + x) + out_y * (ys + y))
        gaps, out_x, out_y = where(lengths > 0.0, gaps / lengths, -math.inf), out_x / lengths, out_y / lengths
        for side in range(4):
            is_better = lane(gaps, side) > best
            best_x = lane(out_x, side) if is_better else best_x
            best_y = lane(out_y, side) if is_better else best_y
            best = max(best, lane(gaps, side))
    best_x, best_y = rotated(best_x, best_y, a.cos, a.sin)
    return best, best_x, best_y


@inline
def _separating_axis(a: Shape, b: Shape, vertices: Floats) -> Line:
    """The widest gap between two cores along the normal of a side. It is never more than their distance."""
    if _is_full_box(a) & _is_full_box(b):
        return _axis_between_boxes(a, b)
    from_a, (gap, x, y) = _best_side(a, b, vertices), _best_side(b, a, vertices)
    return from_a if from_a[0] >= gap else (gap, -x, -y)


@inline
def _way_to_segment(x: float, y: float, dx: float, dy: float) -> tuple[float, float]:
    """From the origin to the nearest point of the segment that starts at `x, y` and runs by `dx, dy`."""
    square = dx * dx + dy * dy
    share = min(max(-(x * dx + y * dy) / square, 0.0), 1.0) if square > 0 else 0.0
    return x + share * dx, y + share * dy


@part
def _between_sides(side_a: Side, side_b: Side, along: float, across: float) -> tuple[float, float]:
    """The shortest way from one side to the other, whose pivot lies at `along, across`."""
    run_a = side_a.end_along - side_a.start_along, side_a.end_across - side_a.start_across
    run_b = side_b.start_along - side_b.end_along, side_b.start_across - side_b.end_across
    x = along - side_b.start_along - side_a.start_along
    y = across - side_b.start_across - side_a.start_across
    best_x, best_y = _way_to_segment(x, y, run_b[0], run_b[1])
    for way_x, way_y in (
        _way_to_segment(x - run_a[0], y - run_a[1], run_b[0], run_b[1]),
        _way_to_segment(x, y, -run_a[0], -run_a[1]),
        _way_to_segment(x + run_b[0], y + run_b[1], -run_a[0], -run_a[1]),
    ):
        if way_x * way_x + way_y * way_y < best_x * best_x + best_y * best_y:
            best_x, best_y = way_x, way_y
    return best_x, best_y


@inline
def _blur(a: Shape, b: Shape, vertices: Floats) -> float:
    """Far more than rounding can change a gap."""
    size = abs(b.x - a.x) + abs(b.y - a.y)
    for shape in (a, b):
        x, y = unturned_corner(shape, 0, vertices)
        last_x, last_y = unturned_corner(shape, shape.corners - 1, vertices)
        size += abs(x) + abs(y) + abs(last_x) + abs(last_y)
    return 1e-10 * size + 4 * rounding_slop(a, b)


@inline
def _nearest_way(a: Shape, b: Shape, axis: Line, vertices: Floats) -> tuple[Line, float]:
    """The separating axis, unless two corners face each other. Also returns the overlap of the two sides."""
    gap, x, y = axis
    side_a, side_b = facing_side(a, x, y, vertices), facing_side(b, -x, -y, vertices)
    along, across = rotated(b.x - a.x, b.y - a.y, x, -y)
    low, high = _shared_span(side_a, side_b, across)
    if gap < 0 and high >= low:
        return axis, high - low

    # Most often the foremost corner of one lies squarely before a side of the other.
    blur = _blur(a, b, vertices)
    first, second = (
        _manifold_point(side_a, side_b, low, across),
        _manifold_point(side_a, side_b, high, across),
    )
    if gap < -blur or (high >= low and min(first.clearance, second.clearance) <= blur):
        return axis, high - low
    way_along, way_across = _between_sides(side_a, side_b, along, across)
    distance = length(way_along, way_across)
    if distance <= max(gap, 0.0) + blur:
        return axis, high - low
    x, y = rotated(way_along / distance, way_across / distance, x, y)
    return (distance, x, y), min(high - low, 0.0)


@inline
def _is_for_walk(a: Shape, b: Shape) -> bool:
    return (is_circle(a) & is_circle(b)) | (a.corners * b.corners > _MOST_CORNER_PAIRS)


@bare_kernel
def contact_plane(a: Shape, b: Shape, vertices: Floats) -> tuple[Line, float]:
    """The separation and the normal, and by how much the facing sides overlap across that, or inf if unknown."""
    if _is_for_walk(a, b):
        return contact_between(a, b, vertices), math.inf
    (gap, x, y), overlap = _nearest_way(a, b, _separating_axis(a, b, vertices), vertices)
    return (gap - (a.radius + b.radius), x, y), overlap


@bare_kernel
def shapes_touch(a: Shape, b: Shape, vertices: Floats) -> bool:
    """Exactly whether `contact_between` finds a separation of at most 0. Only close calls go to it."""
    if not (_is_for_walk(a, b) | (is_upright(a) & is_upright(b))):
        axis, radius, blur = _separating_axis(a, b, vertices), a.radius + b.radius, 4 * _blur(a, b, vertices)
        if axis[0] > radius + blur:
            return False
        if axis[0] < -blur or (radius > blur and _nearest_way(a, b, axis, vertices)[0][0] < radius - blur):
            return True
    return contact_between(a, b, vertices)[0] <= 0
