"""Time and memory per body for 100 to 10,000,000 boxes, beside a copy of the input and the result."""

import multiprocessing
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from benchmarks.common import frames
from benchmarks.hard_scenes import even
from harness import Row, beside, over

import mini2d


def scratch_bytes(sizes):
    """Peak memory beyond the result. In a new process and at rising sizes, no kept buffer hides any."""
    mini2d.set_num_threads(1)
    mini2d.overlap_pairs(even(2))  # loads the kernels
    peaks = []
    for boxes in map(even, sizes):
        tracemalloc.start()
        result = mini2d.overlap_pairs(boxes).nbytes
        peaks.append(tracemalloc.get_traced_memory()[1] - result)
        tracemalloc.stop()
    return peaks


def rows(sizes=(100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000)):
    for n in sizes:
        inputs = frames(even, n)
        results = [mini2d.overlap_pairs(boxes) for boxes in inputs]
        ours, copy = over(mini2d.overlap_pairs, inputs), over(np.copy, inputs + results)
        yield beside(
            f"time per body, {n:,} boxes", None, ours, "a copy", copy, per=n * len(inputs), unit="ns"
        )
    large, small = (partial(mini2d.overlap_pairs, even(n)) for n in sizes[:-3:-1])
    case, rival = f"time per body, {sizes[-1]:,} boxes", f"{sizes[-2]:,}"
    yield beside(case, 1 / 1.5, large, rival, small, per=np.array(sizes[:-3:-1]), unit="ns")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        peaks = process.submit(scratch_bytes, sizes).result()
    for n, peak in zip(sizes, peaks, strict=True):
        yield Row(f"scratch per body, {n:,} boxes", peak / n, unit="bytes")
