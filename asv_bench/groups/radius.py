"""Pairs of points within a radius, beside the fastest peer."""

from functools import partial

from benchmarks.common import frames
from harness import beside_fastest, peers, same_pairs

import mini2d
from mini2d import scenes


def within_one(search):
    return partial(search, radius=1.0)


def rows():
    ours, rivals = within_one(mini2d.radius_pairs), (peers.vesin_radius, peers.scipy_radius)
    for n in (10_000, 100_000, 1_000_000):
        inputs = frames(scenes.points, n)
        yield beside_fastest(f"radius: {n:,}", 3, inputs, ours, rivals, same_pairs, within_one)
