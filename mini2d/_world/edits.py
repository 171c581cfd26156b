"""Checks the calls that add bodies to a `World` or push them, and calls down."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from mini2d._collision.columns import DENSITY, DERIVED, OPTIONS, OWN
from mini2d._collision.edits import push_bodies
from mini2d._collision.store import Cores, Store
from mini2d._geometry.outlines import as_cores, covering_boxes, merged_cells, next_corners
from mini2d._geometry.shapes import BOX
from mini2d._inputs.arrays import (
    as_flags,
    as_floats,
    as_points,
    as_xy,
    check_reals,
    one_each,
    real_array,
    refuse,
)
from mini2d._inputs.rays import as_vectors, common_shape, flattened
from mini2d._inputs.tables import is_table_column
from mini2d._runtime.kernels import inline, kernel
from mini2d._runtime.limits import MAX_COORDINATE, ROUNDING
from mini2d._runtime.types import Flags, Floats, Ints
from mini2d._search.overlap import overlap_pairs

_NUDGE = 1e-9  # of the compound's size: more than rounding, and less than any gap that is meant
_UNCOVERED = 1e-6  # the share of a side that may stick out of other pieces, in a seam

_NO_PUSH, _NO_POINTS, _NO_TORQUE = np.zeros((1, 2)), np.empty((0, 2)), np.zeros(1)


def capsule_cores(start: ArrayLike, end: ArrayLike) -> tuple[Floats, Cores]:
    """The midpoints, and the segments around them."""
    starts, ends = as_points(start, "start"), as_points(end, "end")
    shape = ends.shape if len(starts) == 1 else starts.shape
    starts, ends = one_each(starts, "start", shape), one_each(ends, "end", shape)
    middle = 0.5 * (starts + ends)
    corners = np.stack([starts - middle, ends - middle], axis=1)
    outlines = np.stack([2 * np.arange(len(middle)), 1 + (starts != ends).any(axis=1)], axis=1)
    return middle, Cores(corners.reshape(-1, 2), outlines)


@kernel
def _mark_covered(
    vertices: Floats, outlines: Ints, sides: Floats, piece_of: Ints, pairs: Ints, is_internal_edge: Flags
) -> None:
    """`pairs` has a side and a piece near it, sorted. Each piece covers a stretch of the side."""
    stretches, start = np.empty((len(outlines), 2)), 0
    while start < len(pairs):
        # Collect the stretches of one side.
        side, count = pairs[start, 0], 0
        while start < len(pairs) and pairs[start, 0] == side:
            piece = pairs[start, 1]
            first, corners = outlines[piece, 0], outlines[piece, 1]
            if piece != piece_of[side] and corners > 2:
                low, high = _stretch(vertices[first : first + corners], sides[side])
                stretches[count, 0], stretches[count, 1] = low, high
                count += low < high
            start += 1

        # Follow them from its start, as far as they join up.
        reached, before = 0.0, -1.0
        while reached > before:
            before = reached
            for stretch in stretches[:count]:
                reached = max(reached, stretch[1]) if stretch[0] <= reached + _UNCOVERED else reached
        is_internal_edge[side] = reached >= 1 - _UNCOVERED


@inline
def _stretch(corners: Floats, side: Floats) -> tuple[float, float]:
    """The part of a segment that lies in a convex outline."""
    low, high = 0.0, 1.0
    for index in range(len(corners)):
        x, y = corners[index - 1, 0], corners[index - 1, 1]
        dx, dy = corners[index, 0] - x, corners[index, 1] - y
        at_start, at_end = dx * (side[1] - y) - dy * (side[0] - x), dx * (side[3] - y) - dy * (side[2] - x)
        if max(at_start, at_end) < 0:
            return 1.0, 0.0
        if min(at_start, at_end) < 0:
            crossing = at_start / (at_start - at_end)
            low, high = (max(low, crossing), high) if at_start < 0 else (low, min(high, crossing))
    return low, high


def _find_seams(vertices: Floats, outlines: Ints) -> Flags:
    """Whether the side that starts at each vertex is an internal edge: wholly against or inside other pieces.

    The pieces' vertices follow one another.
    """
    firsts, counts = outlines.T
    piece_of, following = np.repeat(np.arange(len(outlines), dtype=np.int64), counts), next_corners(counts)

    # Move each side outward by a hair, and see which pieces it then lies in.
    along = vertices[following] - vertices
    outward = along[:, ::-1] * (1, -1) / np.maximum(np.hypot(*along.T), 1e-300)[:, None]
    outward *= _NUDGE * np.ptp(vertices, axis=0).max() + 4 * ROUNDING * np.abs(vertices).max()
    sides = np.hstack([vertices + outward, vertices[following] + outward])
    side_boxes = np.hstack([np.minimum(sides[:, :2], sides[:, 2:]), np.maximum(sides[:, :2], sides[:, 2:])])
    piece_boxes = np.hstack([np.minimum.reduceat(vertices, firsts), np.maximum.reduceat(vertices, firsts)])
    pairs = overlap_pairs(side_boxes.clip(-MAX_COORDINATE, MAX_COORDINATE), piece_boxes, sort=True)
    is_internal_edge = np.zeros(len(vertices), np.bool_)
    _mark_covered(vertices, outlines, sides, piece_of, pairs, is_internal_edge)
    return is_internal_edge


def compound_cores(pieces: Any) -> Cores:
    vertices, outlines = as_cores(pieces, "pieces")
    if not len(outlines):
        raise ValueError("pieces is empty; give at least one convex outline")
    return Cores(vertices, outlines, _find_seams(vertices, outlines), len(outlines))


def _tile_boxes(
    solid: ArrayLike, tile_size: ArrayLike, origin: ArrayLike, merge: bool
) -> tuple[Floats, Floats]:
    """The centres and half sizes of boxes that cover the solid cells: a few, or one for each."""
    is_flags = type(solid) is np.ndarray and solid.dtype.kind in "biu"
    grid = np.asarray(solid) if is_flags else check_reals(real_array(solid, "solid"), "solid")
    if grid.ndim != 2 and grid.size:
        raise ValueError(f"solid has shape {grid.shape}; give a (rows, columns) grid")
    size = one_each(as_xy(tile_size, "tile_size"), "tile_size", (2,))
    first = one_each(as_xy(origin, "origin"), "origin", (2,))
    refuse(size <= 0, size, "tile_size", "it must be positive")
    if merge and grid.size:
        cells = merged_cells(grid != 0)
    else:
        corners = np.argwhere(np.atleast_2d(grid))[:, -1:-3:-1]
        cells = np.hstack([corners, corners + 1])
    centers, half_sizes = covering_boxes(first + cells[:, :2] * size, first + cells[:, 2:] * size)
    return check_reals(centers, "the position of a tile"), half_sizes


def _refuse_option(name: str) -> NoReturn:
    raise TypeError(f"{name!r} is not an option for this kind of body; leave it out")


def add_tiles(store: Store, solid: Any, size: Any, origin: Any, body: dict[str, Any]) -> Ints:
    if "half_size" in body:
        _refuse_option("half_size")
    body = {"static": True} | body
    is_static = bool(as_flags(body["static"], "static").all())
    centers, body["half_size"] = _tile_boxes(solid, size, origin, merge=is_static)
    return add_bodies(store, BOX, centers, body, may_repeat=False)


def add_bodies(
    store: Store,
    kind: int,
    position: Floats,
    body: dict[str, Any],
    cores: Cores | None = None,
    may_repeat: bool = True,
) -> Ints:
    """If a single position `may_repeat`, there are as many bodies as the first value with one each says."""
    count = len(position)
    if cores is not None and (outlines := len(cores.outlines) // cores.shapes_each) != 1:
        if count not in (1, outlines):
            raise ValueError(
                f"position has {count:,} rows and vertices has {outlines:,} outlines; "
                "give one for all, or one each"
            )
        count = outlines

    # Check each value by itself.
    values, with_rows = {"position": position}, {"position": (2,)}
    for name, value in body.items():
        key = store.keys.get(name, name)
        if key == "position" or (key == "half_size" and kind != BOX):
            _refuse_option(name)
        if key != "density" and (name not in store.keys or key in DERIVED):
            known = ", ".join([*list(OPTIONS)[3:], "density", *store.own_names])
            raise TypeError(f"{name!r} is not a body option; use add_column first, or one of {known}")
        default, check = store.options.get(key, DENSITY)
        values[key] = checked = check(value, name)
        if checked.ndim and checked.shape != default.shape:
            with_rows[key] = default.shape
            if may_repeat and count == 1 and checked.ndim > default.ndim:
                count = len(checked)
        elif checked.shape == (2,) and is_table_column(value):
            raise ValueError(
                f"{name} is a column with one number a row; give rows of two, or one pair as a tuple"
            )

    # Then check that they agree.
    for key, row in with_rows.items():
        values[key] = one_each(values[key], key.removeprefix(OWN), (count, *row))
    density = values.pop("density", None)
    if density is not None and "mass" in values:
        raise ValueError("mass and density are both given; leave one out")
    return store.add(kind, count, values, cores, density)


def _flat(vectors: Floats, shape: tuple[int, ...]) -> Floats:
    """One row for all, or one each."""
    return vectors.reshape(-1, 2) if vectors.size == 2 else flattened(vectors, shape, 2)


def apply_push(store: Store, ids: ArrayLike, name: str, amount: ArrayLike, point: ArrayLike | None) -> None:
    """`name` is "impulse", "force" or "torque". The leading axes of the arguments broadcast."""
    rows = np.atleast_1d(store.rows_of(ids))
    pushes, points, torques = _NO_PUSH, _NO_POINTS, _NO_TORQUE
    if name == "torque":
        torques = as_floats(amount, name)
        shape = common_shape(ids=rows.shape, torque=torques.shape)
        torques = flattened(torques, shape)
    else:
        pushes = as_vectors(amount, name)
        leading = {"ids": rows.shape, name: pushes.shape[:-1]}
        if point is not None:
            points = as_vectors(point, "point")
            leading["point"] = points.shape[:-1]
        shape = common_shape(**leading)
        pushes, points = _flat(pushes, shape), points if point is None else _flat(points, shape)
    rows = (rows if rows.shape == shape else np.broadcast_to(rows, shape).copy()).reshape(-1)
    place = push_bodies(store.bodies, rows, pushes, points, torques, name == "impulse")
    if place >= 0:
        row = np.unravel_index(place, shape)[0]
        raise ValueError(f"{name} row {row} would take a body past {MAX_COORDINATE:g}; use smaller units")
