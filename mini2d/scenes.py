"""Seeded scenes for tests, benchmarks and notebooks.

Boxes are `(n, 4)` float64 rows of xmin, ymin, xmax, ymax. The world grows with `n`, so the number of
pairs per body stays about the same.

>>> uniform(1000, seed=1).shape
(1000, 4)
"""

import numpy as np

from mini2d._runtime.types import Floats

__all__ = ["BOX_SCENES", "clustered", "level", "mixed", "points", "slivers", "strip", "tiles", "uniform"]


def _around(centers: Floats, half: Floats | float) -> Floats:
    return np.hstack([centers - half, centers + half])


def strip(n: int = 1000, seed: int = 0) -> Floats:
    """A side-scroller: 32 px boxes in a strip 200 high and 4 long for each box."""
    return _around(np.random.default_rng(seed).random((n, 2)) * [4.0 * n, 200.0], 16.0)


def uniform(n: int, seed: int = 0) -> Floats:
    """Sides of 16 to 48, spread evenly, with about one pair per body."""
    rng = np.random.default_rng(seed)
    return _around(rng.random((n, 2)) * 45.0 * np.sqrt(n), rng.uniform(8, 24, (n, 2)))


def clustered(n: int, seed: int = 0) -> Floats:
    """Twenty crowds in a world a thousand crowds wide."""
    rng = np.random.default_rng(seed)
    spread = 12.0 * np.sqrt(n / 20)
    homes = rng.random((20, 2)) * spread * 4000
    return _around(homes[rng.integers(0, 20, n)] + rng.normal(0, spread, (n, 2)), rng.uniform(8, 24, (n, 2)))


def mixed(n: int, seed: int = 0) -> Floats:
    """Sides from 4 to 4000 that follow a power law."""
    rng = np.random.default_rng(seed)
    half = np.minimum(2.0 * (1 + rng.pareto(1.5, (n, 1))), 2000.0) * rng.uniform(0.7, 1.0, (n, 2))
    return _around(rng.random((n, 2)) * 30.0 * np.sqrt(n), half)


def slivers(n: int, seed: int = 0) -> Floats:
    """Small boxes, with one in twenty a wall 50 to 2000 long and 2 thick."""
    rng = np.random.default_rng(seed)
    half = rng.uniform(4, 12, (n, 2))
    walls = np.arange(0, n, 20)
    axis = rng.integers(0, 2, walls.size)
    half[walls, axis] = rng.uniform(25, 1000, walls.size)
    half[walls, 1 - axis] = 1.0
    return _around(rng.random((n, 2)) * 45.0 * np.sqrt(n), half)


def tiles(n: int, seed: int = 0) -> Floats:
    """A solid block of 16 px tiles whose edges touch exactly, in shuffled order."""
    side = max(1, int(np.ceil(np.sqrt(n))))
    places = np.random.default_rng(seed).permutation(n)
    return _around(np.column_stack([places % side, places // side]) * 16.0 + 8.0, 8.0)


def level(n_static: int, n_dynamic: int, seed: int = 0) -> tuple[Floats, Floats]:
    """A side-scroller's 32 px bricks, on a lattice that is a third full, and the movers among them."""
    rng = np.random.default_rng(seed)
    rows = max(12, int(np.sqrt(n_static) / 3))
    columns = 3 * n_static // rows + 1
    places = rng.choice(rows * columns, n_static, replace=False)
    bricks = _around(np.column_stack([places // rows, places % rows]) * 32.0 + 16.0, 16.0)
    centers = rng.random((n_dynamic, 2)) * [columns * 32.0, rows * 32.0]
    return bricks, _around(centers, rng.uniform(4, 16, (n_dynamic, 2)))


def points(n: int, seed: int = 0) -> Floats:
    """`(n, 2)` points that have about five neighbours within a radius of 1."""
    return np.random.default_rng(seed).random((n, 2)) * np.sqrt(n * np.pi / 5)


BOX_SCENES = {scene.__name__: scene for scene in (strip, uniform, clustered, mixed, slivers, tiles)}
