"""Compiles every kernel ahead of its first use, by a tiny job for each stage."""

from collections.abc import Callable

import numpy as np

import mini2d


def _pairs() -> None:
    bricks, movers = mini2d.scenes.level(5000, 2)
    mini2d.Broadphase(bricks).collect(movers, layer=[1, 2], arena=[0, 1])
    mini2d.overlap_pairs(mini2d.scenes.points(100_000))


def _results() -> None:
    hits = mini2d.Hits(np.array([0, 1], np.int64), np.zeros(1, np.int64), 1)
    hits.sum([1.0])
    hits.argmax([1.0])


def _search() -> None:
    even = np.linspace([0.0, 0.0], [1.0, 1.0], 64)
    with_outlier = np.vstack([even, [1e9, 1e9]])  # which rules the grid out
    for points in (even, with_outlier):
        mini2d.radius_pairs(points, 0.1)
        _ = mini2d.neighbors(points, 0.1).vectors
    mini2d.nearest_neighbors(even, 1)


def _indexes() -> None:
    boxes = [[0, 0, 2, 2], [1, 1, 3, 3]]
    mini2d.SweepAndPrune(boxes).pairs()
    mini2d.BVH(boxes).pairs()
    grid = mini2d.Grid(boxes)
    grid.move(0, boxes[1])
    grid.query(boxes)
    grid.within([0, 0], 1)
    grid.nearest([0, 0])
    grid.raycast([0, 0], [1, 1])
    walls = mini2d.BSP(boxes)
    walls.raycast([0, 0], [1, 1])
    walls.front_to_back([0, 0])


def _world() -> None:
    world = mini2d.World()
    ids = world.add_compounds([(0, 0), (1, 0)], [[(0, 0), (2, 0), (0, 2)]], static=[True, False])
    world.position[ids] += 1
    world.angle[ids], world.static[1] = 1, world.static[1]
    world.collide().between(1, 1)
    world.within((0, 0), 1)
    world.nearest((0, 0))
    world.raycast((0, 0), (1, 1))
    world.sweep(ids, (1, 0))
    world.add_circles(mini2d.scenes.points(200), 0.1)
    world.candidates()
    world.bounds(ids)
    world.remove(ids)


def _motion() -> None:
    world = mini2d.World(gravity=(0, -1))
    world.add_boxes((0, -1), (9, 1), static=True)
    balls = world.add_circles([(0, 1), (4, 1)], 1, velocity=(0, -4), restitution=1, bullet=[False, True])
    world.add_circles([(9 + x, 9) for x in range(300)], 0.1)
    world.step(1)
    world.move_and_slide(balls, (1, 0))


_STAGES = {
    "broadphase": _pairs,
    "results": _results,
    "search": _search,
    "indexes": _indexes,
    "world": _world,
    "motion": _motion,
}


def warmup(progress: Callable[[int, int, str], object] | None = None) -> None:
    """Compile every kernel now, or load it from the disk cache, so that no later call pauses.

    Parameters
    ----------
    progress : callable, optional
        Called as `progress(done, total, name)` before each stage.
    """
    for done, (name, job) in enumerate(_STAGES.items()):
        if progress is not None:
            progress(done, len(_STAGES), name)
        job()
