"""Solves batches of joints. Every kind is the same three rows, so that kinds can share a batch.

With u the joint's axis and v at right angles to it, the rows are:

    kind                1       2       3, the joint's position
    revolute, weld      on v    on u    the angle
    mouse               on v    on u    -
    prismatic           on v    angle   on u
    wheel               on v    -       on u
    distance            -       -       on u, which points from anchor to anchor

Rows 1 and 2 are held at zero. The spring, the motor and the limits act on row 3, but a wheel's motor on
row 2. The rows are solved together by an LDL factorisation, so row 3 feels the true mass of what it drives.

A batch leaves out the work that none of its joints needs. Row 3 is solved only if one of them `is_driven`.
Unless one `has_axis`, all are revolute or weld joints, whose u is +x.
"""

import math

from numba import int64, uint64

from mini2d._collision.bodies import DISTANCE, MOUSE, NO_BODY, PRISMATIC, REVOLUTE, WELD, WHEEL, Bodies
from mini2d._dynamics.constraint_graph import (
    Ends,
    ends_of,
    fetch_ahead,
    gather_angles,
    is_busy,
    scatter_angles,
    shift_rows,
    turn_rows,
)
from mini2d._dynamics.workspace import Scratch, Workspace
from mini2d._geometry.shapes import rotated
from mini2d._runtime.batches import (
    BATCH,
    Batch,
    Four,
    Pair,
    clamp,
    fields_view,
    four_of,
    gather_vectors,
    gather_xy,
    inverse_above,
    lane_start,
    lanes_of,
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
    maximum,
    minimum,
    sqrt,
    where,
)

_FIELDS = (
    # At the start of the step. Anchors are from the centres of mass, and the gap leads from a's to b's.
    "anchor_ax anchor_ay anchor_bx anchor_by gap_x gap_y "
    "inverse_mass_a inverse_mass_b inverse_inertia_a inverse_inertia_b "
    # The accumulated impulses, and what they have summed to in this step.
    "total_x total_y impulse_1 impulse_2 "
    # As the bodies now lie: the arms of the rows on v and u, the factors of their response, and their errors.
    "arm_av arm_bv arm_au arm_bu mass_1 mass_2 l21 "
    "error_1 error_2 response_11 response_12 response_22 bias_rate impulse_scale "
    # The same for row 3, with its settings for one substep.
    "spring_impulse motor_impulse limit_impulse total_torque angle position "
    "mass_3 response_3 response_13 response_23 response_33 l31 l32 "
    "lower upper target spring_rate spring_share motor_speed max_motor "
    # For joints with an axis, and mouse joints. The last four tell what the kind has, as 1 or 0.
    "axis_x axis_y ux uy max_pull max_wheel_motor slides holds_1 holds_2 is_soft"
)
JOINT_FIELD_COUNT = len(_FIELDS.split())
_batch_view, _slot_view = fields_view(_FIELDS, BATCH), fields_view(_FIELDS, 1)

_ROUNDER = 1.5 * 2.0**52  # adding it and taking it away rounds to a whole number
_SINGULAR = 1e-12  # the share of a row's own response under which the other rows have taken all of it


@inline
def _batch_at(scratch: Scratch, number: int) -> Batch:
    return _batch_view(scratch.joints.fields, number * BATCH * JOINT_FIELD_COUNT)


@inline
def _as_number(flags: Vector) -> Vector:
    return where(flags, zeros() + 1.0, 0.0)


@inline
def _prepare_anchors(bodies: Bodies, batch: Batch, joints: Four, a: Four, b: Four, has_axis: bool) -> None:
    """Fill in where a batch's joints are. A mouse joint's a is the origin of the world."""
    has_a = field_of(joints, "a", 0) != NO_BODY
    at_a, at_b = lanes_of(maximum(field_of(joints, "a", 0), 0)), lanes_of(field_of(joints, "b", 0))
    cos_a, sin_a = gather_vectors(bodies.rotation, at_a)
    cos_b, sin_b = gather_vectors(bodies.rotation, at_b)
    (x_a, y_a), (x_b, y_b) = gather_vectors(bodies.position, at_a), gather_vectors(bodies.position, at_b)
    if has_axis:
        cos_a, sin_a = where(has_a, cos_a, 1.0), where(has_a, sin_a, 0.0)
        x_a, y_a = where(has_a, x_a, 0.0), where(has_a, y_a, 0.0)
        x, y = rotated(field_of(joints, "axis", 0), field_of(joints, "axis", 1), cos_a, sin_a)
        batch.axis_x, batch.axis_y = where(batch.slides > 0.0, x, 1.0), where(batch.slides > 0.0, y, 0.0)
    ax, ay = rotated(field_of(joints, "anchor_a", 0), field_of(joints, "anchor_a", 1), cos_a, sin_a)
    bx, by = rotated(field_of(joints, "anchor_b", 0), field_of(joints, "anchor_b", 1), cos_b, sin_b)
    batch.anchor_ax, batch.anchor_ay = ax - field_of(a, "center_x", 0), ay - field_of(a, "center_y", 0)
    batch.anchor_bx, batch.anchor_by = bx - field_of(b, "center_x", 0), by - field_of(b, "center_y", 0)
    batch.gap_x, batch.gap_y = (x_b - x_a) + (bx - ax), (y_b - y_a) + (by - ay)


@inline
def _prepare_kinds(batch: Batch, joints: Four, kind: Vector, h: float) -> None:
    """Fill in what sets the other kinds apart from revolute joints."""
    is_mouse, most = kind == MOUSE, field_of(joints, "max_motor", 0) * h
    batch.slides = _as_number((kind == PRISMATIC) | (kind == WHEEL) | (kind == DISTANCE))
    batch.holds_1 = _as_number(kind != DISTANCE)
    batch.holds_2 = _as_number((kind != DISTANCE) & (kind != WHEEL))
    batch.is_soft, batch.max_pull = _as_number(is_mouse), where(is_mouse, most, math.inf)
    batch.max_wheel_motor = where(kind == WHEEL, most, 0.0)

    # A mouse joint's own spring is on the held rows, as `softness_of` has it.
    if bits(is_mouse):
        radians = field_of(joints, "hertz", 0) * (2 * math.pi * h)
        scale = 1.0 / (1.0 + radians * (2.0 * field_of(joints, "damping_ratio", 0) + radians))
        batch.impulse_scale = where(is_mouse, scale, batch.impulse_scale)
        batch.bias_rate = where(is_mouse, scale * radians * radians / h, batch.bias_rate)


@inline
def _prepare_drive(batch: Batch, joints: Four, kind: Vector, h: float, warm_time: Vector) -> bool:
    """Fill in the motor, the spring and the limits of row 3, and say whether any joint has one."""
    most = where((kind == MOUSE) | (kind == WHEEL), 0.0, field_of(joints, "max_motor", 0) * h)
    radians = where(kind == MOUSE, 0.0, field_of(joints, "hertz", 0) * (2 * math.pi * h))
    lower, upper = field_of(joints, "limits", 0), field_of(joints, "limits", 1)
    is_driven = (most > 0.0) | (radians > 0.0) | (lower > -math.inf) | (upper < math.inf)
    batch.spring_impulse = batch.motor_impulse = batch.limit_impulse = batch.total_torque = zeros()
    if not bits(is_driven):
        return False
    batch.max_motor, batch.lower, batch.upper = most, lower, upper
    batch.target = field_of(joints, "target", 0)

    # A spring's impulse is -m * (w * w * h * x + damping * v), for the speed v after it. A wholly implicit
    # spring would add (w * h) ** 2 to the damping. A soft one is stable without, and swings on.
    implicit = radians * minimum(radians, 1.0)
    damping = 2.0 * field_of(joints, "damping_ratio", 0) * radians + implicit * implicit
    share = 1.0 / (1.0 + damping)
    batch.spring_rate, batch.spring_share = radians * radians * share * (1 / h), damping * share

    warm_time = where(is_driven, warm_time, 0.0)
    batch.spring_impulse = warm_time * field_of(joints, "row_forces", 2)
    batch.motor_impulse = warm_time * field_of(joints, "row_forces", 3)
    batch.limit_impulse = warm_time * field_of(joints, "row_forces", 4)
    return True


@bare_kernel
def prepare_joints(bodies: Bodies, work: Workspace, scratch: Scratch, h: float) -> None:
    for number in range(scratch.joints.count):
        # Find the records of the four joints.
        fetch_ahead(bodies, scratch.joints, number, bodies.joints, work.joint_links)
        batch, indices = _batch_at(scratch, number), load(scratch.joints.order, number * BATCH, BATCH)
        joints, links = four_of(bodies.joints, indices), gather(work.joint_links, indices)
        a, b = four_of(bodies.movers, links >> 32), four_of(bodies.movers, links & 0xFFFFFFFF)
        islands = four_of(work.islands, gather(work.joint_islands, indices))

        # The masses, the softness and the last step's impulses.
        busy = _as_number(is_busy(scratch.joints, number))
        batch.inverse_mass_a = busy * field_of(a, "inverse_mass", 0)
        batch.inverse_mass_b = busy * field_of(b, "inverse_mass", 0)
        batch.inverse_inertia_a = busy * field_of(a, "inverse_inertia", 0)
        batch.inverse_inertia_b = busy * field_of(b, "inverse_inertia", 0)
        batch.bias_rate = field_of(islands, "joint_bias_rate", 0)
        batch.impulse_scale = field_of(islands, "joint_impulse_scale", 0)
        warm_time = busy * field_of(islands, "warm_start_time", 0)
        batch.impulse_1 = warm_time * field_of(joints, "row_forces", 0)
        batch.impulse_2 = warm_time * field_of(joints, "row_forces", 1)
        batch.total_x = batch.total_y = zeros()

        # What only some joints have.
        kind = convert(field_of(joints, "kind", 0), int64)
        has_axis = scratch.has_axis[number] = bits((kind != REVOLUTE) & (kind != WELD)) != 0
        is_driven = scratch.is_driven[number] = _prepare_drive(batch, joints, kind, h, warm_time)
        if has_axis:
            _prepare_kinds(batch, joints, kind, h)
        if has_axis | is_driven:
            rows_a, rows_b = field_of(joints, "a", 0), field_of(joints, "b", 0)
            angle_a = where(rows_a != NO_BODY, gather(bodies.angle, maximum(rows_a, 0)), 0.0)
            batch.angle = gather(bodies.angle, rows_b) - angle_a - field_of(joints, "reference_angle", 0)
            batch.motor_speed = field_of(joints, "motor_speed", 0)
        _prepare_anchors(bodies, batch, joints, a, b, has_axis)

        # Have the first substep repeat the impulses, by taking them out of `previous`.
        ends = ends_of(scratch.joints, number)
        _update_rows(scratch, batch, ends, has_axis, is_driven)
        x, y, on_a, on_b = _on_bodies(batch, _accumulated(batch, has_axis, is_driven), has_axis)
        shift_rows(scratch.previous, ends, batch, 0.0 - x, 0.0 - y)
        turn_rows(scratch.previous, ends, batch, 0.0 - on_a, 0.0 - on_b)


@inline
def store_joint_forces(
    scratch: Scratch, slot: int, inverse_h: float, inverse_dt: float, result: Record
) -> None:
    solved, forces = _slot_view(scratch.joints.fields, lane_start(slot, JOINT_FIELD_COUNT)), result.row_forces
    forces[0], forces[1] = solved.impulse_1 * inverse_h, solved.impulse_2 * inverse_h
    forces[2], forces[3] = solved.spring_impulse * inverse_h, solved.motor_impulse * inverse_h
    forces[4] = solved.limit_impulse * inverse_h
    result.force[0], result.force[1] = solved.total_x * inverse_dt, solved.total_y * inverse_dt
    result.torque = solved.total_torque * inverse_dt


@inline
def _taylor_cos_sin(x: Vector) -> Pair:
    """Right to about 1e-9, up to an eighth of pi."""
    square = x * x
    sin = x * (1.0 - square * (1 / 6 - square * (1 / 120 - square * (1 / 5040))))
    cos = 1.0 - square * (1 / 2 - square * (1 / 24 - square * (1 / 720 - square * (1 / 40320))))
    return cos, sin


@inline
def _cos_sin(angle: Vector) -> Pair:
    """For a large angle, an eighth of it is doubled three times."""
    cos, sin = _taylor_cos_sin(angle)
    is_large = angle * angle > (math.pi / 8) ** 2
    if bits(is_large):
        turns = (angle * (0.5 / math.pi) + _ROUNDER) - _ROUNDER
        x, y = _taylor_cos_sin((angle - turns * (2 * math.pi)) * 0.125)
        for _ in range(3):
            x, y = 1.0 - 2.0 * y * y, 2.0 * y * x
        cos, sin = where(is_large, x, cos), where(is_large, y, sin)
    return cos, sin


@inline
def _by_direction(batch: Batch, second: Vector, third: Vector, has_axis: bool) -> Pair:
    """Of two values for rows 2 and 3, the one on u and the angular one. The same swap leads back."""
    if not has_axis:
        return second, third
    return where(batch.slides > 0.0, third, second), where(batch.slides > 0.0, second, third)


@inline
def _on_axis(batch: Batch, x: Vector, y: Vector, has_axis: bool) -> Pair:
    """A vector's parts on u and on v."""
    return (batch.ux * x + batch.uy * y, batch.ux * y - batch.uy * x) if has_axis else (x, y)


@inline
def _on_bodies(batch: Batch, impulses: tuple[Vector, Vector, Vector], has_axis: bool) -> tuple:
    """From impulses on v, on u and on the angle: the linear one on b, and those that turn a back and b on."""
    on_v, on_u, angular = impulses
    x, y = rotated(on_u, on_v, batch.ux, batch.uy) if has_axis else (on_u, on_v)
    on_a = on_v * batch.arm_av + on_u * batch.arm_au + angular
    return x, y, on_a, on_v * batch.arm_bv + on_u * batch.arm_bu + angular


@inline
def _third_impulse(batch: Batch) -> Vector:
    return batch.spring_impulse + batch.motor_impulse + batch.limit_impulse


@inline
def _accumulated(batch: Batch, has_axis: bool, is_driven: bool) -> tuple[Vector, Vector, Vector]:
    """The impulses on v, on u and on the angle."""
    third = _third_impulse(batch) if is_driven else zeros()
    on_u, angular = _by_direction(batch, batch.impulse_2, third, has_axis)
    return batch.impulse_1, on_u, angular


@inline
def _factorise(batch: Batch, has_axis: bool, is_driven: bool) -> None:
    """Work out how the rows respond to impulses. A row that is not held, or cannot move, gets no mass."""
    turn_a, turn_b = batch.inverse_inertia_a, batch.inverse_inertia_b
    av, bv, au, bu = batch.arm_av, batch.arm_bv, batch.arm_au, batch.arm_bu
    linear = batch.inverse_mass_a + batch.inverse_mass_b
    k11 = linear + (turn_a * av * av + turn_b * bv * bv)
    k12, k13 = _by_direction(batch, turn_a * av * au + turn_b * bv * bu, turn_a * av + turn_b * bv, has_axis)
    k22, k33 = _by_direction(batch, linear + (turn_a * au * au + turn_b * bu * bu), turn_a + turn_b, has_axis)
    batch.response_11, batch.response_12, batch.response_22 = k11, k12, k22

    mass_1 = inverse_above(k11, 0.0)
    batch.mass_1 = mass_1 = batch.holds_1 * mass_1 if has_axis else mass_1
    batch.l21 = k12 * mass_1
    mass_2 = inverse_above(k22 - batch.l21 * k12, _SINGULAR * k22)
    batch.mass_2 = mass_2 = batch.holds_2 * mass_2 if has_axis else mass_2
    if is_driven:
        k23 = turn_a * au + turn_b * bu
        batch.response_13, batch.response_23, batch.response_33 = k13, k23, k33
        batch.l31 = l31 = k13 * mass_1
        batch.l32 = l32 = (k23 - l31 * k12) * mass_2
        batch.response_3 = k33 - l31 * k13 - l32 * (k23 - l31 * k12)
        batch.mass_3 = inverse_above(batch.response_3, _SINGULAR * k33)


@inline
def _update_rows(scratch: Scratch, batch: Batch, ends: Ends, has_axis: bool, is_driven: bool) -> None:
    """Work out a batch's rows for the bodies as they now lie."""
    # The anchors, and the gap between them.
    moved, (a, b) = scratch.displacement, ends
    (ax, ay), (bx, by) = gather_xy(moved, a), gather_xy(moved, b)
    turn_a, turn_b = gather_angles(moved, a), gather_angles(moved, b)
    (cos_a, sin_a), (cos_b, sin_b) = _cos_sin(turn_a), _cos_sin(turn_b)
    rax, ray = rotated(batch.anchor_ax, batch.anchor_ay, cos_a, sin_a)
    rbx, rby = rotated(batch.anchor_bx, batch.anchor_by, cos_b, sin_b)
    gap_x = batch.gap_x + (bx - ax) + ((rbx - batch.anchor_bx) - (rax - batch.anchor_ax))
    gap_y = batch.gap_y + (by - ay) + ((rby - batch.anchor_by) - (ray - batch.anchor_ay))

    # A sliding joint's axis turns with a, or follows the gap. It pushes a where b's anchor is.
    if has_axis:
        x, y = rotated(batch.axis_x, batch.axis_y, cos_a, sin_a)
        distance, slides = sqrt(gap_x * gap_x + gap_y * gap_y), batch.slides > 0.0
        follows = (batch.holds_1 == 0.0) & (distance > 0.0)
        batch.ux = where(follows, gap_x / distance, where(slides, x, 1.0))
        batch.uy = where(follows, gap_y / distance, where(slides, y, 0.0))
        rax, ray = where(slides, rax + gap_x, rax), where(slides, ray + gap_y, ray)

    # An impulse on v has its arm along u, and one on u has its arm against v.
    batch.arm_av, across_a = _on_axis(batch, rax, ray, has_axis)
    batch.arm_bv, across_b = _on_axis(batch, rbx, rby, has_axis)
    batch.arm_au, batch.arm_bu = 0.0 - across_a, 0.0 - across_b
    batch.error_2, batch.error_1 = _on_axis(batch, gap_x, gap_y, has_axis)
    if has_axis | is_driven:
        angle = batch.angle + (turn_b - turn_a)
        batch.error_2, batch.position = _by_direction(batch, batch.error_2, angle, has_axis)
    _factorise(batch, has_axis, is_driven)


@inline
def _drive(batch: Batch, speed: Vector, lost: Vector, inverse_h: float, relaxes: bool) -> Vector:
    """Solve row 3, which has this `speed` once the held rows are met. Returns the change of its impulse.

    `lost` is the speed that a limit gives up by being soft.
    """
    # The motor. It does not feel the limits, or it would wind up against them.
    old = batch.motor_impulse
    wanted = old + batch.limit_impulse + batch.mass_3 * (batch.motor_speed - speed)
    batch.motor_impulse = clamp(wanted, 0.0 - batch.max_motor, batch.max_motor)
    change = batch.motor_impulse - old

    # The spring.
    if not relaxes:
        old = batch.spring_impulse
        stretch, free_speed = batch.position - batch.target, speed + batch.response_3 * (change - old)
        excess = batch.spring_rate * stretch + batch.spring_share * free_speed
        batch.spring_impulse = 0.0 - batch.mass_3 * excess
        change += batch.spring_impulse - old

    # The limits. The way to each may close within the substep, unless the two are one.
    old, under, over = batch.limit_impulse, batch.lower - batch.position, batch.upper - batch.position
    free_speed = speed + batch.response_3 * (change - old) + lost
    if relaxes:
        least = where((old > 0.0) | (under == over), 0.0, minimum(under, 0.0) * inverse_h)
        most = where((old < 0.0) | (under == over), 0.0, maximum(over, 0.0) * inverse_h)
    else:
        least = under * where((under > 0.0) | (under == over), batch.bias_rate, inverse_h)
        most = over * where((over < 0.0) | (under == over), batch.bias_rate, inverse_h)
    batch.limit_impulse = batch.mass_3 * (clamp(free_speed, least, most) - free_speed)
    return change + (batch.limit_impulse - old)


@inline
def _lost_speeds(batch: Batch, has_axis: bool, is_driven: bool) -> tuple[Vector, Vector, Vector]:
    """The speed that each row gives up by being soft. At a limit, row 3 is held too."""
    held_1, held_2 = batch.impulse_1, batch.impulse_2 * batch.holds_2 if has_axis else batch.impulse_2
    lost_1 = batch.impulse_scale * (batch.response_11 * held_1 + batch.response_12 * held_2)
    lost_2 = batch.impulse_scale * (batch.response_22 * held_2 + batch.response_12 * held_1)
    if not is_driven:
        return lost_1, lost_2, zeros()
    k13, k23, held_3 = batch.response_13, batch.response_23, _third_impulse(batch)
    scale = where(batch.limit_impulse == 0.0, 0.0, batch.impulse_scale)
    lost_3 = scale * (k13 * held_1 + k23 * held_2 + batch.response_33 * held_3)
    return lost_1 + scale * k13 * held_3, lost_2 + scale * k23 * held_3, lost_3


@inline
def _solve_batch(scratch: Scratch, number: int, inverse_h: float, relaxes: bool) -> None:
    batch, ends = _batch_at(scratch, number), ends_of(scratch.joints, number)
    has_axis, is_driven = scratch.has_axis[uint64(number)], scratch.is_driven[uint64(number)]

    # The speed of each row.
    velocity, (a, b), old_1, old_2 = scratch.velocity, ends, batch.impulse_1, batch.impulse_2
    (ax, ay), (bx, by) = gather_xy(velocity, a), gather_xy(velocity, b)
    wa, wb = gather_angles(velocity, a), gather_angles(velocity, b)
    on_u, on_v = _on_axis(batch, bx - ax, by - ay, has_axis)
    speed_1 = on_v + (wb * batch.arm_bv - wa * batch.arm_av)
    speed_2, speed_3 = _by_direction(batch, on_u + (wb * batch.arm_bu - wa * batch.arm_au), wb - wa, has_axis)

    # What the held rows lack. A mouse joint is a true spring, so it is not relaxed.
    lack_1, lack_2, lost_3 = 0.0 - speed_1, 0.0 - speed_2, zeros()
    if has_axis:
        share = 1.0 - (batch.is_soft if relaxes else batch.is_soft * batch.impulse_scale)
        lack_1, lack_2 = share * lack_1, share * lack_2
    if not relaxes:
        lost_1, lost_2, lost_3 = _lost_speeds(batch, has_axis, is_driven)
        lack_1 -= batch.bias_rate * batch.error_1 + lost_1
        lack_2 -= batch.bias_rate * batch.error_2 + lost_2

    # Substitute forward, solve row 3, and substitute back.
    lack_2 -= batch.l21 * lack_1
    change_1, change_2, change_3 = lack_1 * batch.mass_1, lack_2 * batch.mass_2, zeros()
    if is_driven:
        speed_3 += batch.l31 * lack_1 + batch.l32 * lack_2
        change_3 = _drive(batch, speed_3, lost_3, inverse_h, relaxes)
        change_1, change_2 = change_1 - batch.l31 * change_3, change_2 - batch.l32 * change_3
    if has_axis:  # a wheel has its motor on row 2
        wanted = old_2 + inverse_above(batch.response_22, 0.0) * (batch.motor_speed - speed_2)
        wanted = clamp(wanted, 0.0 - batch.max_wheel_motor, batch.max_wheel_motor)
        change_2 = where(batch.holds_2 == 0.0, wanted - old_2, change_2)
    new_1, new_2 = old_1 + (change_1 - batch.l21 * change_2), old_2 + change_2
    if has_axis and bits(batch.is_soft > 0.0):  # a mouse pulls only so hard
        pull = sqrt(new_1 * new_1 + new_2 * new_2)
        kept = where(pull > batch.max_pull, batch.max_pull / pull, 1.0)
        new_1, new_2 = new_1 * kept, new_2 * kept
    batch.impulse_1, batch.impulse_2 = new_1, new_2

    # Apply the changes.
    on_u, angular = _by_direction(batch, new_2 - old_2, change_3, has_axis)
    x, y, on_a, on_b = _on_bodies(batch, (new_1 - old_1, on_u, angular), has_axis)
    wa, wb = wa - batch.inverse_inertia_a * on_a, wb + batch.inverse_inertia_b * on_b
    inverse_a, inverse_b = batch.inverse_mass_a, batch.inverse_mass_b
    scatter_xy(velocity, a, ax - inverse_a * x, ay - inverse_a * y)
    scatter_xy(velocity, b, bx + inverse_b * x, by + inverse_b * y)
    scatter_angles(velocity, a, wa)
    scatter_angles(velocity, b, wb)


@bare_kernel
def solve_joints(scratch: Scratch, inverse_h: float) -> None:
    for number in range(scratch.joints.count):
        _solve_batch(scratch, number, inverse_h, False)


@bare_kernel
def relax_joints(scratch: Scratch, inverse_h: float) -> None:
    """Bring the rows up to date, and take back the speed that undoing an error gave."""
    for number in range(uint64(scratch.joints.count)):
        batch, ends = _batch_at(scratch, int64(number)), ends_of(scratch.joints, int64(number))
        has_axis, is_driven = scratch.has_axis[number], scratch.is_driven[number]

        # The next substep repeats this one's impulses, but along the new rows.
        impulses = _accumulated(batch, has_axis, is_driven)
        old_x, old_y, old_on_a, old_on_b = _on_bodies(batch, impulses, has_axis)
        _update_rows(scratch, batch, ends, has_axis, is_driven)
        x, y, on_a, on_b = _on_bodies(batch, impulses, has_axis)
        turn_rows(scratch.previous, ends, batch, old_on_a - on_a, old_on_b - on_b)
        if has_axis:
            shift_rows(scratch.previous, ends, batch, old_x - x, old_y - y)

        # Relax, and add the substep's impulses to the totals.
        _solve_batch(scratch, int64(number), inverse_h, True)
        impulses = _accumulated(batch, has_axis, is_driven)
        x, y = _on_bodies(batch, impulses, has_axis)[:2]
        batch.total_x += x
        batch.total_y += y
        if has_axis | is_driven:
            batch.total_torque += impulses[2]
