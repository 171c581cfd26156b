"""Radius and nearest searches among points."""

import itertools
from functools import partial

import numpy as np

import mini2d
from benchmarks.harness import beside_fastest, frames, peers, require, same_pairs, sizes


def even(n, seed):
    """About five neighbours within a radius of 1, as in `crowds` and `knot`."""
    return np.random.default_rng(seed).random((n, 2)) * np.sqrt(n * np.pi / 5)


def crowds(n, seed):
    """Twenty crowds, far apart."""
    rng = np.random.default_rng(seed)
    return even(n, seed) / np.sqrt(20) + rng.random((20, 2))[rng.integers(0, 20, n)] * 1e7


def knot(n, seed):
    """Half of the points in a knot, and half in a world a million times wider."""
    return even(n, seed) / np.sqrt(2) * np.where(np.arange(n) % 2, 1, 1e6)[:, None]


def stacks(n, seed):
    """A thousand points in each spot."""
    return even(n // 1000 + 1, seed)[np.arange(n) % (n // 1000 + 1)]


def vast(n, seed):
    return even(n, seed) * 1e40


SCENES = {scene.__name__: scene for scene in (even, crowds, knot, stacks, vast)}
RADIUS_SCENES = ["even", "crowds", "knot"]


class _Case:
    def prepare(self, scene, n):
        require("radius_pairs")
        self.frames = itertools.cycle(frames(SCENES[scene], n))
        for name in dir(self):
            if name.startswith("time_"):  # compile outside the timing
                getattr(self, name)()


class RadiusPairs(_Case):
    params = (RADIUS_SCENES, sizes(200, 10_000, 100_000, 1_000_000))
    param_names = ("scene", "points")
    setup = _Case.prepare

    def time_radius_pairs(self, *_):
        mini2d.radius_pairs(next(self.frames), 1.0)

    def peakmem_radius_pairs(self, *_):
        self.time_radius_pairs()


class Neighbors(_Case):
    params = (RADIUS_SCENES, sizes(200, 100_000))
    param_names = ("scene", "points")
    setup = _Case.prepare

    def time_neighbors(self, *_):
        mini2d.neighbors(next(self.frames), 1.0)

    def time_count_neighbors(self, *_):
        mini2d.count_neighbors(next(self.frames), 1.0)


class Flocking(_Case):
    def setup(self):
        self.side = np.sqrt(100_000 * np.pi / 5)
        self.prepare("even", 100_000)

    def time_cohesion_on_a_torus(self):
        hits = mini2d.neighbors(next(self.frames), 1.0, period=(self.side, self.side))
        hits.mean(hits.vectors, per_hit=True)


class NearestNeighbors(_Case):
    params = (list(SCENES), [1, 8, 32])
    param_names = ("scene", "k")

    def setup(self, scene, k):
        self.k = k
        self.prepare(scene, 100_000)

    def time_nearest_neighbors(self, *_):
        mini2d.nearest_neighbors(next(self.frames), self.k)


def within_one(search):
    return partial(search, radius=1.0)


def race_radius():
    """Pairs within a radius, beside the fastest peer."""
    ours, rivals = within_one(mini2d.radius_pairs), (peers.vesin_radius, peers.scipy_radius)
    for n in (10_000, 100_000, 1_000_000):
        inputs = frames(mini2d.scenes.points, n)
        yield beside_fastest(f"radius: {n:,}", 3, inputs, ours, rivals, same_pairs, within_one)


def nearest_beside_peers(case, floor, inputs):
    return beside_fastest(
        f"nearest 8: {case}",
        floor,
        inputs,
        lambda points: mini2d.nearest_neighbors(points, 8).distances,
        (peers.pykdtree_nearest, peers.scipy_nearest),
        np.allclose,
        lambda peer: partial(peer, k=8),
    )


def race_nearest():
    """The 8 nearest of each point, beside the fastest peer."""
    yield nearest_beside_peers("even 100,000", 3, frames(mini2d.scenes.points, 100_000))
