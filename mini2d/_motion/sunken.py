"""A body that lies deep in a level rises as it would from one solid, and not into the next tile."""

import math

from numba import int64, uint64

from mini2d._collision.bodies import Bodies
from mini2d._collision.depenetration import deepest, dig_out
from mini2d._collision.nearby import CASTER, own_filter, start_body
from mini2d._geometry.minkowski import length
from mini2d._geometry.surfaces import SUNK, Line
from mini2d._motion.movers import is_with_static
from mini2d._motion.workspace import DIGGING, Workspace
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.structs import local
from mini2d._runtime.types import Record

SUNKEN = 0.5  # of a min extent: no weight presses a body so deep
_INSIDE = 0.9  # one that is less deep may be between two thin walls, so it is never taken far
_MOST_EXITS = 4


@inline
def _by_nearest_exits(bodies: Bodies, caster: Record) -> Line:
    """How far and which way it gets free by leaving one solid after another. The distance is inf if never."""
    x = y = 0.0
    for _exit in range(_MOST_EXITS):
        solid = deepest(bodies, caster, x, y, uint64(0))
        if solid.amount <= SUNK * caster.extent:
            distance = length(x, y)
            return distance, x / max(distance, 1e-300), y / max(distance, 1e-300)
        x, y = x + solid.amount * solid.x, y + solid.amount * solid.y
    return math.inf, 0.0, 0.0


@bare_kernel
def raise_sunken(bodies: Bodies, work: Workspace, place: int) -> None:
    """Put one line, which leads to a free spot, in place of the static ones that might hold a body back."""
    caster, row = local(CASTER), int64(bodies.mover_rows[place])
    start_body(bodies, caster, row, bodies.movers[place].min_extent, own_filter(bodies, row))
    caster.meets_dynamic = False
    (distance, x, y), spot = _by_nearest_exits(bodies, caster), dig_out(bodies, caster)
    if spot.shape >= 0 and spot.amount < distance:
        distance, x, y = spot.amount, spot.x, spot.y
    is_inside = deepest(bodies, caster, 0.0, 0.0, uint64(0)).amount > _INSIDE * caster.extent
    if not 0 < distance < (math.inf if is_inside else 1.2 * caster.extent):
        return
    gap, index, work.marks[place] = -distance, int64(work.first[place]), DIGGING
    while index >= 0:
        constraint, index = work.constraints[index], int64(work.after[index])
        sign = 1.0 if constraint.b == place else -1.0
        closing = -sign * (constraint.nx * x + constraint.ny * y) * distance
        is_in_way = constraint.gap < (closing if closing > 0 else -SUNK * caster.extent)
        if is_in_way and is_with_static(bodies, constraint):
            constraint.gap, constraint.nx, constraint.ny, gap = gap, sign * x, sign * y, math.inf
