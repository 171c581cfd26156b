"""Overlapping boxes from 100 to 10,000,000, and on two threads."""

import contextlib
import itertools
import multiprocessing
import statistics
import sys
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest import mock

import numpy as np

import mini2d
from benchmarks.hard_scenes import even
from benchmarks.harness import TIE, Row, beside, best_times, frames, over, require


class Threads:
    params = ([1, 2],)
    param_names = ("threads",)

    def setup(self, threads):
        require("overlap_pairs")
        mini2d.set_num_threads(threads)
        self.frames = itertools.cycle(frames(even, 1_000_000))
        self.time_pairs(threads)

    def time_pairs(self, threads):
        mini2d.overlap_pairs(next(self.frames))


def scratch_bytes(counts):
    """Peak memory beyond the result. In a new process and at rising counts, no kept buffer hides any."""
    mini2d.set_num_threads(1)
    mini2d.overlap_pairs(even(2))  # loads the kernels
    peaks = []
    for boxes in map(even, counts):
        tracemalloc.start()
        result = mini2d.overlap_pairs(boxes).nbytes
        peaks.append(tracemalloc.get_traced_memory()[1] - result)
        tracemalloc.stop()
    return peaks


def race_size(counts=(100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000)):
    """Time and memory per body, beside a copy of the input and the result."""
    for n in counts:
        inputs = frames(even, n)
        results = [mini2d.overlap_pairs(boxes) for boxes in inputs]
        ours, copy = over(mini2d.overlap_pairs, inputs), over(np.copy, inputs + results)
        yield beside(
            f"time per body, {n:,} boxes", None, ours, "a copy", copy, per=n * len(inputs), unit="ns"
        )
    large, small = (partial(mini2d.overlap_pairs, even(n)) for n in counts[:-3:-1])
    case, rival = f"time per body, {counts[-1]:,} boxes", f"{counts[-2]:,}"
    yield beside(case, 1 / 1.5, large, rival, small, per=np.array(counts[:-3:-1]), unit="ns")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        peaks = process.submit(scratch_bytes, counts).result()
    for n, peak in zip(counts, peaks, strict=True):
        yield Row(f"scratch per body, {n:,} boxes", peak / n, unit="bytes")


def pairs_on(threads, boxes):
    mini2d.set_num_threads(threads)
    mini2d.overlap_pairs(boxes)


def serial_share(boxes):
    """The percentage of one thread's time that is spent outside the pieces which threads would share."""
    shared, shares = [], []

    def timed(work, pieces):
        start = time.perf_counter()
        results = [work(piece) for piece in pieces]
        shared.append((time.perf_counter() - start) * (len(pieces) > 1))
        return results

    pairs_on(1, boxes)
    with contextlib.ExitStack() as patches:
        for name, module in list(sys.modules.items()):
            if name.startswith("mini2d.") and "run_pieces" in vars(module):
                patches.enter_context(mock.patch.object(module, "run_pieces", timed))
        for _ in range(5):
            shared.clear()
            (whole,) = best_times(partial(pairs_on, 1, boxes), laps=1)
            shares.append(100 * (1 - 1e3 * sum(shared) / whole))
    return statistics.median(shares)


def race_threads():
    """Two threads beside one, and the share of the work that is serial."""
    for n, floor in (1_000, TIE), (50_000, TIE), (100_000, 1.4), (1_000_000, 1.7):
        inputs = frames(even, n)
        two, one = (over(partial(pairs_on, threads), inputs) for threads in (2, 1))
        yield beside(f"two threads, {n:,} boxes", floor, two, "one thread", one, per=len(inputs), laps=15)
    for n in 100_000, 1_000_000, 10_000_000:
        yield Row(f"serial share, {n:,} boxes", serial_share(even(n)), unit="%")
