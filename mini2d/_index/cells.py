"""`Cells`, the grid's table. `layout` describes its arrays."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mini2d._arrays import Floats
from mini2d._index.cell_kernels import find_ranges, scatter
from mini2d._index.layout import GAVE_UP, PADDING, Stale
from mini2d._index.lazy import Lazy
from mini2d._index.measures import Box
from mini2d._index.tree import QUERIES_PER_PIECE, Tree, main_extent, sample_of, split_tree
from mini2d._index.tree_kernels import SURFACE_AREA, enclose

# A table has at most this many cells, and this many entries, whatever the cell size.
_ROOM_PER_BODY = 4
_SPARE_ROOM = 1 << 14


def _suitable_size(bodies: Floats, extent: Box) -> float:
    """A cell of 2.5 times the side of most bodies, or larger so as to hold three of them."""
    if not len(bodies):
        return 1.0
    sample = sample_of(bodies)
    sides = np.sort((sample[:, 2:] - sample[:, :2]).sum(axis=1)) / 2
    width, height = extent[2] - extent[0], extent[3] - extent[1]
    share = 3 / len(bodies)
    spacing = max(math.sqrt(width * share) * math.sqrt(height), max(width, height) * share)
    return max(2.5 * float(sides[len(sides) * 2 // 3]), spacing) or 1.0


def _lay_out(extent: Box, size: float, room: int) -> tuple[float, list[int], list[int]]:
    """The cell size, doubled until the cells fit in `room`, and on each axis the first cell and how many."""
    size = max(size, max(map(abs, extent)) * 2.0**-48, 1e-200)  # or rounding would merge edges
    while True:
        first = [math.floor(low / size) for low in extent[:2]]
        counts = [math.floor(high / size) - low + 1 for low, high in zip(first, extent[2:], strict=True)]
        if math.prod(counts) <= room:
            return size, first, counts
        size *= 2


def _edges(first: int, count: int, size: float) -> Floats:
    edges = np.arange(first, first + count + 1, dtype=np.float64) * size
    edges[0], edges[-1] = -np.inf, np.inf
    return edges


class Cells:
    """Bodies sorted into square cells, with a tree for those that cover too many. It never changes."""

    piece_size = QUERIES_PER_PIECE

    def __init__(self, bodies: Floats, cell_size: float) -> None:
        room = _ROOM_PER_BODY * len(bodies) + _SPARE_ROOM
        extent = main_extent(bodies)
        size, first, (columns, lines) = _lay_out(extent, cell_size or _suitable_size(bodies, extent), room)
        self.cell_size, self.origin, self.shape = size, (first[0] * size, first[1] * size), (lines, columns)
        xs, ys = _edges(first[0], columns, size), _edges(first[1], lines, size)

        self.ranges, covered = np.empty((len(bodies), 4), np.int32), np.empty(len(bodies), np.int64)
        find_ranges(bodies, xs, ys, 1 / size, self.ranges, covered)
        most = room
        while (entries := covered.sum(where=(fits := covered <= most))) > room:
            most = max(min(most, covered.max()) // 4, _ROOM_PER_BODY)
        self.overflow = np.flatnonzero(~fits)

        self.offsets = np.zeros(lines * columns + 1, np.int64)
        boxes, self.rows = np.empty((entries + PADDING, 4)), np.zeros(entries + PADDING, np.int32)
        boxes[entries:] = 0
        scatter(bodies, self.ranges, np.flatnonzero(fits), columns, self.offsets, boxes, self.rows)
        self.arrays = boxes, self.rows, self.offsets, xs, ys, 1 / size, enclose(bodies)

        self._bodies = bodies
        self._large = split_tree(bodies, SURFACE_AREA, self.overflow)
        self._whole: Lazy[Tree] = Lazy()

    def search(self, find: Callable[..., int], recent: Tree, stale: Stale, *args: Any) -> int:
        """As for a tree. If the cells prove too crowded or too empty for these queries, a tree answers."""
        result = self._large.search(find, recent, stale, *args, cells=self.arrays)
        if result != GAVE_UP:
            return result
        whole = self._whole.get(lambda: split_tree(self._bodies, SURFACE_AREA))
        return whole.search(find, recent, stale, *args)

    def stats(self) -> dict[str, Any]:
        counts = np.diff(self.offsets)
        held = sum(array.nbytes for array in (*self.arrays[:5], self.ranges, self.overflow))
        return {
            "cell_size": self.cell_size,
            "cells": len(counts),
            "occupied_cells": int(np.count_nonzero(counts)),
            "largest_cell": int(counts.max()),
            "entries": int(self.offsets[-1]),
            "overflow": len(self.overflow),
            "bytes": held + self._large.stats()["bytes"],
        }

    def validate(self, bodies: Floats) -> None:
        """Assert that each body is in just the cells that it covers, or else in the tree."""
        boxes, rows, offsets, xs, ys, *_ = self.arrays
        assert (np.diff(xs) > 0).all() and (np.diff(ys) > 0).all()
        assert np.array_equal(self.ranges[:, ::2], xs.searchsorted(bodies[:, ::2], "right") - 1)
        assert np.array_equal(self.ranges[:, 1::2], ys.searchsorted(bodies[:, 1::2], "right") - 1)
        expected = sorted(
            (line * self.shape[1] + column, row)
            for row in np.setdiff1d(np.arange(len(bodies)), self.overflow)
            for line in range(self.ranges[row, 1], self.ranges[row, 3] + 1)
            for column in range(self.ranges[row, 0], self.ranges[row, 2] + 1)
        )
        cells = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        assert offsets[0] == 0 and list(zip(cells, rows[:-PADDING], strict=True)) == expected
        assert np.array_equal(boxes[:-PADDING], bodies[rows[:-PADDING]])
        self._large.validate(bodies, self.overflow)
