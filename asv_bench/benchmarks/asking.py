"""The questions that a game asks about shapes and lines, one at a time and in batches."""

import numpy as np

from benchmarks.calls import small_world
from benchmarks.common import require

BUILDING = np.array([(-3, -0.3), (3, -0.3), (3, 2), (-3, 2)])
BATCH = 10_000


def places(count):
    """Just over the row of balls."""
    return np.random.default_rng(0).uniform((-12, 0.4), (-6, 0.7), (count, 2))


def questions(world, at):
    return {
        "overlap": lambda: world.overlap(at, BUILDING).indices,
        "shape_cast": lambda: world.shape_cast(at, BUILDING, (0, 30)).indices,
        "raycast_all": lambda: world.raycast_all(at, (1, 0), 18).indices,
        "line_of_sight": lambda: world.line_of_sight(at, (0, 40)),
        "sector": lambda: world.within(at, 6, direction=(1, 1), half_angle=0.9).indices,
    }


class Asking:
    params = (("overlap", "shape_cast", "raycast_all", "line_of_sight", "sector"), (1, BATCH))
    param_names = ("call", "queries")

    def setup(self, name, count):
        require("World.overlap")
        self.call = questions(small_world(), places(count))[name]
        self.call()

    def time_call(self, name, count):
        self.call()
