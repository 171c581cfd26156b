"""Naive answers for the point searches, and scenes that are hard for them."""

import numpy as np

PERIODS = [None, None, None, (20, 20), (7, np.inf), (np.inf, 0.3), (6, 1e9)]
SCALES = [1, 1, 1, 1, 1e-320, 1e-162, 1e-21, 1e19, 1e80]


def all_vectors(points, queries, period):
    """(q, n, 2) steps from each query to each point."""
    period = np.broadcast_to(np.inf if period is None else period, 2)
    vectors = _wrapped(points, period)[None] - _wrapped(queries, period)[:, None]
    return np.select(
        [2 * vectors > period, 2 * vectors <= -period], [vectors - period, vectors + period], vectors
    )


def _wrapped(points, period):
    rest = np.fmod(points, period)
    return np.where(2 * rest < -period, rest + period, rest)


def all_distances(points, queries, period):
    """(q, n) distances, with inf from a point to itself when there are no queries."""
    vectors = all_vectors(points, points if queries is None else queries, period)
    distances = np.sqrt(vectors[..., 0] * vectors[..., 0] + vectors[..., 1] * vectors[..., 1])
    if queries is None:
        np.fill_diagonal(distances, np.inf)
    return distances


def nearest(distances, k, max_distance):
    distances = np.where(distances <= np.reshape(max_distance, (-1, 1)), distances, np.inf)
    distances = np.pad(distances, ((0, 0), (0, k)), constant_values=np.inf)
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    ranked = np.take_along_axis(distances, order, 1)
    return np.where(ranked < np.inf, order, -1), ranked


def _ring(rng, n):
    turn = rng.random(n) * 2 * np.pi
    return 5 * np.column_stack([np.cos(turn), np.sin(turn)])


SCENES = {
    "even": lambda rng, n: rng.uniform(-10, 10, (n, 2)),
    "lattice": lambda rng, n: rng.integers(-12, 13, (n, 2)) * 1.0,
    "tenths": lambda rng, n: rng.integers(-30, 31, (n, 2)) * 0.1,
    "stacks": lambda rng, n: rng.integers(0, 2, (n, 2)) * 3.0,
    "near ties": lambda rng, n: rng.integers(-3, 4, (n, 2)) + rng.integers(-2, 3, (n, 2)) * 2.0**-51,
    "line": lambda rng, n: rng.uniform(-10, 10, (n, 1)) * rng.integers(-1, 2, 2),
    "ring": _ring,
    "knot": lambda rng, n: rng.normal(size=(n, 2)) * rng.choice([1e-9, 10], (n, 1)),
    "outliers": lambda rng, n: rng.normal(size=(n, 2)) * rng.choice([1, 1e18], (n, 1), p=[0.95, 0.05]),
    "crowds": lambda rng, n: rng.normal(size=(n, 2)) + rng.integers(0, 3, (n, 2)) * 1e7,
    "all scales": lambda rng, n: rng.normal(size=(n, 2)) * 10.0 ** rng.uniform(-200, 15, (n, 1)),
}


def random_scene(seed, sizes=(4, 20, 100, 700)):
    """Points, queries or None, a period or None, and a random generator."""
    rng = np.random.default_rng(seed)
    scale, period = rng.choice(SCALES), PERIODS[rng.integers(len(PERIODS))]

    def cloud():
        make = SCENES[rng.choice(list(SCENES))]
        return make(rng, rng.integers(rng.choice(sizes))) * scale

    return cloud(), cloud() if rng.random() < 0.5 else None, period and np.multiply(period, scale), rng


def radii_on_the_edge(distances, rng, shape):
    """Distances that occur, and the numbers just under them."""
    occurring = np.sort(np.append(distances[distances < np.inf], 0))
    radii = occurring[(rng.random(shape) ** 4 * len(occurring)).astype(int)]
    return np.where(rng.random(shape) < 0.3, np.nextafter(radii, 0), radii)
