"""Rays through a `Grid`, beside the fastest peer."""

import numpy as np
from benchmarks.common import frames
from harness import beside_fastest, peers

import mini2d
from mini2d import scenes


def rows():
    boxes = scenes.uniform(100_000)
    grid = mini2d.Grid(boxes)

    def beams(n, seed):
        rng = np.random.default_rng(seed + 100)
        origins, turn = rng.random((3 * n, 2)) * boxes.max(), rng.random(n) * 2 * np.pi
        outside = origins[grid.query(origins).counts == 0][:n]
        return outside, np.column_stack([np.cos(turn), np.sin(turn)]), 500.0

    def prepare(peer):
        cast = peer(boxes)
        return lambda frame: cast(*frame)

    def ours(frame):
        return grid.raycast(*frame).distances

    case, inputs = "rays: 10,000 in 100,000 boxes", frames(beams, 10_000)
    yield beside_fastest(case, 5, inputs, ours, [peers.geoindex_rays], np.allclose, prepare)
