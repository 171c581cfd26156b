"""The contact plane between two shapes, and the one or two points at which they press on it.

Normals lead from a to b. "Along" is measured on the normal `x, y`, and "across" on the tangent `-y, x`.
These tests are several times as quick as `contact_between`, and agree with it to within rounding.
"""

import math
from typing import NamedTuple

from numba import int64

from mini2d._geometry.cast import rounding_slop
from mini2d._geometry.distance import contact_between
from mini2d._geometry.shapes import Shape, is_circle, is_upright, length, rotated, unturned_corner
from mini2d._geometry.surfaces import Line
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.types import Floats
from mini2d._runtime.vector import Vector, lane, maximum, minimum, pack, splat, sqrt, where

_MOST_CORNER_PAIRS = 400  # past this, the linear walk of `contact_between` is quicker
_BLUR = 1e-10  # of the lengths that go into a gap: far more than rounding can change it


class Side(NamedTuple):
    """A side of a core, from its pivot. The start is the end that lies less far across."""

    start_across: float
    start_along: float
    end_across: float
    end_along: float
    number: int


class Plane(NamedTuple):
    separation: float  # along the normal
    x: float
    y: float
    overlap: float  # of the two shapes across the normal, where they are sharp and that is in doubt; or inf
    sure: float  # the separation, or less where that is not sure to be the least


class ManifoldPoint(NamedTuple):
    """Where each core has the point, from its own pivot. The fields are vectors, a lane for each pair."""

    clearance: Vector  # its separation, less that of the plane
    across_a: Vector
    along_a: Vector
    across_b: Vector
    along_b: Vector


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
def _points_on(sides: Side, across: Vector) -> tuple[Vector, Vector, Vector]:
    """Across and along of the nearest point of each side, and how far that lies behind its foremost end."""
    across = minimum(maximum(across, sides.start_across), sides.end_across)
    front, run = maximum(sides.start_along, sides.end_along), sides.end_across - sides.start_across
    along = sides.start_along + (across - sides.start_across) / run * (sides.end_along - sides.start_along)
    along = where(run > 0.0, along, front)
    return across, along, front - along


@inline
def _manifold_point(sides_a: Side, sides_b: Side, across: Vector, offset: Vector) -> ManifoldPoint:
    across_a, along_a, behind_a = _points_on(sides_a, across)
    across_b, along_b, behind_b = _points_on(sides_b, offset - across)
    return ManifoldPoint(behind_a + behind_b, across_a, along_a, 0.0 - across_b, 0.0 - along_b)


@inline
def clip_sides(sides_a: Side, sides_b: Side, offset: Vector) -> tuple[ManifoldPoint, ManifoldPoint, Vector]:
    """The two ends of what facing sides share, and whether they differ. All fields are vectors.

    `sides_b` is measured against the normal, from a pivot that lies `offset` across.
    """
    low = maximum(sides_a.start_across, offset - sides_b.end_across)
    high = minimum(sides_a.end_across, offset - sides_b.start_across)
    return (
        _manifold_point(sides_a, sides_b, low, offset),
        _manifold_point(sides_a, sides_b, high, offset),
        high > low,
    )


@inline
def _best_axis_of_box(box: Shape, other: Shape, dx: float, dy: float, cos: float, sin: float) -> Plane:
    """`dx, dy` leads from a to b. `cos` and `sin` are of the angle between the boxes, without their signs."""
    x, y = rotated(dx, dy, box.cos, -box.sin)
    gap_x = abs(x) - (box.half_x + (cos * other.half_x + sin * other.half_y))
    gap_y = abs(y) - (box.half_y + (sin * other.half_x + cos * other.half_y))
    is_x = gap_x >= gap_y
    sign = 1.0 if (x if is_x else y) >= 0 else -1.0
    gap = max(gap_x, gap_y)
    return Plane(
        gap,
        sign * (box.cos if is_x else -box.sin),
        sign * (box.sin if is_x else box.cos),
        -min(gap_x, gap_y),
        gap,
    )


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
        scales = 1.0 / lengths
        xs, ys, gaps = origin_x - xs, origin_y - ys, splat(math.inf, 4)
        for index in range(b.corners):
            x, y = unturned_corner(b, index, vertices)
            x, y = rotated(x, y, cos, sin)
            gaps = minimum(gaps, out_x * (xs + x) + out_y * (ys + y))
        gaps, out_x, out_y = where(lengths > 0.0, gaps * scales, -math.inf), out_x * scales, out_y * scales
        for side in range(4):
            is_better = lane(gaps, side) > best
            best_x = lane(out_x, side) if is_better else best_x
            best_y = lane(out_y, side) if is_better else best_y
            best = max(best, lane(gaps, side))
    best_x, best_y = rotated(best_x, best_y, a.cos, a.sin)
    return best, best_x, best_y


@inline
def _separating_axis(a: Shape, b: Shape, far: float, vertices: Floats) -> Plane:
    """The widest gap between two cores along the normal of a side, or any that is wider than `far`."""
    if _is_full_box(a) & _is_full_box(b):
        (cos, sin), dx, dy = rotated(b.cos, b.sin, a.cos, -a.sin), b.x - a.x, b.y - a.y
        of_a = _best_axis_of_box(a, b, dx, dy, abs(cos), abs(sin))
        of_b = _best_axis_of_box(b, a, dx, dy, abs(cos), abs(sin))
        return of_a if of_a.separation >= of_b.separation else of_b
    gap, x, y = _best_side(a, b, vertices)
    if gap <= far:
        other_gap, other_x, other_y = _best_side(b, a, vertices)
        if other_gap > gap:
            gap, x, y = other_gap, -other_x, -other_y
    return Plane(gap, x, y, math.inf, gap)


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


@part
def _between_corners(a: Shape, b: Shape, axis: Plane, vertices: Floats) -> Plane:
    """The shortest way between cores that are apart: along the axis, unless two corners face each other."""
    side_a, side_b = facing_side(a, axis.x, axis.y, vertices), facing_side(b, -axis.x, -axis.y, vertices)
    along, across = rotated(b.x - a.x, b.y - a.y, axis.x, -axis.y)

    # Most often the foremost corner of one lies squarely before the side of the other that gave the axis.
    rise_a, rise_b = side_a.end_along - side_a.start_along, side_b.end_along - side_b.start_along
    flat, tipped, rise = (side_a, side_b, rise_b) if abs(rise_a) < abs(rise_b) else (side_b, side_a, rise_a)
    if (
        flat.start_across
        <= across - (tipped.end_across if rise > 0 else tipped.start_across)
        <= flat.end_across
    ):
        return axis

    way_along, way_across = _between_sides(side_a, side_b, along, across)
    distance = length(way_along, way_across)
    if abs(way_across) <= _BLUR * (abs(along) + abs(across) + flat.end_across - flat.start_across):
        return axis
    x, y = rotated(way_along / distance, way_across / distance, axis.x, axis.y)
    return Plane(distance, x, y, 0.0, max(axis.separation, 0.0))


@inline
def _plane_to_point(shape: Shape, point: Shape, vertices: Floats) -> Line:
    """From a core with sides."""
    dx, dy = point.x - shape.x, point.y - shape.y
    if _is_full_box(shape):
        x, y = rotated(dx, dy, shape.cos, -shape.sin)
        gap_x, gap_y = abs(x) - shape.half_x, abs(y) - shape.half_y
        gap, out_x, out_y = (gap_x, 1.0, 0.0) if gap_x >= gap_y else (gap_y, 0.0, 1.0)
        if min(gap_x, gap_y) > 0:
            gap = length(gap_x, gap_y)
            out_x, out_y = gap_x / gap, gap_y / gap
        x, y = rotated(out_x if x >= 0 else -out_x, out_y if y >= 0 else -out_y, shape.cos, shape.sin)
        return gap, x, y
    gap, x, y = _best_side(shape, point, vertices)
    if gap > 0 or shape.corners == 2:
        side, across = facing_side(shape, x, y, vertices), x * dy - y * dx
        beyond = across - min(max(across, side.start_across), side.end_across)
        if beyond != 0:
            distance = length(gap, beyond)
            x, y = rotated(gap / distance, beyond / distance, x, y)
            return distance, x, y
    return gap, x, y


@inline
def _size_of(a: Shape, b: Shape, vertices: Floats) -> float:
    """About the greatest length that goes into a gap between them."""
    (ax, ay), (bx, by) = unturned_corner(a, 0, vertices), unturned_corner(b, 0, vertices)
    return abs(b.x - a.x) + abs(b.y - a.y) + abs(ax) + abs(ay) + abs(bx) + abs(by)


@inline
def contact_plane(a: Shape, b: Shape, move: tuple[float, float], reach: float, vertices: Floats) -> Plane:
    """The plane between two shapes, of which b is to `move` against a.

    It is the nearest plane, unless the shapes are more than `reach` apart, or are sharp and will not cross
    it. Then a side that parts them will do.
    """
    radius = a.radius + b.radius
    if (is_circle(a) & is_circle(b)) | (a.corners * b.corners > _MOST_CORNER_PAIRS):
        gap, x, y = contact_between(a, b, vertices)
        return Plane(gap, x, y, math.inf, gap)
    if is_circle(a) | is_circle(b):
        sign = 1.0 if is_circle(b) else -1.0
        gap, x, y = _plane_to_point(a if is_circle(b) else b, b if is_circle(b) else a, vertices)
        return Plane(gap - radius, sign * x, sign * y, math.inf, gap - radius)

    plane = _separating_axis(a, b, reach + radius, vertices)
    gap = plane.separation
    are_rods = (a.corners == 2) & (b.corners == 2)  # in one line, they have no axis that parts them
    is_apart = gap > (-_BLUR * _size_of(a, b, vertices) if are_rods else 0.0)
    will_cross = gap + (move[0] * plane.x + move[1] * plane.y) < 0
    if is_apart and gap <= reach + radius and ((radius > 0) | are_rods | will_cross):
        plane = _between_corners(a, b, plane, vertices)
    return Plane(plane.separation - radius, plane.x, plane.y, plane.overlap, plane.sure - radius)


@bare_kernel
def nearest_plane(a: Shape, b: Shape, reach: float, vertices: Floats) -> Plane:
    return contact_plane(a, b, (0.0, 0.0), reach, vertices)


@inline
def shapes_touch(a: Shape, b: Shape, vertices: Floats) -> bool:
    """Exactly whether `contact_between` finds a separation of at most 0. Only close calls go to it."""
    if not (is_upright(a) & is_upright(b)):
        blur = _BLUR * (_size_of(a, b, vertices) + a.radius + b.radius) + 4 * rounding_slop(a, b)
        plane = nearest_plane(a, b, blur, vertices)
        if (plane.sure > blur) | (plane.separation < -blur):
            return plane.separation < 0
    return contact_between(a, b, vertices)[0] <= 0
