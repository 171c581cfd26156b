"""Drawing 100,000 bodies, as far as pixels."""

import mini2d
from benchmarks.common import require


class Plot:
    params = ("boxes", "grid", "world")
    param_names = ("subject",)
    number, repeat, rounds, warmup_time = 1, 3, 1, 0

    def setup(self, subject):
        require("plot", "World")
        try:
            from matplotlib.backends.backend_agg import FigureCanvasAgg
            from matplotlib.figure import Figure
        except ImportError:
            raise NotImplementedError("matplotlib is not installed") from None
        self.thing = boxes = mini2d.scenes.uniform(100_000)
        if subject == "grid":
            self.thing = mini2d.Grid(boxes)
            self.thing.stats()
        elif subject == "world":
            self.thing = mini2d.World()
            self.thing.add_circles(boxes[:, :2], 20)
        self.canvas = FigureCanvasAgg(Figure())

    def time_plot(self, subject):
        self.canvas.figure.clear()
        mini2d.plot(self.thing, self.canvas.figure.add_subplot())
        self.canvas.draw()
