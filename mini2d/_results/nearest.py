"""`Nearest`: the k nearest bodies of each query.

Make one with `Nearest(indices, distances, vectors, size)`, which keeps the arrays as they are. `vectors` may
be a function of the `Nearest`, called on first use; it must own what it reads. `size`, `by_row` and
`of_world` are as for `Hits`.
`as_k` and `one_per_reach` check the arguments of such queries.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import as_count, real_array
from mini2d._results.hits import Hits, is_column
from mini2d._results.html import counted, summary
from mini2d._results.reductions import as_values, check_values
from mini2d._runtime.errors import TooManyPairs
from mini2d._runtime.names import public
from mini2d._runtime.types import Array, Flags, Floats, Ints


@public()
class Nearest:
    """The `k` nearest bodies of each of `q` queries, nearest first. Ties go to the lower index.

    If the queries have several leading axes, so do the arrays, in place of `q`.

    Attributes
    ----------
    indices : (q, k) int64
        Rows of the points, or ids in an index or a world; -1 where fewer than `k` were found.
    distances : (q, k) float64
        `inf` where nothing was found.

    Examples
    --------
    >>> from mini2d import nearest_neighbors
    >>> near = nearest_neighbors([[3, 4], [1, 0]], 3, queries=[0, 0])
    >>> near
    Nearest(1 query, k=3, 2 found)
    >>> near.indices.tolist(), near.distances.tolist()
    ([[1, 0, -1]], [[1.0, 5.0, inf]])
    >>> near.mean([10, 20]).tolist()
    [15.0]
    """

    # For pickles that do not hold them.
    _size: int | None = None
    _by_row = _of_world = False

    def __init__(
        self,
        indices: Ints,
        distances: Floats,
        vectors: "Floats | Callable[[Nearest], Floats]",
        size: int | None = None,
        *,
        by_row: bool = False,
        of_world: bool = False,
    ) -> None:
        self.indices, self.distances, self._vectors = indices, distances, vectors
        self._size, self._by_row, self._of_world = size, by_row, of_world

    @property
    def found(self) -> Flags:
        """`(q, k)` whether each place holds a body."""
        return self.indices >= 0

    @property
    def vectors(self) -> Floats:
        """`(q, k, 2)` steps from query to body; zero where nothing was found."""
        vectors = self._vectors
        if callable(vectors):
            vectors = self._vectors = vectors(self)
        return vectors

    def __getstate__(self) -> dict[str, Any]:
        """The vectors and not the function that measures them, which is free to change."""
        return vars(self) | {"_vectors": self.vectors}

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        queries = counted(math.prod(self.indices.shape[:-1]), "query", "queries")
        return f"Nearest({queries}, k={self.indices.shape[-1]:,}, {self.found.sum():,} found)"

    def _repr_html_(self) -> str:
        return summary(self, ["indices", "distances"], self.indices.shape[:-1])

    def sum(self, values: ArrayLike, *, per_hit: bool = False, weights: ArrayLike | None = None) -> Array:
        """Add up the values of each query's bodies, as `Hits.sum` does.

        `weights`, and `values` with `per_hit=True`, have the shape `(q, k)` or `(q, k, ...)`. What they hold
        where nothing was found is ignored.
        """
        return self._hits().sum(
            self._values(values, per_hit, True), per_hit=per_hit, weights=self._weights(weights)
        )

    def mean(self, values: ArrayLike, *, per_hit: bool = False, weights: ArrayLike | None = None) -> Array:
        """Like `sum`, divided by the number found, or by the sum of their weights; 0 where that is 0."""
        return self._hits().mean(
            self._values(values, per_hit, True), per_hit=per_hit, weights=self._weights(weights)
        )

    def argmax(self, values: ArrayLike, *, per_hit: bool = False) -> Ints:
        """Each query's body with the greatest value, or -1, as in `Hits.argmax`."""
        return self._hits().argmax(self._values(values, per_hit, False), per_hit=per_hit)

    def argmin(self, values: ArrayLike, *, per_hit: bool = False) -> Ints:
        """Like `argmax`, for the least value."""
        return self._hits().argmin(self._values(values, per_hit, False), per_hit=per_hit)

    def to_scipy(self) -> Any:
        """A `scipy.sparse.csr_array` with a row for each query, a column for each body and 1.0 at each hit.

        Each row is nearest first, so `matrix.data[:] = near.distances[near.found]` weights it.
        """
        return self._hits().to_scipy()

    def _hits(self) -> Hits:
        found, shape = self.found, self.indices.shape[:-1]
        offsets = np.zeros(math.prod(shape) + 1, np.int64)
        np.cumsum(np.count_nonzero(found, axis=-1), out=offsets[1:])
        size = int(self.indices.max(initial=-1)) + 1 if self._size is None else self._size
        return Hits(
            offsets, self.indices[found], size, by_row=self._by_row, of_world=self._of_world, shape=shape
        )

    def _values(self, values: ArrayLike, per_hit: bool, adds: bool) -> ArrayLike:
        if not per_hit or (self._of_world and is_column(values)):
            return values
        return self._where_found(as_values(values, "values", adds), "values", not adds)

    def _weights(self, weights: ArrayLike | None) -> ArrayLike | None:
        if weights is None or (self._of_world and is_column(weights)):
            return weights
        return self._where_found(real_array(weights, "weights"), "weights", False)

    def _where_found(self, array: Array, name: str, allow_inf: bool) -> Array:
        """One entry for each body found, from one for each place."""
        if array.ndim == 0:
            return array
        if array.shape[: self.indices.ndim] != self.indices.shape:
            raise ValueError(
                f"{name} has shape {array.shape}; give one for each place of {self.indices.shape}"
            )
        found = self.found
        picked = array.reshape(found.size, *array.shape[found.ndim :]).compress(found.ravel(), axis=0)
        if not np.isfinite(picked).all():  # so that an error names the query's row
            check_values(
                np.where(found.reshape(found.shape + (1,) * (array.ndim - found.ndim)), array, 0),
                name,
                allow_inf,
            )
        return picked


def one_per_reach(points: Floats, reaches: Array) -> Floats:
    """`points`, repeated if a single one is to ask with each of a list of distances or arenas."""
    return points.repeat(len(reaches), axis=0) if len(points) == 1 and reaches.ndim == 1 else points


def as_k(k: Any, queries: int, max_pairs: Any) -> int:
    """A checked `k`, whose `(queries, k)` result stays within `max_pairs`."""
    k, max_pairs = as_count(k, "k"), as_count(max_pairs, "max_pairs")
    if k * queries > max_pairs:
        raise TooManyPairs(
            f"k={k:,} for {queries:,} queries makes more than max_pairs={max_pairs:,} entries; "
            "check k, or pass a larger max_pairs"
        )
    return k
