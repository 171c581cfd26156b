"""World: contacts with events, a bullet-hell frame, lidar in many arenas, and memory under churn."""

import collections
import itertools
import tracemalloc

import numpy as np

import mini2d
from benchmarks.common import require

BULLET, ENEMY, WALL = 1, 2, 4
DT = 1 / 60


def drifting(n, frames=6, seed=0):
    """Radii, and positions that go back and forth by about a fifth of a radius a frame."""
    rng = np.random.default_rng(seed)
    start, velocity = rng.random((n, 2)) * 45.0 * np.sqrt(n), rng.normal(0, 2.5, (n, 2))
    return rng.uniform(8, 24, n), [start + velocity * min(frame, frames - frame) for frame in range(frames)]


def drifting_strip(n, frames=6):
    """The half size of the strip scene's boxes, and positions that drift as above."""
    start = mini2d.scenes.strip(n).reshape(n, 2, 2).mean(axis=1)
    velocity = np.random.default_rng(1).normal(0, 2.5, (n, 2))
    return 16.0, [start + velocity * min(frame, frames - frame) for frame in range(frames)]


class Collide:
    params = ([200, 100_000], ["circles", "boxes", "polygons"])
    param_names = ("bodies", "shape")

    def setup(self, n, shape):
        require("World")
        radius, frames = drifting(n)
        self.world, self.frames = mini2d.World(), itertools.cycle(frames)
        if shape == "circles":
            self.world.add_circles(frames[-1], radius)
        elif shape == "boxes":
            self.world.add_boxes(frames[-1], radius[:, None])
        else:
            angles = np.arange(6) * np.pi / 3
            hexagon = np.column_stack([np.cos(angles), np.sin(angles)])
            self.world.add_polygons(frames[-1], radius[:, None, None] * hexagon, angle=radius)
        self.time_frame(n, shape)

    def time_frame(self, n, shape):
        self.world.position[:] = next(self.frames)
        return self.world.collide()


class CollideStrip:
    params = ([1_000, 100_000],)
    param_names = ("bodies",)

    def setup(self, n):
        require("World")
        half_size, frames = drifting_strip(n)
        self.world, self.frames = mini2d.World(), itertools.cycle(frames)
        self.world.add_boxes(frames[-1], half_size)
        self.time_frame(n)

    def time_frame(self, n):
        self.world.position[:] = next(self.frames)
        return self.world.collide()


class BulletHell:
    """20,000 bullets, of which the oldest 500 are replaced each frame, and 300 enemies on a tile map."""

    def setup(self):
        require("World")
        self.rng = rng = np.random.default_rng(0)
        self.world = world = mini2d.World()
        solid = np.kron(rng.random((50, 50)) < 0.1, np.ones((4, 4), bool)) | (rng.random((200, 200)) < 0.03)
        self.walls = world.add_tiles(solid, 16, layer=WALL)
        position, velocity = self.volley(300, 60)
        self.enemies = world.add_circles(position, 12, velocity=velocity, layer=ENEMY, mask=BULLET | WALL)
        self.bullets = self.spawn(20_000)
        self.start()
        self.time_frame()

    def start(self):
        """A peer copies the scene here."""

    def volley(self, count, speed):
        angle = self.rng.uniform(0, 2 * np.pi, count)
        return self.rng.uniform(0, 3200, (count, 2)), speed * np.column_stack([np.cos(angle), np.sin(angle)])

    def spawn(self, count):
        position, velocity = self.volley(count, 240)
        return self.world.add_circles(
            position, 3, velocity=velocity, trigger=True, layer=BULLET, mask=ENEMY | WALL
        )

    def time_frame(self):
        world = self.world
        world.remove(self.bullets[:500])
        self.bullets = np.concatenate([self.bullets[500:], self.spawn(500)])
        world.position[:] += DT * world.velocity[:]
        contacts = world.collide()
        return len(contacts.between(BULLET, ENEMY).a) + len(contacts.between(BULLET, WALL).a)


class BulletHellPymunk(BulletHell):
    """The same frames with sensors, the same merged walls, and hits read through the batch API."""

    def start(self):
        try:
            import pymunk.batch
        except ImportError:
            raise NotImplementedError("pymunk is not installed") from None
        self.pymunk, self.space, world = pymunk, pymunk.Space(), self.world
        self.tune()
        for centre, half in zip(world.position[self.walls], world.half_size[self.walls], strict=True):
            wall = pymunk.Poly.create_box_bb(
                self.space.static_body, pymunk.BB(*centre - half, *centre + half)
            )
            wall.filter = pymunk.ShapeFilter(categories=WALL)
            self.space.add(wall)
        enemies = self.add(
            world.position[self.enemies], world.velocity[self.enemies], 12, ENEMY, BULLET | WALL
        )
        self.enemy_ids = [body.id for body, _ in enemies]
        self.live = self.add(
            world.position[self.bullets], world.velocity[self.bullets], 3, BULLET, ENEMY | WALL
        )
        self.buffer = pymunk.batch.Buffer()

    def tune(self):
        self.space.use_spatial_hash(16, 200_000)

    def add(self, positions, velocities, radius, layer, mask):
        pymunk, made = self.pymunk, []
        sieve = pymunk.ShapeFilter(categories=layer, mask=mask)
        for position, velocity in zip(positions.tolist(), velocities.tolist(), strict=True):
            body = pymunk.Body(1, 1)
            body.position, body.velocity = position, velocity
            circle = pymunk.Circle(body, radius)
            circle.sensor, circle.filter = True, sieve
            made.append((body, circle))
        self.space.add(*itertools.chain(*made))
        return made

    def time_frame(self):
        self.space.remove(*itertools.chain(*self.live[:500]))
        self.live = self.live[500:] + self.add(*self.volley(500, 240), 3, BULLET, ENEMY | WALL)
        self.space.step(DT)
        fields = self.pymunk.batch.ArbiterFields
        self.buffer.clear()
        self.pymunk.batch.get_space_arbiters(self.space, fields.BODY_A_ID | fields.BODY_B_ID, self.buffer)
        return len(np.frombuffer(self.buffer.int_buf(), np.uintp)) // 2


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


class Queries:
    """10,000 questions to 100,000 circles, half of them static."""

    def setup(self):
        require("World")
        radius, frames = drifting(100_000)
        self.world = mini2d.World()
        self.ids = self.world.add_circles(frames[0], radius, static=np.arange(100_000) % 2)[::10]
        self.points, self.moves = frames[3][::10] + 40, 20 * (frames[1] - frames[0])[::10]
        for method in (self.time_within, self.time_nearest, self.time_sweep):
            method()

    def time_within(self):
        self.world.within(self.points, 50)

    def time_nearest(self):
        self.world.nearest(self.points, 5)

    def time_sweep(self):
        self.world.sweep(self.ids, self.moves)


class SmallChanges:
    """One change and one question in a world of 100,000 static and 100,000 dynamic circles."""

    def setup(self):
        require("World")
        radius, frames = drifting(200_000, 1)
        self.world, self.turns = mini2d.World(), itertools.count()
        self.world.add_circles(frames[0], radius, static=np.arange(200_000) < 100_000)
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


class Churn:
    def setup(self):
        require("World")

    def track_memory_growth(self, rounds=200):
        """The peak over the last half of `rounds` thousand adds and removes, to that over the first."""
        rng, world, peaks = np.random.default_rng(0), mini2d.World(), []
        ids = world.add_circles(rng.uniform(0, 300, (5000, 2)), 1)
        world.add_polygons((0, 0), [(0, 0), (1, 0), (0, 1)])
        world.collide()
        tracemalloc.start()
        for _ in range(2):
            tracemalloc.reset_peak()
            for _ in range(rounds // 2):
                world.remove(ids[:1000])
                circles = world.add_circles(rng.uniform(0, 300, (500, 2)), 1)
                starts = rng.uniform(0, 300, (500, 2))
                ids = np.concatenate([ids[1000:], circles, world.add_capsules(starts, starts + 1, 0.5)])
                world.collide()
            peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        return peaks[1] / peaks[0]

    track_memory_growth.unit = "ratio"
