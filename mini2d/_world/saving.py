"""A world as a dictionary of arrays, for pickles and `.npz` files. docs/saved-worlds.md has the format.

Nothing that a file claims is trusted.
"""

import math
import os
import sys
import zipfile
from typing import Any

import numpy as np

from mini2d._collision.bodies import CACHED_CONTACT, JOINT, MOUSE, NO_BODY
from mini2d._collision.columns import BODY_STATE, CHARACTER_STATE, OPTIONS, user_option
from mini2d._collision.joint_table import JOINT_OPTIONS, check_for_kinds
from mini2d._collision.store import CLOCK, Store, shapes_in
from mini2d._geometry.outlines import MAX_VERTICES, next_corners, spanned
from mini2d._geometry.shapes import BOX, POLYGON
from mini2d._inputs.arrays import as_cell_size, check_reals, refuse
from mini2d._migration import Arrays, key_of_released, take_array, upgraded_world
from mini2d._runtime.files import AnyPath
from mini2d._runtime.types import Array, Floats, Ints, Records

FORMAT = "mini2d.World"
VERSION = 3  # of saved worlds and of snapshots

# A saved world is not compressed. One that was packed again may grow this much, or to this size.
_MOST_GROWTH = 200
_ALWAYS_READ = 1 << 26
_ENTRY_MARK = b"PK\x01\x02"  # starts each entry of a zip's directory

_BODY_COLUMNS = "id", "kind", *OPTIONS, *BODY_STATE
_NOT_NEGATIVE = {
    *("body/inertia", "body/compliance", "character/time_since_slide", "character/hit_shapes"),
    *("clock/last_dt", "clock/spare_time", "contact/normal_forces"),
}


def read_arrays(path: AnyPath) -> Arrays:
    """The arrays of a file. Anything wrong with its contents raises `ValueError`."""
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise ValueError("it is not an .npz archive")
        try:
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                # The directory has no checksum, and one wrong length there hides the entries that follow.
                if any(_ENTRY_MARK in member.extra + member.comment for member in members):
                    raise ValueError("an entry of its directory runs into the next")
                allowed = max(_ALWAYS_READ, _MOST_GROWTH * os.fstat(file.fileno()).st_size)
                if sum(member.file_size for member in members) > allowed:
                    raise ValueError(f"it would unpack to more than {allowed:,} bytes")
                return {member.filename.removesuffix(".npy"): _read(archive, member) for member in members}
        except MemoryError:
            raise
        except Exception as error:  # zipfile, its decompressors and numpy's parser each have their own
            raise ValueError(f"it is truncated or damaged ({error})") from None


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with archive.open(member) as stream:
        is_old = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0
        shape, _, dtype = read_header(stream)
        if dtype.kind not in "biufU" or dtype.itemsize == 0:
            raise ValueError(f"{member.filename} holds {dtype}, not numbers or text")
        if stream.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise ValueError(f"{member.filename} is not as long as its header says")
        stream.seek(0)
        array = np.lib.format.read_array(stream, allow_pickle=False)
    if dtype.kind == "U" and (np.frombuffer(array.tobytes(), dtype.str[0] + "u4") > sys.maxunicode).any():
        raise ValueError(f"{member.filename} holds text that is not Unicode")
    return array


def fields_of(records: Records, prefix: str = "") -> Arrays:
    """Records as a plain array for each field, so that nothing stored depends on their layout."""
    return {prefix + name: records[name].copy() for name in records.dtype.names or ()}


def take_records(arrays: Arrays, dtype: np.dtype[Any], count: int, prefix: str = "") -> Records:
    """The reverse of `fields_of`."""
    records = np.zeros(count, dtype)
    for name in (dtype.names or ()) if count else ():
        field = records[name]
        field[...] = take_array(arrays, prefix + name, field.dtype, field.shape)
    return records


def to_arrays(store: Store, gravity: Floats) -> Arrays:
    store = store.compacted()
    bodies, characters = store.bodies, store["is_character"]
    return {
        "format": np.array(FORMAT),
        "version": np.array(VERSION, np.int64),
        "gravity": gravity,
        "sleep": np.array(bodies.may_sleep),
        "cell_size": np.array(store.cell_size or 0.0),
        "next_id": np.array(bodies.next_id, np.int64),
        "next_joint_id": np.array(bodies.next_joint_id, np.int64),
        "vertices": bodies.vertices[: bodies.vertex_count],
        "seams": bodies.is_internal_edge[: bodies.vertex_count],
        "touching": bodies.touching,
        "body/outline": bodies.outline[: bodies.shape_count],
        "body/shapes": store["shapes"][:, 1].copy(),
        **{f"body/{name}": store[name] for name in _BODY_COLUMNS},
        "columns": np.array(store.own_names, np.str_),
        **{f"default/{index}": store.options[key].default for index, key in enumerate(store.own_keys)},
        **{f"column/{index}": store[key] for index, key in enumerate(store.own_keys)},
        **{f"character/{name}": store[name][characters] for name in CHARACTER_STATE},
        **{f"clock/{name}": np.array(getattr(bodies, name)) for name in CLOCK},
        **fields_of(store.cached, "contact/"),
        **fields_of(store.joints.records, "joint/"),
    }


def from_arrays(arrays: Arrays) -> tuple[Store, Floats]:
    """A store and its gravity, with all that kernels rely on checked. No array may be missing."""
    if "format" not in arrays or arrays["format"].shape != () or arrays["format"].item() != FORMAT:
        raise ValueError("it is an archive of other arrays, which World.save did not write")
    version = take_array(arrays, "version", np.int64, ()).item()
    check_version(version, "its")
    arrays = upgraded_world(arrays, version)
    store = Store(as_cell_size(take_array(arrays, "cell_size", np.float64, ()).item() or None) or None)
    _add_own_columns(store, arrays)
    _fill_bodies(store, arrays)
    _check_shapes(store)
    _fill_motion(store, arrays)
    _fill_contacts(store, arrays)
    _fill_joints(store, arrays)
    return store, take_array(arrays, "gravity", np.float64, (2,))


def check_version(version: int, whose: str) -> None:
    if not 1 <= version <= VERSION:
        mend = "a newer mini2d wrote it, so upgrade" if version > VERSION else "it is damaged"
        raise ValueError(f"{whose} format version is {version}, and this mini2d reads 1 to {VERSION}; {mend}")


def _add_own_columns(store: Store, arrays: Arrays) -> None:
    """A name may have been built in since the column was added, but cannot be one that always was."""
    for index, name in enumerate(take_array(arrays, "columns", np.str_, (None,)).tolist()):
        key = f"default/{index}"
        if key not in arrays or arrays[key].dtype.kind not in "bif":
            raise ValueError(f"{key} is missing or holds no numbers")
        if key_of_released(name) in store.options:
            raise ValueError(f"columns holds {name!r}, which is a column already")
        store.add_column(name, user_option(name, arrays[key]))


def _checked_state(values: Array, key: str) -> Array:
    """Refuse numbers that the world itself would never have written."""
    if values.dtype.kind == "f":
        is_bad = np.isnan(values) if key == "body/inertia" else ~np.isfinite(values)
        refuse(is_bad, values, key, "it must be finite")
    if key in _NOT_NEGATIVE:
        refuse(values < 0, values, key, "it must not be negative")
    return values


def _check_ids(ids: Ints, next_id: int, key: str, next_key: str) -> None:
    ids = np.concatenate([[-1], ids, [next_id]])
    if (ids[1:] <= ids[:-1]).any() or next_id > 2**62:
        raise ValueError(f"{key} must rise, from 0 or more to less than {next_key}")


def _fill_bodies(store: Store, arrays: Arrays) -> None:
    bodies, count = store.bodies, len(take_array(arrays, "body/id", np.int64, (None,)))
    outlines = take_array(arrays, "body/outline", np.int64, (None, 2))
    vertices = take_array(arrays, "vertices", np.float64, (None, 2))
    sizes = take_array(arrays, "body/shapes", np.int64, (count,))
    if ((sizes < 1) | (sizes > len(outlines))).any() or sizes.sum() != len(outlines):
        raise ValueError("body/shapes must give each body at least one row of body/outline, and use them all")
    store.reserve(count, len(outlines), len(vertices))

    keys = {name: f"body/{name}" for name in _BODY_COLUMNS}
    keys |= {name: f"column/{index}" for index, name in enumerate(store.own_keys)}
    for name, key in keys.items():
        column = getattr(bodies, name)[:count]
        column[...] = take_array(arrays, key, column.dtype, column.shape)
        if name in store.options and name != "inertia":  # which is stored as 0 until it is written
            store.options[name].check(column, key)
        else:
            _checked_state(column, key)

    bodies.shapes[:count, 1] = sizes
    bodies.outline[: len(outlines)] = outlines
    bodies.vertices[: len(vertices)] = vertices
    bodies.is_internal_edge[: len(vertices)] = take_array(arrays, "seams", np.bool_, (len(vertices),))
    store.adopt(count, len(outlines), len(vertices))
    bodies.next_id = take_array(arrays, "next_id", np.int64, ()).item()
    _check_ids(store["id"], bodies.next_id, "body/id", "next_id")


def _fill_motion(store: Store, arrays: Arrays) -> None:
    store.bodies.may_sleep = take_array(arrays, "sleep", np.bool_, ()).item()
    for name in CLOCK:
        key = f"clock/{name}"
        setattr(store.bodies, name, _checked_state(take_array(arrays, key, np.float64, ()), key).item())
    characters = store["is_character"].nonzero()[0]
    for name in CHARACTER_STATE:
        key, column = f"character/{name}", store[name]
        values = take_array(arrays, key, column.dtype, (len(characters), *column.shape[1:]))
        column[characters] = _checked_state(values, key)


def _fill_contacts(store: Store, arrays: Arrays) -> None:
    touching = take_array(arrays, "touching", np.int64, (None, 4))
    if not _are_sorted_pairs(touching, store.bodies.next_id):
        raise ValueError("touching must hold sorted pairs of ids, each once")
    store.set_touching(touching)

    count = len(take_array(arrays, "contact/key", np.uint64, (None,)))
    contacts = take_records(arrays, CACHED_CONTACT, count, "contact/")
    for key, values in fields_of(contacts, "contact/").items():
        _checked_state(values, key)
    shapes = shapes_in(contacts)
    if not _are_sorted_pairs(shapes, store.bodies.shape_count):
        raise ValueError("contact/key must name sorted pairs of rows of body/outline, each once")
    store.set_cached(contacts, shapes)


def _fill_joints(store: Store, arrays: Arrays) -> None:
    joints = take_records(arrays, JOINT, len(take_array(arrays, "joint/id", np.int64, (None,))), "joint/")
    next_id = take_array(arrays, "next_joint_id", np.int64, ()).item()
    _check_ids(joints["id"], next_id, "joint/id", "next_joint_id")
    kinds, a, b, count = joints["kind"], joints["a"], joints["b"], store.bodies.count
    refuse(kinds > MOUSE, kinds, "joint/kind", f"it must be from 0 to {MOUSE}")
    refuse((b < 0) | (b >= count), b, "joint/b", "it must be the row of a body")
    is_stray = np.where(kinds == MOUSE, a != NO_BODY, (a < 0) | (a >= count) | (a == b))
    refuse(is_stray, a, "joint/a", "it must be the row of another body, or -1 for a mouse joint")
    for name, values in fields_of(joints).items():
        if name in JOINT_OPTIONS:
            check_for_kinds(name, JOINT_OPTIONS[name].check(values, f"joint/{name}"), kinds)
        else:
            _checked_state(values, f"joint/{name}")
    _check_unit(joints["axis"], "joint/axis")
    store.joints.adopt(joints, next_id)


def _check_unit(vectors: Floats, key: str) -> None:
    refuse(np.abs(np.hypot(*vectors.T) - 1) > 1e-9, vectors, key, "it must have length 1")


def _are_sorted_pairs(pairs: Ints, stop: int) -> bool:
    a, b = pairs[:, 0], pairs[:, 1]
    is_rising = (a[1:] > a[:-1]) | ((a[1:] == a[:-1]) & (b[1:] > b[:-1]))
    return bool(is_rising.all() and ((a >= 0) & (a < b) & (b < stop)).all())


def _check_shapes(store: Store) -> None:
    bodies, kind, is_compound = store.bodies, store["kind"], store["shapes"][:, 1] > 1
    refuse(kind > POLYGON, kind, "body/kind", "it must be 0, 1 or 2")
    refuse((kind != BOX) & store["half_size"].any(axis=1), kind, "body/kind", "only boxes have a half size")
    refuse((kind != POLYGON) & is_compound, kind, "body/kind", "only kind 2 has several shapes")
    _check_unit(check_reals(store["rotation"], "body/rotation"), "body/rotation")

    vertices, outlines = bodies.vertices[: bodies.vertex_count], bodies.outline[: bodies.shape_count]
    check_reals(vertices, "vertices")
    (first, corners), is_polygon = outlines.T, kind[bodies.owner[: bodies.shape_count]] == POLYGON
    stray = (first < 0) | (corners < 1) | (corners > MAX_VERTICES) | (first > len(vertices) - corners)
    stray = np.where(is_polygon, stray, outlines.any(axis=1))
    refuse(stray, outlines, "body/outline", "it must name rows of vertices for kind 2, or be 0, 0")
    outlines = np.unique(outlines[is_polygon], axis=0)
    if (outlines[:-1].sum(axis=1) > outlines[1:, 0]).any():
        raise ValueError("body/outline has spans of vertices that overlap in part")
    _check_corners(vertices, *outlines[outlines[:, 1] > 1].T)


def _check_corners(vertices: Floats, firsts: Ints, counts: Ints) -> None:
    """Each side of an outline must have a length, and turn from +x toward +y into the next."""
    following = next_corners(counts)
    corners = vertices[spanned(firsts, counts)]
    sides = corners[following] - corners
    lengths = np.hypot(*sides.T)
    x, y = sides.T / np.where(lengths > 0, lengths, 1)
    if (lengths == 0).any() or (x * y[following] - y * x[following] < -1e-9).any():
        raise ValueError("vertices holds an outline that repeats a corner, is concave or runs the wrong way")
