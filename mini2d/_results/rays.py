"""`RayHits`, and the checks on rays."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mini2d._arrays import MAX_BODIES, Flags, Floats, Ints, check_reals, real_array
from mini2d._html import summary
from mini2d._results.kernels import aim


class FirstHits:
    """A result that names one body, or -1, for each query."""

    indices: Ints

    @property
    def found(self) -> Flags:
        """Whether each query hit something, in the shape of `indices`."""
        return self.indices >= 0

    def __len__(self) -> int:
        return len(self.indices)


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

    def __init__(self, indices: Ints, distances: Floats, points: Floats, normals: Floats) -> None:
        self.indices, self.distances, self.points, self.normals = indices, distances, points, normals

    def __repr__(self) -> str:
        shape = " x ".join(f"{length:,}" for length in self.indices.shape)
        return f"RayHits({shape} rays, {self.found.sum():,} found)"

    def _repr_html_(self) -> str:
        return summary(self, ["indices", "distances", "points", "normals"], self.indices.shape)


class Rays(NamedTuple):
    """Checked rays, flattened into arrays of their own."""

    rows: Floats  # (q, 5), as `aim` writes them
    limits: Floats  # (q,), maybe inf
    shape: tuple[int, ...]  # the leading axes, of which there is at least one

    @property
    def origins(self) -> Floats:
        return self.rows[:, :2]

    @property
    def directions(self) -> Floats:
        """Unit or zero vectors. They are rounded, so they suit drawing but not casting."""
        return self.rows[:, 2:4] / self.rows[:, 4:]

    def hits(self, indices: Ints, distances: Floats, points: Floats, normals: Floats) -> RayHits:
        """Flat results, in the shape that the rays came in."""
        shape = self.shape
        vectors = points.reshape(*shape, 2), normals.reshape(*shape, 2)
        return RayHits(indices.reshape(shape), distances.reshape(shape), *vectors)


def as_vectors(value: ArrayLike, name: str) -> Floats:
    """Checked x, y rows with any leading axes, of which there is at least one."""
    array = real_array(value, name)
    if array.shape in ((0,), (2,)):
        array = array.reshape(-1, 2)
    if array.ndim < 2 or array.shape[-1] != 2:
        raise ValueError(f"{name} has shape {array.shape}; give rows of x, y in shape (..., 2)")
    return check_reals(array, name)


def common_shape(**leading: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that the leading axes of the named arguments broadcast to."""
    try:
        shape = np.broadcast_shapes(*leading.values())
    except ValueError:
        shapes = ", ".join(f"{name} {shape}" for name, shape in leading.items())
        raise ValueError(
            f"the leading axes do not broadcast: {shapes}; give one for all, or one each"
        ) from None
    if math.prod(shape) > MAX_BODIES:
        raise ValueError(f"{' and '.join(leading)} broadcast to {shape}; cast at most {MAX_BODIES:,} a call")
    return shape


def flattened(array: Floats, shape: tuple[int, ...], *row: int) -> Floats:
    """A copy of `array`, broadcast to `shape + row`, with the axes of `shape` made into one."""
    spread = np.empty((*shape, *row))
    spread[...] = array
    return spread.reshape(-1, *row)


def aimed(origins: Floats, directions: Floats, shape: tuple[int, ...]) -> Floats:
    """The `Rays.rows` of checked vectors whose leading axes broadcast to `shape`."""
    starts, headings = (
        vectors.reshape(-1, 2) if vectors.shape[:-1] == shape else flattened(vectors, shape, 2)
        for vectors in (origins, directions)
    )
    rows = np.empty((len(starts), 5))
    aim(starts, headings, rows)
    return rows


def as_rays(origins: ArrayLike, directions: ArrayLike, max_distance: ArrayLike) -> Rays:
    """Check rays and broadcast their leading axes."""
    starts, headings = as_vectors(origins, "origins"), as_vectors(directions, "directions")
    limits = check_reals(real_array(max_distance, "max_distance"), "max_distance", 0, allow_inf=True)
    shape = common_shape(origins=starts.shape[:-1], directions=headings.shape[:-1], max_distance=limits.shape)
    return Rays(aimed(starts, headings, shape), flattened(limits, shape), shape)
