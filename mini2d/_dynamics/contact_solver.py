"""Solves batches of contacts: two points along the normal together, then rolling resistance and friction.

An impulse P at a point changes b's velocity by P / mass and its spin by arm * P / inertia, and a's by the
opposite. The arms stay as they were at the start of the step, so a separation is linear in the displacements.
Each pass is compiled with and without rotation. Without it, a contact is one point, and has fewer fields.
"""

from collections.abc import Callable

from numba import int64, uint32, uint64

from mini2d._collision.bodies import NO_EDGE, NO_FEATURES, Bodies, four_bodies, four_shapes
from mini2d._dynamics.constraint_graph import (
    ends_of,
    fetch_ahead,
    gather_angles,
    is_busy,
    scatter_angles,
    shift_rows,
    turn_rows,
)
from mini2d._dynamics.workspace import Scratch, Workspace
from mini2d._geometry.manifold import clip_sides, facing_sides
from mini2d._geometry.shapes import rotated
from mini2d._runtime.batches import (
    BATCH,
    Batch,
    Four,
    Pair,
    clamp,
    fields_view,
    four_of,
    gather_xy,
    inverse_above,
    lane_start,
    scatter_xy,
    zeros,
)
from mini2d._runtime.kernels import bare_kernel, inline
from mini2d._runtime.types import Record
from mini2d._runtime.vector import (
    Vector,
    bits,
    convert,
    field_of,
    gather,
    load,
    lowest_bit,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    where,
)

# The fields of every batch. Masses are effective ones, unless they are inverse.
_LINEAR_FIELDS = (
    "nx ny inverse_mass_a inverse_mass_b mass_1 friction separation_1 bias_rate impulse_scale max_push_speed "
    "total_impulse total_tangent_impulse impulse_1 tangent_impulse "
)
# With those that rotation adds. `mass_2` is 0 for a single point. An impulse at point 2 does to the speed at
# point 1 what `coupling_12` times as much does there.
_FIELDS = _LINEAR_FIELDS + (
    "impulse_2 rolling_impulse inverse_inertia_a inverse_inertia_b arm_a1 arm_b1 arm_a2 arm_b2 "
    "mass_2 separation_2 coupling_12 coupling_21 block_gain "
    "tangent_arm_a tangent_arm_b tangent_mass surface_speed rolling_radius rolling_mass"
)
_LINEAR_FIELD_COUNT, CONTACT_FIELD_COUNT = len(_LINEAR_FIELDS.split()), len(_FIELDS.split())
_batch_view, _slot_view = fields_view(_FIELDS, BATCH), fields_view(_FIELDS, 1)

_RESERVE = 1.5  # the max push speed is this many times what the island's weight calls for
_LEAST_PUSH = 0.005  # min extents a step
_MOST_GIVE = 0.5  # the share of a min extent past which a contact is rigid,
_MOST_GIVE_OF_IMMOVABLE = 0.03  # and one with an immovable body
_MOST_JAM = 0.1  # the share of a min extent that counts, of an overlap of two bodies with joints
_WEIGHTLESS_RECOVERY = 3.0  # without weight there is no spring to ring, so overlaps are undone faster
_LEFT_TO_BOUNCES = -1.0  # as a max push speed: the contact changes no velocity
_LEAST_DETERMINANT = 1e-4  # of the two points' coupling. Under this they act as one.


@inline
def _batch_at(scratch: Scratch, number: int, rotates: bool) -> Batch:
    fields = CONTACT_FIELD_COUNT if rotates else _LINEAR_FIELD_COUNT
    return _batch_view(scratch.contacts.fields, number * BATCH * fields)


@inline
def contact_slot(scratch: Scratch, slot: int) -> Batch:
    """The fields of one contact. Those of rotation exist only if `scratch.rotates`."""
    fields = CONTACT_FIELD_COUNT if scratch.rotates else _LINEAR_FIELD_COUNT
    return _slot_view(scratch.contacts.fields, lane_start(slot, fields))


@inline
def _max_push_speed(batch: Batch, islands: Four, a: Four, b: Four, dt: float) -> Vector:
    """The speed that an overlap may give the bodies. The rest of it is undone in place, which adds no energy.

    To bear a weight W, the bias must make up for the impulse that is given up: impulse_scale * W * h / m.
    """
    extent_a = where(batch.inverse_mass_a > 0.0, field_of(a, "min_extent", 0), 1e300)
    extent_b = where(batch.inverse_mass_b > 0.0, field_of(b, "min_extent", 0), 1e300)
    extent = maximum(minimum(extent_a, extent_b), 0.0 - batch.separation_1)
    bearing = field_of(islands, "weight_impulse", 0) * (batch.inverse_mass_a + batch.inverse_mass_b)
    give = where(_are_movable(batch), splat(_MOST_GIVE, BATCH), _MOST_GIVE_OF_IMMOVABLE)
    least, most = extent * (_LEAST_PUSH / dt), give * extent * field_of(islands, "bias_rate", 0)
    return maximum(least, minimum(least + _RESERVE * bearing, most))


@inline
def _are_movable(batch: Batch) -> Vector:
    return minimum(batch.inverse_mass_a, batch.inverse_mass_b) > 0.0


@inline
def _soften_jams(bodies: Bodies, batch: Batch, rows: Pair, a: Four, b: Four) -> None:
    """Joints may hold two bodies in each other, and to part those in place would pump energy into the joints.

    So they get a plain spring, which is never compressed by much.
    """
    have_joints = (gather(bodies.first_edge, rows[0]) != NO_EDGE) & (
        gather(bodies.first_edge, rows[1]) != NO_EDGE
    )
    most = _MOST_JAM * minimum(field_of(a, "min_extent", 0), field_of(b, "min_extent", 0))
    may_jam = have_joints & _are_movable(batch) & (most > 0.0) & (batch.max_push_speed >= 0.0)
    push_speed = maximum(batch.max_push_speed, 2.0 * most * batch.bias_rate)
    batch.separation_1 = where(may_jam, maximum(batch.separation_1, 0.0 - most), batch.separation_1)
    batch.max_push_speed = where(may_jam, push_speed, batch.max_push_speed)


@inline
def _response(batch: Batch, arms: Pair, other_arms: Pair) -> Vector:
    """The change of speed at one point from a unit impulse at another, in the same direction."""
    turn_a = batch.inverse_inertia_a * arms[0] * other_arms[0]
    turn_b = batch.inverse_inertia_b * arms[1] * other_arms[1]
    return (batch.inverse_mass_a + batch.inverse_mass_b) + (turn_a + turn_b)


@inline
def _center_of_mass(batch: Batch, movers: Four) -> Pair:
    """Along and across the normal, from the body's position."""
    x, y = field_of(movers, "center_x", 0), field_of(movers, "center_y", 0)
    return batch.nx * x + batch.ny * y, batch.nx * y - batch.ny * x


@inline
def _prepare_manifold(
    bodies: Bodies, work: Workspace, batch: Batch, contacts: Four, a: Four, b: Four, warm_time: Vector
) -> Vector:
    """Find the points, and fill in their arms, masses and impulses. Returns their features."""
    keys, nx, ny, separation = field_of(contacts, "key", 0), batch.nx, batch.ny, batch.separation_1
    shapes_a, shapes_b = four_shapes(bodies, keys >> 32), four_shapes(bodies, keys & 0xFFFFFFFF)
    sides_a = facing_sides(shapes_a, nx, ny, bodies.vertices)
    sides_b = facing_sides(shapes_b, 0.0 - nx, 0.0 - ny, bodies.vertices)

    # Shapes that are still apart have their points where they will meet.
    dx, dy = field_of(b, "dx", 0) - field_of(a, "dx", 0), field_of(b, "dy", 0) - field_of(a, "dy", 0)
    meeting = where(separation > 0.0, separation / maximum(0.0 - (dx * nx + dy * ny), separation), 0.0)
    offset = nx * (shapes_b.y - shapes_a.y) - ny * (shapes_b.x - shapes_a.x)
    one, two, has_two = clip_sides(sides_a, sides_b, offset + meeting * (dy * nx - dx * ny))

    # The arms from the centres of mass. A body on its way out of a level is pushed through its centre.
    lever = zeros() + 1.0
    if work.has_depenetration:
        paths_a = four_of(work.paths, field_of(contacts, "a", 0))
        paths_b = four_of(work.paths, field_of(contacts, "b", 0))
        is_depenetrating = field_of(paths_a, "is_depenetrating", 0) | field_of(paths_b, "is_depenetrating", 0)
        lever = where(is_depenetrating == 0, lever, 0.0)
    (along_a, across_a), (along_b, across_b) = _center_of_mass(batch, a), _center_of_mass(batch, b)
    has_two, is_first_deeper = has_two & (lever > 0.0), one.clearance <= two.clearance
    batch.arm_a1, batch.arm_b1 = arms_1 = lever * (across_a - one.across_a), lever * (across_b - one.across_b)
    batch.arm_a2, batch.arm_b2 = arms_2 = lever * (across_a - two.across_a), lever * (across_b - two.across_b)
    tangent_a = lever * (where(is_first_deeper, one.along_a, two.along_a) + shapes_a.radius - along_a)
    tangent_b = lever * (where(is_first_deeper, one.along_b, two.along_b) - shapes_b.radius - along_b)
    batch.tangent_arm_a, batch.tangent_arm_b = tangent_arms = tangent_a, tangent_b
    batch.separation_1, batch.separation_2 = separation + lever * one.clearance, separation + two.clearance

    # The effective masses.
    batch.mass_1 = inverse_above(_response(batch, arms_1, arms_1), 0.0)
    batch.mass_2 = where(has_two, inverse_above(_response(batch, arms_2, arms_2), 0.0), 0.0)
    batch.tangent_mass = inverse_above(_response(batch, tangent_arms, tangent_arms), 0.0)
    between = where(has_two, _response(batch, arms_1, arms_2), 0.0)
    batch.coupling_12, batch.coupling_21 = between * batch.mass_1, between * batch.mass_2
    batch.block_gain = 1.0 / maximum(1.0 - batch.coupling_12 * batch.coupling_21, _LEAST_DETERMINANT)

    # Points keep their forces while the same sides face each other. Otherwise the deeper one takes all.
    features = where(has_two, convert(sides_a.number << 16 | sides_b.number, uint32), NO_FEATURES)
    second = where(has_two & (one.clearance > two.clearance), batch.impulse_1, 0.0)
    is_same = has_two & (features == field_of(contacts, "features", 0))
    batch.impulse_2 = where(is_same, field_of(contacts, "normal_forces", 1) * warm_time, second)
    batch.impulse_1 = maximum(batch.impulse_1 - batch.impulse_2, 0.0)
    return features


@inline
def _prepare_rolling(bodies: Bodies, batch: Batch, contacts: Four, rows: Pair, warm_time: Vector) -> None:
    """Rolling resistance is a share of the larger radius of the bodies that rotate."""
    share = maximum(gather(bodies.rolling_resistance, rows[0]), gather(bodies.rolling_resistance, rows[1]))
    batch.rolling_radius = batch.rolling_impulse = zeros()
    if bits(share > 0.0):
        radius_a = where(batch.inverse_inertia_a > 0.0, gather(bodies.radius, rows[0]), 0.0)
        radius_b = where(batch.inverse_inertia_b > 0.0, gather(bodies.radius, rows[1]), 0.0)
        batch.rolling_radius = maximum(radius_a, radius_b) * share
        batch.rolling_mass = inverse_above(batch.inverse_inertia_a + batch.inverse_inertia_b, 0.0)
        torque = where(batch.rolling_radius > 0.0, field_of(contacts, "rolling_torque", 0), 0.0)
        batch.rolling_impulse = torque * warm_time


@bare_kernel
def prepare_contacts(bodies: Bodies, work: Workspace, scratch: Scratch) -> None:
    """Fill in the fields of a block's batches, and list the contacts that may bounce."""
    batches, scratch.bouncy_count = scratch.contacts, 0
    for number in range(batches.count):
        # Find the records of the four contacts.
        fetch_ahead(bodies, batches, number, work.contacts, work.links)
        batch, busy = _batch_at(scratch, number, scratch.rotates), is_busy(batches, number)
        contacts = four_of(work.contacts, load(batches.order, number * BATCH, BATCH))
        a = four_of(bodies.movers, field_of(contacts, "a", 0))
        b = four_of(bodies.movers, field_of(contacts, "b", 0))
        islands, keys = four_of(work.islands, field_of(contacts, "island", 0)), field_of(contacts, "key", 0)
        rows = four_bodies(bodies, keys >> 32), four_bodies(bodies, keys & 0xFFFFFFFF)

        # The plane, the masses and the warm start.
        batch.nx, batch.ny = field_of(contacts, "nx", 0), field_of(contacts, "ny", 0)
        batch.separation_1 = field_of(contacts, "separation", 0)
        batch.inverse_mass_a = where(busy, field_of(a, "inverse_mass", 0), 0.0)
        batch.inverse_mass_b = where(busy, field_of(b, "inverse_mass", 0), 0.0)
        batch.friction = sqrt(gather(bodies.friction, rows[0]) * gather(bodies.friction, rows[1]))
        warm_time = where(busy, field_of(islands, "warm_start_time", 0), 0.0)
        force = field_of(contacts, "normal_forces", 0) + field_of(contacts, "normal_forces", 1)
        batch.impulse_1 = force * warm_time
        batch.tangent_impulse = field_of(contacts, "tangent_force", 0) * warm_time
        batch.total_impulse = batch.total_tangent_impulse = zeros()

        # The softness. Without weight, nothing would take a push speed away again.
        restitution = maximum(gather(bodies.restitution, rows[0]), gather(bodies.restitution, rows[1]))
        has_weight = field_of(islands, "weight_impulse", 0) > 0.0
        bias_rate = field_of(islands, "bias_rate", 0)
        push_speed = where(restitution < 1.0, zeros(), _LEFT_TO_BOUNCES)
        if bits(has_weight):
            push_speed = where(has_weight & busy, _max_push_speed(batch, islands, a, b, work.dt), push_speed)
        batch.bias_rate = where(has_weight, bias_rate, bias_rate * _WEIGHTLESS_RECOVERY)
        batch.impulse_scale, batch.max_push_speed = field_of(islands, "impulse_scale", 0), push_speed
        if bodies.joint_count:
            _soften_jams(bodies, batch, rows, a, b)

        if scratch.rotates:
            batch.inverse_inertia_a = where(busy, field_of(a, "inverse_inertia", 0), 0.0)
            batch.inverse_inertia_b = where(busy, field_of(b, "inverse_inertia", 0), 0.0)
            batch.surface_speed = gather(bodies.surface_speed, rows[0])
            batch.surface_speed += gather(bodies.surface_speed, rows[1])
            features = _prepare_manifold(bodies, work, batch, contacts, a, b, warm_time)
            store(scratch.features, number * BATCH, features)
            _prepare_rolling(bodies, batch, contacts, rows, warm_time)
        else:
            batch.mass_1 = where(busy, 1.0 / (batch.inverse_mass_a + batch.inverse_mass_b), 0.0)
        _warm_start(scratch, batch, number)

        bouncy = bits(busy & (restitution > 0.0))
        while bouncy:
            scratch.bouncy[uint64(scratch.bouncy_count)] = number * BATCH + int64(lowest_bit(bouncy))
            scratch.bouncy_count += 1
            bouncy &= bouncy - uint64(1)


@inline
def _warm_start(scratch: Scratch, batch: Batch, number: int) -> None:
    """Have the first substep repeat the last step's impulses, by taking them out of `previous`."""
    ends, push, rub = ends_of(scratch.contacts, number), 0.0 - batch.impulse_1, 0.0 - batch.tangent_impulse
    if scratch.rotates:
        push_2, roll = 0.0 - batch.impulse_2, 0.0 - batch.rolling_impulse
        on_a = (push * batch.arm_a1 + push_2 * batch.arm_a2) + (rub * batch.tangent_arm_a + roll)
        on_b = (push * batch.arm_b1 + push_2 * batch.arm_b2) + (rub * batch.tangent_arm_b + roll)
        turn_rows(scratch.previous, ends, batch, on_a, on_b)
        push += push_2
    x, y = rotated(push, rub, batch.nx, batch.ny)
    shift_rows(scratch.previous, ends, batch, x, y)


@inline
def store_forces(scratch: Scratch, slot: int, inverse_h: float, contact: Record) -> None:
    solved, rotates = contact_slot(scratch, slot), scratch.rotates
    contact.slot, contact.features = slot, scratch.features[uint64(slot)] if rotates else NO_FEATURES
    contact.normal_forces[0] = solved.impulse_1 * inverse_h
    contact.normal_forces[1] = solved.impulse_2 * inverse_h if rotates else 0.0
    contact.tangent_force = solved.tangent_impulse * inverse_h
    contact.rolling_torque = solved.rolling_impulse * inverse_h if rotates else 0.0
    contact.impulse, contact.tangent_impulse = solved.total_impulse, solved.total_tangent_impulse


@inline
def _both_points(wanted_1: Vector, wanted_2: Vector, couplings: Pair, gain: Vector) -> Pair:
    """The two impulses, neither negative, given what each point would want if it were alone.

    It is one sweep over the points, from the first one's share of the unconstrained solution. That is exact
    whichever of the two end up pushing.
    """
    first = maximum((wanted_1 - couplings[0] * wanted_2) * gain, 0.0)
    second = maximum(wanted_2 - couplings[1] * first, 0.0)
    return maximum(wanted_1 - couplings[0] * second, 0.0), second


@inline
def _wanted_speed(separation: Vector, bias_rate: Vector, inverse_h: float) -> Vector:
    """A gap may close within the substep, and an overlap is undone at the bias rate."""
    return minimum(separation * -inverse_h, 0.0 - separation * bias_rate)


@inline
def _soft_impulse(batch: Batch, carried: Vector, lack: Vector, mass: Vector) -> Vector:
    """The impulse that a point would want alone, given the speed that it lacks.

    A spring gives up a share of its impulse. Against an immovable body, it gives up no more than the max push
    speed can make up for.
    """
    most_lost = where(_are_movable(batch), 1e300, batch.max_push_speed * (1 / _RESERVE))
    kept = carried - minimum(carried * batch.impulse_scale, most_lost * mass)
    return where(batch.max_push_speed >= 0.0, kept + lack * mass, 0.0)


def _contact_pass(rotates: bool, relaxes: bool) -> Callable[[Scratch, float], None]:
    @inline
    def contact_pass(scratch: Scratch, h: float) -> None:
        velocity, displacement, inverse_h = scratch.velocity, scratch.displacement, 1 / h
        for number in range(scratch.contacts.count):
            batch, ends = _batch_at(scratch, number, rotates), ends_of(scratch.contacts, number)
            (a, b), nx, ny, mass_1, old_1 = ends, batch.nx, batch.ny, batch.mass_1, batch.impulse_1

            # The speeds at which the points part and slide, and the impulses that each carries.
            (vax, vay), (vbx, vby) = gather_xy(velocity, a), gather_xy(velocity, b)
            parting_1 = (vbx - vax) * nx + (vby - vay) * ny
            sliding = (vby - vay) * nx - (vbx - vax) * ny
            carried_1 = old_1
            if rotates:
                wa, wb = gather_angles(velocity, a), gather_angles(velocity, b)
                a1, b1, a2, b2 = batch.arm_a1, batch.arm_b1, batch.arm_a2, batch.arm_b2
                mass_2 = batch.mass_2
                old_2 = batch.impulse_2
                couplings = batch.coupling_12, batch.coupling_21
                parting_2 = parting_1 + (wb * b2 - wa * a2)
                parting_1 += wb * b1 - wa * a1
                carried_1, carried_2 = old_1 + couplings[0] * old_2, old_2 + couplings[1] * old_1

            if relaxes:
                # The points that pushed now stop the bodies, and no more than that.
                wanted_1 = where(old_1 > 0.0, carried_1 - parting_1 * mass_1, 0.0)
                if rotates:
                    wanted_2 = where(old_2 > 0.0, carried_2 - parting_2 * mass_2, 0.0)
                    both = minimum(old_1, old_2) > 0.0
                    couplings = where(both, couplings[0], 0.0), where(both, couplings[1], 0.0)
            else:
                # The speeds that the separations call for.
                (dax, day), (dbx, dby) = gather_xy(displacement, a), gather_xy(displacement, b)
                moved, top = (dbx - dax) * nx + (dby - day) * ny, maximum(batch.max_push_speed, 0.0)
                separation_1 = batch.separation_1 + moved
                if rotates:
                    qa, qb = gather_angles(displacement, a), gather_angles(displacement, b)
                    separation_1 += qb * b1 - qa * a1
                    separation_2 = batch.separation_2 + moved + (qb * b2 - qa * a2)
                    speed_2 = _wanted_speed(separation_2, batch.bias_rate, inverse_h)
                    wanted_2 = _soft_impulse(batch, carried_2, minimum(speed_2, top) - parting_2, mass_2)
                    shift_2 = (speed_2 - maximum(top, parting_2)) * mass_2
                speed_1 = _wanted_speed(separation_1, batch.bias_rate, inverse_h)
                wanted_1 = _soft_impulse(batch, carried_1, minimum(speed_1, top) - parting_1, mass_1)
                shift_1 = (speed_1 - maximum(top, parting_1)) * mass_1

                # What is over the max push speed is undone in place.
                if bits(maximum(shift_1, shift_2) > 0.0 if rotates else shift_1 > 0.0):
                    if rotates:
                        shift_1, shift_2 = _both_points(shift_1 * h, shift_2 * h, couplings, batch.block_gain)
                        on_a, on_b = shift_1 * a1 + shift_2 * a2, shift_1 * b1 + shift_2 * b2
                        turn_rows(displacement, ends, batch, on_a, on_b)
                        shift = shift_1 + shift_2
                    else:
                        shift = maximum(shift_1 * h, 0.0)
                    shift_rows(displacement, ends, batch, shift * nx, shift * ny)

            # The normal impulses.
            if rotates:
                new_1, new_2 = _both_points(wanted_1, wanted_2, couplings, batch.block_gain)
                push_1 = new_1 - old_1
                push_2 = new_2 - old_2
                turn_a = batch.inverse_inertia_a
                turn_b = batch.inverse_inertia_b
                wa -= turn_a * (push_1 * a1 + push_2 * a2)
                wb += turn_b * (push_1 * b1 + push_2 * b2)
                push, pressure, batch.impulse_2 = push_1 + push_2, new_1 + new_2, new_2
            else:
                pressure = new_1 = maximum(wanted_1, 0.0)
                push = new_1 - old_1
            batch.impulse_1 = new_1

            # Rolling resistance.
            if rotates and bits(batch.rolling_radius > 0.0):
                old, most = batch.rolling_impulse, batch.rolling_radius * pressure
                batch.rolling_impulse = new = clamp(old - (wb - wa) * batch.rolling_mass, 0.0 - most, most)
                wa, wb = wa - turn_a * (new - old), wb + turn_b * (new - old)

            # Friction. Both points lie on one tangent, so one impulse serves them.
            if rotates:
                sliding += batch.surface_speed + (wb * batch.tangent_arm_b - wa * batch.tangent_arm_a)
            old, most = batch.tangent_impulse, pressure * batch.friction
            new = clamp(old - sliding * (batch.tangent_mass if rotates else mass_1), 0.0 - most, most)
            batch.tangent_impulse, rub = new, new - old
            if relaxes:
                batch.total_impulse += pressure
                batch.total_tangent_impulse += new

            # Apply the changes.
            x, y = rotated(push, rub, nx, ny)
            inverse_a, inverse_b = batch.inverse_mass_a, batch.inverse_mass_b
            scatter_xy(velocity, a, vax - inverse_a * x, vay - inverse_a * y)
            scatter_xy(velocity, b, vbx + inverse_b * x, vby + inverse_b * y)
            if rotates:
                scatter_angles(velocity, a, wa - turn_a * (rub * batch.tangent_arm_a))
                scatter_angles(velocity, b, wb + turn_b * (rub * batch.tangent_arm_b))

    return contact_pass


_solve_linear, _relax_linear = _contact_pass(False, False), _contact_pass(False, True)
_solve_rotating, _relax_rotating = _contact_pass(True, False), _contact_pass(True, True)


@bare_kernel
def solve_contacts(scratch: Scratch, h: float) -> None:
    """Find the velocities to move by: they stop at surfaces, and leave overlaps."""
    _solve_rotating(scratch, h) if scratch.rotates else _solve_linear(scratch, h)


@bare_kernel
def relax_contacts(scratch: Scratch, h: float) -> None:
    """Take back the speed that leaving an overlap gave."""
    _relax_rotating(scratch, h) if scratch.rotates else _relax_linear(scratch, h)
