"""The columns of bodies, with their defaults and checks, and the table that bodies and joints both are."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import NO_EDGE, Bodies, place_of_id, row_of_id
from mini2d._inputs.arrays import as_flags, as_floats, as_ids, as_layers, as_whole, as_xy, real_array, refuse
from mini2d._runtime.kernels import bare_kernel
from mini2d._runtime.limits import ALL, MAX_COORDINATE
from mini2d._runtime.types import Array, Floats, Ints

Check = Callable[[Any, str], Array]


def _refuse_writing(value: Any, name: str) -> Array:
    raise TypeError(f"{name} is worked out by the world, and can only be read")


class Option(NamedTuple):
    """A column that users see. `default` has the dtype and the shape of one row."""

    default: Array
    check: Check

    @staticmethod
    def read_only(default: Any) -> "Option":
        return Option(np.array(default), _refuse_writing)


@bare_kernel
def find_rows(bodies: Bodies, of_joints: bool, ids: Ints, rows: Ints) -> int:
    """Fill in the row of each id, or -1. Returns the first place that has -1, or else -1."""
    # Until a body is removed, each id is its own row.
    are_rows, count = not of_joints and bodies.population == bodies.next_id, uint64(bodies.next_id)
    for place in range(len(ids) if are_rows else 0):
        rows[place] = ids[place]
        are_rows &= uint64(ids[place]) < count

    joint_ids, missing, near = bodies.joints["id"], -1, int64(0)
    for place in range(0 if are_rows else len(ids)):
        if of_joints:
            row = rows[place] = place_of_id(joint_ids, bodies.joint_count, ids[place], near)
        else:
            row = rows[place] = row_of_id(bodies, ids[place], near)
        near = row if row >= 0 else near
        if row < 0 and missing < 0:
            missing = place
    return missing


class ColumnTable(ABC):
    """Bodies or joints: rows that are named by ids, with columns that are named by keys."""

    bodies: Bodies
    options: dict[str, Option]  # by key
    holds_joints: bool

    @property
    @abstractmethod
    def living_rows(self) -> Ints: ...

    @abstractmethod
    def read(self, key: str, rows: Ints) -> Array:
        """A copy of the values of flat `rows`."""

    @abstractmethod
    def write(self, key: str, rows: Ints, values: Array) -> None:
        """Store checked values, one for each of flat `rows`."""

    @property
    def owner(self) -> str:
        """How users reach the table, for messages."""
        return "world.joints" if self.holds_joints else "world"

    def find(self, ids: Any) -> Ints:
        """The rows of `ids`, in their shape, with -1 for those that are not alive."""
        wanted = as_ids(ids, "ids")
        rows = np.empty(wanted.shape, np.int64)
        find_rows(self.bodies, self.holds_joints, wanted.ravel(), rows.ravel())
        return rows

    def rows_of(self, ids: Any, name: str = "ids") -> Ints:
        """`find` for ids that must be alive."""
        bodies, wanted = self.bodies, as_ids(ids, name)
        rows = np.empty(wanted.shape, np.int64)
        missing = find_rows(bodies, self.holds_joints, wanted.ravel(), rows.ravel())
        if missing < 0:
            return rows
        noun, next_id = ("a joint", bodies.next_joint_id) if self.holds_joints else ("an id", bodies.next_id)
        unknown = wanted.flat[missing]
        fate = "was removed" if 0 <= unknown < next_id else f"is not {noun} of this world"
        place = f" row {np.unravel_index(missing, wanted.shape)[0]}" if wanted.ndim else ""
        raise KeyError(f"{name}{place} is {unknown}, which {fate}; keep those where {self.owner}.has({name})")


def _positive(least: float, advice: str) -> Check:
    """A check for numbers from `least` up to infinity."""

    def check(value: Any, name: str) -> Floats:
        numbers = as_floats(value, name, 0.0, allow_inf=True)
        refuse(numbers < least, numbers, name, f"give a positive {advice}")
        return numbers

    return check


_as_mass = _positive(1 / MAX_COORDINATE, "mass, or inf for a body that is never pushed")
_as_inertia = _positive(1e-300, "inertia, or inf for a body that nothing turns")
as_sizes = partial(as_floats, minimum=0.0)


def _as_side(value: Any, name: str) -> Floats:
    """As a number, True would be the side (1, 1)."""
    side = as_xy(value, name)
    if side.any() and np.asarray(value).dtype.kind == "b":
        raise TypeError(f"{name} holds True; give the normal of the solid side, such as (0, 1)")
    return side


# Each is saved by name, so a new one changes the format. See "Recipes" in docs/development.md.
# The first three give the shape, and must stay first.
OPTIONS = {
    "position": Option(np.zeros(2), as_xy),
    "radius": Option(np.array(0.0), as_sizes),
    "half_size": Option(np.zeros(2), partial(as_xy, minimum=0.0)),
    "angle": Option(np.array(0.0), as_floats),
    "static": Option(np.array(False), as_flags),
    "trigger": Option(np.array(False), as_flags),
    "layer": Option(np.array(1, np.uint64), as_layers),
    "mask": Option(np.array(ALL, np.uint64), as_layers),
    "arena": Option(np.array(0, np.int64), as_whole),
    "velocity": Option(np.zeros(2), as_xy),
    "mass": Option(np.array(1.0), _as_mass),
    "gravity_scale": Option(np.array(1.0), as_floats),
    "restitution": Option(np.array(0.0), as_sizes),
    "friction": Option(np.array(0.0), as_sizes),
    "bullet": Option(np.array(False), as_flags),
    "one_way": Option(np.zeros(2), _as_side),
    "rotates": Option(np.array(False), as_flags),
    "angular_velocity": Option(np.array(0.0), as_floats),
    "inertia": Option(np.array(0.0), _as_inertia),
    "damping": Option(np.array(0.0), as_sizes),
    "angular_damping": Option(np.array(0.0), as_sizes),
    "rolling_resistance": Option(np.array(0.0), as_sizes),
    "surface_speed": Option(np.array(0.0), as_floats),
}

# An option of `add_*` that is no column. It sets the mass.
DENSITY = Option(np.array(1.0), _positive(math.ulp(0.0), "mass for each unit of area"))

# The columns that users see and the world works out. Of `inertia`, only what was written is stored.
DERIVED = {"center_of_mass": Option.read_only((0.0, 0.0)), "awake": Option.read_only(False)}

# The key of a user's column is its name after this, so that it meets no built-in one, today's or later.
OWN = "own/"

# What a character remembers of its last slide, and the defaults. Other bodies keep those.
CHARACTER_STATE = {
    "floor": -1,
    "stance": 0.0,
    "clear_of": 0,
    "floor_rotation": 0.0,
    "floor_normal": 0.0,
    "time_since_slide": 0.0,
    "platform_push": 0.0,
    "hit_ids": -1,
    "hit_shapes": 0,
}

# The rest of a body's state that users do not see.
BODY_STATE = {
    "rotation": (1.0, 0.0),
    "is_character": False,
    "checksum": 0,
    "force": 0.0,
    "torque": 0.0,
    "asleep": False,
    "is_written": True,
    "rest": 0.0,
    "compliance": 0.0,
}

# All the columns that only the world writes. Those named here tie a body into the store.
HIDDEN = {
    "id": -1,
    "alive": False,
    "kind": 0,
    "shapes": 0,
    "first_edge": NO_EDGE,
    "is_measured": False,
    **BODY_STATE,
    **CHARACTER_STATE,
}


def _as_users_whole(value: Any, name: str) -> Ints:
    try:
        return as_whole(value, name)
    except TypeError as error:
        raise TypeError(f"{error}, or add the column with a float default") from None


def user_option(name: str, default: Any) -> Option:
    """A column of flags, integers or floats, as `default` is."""
    if not isinstance(name, str):
        raise TypeError(f"name is {name!r}; give a string")
    if not name or name.startswith("_") or not name.isprintable():
        raise ValueError(f"name is {name!r}; give a printable name that does not start with an underscore")
    real_array(default, "default")
    checks: dict[str, Check] = {"b": as_flags, "i": _as_users_whole, "u": _as_users_whole}
    check = checks.get(np.asarray(default).dtype.kind, as_floats)
    row = check(default, "default").copy()
    if row.ndim > 1 or row.size == 0:
        raise ValueError(f"default has shape {row.shape}; give one number, or one row of numbers")
    return Option(row, check)


def rotations(angle: Floats) -> Floats:
    """The cosine and the sine of each angle. Quarter turns come out exact, so boxes stay flush."""
    rotation = np.empty((*angle.shape, 2))
    rotation[..., 0], rotation[..., 1] = np.cos(angle), np.sin(angle)
    rotation[np.abs(rotation) < 1e-15] = 0
    return rotation
