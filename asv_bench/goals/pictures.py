"""The time to draw 100,000 bodies and write the PNG: `python asv_bench/goals/pictures.py`."""

import io
import time

from matplotlib.figure import Figure

import mini2d
from mini2d import scenes


def cases(count):
    boxes, world = scenes.uniform(count), mini2d.World()
    circles, capsules, turned = (boxes[start::3, :2] for start in range(3))
    world.add_circles(circles, 20)
    world.add_capsules(capsules, capsules + 20, 12, static=True)
    world.add_boxes(turned, (15, 20), angle=1, trigger=True)
    yield "boxes", boxes, {}
    yield "Grid with pairs", mini2d.Grid(boxes), {"pairs": True}
    yield "BVH", mini2d.BVH(boxes), {}
    yield "World with contacts", world, {"contacts": True}


def seconds(thing, switches):
    start, figure = time.perf_counter(), Figure(figsize=(8, 7))
    mini2d.plot(thing, figure.add_subplot(), **switches)
    figure.savefig(io.BytesIO())
    return time.perf_counter() - start


if __name__ == "__main__":
    for _, thing, switches in cases(100):
        seconds(thing, switches)
    for name, thing, switches in cases(100_000):
        print(f"plot, 100,000 bodies, {name}: {seconds(thing, switches):.1f} s (goal: a few seconds)")
