"""Turns users' polygons and tiles into boxes and cores: the corners of convex hulls, in order."""

from typing import Any

import numpy as np

from mini2d._geometry.shapes import length
from mini2d._inputs.arrays import as_points, check_reals, coordinate_array, is_plain_pair
from mini2d._runtime.kernels import kernel, part
from mini2d._runtime.types import Flags, Floats, Ints

MAX_VERTICES = 4096  # of one outline

# Sides must differ in direction by more than rounding, or a rotation could swap their order.
_STRAIGHT = 1e-12
# An outline is convex if it is as long as its hull. This lets a dent of a millionth of its size pass.
_LONGER = 1 + 1e-12


@part
def _bend(points: Floats, before: int, at: int, after: int) -> tuple[float, float]:
    """The cross and the dot product of the sides that meet at a point."""
    in_x, in_y = points[at, 0] - points[before, 0], points[at, 1] - points[before, 1]
    out_x, out_y = points[after, 0] - points[at, 0], points[after, 1] - points[at, 1]
    return in_x * out_y - in_y * out_x, in_x * out_x + in_y * out_y


@part
def _distance(points: Floats, first: int, second: int) -> float:
    return length(points[first, 0] - points[second, 0], points[first, 1] - points[second, 1])


@part
def _wrap(points: Floats, order: Ints, hull: Ints) -> int:
    """Andrew's monotone chain: out along one side of the sorted points, and back along the other."""
    last = len(order) - 1
    if _distance(points, order[0], order[last]) == 0:
        hull[0] = order[0]
        return 1
    count, fixed = 0, 1
    for visit in range(2 * last + 1):
        point = order[last - abs(last - visit)]
        if count > 0 and _distance(points, hull[count - 1], point) == 0:
            count -= 1
        while count > fixed and _bend(points, hull[count - 2], hull[count - 1], point)[0] <= 0:
            count -= 1
        hull[count] = point
        count += 1
        if visit == last:
            fixed = count
    return count - 1


@part
def _drop_straight(points: Floats, hull: Ints, count: int) -> int:
    kept = 0
    for index in range(count):
        before, after = hull[kept - 1 if kept else count - 1], hull[index + 1 if index + 1 < count else 0]
        cross, dot = _bend(points, before, hull[index], after)
        if dot <= 0 or cross > _STRAIGHT * dot:
            hull[kept] = hull[index]
            kept += 1
    return kept


@part
def _sort_outline(points: Floats, start: int, order: Ints) -> None:
    """Fill `order` with the rows from `start` on, by x and then y. This is Shell's sort."""
    for place in range(len(order)):
        order[place] = start + place
    gap = len(order)
    while gap > 1:
        gap = gap * 5 // 11 if gap > 4 else 1
        for end in range(gap, len(order)):
            point, at = order[end], end
            x, y = points[point, 0], points[point, 1]
            while at >= gap and (x, y) < (points[order[at - gap], 0], points[order[at - gap], 1]):
                order[at], at = order[at - gap], at - gap
            order[at] = point


@kernel
def convex_cores(points: Floats, counts: Ints, cores: Floats, outlines: Ints) -> int:
    """Fill `cores` with corners, and `outlines` with each core's first corner and count.

    Returns the number of corners, or -1 on meeting an outline that is concave or has a bad count.
    """
    most = min(len(points), MAX_VERTICES)
    order, hull = np.empty(most, np.int64), np.empty(2 * most, np.int64)
    used = stop = 0
    for outline in range(len(outlines)):
        start, stop = stop, stop + counts[outline]
        if not 1 <= stop - start <= MAX_VERTICES:
            return -1
        _sort_outline(points, start, order[: stop - start])
        count = _wrap(points, order[: stop - start], hull)

        # A concave outline is longer than its hull.
        around_hull = around_outline = 0.0
        for index in range(count):
            around_hull += _distance(points, hull[index], hull[(index + 1) % count])
        for point in range(start, stop):
            around_outline += _distance(points, point, point + 1 if point + 1 < stop else start)
        count = _drop_straight(points, hull, count)
        if count > 2 and around_outline > _LONGER * around_hull:
            return -1

        outlines[outline, 0], outlines[outline, 1] = used, count
        for index in range(count):
            cores[used + index, 0], cores[used + index, 1] = points[hull[index], 0], points[hull[index], 1]
        used += count
    return used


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
    cores, outlines = np.empty(points.shape), np.zeros((len(counts), 2), np.int64)
    used = convex_cores(points, counts, cores, outlines)
    if used >= 0:
        return cores[:used], outlines
    bad = np.count_nonzero(outlines[:, 1])  # those before it have their corners
    if not 1 <= counts[bad] <= MAX_VERTICES:
        raise ValueError(f"{name}: outline {bad} has {counts[bad]:,}; give 1 to {MAX_VERTICES:,} vertices")
    raise ValueError(
        f"{name}: outline {bad} is concave or crosses itself; "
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
