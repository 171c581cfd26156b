"""A user's own numba functions over `mini2d.jit`."""

import functools
import itertools
from functools import partial

import numpy as np
from numba import njit

import mini2d
from benchmarks.harness import beside, frames, over, require, sizes

DENSITY = 0.8
fast = partial(njit, fastmath=True, error_model="numpy")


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
    params = (list(RULES), ["liquid", "droplets"], sizes(10_000, 200_000))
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
    params = (["Grid", "World"], sizes(1, 10_000))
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


HALF_SHELL = (0, 0), (1, 0), (-1, 1), (0, 1), (1, 1)


def cell_list(name):
    """The textbook way. It works in the order of its cells, so its own arrays stay in the cache."""
    rule, blank = RULES[name]

    @fast
    def run(points, side, radius, result):
        across = int(side / radius)
        homes, starts = np.empty(len(points), np.int32), np.zeros(across**2 + 1, np.int32)
        for row in range(len(points)):
            column, line = int(points[row, 0] * across / side), int(points[row, 1] * across / side)
            homes[row] = min(line, across - 1) * across + min(column, across - 1)
            starts[homes[row]] += 1
        for cell in range(across**2):
            starts[cell + 1] += starts[cell]
        xs, ys, places = np.empty(len(points)), np.empty(len(points)), homes
        for row in range(len(points)):
            starts[homes[row]] -= 1
            places[row] = starts[homes[row]]
            xs[places[row]], ys[places[row]] = points[row, 0], points[row, 1]
        for line in range(across):
            for column in range(across):
                own = line * across + column
                for right, up in HALF_SHELL:
                    laps_x, laps_y = (column + right == across) - (column + right < 0), line + up == across
                    other = own + right - laps_x * across + (up - laps_y * across) * across
                    for i in range(starts[own], starts[own + 1]):
                        x, y = xs[i] - laps_x * side, ys[i] - laps_y * side
                        for j in range(i + 1 if other == own else starts[other], starts[other + 1]):
                            dx, dy = xs[j] - x, ys[j] - y
                            if dx * dx + dy * dy <= radius * radius:
                                rule(result, i, j, dx, dy)
        return places

    def answer(points, side, radius):
        result = blank(points, radius)
        places = run(points, side, radius, result)
        return result.take(places, axis=0) if name == "forces" else result

    return answer


def on_torus(work, side, radius):
    return lambda points: work(points, side, radius)


def race_cell_list():
    """A rule on every pair of a torus, beside a hand-written cell list."""
    by_hand = {name: cell_list(name) for name in RULES}
    cases = (
        ("forces", 10_000, 2.5),
        ("forces", 200_000, 1.5),
        ("forces", 200_000, 2.5),
        ("histogram", 100_000, 5.0),
    )
    for name, n, radius in cases:
        inputs, side = frames(liquid, n), np.sqrt(n / DENSITY)
        ours, theirs = on_torus(over_pairs(name), side, radius), on_torus(by_hand[name], side, radius)
        assert np.allclose(ours(inputs[0]), theirs(inputs[0]), atol=1e-6)
        case = f"{name}: {n:,}, radius {radius}"
        yield beside(case, 1.2, over(ours, inputs), "cell list", over(theirs, inputs), per=len(inputs))
