"""Worlds that should cost about as much as their easy twins."""

import collections
import itertools
from functools import partial

import numpy as np

import mini2d
from benchmarks.contacts import drifting
from benchmarks.harness import beside, ready, require, sizes

WALL, BALL = 1, 2
DT = 1 / 60


class Corridors:
    """2,000 balls among 3,000 parallel walls, 2 apart. A diagonal wall's box covers many corridors."""

    params = (["upright", "diagonal"], sizes(300, 3_000))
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


class SmallChanges:
    """One change and one question in a world of 100,000 static and 100,000 dynamic circles."""

    def setup(self):
        require("World")
        radius, positions = drifting(200_000, 1)
        self.world, self.turns = mini2d.World(), itertools.count()
        self.world.add_circles(positions[0], radius, static=np.arange(200_000) < 100_000)
        self.oldest = collections.deque(range(100_000))
        self.world.nearest((0, 0))
        self.time_move_one_and_ask()

    def time_replace_a_static_body_and_ask(self):
        coin = self.oldest.popleft()
        self.oldest.extend(self.world.add_circles(self.world.position[coin], 8, static=True))
        self.world.remove(coin)
        self.world.nearest((0, 0))

    def time_move_one_and_ask(self):
        self.world.position[100_000 + next(self.turns) % 100] += 1
        self.world.nearest((0, 0))


def walls(length):
    twins = [ready(Corridors, lean, length) for lean in ("diagonal", "upright")]
    assert not any(len(twin.time_collide()) for twin in twins)
    assert np.allclose(*(twin.time_rays().distances for twin in twins))
    for job in ("collide", "rays", "step"):
        diagonal, upright = (getattr(twin, f"time_{job}") for twin in twins)
        yield beside(f"diagonal walls {length:,} long, {job}", 0.2, diagonal, "upright", upright, repeats=3)
    assert all(twin.has_kept_its_lanes() for twin in twins), "a ball crossed a wall"


def race_walls():
    """Long diagonal walls, beside upright ones."""
    for length in (30, 300, 3_000):
        yield from walls(length)


def race_one_slide():
    """Sliding one body of a large crowd, beside writing its position."""
    slide, write = (partial(ready(OneOfACrowd, way).time_move_and_ray, way) for way in ("slide", "write"))
    yield beside("slide 1 of 100,000, then a ray", 0.5, slide, "a write", write, laps=8, repeats=6)
