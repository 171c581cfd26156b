"""Flies bullets through a step, hit by hit in order of time, after the solver has moved everything else.

Every body goes in a straight line between hits. A hit changes the velocities of both bodies at once, but the
path only of a bullet: any other body keeps to the path that the solver found free for it.
"""

import math

from numba import int64, uint64

from mini2d._collision.bodies import NO_EDGE, Bodies, body_of, place_of, shape_of, shapes_of
from mini2d._collision.cast_search import CAST, mover_of, own_filter, shape_at, start_mover, thickened
from mini2d._collision.casts import cast_body
from mini2d._collision.proxies import refresh, update_body
from mini2d._collision.queries import UNDER
from mini2d._collision.store import Store
from mini2d._dynamics.continuous import (
    TINY,
    apply_impact,
    arms_at,
    center_at,
    note_crossing,
    note_impact,
    seeks_own_triggers,
    speeds_at,
)
from mini2d._dynamics.islands import rows_of
from mini2d._dynamics.restitution import Arms, is_too_slow_to_bounce, pull_of
from mini2d._dynamics.sleep import ask_to_wake
from mini2d._dynamics.workspace import Workspace
from mini2d._geometry.cast import cast_shape, rounding_slop
from mini2d._geometry.distance import contact_between, contact_point
from mini2d._geometry.shapes import bounds, length, rotated
from mini2d._geometry.time_of_impact import Sweep
from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.limits import too_many_pairs
from mini2d._runtime.structs import local
from mini2d._runtime.types import Ints, Record, Records
from mini2d._spatial.collect import halves_of
from mini2d._spatial.heap import NO_HIT, ranks_before
from mini2d._spatial.walk import WALK, next_proxy, walk_along

_MOST_HITS = 1024  # after these a bullet waits for the next step, riding on what it last hit
_JAMMED = 16  # a hit that follows the last at once, as in a wedge, counts as this many
_HITS_PER_CALL = 1 << 14  # so that Ctrl-C is heard

_CLEAR = 1e-13  # of its speed: more than rounding, so that a bullet's new path does lead out of a surface
_MOST_SAG = 0.02  # of a min extent
_SLACK = 1.1  # a hit may speed a bullet up this much before it outruns its box


@inline
def _may_meet(bodies: Bodies, contact: Record) -> bool:
    """Whether two shapes on straight paths come within more than a cast's skin of each other."""
    a, b, (first, second) = bodies.movers[contact.a], bodies.movers[contact.b], halves_of(contact.key)
    one, two = shape_of(bodies, first), shape_of(bodies, second)
    dx, dy = b.dx - a.dx, b.dy - a.dy
    margin = 256 * rounding_slop(one, two) + 1e-9 * (abs(dx) + abs(dy))
    gap, x, y = contact_between(one, two, bodies.vertices)
    if gap + min(dx * x + dy * y, 0.0) > margin:
        return False
    padded = thickened(two, 0.0, margin)
    return gap <= 2 * margin or cast_shape(padded, one, dx, dy, -TINY, bodies.vertices)[0] <= 1


@bare_kernel
def _mark_bullets(bodies: Bodies, work: Workspace) -> int:
    """Mark the bullets that may hit a solid, and count them. The contacts rule out nearly all."""
    count = 0
    for contact in work.contacts[: work.contact_count]:
        row_a, row_b = rows_of(bodies, contact)
        if bodies.trigger[row_a] | bodies.trigger[row_b]:
            continue
        has_bullet = bodies.movers[contact.a].is_flying | bodies.movers[contact.b].is_flying
        if has_bullet and _may_meet(bodies, contact):
            for place in (contact.a, contact.b):
                count += bodies.movers[place].is_flying & (not work.paths[place].may_hit)
                work.paths[place].may_hit |= bodies.movers[place].is_flying

    # If the contacts are not those of whole paths, they rule out none.
    for place in range(0 if work.lists_flights else bodies.mover_count):
        if bodies.movers[place].is_flying and not bodies.trigger[bodies.mover_rows[place]]:
            count += not work.paths[place].may_hit
            work.paths[place].may_hit = True

    has_triggers = False
    for row in range(uint64(bodies.count)):
        has_triggers |= bodies.trigger[row]
    work.world_has_triggers = has_triggers
    return count


@bare_kernel
def _start_flights(bodies: Bodies, work: Workspace) -> None:
    """Clear the hits, and pad each mover's proxy to hold it wherever it may go, so that casts find it."""
    size, masks = bodies.mover_count + 1, uint64(0)
    for place in range(size):
        flight = work.flights[place]
        flight.since, flight.time = 0.0, math.inf
        flight.hits, flight.is_spent = 0, False
        work.tournament[size + place] = place
    for node in range(size - 1, 0, -1):
        work.tournament[node] = work.tournament[2 * node]
    for place in range(bodies.mover_count):
        mover, row = bodies.movers[place], uint64(bodies.mover_rows[place])
        travel, fall = length(mover.dx, mover.dy), pull_of(mover) * work.dt**2
        mover.padding = _SLACK * travel + fall if mover.is_flying else travel * (1 + 1e-9)
        mover.anchor_x = mover.anchor_y = 0.0
        masks |= bodies.mask[row] if bodies.bullet[row] else uint64(0)
    work.masks = masks
    bodies.is_padded = bodies.space.dynamic.is_outdated = True


@inline
def _update_tournament(flights: Records, winners: Ints, place: int) -> None:
    """Replay a tournament tree from one flight up, so that `winners[1]` is the one with the earliest hit.

    A tie goes to the lower place and not to a side, since the tree's shape depends on other arenas.
    """
    node, best, earliest = len(flights) + place, place, flights[place].time
    while node > 1:
        rival = winners[uint64(node ^ 1)]
        time = flights[uint64(rival)].time
        best = rival if ranks_before(time, rival, earliest, best) else best
        earliest = min(earliest, time)
        node >>= 1
        if winners[uint64(node)] == best != place:  # nothing changes from here up
            return
        winners[uint64(node)] = best


@part
def _bend(mover: Record, now: float, dx: float, dy: float) -> None:
    """Bend a bullet's path at the time `now`."""
    if mover.is_flying:
        mover.offset_x -= now * dx
        mover.offset_y -= now * dy
        mover.dx += dx
        mover.dy += dy


@part
def _strike(
    bodies: Bodies, work: Workspace, rows: tuple[int, int], arms: Arms, flight: Record
) -> tuple[float, float]:
    """The bullet of the second row hits the first. Returns the impulses along the normal and across it."""
    a, b = bodies.movers[place_of(bodies, rows[0])], bodies.movers[place_of(bodies, rows[1])]
    now, x, y, dt = flight.time, flight.nx, flight.ny, work.dt
    restitution = max(bodies.restitution[rows[0]], bodies.restitution[rows[1]])
    are_immovable = a.inverse_mass + b.inverse_mass == 0
    inverse_a, inverse_b = a.inverse_mass, 1.0 if are_immovable else b.inverse_mass
    total = total_tangent = 0.0

    # First the hit, and then, unless it bounces, the weight that it puts on the surface until the step ends.
    for is_weight in (False, True):
        closing, sliding = speeds_at(a, b, arms, x, y, 0.0 if is_weight else (1 - now) * dt)
        bounces = not (is_weight or is_too_slow_to_bounce(a, b, restitution * closing, dt))
        push = closing * (1 + restitution if bounces else 1.0)
        impulse, tangent = apply_impact(bodies, rows, arms, x, y, push, sliding)
        change_x, change_y = rotated(impulse, tangent, x, y)
        span = 0.5 * dt if is_weight else dt
        _bend(a, now, span * (-inverse_a * change_x), span * (-inverse_a * change_y))
        _bend(b, now, span * (inverse_b * change_x), span * (inverse_b * change_y))
        total, total_tangent = total + impulse, total_tangent + tangent
        if bounces:
            break

    # Whatever the velocities are now, the paths must not lead into each other.
    dx, dy = b.dx - a.dx, b.dy - a.dy
    inward = max(_CLEAR * (length(dx, dy) + length(b.dx, b.dy)) - (dx * x + dy * y), 0.0)
    share = 0.5 * a.is_flying
    _bend(a, now, -share * inward * x, -share * inward * y)
    _bend(b, now, (1 - share) * inward * x, (1 - share) * inward * y)
    return (0.0, 0.0) if are_immovable else (total, total_tangent)


@bare_kernel
def _find_next_hit(bodies: Bodies, work: Workspace, place: int, now: float) -> None:
    flights, mover, cast = work.flights[: bodies.mover_count + 1], bodies.movers[place], local(CAST)
    flight = flights[place]
    start_mover(bodies, cast, place)
    cast.meets_dynamic = not flight.is_spent
    cast.sag = min(0.25 * pull_of(mover) * work.dt**2, _MOST_SAG * mover.min_extent)  # if it was at rest
    time, hit = cast_body(bodies, bodies.solids, cast, (now, 0.0, 0.0), mover.dx, mover.dy)
    flight.target, flight.own, flight.nx, flight.ny = hit
    flight.time = time if hit.shape >= 0 else math.inf
    if hit.shape >= 0:
        flight.target_hits = flights[place_of(bodies, body_of(bodies, hit.shape))].hits
    _update_tournament(flights, work.tournament, place)


@bare_kernel
def _find_first_hits(bodies: Bodies, work: Workspace) -> None:
    for place in range(bodies.mover_count):
        if work.paths[place].may_hit:
            _find_next_hit(bodies, work, place, 0.0)


@part
def _start_leg(bodies: Bodies, work: Workspace, place: int, now: float) -> None:
    """If the new leg outruns the bullet's box, it gets a larger one."""
    mover, flight = bodies.movers[place], work.flights[place]
    flight.hits += 1 if now > flight.since + 1e-9 else _JAMMED
    flight.since = now
    reach = max(abs(mover.offset_x + mover.dx), abs(mover.offset_y + mover.dy))
    if reach > mover.padding:
        mover.padding = _SLACK * reach
        update_body(bodies, bodies.mover_rows[place])


@inline
def _straight_leg(bodies: Bodies, shape: int, start: float, stop: float) -> Sweep:
    mover, span = mover_of(bodies, shape), stop - start
    return Sweep(shape_at(bodies, shape, start), 0.0, 0.0, span * mover.dx, span * mover.dy, 0.0, 0.0)


@bare_kernel
def _cross_leg(bodies: Bodies, work: Workspace, place: int, start: float, stop: float, count: int) -> int:
    """Note what a bullet goes into between two times: triggers, or everything if it is one itself."""
    walk, mover, row = local(WALK), bodies.movers[place], uint64(bodies.mover_rows[place])
    for own in range(*shapes_of(bodies, row)):
        leg = _straight_leg(bodies, own, start, stop)
        area = bounds(leg.shape, 0.0, bodies.vertices)
        walk_along(walk, area, (mover.dx + 0.0, mover.dy + 0.0, 1.0), own_filter(bodies, row), UNDER)
        while next_proxy(bodies.space, walk, stop - start, NO_HIT):
            shape, other = int64(walk.proxy), body_of(bodies, walk.proxy)
            if other != row and bodies.trigger[other] | bodies.trigger[row]:
                target = _straight_leg(bodies, shape, start, stop)
                count = note_crossing(bodies, work, (shape, own), target, leg, (start, stop), count)
    return count


@bare_kernel
def _cross_last_legs(bodies: Bodies, work: Workspace, limit: int) -> int:
    """Returns the new number of impacts."""
    count = work.impact_count
    for place in range(bodies.mover_count):
        if seeks_own_triggers(bodies, work, place) and count <= limit:
            start = work.flights[place].since if work.paths[place].is_bent else 0.0
            count = _cross_leg(bodies, work, place, start, 1.0, count)
    return count


@bare_kernel
def _fly(bodies: Bodies, work: Workspace) -> tuple[bool, int]:
    """Take the hits in order of time. Returns whether all are taken, and the impacts to make room for.

    It may pause before that, for a new table or for more room.
    """
    movers, flights = bodies.movers, work.flights
    for _ in range(_HITS_PER_CALL):
        place = work.tournament[1]
        mover, flight, count = movers[place], flights[place], work.impact_count
        now = flight.time
        if now == math.inf:
            return True, count
        if refresh(bodies, 3, work.masks, work.masks):
            break
        own, row = int64(bodies.mover_rows[place]), int64(body_of(bodies, flight.target))
        other_place = int64(place_of(bodies, row))
        if flights[other_place].hits != flight.target_hits:  # its target has since been deflected
            _find_next_hit(bodies, work, place, now)
            continue

        # The hit ends a leg of the bullet's path, and of its target's if that is a bullet too.
        other, bent = movers[other_place], (place, other_place)
        is_bullet = bodies.bullet[row] and other_place < bodies.mover_count
        is_bullet = is_bullet and bodies.first_edge[row] == NO_EDGE
        bends = 2 if other.is_flying or is_bullet else 1
        for turn in range(bends):
            work.paths[bent[turn]].is_bent = True
            if work.world_has_triggers:
                count = _cross_leg(bodies, work, bent[turn], flights[bent[turn]].since, now, count)
        if count >= len(work.impacts):
            return False, count + 1

        # Resolve it, and note it for the report.
        ask_to_wake(bodies, work, row)
        other.is_flying = bends == 2
        x, y = flight.nx, flight.ny
        a, b = shape_at(bodies, flight.target, now), shape_at(bodies, flight.own, now)
        point = contact_point(a, b, x, y, bodies.vertices)
        arms = arms_at(point, center_at(bodies, row, other, now), center_at(bodies, own, mover, now), x, y)
        impulses = _strike(bodies, work, (row, own), arms, flight)
        shapes = flight.target, flight.own
        work.impact_count = note_impact(work, count, shapes, point, (now, x, y), impulses)

        # Start the next legs.
        if flight.hits >= _MOST_HITS:
            share = 0.0 if other.is_flying or flight.is_spent else 1.0
            _bend(mover, now, share * other.dx - mover.dx, share * other.dy - mover.dy)
            flight.is_spent = True
        for turn in range(bends):
            _start_leg(bodies, work, bent[turn], now)
        for turn in range(bends):
            _find_next_hit(bodies, work, bent[turn], now)
    return False, work.impact_count


@bare_kernel
def _straighten_paths(bodies: Bodies) -> None:
    """From here on, a bullet's move is the way from its start to its end."""
    for mover in bodies.movers[: bodies.mover_count]:
        mover.dx, mover.dy = mover.offset_x + mover.dx, mover.offset_y + mover.dy
        mover.offset_x = mover.offset_y = 0.0


def fit_impacts(work: Workspace, count: int, max_pairs: int) -> bool:
    """Whether there is room for so many impacts. If not, there is afterwards."""
    if count > max_pairs:
        raise too_many_pairs(max_pairs)
    if count <= len(work.impacts):
        return True
    work.resize(2 * count + 64, "impacts", keep=work.impact_count)
    return False


def fly_bullets(store: Store, work: Workspace, max_pairs: int) -> None:
    """Bend the bullets' paths at the solids that they meet, and list their impacts."""
    bodies = store.bodies
    marked = _mark_bullets(bodies, work)
    if not (marked or (work.world_has_triggers and not work.lists_flights)):
        return
    _start_flights(bodies, work)
    store.prepare(marked if work.lists_flights else bodies.mover_count, work.masks)
    _find_first_hits(bodies, work)
    is_done, count = _fly(bodies, work)
    while not is_done:
        fit_impacts(work, count, max_pairs)
        store.prepare(0, work.masks)
        is_done, count = _fly(bodies, work)
    if work.world_has_triggers:
        while not fit_impacts(work, count := _cross_last_legs(bodies, work, max_pairs), max_pairs):
            pass
        work.impact_count = count
    fit_impacts(work, work.impact_count, max_pairs)
    _straighten_paths(bodies)
