"""What moving bodies do to characters: floors carry them, and fast platforms run into them."""

import math
from typing import NamedTuple

from numba import int64

from mini2d._character.depenetration import CRUSHED, push_out
from mini2d._character.pushing import list_loads
from mini2d._character.slide import slide_character
from mini2d._character.walker import (
    RIDING,
    SQUEEZED,
    Batch,
    forget_surfaces,
    get_pair,
    position_now,
    set_out,
    set_pair,
)
from mini2d._collision.bodies import Bodies, body_of, min_extent_of, row_of_id, shape_of, shapes_of
from mini2d._collision.caster import (
    CASTER,
    NOBODY,
    SEARCH,
    goes_through,
    next_shape,
    own_filter,
    start_body,
    start_search,
)
from mini2d._collision.casts import cast_from
from mini2d._collision.character_contacts import remembered_shape
from mini2d._collision.proxies import regroup
from mini2d._collision.store import Store
from mini2d._geometry.cast import cast_shape, rounding_slop
from mini2d._geometry.distance import contact_between, contact_point
from mini2d._geometry.shapes import Shape, bounds, length, rotated, shifted
from mini2d._geometry.surfaces import FLUSH, SUNK, support
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.structs import local

_LEFT_OVERLAP = (
    0.25  # of a min extent. Depenetration takes the last of a fast platform's push, and reports it.
)


class Ride(NamedTuple):
    floor: int  # the row that a character still stands on, or NOBODY
    x: float  # how far that has left it behind
    y: float


@inline
def _foothold(bodies: Bodies, row: int, floor: int, cos: float, sin: float) -> tuple[float, float]:
    """Where a character stood, from the position of its floor, which has since turned by `cos, sin`."""
    (x, y), vertices = get_pair(bodies.floor_normal[row]), bodies.vertices
    stance = bodies.stance[row]

    # Both shapes as they were, with the floor's position as the origin.
    now = shape_of(bodies, remembered_shape(bodies, row, 0, floor))
    pivot_x, pivot_y = rotated(
        now.x - bodies.position[floor, 0], now.y - bodies.position[floor, 1], cos, -sin
    )
    old_cos, old_sin = rotated(now.cos, now.sin, cos, -sin)
    ground = Shape(
        pivot_x, pivot_y, now.radius, now.half_x, now.half_y, old_cos, old_sin, now.first, now.corners
    )
    dx = stance[0] - stance[2] - bodies.position[row, 0]
    dy = stance[1] - stance[3] - bodies.position[row, 1]
    first, stop = shapes_of(bodies, row)
    foot, lowest = shifted(shape_of(bodies, first), dx, dy), math.inf
    for own in range(first, stop):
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
    floor = row_of_id(bodies, bodies.floor[row], row)
    if floor < 0:
        return Ride(NOBODY, 0.0, 0.0)
    stance, (x, y), (floor_x, floor_y) = (
        bodies.stance[row],
        position_now(bodies, row),
        position_now(bodies, floor),
    )
    ride_x, ride_y = floor_x - stance[2], floor_y - stance[3]
    if bodies.surface_speed[floor] != 0 or get_pair(bodies.floor_rotation[row]) != get_pair(
        bodies.rotation[floor]
    ):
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
def take_ride(bodies: Bodies, batch: Batch, dx: float, dy: float) -> None:
    """Move the first walker as its floor has moved, and with it all that it bears."""
    walker = batch.walkers[0]
    set_out(bodies, walker, dx, dy)
    list_loads(bodies, batch, walker)
    slide_character(bodies, batch, int64(RIDING))
    forget_surfaces(walker)


@inline
def _is_moving_platform(bodies: Bodies, row: int) -> bool:
    if bodies.mass[row] < math.inf or (bodies.velocity[row, 0] == 0 and bodies.velocity[row, 1] == 0):
        return False
    return not (bodies.static[row] or bodies.trigger[row] or bodies.bullet[row] or bodies.is_character[row])


@bare_kernel
def yield_to_platforms(bodies: Bodies, batch: Batch, dx: float, dy: float) -> None:
    """Take the push of the platforms that have run into the first walker since its last slide."""
    walker, depth = batch.walkers[0], length(dx, dy)
    caster = walker.caster

    # A platform that has gone right through it is now in its way, and may be made of several bodies.
    ahead = cast_from(bodies, caster, 0.0, 0.0, dx, dy)
    if ahead.shape >= 0 and _is_moving_platform(bodies, int64(body_of(bodies, ahead.shape))):
        row = body_of(bodies, ahead.shape)
        is_leading = bodies.velocity[row, 0] * dx + bodies.velocity[row, 1] * dy > 0
        caster.ignored_mass = math.inf if is_leading else 0.0
    gain = push_out(bodies, batch, depth, dx / depth, dy / depth, int64(SQUEEZED))
    caster.ignored_mass = 0.0
    walker.is_crushed |= depth - gain > CRUSHED * caster.extent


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
    caster, search, vertices = local(CASTER), local(SEARCH), bodies.vertices
    start_body(bodies, caster, row, min_extent_of(bodies, row), own_filter(bodies, row))
    owed_x, owed_y = get_pair(bodies.platform_push[row])
    greatest = 0.0
    for own in range(caster.first_own, caster.own_stop):
        shape = shifted(shape_of(bodies, own), owed_x, owed_y)
        start_search(caster, search, bounds(shape, furthest, vertices), 0.0, 0.0, False)
        while next_shape(bodies, bodies.solids, caster, search, 0.0):
            other = int64(body_of(bodies, search.shape))
            if not _is_moving_platform(bodies, other) or bodies.id[other] == bodies.floor[row]:
                continue
            dx, dy = time * bodies.velocity[other, 0], time * bodies.velocity[other, 1]
            if length(dx, dy) <= caster.extent + min_extent_of(bodies, other):
                continue

            # Seen from the platform as it started, the character comes toward it.
            start = shifted(shape_of(bodies, search.shape), -dx, -dy)
            slop = rounding_slop(shape, start) + FLUSH * caster.extent
            share, x, y = cast_shape(shape, start, -dx, -dy, slop, vertices)
            if share >= 1:
                continue
            gap = contact_between(start, shape, vertices)[0]
            push = (1 - share) * (dx * x + dy * y) - _LEFT_OVERLAP * caster.extent
            if push > greatest and not goes_through(bodies, caster, search.shape, (gap, x, y), slop):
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
