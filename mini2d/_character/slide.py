"""Collide and slide: moves a walker as far as it can go, along each surface that it meets."""

from numba import int64

from mini2d._character.ground import UPRIGHT, along_surface, along_up, is_step, step_over
from mini2d._character.pushing import (
    end_push,
    has_pushes_left,
    is_in_chain,
    is_jointed,
    may_push,
    start_carry,
    start_push,
)
from mini2d._character.walker import (
    WALKING,
    Batch,
    advance,
    feet_of,
    get_pair,
    list_nearby,
    meet,
    progress_of,
    set_pair,
)
from mini2d._collision.bodies import Bodies, body_of
from mini2d._collision.caster import NOBODY, Touch
from mini2d._collision.casts import cast_from
from mini2d._geometry.cast import PARALLEL
from mini2d._geometry.shapes import length
from mini2d._geometry.surfaces import FLUSH
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.limits import MAX_COORDINATE
from mini2d._runtime.types import Record

_MOST_ITERATIONS = 64

# What becomes of a body in a walker's way.
_BLOCKS, _IS_PUSHED, _IS_IGNORED = range(3)


@inline
def stride_along_floor(batch: Batch, walker: Record, x: float, y: float) -> tuple[float, float]:
    """The stride along a floor with the normal `x, y`. The floor bears the weight, so nothing slips."""
    dx, dy = along_surface(walker.stride[0], walker.stride[1], x, y)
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
    """Take the stride onto a step, as far as it goes. Returns False if it cannot."""
    dx, dy = get_pair(walker.stride)
    landing, x, y = step_over(bodies, walker.caster, feet_of(batch, walker), dx, dy)
    if landing.amount == 0:
        return False
    advance(bodies, batch, walker, x, y)
    if landing.shape >= 0:
        meet(bodies, batch, walker, landing, True)
    set_pair(walker.move, dx, dy)
    set_pair(walker.arrival, dx, dy)
    set_pair(walker.last_plane, 0.0, 0.0)
    _spend(walker, landing.amount)
    return True


@inline
def _response_to(bodies: Bodies, batch: Batch, depth: int, hit: Touch) -> int:
    """Whether a dynamic body blocks the walker at `depth`, or is pushed, or is left for the next step."""
    walker, row = batch.walkers[depth], int64(body_of(bodies, hit.shape))
    upward = along_up(feet_of(batch, walker), hit.x, hit.y)
    dx, dy = get_pair(walker.stride)
    if hit.amount == 1 and is_jointed(bodies, batch, row):  # one that keeps pace is met as the move ends
        dx, dy = progress_of(bodies, walker)
    is_ahead = abs(upward) < batch.floor_cosine and dx * hit.x + dy * hit.y < 0
    is_load = upward <= -batch.floor_cosine and (depth > 0 or walker.has_feet or batch.cause != WALKING)
    if not ((is_ahead or is_load) and may_push(bodies, batch, walker, row, is_load)):
        return _BLOCKS
    if has_pushes_left(batch, depth) or is_jointed(bodies, batch, row):
        return _BLOCKS if row == walker.pushed or is_in_chain(batch, depth, row) else _IS_PUSHED

    # In a crowd, pushes branch without end. Its outer bodies are pressed together, and the step parts them.
    walker.caster.ignored_mass = min(bodies.mass[batch.walkers[0].caster.row], MAX_COORDINATE)
    return _IS_IGNORED if bodies.mass[row] <= walker.caster.ignored_mass else _BLOCKS


@inline
def _bent_move(batch: Batch, walker: Record, x: float, y: float, is_floor: bool) -> tuple[float, float]:
    """The rest of a move, along a surface with the normal `x, y`.

    It bends the move that the walker arrived with, so either side of a corner may be met first.
    """
    if is_floor and (walker.is_falling or (walker.has_feet and batch.constant_speed)):
        return stride_along_floor(batch, walker, x, y)
    feet, (arrival_x, arrival_y) = feet_of(batch, walker), get_pair(walker.arrival)
    dx, dy = along_surface(arrival_x, arrival_y, x, y)
    if walker.is_falling and along_up(feet, dx, dy) > 0:  # too steep to walk up
        drop = min(along_up(feet, arrival_x, arrival_y), 0.0)
        return along_surface(drop * feet.up_x, drop * feet.up_y, x, y)
    return dx, dy


@bare_kernel
def _slide(bodies: Bodies, batch: Batch, depth: int) -> bool:
    """Move the walker at `depth`. Returns True if a body in its way must be pushed before it goes on."""
    walker = batch.walkers[depth]
    caster, feet = walker.caster, feet_of(batch, walker)
    while walker.iterations < _MOST_ITERATIONS and (walker.move[0] != 0 or walker.move[1] != 0):
        walker.iterations += 1

        # Go up to the first solid.
        dx, dy = get_pair(walker.move)
        hit = cast_from(bodies, caster, 0.0, 0.0, dx, dy)
        time, x, y = hit.amount, hit.x, hit.y
        advance(bodies, batch, walker, time * dx, time * dy)
        if hit.shape < 0:
            break
        caster.skipped = NOBODY  # a move that is bent may lead into that body after all
        has_moved = time * length(dx, dy) > FLUSH * caster.extent
        _spend(walker, time)
        dx, dy = get_pair(walker.move)
        if has_moved:
            set_pair(walker.arrival, dx, dy)
        if time < 1 and dx * x + dy * y >= -PARALLEL * length(dx, dy):  # a point has drifted into it
            set_pair(walker.move, *along_surface(dx, dy, x, y))
            continue

        # Push it, if it may be pushed.
        row = int64(body_of(bodies, hit.shape))
        response = _BLOCKS if bodies.static[row] else _response_to(bodies, batch, depth, hit)
        if response == _IS_IGNORED:
            continue
        if response == _IS_PUSHED:
            walker.pushed, walker.pushed_shape, walker.pushing_shape = row, hit.shape, hit.own
            walker.has_given_way = True
            meet(bodies, batch, walker, hit, False)
            return True

        # Climb it, if it is a step. One that the stride only just reaches is no wall.
        upward = along_up(feet, x, y)
        is_floor, is_felt = upward >= feet.floor_cosine, True
        may_step = feet.step_height > 0 and walker.has_feet and (walker.is_grounded or upward > UPRIGHT)
        if may_step and abs(upward) < feet.floor_cosine and is_step(bodies, caster, feet, hit, 0.0, 0.0):
            if walker.stride[0] * x + walker.stride[1] * y < 0 and _climb(bodies, batch, walker):
                continue
            is_floor = upward > UPRIGHT
            is_felt = is_floor or length(walker.stride[0], walker.stride[1]) > 2 * FLUSH * caster.extent
        earlier, (earlier_x, earlier_y) = walker.hit, get_pair(walker.normal)
        if is_felt:
            meet(bodies, batch, walker, hit, is_floor)

        # Slide along it, unless that leads back into the last surface: the walker is then in a corner.
        dx, dy = _bent_move(batch, walker, x, y, is_floor)
        closing = dx * walker.last_plane[0] + dy * walker.last_plane[1]
        if not has_moved and closing < -PARALLEL * length(dx, dy):
            if is_floor and earlier >= 0:  # the floor is not what stopped it
                walker.hit = earlier
                set_pair(walker.normal, earlier_x, earlier_y)
            break
        set_pair(walker.move, dx, dy)
        set_pair(walker.last_plane, x, y)
    set_pair(walker.move, 0.0, 0.0)
    caster.skipped = NOBODY
    return False


@bare_kernel
def slide_character(bodies: Bodies, batch: Batch, cause: int) -> None:
    """Move the first walker, which has set out.

    The walkers are a stack. One that meets a body to push waits until that has had its own slide, and one
    that has finished sends its loads after it.
    """
    batch.cause = cause
    batch.pushes = 0
    depth = int64(0)
    while True:
        walker = batch.walkers[depth]
        if _slide(bodies, batch, depth):
            if start_push(bodies, batch, depth):
                depth += 1
        elif walker.load_count > 0 and start_carry(bodies, batch, depth):
            depth += 1
        elif depth > 0:
            depth -= 1
            pusher = batch.walkers[depth]
            if not walker.is_carried:
                end_push(bodies, batch, pusher, walker)
            pusher.caster.work += walker.caster.work
            list_nearby(bodies, pusher, pusher.listed_reach)
        else:
            return
