"""Reaches every kernel, by a tiny job for each stage. A wheel holds the kernels that these jobs use."""

from collections.abc import Callable

import numpy as np

import mini2d
from mini2d._jit.loops import PLANS, SOURCES
from mini2d._jit.overloads import kernel_call
from mini2d._jit.queries import QUERIES
from mini2d._runtime import cache
from mini2d._runtime.types import Ints

# A build hands these to its processes in order. So long stages come first, and neighbours share few kernels.
STAGES: dict[str, Callable[[], None]] = {}

_BOXES = [[0, 0, 2, 2], [1, 1, 3, 3]]


def _stage(job: Callable[[], None]) -> Callable[[], None]:
    """Add a job that stands alone. Its name is shown to the user."""
    STAGES[job.__name__.lstrip("_")] = job
    return job


def _small_game() -> tuple["mini2d.World", Ints]:
    world = mini2d.World(gravity=(0, -1))
    world.add_boxes((0, -1), (9, 1), static=True)
    return world, world.add_circles([(0, 1), (4, 1)], 1, velocity=(0, -4), restitution=1)


def _compounds() -> tuple["mini2d.World", Ints]:
    world = mini2d.World()
    return world, world.add_compounds([(0, 0), (1, 0)], [[(0, 0), (2, 0), (0, 2)]], static=[True, False])


@_stage
def _steps() -> None:
    _small_game()[0].step(1)


@_stage
def _pairs() -> None:
    mini2d.overlap_pairs(_BOXES)
    mini2d.overlap_pairs(mini2d.scenes.points(100_000))


@_stage
def _tangles() -> None:
    pile = np.tile([0.0, 0, 1, 1], (500, 1))
    mini2d.overlap_pairs(pile, pile + 1.000000001)  # no cut parts these, and no packed box tells them apart


@_stage
def _radius() -> None:
    even = np.linspace([0.0, 0.0], [1.0, 1.0], 64)
    _ = mini2d.neighbors(even, 0.1).vectors
    mini2d.count_neighbors(even, 0.1)
    mini2d.radius_pairs(mini2d.scenes.points(20_000), 0.1)  # enough for threads to share one search


@_stage
def _groups() -> None:
    even, arena = np.linspace([0.0, 0.0], [1.0, 1.0], 64), np.arange(64) % 2
    mini2d.pair_vectors(even, mini2d.circle_pairs(even, 0.1, period=1), period=1)
    for search in (mini2d.clusters, mini2d.radius_pairs, mini2d.neighbors, mini2d.nearest_neighbors):
        search(even, 1, arena=arena)
    mini2d.pair_iou(even, [(0, 1)])
    mini2d.non_max_suppression(even, arena)


@_stage
def _outlines() -> None:
    mini2d.decompose([(0, 0), (9, 0), (0, 9)], [[(1, 1), (2, 1), (1, 2)]])


@_stage
def _bsp() -> None:
    walls = mini2d.BSP(_BOXES)
    walls.raycast([0, 0], [1, 1])
    walls.front_to_back([0, 0])


@_stage
def _indexes() -> None:
    mini2d.SweepAndPrune(_BOXES).pairs()
    mini2d.BVH(_BOXES).pairs()
    grid = mini2d.Grid(_BOXES)
    grid.move(0, _BOXES[1])
    grid.query(_BOXES)
    grid.within([0, 0], 1)
    grid.nearest([0, 0])
    _ = grid.raycast([0, 0], [1, 1]).normals
    mini2d.Grid([0, 0], period=1).within([0, 0], 1)


@_stage
def _broadphase() -> None:
    bricks, movers = mini2d.scenes.level(20_000, 2)
    level = mini2d.Broadphase(bricks, arena=0)
    level.collect(movers)
    level.collect(movers, layer=[1, 2], arena=[0, 1])


@_stage
def _characters() -> None:
    world, balls = _small_game()
    world.move_and_slide(balls, (1, 0))
    world.add_boxes((0, 9), 1, mass=np.inf, velocity=(99, 0))  # a platform that could pass a character
    world.step(1)


@_stage
def _queries() -> None:
    world, ids = _compounds()
    world.within((0, 0), 1)
    world.nearest((0, 0))
    world.raycast((0, 0), (1, 1))
    world.sweep(ids, (1, 0))


@_stage
def _bullets() -> None:
    world, balls = _small_game()
    world.bullet[balls[1]] = True
    world.add_circles([(9 + x, 9) for x in range(300)], 0.1, trigger=True)
    world.step(1)


@_stage
def _shapes() -> None:
    world, _ = _compounds()
    world.overlap((0, 0), [(0, 0), (1, 0)])
    world.raycast_all((0, 0), (1, 1))
    world.line_of_sight((0, 0), (1, 1))
    world.outlines()


@_stage
def _lidar() -> None:
    world, beams = _compounds()[0], np.linspace([1.0, -1.0], [1.0, 1.0], 256)
    _ = world.raycast(np.zeros_like(beams), beams).normals


@_stage
def _joints() -> None:
    world, balls = _small_game()
    world.apply_impulse(world.add_circles((9, 9), 1, density=1), (1, 0))
    hinge = world.joints.add_revolute(balls[0], balls[1], world.center_of_mass[balls[0]])
    world.joints.target[hinge] = world.joints.position[hinge]
    world.step(1)
    world.joints.anchors()
    world.joints.remove(world.joints.of(balls))


@_stage
def _snapshots() -> None:
    world, balls = _small_game()
    world.step(1)
    world._store["asleep"][balls] = True  # which has snapshots digest the surroundings
    world.restore(world.snapshot(balls))


@_stage
def _nearest() -> None:
    mini2d.nearest_neighbors(np.linspace([0.0, 0.0], [1.0, 1.0], 64), 1)


@_stage
def _sleep() -> None:
    world, _ = _small_game()
    sleepers = world.add_circles([(20 + 3 * x, 9) for x in range(40)], 1, gravity_scale=0)
    world.add_boxes((0, -9), (1, 1), mass=np.inf, angular_velocity=1, trigger=True)
    for _ in range(32):
        world.step(1)
    world.add_boxes(world.position[sleepers[0]], 1, static=True)
    _ = world.step(1).normals


@_stage
def _contacts() -> None:
    world, ids = _compounds()
    world.position[ids] += 1
    world.angle[ids], world.static[1] = 1, world.static[1]
    world.collide().between(1, 1)
    world.add_circles(mini2d.scenes.points(200), 0.1)
    world.candidates()
    world.bounds(ids)
    world.remove(ids)
    crowd = mini2d.World()
    for count in (2, 8200):  # a large world is measured only when it is read
        crowd.add_circles(np.argwhere(np.ones((count // 2, 2))), 0.6)
        _ = crowd.collide().normals


@_stage
def _jit() -> None:
    """The kernels of `mini2d.jit`, without compiling a function that calls them."""
    for name in QUERIES:
        kernel_call(name)
    for name in PLANS:
        plan, source = kernel_call(name)[1].return_type, SOURCES[name]
        _, (state, _) = source.begin.link((plan,))
        source.more.link((state,))


@_stage
def _results() -> None:
    hits = mini2d.Hits(np.array([0, 1], np.int64), np.zeros(1, np.int64), 1)
    hits.sum([1.0])
    hits.argmax([1.0])


def warmup(progress: Callable[[int, int, str], object] | None = None) -> None:
    """Load every kernel now, and compile those that are missing, so that no later call pauses.

    It starts no process, so any script may call it. The command `mini2d warmup` does the same on all cores.

    Parameters
    ----------
    progress : callable, optional
        Called as `progress(done, total, name)` before each stage.
    """
    cache.is_first_frame_due = False
    try:
        for done, (name, job) in enumerate(STAGES.items()):
            if progress is not None:
                progress(done, len(STAGES), name)
            job()
    except BaseException:
        cache.is_first_frame_due = True
        raise
    cache.mark_complete()
