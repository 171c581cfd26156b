"""A `Broadphase` frame of movers among bricks, beside the fastest peer."""

from benchmarks.common import frames
from harness import beside_fastest, peers, same_pairs

import mini2d
from mini2d import scenes


def row(n_static, n_dynamic, floor):
    bricks = scenes.level(n_static, 0)[0]
    return beside_fastest(
        f"level: {n_static:,} bricks, {n_dynamic:,} movers",
        floor,
        frames(lambda n, seed: scenes.level(n_static, n, seed)[1], n_dynamic),
        mini2d.Broadphase(bricks).collect,
        (peers.geoindex_level, peers.shapely_level),
        lambda a, b: all(map(same_pairs, a, b)),
        lambda peer: peer(bricks),
    )


def rows():
    yield row(1_000, 20, 2)
    yield row(100_000, 10_000, 8)
