"""Overlapping pairs: by scene and size, on hard scenes, on threads, and in layers."""

import itertools

import numpy as np

import mini2d
from benchmarks.common import frames, require
from benchmarks.hard_scenes import HARD_SCENES, even


class OverlapPairs:
    params = (["strip", "uniform", "clustered", "mixed", "slivers", "tiles"], [1_000, 30_000, 1_000_000])
    param_names = ("scene", "bodies")

    def setup(self, scene, n):
        require("overlap_pairs")
        self.frames = itertools.cycle(frames(mini2d.scenes.BOX_SCENES[scene], n))
        mini2d.overlap_pairs(next(self.frames))

    def time_pairs(self, scene, n):
        mini2d.overlap_pairs(next(self.frames))

    def peakmem_pairs(self, scene, n):
        mini2d.overlap_pairs(next(self.frames))

    def track_pairs(self, scene, n):
        return len(mini2d.overlap_pairs(next(self.frames)))

    track_pairs.unit = "pairs"


class HardScenes:
    params = (list(HARD_SCENES),)
    param_names = ("scene",)

    def setup(self, scene):
        require("overlap_pairs")
        self.frames = itertools.cycle(frames(HARD_SCENES[scene], 50_000))
        self.time_pairs(scene)

    def time_pairs(self, scene):
        mini2d.overlap_pairs(next(self.frames))


class Threads:
    params = ([1, 2],)
    param_names = ("threads",)

    def setup(self, threads):
        require("overlap_pairs")
        mini2d.set_num_threads(threads)
        self.frames = itertools.cycle(frames(even, 1_000_000))
        self.time_pairs(threads)

    def time_pairs(self, threads):
        mini2d.overlap_pairs(next(self.frames))


class Level:
    params = ([(1_000, 20), (100_000, 10_000)],)
    param_names = ("bricks and movers",)

    def setup(self, sizes):
        require("Broadphase")
        self.bricks = mini2d.scenes.level(*sizes)[0]
        self.broad = mini2d.Broadphase(self.bricks)
        self.frames = itertools.cycle(
            frames(lambda n, seed: mini2d.scenes.level(sizes[0], n, seed)[1], sizes[1])
        )
        self.time_frame(sizes)

    def time_build(self, sizes):
        mini2d.Broadphase(self.bricks)

    def time_frame(self, sizes):
        self.broad.collect(next(self.frames))


class Bullets:
    """20,000 bullets that ignore each other, among 300 enemies."""

    params = (["spread", "one spot"], ["masks", "arenas"])
    param_names = ("place", "kept apart by")

    def setup(self, place, means):
        require("Broadphase")
        is_enemy = np.arange(20_300) < 300
        self.broad = mini2d.Broadphase(mini2d.scenes.level(1000, 0)[0])
        self.options = {"arena": np.arange(20_300)}
        if means == "masks":
            self.options = {"layer": np.where(is_enemy, 4, 2), "mask": np.where(is_enemy, 3, 5)}

        def frame(n, seed):
            spread = np.where(is_enemy | (place == "spread"), 4000, 1)[:, None]
            centers = 2000 + (np.random.default_rng(seed).random((n, 2)) - 0.5) * spread
            return mini2d.boxes_from_centers(centers, np.where(is_enemy, 16, 2))

        self.frames = itertools.cycle(frames(frame, 20_300))
        self.time_frame(place, means)

    def time_frame(self, place, means):
        self.broad.collect(next(self.frames), **self.options)


class StartUp:
    def setup(self):
        require("overlap_pairs")

    def timeraw_import_and_first_pairs(self):
        return "import mini2d; mini2d.overlap_pairs([[0, 0], [0, 0]])"
