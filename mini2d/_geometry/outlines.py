"""Turns what users give for polygons and tiles into cores and boxes."""

from typing import Any

import numpy as np

from mini2d._geometry.hull import MAX_VERTICES, convex_cores
from mini2d._inputs.arrays import as_points, check_reals, coordinate_array, is_plain_pair
from mini2d._runtime.types import Flags, Floats, Ints

_OBJECT = np.dtype(object)


def _is_ragged(vertices: Any) -> bool:
    """Whether `vertices` is a list of outlines, or an array or a pandas column that holds them as objects."""
    if not isinstance(vertices, list | tuple) and getattr(vertices, "dtype", None) != _OBJECT:
        return False
    try:
        first = next(iter(vertices))
        if is_plain_pair(first):
            return False
        return len(first) == 0 or getattr(first, "ndim", 0) == 2 or np.ndim(next(iter(first))) > 0
    except (TypeError, ValueError, StopIteration):
        return False


def _flattened(vertices: Any, name: str) -> tuple[Floats, Ints]:
    """All points, and how many each outline has."""
    if _is_ragged(vertices):
        outlines = [as_points(outline, f"{name}[{index}]") for index, outline in enumerate(vertices)]
        return np.concatenate(outlines), np.array([len(outline) for outline in outlines], np.int64)
    array = coordinate_array(vertices, name)
    if array.shape == (0,):
        array = array.reshape(0, 1, 2)
    if array.ndim not in (2, 3) or array.shape[-1] != 2:
        raise ValueError(f"{name} has shape {array.shape}; give one (v, 2) outline for all, or one each")
    if array.ndim == 2:
        return check_reals(array, name), np.array((len(array),), np.int64)
    return check_reals(array, name).reshape(-1, 2), np.full(len(array), array.shape[1], np.int64)


def as_cores(vertices: Any, name: str = "vertices") -> tuple[Floats, Ints]:
    """The corners of convex outlines, and `(n, 2)` rows of each one's first corner and count."""
    points, counts = _flattened(vertices, name)
    cores, outlines = np.empty(points.shape), np.empty((len(counts), 2), np.int64)
    used = convex_cores(points, counts, cores, outlines)
    if used >= 0:
        return cores[:used], outlines
    if not 1 <= counts[~used] <= MAX_VERTICES:
        raise ValueError(
            f"{name}: outline {~used} has {counts[~used]:,}; give 1 to {MAX_VERTICES:,} vertices"
        )
    raise ValueError(
        f"{name}: outline {~used} is concave or crosses itself; "
        "use the convex pieces that mini2d.decompose(vertices) returns"
    )


def spanned(firsts: Ints, counts: Ints) -> Ints:
    """The rows of one span after another."""
    return np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


def merged_cells(solid: Flags) -> Ints:
    """Few rectangles that cover each solid cell once: rows of first column, first row, and one past each.

    Each row is cut into runs, and a run goes on into the next row if that has the very same run.
    """
    padded = np.zeros((solid.shape[0], solid.shape[1] + 2), np.bool_)
    padded[:, 1:-1] = solid
    rows, columns = np.nonzero(padded[:, 1:] != padded[:, :-1])
    row, left, right = rows[::2], columns[::2], columns[1::2]
    order = np.lexsort((row, right, left))
    row, left, right = row[order], left[order], right[order]
    breaks = np.ones(len(row) + 1, np.bool_)
    breaks[1:-1] = (left[1:] != left[:-1]) | (right[1:] != right[:-1]) | (row[1:] != row[:-1] + 1)
    first, last = breaks[:-1], breaks[1:]
    cells = np.stack([left[first], row[first], right[first], row[last] + 1], axis=1)
    return cells[np.lexsort((cells[:, 0], cells[:, 1]))]


def covering_boxes(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Centres and half sizes, rounded so that no crack opens between boxes that share a side."""
    centre = 0.5 * (low + high)
    half = np.maximum(high - centre, centre - low)
    short = (centre - half > low) | (centre + half < high)
    return centre, np.where(short, np.nextafter(half, np.inf), half)


def next_corners(counts: Ints) -> Ints:
    """The corner after each, in outlines of these sizes that follow one another."""
    stops = np.cumsum(counts)
    following = np.arange(1, counts.sum() + 1)
    following[stops - 1] = stops - counts
    return following
