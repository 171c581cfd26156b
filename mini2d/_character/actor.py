"""An actor is a character, or a body that it moves: where it has got to, and what it has met on its way."""

import math
from typing import Annotated

import numpy as np
from numba import int64

from mini2d._collision.bodies import Bodies, body_of, min_extent_of, place_of, rest_mover, shape_of
from mini2d._collision.cast_search import (
    CAST,
    NOBODY,
    SEARCH,
    Touch,
    gather,
    next_shape,
    shape_at,
    start_mover,
    start_search,
)
from mini2d._collision.proxies import update_body
from mini2d._geometry.cast import cast_ray
from mini2d._geometry.shapes import bounds
from mini2d._results.motion import SLIDE_HIT, SLIDE_ROW
from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.structs import Struct, local, struct
from mini2d._runtime.types import BitMask, Ints, Layout, Record, Records, Vectors
from mini2d._runtime.vector import load, maximum, minimum, pack, store

_LISTED_REACH = 2.0  # in a body's sizes: a list of all that lies further would cost more than it saves

# Why a character is moving, which decides what it may move in turn.
WALKING, RIDING, SQUEEZED = (int64(cause) for cause in range(3))

ACTOR = np.dtype(
    [
        ("cast", CAST),
        ("place", "i8"),  # in `movers`
        ("listed", "f8", 4),  # the cast's list has all that it can touch with an offset in this box
        ("up", "f8", 2),
        ("floor_cosine", "f8"),  # of the steepest floor
        ("step_height", "f8"),
        ("is_reported", "?"),  # its hits and triggers go in the result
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
        ("is_carried", "?"),  # it lies on the actor before it, which is not pushing it
        ("first_load", "i8"),  # its range of `batch.loads`
        ("load_stop", "i8"),
        # What it has met.
        ("hit", "i8"),  # the last row, or NOBODY
        ("normal", "f8", 2),
        ("floor_shape", "i8"),  # or NOBODY
        ("floor_normal", "f8", 2),
        *[(name, "?") for name in ("on_floor", "on_wall", "on_ceiling", "is_crushed")],
    ],
    align=True,
)

# How its turn left a character. The world's columns get it when the whole call has succeeded.
OUTCOME = np.dtype(
    [("position", "f8", 2), ("floor_position", "f8", 2), ("floor_shape", "i8"), ("clear_of", "u8")]
)

# How a pushed body that rotates will turn about its centre of mass, and how that centre then shifts.
SPIN = np.dtype([("row", "i8"), ("pusher", "i8"), ("angle", "f8"), ("shift", "f8", 2)])

# A push on a jointed body: the speed that it must have along a direction, at a lever from its centre of mass.
# `strength` is the mass of the heaviest assembly that it moves as a whole.
SHOVE = np.dtype(
    [("row", "i8"), ("direction", "f8", 2), ("lever", "f8"), ("speed", "f8"), ("strength", "f8")]
)


@struct
class SlideBatch(Struct):
    """The arguments of a call, and its working memory. Vectors have one row for all, or one each."""

    ids: Ints
    displacements: Vectors
    ups: Vectors
    floor_cosine: float
    snap: float
    step_height: float
    push: bool
    constant_speed: bool

    # By character.
    results: Annotated[Records, Layout(SLIDE_ROW)]
    outcomes: Annotated[Records, Layout(OUTCOME)]
    has_begun: bool
    next: int  # the place of the next character, or of the mover that is at fault
    masks: BitMask  # of the characters, which need no layer of dynamic bodies unless they may meet one
    riders: Ints  # the places of the characters that stand on a body which a later one may move
    rider_count: int

    # Lists whose counts go on when they are full. The call then starts again, with more room.
    triggers: Ints
    trigger_count: int
    hits: Annotated[Records, Layout(SLIDE_HIT)]
    hit_count: int
    first_hit: int  # of the character whose turn it is
    spins: Annotated[Records, Layout(SPIN)]
    spin_count: int
    shoves: Annotated[Records, Layout(SHOVE)]
    shove_count: int

    # One move of one character.
    cause: int  # WALKING, RIDING or SQUEEZED
    actors: Annotated[Records, Layout(ACTOR)]  # the character, and then a chain of bodies that it moves
    loads: Ints  # the rows that lie on each actor, and have yet to follow it
    moved: Ints  # the rows that have been pushed or carried
    moved_count: int
    repeats: int  # how often one of them was moved again
    is_overloaded: bool  # one of those three arrays is full, so the call must start again
    assembly: Ints  # the rows that joints link to a shoved body


@inline
def get_pair(pair: Record) -> tuple[float, float]:
    return pair[0], pair[1]


@inline
def set_pair(pair: Record, x: float, y: float) -> None:
    pair[0], pair[1] = x, y


@inline
def dot(pair: Record, x: float, y: float) -> float:
    return pair[0] * x + pair[1] * y


@inline
def has_up(actor: Record) -> bool:
    return get_pair(actor.up) != (0.0, 0.0)


@inline
def is_overhead(actor: Record, x: float, y: float) -> bool:
    """Whether a surface with the normal `x, y` is a ceiling, or lies on the actor."""
    return dot(actor.up, x, y) <= -actor.floor_cosine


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
def progress_of(bodies: Bodies, actor: Record) -> tuple[float, float]:
    """How far an actor has come since it set out."""
    mover = bodies.movers[actor.place]
    return mover.offset_x - actor.start[0], mover.offset_y - actor.start[1]


@bare_kernel
def list_nearby(bodies: Bodies, actor: Record) -> None:
    """Gather what an actor may touch with an offset in `listed`, which is first cut down if it is large."""
    left = low = math.inf
    right = high = -math.inf
    for own in range(actor.cast.first_own, actor.cast.own_stop):
        box = bounds(shape_of(bodies, own), 0.0, bodies.vertices)
        left, low, right, high = min(left, box[0]), min(low, box[1]), max(right, box[2]), max(high, box[3])
    listed, most = actor.listed, _LISTED_REACH * max(right - left, high - low)
    store(listed, 0, minimum(maximum(load(listed, 0, 4), -most), most))
    gather(bodies, actor.cast, (left + listed[0], low + listed[1], right + listed[2], high + listed[3]))


@inline
def is_listed(actor: Record, x: float, y: float) -> bool:
    """Whether the cast's list has all that an actor touches with the offset `x, y`."""
    listed = actor.listed
    return (x > listed[0]) & (y > listed[1]) & (x < listed[2]) & (y < listed[3])


@inline
def forget_surfaces(actor: Record) -> None:
    actor.hit = actor.floor_shape = NOBODY
    actor.on_floor = actor.on_wall = actor.on_ceiling = False
    set_pair(actor.normal, 0.0, 0.0)
    set_pair(actor.floor_normal, 0.0, 0.0)


@bare_kernel
def start_actor(
    bodies: Bodies,
    batch: SlideBatch,
    actor: Record,
    place: int,
    up: tuple[float, float],
    rise: float,
    reach: float,
) -> None:
    """Make an actor of a mover. It is likely to keep within `reach` of a move by `rise` along `up`."""
    start_mover(bodies, actor.cast, place)
    actor.place = place
    set_pair(actor.up, *up)
    actor.floor_cosine, actor.step_height = batch.floor_cosine, 0.0
    actor.first_load = 0
    actor.is_reported = actor.is_grounded = actor.is_carried = actor.is_crushed = False
    forget_surfaces(actor)
    x, y = rise * up[0], rise * up[1]
    moves = min(x, 0.0) - reach, min(y, 0.0) - reach, max(x, 0.0) + reach, max(y, 0.0) + reach
    store(actor.listed, 0, pack(moves))
    list_nearby(bodies, actor)


@inline
def set_out(bodies: Bodies, actor: Record, dx: float, dy: float) -> None:
    """Start a plain move, which knows nothing of feet and pushes nothing."""
    mover = bodies.movers[actor.place]
    set_pair(actor.start, mover.offset_x, mover.offset_y)
    set_pair(actor.move, dx, dy)
    set_pair(actor.arrival, dx, dy)
    set_pair(actor.stride, dx, dy)
    set_pair(actor.last_plane, 0.0, 0.0)
    actor.iterations = 0
    actor.load_stop = actor.first_load
    actor.pushed = NOBODY
    actor.has_feet = actor.is_falling = actor.may_push = False


@part
def _report_hit(bodies: Bodies, batch: SlideBatch, touch: Touch) -> None:
    """List a solid once for each character, with the last normal."""
    body, index = bodies.id[body_of(bodies, touch.shape)], batch.first_hit
    while index < batch.hit_count and (index >= len(batch.hits) or batch.hits[index].id != body):
        index += 1
    batch.hit_count = max(batch.hit_count, index + 1)
    if index < len(batch.hits):
        hit = batch.hits[index]
        hit.id, hit.shape = body, touch.shape
        set_pair(hit.normal, touch.x + 0.0, touch.y + 0.0)


@inline
def stand(bodies: Bodies, batch: SlideBatch, actor: Record, floor: Touch) -> None:
    actor.on_floor = actor.is_grounded = True
    actor.floor_shape = floor.shape
    set_pair(actor.floor_normal, floor.x + 0.0, floor.y + 0.0)
    if actor.is_reported:
        _report_hit(bodies, batch, floor)


@bare_kernel
def meet(bodies: Bodies, batch: SlideBatch, actor: Record, hit: Touch, is_floor: bool) -> None:
    """Note a solid as a floor, a ceiling or a wall. A body that gives way to a push is no wall."""
    actor.hit = body_of(bodies, hit.shape)
    set_pair(actor.normal, hit.x + 0.0, hit.y + 0.0)
    if is_floor or dot(actor.up, hit.x, hit.y) >= actor.floor_cosine:
        stand(bodies, batch, actor, hit)
        return
    if is_overhead(actor, hit.x, hit.y):
        actor.on_ceiling = True
    elif not (actor.hit == actor.pushed and actor.has_given_way):
        actor.on_wall = True
    if actor.is_reported:
        _report_hit(bodies, batch, hit)


@bare_kernel
def _report_triggers(bodies: Bodies, batch: SlideBatch, cast: Record, dx: float, dy: float) -> None:
    search, vertices = local(SEARCH), bodies.vertices
    for own in range(cast.first_own, cast.own_stop):
        shape = shape_at(bodies, own, 0.0)
        start_search(cast, search, bounds(shape, 0.0, vertices), dx, dy, True)
        while next_shape(bodies, bodies.solids, cast, search, 1.0):
            if cast_ray(shape, shape_at(bodies, search.shape, 0.0), dx, dy, vertices)[0] <= 1:
                if batch.trigger_count < len(batch.triggers):
                    batch.triggers[batch.trigger_count] = bodies.id[body_of(bodies, search.shape)]
                batch.trigger_count += 1


@bare_kernel
def advance(bodies: Bodies, batch: SlideBatch, actor: Record, dx: float, dy: float) -> None:
    """Move an actor along a path that is known to be free."""
    mover, cast = bodies.movers[actor.place], actor.cast
    x, y = mover.offset_x + dx, mover.offset_y + dy
    is_known = is_listed(actor, x, y) & is_listed(actor, mover.offset_x, mover.offset_y)
    if actor.is_reported and (cast.triggers != 0 or not is_known):
        _report_triggers(bodies, batch, cast, dx, dy)
    mover.offset_x, mover.offset_y = x, y

    # Once it leaves its padded box, those who come after would not find it.
    if max(abs(x - mover.anchor_x), abs(y - mover.anchor_y)) > mover.padding * (1 - 1e-9):
        mover.anchor_x, mover.anchor_y = x, y
        update_body(bodies, cast.row)
