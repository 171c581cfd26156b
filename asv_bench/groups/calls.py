"""Single calls on a small world, beside pymunk."""

import numpy as np
from benchmarks.calls import BALLS, DT, GRAVITY, RADIUS, single_calls, small_world
from harness import beside, peers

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


def rows():
    world = small_world()
    ours, theirs = single_calls(world), pymunk_calls(world.bounds(world.ids[world.static[:]]))
    assert np.allclose(world.nearest((0, 3)).distances, theirs["nearest"]().distance)
    assert len(ours["within"]()) == len(theirs["within"]())
    for name, call in ours.items():
        floor = FLOORS.get(name, 0.5)
        yield beside(name, floor, call, "pymunk", theirs[name], unit="µs", laps=8, repeats=200)
