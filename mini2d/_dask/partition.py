"""A k-d partition of the plane into half-open cells, whose rows are searched one part at a time.

A pair belongs to the cell that holds the low corner of its overlap. That is the only cell in which the two
boxes are not both copies along one axis, so any cuts give an exact answer. The sample only evens the load.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mini2d._runtime.types import Bytes, Flags, Floats, Ints
from mini2d._search.arenas import COPY_X, COPY_Y

_MOST_COPIES = 4  # that a cut may make for each row by which it shrinks the cell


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
    corners: Floats  # the low corner of each part's cell

    def route(self, boxes: Floats, is_second: bool) -> Iterator[tuple[int, Ints]]:
        """Each part that some of `boxes` go to, and their rows in rising order."""
        sides, pending = np.ascontiguousarray(boxes.T), [(0, np.arange(len(boxes)))]
        while pending:
            number, rows = pending.pop()
            node = self.nodes[number]
            if isinstance(node, Cut):
                below = rows.compress(sides[node.axis].take(rows) < node.at)
                above = rows.compress(sides[node.axis + 2].take(rows) >= node.at)
                pending += [(node.below + side, own) for side, own in enumerate((below, above)) if len(own)]
            elif node.deals_second == is_second:
                shares = zip(node.parts, np.array_split(rows, len(node.parts)), strict=True)
                yield from ((part, share) for part, share in shares if len(share))
            else:
                yield from ((part, rows) for part in node.parts)

    def marks(self, part: int, rows: Floats) -> Bytes:
        """The axes along which each box or point of a part starts before its cell."""
        x, y = self.corners[part]
        return (rows[:, 0] < x) * np.uint8(COPY_X) | (rows[:, 1] < y) * np.uint8(COPY_Y)


def _weight_under(sides: Floats, weights: Floats, cuts: Floats) -> Floats:
    order = sides.argsort(kind="stable")
    return np.append(0, weights[order].cumsum())[sides[order].searchsorted(cuts)]


def _best_cut(boxes: Floats, weights: Floats, share: float) -> tuple[int, float] | None:
    """The axis and place of a cut that leaves about `share` of the load below it and copies few boxes."""
    load, best, least = weights.sum(), None, math.inf
    for axis in range(2):
        cuts = np.unique(boxes[:, axis])
        below = _weight_under(boxes[:, axis], weights, cuts)
        above = load - _weight_under(boxes[:, axis + 2], weights, cuts)
        copies, shrinks_by = below + above - load, load - np.maximum(below, above)
        costs = np.maximum(below / share, above / (1 - share)) + copies
        costs[(shrinks_by < 0.5) | (copies > _MOST_COPIES * shrinks_by)] = math.inf
        if costs.min() < least:
            best, least = (axis, float(cuts[costs.argmin()])), costs.min()
    return best


def partition_of(sample: Floats, weights: Floats, is_second: Flags, rows_per_part: int) -> Partition:
    """Cells of about `rows_per_part` boxes, from a sample in which each box stands for `weights` of them."""
    nodes: dict[int, Cut | Cell] = {}
    corners: list[tuple[float, float]] = []
    pending, unused = [(0, np.arange(len(sample)), (-math.inf, -math.inf))], 1
    while pending:
        number, rows, corner = pending.pop()
        boxes, load = sample[rows], weights[rows].sum()
        parts = max(round(load / rows_per_part), 1)
        if parts > 1 and (cut := _best_cut(boxes, weights[rows], parts // 2 / parts)):
            axis, at = cut
            nodes[number] = Cut(axis, at, unused)
            pending.append(
                (unused + 1, rows[boxes[:, axis + 2] >= at], (corner[0], at) if axis else (at, corner[1]))
            )
            pending.append((unused, rows[boxes[:, axis] < at], corner))
            unused += 2
        else:
            parts = parts if is_second.any() else 1
            deals_second = bool(2 * weights[rows] @ is_second[rows] > load)
            nodes[number] = Cell(range(len(corners), len(corners) + parts), deals_second)
            corners += [corner] * parts
    return Partition(nodes, np.array(corners))
