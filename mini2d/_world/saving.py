"""Saving, loading and pickling a `World`. docs/saved-worlds.md describes the format."""

import os
from typing import Any, TypeVar

import numpy as np

from mini2d._arrays import Floats, Ints, check_reals
from mini2d._atomic import AnyPath
from mini2d._narrow.shape import BOX, POLYGON
from mini2d._world.archive import read_arrays, write_arrays
from mini2d._world.base import WorldBase
from mini2d._world.bodies import Bodies
from mini2d._world.options import HIDDEN, OPTIONS, Array, refuse
from mini2d._world.outlines import MAX_VERTICES, spanned

FORMAT, VERSION = "mini2d.World", 1

Loaded = TypeVar("Loaded", bound="Saving")

_BODY_KEYS = {name: f"body/{name.lstrip('_')}" for name in [*HIDDEN, *OPTIONS] if name != "_alive"}


class Saving(WorldBase):
    """A file and a pickle hold the same dictionary of arrays."""

    def save(self, path: AnyPath) -> None:
        """Write the world to an `.npz` file at exactly `path`. If that fails, an old file stays whole."""
        write_arrays(path, self._to_arrays())

    @classmethod
    def load(cls: type[Loaded], path: AnyPath) -> Loaded:
        """Read a world that `save` wrote. It goes on bit for bit like the original.

        Raises
        ------
        ValueError
            If the file is damaged, is not a saved world, or is of a newer format.
        """
        world, name = cls.__new__(cls), os.fspath(path)
        try:
            world._from_arrays(read_arrays(name))
        except ValueError as error:
            raise ValueError(f"cannot load {name!r} as a world: {error}") from None
        return world

    def __getstate__(self) -> dict[str, Any]:
        own = vars(WorldBase())
        added = {name: value for name, value in vars(self).items() if name not in own}
        return {"arrays": self._to_arrays(), "attributes": added}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._from_arrays(state["arrays"])
        vars(self).update(state["attributes"])

    def _to_arrays(self) -> dict[str, Array]:
        with self._lock:
            bodies = self._bodies.compacted()
            names = [name for name in bodies.options if name not in OPTIONS]
            return {
                "format": np.array(FORMAT),
                "version": np.array(VERSION, np.int64),
                "gravity": self.gravity,
                "cell_size": np.array(bodies.cell_size or 0.0),
                "next_id": np.array(bodies.next_id, np.int64),
                "vertices": bodies.vertices,
                "touching": self._touching,
                "columns": np.array(names, np.str_),
                **{key: bodies[name] for name, key in _BODY_KEYS.items()},
                **{f"default/{index}": bodies.defaults[name] for index, name in enumerate(names)},
                **{f"column/{index}": bodies[name] for index, name in enumerate(names)},
                **{f"motion/{name}": np.array(array) for name, array in self._carried.items()},
            }

    def _from_arrays(self, arrays: dict[str, Array]) -> None:
        _check_format(arrays)
        cell_size = _take(arrays, "cell_size", np.float64, ()).item()
        WorldBase.__init__(self, _take(arrays, "gravity", np.float64, (2,)), cell_size or None)
        for index, name in enumerate(_take(arrays, "columns", np.str_, (None,))):
            key = f"default/{index}"
            if key not in arrays or arrays[key].dtype.kind not in "bif":
                raise ValueError(f"{key} is missing or holds no numbers")
            self.add_column(str(name), arrays[key])
        _fill(self._bodies, arrays)
        self._touching = _take(arrays, "touching", np.int64, (None, 4))
        _check_touching(self._touching, self._bodies.next_id)
        self._carried = {
            key.removeprefix("motion/"): np.array(array, array.dtype.newbyteorder("="), order="C")
            for key, array in arrays.items()
            if key.startswith("motion/")
        }


def _take(arrays: dict[str, Array], key: str, dtype: Any, shape: tuple[int | None, ...]) -> Array:
    """A native copy of an array that must have this dtype and shape. None stands for any length."""
    if key not in arrays:
        raise ValueError(f"{key} is missing")
    array, wanted = arrays[key], np.dtype(dtype)
    is_dtype = array.dtype.kind == wanted.kind and wanted.itemsize in (0, array.itemsize) and array.itemsize
    lengths = zip(shape, array.shape, strict=False)
    if not is_dtype or array.ndim != len(shape) or any(want not in (None, got) for want, got in lengths):
        raise ValueError(f"{key} is {array.dtype} in shape {array.shape}, not {wanted.name} in shape {shape}")
    return np.array(array != 0 if wanted.kind == "b" else array, dtype, order="C")


def _check_format(arrays: dict[str, Array]) -> None:
    if "format" not in arrays or arrays["format"].shape != () or arrays["format"].item() != FORMAT:
        raise ValueError("it is an archive of other arrays, which World.save did not write")
    version = _take(arrays, "version", np.int64, ()).item()
    if version != VERSION:
        mend = "a newer mini2d wrote it, so upgrade" if version > VERSION else "it is damaged"
        raise ValueError(f"its format version is {version}, and this mini2d reads version {VERSION}; {mend}")


def _fill(bodies: Bodies, arrays: dict[str, Array]) -> None:
    """Give an empty store the saved bodies, checking all that kernels rely on."""
    names = [name for name in bodies.options if name not in OPTIONS]
    count = len(_take(arrays, "body/id", np.int64, (None,)))
    for name, key in (_BODY_KEYS | {name: f"column/{index}" for index, name in enumerate(names)}).items():
        default = bodies.defaults[name]
        column = bodies.columns[name] = _take(arrays, key, default.dtype, (count, *default.shape))
        if name in bodies.options:
            bodies.options[name].check(column, key)
    bodies.columns["_alive"] = np.ones(count, np.bool_)
    bodies.vertices = _take(arrays, "vertices", np.float64, (None, 2))
    bodies.count, bodies.vertex_count = count, len(bodies.vertices)
    bodies.next_id = _take(arrays, "next_id", np.int64, ()).item()
    ids = np.concatenate([[-1], bodies["_id"], [bodies.next_id]])
    if (ids[1:] <= ids[:-1]).any() or bodies.next_id > 2**62:
        raise ValueError("body/id must rise, from 0 or more to less than next_id")
    _check_shapes(bodies)
    bodies.most_corners = int(bodies["_outline"][:, 1].max(initial=1))


def _check_shapes(bodies: Bodies) -> None:
    kind, rotation, (first, corners) = bodies["_kind"], bodies["_rotation"], bodies["_outline"].T
    refuse(kind > POLYGON, kind, "body/kind", "it must be 0, 1 or 2")
    refuse((kind != BOX) & bodies["half_size"].any(axis=1), kind, "body/kind", "only boxes have a half size")
    check_reals(rotation, "body/rotation")
    refuse(np.abs(np.hypot(*rotation.T) - 1) > 1e-9, rotation, "body/rotation", "it must have length 1")
    check_reals(bodies.vertices, "vertices")
    stray = (first < 0) | (corners < 1) | (corners > MAX_VERTICES) | (first > bodies.vertex_count - corners)
    stray = np.where(kind == POLYGON, stray, bodies["_outline"].any(axis=1))
    refuse(stray, bodies["_outline"], "body/outline", "it must name rows of vertices for kind 2, or be 0, 0")
    outlines = np.unique(bodies["_outline"][kind == POLYGON], axis=0)
    if (outlines[:-1].sum(axis=1) > outlines[1:, 0]).any():
        raise ValueError("body/outline has spans of vertices that overlap in part")
    _check_corners(bodies.vertices, *outlines[outlines[:, 1] > 1].T)


def _check_corners(vertices: Floats, firsts: Ints, counts: Ints) -> None:
    """Each side of an outline must have a length, and turn from +x toward +y into the next."""
    starts = np.cumsum(counts) - counts
    following = np.arange(1, counts.sum() + 1)
    following[starts + counts - 1] = starts
    corners = vertices[spanned(firsts, counts)]
    sides = corners[following] - corners
    lengths = np.hypot(*sides.T)
    x, y = sides.T / np.where(lengths > 0, lengths, 1)
    if (lengths == 0).any() or (x * y[following] - y * x[following] < -1e-9).any():
        raise ValueError("vertices holds an outline that repeats a corner, is concave or runs the wrong way")


def _check_touching(touching: Array, next_id: int) -> None:
    a, b = touching[:, 0], touching[:, 1]
    rising = (a[1:] > a[:-1]) | ((a[1:] == a[:-1]) & (b[1:] > b[:-1]))
    if not (rising.all() and ((a >= 0) & (a < b) & (b < next_id)).all()):
        raise ValueError("touching must hold sorted pairs of ids, each once")
