"""`Grid`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import as_cell_size, read_only
from mini2d._runtime.names import public
from mini2d._runtime.types import Floats, Ints, Record
from mini2d._search.index import Index
from mini2d._search.overlap import overlap_pairs
from mini2d._search.snapshot import Snapshot
from mini2d._spatial.entries import ROW, entries_of
from mini2d._spatial.grid.cells import cell_ranges
from mini2d._spatial.table import Table, build_table, with_words
from mini2d._spatial.validate import validate_table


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

    Examples
    --------
    >>> grid = Grid([[1, 1, 3, 3], [6, 1, 12, 3]], cell_size=8)
    >>> grid.shape, grid.cell_ranges.tolist()
    ((1, 2), [[0, 0, 0, 0], [0, 0, 1, 0]])
    >>> grid.offsets.tolist(), grid.indices.tolist()
    ([0, 2, 3], [0, 1, 1])
    """

    _builds_at_once = False

    def __init__(self, boxes: ArrayLike, cell_size: float | None = None) -> None:
        self._cell_size = as_cell_size(cell_size)
        super().__init__(boxes)

    def _options(self) -> dict[str, Any]:
        return {"cell_size": self._cell_size or None}

    def _build(self, boxes: Floats) -> Table:
        return with_words(build_table(entries_of(boxes), self._cell_size))

    def _pairs(self, snapshot: Snapshot, max_pairs: int, sort: bool) -> Ints:
        return overlap_pairs(snapshot.base.boxes, sort=sort, max_pairs=max_pairs)

    def _shown(self, snapshot: Snapshot) -> Table:
        """The same cells as queries use, but with crowds and outliers left in. With no bodies, one cell."""
        boxes = snapshot.base.boxes if snapshot.base.size else np.zeros((1, 4))
        return snapshot.base.shown.get(lambda: build_table(entries_of(boxes), self._cell_size, is_plain=True))

    def _grid(self) -> Record:
        return self._shown(self._folded()).grids[0]

    def _stats(self, snapshot: Snapshot) -> dict[str, Any]:
        table = self._shown(snapshot)
        counts = np.diff(table.offsets[:-1]) * bool(len(snapshot))
        arrays = table.entries.boxes, table.entries.tags, table.offsets, table.runs
        return {
            "cell_size": float(table.grids[0]["size"]),
            "cells": len(counts),
            "occupied_cells": int(np.count_nonzero(counts)),
            "largest_cell": int(counts.max()),
            "entries": int(counts.sum()),
            "overflow": table.first_node,
            "bytes": sum(array.nbytes for array in arrays),
        }

    def _validate_table(self, snapshot: Snapshot) -> None:
        validate_table(self._built(snapshot).table, entries_of(snapshot.base.boxes))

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
        snapshot = self._folded()
        return read_only(cell_ranges(self._shown(snapshot).grids[0], snapshot.base.boxes))

    @property
    def offsets(self) -> Ints:
        """`(cells + 1,)` places in `indices`: cell `c` holds `indices[offsets[c]:offsets[c + 1]]`."""
        snapshot = self._folded()
        offsets = self._shown(snapshot).offsets[:-1].astype(np.int64)
        return read_only((offsets - offsets[0]) * bool(len(snapshot)))

    @property
    def indices(self) -> Ints:
        """The ids in each cell, rising, one cell after another. A body is in every cell of its range."""
        snapshot = self._folded()
        table = self._shown(snapshot)
        tags = table.entries.tags[table.offsets[0] : table.entries.size if len(snapshot) else 0]
        return read_only(snapshot.base.ids[tags & ROW])

    @property
    def overflow(self) -> Ints:
        """The ids of bodies that cover too many cells to be entered in them, and are kept in a tree."""
        snapshot = self._folded()
        table = self._shown(snapshot)
        return read_only(snapshot.base.ids[np.sort(table.entries.tags[: table.first_node])])
