"""Whole jobs in numpy: flocking, all frames of a crowd, circles of mixed radii and clusters."""

import itertools
import os
from pathlib import Path

import numpy as np
from benchmarks.arrays import Clusters, Flock, MixedRadii, Trajectory
from harness import beside, ready, release

import mini2d


def crowd():
    """The name, frames and positions of a real crowd if `MINI2D_DATA` has it, or else of a generated one."""
    path = Path(os.environ.get("MINI2D_DATA", ""), "crowds", "juelich_bottleneck_040_c_56.txt")
    if not path.is_file():
        made = ready(Trajectory)
        return "generated", made.frame, made.people
    table = np.loadtxt(path)
    table = table[table[:, 1].argsort(kind="stable")]
    return "real", table[:, 1].astype(int), table[:, 2:4].copy()


def rows():
    from scipy import sparse, spatial

    released, flock = release.load(), ready(Flock)
    points = next(flock.frames)
    assert np.allclose(flock.steering(mini2d, points), flock.steering(released, points))
    yield beside(
        "flocking in numpy",
        1.4,
        flock.time_steering,
        "released",
        lambda: flock.steering(released, next(flock.frames)),
    )

    name, frame, people = crowd()
    frames = np.split(people, np.flatnonzero(np.diff(frame)) + 1)

    def all_frames():
        return len(mini2d.radius_pairs(people, 1, arena=frame))

    def each_frame():
        return sum(len(spatial.cKDTree(part).query_pairs(1, output_type="ndarray")) for part in frames)

    assert all_frames() == each_frame()
    yield beside(f"every frame of a {name} crowd", 10, all_frames, "scipy", each_frame)

    circles = ready(MixedRadii)
    boxes = itertools.cycle(
        [mini2d.boxes_from_centers(next(circles.frames), circles.radii) for _ in range(2)]
    )
    yield beside(
        "mixed radii on a torus",
        0.5,
        circles.time_on_a_torus,
        "their boxes, released",
        lambda: released.overlap_pairs(next(boxes)),
        repeats=2,
    )

    def components(points):
        pairs = released.radius_pairs(points, 0.9)
        graph = sparse.coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (len(points),) * 2)
        return sparse.csgraph.connected_components(graph, directed=False)[1]

    groups = ready(Clusters, 0.9)
    assert np.array_equal(mini2d.clusters(points, 0.9), components(points))
    yield beside(
        "clusters", 2, lambda: groups.time_clusters(0.9), "scipy", lambda: components(next(groups.frames))
    )
