"""The indexes: building, pairs, each kind of query, small edits, refits, and the BSP."""

import itertools
from functools import partial

import numpy as np

import mini2d
from benchmarks.harness import (
    TIE,
    Row,
    beside,
    beside_fastest,
    best_times,
    frames,
    over,
    peers,
    ready,
    require,
)

BODIES = 100_000
TREES = "QuadTree", "KDTree", "BVH"


KINDS = ["Grid", "QuadTree", "KDTree", "BVH", "SweepAndPrune"]


def index_class(kind):
    require(kind)
    return getattr(mini2d, kind)


def built(kind, boxes):
    """An index, with the table that a grid would put off."""
    index = getattr(mini2d, kind)(boxes)
    index.query(boxes[0])
    return index


def probes(boxes, count, seed=0):
    """Points among the bodies, a box 60 wide at each, and a unit direction for each."""
    rng = np.random.default_rng(seed)
    points = boxes[rng.integers(0, len(boxes), count), :2] + rng.normal(0, 50, (count, 2))
    turns = rng.random(count) * 2 * np.pi
    return points, np.hstack([points, points + 60]), np.column_stack([np.cos(turns), np.sin(turns)])


class Build:
    params = (KINDS, ["uniform", "clustered", "mixed"])
    param_names = ("index", "scene")

    def setup(self, kind, scene):
        self.make = index_class(kind)
        self.frames = itertools.cycle(frames(mini2d.scenes.BOX_SCENES[scene], 100_000))
        self.make(mini2d.scenes.uniform(100)).pairs()

    def time_build_and_pairs(self, kind, scene):
        self.make(next(self.frames)).pairs()

    def track_bytes_per_body(self, kind, scene):
        return self.make(next(self.frames)).stats()["bytes"] / 100_000

    track_bytes_per_body.unit = "bytes"


class Queries:
    """10,000 queries among 100,000 bodies."""

    params = (KINDS, ["uniform", "clustered"])
    param_names = ("index", "scene")

    def setup(self, kind, scene):
        make = index_class(kind)
        boxes = mini2d.scenes.BOX_SCENES[scene](100_000)
        self.index = make(boxes)
        self.batches = itertools.cycle([probes(boxes, 10_000, seed) for seed in range(3)])
        for work in self.time_query, self.time_within, self.time_nearest_8, self.time_raycast:
            work(kind, scene)  # compile outside the timing

    def time_query(self, kind, scene):
        self.index.query(next(self.batches)[1])

    def time_within(self, kind, scene):
        self.index.within(next(self.batches)[0], 40.0)

    def time_nearest_8(self, kind, scene):
        self.index.nearest(next(self.batches)[0], 8)

    def time_raycast(self, kind, scene):
        points, _, directions = next(self.batches)
        self.index.raycast(points, directions, 500.0)


class Edits:
    params = (KINDS,)
    param_names = ("index",)

    def setup(self, kind):
        make = index_class(kind)
        boxes = mini2d.scenes.uniform(100_000)
        rng = np.random.default_rng(0)
        velocity = np.tile(rng.normal(0, 2, (len(boxes), 2)), 2)
        self.index = make(boxes)
        self.frames = itertools.cycle([boxes + step * velocity for step in (1, 2, 1, 0)])
        self.moves = itertools.cycle(zip(rng.permutation(len(boxes)), probes(boxes, 20_000)[1], strict=False))
        self.time_move_one_and_query(kind)

    def time_move_one_and_query(self, kind):
        body, box = next(self.moves)
        self.index.move(body, box)
        self.index.query(box)

    def time_update_and_query(self, kind):
        self.index.update(next(self.frames))
        self.index.query([0, 0])


class Walls:
    """The sides of 5,000 boxes."""

    def setup(self):
        self.make = index_class("BSP")
        boxes = mini2d.scenes.uniform(5000)
        self.walls = boxes[:, [0, 1, 2, 1, 2, 1, 2, 3, 2, 3, 0, 3, 0, 3, 0, 1]].reshape(-1, 4)
        self.bsp = self.make(self.walls)
        self.batches = itertools.cycle([probes(boxes, 10_000, seed) for seed in range(3)])
        self.time_raycast()
        self.time_front_to_back()

    def time_build(self):
        self.make(self.walls)

    def time_raycast(self):
        points, _, directions = next(self.batches)
        self.bsp.raycast(points, directions)

    def time_front_to_back(self):
        self.bsp.front_to_back(next(self.batches)[0][0])


def edits(kind, moves=3000):
    """The mean over enough moves to take in the rebuilds that they bring about."""
    case = ready(Edits, kind)
    ours = over(case.time_move_one_and_query, [kind] * moves)
    rebuild = partial(built, kind, case.index.boxes.copy())
    return beside(f"{kind}, move one and query", 50, ours, "a rebuild", rebuild, per=(moves, 1), laps=3)


def build_and_pair(kind, boxes):
    return getattr(mini2d, kind)(boxes).pairs()


def trees(scene):
    boxes = mini2d.scenes.BOX_SCENES[scene](BODIES)
    works = [partial(peers.geoindex_pairs, boxes), *(partial(build_and_pair, kind, boxes) for kind in TREES)]
    assert len({len(work()) for work in works}) == 1
    theirs, *times = best_times(*works, laps=3)
    for kind, ours in zip(TREES, times, strict=True):
        yield Row(f"{kind}, build and pairs, {scene}", ours, "geoindex", theirs, 1)


def grid(n):
    inputs = frames(mini2d.scenes.uniform, n)
    ours = over(partial(build_and_pair, "Grid"), inputs)
    plain = over(lambda boxes: mini2d.overlap_pairs(boxes.copy()), inputs)
    return beside(f"Grid, build and pairs, {n:,}", TIE, ours, "a copy and its pairs", plain, per=len(inputs))


def race_edits():
    """A small edit, beside a rebuild."""
    yield from map(edits, KINDS)


def race_pairs():
    """The trees beside a packed R-tree, and a grid beside `overlap_pairs`."""
    for scene in mini2d.scenes.BOX_SCENES:
        yield from trees(scene)
    yield from map(grid, (1_000, BODIES, 1_000_000))


def race_rays():
    """Rays through a `Grid`, beside the fastest peer."""
    boxes = mini2d.scenes.uniform(100_000)
    grid = mini2d.Grid(boxes)

    def beams(n, seed):
        rng = np.random.default_rng(seed + 100)
        origins, turn = rng.random((3 * n, 2)) * boxes.max(), rng.random(n) * 2 * np.pi
        outside = origins[grid.query(origins).counts == 0][:n]
        return outside, np.column_stack([np.cos(turn), np.sin(turn)]), 500.0

    def prepare(peer):
        cast = peer(boxes)
        return lambda frame: cast(*frame)

    def ours(frame):
        return grid.raycast(*frame).distances

    case, inputs = "rays: 10,000 in 100,000 boxes", frames(beams, 10_000)
    yield beside_fastest(case, 5, inputs, ours, [peers.geoindex_rays], np.allclose, prepare)


JOBS = "build and pairs", "build", "query", "within", "nearest", "raycast"
CASES = [(scene, 100_000, 10_000) for scene in ("uniform", "clustered", "mixed", "strip")]
CASES += [("uniform", 100, 100)]


def job_times(kind, boxes, queries):
    index, (points, windows, directions) = built(kind, boxes), probes(boxes, queries)
    return best_times(
        lambda: getattr(mini2d, kind)(boxes).pairs(),
        lambda: built(kind, boxes),
        lambda: index.query(windows),
        lambda: index.within(points, 40.0),
        lambda: index.nearest(points, 8),
        lambda: index.raycast(points, directions, 500.0),
        laps=50 if len(boxes) <= 100 else 1 if kind == "BruteForce" else 4,
    )


def race_choice():
    """Every job of every index, beside the grid's."""
    for scene, bodies, queries in CASES:
        boxes, taken = mini2d.scenes.BOX_SCENES[scene](bodies), {}
        for kind in KINDS + ["BruteForce"] * (scene == "uniform"):
            taken[kind] = job_times(kind, boxes, queries)
            for job, ours, on_grid in zip(JOBS, taken[kind], taken["Grid"], strict=True):
                yield Row(f"{scene} {bodies:,}, {kind}, {job}", ours, "Grid", on_grid)
