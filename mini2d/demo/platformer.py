"""The side-scroller: its level, its rules and a scripted player. Lengths are pixels, and y points down."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mini2d import ALL, Contacts, World

BRICK, RAMP, PLANK, LADDER, CRATE, LAVA, COIN = (1 << bit for bit in range(7))
FLAG, HERO, SLIME, TURRET, SHOT, SPARK = (1 << bit for bit in range(7, 13))
GROUND = BRICK | RAMP
ENEMY = SLIME | TURRET

FPS = 60
UP = (0, -1)
TILE, STEP, AIM_RANGE = 32, 8, 230
GRAVITY = 2000
RUN, JUMP, CLIMB = 270, 760, 150  # speeds, in pixels a second
HEARTS, COINS_PER_HEART = 12, 5
# No mask has its own layer, so a crowd of bullets in one spot costs no tests among them.
BULLETS: dict[int, dict[str, Any]] = {
    SHOT: {"radius": 3, "mask": GROUND | ENEMY | SPARK, "bullet": True, "restitution": 1},
    SPARK: {"radius": 4, "mask": GROUND | HERO | SHOT, "trigger": True},
}

# Bricks are #, planks =, lifts ^, ferries >, lava ~, coins o, slimes S and turrets T.
_ROOMS = """
........................|...........T............|........................|..........oooo..........
.....T............T.....|........................|...T.......oo.......T...|...T.....======.....T...
..........oooo..........|........................|..........o..o..........|........................
.........======.........|..........oooo..........|........................|........................
........................|........................|...........SS...........|.....^............^.....
....ooo..........ooo....|...T................T...|..........####..........|........................
...=====........=====...|........................|.......o..####..o.......|.........oooooo.........
........................|...........>............|......############......|........................
........S.......S.......|....##............##....|......############......|..........S..S..........
########################|######~~~~~~~~~~~~######|########################|########################
########################|########################|########################|########################

..........####..........|....T..............T....|.........oooooo.........|...........T............
....T.....####.....T....|...........oo...........|..T.....########.....T..|........................
..........####..........|..........o..o..........|........................|....ooo..........ooo....
..........####..........|........................|........................|...=====........=====...
..........####..........|......oo........oo......|....^..............^....|...........T............
..........oooo..........|...........==...........|...........T............|........................
.....==..........==.....|......==........==......|........................|......#..........#......
...........SS...........|........................|........................|......#...oooo...#......
.........######.........|........................|.......o.o.oo.o.o.......|...#..#.S..S...S.#..#...
########################|#####~~~~~~~~~~~~~~#####|########################|########################
########################|########################|########################|########################
"""

# Stairs are z, slopes d, ladders L and crates C.
_YARD = """
........................
........................
.............oooo.......
...........L======......
...........L............
...........L............
...........L............
...z##d....L............
..z####d...L...C......#.
########################
########################
"""


def lay_out_level(seed: int) -> NDArray[np.str_]:
    """A grid of letters with bricks all round: the hero H, the yard, every room twice and the flag F."""
    bands = [[row.split("|") for row in band.split()] for band in _ROOMS.split("\n\n")]
    rooms = [np.array([list(row) for row in room]) for band in bands for room in zip(*band, strict=True)]
    rng = np.random.default_rng(seed)
    chosen = [room[:, :: rng.choice([1, -1])] for _ in range(2) for room in rng.permutation(rooms)]
    porch = rooms[0][:, :1].repeat(16, axis=1)
    letters = np.hstack([porch, [list(row) for row in _YARD.split()], *chosen, porch])
    letters = np.vstack([np.full((4, letters.shape[1]), "."), letters])
    letters[0] = letters[:, 0] = letters[:, -1] = "#"
    letters[-3, 4], letters[-3, 8:13], letters[-4, -5] = "H", "o", "F"
    return letters


def build_world(letters: NDArray[np.str_]) -> World:
    """A world with a body for each letter."""

    def centres(letter: str) -> NDArray[np.float64]:
        return (np.argwhere(letters == letter)[:, ::-1] + 0.5) * TILE

    world = World(gravity=(0, GRAVITY))
    world.add_column("health", default=1)
    world.add_column("last_frame", default=-1)  # when a bullet expires
    world.add_column("swing", default=(0.0, 0.0))  # the top velocity of a moving plank

    world.add_tiles(letters == "#", TILE, layer=BRICK)
    half, edges = TILE / 2, np.arange(-TILE / 2, TILE / 2, STEP)
    steps = [[(x, half), (x + STEP, half), (x + STEP, -x - STEP), (x, -x - STEP)] for x in edges]
    world.add_compounds(centres("z"), steps, layer=RAMP, static=True)
    world.add_polygons(centres("d"), [(-half, -half), (half, half), (-half, half)], layer=RAMP, static=True)
    world.add_tiles(letters == "L", TILE, layer=LADDER, mask=HERO, trigger=True)
    world.add_boxes(centres("C"), 14, layer=CRATE, mass=30)
    lava = world.add_tiles(letters == "~", TILE, origin=(0, 4), layer=LAVA, mask=HERO, trigger=True)
    world.half_size[lava, 1] = 12
    world.add_circles(centres("o"), 9, layer=COIN, mask=HERO, trigger=True, static=True)
    world.add_boxes(centres("F"), (4, 48), layer=FLAG, mask=HERO, trigger=True, static=True)

    planks = world.add_tiles(letters == "=", TILE, origin=(0, -10), layer=PLANK, one_way=UP)
    world.half_size[planks, 1] = 6
    world.add_boxes(centres("^"), (40, 6), layer=PLANK, one_way=UP, mass=np.inf, swing=(0, 130))
    world.add_boxes(centres(">"), (48, 6), layer=PLANK, one_way=UP, mass=np.inf, swing=(150, 0))

    # With infinite mass and no velocity, the hero is moved by `move_and_slide` alone.
    world.add_boxes(centres("H"), (10, 14), layer=HERO, mass=np.inf, health=HEARTS)
    world.add_circles(centres("S"), 15, layer=SLIME, mass=30, restitution=0.3, health=14)
    world.add_circles(centres("T"), 16, layer=TURRET, static=True, health=24)
    return world


class Keys(NamedTuple):
    left: bool = False
    right: bool = False
    jump: bool = False
    drop: bool = False
    shoot: bool = False


class Game:
    """One go at a level. Give `update` the keys that are held, once a frame.

    No loop runs over bodies, so thousands cost little more than ten.
    """

    def __init__(self, seed: int = 0) -> None:
        self.seed, self.rng = seed, np.random.default_rng(seed)
        self.letters = lay_out_level(seed)
        self.world = build_world(self.letters)
        (self.hero,) = self.world.on_layer(HERO)
        self.movers = self.world.ids[self.world["swing"][:].any(axis=1)]
        self.contacts = self.world.collide()
        self.frame = self.coins = self.kills = self.safe_until = self.may_jump_until = 0
        self.facing, self.fall, self.won = 1, 0.0, False
        self.is_at_ladder = self.is_climbing = False

    @property
    def health(self) -> int:
        return int(self.world["health"][self.hero])

    @property
    def is_over(self) -> bool:
        return self.won or self.health <= 0

    def update(self, keys: Keys) -> None:
        self.frame += 1
        self.move_planks()
        self.move_slimes()
        self.fire_turrets()
        if keys.shoot:
            self.shoot()
        self.contacts = self.world.step(1 / FPS)
        self.apply_rules(self.contacts)
        self.move_hero(keys)  # after the step, or the hero would trail a moving plank by a frame

    def move_hero(self, keys: Keys) -> None:
        heading = keys.right - keys.left
        self.facing = heading or self.facing
        self.is_climbing = self.is_at_ladder and (self.is_climbing or keys.jump or keys.drop)
        if self.is_climbing:
            self.fall = CLIMB * (keys.drop - keys.jump)
        else:
            if keys.jump and self.frame < self.may_jump_until:
                self.fall, self.may_jump_until = -JUMP, 0
            is_cut_short = self.fall < 0 and not keys.jump
            self.fall += GRAVITY / FPS * (3 if is_cut_short else 1)

        self.world.mask[self.hero] = ALL ^ PLANK if keys.drop else ALL
        move = heading * RUN / FPS, self.fall / FPS
        slide = self.world.move_and_slide(self.hero, move, UP, snap=STEP, step_height=STEP, push=True)
        self.is_at_ladder = LADDER in self.world.layer[slide.triggers.indices]
        if slide.on_floor[0] or slide.on_ceiling[0]:
            self.fall = 0.0
        if slide.on_floor[0]:
            self.may_jump_until = self.frame + 6  # a jump just past a ledge still counts

    def move_planks(self) -> None:
        """`step` moves them by their velocity, and `move_and_slide` carries the hero along."""
        self.world.velocity[self.movers] = self.world["swing"][self.movers] * np.cos(1.4 * self.frame / FPS)

    def move_slimes(self) -> None:
        """Those on the ground rest, and now and then hop toward the hero."""
        world, ground = self.world, self.contacts.between(SLIME, GROUND | PLANK)
        slimes = ground.a[(ground.normals[:, 1] > 0.7) & world.has(ground.a)]
        world.velocity[slimes, 0] *= 0.8
        gaps = world.position[self.hero, 0] - world.position[slimes, 0]
        hops = (abs(gaps) < 500) & (self.rng.random(len(slimes)) < 0.04)
        world.velocity[slimes[hops], 0] = 170 * np.sign(gaps[hops])
        world.velocity[slimes[hops], 1] = -620

    def fire_turrets(self) -> None:
        """They take turns to send out a ring of sparks, which are triggers so that shots plough through."""
        turrets = self.world.on_layer(TURRET)
        due = turrets[(7 * turrets + self.frame) % 50 == 0]
        self.spray(self.world.position[due], ring(30) + self.frame, 110, 240, SPARK)

    def shoot(self) -> None:
        """Aim at the nearest enemy, or else straight ahead."""
        muzzle = self.world.position[[self.hero]]
        target = self.world.nearest(muzzle, max_distance=AIM_RANGE, mask=ENEMY)
        x, y = target.vectors[0, 0] if target.found[0, 0] else (self.facing, 0)
        self.spray(muzzle, self.rng.normal(np.arctan2(y, x), 0.12, 2), 900, 26, SHOT)

    def spray(self, origins: NDArray, angles: NDArray, speed: float, frames: int, layer: int) -> None:
        """Send a bullet along each angle from each origin."""
        self.world.add_circles(
            np.repeat(origins, len(angles), axis=0),
            velocity=np.tile(speed * np.column_stack([np.cos(angles), np.sin(angles)]), (len(origins), 1)),
            gravity_scale=0,
            layer=layer,
            last_frame=self.frame + frames,
            **BULLETS[layer],
        )

    def apply_rules(self, contacts: Contacts) -> None:
        world = self.world
        coins = contacts.between(COIN, HERO).a
        healed = (self.coins % COINS_PER_HEART + len(coins)) // COINS_PER_HEART
        world["health"][self.hero] = min(self.health + healed, HEARTS)
        self.coins += len(coins)
        self.won |= len(contacts.between(FLAG, HERO)) > 0
        if self.frame >= self.safe_until and len(contacts.between(HERO, SLIME | SPARK | LAVA)):
            world["health"].add(self.hero, -1)
            self.safe_until = self.frame + 90

        hits = contacts.between(SHOT, ENEMY)
        world["health"].add(hits.b, -1)
        beaten = np.unique(hits.b[world["health"][hits.b] <= 0])
        self.kills += len(beaten)
        self.spray(world.position[beaten], ring(60), 500, 20, SHOT)  # they burst, and may set off others

        spent = contacts.between(SPARK, ALL).a
        expired = world.ids[world["last_frame"] == self.frame]
        world.remove(np.concatenate([coins, hits.a, beaten, spent, expired]))


def robot_keys(game: Game) -> Keys:
    """A scripted player: it runs right and shoots, jumps at walls and lava, and stops to fight."""
    x, y = game.world.position[game.hero]
    ahead, below, around = (x, y - 10, x + 40, y + 10), (x, y, x + 20, y + 130), (x, y - 170, x + 170, y + 20)
    wall, lava, enemy = game.world.query([ahead, below, around], mask=[BRICK, LAVA, ENEMY]).counts > 0
    is_fighting = enemy and not lava and game.frame % 60 < 40
    return Keys(right=not is_fighting, jump=bool(wall or lava or game.fall < 0), shoot=True)


def ring(count: int) -> NDArray[np.float64]:
    return np.arange(count) * 2 * np.pi / count
