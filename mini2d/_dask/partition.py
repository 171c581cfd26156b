"""A k-d partition into half-open cells, whose rows are searched one part at a time.

An extent is a row's low corner and then its high one, along x, y and perhaps the arenas. The cuts come from a
sample, and only even the load.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mini2d._runtime.limits import ANY_ARENA
from mini2d._runtime.types import Flags, Floats, Ints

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
    load, best, least = weights.sum(), None, math.inf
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
    pending, unused = [(0, np.arange(len(sample)), np.repeat([-math.inf, math.inf], axes))], 1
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
