"""Solves batches of contacts: two points along the normal together, then rolling resistance and friction.

An impulse P at a point changes b's velocity by P / mass and its spin by arm * P / inertia, and a's by the
opposite. The arms stay as they were at the start of the step, so a separation is linear in the displacements.
Each pass is compiled with and without rotation. Without it, a contact is one point, and has fewer fields.
"""

from collections.abc import Callable

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import NO_EDGE, NO_FEATURES, Bodies, has_compounds, shape_of
from mini2d._dynamics.batches import (
    LANES,
    Four,
    Pair,
    clamp,
    ends_of,
    field,
    four_of,
    gather_angular,
    gather_linear,
    get,
    inverse_above,
    is_busy,
    lanes_of,
    scatter_angular,
    scatter_linear,
    set_field,
)
from mini2d._dynamics.workspace import Scratch, Workspace
from mini2d._geometry.manifold import Side, clip_sides, facing_side
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.structs import local
from mini2d._runtime.types import Floats, Record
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
    prefetch,
    splat,
    sqrt,
    store,
    where,
)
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
_MOST_JAM = 0.1  # the share of a min extent that counts, of an overlap of two bodies with joints
_WEIGHTLESS_RECOVERY = 3.0  # without weight there is no spring to ring, so overlaps are undone faster
_LEFT_TO_BOUNCES = -1.0  # as a max push speed: the contact changes no velocity
_AHEAD = 4  # batches between a prefetch and its use
_LEAST_DETERMINANT = 1e-4  # of the two points' coupling. Under this they act as one.

# The sides that face each other in each lane, as `Side` has them.
_SIDES = np.dtype(
    [("a", "f8", 4), ("b", "f8", 4), ("offset", "f8"), ("features", "u4"), ("is_digging", "?")], align=True
)
_FOUR_SIDES = np.dtype([("lanes", _SIDES, LANES)])


@inline
def fields_of(rotates: bool) -> int:
    return int64(ROTATING_FIELDS if rotates else LINEAR_FIELDS)


@inline
def _rows_in(bodies: Bodies, shapes: Vector) -> Vector:
    return convert(gather(bodies.owner, shapes), uint64) if has_compounds(bodies) else shapes


@inline
def _max_push_speed(islands: Four, a: Four, b: Four, inverses: Pair, depth: Vector, dt: float) -> Vector:
    """The speed that an overlap may give the bodies. The rest of it is undone in place, which adds no energy.

    To bear a weight W, the bias must make up for the impulse that is given up: impulse_scale * W * h / m.
    """
    extent_a = where(inverses[0] > 0.0, field_of(a, "min_extent", 0), 1e300)
    extent = maximum(minimum(extent_a, where(inverses[1] > 0.0, field_of(b, "min_extent", 0), 1e300)), depth)
    bearing = field_of(islands, "weight_impulse", 0) * (inverses[0] + inverses[1])
    give = where(minimum(inverses[0], inverses[1]) > 0.0, splat(_MOST_GIVE, LANES), _MOST_GIVE_OF_IMMOVABLE)
    least, most = extent * (_LEAST_PUSH / dt), give * extent * field_of(islands, "bias_rate", 0)
    return maximum(least, minimum(least + _RESERVE * bearing, most))


@inline
def _find_sides(bodies: Bodies, work: Workspace, contact: Record, found: Record) -> None:
    (first, second), x, y = halves_of(contact.key), contact.nx, contact.ny
    a, b = shape_of(bodies, first), shape_of(bodies, second)
    side_a, side_b = facing_side(a, x, y, bodies.vertices), facing_side(b, -x, -y, bodies.vertices)
    found.a[0], found.a[1], found.a[2], found.a[3], number_a = side_a
    found.b[0], found.b[1], found.b[2], found.b[3], number_b = side_b
    found.offset, found.features = x * (b.y - a.y) - y * (b.x - a.x), number_a << 16 | number_b
    found.is_digging = (
        work.has_digging and work.paths[contact.a].is_digging | work.paths[contact.b].is_digging
    )


@inline
def _response(turns: Pair, linear: Vector, arms: Pair, other_arms: Pair) -> Vector:
    """The change of speed at one point from a unit impulse at another, in the same direction."""
    return linear + (turns[0] * arms[0] * other_arms[0] + turns[1] * arms[1] * other_arms[1])


@inline
def _in_frame(movers: Four, nx: Vector, ny: Vector) -> Pair:
    """The movers' centres of mass, along and across the normals."""
    x, y = field_of(movers, "center_x", 0), field_of(movers, "center_y", 0)
    return nx * x + ny * y, nx * y - ny * x


@inline
def _prepare_rotation(
    bodies: Bodies,
    work: Workspace,
    scratch: Scratch,
    batch: int,
    contacts: Four,
    rows: Pair,
    warm_time: Vector,
) -> None:
    """Find the manifolds of a batch, and fill in the fields that rotation adds."""
    batches = scratch.contacts
    fields, base, found = batches.fields, batch * ROTATING_FIELDS * LANES, local(_FOUR_SIDES).lanes
    for at in range(LANES):
        _find_sides(bodies, work, work.contacts[uint64(batches.order[uint64(batch * LANES + at)])], found[at])
    sides, busy = (found[0], found[1], found[2], found[3]), is_busy(batches.ends, batch)
    a = four_of(bodies.movers, lanes_of(field_of(contacts, "a", 0)))
    b = four_of(bodies.movers, lanes_of(field_of(contacts, "b", 0)))
    nx, ny, separation = field(fields, base, NX), field(fields, base, NY), field(fields, base, SEPARATION_1)

    # Shapes that are still apart have their points where they will meet.
    dx, dy = field_of(b, "dx", 0) - field_of(a, "dx", 0), field_of(b, "dy", 0) - field_of(a, "dy", 0)
    meeting = where(separation > 0.0, separation / maximum(0.0 - (dx * nx + dy * ny), separation), 0.0)
    one, two, has_two = clip_sides(
        Side(
            field_of(sides, "a", 0),
            field_of(sides, "a", 1),
            field_of(sides, "a", 2),
            field_of(sides, "a", 3),
            0,
        ),
        Side(
            field_of(sides, "b", 0),
            field_of(sides, "b", 1),
            field_of(sides, "b", 2),
            field_of(sides, "b", 3),
            0,
        ),
        field_of(sides, "offset", 0) + meeting * (dy * nx - dx * ny),
    )

    # The arms from the centres of mass. A body that is being dug out is pushed through its centre.
    (along_a, across_a), (along_b, across_b) = _in_frame(a, nx, ny), _in_frame(b, nx, ny)
    radius_a, radius_b = gather(bodies.radius, rows[0]), gather(bodies.radius, rows[1])
    is_first_deeper, has_arms = one.clearance <= two.clearance, field_of(sides, "is_digging", 0) == 0
    has_two, lever = has_two & has_arms, where(has_arms, splat(1.0, LANES), 0.0)
    arms_1 = lever * (across_a - one.across_a), lever * (across_b - one.across_b)
    arms_2 = lever * (across_a - two.across_a), lever * (across_b - two.across_b)
    tangent_arms = (
        lever * (where(is_first_deeper, one.along_a, two.along_a) + radius_a - along_a),
        lever * (where(is_first_deeper, one.along_b, two.along_b) - radius_b - along_b),
    )

    # Points keep their forces while the same sides face each other. Otherwise the deeper one takes all.
    features = field_of(sides, "features", 0)
    is_same = has_two & (features == field_of(contacts, "features", 0))
    impulse = field(fields, base, IMPULSE_1)
    second = where(has_two & (one.clearance > two.clearance), impulse, 0.0)
    second = where(is_same, field_of(contacts, "normal_forces", 1) * warm_time, second)
    store(scratch.features, batch * LANES, where(has_two, features, NO_FEATURES))

    # The effective masses.
    turns = (
        where(busy, field_of(a, "inverse_inertia", 0), 0.0),
        where(busy, field_of(b, "inverse_inertia", 0), 0.0),
    )
    linear, zero = (
        field(fields, base, INVERSE_MASS_A) + field(fields, base, INVERSE_MASS_B),
        splat(0.0, LANES),
    )
    mass_1 = inverse_above(_response(turns, linear, arms_1, arms_1), zero)
    mass_2 = where(has_two, inverse_above(_response(turns, linear, arms_2, arms_2), zero), 0.0)
    between = where(has_two, _response(turns, linear, arms_1, arms_2), 0.0)
    coupling_12, coupling_21 = between * mass_1, between * mass_2
    set_field(fields, base, INVERSE_INERTIA_A, turns[0])
    set_field(fields, base, INVERSE_INERTIA_B, turns[1])
    set_field(fields, base, ARM_A1, arms_1[0])
    set_field(fields, base, ARM_B1, arms_1[1])
    set_field(fields, base, ARM_A2, arms_2[0])
    set_field(fields, base, ARM_B2, arms_2[1])
    set_field(fields, base, MASS_1, mass_1)
    set_field(fields, base, MASS_2, mass_2)
    set_field(fields, base, SEPARATION_1, separation + lever * one.clearance)
    set_field(fields, base, SEPARATION_2, separation + two.clearance)
    set_field(fields, base, IMPULSE_1, maximum(impulse - second, 0.0))
    set_field(fields, base, IMPULSE_2, second)
    set_field(fields, base, COUPLING_12, coupling_12)
    set_field(fields, base, COUPLING_21, coupling_21)
    set_field(fields, base, BLOCK_GAIN, 1.0 / maximum(1.0 - coupling_12 * coupling_21, _LEAST_DETERMINANT))
    set_field(fields, base, TANGENT_ARM_A, tangent_arms[0])
    set_field(fields, base, TANGENT_ARM_B, tangent_arms[1])
    set_field(
        fields, base, TANGENT_MASS, inverse_above(_response(turns, linear, tangent_arms, tangent_arms), zero)
    )
    speed = gather(bodies.surface_speed, rows[0]) + gather(bodies.surface_speed, rows[1])
    set_field(fields, base, SURFACE_SPEED, speed)

    # Rolling resistance is a share of the larger radius of the bodies that rotate.
    radius = maximum(where(turns[0] > 0.0, radius_a, 0.0), where(turns[1] > 0.0, radius_b, 0.0))
    if bits(radius > 0.0):
        radius *= maximum(
            gather(bodies.rolling_resistance, rows[0]), gather(bodies.rolling_resistance, rows[1])
        )
    set_field(fields, base, ROLLING_RADIUS, radius)
    set_field(fields, base, ROLLING_IMPULSE, zero)
    if bits(radius > 0.0):
        set_field(fields, base, ROLLING_MASS, inverse_above(turns[0] + turns[1], zero))
        torque = where(radius > 0.0, field_of(contacts, "rolling_torque", 0), 0.0)
        set_field(fields, base, ROLLING_IMPULSE, torque * warm_time)


@bare_kernel
def prepare_contacts(bodies: Bodies, work: Workspace, scratch: Scratch, rotates: bool) -> None:
    """Fill in the fields of a block's batches, and list the contacts that may bounce."""
    batches, fields, scratch.bouncy_count = scratch.contacts, scratch.contacts.fields, 0
    for batch in range(batches.count):
        base, busy = batch * fields_of(rotates) * LANES, is_busy(batches.ends, batch)
        for index in lanes_of(load(batches.order, min(batch + _AHEAD, batches.count - 1) * LANES, LANES)):
            prefetch(work.contacts, int64(index))
        contacts = four_of(work.contacts, lanes_of(load(batches.order, batch * LANES, LANES)))
        a = four_of(bodies.movers, lanes_of(field_of(contacts, "a", 0)))
        b = four_of(bodies.movers, lanes_of(field_of(contacts, "b", 0)))
        islands, keys = (
            four_of(work.islands, lanes_of(field_of(contacts, "island", 0))),
            field_of(contacts, "key", 0),
        )
        rows = _rows_in(bodies, keys >> 32), _rows_in(bodies, keys & 0xFFFFFFFF)
        inverses = (
            where(busy, field_of(a, "inverse_mass", 0), 0.0),
            where(busy, field_of(b, "inverse_mass", 0), 0.0),
        )
        separation, warm_time = (
            field_of(contacts, "separation", 0),
            where(busy, field_of(islands, "warm_start_time", 0), 0.0),
        )

        # Without weight, nothing would take a push speed away again.
        restitution = maximum(gather(bodies.restitution, rows[0]), gather(bodies.restitution, rows[1]))
        has_weight, bias_rate = (
            field_of(islands, "weight_impulse", 0) > 0.0,
            field_of(islands, "bias_rate", 0),
        )
        max_push_speed = where(restitution < 1.0, splat(0.0, LANES), _LEFT_TO_BOUNCES)
        if bits(has_weight):
            for_weight = _max_push_speed(islands, a, b, inverses, 0.0 - separation, work.dt)
            max_push_speed = where(has_weight & busy, for_weight, max_push_speed)
        bias_rate = where(has_weight, bias_rate, bias_rate * _WEIGHTLESS_RECOVERY)

        # Joints may hold two bodies in each other. To part those in place would pump energy into the joints,
        # so they get a plain spring, which is never compressed by much.
        if bodies.joint_count:
            edges = gather(bodies.first_edge, rows[0]), gather(bodies.first_edge, rows[1])
            may_jam = (
                (edges[0] != NO_EDGE) & (edges[1] != NO_EDGE) & (minimum(inverses[0], inverses[1]) > 0.0)
            )
            most = _MOST_JAM * minimum(field_of(a, "min_extent", 0), field_of(b, "min_extent", 0))
            may_jam = may_jam & (most > 0.0) & (max_push_speed >= 0.0)
            separation = where(may_jam, maximum(separation, 0.0 - most), separation)
            max_push_speed = where(may_jam, maximum(max_push_speed, 2.0 * most * bias_rate), max_push_speed)

        force = field_of(contacts, "normal_forces", 0) + field_of(contacts, "normal_forces", 1)
        set_field(fields, base, NX, field_of(contacts, "nx", 0))
        set_field(fields, base, NY, field_of(contacts, "ny", 0))
        set_field(fields, base, INVERSE_MASS_A, inverses[0])
        set_field(fields, base, INVERSE_MASS_B, inverses[1])
        set_field(fields, base, MASS_1, where(busy, 1.0 / (inverses[0] + inverses[1]), 0.0))
        set_field(fields, base, SEPARATION_1, separation)
        set_field(fields, base, IMPULSE_1, force * warm_time)
        set_field(
            fields, base, FRICTION, sqrt(gather(bodies.friction, rows[0]) * gather(bodies.friction, rows[1]))
        )
        set_field(fields, base, TANGENT_IMPULSE, field_of(contacts, "tangent_force", 0) * warm_time)
        set_field(fields, base, BIAS_RATE, bias_rate)
        set_field(fields, base, IMPULSE_SCALE, field_of(islands, "impulse_scale", 0))
        set_field(fields, base, MAX_PUSH_SPEED, max_push_speed)
        set_field(fields, base, TOTAL_IMPULSE, splat(0.0, LANES))
        set_field(fields, base, TOTAL_TANGENT_IMPULSE, splat(0.0, LANES))
        if rotates:
            _prepare_rotation(bodies, work, scratch, batch, contacts, rows, warm_time)

        bouncy = bits(busy & (restitution > 0.0))
        while bouncy:
            scratch.bouncy[uint64(scratch.bouncy_count)] = batch * LANES + int64(lowest_bit(bouncy))
            scratch.bouncy_count += 1
            bouncy &= bouncy - uint64(1)


@inline
def store_forces(contact: Record, rotates: bool, rate: float, batches: Floats, at: int) -> None:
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
        batches, displacement = scratch.contacts.fields, scratch.displacement
        velocity = scratch.previous if warms else scratch.velocity
        for batch in range(scratch.contacts.count):
            base, a, b = (
                batch * stride,
                ends_of(scratch.contacts.ends, batch, 0),
                ends_of(scratch.contacts.ends, batch, 1),
            )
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
