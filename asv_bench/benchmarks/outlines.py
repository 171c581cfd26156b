"""Cutting concave outlines into convex pieces."""

import inspect

import numpy as np

import mini2d
from benchmarks.common import require

_SQUARE = np.array([(0.0, 0.0), (1.0, 0.0), (1.0, 1.0), (0.0, 1.0)])


def _rays(angles):
    return np.column_stack([np.cos(angles), np.sin(angles)])


def flower(n):
    angles = np.arange(n) * 2 * np.pi / n
    return (1 + 0.3 * np.sin(n // 8 * angles))[:, None] * _rays(angles), []


def comb(n):
    teeth = np.arange(n // 4)[:, None, None] * (0, 2) + _SQUARE * (900, 1)
    return np.vstack([*teeth, (-1, n // 2), (-1, 0)]), []


def spiral(n):
    angles = np.linspace(7, 7 + n / 40, n // 2)[:, None]
    return np.vstack([_rays(angles) * angles, (_rays(angles) * (angles - 3))[::-1]]), []


def sieve(n):
    side = int((n / 4) ** 0.5)
    cells = np.argwhere(np.ones((side, side))) * 2 + np.random.default_rng(0).random((side**2, 2)) / 2
    return _SQUARE * (2 * side + 1) - 1, cells[:, None] + _SQUARE


OUTLINES = {make.__name__: make for make in (flower, comb, spiral, sieve)}


class Decompose:
    params = (tuple(OUTLINES), (200, 100_000))
    param_names = ("outline", "vertices")

    def setup(self, outline, vertices):
        require("decompose")
        self.outline, holes = OUTLINES[outline](vertices)
        self.options = {"holes": holes} if len(holes) else {}
        if (self.options or vertices > 4096) and "holes" not in inspect.signature(
            mini2d.decompose
        ).parameters:
            raise NotImplementedError("this commit cuts only small outlines with no holes")
        mini2d.decompose(flower(200)[0])

    def time_decompose(self, outline, vertices):
        mini2d.decompose(self.outline, **self.options)
