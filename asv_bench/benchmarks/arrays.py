"""Whole jobs in numpy: flocking, all frames of a crowd, circles of mixed radii and clusters."""

import itertools
import os
from pathlib import Path

import numpy as np

import mini2d
from benchmarks.harness import TIE, beside, ready, release, require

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


def crowd():
    """The name, frames and positions of a real crowd if `MINI2D_DATA` has it, or else of a generated one."""
    path = Path(os.environ.get("MINI2D_DATA", ""), "crowds", "juelich_bottleneck_040_c_56.txt")
    if not path.is_file():
        made = ready(Trajectory)
        return "generated", made.frame, made.people
    table = np.loadtxt(path)
    table = table[table[:, 1].argsort(kind="stable")]
    return "real", table[:, 1].astype(int), table[:, 2:4].copy()


def race_flocking():
    """Steering from the neighbours on a torus, beside the release."""
    released, flock = release.load(), ready(Flock)
    points = next(flock.frames)
    assert np.allclose(flock.steering(mini2d, points), flock.steering(released, points))
    yield beside(
        "flocking in numpy",
        TIE,
        flock.time_steering,
        "released",
        lambda: flock.steering(released, next(flock.frames)),
    )


def race_crowd():
    """The pairs of every frame in one call, beside a tree for each frame."""
    from scipy import spatial

    name, frame, people = crowd()
    parts = np.split(people, np.flatnonzero(np.diff(frame)) + 1)

    def all_frames():
        return len(mini2d.radius_pairs(people, 1, arena=frame))

    def each_frame():
        return sum(len(spatial.cKDTree(part).query_pairs(1, output_type="ndarray")) for part in parts)

    assert all_frames() == each_frame()
    yield beside(f"every frame of a {name} crowd", 10, all_frames, "scipy", each_frame)


def race_mixed_radii():
    """Circles of mixed radii on a torus, beside the pairs of their boxes."""
    circles = ready(MixedRadii)
    boxes = itertools.cycle(
        [mini2d.boxes_from_centers(next(circles.frames), circles.radii) for _ in range(2)]
    )
    yield beside(
        "mixed radii on a torus",
        0.5,
        circles.time_on_a_torus,
        "their boxes",
        lambda: mini2d.overlap_pairs(next(boxes)),
        repeats=2,
    )


def race_clusters():
    """Beside the connected components that scipy finds from the same pairs."""
    from scipy import sparse

    def components(points):
        pairs = mini2d.radius_pairs(points, 0.9)
        graph = sparse.coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (len(points),) * 2)
        return sparse.csgraph.connected_components(graph, directed=False)[1]

    groups = ready(Clusters, 0.9)
    points = next(groups.frames)
    assert np.array_equal(mini2d.clusters(points, 0.9), components(points))
    yield beside(
        "clusters", 2, lambda: groups.time_clusters(0.9), "scipy", lambda: components(next(groups.frames))
    )
