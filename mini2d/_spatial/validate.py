"""Asserts that a table is sound. It is slow, and meant for tests."""

import numpy as np

from mini2d._spatial.entries import GUEST_X, GUEST_Y, ROW, Entries
from mini2d._spatial.grid.cells import cell_ranges
from mini2d._spatial.table import Table


def validate_table(table: Table, listed: Entries) -> None:
    """Each box of `listed` must be in its arena's tree, under nodes that hold it, or in all its cells."""
    entries, boxes = table.entries, listed.boxes[: listed.size]
    arenas = listed.arenas[: listed.size] if len(listed.arenas) else np.zeros(listed.size, np.int64)
    assert np.array_equal(table.arenas, np.unique(arenas))

    def rows_below(start: int, stop: int) -> list[int]:
        rows: list[int] = []
        for entry in range(start, stop):
            is_node = entry >= table.first_node
            below = (
                rows_below(*table.runs[entry - table.first_node]) if is_node else [entries.tags[entry] & ROW]
            )
            assert entries.boxes[entry].tolist() == [*boxes[below, :2].min(0), *boxes[below, 2:].max(0)]
            assert entries.tags[entry] & ROW == min(below)
            for name in ("layers", "masks") if len(listed.layers) else ():
                assert getattr(entries, name)[entry] == np.bitwise_or.reduce(getattr(listed, name)[below])
            rows += below
        return rows

    for number, grid in enumerate(table.grids):
        members = np.flatnonzero(
            arenas == table.arenas[number] if number < len(table.arenas) else arenas == arenas
        )
        in_tree = rows_below(grid["root"], grid["root"] + 1) if grid["root"] else []
        in_cells = np.setdiff1d(members, in_tree)
        assert len(in_tree) + len(in_cells) == len(members) and (grid["columns"] or not len(in_cells))
        if grid["columns"]:
            expected = sorted(
                (
                    line * grid["columns"] + column,
                    row,
                    row | GUEST_X * (column > left) | GUEST_Y * (line > bottom),
                )
                for row, (left, bottom, right, top) in zip(
                    in_cells, cell_ranges(grid, boxes[in_cells]), strict=True
                )
                for line in range(bottom, top + 1)
                for column in range(left, right + 1)
            )
            offsets = table.offsets[grid["first_cell"] :][: grid["columns"] * int(grid["last"][1] + 1) + 1]
            cells, tags = (
                np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)),
                entries.tags[offsets[0] : offsets[-1]],
            )
            assert list(zip(cells, tags & ROW, tags, strict=True)) == expected
            assert np.array_equal(entries.boxes[offsets[0] : offsets[-1]], boxes[tags & ROW])
