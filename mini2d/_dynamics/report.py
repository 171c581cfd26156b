"""The end of a step: which pairs touch or have met, the next cache, and the one kernel that changes the world."""

import math

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies, body_of, has_compounds, is_compound, shape_of
from mini2d._collision.contacts import measure_row, measure_unmeasured
from mini2d._collision.events import close_report, was_touching
from mini2d._collision.joint_table import remove_joints
from mini2d._collision.variety import variety_of
from mini2d._dynamics.contacts import copy_cached
from mini2d._dynamics.integrate import checksum_of
from mini2d._dynamics.islands import rows_of
from mini2d._dynamics.sleep import fall_asleep, is_dormant
from mini2d._dynamics.workspace import COS, NOTHING, SIN, SPIN, VX, VY, Workspace, X, Y
from mini2d._geometry.cast import cast_ray
from mini2d._geometry.contact import contact_point
from mini2d._geometry.manifold import shapes_touch
from mini2d._geometry.minkowski import length
from mini2d._geometry.shape import CIRCLE, Shape, rotated, shifted
from mini2d._geometry.time_of_impact import turned_about
from mini2d._results.report import IMPACT, IS_TIMED, ROOM, UNMEASURED, Sections, report_sections
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.types import Ints, Record
from mini2d._runtime.vector import pack, store
from mini2d._spatial.collect import halves_of

_COST_OF_POLYGONS = 10  # to measure a contact, over that of two circles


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


@inline
def _touches(bodies: Bodies, contact: Record) -> bool:
    (first, second), (a, b), position = halves_of(contact.key), rows_of(bodies, contact), bodies.position
    if (bodies.kind[a] | bodies.kind[b]) == CIRCLE:
        distance = length(position[b, 0] - position[a, 0], position[b, 1] - position[a, 1])
        return distance <= bodies.radius[a] + bodies.radius[b]
    return shapes_touch(shape_of(bodies, first), shape_of(bodies, second), bodies.vertices)


@bare_kernel
def find_touching(bodies: Bodies, work: Workspace, start: int, stop: int) -> None:
    """Test a span of the contacts as the bodies lie at the end of the step."""
    for contact in work.contacts[start:stop]:
        # Most pairs have moved too little to change what they were at the start.
        a, b = bodies.movers[contact.a], bodies.movers[contact.b]
        if abs(contact.sure) > abs(b.dx - a.dx) + abs(b.dy - a.dy) + (a.swing + b.swing):
            contact.is_touching = contact.sure < 0
        else:
            contact.is_touching = _touches(bodies, contact)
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


@bare_kernel
def list_contacts(bodies: Bodies, work: Workspace, contacts: Ints) -> tuple[int, int]:
    """Merge the step's contacts with the dormant ones, into the next cache and a list of those to report.

    The impacts follow in the list, out of order. Returns its length, and the cost of measuring it.
    """
    at, cached, old, kept = report_sections(contacts[ROOM]), bodies.cached, int64(0), uint64(0)
    count, old_count = int64(0), bodies.cached_count if work.sleeper_count else 0
    contacts[IS_TIMED] = True
    for index in range(work.contact_count + 1):
        # The dormant contacts before this one press as they did when they fell asleep.
        is_last = index == work.contact_count
        key = ~uint64(0) if is_last else work.contacts[uint64(index)].key
        while old < old_count and cached[uint64(old)].key <= key:
            dormant, old = cached[uint64(old)], old + 1
            if dormant.key != key and is_dormant(bodies, dormant.key):
                work.next_cache[kept] = dormant
                kept += uint64(1)
                impulse = work.dt * (dormant.normal_forces[0] + dormant.normal_forces[1])
                _list_row(contacts, at, count, dormant.key, (0.0, impulse, work.dt * dormant.tangent_force))
                count += dormant.is_touching
        if is_last:
            break

        # A pair that has pushed is reported even if it has parted again.
        contact = work.contacts[uint64(index)]
        has_met = contact.time < math.inf
        copy_cached(contact, work.next_cache[kept])
        work.next_cache[kept].is_touching = has_met
        kept += uint64(has_met | contact.is_solid)
        _list_row(contacts, at, count, key, (contact.time, contact.impulse, contact.tangent_impulse))
        if has_met & (not contact.is_touching):
            _make_impact(contacts, at, count, contact.nx, contact.ny, _point_of_impact(bodies, work, contact))
        count += has_met
    work.next_cached_count = kept

    # The contacts of a compound are measured now, since only the deepest is reported.
    cost, kinds = int64(0), contacts[at.kinds :].view(np.uint8)
    for place in range(count if has_compounds(bodies) or count < work.fewest_deferred else 0):
        first, second = halves_of(uint64(contacts[at.shapes + place]))
        a, b = body_of(bodies, first), body_of(bodies, second)
        if kinds[place] == UNMEASURED and (is_compound(bodies, a) or is_compound(bodies, b)):
            measure_row(bodies, contacts, place)
        cost += 1 if (bodies.kind[a] | bodies.kind[b]) == CIRCLE else _COST_OF_POLYGONS

    for impact in work.impacts[: work.impact_count]:
        _list_row(contacts, at, count, impact.key, (impact.time, impact.impulse, impact.tangent_impulse))
        _make_impact(contacts, at, count, impact.nx, impact.ny, (impact.x, impact.y))
        count += 1
    return count, max(cost, count)


@bare_kernel
def commit(bodies: Bodies, work: Workspace, report: Ints, count: int, is_measured: bool) -> None:
    """Make the step that is on trial final. Nothing here can fail."""
    if is_measured:
        measure_unmeasured(bodies, report, count)
    close_report(bodies, variety_of(bodies, count), report, count)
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
