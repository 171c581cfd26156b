"""The contact plane between two shapes, and the one or two points at which they press on it.

Four pairs are tested at once, one in each lane of a vector, and all kinds of shape take the same path. No
lane's result depends on what the others hold. The planes agree with `contact_between` to within rounding.

Normals lead from a to b. "Along" is measured on the normal `x, y`, and "across" on the tangent `-y, x`.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from mini2d._geometry.distance import Contact, contact_between
from mini2d._geometry.shapes import LEAST_SQUARE, Shape, rotated
from mini2d._runtime.batches import BATCH, Pair, absolute, clamp, gather_vectors, lanes_of, zeros
from mini2d._runtime.kernels import bare_kernel, inline
from mini2d._runtime.limits import ROUNDING
from mini2d._runtime.structs import local
from mini2d._runtime.types import Floats, Record
from mini2d._runtime.vector import Vector, bits, lane, load, maximum, minimum, pack, splat, sqrt, store, where

_MOST_CORNERS = 20  # past this, the linear walk of `contact_between` is quicker
_STEEPEST = 1e300  # the slope of a side that lies along the normal
_BLUR = 1e-10  # of the lengths that go into a separation: far more than rounding can change it

# The corners of four cores, with the first repeated after the last.
_CORNERS = np.dtype([("x", "f8", BATCH * (_MOST_CORNERS + 1)), ("y", "f8", BATCH * (_MOST_CORNERS + 1))])


class FourShapes(NamedTuple):
    """The fields of `Shape`, as vectors."""

    x: Vector
    y: Vector
    radius: Vector
    half_x: Vector
    half_y: Vector
    cos: Vector
    sin: Vector
    first: Vector
    corners: Vector


class Side(NamedTuple):
    """A side of a core, from its pivot. The start is the end that lies less far across."""

    start_across: Vector
    start_along: Vector
    end_across: Vector
    end_along: Vector
    number: Vector


class Plane(NamedTuple):
    separation: Vector  # along the normal
    x: Vector
    y: Vector
    overlap: Vector  # of the two shapes across the normal: 0 between corners, and inf for other round shapes


class ManifoldPoint(NamedTuple):
    """Where each core has the point, from its own pivot."""

    clearance: Vector  # its separation, less that of the plane
    across_a: Vector
    along_a: Vector
    across_b: Vector
    along_b: Vector


@inline
def _in_every_lane(shape: Shape) -> FourShapes:
    x, y, radius, half_x, half_y, cos, sin, first, corners = shape
    place = splat(x, BATCH), splat(y, BATCH), splat(radius, BATCH)
    core = splat(half_x, BATCH), splat(half_y, BATCH), splat(cos, BATCH), splat(sin, BATCH)
    return FourShapes(*place, *core, splat(int64(first), BATCH), splat(int64(corners), BATCH))


@inline
def _shape_in_lane(shapes: FourShapes, at: int) -> Shape:
    x, y, radius, half_x, half_y, cos, sin, first, corners = shapes
    place = lane(x, at), lane(y, at), lane(radius, at)
    core = lane(half_x, at), lane(half_y, at), lane(cos, at), lane(sin, at)
    return Shape(*place, *core, lane(first, at), lane(corners, at))


@inline
def _most_sides(shapes: FourShapes) -> int:
    """How many sides a loop must visit. A point has none, and a flat box has four, of which two are empty."""
    sides = where(shapes.corners > 1, where(shapes.first < 0, 4, shapes.corners), 0)
    return max(max(lane(sides, 0), lane(sides, 1)), max(lane(sides, 2), lane(sides, 3)))


@inline
def _unturned_corners(shapes: FourShapes, index: int, vertices: Floats) -> Pair:
    """A corner of each core, from its pivot and before rotation. Past its last corner, the first repeats."""
    x = shapes.half_x * (1.0 if 0 < index < 3 else -1.0)
    y = shapes.half_y * (1.0 if 1 < index < 4 else -1.0)
    is_polygon = shapes.first >= 0
    if bits(is_polygon):
        rows = where(is_polygon, shapes.first + where(shapes.corners > index, splat(index, BATCH), 0), 0)
        pooled_x, pooled_y = gather_vectors(vertices, lanes_of(rows))
        x, y = where(is_polygon, pooled_x, x), where(is_polygon, pooled_y, y)
    return x, y


@inline
def _either_side(is_first: Vector, first: Side, second: Side) -> Side:
    start = where(is_first, first[0], second[0]), where(is_first, first[1], second[1])
    end = where(is_first, first[2], second[2]), where(is_first, first[3], second[3])
    return Side(*start, *end, where(is_first, first.number, second.number))


@inline
def facing_sides(shapes: FourShapes, x: Vector, y: Vector, vertices: Floats) -> Side:
    """The side of each core that faces the normal most squarely. A point or a segment may have no width."""
    x, y = rotated(x, y, shapes.cos, 0.0 - shapes.sin)
    corner_x, corner_y = _unturned_corners(shapes, int64(0), vertices)
    along, across = x * corner_x + y * corner_y, x * corner_y - y * corner_x
    best, least_slope = Side(across, along, across, along, splat(int64(0), BATCH)), splat(math.inf, BATCH)
    for index in range(_most_sides(shapes)):
        corner_x, corner_y = _unturned_corners(shapes, index + 1, vertices)
        side = Side(
            across, along, x * corner_y - y * corner_x, x * corner_x + y * corner_y, splat(index, BATCH)
        )
        rise, run = absolute(side.end_along - along), side.end_across - across + 0.0  # never -0.0
        slope = minimum(rise / run, _STEEPEST)
        is_better = (run >= 0.0) & (rise + run > 0.0) & (slope < least_slope)
        best, least_slope = _either_side(is_better, side, best), where(is_better, slope, least_slope)
        along, across = side.end_along, side.end_across
    return best


@inline
def facing_side(shape: Shape, x: float, y: float, vertices: Floats) -> Side:
    """`facing_sides` for one shape. The fields are numbers."""
    side = facing_sides(_in_every_lane(shape), splat(x, BATCH), splat(y, BATCH), vertices)
    return Side(lane(side[0], 0), lane(side[1], 0), lane(side[2], 0), lane(side[3], 0), lane(side[4], 0))


@inline
def _points_on(sides: Side, across: Vector) -> tuple[Vector, Vector, Vector]:
    """Across and along of the nearest point of each side, and how far that lies behind its foremost end."""
    across = clamp(across, sides.start_across, sides.end_across)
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
    """The two ends of what facing sides share, and whether they differ.

    `sides_b` is measured against the normal, from a pivot that lies `offset` across.
    """
    low = maximum(sides_a.start_across, offset - sides_b.end_across)
    high = minimum(sides_a.end_across, offset - sides_b.start_across)
    one, two = _manifold_point(sides_a, sides_b, low, offset), _manifold_point(sides_a, sides_b, high, offset)
    return one, two, high > low


@inline
def _place_corners(shapes: FourShapes, x: Vector, y: Vector, corners: Record, vertices: Floats) -> int:
    """Fill in the `corners` of cores whose pivots are at `x, y`, and return how many sides they have."""
    sides = _most_sides(shapes)
    for index in range(max(sides, 1)):
        corner_x, corner_y = _unturned_corners(shapes, index, vertices)
        corner_x, corner_y = rotated(corner_x, corner_y, shapes.cos, shapes.sin)
        store(corners.x, BATCH * index, x + corner_x)
        store(corners.y, BATCH * index, y + corner_y)
    store(corners.x, BATCH * sides, load(corners.x, 0, BATCH))
    store(corners.y, BATCH * sides, load(corners.y, 0, BATCH))
    return sides


@inline
def _corners_at(corners: Record, index: int) -> Pair:
    return load(corners.x, BATCH * index, BATCH), load(corners.y, BATCH * index, BATCH)


@inline
def _span_along(corners: Record, sides: int, x: Vector, y: Vector) -> Pair:
    """The least and the greatest product of the corners with `x, y`."""
    corner_x, corner_y = _corners_at(corners, 0)
    least = greatest = x * corner_x + y * corner_y
    for index in range(1, sides):
        corner_x, corner_y = _corners_at(corners, index)
        along = x * corner_x + y * corner_y
        least, greatest = minimum(least, along), maximum(greatest, along)
    return least, greatest


@inline
def _best_sides(own: Record, sides: int, other: Record, other_sides: int) -> tuple[Vector, Vector, Vector]:
    """The widest gap from a side of `own` to the `other` core, or -inf, and that side's outward normal."""
    best, best_x, best_y, best_length = splat(-math.inf, BATCH), zeros() + 1.0, zeros(), zeros() + 1.0
    for index in range(sides):
        (x, y), (next_x, next_y) = _corners_at(own, index), _corners_at(own, index + 1)
        out_x, out_y = next_y - y, x - next_x
        length = sqrt(out_x * out_x + out_y * out_y)
        gap = (_span_along(other, other_sides, out_x, out_y)[0] - (out_x * x + out_y * y)) / length
        is_better = (length > 0.0) & (gap > best)
        best, best_length = where(is_better, gap, best), where(is_better, length, best_length)
        best_x, best_y = where(is_better, out_x, best_x), where(is_better, out_y, best_y)
    return best, best_x / best_length, best_y / best_length


@inline
def _length_and_direction(x: Vector, y: Vector) -> tuple[Vector, Vector, Vector]:
    """The direction is +x for a vector that is too short to have one."""
    square = x * x + y * y
    length, has_direction = sqrt(square), square > LEAST_SQUARE
    return length, where(has_direction, x / length, 1.0), where(has_direction, y / length, 0.0)


@inline
def _way_past_end(reference: Side, incident: Side, along: Vector, across: Vector) -> Pair:
    """The shortest way between cores that are apart, if that starts at an end of the reference side; or zero.

    The reference side is the one with the widest gap, so it holds the nearest point of its core. The incident
    side faces it, and is measured against the normal from a pivot at `along, across`.
    """
    run_along = incident.start_along - incident.end_along
    run_across = incident.start_across - incident.end_across
    tip = across - where(run_along < 0.0, incident.end_across, incident.start_across)
    end = clamp(tip, reference.start_across, reference.end_across)
    x = along - incident.start_along - where(tip > end, reference.end_along, reference.start_along)
    y = across - incident.start_across - end
    square = run_along * run_along + run_across * run_across
    share = where(square > 0.0, clamp((x * run_along + y * run_across) / (0.0 - square), 0.0, 1.0), 0.0)
    return where(tip == end, 0.0, x + share * run_along), where(tip == end, 0.0, y + share * run_across)


@inline
def _planes_of_cores(a: FourShapes, b: FourShapes, move: Pair, vertices: Floats) -> tuple[Plane, Vector]:
    """`contact_planes` without the radii, for cores of few corners."""
    corners_a, corners_b, dx, dy = local(_CORNERS), local(_CORNERS), b.x - a.x, b.y - a.y
    sides_a = _place_corners(a, zeros(), zeros(), corners_a, vertices)
    sides_b = _place_corners(b, dx, dy, corners_b, vertices)
    (ax, ay), (bx, by) = _corners_at(corners_a, 0), _corners_at(corners_b, 0)
    blur = _BLUR * (absolute(dx) + absolute(dy) + absolute(ax) + absolute(ay) + absolute(bx) + absolute(by))

    # Find the separating axis: the normal of the side with the widest gap.
    gap_a, x_a, y_a = _best_sides(corners_a, sides_a, corners_b, sides_b)
    gap_b, x_b, y_b = _best_sides(corners_b, sides_b, corners_a, sides_a)
    is_of_a, gap = gap_a >= gap_b, maximum(gap_a, gap_b)
    x, y = where(is_of_a, x_a, 0.0 - x_b), where(is_of_a, y_a, 0.0 - y_b)

    # Measure how far sharp shapes overlap across it.
    is_round, overlap = a.radius + b.radius > 0.0, splat(math.inf, BATCH)
    if bits(is_round) != 2**BATCH - 1:
        low_a, high_a = _span_along(corners_a, sides_a, 0.0 - y, x)
        low_b, high_b = _span_along(corners_b, sides_b, 0.0 - y, x)
        overlap = where(is_round, overlap, minimum(high_a - low_b, high_b - low_a))

    # Cores that are apart may be nearest at two corners. Segments in one line have no axis that parts them.
    are_thin, has_point = maximum(a.corners, b.corners) <= 2, minimum(a.corners, b.corners) == 1
    will_cross = gap + (move[0] * x + move[1] * y) < 0.0
    is_in_doubt = (gap > where(are_thin, 0.0 - blur, 0.0)) & (is_round | are_thin | has_point | will_cross)
    if bits(is_in_doubt):
        side_a, side_b = facing_sides(a, x, y, vertices), facing_sides(b, 0.0 - x, 0.0 - y, vertices)
        reference, incident = _either_side(is_of_a, side_a, side_b), _either_side(is_of_a, side_b, side_a)
        way_along, way_across = _way_past_end(reference, incident, x * dx + y * dy, x * dy - y * dx)
        distance, cos, sin = _length_and_direction(way_along, way_across)
        at_corners = is_in_doubt & (absolute(way_across) > blur)
        corner_x, corner_y = rotated(cos, sin, x, y)
        gap, overlap = where(at_corners, distance, gap), where(at_corners, 0.0, overlap)
        x, y = where(at_corners, corner_x, x), where(at_corners, corner_y, y)

    # Two points have no sides at all.
    are_points = gap == -math.inf
    if bits(are_points):
        distance, point_x, point_y = _length_and_direction(bx - ax, by - ay)
        gap, overlap = where(are_points, distance, gap), where(are_points, math.inf, overlap)
        x, y = where(are_points, point_x, x), where(are_points, point_y, y)
    return Plane(gap, x, y, overlap), blur


@inline
def _with_few_corners(shapes: FourShapes) -> FourShapes:
    x, y, radius, half_x, half_y, cos, sin, first, corners = shapes
    return FourShapes(
        x, y, radius, half_x, half_y, cos, sin, first, where(corners > _MOST_CORNERS, 1, corners)
    )


@inline
def contact_planes(a: FourShapes, b: FourShapes, move: Pair, vertices: Floats) -> tuple[Plane, Vector]:
    """The planes between shapes of which b is to `move` against a, and a bound on their separations' errors.

    Each is the nearest plane, unless two sharp polygons will not cross it. Then any parting side will do.
    """
    radius = a.radius + b.radius
    if bits((a.corners + b.corners > 2) | (maximum(a.first, b.first) >= 0)):
        (gap, x, y, overlap), blur = _planes_of_cores(
            _with_few_corners(a), _with_few_corners(b), move, vertices
        )
    else:  # which gives circles the same planes sooner
        gap, x, y = _length_and_direction(b.x - a.x, b.y - a.y)
        overlap, blur = splat(math.inf, BATCH), _BLUR * 2.0 * (absolute(b.x - a.x) + absolute(b.y - a.y))
    separation = gap - radius

    has_many_corners = bits(maximum(a.corners, b.corners) > _MOST_CORNERS)
    for at in range(BATCH if has_many_corners else 0):
        if has_many_corners >> uint64(at) & uint64(1):
            found = contact_between(_shape_in_lane(a, at), _shape_in_lane(b, at), vertices)
            is_own = pack((0, 1, 2, 3)) == at
            separation, overlap = where(is_own, found[0], separation), where(is_own, math.inf, overlap)
            x, y = where(is_own, found[1], x), where(is_own, found[2], y)

    places = absolute(a.x) + absolute(a.y) + absolute(b.x) + absolute(b.y)
    return Plane(separation, x, y, overlap), blur + _BLUR * radius + 16 * ROUNDING * places


@bare_kernel
def nearest_plane(a: Shape, b: Shape, vertices: Floats) -> Contact:
    """The separation and the normal of `contact_planes`, for one pair at rest."""
    plane = contact_planes(_in_every_lane(a), _in_every_lane(b), (zeros(), zeros()), vertices)[0]
    return lane(plane.separation, 0), lane(plane.x, 0), lane(plane.y, 0)
