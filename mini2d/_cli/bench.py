"""Time three ways to find pairs: BruteForce, overlap_pairs and Broadphase.

Broadphase indexes its static bodies once and never pairs them with each other. In a file, every 50th
body counts as moving. BruteForce takes quadratic time, so it gets only the start of a large file.
"""

import argparse
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import mini2d
from mini2d._cli.files import add_table_arguments, read_table

if TYPE_CHECKING:
    from mini2d._runtime.types import Floats

_MOST_FOR_BRUTE_FORCE = 5000
_BODIES_PER_MOVER = 50
_SECONDS_PER_METHOD = 0.1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_table_arguments(parser, optional=True)


def run(args: argparse.Namespace) -> None:
    if args.file is None:
        strip = mini2d.scenes.strip(1000)
        _compare("1,000 boxes of 32 px in a 4000 x 200 strip, all moving", strip[:0], strip)
        _compare("1,000 bricks and 20 movers", *mini2d.scenes.level(1000, 20))
        return
    table = read_table(args)
    if len(table) > _MOST_FOR_BRUTE_FORCE:
        _compare_part(f"{args.file}, the first", table[:_MOST_FOR_BRUTE_FORCE])
    _compare_part(f"{args.file}, all", table)


def _compare_part(title: str, table: "Floats") -> None:
    import numpy as np

    moving = np.arange(len(table)) % _BODIES_PER_MOVER == 0
    _compare(f"{title} {len(table):,} bodies, {moving.sum():,} of them moving", table[~moving], table[moving])


def _compare(title: str, static: "Floats", dynamic: "Floats") -> None:
    import numpy as np

    boxes = np.vstack([static, dynamic])
    broadphase = mini2d.Broadphase(static)

    def collect() -> int:
        found = broadphase.collect(dynamic)
        return len(found.dynamic) + len(found.static)

    methods = {
        "BruteForce": lambda: len(mini2d.BruteForce(boxes).pairs()),
        "overlap_pairs": lambda: len(mini2d.overlap_pairs(boxes)),
        "Broadphase": collect,
    }
    if len(boxes) > _MOST_FOR_BRUTE_FORCE:
        del methods["BruteForce"]
    print(f"{title}\n  {'method':<14}{'pairs':>12}{'ms a frame':>13}{'speed-up':>11}", flush=True)
    baseline = 0.0
    for name, method in methods.items():
        count = method()  # the first call also compiles
        seconds = _best_time(method)
        baseline = baseline or seconds
        print(f"  {name:<14}{count:>12,}{seconds * 1e3:>13.3f}{baseline / seconds:>10.1f}x", flush=True)
    print("  Broadphase leaves out pairs of two static bodies.\n" if len(static) else "")


def _best_time(method: Callable[[], int]) -> float:
    times: list[float] = []
    while sum(times) < _SECONDS_PER_METHOD and len(times) < 1000:
        start = time.perf_counter()
        method()
        times.append(max(time.perf_counter() - start, 1e-9))
    return min(times)
