"""Single calls on a small world, where the cost of a call counts and not that of its kernels."""

import itertools

import numpy as np

import mini2d
from benchmarks.harness import beside, peers, require

DT, GRAVITY, RADIUS = 1 / 60, (0, -10), 0.5
BALLS = [(x, RADIUS) for x in range(-20, 20, 2)]


def small_world():
    """A floor, 300 bricks above it, 20 balls on it, and last a hero."""
    require("World.step")
    world = mini2d.World(GRAVITY)
    world.add_boxes((0, -1), (100, 1), static=True)
    world.add_boxes(np.random.default_rng(0).random((300, 2)) * 200 + (-100, 20), 0.5, static=True)
    world.add_circles(BALLS, RADIUS)
    world.add_boxes((50, 1), (0.4, 1), mass=np.inf)
    return world


def single_calls(world):
    ball, hero = int(world.ids[~world.static[:]][0]), world.ids[-1:].copy()
    paces = itertools.cycle([(0.1, -0.1), (-0.1, -0.1)])

    def ray():
        return world.raycast((0, 5), (1, -1), 20).distances

    def write():
        world.velocity[ball] = 0, 0

    return {
        "step": lambda: world.step(DT),
        "ray": ray,
        "step, then a ray": lambda: (world.step(DT), ray()),
        "box query": lambda: world.query((0, 0, 3, 3)).indices,
        "nearest": lambda: world.nearest((0, 3)).indices,
        "within": lambda: world.within((0, 3), 4).indices,
        "slide": lambda: world.move_and_slide(hero, next(paces)).on_floor,
        "read a position": lambda: world.position[ball],
        "write a velocity": write,
        "add and remove": lambda: world.remove(world.add_circles((0, 9), 0.2)),
    }


class SingleCalls:
    params = (
        "step",
        "ray",
        "step, then a ray",
        "box query",
        "nearest",
        "within",
        "slide",
        "read a position",
        "write a velocity",
        "add and remove",
    )
    param_names = ("call",)

    def setup(self, name):
        self.call = single_calls(small_world())[name]
        self.call()

    def time_call(self, name):
        self.call()


FLOORS = {"nearest": 1, "within": 1, "add and remove": 1}  # and 0.5 for the others


def pymunk_calls(walls):
    import pymunk

    space, anything = pymunk.Space(), pymunk.ShapeFilter()
    space.gravity = GRAVITY
    peers.pymunk_walls(space, walls)
    ball, *_ = (peers.pymunk_circle(space, place, RADIUS)[0] for place in BALLS)

    def ray():
        return space.segment_query_first((0, 5), (14.1, -9.1), 0, anything)

    def write():
        ball.velocity = 0, 0

    return {
        "step": lambda: space.step(DT),
        "ray": ray,
        "step, then a ray": lambda: (space.step(DT), ray()),
        "box query": lambda: space.bb_query(pymunk.BB(0, 0, 3, 3), anything),
        "nearest": lambda: space.point_query_nearest((0, 3), 100, anything),
        "within": lambda: space.point_query((0, 3), 4, anything),
        "slide": lambda: space.step(DT),  # which is how its characters move
        "read a position": lambda: ball.position,
        "write a velocity": write,
        "add and remove": lambda: space.remove(*peers.pymunk_circle(space, (0, 9), 0.2)),
    }


def race_pymunk():
    """Each call, beside pymunk."""
    world = small_world()
    ours, theirs = single_calls(world), pymunk_calls(world.bounds(world.ids[world.static[:]]))
    assert np.allclose(world.nearest((0, 3)).distances, theirs["nearest"]().distance)
    assert len(ours["within"]()) == len(theirs["within"]())
    for name, call in ours.items():
        floor = FLOORS.get(name, 0.5)
        yield beside(name, floor, call, "pymunk", theirs[name], unit="µs", laps=8, repeats=200)
