"""Opens what earlier releases stored: the names in their pickles, and their saved worlds and snapshots.

Pickles before 0.3.0 name private modules and classes. Later ones name public classes only. Results and
indexes convert an old *state* themselves, in their `__setstate__`.

When a module of `OLD_MODULES` is gone, importing it gives an empty one whose names come from `find`. A module
that still exists and has lost such a name must say `__getattr__ = find`, and a package that has become a
plain module must say `__path__ = []`. tests/test_migration.py fails until they do.
"""

import importlib
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]

# Each package, and the modules in it that old pickles can name. Some of them still exist.
_OLD_PACKAGES = {
    "": "_boxes _overlap _warmup",
    "._broadphase": "broadphase",
    "._geometry": "decompose",
    "._index": "base bsp grid linear trees",
    "._inputs": "boxes",
    "._results": "contacts hits nearest rays",
    "._runtime": "threads",
    "._search": "broadphase bsp circles functions index neighbors overlap plans point_sets trees",
    "._startup": "warmup",
    "._viz": "animation picture",
    "._world": "base colliding column contacts decompose querying world",
    "._world.motion": "results sliding stepping",
    ".io._tables": "reader",
    ".io._tiled": "figures grids level records",
}
OLD_MODULES = {f"mini2d{package}" for package in _OLD_PACKAGES} | {
    f"mini2d{package}.{module}" for package, modules in _OLD_PACKAGES.items() for module in modules.split()
}

# The classes that `World` was once made of. A pickle of a method such as `World.step` names one.
_PARTS_OF_WORLD = "Colliding", "Querying", "Sliding", "Stepping", "WorldBase"


class _Points(NamedTuple):
    """What a `Hits` or a `Nearest` stored in place of vectors that had not been read yet."""

    points: Any
    queries: Any
    period: tuple[float, float]

    def vectors(self, result: Any) -> Any:
        indices = result.indices.reshape(-1)
        counts = result.counts if result.indices.ndim == 1 else result.indices.shape[1]
        queries, found = self.queries.repeat(counts, axis=0), indices >= 0
        steps = np.zeros((len(indices), 2))
        steps[found] = self.points[indices[found]] - queries[found]
        # Go the short way round. An open axis has an infinite period.
        period = np.array(self.period)
        steps = np.select([2 * steps > period, 2 * steps <= -period], [steps - period, steps + period], steps)
        return steps.reshape(*result.indices.shape, 2)


class _Fields(tuple):
    """Stands for any named tuple."""

    def __new__(cls, *fields: Any) -> "_Fields":
        return super().__new__(cls, fields)


# Private classes, and the plain data that stands for each. `Level.__setstate__` reads the last four.
_STAND_INS = {
    "PointSets": _Points,
    "Scene": _Points,
    "Affine": _Fields,
    "Solid": _Fields,
    "CellGrid": SimpleNamespace,
    "Figure": SimpleNamespace,
}


def find(name: str) -> Any:
    """What stands today for a name in an old module."""
    if name in _STAND_INS:
        return _STAND_INS[name]
    for home in map(importlib.import_module, ("mini2d", "mini2d.io")):
        if name in home.__all__:
            return getattr(home, name)
    if name in _PARTS_OF_WORLD:
        return find("World")
    raise AttributeError(f"mini2d has no {name!r}")


class _GoneModuleLoader:
    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = find


def gone_module(name: str) -> ModuleSpec | None:
    """What stands for an old module that Python has not found."""
    loader: Any = _GoneModuleLoader()
    return ModuleSpec(name, loader, is_package=True) if name in OLD_MODULES else None


_INDEX_VERSION = 1


def state_of(**fields: Any) -> dict[str, Any]:
    """An index's pickle: a version and the plain input, never a table, so that later releases can open it."""
    return {"version": _INDEX_VERSION, **fields}


def saved_state(state: dict[str, Any]) -> dict[str, Any]:
    """`state`, if this release can read it."""
    if state["version"] > _INDEX_VERSION:
        raise ValueError(f"this index was pickled in format {state['version']}; upgrade mini2d to open it")
    return state


Class = TypeVar("Class", bound=type)


def public(module: str = "mini2d") -> Callable[[Class], Class]:
    """Pickles and tracebacks then show the public module, which stays where it is when files move."""

    def rename(cls: Class) -> Class:
        cls.__module__ = module
        return cls

    return rename


# Saved worlds and snapshots. Each step is between two fixed formats, so it names nothing of today's code.
# Never add to these lists.
_COLUMNS_OF_VERSION_2 = """position radius half_size angle static trigger layer mask arena velocity mass
    gravity_scale restitution friction bullet one_way""".split()  # noqa: SIM905
_FLOATS_ADDED_IN_VERSION_3 = """angular_velocity inertia damping angular_damping rolling_resistance
    surface_speed torque rest""".split()  # noqa: SIM905


def take_array(arrays: Arrays, key: str, dtype: Any, shape: tuple[int | None, ...]) -> Array:
    """A native copy of an array that must have this dtype and shape. None stands for any length."""
    if key not in arrays:
        raise ValueError(f"{key} is missing")
    array, wanted = arrays[key], np.dtype(dtype)
    is_dtype = array.dtype.kind == wanted.kind and wanted.itemsize in (0, array.itemsize) and array.itemsize
    lengths = zip(shape, array.shape, strict=False)
    if not is_dtype or array.ndim != len(shape) or any(want not in (None, got) for want, got in lengths):
        raise ValueError(f"{key} is {array.dtype} in shape {array.shape}, not {wanted.name} in shape {shape}")
    return np.array(array != 0 if wanted.kind == "b" else array, dtype, order="C")


def key_of_released(name: str) -> str:
    """The key of a column that a release before 0.3.0 knew by its bare name."""
    return name if name in _COLUMNS_OF_VERSION_2 else f"own/{name}"


def migrated_arenas(arenas: Array) -> Array:
    """Arenas stored before 0.3.0, when `ANY_ARENA` was -1. The two values swap, so no two arenas merge."""
    return np.select([arenas == -1, arenas == -(2**53)], [-(2**53), -1], arenas)


def _added_body_columns(count: int) -> Arrays:
    return {name: np.zeros(count) for name in _FLOATS_ADDED_IN_VERSION_3} | {
        "force": np.zeros((count, 2)),
        "rotates": np.zeros(count, np.bool_),
        "asleep": np.zeros(count, np.bool_),
        "is_written": np.ones(count, np.bool_),
    }


def _added_character_columns(count: int) -> Arrays:
    return {name: np.zeros((count, 2)) for name in ("floor_rotation", "floor_normal", "platform_push")} | {
        "time_since_slide": np.zeros(count),
        "hit_ids": np.full((count, 4), -1, np.int64),
        "hit_shapes": np.zeros((count, 4), np.int32),
    }


def _contacts_from_impulses(impulses: Array, ends: Array, static: Array, mass: Array) -> tuple[Arrays, Array]:
    """Cached contacts, and each body's compliance. `ends` are rows, or negative for a body that is unknown.

    The old solver kept accelerations along the normal and across it, and a softness.
    """
    with np.errstate(all="ignore"):  # damaged numbers are refused later
        inverse_masses = np.append(np.where(static, 0.0, 1 / mass), 0.0)[np.maximum(ends, -1)]
        total = inverse_masses.sum(axis=1, keepdims=True)
        forces = np.where(total > 0, impulses[:, :2] / total, 0.0)
        compliance = np.zeros(len(mass))
        pair, end = (inverse_masses > 0).nonzero()
        np.maximum.at(compliance, ends[pair, end], impulses[pair, 2])
    contacts = {
        **dict.fromkeys(["nx", "ny", "rolling_torque"], np.zeros(len(ends))),
        **dict.fromkeys(["is_touching", "is_solid"], np.ones(len(ends), np.bool_)),
        "normal_forces": np.insert(forces[:, :1], 1, 0.0, axis=1),
        "tangent_force": forces[:, 1],
        "features": np.full(len(ends), 0xFFFFFFFF, np.uint32),
    }
    return contacts, compliance


def upgraded_world(arrays: Arrays, version: int) -> Arrays:
    """The arrays of a saved world, in today's format. They are yet to be checked."""
    for step in (_world_from_version_1, _world_from_version_2)[version - 1 :]:
        arrays = step(arrays)
    return arrays


def _world_from_version_1(arrays: Arrays) -> Arrays:
    """Every body had one shape, and the shapes that pressed on each other were named by id."""
    unmade = {  # each was written only once a step or a slide had made it
        **dict.fromkeys(["motion/loaded", "motion/riders"], np.empty((0, 2), np.int64)),
        **dict.fromkeys(["motion/dt", "motion/spare"], np.zeros(())),
        "motion/loads": np.empty((0, 2)),
        "motion/stances": np.empty((0, 4)),
    }
    arrays = unmade | arrays
    ids = take_array(arrays, "body/id", np.int64, (None,))
    riders = take_array(arrays, "motion/riders", np.int64, (None, 2))
    loaded = take_array(arrays, "motion/loaded", np.int64, (None, 2))
    loads = take_array(arrays, "motion/loads", np.float64, (len(loaded), 2))
    is_alive = np.isin(loaded, ids).all(axis=1)
    return arrays | {
        "body/shapes": np.ones(len(ids), np.int64),
        "seams": np.zeros(len(take_array(arrays, "vertices", np.float64, (None, 2))), np.bool_),
        "motion/pressed": ids.searchsorted(loaded[is_alive]).astype(np.int64),
        "motion/impulses": np.insert(loads[is_alive], 2, 0.0, axis=1),
        "motion/checksums": np.zeros(len(ids), np.uint64),
        "motion/clearances": np.zeros(len(riders), np.uint64),
    }


def _world_from_version_2(arrays: Arrays) -> Arrays:
    """Nothing rotated, slept or was jointed."""
    ids = take_array(arrays, "body/id", np.int64, (None,))
    count, last_dt = len(ids), take_array(arrays, "motion/dt", np.float64, ())
    gravity = take_array(arrays, "gravity", np.float64, (2,)) if last_dt else np.zeros(2)

    # Characters were listed by id, some of them removed, and knew only their floors.
    riders = take_array(arrays, "motion/riders", np.int64, (None, 2))
    is_alive = np.isin(riders[:, 0], ids)
    characters = _added_character_columns(is_alive.sum()) | {
        "floor": riders[is_alive, 1],
        "stance": take_array(arrays, "motion/stances", np.float64, (len(riders), 4))[is_alive],
        "clear_of": take_array(arrays, "motion/clearances", np.uint64, (len(riders),))[is_alive],
    }

    shapes = take_array(arrays, "motion/pressed", np.int64, (None, 2))
    ends = take_array(arrays, "body/shapes", np.int64, (count,)).cumsum().searchsorted(shapes, "right")
    if ((shapes < 0) | (ends >= count)).any():
        raise ValueError("motion/pressed must name rows of body/outline")
    contacts, compliance = _contacts_from_impulses(
        take_array(arrays, "motion/impulses", np.float64, (len(shapes), 3)),
        ends,
        take_array(arrays, "body/static", np.bool_, (count,)),
        take_array(arrays, "body/mass", np.float64, (count,)),
    )
    return arrays | {
        **{f"body/{name}": values for name, values in _added_body_columns(count).items()},
        **{f"character/{name}": values for name, values in characters.items()},
        **{f"contact/{name}": values for name, values in contacts.items()},
        "body/arena": migrated_arenas(take_array(arrays, "body/arena", np.int64, (count,))),
        "body/checksum": take_array(arrays, "motion/checksums", np.uint64, (count,)),
        "body/compliance": compliance,
        "body/is_character": np.isin(ids, riders[:, 0]),
        "contact/key": (shapes[:, 0] << 32 | shapes[:, 1]).astype(np.uint64),
        "clock/last_dt": last_dt,
        "clock/spare_time": take_array(arrays, "motion/spare", np.float64, ()),
        "clock/last_gravity_x": np.array(gravity[0]),
        "clock/last_gravity_y": np.array(gravity[1]),
        "joint/id": np.empty(0, np.int64),
        "next_joint_id": np.array(0, np.int64),
        "sleep": np.array(True),
    }


def upgraded_snapshot(state: dict[str, Any]) -> dict[str, Any]:
    """The state of a snapshot of some bodies, in today's format."""
    return _snapshot_from_release(state) if state["format"] < 3 else state


def _snapshot_from_release(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 went with saved worlds of version 2, and changes as they do."""
    ids, angle = state["ids"].reshape(-1), state["columns"]["angle"]

    def ids_of(links: Array) -> Array:
        """A link was a place in `ids`, or else -2 less an id."""
        return np.where(links >= 0, ids.take(links, mode="clip"), -2 - links)

    # A user's column by the name of a hidden one took its place, and is told by its type.
    hidden = {
        "rotation": np.stack([np.cos(angle), np.sin(angle)], axis=1),
        "floor": np.full(len(ids), -1, np.int64),
        "stance": np.zeros((len(ids), 4)),
        **dict.fromkeys(["clear_of", "checksum"], np.zeros(len(ids), np.uint64)),
    }
    hidden["rotation"][np.abs(hidden["rotation"]) < 1e-15] = 0
    columns = hidden | _added_body_columns(len(ids)) | _added_character_columns(len(ids))
    for name, values in state["columns"].items():
        usual = hidden.get(name)
        is_hidden = usual is not None and (values.dtype, values.shape) == (usual.dtype, usual.shape)
        columns[name if is_hidden else key_of_released(name)] = values
    columns["arena"], columns["floor"] = migrated_arenas(columns["arena"]), ids_of(columns["floor"])
    columns["is_character"] = (columns["floor"] != -1) | (columns["clear_of"] != 0)
    contacts, columns["compliance"] = _contacts_from_impulses(
        state["impulses"], state["pressed"], columns["static"], columns["mass"]
    )
    return state | {
        "columns": columns,
        "touching": np.hstack([ids_of(state["touching"]), state["layers"]]),
        "contacts": contacts | {"key": np.zeros(len(state["pressed"]), np.uint64)},
        "contact_ends": ids_of(state["pressed"]),
        "joints": {"id": np.empty(0, np.int64)},
        "surroundings": None,
        "clock": state["clock"] and dict(zip(("last_dt", "spare_time"), state["clock"], strict=True)),
    }
