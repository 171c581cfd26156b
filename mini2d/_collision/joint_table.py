"""The table of joints: finding, adding and removing them, and measuring them as their bodies now lie.

A joint is a place in `bodies.joints`, and places rise with ids. Each joint is also two edges of a graph, one
in the list of each of its bodies: edge `2 * place` is a's, and the next is b's.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import (
    DISTANCE,
    MOUSE,
    NO_BODY,
    NO_EDGE,
    REVOLUTE,
    WELD,
    Bodies,
    JointRecords,
    center_offset,
)
from mini2d._collision.columns import ColumnTable, Option, as_sizes
from mini2d._geometry.shapes import length, rotated
from mini2d._inputs.arrays import as_floats, as_xy, check_reals, real_array, refuse
from mini2d._runtime.kernels import bare_kernel, inline, kernel
from mini2d._runtime.limits import ANY_ARENA, MAX_BODIES
from mini2d._runtime.structs import ample
from mini2d._runtime.types import Array, Flags, Floats, Ints, Record

Point = tuple[float, float]

NO_LIMITS = (-math.inf, math.inf)


@inline
def are_jointed(bodies: Bodies, a: int, b: int) -> bool:
    """Whether a joint keeps two rows from colliding. It would be in both lists, so the shorter one tells."""
    edge_a = bodies.first_edge[uint64(a)]
    if edge_a == NO_EDGE:  # which spares a search a cache miss for each body that it finds
        return False
    edge_b = bodies.first_edge[uint64(b)]
    while (edge_a != NO_EDGE) & (edge_b != NO_EDGE):
        of_a, of_b = bodies.joint_edges[uint64(edge_a)], bodies.joint_edges[uint64(edge_b)]
        if (of_a.ignored == int64(b)) | (of_b.ignored == int64(a)):
            return True
        edge_a, edge_b = of_a.next, of_b.next
    return False


@inline
def _link_edge(bodies: Bodies, edge: int, row: int, other: int, collide: bool) -> None:
    if row != NO_BODY:
        bodies.joint_edges[edge].next = bodies.first_edge[row]
        bodies.joint_edges[edge].ignored = NO_BODY if collide else other
        bodies.first_edge[row] = edge


@bare_kernel
def link_joints(bodies: Bodies, start: int) -> None:
    """Enter the joints from the place `start` on in their bodies' lists. From 0, the lists are made anew."""
    if start == 0:
        for row in range(bodies.count):
            bodies.first_edge[row] = NO_EDGE
    for place in range(start, bodies.joint_count):
        joint = bodies.joints[place]
        _link_edge(bodies, 2 * place, joint.a, joint.b, joint.collide)
        _link_edge(bodies, 2 * place + 1, joint.b, joint.a, joint.collide)
    bodies.revision += 1


@inline
def _wake_bodies(bodies: Bodies, joint: Record) -> None:
    """A static body is left alone, since all that lies on it would wake."""
    for row in (joint.a, joint.b):
        if row != NO_BODY and not bodies.static[uint64(row)]:
            bodies.is_written[uint64(row)] = True


@bare_kernel
def _wake_jointed(bodies: Bodies, places: Ints) -> None:
    for place in places:
        _wake_bodies(bodies, bodies.joints[uint64(place)])


@bare_kernel
def _append_joints(bodies: Bodies, ids: Ints) -> None:
    """Bring to life the joints that wait past `joint_count`, and fill in their ids."""
    start = bodies.joint_count
    for index in range(len(ids)):
        joint = bodies.joints[start + index]
        joint.id = ids[index] = bodies.next_joint_id + index
        _wake_bodies(bodies, joint)
    bodies.joint_count += len(ids)
    bodies.next_joint_id += len(ids)
    link_joints(bodies, start)


@bare_kernel
def remove_joints(bodies: Bodies, is_gone: Flags) -> None:
    """Remove the joints that are flagged, by place, and those of removed bodies. `is_gone` may be short."""
    joints, kept = bodies.joints, int64(0)
    for place in range(bodies.joint_count):
        joint = joints[place]
        has_bodies = bodies.alive[joint.b] and (joint.a == NO_BODY or bodies.alive[joint.a])
        if has_bodies and not (place < len(is_gone) and is_gone[place]):
            if kept != place:
                joints[kept] = joint
            kept += 1
        else:
            _wake_bodies(bodies, joint)
    if kept != bodies.joint_count:
        bodies.joint_count = kept
        link_joints(bodies, int64(0))


@kernel
def joints_at(bodies: Bodies, rows: Ints) -> Ints:
    """The rising places of the joints of some distinct bodies."""
    is_found = np.zeros(bodies.joint_count, np.bool_)
    for row in rows:
        edge = bodies.first_edge[row]
        while edge != NO_EDGE:
            is_found[edge >> 1] = True
            edge = bodies.joint_edges[edge].next
    return np.nonzero(is_found)[0]


@inline
def _anchor_motion(bodies: Bodies, row: int, anchor: Floats) -> tuple[Point, Point]:
    """Where a point of a body is in the world, and its velocity. With no body, it is a point of the world."""
    if row == NO_BODY:
        return (anchor[0], anchor[1]), (0.0, 0.0)
    arm_x, arm_y = rotated(anchor[0], anchor[1], bodies.rotation[row, 0], bodies.rotation[row, 1])
    point = bodies.position[row, 0] + arm_x, bodies.position[row, 1] + arm_y
    if bodies.static[row]:
        return point, (0.0, 0.0)
    (center_x, center_y), spin = center_offset(bodies, row), bodies.angular_velocity[row]
    vx = bodies.velocity[row, 0] - spin * (arm_y - center_y)
    vy = bodies.velocity[row, 1] + spin * (arm_x - center_x)
    return point, (vx, vy)


@inline
def _spin_of(bodies: Bodies, row: int) -> float:
    return 0.0 if bodies.static[row] else bodies.angular_velocity[row]


@inline
def _position_and_speed(bodies: Bodies, joint: Record) -> tuple[float, float]:
    a, b = joint.a, joint.b
    if joint.kind == REVOLUTE or joint.kind == WELD:
        angle = bodies.angle[b] - bodies.angle[a] - joint.reference_angle
        return angle, _spin_of(bodies, b) - _spin_of(bodies, a)
    (ax, ay), (a_vx, a_vy) = _anchor_motion(bodies, a, joint.anchor_a)
    (bx, by), (b_vx, b_vy) = _anchor_motion(bodies, b, joint.anchor_b)
    dx, dy, vx, vy = bx - ax, by - ay, b_vx - a_vx, b_vy - a_vy
    if joint.kind == DISTANCE or joint.kind == MOUSE:
        distance = length(dx, dy)
        return distance, (dx * vx + dy * vy) / distance if distance > 0 else 0.0
    # The travel is axis . d, so its rate is axis . v, plus what comes of the axis turning with a.
    x, y = rotated(joint.axis[0], joint.axis[1], bodies.rotation[a, 0], bodies.rotation[a, 1])
    return x * dx + y * dy, x * vx + y * vy + _spin_of(bodies, a) * (x * dy - y * dx)


@bare_kernel
def _measure_joints(bodies: Bodies, places: Ints, wants_speed: bool, values: Floats) -> None:
    for index in range(len(places)):
        position, speed = _position_and_speed(bodies, bodies.joints[uint64(places[index])])
        values[index] = speed if wants_speed else position


@bare_kernel
def _locate_anchors(bodies: Bodies, places: Ints, anchors: Floats) -> None:
    for index in range(len(places)):
        joint = bodies.joints[uint64(places[index])]
        anchors[index, 0, 0], anchors[index, 0, 1] = _anchor_motion(bodies, joint.a, joint.anchor_a)[0]
        anchors[index, 1, 0], anchors[index, 1, 1] = _anchor_motion(bodies, joint.b, joint.anchor_b)[0]


def _as_limits(value: Any, name: str) -> Floats:
    """Lower and upper limits, or one of the two. Their order is checked once they are whole."""
    limits = real_array(NO_LIMITS if value is None else value, name)
    refuse(np.isnan(limits), limits, name, "give numbers, and -inf or inf for no limit")
    check_reals(np.where(np.isinf(limits), 0.0, limits), name)
    return limits


# The fields of `JOINT` that users set.
JOINT_OPTIONS = {
    "limits": Option(np.array(NO_LIMITS), _as_limits),
    "target": Option(np.array(0.0), as_floats),
    "hertz": Option(np.array(0.0), as_sizes),
    "damping_ratio": Option(np.array(0.0), as_sizes),
    "motor_speed": Option(np.array(0.0), as_floats),
    "max_motor": Option(np.array(0.0), as_sizes),
    "break_force": Option(np.array(math.inf), partial(as_sizes, allow_inf=True)),
}

_COLUMNS = {
    **JOINT_OPTIONS,
    "point": Option(np.zeros(2), as_xy),
    "position": Option.read_only(0.0),
    "speed": Option.read_only(0.0),
    "force": Option.read_only((0.0, 0.0)),
    "torque": Option.read_only(0.0),
    "bodies": Option.read_only((NO_BODY, NO_BODY)),
}


def check_for_kinds(name: str, values: Array, kinds: Array) -> None:
    """Refuse values, one for each joint, that are good numbers but mean nothing to their kind of joint."""
    if name == "limits":
        lower, upper = values.T
        is_empty = (lower > upper) | (lower == math.inf) | (upper == -math.inf)
        refuse(is_empty, values, name, "give lower, upper")
        is_negative = (upper < 0) | ((lower < 0) & (lower > -math.inf))
        refuse(is_negative & (kinds == DISTANCE), values, name, "lengths must not be negative")
        refuse(np.isfinite(values).any(axis=1) & (kinds == MOUSE), values, name, "a mouse joint has none")
    elif name == "target":
        refuse((values < 0) & (kinds == DISTANCE), values, name, "a length must not be negative")
    elif name == "hertz":
        refuse((values == 0) & (kinds == MOUSE), values, name, "a mouse joint needs a positive one")
    elif name == "point":
        refuse(kinds != MOUSE, values, name, "only a mouse joint has a point to write")


def held_limits(joints: JointRecords) -> Floats:
    """The limits of welds and rods. They hold the position at its target, unless a spring does."""
    return np.where(joints["hertz"][:, None] > 0, NO_LIMITS, joints["target"][:, None])


def _with_spring(joints: JointRecords, key: str, values: Floats) -> JointRecords:
    """Write `hertz` or `target`. The limits of a weld or a rod follow, as if it had been added so."""
    lower, upper = joints["limits"].T
    is_rigid = (lower == upper) & (joints["hertz"] == 0)
    is_free_spring = (lower == -math.inf) & (upper == math.inf) & (joints["hertz"] > 0)
    follows = ((joints["kind"] == WELD) | (joints["kind"] == DISTANCE)) & (is_rigid | is_free_spring)
    follows &= (values > 0) != (joints["hertz"] > 0) if key == "hertz" else True
    joints[key] = values
    joints["limits"][follows] = held_limits(joints)[follows]
    return joints


def are_apart(arena_a: Ints, arena_b: Ints) -> Flags:
    """Whether bodies in these arenas can never meet."""
    return (arena_a != arena_b) & (arena_a != ANY_ARENA) & (arena_b != ANY_ARENA)


class JointTable(ColumnTable):
    """The joints of one store. As a `ColumnTable`, its rows are places."""

    options = _COLUMNS
    holds_joints = True

    def __init__(self, bodies: Bodies) -> None:
        self.bodies = bodies

    @property
    def records(self) -> JointRecords:
        return self.bodies.joints[: self.bodies.joint_count]

    @property
    def living_rows(self) -> Ints:
        return np.arange(self.bodies.joint_count, dtype=np.int64)

    def anchors(self, places: Ints) -> Floats:
        """`(n, 2, 2)` points in the world: on a, then on b."""
        anchors = np.empty((len(places), 2, 2))
        _locate_anchors(self.bodies, places, anchors)
        return anchors

    def read(self, key: str, rows: Ints) -> Array:
        joints = self.bodies.joints
        if key in ("position", "speed"):
            values = np.empty(len(rows))
            _measure_joints(self.bodies, rows, key == "speed", values)
            return values
        if key == "point":
            return self.anchors(rows)[:, 0].copy()
        if key == "bodies":
            ends = np.stack([joints["a"][rows], joints["b"][rows]], axis=1)
            return np.where(ends == NO_BODY, NO_BODY, self.bodies.id.take(ends))
        return joints[key][rows]

    def write(self, key: str, rows: Ints, values: Array) -> None:
        joints = self.bodies.joints
        is_held = False
        if key in ("limits", "target", "hertz", "point"):
            kinds = joints["kind"][rows]
            check_for_kinds(key, values, kinds)
            is_held = key in ("target", "hertz") and bool(((kinds == WELD) | (kinds == DISTANCE)).any())
        _wake_jointed(self.bodies, rows)
        if is_held:
            joints[rows] = _with_spring(joints.take(rows), key, values)
        else:
            joints["anchor_a" if key == "point" else key][rows] = values

    def check_arenas(self, rows: Ints, arenas: Ints) -> None:
        """Refuse new arenas for some bodies if they would part the two bodies of a joint."""
        joints = self.bodies.joints.take(joints_at(self.bodies, np.unique(rows)))
        if not len(joints):
            return
        arena = self.bodies.arena[: self.bodies.count].copy()
        arena[rows] = arenas
        is_parted = are_apart(arena[joints["a"]], arena[joints["b"]]) & (joints["a"] != NO_BODY)
        if is_parted.any():
            raise ValueError(
                f"arena would put the bodies of joint {joints['id'][is_parted][0]} in two arenas; "
                "write both in one assignment, or remove the joint"
            )

    def reserve(self, count: int) -> None:
        bodies = self.bodies
        if count > MAX_BODIES:
            raise ValueError(f"that would make {count:,} joints; a world holds at most {MAX_BODIES:,}")
        if count > len(bodies.joints):
            bodies.resize(2 * ample(count), "joint_edges", keep=2 * bodies.joint_count)
            bodies.resize(ample(count), "joints", keep=bodies.joint_count)

    def _put_records(self, start: int, joints: JointRecords) -> None:
        """As bytes, since numpy would copy them field by field."""
        self.reserve(start + len(joints))
        self.bodies.joints[start : start + len(joints)].view(np.uint8)[:] = joints.view(np.uint8)

    def add(self, joints: JointRecords) -> Ints:
        """Append checked records, and return their new ids."""
        start, ids = self.bodies.joint_count, np.empty(len(joints), np.int64)
        self._put_records(start, joints)
        _append_joints(self.bodies, ids)
        return ids

    def remove(self, places: Ints) -> None:
        is_gone = np.zeros(self.bodies.joint_count, np.bool_)
        is_gone[places] = True
        remove_joints(self.bodies, is_gone)

    def adopt(self, joints: JointRecords, next_id: int, new_rows: Ints | None = None) -> None:
        """Give a new store its joints. If they come from another, `new_rows` maps that one's rows to ours."""
        bodies = self.bodies
        bodies.next_joint_id = next_id
        if len(joints):
            self._put_records(0, joints)
            bodies.joint_count = len(joints)
            if new_rows is not None:
                self.records["a"] = np.where(joints["a"] == NO_BODY, NO_BODY, new_rows[joints["a"]])
                self.records["b"] = new_rows[joints["b"]]
            link_joints(bodies, 0)
