"""The shape cast: what blocks one body among others that move in straight lines.

Sweeps, bullets and characters share it.
"""

import math
from typing import NamedTuple

from numba import int64, uint64

from mini2d._collision.bodies import (
    Bodies,
    Queries,
    body_of,
)
from mini2d._collision.caster import (
    CASTER,
    NOBODY,
    SEARCH,
    Pose,
    Touch,
    goes_through,
    has_one_way,
    mover_of,
    next_shape,
    own_filter,
    own_shape,
    shape_at,
    start_body,
    start_search,
    thickened,
)
from mini2d._collision.internal_edges import true_hit
from mini2d._geometry.cast import Impact, cast_shape, rounding_slop
from mini2d._geometry.distance import contact_between
from mini2d._geometry.shapes import Shape, bounds, length, shifted
from mini2d._geometry.surfaces import FLUSH
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.structs import local
from mini2d._runtime.types import Record

Start = tuple[float, float, float]  # a time, and a shift from where the caster is then

_TIE = 0.01  # of the tolerance for level surfaces: hits that are this near each other come at once
_ASKEW = 1e-15  # of a speed: more than rounding turns a move that runs along a surface


class Motion(NamedTuple):
    """A caster's move against one shape, and the tolerances of that pair."""

    dx: float
    dy: float
    slop: float  # an overlap that may come from rounding
    flush: float  # surfaces are level if they differ by less
    skin: float  # the caster's least min extent


@inline
def _skin_of(caster: Record, slop: float, dx: float, dy: float) -> float:
    """Far more than rounding can move a body that goes by `dx, dy` a step. An exact cast has none."""
    return 0.0 if caster.is_exact else 64 * slop + 1e-11 * (abs(dx) + abs(dy))


@inline
def _time_of_impact(
    bodies: Bodies, caster: Record, shape: Shape, number: int, target: Shape, motion: Motion
) -> Impact:
    """When one shape of a caster meets the shape `number`, if that were the only one, and the normal."""
    dx, dy, slop, flush, skin = motion
    body, vertices = thickened(shape, caster.extent, skin), bodies.vertices
    time, x, y = cast_shape(body, target, dx, dy, slop + flush + caster.sunk, vertices)

    # A one-way body that it is already inside lets it go on.
    if time == 0 and has_one_way(bodies, caster, number):
        gap = contact_between(target, shape, vertices)[0]
        if gap < -flush - slop and goes_through(bodies, caster, number, (gap, x, y), slop):
            return math.inf, 0.0, 0.0

    # A cast lets a body drift into a surface by a rounding error, for which a point has no room.
    elif time == math.inf and skin > caster.extent:
        gap, near_x, near_y = contact_between(target, shape, vertices)
        if 0 <= gap <= skin - caster.extent and near_x * dx + near_y * dy < -_ASKEW * length(dx, dy):
            return 0.0, near_x, near_y
    return time, x, y


@bare_kernel
def cast_body(bodies: Bodies, queries: Queries, caster: Record, start: Start, dx: float, dy: float) -> Touch:
    """The first true surface in the way of a caster that goes by `dx, dy` a step, until the time 1."""
    now, start_x, start_y = start
    search, travel = local(SEARCH), length(dx, dy)
    flush = 0.0 if caster.is_exact else FLUSH * caster.extent
    first = Touch(NOBODY, NOBODY, 1 - now, 0.0, 0.0)
    first_number = NOBODY  # the shape that led to it, which may be another if that one's edge is internal
    best_rank = math.inf
    soonest = 1 - now
    for own in range(caster.first_own, caster.own_stop):
        # Search a little past the end, so that rounding does not decide on an arrival.
        shape = shifted(own_shape(bodies, caster, own, now), start_x, start_y)
        own_skin = _skin_of(caster, rounding_slop(shape, shape), dx, dy)
        end = 1 - now + (0.5 * own_skin / travel if travel > 0 else 0.0)
        start_search(caster, search, bounds(shape, own_skin, bodies.vertices), dx, dy, False)
        while next_shape(bodies, queries, caster, search, min(best_rank, end)):
            # Cast against this shape alone, in its own frame.
            number = search.shape
            other, target = mover_of(bodies, number), shape_at(bodies, number, now)
            x, y = dx - other.dx, dy - other.dy
            slop = rounding_slop(shape, target)
            skin = _skin_of(caster, slop, x, y)
            motion = Motion(x, y, slop, flush, skin)
            time, normal_x, normal_y = _time_of_impact(bodies, caster, shape, number, target, motion)

            # No hit ranks before the walk's arrival at its box, or the table's layout would pick the winner.
            rank = max(time, search.score)
            is_later = (time, uint64(number)) >= (first.amount, uint64(first_number))
            if rank > min(best_rank, end) or (rank == best_rank and is_later):
                continue

            # Its neighbours tell whether that was a true surface.
            arrived = Pose(now, start_x + time * x, start_y + time * y, skin, flush + 4 * slop)
            hit = true_hit(
                bodies, queries, caster, arrived, Touch(number, own, time, normal_x, normal_y), x, y
            )
            if hit.shape < 0:
                continue

            # Of a corner's two sides, met at once, the one that is met more squarely goes first.
            if bodies.static[body_of(bodies, number)]:
                speed = length(x, y)
                rank += _TIE * flush / speed * (1 + (hit.x * x + hit.y * y) / speed)
            soonest = min(soonest, time)
            if rank < best_rank or (rank == best_rank and not is_later):
                first, first_number = hit, number
                best_rank = rank
    return Touch(first.shape, first.own, now + soonest, first.x, first.y)


@inline
def cast_from(bodies: Bodies, caster: Record, x: float, y: float, dx: float, dy: float) -> Touch:
    """`cast_body` among bodies at rest, starting `x, y` from where the caster is."""
    return cast_body(bodies, bodies.solids, caster, (0.0, x, y), dx, dy)


@inline
def first_hit(bodies: Bodies, place: int, now: float, sunk: float, meets_dynamic: bool) -> Touch:
    """The first solid that blocks a mover from the time `now` on."""
    caster, row, mover = local(CASTER), int64(bodies.mover_rows[place]), bodies.movers[place]
    start_body(bodies, caster, row, mover.min_extent, own_filter(bodies, row))
    caster.sunk, caster.meets_dynamic = sunk, meets_dynamic
    return cast_body(bodies, bodies.solids, caster, (now, 0.0, 0.0), mover.dx, mover.dy)
