"""Cutting concave outlines into convex pieces."""

import inspect
from functools import partial

import numpy as np

import mini2d
from benchmarks.harness import TIE, beside, require, sizes

_SQUARE = np.array([(0.0, 0.0), (1.0, 0.0), (1.0, 1.0), (0.0, 1.0)])


def _rays(angles):
    return np.column_stack([np.cos(angles), np.sin(angles)])


def flower(n):
    angles = np.arange(n) * 2 * np.pi / n
    return (1 + 0.3 * np.sin(n // 8 * angles))[:, None] * _rays(angles), []


def comb(n):
    teeth = np.arange(n // 4)[:, None, None] * (0, 2) + _SQUARE * (900, 1)
    return np.vstack([*teeth, (-1, n // 2), (-1, 0)]), []


def spiral(n):
    angles = np.linspace(7, 7 + n / 40, n // 2)[:, None]
    return np.vstack([_rays(angles) * angles, (_rays(angles) * (angles - 3))[::-1]]), []


def sieve(n):
    side = int((n / 4) ** 0.5)
    cells = np.argwhere(np.ones((side, side))) * 2 + np.random.default_rng(0).random((side**2, 2)) / 2
    return _SQUARE * (2 * side + 1) - 1, cells[:, None] + _SQUARE


OUTLINES = {make.__name__: make for make in (flower, comb, spiral, sieve)}


class Decompose:
    params = (tuple(OUTLINES), sizes(200, 100_000))
    param_names = ("outline", "vertices")

    def setup(self, outline, vertices):
        require("decompose")
        self.outline, holes = OUTLINES[outline](vertices)
        self.options = {"holes": holes} if len(holes) else {}
        if (self.options or vertices > 4096) and "holes" not in inspect.signature(
            mini2d.decompose
        ).parameters:
            raise NotImplementedError("this commit cuts only small outlines with no holes")
        mini2d.decompose(flower(200)[0])

    def time_decompose(self, outline, vertices):
        mini2d.decompose(self.outline, **self.options)


def race_shapely():
    """Beside shapely's constrained triangulation, and how the cost of a vertex grows."""
    import shapely

    for name, make in OUTLINES.items():
        for count in (200, 2000):
            rings = make(count)
            theirs = partial(shapely.constrained_delaunay_triangles, shapely.Polygon(*rings))
            yield beside(f"{name} of {count:,}", TIE, partial(mini2d.decompose, *rings), "shapely", theirs)
        large, small = (partial(mini2d.decompose, *make(count)) for count in (100_000, 10_000))
        yield beside(
            f"{name} of 100,000, a vertex", 0.4, large, "of 10,000", small, per=(100_000, 10_000), unit="µs"
        )
