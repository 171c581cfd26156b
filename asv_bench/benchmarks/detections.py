"""Non-maximum suppression of a detector's boxes."""

import itertools

import numpy as np

import mini2d
from benchmarks.harness import beside, frames, over, require, sizes

BOXES_PER_OBJECT = 10
IOU = 0.5


def detections(n, seed):
    """Boxes that crowd around each object, and their scores."""
    rng, objects = np.random.default_rng(seed), n // BOXES_PER_OBJECT
    centers = (rng.random((objects, 2)) * 40 * np.sqrt(n)).repeat(BOXES_PER_OBJECT, axis=0)
    centers += rng.normal(0, 4, (n, 2))
    half_sizes = rng.uniform(10, 30, (objects, 2)).repeat(BOXES_PER_OBJECT, axis=0)
    half_sizes *= rng.uniform(0.8, 1.2, (n, 2))
    return np.hstack([centers - half_sizes, centers + half_sizes]), rng.random(n)


def suppress(frame):
    return mini2d.non_max_suppression(*frame, IOU)


class Suppression:
    params = (sizes(2_000, 200_000),)
    param_names = ("boxes",)

    def setup(self, n):
        require("non_max_suppression")
        self.frames = itertools.cycle(frames(detections, n))
        self.time_suppress(n)

    def time_suppress(self, n):
        suppress(next(self.frames))


def race_powerboxes():
    """Beside the suppression that powerboxes does with an R-tree."""
    import powerboxes

    require("non_max_suppression")

    def with_rtree(frame):
        return powerboxes.rtree_nms(*frame, IOU, 0.0)

    for n in (2_000, 200_000):
        inputs = frames(detections, n)
        assert np.array_equal(suppress(inputs[0]), with_rtree(inputs[0]))
        ours, theirs = over(suppress, inputs), over(with_rtree, inputs)
        yield beside(f"suppress {n:,} boxes", 6, ours, "powerboxes", theirs, per=len(inputs))
