"""Batch 2D collision and spatial search: arrays go in, arrays come out.

>>> import mini2d
>>> mini2d.overlap_pairs([[0, 0, 2, 2], [1, 1, 3, 3], [5, 5, 6, 6]]).tolist()
[[0, 1]]
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mini2d import io as io
    from mini2d import scenes as scenes
    from mini2d._arrays import ALL as ALL
    from mini2d._arrays import ANY_ARENA as ANY_ARENA
    from mini2d._boxes import boxes_from_centers as boxes_from_centers
    from mini2d._boxes import boxes_from_rects as boxes_from_rects
    from mini2d._broadphase import Broadphase as Broadphase
    from mini2d._broadphase import Candidates as Candidates
    from mini2d._errors import TooManyPairs as TooManyPairs
    from mini2d._index import BSP as BSP
    from mini2d._index import BVH as BVH
    from mini2d._index import BruteForce as BruteForce
    from mini2d._index import Grid as Grid
    from mini2d._index import Index as Index
    from mini2d._index import KDTree as KDTree
    from mini2d._index import QuadTree as QuadTree
    from mini2d._index import SweepAndPrune as SweepAndPrune
    from mini2d._overlap import overlap_pairs as overlap_pairs
    from mini2d._results import Hits as Hits
    from mini2d._results import Nearest as Nearest
    from mini2d._results import RayHits as RayHits
    from mini2d._runtime.threads import get_num_threads as get_num_threads
    from mini2d._runtime.threads import set_num_threads as set_num_threads
    from mini2d._search import count_neighbors as count_neighbors
    from mini2d._search import nearest_neighbors as nearest_neighbors
    from mini2d._search import neighbors as neighbors
    from mini2d._search import radius_pairs as radius_pairs
    from mini2d._viz import Animation as Animation
    from mini2d._viz import animate as animate
    from mini2d._viz import plot as plot
    from mini2d._warmup import warmup as warmup
    from mini2d._world import Advance as Advance
    from mini2d._world import Column as Column
    from mini2d._world import Contacts as Contacts
    from mini2d._world import Slide as Slide
    from mini2d._world import Sweep as Sweep
    from mini2d._world import World as World
    from mini2d._world import decompose as decompose

__version__ = "0.1.0"

# Each name is imported on first use, so a program pays only for the parts that it touches.
_HOMES = {
    "ALL": "_arrays",
    "ANY_ARENA": "_arrays",
    "boxes_from_centers": "_boxes",
    "boxes_from_rects": "_boxes",
    "Broadphase": "_broadphase",
    "Candidates": "_broadphase",
    "TooManyPairs": "_errors",
    "BSP": "_index",
    "BVH": "_index",
    "BruteForce": "_index",
    "Grid": "_index",
    "Index": "_index",
    "KDTree": "_index",
    "QuadTree": "_index",
    "SweepAndPrune": "_index",
    "overlap_pairs": "_overlap",
    "Hits": "_results",
    "Nearest": "_results",
    "RayHits": "_results",
    "get_num_threads": "_runtime.threads",
    "set_num_threads": "_runtime.threads",
    "count_neighbors": "_search",
    "nearest_neighbors": "_search",
    "neighbors": "_search",
    "radius_pairs": "_search",
    "Animation": "_viz",
    "animate": "_viz",
    "plot": "_viz",
    "warmup": "_warmup",
    "Advance": "_world",
    "Column": "_world",
    "Contacts": "_world",
    "Slide": "_world",
    "Sweep": "_world",
    "World": "_world",
    "decompose": "_world",
}
_SUBMODULES = ("io", "scenes")

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"mini2d.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'mini2d' has no attribute {name!r}")
    found = globals()[name] = getattr(importlib.import_module(f"mini2d.{_HOMES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_SUBMODULES, "__version__"])
