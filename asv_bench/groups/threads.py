"""Box pairs on two threads, beside one."""

from functools import partial

from benchmarks.common import frames
from benchmarks.hard_scenes import even
from harness import TIE, beside, over

import mini2d


def pairs_on(threads, boxes):
    mini2d.set_num_threads(threads)
    mini2d.overlap_pairs(boxes)


def rows():
    for n, floor in (1_000, TIE), (50_000, TIE), (100_000, TIE), (1_000_000, 1.4):
        inputs = frames(even, n)
        two, one = (over(partial(pairs_on, threads), inputs) for threads in (2, 1))
        yield beside(f"two threads, {n:,} boxes", floor, two, "one thread", one, per=len(inputs), laps=15)
