"""Whole jobs of a user who stays in numpy, on changing frames and one thread."""

import itertools

import numpy as np

import mini2d
from benchmarks.common import require

SIDE = 350


def swarm(n):
    return itertools.cycle([np.random.default_rng(seed).random((n, 2)) * SIDE for seed in range(2)])


class Flock:
    def setup(self):
        require("neighbors")
        self.frames, self.heading = swarm(200_000), np.random.default_rng(9).normal(size=(200_000, 2))
        self.time_steering()

    def steering(self, package, points):
        near = package.neighbors(points, 1, period=SIDE)
        apart = near.sum(near.vectors / (near.distances[:, None] ** 2 + 0.01), per_hit=True)
        return near.mean(self.heading) + near.mean(near.vectors, per_hit=True) - apart

    def time_steering(self):
        self.steering(mini2d, next(self.frames))


class Trajectory:
    """2,000 frames of a crowd that dwindles from 75 people."""

    def setup(self):
        require("clusters")  # which came with `arena=`
        self.frame = np.arange(2000).repeat(np.linspace(75, 1, 2000).astype(int))
        self.people = np.random.default_rng(0).random((len(self.frame), 2)) * 4
        self.time_radius_pairs()
        self.time_nearest_neighbors()

    def time_radius_pairs(self):
        mini2d.radius_pairs(self.people, 1, arena=self.frame)

    def time_nearest_neighbors(self):
        mini2d.nearest_neighbors(self.people, 3, arena=self.frame)


class MixedRadii:
    def setup(self):
        require("circle_pairs")
        self.frames, self.radii = swarm(50_000), np.where(np.arange(50_000) % 500, 0.25, 5.0)
        self.time_on_a_torus()

    def time_on_a_torus(self):
        mini2d.circle_pairs(next(self.frames), self.radii, period=SIDE)


class Clusters:
    params = (0.9, 30)
    param_names = ("radius",)

    def setup(self, radius):
        require("clusters")
        self.frames = swarm(200_000)
        self.time_clusters(radius)

    def time_clusters(self, radius):
        mini2d.clusters(next(self.frames), radius)
