"""Continuous collision after the solver: no body passes through an immovable one, and no trigger is missed.

Contact planes guard only the path that was predicted, and take a turn for a straight move. So a body that was
deflected, or turns fast, is swept against the immovable shapes near its path, and stopped at the first that
it would sink into. A trigger and what it meets are swept against each other on every path.
"""

import math

from numba import int64, uint64

from mini2d._collision.bodies import Bodies, body_of, faces_internal_edge, has_compounds, place_of, shape_of
from mini2d._collision.cast_search import mover_of
from mini2d._collision.character_contacts import is_borne
from mini2d._collision.events import was_touching
from mini2d._collision.one_way import is_solid_side
from mini2d._dynamics.contacts import skin_of
from mini2d._dynamics.integrate import swing_of, turns_fast
from mini2d._dynamics.islands import is_moving, rows_of
from mini2d._dynamics.restitution import Arms, impact_impulses, is_too_slow_to_bounce
from mini2d._dynamics.workspace import Workspace
from mini2d._geometry.cast import Impact, cast_shape, rounding_slop
from mini2d._geometry.distance import contact_between, contact_point
from mini2d._geometry.manifold import nearest_plane
from mini2d._geometry.shapes import rotated, shifted
from mini2d._geometry.surfaces import SUNK, gap_along, is_one_way
from mini2d._geometry.time_of_impact import Sweep, shape_at_time, time_of_impact
from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.types import Record
from mini2d._spatial.collect import halves_of, key_of

Point = tuple[float, float]

_ALLOWED = 0.8 * SUNK  # of a min extent. A one-way body still holds what is stopped at this depth.
_ALLOWED_IN_TURNS = 0.25  # what the solver's straight arms may leave over
TINY = 5e-324  # as a negative slop, it makes a graze count


@part
def note_impact(
    work: Workspace, count: int, shapes: tuple[int, int], point: Point, hit: Impact, impulses: Point
) -> int:
    """Count an impact, and store it if there is room. Its normal leads from the first shape."""
    if count < len(work.impacts):
        impact, (time, x, y), sign = work.impacts[count], hit, 1.0 if shapes[0] < shapes[1] else -1.0
        impact.key, impact.nx, impact.ny = key_of(shapes[0], shapes[1]), sign * x + 0.0, sign * y + 0.0
        impact.x, impact.y = point
        impact.impulse, impact.tangent_impulse = impulses
        impact.time = time
    return count + 1


@inline
def center_at(bodies: Bodies, row: int, mover: Record, time: float) -> Point:
    x = bodies.position[row, 0] + mover.center_x + mover.offset_x + time * mover.dx
    return x, bodies.position[row, 1] + mover.center_y + mover.offset_y + time * mover.dy


@inline
def arms_at(point: Point, center_a: Point, center_b: Point, x: float, y: float) -> Arms:
    along_a, across_a = rotated(point[0] - center_a[0], point[1] - center_a[1], x, -y)
    along_b, across_b = rotated(point[0] - center_b[0], point[1] - center_b[1], x, -y)
    return Arms(-across_a, -across_b, along_a, along_b)


@inline
def speeds_at(a: Record, b: Record, arms: Arms, x: float, y: float, early: float) -> Point:
    """How fast two movers close at a point and slide there, `early` before the end of the step."""
    vx, vy = b.vx - a.vx - early * (b.gx - a.gx), b.vy - a.vy - early * (b.gy - a.gy)
    parting, sliding = rotated(vx, vy, x, -y)
    closing = max(a.spin * arms.normal_a - b.spin * arms.normal_b - parting, 0.0)
    return closing, sliding + (b.spin * arms.tangent_b - a.spin * arms.tangent_a)


@part
def apply_impact(
    bodies: Bodies, rows: tuple[int, int], arms: Arms, x: float, y: float, push: float, sliding: float
) -> Point:
    """Add `push` to the speed at which two bodies part. Returns the impulses along the normal and across it.

    If both are immovable, the second is a bullet, and gives way as if it had a unit of mass.
    """
    a, b = bodies.movers[place_of(bodies, rows[0])], bodies.movers[place_of(bodies, rows[1])]
    inverse_b = b.inverse_mass if a.inverse_mass + b.inverse_mass > 0 else 1.0
    turns = a.inverse_inertia, b.inverse_inertia
    friction = math.sqrt(bodies.friction[rows[0]] * bodies.friction[rows[1]])
    sliding += bodies.surface_speed[rows[0]] + bodies.surface_speed[rows[1]]
    impulse, tangent = impact_impulses(a.inverse_mass + inverse_b, turns, arms, push, sliding, friction)
    change_x, change_y = rotated(impulse, tangent, x, y)
    a.vx, a.vy = a.vx - a.inverse_mass * change_x, a.vy - a.inverse_mass * change_y
    b.vx, b.vy = b.vx + inverse_b * change_x, b.vy + inverse_b * change_y
    a.spin -= a.inverse_inertia * (impulse * arms.normal_a + tangent * arms.tangent_a)
    b.spin += b.inverse_inertia * (impulse * arms.normal_b + tangent * arms.tangent_b)
    return impulse, tangent


@part
def _sweep_of(bodies: Bodies, shape: int, mover: Record) -> Sweep:
    row = body_of(bodies, shape)
    x, y = bodies.position[row, 0] + mover.center_x, bodies.position[row, 1] + mover.center_y
    return Sweep(shape_of(bodies, shape), x, y, mover.dx, mover.dy, mover.turn, mover.core_radius)


@part
def _first_sinking(bodies: Bodies, contact: Record, ground: int, own: int, mover: Record) -> Impact:
    """When a shape sinks too deep into an immovable one, and the normal out of that."""
    a, b = _sweep_of(bodies, ground, mover_of(bodies, ground)), _sweep_of(bodies, own, mover)
    vertices = bodies.vertices
    start, x, y = plane = nearest_plane(a.shape, b.shape, vertices)
    row, own_row, extent = body_of(bodies, ground), body_of(bodies, own), mover.min_extent
    is_sided = is_one_way(bodies.one_way, row) or is_one_way(bodies.one_way, own_row)
    if is_sided and not contact.is_solid and start < -SUNK * extent:
        return math.inf, x, y
    if is_borne(bodies, row, -x, -y):
        return math.inf, x, y

    # A thin body cannot sink, so it must keep some distance. But one that already lies on a surface is as
    # near to each shape of that as to their plane, or it would stop short of every seam.
    is_thin = extent == 0 or skin_of(mover) > 0
    if is_thin and contact.is_solid and contact.separation < 0:
        sign = 1.0 if ground < own else -1.0
        start = min(start, gap_along(a.shape, b.shape, sign * contact.nx, sign * contact.ny, vertices))

    # It may go a little deeper than it already is.
    allowed = _ALLOWED_IN_TURNS if turns_fast(mover) and (contact.is_solid or not is_sided) else _ALLOWED
    least, tolerance = min(-allowed * extent, start - 0.5 * allowed * extent), 0.2 * allowed * extent
    if is_thin:
        skin = skin_of(mover) + 64 * rounding_slop(a.shape, b.shape)
        if start > 0:
            least = max(least, min(0.25 * start, 0.25 * skin) - 0.5 * extent)
        tolerance = 0.25 * min(skin, start - least)
    if tolerance <= 0:
        return math.inf, x, y
    time, _, x, y = time_of_impact(a, b, plane, least, tolerance, vertices)
    is_solid = is_solid_side(bodies, row, x, y) and is_solid_side(bodies, own_row, -x, -y)
    return time if is_solid else math.inf, x, y


@inline
def _guarded_end(bodies: Bodies, work: Workspace, contact: Record, for_still: bool) -> int:
    """The place of the end that must be swept against the other, or `mover_count` for neither."""
    a, b = bodies.movers[contact.a], bodies.movers[contact.b]
    is_b = b.inverse_mass > 0
    place, mover, ground = (int64(contact.b), b, a) if is_b else (int64(contact.a), a, b)
    if ground.inverse_mass > 0 or mover.inverse_mass == 0 or ground.is_flying:
        return bodies.mover_count
    is_still = not is_moving(ground)
    # Contact planes allow for the speed of a turning platform, but not for the curve of its way.
    curve = swing_of(ground) * (1.0 if mover.is_flying else min(abs(ground.turn), 1.0))
    path = work.paths[place]
    is_off_course = not mover.is_flying and (path.is_deflected or turns_fast(mover))
    needs_sweep = is_off_course or curve > SUNK * mover.min_extent
    if is_still != for_still or not needs_sweep or path.is_depenetrating or contact.is_lifting:
        return bodies.mover_count
    if contact.known_gap > abs(b.dx - a.dx) + abs(b.dy - a.dy) + swing_of(a) + swing_of(b) + skin_of(mover):
        return bodies.mover_count
    row_a, row_b = rows_of(bodies, contact)
    is_exempt = bodies.trigger[row_a] | bodies.trigger[row_b] | bodies.asleep[row_a] | bodies.asleep[row_b]
    # A written platform is at its end from the start, so what it lifts may have to pass through it.
    is_exempt |= bodies.is_written[row_a if is_b else row_b] & ((path.lift_x != 0) | (path.lift_y != 0))
    return bodies.mover_count if is_exempt else place


@part
def _stop(bodies: Bodies, work: Workspace, place: int, flight: Record) -> None:
    """End a mover's path at its hit, from where it goes with the ground. The hit may make it bounce."""
    own_row, row = int64(bodies.mover_rows[place]), int64(body_of(bodies, flight.target))
    mover, ground = bodies.movers[place], bodies.movers[place_of(bodies, row)]
    time, x, y = hit = flight.time, flight.nx, flight.ny
    a = shape_at_time(_sweep_of(bodies, flight.target, ground), time)
    b = shape_at_time(_sweep_of(bodies, flight.own, mover), time)
    point = contact_point(a, b, x, y, bodies.vertices)
    pivot, center = center_at(bodies, row, ground, time), center_at(bodies, own_row, mover, time)

    # The impulse.
    arms = arms_at(point, pivot, center, x, y)
    closing, sliding = speeds_at(ground, mover, arms, x, y, 0.0)
    restitution = max(bodies.restitution[row], bodies.restitution[own_row])
    push = closing * (1.0 if is_too_slow_to_bounce(ground, mover, closing, work.dt) else 1 + restitution)
    impulses = apply_impact(bodies, (row, own_row), arms, x, y, push, sliding)
    shapes = flight.target, flight.own
    work.impact_count = note_impact(work, work.impact_count, shapes, point, hit, impulses)

    # The shorter path. Depth in a platform would add up from step to step, so it is taken back.
    left, out = 1 - time, 0.0
    arm_x, arm_y = center[0] - pivot[0], center[1] - pivot[1]
    if is_moving(ground):
        out = max(-nearest_plane(a, b, bodies.vertices)[0] - SUNK * mover.min_extent, 0.0)
    cos, sin = math.cos(left * ground.turn), math.sin(left * ground.turn)
    swung_x, swung_y = rotated(arm_x + out * x, arm_y + out * y, cos, sin)
    mover.dx = time * mover.dx + left * ground.dx + (swung_x - arm_x)
    mover.dy = time * mover.dy + left * ground.dy + (swung_y - arm_y)
    mover.turn = time * mover.turn + (left * ground.turn if mover.inverse_inertia > 0 else 0.0)
    mover.is_flying, work.paths[place].is_deflected = False, True


@bare_kernel
def guard_paths(bodies: Bodies, work: Workspace, for_still: bool) -> bool:
    """Sweep movers against the immovable shapes that are still, or else the others. Says if any stopped.

    `work.impacts` must have room for one more for each mover.
    """
    # Find each mover's first hit.
    count = uint64(0)
    for contact in work.contacts[: work.contact_count]:
        place = _guarded_end(bodies, work, contact, for_still)
        if place == bodies.mover_count:
            continue
        first, second = int64(halves_of(contact.key)[0]), int64(halves_of(contact.key)[1])
        ground, own = (first, second) if contact.b == place else (second, first)
        time, x, y = _first_sinking(bodies, contact, ground, own, bodies.movers[place])
        path, flight = work.paths[place], work.flights[place]
        if time < (flight.time if path.is_stopped else math.inf):
            flight.time, flight.nx, flight.ny, flight.target, flight.own = time, x, y, ground, own
            work.stopped[count] = place
            count += uint64(not path.is_stopped)
            path.is_stopped = True

    for place in work.stopped[:count]:
        _stop(bodies, work, int64(place), work.flights[place])
        work.paths[place].is_stopped = False
    return count > 0


@part
def _find_crossing(bodies: Bodies, shapes: tuple[int, int], a: Sweep, b: Sweep, is_first_leg: bool) -> Impact:
    """When b goes into a, as a share of their sweeps or inf, and the normal there."""
    vertices, time = bodies.vertices, 0.0
    gap, x, y = contact_between(a.shape, b.shape, vertices)
    dx, dy, swing = b.dx - a.dx, b.dy - a.dy, abs(a.turn) * a.core_radius + abs(b.turn) * b.core_radius
    if gap <= 0:
        if not is_first_leg or was_touching(bodies, body_of(bodies, shapes[0]), body_of(bodies, shapes[1])):
            return math.inf, x, y
    elif gap + 1.000001 * (x * dx + y * dy - swing) > 0:
        return math.inf, x, y
    elif swing > 0:
        time, gap, x, y = time_of_impact(a, b, (gap, x, y), 0.0, 1e-6 * swing, vertices)
        time = time if gap <= 1e-6 * swing else math.inf
    else:
        time, x, y = cast_shape(b.shape, a.shape, dx, dy, -TINY, vertices)
    if time > 1:
        return math.inf, x, y
    if time > 0 and has_compounds(bodies):
        one, two = shape_at_time(a, time), shape_at_time(b, time)
        if faces_internal_edge(bodies, one, x, y) or faces_internal_edge(bodies, two, -x, -y):
            return math.inf, x, y
    return time, x, y


@bare_kernel
def note_crossing(
    bodies: Bodies, work: Workspace, shapes: tuple[int, int], a: Sweep, b: Sweep, times: Point, count: int
) -> int:
    """Note an impact if b goes into a on sweeps that last from one time of the step to another."""
    start, stop = times
    time, x, y = _find_crossing(bodies, shapes, a, b, start == 0)
    if time == math.inf:
        return count
    point = contact_point(shape_at_time(a, time), shape_at_time(b, time), x, y, bodies.vertices)
    return note_impact(work, count, shapes, point, (start + time * (stop - start), x, y), (0.0, 0.0))


@inline
def _travel_by(mover: Record, path: Record, time: float) -> Point:
    """A mover flies as predicted until it is pushed, and then goes straight to its end."""
    bend = path.bend_time
    if bend >= 1:
        return time * mover.dx, time * mover.dy
    x, y = min(time, bend) * path.predicted_x, min(time, bend) * path.predicted_y
    share = max(time - bend, 0.0) / (1 - bend)
    return x + share * (mover.dx - x), y + share * (mover.dy - y)


@part
def _leg_of(bodies: Bodies, work: Workspace, shape: int, start: float, stop: float) -> Sweep:
    place = place_of(bodies, body_of(bodies, shape))
    mover, path = bodies.movers[place], work.paths[place]
    whole = _sweep_of(bodies, shape, mover)
    (x, y), (end_x, end_y) = _travel_by(mover, path, start), _travel_by(mover, path, stop)
    on_the_spot = Sweep(whole.shape, whole.center_x, whole.center_y, 0.0, 0.0, whole.turn, 0.0)
    moved, turn = shifted(shape_at_time(on_the_spot, start), x, y), (stop - start) * whole.turn
    return Sweep(moved, whole.center_x + x, whole.center_y + y, end_x - x, end_y - y, turn, whole.core_radius)


@inline
def seeks_own_triggers(bodies: Bodies, work: Workspace, place: int) -> bool:
    """Whether the contacts do not cover a bullet's path, so that it looks for its own triggers."""
    return work.paths[place].is_bent or (bodies.movers[place].is_flying and not work.lists_flights)


@bare_kernel
def cross_triggers(bodies: Bodies, work: Workspace) -> int:
    """Note where triggers and other bodies went into each other. Returns the new number of impacts."""
    # A bullet's path bends at its impacts, and a deflected one at its first push.
    may_bend = work.impact_count > 0 or not work.lists_flights
    for contact in work.contacts[: work.contact_count]:
        if contact.is_solid:
            for path in (work.paths[contact.a], work.paths[contact.b]):
                if path.is_deflected and 0 < contact.time < path.bend_time:
                    path.bend_time, may_bend = contact.time, True

    count = work.impact_count
    for contact in work.contacts[: work.contact_count]:
        row_a, row_b = rows_of(bodies, contact)
        if not bodies.trigger[row_a] | bodies.trigger[row_b]:
            continue
        bend_a = bend_b = 1.0
        if may_bend:
            if seeks_own_triggers(bodies, work, contact.a) or seeks_own_triggers(bodies, work, contact.b):
                continue
            bend_a, bend_b = work.paths[contact.a].bend_time, work.paths[contact.b].bend_time
        first, second = int64(halves_of(contact.key)[0]), int64(halves_of(contact.key)[1])

        # On straight paths the contact itself can hold the crossing.
        if min(bend_a, bend_b) >= 1:
            a = _sweep_of(bodies, first, bodies.movers[contact.a])
            b = _sweep_of(bodies, second, bodies.movers[contact.b])
            contact.time, contact.nx, contact.ny = _find_crossing(bodies, (first, second), a, b, True)
            continue
        start = 0.0
        for stop in (min(bend_a, bend_b), max(bend_a, bend_b), 1.0):
            if stop > start:
                a, b = _leg_of(bodies, work, first, start, stop), _leg_of(bodies, work, second, start, stop)
                count = note_crossing(bodies, work, (first, second), a, b, (start, stop), count)
            start = stop
    return count
