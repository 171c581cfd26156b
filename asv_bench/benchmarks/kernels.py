"""A user's own numba functions over `mini2d.jit`, on changing frames."""

import functools
import itertools

import numpy as np
from numba import njit

import mini2d
from benchmarks.common import frames, require

DENSITY = 0.8
fast = functools.partial(njit, fastmath=True, error_model="numpy")


def liquid(n, seed):
    return np.random.default_rng(seed).random((n, 2)) * np.sqrt(n / DENSITY)


def droplets(n, seed):
    """Twenty dense crowds in a world that is mostly empty."""
    rng = np.random.default_rng(seed)
    return liquid(n, seed) / 10 + rng.random((20, 2))[rng.integers(0, 20, n)] * 1e5


@fast(inline="always")
def repel(force, i, j, dx, dy):
    strength = 1 / (dx * dx + dy * dy + 0.01) ** 2
    force[i, 0] -= strength * dx
    force[i, 1] -= strength * dy
    force[j, 0] += strength * dx
    force[j, 1] += strength * dy


@fast(inline="always")
def count_distance(bins, i, j, dx, dy):
    bins[int(16 * np.sqrt(dx * dx + dy * dy))] += 1


# Each rule, and what makes its empty result from the points and the radius.
RULES = {
    "forces": (repel, lambda points, radius: np.zeros(points.shape)),
    "histogram": (count_distance, lambda points, radius: np.zeros(int(16 * radius) + 2, np.int64)),
}


@functools.cache
def over_pairs(name):
    from mini2d import jit

    rule, blank = RULES[name]

    @fast
    def run(points, side, radius, result):
        for i, j, dx, dy in jit.radius_pairs(points, radius, (side, side)):
            rule(result, i, j, dx, dy)
        return result

    return lambda points, side, radius: run(points, side, radius, blank(points, radius))


class PairLoop:
    params = (list(RULES), ["liquid", "droplets"], [10_000, 200_000])
    param_names = ("rule", "scene", "n")

    def setup(self, rule, scene, n):
        require("jit")
        self.frames = itertools.cycle(frames(globals()[scene], n))
        self.side, self.run = np.sqrt(n / DENSITY) if scene == "liquid" else np.inf, over_pairs(rule)
        self.time_loop()

    def time_loop(self, *_):
        self.run(next(self.frames), self.side, 2.5)


@functools.cache
def asking_all():
    from mini2d import jit

    @njit
    def ask(space, points):
        total = 0
        for row in range(len(points)):
            x, y = points[row, 0], points[row, 1]
            total += jit.nearest(space, x, y)[0] + jit.raycast(space, x, y, y - 50, 50 - x, 20)[0]
            total += len(jit.query(space, x, y, x + 1, y + 1))
            for body, _, _ in jit.within(space, x, y, 1):
                total += body
        return total

    return ask


class SingleQueries:
    params = (["Grid", "World"], [1, 10_000])
    param_names = ("space", "queries")

    def setup(self, space, queries):
        require("jit")
        self.points, centers = liquid(10_000, 1)[:queries], liquid(10_000, 0)
        if space == "World":
            self.space = mini2d.World()
            self.space.add_circles(centers, 0.3)
        else:
            self.space = mini2d.Grid(mini2d.boxes_from_centers(centers, 0.3))
        self.time_four_kinds()

    def time_four_kinds(self, *_):
        asking_all()(self.space, self.points)
