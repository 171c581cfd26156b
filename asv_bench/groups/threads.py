"""Box pairs on two threads, beside one."""

import contextlib
import statistics
import sys
import time
from functools import partial
from unittest import mock

from benchmarks.common import frames
from benchmarks.hard_scenes import even
from harness import TIE, Row, beside, over, race

import mini2d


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
            (whole,) = race(partial(pairs_on, 1, boxes), laps=1)
            shares.append(100 * (1 - 1e3 * sum(shared) / whole))
    return statistics.median(shares)


def rows():
    for n, floor in (1_000, TIE), (50_000, TIE), (100_000, 1.4), (1_000_000, 1.7):
        inputs = frames(even, n)
        two, one = (over(partial(pairs_on, threads), inputs) for threads in (2, 1))
        yield beside(f"two threads, {n:,} boxes", floor, two, "one thread", one, per=len(inputs), laps=15)
    for n in 100_000, 1_000_000, 10_000_000:
        yield Row(f"serial share, {n:,} boxes", serial_share(even(n)), unit="%")
