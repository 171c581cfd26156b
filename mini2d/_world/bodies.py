"""The store of a world's bodies: columns of rows in order of id, and the tables made from them.

A removed body keeps its row, marked dead, until `compacted` makes a new store. Each change first notes
what it outdates and takes effect in its last statement, so that Ctrl-C leaves the store sound.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from mini2d._arrays import MAX_BODIES, Bits, Floats, Ints, one_each
from mini2d._broadphase import Broadphase
from mini2d._broadphase.table import Table, build_table
from mini2d._narrow.shape import BOX, POLYGON, Shapes
from mini2d._world.options import HIDDEN, OPTIONS, Array, Option, as_ids, refuse, rotations
from mini2d._world.outlines import spanned
from mini2d._world.patched import PatchedTree, most_loose
from mini2d._world.row_kernels import bound_rows, find_rows, flag_near, scatter
from mini2d._world.traversal import Tree, Trees

Value = TypeVar("Value")

_GEOMETRY = frozenset(["position", "radius", "half_size", "angle"])
_FILTERS = frozenset(["layer", "mask", "arena"])

# What each kind of change outdates.
_MOVED = ("dynamic_boxes",)
_REFILTERED = (*_MOVED, "dynamic_filters", "brief_filters")
_REGROUPED = (*_REFILTERED, "dynamic_rows", "static_rows", "living_rows", "population", "shapes")

STATIC, DYNAMIC = True, False

# A scan of the dynamic bodies is this many times cheaper than their tree, from about this many bodies on.
_SCANS_PER_TREE = 32
FEWEST_TO_SCAN = 1024


class _kept(Generic[Value]):
    """`functools.cached_property` without its lock, which older Pythons share between all worlds."""

    def __init__(self, make: Callable[[Any], Value]) -> None:
        self._make = make

    def __get__(self, bodies: Any, owner: type) -> Value:
        if bodies is None:
            return self  # type: ignore[return-value]
        value = vars(bodies)[self._make.__name__] = self._make(bodies)
        return value


def _with_room(array: Array, used: int, needed: int) -> Array:
    if needed <= len(array):
        return array
    grown = np.empty((max(needed, used * 3 // 2 + 16), *array.shape[1:]), array.dtype)
    grown[:used] = array[:used]
    return grown


def _words(array: Array) -> Bits:
    return array.reshape(-1).view(np.uint64)


class Bodies:
    """`bodies["velocity"]` is a column, dead rows included. After moving dynamic rows, call `moved`."""

    def __init__(self, cell_size: float | None) -> None:
        self.cell_size = cell_size
        self.options: dict[str, Option] = dict(OPTIONS)
        self.defaults = HIDDEN | {name: option.default for name, option in OPTIONS.items()}
        self.columns = {name: np.empty((0, *row.shape), row.dtype) for name, row in self.defaults.items()}
        self.vertices = np.empty((0, 2))
        self.count = self.vertex_count = self.next_id = 0
        self.most_corners = 1  # of any polygon: a measure of how long one exact test may take
        self._trees: dict[bool, PatchedTree] = {}  # for STATIC and for DYNAMIC, while they are worth mending
        self._broadphase: Broadphase | None = None  # it shares the table of the static tree
        self._scans = 0  # by `trees_near`, since the last large move

    def __getitem__(self, name: str) -> Array:
        return self.columns[name][: self.count]

    def _forget(self, names: tuple[str, ...]) -> None:
        kept = vars(self)
        for name in names:
            kept.pop(name, None)

    def moved(self) -> None:
        self._forget(_MOVED)
        self._trees.pop(DYNAMIC, None)
        self._scans = 0

    def _note(self, group: bool, rows: Ints) -> None:
        """Tell a group's tree that these rows may change. It ignores those that are not its own."""
        if group is DYNAMIC and len(rows) > most_loose(self.count):
            self.moved()
        elif group in self._trees and len(rows) and not self._trees[group].note(rows):
            del self._trees[group]

    def _note_each(self, rows: Ints, static: Array) -> None:
        """`_note`, given whether each row is static."""
        has_static = static.any()
        self._note(DYNAMIC, rows[~static] if has_static else rows)
        if has_static:
            self._note(STATIC, rows[static])

    @_kept
    def population(self) -> int:
        return int(np.count_nonzero(self["_alive"]))

    @_kept
    def living_rows(self) -> Ints:
        return _places(self["_alive"])

    @_kept
    def dynamic_rows(self) -> Ints:
        return _places(self["_alive"] > self["static"])

    @_kept
    def static_rows(self) -> Ints:
        return _places(self["_alive"] & self["static"])

    @_kept
    def shapes(self) -> Shapes:
        columns = self["_kind"], self["position"], self["radius"], self["half_size"]
        return (*columns, self["_rotation"], self["_outline"], self.vertices)

    def _filters(self, rows: Ints) -> tuple[Bits, Bits, Ints]:
        return self["layer"].take(rows), self["mask"].take(rows), self["arena"].take(rows)

    @_kept
    def dynamic_filters(self) -> tuple[Bits, Bits, Ints]:
        """The layer, mask and arena of each of `dynamic_rows`."""
        return self._filters(self.dynamic_rows)

    @_kept
    def brief_filters(self) -> list[Any]:
        """`dynamic_filters`, with one int for a value that all share, which saves the broadphase work."""
        return [int(row[0]) if len(row) and (row == row[0]).all() else row for row in self.dynamic_filters]

    @_kept
    def dynamic_boxes(self) -> Floats:
        return bound_rows(self.shapes, self.dynamic_rows)

    def _table(self, rows: Ints) -> Table:
        return build_table(bound_rows(self.shapes, rows), *self._filters(rows))

    def _members(self, group: bool, rows: Ints) -> Ints:
        rows = rows[rows < self.count]  # an `add` may have been interrupted
        return rows[self["_alive"].take(rows) & (self["static"].take(rows) == group)]

    def _mended(self, group: bool) -> PatchedTree | None:
        tree = self._trees.get(group)
        if tree is None or tree.mend(partial(self._members, group), self._table):
            return tree
        del self._trees[group]
        self._scans = 0
        return None

    def statics(self) -> tuple[Broadphase, PatchedTree]:
        """The static bodies. Those of the broadphase are places in the tree's `rows`, and lack the loose."""
        broadphase, tree = self._broadphase, self._mended(STATIC)
        if broadphase is None or tree is None:
            rows = self.static_rows
            boxes, (layer, mask, arena) = bound_rows(self.shapes, rows), self._filters(rows)
            broadphase = Broadphase(boxes, layer=layer, mask=mask, arena=arena, cell_size=self.cell_size)
            tree = PatchedTree(broadphase._table, rows)
            self._broadphase, self._trees[STATIC] = broadphase, tree
        return broadphase, tree

    @property
    def static_tree(self) -> Tree:
        return self.statics()[1].tree

    def trees_near(self, points: Floats, reach: Callable[[], float], masks: Bits) -> Trees:
        """Trees that serve at least the queries with `masks` within `reach()` of the bounds of `points`."""
        dynamic = self._mended(DYNAMIC)
        if dynamic is None:
            rows = self._scan(points, reach, masks)
            if rows is not None:
                return self.static_tree, (*self._table(rows), rows)
            table = build_table(self.dynamic_boxes, *self.dynamic_filters)
            dynamic = self._trees[DYNAMIC] = PatchedTree(table, self.dynamic_rows)
        return self.static_tree, dynamic.tree

    def _scan(self, points: Floats, reach: Callable[[], float], masks: Bits) -> Ints | None:
        """The dynamic rows that are near, or None if it is time for a tree of them all.

        A game moves everything and then asks a few local questions, which do not repay a whole new tree.
        """
        rows = self.dynamic_rows
        if len(rows) < FEWEST_TO_SCAN or self._scans >= _SCANS_PER_TREE:
            return None
        points = np.ascontiguousarray(points).reshape(-1, 2)
        near = _places(flag_near(self.dynamic_boxes, self.dynamic_filters[0], points, reach(), masks))
        self._scans += 1 + _SCANS_PER_TREE * (len(near) + FEWEST_TO_SCAN // 2) // len(rows)
        return rows.take(near) if 2 * len(near) <= len(rows) else None

    def find(self, ids: Ints) -> tuple[Ints, int]:
        """The flat rows of `ids`, -1 for those not alive, and the first place of such an id or -1."""
        rows = np.empty(ids.size, np.int64)
        return rows, find_rows(self["_id"], self["_alive"], ids.reshape(-1), rows)

    def rows_of(self, ids: Any, name: str = "ids") -> Ints:
        """The rows of living bodies, in the shape of `ids`."""
        wanted = as_ids(ids, name)
        rows, missing = self.find(wanted)
        if missing >= 0:
            body = wanted.flat[missing]
            fate = "was removed" if 0 <= body < self.next_id else "is not an id of this world"
            place = f" row {np.unravel_index(missing, wanted.shape)[0]}" if wanted.ndim else ""
            raise KeyError(f"{name}{place} is {body}, which {fate}; keep those where world.has({name})")
        return rows.reshape(wanted.shape)

    def add_column(self, name: str, option: Option) -> None:
        column = np.empty((self.count, *option.default.shape), option.default.dtype)
        column[:] = option.default
        self.columns[name] = column
        self.defaults[name] = option.default
        self.options[name] = option

    def add(self, count: int, values: dict[str, Array], vertices: Floats | None = None) -> Ints:
        """Append bodies, from checked values for all or for each. `_outline` counts into `vertices`."""
        start, stop = self.count, self.count + count
        if stop > MAX_BODIES:
            raise ValueError(f"that would make {stop:,} bodies; a world holds at most {MAX_BODIES:,}")
        self._forget(_REGROUPED)
        ids = np.arange(self.next_id, self.next_id + count, dtype=np.int64)
        values = self.defaults | values | {"_id": ids}
        self._note_each(ids + (start - self.next_id), one_each(values["static"], "static", (count,)))
        if values["angle"] is not self.defaults["angle"]:
            values["_rotation"] = rotations(values["angle"])
        if vertices is not None:
            used = self.vertex_count
            values["_outline"] = values["_outline"] + (used, 0)
            self.vertices = _with_room(self.vertices, used, used + len(vertices))
            self.vertices[used : used + len(vertices)] = vertices
            self.vertex_count += len(vertices)
            self.most_corners = max(self.most_corners, int(values["_outline"][:, 1].max()))
        columns = self.columns
        for name, value in values.items():
            if len(columns[name]) < stop:
                columns[name] = _with_room(columns[name], start, stop)
            columns[name][start:stop] = value
        self.next_id, self.count = self.next_id + count, stop
        return ids

    def remove(self, rows: Ints) -> None:
        self._forget(_REGROUPED)
        self._note_each(rows, self["static"].take(rows))
        self["_alive"][rows] = False

    def write(self, name: str, rows: Ints, values: Array) -> None:
        """Store checked values, one for all or one for each of the flat `rows`."""
        column = self[name]
        values = one_each(values, name, (len(rows), *column.shape[1:]))
        if name == "half_size":
            shapeless = (self["_kind"].take(rows) != BOX) & values.any(axis=1)
            refuse(shapeless, values, name, "only boxes have a half size, so write radius instead")
        if name == "static":
            flipped = rows[column.take(rows) != values]
            self._forget(_REGROUPED if len(flipped) else ())
            self._note(STATIC, flipped)
            self._note(DYNAMIC, flipped)
        elif name in _GEOMETRY or name in _FILTERS:
            self._forget(_MOVED if name in _GEOMETRY else _REFILTERED)
            self._note(DYNAMIC, rows)
            self._note(STATIC, self._changed_statics(column, rows, values))
        try:
            self._store(column, rows, values)
            if name == "angle":
                self._turn(rows)
        except KeyboardInterrupt:
            if name == "angle":  # or the shapes would disagree with their angles
                self._turn(rows)
            raise

    def _turn(self, rows: Ints) -> None:
        self._store(self["_rotation"], rows, rotations(self["angle"].take(rows)))

    def _store(self, column: Array, rows: Ints, values: Array) -> None:
        if len(rows) == self.count and rows is self.living_rows:
            column[:] = values
        elif column.itemsize == 8 and len(rows):
            scatter(_words(column), rows, _words(values), values.size // len(rows))
        else:
            column[rows] = values

    def _changed_statics(self, column: Array, rows: Ints, values: Array) -> Ints:
        if STATIC not in self._trees or not len(self._trees[STATIC].rows):
            return rows[:0]
        places = self["static"].take(rows).nonzero()[0]
        rows = rows.take(places)
        if not len(rows):
            return rows
        changed = np.flatnonzero(column.take(rows, axis=0) != values.take(places, axis=0))
        return rows.take(changed // column[0].size)

    @property
    def is_sparse(self) -> bool:
        return 3 * self.population + 64 < 2 * self.count

    def compacted(self) -> "Bodies":
        """A store of the living bodies alone, and of the vertices that they use."""
        living = self.living_rows
        packed = Bodies(self.cell_size)
        packed.options, packed.defaults = dict(self.options), dict(self.defaults)
        packed.columns = {name: self[name].take(living, axis=0) for name in self.defaults}
        packed.count, packed.next_id = len(living), self.next_id
        polygons = _places(packed["_kind"] == POLYGON)
        if len(polygons):
            outline = packed["_outline"]
            firsts, one_user, users = np.unique(outline[polygons, 0], return_index=True, return_inverse=True)
            counts = outline[polygons[one_user], 1]
            packed.vertex_count, packed.most_corners = int(counts.sum()), int(counts.max())
            packed.vertices = self.vertices[spanned(firsts, counts)]
            outline[polygons, 0] = (np.cumsum(counts) - counts)[users]
        return packed

    def successor(self) -> "Bodies":
        """`compacted`, which takes over the static tree unless that is mostly dead too."""
        packed, tree = self.compacted(), self._mended(STATIC)
        if tree is not None and len(tree.rows) <= 2 * len(packed.static_rows):
            packed._broadphase, packed._trees[STATIC] = self._broadphase, tree.renumbered(self["_alive"])
        return packed


def _places(flags: Array) -> Ints:
    return flags.nonzero()[0].astype(np.int64, copy=False)
