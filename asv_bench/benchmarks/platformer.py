"""A whole frame of a platformer on a real Tiled map: the first level of melonJS's example game.

The map has the ground, a slope and one-way planks. Lifts, a ladder, coins and 30 foes are added to it. The
hero follows a script, and writes its mask in each frame so that it can drop through planks. y points down.
"""

import math
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

import mini2d
from benchmarks.harness import beside, ready, require

GROUND, PLANK, LADDER, COIN, HERO, FOE, PROBE = (1 << bit for bit in range(7))
SOLID, HERO_MASK = GROUND | PLANK, GROUND | PLANK | LADDER | COIN
DT, GRAVITY, UP, DOWN = 1 / 60, 1500.0, (0, -1), (0, 1)
PATROL, RUN, JUMP, CLIMB = 60.0, 200.0, 600.0, 150.0  # pixels a second
HALF_SIZE, LOOK_AHEAD, LOOK_DOWN = (10, 14), 14.0, 45.0

# Stretches to patrol: from x, to x, the height of the floor, and how many foes. The fifth takes in the slope.
_BEATS = [
    (30, 400, 980, 6),
    (160, 330, 629, 3),
    (650, 820, 980, 3),
    (1140, 1380, 980, 6),
    (1490, 1870, 910, 6),
    (1630, 1730, 536, 3),
    (1770, 1800, 770, 2),
    (1785, 1785, 490, 1),
]
FOES = np.array([(x, y - HALF_SIZE[1]) for start, stop, y, n in _BEATS for x in np.linspace(start, stop, n)])
LIFTS = np.array([(560.0, 900), (1085, 850), (300, 900)])
SWINGS = np.array([(50.0, 0), (0, 90), (0, 70)])  # the lifts' top velocities
LADDER_BOX = (110, 600, 136, 980)
COINS = np.column_stack([np.linspace(60, 1840, 30), np.full(30, 880)])


class Keys(NamedTuple):
    heading: int
    jump: bool
    drop: bool


# To the ladder, up it and onto the ledge, then off that and past the first lift, and back.
SCRIPT = [
    Keys(heading, jump, drop)
    for frames, heading, jump, drop in [
        (40, -1, False, False),
        (150, 0, True, False),
        (75, 1, False, False),
        (60, 0, False, False),
        (20, -1, True, False),
        (60, 0, False, False),
        (30, 0, False, True),
        (16, -1, False, False),
    ]
    for _ in range(frames)
]


def load_level():
    path = Path(os.environ.get("MINI2D_DATA", ""), "tiled", "melonjs", "map1.tmx")
    if not path.exists():
        raise NotImplementedError("MINI2D_DATA has no tiled/melonjs/map1.tmx")
    return mini2d.io.load_tiled(path)


class TiledPlatformer:
    """A scripted hero and 30 foes that turn at walls and ledges, among slopes, planks, lifts and a ladder."""

    def setup(self):
        require("World.step", "io.load_tiled", "World.outlines")
        level = load_level()
        self.world = world = mini2d.World((0, GRAVITY))
        self.level_ids = level.add_to(world, "Collision", layer=GROUND)
        planks = level.ids(world, type="platform")
        world.layer[planks] = PLANK
        world.one_way[planks] = UP
        self.lifts = world.add_boxes(LIFTS, (35, 5), mass=np.inf, one_way=UP, layer=PLANK, mask=HERO)
        low, high = np.reshape(LADDER_BOX, (2, 2))
        trigger = {"static": True, "trigger": True, "mask": HERO}
        self.ladder = int(world.add_boxes((low + high) / 2, (high - low) / 2, layer=LADDER, **trigger)[0])
        world.add_circles(COINS, 8, layer=COIN, **trigger)

        self.starts = np.vstack([level.find("mainPlayer")[0].position, FOES])
        layers, masks = [HERO] + [FOE] * len(FOES), [HERO_MASK] + [SOLID] * len(FOES)
        self.walkers = world.add_boxes(self.starts, HALF_SIZE, mass=np.inf, layer=layers, mask=masks)
        self.hero = int(self.walkers[0])
        self.drawn = np.concatenate([self.walkers, self.lifts])
        self.velocity = np.tile([PATROL, 0], (len(self.walkers), 1))
        self.frame = self.coins = 0
        self.is_on_floor = self.is_at_ladder = False
        self.time_frame()

    def time_frame(self):
        world, walkers, velocity = self.world, self.walkers, self.velocity
        keys = SCRIPT[self.frame % len(SCRIPT)]
        self.frame += 1
        world.velocity[self.lifts] = SWINGS * math.cos(self.frame * DT)
        self.coins += len(world.step(DT).between(COIN, HERO).began)

        velocity[:, 1] += GRAVITY * DT
        velocity[0, 0] = RUN * keys.heading
        if keys.jump and (self.is_at_ladder or self.is_on_floor):
            velocity[0, 1] = -CLIMB if self.is_at_ladder else -JUMP
        world.mask[self.hero] = HERO_MASK ^ PLANK if keys.drop else HERO_MASK
        slide = world.move_and_slide(walkers, velocity * DT, UP, snap=4, max_slope=0.9)
        velocity[slide.on_floor, 1] = 0
        self.is_on_floor = slide.on_floor[0]
        self.is_at_ladder = self.ladder in slide.triggers[0].tolist()

        places = world.position[self.drawn]
        eyes = places[: len(walkers)] + velocity * (LOOK_AHEAD / PATROL, 0)
        has_ground = world.raycast(eyes, DOWN, LOOK_DOWN, mask=SOLID).found
        velocity[slide.on_wall | ~has_ground, 0] *= -1
        return world.query(world.bounds(self.hero), mask=FOE).indices, places.tolist()


class _PymunkPlatformer:
    """The same game with bodies that cannot turn. Only the hero needs the callback for one-way planks."""

    def __init__(self, game):
        import pymunk

        self.space = space = pymunk.Space()
        space.gravity = 0, GRAVITY
        only, static, world = pymunk.ShapeFilter, space.static_body, game.world

        def add(shape, layer, mask, sensor=False):
            shape.filter = only(categories=layer, mask=mask)
            shape.collision_type = layer
            shape.sensor = sensor
            space.add(shape)
            return shape

        def add_box(body, place, size, layer, mask):
            body.position = tuple(place)
            space.add(body)
            add(pymunk.Poly.create_box(body, size, 1), layer, mask)
            return body

        for body in game.level_ids:
            ((corners, _, _),) = world.outlines([body])
            corners = [tuple(corner) for corner in corners.tolist()]
            shape = pymunk.Segment(static, *corners, 1) if len(corners) == 2 else pymunk.Poly(static, corners)
            add(shape, int(world.layer[body]), HERO | FOE | PROBE)
        add(pymunk.Poly.create_box_bb(static, pymunk.BB(*LADDER_BOX)), LADDER, HERO, sensor=True)
        for place in COINS.tolist():
            add(pymunk.Circle(static, 8, place), COIN, HERO, sensor=True)
        kinematic, size = pymunk.Body.KINEMATIC, 2 * np.array(HALF_SIZE) - 2
        self.lifts = [add_box(pymunk.Body(body_type=kinematic), at, (68, 8), PLANK, HERO) for at in LIFTS]
        self.hero = add_box(pymunk.Body(1, math.inf), game.starts[0], size, HERO, HERO_MASK)
        self.foes = [add_box(pymunk.Body(1, math.inf), at, size, FOE, SOLID | PROBE) for at in FOES]
        (self.hero_shape,) = self.hero.shapes
        self.drawn = [self.hero, *self.foes, *self.lifts]

        self.filters = only(categories=HERO, mask=HERO_MASK), only(categories=HERO, mask=HERO_MASK ^ PLANK)
        self.solids_only = only(categories=PROBE, mask=SOLID)
        self.foes_only = only(categories=PROBE, mask=FOE)
        self.headings, self.swings = [1] * len(FOES), SWINGS.tolist()
        self.frame = self.coins = 0
        self.is_at_ladder = False
        space.on_collision(HERO, PLANK, begin=self._meet_plank)
        space.on_collision(HERO, COIN, begin=self._take_coin)
        space.on_collision(HERO, LADDER, begin=self._reach_ladder, separate=self._leave_ladder)

    def _meet_plank(self, arbiter, *_):
        arbiter.process_collision = arbiter.normal.y > 0.7

    def _take_coin(self, *_):
        self.coins += 1

    def _reach_ladder(self, *_):
        self.is_at_ladder = True

    def _leave_ladder(self, *_):
        self.is_at_ladder = False

    def time_frame(self):
        space, headings, solids_only = self.space, self.headings, self.solids_only
        keys = SCRIPT[self.frame % len(SCRIPT)]
        self.frame += 1
        swing = math.cos(self.frame * DT)
        for lift, (vx, vy) in zip(self.lifts, self.swings, strict=True):
            lift.velocity = swing * vx, swing * vy

        (x, y), fall = self.hero.position, self.hero.velocity.y
        if keys.jump and self.is_at_ladder:
            fall = -CLIMB
        elif keys.jump and space.segment_query_first((x, y), (x, y + HALF_SIZE[1] + 2), 0, solids_only):
            fall = -JUMP
        self.hero.velocity = RUN * keys.heading, fall
        self.hero_shape.filter = self.filters[keys.drop]

        for k, foe in enumerate(self.foes):
            (x, y), (vx, vy) = foe.position, foe.velocity
            x += LOOK_AHEAD * headings[k]
            if abs(vx) < 1 or not space.segment_query_first((x, y), (x, y + LOOK_DOWN), 0, solids_only):
                headings[k] *= -1
            foe.velocity = PATROL * headings[k], vy
        space.step(DT)
        return space.bb_query(self.hero_shape.bb, self.foes_only), [body.position for body in self.drawn]


def race_tiled_platformer():
    """Beside pymunk. Each lap plays the hero's whole script."""
    game = ready(TiledPlatformer)
    twin = _PymunkPlatformer(game)
    yield beside(
        "a platformer on a Tiled map",
        1.3,
        game.time_frame,
        "pymunk",
        twin.time_frame,
        unit="µs",
        laps=6,
        repeats=len(SCRIPT),
    )
    lowest = max(game.world.position[game.walkers, 1].max(), *(body.position.y for body in twin.drawn))
    assert lowest < 980, "a walker fell out of the level"
    assert game.coins and twin.coins, "the hero reached no coin"
