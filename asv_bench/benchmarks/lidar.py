"""Robots that scan their own arenas."""

from functools import partial

import numpy as np

import mini2d
from benchmarks.harness import beside, ready, require
from benchmarks.kernels import fast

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


class Lidar:
    """8,192 robots cast 64 beams each. With one arena, its 8 robots ask 1,024 times over."""

    params = (1, 1024)
    param_names = ("arenas",)

    def setup(self, arenas):
        require("World")
        rng = np.random.default_rng(0)
        self.world = world = mini2d.World()
        arena = np.arange(arenas)
        for add, size in ((world.add_circles, ()), (world.add_boxes, (2,))):
            places, sizes = rng.uniform(0, 20, (20 * arenas, 2)), rng.uniform(0.2, 0.8, (20 * arenas, *size))
            add(places, sizes, arena=arena.repeat(20), static=True)
        self.robots = world.add_circles(rng.uniform(0, 20, (8 * arenas, 2)), 0.25, arena=arena.repeat(8))
        self.askers = np.resize(self.robots, (1024, 8))
        angles = rng.uniform(0, 7, (1024, 8, 1)) + np.arange(64) * np.pi / 32
        self.beams, self.rng = np.stack([np.cos(angles), np.sin(angles)], axis=-1), rng
        self.time_scan(arenas)

    def time_scan(self, arenas):
        world, askers = self.world, self.askers[..., None]
        world.position[self.robots] += self.rng.normal(0, 0.01, (len(self.robots), 2))
        return world.raycast(world.position[askers], self.beams, 30, arena=world.arena[askers], ignore=askers)


@fast
def brute_force(centers, radii, xs, ys):
    """Each circle in range against all beams of a robot, in loops that the compiler vectorises."""
    distances = np.empty((ROOMS, ROBOTS, BEAMS))
    for room in range(ROOMS):
        for robot in range(ROBOTS):
            x, y, nearest = centers[room, robot, 0], centers[room, robot, 1], distances[room, robot]
            fan = (room * ROBOTS + robot) % len(xs)
            cos, sin = xs[fan], ys[fan]
            for beam in range(BEAMS):
                to_side = (SIDE - x if cos[beam] > 0 else x) / (abs(cos[beam]) + 1e-30)
                to_end = (SIDE - y if sin[beam] > 0 else y) / (abs(sin[beam]) + 1e-30)
                nearest[beam] = min(to_side, to_end, RANGE)
            for circle in range(centers.shape[1]):
                dx, dy = centers[room, circle, 0] - x, centers[room, circle, 1] - y
                squared, radius = dx * dx + dy * dy, radii[room, circle]
                if circle == robot or squared > (RANGE + radius) ** 2:
                    continue
                power = squared - radius * radius
                if power <= 0:
                    nearest[:] = 0
                    break
                for beam in range(BEAMS):
                    ahead = dx * cos[beam] + dy * sin[beam]
                    square = ahead * ahead - power
                    entry = ahead - np.sqrt(max(square, 0.0))
                    is_nearer = (square >= 0) & (ahead > 0) & (entry < nearest[beam])
                    nearest[beam] = entry if is_nearer else nearest[beam]
    return distances


def scan(beams):
    rooms = ready(Rooms, beams)
    xs, ys = np.moveaxis(rooms.beams.reshape(-1, BEAMS, 2), -1, 0).copy()

    def by_hand():
        rooms.move()
        return brute_force(rooms.centers, rooms.radii, xs, ys)

    ours = np.minimum(rooms.time_scan(beams), RANGE)
    assert np.allclose(ours, brute_force(rooms.centers, rooms.radii, xs, ys), atol=1e-5)
    return beside(f"lidar, {beams} beams", 1.5, lambda: rooms.time_scan(beams), "by hand", by_hand, laps=10)


def race_by_hand():
    """Beside a hand-written kernel that tries every circle."""
    yield from map(scan, Rooms.params)


def race_arenas():
    """A ray in 1,024 arenas costs at most twice as much as in one."""
    many, one = (partial(ready(Lidar, arenas).time_scan, arenas) for arenas in (1024, 1))
    yield beside("a lidar ray in 1,024 arenas", 1 / 2, many, "one arena", one, per=1024 * 8 * 64, unit="ns")
