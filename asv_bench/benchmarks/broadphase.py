"""`Broadphase`: movers among bricks, and bullets that ignore each other."""

import itertools
from functools import partial

import numpy as np

import mini2d
from benchmarks.harness import beside, beside_fastest, frames, peers, ready, require, same_pairs, sizes


class Level:
    params = (sizes((1_000, 20), (100_000, 10_000)),)
    param_names = ("bricks and movers",)

    def setup(self, counts):
        require("Broadphase")
        self.bricks = mini2d.scenes.level(*counts)[0]
        self.broad = mini2d.Broadphase(self.bricks)
        self.frames = itertools.cycle(
            frames(lambda n, seed: mini2d.scenes.level(counts[0], n, seed)[1], counts[1])
        )
        self.time_frame(counts)

    def time_build(self, counts):
        mini2d.Broadphase(self.bricks)

    def time_frame(self, counts):
        self.broad.collect(next(self.frames))


class Bullets:
    """20,000 bullets that ignore each other, among 300 enemies."""

    params = (["spread", "one spot"], ["masks", "arenas"])
    param_names = ("place", "kept apart by")

    def setup(self, place, means):
        require("Broadphase")
        is_enemy = np.arange(20_300) < 300
        self.broad = mini2d.Broadphase(mini2d.scenes.level(1000, 0)[0], arena=0)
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


def level_beside_peers(n_static, n_dynamic, floor):
    bricks = mini2d.scenes.level(n_static, 0)[0]
    return beside_fastest(
        f"level: {n_static:,} bricks, {n_dynamic:,} movers",
        floor,
        frames(lambda n, seed: mini2d.scenes.level(n_static, n, seed)[1], n_dynamic),
        mini2d.Broadphase(bricks).collect,
        (peers.geoindex_level, peers.shapely_level),
        lambda a, b: all(map(same_pairs, a, b)),
        lambda peer: peer(bricks),
    )


def race_level():
    """A frame of movers among bricks, beside the fastest peer."""
    yield level_beside_peers(1_000, 20, 2)
    yield level_beside_peers(100_000, 10_000, 8)


def race_filters():
    """Bullets in one spot cost at most 3 times as much as when spread out."""
    for means in ("masks", "arenas"):
        piled, spread = (
            partial(ready(Bullets, place, means).time_frame, place, means) for place in ("one spot", "spread")
        )
        yield beside(f"20,000 bullets in one spot, {means}", 1 / 3, piled, "spread", spread, laps=20)
