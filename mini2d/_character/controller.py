"""One character's turn: its ride, its way out of overlaps, its own move and its snap to the ground.

Between turns, steps pass. `pass_time` then notes the fast platforms that have run into each character.
"""

import math
from typing import NamedTuple

from numba import int64, uint64

from mini2d._character.actor import (
    RIDING,
    SQUEEZED,
    WALKING,
    SlideBatch,
    advance,
    dot,
    forget_surfaces,
    get_pair,
    has_up,
    is_listed,
    meet,
    offset_of,
    position_now,
    progress_of,
    set_out,
    set_pair,
    stand,
)
from mini2d._character.ground import floor_below, floor_pressed, ground_slack, rests_on_floor
from mini2d._character.pushing import is_platform, list_loads
from mini2d._character.slide import slide_character, stride_along_floor
from mini2d._collision.bodies import (
    Bodies,
    body_of,
    faces_internal_edge,
    is_compound,
    min_extent_of,
    row_of_id,
    shape_of,
    shapes_of,
)
from mini2d._collision.cast_search import (
    CAST,
    NOBODY,
    SEARCH,
    Touch,
    is_static,
    next_shape,
    no_touch,
    own_filter,
    start_body,
    start_search,
)
from mini2d._collision.casts import cast_from, deepest_overlap, layers_entered, nearest_free_spot
from mini2d._collision.character_contacts import remembered_shape, widest_separation
from mini2d._collision.one_way import has_one_way, passes
from mini2d._collision.proxies import regroup
from mini2d._collision.store import Store
from mini2d._geometry.cast import cast_shape, rounding_slop
from mini2d._geometry.distance import contact_between, contact_point
from mini2d._geometry.shapes import Shape, bounds, length, rotated, shifted
from mini2d._geometry.surfaces import FLUSH, SUNK, support
from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.structs import local
from mini2d._runtime.types import BitMask, Record

_MOST_OVERLAPS = 8
_NARROWEST_WEDGE = 0.03  # the square of the sine of 10°. A wedge that is narrower holds a character fast.

# Overlaps, in min extents.
_CRUSHED = 0.05  # one that cannot be left crushes from here on
_LEFT_OVERLAP = 0.25  # of a fast platform's push, this is left for depenetration to take and to report
_BURIED = 0.5  # more than a tight fit


class Ride(NamedTuple):
    floor: int  # the row that a character still stands on, or NOBODY
    x: float  # how far that has left it behind
    y: float


@inline
def _foothold(bodies: Bodies, row: int, floor: int, cos: float, sin: float) -> tuple[float, float]:
    """Where a character stood, from the position of its floor, which has since turned by `cos, sin`."""
    (x, y), stance, vertices = get_pair(bodies.floor_normal[row]), bodies.stance[row], bodies.vertices

    # The floor's shape as it was, with the floor's position as the origin.
    now = shape_of(bodies, remembered_shape(bodies, row, 0, floor))
    old_x, old_y = rotated(now.x - bodies.position[floor, 0], now.y - bodies.position[floor, 1], cos, -sin)
    old_cos, old_sin = rotated(now.cos, now.sin, cos, -sin)
    ground = Shape(old_x, old_y, now.radius, now.half_x, now.half_y, old_cos, old_sin, now.first, now.corners)

    # The character's lowest shape, likewise.
    dx = stance[0] - stance[2] - bodies.position[row, 0]
    dy = stance[1] - stance[3] - bodies.position[row, 1]
    foot, lowest = ground, math.inf
    for own in range(*shapes_of(bodies, row)):
        shape = shifted(shape_of(bodies, own), dx, dy)
        height = shape.x * x + shape.y * y - support(shape, -x, -y, vertices)
        if height < lowest:
            foot, lowest = shape, height
    return contact_point(ground, foot, x, y, vertices)


@bare_kernel
def _surface_travel(bodies: Bodies, row: int, floor: int) -> tuple[float, float]:
    """How far a floor that turns or is a conveyor belt has taken the spot under a character's feet."""
    (old_cos, old_sin), (x, y) = get_pair(bodies.floor_rotation[row]), get_pair(bodies.floor_normal[row])
    if old_cos == 0 and old_sin == 0:  # an earlier release saved this world
        return 0.0, 0.0
    dx = dy = 0.0
    if (old_cos, old_sin) != get_pair(bodies.rotation[floor]):
        cos, sin = rotated(bodies.rotation[floor, 0], bodies.rotation[floor, 1], old_cos, -old_sin)
        foot_x, foot_y = _foothold(bodies, row, floor, cos, sin)
        dx, dy = rotated(foot_x, foot_y, cos - 1, sin)
        x, y = rotated(x, y, cos, sin)
    travel = bodies.surface_speed[floor] * bodies.time_since_slide[row]
    return dx + travel * y, dy - travel * x


@part
def ride_of(bodies: Bodies, row: int, extent: float) -> Ride:
    """What the floor of a character's last slide has done since."""
    floor, stance = row_of_id(bodies, bodies.floor[row], row), bodies.stance[row]
    if floor < 0:
        return Ride(NOBODY, 0.0, 0.0)
    (x, y), (floor_x, floor_y) = position_now(bodies, row), position_now(bodies, floor)
    ride_x, ride_y = floor_x - stance[2], floor_y - stance[3]
    has_turned = get_pair(bodies.floor_rotation[row]) != get_pair(bodies.rotation[floor])
    if has_turned or bodies.surface_speed[floor] != 0:
        dx, dy = _surface_travel(bodies, row, floor)
        ride_x, ride_y = ride_x + dx, ride_y + dy
    return remaining_ride(floor, ride_x, ride_y, x - stance[0], y - stance[1], extent)


@inline
def remaining_ride(floor: int, x: float, y: float, own_x: float, own_y: float, extent: float) -> Ride:
    """A ride by `x, y`, for a character that has already been moved by `own_x, own_y`.

    A step or a push may have taken it part of the way. One that has gone further was put elsewhere.
    """
    if length(own_x, own_y) > length(x, y) + SUNK * extent:
        return Ride(NOBODY, 0.0, 0.0)
    return Ride(floor, x - own_x, y - own_y) if x != 0 or y != 0 else Ride(floor, 0.0, 0.0)


@bare_kernel
def take_ride(bodies: Bodies, batch: SlideBatch, dx: float, dy: float) -> None:
    """Move the character as its floor has moved, and with it all that it bears."""
    actor = batch.actors[0]
    set_out(bodies, actor, dx, dy)
    list_loads(bodies, batch, actor)
    slide_character(bodies, batch, RIDING)
    forget_surfaces(actor)


@bare_kernel
def _push_out(bodies: Bodies, batch: SlideBatch, depth: float, x: float, y: float, cause: int) -> float:
    """Slide the character by `depth` along the normal `x, y`. Returns how far it gets along that."""
    actor = batch.actors[0]
    set_out(bodies, actor, depth * x, depth * y)
    slide_character(bodies, batch, cause)
    dx, dy = progress_of(bodies, actor)
    gain = dx * x + dy * y

    # A surface has bent the move, so the character is in a wedge. It goes on that way until it is out.
    if cause == SQUEEZED and _NARROWEST_WEDGE * depth < gain < (1 - FLUSH) * depth:
        set_out(bodies, actor, dx * (depth / gain - 1), dy * (depth / gain - 1))
        slide_character(bodies, batch, cause)
        dx, dy = progress_of(bodies, actor)
        gain += dx * x + dy * y
    return gain


@inline
def _is_moving_platform(bodies: Bodies, row: int) -> bool:
    if bodies.mass[row] < math.inf or get_pair(bodies.velocity[row]) == (0.0, 0.0):
        return False
    return not (bodies.static[row] or bodies.trigger[row] or bodies.bullet[row] or bodies.is_character[row])


@bare_kernel
def _yield_to_platforms(bodies: Bodies, batch: SlideBatch, dx: float, dy: float) -> None:
    """Take the push of the platforms that have run into the character since its last slide."""
    actor, cast, depth = batch.actors[0], batch.actors[0].cast, length(dx, dy)

    # A platform that has gone right through it is now in its way, and may be made of several bodies.
    ahead = cast_from(bodies, cast, 0.0, 0.0, dx, dy).touch
    if ahead.shape >= 0:
        row = body_of(bodies, ahead.shape)
        if _is_moving_platform(bodies, row) and dot(bodies.velocity[row], dx, dy) > 0:
            cast.ignored_mass = math.inf
    gain = _push_out(bodies, batch, depth, dx / depth, dy / depth, SQUEEZED)
    cast.ignored_mass = 0.0
    actor.is_crushed |= depth - gain > _CRUSHED * cast.extent


@inline
def _is_buried(bodies: Bodies, cast: Record, depth: float, solid: Touch) -> bool:
    """Whether a character is so deep in the level that the nearest side of this solid is no way out."""
    if not is_static(bodies, solid.shape) or depth <= _BURIED * cast.extent:
        return False
    is_internal_edge = faces_internal_edge(bodies, shape_of(bodies, solid.shape), solid.x, solid.y)
    return (
        is_internal_edge
        or cast_from(bodies, cast, 0.0, 0.0, depth * solid.x, depth * solid.y).touch.shape >= 0
    )


@inline
def _leave_overlaps(bodies: Bodies, batch: SlideBatch, dx: float, dy: float, clear_of: BitMask) -> None:
    """Leave one solid after another, deepest first. The character will then move by `dx, dy`."""
    actor, cast, earlier_shoves = batch.actors[0], batch.actors[0].cast, batch.shove_count
    for attempt in range(_MOST_OVERLAPS + 1):
        depth, solid = deepest_overlap(bodies, cast, 0.0, 0.0, clear_of)
        if solid.shape < 0:
            return
        row = int64(body_of(bodies, solid.shape))
        if attempt == _MOST_OVERLAPS:
            break

        # From inside the level, it goes to the nearest free spot.
        if _is_buried(bodies, cast, depth, solid):
            distance, way = nearest_free_spot(bodies, cast)
            if way.shape < 0:
                break
            advance(bodies, batch, actor, distance * way.x, distance * way.y)
            meet(bodies, batch, actor, way, False)
            return

        # From any other overlap it slides out, so that it goes through nothing.
        cause = SQUEEZED if is_platform(bodies, batch, row) else WALKING
        gain = _push_out(bodies, batch, depth, solid.x, solid.y, cause)
        if dx * solid.x + dy * solid.y <= 0:
            meet(bodies, batch, actor, solid, False)
        if gain <= FLUSH * depth:
            break

    # A jointed body gives way a step late, so a platform may gain on it for two steps.
    bearable = _CRUSHED * cast.extent
    if batch.shove_count > earlier_shoves:
        bearable += 2 * widest_separation(bodies, cast.row, row, bodies.last_dt)

    # It is hemmed in. A one-way body lets it through, and any other crushes it.
    if depth > bearable and not has_one_way(bodies, cast, solid.shape):
        actor.is_crushed = True
        meet(bodies, batch, actor, solid, False)


@inline
def _walk(bodies: Bodies, batch: SlideBatch, actor: Record, dx: float, dy: float, slack: float) -> None:
    """Make the character's own move."""
    rise = dot(actor.up, dx, dy)
    set_out(bodies, actor, dx, dy)
    set_pair(actor.stride, dx - rise * actor.up[0], dy - rise * actor.up[1])
    actor.has_feet = rise <= 0 and has_up(actor)
    actor.is_falling = rise < 0
    actor.may_push = batch.push

    # A character that presses on the floor that it touches sets out along it, and cannot meet it again.
    ground = floor_pressed(bodies, actor, dx, dy) if actor.is_falling else no_touch()
    if ground.shape >= 0:
        meet(bodies, batch, actor, ground, True)
        set_pair(actor.move, *stride_along_floor(batch, actor, ground.x, ground.y))
        set_pair(actor.last_plane, ground.x, ground.y)
        actor.cast.skipped = body_of(bodies, ground.shape)

    # Steps start from a floor, and at constant speed the move follows the floor from its start.
    elif actor.has_feet and (batch.constant_speed or (batch.step_height > 0 and not actor.is_grounded)):
        _, ground = floor_below(bodies, actor, 0.0, slack)
        actor.is_grounded |= ground.shape >= 0
        if ground.shape >= 0 and batch.constant_speed:
            set_pair(actor.move, *stride_along_floor(batch, actor, ground.x, ground.y))
            if actor.is_falling:
                meet(bodies, batch, actor, ground, True)

    if get_pair(actor.move) == (0.0, 0.0):
        advance(bodies, batch, actor, 0.0, 0.0)  # for the triggers that it stands in
    slide_character(bodies, batch, WALKING)


@inline
def _find_ground(bodies: Bodies, batch: SlideBatch, actor: Record, slack: float) -> None:
    """Find a floor that the move did not press on, and snap down to it."""
    snap = batch.snap if actor.is_grounded else 0.0
    if not actor.has_feet or (actor.on_floor and (snap == 0 or rests_on_floor(bodies, actor))):
        return
    drop, ground = floor_below(bodies, actor, snap, slack)
    if ground.shape >= 0:
        stand(bodies, batch, actor, ground)
        if snap > 0:
            advance(bodies, batch, actor, -drop * actor.up[0], -drop * actor.up[1])


@inline
def _layers_clear(bodies: Bodies, actor: Record) -> BitMask:
    """The layers whose one-way bodies the character is outside."""
    cast, mover = actor.cast, bodies.movers[actor.place]
    if cast.one_ways == 0 and is_listed(actor, mover.offset_x, mover.offset_y):
        return bodies.mask[cast.row]
    if actor.on_floor and not is_compound(bodies, body_of(bodies, actor.floor_shape)):
        cast.skipped = body_of(bodies, actor.floor_shape)
    return bodies.mask[cast.row] & ~uint64(layers_entered(bodies, cast))


@bare_kernel
def move_character(bodies: Bodies, batch: SlideBatch, dx: float, dy: float) -> BitMask:
    """Move the first actor. Returns the layers that it is now `clear_of`."""
    actor = batch.actors[0]
    row, extent = actor.cast.row, actor.cast.extent
    actor.step_height = batch.step_height
    is_where_left = position_now(bodies, row) == get_pair(bodies.stance[row])

    # First the world moves the character.
    ride = ride_of(bodies, row, extent)
    if ride.x != 0 or ride.y != 0:
        if offset_of(bodies, ride.floor) == (0.0, 0.0):  # a step or a write may have put the floor in its way
            actor.cast.skipped = ride.floor
        take_ride(bodies, batch, ride.x, ride.y)
    push_x, push_y = get_pair(bodies.platform_push[row])
    if is_where_left and (push_x != 0 or push_y != 0):
        _yield_to_platforms(bodies, batch, push_x, push_y)
    _leave_overlaps(bodies, batch, dx, dy, bodies.clear_of[row] if is_where_left else uint64(0))

    # Then it moves itself.
    actor.is_grounded = actor.on_floor or ride.floor >= 0
    slack = ground_slack(bodies, extent, ride.floor, dx, dy)
    _walk(bodies, batch, actor, dx, dy, slack)
    _find_ground(bodies, batch, actor, slack)
    return _layers_clear(bodies, actor)


@bare_kernel
def _age_characters(bodies: Bodies, time: float) -> float:
    """Let time pass. Returns how far the platforms went that may have passed a character's middle, or 0."""
    regroup(bodies)
    rows = bodies.dynamic_rows[: bodies.dynamic_count]
    has_characters, furthest, leap = False, 0.0, 0.0
    for row in rows:
        if bodies.is_character[row]:
            bodies.time_since_slide[row] += time
            has_characters = True
        elif _is_moving_platform(bodies, row):
            travel = time * length(bodies.velocity[row, 0], bodies.velocity[row, 1])
            furthest = max(furthest, travel)
            leap = max(leap, travel - min_extent_of(bodies, row))
    bodies.may_have_characters = has_characters
    if leap > 0:
        for row in rows:
            if bodies.is_character[row] and min_extent_of(bodies, row) < leap:
                return furthest
    return 0.0


@inline
def _sweep_platforms(bodies: Bodies, row: int, time: float, furthest: float) -> None:
    """Add to a character's `platform_push` the greatest push of the platforms that have just run into it."""
    cast, search, vertices = local(CAST), local(SEARCH), bodies.vertices
    start_body(bodies, cast, row, min_extent_of(bodies, row), own_filter(bodies, row))
    owed_x, owed_y = get_pair(bodies.platform_push[row])
    greatest = 0.0
    for own in range(cast.first_own, cast.own_stop):
        shape = shifted(shape_of(bodies, own), owed_x, owed_y)
        start_search(cast, search, bounds(shape, furthest, vertices), 0.0, 0.0, False)
        while next_shape(bodies, bodies.solids, cast, search, 0.0):
            other = int64(body_of(bodies, search.shape))
            if not _is_moving_platform(bodies, other) or bodies.id[other] == bodies.floor[row]:
                continue
            dx, dy = time * bodies.velocity[other, 0], time * bodies.velocity[other, 1]
            if length(dx, dy) <= cast.extent + min_extent_of(bodies, other):
                continue

            # Seen from the platform as it started, the character comes toward it.
            start = shifted(shape_of(bodies, search.shape), -dx, -dy)
            slop = rounding_slop(shape, start) + FLUSH * cast.extent
            share, x, y = cast_shape(shape, start, -dx, -dy, slop, vertices)
            if share >= 1:
                continue
            gap = contact_between(start, shape, vertices)[0]
            push = (1 - share) * (dx * x + dy * y) - _LEFT_OVERLAP * cast.extent
            if push > greatest and not passes(bodies, cast, Touch(search.shape, own, x, y), gap, slop):
                greatest = push
                set_pair(bodies.platform_push[row], owed_x + push * x, owed_y + push * y)


@bare_kernel
def _run_into_characters(bodies: Bodies, time: float, furthest: float) -> None:
    for row in bodies.dynamic_rows[: bodies.dynamic_count]:
        if bodies.is_character[row] and bodies.mass[row] == math.inf:  # the step pushes any other
            _sweep_platforms(bodies, int64(row), time, furthest)


def pass_time(store: Store, time: float) -> None:
    """Tell a world's characters that steps have taken so much time."""
    bodies = store.bodies
    if bodies.may_have_characters and (furthest := _age_characters(bodies, time)):
        store.prepare(bodies.dynamic_count)
        _run_into_characters(bodies, time, furthest)
