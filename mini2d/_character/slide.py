"""Collide and slide: moves an actor as far as it can go, along each surface that it meets."""

from numba import int64

from mini2d._character.actor import SlideBatch, advance, dot, get_pair, list_nearby, meet, set_pair
from mini2d._character.ground import UPRIGHT, along_surface, is_step, step_over
from mini2d._character.pushing import (
    BLOCKS,
    IS_IGNORED,
    IS_PUSHED,
    end_push,
    response_to,
    start_carry,
    start_push,
)
from mini2d._collision.bodies import Bodies, body_of
from mini2d._collision.cast_search import NOBODY
from mini2d._collision.casts import cast_from
from mini2d._geometry.cast import PARALLEL
from mini2d._geometry.shapes import length
from mini2d._geometry.surfaces import FLUSH
from mini2d._runtime.kernels import bare_kernel, inline
from mini2d._runtime.types import Record

_MOST_ITERATIONS = 64


@inline
def stride_along_floor(batch: SlideBatch, actor: Record, x: float, y: float) -> tuple[float, float]:
    """The stride along a floor with the normal `x, y`. The floor bears the weight, so nothing slips."""
    dx, dy = along_surface(actor.stride[0], actor.stride[1], x, y)
    if batch.constant_speed and (dx != 0 or dy != 0):
        scale = length(actor.stride[0], actor.stride[1]) / length(dx, dy)
        return scale * dx, scale * dy
    return dx, dy


@inline
def _spend(actor: Record, share: float) -> None:
    for axis in range(2):
        actor.move[axis] *= 1 - share
        actor.arrival[axis] *= 1 - share
        actor.stride[axis] *= 1 - share


@bare_kernel
def _climb(bodies: Bodies, batch: SlideBatch, actor: Record) -> bool:
    """Take the stride onto a step, as far as it goes. Returns False if it cannot."""
    dx, dy = get_pair(actor.stride)
    share, landing, x, y = step_over(bodies, actor, dx, dy)
    if share == 0:
        return False
    advance(bodies, batch, actor, x, y)
    if landing.shape >= 0:
        meet(bodies, batch, actor, landing, True)
    set_pair(actor.move, dx, dy)
    set_pair(actor.arrival, dx, dy)
    set_pair(actor.last_plane, 0.0, 0.0)
    _spend(actor, share)
    return True


@inline
def _bent_move(batch: SlideBatch, actor: Record, x: float, y: float, is_floor: bool) -> tuple[float, float]:
    """The rest of a move, along a surface with the normal `x, y`.

    It bends the move that the actor arrived with, so either side of a corner may be met first.
    """
    if is_floor and (actor.is_falling or (actor.has_feet and batch.constant_speed)):
        return stride_along_floor(batch, actor, x, y)
    arrival_x, arrival_y = get_pair(actor.arrival)
    dx, dy = along_surface(arrival_x, arrival_y, x, y)
    if actor.is_falling and dot(actor.up, dx, dy) > 0:  # too steep to walk up
        drop = min(dot(actor.up, arrival_x, arrival_y), 0.0)
        return along_surface(drop * actor.up[0], drop * actor.up[1], x, y)
    return dx, dy


@bare_kernel
def _slide(bodies: Bodies, batch: SlideBatch, depth: int) -> bool:
    """Move the actor at `depth`. Returns True if a body in its way must be pushed before it goes on."""
    actor, cast = batch.actors[depth], batch.actors[depth].cast
    while actor.iterations < _MOST_ITERATIONS and get_pair(actor.move) != (0.0, 0.0):
        actor.iterations += 1

        # Go up to the first solid.
        dx, dy = get_pair(actor.move)
        time, hit = cast_from(bodies, cast, 0.0, 0.0, dx, dy)
        x, y = hit.x, hit.y
        advance(bodies, batch, actor, time * dx, time * dy)
        if hit.shape < 0:
            break
        cast.skipped = NOBODY  # a move that is bent may lead into that body after all
        has_moved = time * length(dx, dy) > FLUSH * cast.extent
        _spend(actor, time)
        dx, dy = get_pair(actor.move)
        if has_moved:
            set_pair(actor.arrival, dx, dy)
        if time < 1 and dx * x + dy * y >= -PARALLEL * length(dx, dy):  # a point has drifted into it
            set_pair(actor.move, *along_surface(dx, dy, x, y))
            continue

        # Push it, if it may be pushed.
        row = int64(body_of(bodies, hit.shape))
        response = BLOCKS if bodies.static[row] else response_to(bodies, batch, depth, hit, time)
        if response == IS_IGNORED:
            continue
        if response == IS_PUSHED:
            actor.pushed, actor.pushed_shape, actor.pushing_shape = row, hit.shape, hit.own
            actor.has_given_way = True
            meet(bodies, batch, actor, hit, False)
            return True

        # Climb it, if it is a step. One that the stride only just reaches is no wall.
        upward = dot(actor.up, x, y)
        is_floor, is_felt = upward >= actor.floor_cosine, True
        may_step = actor.step_height > 0 and actor.has_feet and (actor.is_grounded or upward > UPRIGHT)
        if may_step and abs(upward) < actor.floor_cosine and is_step(bodies, actor, hit, 0.0, 0.0):
            if dot(actor.stride, x, y) < 0 and _climb(bodies, batch, actor):
                continue
            is_floor = upward > UPRIGHT
            is_felt = is_floor or length(actor.stride[0], actor.stride[1]) > 2 * FLUSH * cast.extent
        earlier, (earlier_x, earlier_y) = actor.hit, get_pair(actor.normal)
        if is_felt:
            meet(bodies, batch, actor, hit, is_floor)

        # Slide along it, unless that leads back into the last surface: the actor is then in a corner.
        dx, dy = _bent_move(batch, actor, x, y, is_floor)
        if not has_moved and dot(actor.last_plane, dx, dy) < -PARALLEL * length(dx, dy):
            if is_floor and earlier >= 0:  # the floor is not what stopped it
                actor.hit = earlier
                set_pair(actor.normal, earlier_x, earlier_y)
            break
        set_pair(actor.move, dx, dy)
        set_pair(actor.last_plane, x, y)
    set_pair(actor.move, 0.0, 0.0)
    cast.skipped = NOBODY
    return False


@bare_kernel
def slide_character(bodies: Bodies, batch: SlideBatch, cause: int) -> None:
    """Move the first actor, which has set out.

    The actors are a stack. One that meets a body to push waits until that has had its own slide, and one
    that has finished sends its loads after it.
    """
    batch.cause = cause
    batch.moved_count = batch.repeats = 0
    depth = int64(0)
    while True:
        actor = batch.actors[depth]
        if _slide(bodies, batch, depth):
            if start_push(bodies, batch, depth):
                depth += 1
        elif actor.load_stop > actor.first_load and start_carry(bodies, batch, depth):
            depth += 1
        elif depth > 0:
            depth -= 1
            pusher = batch.actors[depth]
            if not actor.is_carried:
                end_push(bodies, batch, pusher, actor)
            pusher.cast.work += actor.cast.work
            list_nearby(bodies, pusher)
        else:
            return
