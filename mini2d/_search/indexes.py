"""The kinds of `Index`: `Grid`, three trees that differ in how they split, and two plain lists."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import as_boxes, as_cell_size, as_count, coordinate_array, read_only
from mini2d._migration import public
from mini2d._runtime.types import Bits, Box, Floats, Ints, Record
from mini2d._search.index import Index, IndexState
from mini2d._search.neighbors import as_period, radius_pairs
from mini2d._search.overlap import overlap_pairs
from mini2d._spatial.collect import collect_pairs
from mini2d._spatial.entries import PROXY, entries_of
from mini2d._spatial.grid import cell_ranges, main_extent
from mini2d._spatial.points.metric import OPEN, wrapped
from mini2d._spatial.table import Table, build_table, with_packed_boxes
from mini2d._spatial.tree import (
    EMPTY_TREE,
    LEAF_SIZE,
    MEDIAN,
    QUADRANTS,
    SURFACE_AREA,
    TESTS_PER_PIECE,
    BoxTree,
    centers_of,
    is_outside,
    packed_tree,
    prune,
    sample_of,
    split_tree,
)


@public()
class Grid(Index):
    """A uniform grid, and the index to try first. See `Index` for the methods.

    `pairs` is `overlap_pairs`, which needs no table, so the cells are filled only when a query or one of the
    attributes first needs them. Queries that find the cells too crowded or too empty go to a tree instead.

    Parameters
    ----------
    boxes : (n, 4) or (n, 2) array_like
    cell_size : float, optional
        Changes speed only. By default it is two or three times the side of most bodies.
    period : (width, height), optional
        Wraps the world, as in `radius_pairs`. The bodies must be points, and are kept wrapped. `within` and
        `nearest` then go the short way round, and `query` and `raycast` raise `ValueError`.

    Examples
    --------
    >>> grid = Grid([[1, 1, 3, 3], [6, 1, 12, 3]], cell_size=8)
    >>> grid.shape, grid.cell_ranges.tolist()
    ((1, 2), [[0, 0, 0, 0], [0, 0, 1, 0]])
    >>> grid.offsets.tolist(), grid.indices.tolist()
    ([0, 2, 3], [0, 1, 1])
    >>> Grid([[1, 5], [6, 5]], period=10).nearest([9, 5]).vectors.tolist()
    [[[2.0, 0.0]]]
    """

    _builds_at_once = False

    def __init__(
        self, boxes: ArrayLike, cell_size: float | None = None, *, period: ArrayLike | None = None
    ) -> None:
        self._cell_size, self._period = as_cell_size(cell_size), as_period(period)
        super().__init__(boxes)

    def _options(self) -> dict[str, Any]:
        period = None if self._period == OPEN else self._period
        return {"cell_size": self._cell_size or None, "period": period}

    def _as_bodies(self, boxes: ArrayLike) -> Floats:
        bodies = super()._as_bodies(boxes)
        if self._period == OPEN:
            return bodies
        has_size = (bodies[:, 0] != bodies[:, 2]) | (bodies[:, 1] != bodies[:, 3])
        if has_size.any():
            row = has_size.argmax()
            raise ValueError(f"boxes row {row} is {bodies[row].tolist()}; with a period, give (n, 2) points")
        points = wrapped(bodies[:, :2].copy(), self._period)
        return np.concatenate([points, points], axis=1)

    def _build(self, boxes: Floats) -> Table:
        return with_packed_boxes(build_table(entries_of(boxes), self._cell_size))

    def _pairs(self, state: IndexState, max_pairs: int, sort: bool) -> Ints:
        boxes = state.base.boxes
        if self._period != OPEN:
            return radius_pairs(boxes[:, :2], 0, period=self._period, sort=sort, max_pairs=max_pairs)
        return overlap_pairs(boxes, sort=sort, max_pairs=max_pairs)

    def _shown(self, state: IndexState) -> Table:
        """The same cells as queries use, but with crowds and outliers left in. With no bodies, one cell."""
        boxes = state.base.boxes if state.base.size else np.zeros((1, 4))
        return state.base.shown.get(lambda: build_table(entries_of(boxes), self._cell_size, is_plain=True))

    def _grid(self) -> Record:
        return self._shown(self._folded()).grids[0]

    def _stats(self, state: IndexState) -> dict[str, Any]:
        table = self._shown(state)
        counts = np.diff(table.offsets[:-1]) * bool(len(state))
        arrays = table.entries.boxes, table.entries.refs, table.offsets, table.runs
        return {
            "cell_size": float(table.grids[0]["size"]),
            "cells": len(counts),
            "occupied_cells": int(np.count_nonzero(counts)),
            "largest_cell": int(counts.max()),
            "entries": int(counts.sum()),
            "overflow": table.first_node,
            "bytes": sum(array.nbytes for array in arrays),
        }

    @property
    def cell_size(self) -> float:
        """The side of a cell. A given one is doubled while it would make far more cells than bodies."""
        return float(self._grid()["size"])

    @property
    def origin(self) -> tuple[float, float]:
        """The low corner of cell 0. The outermost cells also take whatever lies beyond them."""
        grid = self._grid()
        x, y = (grid["first"][:2] * grid["size"] + 0.0).tolist()
        return x, y

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows, along y, and of columns. A cell's number is `row * columns + column`."""
        columns, lines = (self._grid()["last"][:2] + 1).tolist()
        return int(lines), int(columns)

    @property
    def cell_ranges(self) -> Ints:
        """`(n, 4)` first column, first row, last column and last row of each body, in the order of `ids`."""
        state = self._folded()
        return read_only(cell_ranges(self._shown(state).grids[0], state.base.boxes))

    @property
    def offsets(self) -> Ints:
        """`(cells + 1,)` places in `indices`: cell `c` holds `indices[offsets[c]:offsets[c + 1]]`."""
        state = self._folded()
        offsets = self._shown(state).offsets[:-1].astype(np.int64)
        return read_only((offsets - offsets[0]) * bool(len(state)))

    @property
    def indices(self) -> Ints:
        """The ids in each cell, rising, one cell after another. A body is in every cell of its range."""
        state = self._folded()
        table = self._shown(state)
        refs = table.entries.refs[table.offsets[0] : table.entries.size if len(state) else 0]
        return read_only(state.base.ids[refs & PROXY])

    @property
    def overflow(self) -> Ints:
        """The ids of bodies that cover too many cells to be entered in them, and are kept in a tree."""
        state = self._folded()
        table = self._shown(state)
        return read_only(state.base.ids[np.sort(table.entries.refs[: table.first_node])])


_MOST_HALVINGS = 1500  # no region of float64 can be halved more often
_MOST_GROWTH = 1.3  # of the nodes of a BVH, before it is built afresh


class _TreeIndex(Index):
    def _node_boxes(self) -> tuple[Floats, Ints]:
        """The `(m, 4)` boxes of the nodes and their `(m,)` depths, for drawing."""
        tree = self._tree(self._folded())
        return tree.node_boxes.copy(), tree.depths.astype(np.int64)


@public()
class QuadTree(_TreeIndex):
    """Splits a region into quadrants wherever it holds too many bodies. See `Index` for the methods.

    A body belongs to the quadrant of its centre, and each node is searched by the box around its bodies,
    so none is stored twice. Quadrants merge again as bodies leave.

    Parameters
    ----------
    boxes : (n, 4) or (n, 2) array_like
    bounds : xmin, ymin, xmax, ymax, optional
        The region to split: by default a square around all but far outliers. Bodies outside it are kept too.
    max_depth : int
        A quadrant this deep stays whole, however many bodies it holds. The root has depth 0.
    max_items : int
        A quadrant with more bodies than this is split.

    Examples
    --------
    >>> tree = QuadTree([[1, 1], [3, 3], [7, 7]], bounds=[0, 0, 8, 8], max_items=1)
    >>> tree.stats()["depth"]
    2
    """

    def __init__(
        self, boxes: ArrayLike, bounds: ArrayLike | None = None, max_depth: int = 64, max_items: int = 8
    ) -> None:
        self._bounds = None if bounds is None else _as_bounds(bounds)
        self._max_depth = as_count(max_depth, "max_depth")
        self._max_items = as_count(max_items, "max_items", 1)
        super().__init__(boxes)

    def _options(self) -> dict[str, Any]:
        return {"bounds": self._bounds, "max_depth": self._max_depth, "max_items": self._max_items}

    def _region(self, boxes: Floats) -> Box:
        if self._bounds is not None or not len(boxes):
            return self._bounds or (0.0, 0.0, 0.0, 0.0)
        xmin, ymin, xmax, ymax = main_extent(boxes, np.arange(len(boxes), dtype=np.int64))
        side = max(xmax - xmin, ymax - ymin)
        return xmin, ymin, max(xmin + side, xmax), max(ymin + side, ymax)

    def _build(self, boxes: Floats) -> BoxTree:
        depth = min(self._max_depth, _MOST_HALVINGS)
        return split_tree(boxes, QUADRANTS, None, self._region(boxes), self._max_items, depth)

    def _node_boxes(self) -> tuple[Floats, Ints]:
        """The quadrants that hold bodies, found by following a body of each leaf down from the root."""
        state = self._folded()
        tree, region = self._tree(state), self._region(state.base.boxes)
        centers = centers_of(tree.boxes[tree.runs[tree.is_leaf, 0]])
        depths = np.where(is_outside(centers, region), -1, tree.depths[tree.is_leaf])
        quadrants, levels = np.tile(region, (len(centers), 1)), [np.array([region])]
        for depth in range(1, depths.max(initial=0) + 1):
            middles = centers_of(quadrants)
            is_halved = np.hstack([centers >= middles, centers < middles])  # by side
            quadrants = np.where(is_halved, np.tile(middles, 2), quadrants)
            levels.append(np.unique(quadrants[depths >= depth], axis=0))
        return np.concatenate(levels), np.repeat(np.arange(len(levels)), [len(level) for level in levels])


def _as_bounds(bounds: ArrayLike) -> Box:
    box = coordinate_array(bounds, "bounds")
    if box.shape not in ((4,), (1, 4)):
        raise ValueError(f"bounds has shape {box.shape}; give one box of xmin, ymin, xmax, ymax")
    return tuple(as_boxes(box, "bounds")[0].tolist())


@public()
class KDTree(_TreeIndex):
    """Halves the bodies at their median along the longer side, again and again. See `Index` for the methods.

    The median is that of a sample of centres, and a node holds two levels of splits.

    Examples
    --------
    >>> KDTree([[0, 0], [5, 0], [9, 9]]).nearest([4, 1]).indices.tolist()
    [[1]]
    """

    def _build(self, boxes: Floats) -> BoxTree:
        return split_tree(boxes, MEDIAN)


def _perimeters(tree: BoxTree) -> Floats:
    xmin, ymin, xmax, ymax = tree.node_boxes.T
    return (xmax - xmin) + (ymax - ymin)


@public()
class BVH(_TreeIndex):
    """A bounding volume hierarchy, split by the surface area heuristic. See `Index` for the methods.

    When the bodies move and their number stays the same, the tree keeps its shape and only refits its boxes.
    It is rebuilt once they have grown by 30% on average. `stats()["refits"]` counts refits since then.

    Examples
    --------
    >>> tree = BVH([[0, 0, 1, 1], [4, 0, 5, 1]])
    >>> tree.update([[1, 0, 2, 1], [5, 0, 6, 1]])
    >>> tree.stats()["refits"]
    1
    """

    _fresh, _refits = EMPTY_TREE, 0  # the last tree that was built afresh, and how often it has been refitted

    def _build(self, boxes: Floats) -> BoxTree:
        built = self._fresh
        if built.size == len(boxes) > 0:
            tree = built.refitted(boxes)
            before = _perimeters(built)
            typical = max(np.median(sample_of(before)), 1e-150)  # keeps tiny nodes from counting for much
            if np.mean((_perimeters(tree) + typical) / (before + typical)) <= _MOST_GROWTH:
                self._refits += 1
                return tree
        tree = split_tree(boxes, SURFACE_AREA)
        self._fresh, self._refits = tree, 0
        return tree

    def stats(self) -> dict[str, Any]:
        """Those of `Index.stats`, and `refits`."""
        return {**super().stats(), "refits": self._refits}


_TESTS_PER_ENTRY = 64  # what an entry costs before its first test


@public()
class BruteForce(Index):
    """Tests every body: the baseline, and quick for small scenes. See `Index` for the methods.

    Examples
    --------
    >>> BruteForce([[0, 0, 2, 2], [2, 2, 3, 3]]).pairs().tolist()
    [[0, 1]]
    """

    _is_list = True

    def _build(self, boxes: Floats) -> BoxTree:
        return packed_tree(boxes, np.arange(len(boxes)), max(len(boxes), 1))


def _sweep_axis(boxes: Floats) -> int:
    """The axis on which fewer bodies of a sample overlap."""
    low_x, low_y, high_x, high_y = np.sort(sample_of(boxes), axis=0).T
    return int(low_y.searchsorted(high_y, "right").sum() < low_x.searchsorted(high_x, "right").sum())


@public()
class SweepAndPrune(Index):
    """Bodies sorted along one axis, which suits long, thin worlds. See `Index` for the methods.

    It sorts along the axis on which fewer bodies overlap. `pairs` tests each body against those that begin
    before it ends, and queries skip stretches of the list by the boxes around them.

    Examples
    --------
    >>> SweepAndPrune([[5, 0, 7, 1], [0, 0, 2, 1], [1, 0, 5, 1]]).pairs(sort=True).tolist()
    [[0, 2], [1, 2]]
    """

    _is_list = True

    def _build(self, boxes: Floats) -> BoxTree:
        return packed_tree(boxes, boxes[:, _sweep_axis(boxes)].argsort(), LEAF_SIZE)

    def _pairs(self, state: IndexState, max_pairs: int, sort: bool) -> Ints:
        tree, axis = self._tree(state), _sweep_axis(state.base.boxes)
        lows, highs = tree.boxes[: tree.size, axis], tree.boxes[: tree.size, axis + 2]
        ends = lows.searchsorted(highs, "right").astype(np.int64)
        work = np.cumsum(ends - np.arange(tree.size) + _TESTS_PER_ENTRY)
        marks = np.arange(0, work.max(initial=0), TESTS_PER_PIECE // 16)[1:]
        cuts = [0, *np.unique(work.searchsorted(marks)).tolist(), tree.size]  # pieces of equal work

        def fill(piece: int, keys: Bits, limit: int) -> int:
            return prune(tree.boxes, tree.rows, ends, cuts[piece], cuts[piece + 1], keys, limit)

        return collect_pairs(fill, np.diff(cuts).tolist(), max_pairs, sort)
