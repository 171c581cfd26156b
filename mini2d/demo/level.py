"""A level: a few drawn rooms, shuffled and mirrored, and the bodies that they stand for. y points down."""

import numpy as np
from numpy.typing import NDArray

from mini2d import World

BRICK, RAMP, PLANK, LADDER, CRATE, LAVA, COIN = (1 << bit for bit in range(7))
FLAG, HERO, SLIME, TURRET, SHOT, SPARK = (1 << bit for bit in range(7, 13))
GROUND = BRICK | RAMP
TILE, GRAVITY, UP = 32, 2000, (0, -1)  # in pixels and seconds
HEARTS, STEP = 12, 8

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


def generate(seed: int) -> NDArray[np.str_]:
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


def build(letters: NDArray[np.str_]) -> World:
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
