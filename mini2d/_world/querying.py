"""`World`'s queries on exact shapes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._arrays import ALL, Floats, Ints, as_boxes, as_count, as_points, as_reals, one_each
from mini2d._errors import MAX_PAIRS
from mini2d._html import summary
from mini2d._results import Hits, Nearest, RayHits
from mini2d._results.collect import collect_hits, sorted_hits
from mini2d._results.nearest import as_k
from mini2d._results.rays import FirstHits, Rays, as_rays, as_vectors, common_shape, flattened
from mini2d._runtime.threads import run_spans, spans
from mini2d._world.base import WorldBase
from mini2d._world.options import Array, as_flags, as_floats, as_ids, as_layers, as_whole
from mini2d._world.query_kernels import (
    Filters,
    Impacts,
    cast_bodies,
    cast_rays,
    find_nearest,
    find_overlaps,
    measure,
)
from mini2d._world.row_kernels import bound_rows
from mini2d._world.traversal import STACK

_QUERIES_PER_PIECE = 2048
_TESTS_PER_PIECE = 1 << 27  # if every query had to test every body, since Ctrl-C waits for a piece


class Sweep(FirstHits):
    """The first thing that blocks each of `q` moving bodies.

    Attributes
    ----------
    indices : (q,) int64
        The id that was hit, or -1.
    fractions : (q,) float64
        The share of the displacement, from 0 to 1, that is free; `inf` if nothing is in the way.
    points : (q, 2) float64
        Where the two touch at that moment, or NaN.
    normals : (q, 2) float64
        Unit vectors out of the surface that was hit, or zero.

    Examples
    --------
    >>> from mini2d import World
    >>> world = World()
    >>> wall = world.add_boxes((40.5, 0), (0.5, 5), static=True)
    >>> hit = world.sweep(world.add_circles((0, 0), 0.5), (100, 0))
    >>> hit.fractions.tolist(), hit.normals.tolist()
    ([0.395], [[-1.0, 0.0]])
    """

    def __init__(self, indices: Ints, fractions: Floats, points: Floats, normals: Floats) -> None:
        self.indices, self.fractions, self.points, self.normals = indices, fractions, points, normals

    def __repr__(self) -> str:
        return f"Sweep({self.indices.size:,} bodies, {self.found.sum():,} found)"

    def _repr_html_(self) -> str:
        return summary(self, ["indices", "fractions", "points", "normals"], self.indices.shape)


def _per_query(array: Array, name: str, shape: tuple[int, ...]) -> Array:
    """Flat values, one for each query or just one for all."""
    return (array if array.size == 1 else one_each(array, name, shape)).reshape(-1)


def _repeated(rows: Array, *values: Any) -> Array:
    """`rows`, but a single query is asked once for each entry of a list among `values`."""
    if len(rows) == 1:
        for value in values:
            is_list = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) == 1
            if is_list and len(value) != 1:
                return rows.repeat(len(value), axis=0)
    return rows


def _as_switch(triggers: Any) -> bool:
    flags = as_flags(triggers, "triggers")
    if flags.ndim:
        raise ValueError(f"triggers has shape {flags.shape}; give one True or False for the whole call")
    return bool(flags)


def _most(values: Floats) -> float:
    return float(values.max(initial=0.0))


def _walking(kernel: Callable[..., Any], *first: Any) -> Callable[..., Any]:
    """Like `partial`, and each call, which may be on any thread, gets a stack of its own."""
    return lambda *rest: kernel(np.empty((STACK, 2)), *first, *rest)


class Querying(WorldBase):
    """Queries answer in ids. `query` describes the filters that they all take."""

    def query(
        self,
        boxes: ArrayLike,
        *,
        mask: ArrayLike = ALL,
        arena: ArrayLike = 0,
        ignore: ArrayLike | None = None,
        sort: bool = False,
        max_pairs: int = MAX_PAIRS,
    ) -> Hits:
        """The bodies, triggers included, whose shapes touch each box.

        Parameters
        ----------
        boxes : (q, 4) or (q, 2) array_like
            Rows of xmin, ymin, xmax, ymax, or points.
        mask : int or (q,) array_like
            Only bodies with one of these layer bits are found.
        arena : int or (q,) array_like
        ignore : (q,) or (q, k) array_like, optional
            Ids to leave out; -1 for none. They may have been removed.
        sort : bool
            Has no effect: each query's ids always rise.

        Examples
        --------
        >>> from mini2d import World
        >>> world = World()
        >>> ids = world.add_circles([(0, 0), (3, 0)], 1)
        >>> world.query([0.9, 0.9, 3, 2])[0].tolist()
        [1]
        """
        areas = _repeated(as_boxes(boxes, "boxes"), mask, arena)
        with self._lock:
            filters = self._filters((len(areas),), mask, arena, ignore)
            offsets, rows = self._overlaps(filters, areas, np.zeros(1), max_pairs)
            return Hits(offsets, self._ids_of(rows), self._bodies.next_id)

    def within(
        self,
        points: ArrayLike,
        radius: ArrayLike,
        *,
        mask: ArrayLike = ALL,
        arena: ArrayLike = 0,
        ignore: ArrayLike | None = None,
        sort: bool = False,
        max_pairs: int = MAX_PAIRS,
    ) -> Hits:
        """The bodies whose shapes come within `radius`, one for all or one each, of `(q, 2)` points.

        Distances and vectors lead to the nearest point of a shape, and are 0 inside it. See `query`.
        """
        centres = _repeated(as_points(points, "points"), radius, mask, arena)
        reaches = _per_query(as_floats(radius, "radius", 0.0), "radius", (len(centres),))
        with self._lock:
            filters = self._filters((len(centres),), mask, arena, ignore)
            offsets, rows = self._overlaps(filters, np.concatenate([centres, centres], 1), reaches, max_pairs)
            return Hits(
                offsets, self._ids_of(rows), self._bodies.next_id, *self._measure(centres, offsets, rows)
            )

    def nearest(
        self,
        points: ArrayLike,
        k: int = 1,
        max_distance: ArrayLike = math.inf,
        *,
        mask: ArrayLike = ALL,
        arena: ArrayLike = 0,
        ignore: ArrayLike | None = None,
        max_pairs: int = MAX_PAIRS,
    ) -> Nearest:
        """The `k` bodies whose shapes are nearest to each of `(q, 2)` points. See `within` and `query`."""
        centres = _repeated(as_points(points, "points"), max_distance, mask, arena)
        count = len(centres)
        k = as_k(k, count, max_pairs)
        reaches = as_reals(max_distance, "max_distance", (count,), 0.0, allow_inf=True)
        rows = np.empty((count, k), np.int64)
        with self._lock:
            bodies, filters = self._bodies, self._filters((count,), mask, arena, ignore)
            if rows.size:
                trees = bodies.trees_near(centres, partial(_most, reaches), filters[0])
                search = _walking(find_nearest, bodies.shapes, trees, filters, centres, reaches)
                self._in_pieces(search, count, rows, np.empty((count, k)), cost=k)
            distances, vectors = self._measure(
                centres, k * np.arange(count + 1, dtype=np.int64), rows.reshape(-1)
            )
            return Nearest(self._ids_of(rows), distances.reshape(count, k), vectors.reshape(count, k, 2))

    def raycast(
        self,
        origins: ArrayLike,
        directions: ArrayLike,
        max_distance: ArrayLike = math.inf,
        radius: ArrayLike = 0,
        *,
        mask: ArrayLike = ALL,
        arena: ArrayLike = 0,
        ignore: ArrayLike | None = None,
        triggers: bool = False,
    ) -> RayHits:
        """The first body that each ray touches. One that starts in touch hits at 0, with a zero normal.

        Parameters
        ----------
        origins, directions : (..., 2) array_like
            Their leading axes broadcast, and the other arguments broadcast to those. Directions may have
            any length; a zero one tests the origin alone.
        max_distance : float or array_like
        radius : float or array_like
            Makes the ray a moving circle. Distances are those that its centre travels, and points lie on
            the surface that it hits.
        mask, arena, ignore
            As for `query`. To ignore several ids a ray, give `ignore` one more axis than the rays have.
        triggers : bool
            Whether triggers stop rays.

        Examples
        --------
        >>> from mini2d import World
        >>> world = World()
        >>> me, other = world.add_circles([(0, 0), (5, 0)], 1)
        >>> world.raycast((0, 0), [(1, 0), (0, 1)], ignore=me).distances.tolist()
        [4.0, inf]
        """
        rays = as_rays(origins, directions, max_distance)
        if rays.shape == (1,):
            rows = _repeated(rays.rows, radius, mask, arena)
            rays = Rays(rows, rays.limits.repeat(len(rows)), (len(rows),))
        radii = _per_query(as_floats(radius, "radius", 0.0), "radius", rays.shape)
        with self._lock:
            bodies, filters = self._bodies, self._filters(rays.shape, mask, arena, ignore, triggers)
            trees = bodies.trees_near(rays.origins, lambda: _most(rays.limits) + _most(radii), filters[0])
            cast = _walking(cast_rays, bodies.shapes, trees, filters, rays.rows, rays.limits, radii)
            return RayHits(*self._cast(cast, rays.shape))

    def sweep(
        self,
        ids: ArrayLike,
        displacement: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        arena: ArrayLike | None = None,
        ignore: ArrayLike | None = None,
        triggers: bool = False,
    ) -> Sweep:
        """What each body would hit first if it moved by `displacement` while all others stood still.

        Nothing moves. A body that starts in touch is blocked only if it heads further in, one that slides
        past a corner is not blocked, and a one-way body blocks only on its solid side.

        Parameters
        ----------
        ids : (q,) array_like
        displacement : (2,) or (q, 2) array_like
        mask, arena, ignore
            As for `query`. By default a body hits what it would collide with.
        triggers : bool
            Whether triggers block.
        """
        moves = as_vectors(displacement, "displacement")
        with self._lock:
            bodies = self._bodies
            rows = np.atleast_1d(bodies.rows_of(ids))
            rows = _repeated(rows, mask, arena) if rows.ndim == 1 else rows
            shape = common_shape(ids=rows.shape, displacement=moves.shape[:-1])
            rows = one_each(rows, "ids", shape)
            movers = rows.reshape(-1), flattened(moves, shape, 2), bodies["layer"], mask is None
            mask = bodies["mask"].take(rows) if mask is None else mask
            arena = bodies["arena"].take(rows) if arena is None else arena
            filters = self._filters(shape, mask, arena, ignore, triggers)
            starts = bound_rows(bodies.shapes, movers[0])
            trees = bodies.trees_near(starts, lambda: _most(np.abs(moves)), filters[0])
            cast = _walking(cast_bodies, bodies.shapes, trees, filters, movers, bodies["one_way"])
            return Sweep(*self._cast(cast, shape))

    def _filters(
        self, shape: tuple[int, ...], mask: Any, arena: Any, ignore: Any, triggers: bool = True
    ) -> Filters:
        masks = _per_query(as_layers(mask, "mask"), "mask", shape)
        arenas = _per_query(as_whole(arena, "arena"), "arena", shape)
        ignored = np.empty((1, 0), np.int64) if ignore is None else self._ignored(ignore, shape)
        return masks, arenas, ignored, self._bodies["_id"], self._bodies["trigger"], _as_switch(triggers)

    def _ignored(self, ignore: ArrayLike, shape: tuple[int, ...]) -> Ints:
        """A row of ids for each query, or just one for all."""
        ids = as_ids(ignore, "ignore")
        if ids.size == 0:
            return np.empty((1, 0), np.int64)
        if ids.min() < -1 or ids.max() >= self._bodies.next_id:
            place = np.argwhere(np.atleast_1d((ids < -1) | (ids >= self._bodies.next_id)))[0]
            body = np.atleast_1d(ids)[tuple(place)]
            raise KeyError(
                f"ignore row {place[0]} is {body}, which is not an id of this world; give -1 for none"
            )
        if ids.ndim == 0 or (ids.ndim <= len(shape) and shape != (1,)):
            return _per_query(ids, "ignore", shape).reshape(-1, 1)
        width = ids.shape[-1]
        return (ids if ids.size == width else one_each(ids, "ignore", (*shape, width))).reshape(-1, width)

    def _piece_size(self, cost: int = 1) -> int:
        parts = 1 + self._bodies.count + self._bodies.vertex_count
        return max(1, min(_QUERIES_PER_PIECE // cost, _TESTS_PER_PIECE // parts))

    def _in_pieces(self, work: Any, count: int, *outputs: Any, cost: int = 1) -> None:
        run_spans(lambda start, stop: work(start, stop, *outputs), count, self._piece_size(cost))

    def _ids_of(self, rows: Ints) -> Ints:
        ids = self._bodies["_id"]
        return np.where(rows < 0, -1, ids.take(rows)) if len(ids) else rows

    def _overlaps(
        self, filters: Filters, boxes: Floats, reaches: Floats, max_pairs: int
    ) -> tuple[Ints, Ints]:
        """Offsets and rows. They are sorted, or their order would depend on which trees were at hand."""
        bodies, max_pairs = self._bodies, as_count(max_pairs, "max_pairs")
        trees = bodies.trees_near(boxes, partial(_most, reaches), filters[0])
        fill = _walking(find_overlaps, bodies.shapes, trees, filters, boxes, reaches)
        offsets, rows = collect_hits(fill, spans(len(boxes), self._piece_size()), max_pairs)
        if len(boxes) == 1:
            rows.sort()
            return offsets, rows
        return offsets, sorted_hits(Hits(offsets, rows, bodies.count)).indices

    def _measure(self, points: Floats, offsets: Ints, rows: Ints) -> tuple[Floats, Floats]:
        distances, vectors = np.empty(len(rows)), np.empty((len(rows), 2))
        work = partial(measure, self._bodies.shapes, points, offsets, rows)
        self._in_pieces(work, len(points), distances, vectors, cost=1 + len(rows) // (16 * len(points) + 1))
        return distances, vectors

    def _cast(self, work: Any, shape: tuple[int, ...]) -> Impacts:
        count = math.prod(shape)
        rows, times = np.empty(count, np.int64), np.empty(count)
        points, normals = np.empty((count, 2)), np.empty((count, 2))
        self._in_pieces(work, count, (rows, times, points, normals))
        ids = self._ids_of(rows)
        return ids.reshape(shape), times.reshape(shape), points.reshape(*shape, 2), normals.reshape(*shape, 2)
