"""`RayHits` and `Sweep`: the first thing in the way."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mini2d._results.html import summary
from mini2d._runtime.names import public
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
    """A result that names one body, or -1, for each query."""

    indices: Ints

    @property
    def found(self) -> Flags:
        """Whether each query hit something, in the shape of `indices`."""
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
