"""A walker is a character, or a body that it moves: where it has got to, and what it has met on its way."""

import math
from typing import Annotated

import numpy as np
from numba import int64

from mini2d._character.ground import NEAR_SNAP, Feet, along_up
from mini2d._collision.bodies import Bodies, body_of, min_extent_of, place_of, rest_mover, shape_of
from mini2d._collision.caster import (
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
from mini2d._collision.proxies import update_body
from mini2d._geometry.cast import cast_ray
from mini2d._geometry.shapes import bounds
from mini2d._geometry.surfaces import SUNK
from mini2d._results.motion import SLIDE_HIT
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.structs import Struct, local, struct
from mini2d._runtime.types import BitMask, Ints, Layout, Record, Records, Vectors

MOST_LOADS = 16  # that lie directly on one body, and are carried with it
_LISTED_REACH = 2.0  # in a body's sizes: a list of all that lies further would cost more than it saves

# Why a character is moving, which decides what it may move in turn.
WALKING, RIDING, SQUEEZED = range(3)

WALKER = np.dtype(
    [
        ("caster", CASTER),
        ("place", "i8"),  # in `movers`
        ("listed_reach", "f8"),  # the caster's list has all that it can touch with an offset up to this
        ("up", "f8", 2),
        ("step_height", "f8"),
        ("is_reported", "?"),  # its hits and triggers go in the report
        # The move in hand.
        ("start", "f8", 2),  # its offset when it set out
        ("move", "f8", 2),  # what is left of it, as surfaces have bent it
        ("arrival", "f8", 2),  # the same, as it was on coming to this spot
        ("stride", "f8", 2),  # what is left of it as it was asked for, less the part along `up`
        ("last_plane", "f8", 2),  # the normal that last bent it
        ("iterations", "i8"),
        ("has_feet", "?"),  # there is an up, and the move does not lead that way
        ("is_falling", "?"),
        ("is_grounded", "?"),  # it has been on a floor in this call, or at the end of the last
        # The bodies that it moves.
        ("may_push", "?"),
        ("pushed", "i8"),  # the row that it last pushed,
        ("pushed_shape", "i8"),  # which shape of that it met,
        ("pushing_shape", "i8"),  # with which of its own,
        ("has_given_way", "?"),  # and whether that body went as far as it was pushed
        ("is_carried", "?"),  # it lies on the walker before it, which is not pushing it
        ("loads", "i8", MOST_LOADS),  # the rows that lie on it, and have yet to follow it
        ("load_count", "i8"),
        # What it has met.
        ("hit", "i8"),  # the last row, or NOBODY
        ("normal", "f8", 2),
        ("floor_shape", "i8"),  # or NOBODY
        ("floor_normal", "f8", 2),
        ("on_floor", "?"),
        ("on_wall", "?"),
        ("on_ceiling", "?"),
        ("is_crushed", "?"),
    ],
    align=True,
)

# How its turn left a character. The world's columns get it when the whole call has succeeded.
OUTCOME = np.dtype(
    [
        ("position", "f8", 2),
        ("floor_position", "f8", 2),
        ("floor_shape", "i8"),  # or NOBODY
        ("clear_of", "u8"),
    ]
)

# How a pushed body that rotates will turn about its centre of mass, and how that centre then shifts.
SPIN = np.dtype([("row", "i8"), ("pusher", "i8"), ("angle", "f8"), ("shift", "f8", 2)])

# A push on a jointed body: the speed that it must have along a direction, at a lever from its centre of mass.
SHOVE = np.dtype(
    [
        ("row", "i8"),
        ("direction", "f8", 2),
        ("lever", "f8"),
        ("speed", "f8"),
        ("strength", "f8"),  # the mass of the heaviest assembly that it moves as a whole
    ]
)


@struct
class Batch(Struct):
    """The arguments of a call, and its working memory. Vectors have one row for all, or one each."""

    ids: Ints
    displacements: Vectors
    ups: Vectors
    floor_cosine: float  # of the steepest floor
    snap: float
    step_height: float
    push: bool
    constant_speed: bool

    report: Ints
    room: int  # in the report, for triggers and again for hits. The counts go on when it is full.
    trigger_start: int  # the word of the report at which the triggers start
    trigger_count: int
    hit_count: int
    first_hit: int  # of the character whose turn it is

    has_begun: bool
    next: int  # the place of the next character, or of the mover that is at fault
    masks: BitMask  # of the characters, which need no layer of dynamic bodies unless they may meet one
    riders: Ints  # the places of the characters that stand on a body which a later one may move
    rider_count: int
    cause: int  # WALKING, RIDING or SQUEEZED
    pushes: int  # in this move
    spin_count: int
    shove_count: int  # which goes on when `shoves` is full
    walkers: Annotated[Records, Layout(WALKER)]  # the character, and then a chain of bodies that it moves
    outcomes: Annotated[Records, Layout(OUTCOME)]
    spins: Annotated[Records, Layout(SPIN)]
    shoves: Annotated[Records, Layout(SHOVE)]
    assembly: Ints  # the rows that joints link to a shoved body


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
    bodies.mover_rows[place] = row
    bodies.places[row] = place
    bodies.mover_count = place + 1
    bodies.movers[place].min_extent = min_extent_of(bodies, row)
    rest_mover(bodies.movers[place + 1])
    return bodies.movers[place]


@inline
def offset_of(bodies: Bodies, row: int) -> tuple[float, float]:
    """How far this call has moved a body."""
    mover = bodies.movers[place_of(bodies, row)]
    return mover.offset_x, mover.offset_y


@inline
def position_now(bodies: Bodies, row: int) -> tuple[float, float]:
    x, y = offset_of(bodies, row)
    return bodies.position[row, 0] + x, bodies.position[row, 1] + y


@inline
def progress_of(bodies: Bodies, walker: Record) -> tuple[float, float]:
    """How far a walker has come since it set out."""
    mover = bodies.movers[walker.place]
    return mover.offset_x - walker.start[0], mover.offset_y - walker.start[1]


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
    walker.hit = walker.floor_shape = NOBODY
    walker.on_floor = walker.on_wall = walker.on_ceiling = False
    set_pair(walker.normal, 0.0, 0.0)
    set_pair(walker.floor_normal, 0.0, 0.0)


@bare_kernel
def start_walker(bodies: Bodies, walker: Record, place: int, up_x: float, up_y: float, reach: float) -> None:
    row = int64(bodies.mover_rows[place])
    start_body(bodies, walker.caster, row, bodies.movers[place].min_extent, own_filter(bodies, row))
    walker.place = place
    walker.step_height = 0.0
    walker.is_reported = walker.is_grounded = walker.is_carried = walker.is_crushed = False
    set_pair(walker.up, up_x, up_y)
    forget_surfaces(walker)
    list_nearby(bodies, walker, reach)


@inline
def set_out(bodies: Bodies, walker: Record, dx: float, dy: float) -> None:
    """Start a plain move, which knows nothing of feet and pushes nothing."""
    mover = bodies.movers[walker.place]
    set_pair(walker.start, mover.offset_x, mover.offset_y)
    set_pair(walker.move, dx, dy)
    set_pair(walker.arrival, dx, dy)
    set_pair(walker.stride, dx, dy)
    set_pair(walker.last_plane, 0.0, 0.0)
    walker.iterations = walker.load_count = 0
    walker.pushed = NOBODY
    walker.has_feet = walker.is_falling = walker.may_push = False


@inline
def hit_at(batch: Batch, index: int) -> Record:
    """A hit in the report. Once that is full, all share its last place."""
    return batch.report[batch.trigger_start + batch.room :].view(SLIDE_HIT)[min(index, batch.room - 1)]


@part
def _report_hit(bodies: Bodies, batch: Batch, touch: Touch) -> None:
    """List a solid once for each character, with the last normal."""
    body, index = bodies.id[body_of(bodies, touch.shape)], batch.first_hit
    while index < batch.hit_count and (index >= batch.room - 1 or hit_at(batch, index).id != body):
        index += 1
    batch.hit_count = max(batch.hit_count, index + 1)
    hit = hit_at(batch, index)
    hit.id = body
    hit.shape = touch.shape
    set_pair(hit.normal, touch.x + 0.0, touch.y + 0.0)


@inline
def stand(bodies: Bodies, batch: Batch, walker: Record, floor: Touch) -> None:
    walker.on_floor = walker.is_grounded = True
    walker.floor_shape = floor.shape
    set_pair(walker.floor_normal, floor.x + 0.0, floor.y + 0.0)
    if walker.is_reported:
        _report_hit(bodies, batch, floor)


@bare_kernel
def meet(bodies: Bodies, batch: Batch, walker: Record, hit: Touch, is_floor: bool) -> None:
    """Note a solid as a floor, a ceiling or a wall. A body that gives way to a push is no wall."""
    walker.hit = body_of(bodies, hit.shape)
    set_pair(walker.normal, hit.x + 0.0, hit.y + 0.0)
    upward = along_up(feet_of(batch, walker), hit.x, hit.y)
    if is_floor or upward >= batch.floor_cosine:
        stand(bodies, batch, walker, hit)
        return
    if upward <= -batch.floor_cosine:
        walker.on_ceiling = True
    elif not (walker.hit == walker.pushed and walker.has_given_way):
        walker.on_wall = True
    if walker.is_reported:
        _report_hit(bodies, batch, hit)


@bare_kernel
def _report_triggers(bodies: Bodies, batch: Batch, caster: Record, dx: float, dy: float) -> None:
    search, vertices = local(SEARCH), bodies.vertices
    for own in range(caster.first_own, caster.own_stop):
        shape = shape_at(bodies, own, 0.0)
        start_search(caster, search, bounds(shape, 0.0, vertices), dx, dy, True)
        while next_shape(bodies, bodies.solids, caster, search, 1.0):
            if cast_ray(shape, shape_at(bodies, search.shape, 0.0), dx, dy, vertices)[0] <= 1:
                at = batch.trigger_start + min(batch.trigger_count, batch.room - 1)
                batch.report[at] = bodies.id[body_of(bodies, search.shape)]
                batch.trigger_count += 1


@bare_kernel
def advance(bodies: Bodies, batch: Batch, walker: Record, dx: float, dy: float) -> None:
    """Move a walker along a path that is known to be free."""
    mover, caster = bodies.movers[walker.place], walker.caster
    x, y = mover.offset_x + dx, mover.offset_y + dy
    is_unlisted = max(abs(x), abs(y), abs(mover.offset_x), abs(mover.offset_y)) >= walker.listed_reach
    if walker.is_reported and (caster.triggers != 0 or is_unlisted):
        _report_triggers(bodies, batch, caster, dx, dy)
    mover.offset_x, mover.offset_y = x, y

    # Once it leaves its padded box, those who come after would not find it.
    if max(abs(x - mover.anchor_x), abs(y - mover.anchor_y)) > mover.padding * (1 - 1e-9):
        mover.anchor_x, mover.anchor_y = x, y
        update_body(bodies, caster.row)
