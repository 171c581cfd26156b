"""Prints the broadphase's goals that are not ratios to an index. Name some of them to run only those."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

import mini2d

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from benchmarks.common import frames
from benchmarks.hard_scenes import HARD_SCENES, even
from benchmarks.pairs import Bullets
from timing import over, race


def cliffs(sizes=(2_000, 20_000, 200_000)):
    """Time per body plus pair, as a multiple of an even scene's. The goal is at most 3."""
    print(f"| Scene | {' | '.join(f'{n:,}' for n in sizes)} |\n|---|{'--:|' * len(sizes)}")
    for name, make in HARD_SCENES.items():
        ratios = []
        for n in sizes:
            both = frames(make, n), frames(even, n)
            items = [sum(len(boxes) + len(mini2d.overlap_pairs(boxes)) for boxes in scene) for scene in both]
            hard, easy = race(*(over(mini2d.overlap_pairs, scene) for scene in both)) / items
            ratios.append(f"{hard / easy:.1f}")
        print(f"| {name.replace('_', ' ')} | {' | '.join(ratios)} |", flush=True)


def threads():
    def on(count, boxes):
        mini2d.set_num_threads(count)
        mini2d.overlap_pairs(boxes)

    for n in (1_000, 50_000, 100_000, 1_000_000):
        inputs = frames(even, n)
        one, two = race(over(partial(on, 1), inputs), over(partial(on, 2), inputs), laps=15)
        print(f"two threads, {n:,} boxes: {one / two:.2f} times one (goal: {1.4 if n == 1_000_000 else 1})")


def bullets():
    for means in ("masks", "arenas"):
        cases = Bullets(), Bullets()
        for case, place in zip(cases, ("spread", "one spot"), strict=True):
            case.setup(place, means)
        spread, piled = race(*(partial(case.time_frame, "", "") for case in cases), laps=20)
        print(f"20,000 bullets, {means}: {piled:.2f} ms piled, {piled / spread:.2f} times spread (goal: 3)")


def scaling():
    """From 100 to 10,000,000 bodies, beside a plain copy of the input and the result."""
    print("| Bodies | ns per body | Times a copy | Bytes per body, beyond the result |\n|--:|--:|--:|--:|")
    for n in 10 ** np.arange(2, 8):
        inputs = frames(even, n)
        results = [mini2d.overlap_pairs(boxes) for boxes in inputs]
        ours, copy = race(over(mini2d.overlap_pairs, inputs), over(np.copy, inputs + results))
        mini2d._pairs._idle_buffers.clear()  # count the scratch that is kept between calls too
        tracemalloc.start()
        result = mini2d.overlap_pairs(inputs[0]).nbytes
        scratch = tracemalloc.get_traced_memory()[1] - result
        tracemalloc.stop()
        print(f"| {n:,} | {ours * 1e6 / n / len(inputs):.0f} | {ours / copy:.0f} | {scratch / n:,.0f} |")


def sprites(n=200):
    from pygame import Rect

    arrays = frames(even, n)
    rects = [[Rect(x0, y0, x1 - x0, y1 - y0) for x0, y0, x1, y1 in boxes] for boxes in arrays]
    loop, ours, converted = race(
        over(lambda frame: [rect.collidelistall(frame) for rect in frame], rects),
        over(mini2d.overlap_pairs, arrays),
        over(lambda frame: mini2d.overlap_pairs(mini2d.boxes_from_rects(frame)), rects),
    ) * (1e3 / len(arrays))
    print(f"{n} sprites: collidelistall {loop:.0f} µs; array {ours:.0f} µs, Rects {converted:.0f} µs")


def startup():
    def python(code, **settings):
        return partial(subprocess.run, [sys.executable, "-c", code], env=os.environ | settings, check=True)

    first = "import mini2d; mini2d.overlap_pairs([[0, 0], [0, 0]])"
    bare, warm = race(python("import numba"), python(first))
    print(f"first pairs, warm cache: {warm:.0f} ms, {warm / bare:.1f} times import numba (goal: at most 3)")
    for name, code, goal in (("first pairs", first, 10), ("warmup()", "import mini2d; mini2d.warmup()", 90)):
        with tempfile.TemporaryDirectory() as empty:
            (cold,) = race(python(code, NUMBA_CACHE_DIR=empty), laps=1)
        print(f"{name}, cold cache: {cold / 1e3:.1f} s (goal: about {goal})")


if __name__ == "__main__":
    goals = {goal.__name__: goal for goal in (cliffs, threads, bullets, scaling, sprites, startup)}
    for name in sys.argv[1:] or goals:
        mini2d.set_num_threads(1)
        goals[name]()
