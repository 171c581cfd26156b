"""Drawing 100,000 bodies and writing the PNG."""

import io
from functools import partial

from harness import Row, race

import mini2d
from mini2d import scenes

BUDGET = 5  # seconds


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


def draw(thing, switches):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 7))
    mini2d.plot(thing, figure.add_subplot(), **switches)
    figure.savefig(io.BytesIO())


def rows(count=100_000):
    for _, thing, switches in cases(100):  # compile outside the timing
        draw(thing, switches)
    for name, thing, switches in cases(count):
        (taken,) = race(partial(draw, thing, switches), laps=1)
        yield Row(f"plot, {count:,} bodies, {name}", taken / 1e3, "budget", BUDGET, 1, "s")
