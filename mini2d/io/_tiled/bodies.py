"""Gathers the pieces of a level into one batch for each kind of body."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from mini2d._inputs.messages import inside, shown
from mini2d._runtime.types import Floats, Ints
from mini2d.io._tiled.documents import Budget
from mini2d.io._tiled.figures import Piece
from mini2d.io._tiled.grids import CellGrid
from mini2d.io._tiled.records import LevelItem, LevelLayer, Solid


def merge_cells(cells: Ints) -> tuple[Ints, Ints]:
    """Rectangles that cover `cells`: the row of `cells` at the top left of each, and its size in cells.

    Runs along a row are joined first, then equal runs down the rows. Unlike a dense grid, this takes no
    memory for the gaps in an infinite map.
    """
    order = np.lexsort(cells.T)
    starts, widths = _runs(cells[order], [1, 0])
    firsts = order[starts]
    runs = np.column_stack([cells[firsts, 1], widths, cells[firsts, 0]])
    order = np.lexsort(runs.T)
    starts, heights = _runs(runs[order], [1, 0, 0])
    return firsts[order[starts]], np.column_stack([widths[order[starts]], heights])


def _runs(rows: Ints, step: list[int]) -> tuple[Ints, Ints]:
    """The start and the length of each stretch in which rows follow one another by `step`."""
    starts = np.flatnonzero(np.r_[True, (np.diff(rows, axis=0) != step).any(axis=1)])
    return starts, np.diff(starts, append=len(rows))


def _is_upright_box(points: Floats) -> bool:
    """Whether points around their centre are the four corners of a box, up to rounding."""
    if len(points) != 4 or len({(x > 0, y > 0) for x, y in points.tolist()}) != 4:
        return False
    sizes = np.abs(points)
    return bool((np.abs(sizes - sizes[0]) <= 1e-14 * sizes.max()).all())


class Bodies:
    def __init__(self, grid: CellGrid, items: list[LevelItem], merge: bool | str, compounds: bool) -> None:
        self._grid, self._items, self._makes_compounds = grid, items, compounds
        self._compounds: list[tuple[Ints, Floats, list[Floats]]] = []
        self._merge, self._merges_alike = bool(merge) and not grid.is_staggered, merge == "alike"
        self._cell_corners = sorted(grid.outline.tolist())
        self._budget = Budget()
        # For each method of World, its calls' item numbers and their two or three arguments.
        self._calls: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self._full_cells: dict[tuple[LevelLayer, str, float, float], list[tuple[Ints, Ints]]] = defaultdict(
            list
        )

    def add_all(self, groups: list[list[Solid]]) -> None:
        """Add groups of solids that share an item and its cells. A compound is made of one group."""
        # The pieces are counted first, since one outline that many objects share can make millions.
        for solid in itertools.chain.from_iterable(groups):
            item = self._items[solid.item]
            owner = f"object {item.object_id}" if solid.cells is None else f"tile {item.tile_id}"
            with inside(f"layer {shown(item.layer.name)}: {owner}"):
                self._budget.spend("shapes", len(solid.figure.convex))
        for group in groups:
            self._add(group)

    def _add(self, group: list[Solid]) -> None:
        solid = group[0]
        item = self._items[solid.item]
        pieces = [
            piece
            for part in group
            for piece in part.figure.placed(part.drawing.after(part.place), keeps_round=len(group) == 1)
        ]
        anchors = np.zeros((1, 2))
        if solid.cells is not None:
            is_plain = not (item.name or item.type or item.properties)
            if (
                self._merge
                and (is_plain or self._merges_alike)
                and len(pieces) == 1
                and self._fills_cell(pieces[0])
            ):
                x, y = pieces[0].center + item.layer.offset
                traits = json.dumps([item.name, item.type, item.properties], sort_keys=True)
                self._full_cells[item.layer, traits, x, y].append(
                    (solid.cells, np.full(len(solid.cells), solid.item))
                )
                return
            anchors = self._grid.centers(solid.cells) + item.layer.offset
        self._budget.spend("bodies", len(pieces) * len(anchors))
        if self._makes_compounds and len(pieces) > 1:
            pivot = np.mean([piece.center for piece in pieces], axis=0)
            outlines = [piece.points + (piece.center - pivot) for piece in pieces]
            self._budget.spend("vertices", sum(map(len, outlines)))
            self._compounds.append((np.full(len(anchors), solid.item), anchors + pivot, outlines))
            return
        for piece in pieces:
            self._add_copies(
                np.full(len(anchors), solid.item), anchors + piece.center, piece.points, piece.radius
            )

    def _fills_cell(self, piece: Piece) -> bool:
        return sorted(piece.points.tolist()) == self._cell_corners

    def _add_copies(self, items: Ints, centers: Floats, points: Floats, radius: float) -> None:
        radii = np.full(len(centers), radius)
        if len(points) == 1:
            self._calls["add_circles"].append((items, centers, radii))
        elif len(points) == 2:
            self._calls["add_capsules"].append((items, centers + points[0], centers + points[1], radii))
        elif _is_upright_box(points):
            self._calls["add_boxes"].append((items, centers, np.broadcast_to(abs(points[0]), centers.shape)))
        else:
            self._budget.spend("vertices", len(centers) * len(points))
            self._calls["add_polygons"].append((items, centers, [points] * len(centers)))

    def _add_merged(self, cells: Ints, items: Ints, shift: tuple[float, float]) -> None:
        firsts, sizes = merge_cells(cells)
        self._budget.spend("bodies", len(firsts))
        centers = self._grid.centers(cells[firsts] + (sizes - 1) / 2) + shift
        if self._grid.orientation == "orthogonal":
            self._calls["add_boxes"].append((items[firsts], centers, sizes * self._grid.outline[2]))
        else:
            corners = sizes[:, None] * np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
            self._calls["add_polygons"].append((items[firsts], centers, list(corners @ self._grid.steps)))

    def batches(self) -> Iterator[tuple[str, Ints, list[Any]]]:
        """The name of a method of World, the item behind each body that it makes, and its arguments."""
        for (_, _, x, y), found in self._full_cells.items():
            cells, items = map(np.concatenate, zip(*found, strict=True))
            self._add_merged(cells, items, (x, y))
        for method, calls in sorted(self._calls.items()):
            items, *arguments = map(_joined, zip(*calls, strict=True))
            yield method, items, arguments
        for items, pivots, outlines in self._compounds:
            yield "add_compounds", items, [pivots, outlines]


def _joined(parts: tuple[Any, ...]) -> Any:
    return (
        [entry for part in parts for entry in part] if isinstance(parts[0], list) else np.concatenate(parts)
    )
