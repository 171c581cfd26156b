"""`QuadTree`, `KDTree` and `BVH`: one layout and one set of searches, with three ways to split."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import as_boxes, as_count, coordinate_array
from mini2d._runtime.names import public
from mini2d._runtime.types import Box, Floats, Ints
from mini2d._search.index import Index
from mini2d._spatial.grid.sizing import main_extent
from mini2d._spatial.tree.build import EMPTY_TREE, BoxTree, centers_of, is_outside, sample_of, split_tree
from mini2d._spatial.tree.split import MEDIAN, QUADRANTS, SURFACE_AREA

_MOST_HALVINGS = 1500  # no region of float64 can be halved more often
_MOST_GROWTH = 1.3


class _TreeIndex(Index):
    def _node_boxes(self) -> tuple[Floats, Ints]:
        """The `(m, 4)` boxes of the nodes and their `(m,)` depths, for drawing."""
        tree = self._tree(self._folded())
        return tree.node_boxes.copy(), tree.depths.astype(np.int64)


@public()
class QuadTree(_TreeIndex):
    """Splits a region into quadrants wherever it holds too many bodies. See `Index` for the methods.

    A body belongs to the quadrant of its centre, and each node is searched by the box around its bodies,
    so none is stored twice. Quadrants merge again as bodies leave.

    Parameters
    ----------
    boxes : (n, 4) or (n, 2) array_like
    bounds : xmin, ymin, xmax, ymax, optional
        The region to split: by default a square around all but far outliers. Bodies outside it are kept too.
    max_depth : int
        A quadrant this deep stays whole, however many bodies it holds. The root has depth 0.
    max_items : int
        A quadrant with more bodies than this is split.

    Examples
    --------
    >>> tree = QuadTree([[1, 1], [3, 3], [7, 7]], bounds=[0, 0, 8, 8], max_items=1)
    >>> tree.stats()["depth"]
    2
    """

    def __init__(
        self, boxes: ArrayLike, bounds: ArrayLike | None = None, max_depth: int = 64, max_items: int = 8
    ) -> None:
        self._bounds = None if bounds is None else _as_bounds(bounds)
        self._max_depth = as_count(max_depth, "max_depth")
        self._max_items = as_count(max_items, "max_items", 1)
        super().__init__(boxes)

    def _options(self) -> dict[str, Any]:
        return {"bounds": self._bounds, "max_depth": self._max_depth, "max_items": self._max_items}

    def _region(self, boxes: Floats) -> Box:
        if self._bounds is not None:
            return self._bounds
        xmin, ymin, xmax, ymax = (
            main_extent(boxes, np.arange(len(boxes), dtype=np.int64)) if len(boxes) else (0.0,) * 4
        )
        side = max(xmax - xmin, ymax - ymin)
        return xmin, ymin, max(xmin + side, xmax), max(ymin + side, ymax)

    def _build(self, boxes: Floats) -> BoxTree:
        depth = min(self._max_depth, _MOST_HALVINGS)
        return split_tree(boxes, QUADRANTS, None, self._region(boxes), self._max_items, depth)

    def _node_boxes(self) -> tuple[Floats, Ints]:
        """The quadrants that hold bodies, found by following a body of each leaf down from the root."""
        snapshot = self._folded()
        tree, region = self._tree(snapshot), self._region(snapshot.base.boxes)
        centers = centers_of(tree.boxes[tree.runs[tree.is_leaf, 0]])
        depths = np.where(is_outside(centers, region), -1, tree.depths[tree.is_leaf])
        quadrants, levels = np.tile(region, (len(centers), 1)), [np.array([region])]
        for depth in range(1, depths.max(initial=0) + 1):
            middles = centers_of(quadrants)
            quadrants = np.where(
                np.hstack([centers >= middles, centers < middles]), np.tile(middles, 2), quadrants
            )
            levels.append(np.unique(quadrants[depths >= depth], axis=0))
        return np.concatenate(levels), np.repeat(np.arange(len(levels)), [len(level) for level in levels])


def _as_bounds(bounds: ArrayLike) -> Box:
    box = coordinate_array(bounds, "bounds")
    if box.shape not in ((4,), (1, 4)):
        raise ValueError(f"bounds has shape {box.shape}; give one box of xmin, ymin, xmax, ymax")
    return tuple(as_boxes(box, "bounds")[0].tolist())


@public()
class KDTree(_TreeIndex):
    """Halves the bodies at their median along the longer side, again and again. See `Index` for the methods.

    The median is that of a sample of centres, and a node holds two levels of splits.

    Examples
    --------
    >>> KDTree([[0, 0], [5, 0], [9, 9]]).nearest([4, 1]).indices.tolist()
    [[1]]
    """

    def _build(self, boxes: Floats) -> BoxTree:
        return split_tree(boxes, MEDIAN)


def _perimeters(tree: BoxTree) -> Floats:
    xmin, ymin, xmax, ymax = tree.node_boxes.T
    return (xmax - xmin) + (ymax - ymin)


@public()
class BVH(_TreeIndex):
    """A bounding volume hierarchy, split by the surface area heuristic. See `Index` for the methods.

    When the bodies move and their number stays the same, the tree keeps its shape and only refits its boxes.
    It is rebuilt once they have grown by 30% on average. `stats()["refits"]` counts refits since then.

    Examples
    --------
    >>> tree = BVH([[0, 0, 1, 1], [4, 0, 5, 1]])
    >>> tree.update([[1, 0, 2, 1], [5, 0, 6, 1]])
    >>> tree.stats()["refits"]
    1
    """

    _fresh, _refits = EMPTY_TREE, 0  # the last tree that was built afresh, and how often it has been refitted

    def _build(self, boxes: Floats) -> BoxTree:
        built = self._fresh
        if built.size == len(boxes) > 0:
            tree = built.refitted(boxes)
            before = _perimeters(built)
            typical = max(np.median(sample_of(before)), 1e-150)  # keeps tiny nodes from counting for much
            if np.mean((_perimeters(tree) + typical) / (before + typical)) <= _MOST_GROWTH:
                self._refits += 1
                return tree
        tree = split_tree(boxes, SURFACE_AREA)
        self._fresh, self._refits = tree, 0
        return tree

    def stats(self) -> dict[str, Any]:
        """Those of `Index.stats`, and `refits`."""
        return {**super().stats(), "refits": self._refits}
