"""Triggers every kernel of the result types."""

import numpy as np

from mini2d._results.hits import Hits
from mini2d._results.rays import as_rays


def warm_up() -> None:
    hits = Hits(np.array([0, 1], np.int64), np.zeros(1, np.int64), 1)
    hits.sum([1.0])
    hits.argmax([1.0])
    as_rays([0, 0], [1, 0], 1)
