"""Whole frames of two games: a platformer and a bullet hell."""

import itertools

import numpy as np

import mini2d
from benchmarks.harness import Row, beside, best_times, over, peers, ready, require

WALL, HERO, FOE, COIN, BULLET = 1, 2, 4, 8, 32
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


PROBE = 16  # pymunk tests masks both ways, so a query needs a layer of its own


def pymunk_frame(walls):
    import pymunk

    space, only = pymunk.Space(), pymunk.ShapeFilter
    space.gravity = GRAVITY
    peers.pymunk_walls(space, walls, filter=only(categories=WALL))
    coins = np.hstack([COINS - 6, COINS + 6])
    peers.pymunk_walls(space, coins, sensor=True, filter=only(categories=COIN, mask=HERO))

    def add(place, layer, mask):
        body = pymunk.Body(1, np.inf)
        body.position, shape = tuple(place), pymunk.Poly.create_box(body, (18, 18), 1)
        shape.filter = only(categories=layer, mask=mask)
        space.add(body, shape)
        return body, shape

    made = [add(place, FOE if k else HERO, WALL | COIN | PROBE) for k, place in enumerate(WALKERS)]
    made += [add(place, WALL, WALL | HERO | FOE | COIN) for place in CRATES]
    bodies, hero = [body for body, _ in made], made[0][1]
    walkers, ways = bodies[: len(WALKERS)], [1] * len(WALKERS)
    walls_only, foes_only = only(mask=WALL), only(categories=PROBE, mask=FOE)

    def frame():
        for k, body in enumerate(walkers):
            (x, y), (vx, vy) = body.position, body.velocity
            x += 12 * ways[k]
            if abs(vx) < 1 or not space.segment_query_first((x, y), (x, y - 20), 0, walls_only):
                ways[k] *= -1
            body.velocity = SPEED * ways[k], vy
        space.step(DT)
        space.bb_query(hero.bb, foes_only)
        return [body.position for body in bodies]

    return frame


def race_platformer():
    """Beside pymunk."""
    game = ready(Platformer)
    theirs = pymunk_frame(game.world.bounds(game.walls))
    yield beside(
        "a platformer's frame", 1.5, game.time_frame, "pymunk", theirs, unit="µs", laps=8, repeats=100
    )
    heights = game.world.position[game.walkers, 1]
    assert np.allclose(heights, WALKERS[:, 1], atol=0.5), "a walker left its ledge"


class BulletHell:
    """20,000 bullets, of which the oldest 500 are replaced each frame, and 300 enemies on a tile map."""

    def setup(self):
        require("World")
        self.rng = rng = np.random.default_rng(0)
        self.world = world = mini2d.World()
        solid = np.kron(rng.random((50, 50)) < 0.1, np.ones((4, 4), bool)) | (rng.random((200, 200)) < 0.03)
        self.walls = world.add_tiles(solid, 16, layer=WALL)
        position, velocity = self.volley(300, 60)
        self.enemies = world.add_circles(position, 12, velocity=velocity, layer=FOE, mask=BULLET | WALL)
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
            position, 3, velocity=velocity, trigger=True, layer=BULLET, mask=FOE | WALL
        )

    def time_frame(self):
        world = self.world
        world.remove(self.bullets[:500])
        self.bullets = np.concatenate([self.bullets[500:], self.spawn(500)])
        world.position[:] += DT * world.velocity[:]
        contacts = world.collide()
        return len(contacts.between(BULLET, FOE).a) + len(contacts.between(BULLET, WALL).a)


class _PymunkWithHash(BulletHell):
    """The same frames with sensors, the same merged walls, and hits read through the batch API."""

    def start(self):
        import pymunk.batch

        self.pymunk, self.space, world = pymunk, pymunk.Space(), self.world
        self.tune()
        for centre, half in zip(world.position[self.walls], world.half_size[self.walls], strict=True):
            wall = pymunk.Poly.create_box_bb(
                self.space.static_body, pymunk.BB(*centre - half, *centre + half)
            )
            wall.filter = pymunk.ShapeFilter(categories=WALL)
            self.space.add(wall)
        enemies = self.add(world.position[self.enemies], world.velocity[self.enemies], 12, FOE, BULLET | WALL)
        self.enemy_ids = [body.id for body, _ in enemies]
        self.live = self.add(
            world.position[self.bullets], world.velocity[self.bullets], 3, BULLET, FOE | WALL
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
        self.live = self.live[500:] + self.add(*self.volley(500, 240), 3, BULLET, FOE | WALL)
        self.space.step(DT)
        fields = self.pymunk.batch.ArbiterFields
        self.buffer.clear()
        self.pymunk.batch.get_space_arbiters(self.space, fields.BODY_A_ID | fields.BODY_B_ID, self.buffer)
        return len(np.frombuffer(self.buffer.int_buf(), np.uintp)) // 2


class _PymunkWithTree(_PymunkWithHash):
    def tune(self):
        """Keep the default bounding box tree."""


def race_bullet_hell():
    """Beside pymunk, with each of its two broadphases."""
    games = [ready(case) for case in (BulletHell, _PymunkWithHash, _PymunkWithTree)]
    counts = 50, 4, 4  # enough of ours to include dropping the removed rows
    works = (over(type(game).time_frame, [game] * count) for game, count in zip(games, counts, strict=True))
    ours, hashed, tree = best_times(*works, laps=3) / counts
    yield Row("a bullet-hell frame", ours, "pymunk's hash", hashed, 10)
    yield Row("a bullet-hell frame", ours, "pymunk's tree", tree, 10)
