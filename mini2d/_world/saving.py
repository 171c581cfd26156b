"""A world as a dictionary of arrays, for files and pickles. docs/saved-worlds.md describes the format."""

from typing import Any

import numpy as np

from mini2d._collision.columns import OPTIONS, OWN, SLIDE_MEMORY, Option, user_option
from mini2d._collision.store import Store
from mini2d._geometry.outlines import MAX_VERTICES, next_corners, spanned
from mini2d._geometry.shape import BOX, POLYGON
from mini2d._inputs.arrays import as_cell_size, check_reals
from mini2d._inputs.values import refuse
from mini2d._runtime.types import Array, Floats, Ints
from mini2d._search.saving import migrated_arenas
from mini2d._world.adding import add_own_column

FORMAT, VERSION = "mini2d.World", 3

Arrays = dict[str, Array]

_HIDDEN_SAVED = "id", "kind", "rotation"
# What motion carries: each array's dtype and shape. Any may be missing.
_MOTION: dict[str, tuple[Any, tuple[int | None, ...]]] = {
    "pressed": (np.int64, (None, 2)),
    "impulses": (np.float64, (None, 3)),
    "loads": (np.float64, (None, 2)),  # the impulses of version 1
    "dt": (np.float64, ()),
    "spare": (np.float64, ()),
    "riders": (np.int64, (None, 2)),
    "stances": (np.float64, (None, 4)),
    "clearances": (np.uint64, (None,)),
    "checksums": (np.uint64, (None,)),
}


def to_arrays(store: Store, gravity: Floats) -> Arrays:
    store = store.compacted()
    bodies, names = store.bodies, store.own_names
    riders = np.flatnonzero(store.hidden("is_character"))
    return {
        "format": np.array(FORMAT),
        "version": np.array(VERSION, np.int64),
        "gravity": gravity,
        "cell_size": np.array(store.cell_size or 0.0),
        "next_id": np.array(bodies.next_id, np.int64),
        "vertices": bodies.vertices[: bodies.vertex_count],
        "seams": bodies.is_seam[: bodies.vertex_count],
        "body/outline": bodies.outline[: bodies.shape_count],
        "touching": bodies.touching,
        "columns": np.array(names, np.str_),
        "body/shapes": store.hidden("shapes")[:, 1].copy(),
        **{f"body/{name}": store.hidden(name) for name in (*_HIDDEN_SAVED, *OPTIONS)},
        **{f"default/{index}": store.options[OWN + name].default for index, name in enumerate(names)},
        **{f"column/{index}": store[OWN + name] for index, name in enumerate(names)},
        "motion/pressed": np.empty((0, 2), np.int64),
        "motion/impulses": bodies.impulses,
        "motion/checksums": store.hidden("checksum"),
        "motion/dt": np.array(bodies.last_dt),
        "motion/spare": np.array(bodies.spare_time),
        "motion/riders": np.column_stack([bodies.id[riders], bodies.floor[riders]]),
        "motion/stances": bodies.stance[riders],
        "motion/clearances": bodies.clear_of[riders],
        **{f"character/{name}": store.hidden(name)[riders] for name in SLIDE_MEMORY},
    }


def from_arrays(arrays: Arrays) -> tuple[Store, Floats]:
    """A store and its gravity, with all that kernels rely on checked."""
    version = _version_of(arrays)
    if version < 2:
        arrays = _from_version_1(arrays)
    if version < 3:
        arrays = _from_version_2(arrays)
    store = Store(as_cell_size(_take(arrays, "cell_size", np.float64, ()).item() or None) or None)
    for index, name in enumerate(_take(arrays, "columns", np.str_, (None,)).tolist()):
        key = f"default/{index}"
        if key not in arrays or arrays[key].dtype.kind not in "bif":
            raise ValueError(f"{key} is missing or holds no numbers")
        add_own_column(store, name, user_option(name, arrays[key]))
    _fill(store, arrays)
    _check_shapes(store)
    touching = _take(arrays, "touching", np.int64, (None, 4))
    if not (
        _are_sorted_pairs(touching)
        and (touching[:, 0] < touching[:, 1]).all()
        and (touching[:, 1] < store.bodies.next_id).all()
    ):
        raise ValueError("touching must hold sorted pairs of ids, each once")
    store.set_touching(touching)
    _fill_motion(store, arrays)
    return store, _take(arrays, "gravity", np.float64, (2,))


def _from_version_1(arrays: Arrays) -> Arrays:
    """Every body had one shape, and the shapes that pressed on each other were named by id."""
    ids = _take(arrays, "body/id", np.int64, (None,))
    loaded, loads = _motion(arrays, "loaded", "pressed"), _motion(arrays, "loads")
    if len(loaded) != len(loads) or not _are_sorted_pairs(loaded):
        raise ValueError(
            "motion/loaded must hold sorted pairs of ids, each once, and motion/loads as many rows"
        )
    is_alive = np.isin(loaded, ids).all(axis=1)
    return arrays | {
        "body/shapes": np.ones(len(ids), np.int64),
        "seams": np.zeros(len(_take(arrays, "vertices", np.float64, (None, 2))), np.bool_),
        "motion/pressed": ids.searchsorted(loaded[is_alive]).astype(np.int64),
        "motion/impulses": np.insert(loads[is_alive], 2, 0.0, axis=1),
    }


def _from_version_2(arrays: Arrays) -> Arrays:
    """`ANY_ARENA` was -1."""
    if "body/arena" not in arrays:
        return arrays
    return arrays | {"body/arena": migrated_arenas(_take(arrays, "body/arena", np.int64, (None,)))}


def _take(arrays: Arrays, key: str, dtype: Any, shape: tuple[int | None, ...]) -> Array:
    """A native copy of an array that must have this dtype and shape. None stands for any length."""
    if key not in arrays:
        raise ValueError(f"{key} is missing")
    array, wanted = arrays[key], np.dtype(dtype)
    is_dtype = array.dtype.kind == wanted.kind and wanted.itemsize in (0, array.itemsize) and array.itemsize
    lengths = zip(shape, array.shape, strict=False)
    if not is_dtype or array.ndim != len(shape) or any(want not in (None, got) for want, got in lengths):
        raise ValueError(f"{key} is {array.dtype} in shape {array.shape}, not {wanted.name} in shape {shape}")
    return np.array(array != 0 if wanted.kind == "b" else array, dtype, order="C")


def _version_of(arrays: Arrays) -> int:
    if "format" not in arrays or arrays["format"].shape != () or arrays["format"].item() != FORMAT:
        raise ValueError("it is an archive of other arrays, which World.save did not write")
    version = _take(arrays, "version", np.int64, ()).item()
    if not 1 <= version <= VERSION:
        mend = "a newer mini2d wrote it, so upgrade" if version > VERSION else "it is damaged"
        raise ValueError(
            f"its format version is {version}, and this mini2d reads versions 1 to {VERSION}; {mend}"
        )
    return version


def _fill(store: Store, arrays: Arrays) -> None:
    """Give an empty store the saved bodies. A built-in column that was not saved keeps its default."""
    bodies, count = store.bodies, len(_take(arrays, "body/id", np.int64, (None,)))
    outlines, vertices = (
        _take(arrays, "body/outline", np.int64, (None, 2)),
        _take(arrays, "vertices", np.float64, (None, 2)),
    )
    sizes = _take(arrays, "body/shapes", np.int64, (count,))
    if ((sizes < 1) | (sizes > len(outlines))).any() or sizes.sum() != len(outlines):
        raise ValueError("body/shapes must give each body at least one row of body/outline, and use them all")
    store.reserve(count, len(outlines), len(vertices))
    keys = {name: f"body/{name}" for name in (*_HIDDEN_SAVED, *OPTIONS)}
    for name, key in keys.items():
        if key in arrays or name not in OPTIONS:
            _fill_column(
                getattr(bodies, name)[:count], arrays, key, None if name == "inertia" else OPTIONS.get(name)
            )
    for index, (name, column) in enumerate(store.own_columns.items()):
        _fill_column(column[:count], arrays, f"column/{index}", store.options[name])
    bodies.shapes[:count, 1], bodies.outline[: len(outlines)], bodies.vertices[: len(vertices)] = (
        sizes,
        outlines,
        vertices,
    )
    bodies.is_seam[: len(vertices)] = _take(arrays, "seams", np.bool_, (len(vertices),))
    store.adopt(count, len(outlines), len(vertices))
    bodies.next_id = _take(arrays, "next_id", np.int64, ()).item()
    ids = np.concatenate([[-1], store.hidden("id"), [bodies.next_id]])
    if (ids[1:] <= ids[:-1]).any() or bodies.next_id > 2**62:
        raise ValueError("body/id must rise, from 0 or more to less than next_id")


def _fill_column(column: Array, arrays: Arrays, key: str, option: Option | None) -> None:
    column[...] = _take(arrays, key, column.dtype, column.shape)
    if option is not None:
        option.check(column, key)


def _motion(arrays: Arrays, name: str, like: str = "") -> Array:
    key, (dtype, shape) = f"motion/{name}", _MOTION[like or name]
    array = (
        _take(arrays, key, dtype, shape) if key in arrays else np.zeros([size or 0 for size in shape], dtype)
    )
    unsigned: Any = {
        "impulses": np.s_[:, ::2],
        "loads": np.s_[:, 0],
        "riders": np.s_[:, 0],
        "stances": np.s_[:0],
    }.get(like or name, ...)
    if not np.isfinite(array).all() or (array[unsigned] < 0).any():
        raise ValueError(f"{key} holds a number that is negative or not finite")
    return array


def _fill_motion(store: Store, arrays: Arrays) -> None:
    bodies, motion = store.bodies, {name: _motion(arrays, name) for name in _MOTION if name != "loads"}
    for pairs, values in (("pressed", "impulses"), ("riders", "stances")):
        if len(motion[pairs]) != len(motion[values]):
            raise ValueError(f"motion/{pairs} and motion/{values} differ in length")
        if not _are_sorted_pairs(motion[pairs]):
            raise ValueError(f"motion/{pairs} must hold sorted pairs, each once")
    refuse(
        motion["pressed"] >= bodies.shape_count,
        motion["pressed"],
        "motion/pressed",
        "it must name rows of body/outline",
    )
    bodies.last_dt, bodies.spare_time = motion["dt"].item(), motion["spare"].item()
    if len(motion["checksums"]) not in (0, bodies.count):
        raise ValueError("motion/checksums and body/id differ in length")
    bodies.checksum[: len(motion["checksums"])] = motion["checksums"]
    rows = store.find(motion["riders"][:, 0].copy())
    bodies.floor[rows[rows >= 0]], bodies.stance[rows[rows >= 0]] = (
        motion["riders"][rows >= 0, 1],
        motion["stances"][rows >= 0],
    )
    if len(motion["clearances"]):
        if len(motion["clearances"]) != len(rows):
            raise ValueError("motion/riders and motion/clearances differ in length")
        bodies.clear_of[rows[rows >= 0]] = motion["clearances"][rows >= 0]
    _fill_slide_memory(store, arrays, rows)


def _fill_slide_memory(store: Store, arrays: Arrays, rows: Ints) -> None:
    """`rows` are those of `motion/riders`, or -1. Versions 1 and 2 have none of these arrays."""
    is_alive = rows >= 0
    store.bodies.is_character[rows[is_alive]] = True
    for name in SLIDE_MEMORY:
        key, column = f"character/{name}", store.hidden(name)
        if key in arrays:
            values = _take(arrays, key, column.dtype, (len(rows), *column.shape[1:]))
            refuse(~np.isfinite(values), values, key, "it must be finite")
            column[rows[is_alive]] = values[is_alive]


def _are_sorted_pairs(pairs: Ints) -> bool:
    a, b = pairs[:, 0], pairs[:, 1]
    return bool(((a[1:] > a[:-1]) | ((a[1:] == a[:-1]) & (b[1:] > b[:-1]))).all() and (a >= 0).all())


def _check_shapes(store: Store) -> None:
    bodies, kind, rotation = store.bodies, store.hidden("kind"), store.hidden("rotation")
    refuse(kind > POLYGON, kind, "body/kind", "it must be 0, 1 or 2")
    refuse((kind != BOX) & store["half_size"].any(axis=1), kind, "body/kind", "only boxes have a half size")
    refuse(
        (kind != POLYGON) & (store.hidden("shapes")[:, 1] > 1),
        kind,
        "body/kind",
        "only kind 2 has several shapes",
    )
    check_reals(rotation, "body/rotation")
    refuse(np.abs(np.hypot(*rotation.T) - 1) > 1e-9, rotation, "body/rotation", "it must have length 1")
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
