"""Flies bullets through a step, hit by hit in order of time, after the solver has moved everything else.

Every body goes in a straight line between hits. A hit changes the velocities of both bodies at once, but the
path only of a bullet: any other keeps to the path that the solver found free for it.
"""

import math

import numpy as np
from numba import int64

from mini2d._arrays import Flags, Floats, Ints
from mini2d._narrow.cast import cast_shape
from mini2d._narrow.contact import contact_between
from mini2d._narrow.minkowski import length
from mini2d._narrow.shape import POOL, bounds
from mini2d._runtime.compile import inline, kernel, step
from mini2d._world.motion.casting import (
    EVERYTHING,
    NOBODY,
    STATIC,
    Parts,
    Scene,
    deepest,
    first_hit,
    shape_at,
    true_surface,
)
from mini2d._world.motion.hits import note_hit
from mini2d._world.motion.movers import SAFE_TRAVEL, Record, Records, place_of, pull_of
from mini2d._world.motion.surfaces import SLOWEST_BOUNCE, rebound
from mini2d._world.traversal import Sieve, next_along, path_of, start_walk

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
        ("target", "i8"),
        ("target_hits", "i8"),
        ("hits", "i8"),
        ("is_spent", "i8"),
    ]
)

_CLEAR = 1e-13  # of its speed: more than rounding, so that a bullet's new path does lead out of a surface
_SAG = 0.02
_SLACK = 1.1  # a hit may speed a bullet up this much before it outruns its box
_TINY = 5e-324  # as a negative slop, it makes a graze count


@kernel
def launch(movers: Records, links: Records, bullet: Flags, rows: Ints, dt: float, reaches: Floats) -> None:
    """Set flying the slow bullets that the solver might have put through a solid. Fill in all reaches."""
    for index in range(len(links)):
        link = links[index]
        a, b = movers[link.a], movers[link.b]
        depth = -(link.gap + (b.dx - a.dx) * link.nx + (b.dy - a.dy) * link.ny)
        if a.inverse_mass == 0 and depth > SAFE_TRAVEL * b.girth:
            b.is_flying = bullet[rows[link.b]]
        if b.inverse_mass == 0 and depth > SAFE_TRAVEL * a.girth:
            a.is_flying = bullet[rows[link.a]]
    for place in range(len(rows)):
        mover = movers[place]
        reaches[place] = travel = length(mover.dx, mover.dy)
        if bullet[rows[place]] and travel > SAFE_TRAVEL * mover.girth:
            mover.is_flying = True
        if mover.is_flying:
            reaches[place] = _SLACK * travel + pull_of(mover) * dt * dt
        mover.reach = 0.0


@inline
def _earliest(flights: Records, heats: Ints, place: int) -> None:
    """Replay a tournament from one flight up, so that `heats[1]` is the one with the earliest hit."""
    node = (len(flights) + place) >> 1
    while node:
        left, right = heats[2 * node], heats[2 * node + 1]
        is_right = flights[right].time < flights[left].time
        heats[node], node = right if is_right else left, node >> 1


@step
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


@step
def _deflect(mover: Record, now: float, x: float, y: float, span: float) -> None:
    mover.vx += x
    mover.vy += y
    _turn(mover, now, span * x, span * y)


@step
def _strike(
    a: Record, b: Record, x: float, y: float, bounce: float, friction: float, now: float, dt: float
) -> None:
    """The bullet b hits a, whose outward normal is `x, y`."""
    total, left = a.inverse_mass + b.inverse_mass, (1 - now) * dt
    share = a.inverse_mass / total if total > 0 else 0.0
    # First the hit, and then, unless it bounces, the weight that it puts on the surface until the step ends.
    for is_weight in range(2):
        early = 0.0 if is_weight else left
        vx, vy = b.vx - a.vx - early * (b.gx - a.gx), b.vy - a.vy - early * (b.gy - a.gy)
        closing = max(-(vx * x + vy * y), 0.0)
        bounces = bounce * closing > SLOWEST_BOUNCE * max(pull_of(a), pull_of(b)) * dt and not is_weight
        change_x, change_y = rebound(vx, vy, x, y, closing * (1 + bounce if bounces else 1.0), friction)
        span = 0.5 * dt if is_weight else dt
        _deflect(a, now, -share * change_x, -share * change_y, span)
        _deflect(b, now, (1 - share) * change_x, (1 - share) * change_y, span)
        if bounces:
            break
    dx, dy = b.dx - a.dx, b.dy - a.dy
    inward = max(_CLEAR * (length(dx, dy) + length(b.dx, b.dy)) - (dx * x + dy * y), 0.0)
    share = 0.5 * a.is_flying
    _turn(a, now, -share * inward * x, -share * inward * y)
    _turn(b, now, (1 - share) * inward * x, (1 - share) * inward * y)


@step
def _was_touching(touching: Ints, a: int, b: int) -> bool:
    """Whether a sorted pair table has the ids `a < b`."""
    low, high = 0, len(touching)
    while low < high:
        middle = (low + high) >> 1
        if touching[middle, 0] < a or (touching[middle, 0] == a and touching[middle, 1] < b):
            low = middle + 1
        else:
            high = middle
    return low < len(touching) and touching[low, 0] == a and touching[low, 1] == b


@step
def _cross(
    scene: Scene, ids: Ints, touching: Ints, own: int, start: float, stop: float, hits: Records, count: int
) -> int:
    """Note what a bullet goes into between two times: triggers, or everything if it is one itself."""
    shapes, trees, static, trigger, _, _, layer, mask, arena, movers, places, stack = scene
    mover, sieve, vertices = movers[places[own]], Sieve(arena[own], mask[own], layer[own], True), shapes[POOL]
    shape = shape_at(shapes, mover, own, start)
    path = path_of(bounds(shape, 0.0, vertices), mover.dx, mover.dy)
    for tree in trees:
        depth = start_walk(tree, sieve, stack)
        while depth:
            row, depth = next_along(tree, sieve, path, stop - start, stack, depth)
            if row < 0 or row == own or not (trigger[row] | trigger[own]):
                continue
            other = movers[place_of(places, static, row)]
            target, time = shape_at(shapes, other, row, start), 0.0
            gap, x, y = contact_between(target, shape, vertices)
            if gap > 0:
                time, x, y = cast_shape(
                    shape, target, mover.dx - other.dx, mover.dy - other.dy, -_TINY, vertices
                )
            elif start > 0 or _was_touching(touching, ids[min(row, own)], ids[max(row, own)]):
                continue
            if time <= stop - start:
                a, b = shape_at(shapes, other, row, start + time), shape_at(shapes, mover, own, start + time)
                count = note_hit(hits, count, (row, own), a, b, x, y, vertices)
    return count


@kernel
def fly(
    parts: Parts,
    columns: tuple[Flags, Floats, Floats, Ints],
    rows: Ints,
    touching: Ints,
    has_triggers: bool,
    dt: float,
    hits: Records,
    limit: int,
) -> int:
    """Bend the paths of the flying bullets, and count all that bullets meet. `hits` gets as many as fit."""
    scene, (bullet, restitution, friction, ids) = Scene(*parts), columns
    shapes, static, movers, places = scene.shapes, scene.static, scene.movers, scene.places
    size = len(movers)
    flights, heats = np.empty(size, _FLIGHT), np.empty(2 * size, np.int64)
    # The bullets whose next hit is to be found.
    unsure, waiting = np.empty(size + 1, np.int64), int64(0)
    for place in range(size):
        flight, heats[size + place] = flights[place], place
        flight.since, flight.time, flight.hits, flight.is_spent = 0.0, math.inf, 0, 0
        flight.up_x = flight.up_y = 0.0
        # It may have rested, and sagged, before it was fired.
        flight.sunk = min(0.25 * pull_of(movers[place]) * dt * dt, _SAG * movers[place].girth)
        if movers[place].is_flying and not scene.trigger[rows[place]]:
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
            trees = STATIC if flight.is_spent else EVERYTHING
            footing = flight.sunk, flight.up_x, flight.up_y
            row, time, flight.nx, flight.ny = first_hit(
                scene, rows[place], now, mover.dx, mover.dy, footing, NOBODY, trees
            )
            flight.target = row
            if row >= 0:
                flight.target_hits = flights[place_of(places, static, row)].hits
            if row >= 0 or flight.time < math.inf:
                flight.time = time if row >= 0 else math.inf
                _earliest(flights, heats, place)
        place = heats[1]
        mover, flight = movers[place], flights[place]
        if flight.time == math.inf:
            break
        own, now, unsure[0], waiting = rows[place], flight.time, place, 1
        if flights[place_of(places, static, flight.target)].hits != flight.target_hits:
            continue
        cover = deepest(scene, own, now, mover.dx, mover.dy, flight.target, 0.0)
        row, depth, x, y = true_surface(cover, flight.target, flight.nx, flight.ny)
        flight.up_x, flight.up_y = x, y
        flight.sunk = min(max(flight.sunk, depth), 2 * SAFE_TRAVEL * mover.girth)
        other_place = place_of(places, static, row)
        other = movers[other_place]
        a, b = shape_at(shapes, other, row, now), shape_at(shapes, mover, own, now)
        count = note_hit(hits, count, (row, own), a, b, x, y, shapes[POOL])
        if bullet[row] and not static[row]:
            other.is_flying = True
            unsure[1], waiting = other_place, 2
        for bent in unsure[:waiting]:
            if has_triggers:
                count = _cross(scene, ids, touching, rows[bent], flights[bent].since, now, hits, count)
            flights[bent].hits += 1 if now > flights[bent].since + 1e-9 else _JAMMED
            flights[bent].since = now
        grip = math.sqrt(friction[row] * friction[own])
        _strike(other, mover, x, y, max(restitution[row], restitution[own]), grip, now, dt)
        if flight.hits >= _MOST_HITS:
            share = 0.0 if other.is_flying or flight.is_spent else 1.0
            _turn(mover, now, share * other.dx - mover.dx, share * other.dy - mover.dy)
            flight.is_spent = 1

    for place in range(len(rows)):
        _turn(movers[place], 1.0, 0.0, 0.0)
        if has_triggers and bullet[rows[place]] and count <= limit:
            count = _cross(scene, ids, touching, rows[place], flights[place].since, 1.0, hits, count)
    return count
