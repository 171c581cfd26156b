"""Makes a surface of many shapes act as one: a body's constraints with its buried parts are cut or turned."""

import math

from numba import int64

from mini2d._collision.bodies import Bodies, faces_seam, has_compounds, shape_of
from mini2d._geometry.cast import cast_shape, rounding_slop
from mini2d._geometry.contact import contact_between
from mini2d._geometry.minkowski import length
from mini2d._geometry.shape import Shape, circle, corner, is_circle, is_upright, shifted
from mini2d._geometry.surfaces import FLUSH, SAME_WAY, SUNK, Line, gap_along, hides, is_side, out_of_seam
from mini2d._motion.movers import is_with_static
from mini2d._motion.sunken import SUNKEN, raise_sunken
from mini2d._motion.workspace import DEEP, DIGGING, Workspace
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.types import Floats, Record, Records, Rows
from mini2d._spatial.collect import halves_of

_NO_LINE = math.inf, 0.0, 0.0
# Buried corners are turned first. A line that hides a shape may be hidden itself, so the lines that are
# beyond doubt cut before the others do. What is left then bends the lines that lead on from it.
_CORNERS, _DOUBT, _CUT_SURELY, _CUT, _FLOORS, _STAGES = range(6)
_HIDDEN = -1.0  # in `work.times`, which is free until the solver starts


@inline
def _ground(constraint: Record, place: int) -> tuple[int, int, int, float]:
    """A mover's shape, the other end's shape and place, and the sign that turns the normal out of that."""
    first, second = halves_of(constraint.key)
    return (
        (second, first, constraint.a, 1.0) if constraint.b == place else (first, second, constraint.b, -1.0)
    )


@part
def _onto_ramp(ramp: Shape, body: Shape, floor: Line, dx: float, dy: float, vertices: Floats) -> Line:
    """The line that a body would meet if it had not sagged into the floor, below the foot of the ramp."""
    lift, up_x, up_y = floor
    down = min(dx * up_x + dy * up_y, 0.0)
    lifted = shifted(body, lift * up_x, lift * up_y)
    time, x, y = cast_shape(
        lifted, ramp, dx - down * up_x, dy - down * up_y, rounding_slop(body, ramp), vertices
    )
    if time == math.inf or not (ramp.radius > 0 or is_side(ramp, x, y, vertices)):
        return _NO_LINE
    return gap_along(ramp, body, x, y, vertices), x, y


@part
def _furthest_corner(shape: Shape, x: float, y: float, vertices: Floats) -> int:
    furthest, most = 0, -math.inf
    for index in range(shape.corners):
        corner_x, corner_y = corner(shape, index, vertices)
        if x * corner_x + y * corner_y > most:
            furthest, most = index, x * corner_x + y * corner_y
    return furthest


@bare_kernel
def _off_buried_corner(
    shape: Shape, other: Shape, body: Shape, x: float, y: float, extent: float, vertices: Floats
) -> Line:
    """The side to take for the corner that faces `x, y`, if `other` holds that corner and juts past it."""
    if (
        shape.radius > 0
        or shape.corners < 2
        or is_side(shape, x, y, vertices)
        or hides(shape, x, y, other, extent, vertices)
    ):
        return _NO_LINE
    tip = _furthest_corner(shape, x, y, vertices)
    tip_x, tip_y = corner(shape, tip, vertices)
    gap = contact_between(other, circle(shape.x + tip_x, shape.y + tip_y, 0.0), vertices)[0]
    if gap > FLUSH * extent + rounding_slop(shape, other):
        return _NO_LINE
    jut = _furthest_corner(other, x, y, vertices)
    jut_x, jut_y = corner(other, jut, vertices)
    aside = x * (other.y - shape.y + jut_y - tip_y) - y * (other.x - shape.x + jut_x - tip_x)
    way = -1 if aside > 0 else 1  # the true side is the one that leads away from `other`
    end_x, end_y = corner(shape, (tip + way + shape.corners) % shape.corners, vertices)
    scale = way / length(end_x - tip_x, end_y - tip_y)
    x, y = scale * (end_y - tip_y), scale * (tip_x - end_x)
    gap = gap_along(shape, body, x, y, vertices)
    return (gap, x, y) if gap > -SUNK * extent else _NO_LINE


@bare_kernel
def _past_floor(
    shape: Shape,
    surface: Shape,
    body: Shape,
    lines: tuple[Line, Line],
    move: tuple[float, float, float],
    vertices: Floats,
) -> Line:
    """A better line from a shape to a body, given its line from a neighbouring `surface`.

    `move` has the body's way in this step, and its min extent.
    """
    (gap, x, y), (floor_gap, up_x, up_y), (dx, dy, extent) = lines[0], lines[1], move
    if max(gap, floor_gap) < 0 and gap + floor_gap < -extent:  # or it is only pressed into a wedge
        return out_of_seam(shape, surface, body, x, y, extent, vertices)
    fall, closing = -(dx * up_x + dy * up_y), -(dx * x + dy * y)
    lands_first = floor_gap <= FLUSH * extent or (floor_gap < fall and floor_gap * closing <= gap * fall)
    if min(gap, floor_gap) <= -SUNK * extent or not lands_first or (is_upright(shape) and up_x * up_y == 0):
        return _NO_LINE
    return _onto_ramp(shape, body, (FLUSH * extent - floor_gap, up_x, up_y), dx, dy, vertices)


@inline
def _apart(bodies: Bodies, place: int, ground: int, shape: Shape, body: Shape) -> Line:
    """The line of two bodies' pivots, for compounds whose pieces have locked into each other."""
    own, other = bodies.mover_rows[place], bodies.mover_rows[ground]
    x, y = (
        bodies.position[own, 0] - bodies.position[other, 0],
        bodies.position[own, 1] - bodies.position[other, 1],
    )
    if x == 0 and y == 0:
        return _NO_LINE
    x, y = x / length(x, y), y / length(x, y)
    return gap_along(shape, body, x, y, bodies.vertices), x, y


@bare_kernel
def _revise(bodies: Bodies, work: Workspace, place: int, index: int, stage: int) -> bool:
    """Hold one constraint against the rest of its body's chain, and say whether it has any rival there."""
    movers, vertices, constraint = bodies.movers, bodies.vertices, work.constraints[index]
    own, number, ground, sign = _ground(constraint, place)
    shape, body, extent = shape_of(bodies, number), shape_of(bodies, own), movers[place].min_extent
    following, has_rival = work.first[place], False
    while following >= 0 and constraint.gap < math.inf:
        other, is_doubted = work.constraints[following], work.times[following] == _HIDDEN
        following = work.after[following]
        other_own, other_number, other_ground, other_sign = _ground(other, place)
        x, y, now_x, now_y = (
            other_sign * other.nx,
            other_sign * other.ny,
            sign * constraint.nx,
            sign * constraint.ny,
        )
        one, two, line = movers[ground], movers[other_ground], _NO_LINE
        is_rigid = ground == other_ground or one.inverse_mass + two.inverse_mass == 0
        if (
            other.gap == math.inf
            or other.key == constraint.key
            or not (is_rigid and one.dx == two.dx and one.dy == two.dy)
        ):
            continue
        is_rival, surface = now_x * x + now_y * y < SAME_WAY, shape_of(bodies, other_number)
        has_rival |= is_rival
        if stage == _CORNERS:
            is_locked = now_x * x + now_y * y < 0 and max(constraint.gap, other.gap) < -SUNK * extent
            if is_locked and one.inverse_mass > 0:
                line = _apart(bodies, place, ground, shape, body)
            elif own == other_own and not (now_x * now_y == 0 and is_upright(shape)):
                line = _off_buried_corner(shape, surface, body, now_x, now_y, extent, vertices)
        elif stage == _FLOORS:
            if is_rival and own == other_own and not is_circle(shape):
                lines = (constraint.gap, now_x, now_y), (other.gap, x, y)
                move = movers[place].dx - one.dx, movers[place].dy - one.dy, extent
                line = _past_floor(shape, surface, body, lines, move, vertices)
        elif is_rival and not (stage == _CUT_SURELY and is_doubted):
            if own == other_own:
                is_hidden = hides(surface, x, y, shape, extent, vertices)
                is_mutual = is_hidden and hides(shape, now_x, now_y, surface, extent, vertices)
            else:  # the seam is the body's own
                is_hidden = number == other_number and hides(
                    shape_of(bodies, other_own), -x, -y, body, extent, vertices
                )
                is_mutual = False
            # Of two lines that hide each other, at a crest, the body is on the one that it is further from.
            if is_hidden and not (is_mutual and constraint.gap > other.gap):
                work.times[index], constraint.gap = _HIDDEN, constraint.gap if stage == _DOUBT else math.inf
                break
        if line[0] < math.inf:
            constraint.gap, constraint.nx, constraint.ny, has_rival = (
                line[0],
                sign * line[1],
                sign * line[2],
                True,
            )
    return has_rival


@inline
def _smooth_chain(bodies: Bodies, work: Workspace, place: int) -> None:
    for stage in range(_STAGES):
        index, has_rivals = int64(work.first[place]), False
        while index >= 0:
            work.times[index] = math.inf if stage == _CORNERS else work.times[index]
            if stage not in (_CUT_SURELY, _CUT) or work.times[index] == _HIDDEN:
                has_rivals |= _revise(bodies, work, place, index, stage)
            index = int64(work.after[index])
        if stage == _CORNERS and not has_rivals:
            return


@bare_kernel
def _cut_seams(bodies: Bodies, constraints: Records, place: int, index: int, after: Rows) -> None:
    """Cut what is left on the inner sides of compounds, unless the body is well inside."""
    while index >= 0:
        constraint, index = constraints[index], after[index]
        (first, second), x, y = halves_of(constraint.key), constraint.nx, constraint.ny
        if constraint.gap > -SUNK * bodies.movers[place].min_extent and (
            faces_seam(bodies, shape_of(bodies, first), x, y)
            or faces_seam(bodies, shape_of(bodies, second), -x, -y)
        ):
            constraint.gap = math.inf


@bare_kernel
def chain_constraints(bodies: Bodies, work: Workspace) -> None:
    """Turn the places in `work.after` into each body's chain, and smooth the seams in that."""
    first, after = work.first, work.after
    for index in range(work.constraint_count):
        pushed = after[index]
        if pushed >= 0:
            after[index], first[pushed] = first[pushed], index
            constraint = work.constraints[index]
            is_deep = constraint.gap < -SUNKEN * bodies.movers[pushed].min_extent < 0
            if is_deep and is_with_static(bodies, constraint):
                work.marks[pushed] = DEEP
    for place in range(bodies.mover_count):
        if work.marks[place] & DEEP:
            raise_sunken(bodies, work, place)
        if work.marks[place] & DIGGING:
            continue
        if first[place] >= 0 and after[first[place]] >= 0:
            _smooth_chain(bodies, work, place)
        if first[place] >= 0 and has_compounds(bodies):
            _cut_seams(bodies, work.constraints, place, int64(first[place]), after)
