"""A whole frame of a small game."""

import numpy as np

import mini2d
from benchmarks.common import require

WALL, HERO, FOE, COIN = 1, 2, 4, 8
DT, GRAVITY, SPEED = 1 / 60, (0, -900), 60.0

LEDGES = np.array([(400 * (k % 6) + 200, 150 * (k // 6)) for k in range(30)], float)
BRICKS = np.add(LEDGES[:, None], [(32 * k - 144, -16) for k in range(10)]).reshape(-1, 2)
COINS = np.add(LEDGES[np.arange(50) % 30], (9, 60))
CRATES = np.add(LEDGES[:4], (60, 10))
WALKERS = np.vstack([np.add(LEDGES[0], (-60, 10)), np.add(LEDGES, (0, 10))])  # the hero, then the foes


class Platformer:
    """A hero, 30 patrolling foes that look for the ends of their ledges, 4 crates, 50 coins, 300 bricks."""

    def setup(self):
        require("World.step")
        self.world = world = mini2d.World(GRAVITY)
        self.walls = world.add_boxes(BRICKS, 16, static=True, layer=WALL)
        world.add_circles(COINS, 6, static=True, trigger=True, layer=COIN, mask=HERO)
        crates = world.add_boxes(CRATES, 10, layer=WALL)
        layers, masks = [HERO] + [FOE] * len(LEDGES), [WALL | COIN] + [WALL] * len(LEDGES)
        self.walkers = world.add_boxes(WALKERS, 10, mass=np.inf, layer=layers, mask=masks)
        self.velocity = np.tile([SPEED, 0], (len(WALKERS), 1))
        self.drawn = np.concatenate([self.walkers, crates])
        self.time_frame()

    def time_frame(self):
        world, walkers, velocity = self.world, self.walkers, self.velocity
        taken = world.step(DT).between(COIN, HERO).began
        velocity[:, 1] += GRAVITY[1] * DT
        slide = world.move_and_slide(walkers, velocity * DT, snap=4)
        velocity[slide.on_floor, 1] = 0
        places = world.position[self.drawn]
        ground = world.raycast(places[: len(walkers)] + velocity * (0.2, 0), (0, -1), 20, mask=WALL).found
        velocity[slide.on_wall | ~ground, 0] *= -1
        return taken, world.query(world.bounds(walkers[0]), mask=FOE), places.tolist()
