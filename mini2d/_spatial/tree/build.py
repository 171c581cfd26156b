"""`BoxTree` and the ways to make one. Its layout is that of the trees in a `Table`."""

import itertools
from typing import Annotated, Any

import numpy as np

from mini2d._runtime.threads import spans
from mini2d._runtime.types import Array, Bits, Box, Floats, Ints, Layout, Rows
from mini2d._spatial.collect import collect_pairs
from mini2d._spatial.entries import PADDING
from mini2d._spatial.measures import FANOUT
from mini2d._spatial.tree.pairs import GROUP, join
from mini2d._spatial.tree.split import LEAF_SIZE, MEDIAN, QUADRANTS, fit, split

QUERIES_PER_PIECE = 1024
TESTS_PER_PIECE = 1 << 25

_SAMPLE = 256

Runs = Annotated[Array, Layout(np.int32, (2,))]


class BoxTree:
    """A tree of boxes with up to four children a node. It never changes."""

    def __init__(
        self, boxes: Floats, rows: Rows, runs: Rows, depths: Rows, depth: int, largest_leaf: int
    ) -> None:
        self.boxes, self.rows, self.runs, self.depths = boxes, rows, runs, depths
        self.size = len(rows) - PADDING - len(runs)
        self.depth, self.largest_leaf = depth, largest_leaf

    @classmethod
    def fitted(cls, bodies: Floats, order: Rows | Ints, runs: Rows, depths: Rows) -> "BoxTree":
        """The tree of the given shape around the rows `order` of `bodies`."""
        if not len(order):
            return EMPTY_TREE
        rows = np.zeros(len(order) + len(runs) + PADDING, np.int32)
        rows[: len(order)] = order
        boxes = np.empty((len(rows), 4))
        boxes[-PADDING:] = 0
        fit(bodies, len(order), runs, boxes, rows)
        return cls(boxes, rows, runs, depths, int(depths.max()), int((runs[:, 1] - runs[:, 0]).max()))

    def refitted(self, bodies: Floats) -> "BoxTree":
        """The same shape around other boxes."""
        return BoxTree.fitted(bodies, self.rows[: self.size], self.runs, self.depths)

    @property
    def node_boxes(self) -> Floats:
        return self.boxes[self.size : -PADDING]

    @property
    def is_leaf(self) -> Any:
        return self.runs[:, 0] < self.size

    @property
    def piece_size(self) -> int:
        """How many queries make a piece of work that Ctrl-C can wait for."""
        return max(min(QUERIES_PER_PIECE, TESTS_PER_PIECE // (self.largest_leaf + 1)), 1)

    def pairs(self, max_pairs: int, sort: bool) -> Ints:
        """The rows of the bodies that overlap."""
        cuts = np.append(self.runs[:, 0].compress(self.is_leaf), np.int32(self.size))
        cuts.sort()
        if self.largest_leaf > GROUP:
            cuts = np.union1d(cuts, np.arange(0, self.size, GROUP, dtype=np.int32))
        pieces = [cuts[start : stop + 1] for start, stop in spans(len(cuts) - 1, self.piece_size)]

        def fill(piece: int, keys: Bits, limit: int) -> int:
            stack = np.empty(FANOUT * (self.depth + 3), np.int64)
            return join(self.boxes, self.rows, self.runs, stack, pieces[piece], keys, limit)

        return collect_pairs(fill, [int(piece[-1] - piece[0]) for piece in pieces], max_pairs, sort)

    def stats(self) -> dict[str, Any]:
        sizes = np.diff(self.runs[self.is_leaf])
        return {
            "nodes": len(self.runs),
            "leaves": len(sizes),
            "depth": self.depth,
            "largest_leaf": int(sizes.max(initial=0)),
            "bytes": sum(array.nbytes for array in (self.boxes, self.rows, self.runs, self.depths)),
        }

    def validate(self, bodies: Floats, members: Ints | None = None) -> None:
        """Assert that this is a sound tree of all `bodies`, or of the rising rows `members`."""
        order = self.rows[: self.size]
        assert np.array_equal(np.sort(order), np.arange(len(bodies)) if members is None else members)
        assert np.array_equal(self.boxes[: self.size], bodies[order])
        parents = np.zeros(self.size + len(self.runs), int)
        for node, (start, stop) in enumerate(self.runs):
            entry = self.size + node
            assert start < stop <= self.size or entry < start < stop <= start + FANOUT
            below = self.boxes[start:stop]
            assert tuple(self.boxes[entry]) == (*below[:, :2].min(axis=0), *below[:, 2:].max(axis=0))
            assert self.rows[entry] == self.rows[start:stop].min()
            if start >= self.size:
                assert (self.depths[start - self.size : stop - self.size] > self.depths[node]).all()
            parents[start:stop] += 1
        assert np.array_equal(parents, np.arange(len(parents)) != self.size)


_NO_RUNS, _ROOT_DEPTH = np.empty((0, 2), np.int32), np.zeros(1, np.int32)
EMPTY_TREE = BoxTree(np.zeros((PADDING, 4)), np.zeros(PADDING, np.int32), _NO_RUNS, _ROOT_DEPTH[:0], 0, 0)


def packed_tree(bodies: Floats, order: Ints, leaf_size: int) -> BoxTree:
    """A tree whose leaves take the bodies in the given order."""
    counts = [len(order), -(-len(order) // leaf_size)]  # entries on each level, from the bodies up
    while counts[-1] > 1:
        counts.append(-(-counts[-1] // FANOUT))
    levels: list[Ints] = []
    first = len(order)
    for count, below in itertools.pairwise(reversed(counts)):
        first, width = (first + count, FANOUT) if len(levels) < len(counts) - 2 else (0, leaf_size)
        cuts = first + np.minimum(np.arange(count + 1) * width, below)
        levels.append(np.column_stack([cuts[:-1], cuts[1:]]))
    depths = np.repeat(np.arange(len(levels), dtype=np.int32), counts[:0:-1])
    return BoxTree.fitted(bodies, order, np.concatenate(levels).astype(np.int32), depths)


def centers_of(bodies: Floats) -> Floats:
    corners = bodies.view(np.complex128)  # adds x and y at once, in one long loop
    centers = (corners[:, 0] + corners[:, 1]).view(np.float64)
    centers *= 0.5
    return centers.reshape(-1, 2)


def split_tree(
    bodies: Floats,
    rule: int,
    members: Rows | Ints | None = None,
    region: Box = (0.0, 0.0, 0.0, 0.0),
    max_items: int = LEAF_SIZE,
    max_depth: int = 0,
    roots: Ints | None = None,
) -> BoxTree:
    """A tree of all `bodies`, or of the rows `members`, split from the top by `rule`.

    `region` and `max_depth` are for QUADRANTS. Bodies centred outside `region` get a k-d tree beside it.
    With `roots`, each span of `members` gets a tree of its own, and the first nodes are their roots.
    """
    rows = np.arange(len(bodies), dtype=np.int32) if members is None else members.astype(np.int32)
    size = len(rows)
    if not size:
        return EMPTY_TREE
    centers = centers_of(bodies if members is None else bodies.take(members, axis=0))
    runs, regions = np.empty((2 * size + 1, 2), np.int32), np.empty((2 * size + 1, 4))
    depths, rules = np.empty((2, 2 * size + 1), np.int32)
    nodes, runs[0], depths[:3], rules[:3], regions[:3] = 1, (0, size), 0, rule, region
    if roots is not None:
        nodes = len(roots)
        runs[:nodes], depths[:nodes], rules[:nodes] = roots, 0, rule
    elif rule == QUADRANTS:
        outside = is_outside(centers, region)
        if outside.all():
            rules[0] = MEDIAN
        elif outside.any():
            order = outside.argsort(kind="stable")
            rows, centers, middle = rows[order], centers.take(order, axis=0), size - outside.sum()
            nodes, runs[:3] = 3, [(size + 1, size + 3), (0, middle), (middle, size)]
            depths[0], rules[2] = -1, MEDIAN
    nodes = split(bodies, centers, rows, runs, depths, rules, regions, nodes, max_items, max_depth)
    return BoxTree.fitted(bodies, rows, runs[:nodes].copy(), depths[:nodes].copy())


def is_outside(points: Floats, region: Box) -> Any:
    x, y = points.T
    return (x < region[0]) | (y < region[1]) | (x > region[2]) | (y > region[3])


def sample_of(bodies: Floats) -> Floats:
    """A few hundred rows, taken at an odd stride, which sorted lattices seldom share."""
    return bodies[:: len(bodies) // _SAMPLE | 1]
