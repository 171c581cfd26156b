"""`Nearest`: the k nearest bodies of each query.

Make one with `Nearest(indices, distances, vectors)`, which keeps the arrays as they are. `vectors` may be a
picklable function of the `Nearest`, called on first use; it must own what it reads.
`as_k` and `one_per_reach` check the arguments of such queries.
"""

from collections.abc import Callable
from typing import Any

from mini2d._inputs.arrays import as_count
from mini2d._results.html import counted, summary
from mini2d._runtime.errors import TooManyPairs
from mini2d._runtime.names import public
from mini2d._runtime.types import Flags, Floats, Ints


@public()
class Nearest:
    """The `k` nearest bodies of each of `q` queries, nearest first. Ties go to the lower index.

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
    """

    def __init__(
        self, indices: Ints, distances: Floats, vectors: "Floats | Callable[[Nearest], Floats]"
    ) -> None:
        self.indices, self.distances, self._vectors = indices, distances, vectors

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

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        queries = counted(len(self), "query", "queries")
        return f"Nearest({queries}, k={self.indices.shape[-1]:,}, {self.found.sum():,} found)"

    def _repr_html_(self) -> str:
        return summary(self, ["indices", "distances"])


def one_per_reach(points: Floats, reaches: Floats) -> Floats:
    """`points`, repeated if a single one is to ask with each of a list of distances."""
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
