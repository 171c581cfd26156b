"""Takes one block after another through the step, in substeps.

A substep bounces, integrates velocities with the warm start, solves with bias, integrates positions and relaxes.
"""

import math

from numba import int64, uint64

from mini2d._collision.bodies import Bodies
from mini2d._dynamics.batches import LANES, end_place, lane_start, put
from mini2d._dynamics.constraint_graph import COLOURS, colour_constraints
from mini2d._dynamics.contact_solver import (
    ROTATING_FIELDS,
    fields_of,
    prepare_linear,
    prepare_rotation,
    relax_contacts,
    solve_contacts,
    store_forces,
    warm_start_contacts,
)
from mini2d._dynamics.islands import joint_places
from mini2d._dynamics.joint_solver import (
    JOINT_FIELDS,
    prepare_joint,
    relax_joints,
    solve_joints,
    store_joint_forces,
    update_joints,
)
from mini2d._dynamics.penetration_clamp import clamp_penetration
from mini2d._dynamics.restitution import bounce_contacts
from mini2d._dynamics.softness import CONTACT_DAMPING_RATIO, Softness, softness_of
from mini2d._dynamics.workspace import NOTHING, Scratch, Workspace
from mini2d._geometry.surfaces import SUNK
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.structs import ample
from mini2d._runtime.types import Floats, Record, Words
from mini2d._runtime.vector import bits, load, pack, shuffle, splat, store
from mini2d._spatial.collect import halves_of

_swapped = shuffle(1, 0)


@inline
def _set_row(scratch: Scratch, rows: Floats, body: int, x: float, y: float, angle: float) -> None:
    store(rows, body * scratch.width, pack((x, y)))
    if scratch.width > 2:
        store(rows, body * scratch.width + 2, splat(angle, 2))


@bare_kernel
def _add_solver_body(bodies: Bodies, work: Workspace, scratch: Scratch, place: int, h: float) -> int:
    body, mover, path = scratch.body_count, bodies.movers[place], work.paths[place]
    vx = vy = spin = damping = angular_damping = 0.0
    if place < bodies.mover_count:
        row = uint64(bodies.mover_rows[place])
        vx, vy, spin = bodies.velocity[row, 0], bodies.velocity[row, 1], bodies.angular_velocity[row]
        if mover.inverse_mass > 0:
            damping, angular_damping = bodies.damping[row], bodies.angular_damping[row]
    drag = angular_drag = 1.0
    if damping + angular_damping > 0:
        drag, angular_drag, scratch.has_drag = math.exp(-damping * h), math.exp(-angular_damping * h), True
    fall_x, fall_y, fall_spin = mover.gx * h, mover.gy * h, mover.angular_acceleration * h
    _set_row(scratch, scratch.velocity, body, vx, vy, spin)
    _set_row(scratch, scratch.displacement, body, path.lift_x, path.lift_y, 0.0)
    _set_row(scratch, scratch.previous, body, vx - fall_x, vy - fall_y, spin - fall_spin)
    _set_row(scratch, scratch.fall, body, fall_x, fall_y, fall_spin)
    _set_row(scratch, scratch.drag, body, drag, drag, angular_drag)
    scratch.body_count += 1
    return body


@inline
def _solver_index(bodies: Bodies, work: Workspace, scratch: Scratch, place: int, h: float) -> int:
    """Each constraint has a copy of a moving platform to itself, so the platform needs no colour."""
    if work.nodes[uint64(place)].block != NOTHING:
        return uint64(work.nodes[uint64(place)].solver_index)
    mover = bodies.movers[uint64(place)]
    if (mover.vx == 0) & (mover.vy == 0) & (mover.spin == 0):
        return uint64(0)
    return uint64(_add_solver_body(bodies, work, scratch, int64(place), h))


@inline
def _set_ends(scratch: Scratch, ends: Words, slot: int, pair: int) -> None:
    a, b = halves_of(pair)
    ends[end_place(slot, 0)], ends[end_place(slot, 1)] = int64(a) * scratch.width, int64(b) * scratch.width


@inline
def _clear_idle_lanes(scratch: Scratch, batches: Floats, ends: Words, fields: int) -> None:
    """With nothing but zeros, a lane does nothing."""
    for colour in range(scratch.colour_count):
        idle = int64(scratch.starts[colour])
        for slot in range(idle, (idle + LANES - 1) & -LANES):
            _set_ends(scratch, ends, slot, uint64(0))
            for number in range(fields):
                put(batches, lane_start(slot, fields), number, 0.0)


@inline
def _island_of(bodies: Bodies, work: Workspace, a: int, b: int) -> Record:
    movable = a if bodies.movers[uint64(a)].inverse_mass > 0 else b
    return work.islands[uint64(work.roots[uint64(movable)])]


@bare_kernel
def _prepare_contacts(bodies: Bodies, work: Workspace, scratch: Scratch, block: Record, h: float) -> bool:
    """Returns False if there is no room for `scratch.batch_count` batches."""
    indices = work.contacts_by_block[block.first_contact : block.first_contact + block.contacts]
    pairs, slots, fields = (
        scratch.pairs[: len(indices)],
        scratch.slots[: len(indices)],
        fields_of(block.rotates),
    )
    for at in range(len(indices)):
        a, b = halves_of(work.links[uint64(indices[at])])
        first = _solver_index(bodies, work, scratch, a, h)
        pairs[at] = first << uint64(32) | _solver_index(bodies, work, scratch, b, h)
    scratch.batch_count, scratch.bouncy_count = colour_constraints(scratch, pairs, slots), 0
    if scratch.batch_count * 2 * LANES > len(scratch.ends):
        return False
    _clear_idle_lanes(scratch, scratch.batches, scratch.ends, fields)

    compliance, soft = 0.0, Softness(0.0, 0.0)
    for at in range(len(indices)):
        contact, slot = work.contacts[uint64(indices[at])], int64(slots[at])
        island, contact.slot = _island_of(bodies, work, contact.a, contact.b), slot
        if island.compliance != compliance:
            compliance, soft = island.compliance, softness_of(island.compliance, CONTACT_DAMPING_RATIO, h)
        _set_ends(scratch, scratch.ends, slot, pairs[at])
        if prepare_linear(bodies, work, contact, island, soft, scratch.batches, lane_start(slot, fields)):
            scratch.bouncy[uint64(scratch.bouncy_count)] = indices[at]
            scratch.bouncy_count += 1
        if block.rotates:
            prepare_rotation(bodies, work, contact, island, scratch.batches, lane_start(slot, fields))
    return True


@bare_kernel
def _prepare_joints(bodies: Bodies, work: Workspace, scratch: Scratch, block: Record, h: float) -> bool:
    """Returns False if there is no room for `scratch.joint_batch_count` batches."""
    indices = work.joints_by_block[block.first_joint : block.first_joint + block.joints]
    pairs, slots = scratch.pairs[: len(indices)], scratch.joint_slots[: len(indices)]
    for at in range(len(indices)):
        a, b = joint_places(bodies, bodies.joints[indices[at]])
        first = _solver_index(bodies, work, scratch, a, h)
        pairs[at] = first << uint64(32) | _solver_index(bodies, work, scratch, b, h)
    scratch.joint_batch_count, scratch.has_joint_rows = colour_constraints(scratch, pairs, slots), False
    if scratch.joint_batch_count * 2 * LANES > len(scratch.joint_ends):
        return False
    _clear_idle_lanes(scratch, scratch.joint_batches, scratch.joint_ends, int64(JOINT_FIELDS))

    for at in range(len(indices)):
        joint, slot = bodies.joints[indices[at]], int64(slots[at])
        a, b = joint_places(bodies, joint)
        island, start = _island_of(bodies, work, a, b), lane_start(slot, JOINT_FIELDS)
        _set_ends(scratch, scratch.joint_ends, slot, pairs[at])
        prepare_joint(
            bodies, joint, bodies.movers[a], bodies.movers[b], island, h, scratch.joint_batches, start
        )
    return True


@inline
def _integrate_velocities(scratch: Scratch) -> None:
    """Repeat the last substep's change of velocity. That adds gravity and is the warm start, all at once."""
    for at in range(0, scratch.body_count * scratch.width, LANES):
        velocity = load(scratch.velocity, at, LANES)
        change = velocity - load(scratch.previous, at, LANES)
        if scratch.has_drag:
            velocity *= load(scratch.drag, at, LANES)
        store(scratch.previous, at, velocity)
        store(scratch.velocity, at, velocity + change)


@inline
def _integrate_positions(scratch: Scratch, h: float) -> None:
    """A body that nothing but gravity has touched moves by its mean velocity, and so follows its parabola."""
    for at in range(0, scratch.body_count * scratch.width, 2):
        velocity, fall = load(scratch.velocity, at, 2), load(scratch.fall, at, 2)
        pushed, scale = velocity - load(scratch.previous, at, 2) - fall, fall * fall
        is_free = bits(pushed * pushed <= (scale + _swapped(scale, scale)) * 1e-12) == 3
        mean = velocity - fall * (0.5 * is_free)
        store(scratch.displacement, at, load(scratch.displacement, at, 2) + mean * h)


@inline
def _time_of_push(bodies: Bodies, contact: Record, dt: float) -> float:
    """When free flight closes a contact's gap, as a share of the step."""
    x, y, gap = contact.nx, contact.ny, contact.separation
    a, b = bodies.movers[contact.a], bodies.movers[contact.b]
    falling = 0.5 * ((a.gx - b.gx) * x + (a.gy - b.gy) * y) * dt * dt
    closing = (a.dx - b.dx) * x + (a.dy - b.dy) * y - falling
    speeds = closing + math.sqrt(max(closing * closing + 4 * gap * falling, 0.0))
    return 2 * gap / max(speeds, 2 * gap)


@bare_kernel
def _finish_block(bodies: Bodies, work: Workspace, scratch: Scratch, block: Record, h: float) -> None:
    fields = fields_of(block.rotates)
    for index in work.contacts_by_block[block.first_contact : block.first_contact + block.contacts]:
        contact = work.contacts[uint64(index)]
        store_forces(contact, block.rotates, h, scratch.batches, lane_start(contact.slot, fields))
        if contact.impulse > 0 and contact.time == math.inf:
            contact.time = _time_of_push(bodies, contact, work.dt) if contact.separation > 0 else 0.0
    for at in range(block.joints):
        result = work.joint_results[work.joints_by_block[block.first_joint + at]]
        start = lane_start(scratch.joint_slots[at], JOINT_FIELDS)
        store_joint_forces(result, h, work.dt, scratch.joint_batches, start)

    for body in range(1, block.bodies + 1):
        place, at = (
            int64(work.bodies_by_block[uint64(block.first_body + body - 1)]),
            uint64(body * scratch.width),
        )
        mover, path = bodies.movers[uint64(place)], work.paths[uint64(place)]
        velocity, displacement = scratch.velocity[at:], scratch.displacement[at:]
        mover.vx, mover.vy, mover.dx, mover.dy = velocity[0], velocity[1], displacement[0], displacement[1]
        if block.rotates:
            mover.spin, mover.turn = velocity[2], displacement[2]
        if work.nodes[uint64(place)].first != NOTHING:
            clamp_penetration(bodies, work, scratch, place)
        # Only the predicted path is known to be clear of the shapes that have no contact plane.
        stray = abs(mover.dx - path.predicted_x) + abs(mover.dy - path.predicted_y)
        path.is_deflected = min(stray, abs(mover.dx) + abs(mover.dy)) > SUNK * mover.min_extent


@bare_kernel
def solve_blocks(bodies: Bodies, work: Workspace, scratch: Scratch, first: int, stop: int) -> int:
    """Returns the block that it has reached: `stop`, or one whose batches do not fit."""
    for number in range(first, stop):
        block = work.blocks[number]
        h, rotates = work.dt / block.substeps, block.rotates
        scratch.width, scratch.body_count, scratch.has_drag = 4 if rotates else 2, 0, False
        _add_solver_body(bodies, work, scratch, bodies.mover_count, h)
        for place in work.bodies_by_block[block.first_body : block.first_body + block.bodies]:
            _add_solver_body(bodies, work, scratch, int64(place), h)
        if not (
            _prepare_joints(bodies, work, scratch, block, h)
            and _prepare_contacts(bodies, work, scratch, block, h)
        ):
            return number
        if scratch.body_count & 1:  # fill the last vector
            _add_solver_body(bodies, work, scratch, bodies.mover_count, h)
        update_joints(scratch)
        warm_start_contacts(scratch, rotates)

        for substep in range(block.substeps):
            if scratch.bouncy_count:
                bounce_contacts(bodies, work, scratch, substep * h, h)
            _integrate_velocities(scratch)
            solve_joints(scratch, 1 / h)
            solve_contacts(scratch, rotates, h)
            _integrate_positions(scratch, h)
            update_joints(scratch)
            relax_joints(scratch, 1 / h)
            relax_contacts(scratch, rotates)
        _finish_block(bodies, work, scratch, block, h)
    return stop


def solve_span(bodies: Bodies, work: Workspace, scratch: Scratch, first: int, stop: int) -> None:
    """`solve_blocks`, with the room that it needs."""
    if not work.largest_block <= len(scratch.pairs) <= 8 * work.largest_block + 4096:
        room = ample(work.largest_block)
        scratch.resize(4 * room + 16, "velocity", "displacement", "previous", "fall", "drag")
        scratch.resize(room + 2, "taken", "levels")
        scratch.resize(room + COLOURS, "starts")
        scratch.resize(2 * room, "planes")
        scratch.resize(0, "ends", "joint_ends", "batches", "joint_batches")
        scratch.resize(room, "slots", "joint_slots", "bouncy", "pairs")
    while (first := solve_blocks(bodies, work, scratch, first, stop)) < stop:
        if scratch.batch_count * 2 * LANES > len(scratch.ends):
            scratch.resize(ample(scratch.batch_count) * LANES * ROTATING_FIELDS, "batches")
            scratch.resize(ample(scratch.batch_count) * 2 * LANES, "ends")
        if scratch.joint_batch_count * 2 * LANES > len(scratch.joint_ends):
            scratch.resize(ample(scratch.joint_batch_count) * LANES * JOINT_FIELDS, "joint_batches")
            scratch.resize(ample(scratch.joint_batch_count) * 2 * LANES, "joint_ends")
