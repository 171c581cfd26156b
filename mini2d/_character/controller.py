"""One character's turn: its ride, its way out of overlaps, its own move and its snap to the ground."""

from numba import int64, uint64

from mini2d._character.depenetration import leave_overlaps
from mini2d._character.ground import along_up, floor_below, floor_pressed, ground_slack, rests_on
from mini2d._character.platforms import ride_of, take_ride, yield_to_platforms
from mini2d._character.slide import slide_character, stride_along_floor
from mini2d._character.walker import (
    WALKING,
    Batch,
    advance,
    feet_of,
    get_pair,
    meet,
    offset_of,
    position_now,
    set_out,
    set_pair,
    stand,
)
from mini2d._collision.bodies import Bodies, body_of, is_compound
from mini2d._collision.caster import no_touch
from mini2d._collision.depenetration import layers_entered
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.types import BitMask, Record


@inline
def _walk(bodies: Bodies, batch: Batch, walker: Record, dx: float, dy: float, slack: float) -> None:
    """Make the character's own move."""
    feet = feet_of(batch, walker)
    rise = along_up(feet, dx, dy)
    set_out(bodies, walker, dx, dy)
    set_pair(walker.stride, dx - rise * feet.up_x, dy - rise * feet.up_y)
    walker.has_feet = rise <= 0 and (feet.up_x != 0 or feet.up_y != 0)
    walker.is_falling = rise < 0
    walker.may_push = batch.push

    # A character that presses on the floor that it touches sets out along it, and cannot meet it again.
    ground = floor_pressed(bodies, walker.caster, feet, dx, dy) if walker.is_falling else no_touch()
    if ground.shape >= 0:
        meet(bodies, batch, walker, ground, True)
        set_pair(walker.move, *stride_along_floor(batch, walker, ground.x, ground.y))
        set_pair(walker.last_plane, ground.x, ground.y)
        walker.caster.skipped = body_of(bodies, ground.shape)

    # Steps start from a floor, and at constant speed the move follows the floor from its start.
    elif walker.has_feet and (batch.constant_speed or (batch.step_height > 0 and not walker.is_grounded)):
        ground = floor_below(bodies, walker.caster, feet, 0.0, slack)
        walker.is_grounded |= ground.shape >= 0
        if ground.shape >= 0 and batch.constant_speed:
            set_pair(walker.move, *stride_along_floor(batch, walker, ground.x, ground.y))
            if walker.is_falling:
                meet(bodies, batch, walker, ground, True)

    if walker.move[0] == 0 and walker.move[1] == 0:
        advance(bodies, batch, walker, 0.0, 0.0)  # for the triggers that it stands in
    slide_character(bodies, batch, int64(WALKING))


@inline
def _find_ground(bodies: Bodies, batch: Batch, walker: Record, slack: float) -> None:
    """Find a floor that the move did not press on, and snap down to it."""
    feet, snap = feet_of(batch, walker), batch.snap if walker.is_grounded else 0.0
    if not walker.has_feet:
        return
    x, y = get_pair(walker.floor_normal)
    if walker.on_floor and (snap == 0 or rests_on(bodies, walker.caster, walker.floor_shape, x, y)):
        return
    ground = floor_below(bodies, walker.caster, feet, snap, slack)
    if ground.shape >= 0:
        stand(bodies, batch, walker, ground)
        if snap > 0:
            advance(bodies, batch, walker, -ground.amount * feet.up_x, -ground.amount * feet.up_y)


@inline
def _layers_clear(bodies: Bodies, walker: Record) -> BitMask:
    """The layers whose one-way bodies the character is outside."""
    caster, mover = walker.caster, bodies.movers[walker.place]
    is_listed = max(abs(mover.offset_x), abs(mover.offset_y)) < walker.listed_reach
    if is_listed and caster.one_ways == 0:
        return bodies.mask[caster.row]
    if walker.on_floor and not is_compound(bodies, body_of(bodies, walker.floor_shape)):
        caster.skipped = body_of(bodies, walker.floor_shape)
    return bodies.mask[caster.row] & ~uint64(layers_entered(bodies, caster))


@bare_kernel
def move_character(bodies: Bodies, batch: Batch, dx: float, dy: float) -> BitMask:
    """Move the first walker. Returns the layers that it is now `clear_of`."""
    walker = batch.walkers[0]
    row, extent = walker.caster.row, walker.caster.extent
    walker.step_height = batch.step_height
    is_where_left = position_now(bodies, row) == (bodies.stance[row, 0], bodies.stance[row, 1])

    # First the world moves the character.
    ride = ride_of(bodies, row, extent)
    if ride.x != 0 or ride.y != 0:
        if offset_of(bodies, ride.floor) == (0.0, 0.0):  # a step or a write may have put the floor in its way
            walker.caster.skipped = ride.floor
        take_ride(bodies, batch, ride.x, ride.y)
    push_x, push_y = get_pair(bodies.platform_push[row])
    if is_where_left and (push_x != 0 or push_y != 0):
        yield_to_platforms(bodies, batch, push_x, push_y)
    leave_overlaps(bodies, batch, dx, dy, bodies.clear_of[row] if is_where_left else uint64(0))

    # Then it moves itself.
    walker.is_grounded = walker.on_floor or ride.floor >= 0
    slack = ground_slack(bodies, extent, ride.floor, dx, dy)
    _walk(bodies, batch, walker, dx, dy, slack)
    _find_ground(bodies, batch, walker, slack)
    return _layers_clear(bodies, walker)
