"""Flies bullets through a step, hit by hit in order of time, after the solver has moved everything else.

Every body goes in a straight line between hits. A hit changes the velocities of both bodies at once, but the
path only of one that flies: any other keeps to the path that the solver found free for it. A body that is no
bullet flies only if it was deflected into a static solid, and then meets no other kind.
"""

import math

from numba import int64, uint64

from mini2d._collision.bodies import Bodies, body_of, place_of
from mini2d._collision.casts import first_hit
from mini2d._collision.layers import refresh, update_body
from mini2d._collision.nearby import Touch, shape_at
from mini2d._geometry.minkowski import length
from mini2d._geometry.surfaces import SLOWEST_BOUNCE, rebound
from mini2d._motion.impacts import note_impact
from mini2d._motion.movers import pull_of
from mini2d._motion.paths import cross_leg
from mini2d._motion.workspace import BENT, UNSURE, Workspace
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.types import Ints, Record, Records

_MOST_HITS = 1024  # after these a bullet waits for the next step, riding on what it last hit
_JAMMED = 16  # a hit that follows the last at once, as in a wedge, counts as this many
_HITS_PER_CALL = 1 << 14  # so that Ctrl-C is heard

_CLEAR = 1e-13  # of its speed: more than rounding, so that a bullet's new path does lead out of a surface
_SAG = 0.02
_SLACK = 1.1  # a hit may speed a bullet up this much before it outruns its box


@bare_kernel
def pad_movers(bodies: Bodies, work: Workspace, dt: float) -> None:
    """Have the dynamic layer hold each mover wherever it may go, so that casts can find it."""
    work.masks = 0
    for place in range(bodies.mover_count):
        mover, row = bodies.movers[place], uint64(bodies.mover_rows[place])
        travel, mover.anchor_x, mover.anchor_y = length(mover.dx, mover.dy), 0.0, 0.0
        mover.padding = _SLACK * travel + pull_of(mover) * dt * dt if mover.is_flying else travel * (1 + 1e-9)
        work.masks |= bodies.mask[row] if mover.is_flying or bodies.bullet[row] else uint64(0)
    bodies.is_padded = bodies.space.dynamic.is_outdated = True


@inline
def _earliest(flights: Records, heats: Ints, place: int) -> None:
    """Replay a tournament from one flight up, so that `heats[1]` is the one with the earliest hit.

    A tie goes to the lower place and not to a side, since the tournament's shape depends on other arenas.
    """
    node = (len(flights) + place) >> 1
    while node:
        left, right = heats[2 * node], heats[2 * node + 1]
        is_right = (flights[right].time, right) < (flights[left].time, left)
        heats[node], node = right if is_right else left, node >> 1


@part
def _turn(mover: Record, now: float, dx: float, dy: float) -> None:
    """Bend a flying body's path at the time `now`."""
    if mover.is_flying:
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
def _aim(bodies: Bodies, work: Workspace, place: int, now: float) -> None:
    """Find a flying body's next hit."""
    flights, row = work.flights[: bodies.mover_count + 1], bodies.mover_rows[place]
    flight = flights[place]
    hit = first_hit(bodies, place, now, flight.sunk, bodies.bullet[row] and not flight.is_spent)
    flight.target, flight.own, flight.nx, flight.ny = hit.shape, hit.own, hit.x, hit.y
    if hit.shape >= 0:
        flight.target_hits = flights[place_of(bodies, body_of(bodies, hit.shape))].hits
    if hit.shape >= 0 or flight.time < math.inf:
        flight.time = hit.amount if hit.shape >= 0 else math.inf
        _earliest(flights, work.heats, place)


@bare_kernel
def take_off(bodies: Bodies, work: Workspace, dt: float) -> None:
    """Find the first hit of each unsure mover."""
    size, heats = bodies.mover_count + 1, work.heats
    for place in range(size):
        flight, mover, heats[size + place] = work.flights[place], bodies.movers[place], place
        flight.since, flight.time, flight.hits, flight.is_spent = 0.0, math.inf, 0, 0
        # It may have rested, and sagged, before it was fired.
        flight.sunk = min(0.25 * pull_of(mover) * dt * dt, _SAG * mover.min_extent)
    for node in range(size - 1, 0, -1):
        heats[node] = heats[2 * node]
    for place in range(bodies.mover_count):
        if work.marks[place] & UNSURE:
            _aim(bodies, work, place, 0.0)


@part
def _set_out(bodies: Bodies, work: Workspace, place: int, now: float) -> None:
    """Start a new leg. If that outruns the body's box, it gets a larger one."""
    mover, flight = bodies.movers[place], work.flights[place]
    flight.hits += 1 if now > flight.since + 1e-9 else _JAMMED
    flight.since = now
    reach = max(abs(mover.offset_x + mover.dx), abs(mover.offset_y + mover.dy))
    if reach > mover.padding:
        mover.padding = _SLACK * reach
        update_body(bodies, bodies.mover_rows[place])


@bare_kernel
def fly(bodies: Bodies, work: Workspace, dt: float) -> int:
    """Take the hits in order of time, and return -1 once there are none.

    It may pause before that, for a new table or more room, and then returns the impacts to make room for.
    """
    movers, rows, flights = bodies.movers, bodies.mover_rows, work.flights
    restitution, friction = bodies.restitution, bodies.friction
    for _ in range(_HITS_PER_CALL):
        place = work.heats[1]
        mover, flight, count = movers[place], flights[place], work.impact_count
        now = flight.time
        if now == math.inf:
            return -1
        if refresh(bodies, 3, work.masks, work.masks):
            break
        if flights[place_of(bodies, body_of(bodies, flight.target))].hits != flight.target_hits:
            _aim(bodies, work, place, now)
            continue
        own = int64(rows[place])
        hit = Touch(flight.target, flight.own, now, flight.nx, flight.ny)
        row = int64(body_of(bodies, hit.shape))
        other_place = int64(place_of(bodies, row))
        other, bent = movers[other_place], (place, other_place)
        bends = 2 if other.is_flying or (bodies.bullet[row] and not bodies.static[row]) else 1
        for turn in range(bends):
            work.marks[bent[turn]] |= BENT
            if work.has_triggers and bodies.bullet[rows[bent[turn]]]:
                count = cross_leg(bodies, work, bent[turn], flights[bent[turn]].since, now, count)
        if count >= len(work.impacts):
            return count + 1

        other.is_flying = bends == 2
        a, b = shape_at(bodies, hit.shape, now), shape_at(bodies, hit.own, now)
        bounce, grip = max(restitution[row], restitution[own]), math.sqrt(friction[row] * friction[own])
        impulse = _strike(other, mover, hit.x, hit.y, bounce, grip, now, dt)
        work.impact_count = note_impact(
            bodies, work.impacts, count, (hit.shape, hit.own), a, b, (now, hit.x, hit.y), impulse
        )
        if flight.hits >= _MOST_HITS:
            share = 0.0 if other.is_flying or flight.is_spent else 1.0
            _turn(mover, now, share * other.dx - mover.dx, share * other.dy - mover.dy)
            flight.is_spent = 1
        for turn in range(bends):
            _set_out(bodies, work, bent[turn], now)
        for turn in range(bends):
            _aim(bodies, work, bent[turn], now)
    return work.impact_count
