"""Every job of every index, beside the grid's: the figures of docs/indexes.md."""

from benchmarks.indexes import KINDS, built, probes
from harness import Row, race

import mini2d
from mini2d import scenes

JOBS = "build and pairs", "build", "query", "within", "nearest", "raycast"
CASES = [(scene, 100_000, 10_000) for scene in ("uniform", "clustered", "mixed", "strip")]
CASES += [("uniform", 100, 100)]


def times(kind, boxes, queries):
    index, (points, windows, directions) = built(kind, boxes), probes(boxes, queries)
    return race(
        lambda: getattr(mini2d, kind)(boxes).pairs(),
        lambda: built(kind, boxes),
        lambda: index.query(windows),
        lambda: index.within(points, 40.0),
        lambda: index.nearest(points, 8),
        lambda: index.raycast(points, directions, 500.0),
        laps=50 if len(boxes) <= 100 else 1 if kind == "BruteForce" else 4,
    )


def rows():
    for scene, bodies, queries in CASES:
        boxes, taken = scenes.BOX_SCENES[scene](bodies), {}
        for kind in KINDS + ["BruteForce"] * (scene == "uniform"):
            taken[kind] = times(kind, boxes, queries)
            for job, ours, grid in zip(JOBS, taken[kind], taken["Grid"], strict=True):
                yield Row(f"{scene} {bodies:,}, {kind}, {job}", ours, "Grid", grid)
