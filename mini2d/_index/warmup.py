"""Triggers every kernel of the indexes."""

from mini2d._index.bsp import BSP
from mini2d._index.grid import Grid
from mini2d._index.linear import SweepAndPrune
from mini2d._index.trees import BVH


def warm_up() -> None:
    boxes = [[0, 0, 2, 2], [1, 1, 3, 3]]
    SweepAndPrune(boxes).pairs()
    BVH(boxes).pairs()
    grid = Grid(boxes)
    grid.move(0, boxes[1])
    grid.query(boxes)
    grid.nearest([0, 0])
    grid.raycast([0, 0], [1, 1])
    walls = BSP(boxes)
    walls.raycast([0, 0], [1, 1])
    walls.front_to_back([0, 0])
