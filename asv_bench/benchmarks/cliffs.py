"""Worlds that should cost about as much as their easy twins."""

import itertools

import numpy as np

import mini2d
from benchmarks.common import require

WALL, BALL = 1, 2
DT = 1 / 60


class Corridors:
    """2,000 balls among 3,000 parallel walls, 2 apart. A diagonal wall's box covers many corridors."""

    params = (["upright", "diagonal"], [300, 3_000])
    param_names = ("lean", "length")

    def setup(self, lean, length):
        require("World.step")
        rng, angle = np.random.default_rng(0), np.pi / 4 if lean == "diagonal" else 0
        # The scene is laid out along and across the walls, and then turned.
        self.turn = turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        starts = np.column_stack([np.zeros(3000), 2.0 * np.arange(3000)])
        self.lanes = rng.integers(0, len(starts) - 1, 2000)
        self.origins = np.column_stack([rng.uniform(5, length - 5, 2000), 2 * self.lanes + 1]) @ turn
        self.directions = rng.normal(size=(2000, 2)) @ turn
        velocity = rng.uniform(-1, 1, (2000, 2)) * (30, 15) @ turn

        self.world = world = mini2d.World()
        world.add_capsules(starts @ turn, np.add(starts, (length, 0)) @ turn, 0, static=True, layer=WALL)
        self.balls = world.add_circles(
            self.origins, 0.4, velocity=velocity, restitution=1, layer=BALL, mask=WALL
        )
        self.steps = itertools.count(1)
        world.step(DT)
        self.time_collide()
        self.time_rays()

    def time_collide(self, *params):
        return self.world.collide()

    def time_rays(self, *params):
        return self.world.raycast(self.origins, self.directions, mask=WALL)

    def time_step(self, *params):
        if next(self.steps) % 8 == 0:  # so that no ball leaves by the open end of its corridor
            self.world.velocity[self.balls] *= -1
        self.world.step(DT)

    def has_kept_its_lanes(self):
        return np.array_equal(self.world.position[self.balls] @ self.turn[1] // 2, self.lanes)


class OneOfACrowd:
    """One of 100,000 bodies moves, and a ray is cast. Neither way of moving should cost a rebuild."""

    params = ("slide", "write")
    param_names = ("way",)

    def setup(self, way):
        require("World.step")
        self.world, self.paces = mini2d.World(), itertools.cycle([(0.1, 0), (-0.1, 0)])
        self.one = self.world.add_circles(mini2d.scenes.points(100_000) * 4, 0.5, mass=np.inf)[:1]
        self.time_move_and_ray(way)

    def time_move_and_ray(self, way):
        if way == "slide":
            self.world.move_and_slide(self.one, next(self.paces), (0, 0))
        else:
            self.world.position.add(self.one, next(self.paces))
        self.world.raycast((9, 9), (1, 1))
