"""`Index`: the interface that all indexes share, and all of its input checks."""

import abc
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._arrays import (
    Floats,
    Ints,
    as_boxes,
    as_count,
    as_integers,
    as_points,
    as_reals,
    one_each,
    read_only,
    real_array,
)
from mini2d._errors import MAX_PAIRS
from mini2d._html import summary
from mini2d._index.body_kernels import describe_hits, steps_to_boxes
from mini2d._index.closest import find_first_hits, find_nearest
from mini2d._index.gather import gather
from mini2d._index.lazy import ProcessLock
from mini2d._index.saving import saved_state, state_of
from mini2d._index.snapshot import Base, Snapshot, Table
from mini2d._results.collect import collect_hits, sorted_hits
from mini2d._results.hits import Hits
from mini2d._results.nearest import Nearest, as_k, one_per_reach
from mini2d._results.rays import RayHits, as_rays
from mini2d._runtime.threads import run_spans, spans

_NO_RADII = np.empty(0)


class Index(abc.ABC):
    """Boxes that can be searched and edited: the base class of `Grid`, `BVH` and the other indexes.

    All of them give the same answers, and differ only in speed. Bodies are known by int64 ids, which start
    as the rows of `boxes`. Any number of threads may query an index at once.

    Parameters
    ----------
    boxes : (n, 4) or (n, 2) array_like
        Rows of xmin, ymin, xmax, ymax, or points. They are copied.

    Examples
    --------
    >>> from mini2d import Grid
    >>> index = Grid([[0, 0, 2, 2], [1, 1, 3, 3], [8, 0, 9, 1]])
    >>> index.pairs().tolist()
    [[0, 1]]
    >>> index.move(2, [3, 3, 4, 4])
    >>> index.pairs(sort=True).tolist()
    [[0, 1], [1, 2]]
    """

    _builds_at_once = True
    _snapshot: Snapshot

    def __init__(self, boxes: ArrayLike) -> None:
        self._editing = ProcessLock()
        self.update(boxes)

    @abc.abstractmethod
    def _build(self, boxes: Floats) -> Table:
        """The table that serves queries on `boxes`."""

    def _options(self) -> dict[str, Any]:
        """The constructor's keywords."""
        return {}

    def _table(self, snapshot: Snapshot) -> Any:
        return snapshot.base.table.get(lambda: self._build(snapshot.base.boxes))

    def _folded(self) -> Snapshot:
        """The bodies with no edits pending, for calls that read all of them anyway."""
        snapshot = self._snapshot
        if len(snapshot.stale):
            with self._editing():
                snapshot = self._snapshot = self._snapshot.folded()
        return snapshot

    def __len__(self) -> int:
        return len(self._snapshot)

    def __repr__(self) -> str:
        options = "".join(f", {name}={value}" for name, value in self._options().items() if value is not None)
        return f"{type(self).__name__}({len(self):,} bodies{options})"

    def _repr_html_(self) -> str:
        stats, base = self.stats(), self._folded().base
        return summary(self, {"id": base.ids, "box": base.boxes}, base.ids.shape, stats)

    @property
    def ids(self) -> Ints:
        """`(n,)` ids of the bodies, rising. Read-only, and not changed by later edits."""
        return read_only(self._snapshot.folded().base.ids)

    @property
    def boxes(self) -> Floats:
        """`(n, 4)` boxes in the order of `ids`. Read-only, and not changed by later edits."""
        return read_only(self._snapshot.folded().base.boxes)

    def stats(self) -> dict[str, Any]:
        """Figures on the structure: `bodies`, the `bytes` of its arrays, and others that suit its kind."""
        snapshot = self._folded()
        stats = {"bodies": len(snapshot), **self._table(snapshot).stats()}
        stats["bytes"] += snapshot.base.boxes.nbytes + snapshot.base.ids.nbytes
        return stats

    def update(self, boxes: ArrayLike) -> None:
        """Replace all bodies with `(n, 4)` boxes or `(n, 2)` points, whose ids are 0 to n - 1."""
        snapshot = Snapshot(Base(as_boxes(boxes, "boxes").copy()))
        if self._builds_at_once:
            self._table(snapshot)
        with self._editing():
            self._snapshot = snapshot

    def insert(self, boxes: ArrayLike) -> Ints:
        """Add `(m, 4)` boxes or `(m, 2)` points, and return their `(m,)` ids. Removed ids are not reused."""
        added = as_boxes(boxes, "boxes")
        with self._editing():
            snapshot = self._snapshot = self._snapshot.with_inserted(added)
        return np.arange(snapshot.next_id - len(added), snapshot.next_id, dtype=np.int64)

    def move(self, ids: ArrayLike, boxes: ArrayLike) -> None:
        """Give the bodies `ids` new boxes, one each or one for all. A repeated id takes its last box."""
        moved = _as_ids(ids)
        places = one_each(as_boxes(boxes, "boxes"), "boxes", (len(moved), 4))
        with self._editing():
            self._snapshot = self._snapshot.with_moved(moved, places)

    def remove(self, ids: ArrayLike) -> None:
        """Take out the bodies `ids`, which may repeat. An unknown id raises `KeyError` and removes none."""
        removed = _as_ids(ids)
        with self._editing():
            self._snapshot = self._snapshot.with_removed(removed)

    def pairs(self, sort: bool = False, *, max_pairs: int = MAX_PAIRS) -> Ints:
        """Every two bodies that overlap or touch.

        Parameters
        ----------
        sort : bool
            Put the rows in lexicographic order. Otherwise the order depends on the kind of index.
        max_pairs : int
            Raise `TooManyPairs` rather than return more pairs than this.

        Returns
        -------
        (m, 2) int64 array of ids, the lower one first.
        """
        max_pairs = as_count(max_pairs, "max_pairs")
        snapshot = self._folded()
        pairs = self._pairs(snapshot, max_pairs, bool(sort))
        return pairs if len(snapshot) == snapshot.next_id else snapshot.base.ids[pairs]

    def _pairs(self, snapshot: Snapshot, max_pairs: int, sort: bool) -> Ints:
        """The pairs as rows."""
        return self._table(snapshot).pairs(max_pairs, sort)

    def query(self, boxes: ArrayLike, *, sort: bool = False, max_pairs: int = MAX_PAIRS) -> Hits:
        """The bodies that each of `(q, 4)` boxes or `(q, 2)` points overlaps or touches.

        `sort` puts each query's ids in rising order, and `max_pairs` limits the hits of all queries together.

        Examples
        --------
        >>> from mini2d import BVH
        >>> BVH([[0, 0, 2, 2], [1, 1, 3, 3]]).query([[2, 2], [3, 3]], sort=True).pairs().tolist()
        [[0, 0], [0, 1], [1, 1]]
        """
        snapshot = self._snapshot
        offsets, rows = self._gather(snapshot, as_boxes(boxes, "boxes"), _NO_RADII, max_pairs)
        hits = Hits(offsets, snapshot.ids_of(rows), snapshot.next_id)
        return sorted_hits(hits) if sort else hits

    def within(
        self, points: ArrayLike, radius: ArrayLike, *, sort: bool = False, max_pairs: int = MAX_PAIRS
    ) -> Hits:
        """The bodies whose boxes come within `radius`, one for all or one each, of `(q, 2)` points.

        The `vectors` and `distances` of the hits lead to the nearest place in each box, and are zero from
        inside it. `sort` and `max_pairs` are as for `query`.

        Examples
        --------
        >>> from mini2d import KDTree
        >>> KDTree([[3, 4, 5, 5], [9, 9, 9, 9]]).within([0, 0], 5).distances.tolist()
        [5.0]
        """
        snapshot = self._snapshot
        centers, radii = _with_reach(points, radius, "radius", allow_inf=False)
        offsets, rows = self._gather(snapshot, centers, radii, max_pairs)
        vectors = np.empty((len(rows), 2))
        steps_to_boxes(snapshot.arrays, centers, offsets, rows, vectors)
        hits = Hits(offsets, snapshot.ids_of(rows), snapshot.next_id, vectors=vectors)
        return sorted_hits(hits) if sort else hits

    def _gather(
        self, snapshot: Snapshot, queries: Floats, radii: Floats, max_pairs: int
    ) -> tuple[Ints, Ints]:
        max_pairs = as_count(max_pairs, "max_pairs")
        table, recent = self._table(snapshot), snapshot.recent_for(len(queries))

        def fill(start: int, stop: int, counts: Ints, found: Ints, limit: int) -> int:
            parts = queries[start:stop], radii[start:stop], counts[start:stop]
            return table.search(gather, recent, snapshot.stale, *parts, found, limit)

        return collect_hits(fill, spans(len(queries), table.piece_size), max_pairs)

    def nearest(
        self, points: ArrayLike, k: int = 1, max_distance: ArrayLike = math.inf, *, max_pairs: int = MAX_PAIRS
    ) -> Nearest:
        """The `k` bodies whose boxes are nearest to each of `(q, 2)` points, no farther than `max_distance`.

        The result's arrays are `(q, k)`, padded with -1 and `inf`, and `max_pairs` limits `q * k`.

        Examples
        --------
        >>> from mini2d import QuadTree
        >>> QuadTree([[1, 0], [0, 2]]).nearest([0, 0], k=3).indices.tolist()
        [[0, 1, -1]]
        """
        snapshot = self._snapshot
        centers, limits = _with_reach(points, max_distance, "max_distance", allow_inf=True)
        k = as_k(k, len(centers), max_pairs)
        distances, rows = self._closest(snapshot, find_nearest, centers, limits, min(k, len(snapshot)))
        if k > len(snapshot):
            padding = (0, 0), (0, k - len(snapshot))
            distances = np.pad(distances, padding, constant_values=np.inf)
            rows = np.pad(rows, padding, constant_values=-1)
        vectors = np.empty((len(centers), k, 2))
        offsets = np.arange(len(centers) + 1, dtype=np.int64) * k
        steps_to_boxes(snapshot.arrays, centers, offsets, rows.reshape(-1), vectors.reshape(-1, 2))
        return Nearest(snapshot.ids_of(rows), distances, vectors)

    def raycast(
        self, origins: ArrayLike, directions: ArrayLike, max_distance: ArrayLike = math.inf
    ) -> RayHits:
        """The first box that each ray meets.

        A ray that grazes a box hits it. One that starts in or on a box hits at distance 0, with a zero
        normal.

        Parameters
        ----------
        origins, directions : (..., 2) array_like
            Their leading axes broadcast. Directions may have any length; a zero one tests the origin alone.
        max_distance : float or array_like
            In world units, like the distances returned.

        Examples
        --------
        >>> from mini2d import Grid
        >>> hit = Grid([[4, 2, 6, 5]]).raycast([[0, 3], [0, 7]], [1, 0])
        >>> hit.distances.tolist(), hit.normals.tolist()
        ([4.0, inf], [[-1.0, 0.0], [0.0, 0.0]])
        """
        snapshot = self._snapshot
        rays = as_rays(origins, directions, max_distance)
        distances, rows = self._closest(snapshot, find_first_hits, rays.rows, rays.limits, 1)
        points, normals = np.empty((len(rows), 2)), np.empty((len(rows), 2))
        describe_hits(snapshot.arrays, rays.rows, rows.reshape(-1), points, normals)
        return rays.hits(snapshot.ids_of(rows), distances, points, normals)

    def _closest(
        self, snapshot: Snapshot, find: Callable[..., int], queries: Floats, limits: Floats, k: int
    ) -> tuple[Floats, Ints]:
        table, recent = self._table(snapshot), snapshot.recent_for(len(queries))
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)

        def answer(start: int, stop: int) -> None:
            parts = (array[start:stop] for array in (queries, limits, distances, rows))
            table.search(find, recent, snapshot.stale, *parts)

        if k:
            run_spans(answer, len(queries), max(table.piece_size // (1 + k // 64), 1))
        return distances, rows

    def __getstate__(self) -> dict[str, Any]:
        base = self._snapshot.folded().base
        return state_of(boxes=base.boxes, ids=base.ids, next_id=base.next_id, options=self._options())

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = saved_state(state)
        type(self).__init__(self, [], **state["options"])
        boxes, ids = as_boxes(state["boxes"], "boxes").copy(), _as_ids(state["ids"]).copy()
        self._snapshot = Snapshot(Base(boxes, one_each(ids, "ids", (len(boxes),)), state["next_id"]))

    def _validate(self) -> None:
        """Assert that the structure is sound. It is slow, and meant for tests."""
        snapshot = self._snapshot
        self._table(snapshot).validate(snapshot.base.boxes)
        assert (np.diff(snapshot.base.ids) > 0).all() and (np.diff(snapshot.arrays[2]) > 0).all()
        assert len(snapshot.folded().base.ids) == len(snapshot)


def _as_ids(ids: ArrayLike) -> Ints:
    return as_integers(ids, "ids").reshape(-1)


def _with_reach(points: ArrayLike, reach: ArrayLike, name: str, allow_inf: bool) -> tuple[Floats, Floats]:
    """Checked points and a distance for each. One point may serve many distances."""
    centers, distances = as_points(points, "points"), real_array(reach, name)
    centers = one_per_reach(centers, distances)
    return centers, as_reals(distances, name, (len(centers),), 0, allow_inf)
