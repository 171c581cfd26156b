"""Cuts any polygon that Tiled can draw into convex pieces."""

import contextlib
import itertools

import numpy as np

from mini2d._runtime.types import Floats
from mini2d.io._tiled.limits import MAX_CROSSED_VERTICES, MAX_CROSSINGS


def _cross(first: Floats, second: Floats) -> Floats:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def convex_pieces(outline: Floats) -> list[Floats]:
    """Pieces that cover what Tiled fills. An outline with no area gives its sides, as pairs of points."""
    from mini2d._geometry.decompose import decompose

    points = outline[(outline != np.roll(outline, 1, axis=0)).any(axis=1)]
    if len(points) < 3:
        return [points] if len(points) else []
    with contextlib.suppress(ValueError):
        if pieces := decompose(points):
            return pieces
    if len(points) > MAX_CROSSED_VERTICES:
        raise ValueError(
            f"a polygon that crosses itself has {len(points):,} vertices, "
            f"over the limit of {MAX_CROSSED_VERTICES:,}"
        )
    ends = np.roll(points, -1, axis=0)
    pieces = _trapezoids(points, ends, np.union1d(points[:, 1], _crossing_heights(points, ends)))
    return pieces or list(np.stack([points, ends], axis=1))


def _crossing_heights(starts: Floats, ends: Floats) -> Floats:
    """The y of each place where two sides cross."""
    low, high = np.minimum(starts, ends), np.maximum(starts, ends)
    reaches = (low[:, None, 0] <= high[:, 0]) & (low[:, None, 1] <= high[:, 1])
    first, second = np.nonzero(np.triu(reaches & reaches.T, 1))

    def lean(side: np.ndarray, other: np.ndarray) -> tuple[Floats, Floats]:
        along = ends[other] - starts[other]
        return _cross(along, starts[side] - starts[other]), _cross(along, ends[side] - starts[other])

    before, after = lean(first, second)
    straddle = np.maximum(np.sign(before) * np.sign(after), np.prod(np.sign(lean(second, first)), axis=0))
    cross = straddle < 0
    if np.count_nonzero(cross) > MAX_CROSSINGS:
        raise ValueError(f"a polygon crosses itself more than the limit of {MAX_CROSSINGS:,} times")
    share, side = before[cross] / (before[cross] - after[cross]), first[cross]
    return starts[side, 1] + share * (ends - starts)[side, 1]


def _trapezoids(starts: Floats, ends: Floats, heights: Floats) -> list[Floats]:
    """The even-odd fill. Between two heights no sides cross, so they pair up from the left."""
    downward = (starts[:, 1] < ends[:, 1])[:, None]
    tops, bottoms = np.where(downward, starts, ends), np.where(downward, ends, starts)

    def x_at(sides: np.ndarray | list[int], y: float) -> Floats:
        top, bottom = tops[sides], bottoms[sides]
        share = (y - top[:, 1]) / (bottom[:, 1] - top[:, 1])
        return top[:, 0] * (1 - share) + bottom[:, 0] * share

    pieces = []
    open_since: dict[tuple[int, int], float] = {}
    for y, next_y in itertools.pairwise([*heights, np.inf]):
        sides = np.flatnonzero((tops[:, 1] <= y) & (bottoms[:, 1] >= next_y))
        order = sides[np.argsort(x_at(sides, y) + x_at(sides, next_y), kind="stable")].tolist()
        spans = {span: open_since.pop(span, y) for span in zip(order[::2], order[1::2], strict=True)}
        for span, since in open_since.items():
            upper, lower = np.sort(x_at(list(span), since)), np.sort(x_at(list(span), y))
            if upper[0] < upper[1] or lower[0] < lower[1]:
                pieces.append(np.column_stack([[*upper, *lower[::-1]], [since, since, y, y]]))
        open_since = spans
    return pieces
