"""Turns shapes into polygons. A shape is a convex core, whose corners run from +x toward +y, and a radius."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mini2d._results.outlines import Outlines
from mini2d._runtime.types import Floats, Ints

_POINTS_PER_TURN = 24


class Shapes(NamedTuple):
    """Shape `i` has the core `corners[first[i]:first[i] + sizes[i]]`, and belongs to the body `owners[i]`."""

    corners: Floats
    first: Ints
    sizes: Ints
    owners: Ints  # rising
    radius: Floats  # by body

    @classmethod
    def of_cores(cls, cores: Floats) -> "Shapes":
        """Shapes with no radius, from `(n, v, 2)` corners."""
        n, count = cores.shape[:2]
        return cls(cores.reshape(-1, 2), np.arange(n) * count, np.full(n, count), np.arange(n), np.zeros(n))

    @classmethod
    def of_outlines(cls, outlines: Outlines) -> "Shapes":
        """From those of bodies in rising order of id."""
        _, firsts, owners = np.unique(outlines.bodies, return_index=True, return_inverse=True)
        offsets = outlines.offsets
        return cls(outlines.vertices, offsets[:-1], np.diff(offsets), owners, outlines.radii[firsts])

    def cores(self, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
        """The rows' shapes in batches with equally many corners: their bodies and `(m, v, 2)` cores."""
        is_wanted = np.zeros(len(self.radius), np.bool_)
        is_wanted[rows] = True
        shapes = np.flatnonzero(is_wanted[self.owners])
        counts = self.sizes[shapes]
        for count in np.unique(counts):
            batch = shapes[counts == count]
            yield self.owners[batch], self.corners[self.first[batch, None] + np.arange(count)]

    def boxes(self) -> Floats:
        starts = self.first[np.diff(self.owners, prepend=-1) > 0]
        boxes = np.hstack(
            [np.minimum.reduceat(self.corners, starts), np.maximum.reduceat(self.corners, starts)]
        )
        return boxes + self.radius[:, None] * (-1, -1, 1, 1)


def box_corners(boxes: Floats) -> Floats:
    """`(n, 4, 2)` corners of `(n, 4)` boxes."""
    return boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]


def centers_of(boxes: Floats) -> Floats:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def sides_of(boxes: Floats) -> Floats:
    """The longer side of each box."""
    return np.maximum(boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1])


def rounded(cores: Floats, radii: Floats) -> Floats:
    """The outlines at `radii` around `(m, v, 2)` cores of two or more distinct corners: an arc at each."""
    edges = np.roll(cores, -1, axis=1) - cores
    after = np.arctan2(-edges[..., 0], edges[..., 1])  # the outward normal of the edge after each corner
    before = np.roll(after, 1, axis=1)
    turns = (after - before + np.pi / 2) % (2 * np.pi) - np.pi / 2  # rounding may make a turn just negative
    angles = before[..., None] + turns[..., None] * np.linspace(0, 1, 2 + _POINTS_PER_TURN // cores.shape[1])
    arcs = np.stack([np.cos(angles), np.sin(angles)], axis=-1) * radii[:, None, None, None]
    return (cores[:, :, None] + arcs).reshape(len(cores), -1, 2)
