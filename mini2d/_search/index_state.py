"""An index's bodies at one moment. An edit makes a new state, so queries need no lock."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mini2d._runtime.limits import MAX_BODIES
from mini2d._runtime.threads import Lazy
from mini2d._runtime.types import Floats, Ints
from mini2d._search.index_kernels import IndexView, apply_edit, first_absent
from mini2d._spatial.entries import new_entries
from mini2d._spatial.points.metric import OPEN, Period
from mini2d._spatial.table import ProxySet, Space, Table, new_proxy_set, table_of_tree, wants_tree
from mini2d._spatial.tree import EMPTY_TREE, SURFACE_AREA, BoxTree, split_tree

_NO_BOXES = np.empty((0, 4))


class Built(NamedTuple):
    table: Table
    tree: BoxTree = EMPTY_TREE  # if the table is nothing but this


class Base:
    """The bodies that a table is built from, with rising ids, which default to their rows."""

    def __init__(self, boxes: Floats, period: Period, ids: Ints | None = None, next_id: int = 0) -> None:
        self.boxes, self.size, self.period, self._ids = boxes, len(boxes), period, ids
        self.next_id = self.size if ids is None else next_id
        self.built: Lazy[Built] = Lazy()
        self.tree: Lazy[Table] = Lazy()  # for searches that the cells serve badly
        self.shown: Lazy[Table] = Lazy()  # a grid's cells as its attributes show them

    @property
    def ids(self) -> Ints:
        if self._ids is None:
            self._ids = np.arange(self.size, dtype=np.int64)
        return self._ids

    @cached_property
    def extent(self) -> Floats:
        return _extent_of(self.boxes)


def _extent_of(boxes: Floats) -> Floats:
    lows = [boxes[:, side].min(initial=math.inf) for side in (0, 1)]
    return np.array([*lows, *(boxes[:, side].max(initial=-math.inf) for side in (2, 3))])


class IndexState:
    """A base and the edits made since. Bodies inserted since have the rows that follow those of the base."""

    def __init__(
        self, base: Base, proxies: ProxySet | None = None, inserted: int = 0, removed: int = 0
    ) -> None:
        self.base, self.is_edited = base, proxies is not None
        if proxies is not None:
            self.space = Space(static=proxies, dynamic=proxies)
        self.inserted, self.removed = inserted, removed
        self.next_id = base.next_id + inserted
        self._folded: IndexState | None = None

    @cached_property
    def space(self) -> Space:
        """Made on first use, like its table. Threads that race to make it all get the same."""
        proxies = new_proxy_set()
        return vars(self).setdefault("space", Space(static=proxies, dynamic=proxies))

    @cached_property
    def proxies(self) -> ProxySet:
        return self.space.static

    @cached_property
    def view(self) -> IndexView:
        base, (width, height) = self.base, self.base.period
        view = IndexView(space=self.space, boxes=base.boxes, next_id=self.next_id, width=width, height=height)
        if base.next_id > base.size:
            view.skipped, view.ids = base.next_id - base.size, base.ids
        if base.period != OPEN:
            pending = self.proxies.pending
            view.wraps, view.extent = (
                True,
                _extent_of(np.vstack([base.extent, pending.boxes[: pending.size]])),
            )
        return vars(self).setdefault("view", view)

    def __len__(self) -> int:
        return self.base.size + self.inserted - self.removed

    def add_tree_if_due(self) -> None:
        """Add a tree if the cells have served walks badly. Other threads may be walking."""
        proxies, base = self.proxies, self.base
        if proxies.wasted_work and wants_tree(proxies):
            proxies.tree = base.tree.get(lambda: table_of_tree(split_tree(base.boxes, SURFACE_AREA)))

    def ids_of(self, rows: Ints) -> Ints:
        """The id of each row, with -1 left as it is. It overwrites `rows`."""
        size, skipped = self.base.size, self.base.next_id - self.base.size
        if skipped:
            in_base, is_new = (rows >= 0) & (rows < size), rows >= size
            rows[in_base] = self.base.ids[rows[in_base]]
            rows[is_new] += skipped
        return rows

    def rows_of(self, ids: Ints) -> Ints:
        """The row of each id, or a `KeyError`."""
        rows, base = ids, self.base
        if skipped := base.next_id - base.size:
            rows = np.where(ids >= base.next_id, ids - skipped, -1)
            if base.size:
                places = np.minimum(base.ids.searchsorted(ids), base.size - 1)
                rows = np.where(base.ids[places] == ids, places, rows)
        if (place := first_absent(self.proxies, base.size, rows)) >= 0:
            raise KeyError(
                f"ids row {place} is {ids[place]}, which was removed or never given out; see index.ids"
            )
        return rows

    def with_inserted(self, boxes: Floats) -> "IndexState":
        if len(self) + len(boxes) > MAX_BODIES:
            raise ValueError(f"boxes would bring the index past {MAX_BODIES:,} bodies; remove some first")
        first = self.base.size + self.inserted
        return self._edited(np.arange(first, first + len(boxes), dtype=np.int64), boxes, len(boxes), 0)

    def with_moved(self, ids: Ints, boxes: Floats) -> "IndexState":
        rows = self.rows_of(ids)
        if len(rows) > 1 and not (rows[1:] > rows[:-1]).all():
            rows, from_end = np.unique(rows[::-1], return_index=True)
            boxes = boxes.take(len(boxes) - 1 - from_end, axis=0)
        return self._edited(rows, boxes, 0, 0)

    def with_removed(self, ids: Ints) -> "IndexState":
        rows = self.rows_of(ids)
        if len(rows) > 1:
            rows = np.sort(rows)
            rows = rows[np.diff(rows, prepend=-1) > 0]
        return self._edited(rows, _NO_BOXES, 0, len(rows))

    def for_edit(self, count: int) -> "IndexState":
        """Itself, or folded if so many edits would make the pending list too long anyway."""
        # An edit costs as much as the list is long and a rebuild as much as the base: the root balances them.
        is_short = self.proxies.pending.size + self.removed + count <= 16 + 4 * math.isqrt(self.base.size)
        return self if is_short else self.folded()

    def _edited(self, rows: Ints, boxes: Floats, inserted: int, removed: int) -> "IndexState":
        old, count = self.proxies, self.proxies.pending.size
        proxies = new_proxy_set(pending=new_entries(count + len(boxes)))
        proxies.pending.boxes[:count], proxies.pending.tags[:count] = (
            old.pending.boxes[:count],
            old.pending.tags[:count],
        )
        proxies.pending.size, proxies.has_tombstones, proxies.wasted_work = (
            count,
            old.has_tombstones,
            old.wasted_work,
        )
        proxies.tombstones = old.tombstones.copy() if self.is_edited else np.zeros(self.base.size, np.bool_)
        apply_edit(proxies, rows, boxes)
        return IndexState(self.base, proxies, self.inserted + inserted, self.removed + removed).for_edit(0)

    def folded(self) -> "IndexState":
        """The same bodies as a base with no edits."""
        if not self.is_edited:
            return self
        if self._folded is None:
            self._folded = self._fold()
        return self._folded

    def _fold(self) -> "IndexState":
        base, pending = self.base, self.proxies.pending
        is_kept = pending.boxes[: pending.size, 0] < np.inf
        rows = pending.tags[: pending.size][is_kept]
        boxes = np.concatenate([base.boxes, np.empty((self.inserted, 4))])
        boxes[rows] = pending.boxes[: pending.size].compress(is_kept, axis=0)
        ids = np.concatenate([base.ids, np.arange(base.next_id, self.next_id, dtype=np.int64)])
        if self.removed:
            living = np.append(~self.proxies.tombstones, np.zeros(self.inserted, np.bool_))
            living[rows] = True
            boxes, ids = boxes.compress(living, axis=0), ids[living]
        return IndexState(Base(boxes, base.period, ids, self.next_id))
