"""Drawing many bodies, as far as pixels."""

import io
from functools import partial

import mini2d
from benchmarks.harness import Row, best_times, require, sizes


class Plot:
    params = (("boxes", "grid", "world"), sizes(1_000, 100_000))
    param_names = ("subject", "bodies")
    number, repeat, rounds, warmup_time = 1, 3, 1, 0

    def setup(self, subject, n):
        require("plot", "World")
        try:
            from matplotlib.backends.backend_agg import FigureCanvasAgg
            from matplotlib.figure import Figure
        except ImportError:
            raise NotImplementedError("matplotlib is not installed") from None
        self.thing = boxes = mini2d.scenes.uniform(n)
        if subject == "grid":
            self.thing = mini2d.Grid(boxes)
            self.thing.stats()
        elif subject == "world":
            self.thing = mini2d.World()
            self.thing.add_circles(boxes[:, :2], 20)
        self.canvas = FigureCanvasAgg(Figure())

    def time_plot(self, subject, n):
        self.canvas.figure.clear()
        mini2d.plot(self.thing, self.canvas.figure.add_subplot())
        self.canvas.draw()


BUDGET = 5  # seconds


def cases(count):
    boxes, world = mini2d.scenes.uniform(count), mini2d.World()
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


def race_budget(count=100_000):
    """Drawing 100,000 bodies and writing the PNG."""
    for _, thing, switches in cases(100):  # compile outside the timing
        draw(thing, switches)
    for name, thing, switches in cases(count):
        (taken,) = best_times(partial(draw, thing, switches), laps=1)
        yield Row(f"plot, {count:,} bodies, {name}", taken / 1e3, "budget", BUDGET, 1, "s")
