"""The results that have a fixed number of places a query: `RayHits`, `Sweep` and `Nearest`; and `Outlines`.

Make a `Nearest` with `Nearest(indices, distances, vectors, size)`, which keeps the arrays. `vectors` may be a
function of the `Nearest`, called on first use; it must own what it reads. The rest is as for `Hits`.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mini2d._inputs.arrays import as_count
from mini2d._migration import public
from mini2d._results.hits import Hits, Reductions, check_values
from mini2d._results.html import counted, summary
from mini2d._runtime.limits import TooManyPairs
from mini2d._runtime.threads import Lazy
from mini2d._runtime.types import Array, Flags, Floats, Ints

Reader = Callable[[Any, str], Array]  # makes the array of this name from a source that nothing else changes

_ARRAYS = "indices", "distances", "points", "normals"


class _OnFirstUse:
    """An array that is worked out when it is first read. From then on it is a plain attribute."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, hits: Any, owner: type) -> Any:
        if hits is None:
            return self
        read, source = hits._source
        return hits.__dict__.setdefault(self._name, read(source, self._name))


class FirstHits:
    """A result that names one body, or -1, in each of its places."""

    indices: Ints

    @property
    def found(self) -> Flags:
        """Whether each place holds a body, in the shape of `indices`."""
        return self.indices >= 0

    def __len__(self) -> int:
        return len(self.indices)


@public()
class RayHits(FirstHits):
    """The first hit of each ray. The leading axes, here `q`, are those of the rays.

    Attributes
    ----------
    indices : (q,) int64
        The body that was hit, or -1.
    distances : (q,) float64
        In world units along the ray, or `inf`.
    points : (q, 2) float64
        Where the ray hit, or NaN.
    normals : (q, 2) float64
        Unit vectors out of the surface; zero for a miss and for a ray that starts inside.
    """

    indices: Any = _OnFirstUse()
    distances: Any = _OnFirstUse()
    points: Any = _OnFirstUse()
    normals: Any = _OnFirstUse()

    def __init__(self, indices: Ints, distances: Floats, points: Floats, normals: Floats) -> None:
        self.indices, self.distances, self.points, self.normals = indices, distances, points, normals

    def __getstate__(self) -> dict[str, Any]:
        """The arrays and not their source, whose layout is free to change."""
        state = {name: getattr(self, name) for name in _ARRAYS} | vars(self)
        state.pop("_source", None)
        return state

    def __repr__(self) -> str:
        shape = " x ".join(f"{length:,}" for length in self.indices.shape)
        return f"RayHits({shape} rays, {self.found.sum():,} found)"

    def _repr_html_(self) -> str:
        return summary(self, list(_ARRAYS), self.indices.shape)


def lazy_hits(read: Reader, source: Any) -> RayHits:
    hits: Any = RayHits.__new__(RayHits)
    hits._source = read, source
    return hits


def hits_with_late_surfaces(
    shape: tuple[int, ...], indices: Ints, distances: Floats, find: Callable[[], tuple[Floats, Floats]]
) -> RayHits:
    """`find` gives the flat points and normals when either is first read. It must own what it reads."""
    surfaces: Lazy[tuple[Floats, Floats]] = Lazy()
    hits = lazy_hits(lambda _, name: surfaces.get(find)[name == "normals"].reshape(*shape, 2), None)
    hits.indices, hits.distances = indices.reshape(shape), distances.reshape(shape)
    return hits


def cut_block(source: tuple[Floats, tuple[int, ...]], name: str) -> Array:
    """The `Reader` of a buffer that holds the four arrays end to end, and of the rays' leading axes."""
    block, shape = source
    count = len(block) // 6
    if name == "distances":
        array = block[count : 2 * count]
    elif name == "indices":
        array = block[:count].view(np.int64)
    else:
        start = 2 * count if name == "points" else 4 * count
        return block[start : start + 2 * count].reshape(*shape, 2)
    return array if len(shape) == 1 else array.reshape(shape)


@public()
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


def in_shape(shape: tuple[int, ...], indices: Ints, times: Floats, points: Floats, normals: Floats) -> Any:
    """Flat arrays for a `RayHits` or a `Sweep`, with the leading axes that the queries came in."""
    return indices.reshape(shape), times.reshape(shape), points.reshape(*shape, 2), normals.reshape(*shape, 2)


@public()
class Nearest(FirstHits, Reductions):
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

    _size: int | None = None  # for pickles that do not hold it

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
    def vectors(self) -> Floats:
        """`(q, k, 2)` steps from query to body; zero where nothing was found."""
        vectors = self._vectors
        if callable(vectors):
            vectors = self._vectors = vectors(self)
        return vectors

    def __getstate__(self) -> dict[str, Any]:
        """The vectors and not the function that measures them, which is free to change."""
        return vars(self) | {"_vectors": self.vectors}

    def __repr__(self) -> str:
        queries = counted(math.prod(self.indices.shape[:-1]), "query", "queries")
        return f"Nearest({queries}, k={self.indices.shape[-1]:,}, {self.found.sum():,} found)"

    def _repr_html_(self) -> str:
        return summary(self, ["indices", "distances"], self.indices.shape[:-1])

    def _compressed(self) -> Hits:
        found, shape = self.found, self.indices.shape[:-1]
        offsets = np.zeros(math.prod(shape) + 1, np.int64)
        np.cumsum(np.count_nonzero(found, axis=-1), out=offsets[1:])
        size = int(self.indices.max(initial=-1)) + 1 if self._size is None else self._size
        return Hits(
            offsets, self.indices[found], size, by_row=self._by_row, of_world=self._of_world, shape=shape
        )

    def _by_hit(self, array: Array, name: str, allow_inf: bool) -> Array:
        if array.ndim == 0:
            return array
        if array.shape[: self.indices.ndim] != self.indices.shape:
            raise ValueError(
                f"{name} has shape {array.shape}; give one for each place of {self.indices.shape}"
            )
        found = self.found
        picked = array.reshape(found.size, *array.shape[found.ndim :]).compress(found.ravel(), axis=0)
        if not np.isfinite(picked).all():  # so that an error names the query's row
            is_found = found.reshape(found.shape + (1,) * (array.ndim - found.ndim))
            check_values(np.where(is_found, array, 0), name, allow_inf)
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


@public()
class Outlines:
    """The `s` shapes of some bodies. Each is all that lies within its radius of a convex outline.

    Iterating or indexing gives a shape's `(vertices, radius, body)`. One vertex makes a circle, and two
    make a capsule or a segment.

    Attributes
    ----------
    vertices : (v, 2) float64
        In the world. Those of one shape run from +x toward +y.
    offsets : (s + 1,) int64
        Shape `i` owns the rows `offsets[i]` to `offsets[i + 1]` of `vertices`.
    radii : (s,) float64
    bodies : (s,) int64
        The id of each shape's body. That of a compound comes once for each piece.

    Examples
    --------
    >>> from mini2d import World
    >>> world = World()
    >>> for vertices, radius, body in world.outlines(world.add_capsules((0, 0), (4, 2), 0.5)):
    ...     print(vertices.tolist(), radius, body)
    [[0.0, 0.0], [4.0, 2.0]] 0.5 0
    """

    def __init__(self, vertices: Floats, offsets: Ints, radii: Floats, bodies: Ints) -> None:
        self.vertices, self.offsets, self.radii, self.bodies = vertices, offsets, radii, bodies

    def __len__(self) -> int:
        return len(self.bodies)

    def __getitem__(self, shape: int) -> tuple[Floats, float, int]:
        shape = range(len(self))[operator.index(shape)]
        start, stop = self.offsets[shape : shape + 2]
        return self.vertices[start:stop], float(self.radii[shape]), int(self.bodies[shape])

    def __iter__(self) -> Iterator[tuple[Floats, float, int]]:
        spans = (self.vertices[start:stop] for start, stop in itertools.pairwise(self.offsets.tolist()))
        return zip(spans, self.radii.tolist(), self.bodies.tolist(), strict=True)

    def __repr__(self) -> str:
        return f"Outlines({counted(len(self), 'shape')}, {counted(len(self.vertices), 'vertex', 'vertices')})"

    def _repr_html_(self) -> str:
        return summary(self, ["bodies", "radii"])
