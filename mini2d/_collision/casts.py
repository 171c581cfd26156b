"""The shape cast, which finds what blocks one body among others that move in straight lines, and its way out
of the solids that it overlaps.

Sweeps, bullets and characters share them. Nothing here moves the body: an `x, y` is relative to where it is.
"""

import math
from typing import NamedTuple

from numba import int64, uint64

from mini2d._collision.bodies import Bodies, Queries, body_of
from mini2d._collision.cast_search import (
    NOBODY,
    SEARCH,
    Pose,
    Touch,
    is_static,
    mover_of,
    next_contact,
    next_shape,
    no_touch,
    own_shape,
    pose_at,
    shape_at,
    shapes_in,
    start_contacts,
    start_search,
    thickened,
    touch_of,
)
from mini2d._collision.character_contacts import is_borne
from mini2d._collision.internal_edges import Overlap, is_passed_seam, no_overlap, true_hit, way_out
from mini2d._collision.one_way import has_one_way, is_solid, passes
from mini2d._geometry.cast import cast_shape, rounding_slop
from mini2d._geometry.distance import contact_between
from mini2d._geometry.shapes import bounds, length, shifted
from mini2d._geometry.surfaces import FLUSH, gap_along
from mini2d._runtime.kernels import bare_kernel, inline
from mini2d._runtime.structs import local
from mini2d._runtime.types import BitMask, Record

Start = tuple[float, float, float]  # a time, and a shift from where the body is then

_TIE = 0.01  # of the tolerance for level surfaces: hits that are this near each other come at once
_ASKEW = 1e-15  # of a speed: more than rounding turns a move that runs along a surface
_HAIR = 1e-9  # an overlap under this share of a min extent is left alone
_MOST_CROSSED = 16  # solids along one axis, on the way out of a level
_AXES = (0.0, 1.0), (0.0, -1.0), (1.0, 0.0), (-1.0, 0.0)


class Hit(NamedTuple):
    time: float  # 1 if nothing is in the way
    touch: Touch


@inline
def _skin_of(cast: Record, slop: float, dx: float, dy: float) -> float:
    """Far more than rounding can move a body that goes by `dx, dy` a step. An exact cast has none."""
    return 0.0 if cast.is_exact else 64 * slop + 1e-11 * (abs(dx) + abs(dy))


@bare_kernel
def cast_body(bodies: Bodies, queries: Queries, cast: Record, start: Start, dx: float, dy: float) -> Hit:
    """The first true surface in the way of a body that goes by `dx, dy` a step, until the time 1."""
    now, start_x, start_y = start
    search, vertices, travel = local(SEARCH), bodies.vertices, length(dx, dy)
    flush = 0.0 if cast.is_exact else FLUSH * cast.extent
    first, best_rank = no_touch(), math.inf
    first_time = soonest = 1 - now
    first_number = NOBODY  # the shape that led to `first`, which is another if that one's edge is internal
    for own in range(cast.first_own, cast.own_stop):
        # Search a little past the end, so that rounding does not decide on an arrival.
        shape = shifted(own_shape(bodies, cast, own, now), start_x, start_y)
        own_skin = _skin_of(cast, rounding_slop(shape, shape), dx, dy)
        end = 1 - now + (0.5 * own_skin / travel if travel > 0 else 0.0)
        start_search(cast, search, bounds(shape, own_skin, vertices), dx, dy, False)
        while next_shape(bodies, queries, cast, search, min(best_rank, end)):
            # Cast against this shape alone, in its own frame.
            number = search.shape
            other, target = mover_of(bodies, number), shape_at(bodies, number, now)
            move_x, move_y = dx - other.dx, dy - other.dy
            slop = rounding_slop(shape, target)
            skin = _skin_of(cast, slop, move_x, move_y)
            body = thickened(shape, cast.extent, skin)
            time, x, y = cast_shape(body, target, move_x, move_y, slop + flush + cast.sag, vertices)

            # A one-way body that it is already inside lets it go on.
            if time == 0 and has_one_way(bodies, cast, number):
                gap = contact_between(target, shape, vertices)[0]
                if gap < -flush - slop and passes(bodies, cast, Touch(number, own, x, y), gap, slop):
                    continue

            # A cast lets a body drift into a surface by a rounding error, for which a point has no room.
            elif time == math.inf and skin > cast.extent:
                gap, x, y = contact_between(target, shape, vertices)
                is_closing = x * move_x + y * move_y < -_ASKEW * length(move_x, move_y)
                if is_closing and 0 <= gap <= skin - cast.extent:
                    time = 0.0

            # No hit ranks before the walk's arrival at its box, or the table's layout would pick the winner.
            rank = max(time, search.score)
            is_later = (time, uint64(number)) >= (first_time, uint64(first_number))
            if rank > min(best_rank, end) or (rank == best_rank and is_later):
                continue

            # Its neighbours tell whether that was a true surface.
            arrived = Pose(now, start_x + time * move_x, start_y + time * move_y, skin, flush + 4 * slop)
            hit = true_hit(bodies, queries, cast, arrived, Touch(number, own, x, y), move_x, move_y)
            if hit.shape < 0:
                continue

            # Of a corner's two sides, met at once, the one that is met more squarely goes first.
            if is_static(bodies, number):
                speed = length(move_x, move_y)
                rank += _TIE * flush / speed * (1 + (hit.x * move_x + hit.y * move_y) / speed)
            soonest = min(soonest, time)
            if rank < best_rank or (rank == best_rank and not is_later):
                first, first_time, first_number = hit, time, number
                best_rank = rank
    return Hit(now + soonest, first)


@inline
def cast_from(bodies: Bodies, cast: Record, x: float, y: float, dx: float, dy: float) -> Hit:
    """`cast_body` among bodies at rest, starting from `x, y`."""
    return cast_body(bodies, bodies.solids, cast, (0.0, x, y), dx, dy)


@inline
def _hair(bodies: Bodies, cast: Record, pose: Pose, touch: Touch) -> float:
    return _HAIR * cast.extent + rounding_slop(*shapes_in(bodies, cast, pose, touch))


@inline
def _note_touch(bodies: Bodies, cast: Record, touch: Touch) -> None:
    normal = cast.touched_normal
    if cast.touched == NOBODY:
        cast.touches_one_plane, cast.touched = True, touch.shape
        normal[0], normal[1] = touch.x, touch.y
    else:
        are_static = is_static(bodies, touch.shape) & is_static(bodies, cast.touched)
        cast.touches_one_plane &= are_static & (normal[0] == touch.x) & (normal[1] == touch.y)
        cast.touched = min(cast.touched, touch.shape)


@inline
def _is_passing(
    bodies: Bodies, cast: Record, pose: Pose, overlap: Overlap, hair: float, clear_of: BitMask
) -> bool:
    """Whether a body is on its way through a one-way body that it overlaps, and so is not pushed out."""
    depth, touch = overlap
    row = body_of(bodies, touch.shape)
    if bodies.layer[row] & clear_of:
        return not is_solid(bodies, cast, touch)
    speed = bodies.velocity[row, 0] * touch.x + bodies.velocity[row, 1] * touch.y
    risen = hair + (0.0 if bodies.static[row] else bodies.last_dt * max(speed, 0.0))
    if passes(bodies, cast, touch, -depth, risen):
        return True
    near = pose_at(pose.x, pose.y, FLUSH * cast.extent + risen)
    return is_passed_seam(bodies, bodies.solids, cast, near, touch, depth)


@bare_kernel
def deepest_overlap(bodies: Bodies, cast: Record, x: float, y: float, clear_of: BitMask) -> Overlap:
    """The deepest overlap that moves a body, if any. It also notes in the cast what the body touches.

    The body was outside the one-way bodies on the layers `clear_of`, so any that it is in now has come to it.
    """
    search, pose, found = local(SEARCH), pose_at(x, y, 0.0), no_overlap()
    cast.is_outside = True
    cast.touches_one_plane, cast.touched = False, NOBODY
    start_contacts(cast, search)
    while next_contact(bodies, bodies.solids, cast, pose, search):
        depth, touch = overlap = Overlap(-search.gap, touch_of(search))
        _note_touch(bodies, cast, touch)

        # Pass over overlaps that are less deep, and those that come from rounding.
        if depth < found.depth or (depth == found.depth and touch.shape >= found.touch.shape):
            continue
        hair = _hair(bodies, cast, pose, touch) if depth > _HAIR * cast.extent else math.inf
        if depth <= hair:
            continue
        cast.is_outside = False

        # A body of infinite mass gives way to no lighter one, unless it stands on that.
        row = body_of(bodies, touch.shape)
        is_lighter = not bodies.static[row] and bodies.mass[row] < bodies.mass[cast.row] == math.inf
        if is_lighter and not is_borne(bodies, cast.row, touch.x, touch.y):
            continue
        may_pass = has_one_way(bodies, cast, touch.shape)
        if not (may_pass and _is_passing(bodies, cast, pose, overlap, hair, clear_of)):
            found = overlap
    if found.touch.shape < 0:
        return found
    return way_out(bodies, bodies.solids, cast, pose_at(x, y, FLUSH * cast.extent), found)


@bare_kernel
def nearest_free_spot(bodies: Bodies, cast: Record) -> Overlap:
    """The way to the nearest free spot along an axis, as an overlap with the last solid on that way.

    Its depth is inf if there is none within a few solids.
    """
    best = Overlap(math.inf, no_touch())
    for x, y in _AXES:
        # Go past one solid after another, until the body is free.
        distance, last = 0.0, NOBODY
        for _solid in range(_MOST_CROSSED):
            depth, solid = deepest_overlap(bodies, cast, distance * x, distance * y, uint64(0))
            if depth <= FLUSH * cast.extent:
                # A slanted solid may have ended well before its furthest corner.
                back = cast_from(bodies, cast, distance * x, distance * y, -distance * x, -distance * y)
                distance *= 1 - back.time if back.touch.shape >= 0 else 1.0
                if distance < best.depth:
                    best = Overlap(distance, Touch(last, NOBODY, x, y))
                break
            target, body = shapes_in(bodies, cast, pose_at(0.0, 0.0, 0.0), solid)
            distance, last = -gap_along(target, body, x, y, bodies.vertices), solid.shape
    cast.is_outside = False
    return best


@bare_kernel
def layers_entered(bodies: Bodies, cast: Record) -> int:
    """The layers of the one-way bodies that a body overlaps."""
    search, pose, layers = local(SEARCH), pose_at(0.0, 0.0, 0.0), uint64(0)
    start_contacts(cast, search)
    while next_contact(bodies, bodies.solids, cast, pose, search):
        overlaps = -search.gap > FLUSH * cast.extent + _hair(bodies, cast, pose, touch_of(search))
        if overlaps and has_one_way(bodies, cast, search.shape):
            layers |= bodies.layer[body_of(bodies, search.shape)]
    return int64(layers)
