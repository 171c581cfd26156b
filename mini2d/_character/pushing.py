"""Which bodies a character may push, and how each of them sets out."""

import math

from numba import int64, uint64

from mini2d._character.ground import lift_of
from mini2d._character.walker import (
    Batch,
    add_mover,
    feet_of,
    get_pair,
    set_out,
    start_walker,
)
from mini2d._collision.bodies import Bodies, place_of
from mini2d._geometry.minkowski import length
from mini2d._runtime.compile import bare_kernel, inline

MOST_IN_A_ROW = 64  # of pushed bodies
_MOST_PUSHES = 512  # by one character in one call


@inline
def may_push(bodies: Bodies, batch: Batch, depth: int, row: int) -> bool:
    walkers, mass = batch.walkers, bodies.mass[row]
    if bodies.static[row] or mass == math.inf or mass > bodies.mass[walkers[0].caster.row]:
        return False
    for earlier in range(depth):
        if walkers[earlier].caster.row == row:
            return False
    return row != walkers[depth].pushed and depth < MOST_IN_A_ROW and batch.pushes < _MOST_PUSHES


@bare_kernel
def start_push(bodies: Bodies, batch: Batch, depth: int) -> None:
    """Start the body that a walker pushes: along the ground, or straight away if it is on top or seen so."""
    pusher, walker = batch.walkers[depth], batch.walkers[depth + 1]
    (dx, dy), (up_x, up_y), row = get_pair(pusher.stride), get_pair(pusher.up), pusher.pushed
    is_load = lift_of(feet_of(batch, pusher), pusher.normal[0], pusher.normal[1]) <= -batch.floor_cosine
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
    batch.pushes += 1
