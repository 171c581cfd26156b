"""The static and the dynamic layer, with masks and arenas."""

from mini2d._broadphase.broadphase import Broadphase, Candidates

__all__ = ["Broadphase", "Candidates"]
