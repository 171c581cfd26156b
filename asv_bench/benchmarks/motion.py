"""Balls, bullets and characters in a tile map."""

import itertools
from functools import partial

import numpy as np

import mini2d
from benchmarks.harness import TIE, beside, ready, release, require, sizes

DT = 1 / 60


def caves(world, side):
    """Add a walled map of 16-pixel tiles, and return the centres of its open ones, shuffled."""
    rng = np.random.default_rng(0)
    solid = np.kron(rng.random((side // 2, side // 4)) < 0.2, np.ones((2, 4), bool))
    solid[[0, -1]] = solid[:, [0, -1]] = True
    world.add_tiles(solid, 16, friction=0.5)
    return rng.permutation(np.argwhere(~solid)[:, ::-1] * 16.0 + 8)


class Balls:
    """Balls that bounce round a tile map, and off each other. As bullets they go ten times as fast."""

    params = (sizes(20, 10_000), [False, True])
    param_names = ("bodies", "bullet")

    def setup(self, n, bullet, package=mini2d, trigger=False):
        require("World.step")
        self.world = package.World()
        velocity = np.random.default_rng(1).normal(0, 600 if bullet else 60, (n, 2))
        self.world.add_circles(
            caves(self.world, 400)[:n], 3, velocity=velocity, restitution=1, bullet=bullet, trigger=trigger
        )
        self.time_step(n, bullet)

    def time_step(self, n, bullet):
        self.world.step(DT)


class Characters:
    """Characters that walk and fall in a tile map."""

    params = (sizes(1, 10_000),)
    param_names = ("characters",)

    def setup(self, n, package=mini2d):
        require("World.step")
        self.world = package.World()
        self.ids = self.world.add_boxes(caves(self.world, 400)[:n], (5, 7), mass=np.inf)
        walks = np.random.default_rng(1).uniform((-3, -6), (3, -6), (8, n, 2))
        self.walks = itertools.cycle(walks)
        for _ in range(20):
            self.time_move_and_slide(n)

    def time_move_and_slide(self, n):
        self.world.move_and_slide(self.ids, next(self.walks))


PACE = {"laps": 3, "repeats": 20}  # a lap includes the work that only some steps do


# Whether the bodies are bullets, and whether they are triggers.
KINDS = {
    "bouncing balls": (False, False),
    "bullets": (True, False),
    "trigger bullets": (True, True),
}


def race_balls():
    """Balls and bullets, beside the release."""
    both = mini2d, release.load()
    for n in Balls.params[0]:
        for name, (bullet, trigger) in KINDS.items():
            ours, theirs = (
                partial(ready(Balls, n, bullet, each, trigger).time_step, n, bullet) for each in both
            )
            yield beside(f"step, {n:,} {name}", 0.8, ours, "released", theirs, **PACE)


def race_characters():
    """Beside the release."""
    both = mini2d, release.load()
    for n in Characters.params[0]:
        ours, theirs = (partial(ready(Characters, n, each).time_move_and_slide, n) for each in both)
        yield beside(f"move_and_slide, {n:,} at once", TIE, ours, "released", theirs, **PACE)
