"""Flies bullets through a step, hit by hit in order of time, after the solver has moved everything else.

Every body goes in a straight line between hits. A hit changes the velocities of both bodies at once, but the
path only of a bullet: any other keeps to the path that the solver found free for it.
"""

import math

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import MOVER, Bodies, body_of, faces_seam, place_of, shapes_of
from mini2d._collision.casts import (
    ADRIFT,
    NOBODY,
    Cast,
    Touch,
    first_hit,
    mover_of,
    own_filter,
    shape_at,
    true_surface,
)
from mini2d._collision.events import was_touching
from mini2d._collision.queries import UNDER
from mini2d._geometry.cast import cast_shape
from mini2d._geometry.contact import contact_between
from mini2d._geometry.minkowski import length
from mini2d._geometry.shape import bounds
from mini2d._geometry.surfaces import SLOWEST_BOUNCE, rebound
from mini2d._motion.impacts import note_impact
from mini2d._motion.movers import SAFE_TRAVEL, pull_of
from mini2d._motion.workspace import Workspace
from mini2d._runtime.compile import bare_kernel, inline, kernel, part
from mini2d._runtime.structs import local
from mini2d._runtime.types import Bits, Ints, Record, Records
from mini2d._spatial.heap import NO_ROW
from mini2d._spatial.walk import WALK, next_row, walk_along

_MOST_HITS = 1024  # after these a bullet waits for the next step, riding on what it last hit
_JAMMED = 16  # a hit that follows the last at once, as in a wedge, counts as this many

# A bullet's next hit, which stands only while its target has been hit `target_hits` times.
_FLIGHT = np.dtype(
    [
        ("since", "f8"),  # when it set out on its present path
        ("time", "f8"),
        ("nx", "f8"),
        ("ny", "f8"),
        ("sunk", "f8"),  # in the surface that it last met, whose normal follows
        ("up_x", "f8"),
        ("up_y", "f8"),
        ("target", "i8"),  # a shape, and the bullet's own that meets it
        ("own", "i8"),
        ("target_hits", "i8"),
        ("hits", "i8"),
        ("is_spent", "i8"),
    ]
)

_CLEAR = 1e-13  # of its speed: more than rounding, so that a bullet's new path does lead out of a surface
_SAG = 0.02
_SLACK = 1.1  # a hit may speed a bullet up this much before it outruns its box
_TINY = 5e-324  # as a negative slop, it makes a graze count


@bare_kernel
def launch(bodies: Bodies, work: Workspace, dt: float) -> None:
    """Set flying the slow bullets that the solver might have put through a solid, and pad every mover."""
    movers, constraints = bodies.movers, work.constraints[: work.constraint_count]
    bullet, rows, work.masks = bodies.bullet, bodies.mover_rows[: bodies.mover_count], 0
    for index in range(len(constraints)):
        constraint = constraints[index]
        a, b = movers[constraint.a], movers[constraint.b]
        depth = -(constraint.gap + (b.dx - a.dx) * constraint.nx + (b.dy - a.dy) * constraint.ny)
        if a.inverse_mass == 0 and depth > SAFE_TRAVEL * b.min_extent:
            b.is_flying = bullet[rows[constraint.b]]
        if b.inverse_mass == 0 and depth > SAFE_TRAVEL * a.min_extent:
            a.is_flying = bullet[rows[constraint.a]]
    for place in range(len(rows)):
        mover = movers[place]
        travel = length(mover.dx, mover.dy)
        mover.padding = travel * (1 + 1e-9)
        if bullet[rows[place]] and travel > SAFE_TRAVEL * mover.min_extent:
            mover.is_flying = True
        if mover.is_flying:
            mover.padding = _SLACK * travel + pull_of(mover) * dt * dt
        mover.reach = 0.0
        work.masks |= bodies.mask[rows[place]] if bullet[rows[place]] else uint64(0)
    bodies.is_padded = bodies.space.dynamic.is_outdated = True


@bare_kernel
def relaunch(bodies: Bodies, launched: Bits, insists: bool) -> bool:
    """If a bullet outran its padding, or it `insists`, put the movers back as `launched`, padded enough."""
    movers, is_due = bodies.movers[: bodies.mover_count], insists
    for place in range(len(movers)):
        is_due |= movers[place].reach > movers[place].padding
    before = launched.view(MOVER)
    for place in range(len(movers) * is_due):
        reach, padding = movers[place].reach, movers[place].padding
        movers[place] = before[place]
        movers[place].padding = 2 * reach if reach > padding else padding
    bodies.space.dynamic.is_outdated |= is_due
    return is_due


@inline
def _earliest(flights: Records, heats: Ints, place: int) -> None:
    """Replay a tournament from one flight up, so that `heats[1]` is the one with the earliest hit."""
    node = (len(flights) + place) >> 1
    while node:
        left, right = heats[2 * node], heats[2 * node + 1]
        is_right = flights[right].time < flights[left].time
        heats[node], node = right if is_right else left, node >> 1


@part
def _turn(mover: Record, now: float, dx: float, dy: float) -> None:
    """Bend a flying body's path at the time `now`, and keep the furthest that it has got as its reach."""
    if mover.is_flying:
        mover.reach = max(
            mover.reach, abs(mover.offset_x + now * mover.dx), abs(mover.offset_y + now * mover.dy)
        )
        mover.offset_x -= now * dx
        mover.offset_y -= now * dy
        mover.dx += dx
        mover.dy += dy


@part
def _deflect(mover: Record, now: float, x: float, y: float, span: float) -> None:
    mover.vx += x
    mover.vy += y
    _turn(mover, now, span * x, span * y)


@part
def _strike(
    a: Record, b: Record, x: float, y: float, bounce: float, friction: float, now: float, dt: float
) -> float:
    """The bullet b hits a, whose outward normal is `x, y`. Returns the impulse."""
    total, left = a.inverse_mass + b.inverse_mass, (1 - now) * dt
    share, pushes = a.inverse_mass / total if total > 0 else 0.0, 0.0
    # First the hit, and then, unless it bounces, the weight that it puts on the surface until the step ends.
    for is_weight in range(2):
        early = 0.0 if is_weight else left
        vx, vy = b.vx - a.vx - early * (b.gx - a.gx), b.vy - a.vy - early * (b.gy - a.gy)
        closing = max(-(vx * x + vy * y), 0.0)
        bounces = bounce * closing > SLOWEST_BOUNCE * max(pull_of(a), pull_of(b)) * dt and not is_weight
        push = closing * (1 + bounce if bounces else 1.0)
        change_x, change_y = rebound(vx, vy, x, y, push, friction)
        span, pushes = 0.5 * dt if is_weight else dt, pushes + push
        _deflect(a, now, -share * change_x, -share * change_y, span)
        _deflect(b, now, (1 - share) * change_x, (1 - share) * change_y, span)
        if bounces:
            break
    dx, dy = b.dx - a.dx, b.dy - a.dy
    inward = max(_CLEAR * (length(dx, dy) + length(b.dx, b.dy)) - (dx * x + dy * y), 0.0)
    share = 0.5 * a.is_flying
    _turn(a, now, -share * inward * x, -share * inward * y)
    _turn(b, now, (1 - share) * inward * x, (1 - share) * inward * y)
    return pushes / total if total > 0 else 0.0


@bare_kernel
def _cross(bodies: Bodies, row: int, start: float, stop: float, impacts: Records, count: int) -> int:
    """Note what a bullet goes into between two times: triggers, or everything if it is one itself."""
    walk, mover, trigger, vertices = (
        local(WALK),
        bodies.movers[place_of(bodies, row)],
        bodies.trigger,
        bodies.vertices,
    )
    for own in range(*shapes_of(bodies, row)):
        shape = shape_at(bodies, own, start)
        walk_along(
            walk,
            bounds(shape, 0.0, vertices),
            (mover.dx + 0.0, mover.dy + 0.0, 1.0),
            own_filter(bodies, row),
            UNDER,
        )
        while next_row(bodies.space, walk, stop - start, NO_ROW):
            number = walk.row
            other_row = int64(body_of(bodies, number))
            if other_row == row or not (trigger[other_row] | trigger[row]):
                continue
            other, target, time = mover_of(bodies, number), shape_at(bodies, number, start), 0.0
            gap, x, y = contact_between(target, shape, vertices)
            if gap > 0:
                time, x, y = cast_shape(
                    shape, target, mover.dx - other.dx, mover.dy - other.dy, -_TINY, vertices
                )
            elif start > 0 or was_touching(bodies, other_row, row):
                continue
            is_inner = faces_seam(bodies, target, x, y) or faces_seam(bodies, shape, -x, -y)
            if time <= stop - start and not (gap > 0 and is_inner):
                a, b = shape_at(bodies, number, start + time), shape_at(bodies, own, start + time)
                count = note_impact(bodies, impacts, count, (other_row, row), a, b, x, y, start + time, 0.0)
    return count


@kernel
def fly(bodies: Bodies, work: Workspace, dt: float, limit: int) -> int:
    """Bend the paths of the flying bullets, and count their impacts. `work` gets as many as fit."""
    movers, rows, impacts = (
        bodies.movers[: bodies.mover_count + 1],
        bodies.mover_rows[: bodies.mover_count],
        work.impacts,
    )
    bullet, restitution, friction, has_triggers = bodies.bullet, bodies.restitution, bodies.friction, False
    for row in range(bodies.count):
        has_triggers |= bodies.trigger[row]
    size = len(movers)
    flights, heats = np.empty(size, _FLIGHT), np.empty(2 * size, np.int64)
    # The bullets whose next hit is to be found.
    unsure, waiting = np.empty(size + 1, np.int64), int64(0)
    for place in range(size):
        flight, heats[size + place] = flights[place], place
        flight.since, flight.time, flight.hits, flight.is_spent = 0.0, math.inf, 0, 0
        flight.up_x = flight.up_y = 0.0
        # It may have rested, and sagged, before it was fired.
        flight.sunk = min(0.25 * pull_of(movers[place]) * dt * dt, _SAG * movers[place].min_extent)
        if movers[place].is_flying and not bodies.trigger[rows[place]]:
            unsure[waiting] = place
            waiting += 1
    for node in range(size - 1, 0, -1):
        heats[node] = heats[2 * node]

    count, now = int64(0), 0.0
    while count <= limit:
        while waiting:
            waiting -= 1
            place = unsure[waiting]
            mover, flight = movers[place], flights[place]
            footing = flight.sunk, flight.up_x, flight.up_y
            hit = first_hit(
                bodies,
                Cast(int64(rows[place]), now, mover.dx, mover.dy, footing, NOBODY, flight.is_spent == 0),
            )
            flight.target, flight.own, flight.nx, flight.ny = hit.shape, hit.own, hit.x, hit.y
            if hit.shape >= 0:
                flight.target_hits = flights[place_of(bodies, body_of(bodies, hit.shape))].hits
            if hit.shape >= 0 or flight.time < math.inf:
                flight.time = hit.amount if hit.shape >= 0 else math.inf
                _earliest(flights, heats, place)
        place = heats[1]
        mover, flight = movers[place], flights[place]
        if flight.time == math.inf:
            break
        own, now, unsure[0], waiting = int64(rows[place]), flight.time, place, 1
        if flights[place_of(bodies, body_of(bodies, flight.target))].hits != flight.target_hits:
            continue
        arrived = Cast(own, now, mover.dx, mover.dy, ADRIFT, NOBODY, True)
        hit = true_surface(bodies, arrived, Touch(flight.target, flight.own, 0.0, flight.nx, flight.ny))
        row, depth, x, y = int64(body_of(bodies, hit.shape)), hit.amount, hit.x, hit.y
        flight.up_x, flight.up_y = x, y
        flight.sunk = min(max(flight.sunk, depth), 2 * SAFE_TRAVEL * mover.min_extent)
        other_place = place_of(bodies, row)
        other = movers[other_place]
        a, b = shape_at(bodies, hit.shape, now), shape_at(bodies, hit.own, now)
        if bullet[row] and not bodies.static[row]:
            other.is_flying = True
            unsure[1], waiting = other_place, 2
        for bent in unsure[:waiting]:
            if has_triggers:
                count = _cross(bodies, rows[bent], flights[bent].since, now, impacts, count)
            flights[bent].hits += 1 if now > flights[bent].since + 1e-9 else _JAMMED
            flights[bent].since = now
        grip = math.sqrt(friction[row] * friction[own])
        impulse = _strike(other, mover, x, y, max(restitution[row], restitution[own]), grip, now, dt)
        count = note_impact(bodies, impacts, count, (row, own), a, b, x, y, now, impulse)
        if flight.hits >= _MOST_HITS:
            share = 0.0 if other.is_flying or flight.is_spent else 1.0
            _turn(mover, now, share * other.dx - mover.dx, share * other.dy - mover.dy)
            flight.is_spent = 1

    for place in range(len(rows)):
        _turn(movers[place], 1.0, 0.0, 0.0)
        if has_triggers and bullet[rows[place]] and count <= limit:
            count = _cross(bodies, rows[place], flights[place].since, 1.0, impacts, count)
    return count
