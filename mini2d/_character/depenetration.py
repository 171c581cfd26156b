"""Moves a character out of the solids that it overlaps."""

from mini2d._character.slide import slide_walker
from mini2d._character.walker import (
    Batch,
    advance,
    meet,
    set_out,
)
from mini2d._collision.bodies import Bodies, body_of, faces_seam, shape_of
from mini2d._collision.casts import cast_from
from mini2d._collision.depenetration import deepest, dig_out
from mini2d._geometry.surfaces import FLUSH
from mini2d._runtime.compile import inline

_MOST_OVERLAPS = 8
_BURIED = 0.5  # the share of a min extent past which an overlap is more than a tight fit


@inline
def leave_overlaps(bodies: Bodies, batch: Batch, wish_x: float, wish_y: float, clear_of: int) -> None:
    walker = batch.walkers[0]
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
                advance(bodies, batch, walker, spot.amount * spot.x, spot.amount * spot.y)
                meet(bodies, batch, walker, spot, False)
            return
        start_x, start_y = mover.offset_x, mover.offset_y
        set_out(walker, depth * x, depth * y)
        slide_walker(bodies, batch, 0)
        if wish_x * x + wish_y * y <= 0:
            meet(bodies, batch, walker, solid, False)
        if (mover.offset_x - start_x) * x + (mover.offset_y - start_y) * y <= FLUSH * depth:
            return  # it is hemmed in
