"""Turns what users give for polygons and tiles into cores and boxes."""

from typing import Any

import numpy as np

from mini2d._geometry.hull import convex_cores
from mini2d._inputs.arrays import as_points, check_reals, real_array
from mini2d._runtime.types import Flags, Floats, Ints

MAX_VERTICES = 4096  # of one outline


def _is_ragged(vertices: Any) -> bool:
    """Whether `vertices` is a list of outlines, or an array or a pandas column that holds them as objects."""
    if not isinstance(vertices, list | tuple) and getattr(vertices, "dtype", None) != np.dtype(object):
        return False
    try:
        first = next(iter(vertices))
        return len(first) == 0 or getattr(first, "ndim", 0) == 2 or np.ndim(next(iter(first))) > 0
    except (TypeError, ValueError, StopIteration):
        return False


def _flattened(vertices: Any, name: str) -> tuple[Floats, Ints]:
    """All points, and how many each outline has."""
    if _is_ragged(vertices):
        outlines = [as_points(outline, f"{name}[{index}]") for index, outline in enumerate(vertices)]
        return np.concatenate(outlines), np.array([len(outline) for outline in outlines], np.int64)
    array = real_array(vertices, name)
    if array.shape == (0,):
        array = array.reshape(0, 1, 2)
    if array.ndim not in (2, 3) or array.shape[-1] != 2:
        raise ValueError(f"{name} has shape {array.shape}; give one (v, 2) outline for all, or one each")
    count = len(array) if array.ndim == 3 else 1
    return check_reals(array, name).reshape(-1, 2).copy(), np.full(count, array.shape[-2], np.int64)


def as_cores(vertices: Any, name: str = "vertices") -> tuple[Floats, Ints]:
    """The corners of convex outlines, and `(n, 2)` rows of each one's first corner and count."""
    points, counts = _flattened(vertices, name)
    for index in np.flatnonzero((counts < 1) | (counts > MAX_VERTICES))[:1]:
        raise ValueError(
            f"{name}: outline {index} has {counts[index]:,}; give 1 to {MAX_VERTICES:,} vertices"
        )
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    order = np.lexsort((points[:, 1], points[:, 0], np.repeat(np.arange(len(counts)), counts)))
    corners, outlines = np.empty(len(points), np.int64), np.empty((len(counts), 2), np.int64)
    concave = convex_cores(points, offsets, order.astype(np.int64, copy=False), corners, outlines)
    if concave >= 0:
        raise ValueError(
            f"{name}: outline {concave} is concave or crosses itself; "
            "add the convex pieces that mini2d.decompose(vertices) returns"
        )
    return points[corners[: outlines[:, 1].sum()]], outlines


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
