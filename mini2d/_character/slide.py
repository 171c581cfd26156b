"""Collide and slide: moves a walker as far as it can go, along each surface that it meets."""

from numba import int64

from mini2d._character.ground import SHEER, along, is_step, lift_of, step_over
from mini2d._character.pushing import may_push, start_push
from mini2d._character.walker import (
    Batch,
    advance,
    feet_of,
    get_pair,
    list_nearby,
    meet,
    set_pair,
)
from mini2d._collision.bodies import Bodies, body_of
from mini2d._collision.casts import cast_from
from mini2d._collision.nearby import NOBODY
from mini2d._geometry.cast import PARALLEL
from mini2d._geometry.minkowski import length
from mini2d._geometry.surfaces import FLUSH
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.types import Record

_MOST_TURNS = 64


@inline
def stride_along_floor(batch: Batch, walker: Record, x: float, y: float) -> tuple[float, float]:
    """The stride along a floor. That bears the weight, so nothing slips."""
    dx, dy = along(walker.stride[0], walker.stride[1], x, y)
    if batch.constant_speed and (dx != 0 or dy != 0):
        scale = length(walker.stride[0], walker.stride[1]) / length(dx, dy)
        return scale * dx, scale * dy
    return dx, dy


@inline
def _spend(walker: Record, share: float) -> None:
    for axis in range(2):
        walker.move[axis] *= 1 - share
        walker.arrival[axis] *= 1 - share
        walker.stride[axis] *= 1 - share


@bare_kernel
def _climb(bodies: Bodies, batch: Batch, walker: Record) -> bool:
    """Take the stride onto a step, as far as it goes."""
    dx, dy = get_pair(walker.stride)
    landing, x, y = step_over(bodies, walker.caster, feet_of(batch, walker), dx, dy)
    if landing.amount == 0:
        return False
    advance(bodies, batch, walker, x, y)
    if landing.shape >= 0:
        meet(bodies, batch, walker, landing, True)
    set_pair(walker.move, dx, dy)
    set_pair(walker.arrival, dx, dy)
    set_pair(walker.last, 0.0, 0.0)
    _spend(walker, landing.amount)
    return True


@bare_kernel
def slide_walker(bodies: Bodies, batch: Batch, depth: int) -> bool:
    """Move a walker as far as surfaces allow. It returns True if a body in its way must be pushed first."""
    walker = batch.walkers[depth]
    caster, feet = walker.caster, feet_of(batch, walker)
    while walker.turns < _MOST_TURNS and (walker.move[0] != 0 or walker.move[1] != 0):
        (dx, dy), walker.turns = get_pair(walker.move), walker.turns + 1
        hit = cast_from(bodies, caster, 0.0, 0.0, dx, dy)
        advance(bodies, batch, walker, hit.amount * dx, hit.amount * dy)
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
        is_floor, is_ahead = lift >= feet.floor_cosine, walker.stride[0] * x + walker.stride[1] * y < 0
        is_wall, row = abs(lift) < feet.floor_cosine, int64(body_of(bodies, hit.shape))
        is_load = lift <= -feet.floor_cosine and (depth > 0 or walker.has_feet)  # which a slope makes it lift
        if walker.may_push and (is_load or (is_wall and is_ahead)) and may_push(bodies, batch, depth, row):
            walker.pushed, walker.has_given_way = row, True
            meet(bodies, batch, walker, hit, False)
            return True
        if is_wall:
            may_step = feet.step_height > 0 and walker.has_feet and (walker.is_grounded or lift > SHEER)
            if may_step and is_step(bodies, caster, feet, hit, 0.0, 0.0):
                if is_ahead and _climb(bodies, batch, walker):
                    continue
                is_floor = lift > SHEER
                is_felt = is_floor or length(walker.stride[0], walker.stride[1]) > 2 * FLUSH * caster.extent
        earlier, (earlier_x, earlier_y) = walker.hit, get_pair(walker.normal)
        if is_felt:  # a step that its stride only just reaches is no wall
            meet(bodies, batch, walker, hit, is_floor)

        # It bends the move that it arrived with, so the order in which it meets a corner's sides is all one.
        dx, dy = along(walker.arrival[0], walker.arrival[1], x, y)
        if is_floor and (walker.is_falling or (walker.has_feet and batch.constant_speed)):
            dx, dy = stride_along_floor(batch, walker, x, y)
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


@inline
def slide_and_push(bodies: Bodies, batch: Batch) -> None:
    """Slide the character. A walker that meets a body to push waits until that has had its own slide."""
    depth, batch.pushes = int64(0), 0
    while depth >= 0:
        if slide_walker(bodies, batch, depth):
            start_push(bodies, batch, depth)
            depth += 1
            continue
        depth -= 1
        if depth >= 0:
            pusher, pushed = batch.walkers[depth], batch.walkers[depth + 1]
            pusher.has_given_way = not pushed.on_wall
            pusher.caster.work += pushed.caster.work
            list_nearby(bodies, pusher, pusher.listed_reach)
