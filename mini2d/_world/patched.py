"""Trees that outlive small changes, so that taking one coin out of a large level costs no rebuild.

A changed body is struck out of the table in place. If it still belongs there it is *loose*: the loose bodies
have a small table of their own, the patch, which is built anew after each change.
"""

import math
from collections.abc import Callable

import numpy as np

from mini2d._arrays import ALL, MAX_COORDINATE, Bits, Flags, Floats, Ints
from mini2d._blocks import LANES
from mini2d._broadphase.probe import probe
from mini2d._broadphase.shortcuts import add_shortcuts
from mini2d._broadphase.table import BODY, NO_ROOT, Table, empty_nodes
from mini2d._pairs import collect_pairs
from mini2d._world.traversal import Tree

_NO_ROWS = np.empty(0, np.int64)

# A joint is a node with two children, which every walk enters.
_JOINT_SIDES = np.full((4, LANES), MAX_COORDINATE) * [[-1], [-1], [1], [1]]
_JOINT_BITS = np.array([ALL, ALL] + [0] * (LANES - 2), np.uint64)


def most_loose(count: int) -> int:
    """How many of `count` bodies may be loose before a whole new table is cheaper than ever more patches."""
    return max(0, math.isqrt(16 * count) - 100)


def _roots(table: Table, arenas: Ints) -> Ints:
    """`table.roots`, laid out for sorted `arenas` that include its own."""
    roots = np.full(len(arenas) + 2, NO_ROOT, np.int64)
    roots[arenas.searchsorted(table.arenas)], roots[-2:] = table.roots[:-2], table.roots[-2:]
    return roots


def _copy_nodes(source: Table, target: Table, start: int) -> None:
    place = slice(start, start + len(source.sides))
    target.sides[place], target.children[place] = source.sides, source.children
    target.layers[place], target.masks[place] = source.layers, source.masks


class PatchedTree:
    """A table over the bodies in the rising `rows`. Call `note` before a change, and `mend` before a use."""

    def __init__(self, table: Table, rows: Ints) -> None:
        self.rows, self.loose = rows, _NO_ROWS
        self._table = self._patch = table
        self._tree: Tree | None = (*table, rows)
        self._noted: list[Ints] = []
        self._backlog = 0
        self._lanes: Ints | None = None  # for each of `rows`, the flat lanes that hold it
        self._roomy: Table | None = None  # a copy of the table, with spare nodes for the patch

    def note(self, rows: Ints) -> bool:
        """Note rows that may change, appear or go. Returns whether the tree is still worth mending."""
        self._backlog += len(rows)
        if 4 * self._backlog > len(self.rows):
            return False
        self._noted.append(rows.copy())
        return True

    def mend(self, members: Callable[[Ints], Ints], table_of: Callable[[Ints], Table]) -> bool:
        """Catch up with the noted rows, of which `members` belong here. Returns False if too many do."""
        if self._noted:
            changed = np.unique(np.concatenate([self.loose, *self._noted]))
            loose = members(changed)
            if len(loose) > most_loose(len(self.rows)):
                return False
            self._strike(changed)
            self._tree, self._patch, self.loose = None, table_of(loose) if len(loose) else self._patch, loose
            self._noted, self._backlog = [], 0
        return True

    def renumbered(self, alive: Flags) -> "PatchedTree":
        """This mended tree, for a store that keeps only the `alive` rows."""
        # A dead row takes the number of the living one before it, which a search still finds first.
        numbers = np.cumsum(alive, dtype=np.int64) - 1
        tree = object.__new__(PatchedTree)
        rows = np.where(self.rows < 0, -1, numbers.take(self.rows))
        vars(tree).update(vars(self), rows=rows, loose=numbers.take(self.loose), _tree=None, _noted=[])
        return tree

    @property
    def tree(self) -> Tree:
        """The table and the patch as one, for walks."""
        if self._tree is None:
            self._tree = self._grafted() if len(self.loose) else (*self._table, self.rows)
        return self._tree

    def loose_pairs(self, boxes: Floats, filters: tuple[Bits, Bits, Ints], max_pairs: int) -> Ints:
        """`(m, 2)` places in `boxes` and in `loose` that may meet. Only for a tree with loose bodies."""
        patch, lattice, entries = add_shortcuts(self._patch, boxes[:0], 0.0)  # too small to get any

        def fill(_: int, keys: Bits, limit: int) -> int:
            return probe(patch[:], lattice, entries, boxes, *filters, True, 0, len(boxes), keys, limit)

        return collect_pairs(fill, [len(boxes)], max_pairs, False)

    def _strike(self, rows: Ints) -> None:
        if self._lanes is None:
            children = self._table.children
            lanes = np.flatnonzero((children >= BODY) & (self._table.sides[:, 0] < np.inf))
            self._lanes = lanes[children.take(lanes).argsort()].reshape(len(self.rows), -1)
        places = self.rows.searchsorted(rows)
        nodes, slots = np.divmod(self._lanes[places[self.rows.take(places, mode="clip") == rows]], LANES)
        for table in (self._table, self._roomy):
            if table is not None:
                table.sides[nodes, :, slots] = np.inf, np.inf, -np.inf, -np.inf
                table.layers[nodes, slots] = 0

    def _grafted(self) -> Tree:
        """Put the patch's nodes after the table's, and a joint over each two roots that serve one arena."""
        table, patch = self._table, self._patch
        start, stop = len(table.sides), len(table.sides) + len(patch.sides)
        arenas = np.union1d(table.arenas, patch.arenas)
        old, new = _roots(table, arenas), _roots(patch, arenas)
        new[new != NO_ROOT] += start
        both = ((old != NO_ROOT) & (new != NO_ROOT)).nonzero()[0]
        end = stop + len(both)
        roomy = self._with_room(end)
        sides, children, layers, masks = roomy[:4]
        _copy_nodes(patch, roomy, start)
        children[start:stop] += np.where(patch.children >= BODY, len(self.rows), start).astype(np.uint32)
        sides[stop:end], layers[stop:end], masks[stop:end] = _JOINT_SIDES, _JOINT_BITS, _JOINT_BITS
        children[stop:end, 0], children[stop:end, 1] = old[both], new[both]
        roots = np.maximum(old, new)
        roots[both] = np.arange(stop, end)
        return (*roomy[:4], arenas, roots, np.concatenate([self.rows, self.loose]))

    def _with_room(self, needed: int) -> Table:
        if self._roomy is None or len(self._roomy.sides) < needed:
            table = self._table
            roomy = Table(*empty_nodes(2 * needed - len(table.sides) + 64), table.arenas, table.roots)
            _copy_nodes(table, roomy, 0)
            self._roomy = roomy
        return self._roomy
