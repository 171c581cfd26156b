"""The two indexes that keep their bodies in one list: `BruteForce` and `SweepAndPrune`."""

import numpy as np

from mini2d._runtime.names import public
from mini2d._runtime.types import Bits, Floats, Ints
from mini2d._search.index import Index
from mini2d._search.snapshot import Snapshot
from mini2d._spatial.collect import collect_pairs
from mini2d._spatial.tree.build import TESTS_PER_PIECE, BoxTree, packed_tree, sample_of
from mini2d._spatial.tree.pairs import prune
from mini2d._spatial.tree.split import LEAF_SIZE

_TESTS_PER_ENTRY = 64  # what an entry costs before its first test


@public()
class BruteForce(Index):
    """Tests every body: the baseline, and quick for small scenes. See `Index` for the methods.

    Examples
    --------
    >>> BruteForce([[0, 0, 2, 2], [2, 2, 3, 3]]).pairs().tolist()
    [[0, 1]]
    """

    def _build(self, boxes: Floats) -> BoxTree:
        return packed_tree(boxes, np.arange(len(boxes)), max(len(boxes), 1))


def _sweep_axis(boxes: Floats) -> int:
    """The axis on which fewer bodies of a sample overlap."""
    low_x, low_y, high_x, high_y = np.sort(sample_of(boxes), axis=0).T
    return int(low_y.searchsorted(high_y, "right").sum() < low_x.searchsorted(high_x, "right").sum())


@public()
class SweepAndPrune(Index):
    """Bodies sorted along one axis, which suits long, thin worlds. See `Index` for the methods.

    It sorts along the axis on which fewer bodies overlap. `pairs` tests each body against those that begin
    before it ends, and queries skip stretches of the list by the boxes around them.

    Examples
    --------
    >>> SweepAndPrune([[5, 0, 7, 1], [0, 0, 2, 1], [1, 0, 5, 1]]).pairs(sort=True).tolist()
    [[0, 2], [1, 2]]
    """

    def _build(self, boxes: Floats) -> BoxTree:
        return packed_tree(boxes, boxes[:, _sweep_axis(boxes)].argsort(), LEAF_SIZE)

    def _pairs(self, snapshot: Snapshot, max_pairs: int, sort: bool) -> Ints:
        tree, axis = self._tree(snapshot), _sweep_axis(snapshot.base.boxes)
        lows, highs = tree.boxes[: tree.size, axis], tree.boxes[: tree.size, axis + 2]
        ends = lows.searchsorted(highs, "right").astype(np.int64)
        work = np.cumsum(ends - np.arange(tree.size) + _TESTS_PER_ENTRY)
        marks = np.arange(0, work.max(initial=0), TESTS_PER_PIECE // 16)[1:]
        cuts = [0, *np.unique(work.searchsorted(marks)).tolist(), tree.size]  # pieces of equal work

        def fill(piece: int, keys: Bits, limit: int) -> int:
            return prune(tree.boxes, tree.rows, ends, cuts[piece], cuts[piece + 1], keys, limit)

        return collect_pairs(fill, np.diff(cuts).tolist(), max_pairs, sort)

    def _validate(self) -> None:
        super()._validate()
        snapshot = self._snapshot
        tree = self._tree(snapshot)
        assert (np.diff(tree.boxes[: tree.size, _sweep_axis(snapshot.base.boxes)]) >= 0).all()
