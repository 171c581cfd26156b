"""The columns that every body has: their defaults, and the checks on what is written to them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mini2d._arrays import (
    ALL,
    MAX_COORDINATE,
    Flags,
    Floats,
    Ints,
    as_bits,
    as_integers,
    check_reals,
    real_array,
)

Array = NDArray[Any]
Check = Callable[[Any, str], Array]

_INT = np.dtype(np.int64)


class Option(NamedTuple):
    """A column that users may write. `default` has the dtype and the shape of one row."""

    default: Array
    check: Check


def refuse(bad: Flags, values: Array, name: str, mend: str) -> None:
    """Raise for the first of `values` that is `bad`."""
    if bad.any():
        place = tuple(np.argwhere(bad)[0])
        raise ValueError(f"{name}{f' row {place[0]}' if place else ''} is {values[place]}; {mend}")


def as_whole(value: Any, name: str) -> Ints:
    if type(value) is np.ndarray and value.dtype is _INT:
        return value if value.flags.carray else value.copy()
    if type(value) is int and abs(value) < 2**63:
        return np.array(value, np.int64)
    if type(value) is np.ndarray and value.dtype == np.float64 and (np.abs(value) <= 2.0**53).all():
        whole = value.astype(np.int64, order="C")  # what `np.round` gives, without a loop in Python
        if (whole == value).all():
            return whole
    return as_integers(value, name)


def as_ids(value: Any, name: str) -> Ints:
    try:
        return as_whole(value, name)
    except TypeError:
        if np.asarray(value).dtype.kind != "b":
            raise
    raise TypeError(f"{name} holds True or False; give ids, such as world.ids[flags] or ids[flags]")


def as_layers(value: Any, name: str) -> Array:
    return np.array(value, np.uint64) if type(value) is int and 0 <= value <= ALL else as_bits(value, name)


def as_floats(value: Any, name: str, minimum: float = -MAX_COORDINATE) -> Floats:
    if type(value) in (float, int) and minimum <= value <= MAX_COORDINATE:
        return np.array(value, np.float64)
    return check_reals(real_array(value, name), name, minimum)


def _as_mass(value: Any, name: str) -> Floats:
    mass = check_reals(real_array(value, name), name, 0, allow_inf=True)
    refuse(
        mass < 1 / MAX_COORDINATE, mass, name, "give a positive mass, or inf for a body that is never pushed"
    )
    return mass


def as_flags(value: Any, name: str) -> Flags:
    if type(value) is bool or (type(value) is np.ndarray and value.dtype.kind == "b"):
        return np.asarray(value)
    numbers = real_array(value, name)
    refuse((numbers != 0) & (numbers != 1), numbers, name, "give True or False")
    return np.asarray(numbers != 0)


def _as_side(value: Any, name: str) -> Floats:
    """As a number, True would be the side (1, 1)."""
    side = as_floats(value, name)
    if side.any() and np.asarray(value).dtype.kind == "b":
        raise TypeError(f"{name} holds True; give the normal of the solid side, such as (0, 1)")
    return side


_as_sizes = partial(as_floats, minimum=0.0)

OPTIONS = {
    "position": Option(np.zeros(2), as_floats),
    "radius": Option(np.array(0.0), _as_sizes),
    "half_size": Option(np.zeros(2), _as_sizes),
    "angle": Option(np.array(0.0), as_floats),
    "static": Option(np.array(False), as_flags),
    "trigger": Option(np.array(False), as_flags),
    "layer": Option(np.array(1, np.uint64), as_layers),
    "mask": Option(np.array(ALL, np.uint64), as_layers),
    "arena": Option(np.array(0, np.int64), as_whole),
    "velocity": Option(np.zeros(2), as_floats),
    "mass": Option(np.array(1.0), _as_mass),
    "gravity_scale": Option(np.array(1.0), as_floats),
    "restitution": Option(np.array(0.0), _as_sizes),
    "friction": Option(np.array(0.0), _as_sizes),
    "bullet": Option(np.array(False), as_flags),
    "one_way": Option(np.zeros(2), _as_side),
}

# Columns that only the world writes. Their names start with an underscore, which users' columns cannot.
HIDDEN = {
    "_id": np.array(-1, np.int64),
    "_alive": np.array(True),
    "_kind": np.array(0, np.uint8),
    "_rotation": np.array([1.0, 0.0]),  # the cosine and the sine of `angle`
    "_outline": np.zeros(2, np.int64),  # a polygon's first vertex in the pool, and how many it has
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
