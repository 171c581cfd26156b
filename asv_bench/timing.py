"""How the comparison scripts take a time."""

import time

import numpy as np


def race(*works, laps=5):
    """The best time of each work, in ms. They take turns, so that a slow spell hits them all."""
    times = np.empty((laps, len(works)))
    for lap, place in np.ndindex(times.shape):
        start = time.perf_counter()
        works[place]()
        times[lap, place] = time.perf_counter() - start
    return 1e3 * times.min(axis=0)


def over(work, frames):
    """A work for `race` that goes through all the frames."""

    def run():
        for frame in frames:
            work(frame)

    return run
