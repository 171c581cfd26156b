"""`World.collide`: contacts with events, and memory while bodies come and go."""

import itertools
import tracemalloc

import numpy as np

import mini2d
from benchmarks.harness import TIE, Row, beside, over, ready, require, sizes


def drifting(n, count=6, seed=0):
    """Radii, and positions that go back and forth by about a fifth of a radius a frame."""
    rng = np.random.default_rng(seed)
    start, velocity = rng.random((n, 2)) * 45.0 * np.sqrt(n), rng.normal(0, 2.5, (n, 2))
    return rng.uniform(8, 24, n), [start + velocity * min(frame, count - frame) for frame in range(count)]


def drifting_strip(n, count=6):
    """The half size of the strip scene's boxes, and positions that drift as above."""
    start = mini2d.scenes.strip(n).reshape(n, 2, 2).mean(axis=1)
    velocity = np.random.default_rng(1).normal(0, 2.5, (n, 2))
    return 16.0, [start + velocity * min(frame, count - frame) for frame in range(count)]


class Collide:
    params = (sizes(200, 100_000), ["circles", "boxes", "polygons"])
    param_names = ("bodies", "shape")

    def setup(self, n, shape):
        require("World")
        radius, positions = drifting(n)
        self.world, self.frames = mini2d.World(), itertools.cycle(positions)
        if shape == "circles":
            self.world.add_circles(positions[-1], radius)
        elif shape == "boxes":
            self.world.add_boxes(positions[-1], radius[:, None])
        else:
            angles = np.arange(6) * np.pi / 3
            hexagon = np.column_stack([np.cos(angles), np.sin(angles)])
            self.world.add_polygons(positions[-1], radius[:, None, None] * hexagon, angle=radius)
        self.time_frame(n, shape)

    def time_frame(self, n, shape):
        self.world.position[:] = next(self.frames)
        return self.world.collide()


class CollideStrip:
    params = (sizes(1_000, 100_000),)
    param_names = ("bodies",)

    def setup(self, n):
        require("World")
        half_size, positions = drifting_strip(n)
        self.world, self.frames = mini2d.World(), itertools.cycle(positions)
        self.world.add_boxes(positions[-1], half_size)
        self.time_frame(n)

    def time_frame(self, n):
        self.world.position[:] = next(self.frames)
        return self.world.collide()


class Churn:
    def setup(self):
        require("World")

    def track_memory_growth(self, rounds=200):
        """The peak over the last half of `rounds` thousand adds and removes, to that over the first."""
        rng, world, peaks = np.random.default_rng(0), mini2d.World(), []
        ids = world.add_circles(rng.uniform(0, 300, (5000, 2)), 1)
        world.add_polygons((0, 0), [(0, 0), (1, 0), (0, 1)])
        world.collide()
        tracemalloc.start()
        for _ in range(2):
            tracemalloc.reset_peak()
            for _ in range(rounds // 2):
                world.remove(ids[:1000])
                circles = world.add_circles(rng.uniform(0, 300, (500, 2)), 1)
                starts = rng.uniform(0, 300, (500, 2))
                ids = np.concatenate([ids[1000:], circles, world.add_capsules(starts, starts + 1, 0.5)])
                world.collide()
            peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        return peaks[1] / peaks[0]

    track_memory_growth.unit = "ratio"


def beside_pairs(case, frame, half_size, positions, repeats=1):
    boxes = [mini2d.boxes_from_centers(centers, half_size) for centers in positions]
    ours, plain = over(lambda _: frame(), positions), over(mini2d.overlap_pairs, boxes)
    return beside(case, 1 / 4, ours, "overlap_pairs", plain, per=len(boxes), laps=8, repeats=repeats)


def circles(n):
    case, (radius, positions) = ready(Collide, n, "circles"), drifting(n)
    return beside_pairs(
        f"collide, {n:,} circles", lambda: case.time_frame(n, "circles"), radius[:, None], positions
    )


def strip(n):
    case = ready(CollideStrip, n)
    return beside_pairs(
        f"collide, strip {n:,}", lambda: case.time_frame(n), *drifting_strip(n), 1 + 10_000 // n
    )


def race_collide():
    """Writing positions and `collide` cost at most 4 times `overlap_pairs` on the same boxes."""
    yield circles(100_000)
    yield from map(strip, *CollideStrip.params)


def race_churn():
    """A million adds and removes do not raise the peak memory."""
    growth = ready(Churn).track_memory_growth(1000)
    yield Row("late peak memory in a million adds and removes", 100 * growth, "early peak", 100, TIE, "%")
