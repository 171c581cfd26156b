"""`Joints`: the joints of a world, as users add, write and read them."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._collision.bodies import DISTANCE, JOINT, MOUSE, NO_BODY, PRISMATIC, REVOLUTE, WELD, WHEEL, Bodies
from mini2d._collision.columns import as_sizes
from mini2d._collision.joint_table import (
    JOINT_OPTIONS,
    JointTable,
    are_apart,
    check_for_kinds,
    held_limits,
    joints_at,
)
from mini2d._collision.store import Store
from mini2d._inputs.arrays import as_flags, one_each, refuse
from mini2d._inputs.rays import as_vectors, common_shape
from mini2d._migration import public
from mini2d._runtime.types import Array, Flags, Floats, Ints, Records
from mini2d._world.column import BuiltIn

_PAIRS = "anchor", "anchor_a", "anchor_b", "axis", "limits"  # the arguments of two numbers a joint


def _checked(name: str, value: Any) -> Array:
    if name in JOINT_OPTIONS:
        values = JOINT_OPTIONS[name].check(value, name)
        if name == "limits" and values.shape[-1:] != (2,):
            raise ValueError(f"limits has shape {values.shape}; give lower, upper for all joints or for each")
        return values
    check = as_vectors if name in _PAIRS else as_flags if name == "collide" else as_sizes
    return check(value, name)


def _spread(arguments: dict[str, Array]) -> tuple[dict[str, Array], tuple[int, ...]]:
    """Each argument with one row for each joint, and the shape that their leading axes broadcast to."""
    rows = {name: (2,) if name in _PAIRS else () for name in arguments}
    leading = {name: array.shape[: array.ndim - len(rows[name])] for name, array in arguments.items()}
    shape = common_shape(**{name: axes for name, axes in leading.items() if axes})
    return {
        name: one_each(array, name, shape + rows[name]).reshape(-1, *rows[name])
        for name, array in arguments.items()
    }, shape


def _unrotated(bodies: Bodies, rows: Ints, vectors: Floats) -> Floats:
    """Vectors of the world in their bodies' own frames."""
    (cos, sin), (x, y) = bodies.rotation[rows].T, vectors.T
    return np.stack([cos * x + sin * y, cos * y - sin * x], axis=1)


def _new_joints(bodies: Bodies, kind: int, given: dict[str, Array]) -> Records:
    """The records of joints, from arguments that have a row for each."""
    b = given["body" if kind == MOUSE else "b"]
    joints = np.zeros(len(b), JOINT)
    joints["kind"], joints["b"], joints["collide"], joints["axis"] = kind, b, given["collide"], (1, 0)
    for name, option in JOINT_OPTIONS.items():
        joints[name] = given.get(name, option.default)

    # Fix the anchors, the axis and the angle to the bodies as they lie now.
    anchor_a, anchor_b = (given[name if name in given else "anchor"] for name in ("anchor_a", "anchor_b"))
    joints["anchor_b"] = _unrotated(bodies, b, anchor_b - bodies.position[b])
    if kind == MOUSE:
        joints["a"], joints["anchor_a"], joints["max_motor"] = NO_BODY, anchor_a, given["max_force"]
    else:
        a = joints["a"] = given["a"]
        refuse(a == b, bodies.id[b], "b", "that is a too, so give another body")
        refuse(are_apart(bodies.arena[a], bodies.arena[b]), bodies.id[b], "b", "it must be in the arena of a")
        joints["anchor_a"] = _unrotated(bodies, a, anchor_a - bodies.position[a])
        joints["reference_angle"] = bodies.angle[b] - bodies.angle[a]
    if "axis" in given:
        lengths = np.hypot(*given["axis"].T)
        refuse(lengths == 0, lengths, "the length of axis", "give the direction in which b travels")
        joints["axis"] = _unrotated(bodies, given["a"], given["axis"] / lengths[:, None])

    # A weld and a rod are held by limits with no room between them.
    if kind == DISTANCE:
        joints["target"] = given["length"] if "length" in given else np.hypot(*(anchor_b - anchor_a).T)
    if kind in (WELD, DISTANCE) and "limits" not in given:
        joints["limits"] = held_limits(joints)
    for name in ("limits", "hertz"):
        check_for_kinds(name, joints[name], joints["kind"])
    return joints


@public()
class Joints:
    """What `world.joints` gives: joints, held as columns and named by ids that are never reused.

    Each `add_` method takes one value for all joints or one each, and returns their ids. Anchors and axes are
    given in the world, as the bodies lie now. A joint turns only those bodies that have `rotates=True`.

    Attributes
    ----------
    motor_speed, max_motor, target, hertz, damping_ratio, break_force : Column
        The options of those names, to read and write by id. A mouse joint's `max_motor` is its `max_force`,
        and a distance joint's `target` is its `length`.
    limits : Column
        The lower and upper limit of each position; infinite where there is none, and equal for a rod.
    point : Column
        Where a mouse joint drags its anchor.
    position, speed : Column
        To read: b's angle or travel from a, which is 0 as added, and its rate of change. The position of a
        distance or mouse joint is the distance between its anchors.
    force, torque : Column
        To read: what the joint exerted on b in the last step. The force is a vector, at b's anchor.
    bodies : Column
        To read: the ids of a and b. A mouse joint's a is -1.

    Examples
    --------
    >>> from mini2d import World
    >>> world = World()
    >>> post = world.add_circles((0, 0), 0.1, static=True)
    >>> door = world.add_boxes((1, 0), (1, 0.1), rotates=True)
    >>> hinge = world.joints.add_revolute(post, door, (0, 0), limits=(0, 2), max_motor=5)
    >>> world.joints.motor_speed[hinge] = 1
    >>> world.joints.bodies[hinge].tolist(), world.joints.position[hinge].tolist()
    ([[0, 1]], [0.0])
    """

    __slots__ = ("_world",)

    motor_speed = BuiltIn()
    max_motor = BuiltIn()
    target = BuiltIn()
    hertz = BuiltIn()
    damping_ratio = BuiltIn()
    break_force = BuiltIn()
    limits = BuiltIn()
    point = BuiltIn()
    position = BuiltIn()
    speed = BuiltIn()
    force = BuiltIn()
    torque = BuiltIn()
    bodies = BuiltIn()

    def __init__(self, world: Any) -> None:
        self._world = world

    @property
    def _lock(self) -> Any:
        return self._world._lock

    @property
    def _store(self) -> JointTable:
        return self._world._store.joints

    @property
    def ids(self) -> Ints:
        """`(n,)` ids of the joints, rising."""
        with self._lock:
            return self._store.records["id"].copy()

    def __len__(self) -> int:
        with self._lock:
            return self._store.bodies.joint_count

    def has(self, ids: ArrayLike) -> Flags:
        """Whether each id names a joint that has not been removed or broken, in the shape of `ids`."""
        with self._lock:
            return self._store.find(ids) >= 0

    def of(self, body_ids: ArrayLike) -> Ints:
        """The ids, rising and each once, of the joints that hold any of these bodies."""
        with self._lock:
            store: Store = self._world._store
            rows = np.unique(store.rows_of(body_ids, "body_ids"))
            return store.joints.records["id"][joints_at(store.bodies, rows)]

    def anchors(self, ids: ArrayLike | None = None) -> Floats:
        """Where some joints, or all, now hold a and b, in the shape of `ids` plus two axes of 2.

        `anchors[..., 0, :]` is the point on a, and `anchors[..., 1, :]` the point on b.
        """
        with self._lock:
            table = self._store
            places = table.living_rows if ids is None else table.rows_of(ids)
            return table.anchors(places.reshape(-1)).reshape(*places.shape, 2, 2)

    def remove(self, ids: ArrayLike) -> None:
        """Remove joints. An id may be named more than once. Removing a body removes its joints too."""
        with self._lock:
            self._store.remove(self._store.rows_of(ids).reshape(-1))

    def add_revolute(
        self,
        a: ArrayLike,
        b: ArrayLike,
        anchor: ArrayLike,
        *,
        limits: ArrayLike | None = None,
        motor_speed: ArrayLike = 0,
        max_motor: ArrayLike = 0,
        hertz: ArrayLike = 0,
        damping_ratio: ArrayLike = 0,
        target: ArrayLike = 0,
        collide: ArrayLike = False,
        break_force: ArrayLike = math.inf,
    ) -> Ints:
        """Add hinges: b turns about a point of a. The position is b's angle from a, and does not wrap.

        Parameters
        ----------
        a, b : (n,) array_like
            The ids of two different bodies in one arena. Either may be static.
        anchor : (n, 2) array_like
        limits : (n, 2) array_like, optional
            The least and the greatest position. Either may be infinite.
        motor_speed, max_motor : float or (n,) array_like
            The speed that the motor tries to keep, and the greatest torque that it may use. With a speed
            of 0, it is friction.
        hertz, damping_ratio, target : float or (n,) array_like
            A spring toward the position `target`, with this frequency; 0 for none. A ratio of 1 is the least
            damping that does not overshoot.
        collide : bool or (n,) array_like
            Whether the two bodies still meet.
        break_force : float or (n,) array_like
            A step in which the joint's force is greater removes it, and lists it in `contacts.broken`.

        Returns
        -------
        (n,) int64
            The new ids.
        """
        return self._add(REVOLUTE, locals())

    def add_prismatic(
        self,
        a: ArrayLike,
        b: ArrayLike,
        anchor: ArrayLike,
        axis: ArrayLike,
        *,
        limits: ArrayLike | None = None,
        motor_speed: ArrayLike = 0,
        max_motor: ArrayLike = 0,
        hertz: ArrayLike = 0,
        damping_ratio: ArrayLike = 0,
        target: ArrayLike = 0,
        collide: ArrayLike = False,
        break_force: ArrayLike = math.inf,
    ) -> Ints:
        """Add sliders: b travels along an `axis` that is fixed to a, and keeps its angle to a.

        The position is that travel, and `max_motor` is a force. See `add_revolute`.
        """
        return self._add(PRISMATIC, locals())

    def add_wheel(
        self,
        a: ArrayLike,
        b: ArrayLike,
        anchor: ArrayLike,
        axis: ArrayLike,
        *,
        hertz: ArrayLike = 4,
        damping_ratio: ArrayLike = 0.7,
        limits: ArrayLike | None = None,
        motor_speed: ArrayLike = 0,
        max_motor: ArrayLike = 0,
        collide: ArrayLike = False,
        break_force: ArrayLike = math.inf,
    ) -> Ints:
        """Add wheels on a suspension: b travels along an `axis` that is fixed to a, and turns freely.

        The position, spring and limits are those of the travel. The motor turns b. See `add_revolute`.
        """
        return self._add(WHEEL, locals())

    def add_distance(
        self,
        a: ArrayLike,
        b: ArrayLike,
        anchor_a: ArrayLike,
        anchor_b: ArrayLike,
        *,
        length: ArrayLike | None = None,
        limits: ArrayLike | None = None,
        hertz: ArrayLike = 0,
        damping_ratio: ArrayLike = 0,
        collide: ArrayLike = False,
        break_force: ArrayLike = math.inf,
    ) -> Ints:
        """Add rods between a point of a and a point of b. With `hertz` they are springs.

        With `limits` and no `hertz` they are ropes, which are slack between those two lengths. `length` is
        that of a rod or of a spring at rest, and by default the distance between the anchors. See
        `add_revolute`.
        """
        return self._add(DISTANCE, locals())

    def add_weld(
        self,
        a: ArrayLike,
        b: ArrayLike,
        anchor: ArrayLike,
        *,
        hertz: ArrayLike = 0,
        damping_ratio: ArrayLike = 0,
        collide: ArrayLike = False,
        break_force: ArrayLike = math.inf,
    ) -> Ints:
        """Fix b to a. With `hertz`, it bends about the anchor like a spring. See `add_revolute`."""
        return self._add(WELD, locals())

    def add_mouse(
        self,
        body: ArrayLike,
        anchor: ArrayLike,
        *,
        max_force: ArrayLike,
        hertz: ArrayLike = 5,
        damping_ratio: ArrayLike = 0.7,
        collide: ArrayLike = False,
        break_force: ArrayLike = math.inf,
    ) -> Ints:
        """Add springs that drag a point of each body to `joints.point`, which starts at the anchor.

        They pull with at most `max_force`. See `add_revolute`.
        """
        return self._add(MOUSE, locals())

    def _add(self, kind: int, arguments: dict[str, Any]) -> Ints:
        """`arguments` are those of an `add_` method, by name."""
        given = {}
        with self._lock:
            store: Store = self._world._store
            for name, value in arguments.items():
                if name in ("a", "b", "body"):
                    given[name] = store.rows_of(value, name)
                elif name != "self" and not (value is None and name in ("length", "limits")):
                    given[name] = _checked(name, value)
            given, shape = _spread(given)
            return store.joints.add(_new_joints(store.bodies, kind, given)).reshape(shape)

    def __repr__(self) -> str:
        return f"Joints({len(self):,} joints)"
