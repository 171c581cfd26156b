"""Triggers every kernel of the world's shapes, contacts and queries."""

import numpy as np

from mini2d._world.bodies import FEWEST_TO_SCAN
from mini2d._world.world import World


def warm_up() -> None:
    world = World()
    ids = world.add_polygons([(0, 0), (1, 0)], [(0, 0), (2, 0), (0, 2)], static=[True, False])
    world.position[ids] += 1
    world.collide().between(1, 1)
    world.candidates()
    world.within((0, 0), 1)
    world.nearest((0, 0))
    world.raycast((0, 0), (1, 1))
    world.sweep(ids, (1, 0))
    world.add_circles(np.zeros((FEWEST_TO_SCAN, 2)), 1)
    world.query((9, 9))
