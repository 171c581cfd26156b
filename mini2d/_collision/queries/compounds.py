"""Keeps the internal edges between a compound's pieces out of the answers of queries.

Rounding leaves cracks between pieces, into which a point may fall and along which a ray may slip. So a piece
also holds what is within rounding of it. And where a ray hits just at a joint, a side that is inside the
compound may tie with the surface. So there, the pieces round the joint tell which sides are exposed.
"""

import math

import numpy as np
from numba import int64

from mini2d._collision.bodies import Bodies, body_of, is_compound, shape_of
from mini2d._collision.queries.batch import UNDER
from mini2d._geometry.cast import Impact, cast_ray
from mini2d._geometry.distance import contact_between, way_to
from mini2d._geometry.shapes import Shape, corner, length, unturned_corner
from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.limits import ROUNDING
from mini2d._runtime.structs import local
from mini2d._runtime.types import Floats, Record
from mini2d._spatial.entries import Filter
from mini2d._spatial.heap import NO_HIT
from mini2d._spatial.walk import EVERY_PROXY, WALK, next_proxy, walk_around

Pair = tuple[float, float]

_AT_CORNER = 4e-13  # of its coordinates: more than `cast_ray` takes for one, and less than a packet doubts
_OUTWARD = 1e-6  # the angle from a side at which the room outside it is tried
_MOST_SIDES = 128  # at one joint

# The sides that pass through a point.
_JOINT = np.dtype(
    [
        *[(name, "f8", _MOST_SIDES) for name in ("normal_x", "normal_y")],
        ("piece", "i8", _MOST_SIDES),  # those of one piece are together
        *[(name, "u1", _MOST_SIDES) for name in ("runs_on", "runs_back")],  # from the point
    ],
    align=True,
)


@part
def _crack_width(piece: Shape, vertices: Floats) -> float:
    size = 0.0
    for index in range(piece.corners):
        x, y = unturned_corner(piece, index, vertices)
        size = max(size, abs(x) + abs(y))
    return 4 * ROUNDING * (size + abs(piece.x) + abs(piece.y))


@inline
def closes_gap(bodies: Bodies, number: int, shape: Shape, separation: float) -> bool:
    """Whether what is this far from a shape touches its body."""
    if separation <= 0:
        return True
    return is_compound(bodies, body_of(bodies, number)) and separation <= _crack_width(shape, bodies.vertices)


@inline
def way_to_shape(bodies: Bodies, number: int, x: float, y: float) -> tuple[float, float, float]:
    """The distance and the vector from a point to a shape of the world. All are 0 inside its body."""
    shape = shape_of(bodies, number)
    distance, dx, dy = way_to(shape, x, y, bodies.vertices)
    return (0.0, 0.0, 0.0) if closes_gap(bodies, number, shape, distance) else (distance, dx + 0.0, dy + 0.0)


@bare_kernel
def _holds(bodies: Bodies, number: int, start: Shape) -> bool:
    piece = shape_of(bodies, number)
    return closes_gap(bodies, number, piece, contact_between(piece, start, bodies.vertices)[0])


@inline
def cast_at_shape(bodies: Bodies, number: int, start: Shape, dx: float, dy: float, is_near: bool) -> Impact:
    """`cast_ray` at a shape of the world. Unless it `is_near`, the ray starts outside the shape's box."""
    if is_near and is_compound(bodies, body_of(bodies, number)) and _holds(bodies, number, start):
        return 0.0, 0.0, 0.0
    return cast_ray(start, shape_of(bodies, number), dx, dy, bodies.vertices)


@part
def _add_sides(
    joint: Record, count: int, number: int, piece: Shape, point: Pair, slop: float, vertices: Floats
) -> tuple[int, bool]:
    """List a piece's sides through a point after the first `count`, and count all.

    Also returns whether the point is well inside the piece.
    """
    first, is_inside = count, piece.corners > 2
    x, y = corner(piece, piece.corners - 1, vertices)
    for index in range(piece.corners * (piece.corners > 1)):
        end_x, end_y = corner(piece, index, vertices)
        size = length(end_x - x, end_y - y)
        normal_x, normal_y = (end_y - y) / size, (x - end_x) / size
        to_x, to_y = point[0] - piece.x - x, point[1] - piece.y - y
        height, along = normal_x * to_x + normal_y * to_y, normal_x * to_y - normal_y * to_x
        if height > slop:
            return first, False
        is_inside &= height < -slop
        if height >= -slop and -slop <= along <= size + slop and count < _MOST_SIDES:
            joint.piece[count] = number
            joint.normal_x[count], joint.normal_y[count] = normal_x, normal_y
            joint.runs_on[count], joint.runs_back[count] = along < size - slop, along > slop
            count += 1
        x, y = end_x, end_y
    return count, is_inside


@part
def _is_covered(joint: Record, count: int, dx: float, dy: float) -> bool:
    """Whether a direction from the joint leads into a piece: behind each of its sides there."""
    is_behind = True
    for side in range(count):
        is_behind &= joint.normal_x[side] * dx + joint.normal_y[side] * dy <= 0
        if side + 1 == count or joint.piece[side + 1] != joint.piece[side]:
            if is_behind:
                return True
            is_behind = True
    return False


@bare_kernel
def exposed_normal(bodies: Bodies, wanted: Filter, row: int, point: Pair, slop: float, toward: Pair) -> Pair:
    """Of a compound's exposed sides within `slop` of a point, the normal that is most like `toward`.

    It is zero if there is none, as inside. `wanted` is any filter that finds the compound.
    """
    # List the sides that pass through the point.
    walk, joint, count = local(WALK), local(_JOINT), int64(0)
    x, y = point
    walk_around(walk, (x - slop, y - slop, x + slop, y + slop), wanted, EVERY_PROXY, UNDER)
    while next_proxy(bodies.space, walk, 0.0, NO_HIT):
        if int64(body_of(bodies, walk.proxy)) == row:
            piece = shape_of(bodies, walk.proxy)
            count, is_inside = _add_sides(joint, count, walk.proxy, piece, point, slop, bodies.vertices)
            if is_inside:
                return 0.0, 0.0

    # A side is exposed if, on either hand of the point, no piece lies just outside it.
    best, most_alike = (0.0, 0.0), -math.inf
    for side in range(count):
        x, y = joint.normal_x[side], joint.normal_y[side]
        is_open_on = not _is_covered(joint, count, _OUTWARD * x - y, _OUTWARD * y + x)
        is_open_back = not _is_covered(joint, count, _OUTWARD * x + y, _OUTWARD * y - x)
        is_exposed = joint.runs_on[side] & is_open_on | joint.runs_back[side] & is_open_back
        likeness = x * toward[0] + y * toward[1]
        if is_exposed and likeness > most_alike:
            best, most_alike = (x, y), likeness
    return best


@bare_kernel
def surface_normal(
    bodies: Bodies, wanted: Filter, number: int, start: Pair, direction: Pair, impact: Impact
) -> Pair:
    """A compound's normal where a thin ray has hit a sharp piece: that of `impact`, except at a joint."""
    piece, (dx, dy), (time, normal_x, normal_y) = shape_of(bodies, number), direction, impact
    shift_x, shift_y, speed = piece.x - start[0], piece.y - start[1], length(dx, dy)
    for index in range(piece.corners):
        corner_x, corner_y = corner(piece, index, bodies.vertices)
        x, y = shift_x + corner_x, shift_y + corner_y
        slop = _AT_CORNER * (
            abs(piece.x) + abs(piece.y) + abs(shift_x) + abs(shift_y) + abs(corner_x) + abs(corner_y)
        )
        if abs(dx * y - dy * x) <= slop * speed and length(x - time * dx, y - time * dy) <= 1e4 * slop:
            # Keep the side that was hit if it is exposed, and else take the one that faces the ray best.
            row, point = int64(body_of(bodies, number)), (piece.x + corner_x, piece.y + corner_y)
            x, y = exposed_normal(bodies, wanted, row, point, slop, (normal_x, normal_y))
            if x * normal_x + y * normal_y < 1 - 1e-12:
                x, y = exposed_normal(bodies, wanted, row, point, slop, (-dx, -dy))
                if x != 0 or y != 0:
                    return x, y
    return normal_x, normal_y
