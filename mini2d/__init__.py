"""Batch 2D collision and spatial search: arrays go in, arrays come out.

>>> import mini2d
>>> mini2d.overlap_pairs([[0, 0, 2, 2], [1, 1, 3, 3], [5, 5, 6, 6]]).tolist()
[[0, 1]]
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from mini2d._runtime.threads import delaying_forks as _delaying_forks

if TYPE_CHECKING:
    from mini2d import dask as dask
    from mini2d import io as io
    from mini2d import jit as jit
    from mini2d import scenes as scenes
    from mini2d._geometry.decompose import decompose as decompose
    from mini2d._inputs.arrays import boxes_from_centers as boxes_from_centers
    from mini2d._inputs.arrays import boxes_from_rects as boxes_from_rects
    from mini2d._results.contacts import Contacts as Contacts
    from mini2d._results.hits import Hits as Hits
    from mini2d._results.motion import Advance as Advance
    from mini2d._results.motion import Slide as Slide
    from mini2d._results.queries import Nearest as Nearest
    from mini2d._results.queries import Outlines as Outlines
    from mini2d._results.queries import RayHits as RayHits
    from mini2d._results.queries import Sweep as Sweep
    from mini2d._runtime.limits import ALL as ALL
    from mini2d._runtime.limits import ANY_ARENA as ANY_ARENA
    from mini2d._runtime.limits import TooManyPairs as TooManyPairs
    from mini2d._runtime.threads import get_num_threads as get_num_threads
    from mini2d._runtime.threads import set_num_threads as set_num_threads
    from mini2d._search.broadphase import Broadphase as Broadphase
    from mini2d._search.broadphase import Candidates as Candidates
    from mini2d._search.bsp import BSP as BSP
    from mini2d._search.circles import circle_pairs as circle_pairs
    from mini2d._search.detections import non_max_suppression as non_max_suppression
    from mini2d._search.detections import pair_iou as pair_iou
    from mini2d._search.index import Index as Index
    from mini2d._search.indexes import BVH as BVH
    from mini2d._search.indexes import BruteForce as BruteForce
    from mini2d._search.indexes import Grid as Grid
    from mini2d._search.indexes import KDTree as KDTree
    from mini2d._search.indexes import QuadTree as QuadTree
    from mini2d._search.indexes import SweepAndPrune as SweepAndPrune
    from mini2d._search.neighbors import clusters as clusters
    from mini2d._search.neighbors import count_neighbors as count_neighbors
    from mini2d._search.neighbors import nearest_neighbors as nearest_neighbors
    from mini2d._search.neighbors import neighbors as neighbors
    from mini2d._search.neighbors import pair_vectors as pair_vectors
    from mini2d._search.neighbors import radius_pairs as radius_pairs
    from mini2d._search.overlap import overlap_pairs as overlap_pairs
    from mini2d._startup.warmup import warmup as warmup
    from mini2d._viz import Animation as Animation
    from mini2d._viz import animate as animate
    from mini2d._viz import plot as plot
    from mini2d._world.column import Column as Column
    from mini2d._world.joints import Joints as Joints
    from mini2d._world.snapshots import Snapshot as Snapshot
    from mini2d._world.world import World as World

__version__ = "0.3.0"

# Each name is imported on first use, so a program pays only for the parts that it touches.
_HOMES = {
    "ALL": "_runtime.limits",
    "ANY_ARENA": "_runtime.limits",
    "boxes_from_centers": "_inputs.arrays",
    "boxes_from_rects": "_inputs.arrays",
    "Broadphase": "_search.broadphase",
    "Candidates": "_search.broadphase",
    "TooManyPairs": "_runtime.limits",
    "BSP": "_search.bsp",
    "BVH": "_search.indexes",
    "BruteForce": "_search.indexes",
    "Grid": "_search.indexes",
    "Index": "_search.index",
    "KDTree": "_search.indexes",
    "QuadTree": "_search.indexes",
    "SweepAndPrune": "_search.indexes",
    "overlap_pairs": "_search.overlap",
    "non_max_suppression": "_search.detections",
    "pair_iou": "_search.detections",
    "Hits": "_results.hits",
    "Nearest": "_results.queries",
    "RayHits": "_results.queries",
    "get_num_threads": "_runtime.threads",
    "set_num_threads": "_runtime.threads",
    "circle_pairs": "_search.circles",
    "clusters": "_search.neighbors",
    "pair_vectors": "_search.neighbors",
    "count_neighbors": "_search.neighbors",
    "nearest_neighbors": "_search.neighbors",
    "neighbors": "_search.neighbors",
    "radius_pairs": "_search.neighbors",
    "Animation": "_viz",
    "animate": "_viz",
    "plot": "_viz",
    "warmup": "_startup.warmup",
    "Advance": "_results.motion",
    "Column": "_world.column",
    "Joints": "_world.joints",
    "Contacts": "_results.contacts",
    "Outlines": "_results.queries",
    "Snapshot": "_world.snapshots",
    "Slide": "_results.motion",
    "Sweep": "_results.queries",
    "World": "_world.world",
    "decompose": "_geometry.decompose",
}
_SUBMODULES = ("dask", "io", "jit", "scenes")

__all__ = list(_HOMES)


class _GoneModules:
    """Finds the modules that old pickles name. Python asks it last, about an import that would fail."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        is_ours = name.startswith("mini2d.")
        return importlib.import_module("mini2d._migration").gone_module(name) if is_ours else None


sys.meta_path.append(_GoneModules())


def __getattr__(name: str) -> Any:
    if name not in _HOMES and name not in _SUBMODULES:
        raise AttributeError(f"module 'mini2d' has no attribute {name!r}")
    with _delaying_forks():
        module = importlib.import_module(f"mini2d.{_HOMES.get(name, name)}")
    found = globals()[name] = module if name in _SUBMODULES else getattr(module, name)
    return found


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_SUBMODULES, "__version__"])
