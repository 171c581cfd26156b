"""The two searches. Each tells which cells a row must go to, and finds the pairs that belong to one part.

A pair has one reference point, which both its rows reach, and belongs to the cell that holds that point. So
any cuts give an exact answer. Along the arenas, the point lies in the later of the two rows' first arenas.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mini2d._runtime.limits import ANY_ARENA
from mini2d._runtime.types import ARENA_0, Bytes, Floats, Ints
from mini2d._search.arenas import COPY_ARENA, COPY_X, COPY_Y, FIRST_SET, SECOND_SET, marked_work, per_row
from mini2d._search.neighbors import radius_pairs
from mini2d._spatial.collect import collect_pairs
from mini2d._spatial.points.metric import SLACK, Period, widened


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
