"""A walker is a character, or a body that it pushes: where it has got to, and what it has met on its way."""

import math
from typing import Annotated

import numpy as np
from numba import int64

from mini2d._character.ground import (
    NEAR_SNAP,
    Feet,
    lift_of,
)
from mini2d._collision.bodies import (
    Bodies,
    body_of,
    min_extent_of,
    rest_mover,
    shape_of,
)
from mini2d._collision.layers import update_body
from mini2d._collision.nearby import (
    CASTER,
    NOBODY,
    SEARCH,
    Touch,
    gather,
    next_shape,
    own_filter,
    shape_at,
    start_body,
    start_search,
)
from mini2d._geometry.cast import cast_ray
from mini2d._geometry.shape import bounds
from mini2d._geometry.surfaces import SUNK
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.structs import Struct, local, struct
from mini2d._runtime.types import BitMask, Bits, Boxes, Ints, Layout, Record, Records, Vectors

_LISTED_REACH = 2.0  # in a body's sizes: a list of all that lies further would cost more than it saves

WALKER = np.dtype(
    [
        ("caster", CASTER),
        ("place", "i8"),  # in `movers`
        ("listed_reach", "f8"),  # the caster's list has all that it can touch with an offset up to this
        ("up", "f8", 2),
        ("step_height", "f8"),
        ("move", "f8", 2),  # what is left of its move, as surfaces have bent it
        ("arrival", "f8", 2),  # the same, as it was on coming to this spot
        ("stride", "f8", 2),  # what is left of its wish, less the part along `up`
        ("last", "f8", 2),  # the normal that last bent it
        ("turns", "i8"),
        ("pushed", "i8"),  # the row that it last pushed
        *[(name, "?") for name in ("has_feet", "is_falling", "is_grounded", "may_push", "has_given_way")],
        *[(name, "?") for name in ("on_floor", "on_wall", "on_ceiling")],
        *[(name, "i8") for name in ("hit", "floor")],
        *[(name, "f8", 2) for name in ("normal", "floor_normal")],
    ],
    align=True,
)


@struct
class Batch(Struct):
    """The arguments of a slide, and its working memory. Vectors have one row for all, or one each."""

    ids: Ints
    displacements: Vectors
    ups: Vectors
    floor_cosine: float  # the cosine of the steepest floor
    snap: float
    step_height: float
    push: bool
    constant_speed: bool

    report: Ints
    trigger_start: int  # where the ids of triggers start in the report
    trigger_count: int  # it goes on counting when the report is full
    next: int  # the place of the next character, or of the one at fault
    masks: BitMask  # of all that will search
    pushes: int
    walkers: Annotated[Records, Layout(WALKER)]  # the character, and then a row of bodies that it pushes
    # By character, what the world's columns get at the end.
    stances: Boxes
    clearances: Bits


@inline
def get_pair(pair: Record) -> tuple[float, float]:
    return pair[0], pair[1]


@inline
def set_pair(pair: Record, x: float, y: float) -> None:
    pair[0], pair[1] = x, y


@inline
def feet_of(batch: Batch, walker: Record) -> Feet:
    return Feet(walker.up[0], walker.up[1], batch.floor_cosine, walker.step_height)


@inline
def reach_of(batch: Batch, travel: float, extent: float) -> float:
    """How far from its place a character that goes so far is likely to get."""
    return 1.01 * travel + min(batch.snap, NEAR_SNAP * extent) + 1.01 * batch.step_height + SUNK * extent


@inline
def add_mover(bodies: Bodies, row: int) -> Record:
    place = bodies.mover_count
    bodies.mover_rows[place], bodies.places[row], bodies.mover_count = row, place, place + 1
    bodies.movers[place].min_extent = min_extent_of(bodies, row)
    rest_mover(bodies.movers[place + 1])
    return bodies.movers[place]


@bare_kernel
def list_nearby(bodies: Bodies, walker: Record, reach: float) -> None:
    caster, xmin, ymin, xmax, ymax = walker.caster, math.inf, math.inf, -math.inf, -math.inf
    for own in range(caster.first_own, caster.own_stop):
        box = bounds(shape_of(bodies, own), 0.0, bodies.vertices)
        xmin, ymin, xmax, ymax = min(xmin, box[0]), min(ymin, box[1]), max(xmax, box[2]), max(ymax, box[3])
    reach = walker.listed_reach = min(reach, _LISTED_REACH * max(xmax - xmin, ymax - ymin))
    gather(bodies, caster, (xmin - reach, ymin - reach, xmax + reach, ymax + reach))


@inline
def forget_surfaces(walker: Record) -> None:
    walker.hit = walker.floor = NOBODY
    walker.on_floor = walker.on_wall = walker.on_ceiling = False
    walker.normal[0] = walker.normal[1] = walker.floor_normal[0] = walker.floor_normal[1] = 0.0


@bare_kernel
def start_walker(bodies: Bodies, walker: Record, place: int, up_x: float, up_y: float, reach: float) -> None:
    row = int64(bodies.mover_rows[place])
    start_body(bodies, walker.caster, row, bodies.movers[place].min_extent, own_filter(bodies, row))
    walker.place, walker.step_height, walker.is_grounded = place, 0.0, False
    set_pair(walker.up, up_x, up_y)
    forget_surfaces(walker)
    list_nearby(bodies, walker, reach)


@inline
def set_out(walker: Record, dx: float, dy: float) -> None:
    """Start a move that is not the body's own."""
    set_pair(walker.move, dx, dy)
    set_pair(walker.arrival, dx, dy)
    set_pair(walker.stride, dx, dy)
    set_pair(walker.last, 0.0, 0.0)
    walker.turns, walker.pushed = 0, NOBODY
    walker.has_feet = walker.is_falling = walker.may_push = False


@inline
def stand(bodies: Bodies, walker: Record, floor: Touch) -> None:
    walker.on_floor, walker.is_grounded, walker.floor = True, True, body_of(bodies, floor.shape)
    set_pair(walker.floor_normal, floor.x + 0.0, floor.y + 0.0)


@bare_kernel
def meet(bodies: Bodies, batch: Batch, walker: Record, hit: Touch, is_floor: bool) -> None:
    lift, walker.hit = lift_of(feet_of(batch, walker), hit.x, hit.y), body_of(bodies, hit.shape)
    set_pair(walker.normal, hit.x + 0.0, hit.y + 0.0)
    if is_floor or lift >= batch.floor_cosine:
        stand(bodies, walker, hit)
    elif lift <= -batch.floor_cosine:
        walker.on_ceiling = True
    elif not (walker.hit == walker.pushed and walker.has_given_way):
        walker.on_wall = True


@bare_kernel
def _note_triggers(bodies: Bodies, batch: Batch, caster: Record, dx: float, dy: float) -> None:
    search, vertices = local(SEARCH), bodies.vertices
    for own in range(caster.first_own, caster.own_stop):
        shape = shape_at(bodies, own, 0.0)
        start_search(caster, search, bounds(shape, 0.0, vertices), dx, dy, True)
        while next_shape(bodies, bodies.solids, caster, search, 1.0):
            if cast_ray(shape, shape_at(bodies, search.shape, 0.0), dx, dy, vertices)[0] <= 1:
                at = min(batch.trigger_start + batch.trigger_count, len(batch.report) - 1)
                batch.report[at] = bodies.id[body_of(bodies, search.shape)]
                batch.trigger_count += 1


@bare_kernel
def advance(bodies: Bodies, batch: Batch, walker: Record, dx: float, dy: float) -> None:
    mover, caster = bodies.movers[walker.place], walker.caster
    x, y = mover.offset_x + dx, mover.offset_y + dy
    strayed = max(abs(x), abs(y))
    is_unlisted = max(strayed, abs(mover.offset_x), abs(mover.offset_y)) >= walker.listed_reach
    if (caster.triggers != 0 or is_unlisted) and walker.place == batch.next:
        _note_triggers(bodies, batch, caster, dx, dy)
    mover.offset_x, mover.offset_y = x, y
    if max(abs(x - mover.anchor_x), abs(y - mover.anchor_y)) > mover.padding * (1 - 1e-9):
        mover.anchor_x, mover.anchor_y = x, y  # or those who come after would not find it
        update_body(bodies, caster.row)
