"""Solves batches of contacts: two points along the normal together, then rolling resistance and friction.

An impulse P at a point changes b's velocity by P / mass and its spin by arm * P / inertia, and a's by the
opposite. The arms stay as they were at the start of the step, so a separation is linear in the displacements.
Each pass is compiled with and without rotation. Without it, a contact is one point, and has fewer fields.
"""

import math
from collections.abc import Callable

from numba import int64

from mini2d._collision.bodies import NO_FEATURES, Bodies, body_of, shape_of
from mini2d._dynamics.batches import (
    LANES,
    clamp,
    ends_of,
    field,
    gather_angular,
    gather_linear,
    get,
    put,
    scatter_angular,
    scatter_linear,
    set_field,
)
from mini2d._dynamics.islands import pair_extent
from mini2d._dynamics.softness import Softness
from mini2d._dynamics.workspace import Scratch, Workspace
from mini2d._geometry.manifold import manifold_of
from mini2d._geometry.shape import rotated
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.types import Floats, Record
from mini2d._runtime.vector import Vector, bits, maximum, minimum, splat, where
from mini2d._spatial.collect import halves_of

# The fields of every batch. Masses are effective ones, unless they are inverse.
NX, NY, INVERSE_MASS_A, INVERSE_MASS_B, MASS_1, SEPARATION_1, IMPULSE_1, FRICTION, TANGENT_IMPULSE = range(9)
BIAS_RATE, IMPULSE_SCALE, MAX_PUSH_SPEED, TOTAL_IMPULSE, TOTAL_TANGENT_IMPULSE, LINEAR_FIELDS = range(9, 15)
# Those that rotation adds. MASS_2 is 0 for a single point. An impulse at point 2 does to the speed at point 1
# what COUPLING_12 times as much does there.
INVERSE_INERTIA_A, INVERSE_INERTIA_B, ARM_A1, ARM_B1, ARM_A2, ARM_B2, MASS_2, SEPARATION_2 = range(14, 22)
IMPULSE_2, COUPLING_12, COUPLING_21, BLOCK_GAIN, TANGENT_ARM_A, TANGENT_ARM_B, TANGENT_MASS = range(22, 29)
SURFACE_SPEED, ROLLING_RADIUS, ROLLING_MASS, ROLLING_IMPULSE, ROTATING_FIELDS = range(29, 34)

_RESERVE = 1.5  # the max push speed is this many times what the island's weight calls for
_LEAST_PUSH = 0.005  # min extents a step
_MOST_GIVE = 0.5  # the share of a min extent past which a contact is rigid,
_MOST_GIVE_OF_IMMOVABLE = 0.03  # and one with an immovable body
_WEIGHTLESS_RECOVERY = 3.0  # without weight there is no spring to ring, so overlaps are undone faster
_LEFT_TO_BOUNCES = -1.0  # as a max push speed: the contact changes no velocity
_LEAST_DETERMINANT = 1e-4  # of the two points' coupling. Under this they act as one.


@inline
def fields_of(rotates: bool) -> int:
    return int64(ROTATING_FIELDS if rotates else LINEAR_FIELDS)


@inline
def rows_of(bodies: Bodies, contact: Record) -> tuple[int, int]:
    first, second = halves_of(contact.key)
    return body_of(bodies, first), body_of(bodies, second)


@inline
def _max_push_speed(island: Record, a: Record, b: Record, depth: float, soft: Softness, dt: float) -> float:
    """The speed that an overlap may give the bodies. The rest of it is undone in place, which adds no energy.

    To bear a weight W, the bias must make up for the impulse that is given up: impulse_scale * W * h / m.
    """
    extent = max(pair_extent(a, b), depth)
    bearing = soft.impulse_scale * island.weight * dt / island.substeps * (a.inverse_mass + b.inverse_mass)
    give = _MOST_GIVE if min(a.inverse_mass, b.inverse_mass) > 0 else _MOST_GIVE_OF_IMMOVABLE
    least = _LEAST_PUSH * extent / dt
    return max(least, min(least + _RESERVE * bearing, give * extent * soft.bias_rate))


@inline
def prepare_linear(
    bodies: Bodies, work: Workspace, contact: Record, island: Record, soft: Softness, batches: Floats, at: int
) -> bool:
    """Fill in the fields that every batch has, for the lane that starts `at`. Returns whether it may bounce."""
    a, b, (row_a, row_b) = bodies.movers[contact.a], bodies.movers[contact.b], rows_of(bodies, contact)
    restitution, bias_rate = max(bodies.restitution[row_a], bodies.restitution[row_b]), soft.bias_rate
    if island.weight > 0:
        max_push_speed = _max_push_speed(island, a, b, -contact.separation, soft, work.dt)
    else:  # nothing would take such a speed away again
        max_push_speed = 0.0 if restitution < 1 else _LEFT_TO_BOUNCES
        bias_rate *= _WEIGHTLESS_RECOVERY
    warm_time = island.warm_start_scale * work.dt / island.substeps
    put(batches, at, NX, contact.nx)
    put(batches, at, NY, contact.ny)
    put(batches, at, INVERSE_MASS_A, a.inverse_mass)
    put(batches, at, INVERSE_MASS_B, b.inverse_mass)
    put(batches, at, MASS_1, 1 / (a.inverse_mass + b.inverse_mass))
    put(batches, at, SEPARATION_1, contact.separation)
    put(batches, at, IMPULSE_1, (contact.normal_forces[0] + contact.normal_forces[1]) * warm_time)
    put(batches, at, FRICTION, math.sqrt(bodies.friction[row_a] * bodies.friction[row_b]))
    put(batches, at, TANGENT_IMPULSE, contact.tangent_force * warm_time)
    put(batches, at, BIAS_RATE, bias_rate)
    put(batches, at, IMPULSE_SCALE, soft.impulse_scale)
    put(batches, at, MAX_PUSH_SPEED, max_push_speed)
    put(batches, at, TOTAL_IMPULSE, 0.0)
    put(batches, at, TOTAL_TANGENT_IMPULSE, 0.0)
    return restitution > 0


@inline
def _response(a: Record, b: Record, arms: tuple[float, float], other_arms: tuple[float, float]) -> float:
    """The change of speed at one point from a unit impulse at another, in the same direction."""
    turning = a.inverse_inertia * arms[0] * other_arms[0] + b.inverse_inertia * arms[1] * other_arms[1]
    return a.inverse_mass + b.inverse_mass + turning


@inline
def prepare_rotation(
    bodies: Bodies, work: Workspace, contact: Record, island: Record, batches: Floats, at: int
) -> None:
    """Find the contact's manifold, and fill in the rest of its lane."""
    a, b, x, y = bodies.movers[contact.a], bodies.movers[contact.b], contact.nx, contact.ny
    (row_a, row_b), (first, second) = rows_of(bodies, contact), halves_of(contact.key)
    shape_a, shape_b = shape_of(bodies, first), shape_of(bodies, second)

    # Shapes that are still apart have their points where they will meet.
    parting, sliding = rotated(b.dx - a.dx, b.dy - a.dy, x, -y)
    meeting = contact.separation / max(-parting, contact.separation) if contact.separation > 0 else 0.0
    one, two, overlap, features = manifold_of(shape_a, shape_b, x, y, meeting * sliding, bodies.vertices)
    has_two = overlap > 0

    # The arms from the centres of mass. A body that is being dug out is pushed through its centre.
    along_a, across_a = rotated(a.center_x, a.center_y, x, -y)
    along_b, across_b = rotated(b.center_x, b.center_y, x, -y)
    arms_1 = across_a - one.across_a, across_b - one.across_b
    arms_2 = across_a - two.across_a, across_b - two.across_b
    deepest = one if one.clearance <= two.clearance else two
    tangent_arms = deepest.along_a + shape_a.radius - along_a, deepest.along_b - shape_b.radius - along_b
    clearance_1, clearance_2 = one.clearance, two.clearance
    if work.paths[contact.a].is_digging | work.paths[contact.b].is_digging:
        arms_1 = arms_2 = tangent_arms = 0.0, 0.0
        clearance_1, has_two = 0.0, False

    # Points keep their forces while the same sides face each other. Otherwise the deeper one takes all.
    force_1, force_2 = contact.normal_forces[0], contact.normal_forces[1]
    if not has_two or (contact.features != features and clearance_1 < clearance_2):
        force_1, force_2 = force_1 + force_2, 0.0
    elif contact.features != features:
        force_1, force_2 = 0.0, force_1 + force_2
    contact.features = features if has_two else NO_FEATURES

    mass_1, between = 1 / _response(a, b, arms_1, arms_1), _response(a, b, arms_1, arms_2)
    mass_2 = 1 / _response(a, b, arms_2, arms_2) if has_two else 0.0
    coupling_12, coupling_21 = between * mass_1 if has_two else 0.0, between * mass_2
    warm_time = island.warm_start_scale * work.dt / island.substeps
    put(batches, at, INVERSE_INERTIA_A, a.inverse_inertia)
    put(batches, at, INVERSE_INERTIA_B, b.inverse_inertia)
    put(batches, at, ARM_A1, arms_1[0])
    put(batches, at, ARM_B1, arms_1[1])
    put(batches, at, ARM_A2, arms_2[0])
    put(batches, at, ARM_B2, arms_2[1])
    put(batches, at, MASS_1, mass_1)
    put(batches, at, MASS_2, mass_2)
    put(batches, at, SEPARATION_1, contact.separation + clearance_1)
    put(batches, at, SEPARATION_2, contact.separation + clearance_2)
    put(batches, at, IMPULSE_1, force_1 * warm_time)
    put(batches, at, IMPULSE_2, force_2 * warm_time)
    put(batches, at, COUPLING_12, coupling_12)
    put(batches, at, COUPLING_21, coupling_21)
    put(batches, at, BLOCK_GAIN, 1 / max(1 - coupling_12 * coupling_21, _LEAST_DETERMINANT))
    put(batches, at, TANGENT_ARM_A, tangent_arms[0])
    put(batches, at, TANGENT_ARM_B, tangent_arms[1])
    put(batches, at, TANGENT_MASS, 1 / _response(a, b, tangent_arms, tangent_arms))
    put(batches, at, SURFACE_SPEED, bodies.surface_speed[row_a] + bodies.surface_speed[row_b])

    # Rolling resistance is a share of the larger radius of the bodies that rotate.
    radius = max(shape_a.radius * (a.inverse_inertia > 0), shape_b.radius * (b.inverse_inertia > 0))
    radius *= max(bodies.rolling_resistance[row_a], bodies.rolling_resistance[row_b])
    put(batches, at, ROLLING_RADIUS, radius)
    put(batches, at, ROLLING_MASS, 1 / (a.inverse_inertia + b.inverse_inertia) if radius > 0 else 0.0)
    put(batches, at, ROLLING_IMPULSE, contact.rolling_torque * warm_time if radius > 0 else 0.0)


@inline
def store_forces(contact: Record, rotates: bool, h: float, batches: Floats, at: int) -> None:
    rate = 1 / h
    contact.normal_forces[0] = get(batches, at, IMPULSE_1) * rate
    contact.normal_forces[1] = get(batches, at, IMPULSE_2) * rate if rotates else 0.0
    contact.tangent_force = get(batches, at, TANGENT_IMPULSE) * rate
    contact.rolling_torque = get(batches, at, ROLLING_IMPULSE) * rate if rotates else 0.0
    contact.impulse = get(batches, at, TOTAL_IMPULSE)
    contact.tangent_impulse = get(batches, at, TOTAL_TANGENT_IMPULSE)


@inline
def _both_points(wanted_1: Vector, wanted_2: Vector, couplings: tuple[Vector, Vector], gain: Vector) -> tuple:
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


WARM_START, SOLVE, RELAX = range(3)


def _contact_pass(rotates: bool, stage: int) -> Callable[[Scratch, float], None]:
    stride = LANES * (ROTATING_FIELDS if rotates else LINEAR_FIELDS)
    warms, solves, relaxes = (stage == each for each in (WARM_START, SOLVE, RELAX))

    @inline
    def contact_pass(scratch: Scratch, inverse_h: float) -> None:
        batches, displacement = scratch.batches, scratch.displacement
        velocity = scratch.previous if warms else scratch.velocity
        for batch in range(scratch.batch_count):
            base, a, b = batch * stride, ends_of(scratch.ends, batch, 0), ends_of(scratch.ends, batch, 1)
            nx, ny = field(batches, base, NX), field(batches, base, NY)
            inverse_a, inverse_b = field(batches, base, INVERSE_MASS_A), field(batches, base, INVERSE_MASS_B)
            mass_1, old_1 = field(batches, base, MASS_1), field(batches, base, IMPULSE_1)
            old_tangent = field(batches, base, TANGENT_IMPULSE)

            # The speeds at which the points part.
            (vax, vay), (vbx, vby) = gather_linear(velocity, a), gather_linear(velocity, b)
            parting_1 = (vbx - vax) * nx + (vby - vay) * ny
            sliding = (vby - vay) * nx - (vbx - vax) * ny
            carried_1 = old_1
            if rotates:
                wa, wb = gather_angular(velocity, a), gather_angular(velocity, b)
                turn_a, turn_b = (
                    field(batches, base, INVERSE_INERTIA_A),
                    field(batches, base, INVERSE_INERTIA_B),
                )
                a1, b1 = field(batches, base, ARM_A1), field(batches, base, ARM_B1)
                a2, b2 = field(batches, base, ARM_A2), field(batches, base, ARM_B2)
                mass_2, old_2 = field(batches, base, MASS_2), field(batches, base, IMPULSE_2)
                couplings = field(batches, base, COUPLING_12), field(batches, base, COUPLING_21)
                gain = field(batches, base, BLOCK_GAIN)
                parting_2 = parting_1 + (wb * b2 - wa * a2)
                parting_1 += wb * b1 - wa * a1
                carried_1, carried_2 = old_1 + couplings[0] * old_2, old_2 + couplings[1] * old_1

            if solves:
                # The speeds that the separations call for.
                (dax, day), (dbx, dby) = gather_linear(displacement, a), gather_linear(displacement, b)
                moved = (dbx - dax) * nx + (dby - day) * ny
                separation_1 = field(batches, base, SEPARATION_1) + moved
                bias_rate, scale = field(batches, base, BIAS_RATE), field(batches, base, IMPULSE_SCALE)
                top = field(batches, base, MAX_PUSH_SPEED)
                pushes, top = top >= 0.0, maximum(top, 0.0)
                if rotates:
                    qa, qb = gather_angular(displacement, a), gather_angular(displacement, b)
                    separation_1 += qb * b1 - qa * a1
                    separation_2 = field(batches, base, SEPARATION_2) + moved + (qb * b2 - qa * a2)
                    speed_2 = _wanted_speed(separation_2, bias_rate, inverse_h)
                speed_1 = _wanted_speed(separation_1, bias_rate, inverse_h)

                # What is over the max push speed is undone in place.
                shift_1 = (speed_1 - maximum(top, parting_1)) * mass_1
                if rotates:
                    shift_2 = (speed_2 - maximum(top, parting_2)) * mass_2
                if bits(maximum(shift_1, shift_2) > 0.0 if rotates else shift_1 > 0.0):
                    h = 1 / inverse_h
                    if rotates:
                        shift_1, shift_2 = _both_points(shift_1 * h, shift_2 * h, couplings, gain)
                        scatter_angular(displacement, a, qa - turn_a * (shift_1 * a1 + shift_2 * a2))
                        scatter_angular(displacement, b, qb + turn_b * (shift_1 * b1 + shift_2 * b2))
                        shift = shift_1 + shift_2
                    else:
                        shift = maximum(shift_1 * h, 0.0)
                    x, y = shift * nx, shift * ny
                    scatter_linear(displacement, a, dax - inverse_a * x, day - inverse_a * y)
                    scatter_linear(displacement, b, dbx + inverse_b * x, dby + inverse_b * y)

                # A spring gives up a share of its impulse. Against an immovable body, it gives up no more
                # than the max push speed can make up for.
                most_lost = where(minimum(inverse_a, inverse_b) > 0.0, 1e300, top * (1 / _RESERVE))
                wanted_1 = carried_1 - minimum(carried_1 * scale, most_lost * mass_1)
                wanted_1 = where(pushes, wanted_1 + (minimum(speed_1, top) - parting_1) * mass_1, 0.0)
                if rotates:
                    wanted_2 = carried_2 - minimum(carried_2 * scale, most_lost * mass_2)
                    wanted_2 = where(pushes, wanted_2 + (minimum(speed_2, top) - parting_2) * mass_2, 0.0)

            if relaxes:
                # The points that pushed now stop the bodies, and no more than that.
                wanted_1 = where(old_1 > 0.0, carried_1 - parting_1 * mass_1, 0.0)
                if rotates:
                    wanted_2 = where(old_2 > 0.0, carried_2 - parting_2 * mass_2, 0.0)
                    both = minimum(old_1, old_2) > 0.0
                    couplings = where(both, couplings[0], 0.0), where(both, couplings[1], 0.0)

            # The changes of the normal impulses. A warm start takes the whole impulses out of `previous`.
            if warms:
                new_1 = new_2 = new_tangent = new_rolling = splat(0.0, LANES)
            elif rotates:
                new_1, new_2 = _both_points(wanted_1, wanted_2, couplings, gain)
            else:
                new_1 = maximum(wanted_1, 0.0)
            push, pressure = new_1 - old_1, new_1
            if rotates:
                push_2, pressure = new_2 - old_2, new_1 + new_2
                wa -= turn_a * (push * a1 + push_2 * a2)
                wb += turn_b * (push * b1 + push_2 * b2)
                push += push_2

                # Rolling resistance.
                radius = field(batches, base, ROLLING_RADIUS)
                if bits(radius > 0.0):
                    old_rolling = field(batches, base, ROLLING_IMPULSE)
                    if not warms:
                        new_rolling = old_rolling - (wb - wa) * field(batches, base, ROLLING_MASS)
                        new_rolling = clamp(new_rolling, 0.0 - radius * pressure, radius * pressure)
                        set_field(batches, base, ROLLING_IMPULSE, new_rolling)
                    wa -= turn_a * (new_rolling - old_rolling)
                    wb += turn_b * (new_rolling - old_rolling)

                # Both points lie on one tangent, so one friction impulse serves them.
                at, bt = field(batches, base, TANGENT_ARM_A), field(batches, base, TANGENT_ARM_B)
                sliding += field(batches, base, SURFACE_SPEED) + (wb * bt - wa * at)
            if not warms:
                grip = pressure * field(batches, base, FRICTION)
                tangent_mass = field(batches, base, TANGENT_MASS) if rotates else mass_1
                new_tangent = clamp(old_tangent - sliding * tangent_mass, 0.0 - grip, grip)
                set_field(batches, base, TANGENT_IMPULSE, new_tangent)
                set_field(batches, base, IMPULSE_1, new_1)
                if rotates:
                    set_field(batches, base, IMPULSE_2, new_2)
            if relaxes:
                set_field(batches, base, TOTAL_IMPULSE, field(batches, base, TOTAL_IMPULSE) + pressure)
                total = field(batches, base, TOTAL_TANGENT_IMPULSE) + new_tangent
                set_field(batches, base, TOTAL_TANGENT_IMPULSE, total)

            # Apply the changes.
            rub = new_tangent - old_tangent
            x, y = push * nx - rub * ny, push * ny + rub * nx
            scatter_linear(velocity, a, vax - inverse_a * x, vay - inverse_a * y)
            scatter_linear(velocity, b, vbx + inverse_b * x, vby + inverse_b * y)
            if rotates:
                scatter_angular(velocity, a, wa - turn_a * (rub * at))
                scatter_angular(velocity, b, wb + turn_b * (rub * bt))

    return contact_pass


_warm_start_linear, _solve_linear, _relax_linear = (_contact_pass(False, stage) for stage in range(3))
_warm_start_rotating, _solve_rotating, _relax_rotating = (_contact_pass(True, stage) for stage in range(3))


@bare_kernel
def warm_start_contacts(scratch: Scratch, rotates: bool) -> None:
    """Have the first substep repeat the last step's impulses."""
    _warm_start_rotating(scratch, 0.0) if rotates else _warm_start_linear(scratch, 0.0)


@bare_kernel
def solve_contacts(scratch: Scratch, rotates: bool, h: float) -> None:
    """Find the velocities to move by: they stop at surfaces, and leave overlaps."""
    _solve_rotating(scratch, 1 / h) if rotates else _solve_linear(scratch, 1 / h)


@bare_kernel
def relax_contacts(scratch: Scratch, rotates: bool) -> None:
    """Take back the speed that leaving an overlap gave."""
    _relax_rotating(scratch, 0.0) if rotates else _relax_linear(scratch, 0.0)
