"""The kernel of `move_and_slide`. Characters move one after another, so none ends up inside another."""

import math
from typing import NamedTuple

from numba import int64

from mini2d._collision.bodies import Bodies, body_of, faces_seam, is_compound, place_of, shape_of
from mini2d._collision.casts import (
    ADRIFT,
    NOBODY,
    Cast,
    Touch,
    deepest,
    first_hit,
    no_touch,
    shape_at,
    true_surface,
)
from mini2d._collision.layers import update_body
from mini2d._geometry.minkowski import length
from mini2d._geometry.surfaces import FLUSH, Line, gap_along
from mini2d._motion.workspace import Workspace
from mini2d._runtime.compile import bare_kernel, inline, part, pasted
from mini2d._runtime.types import Record

_MOST_SLIDES = 24
_MOST_PUSHES = 8
_BURIED = 0.5  # the share of a min extent past which an overlap is more than a tight fit
_AXES = (0.0, 1.0), (0.0, -1.0), (1.0, 0.0), (-1.0, 0.0)
_PARALLEL = 1e-12
_ROUNDING = 1e-9  # an overlap under this share of a min extent is left alone


class Rules(NamedTuple):
    flat: float  # the cosine of the steepest floor
    snap: float


@inline
def _lift(character: Record, x: float, y: float) -> float:
    return character.up[0] * x + character.up[1] * y


@inline
def _along(dx: float, dy: float, x: float, y: float) -> tuple[float, float]:
    """The part of a move that runs along a surface with the normal `x, y`."""
    run = dy * x - dx * y
    return -run * y, run * x


@inline
def _cast_of(character: Record, dx: float, dy: float, footing: Line, skipped: int) -> Cast:
    return Cast(character.row, 0.0, dx, dy, footing, int64(skipped), True)


@inline
def _deepest(bodies: Bodies, character: Record) -> Touch:
    return deepest(bodies, _cast_of(character, 0.0, 0.0, ADRIFT, NOBODY), no_touch(), bodies.last_dt)


@part
def _meet(character: Record, rules: Rules, row: int, x: float, y: float) -> None:
    lift = _lift(character, x, y)
    character.hit, character.normal[0], character.normal[1] = row, x + 0.0, y + 0.0
    if lift >= rules.flat:
        character.on_floor, character.floor = True, row
    elif lift <= -rules.flat:
        character.on_ceiling = True
    else:
        character.on_wall = True


@bare_kernel
def _slide(bodies: Bodies, character: Record, rules: Rules, dx: float, dy: float, pusher: int) -> None:
    """Move as far as surfaces allow. With no `pusher` the move is the character's own, and it has feet."""
    mover = bodies.movers[place_of(bodies, character.row)]
    footing, last_x, last_y = ADRIFT, 0.0, 0.0
    lift = _lift(character, dx, dy)
    is_falling, stride_x, stride_y = (
        pusher < 0 and lift < 0,
        dx - lift * character.up[0],
        dy - lift * character.up[1],
    )
    for _turn in range(_MOST_SLIDES):
        if dx == 0 and dy == 0:
            return
        cast = _cast_of(character, dx, dy, footing, pusher)
        hit = first_hit(bodies, cast)
        time = hit.amount
        mover.offset_x, mover.offset_y = mover.offset_x + time * dx, mover.offset_y + time * dy
        if hit.shape < 0:
            return
        shape, _, depth, x, y = true_surface(bodies, cast, hit)
        row, footing = int64(body_of(bodies, shape)), (max(footing[0], depth), x, y)
        has_moved = time * length(dx, dy) > FLUSH * mover.min_extent
        dx, dy, stride_x, stride_y = (
            (1 - time) * dx,
            (1 - time) * dy,
            (1 - time) * stride_x,
            (1 - time) * stride_y,
        )
        if time < 1 and dx * x + dy * y >= -_PARALLEL * length(dx, dy):
            if dx * x + dy * y < 0:
                dx, dy = _along(dx, dy, x, y)
            continue
        _meet(character, rules, row, x, y)
        drop = min(_lift(character, dx, dy), 0.0)
        if is_falling and _lift(character, x, y) >= rules.flat:  # a floor bears the weight, so nothing slips
            dx, dy = _along(stride_x, stride_y, x, y)
        else:
            dx, dy = _along(dx, dy, x, y)
            if is_falling and _lift(character, dx, dy) > 0:  # too steep to walk up
                dx, dy = _along(drop * character.up[0], drop * character.up[1], x, y)
        if not has_moved and dx * last_x + dy * last_y < -_PARALLEL * length(dx, dy):
            return  # in a corner
        last_x, last_y = x, y


@pasted
def _dig_out(bodies: Bodies, character: Record, rules: Rules) -> None:
    """Go to the nearest free spot straight along an axis, if there is one within a few solids."""
    mover = bodies.movers[place_of(bodies, character.row)]
    start_x, start_y, best = mover.offset_x, mover.offset_y, (math.inf, NOBODY, 0.0, 0.0)
    for x, y in _AXES:
        distance, last = 0.0, NOBODY
        for _solid in range(2 * _MOST_PUSHES):
            mover.offset_x, mover.offset_y = start_x + distance * x, start_y + distance * y
            solid = _deepest(bodies, character)
            if solid.amount <= FLUSH * mover.min_extent:
                best = (distance, last, x, y) if distance < best[0] else best
                break
            gap = gap_along(
                shape_at(bodies, solid.shape, 0.0), shape_at(bodies, solid.own, 0.0), x, y, bodies.vertices
            )
            distance, last = distance - gap, int64(body_of(bodies, solid.shape))
    distance, last, x, y = best
    mover.offset_x, mover.offset_y = start_x, start_y
    if last >= 0:
        mover.offset_x, mover.offset_y = start_x + distance * x, start_y + distance * y
        _meet(character, rules, last, x, y)


@pasted
def _leave_overlaps(bodies: Bodies, character: Record, rules: Rules) -> None:
    """The deepest overlap goes first, and that is the inside of a seam only for a body that is buried."""
    mover = bodies.movers[place_of(bodies, character.row)]
    for _push in range(_MOST_PUSHES):
        shape, _, depth, x, y = _deepest(bodies, character)
        if depth <= _ROUNDING * mover.min_extent:
            return
        row = int64(body_of(bodies, shape))
        if bodies.static[row] and depth > _BURIED * mover.min_extent:
            # The way out of one piece of a compound may lead into another.
            is_blocked = is_compound(bodies, row) and faces_seam(bodies, shape_of(bodies, shape), x, y)
            if (
                is_blocked
                or first_hit(bodies, _cast_of(character, depth * x, depth * y, ADRIFT, row)).shape >= 0
            ):
                _dig_out(bodies, character, rules)
                return
        _slide(bodies, character, rules, depth * x, depth * y, row)
        if character.wish[0] * x + character.wish[1] * y <= 0:
            _meet(character, rules, row, x, y)


@pasted
def _find_floor(bodies: Bodies, character: Record, rules: Rules, snap: float) -> None:
    """Stand on a floor that is underfoot, or step down to one within `snap`."""
    mover = bodies.movers[place_of(bodies, character.row)]
    reach = snap + max(FLUSH * mover.min_extent, _ROUNDING * length(character.wish[0], character.wish[1]))
    dx, dy = -reach * character.up[0], -reach * character.up[1]
    cast = _cast_of(character, dx, dy, ADRIFT, NOBODY)
    hit = first_hit(bodies, cast)
    time = hit.amount
    if hit.shape >= 0 and _lift(character, hit.x, hit.y) < rules.flat:
        start_x, start_y = mover.offset_x, mover.offset_y
        mover.offset_x, mover.offset_y = start_x + time * dx, start_y + time * dy
        hit = true_surface(bodies, cast, hit)
        mover.offset_x, mover.offset_y = start_x, start_y
    if hit.shape >= 0 and _lift(character, hit.x, hit.y) >= rules.flat:
        character.on_floor, character.floor = True, body_of(bodies, hit.shape)
        if snap > 0:
            mover.offset_x += time * dx
            mover.offset_y += time * dy


@bare_kernel
def slide_characters(
    bodies: Bodies, work: Workspace, start: int, stop: int, flat: float, snap: float
) -> None:
    """Add each character's move to its mover's offset, and fill in what came of it."""
    rules = Rules(flat, snap)
    for place in range(start, stop):
        character, mover = work.characters[place], bodies.movers[place]
        stood_on = character.floor
        if stood_on >= 0 and (character.carry[0] != 0 or character.carry[1] != 0):
            _slide(bodies, character, rules, character.carry[0], character.carry[1], stood_on)
        character.floor, character.hit = -1, -1
        character.on_floor = character.on_wall = character.on_ceiling = False
        character.normal[0] = character.normal[1] = 0.0
        _leave_overlaps(bodies, character, rules)
        _slide(bodies, character, rules, character.wish[0], character.wish[1], NOBODY)
        reach = snap if stood_on >= 0 or character.on_floor else 0.0
        if _lift(character, character.wish[0], character.wish[1]) <= 0 and (
            reach > 0 or not character.on_floor
        ):
            _find_floor(bodies, character, rules, reach)
        strayed = max(abs(mover.offset_x), abs(mover.offset_y))
        if strayed > mover.padding:  # or those who come after would not find it
            mover.padding = strayed * (1 + 1e-9)
            update_body(bodies, character.row)
