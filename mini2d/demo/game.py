"""The rules of the game. It knows nothing of windows: give it the keys that are held, once a frame."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mini2d import ALL, Contacts
from mini2d.demo import level
from mini2d.demo.level import BRICK, COIN, FLAG, GROUND, HERO, LADDER, LAVA, PLANK, SHOT, SLIME, SPARK, TURRET

FPS = 60
RUN, JUMP, CLIMB, AIM_RANGE = 270, 760, 150, 230  # in pixels and seconds
COINS_PER_HEART = 5
ENEMY = SLIME | TURRET
# No mask has its own layer, so a crowd of bullets in one spot costs no tests among them.
BULLETS: dict[int, dict[str, Any]] = {
    SHOT: {"radius": 3, "mask": GROUND | ENEMY | SPARK, "bullet": True, "restitution": 1},
    SPARK: {"radius": 4, "mask": GROUND | HERO | SHOT, "trigger": True},
}


class Keys(NamedTuple):
    left: bool = False
    right: bool = False
    jump: bool = False
    drop: bool = False
    shoot: bool = False


class Game:
    """One go at a level. No loop runs over bodies, so thousands cost little more than ten."""

    def __init__(self, seed: int = 0) -> None:
        self.seed, self.rng, self.letters = seed, np.random.default_rng(seed), level.generate(seed)
        self.world = level.build(self.letters)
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
            self.fall += level.GRAVITY / FPS * (3 if is_cut_short else 1)

        self.world.mask[self.hero] = ALL ^ PLANK if keys.drop else ALL
        move = heading * RUN / FPS, self.fall / FPS
        slide = self.world.move_and_slide(
            self.hero, move, level.UP, snap=level.STEP, step_height=level.STEP, push=True
        )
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
        world["health"][self.hero] = min(self.health + healed, level.HEARTS)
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
