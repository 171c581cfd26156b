"""Triggers every kernel of the sweep and of the static layer."""

from mini2d import scenes
from mini2d._broadphase.broadphase import Broadphase
from mini2d._overlap import overlap_pairs


def warm_up() -> None:
    bricks, movers = scenes.level(5000, 2)
    Broadphase(bricks).collect(movers, layer=[1, 2], arena=[0, 1])
    overlap_pairs(scenes.points(100_000))
