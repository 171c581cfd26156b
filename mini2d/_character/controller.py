"""Moves one character: its ride, its way out of overlaps, its slide and its snap to the ground."""

from numba import uint64

from mini2d._character.depenetration import leave_overlaps
from mini2d._character.ground import floor_below, lift_of
from mini2d._character.slide import slide_and_push, slide_walker, stride_along_floor
from mini2d._character.walker import (
    Batch,
    advance,
    feet_of,
    forget_surfaces,
    meet,
    set_out,
    set_pair,
    stand,
)
from mini2d._collision.bodies import Bodies
from mini2d._collision.depenetration import layers_entered
from mini2d._collision.nearby import NOBODY
from mini2d._geometry.minkowski import length
from mini2d._geometry.surfaces import FLUSH
from mini2d._runtime.compile import bare_kernel
from mini2d._runtime.types import BitMask


@bare_kernel
def move_character(
    bodies: Bodies,
    batch: Batch,
    wish: tuple[float, float],
    floor: int,
    carry: tuple[float, float],
    clear_of: BitMask,
) -> int:
    """Move the first walker, which stood on the row `floor`. Returns the layers that it is now `clear_of`."""
    walker, (dx, dy) = batch.walkers[0], wish
    caster, walker.step_height = walker.caster, batch.step_height
    if carry[0] != 0 or carry[1] != 0:
        caster.skipped = floor
        set_out(walker, carry[0], carry[1])
        slide_walker(bodies, batch, 0)
        forget_surfaces(walker)
        caster.skipped = NOBODY
    leave_overlaps(bodies, batch, dx, dy, clear_of)

    feet, slack = feet_of(batch, walker), max(FLUSH * caster.extent, 1e-9 * length(dx, dy))
    lift = lift_of(feet, dx, dy)
    set_out(walker, dx, dy)
    set_pair(walker.stride, dx - lift * feet.up_x, dy - lift * feet.up_y)
    walker.has_feet = lift <= 0 and (feet.up_x != 0 or feet.up_y != 0)
    walker.is_falling, walker.is_grounded, walker.may_push = (
        lift < 0,
        walker.on_floor or floor >= 0,
        batch.push,
    )
    if walker.has_feet and (batch.constant_speed or (batch.step_height > 0 and not walker.is_grounded)):
        ground = floor_below(bodies, caster, feet, 0.0, slack)
        walker.is_grounded |= ground.shape >= 0
        if ground.shape >= 0 and batch.constant_speed:  # or it would stride out level over a slope going down
            set_pair(walker.move, *stride_along_floor(batch, walker, ground.x, ground.y))
            if walker.is_falling:
                meet(bodies, batch, walker, ground, True)
    if walker.move[0] == 0 and walker.move[1] == 0:
        advance(bodies, batch, walker, 0.0, 0.0)  # for the triggers that it stands in
    slide_and_push(bodies, batch)

    snap = batch.snap if walker.is_grounded else 0.0
    if walker.has_feet and (snap > 0 or not walker.on_floor):
        ground = floor_below(bodies, caster, feet, snap, slack)
        if ground.shape >= 0:
            stand(bodies, walker, ground)
            if snap > 0:
                advance(bodies, batch, walker, -ground.amount * feet.up_x, -ground.amount * feet.up_y)
    mover, mask = bodies.movers[walker.place], bodies.mask[caster.row]
    is_listed = max(abs(mover.offset_x), abs(mover.offset_y)) < walker.listed_reach
    return mask if is_listed and caster.one_ways == 0 else mask & ~uint64(layers_entered(bodies, caster))
