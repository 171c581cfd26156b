"""`Index`, the interface that all indexes share, and the state in which it keeps its bodies and edits."""

import abc
import contextlib
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import (
    as_boxes,
    as_count,
    as_points,
    as_reals,
    as_whole,
    one_each,
    read_only,
    real_array,
)
from mini2d._inputs.rays import as_rays
from mini2d._migration import public, saved_state, state_of
from mini2d._results.hits import Hits
from mini2d._results.html import summary
from mini2d._results.queries import Nearest, RayHits, as_k, hits_with_late_surfaces, one_per_reach
from mini2d._runtime.limits import MAX_BODIES, MAX_PAIRS, TooManyPairs
from mini2d._runtime.threads import Lazy, ProcessLock, run_spans
from mini2d._runtime.types import ARENA_0, NO_BITS, Floats, Ints
from mini2d._search.circles import inner_squares
from mini2d._search.index_kernels import (
    NO_WRAPPING,
    IndexView,
    apply_edit,
    describe_hits,
    emit_within,
    find_first_hits,
    find_nearest_boxes,
    first_absent,
    steps_to_boxes,
)
from mini2d._search.neighbors import neighbors
from mini2d._spatial.collect import Work, collect_pairs, group_keys, in_spans, refuse_flood
from mini2d._spatial.entries import new_entries
from mini2d._spatial.points.metric import OPEN, Period
from mini2d._spatial.probe import probe_boxes, probe_circles
from mini2d._spatial.sweep.driver import sweep_work
from mini2d._spatial.sweep.jobs import single_job
from mini2d._spatial.table import (
    ProxySet,
    Space,
    Table,
    cost_of_scans,
    new_proxy_set,
    rebuild_cost,
    table_of_tree,
    wants_tree,
)
from mini2d._spatial.tree import EMPTY_TREE, SURFACE_AREA, BoxTree, split_tree

_FEW_HITS = 500  # that a wrapping index always finds by walks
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
    """An index at one moment: a base and the edits since. An edit makes a new state, so queries need no lock.

    Bodies that were inserted since have the rows that follow those of the base.
    """

    def __init__(
        self, base: Base, proxies: ProxySet | None = None, inserted: int = 0, removed: int = 0
    ) -> None:
        self.base, self.is_edited = base, proxies is not None
        if proxies is not None:
            self.proxies = proxies
        self.inserted, self.removed = inserted, removed
        self.next_id = base.next_id + inserted
        self._folded: IndexState | None = None

    @cached_property
    def proxies(self) -> ProxySet:
        """Made on first use, like its table. Threads that race to make it all get the same."""
        return vars(self).setdefault("proxies", new_proxy_set())

    @cached_property
    def space(self) -> Space:
        """For the walks, which all skip the dynamic set."""
        return vars(self).setdefault("space", Space(static=self.proxies, dynamic=self.proxies))

    @cached_property
    def view(self) -> IndexView:
        base, (width, height) = self.base, self.base.period
        view = IndexView(space=self.space, boxes=base.boxes, next_id=self.next_id, width=width, height=height)
        if base.next_id > base.size:
            view.skipped, view.ids = base.next_id - base.size, base.ids
        if base.period != OPEN:
            pending = self.proxies.pending
            view.wraps = True
            view.extent = _extent_of(np.vstack([base.extent, pending.boxes[: pending.size]]))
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
        old = self.proxies
        proxies = new_proxy_set(pending=new_entries(old.pending.size + len(boxes)))
        proxies.tombstones = old.tombstones.copy() if self.is_edited else np.zeros(self.base.size, np.bool_)
        apply_edit(old, proxies, rows, boxes)
        return IndexState(self.base, proxies, self.inserted + inserted, self.removed + removed).for_edit(0)

    def folded(self) -> "IndexState":
        """The same bodies as a base with no edits."""
        if self.is_edited and self._folded is None:
            self._folded = self._fold()
        return self if self._folded is None else self._folded

    def _fold(self) -> "IndexState":
        base, pending = self.base, self.proxies.pending
        is_kept = pending.boxes[: pending.size, 0] < np.inf
        rows = pending.refs[: pending.size][is_kept]
        boxes = np.concatenate([base.boxes, np.empty((self.inserted, 4))])
        boxes[rows] = pending.boxes[: pending.size].compress(is_kept, axis=0)
        ids = np.concatenate([base.ids, np.arange(base.next_id, self.next_id, dtype=np.int64)])
        if self.removed:
            living = np.append(~self.proxies.tombstones, np.zeros(self.inserted, np.bool_))
            living[rows] = True
            boxes, ids = boxes.compress(living, axis=0), ids[living]
        return IndexState(Base(boxes, base.period, ids, self.next_id))


@public()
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
    _is_list = False  # its queries scan many bodies that they do not hit
    _period = OPEN
    _state: IndexState

    def __init__(self, boxes: ArrayLike) -> None:
        self._editing = ProcessLock()
        self.update(boxes)

    @abc.abstractmethod
    def _build(self, boxes: Floats) -> Table | BoxTree:
        """The table or the tree that serves queries on `boxes`."""

    def _options(self) -> dict[str, Any]:
        """The constructor's keywords."""
        return {}

    def _as_bodies(self, boxes: ArrayLike) -> Floats:
        """Checked boxes, as the index keeps them."""
        return as_boxes(boxes, "boxes")

    def _require_open(self) -> None:
        if self._period != OPEN:
            raise ValueError(NO_WRAPPING)

    def _counts_first(self, queries: int, max_pairs: int) -> bool:
        """Whether a scan would be slow to find too many hits, which the row sweep can cheaply rule out."""
        return self._is_list and queries * len(self) > max_pairs and 100 * queries > len(self)

    def _refuse_flood(self, areas: Floats, max_pairs: int) -> None:
        both = np.concatenate([areas, self.boxes])
        refuse_flood(sweep_work(both, single_job(len(both), second_from=len(areas))), max_pairs)

    def _built(self, state: IndexState) -> Built:
        def build() -> Built:
            made = self._build(state.base.boxes)
            return Built(table_of_tree(made), made) if isinstance(made, BoxTree) else Built(made)

        built = state.base.built.get(build)
        state.proxies.table = built.table
        return built

    def _tree(self, state: IndexState) -> BoxTree:
        return self._built(state).tree

    def _for_queries(self, count: int) -> tuple[IndexState, int]:
        """A state that is ready for so many queries, and how many of them make a piece of work."""
        state = self._state
        proxies = state.proxies
        if state.is_edited and proxies.scan_cost + cost_of_scans(proxies, count) > rebuild_cost(len(state)):
            state = self._folded()
        return state, self._tree(state).piece_size

    def _stats(self, state: IndexState) -> dict[str, Any]:
        return self._tree(state).stats()

    def _folded(self) -> IndexState:
        """The bodies with no edits pending, for calls that read all of them anyway."""
        state = self._state
        if state.is_edited:
            with self._editing():
                state = self._state = self._state.folded()
        return state

    def __len__(self) -> int:
        return len(self._state)

    def __repr__(self) -> str:
        options = "".join(f", {name}={value}" for name, value in self._options().items() if value is not None)
        return f"{type(self).__name__}({len(self):,} bodies{options})"

    def _repr_html_(self) -> str:
        stats, base = self.stats(), self._folded().base
        return summary(self, {"id": base.ids, "box": base.boxes}, base.ids.shape, stats)

    @property
    def ids(self) -> Ints:
        """`(n,)` ids of the bodies, rising. Read-only, and not changed by later edits."""
        return read_only(self._state.folded().base.ids)

    @property
    def boxes(self) -> Floats:
        """`(n, 4)` boxes in the order of `ids`. Read-only, and not changed by later edits."""
        return read_only(self._state.folded().base.boxes)

    def stats(self) -> dict[str, Any]:
        """Figures on the structure: `bodies`, the `bytes` of its arrays, and others that suit its kind."""
        state = self._folded()
        stats = {"bodies": len(state), **self._stats(state)}
        stats["bytes"] += state.base.boxes.nbytes + state.base.ids.nbytes
        return stats

    def update(self, boxes: ArrayLike) -> None:
        """Replace all bodies with `(n, 4)` boxes or `(n, 2)` points, whose ids are 0 to n - 1."""
        state = IndexState(Base(self._as_bodies(boxes).copy(), self._period))
        if self._builds_at_once:
            self._built(state)
        with self._editing():
            self._state = state

    def insert(self, boxes: ArrayLike) -> Ints:
        """Add `(m, 4)` boxes or `(m, 2)` points, and return their `(m,)` ids. Removed ids are not reused."""
        added = self._as_bodies(boxes)
        with self._editing():
            state = self._state = self._state.for_edit(len(added)).with_inserted(added)
        return np.arange(state.next_id - len(added), state.next_id, dtype=np.int64)

    def move(self, ids: ArrayLike, boxes: ArrayLike) -> None:
        """Give the bodies `ids` new boxes, one each or one for all. A repeated id takes its last box."""
        moved = _as_ids(ids)
        places = one_each(self._as_bodies(boxes), "boxes", (len(moved), 4))
        with self._editing():
            self._state = self._state.for_edit(len(moved)).with_moved(moved, places)

    def remove(self, ids: ArrayLike) -> None:
        """Take out the bodies `ids`, which may repeat. An unknown id raises `KeyError` and removes none."""
        removed = _as_ids(ids)
        with self._editing():
            self._state = self._state.for_edit(len(removed)).with_removed(removed)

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
        state = self._folded()
        if self._counts_first(len(state), max_pairs):
            refuse_flood(sweep_work(state.base.boxes, single_job(len(state))), max_pairs)
        pairs = self._pairs(state, max_pairs, bool(sort))
        return pairs if len(state) == state.next_id else state.base.ids[pairs]

    def _pairs(self, state: IndexState, max_pairs: int, sort: bool) -> Ints:
        """The pairs as rows."""
        return self._tree(state).pairs(max_pairs, sort)

    def query(self, boxes: ArrayLike, *, sort: bool = False, max_pairs: int = MAX_PAIRS) -> Hits:
        """The bodies that each of `(q, 4)` boxes or `(q, 2)` points overlaps or touches.

        `sort` puts each query's ids in rising order, and `max_pairs` limits the hits of all queries together.

        Examples
        --------
        >>> from mini2d import BVH
        >>> BVH([[0, 0, 2, 2], [1, 1, 3, 3]]).query([[2, 2], [3, 3]], sort=True).pairs().tolist()
        [[0, 0], [0, 1], [1, 1]]
        """
        self._require_open()
        areas, max_pairs = as_boxes(boxes, "boxes"), as_count(max_pairs, "max_pairs")
        if self._counts_first(len(areas), max_pairs):
            self._refuse_flood(areas, max_pairs)
        state, piece = self._for_queries(len(areas))
        work = in_spans(probe_boxes, len(areas), piece, state.proxies, areas, NO_BITS, NO_BITS, ARENA_0)
        offsets, rows = _hits_by_query(work, len(areas), sort, max_pairs)
        return Hits(offsets, state.ids_of(rows), state.next_id)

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
        centers, radii = _with_reach(points, radius, "radius", allow_inf=False)
        search = self._within_open if self._period == OPEN else self._within_wrapped
        state, offsets, rows = search(centers, radii, sort, as_count(max_pairs, "max_pairs"))
        vectors = np.empty((len(rows), 2))
        steps_to_boxes(state.view, centers, offsets, rows, vectors)
        return Hits(offsets, state.ids_of(rows), state.next_id, vectors=vectors)

    def _within_open(
        self, centers: Floats, radii: Floats, sort: bool, max_pairs: int
    ) -> tuple[IndexState, Ints, Ints]:
        if self._counts_first(len(centers), max_pairs):
            self._refuse_flood(inner_squares(centers, radii), max_pairs)
        state, piece = self._for_queries(len(centers))
        boxes = np.concatenate([centers, centers], axis=1)
        work = in_spans(probe_circles, len(centers), piece, state.proxies, boxes, radii)
        return state, *_hits_by_query(work, len(centers), sort, max_pairs)

    def _within_wrapped(
        self, centers: Floats, radii: Floats, sort: bool, max_pairs: int
    ) -> tuple[IndexState, Ints, Ints]:
        """Each query takes a walk, until the hits are so many that sorting all points anew costs less."""
        state, piece = self._for_queries(len(centers))
        work = in_spans(emit_within, len(centers), piece, state.view, centers, radii)
        most = min(max_pairs, _FEW_HITS + len(state) // 4)
        with contextlib.suppress(TooManyPairs):
            return state, *_hits_by_query(work, len(centers), sort, most)
        state = state.folded()
        points = state.base.boxes[:, :2]
        hits = neighbors(points, radii, queries=centers, period=self._period, sort=sort, max_pairs=max_pairs)
        return state, hits.offsets, hits.indices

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
        centers, limits = _with_reach(points, max_distance, "max_distance", allow_inf=True)
        k = as_k(k, len(centers), max_pairs)
        state, distances, rows = self._closest(find_nearest_boxes, centers, limits, k)
        if k > rows.shape[1]:
            padding = (0, 0), (0, k - rows.shape[1])
            distances = np.pad(distances, padding, constant_values=np.inf)
            rows = np.pad(rows, padding, constant_values=-1)
        vectors = np.empty((len(centers), k, 2))
        offsets = np.arange(len(centers) + 1, dtype=np.int64) * k
        steps_to_boxes(state.view, centers, offsets, rows.reshape(-1), vectors.reshape(-1, 2))
        return Nearest(state.ids_of(rows), distances, vectors, state.next_id)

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
        self._require_open()
        rays = as_rays(origins, directions, max_distance)
        state, distances, rows = self._closest(find_first_hits, rays.rows, rays.limits, 1, ease=4)
        hit_rows = rows.reshape(-1).astype(np.int32)  # `rows` becomes the caller's

        def find_surfaces() -> tuple[Floats, Floats]:
            points, normals = np.empty((len(hit_rows), 2)), np.empty((len(hit_rows), 2))
            describe_hits(state.view, rays.rows, hit_rows, points, normals)
            return points, normals

        return hits_with_late_surfaces(rays.shape, state.ids_of(rows), distances, find_surfaces)

    def _closest(
        self, find: Callable[..., None], queries: Floats, limits: Floats, k: int, ease: int = 1
    ) -> tuple[IndexState, Floats, Ints]:
        """Run `find` for the `k` best bodies of each query, or for as many as there are.

        A thread takes `ease` times as many of these queries at once as it would of others.
        """
        state, piece = self._for_queries(len(queries))
        k = min(k, max(len(state), 1))
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)

        def answer(start: int, stop: int) -> None:
            state.add_tree_if_due()
            own = slice(start, stop)
            find(state.view, queries[own], limits[own], distances[own], rows[own])

        if k:
            run_spans(answer, len(queries), max(piece * ease // (1 + k // 64), 1))
        return state, distances, rows

    def __getstate__(self) -> dict[str, Any]:
        base = self._state.folded().base
        return state_of(boxes=base.boxes, ids=base.ids, next_id=base.next_id, options=self._options())

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = saved_state(state)
        type(self).__init__(self, [], **state["options"])
        boxes, ids = as_boxes(state["boxes"], "boxes").copy(), _as_ids(state["ids"]).copy()
        base = Base(boxes, self._period, one_each(ids, "ids", (len(boxes),)), state["next_id"])
        self._state = IndexState(base)


def _hits_by_query(work: Work, queries: int, sort: bool, max_pairs: int) -> tuple[Ints, Ints]:
    """The offsets and rows of work that emits [query, row]."""
    keys = collect_pairs(*work, max_pairs, sort, unpacks=False)
    offsets, rows = np.zeros(queries + 2, np.int64), np.empty(len(keys), np.int64)
    group_keys(keys, offsets, rows)
    return offsets[:-1], rows


def _as_ids(ids: ArrayLike) -> Ints:
    return as_whole(ids, "ids").reshape(-1)


def _with_reach(points: ArrayLike, reach: ArrayLike, name: str, allow_inf: bool) -> tuple[Floats, Floats]:
    """Checked points and a distance for each. One point may serve many distances."""
    centers, distances = as_points(points, "points"), real_array(reach, name)
    centers = one_per_reach(centers, distances)
    return centers, as_reals(distances, name, (len(centers),), 0, allow_inf)
