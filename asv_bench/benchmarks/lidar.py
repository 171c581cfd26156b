"""Robots that scan their own square rooms."""

import numpy as np

import mini2d
from benchmarks.common import require

ROOMS, ROBOTS, PILLARS, BEAMS, SIDE, RANGE = 1024, 8, 20, 64, 20.0, 8.0


class Rooms:
    """1,024 rooms of 8 robots with 64 beams, among 20 round pillars. The robots move before each scan."""

    params = ("fixed", "turning")
    param_names = ("beams",)

    def setup(self, beams):
        require("World")
        self.rng = rng = np.random.default_rng(0)
        self.world, self.room = mini2d.World(), np.arange(ROOMS)[:, None, None]
        corners = SIDE * np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
        self.world.add_capsules(corners, np.roll(corners, 1, 0), 0, static=True, arena=mini2d.ANY_ARENA)

        is_pillar = np.tile(np.arange(ROBOTS + PILLARS) >= ROBOTS, (ROOMS, 1))
        self.centers = rng.uniform(1, SIDE - 1, (*is_pillar.shape, 2))
        self.radii = np.where(is_pillar, rng.uniform(0.3, 1, is_pillar.shape), 0.4)
        ids = self.world.add_circles(
            self.centers.reshape(-1, 2),
            self.radii.ravel(),
            static=is_pillar.ravel(),
            arena=self.room.repeat(ROBOTS + PILLARS),
        )
        self.robots = ids.reshape(ROOMS, -1)[:, :ROBOTS, None]
        self.drift = rng.uniform(-0.3, 0.3, (ROOMS, ROBOTS, 2))

        headings = rng.uniform(0, 7, (ROOMS, ROBOTS, 1)) if beams == "turning" else 0
        angles = headings + np.linspace(0, 2 * np.pi, BEAMS, endpoint=False)
        self.beams = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
        self.time_scan(beams)

    def move(self):
        self.drift *= -1
        self.centers[:, :ROBOTS] += self.drift
        return self.centers[:, :ROBOTS, None]

    def time_scan(self, beams):
        self.world.position[self.robots] = origins = self.move()
        return self.world.raycast(origins, self.beams, RANGE, arena=self.room, ignore=self.robots).distances


class Reset:
    """Restores one room of 20 touching balls, among so many rooms."""

    params = (16, 4096)
    param_names = ("rooms",)

    def setup(self, rooms):
        require("World.snapshot")
        self.world, places = mini2d.World(), np.tile(np.mgrid[:5, :4].reshape(2, -1).T, (rooms, 1))
        ids = self.world.add_circles(places, 0.55, arena=np.arange(rooms).repeat(20))
        self.room = ids.reshape(rooms, 20)[rooms // 2]
        self.world.step(1 / 60)
        self.saved = self.world.snapshot(self.room)
        self.time_restore(rooms)

    def time_restore(self, rooms):
        self.world.position[self.room] += 1
        self.world.restore(self.saved)
