"""The kernel of `move_and_slide`. Characters move one after another, so none ends up inside another."""

import math
from typing import NamedTuple

import numpy as np
from numba import uint64

from mini2d._arrays import Floats, Ints
from mini2d._narrow.minkowski import length
from mini2d._narrow.shape import POOL, Shapes, shape_of
from mini2d._runtime.compile import bare_kernel, inline, pasted, step
from mini2d._world.motion.casting import (
    ADRIFT,
    EVERYTHING,
    NOBODY,
    Parts,
    Scene,
    deepest,
    first_hit,
    shape_at,
    true_surface,
)
from mini2d._world.motion.movers import Record, Records, place_of
from mini2d._world.motion.surfaces import FLUSH, gap_along, girth_of

# What one character is to do, and then what came of it.
WALK = np.dtype(
    [
        ("row", "i8"),
        ("floor", "i8"),  # the row that it stands on, or -1: before the call, and then after it
        ("hit", "i8"),
        ("wish", "f8", 2),
        ("up", "f8", 2),
        ("carry", "f8", 2),  # how far its floor has gone since the last call
        ("normal", "f8", 2),
        ("strayed", "f8"),  # the furthest from its start that it went or looked, along either axis
        ("on_floor", "?"),
        ("on_wall", "?"),
        ("on_ceiling", "?"),
    ],
    align=True,
)

_MOST_SLIDES = 24
_MOST_PUSHES = 8
_BURIED = 0.5  # the share of a girth past which an overlap is more than a tight fit
_AXES = (0.0, 1.0), (0.0, -1.0), (1.0, 0.0), (-1.0, 0.0)
_PARALLEL = 1e-12
_ROUNDING = 1e-9  # an overlap under this share of a girth is left alone


class Rules(NamedTuple):
    flat: float  # the cosine of the steepest floor
    snap: float
    lag: float  # the length of the last step


@inline
def _lift(walk: Record, x: float, y: float) -> float:
    return walk.up[0] * x + walk.up[1] * y


@inline
def _along(dx: float, dy: float, x: float, y: float) -> tuple[float, float]:
    """The part of a move that runs along a surface with the normal `x, y`."""
    run = dy * x - dx * y
    return -run * y, run * x


@inline
def _put(walk: Record, mover: Record, x: float, y: float) -> None:
    mover.offset_x, mover.offset_y = x, y
    walk.strayed = max(walk.strayed, abs(x), abs(y))


@step
def _meet(walk: Record, rules: Rules, row: int, x: float, y: float) -> None:
    lift = _lift(walk, x, y)
    walk.hit, walk.normal[0], walk.normal[1] = row, x + 0.0, y + 0.0
    if lift >= rules.flat:
        walk.on_floor, walk.floor = True, row
    elif lift <= -rules.flat:
        walk.on_ceiling = True
    else:
        walk.on_wall = True


@step
def _slide(scene: Scene, walk: Record, rules: Rules, dx: float, dy: float, pusher: int) -> None:
    """Move as far as surfaces allow. With no `pusher` the move is the character's own, and it has feet."""
    own, mover = walk.row, scene.movers[scene.places[walk.row]]
    footing, last_x, last_y = ADRIFT, 0.0, 0.0
    lift = _lift(walk, dx, dy)
    is_falling, stride_x, stride_y = pusher < 0 and lift < 0, dx - lift * walk.up[0], dy - lift * walk.up[1]
    for _ in range(_MOST_SLIDES):
        if dx == 0 and dy == 0:
            return
        row, time, x, y = first_hit(scene, own, 0.0, dx, dy, footing, pusher, EVERYTHING)
        _put(walk, mover, mover.offset_x + time * dx, mover.offset_y + time * dy)
        if row < 0:
            return
        row, depth, x, y = true_surface(deepest(scene, own, 0.0, dx, dy, row, 0.0), row, x, y)
        footing = max(footing[0], depth), x, y
        has_moved = time * length(dx, dy) > FLUSH * mover.girth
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
        _meet(walk, rules, row, x, y)
        drop = min(_lift(walk, dx, dy), 0.0)
        if is_falling and _lift(walk, x, y) >= rules.flat:  # a floor bears the weight, so nothing slips
            dx, dy = _along(stride_x, stride_y, x, y)
        else:
            dx, dy = _along(dx, dy, x, y)
            if is_falling and _lift(walk, dx, dy) > 0:  # too steep to walk up
                dx, dy = _along(drop * walk.up[0], drop * walk.up[1], x, y)
        if not has_moved and dx * last_x + dy * last_y < -_PARALLEL * length(dx, dy):
            return  # in a corner
        last_x, last_y = x, y


@pasted
def _dig_out(scene: Scene, walk: Record, rules: Rules) -> None:
    """Go to the nearest free spot straight along an axis, if there is one within a few solids."""
    shapes, mover = scene.shapes, scene.movers[scene.places[walk.row]]
    start_x, start_y, best = mover.offset_x, mover.offset_y, (math.inf, NOBODY, 0.0, 0.0)
    for x, y in _AXES:
        distance, last = 0.0, NOBODY
        for _solid in range(2 * _MOST_PUSHES):
            _put(walk, mover, start_x + distance * x, start_y + distance * y)
            row, depth, _, _ = deepest(scene, walk.row, 0.0, 0.0, 0.0, NOBODY, rules.lag)
            if depth <= FLUSH * mover.girth:
                best = (distance, last, x, y) if distance < best[0] else best
                break
            solid = shape_at(shapes, scene.movers[place_of(scene.places, scene.static, row)], row, 0.0)
            gap = gap_along(solid, shape_at(shapes, mover, walk.row, 0.0), x, y, shapes[POOL])
            distance, last = distance - gap, row
    distance, last, x, y = best
    mover.offset_x, mover.offset_y = start_x, start_y
    if last >= 0:
        mover.offset_x, mover.offset_y = start_x + distance * x, start_y + distance * y
        _meet(walk, rules, last, x, y)


@pasted
def _leave_overlaps(scene: Scene, walk: Record, rules: Rules) -> None:
    """The deepest overlap goes first, and that is the inside of a seam only for a body that is buried."""
    mover = scene.movers[scene.places[walk.row]]
    for _ in range(_MOST_PUSHES):
        row, depth, x, y = deepest(scene, walk.row, 0.0, 0.0, 0.0, NOBODY, rules.lag)
        if depth <= _ROUNDING * mover.girth:
            return
        if scene.static[row] and depth > _BURIED * mover.girth:
            blocker = first_hit(scene, walk.row, 0.0, depth * x, depth * y, ADRIFT, row, EVERYTHING)[0]
            if blocker >= 0:
                _dig_out(scene, walk, rules)
                return
        _slide(scene, walk, rules, depth * x, depth * y, row)
        if walk.wish[0] * x + walk.wish[1] * y <= 0:
            _meet(walk, rules, row, x, y)


@pasted
def _find_floor(scene: Scene, walk: Record, rules: Rules, snap: float) -> None:
    """Stand on a floor that is underfoot, or step down to one within `snap`."""
    mover = scene.movers[scene.places[walk.row]]
    reach = snap + max(FLUSH * mover.girth, _ROUNDING * length(walk.wish[0], walk.wish[1]))
    dx, dy = -reach * walk.up[0], -reach * walk.up[1]
    row, time, x, y = first_hit(scene, walk.row, 0.0, dx, dy, ADRIFT, NOBODY, EVERYTHING)
    if row >= 0 and _lift(walk, x, y) < rules.flat:
        start_x, start_y = mover.offset_x, mover.offset_y
        mover.offset_x, mover.offset_y = start_x + time * dx, start_y + time * dy
        row, _, x, y = true_surface(deepest(scene, walk.row, 0.0, dx, dy, row, 0.0), row, x, y)
        mover.offset_x, mover.offset_y = start_x, start_y
    if row >= 0 and _lift(walk, x, y) >= rules.flat:
        walk.on_floor, walk.floor = True, row
        if snap > 0:
            mover.offset_x += time * dx
            mover.offset_y += time * dy


@bare_kernel
def measure_girths(shapes: Shapes, rows: Ints, girths: Floats) -> None:
    for index in range(len(rows)):
        girths[index] = girth_of(shape_of(shapes, uint64(rows[index])), shapes[POOL])


@bare_kernel
def slide_characters(parts: Parts, walks: Records, flat: float, snap: float, lag: float) -> None:
    """Add each character's move to its offset, and fill in the rest of its walk."""
    scene, rules = Scene(*parts), Rules(flat, snap, lag)
    for index in range(len(walks)):
        walk = walks[index]
        stood_on = walk.floor
        if stood_on >= 0 and (walk.carry[0] != 0 or walk.carry[1] != 0):
            _slide(scene, walk, rules, walk.carry[0], walk.carry[1], stood_on)
        walk.floor, walk.hit = -1, -1
        walk.on_floor = walk.on_wall = walk.on_ceiling = False
        walk.normal[0] = walk.normal[1] = 0.0
        _leave_overlaps(scene, walk, rules)
        _slide(scene, walk, rules, walk.wish[0], walk.wish[1], NOBODY)
        reach = snap if stood_on >= 0 or walk.on_floor else 0.0
        if _lift(walk, walk.wish[0], walk.wish[1]) <= 0 and (reach > 0 or not walk.on_floor):
            _find_floor(scene, walk, rules, reach)
