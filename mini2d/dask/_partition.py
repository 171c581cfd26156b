"""Cuts the plane and the arenas into half-open cells, and finds the pairs that belong to each.

An extent is a row's low corner and then its high one, along x, y and perhaps the arenas. A row is copied to
each cell that its extent touches. A pair has one reference point, which both its rows reach, and belongs to
the cell that holds that point. So any cuts give an exact answer: they come from a sample, and only even the
load. Along the arenas, the point lies in the later of the two rows' first arenas.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mini2d._runtime.limits import ANY_ARENA
from mini2d._runtime.types import ARENA_0, Bytes, Flags, Floats, Ints
from mini2d._search.arenas import COPY_ARENA, COPY_X, COPY_Y, FIRST_SET, SECOND_SET, marked_work, per_row
from mini2d._search.neighbors import radius_pairs
from mini2d._spatial.collect import collect_pairs
from mini2d._spatial.points.metric import SLACK, Period, widened

_MOST_COPIES = 4  # that a cut may make for each row by which it shrinks the cell


# The k-d partition


class Cut(NamedTuple):
    axis: int
    at: float
    below: int  # that node, and the next is the one above


class Cell(NamedTuple):
    """A cell is one part, unless two sets meet in a pile that no cut thins out.

    The larger set is then dealt out among several parts, each of which gets all of the other.
    """

    parts: range
    deals_second: bool


class Partition(NamedTuple):
    nodes: dict[int, Cut | Cell]  # the root is 0
    cells: Floats  # the extent of each part's cell

    def route(self, extents: Floats, is_second: bool) -> Iterator[tuple[int, Ints]]:
        """Each part that some of `extents` go to, and their rows in rising order."""
        lows, highs = np.split(np.ascontiguousarray(extents.T), 2)
        pending = [(0, np.arange(len(extents)))] if len(extents) else []
        while pending:
            number, rows = pending.pop()
            node = self.nodes[number]
            if isinstance(node, Cut):
                below = rows.compress(lows[node.axis].take(rows) < node.at)
                above = rows.compress(highs[node.axis].take(rows) >= node.at)
                pending += [(node.below + side, own) for side, own in enumerate((below, above)) if len(own)]
            elif node.deals_second == is_second:
                shares = zip(node.parts, np.array_split(rows, len(node.parts)), strict=True)
                yield from ((part, share) for part, share in shares if len(share))
            else:
                yield from ((part, rows) for part in node.parts)


def extents_of(boxes: Floats, arenas: Ints | None) -> Floats:
    """Boxes, with arenas as a third axis, which `ANY_ARENA` spans. Rounding only puts more rows together."""
    if arenas is None:
        return boxes
    first, last = (np.where(arenas == ANY_ARENA, end, arenas) for end in (-math.inf, math.inf))
    return np.column_stack([boxes[:, :2], first, boxes[:, 2:], last])


def _weight_under(sides: Floats, weights: Floats, cuts: Floats) -> Floats:
    order = sides.argsort(kind="stable")
    return np.append(0, weights[order].cumsum())[sides[order].searchsorted(cuts)]


def _best_cut(extents: Floats, weights: Floats, share: float) -> tuple[int, float] | None:
    """The axis and place of a cut that leaves about `share` of the load below it and copies few rows."""
    load = weights.sum()
    best, least = None, math.inf
    for axis, (lows, highs) in enumerate(zip(*np.split(extents.T, 2), strict=True)):
        cuts = np.unique(lows)
        below = _weight_under(lows, weights, cuts)
        above = load - _weight_under(highs, weights, cuts)
        copies, shrinks_by = below + above - load, load - np.maximum(below, above)
        costs = np.maximum(below / share, above / (1 - share)) + copies
        costs[(shrinks_by < 0.5) | (copies > _MOST_COPIES * shrinks_by)] = math.inf
        if costs.min() < least:
            best, least = (axis, float(cuts[costs.argmin()])), costs.min()
    return best


def partition_of(sample: Floats, weights: Floats, is_second: Flags, rows_per_part: int) -> Partition:
    """Cells of about `rows_per_part` rows, from a sample of extents that each stand for `weights` of them."""
    nodes: dict[int, Cut | Cell] = {}
    cells: list[Floats] = []
    axes = sample.shape[1] // 2
    pending = [(0, np.arange(len(sample)), np.repeat([-math.inf, math.inf], axes))]
    unused = 1  # the first node that is free
    while pending:
        number, rows, cell = pending.pop()
        extents, load = sample[rows], weights[rows].sum()
        parts = max(round(load / rows_per_part), 1)
        if parts > 1 and (cut := _best_cut(extents, weights[rows], parts // 2 / parts)):
            axis, at = cut
            nodes[number] = Cut(axis, at, unused)
            cell_below, cell_above = cell.copy(), cell.copy()
            cell_below[axes + axis] = min(at, cell[axes + axis])
            cell_above[axis] = max(at, cell[axis])
            pending.append((unused + 1, rows[extents[:, axes + axis] >= at], cell_above))
            pending.append((unused, rows[extents[:, axis] < at], cell_below))
            unused += 2
        else:
            parts = parts if is_second.any() else 1
            deals_second = bool(2 * weights[rows] @ is_second[rows] > load)
            nodes[number] = Cell(range(len(cells), len(cells) + parts), deals_second)
            cells += [cell] * parts
    return Partition(nodes, np.array(cells))


# The searches. Each tells which cells a row must go to, and finds the pairs of one part.


class Part(NamedTuple):
    """The rows of one task, in rising order."""

    rows: Floats
    arenas: Ints | None
    second_from: int | None  # the first row of the second set, if there are two
    low: Floats  # the corners of the part's cell
    high: Floats

    def arena_marks(self) -> Bytes:
        """`COPY_ARENA` for the rows in `ANY_ARENA`, if they start before this cell."""
        if self.arenas is None or self.low[2] == -math.inf:
            return np.zeros(len(self.rows), np.uint8)
        return (self.arenas == ANY_ARENA) * np.uint8(COPY_ARENA)


class BoxSearch(NamedTuple):
    """The reference point is the low corner of the overlap: the only place where not both are copies."""

    max_pairs: int

    def bounds(self, boxes: Floats) -> Floats:
        return boxes

    def images(self, bounds: Floats) -> Iterator[tuple[Ints, Floats]]:
        return iter(())

    def pairs(self, part: Part) -> Ints:
        marks = part.arena_marks()
        marks |= (part.rows[:, 0] < part.low[0]) * np.uint8(COPY_X)
        marks |= (part.rows[:, 1] < part.low[1]) * np.uint8(COPY_Y)
        if part.second_from is not None:
            marks[: part.second_from] |= FIRST_SET
            marks[part.second_from :] |= SECOND_SET
        arenas = ARENA_0 if part.arenas is None else per_row(part.arenas, "arena", len(marks))
        return collect_pairs(*marked_work(part.rows, marks, arenas), self.max_pairs, False)


class PointSearch(NamedTuple):
    """The reference point is the pair's first point. Each point goes to all the cells within the radius."""

    radius: float
    period: Period
    max_pairs: int

    def _places(self, points: Floats) -> Floats:
        """The points as the cells know them: from 0 to the period along an axis that wraps."""
        places = points.copy() if min(self.period) < math.inf else points
        for axis, length in enumerate(self.period):
            if length < math.inf:
                places[:, axis] %= length
        return places

    def bounds(self, points: Floats) -> Floats:
        rounding = [SLACK * length if length < math.inf else 0.0 for length in self.period]
        places, reach = self._places(points), widened(self.radius) + np.array(rounding)
        return np.hstack([places - reach, places + reach])

    def images(self, bounds: Floats) -> Iterator[tuple[Ints, Floats]]:
        """The rows whose bounds cross a seam, and those bounds on its other side."""
        shifts = [(0.0, length, -length) if length < math.inf else (0.0,) for length in self.period]
        for shift in itertools.islice(itertools.product(*shifts), 1, None):
            crosses = np.ones(len(bounds), np.bool_)
            for axis, step in enumerate(shift):
                if step:
                    crosses &= bounds[:, axis] <= 0 if step > 0 else bounds[:, axis + 2] >= -step
            rows = np.flatnonzero(crosses)
            yield rows, bounds[rows] + np.tile(shift, 2)

    def pairs(self, part: Part) -> Ints:
        period = self.period if min(self.period) < math.inf else None
        pairs = radius_pairs(
            part.rows, self.radius, period=period, arena=part.arenas, max_pairs=self.max_pairs
        )
        x, y = self._places(part.rows).T
        is_inside = (x >= part.low[0]) & (x < part.high[0]) & (y >= part.low[1]) & (y < part.high[1])
        is_kept = is_inside.take(pairs[:, 0])
        if (marks := part.arena_marks()).any():
            is_kept &= marks.take(pairs[:, 0]) & marks.take(pairs[:, 1]) == 0
        return pairs.compress(is_kept, axis=0)


Search = BoxSearch | PointSearch
