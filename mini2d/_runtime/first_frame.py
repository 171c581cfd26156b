"""Moves the pauses that a game could meet to before its first frame."""

import os

import mini2d
from mini2d._runtime import cache

# A kernel loads in a millisecond, but importing one of these takes longer than a frame.
_IMPORTED_AHEAD = ("BVH", "Broadphase", "Grid", "circle_pairs", "decompose", "neighbors", "overlap_pairs")

is_due = True  # the warm-up clears this, since its own frames must not start it again


def prepare() -> None:
    """Once in a process, import what later frames may use, and compile every kernel that is missing."""
    global is_due
    if not is_due:
        return
    is_due = False
    if os.environ.get("MINI2D_LAZY", "") not in ("", "0"):
        return
    for name in _IMPORTED_AHEAD:
        getattr(mini2d, name)
    mini2d.get_num_threads()  # which imports the library that counts cores
    if not cache.has_every_kernel():
        mini2d.warmup()
