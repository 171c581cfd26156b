"""The 8 nearest of each point, beside the fastest peer."""

from functools import partial

import numpy as np
from benchmarks.common import frames
from harness import beside_fastest, peers

import mini2d
from mini2d import scenes


def row(case, floor, inputs):
    return beside_fastest(
        f"nearest 8: {case}",
        floor,
        inputs,
        lambda points: mini2d.nearest_neighbors(points, 8).distances,
        (peers.pykdtree_nearest, peers.scipy_nearest),
        np.allclose,
        lambda peer: partial(peer, k=8),
    )


def rows():
    yield row("even 100,000", 3, frames(scenes.points, 100_000))
