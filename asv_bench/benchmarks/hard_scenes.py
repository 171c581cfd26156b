"""Boxes laid out to find cliffs in `overlap_pairs`."""

import inspect
import itertools

import numpy as np

import mini2d
from benchmarks.harness import beside, frames, over, require


def even(n, seed=0):
    return _square(n, seed, 45 * np.sqrt(n))


def _square(n, seed, side):
    rng = np.random.default_rng(seed)
    return _around(rng.random((n, 2)) * side, rng.uniform(8, 24, (n, 2)))


def _around(centers, half):
    return np.hstack([centers - half, centers + half])


def _moved(boxes, x=0.0, y=0.0):
    return boxes + np.column_stack(np.broadcast_arrays(x, y, x, y))


def _shuffled(seed, *parts):
    return np.random.default_rng(seed).permutation(np.vstack(parts))


def _turned(boxes):
    return boxes[:, [1, 0, 3, 2]].copy()


def far_outliers(n, seed=0):
    return _shuffled(
        seed, even(n - 4, seed), _around(np.array([[1e99, 0], [-1e50, 5], [0, 1e18], [1e9, -1e9]]), 1)
    )


def scattered_outliers(n, seed=0):
    rng = np.random.default_rng(seed)
    far = rng.choice([-1, 1], (n // 50, 2)) * 10 ** rng.uniform(6, 30, (n // 50, 2))
    return _shuffled(seed, even(n - n // 50, seed), _around(far, 10))


def outliers_on_every_row(n, seed=0):
    return _moved(even(n, seed), x=np.where(np.arange(n) % 50 == 0, 1e12, 0))


def _crowds(n, seed, count, columns):
    homes = np.arange(n) % count
    return _moved(_square(n, seed, 45 * np.sqrt(n / count)), homes % columns * 1e9, homes // columns * 1e9)


def two_crowds_on_the_same_rows(n, seed=0):
    return _crowds(n, seed, 2, 2)


def many_crowds_on_the_same_rows(n, seed=0):
    return _crowds(n, seed, 200, 200)


def lattice_of_crowds(n, seed=0):
    return _crowds(n, seed, 64, 8)


def knot(n, seed=0):
    return _shuffled(seed, even(n // 2, seed), even(n // 2, seed + 1) * 1e-6 + 10 * np.sqrt(n))


def many_knots(n, seed=0):
    homes = np.random.default_rng(seed).random((25, 2)) * 30 * np.sqrt(n)
    knots = [_moved(even(n // 50, seed + k) * 1e-4, *home) for k, home in enumerate(homes)]
    return _shuffled(seed, even(n // 2, seed), *knots)


def nested_knots(n, seed=0):
    return _shuffled(seed, *(even(n // 5, seed + k) * 1e-3**k for k in range(5)))


def every_scale(n, seed=0):
    rng = np.random.default_rng(seed)
    reach, turn = 10 ** rng.uniform(-6, 6, (n, 1)), rng.random(n) * 2 * np.pi
    return _around(reach * np.column_stack([np.cos(turn), np.sin(turn)]), reach * 4 / np.sqrt(n))


def flat_line(n, seed=0):
    return _around(np.random.default_rng(seed).random((n, 1)) * [2.0 * n, 0], np.array([1.0, 0]))


def upright_line(n, seed=0):
    return _turned(flat_line(n, seed))


def diagonal(n, seed=0):
    return _around(np.random.default_rng(seed).random((n, 1)) * [2.0 * n, 2.0 * n], 1)


def ring(n, seed=0):
    turn = np.random.default_rng(seed).random(n) * 2 * np.pi
    return _around(np.column_stack([np.cos(turn), np.sin(turn)]) * n / 3, 1)


def frame(n, seed=0):
    side = flat_line(n // 4, seed)
    sides = np.vstack([side, _moved(side, y=n / 2)])
    return _shuffled(seed, sides, _turned(sides))


def flat_bars(n, seed=0):
    return _around(np.random.default_rng(seed).random((n, 2)) * [1e3, 2.0 * n], np.array([1e7, 1]))


def upright_bars(n, seed=0):
    return _turned(flat_bars(n, seed))


def bars_beside_a_crowd(n, seed=0):
    return _shuffled(seed, _moved(upright_bars(n // 2, seed), x=-2.0 * n), even(n // 2, seed))


def bars_both_ways(n, seed=0):
    return _shuffled(seed, _moved(upright_bars(n // 2, seed), x=2e7), flat_bars(n // 2, seed))


def long_walls(n, seed=0):
    boxes = even(n, seed)
    boxes[::2000, [0, 2]], boxes[1000::2000, [1, 3]] = [-1e9, 1e9], [-1e9, 1e9]
    return boxes


def giants(n, seed=0):
    return _shuffled(seed, even(n - 5, seed), _around(np.zeros((5, 2)), 1e12))


def lattice_points(n, seed=0):
    return _around(np.random.default_rng(seed).integers(0, int(np.sqrt(n)), (n, 2)), 0.0)


def lonely(n, seed=0):
    """No pairs to share the cost of the bodies."""
    return _square(n, seed, 1e9)


def stacks(n, seed=0):
    return _shuffled(seed, np.repeat(_square(n // 20, seed, 45 * np.sqrt(n)), 20, axis=0))


def dense(n, seed=0):
    return _square(n, seed, 12 * np.sqrt(n))


def pinwheel(n, seed=0):
    """Four bundles of bars, each of which blocks every cut through the next."""
    rng = np.random.default_rng(seed)
    bundle = _around(rng.random((n // 4, 1)) * [0, n / 2 - 8] + [n / 2, 4], np.array([n / 2 - 2, 1]))
    upper = _moved(bundle, n / 2, n)
    return _shuffled(seed, bundle, upper, _moved(_turned(bundle), x=n), _moved(_turned(bundle), y=n / 2))


def nested_frames(n, seed=0):
    """Squares inside squares, each of four thin walls. No straight cut misses them, at any scale."""
    half = np.arange(1.0, n // 4 + 1)[:, None]
    walls = [-1, -1, 1, -1], [-1, 1, 1, 1], [-1, -1, -1, 1], [1, -1, 1, 1]
    return _shuffled(seed, *(half * wall for wall in walls))


# Every public function above is a scene.
HARD_SCENES = {
    name: scene
    for name, scene in list(globals().items())
    if inspect.isfunction(scene) and scene.__module__ == __name__ and name[0] != "_"
}


class HardScenes:
    params = (list(HARD_SCENES),)
    param_names = ("scene",)

    def setup(self, scene):
        require("overlap_pairs")
        self.frames = itertools.cycle(frames(HARD_SCENES[scene], 50_000))
        self.time_pairs(scene)

    def time_pairs(self, scene):
        mini2d.overlap_pairs(next(self.frames))


def race_even():
    """At most 3 times the time of an even scene, per body plus pair."""
    for name, make in HARD_SCENES.items():
        for n in (2_000, 20_000, 200_000):
            both = frames(make, n), frames(even, n)
            items = [sum(len(boxes) + len(mini2d.overlap_pairs(boxes)) for boxes in scene) for scene in both]
            hard, easy = (over(mini2d.overlap_pairs, scene) for scene in both)
            yield beside(f"{name.replace('_', ' ')} {n:,}", 1 / 3, hard, "even", easy, per=items, unit="ns")
