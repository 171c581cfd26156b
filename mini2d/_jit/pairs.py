"""The old name of what the warm-up imports."""

from mini2d._jit.loops import PLANS

plan_radius_pairs, plan_overlap_pairs = PLANS["radius_pairs"], PLANS["overlap_pairs"]
