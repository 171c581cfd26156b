"""Brings the saved worlds, snapshots and columns of earlier releases into today's formats."""

from typing import Any

import numpy as np

from mini2d._collision.bodies import CACHED_CONTACT, JOINT, NO_FEATURES, Bodies
from mini2d._collision.columns import BODY_STATE, CHARACTER_STATE, HIDDEN, OPTIONS, OWN, rotations
from mini2d._collision.store import keys_of
from mini2d._inputs.arrays import refuse
from mini2d._runtime.types import Array, Floats, Ints, Records
from mini2d._search.arenas import migrated_arenas
from mini2d._world.archive import Arrays, fields_of, take_array

# Up to 0.2, these were all the built-in columns, and the hidden ones that a snapshot held. Never add to them.
_BUILT_IN = """position radius half_size angle static trigger layer mask arena velocity mass gravity_scale
    restitution friction bullet one_way""".split()  # noqa: SIM905
_HIDDEN = "rotation", "floor", "stance", "clear_of", "checksum"

# Version 1 wrote each of these only once a step or a slide had made it.
_UNMADE = {
    "motion/loaded": np.empty((0, 2), np.int64),
    "motion/loads": np.empty((0, 2)),
    "motion/dt": np.zeros(()),
    "motion/spare": np.zeros(()),
    "motion/riders": np.empty((0, 2), np.int64),
    "motion/stances": np.empty((0, 4)),
}


def key_of_released(name: str) -> str:
    """The key of a column that an earlier release knew by its bare name."""
    return name if name in _BUILT_IN else OWN + name


def _defaults(name: str, count: int) -> Array:
    layout, default = Bodies.layouts[name], OPTIONS[name].default if name in OPTIONS else HIDDEN[name]
    return np.full((count, *layout.row), default, layout.dtype)


def _contacts(impulses: Floats, ends: Ints, static: Array, mass: Floats) -> tuple[Records, Floats]:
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
    contacts = np.zeros(len(ends), CACHED_CONTACT)
    contacts["normal_forces"][:, 0], contacts["tangent_force"] = forces.T
    contacts["features"], contacts["is_touching"], contacts["is_solid"] = NO_FEATURES, True, True
    return contacts, compliance


def world_from_version_1(arrays: Arrays) -> Arrays:
    """Every body had one shape, and the shapes that pressed on each other were named by id."""
    arrays = _UNMADE | arrays
    ids = take_array(arrays, "body/id", np.int64, (None,))
    loaded = take_array(arrays, "motion/loaded", np.int64, (None, 2))
    loads = take_array(arrays, "motion/loads", np.float64, (len(loaded), 2))
    is_alive = np.isin(loaded, ids).all(axis=1)
    return arrays | {
        "body/shapes": np.ones(len(ids), np.int64),
        "seams": np.zeros(len(take_array(arrays, "vertices", np.float64, (None, 2))), np.bool_),
        "motion/pressed": ids.searchsorted(loaded[is_alive]).astype(np.int64),
        "motion/impulses": np.insert(loads[is_alive], 2, 0.0, axis=1),
        "motion/checksums": np.zeros(len(ids), np.uint64),
        "motion/clearances": np.zeros(
            len(take_array(arrays, "motion/riders", np.int64, (None, 2))), np.uint64
        ),
    }


def world_from_version_2(arrays: Arrays) -> Arrays:
    """Nothing rotated, slept or was jointed, and `ANY_ARENA` was -1."""
    ids = take_array(arrays, "body/id", np.int64, (None,))
    count, last_dt = len(ids), take_array(arrays, "motion/dt", np.float64, ())
    gravity = take_array(arrays, "gravity", np.float64, (2,)) if last_dt else np.zeros(2)
    added = [name for name in (*OPTIONS, *BODY_STATE) if name not in (*_BUILT_IN, "rotation")]
    new = {f"body/{name}": _defaults(name, count) for name in added} | {
        "body/arena": migrated_arenas(take_array(arrays, "body/arena", np.int64, (count,))),
        "body/checksum": take_array(arrays, "motion/checksums", np.uint64, (count,)),
        "sleep": np.array(True),
        "clock/last_dt": last_dt,
        "clock/spare_time": take_array(arrays, "motion/spare", np.float64, ()),
        "clock/last_gravity_x": np.array(gravity[0]),
        "clock/last_gravity_y": np.array(gravity[1]),
        "next_joint_id": np.array(0, np.int64),
        **fields_of(np.zeros(0, JOINT), "joint/"),
    }

    # Characters were listed by id, some of them removed, and knew only their floors.
    riders = take_array(arrays, "motion/riders", np.int64, (None, 2))
    is_alive = np.isin(riders[:, 0], ids)
    new["body/is_character"] = np.isin(ids, riders[:, 0])
    new |= {f"character/{name}": _defaults(name, is_alive.sum()) for name in CHARACTER_STATE} | {
        "character/floor": riders[is_alive, 1],
        "character/stance": take_array(arrays, "motion/stances", np.float64, (len(riders), 4))[is_alive],
        "character/clear_of": take_array(arrays, "motion/clearances", np.uint64, (len(riders),))[is_alive],
    }

    shapes = take_array(arrays, "motion/pressed", np.int64, (None, 2))
    stops = take_array(arrays, "body/shapes", np.int64, (count,)).cumsum()
    ends = stops.searchsorted(shapes, "right")
    refuse((shapes < 0) | (ends >= count), shapes, "motion/pressed", "it must name rows of body/outline")
    contacts, new["body/compliance"] = _contacts(
        take_array(arrays, "motion/impulses", np.float64, (len(shapes), 3)),
        ends,
        take_array(arrays, "body/static", np.bool_, (count,)),
        take_array(arrays, "body/mass", np.float64, (count,)),
    )
    contacts["key"] = keys_of(shapes)
    return arrays | new | fields_of(contacts, "contact/")


def snapshot_from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """The same changes as `world_from_version_2` makes."""
    count = state["ids"].size
    columns = {name: _defaults(name, count) for name in (*OPTIONS, *BODY_STATE, *CHARACTER_STATE)}
    columns["rotation"] = rotations(state["columns"]["angle"])
    for name, values in state["columns"].items():
        # A user's column by the name of a hidden one took its place.
        is_hidden = name in _HIDDEN and (values.dtype, values.shape) == (
            columns[name].dtype,
            columns[name].shape,
        )
        columns[name if is_hidden else key_of_released(name)] = values
    columns["arena"] = migrated_arenas(columns["arena"])
    columns["is_character"] = (columns["floor"] != -1) | (columns["clear_of"] != 0)
    contacts, columns["compliance"] = _contacts(
        state["impulses"], state["pressed"], columns["static"], columns["mass"]
    )
    return {
        **{name: state[name] for name in ("ids", "digests", "touching", "layers", "pieces")},
        "columns": columns,
        "contacts": fields_of(contacts),
        "contact_ends": state["pressed"],
        "joints": fields_of(np.zeros(0, JOINT)),
        "surroundings": None,
        "clock": state["clock"] and dict(zip(("last_dt", "spare_time"), state["clock"], strict=True)),
    }
