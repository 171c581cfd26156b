"""Moves one character: its ride, its way out of overlaps, its slide, and the bodies that it pushes."""

import math

from numba import int64, uint64

from mini2d._collision.bodies import Bodies, body_of, faces_seam, place_of, shape_of
from mini2d._collision.footing import (
    SHEER,
    along,
    cast_from,
    deepest,
    dig_out,
    floor_below,
    is_step,
    layers_entered,
    lift_of,
    step_over,
)
from mini2d._collision.nearby import NOBODY
from mini2d._geometry.cast import PARALLEL
from mini2d._geometry.minkowski import length
from mini2d._geometry.surfaces import FLUSH
from mini2d._motion.walkers import (
    Crowd,
    add_mover,
    advance,
    feet_of,
    forget_surfaces,
    get_pair,
    look_around,
    meet,
    set_out,
    set_pair,
    stand,
    start_walker,
)
from mini2d._runtime.compile import bare_kernel, inline, rare
from mini2d._runtime.types import BitMask, Record

MOST_IN_A_ROW = 64  # of pushed bodies
_MOST_SHOVES = 512  # by one character in one call
_MOST_TURNS = 64
_MOST_OVERLAPS = 8
_BURIED = 0.5  # the share of a min extent past which an overlap is more than a tight fit


@inline
def _may_shove(bodies: Bodies, crowd: Crowd, depth: int, row: int) -> bool:
    walkers, mass = crowd.walkers, bodies.mass[row]
    if bodies.static[row] or mass == math.inf or mass > bodies.mass[walkers[0].caster.row]:
        return False
    for earlier in range(depth):
        if walkers[earlier].caster.row == row:
            return False
    return row != walkers[depth].pushed and depth < MOST_IN_A_ROW and crowd.shoves < _MOST_SHOVES


@inline
def _on_floor(crowd: Crowd, walker: Record, x: float, y: float) -> tuple[float, float]:
    """The stride along a floor. That bears the weight, so nothing slips."""
    dx, dy = along(walker.stride[0], walker.stride[1], x, y)
    if crowd.constant_speed and (dx != 0 or dy != 0):
        scale = length(walker.stride[0], walker.stride[1]) / length(dx, dy)
        return scale * dx, scale * dy
    return dx, dy


@inline
def _spend(walker: Record, share: float) -> None:
    for axis in range(2):
        walker.move[axis] *= 1 - share
        walker.arrival[axis] *= 1 - share
        walker.stride[axis] *= 1 - share


@rare
@bare_kernel
def _climb(bodies: Bodies, crowd: Crowd, walker: Record) -> bool:
    """Take the stride onto a step, as far as it goes."""
    dx, dy = get_pair(walker.stride)
    landing, x, y = step_over(bodies, walker.caster, feet_of(crowd, walker), dx, dy)
    if landing.amount == 0:
        return False
    advance(bodies, crowd, walker, x, y)
    if landing.shape >= 0:
        meet(bodies, crowd, walker, landing, True)
    set_pair(walker.move, dx, dy)
    set_pair(walker.arrival, dx, dy)
    set_pair(walker.last, 0.0, 0.0)
    _spend(walker, landing.amount)
    return True


@bare_kernel
def _slide(bodies: Bodies, crowd: Crowd, depth: int) -> bool:
    """Move a walker as far as surfaces allow. It returns True if a body in its way must be pushed first."""
    walker = crowd.walkers[depth]
    caster, feet = walker.caster, feet_of(crowd, walker)
    while walker.turns < _MOST_TURNS and (walker.move[0] != 0 or walker.move[1] != 0):
        (dx, dy), walker.turns = get_pair(walker.move), walker.turns + 1
        hit = cast_from(bodies, caster, 0.0, 0.0, dx, dy)
        advance(bodies, crowd, walker, hit.amount * dx, hit.amount * dy)
        if hit.shape < 0:
            break
        (_, _, time, x, y), caster.skipped = hit, NOBODY  # a ride that is bent may lead into its floor
        has_moved, lift = time * length(dx, dy) > FLUSH * caster.extent, lift_of(feet, x, y)
        _spend(walker, time)
        dx, dy = get_pair(walker.move)
        if has_moved:
            set_pair(walker.arrival, dx, dy)
        if time < 1 and dx * x + dy * y >= -PARALLEL * length(dx, dy):  # a point has drifted
            set_pair(walker.move, *along(dx, dy, x, y))
            continue

        is_felt = True
        is_floor, is_ahead = lift >= feet.flat, walker.stride[0] * x + walker.stride[1] * y < 0
        is_wall, row = abs(lift) < feet.flat, int64(body_of(bodies, hit.shape))
        is_load = lift <= -feet.flat and (depth > 0 or walker.has_feet)  # which a slope makes it lift
        if walker.may_push and (is_load or (is_wall and is_ahead)) and _may_shove(bodies, crowd, depth, row):
            walker.pushed, walker.has_given_way = row, True
            meet(bodies, crowd, walker, hit, False)
            return True
        if is_wall:
            may_step = feet.step_height > 0 and walker.has_feet and (walker.is_grounded or lift > SHEER)
            if may_step and is_step(bodies, caster, feet, hit, 0.0, 0.0):
                if is_ahead and _climb(bodies, crowd, walker):
                    continue
                is_floor = lift > SHEER
                is_felt = is_floor or length(walker.stride[0], walker.stride[1]) > 2 * FLUSH * caster.extent
        earlier, (earlier_x, earlier_y) = walker.hit, get_pair(walker.normal)
        if is_felt:  # a step that its stride only just reaches is no wall
            meet(bodies, crowd, walker, hit, is_floor)

        # It bends the move that it arrived with, so the order in which it meets a corner's sides is all one.
        dx, dy = along(walker.arrival[0], walker.arrival[1], x, y)
        if is_floor and (walker.is_falling or (walker.has_feet and crowd.constant_speed)):
            dx, dy = _on_floor(crowd, walker, x, y)
        elif walker.is_falling and lift_of(feet, dx, dy) > 0:  # too steep to walk up
            drop = min(lift_of(feet, walker.arrival[0], walker.arrival[1]), 0.0)
            dx, dy = along(drop * feet.up_x, drop * feet.up_y, x, y)
        if not has_moved and dx * walker.last[0] + dy * walker.last[1] < -PARALLEL * length(dx, dy):
            if is_floor and earlier >= 0:  # it is in a corner, and the floor is not what stopped it
                walker.hit = earlier
                set_pair(walker.normal, earlier_x, earlier_y)
            break
        set_pair(walker.move, dx, dy)
        set_pair(walker.last, x, y)
    return False


@rare
@bare_kernel
def _shove(bodies: Bodies, crowd: Crowd, depth: int) -> None:
    """Start the body that a walker pushes: along the ground, or straight away if it is on top or seen so."""
    pusher, walker = crowd.walkers[depth], crowd.walkers[depth + 1]
    (dx, dy), (up_x, up_y), row = get_pair(pusher.stride), get_pair(pusher.up), pusher.pushed
    is_load = lift_of(feet_of(crowd, pusher), pusher.normal[0], pusher.normal[1]) <= -crowd.flat
    if is_load or (up_x == 0 and up_y == 0):
        closing = pusher.move[0] * pusher.normal[0] + pusher.move[1] * pusher.normal[1]
        dx, dy = closing * pusher.normal[0], closing * pusher.normal[1]
    if place_of(bodies, row) == uint64(bodies.mover_count):
        add_mover(bodies, row)
    place = int64(place_of(bodies, row))
    strayed = length(bodies.movers[place].offset_x, bodies.movers[place].offset_y)
    start_walker(bodies, walker, place, up_x, up_y, strayed + 1.1 * length(dx, dy))
    set_out(walker, dx, dy)
    walker.has_feet, walker.is_falling, walker.may_push = not is_load, not is_load, True
    crowd.shoves += 1


@inline
def _walk(bodies: Bodies, crowd: Crowd) -> None:
    """Slide the character. A walker that meets a body to push waits until that has had its own slide."""
    depth, crowd.shoves = int64(0), 0
    while depth >= 0:
        if _slide(bodies, crowd, depth):
            _shove(bodies, crowd, depth)
            depth += 1
            continue
        depth -= 1
        if depth >= 0:
            pusher, pushed = crowd.walkers[depth], crowd.walkers[depth + 1]
            pusher.has_given_way = not pushed.on_wall
            pusher.caster.work += pushed.caster.work
            look_around(bodies, pusher, pusher.listed_reach)


@inline
def _leave_overlaps(bodies: Bodies, crowd: Crowd, wish_x: float, wish_y: float, clear_of: int) -> None:
    walker = crowd.walkers[0]
    caster, mover = walker.caster, bodies.movers[walker.place]
    for _overlap in range(_MOST_OVERLAPS):
        solid = deepest(bodies, caster, 0.0, 0.0, clear_of)
        shape, _, depth, x, y = solid
        if shape < 0:
            return
        is_deep = bodies.static[body_of(bodies, shape)] and depth > _BURIED * caster.extent
        if is_deep and (
            faces_seam(bodies, shape_of(bodies, shape), x, y)
            or cast_from(bodies, caster, 0.0, 0.0, depth * x, depth * y).shape >= 0
        ):
            spot = dig_out(bodies, caster)
            if spot.shape >= 0:
                advance(bodies, crowd, walker, spot.amount * spot.x, spot.amount * spot.y)
                meet(bodies, crowd, walker, spot, False)
            return
        start_x, start_y = mover.offset_x, mover.offset_y
        set_out(walker, depth * x, depth * y)
        _slide(bodies, crowd, 0)
        if wish_x * x + wish_y * y <= 0:
            meet(bodies, crowd, walker, solid, False)
        if (mover.offset_x - start_x) * x + (mover.offset_y - start_y) * y <= FLUSH * depth:
            return  # it is hemmed in


@bare_kernel
def move_character(
    bodies: Bodies,
    crowd: Crowd,
    wish: tuple[float, float],
    floor: int,
    carry: tuple[float, float],
    clear_of: BitMask,
) -> int:
    """Move the first walker, which stood on the row `floor`. Returns the layers that it is now `clear_of`."""
    walker, (dx, dy) = crowd.walkers[0], wish
    caster, walker.step_height = walker.caster, crowd.step_height
    if carry[0] != 0 or carry[1] != 0:
        caster.skipped = floor
        set_out(walker, carry[0], carry[1])
        _slide(bodies, crowd, 0)
        forget_surfaces(walker)
        caster.skipped = NOBODY
    _leave_overlaps(bodies, crowd, dx, dy, clear_of)

    feet, slack = feet_of(crowd, walker), max(FLUSH * caster.extent, 1e-9 * length(dx, dy))
    lift = lift_of(feet, dx, dy)
    set_out(walker, dx, dy)
    set_pair(walker.stride, dx - lift * feet.up_x, dy - lift * feet.up_y)
    walker.has_feet = lift <= 0 and (feet.up_x != 0 or feet.up_y != 0)
    walker.is_falling, walker.is_grounded, walker.may_push = (
        lift < 0,
        walker.on_floor or floor >= 0,
        crowd.push,
    )
    if walker.has_feet and (crowd.constant_speed or (crowd.step_height > 0 and not walker.is_grounded)):
        ground = floor_below(bodies, caster, feet, 0.0, slack)
        walker.is_grounded |= ground.shape >= 0
        if ground.shape >= 0 and crowd.constant_speed:  # or it would stride out level over a slope going down
            set_pair(walker.move, *_on_floor(crowd, walker, ground.x, ground.y))
            if walker.is_falling:
                meet(bodies, crowd, walker, ground, True)
    if walker.move[0] == 0 and walker.move[1] == 0:
        advance(bodies, crowd, walker, 0.0, 0.0)  # for the triggers that it stands in
    _walk(bodies, crowd)

    snap = crowd.snap if walker.is_grounded else 0.0
    if walker.has_feet and (snap > 0 or not walker.on_floor):
        ground = floor_below(bodies, caster, feet, snap, slack)
        if ground.shape >= 0:
            stand(bodies, walker, ground)
            if snap > 0:
                advance(bodies, crowd, walker, -ground.amount * feet.up_x, -ground.amount * feet.up_y)
    mover, mask = bodies.movers[walker.place], bodies.mask[caster.row]
    is_listed = max(abs(mover.offset_x), abs(mover.offset_y)) < walker.listed_reach
    return mask if is_listed and caster.one_ways == 0 else mask & ~uint64(layers_entered(bodies, caster))
