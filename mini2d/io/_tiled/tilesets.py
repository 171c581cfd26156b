"""Tilesets, and how Tiled lays a tile's image, with its collision shapes, on the screen."""

import bisect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mini2d._inputs.messages import inside, shown
from mini2d._runtime.types import Floats
from mini2d.io._tiled.cells import DIAGONAL, FLIP_X, FLIP_Y, HEX_120, TILE_BITS
from mini2d.io._tiled.figures import placement
from mini2d.io._tiled.grids import Affine, CellGrid, rotation
from mini2d.io._tiled.limits import Budget
from mini2d.io._tiled.node import Node
from mini2d.io._tiled.objects import SavedObject

# Where a tile object's position lies in its frame.
ALIGNMENTS = {
    (row + column or "center"): (across / 2, down / 2)
    for down, row in enumerate(("top", "", "bottom"))
    for across, column in enumerate(("left", "", "right"))
}

Measure = Callable[[str], tuple[int, int]]  # gives the size of the image that a tileset refers to


class Tile(NamedTuple):
    tileset: "Tileset"
    id: int
    size: Floats
    type: str
    properties: dict[str, Any]
    colliders: list[tuple[SavedObject, Affine]]  # its collision shapes, and their places on its image
    size_fault: str = ""  # why `size` is only the tileset's, and not known to be that of its image

    def require_size(self, is_stretched: bool) -> None:
        """Refuse to place a tile of unknown size, unless it is stretched to a frame that it fills."""
        tileset = self.tileset
        fills_frame = is_stretched and not (self.colliders or tileset.keeps_aspect or tileset.offset.any())
        if self.size_fault and not fills_frame:
            raise ValueError(
                f"tileset {shown(tileset.name)}: tile {self.id} states no size, and {self.size_fault}; "
                "save the tileset again in Tiled, or give the image its width and height"
            )

    def drawn(self, gid: int, corner: Floats, size: Floats, hexagonal: bool) -> Affine:
        """From the image to the screen, when it is drawn at `size` with its top left at `corner`."""
        scale = size / self.size
        if self.tileset.keeps_aspect:
            scale = np.full(2, scale.min())
        center = corner + size / 2 + self.tileset.offset * scale
        flips = np.diag([-1.0 if gid & FLIP_X else 1.0, -1.0 if gid & FLIP_Y else 1.0])
        if hexagonal:
            flips = rotation(60 * bool(gid & DIAGONAL) + 120 * bool(gid & HEX_120)) @ flips
        elif gid & DIAGONAL:
            flips = flips[:, ::-1]
            center += (size[1] - size[0]) / 2  # on its side, it keeps its bottom left corner
        matrix = flips * scale
        return Affine(matrix, center - matrix @ self.size / 2)


class Tileset:
    def __init__(
        self, node: Node, read_shape: Callable[[Node], SavedObject], measure: Measure, budget: Budget
    ) -> None:
        self.name = node.text("name")
        self.offset = np.array(node.child("tileoffset").pair("x", "y"))
        self.alignment = node.choice("objectalignment", ("unspecified", *ALIGNMENTS), "unspecified")
        self.fits_grid = node.choice("tilerendersize", ("tile", "grid"), "tile") == "grid"
        self.keeps_aspect = (
            node.choice("fillmode", ("stretch", "preserve-aspect-fit"), "stretch") != "stretch"
        )
        self._size = max(node.integer("tilewidth"), 1), max(node.integer("tileheight"), 1)
        self._grid = _isometric_grid(node.child("grid"))
        tiles = _tile_nodes(node)
        shapes = sum(len(tile.child("objectgroup").children("objects")) for tile in tiles)
        budget.spend("objects and kinds of tile", len(tiles) + shapes)
        self._tiles = {tile.integer("id"): self._read_tile(tile, read_shape, measure) for tile in tiles}

    def __getitem__(self, tile_id: int) -> Tile:
        return self._tiles.get(tile_id) or Tile(self, tile_id, np.array(self._size, np.float64), "", {}, [])

    def _read_tile(self, node: Node, read_shape: Callable[[Node], SavedObject], measure: Measure) -> Tile:
        tile_id = node.integer("id")
        with inside(f"tile {tile_id}"):
            width, height, fault = self._size_of(node, measure)
            project = Affine(np.eye(2), np.zeros(2))
            if self._grid:
                matrix, shift = self._grid.project
                project = Affine(matrix, np.add(shift, [0, height - self._grid.tile_size[1]]))
            shapes = map(read_shape, node.child("objectgroup").children("objects"))
            colliders = [(shape, placement(shape.node, project)) for shape in shapes]
            size = np.array([width, height], np.float64)
            return Tile(self, tile_id, size, node.class_name(), node.properties(), colliders, fault)

    def _size_of(self, node: Node, measure: Measure) -> tuple[int, int, str]:
        """In a collection each tile has its own image, and may show only a part of it."""
        width = node.integer("width", 0) or node.integer("imagewidth", 0)
        height = node.integer("height", 0) or node.integer("imageheight", 0)
        whole, fault = self._size, ""
        if not (width and height) and (source := node.text("image")):
            try:
                whole = measure(source)
            except (OSError, ValueError) as error:
                fault = f"its image {shown(source)} cannot be read: {getattr(error, 'strerror', '') or error}"
        return width or whole[0], height or whole[1], fault


def _isometric_grid(grid: Node) -> CellGrid | None:
    """An isometric tileset has its shapes drawn on a map of one cell, at the foot of the image."""
    if grid.text("orientation") != "isometric":
        return None
    size = {"tilewidth": grid.get("width"), "tileheight": grid.get("height")}
    return CellGrid(Node({"orientation": "isometric", "height": 1, **size}, "grid"))


def _tile_nodes(tileset: Node) -> list[Node]:
    if isinstance(tileset.get("tiles", {}), list):
        return tileset.children("tiles")
    # JSON before Tiled 1.2 keys tiles by id, and keeps their properties apart.
    tiles, properties = tileset.child("tiles"), tileset.child("tileproperties")
    return [
        Node(tiles.child(key).fields | {"id": key, "properties": properties.child(key).fields}, key)
        for key in tiles.fields | properties.fields
    ]


class Palette:
    """The tilesets of a map or a template, by their first gids."""

    def __init__(self, tilesets: dict[int, Tileset]) -> None:
        self._tilesets, self._firsts = tilesets, sorted(tilesets)

    def __getitem__(self, gid: int) -> Tile:
        index = bisect.bisect_right(self._firsts, gid & TILE_BITS) - 1
        if index < 0 or gid >= 2**32:
            raise ValueError(f"tile {gid} is in no tileset")
        first = self._firsts[index]
        return self._tilesets[first][(gid & TILE_BITS) - first]
