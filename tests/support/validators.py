"""Assertions that the search structures are sound. They are slow."""

import numpy as np
from numpy.testing import assert_array_equal

import mini2d
from mini2d._search.bsp import BEHIND, IN_FRONT, ON_LINE
from mini2d._search.indexes import _sweep_axis
from mini2d._spatial.entries import FANOUT, PROXY, REPLICA_X, REPLICA_Y, entries_of
from mini2d._spatial.grid import cell_ranges


def validate_tree(tree, bodies):
    """Each body is in one leaf, and each node has the box and the lowest row of its children."""
    order = tree.rows[: tree.size]
    assert_array_equal(np.sort(order), np.arange(len(bodies)))
    assert_array_equal(tree.boxes[: tree.size], bodies[order])
    parents = np.zeros(tree.size + len(tree.runs), int)
    for node, (start, stop) in enumerate(tree.runs):
        entry = tree.size + node
        assert start < stop <= tree.size or entry < start < stop <= start + FANOUT
        below = tree.boxes[start:stop]
        assert tuple(tree.boxes[entry]) == (*below[:, :2].min(axis=0), *below[:, 2:].max(axis=0))
        assert tree.rows[entry] == tree.rows[start:stop].min()
        if start >= tree.size:
            assert (tree.depths[start - tree.size : stop - tree.size] > tree.depths[node]).all()
        parents[start:stop] += 1
    assert_array_equal(parents, np.arange(len(parents)) != tree.size)


def validate_table(table, listed):
    """Each box of `listed` is in its arena's tree, under nodes that hold it, or in all its cells."""
    entries, boxes = table.entries, listed.boxes[: listed.size]
    arenas = listed.arenas[: listed.size] if len(listed.arenas) else np.zeros(listed.size, np.int64)
    assert_array_equal(table.arenas, np.unique(arenas))

    def proxies_below(start, stop):
        proxies = []
        for entry in range(start, stop):
            below = [entries.refs[entry] & PROXY]
            if entry >= table.first_node:
                below = proxies_below(*table.runs[entry - table.first_node])
            assert entries.boxes[entry].tolist() == [*boxes[below, :2].min(0), *boxes[below, 2:].max(0)]
            assert entries.refs[entry] & PROXY == min(below)
            for name in ("layers", "masks") if len(listed.layers) else ():
                assert getattr(entries, name)[entry] == np.bitwise_or.reduce(getattr(listed, name)[below])
            proxies += below
        return proxies

    for number, grid in enumerate(table.grids):
        is_merged = number == len(table.arenas)
        members = np.arange(len(arenas)) if is_merged else np.flatnonzero(arenas == table.arenas[number])
        in_tree = proxies_below(grid["root"], grid["root"] + 1) if grid["root"] else []
        in_cells = np.setdiff1d(members, in_tree)
        assert len(in_tree) + len(in_cells) == len(members) and (grid["columns"] or not len(in_cells))
        if not grid["columns"]:
            continue
        ranges = cell_ranges(grid, boxes[in_cells])
        expected = sorted(
            (y * grid["columns"] + x, proxy, proxy | REPLICA_X * (x > left) | REPLICA_Y * (y > bottom))
            for proxy, (left, bottom, right, top) in zip(in_cells, ranges, strict=True)
            for y in range(bottom, top + 1)
            for x in range(left, right + 1)
        )
        offsets = table.offsets[grid["first_cell"] :][: grid["columns"] * int(grid["last"][1] + 1) + 1]
        cells = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        refs = entries.refs[offsets[0] : offsets[-1]]
        assert list(zip(cells, refs & PROXY, refs, strict=True)) == expected
        assert_array_equal(entries.boxes[offsets[0] : offsets[-1]], boxes[refs & PROXY])


def validate_index(index):
    state = index._state
    (table, tree), boxes, pending = index._built(state), state.base.boxes, state.proxies.pending
    if isinstance(index, mini2d.Grid):
        validate_table(table, entries_of(boxes))
    else:
        validate_tree(tree, boxes)
    if isinstance(index, mini2d.SweepAndPrune):
        assert (np.diff(tree.boxes[: tree.size, _sweep_axis(boxes)]) >= 0).all()
    assert (np.diff(state.base.ids) > 0).all()
    assert (np.diff(pending.refs[: pending.size].astype(int)) > 0).all()
    assert len(state.folded().base.ids) == len(state)


def validate_bsp(bsp):
    """The pieces make up the walls, and each lies where its nodes say."""
    walls, begins, ends = bsp._pieces[np.lexsort(bsp._pieces.T[::-1])].T
    is_first = np.diff(walls, prepend=-1) > 0
    assert_array_equal(walls[is_first], np.arange(len(bsp)))
    assert_array_equal(begins, np.where(is_first, 0, np.roll(ends, 1)))
    assert (ends[np.roll(is_first, -1)] == 1).all()
    tolerance = 16 * ON_LINE * bsp._extent + 1e-300
    under = {-1: np.empty((0, 2))}
    for node in reversed(range(len(bsp._nodes))):
        own = bsp._piece_ends(np.arange(*bsp._nodes[node, :2])).reshape(-1, 2)
        parts = own, under[bsp._nodes[node, BEHIND]], under[bsp._nodes[node, IN_FRONT]]
        on, behind, in_front = ((ends - bsp._lines[node, :2]) @ bsp._lines[node, 2:] for ends in parts)
        assert len(on) and (np.concatenate([abs(on), behind, -in_front]) <= tolerance).all()
        under[node] = np.concatenate(parts)
    assert len(under.get(0, ())) == 2 * len(bsp._pieces)
