"""Takes one block after another through the step, in substeps.

A substep bounces, integrates velocities with the warm start, solves with bias, integrates positions and
relaxes.
"""

import math

from numba import int64, uint32, uint64

from mini2d._collision.bodies import Bodies
from mini2d._dynamics.constraint_graph import COLOURS, colour_constraints
from mini2d._dynamics.contact_solver import (
    CONTACT_FIELD_COUNT,
    prepare_contacts,
    relax_contacts,
    solve_contacts,
    store_forces,
)
from mini2d._dynamics.islands import link_of
from mini2d._dynamics.joint_solver import (
    JOINT_FIELD_COUNT,
    prepare_joints,
    relax_joints,
    solve_joints,
    store_joint_forces,
)
from mini2d._dynamics.penetration_clamp import clamp_penetration
from mini2d._dynamics.restitution import bounce_contacts
from mini2d._dynamics.workspace import NOTHING, Batches, Scratch, Workspace
from mini2d._geometry.shapes import length
from mini2d._geometry.surfaces import SUNK
from mini2d._runtime.batches import BATCH
from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.structs import ample
from mini2d._runtime.types import Bits, Floats, Record, Rows
from mini2d._runtime.vector import Vector, lane, load, pack, shuffle, splat, store, where
from mini2d._spatial.collect import halves_of

_swapped_in_pairs = shuffle(1, 0, 3, 2)


@inline
def _set_row(scratch: Scratch, rows: Floats, body: int, values: Vector) -> None:
    """Without rotation it runs on into the next row, which is set later."""
    store(rows, body * scratch.width, values)


@inline
def _add_solver_body(bodies: Bodies, work: Workspace, scratch: Scratch, place: int, h: float) -> None:
    body = scratch.body_count
    mover = bodies.movers[uint64(place)]
    row = uint64(bodies.mover_rows[uint64(place)])
    spin, torque = bodies.angular_velocity[row], mover.angular_acceleration
    velocity = pack((bodies.velocity[row, 0], bodies.velocity[row, 1], spin, spin))
    fall = pack((mover.gx, mover.gy, torque, torque)) * h
    lift, drag = splat(0.0, BATCH), splat(1.0, BATCH)
    if work.has_lifts:
        lift = pack((work.paths[place].lift_x, work.paths[place].lift_y, 0.0, 0.0))
    if bodies.damping[row] + bodies.angular_damping[row] > 0 and mover.inverse_mass > 0:
        linear, angular = math.exp(-bodies.damping[row] * h), math.exp(-bodies.angular_damping[row] * h)
        drag, scratch.has_drag = pack((linear, linear, angular, angular)), True
    _set_row(scratch, scratch.velocity, body, velocity)
    _set_row(scratch, scratch.displacement, body, lift)
    _set_row(scratch, scratch.previous, body, velocity - fall)
    _set_row(scratch, scratch.fall, body, fall)
    _set_row(scratch, scratch.drag, body, drag)
    scratch.body_count += 1


@inline
def _add_still_body(scratch: Scratch) -> None:
    for rows in (scratch.velocity, scratch.displacement, scratch.previous, scratch.fall, scratch.drag):
        _set_row(scratch, rows, scratch.body_count, splat(0.0, BATCH))
    scratch.body_count += 1


@part
def _copy_platform(bodies: Bodies, work: Workspace, scratch: Scratch, place: int, h: float) -> int:
    """Each constraint has a copy of a moving platform to itself, so the platform needs no colour."""
    mover = bodies.movers[place]
    if (mover.vx == 0) & (mover.vy == 0) & (mover.spin == 0):
        return int64(0)
    _add_solver_body(bodies, work, scratch, place, h)
    return scratch.body_count - 1


@bare_kernel
def _form_batches(
    bodies: Bodies, work: Workspace, scratch: Scratch, links: Bits, indices: Rows, batches: Batches, h: float
) -> bool:
    """Returns False if they do not fit."""
    still = uint64(bodies.mover_count)
    for at in range(len(indices)):
        place_a, place_b = halves_of(links[uint64(indices[at])])
        a, b = int64(work.nodes[place_a].solver_index), int64(work.nodes[place_b].solver_index)
        if (a == 0) & (place_a != still):
            a = _copy_platform(bodies, work, scratch, int64(place_a), h)
        if (b == 0) & (place_b != still):
            b = _copy_platform(bodies, work, scratch, int64(place_b), h)
        scratch.pairs[at] = link_of(a, b)
    return colour_constraints(scratch, indices, batches)


@bare_kernel
def _prepare_block(bodies: Bodies, work: Workspace, scratch: Scratch, block: Record, h: float) -> bool:
    """Lay out the solver bodies and the batches, with their warm start. Returns False if they do not fit."""
    scratch.rotates, scratch.width = block.rotates, 4 if block.rotates else 2
    scratch.body_count, scratch.has_drag = 0, False
    _add_still_body(scratch)
    for place in work.bodies_by_block[block.first_body : block.first_body + block.bodies]:
        _add_solver_body(bodies, work, scratch, int64(place), h)
    joints = work.joints_by_block[block.first_joint : block.first_joint + block.joints]
    contacts = work.contacts_by_block[block.first_contact : block.first_contact + block.contacts]
    do_joints_fit = _form_batches(bodies, work, scratch, work.joint_links, joints, scratch.joints, h)
    if not (
        _form_batches(bodies, work, scratch, work.links, contacts, scratch.contacts, h) and do_joints_fit
    ):
        return False
    _add_still_body(scratch)  # which fills the last vector
    prepare_joints(bodies, work, scratch, h)
    prepare_contacts(bodies, work, scratch)
    return True


@inline
def _scale_warm_start(bodies: Bodies, work: Workspace, scratch: Scratch, block: Record, h: float) -> bool:
    """Old forces that no longer balance, say after a weight was taken away, would fling an island apart.

    So they are scaled down to what gravity and speed could explain. Returns whether any island's were.
    """
    places, has_scaled = work.bodies_by_block[block.first_body : block.first_body + block.bodies], False
    for body in range(len(places)):
        place, at = uint64(places[body]), uint64((body + 1) * scratch.width)
        island, mass = work.islands[uint64(work.roots[place])], bodies.mass[uint64(bodies.mover_rows[place])]
        velocity, fall = load(scratch.velocity, at, 2), load(scratch.fall, at, 2)
        push = velocity - fall - load(scratch.previous, at, 2)
        pushes, allowed = push * push, 4.0 * fall * fall + velocity * velocity * (h / work.dt) ** 2
        if uint64(work.roots[place]) == place:  # which comes first in its island
            island.imbalance = island.allowance = 0.0
        island.imbalance += mass * (lane(pushes, 0) + lane(pushes, 1))
        island.allowance += mass * (lane(allowed, 0) + lane(allowed, 1))
    for place in places:
        island = work.islands[uint64(place)]
        if work.roots[uint64(place)] == place and island.imbalance > island.allowance:
            island.warm_start_time *= math.sqrt(island.allowance / island.imbalance)
            has_scaled = True
    return has_scaled


@inline
def _integrate_velocities(scratch: Scratch) -> None:
    """Repeat the last substep's change of velocity. That adds gravity and is the warm start, all at once."""
    for at in range(0, scratch.body_count * scratch.width, BATCH):
        velocity = load(scratch.velocity, at, BATCH)
        change = velocity - load(scratch.previous, at, BATCH)
        if scratch.has_drag:
            velocity *= load(scratch.drag, at, BATCH)
        store(scratch.previous, at, velocity)
        store(scratch.velocity, at, velocity + change)


@inline
def _integrate_positions(scratch: Scratch, h: float) -> None:
    """A body that only gravity has touched moves by its mean velocity, and so follows its parabola."""
    for at in range(0, scratch.body_count * scratch.width, BATCH):
        velocity, fall = load(scratch.velocity, at, BATCH), load(scratch.fall, at, BATCH)
        push = velocity - load(scratch.previous, at, BATCH) - fall
        excess = push * push - fall * fall * 1e-12
        mean = where(excess + _swapped_in_pairs(excess, excess) <= 0.0, velocity - 0.5 * fall, velocity)
        store(scratch.displacement, at, load(scratch.displacement, at, BATCH) + mean * h)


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
    """Store the forces, and the movers' new paths."""
    inverse_h = 1 / h
    for at in range(block.contacts):
        contact = work.contacts[uint64(work.contacts_by_block[uint64(block.first_contact + at)])]
        store_forces(scratch, int64(uint32(scratch.contacts.slots[at])), inverse_h, contact)
        if contact.separation <= 0:
            contact.time = min(contact.time, 0.0 if contact.impulse > 0 else math.inf)
        elif contact.impulse > 0 and contact.time == math.inf:
            contact.time = _time_of_push(bodies, contact, work.dt)
    for at in range(block.joints):
        index = uint64(work.joints_by_block[uint64(block.first_joint + at)])
        result, most = work.joint_results[index], bodies.joints[index].break_force
        store_joint_forces(scratch, int64(uint32(scratch.joints.slots[at])), inverse_h, 1 / work.dt, result)
        if most < math.inf and length(result.force[0], result.force[1]) > most:
            work.is_broken[index] = work.has_broken = True

    for body in range(1, block.bodies + 1):
        place = int64(work.bodies_by_block[uint64(block.first_body + body - 1)])
        at = uint64(body * scratch.width)
        mover, path = bodies.movers[uint64(place)], work.paths[uint64(place)]
        velocity, displacement = scratch.velocity[at:], scratch.displacement[at:]
        mover.vx, mover.vy, mover.dx, mover.dy = velocity[0], velocity[1], displacement[0], displacement[1]
        if block.rotates:
            mover.spin, mover.turn = velocity[2], displacement[2]
        if work.nodes[uint64(place)].first != NOTHING:
            clamp_penetration(bodies, work, scratch, place)
        # Only the predicted path is known to be clear of the shapes that have no contact plane.
        deviation = abs(mover.dx - path.predicted_x) + abs(mover.dy - path.predicted_y)
        path.is_deflected |= min(deviation, abs(mover.dx) + abs(mover.dy)) > SUNK * mover.min_extent


@bare_kernel
def solve_blocks(bodies: Bodies, work: Workspace, scratch: Scratch, first: int, stop: int) -> int:
    """Returns the block that it has reached: `stop`, or one whose batches do not fit."""
    for number in range(first, stop):
        block = work.blocks[number]
        h = work.dt / block.substeps
        if not _prepare_block(bodies, work, scratch, block, h):
            return number
        if _scale_warm_start(bodies, work, scratch, block, h):
            _prepare_block(bodies, work, scratch, block, h)
        for substep in range(block.substeps):
            if scratch.bouncy_count:
                bounce_contacts(bodies, work, scratch, substep * h, h)
            _integrate_velocities(scratch)
            solve_joints(scratch, 1 / h)
            solve_contacts(scratch, h)
            _integrate_positions(scratch, h)
            relax_joints(scratch, 1 / h)
            relax_contacts(scratch, h)
        _finish_block(bodies, work, scratch, block, h)
    return stop


def new_scratch() -> Scratch:
    return Scratch(contacts=Batches(), joints=Batches())


def solve_span(bodies: Bodies, work: Workspace, scratch: Scratch, first: int, stop: int) -> None:
    """`solve_blocks`, with the room that it needs."""
    if not work.largest_block <= len(scratch.pairs) <= 8 * work.largest_block + 4096:
        room = ample(work.largest_block)
        scratch.resize(4 * room + 16, "velocity", "displacement", "previous", "fall", "drag")
        scratch.resize(room + 2, "taken", "levels")
        scratch.resize(room + COLOURS, "starts")
        scratch.resize(2 * room, "planes")
        scratch.contacts, scratch.joints = Batches(), Batches()
        scratch.contacts.resize(room, "slots")
        scratch.joints.resize(room, "slots")
        scratch.resize(room, "bouncy", "is_driven", "has_axis", "pairs")
    while (first := solve_blocks(bodies, work, scratch, first, stop)) < stop:
        for batches, fields in ((scratch.contacts, CONTACT_FIELD_COUNT), (scratch.joints, JOINT_FIELD_COUNT)):
            if batches.count * BATCH > len(batches.order):
                slots = ample(batches.count) * BATCH
                scratch.resize(max(slots, len(scratch.features)), "features")
                batches.resize(slots * fields, "fields")
                batches.resize(2 * slots, "ends")
                batches.resize(slots, "order")
