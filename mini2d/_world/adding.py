"""Checks what is added to a `World`, and turns it into values and cores for the store."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._collision.columns import DERIVED, OPTIONS, OWN, Option
from mini2d._collision.store import Cores, Store
from mini2d._geometry.outlines import as_cores, covering_boxes, merged_cells, next_corners
from mini2d._geometry.shapes import BOX
from mini2d._inputs.arrays import as_floats, as_points, as_xy, check_reals, one_each, real_array, refuse
from mini2d._inputs.tables import is_table_column
from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.limits import MAX_PAIRS, ROUNDING
from mini2d._runtime.types import Box, Flags, Floats, Ints
from mini2d._spatial.collect import collect_pairs
from mini2d._spatial.entries import box_at
from mini2d._spatial.sweep.driver import sweep_work
from mini2d._spatial.sweep.jobs import single_job

_NUDGE = 1e-9  # of the compound's size: more than rounding, and less than any gap that is meant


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
    vertices: Floats, outlines: Ints, sides: Floats, piece_of: Ints, pairs: Ints, is_seam: Flags
) -> None:
    """`pairs` has a side and a piece near it, sorted. Each piece covers a stretch of the side."""
    stretches, start = np.empty((len(outlines), 2)), 0
    while start < len(pairs):
        side, count = pairs[start, 0], 0
        while start < len(pairs) and pairs[start, 0] == side:
            piece, start = pairs[start, 1], start + 1
            first, corners = outlines[piece, 0], outlines[piece, 1]
            if piece != piece_of[side] and corners > 2:
                stretches[count, 0], stretches[count, 1] = _stretch(
                    vertices[first : first + corners], box_at(sides, side)
                )
                count += stretches[count, 0] < stretches[count, 1]
        reached, before = 0.0, -1.0
        while reached > before:
            before = reached
            for stretch in stretches[:count]:
                reached = max(reached, stretch[1]) if stretch[0] <= reached + 1e-6 else reached
        is_seam[side] = reached >= 1 - 1e-6


@inline
def _stretch(corners: Floats, side: Box) -> tuple[float, float]:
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
    along = vertices[following] - vertices
    outward = along[:, ::-1] * (1, -1) / np.maximum(np.hypot(*along.T), 1e-300)[:, None]
    outward *= _NUDGE * np.ptp(vertices, axis=0).max() + 4 * ROUNDING * np.abs(vertices).max()
    sides = np.hstack([vertices + outward, vertices[following] + outward])
    side_boxes = np.hstack([np.minimum(sides[:, :2], sides[:, 2:]), np.maximum(sides[:, :2], sides[:, 2:])])
    piece_boxes = np.hstack([np.minimum.reduceat(vertices, firsts), np.maximum.reduceat(vertices, firsts)])
    both = np.concatenate([side_boxes, piece_boxes])
    pairs = collect_pairs(*sweep_work(both, single_job(len(both), second_from=len(sides))), MAX_PAIRS, True)
    pairs[:, 1] -= len(sides)
    is_seam = np.zeros(len(vertices), np.bool_)
    _mark_covered(vertices, outlines, sides, piece_of, pairs, is_seam)
    return is_seam


def compound_cores(pieces: Any) -> Cores:
    vertices, outlines = as_cores(pieces, "pieces")
    if not len(outlines):
        raise ValueError("pieces is empty; give at least one convex outline")
    return Cores(vertices, outlines, _find_seams(vertices, outlines), len(outlines))


def tile_boxes(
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


def refuse_option(body: dict[str, Any], name: str) -> None:
    if name in body:
        raise TypeError(f"{name!r} is not an option for this kind of body; leave it out")


def _as_density(value: Any, name: str) -> Floats:
    density = as_floats(value, name, 0.0, allow_inf=True)
    refuse(density == 0, density, name, "give a positive mass for each unit of area")
    return density


def add_bodies(
    store: Store, kind: int, position: Floats, body: dict[str, Any], cores: Cores | None, count: int | None
) -> Ints:
    """Without a `count`, there are as many bodies as the first value that has one each says."""
    refuse_option(body, "position")
    if kind != BOX:
        refuse_option(body, "half_size")
    options, values, lengths = store.options, {"position": position}, [len(position)]
    if cores is not None:
        lengths.append(len(cores.outlines) // cores.shapes_each)
        if len({*lengths, 1}) == 3:
            raise ValueError(
                f"position has {len(position):,} rows and vertices has {len(cores.outlines):,} outlines; "
                "give one for all, or one each"
            )
    for name, value in body.items():
        key = store.keys.get(name, name)
        if key == "density":
            default, check = Option(np.array(1.0), _as_density)
        elif name in store.keys and key not in DERIVED:
            default, check = options[key]
        else:
            known = ", ".join([*list(OPTIONS)[3:], "density", *store.own_names])
            raise TypeError(f"{name!r} is not a body option; use add_column first, or one of {known}")
        values[key] = checked = check(value, name)
        if checked.shape == default.shape == (2,) and is_table_column(value):
            raise ValueError(
                f"{name} is a column with one number a row; give rows of two, or one pair as a tuple"
            )
        if checked.ndim > default.ndim:
            lengths.append(len(checked))
    if count is None:
        count = next((each for each in lengths if each != 1), 1)
    density = values.pop("density", None)
    if density is not None:
        if "mass" in values:
            raise ValueError("mass and density are both given; leave one out")
        density = one_each(density, "density", (count,))
    for key, value in values.items():
        if value.ndim and value.shape != (row := options[key].default.shape):
            values[key] = one_each(value, key.removeprefix(OWN), (count, *row))
    return store.add(kind, count, values, cores, density)


def add_own_column(store: Store, name: str, option: Option) -> None:
    if name in store.keys or name == "density":
        raise ValueError(f"name is {name!r}, which is a column or an option already; choose another")
    store.add_column(name, option)
