"""An index's bodies at one moment. An edit makes a new snapshot, so queries need no lock."""

import math

import numpy as np

from mini2d._arrays import MAX_BODIES, Floats, Ints
from mini2d._index.body_kernels import BodyArrays, apply_edit, first_absent
from mini2d._index.cells import Cells
from mini2d._index.layout import PADDING, Stale
from mini2d._index.lazy import Lazy
from mini2d._index.tree import EMPTY, Tree, one_leaf, split_tree
from mini2d._index.tree_kernels import MEDIAN

Table = Tree | Cells

NO_BOXES = np.empty((0, 4))
_NONE_STALE = np.empty(0, np.uint8)
_TESTS_WORTH_A_TREE = 1 << 16


class Base:
    """The bodies that a table is built from, with rising ids, which default to their rows."""

    def __init__(self, boxes: Floats, ids: Ints | None = None, next_id: int = 0) -> None:
        self.boxes, self.size, self._ids = boxes, len(boxes), ids
        self.next_id = self.size if ids is None else next_id
        self.table: Lazy[Table] = Lazy()

    @property
    def ids(self) -> Ints:
        if self._ids is None:
            self._ids = np.arange(self.size, dtype=np.int64)
        return self._ids


class Snapshot:
    """A base and the edits made since. Bodies inserted since have the rows that follow those of the base."""

    def __init__(
        self,
        base: Base,
        recent: Tree = EMPTY,
        stale: Stale = _NONE_STALE,
        inserted: int = 0,
        removed: int = 0,
    ) -> None:
        self.base, self.recent, self.stale = base, recent, stale
        self.inserted, self.removed = inserted, removed
        self.arrays: BodyArrays = base.boxes, stale, recent.rows[: recent.size], recent.boxes
        self.next_id = base.next_id + inserted
        self._folded: Snapshot | None = None

    def __len__(self) -> int:
        return self.base.size + self.inserted - self.removed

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
        if (place := first_absent(self.arrays, rows)) >= 0:
            raise KeyError(
                f"ids row {place} is {ids[place]}, which was removed or never given out; see index.ids"
            )
        return rows

    def with_inserted(self, boxes: Floats) -> "Snapshot":
        if len(self) + len(boxes) > MAX_BODIES:
            raise ValueError(f"boxes would bring the index past {MAX_BODIES:,} bodies; remove some first")
        first = self.base.size + self.inserted
        return self._edited(np.arange(first, first + len(boxes), dtype=np.int64), boxes, len(boxes), 0)

    def with_moved(self, ids: Ints, boxes: Floats) -> "Snapshot":
        rows = self.rows_of(ids)
        if len(rows) > 1 and not (rows[1:] > rows[:-1]).all():
            rows, from_end = np.unique(rows[::-1], return_index=True)
            boxes = boxes.take(len(boxes) - 1 - from_end, axis=0)
        return self._edited(rows, boxes, 0, 0)

    def with_removed(self, ids: Ints) -> "Snapshot":
        rows = self.rows_of(ids)
        if len(rows) > 1:
            rows = np.sort(rows)
            rows = rows[np.diff(rows, prepend=-1) > 0]
        return self._edited(rows, NO_BOXES, 0, len(rows))

    def _edited(self, rows: Ints, boxes: Floats, inserted: int, removed: int) -> "Snapshot":
        size = self.base.size
        stale = self.stale.copy() if len(self.stale) else np.zeros(size // 8 + 1, np.uint8)
        room = self.recent.size + len(boxes) + 1 + PADDING
        recent_rows, recent_boxes = np.zeros(room, np.int32), np.empty((room, 4))
        count = apply_edit(self.arrays, rows, boxes, stale, recent_rows, recent_boxes)
        recent_rows[count], recent_boxes[count:] = 0, 0
        recent = one_leaf(recent_boxes, recent_rows, count)
        edited = Snapshot(self.base, recent, stale, self.inserted + inserted, self.removed + removed)
        # An edit costs as much as the list is long and a rebuild as much as the base: the root balances them.
        return edited.folded() if count + edited.removed > 16 + 4 * math.isqrt(size) else edited

    def folded(self) -> "Snapshot":
        """The same bodies as a base with no edits."""
        if not len(self.stale):
            return self
        if self._folded is None:
            self._folded = self._fold()
        return self._folded

    def _fold(self) -> "Snapshot":
        base, (_, _, recent_rows, recent_boxes) = self.base, self.arrays
        boxes = np.concatenate([base.boxes, np.empty((self.inserted, 4))])
        boxes[recent_rows] = recent_boxes[: len(recent_rows)]
        ids = np.concatenate([base.ids, np.arange(base.next_id, self.next_id, dtype=np.int64)])
        if self.removed:
            living = np.unpackbits(self.stale, count=len(ids), bitorder="little") == 0
            living[base.size :] = False
            living[recent_rows] = True
            boxes, ids = boxes.compress(living, axis=0), ids[living]
        return Snapshot(Base(boxes, ids, self.next_id))

    def recent_for(self, queries: int) -> Tree:
        """The recent bodies: as a plain list, or as a tree if there are enough queries to repay one."""
        recent = self.recent
        if queries < 128 or queries * recent.size < _TESTS_WORTH_A_TREE:
            return recent
        tree = split_tree(recent.boxes[: recent.size], MEDIAN)
        tree.rows[:] = recent.rows[tree.rows]
        return tree
