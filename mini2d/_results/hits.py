"""`Hits`: a list of bodies for each query, and the sums and maxima over such lists.

Make one with `Hits(offsets, indices, size, distances, vectors)`, which keeps the arrays as they are.

- `size` is one more than the highest id that could have been hit. It is the width of `to_scipy()`, and
  reductions want at least that many values, or exactly that many with `by_row=True`.
- `of_world` says that the indices are ids in a world, whose columns the reductions then read by id.
- `shape` is that of the queries' leading axes, and may be left out if they have just one.
- Box queries leave out `distances` and `vectors`. `distances` defaults to the lengths of `vectors`.
- `vectors` may be a function of the `Hits`, called on first use. It must own what it reads.
"""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
from numba import uint64
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import as_flags, as_whole, check_reals, real_array
from mini2d._migration import public
from mini2d._results.html import counted, summary
from mini2d._runtime.kernels import kernel, part
from mini2d._runtime.lanes import item, value_for
from mini2d._runtime.limits import import_extra
from mini2d._runtime.types import Array, Floats, Ints
from mini2d._runtime.vector import lane, load, pack, reinterpret, splat, store

_UNWEIGHTED = np.ones(1)
_HITS_AT_ONCE = 1024


class Reductions:
    """What `Hits` and `Nearest` can work out from the bodies of each query."""

    _by_row = _of_world = False  # for pickles that do not hold them

    def _compressed(self) -> "Hits":
        """The bodies that were found, in compressed rows."""
        raise NotImplementedError

    def _by_hit(self, array: Array, name: str, allow_inf: bool) -> Array:
        """A value for each of those, from one for each entry of `indices`."""
        raise NotImplementedError

    def sum(self, values: ArrayLike, *, per_hit: bool = False, weights: ArrayLike | None = None) -> Array:
        """Add up the values of each query's bodies.

        Parameters
        ----------
        values : (n,) or (n, ...) array_like
            Finite numbers or vectors, real or complex, looked up as `values[indices]`. The hits of a world
            also take its columns, such as `world.mass`, if none of the bodies has been removed since.
        per_hit : bool
            Take one value for each entry of `indices`, instead of one for each body. What stands where
            `Nearest` found nothing is ignored.
        weights : array_like, optional
            A real factor for each entry of `indices`, or a world's column.

        Returns
        -------
        (q,) or (q, ...) float64 array, or complex128 for complex values, with 0 where a query found nothing.

        Examples
        --------
        >>> from mini2d import neighbors
        >>> hits = neighbors([[1, 0], [2, 0]], 5, queries=[0, 0])
        >>> hits.sum([10, 100]).tolist(), hits.sum([10, 100j], weights=1 / hits.distances).tolist()
        ([110.0], [(10+50j)])
        """
        return self._add_up(values, per_hit, weights, False)

    def mean(self, values: ArrayLike, *, per_hit: bool = False, weights: ArrayLike | None = None) -> Array:
        """Like `sum`, divided by each query's count, or by the sum of its weights; 0 where that is 0."""
        return self._add_up(values, per_hit, weights, True)

    def argmax(self, values: ArrayLike, *, per_hit: bool = False) -> Ints:
        """Each query's body with the greatest value, or -1. Ties go to the lower index.

        The arguments and the shape are those of `sum`. Vector values give a body for each component. Values
        are real and may be infinite: `-inf` rules a body out, so a query with no other gets -1.
        """
        return self._pick_best(values, per_hit, 1.0)

    def argmin(self, values: ArrayLike, *, per_hit: bool = False) -> Ints:
        """Like `argmax`, for the least value. Here `inf` rules a body out."""
        return self._pick_best(values, per_hit, -1.0)

    def to_scipy(self) -> Any:
        """A `scipy.sparse.csr_array` with a row for each query, a column for each body and 1.0 at each hit.

        Its entries are in the order of `indices`, so `matrix.data[:] = hits.distances` weights it, or
        `near.distances[near.found]`. Its indices are int32 where they fit, as `scipy.sparse.csgraph` needs.
        """
        sparse, hits = import_extra("scipy.sparse", "scipy", "to_scipy"), self._compressed()
        kind = np.int32 if max(len(hits), hits._size, len(hits.indices)) < 2**31 else np.int64
        parts = np.ones(len(hits.indices)), hits.indices.astype(kind), hits.offsets.astype(kind)
        return sparse.csr_array(parts, shape=(len(hits), hits._size))

    def _is_column(self, values: Any) -> bool:
        """Whether these are a `Column`, which this package may not import, and the indices are its ids."""
        return self._of_world and hasattr(type(values), "_read_hits")

    def _values(self, hits: "Hits", values: ArrayLike, per_hit: bool, adds: bool) -> tuple[Array, bool]:
        """The values, and whether they are now one for each hit. `_add_up` checks those in its sums."""
        is_column = self._is_column(values)
        array = _as_values(_read_column(values, hits) if is_column else values, adds)
        if per_hit and not is_column:
            array = self._by_hit(array, "values", not adds)
        per_hit = per_hit or is_column
        if not (per_hit and adds):
            check_values(array, "values", not adds)
        return hits._one_each(array, per_hit), per_hit

    def _add_up(self, values: ArrayLike, per_hit: bool, weights: ArrayLike | None, average: bool) -> Array:
        hits, factors = self._compressed(), _UNWEIGHTED
        array, per_hit = self._values(hits, values, per_hit, adds=True)
        if weights is not None:
            if self._is_column(weights):
                factors = real_array(_read_column(weights, hits), "weights")
            else:
                factors = self._by_hit(real_array(weights, "weights"), "weights", False)
            if check_values(factors, "weights", False).shape not in [(), hits.indices.shape]:
                raise ValueError(
                    f"weights has shape {factors.shape}; give one for each of the {len(hits.indices)} hits"
                )
        sums = hits._reduce(_add_rows, array, per_hit, (factors.reshape(-1), average), array.dtype)
        # Any bad value of a hit shows in the sums, which are fewer, unless weights that add up to 0 hide it.
        if per_hit and (weights is not None or not np.isfinite(sums).all()):
            check_values(array, "values", False)
        return sums

    def _pick_best(self, values: ArrayLike, per_hit: bool, sign: float) -> Ints:
        hits = self._compressed()
        array, per_hit = self._values(hits, values, per_hit, adds=False)
        return hits._reduce(_pick_in_rows, array, per_hit, (sign,), np.dtype(np.int64))


@public()
class Hits(Reductions):
    """The bodies that each of `q` queries found, `m` in all, in compressed rows.

    `hits[i]` has the bodies of query `i`, and `len(hits)` is `q`. Queries with several leading axes are
    numbered in the order of `ravel`. `hits[i, j]` then picks one too, and `counts` and the reductions have
    those axes in place of `q`.

    Attributes
    ----------
    offsets : (q + 1,) int64
        Query `i` owns places `offsets[i]` to `offsets[i + 1]` of the arrays that follow.
    indices : (m,) int64
        Rows of the points, or ids in an index or a world.
    normals : (m, 2) float64 or None
        In `Slide.hits`, unit vectors out of the bodies. Other hits have none.

    Examples
    --------
    >>> from mini2d import neighbors
    >>> hits = neighbors([[0, 0], [3, 4], [9, 0]], 5, queries=[[0, 0], [50, 50]], sort=True)
    >>> hits
    Hits(2 queries, 2 hits)
    >>> hits[0].tolist(), hits.distances.tolist()
    ([0, 1], [0.0, 5.0])
    >>> hits.argmax([0.2, 0.7, 0.9]).tolist()
    [1, -1]
    """

    normals: Floats | None = None
    _shape: tuple[int, ...] | None = None

    def __init__(
        self,
        offsets: Ints,
        indices: Ints,
        size: int,
        distances: Floats | None = None,
        vectors: "Floats | Callable[[Hits], Floats] | None" = None,
        shape: tuple[int, ...] | None = None,
        of_world: bool = False,
        by_row: bool = False,
    ) -> None:
        self.offsets, self.indices = offsets, indices
        self._size, self._by_row, self._of_world, self._shape = size, by_row, of_world, shape
        self._distances, self._vectors = distances, vectors

    @property
    def shape(self) -> tuple[int, ...]:
        """The leading axes of the queries: `(q,)`, unless they were given with more."""
        return self._shape or (len(self),)

    @property
    def counts(self) -> Ints:
        """`(q,)` number of hits of each query."""
        counts = self.offsets[1:] - self.offsets[:-1]
        return counts if self._shape is None else counts.reshape(self._shape)

    def _measure(self) -> None:
        """Take both at once, since the caller may write to whichever it gets first."""
        vectors = self._vectors
        if callable(vectors):
            vectors = vectors(self)
        if self._distances is None and vectors is not None:
            self._distances = _lengths_of(real_array(vectors, "vectors"), np.empty(len(vectors)))
        self._vectors = vectors

    @property
    def vectors(self) -> Floats | None:
        """`(m, 2)` steps from query to hit, or None after a box query."""
        self._measure()
        return cast("Floats | None", self._vectors)

    @property
    def distances(self) -> Floats | None:
        """`(m,)` distances from query to hit, or None after a box query."""
        if self._distances is None:
            self._measure()
        return self._distances

    def __getstate__(self) -> dict[str, Any]:
        """The vectors and not the function that measures them, which is free to change."""
        return vars(self) | {"_vectors": self._vectors(self)} if callable(self._vectors) else vars(self)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, query: int | tuple[int, ...]) -> Ints:
        if type(query) is int and 0 <= query < len(self.offsets) - 1:
            number = query
        elif isinstance(query, tuple) and len(query) == len(self.shape) > 1:
            number = 0
            for place, length in zip(query, self.shape, strict=True):
                number = number * length + _checked_place(place, length)
        else:
            number = _checked_place(query, len(self))
        return self.indices[self.offsets.item(number) : self.offsets.item(number + 1)]

    def __iter__(self) -> Iterator[Ints]:
        return (self[query] for query in range(len(self)))

    def __repr__(self) -> str:
        return f"Hits({counted(len(self), 'query', 'queries')}, {counted(len(self.indices), 'hit')})"

    def _repr_html_(self) -> str:
        return summary(self, {"query": range(len(self)), "count": self.counts.ravel(), "indices": self})

    def _queries(self) -> Ints:
        """The query of each hit."""
        return np.repeat(np.arange(len(self), dtype=np.int64), self.counts.ravel())

    def _compressed(self) -> "Hits":
        return self

    def _by_hit(self, array: Array, name: str, allow_inf: bool) -> Array:
        return array

    def pairs(self) -> Ints:
        """`(m, 2)` rows of query, body, in the order of `indices`."""
        return np.column_stack([self._queries(), self.indices])

    def where(self, flags: ArrayLike) -> "Hits":
        """The same queries with only the flagged hits, in the same order.

        Parameters
        ----------
        flags : (m,) array_like of bool
            One for each hit, in the order of `indices`, or a column of the world that was asked. For an
            array with a flag of each body, give `flags[hits.indices]`.

        Examples
        --------
        >>> from mini2d import neighbors
        >>> hits = neighbors([[1, 0], [-1, 0], [2, 0]], 5, queries=[0, 0], sort=True)
        >>> hits.where(hits.vectors[:, 0] > 0)[0].tolist()
        [0, 2]
        """
        kept = as_flags(_read_column(flags, self) if self._is_column(flags) else flags, "flags")
        if kept.shape not in [(), self.indices.shape]:
            raise ValueError(
                f"flags has shape {kept.shape}; give one for each of the {len(self.indices)} hits, "
                "such as flags[hits.indices] for a flag of each body"
            )
        kept = np.broadcast_to(kept, self.indices.shape)
        kept_before = np.zeros(len(kept) + 1, np.int64)
        np.cumsum(kept, out=kept_before[1:])
        return _rearranged(self, np.flatnonzero(kept), kept_before.take(self.offsets))

    def _one_each(self, array: Array, per_hit: bool) -> Array:
        wanted = len(self.indices) if per_hit else self._size
        if array.ndim == 0:
            return np.full(wanted, array)
        if len(array) < wanted or (len(array) > wanted and (per_hit or self._by_row)):
            if per_hit:
                mend = f"with per_hit=True, give one for each of the {wanted} hits"
            elif self._by_row:
                mend = f"give one for each of the {wanted} points, or one for each hit with per_hit=True"
            else:
                mend = (
                    f"they are looked up by id, so give one for each id below {wanted}, "
                    f"{'the column itself, ' * self._of_world}or one for each hit with per_hit=True"
                )
            raise ValueError(f"values has {len(array)} rows; {mend}")
        return array

    def _reduce(
        self, reduction: Any, array: Array, per_hit: bool, options: tuple[Any, ...], dtype: Any
    ) -> Any:
        table = array.reshape(len(array), math.prod(array.shape[1:]))
        out = sums = np.empty((len(self), table.shape[1]), dtype)
        if dtype.kind == "c":  # two columns for each number
            table, sums = table.view(np.float64), out.view(np.float64)
        offsets, indices = as_whole(self.offsets, "offsets"), as_whole(self.indices, "indices")
        if not reduction(offsets, indices, table, bool(per_hit), *options, sums):
            raise ValueError("offsets or indices of these hits were changed and no longer fit; query again")
        return out.reshape(self.shape + array.shape[1:])


def _checked_place(query: Any, length: int) -> int:
    if not hasattr(query, "__index__"):
        raise TypeError(f"query is {query!r}; give the number of one query, or use pairs()")
    query = operator.index(query)
    if not -length <= query < length:
        raise IndexError(f"query {query} is out of range; there are {length} queries")
    return query % length


def _read_column(column: Any, hits: Hits) -> Array:
    return column._read_hits(hits.indices)


def _taken(array: Floats | None, places: Ints) -> Floats | None:
    return None if array is None else array.take(places, axis=0)


def _rearranged(hits: Hits, places: Ints, offsets: Ints) -> Hits:
    vectors = hits._vectors if callable(hits._vectors) else _taken(hits._vectors, places)
    distances = _taken(hits._distances, places)
    options = hits._shape, hits._of_world, hits._by_row
    result = Hits(offsets, hits.indices[places], hits._size, distances, vectors, *options)
    result.normals = _taken(hits.normals, places)
    return result


def sorted_hits(hits: Hits) -> Hits:
    """`hits` with each query's bodies in rising order."""
    if len(hits) * hits._size >= 2**63:
        return _rearranged(hits, np.lexsort((hits.indices, hits._queries())), hits.offsets)
    bases = hits._queries()
    bases *= hits._size
    keys = bases + hits.indices
    if hits._distances is not None or isinstance(hits._vectors, np.ndarray):
        return _rearranged(hits, keys.argsort(), hits.offsets)
    keys.sort()
    keys -= bases
    return Hits(hits.offsets, keys, hits._size, None, hits._vectors, by_row=hits._by_row)


def _as_values(value: ArrayLike, allow_complex: bool) -> Array:
    """float64 or complex128 of any shape. The numbers themselves are not checked."""
    if getattr(getattr(value, "dtype", None), "kind", "") != "c":
        try:
            return real_array(value, "values")
        except TypeError:
            if not np.iscomplexobj(value):
                raise
    if not allow_complex:
        raise TypeError("values is complex, which has no order; give real numbers, such as abs(values)")
    if np.ma.is_masked(value):
        real_array(value, "values")  # names the masked row
    return np.require(value, np.complex128, ["C", "A", "W", "E"])


def check_values(array: Array, name: str, allow_inf: bool) -> Array:
    """Return `array`, or raise for its first NaN or unwanted infinity. Finite numbers have no limit."""
    parts = array[..., None].view(np.float64) if array.dtype.kind == "c" else array
    if not (good := ~np.isnan(parts) if allow_inf else np.isfinite(parts)).all():
        check_reals(np.where(good, 0.0, parts), name)
    return array


@part
def _fits(offsets: Ints, indices: Ints, rows: int, per_hit: bool) -> bool:
    """Users own a result's arrays and may have written to them, so the kernels check what they read."""
    sound = offsets[0] >= 0 and offsets[len(offsets) - 1] <= len(indices)
    for query in range(len(offsets) - 1):
        sound &= offsets[query] <= offsets[query + 1]
    if not per_hit:
        for hit in range(len(indices)):
            sound &= uint64(indices[hit]) < uint64(rows)
    return sound


@kernel
def _lengths_of(vectors: Floats, lengths: Floats) -> Floats:
    flat = vectors.reshape(-1)  # whose known stride lets the loop be vectorised
    for hit in range(len(vectors)):
        x, y = item(flat, 2 * hit), item(flat, 2 * hit + 1)
        lengths[hit] = math.sqrt(x * x + y * y)
    return lengths


@kernel
def _add_rows(
    offsets: Ints, indices: Ints, values: Floats, per_hit: bool, weights: Floats, average: bool, out: Floats
) -> bool:
    """Sum or average finite `(n, width)` values for each query, with one weight for all hits or one each.

    False if the hits do not fit the values.
    """
    if not _fits(offsets, indices, len(values), per_hit):
        return False
    width, room = values.shape[1], min(len(indices), _HITS_AT_ONCE) + 1
    # A loop for each query would mispredict its end. So one running sum takes all the hits, and is cleared
    # where a query starts. Its lanes are two columns, since most values have one or two, and the weight.
    keeps, running, carried = np.empty(room, np.int64), np.empty((room, 4)), np.empty((width, 4))
    opened = closed = 0
    start, end = offsets[0], offsets[len(out)]
    while closed < len(out):
        # Mark where queries start in this batch of hits, and find those that end in it.
        stop, first = min(start + _HITS_AT_ONCE, end), closed
        for at in range(stop - start):
            keeps[at] = -1
        while opened < len(out) and item(offsets, opened) < stop:
            keeps[uint64(item(offsets, opened) - start)] = 0
            opened += 1
        closed = max(opened - 1, closed)
        while closed < len(out) and item(offsets, closed + 1) <= stop:
            closed += 1

        # Run the sum over the batch, and read it off at the last hit of each query that ends.
        for column in range(0, width, 2):
            left, right = uint64(column), uint64(min(column + 1, width - 1))
            sums = load(carried, 4 * column, 4)
            for at in range(stop - start):
                row = uint64(start + at) if per_hit else uint64(item(indices, start + at))
                weight = value_for(weights, start + at)
                term = pack((values[row, left], values[row, right], 1.0, 1.0)) * weight
                sums = reinterpret(reinterpret(sums, np.int64) & keeps[at], np.float64) + term
                store(running, 4 * at + 4, sums)
            store(carried, 4 * column, sums)
            store(running, 0, splat(0.0, 4))
            for query in range(uint64(first), uint64(closed)):
                last = offsets[query + uint64(1)]
                sums = load(running, 4 * (last - start) * (last > offsets[query]), 4)
                if average:
                    sums = sums / lane(sums, 2) if lane(sums, 2) != 0 else splat(0.0, 4)
                out[query, right], out[query, left] = lane(sums, 1), lane(sums, 0)
        start = stop
    return True


@kernel
def _pick_in_rows(
    offsets: Ints, indices: Ints, values: Floats, per_hit: bool, sign: float, out: Ints
) -> bool:
    """The body with the greatest `sign * value` for each query and column. False as for `_add_rows`."""
    if not _fits(offsets, indices, len(values), per_hit):
        return False
    for query in range(len(out)):
        for column in range(values.shape[1]):
            best, winner = -math.inf, -1
            for hit in range(uint64(offsets[query]), uint64(offsets[query + 1])):
                body = indices[hit]
                score = sign * values[uint64(hit) if per_hit else uint64(body), column]
                better = (score > best) | ((score == best) & (body < winner))
                best, winner = (score, body) if better else (best, winner)
            out[query, column] = winner
    return True
