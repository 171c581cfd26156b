"""`Grid`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._arrays import Floats, Ints, as_cell_size, read_only
from mini2d._index.base import Index
from mini2d._index.cells import Cells
from mini2d._index.layout import PADDING
from mini2d._index.snapshot import Snapshot
from mini2d._overlap import overlap_pairs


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

    def _build(self, boxes: Floats) -> Cells:
        return Cells(boxes, self._cell_size)

    def _pairs(self, snapshot: Snapshot, max_pairs: int, sort: bool) -> Ints:
        return overlap_pairs(snapshot.base.boxes, sort=sort, max_pairs=max_pairs)

    def _cells(self) -> Cells:
        return self._table(self._folded())

    @property
    def cell_size(self) -> float:
        """The side of a cell. A given one is doubled while it would make far more cells than bodies."""
        return self._cells().cell_size

    @property
    def origin(self) -> tuple[float, float]:
        """The low corner of cell 0. The outermost cells also take whatever lies beyond them."""
        return self._cells().origin

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows, along y, and of columns. A cell's number is `row * columns + column`."""
        return self._cells().shape

    @property
    def cell_ranges(self) -> Ints:
        """`(n, 4)` first column, first row, last column and last row of each body, in the order of `ids`."""
        return read_only(self._cells().ranges.astype(np.int64))

    @property
    def offsets(self) -> Ints:
        """`(cells + 1,)` places in `indices`: cell `c` holds `indices[offsets[c]:offsets[c + 1]]`."""
        return read_only(self._cells().offsets)

    @property
    def indices(self) -> Ints:
        """The ids in each cell, rising, one cell after another. A body is in every cell of its range."""
        snapshot = self._folded()
        return read_only(snapshot.base.ids[self._table(snapshot).rows[:-PADDING]])

    @property
    def overflow(self) -> Ints:
        """The ids of bodies that cover too many cells to be entered in them, and are kept in a tree."""
        snapshot = self._folded()
        return read_only(snapshot.base.ids[self._table(snapshot).overflow])
