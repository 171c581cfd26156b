"""The end of a step: the pairs that touch or have met, the next cache, and the kernel that commits them."""

import math

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import KEPT_HITS, Bodies, body_of, has_compounds, is_compound, shape_of
from mini2d._collision.character_contacts import list_character_contacts
from mini2d._collision.contacts import measure_row, measure_unmeasured
from mini2d._collision.events import close_report, merge_contacts, was_touching
from mini2d._collision.joint_table import remove_joints
from mini2d._dynamics.contacts import PAIRS_PER_CHUNK, PLANES, copy_cached, find_planes
from mini2d._dynamics.integrate import checksum_of
from mini2d._dynamics.islands import fetch_mover
from mini2d._dynamics.sleep import fall_asleep, is_dormant
from mini2d._dynamics.workspace import COS, NOTHING, SIN, SPIN, VX, VY, Workspace, X, Y
from mini2d._geometry.cast import cast_ray
from mini2d._geometry.distance import contact_between, contact_point
from mini2d._geometry.shapes import Shape, is_circle, is_upright, rotated, shifted
from mini2d._geometry.time_of_impact import turned_about
from mini2d._results.contacts import IMPACT, IS_TIMED, ROOM, UNMEASURED, Sections, report_sections
from mini2d._runtime.kernels import bare_kernel, inline, kernel, part
from mini2d._runtime.structs import local
from mini2d._runtime.types import Ints, Record
from mini2d._runtime.vector import pack, store
from mini2d._spatial.collect import halves_of

_RESTING = 0.05  # of a body a step. A pair that presses, and slides less, has not parted over a hair's gap.

# Contacts may be measured only when they are read, on a copy of the bodies. Costs count contacts of circles.
_COST_OF_POLYGONS, _COST_OF_COPY, _BODIES_PER_COST = 12, 200, 8


@part
def _time_of_touch(bodies: Bodies, work: Workspace, contact: Record) -> float:
    """When shapes that touch at the end of the step, and have not pushed each other, came to."""
    first, second = halves_of(contact.key)
    if was_touching(bodies, body_of(bodies, first), body_of(bodies, second)):
        return 0.0
    if work.paths[contact.a].is_bent | work.paths[contact.b].is_bent:
        return 1.0  # the bullet's impacts tell the time
    a, b = bodies.movers[contact.a], bodies.movers[contact.b]
    dx, dy = b.dx - a.dx, b.dy - a.dy
    start = shifted(shape_of(bodies, second), -dx, -dy)
    return min(cast_ray(start, shape_of(bodies, first), dx, dy, bodies.vertices)[0], 1.0)


@bare_kernel
def find_touching(bodies: Bodies, work: Workspace, start: int, stop: int) -> None:
    """Test a span of the contacts as the bodies lie at the end of the step."""
    planes = local(PLANES)
    for first in range(start, stop, PAIRS_PER_CHUNK):
        # Most pairs still press on each other, or have moved too little to change what they were at the
        # start. List the others.
        chunk, count = work.contacts[first : min(first + PAIRS_PER_CHUNK, stop)], uint64(0)
        for index in range(uint64(len(chunk))):
            contact = chunk[index]
            fetch_mover(bodies, work.links, first + int64(index), stop)
            a, b = bodies.movers[contact.a], bodies.movers[contact.b]
            moved = abs(b.dx - a.dx) + abs(b.dy - a.dy) + (a.swing + b.swing)
            is_pressing = contact.normal_forces[0] + contact.normal_forces[1] > 0
            is_resting = is_pressing & (0 < moved * max(a.per_size, b.per_size) < _RESTING)
            contact.is_touching = is_resting | (contact.known_gap < 0)
            planes.index[count], planes.key[count] = index, contact.key
            planes.move_x[count] = planes.move_y[count] = 0.0
            count += uint64((not is_resting) & (abs(contact.known_gap) <= moved))

        # Their planes decide. Close calls go to the exact test, so that a step agrees with `collide`.
        find_planes(bodies, planes, int64(count))
        for at in range(count):
            separation = planes.separation[at]
            if abs(separation) <= planes.error[at]:
                one, two = halves_of(planes.key[at])
                separation = contact_between(shape_of(bodies, one), shape_of(bodies, two), bodies.vertices)[0]
            chunk[planes.index[at]].is_touching = separation <= 0

        for contact in chunk:
            if contact.is_touching & (contact.time == math.inf):
                contact.time = 0.0 if contact.separation <= 0 else _time_of_touch(bodies, work, contact)


@part
def _shape_in_flight(bodies: Bodies, work: Workspace, number: int, place: int, time: float) -> Shape:
    """A shape where its velocity at the start of the step would have taken it."""
    now, row = shape_of(bodies, number), body_of(bodies, number)
    if place == bodies.mover_count:
        return now
    start, mover, span = work.states[place], bodies.movers[place], time * work.dt
    x, y = bodies.position[row, 0], bodies.position[row, 1]
    dx, dy = start[X] + span * start[VX] - x, start[Y] + span * start[VY] - y
    if mover.turn == 0 and start[SPIN] == 0:
        return shifted(now, dx, dy)
    cos, sin = rotated(start[COS], start[SIN], bodies.rotation[row, 0], -bodies.rotation[row, 1])
    unturned = turned_about(now, x, y, math.atan2(sin, cos))
    return shifted(turned_about(unturned, x + mover.center_x, y + mover.center_y, span * start[SPIN]), dx, dy)


@inline
def _list_row(contacts: Ints, at: Sections, place: int, key: int, push: tuple[float, float, float]) -> None:
    """Write a row that is yet to be measured, with its time and its two impulses."""
    floats = contacts.view(np.float64)
    contacts[uint64(at.shapes + place)] = int64(key)
    contacts.view(np.uint8)[uint64(8 * at.kinds + place)] = UNMEASURED
    floats[uint64(at.times + place)] = push[0]
    floats[uint64(at.impulses + place)] = push[1]
    floats[uint64(at.tangent_impulses + place)] = push[2]


@inline
def _make_impact(
    contacts: Ints, at: Sections, place: int, x: float, y: float, point: tuple[float, float]
) -> None:
    floats = contacts.view(np.float64)
    store(floats, at.normals + 2 * place, pack((x + 0.0, y + 0.0)))
    store(floats, at.points + 2 * place, pack(point))
    floats[at.depths + place] = 0.0
    contacts.view(np.uint8)[8 * at.kinds + place] = IMPACT


@part
def _point_of_impact(bodies: Bodies, work: Workspace, contact: Record) -> tuple[float, float]:
    first, second = halves_of(contact.key)
    a = _shape_in_flight(bodies, work, first, contact.a, contact.time)
    b = _shape_in_flight(bodies, work, second, contact.b, contact.time)
    return contact_point(a, b, contact.nx, contact.ny, bodies.vertices)


@part
def _list_dormant(
    bodies: Bodies, work: Workspace, contacts: Ints, stop_key: int, places: tuple[int, int, int]
) -> tuple[int, int, int]:
    """Keep and list the dormant contacts before a key. They press as they did when they fell asleep.

    `places` has where to go on in the old cache, in the new one and in the list. Returns those.
    """
    at, old_cache, new_cache = report_sections(contacts[ROOM]), work.other_cache, bodies.cached
    (old, kept, count), old_count, dt, asleep = places, bodies.cached_count, work.dt, bodies.asleep
    owner, are_rows = bodies.owner, not has_compounds(bodies)
    while old < old_count and old_cache[uint64(old)].key < stop_key:
        contact, old = old_cache[uint64(old)], old + 1
        a, b = halves_of(contact.key)
        if not are_rows:
            a, b = uint64(owner[a]), uint64(owner[b])
        if asleep[a] & asleep[b] or is_dormant(bodies, contact.key):
            impulse = dt * (contact.normal_forces[0] + contact.normal_forces[1])
            _list_row(contacts, at, count, contact.key, (0.0, impulse, dt * contact.tangent_force))
            new_cache[uint64(kept)] = contact
            kept, count = kept + 1, count + contact.is_touching
    return old, kept, count


@inline
def _list_contacts(bodies: Bodies, work: Workspace, contacts: Ints) -> int:
    """Merge the step's contacts with the dormant ones, into the new cache and a list of those to report."""
    at = report_sections(contacts[ROOM])
    has_sleepers = work.sleeper_count > 0
    old = int64(0)
    kept = int64(0)
    count = int64(0)
    contacts[IS_TIMED] = True
    for contact in work.contacts[: work.contact_count]:
        if has_sleepers:
            old, kept, count = _list_dormant(bodies, work, contacts, contact.key, (old, kept, count))

        # A pair that has pushed is reported even if it has parted again.
        has_met, cached = contact.time < math.inf, bodies.cached[uint64(kept)]
        copy_cached(contact, cached)
        cached.is_touching = has_met
        _list_row(contacts, at, count, contact.key, (contact.time, contact.impulse, contact.tangent_impulse))
        if has_met & (not contact.is_touching):
            _make_impact(contacts, at, count, contact.nx, contact.ny, _point_of_impact(bodies, work, contact))
        kept, count = kept + (has_met | contact.is_solid), count + has_met
    if has_sleepers:
        old, kept, count = _list_dormant(bodies, work, contacts, ~uint64(0), (old, kept, count))
    bodies.cached_count = kept
    return count


@inline
def _list_extras(bodies: Bodies, work: Workspace, contacts: Ints, count: int) -> int:
    """Add the impacts and what characters press on. Compounds are measured now, to rank their contacts."""
    at = report_sections(contacts[ROOM])
    for place in range(count if has_compounds(bodies) else 0):
        first, second = halves_of(uint64(contacts[at.shapes + place]))
        row_a, row_b = body_of(bodies, first), body_of(bodies, second)
        has_pieces = is_compound(bodies, row_a) or is_compound(bodies, row_b)
        if has_pieces and contacts.view(np.uint8)[8 * at.kinds + place] == UNMEASURED:
            measure_row(bodies, contacts, place)
    for impact in work.impacts[: work.impact_count]:
        _list_row(contacts, at, count, impact.key, (impact.time, impact.impulse, impact.tangent_impulse))
        _make_impact(contacts, at, count, impact.nx, impact.ny, (impact.x, impact.y))
        count += 1
    return list_character_contacts(bodies, contacts, count, work.dt) if bodies.may_have_characters else count


@inline
def _cost_of_measuring(bodies: Bodies, report: Ints, count: int) -> int:
    """In contacts of circles, going by a sample."""
    shapes, stride, cost = report[report_sections(report[ROOM]).shapes :], 1 + count // 16, 0
    for place in range(0, count, stride):
        first, second = halves_of(uint64(shapes[place]))
        a, b = shape_of(bodies, first), shape_of(bodies, second)
        cost += stride * (
            1 if is_circle(a) & is_circle(b) else 2 if is_upright(a) & is_upright(b) else _COST_OF_POLYGONS
        )
    return cost


@bare_kernel
def size_report(bodies: Bodies, work: Workspace) -> bool:
    """Plan the report. Returns whether `work.other_cache` and `work.listed` are fit for it."""
    extras = work.impact_count
    if bodies.may_have_characters:
        extras += KEPT_HITS * bodies.dynamic_count
    room = work.contact_count + (bodies.cached_count if work.sleeper_count else 0) + extras + 1
    work.report_room, work.merges_contacts = room, extras > 0 or has_compounds(bodies)
    work.defers_measures = work.measure_cost > _COST_OF_COPY + bodies.count // _BODIES_PER_COST
    is_list_fit = room <= work.listed[ROOM] or not work.merges_contacts
    return is_list_fit and room <= len(work.other_cache) <= 8 * room + 4096


@kernel
def commit(bodies: Bodies, work: Workspace, report: Ints) -> None:
    """Make the step that is on trial final, and fill in its report. The two caches have just been swapped."""
    count = _list_contacts(bodies, work, work.listed if work.merges_contacts else report)
    if work.merges_contacts:
        count = merge_contacts(bodies, work.listed, _list_extras(bodies, work, work.listed, count), report)
    if not work.defers_measures:
        measure_unmeasured(bodies, report, count)
    work.measure_cost = _cost_of_measuring(bodies, report, count)
    close_report(bodies, report, count)
    for place in range(bodies.joint_count):
        joint, result = bodies.joints[place], work.joint_results[place]
        if work.joint_islands[place] != NOTHING:
            for row in range(len(joint.row_forces)):
                joint.row_forces[row] = result.row_forces[row]
            joint.force[0], joint.force[1], joint.torque = result.force[0], result.force[1], result.torque
    work.seen_revision = bodies.revision
    fall_asleep(bodies, work)

    for place in range(bodies.mover_count):
        row, island = uint64(bodies.mover_rows[place]), work.islands[uint64(work.roots[place])]
        bodies.compliance[row] = island.compliance if work.nodes[place].is_constrained else 0.0
        bodies.checksum[row] = checksum_of(bodies, row)
        bodies.force[row, 0] = bodies.force[row, 1] = bodies.torque[row] = 0.0
    for row in range(uint64(bodies.count)):
        bodies.is_written[row] = False
    if work.has_broken:
        remove_joints(bodies, work.is_broken[: bodies.joint_count])
    bodies.last_dt, bodies.last_gravity_x, bodies.last_gravity_y = work.dt, work.gravity_x, work.gravity_y
    bodies.is_trial, work.woken_count = False, 0
