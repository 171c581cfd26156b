"""`overlap_pairs`, which is defined beside `Broadphase`."""

from mini2d._search.broadphase import overlap_pairs as overlap_pairs
