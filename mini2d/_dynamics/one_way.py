"""The rule for one-way bodies as a step applies it, to bodies that sag and to lifts that jump."""

import math

from numba import int64

from mini2d._collision.bodies import Bodies, body_of, is_compound, shape_of
from mini2d._collision.caster import CAST, Touch, mover_of, own_filter, pose_at, start_body
from mini2d._collision.events import was_touching
from mini2d._collision.one_way import has_piece_through, is_solid_side
from mini2d._dynamics.integrate import is_where_left, swing_of
from mini2d._geometry.cast import cast_shape, rounding_slop
from mini2d._geometry.shapes import length, shifted
from mini2d._geometry.surfaces import SUNK, Line, gap_along, is_one_way
from mini2d._runtime.compile import bare_kernel, part
from mini2d._runtime.structs import local
from mini2d._runtime.types import Record
from mini2d._spatial.collect import halves_of


@bare_kernel
def _is_straddled(bodies: Bodies, shape: int, piece: int, x: float, y: float, depth: float) -> bool:
    """Whether a piece meets a one-way shape that another piece of its compound is through."""
    cast, row = local(CAST), int64(body_of(bodies, piece))
    start_body(bodies, cast, row, mover_of(bodies, piece).min_extent, own_filter(bodies, row))
    cast.meets_dynamic = False  # that layer is not kept up in a step
    touch = Touch(shape, piece, x, y)
    return has_piece_through(bodies, bodies.solids, cast, pose_at(0.0, 0.0, 0.0), touch, depth)


@part
def _passes(bodies: Bodies, shape: int, other: int, line: Line, closing: float, depth: float) -> bool:
    """Whether the shape `other` goes through `shape`. Its body is inside if it is more than `depth` deep.

    But if the last step left it outside, just where it is now, then a lift has come up to it.
    """
    (gap, x, y), row, other_row = line, body_of(bodies, shape), body_of(bodies, other)
    if not is_one_way(bodies.one_way, row):
        return False
    is_leaving = -depth <= gap < 0 and depth < math.inf and closing < 0
    if is_leaving or not is_solid_side(bodies, row, x, y):
        return True
    if gap < -depth:
        return not is_where_left(bodies, other_row) or was_touching(bodies, row, other_row)
    may_straddle = depth < math.inf and is_compound(bodies, other_row)
    return may_straddle and _is_straddled(bodies, shape, other, x, y, depth)


@part
def _onto_solid_side(bodies: Bodies, first: int, second: int, line: Line, move: Line, was_held: bool) -> Line:
    """In place of a one-way body's flank, the plane that the other would meet if it had not sagged.

    `move` is that sag, and the second shape's way. What a lift held is on top, however far that has jumped.
    """
    is_first, vertices = is_one_way(bodies.one_way, body_of(bodies, first)), bodies.vertices
    own, other, sign = (first, second, 1.0) if is_first else (second, first, -1.0)
    row, (lift, dx, dy) = body_of(bodies, own), move
    if is_solid_side(bodies, row, sign * line[1], sign * line[2]):
        return line
    a, b = shape_of(bodies, first), shape_of(bodies, second)
    side_x, side_y = bodies.one_way[row, 0], bodies.one_way[row, 1]
    up_x, up_y = sign * side_x / length(side_x, side_y), sign * side_y / length(side_x, side_y)
    if was_held and line[0] < 0 and is_where_left(bodies, body_of(bodies, other)):
        lift -= gap_along(a, b, up_x, up_y, vertices)
        dx, dy = -lift * up_x, -lift * up_y
    time, x, y = cast_shape(shifted(b, lift * up_x, lift * up_y), a, dx, dy, rounding_slop(a, b), vertices)
    return line if time == math.inf else (gap_along(a, b, x, y, vertices), x, y)


@bare_kernel
def one_way_plane(
    bodies: Bodies, contact: Record, line: Line, dx: float, dy: float, extent: float, fall: float
) -> Line:
    """The plane of a pair with a one-way body. The second moves by `dx, dy`. A gap of inf lets it pass."""
    first, second = int64(halves_of(contact.key)[0]), int64(halves_of(contact.key)[1])
    was_held = contact.is_solid
    gap, x, y = _onto_solid_side(bodies, first, second, line, (SUNK * extent, dx, dy), was_held)
    closing = swing_of(bodies.movers[contact.a]) + swing_of(bodies.movers[contact.b]) - (x * dx + y * dy)
    depth = math.inf if was_held else SUNK * extent + fall
    passes = _passes(bodies, first, second, (gap, x, y), closing, depth)
    return math.inf if passes or _passes(bodies, second, first, (gap, -x, -y), closing, depth) else gap, x, y
