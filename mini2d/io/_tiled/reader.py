"""Walks a map, and collects what a level is made of: its layers, items and solids."""

import dataclasses
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mini2d._inputs import inside, shown
from mini2d._inputs.arrays import read_only
from mini2d._migration import public
from mini2d._runtime.types import Floats, Ints
from mini2d.io._tiled.documents import MAX_DEPTH, TILE_BITS, Budget, Gids, Node, load_document, read_cells
from mini2d.io._tiled.figures import IDENTITY, UNIT_SQUARE, Affine, CellGrid, Figure, placement, rotation
from mini2d.io._tiled.tilesets import ALIGNMENTS, References, Tile, merged_properties, tile_of


@public("mini2d.io")
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class LevelLayer:
    """A tile layer or an object layer of a `Level`.

    Attributes
    ----------
    name : str
    path : str
        The names of its groups and then its own, joined by slashes.
    kind : {"tiles", "objects"}
    type : str
        Its class.
    properties : dict
        Its own, over those of its groups.
    visible : bool
    offset : (float, float)
        In pixels, with those of its groups. Positions and bodies already include it.
    cells : (k, 2) int64 array
        The column and row of each cell that holds a tile.
    gids : (k,) uint32 array
        The global tile id in each of those, with its flip bits.
    """

    name: str
    path: str
    kind: str
    type: str
    properties: dict[str, Any]
    visible: bool
    offset: tuple[float, float]
    cells: Ints
    gids: Gids

    def __repr__(self) -> str:
        return f"<LevelLayer {self.path!r} of {self.kind}>"


@public("mini2d.io")
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class LevelItem:
    """An object of a `Level`, or all the cells of one layer that hold the same tile.

    Attributes
    ----------
    name : str
    type : str
        Its class: its own, or else its template's or its tile's.
    properties : dict
        Its own, over its template's, over its tile's.
    layer : LevelLayer
    shape : str
        "rectangle", "ellipse", "capsule", "polygon", "polyline", "point", "text", "tile" for a tile
        object, or "cells".
    position : (float, float)
        On the screen: the point that an object turns about, or the centre of the first cell.
    points : (k, 2) float64 array
        On the screen: an object's vertices or the corners of its frame, or the centre of every cell.
    angle : float
        In radians, from +x toward +y.
    visible : bool
    object_id : int
        Tiled's id, which properties of type object refer to; 0 for cells.
    tileset : str
    tile_id : int
        The name of its tile's tileset and the id within that; "" and -1 without a tile.
    """

    name: str
    type: str
    properties: dict[str, Any]
    layer: LevelLayer
    shape: str
    position: tuple[float, float]
    points: Floats
    angle: float = 0.0
    visible: bool = True
    object_id: int = 0
    tileset: str = ""
    tile_id: int = -1

    def __repr__(self) -> str:
        labels = [f" {key}={text!r}" for key, text in (("name", self.name), ("type", self.type)) if text]
        x, y = self.position
        return f"<LevelItem {self.shape}{''.join(labels)} at ({x:g}, {y:g}) in {self.layer.path!r}>"


class Solid(NamedTuple):
    """A figure on the screen or, in a tile layer, around the centre of each of its `cells`."""

    item: int  # its place among the level's items
    figure: Figure
    place: Affine  # on the screen, or on the image of its tile
    drawing: Affine  # from that image to the screen
    cells: Ints | None
    is_bare_tile: bool  # whether it stands in for a tile that has no collision shapes


class _Group(NamedTuple):
    """What a layer takes from the groups around it."""

    names: tuple[str, ...]
    offset: tuple[float, float]
    visible: bool
    properties: dict[str, Any]


class MapReader:
    """Reads a whole map as it is made."""

    def __init__(self, path: Path) -> None:
        self.layers: list[LevelLayer] = []
        self.layers_by_name: dict[str, list[LevelLayer]] = {}
        self.items: list[LevelItem] = []
        self.parts: set[int] = set()  # the items that stand for one collision shape of another
        self.solids: list[Solid] = []
        self._budget = Budget()
        self._references = References(path, self._budget)

        self.map, self.checksum = load_document(path, "map", self._budget)
        self.grid = CellGrid(self.map)
        self._cell = Figure("cell", self.grid.outline)
        self._tilesets = self._references.tilesets(self.map.children("tilesets"))
        self._objects: dict[LevelLayer, list[Node]] = {}
        # All layers are counted against the limits before the slower work on any of them.
        self._read_layers(self.map, _Group((), (0.0, 0.0), True, {}))
        for layer, objects in self._objects.items():
            with inside(f"layer {shown(layer.name)}"):
                self._read_tiles(layer)
                for index, entry in enumerate(objects):
                    with inside(f"object {entry.integer('id', index + 1)}"):
                        self._read_object(entry, layer)

    def _read_layers(self, parent: Node, around: _Group) -> None:
        if len(around.names) > MAX_DEPTH:
            raise ValueError(f"groups are nested more than the limit of {MAX_DEPTH} deep")
        nodes = parent.children("layers")
        self._budget.spend("layers, chunks and tilesets", len(nodes))
        for node in nodes:
            name = node.text("name")
            with inside(f"layer {shown(name)}"):
                kind = node.choice("type", ("tilelayer", "objectgroup", "imagelayer", "group"))
                x, y = node.pair("offsetx", "offsety")
                own = _Group(
                    (*around.names, name),
                    (around.offset[0] + x, around.offset[1] + y),
                    around.visible and node.flag("visible", True),
                    merged_properties(self._budget, around.properties, node.properties()),
                )
                first = len(self.layers)
                if kind in ("tilelayer", "objectgroup"):
                    self._read_layer(node, own, kind == "tilelayer")
            if kind == "group":
                self._read_layers(node, own)
            for key in {name, "/".join(own.names)}:
                self.layers_by_name.setdefault(key, []).extend(self.layers[first:])

    def _read_layer(self, node: Node, own: _Group, has_tiles: bool) -> None:
        cells, gids = np.empty((0, 2), np.int64), np.empty(0, np.uint32)
        if has_tiles:
            cells, gids = read_cells(node, self.map.flag("infinite"), self._budget)
        layer = LevelLayer(
            name=own.names[-1],
            path="/".join(own.names),
            kind="tiles" if has_tiles else "objects",
            type=node.text("class"),
            properties=own.properties,
            visible=own.visible,
            offset=own.offset,
            cells=read_only(cells),
            gids=read_only(gids),
        )
        self.layers.append(layer)
        objects = [] if has_tiles else node.children("objects")
        kinds = np.count_nonzero(np.diff(np.sort(gids & TILE_BITS), prepend=0))
        self._budget.spend("objects and kinds of tile", len(objects) + int(kinds))
        self._objects[layer] = objects

    def _read_tiles(self, layer: LevelLayer) -> None:
        hexagonal = self.grid.orientation == "hexagonal"
        for plain_gid, rows in _grouped(layer.gids & np.uint32(TILE_BITS)):
            tile = tile_of(plain_gid, self._tilesets)
            if tile.colliders or self.grid.orientation == "orthogonal":  # or else its cell is its shape
                tile.require_size(tile.tileset.fits_grid)
            centers = read_only(self.grid.centers(layer.cells[rows]) + layer.offset)
            item = LevelItem(
                name="",
                type=tile.type,
                properties=merged_properties(self._budget, tile.properties),
                layer=layer,
                shape="cells",
                position=tuple(centers[0].tolist()),
                points=centers,
                tileset=tile.tileset.name,
                tile_id=tile.id,
            )
            size = np.array(self.grid.tile_size, np.float64) if tile.tileset.fits_grid else tile.size
            corner = self.grid.foot - [0, size[1]]
            drawings: list[tuple[Affine, Ints | None]] = [
                (tile.drawn(gid, corner, size, hexagonal), layer.cells[rows[some]])
                for gid, some in _grouped(layer.gids[rows])
            ]
            self._add_tile(item, tile, drawings)

    def _read_object(self, own: Node, layer: LevelLayer) -> None:
        saved = self._references.saved_object(own)
        node, figure = saved.node, saved.figure
        place = placement(node, self.grid.project)
        place = Affine(place.matrix, place.shift + layer.offset)

        gid, tile = node.integer("gid", 0), None
        if gid:
            tile = tile_of(gid, saved.tilesets() if saved.tilesets else self._tilesets)
            frame, drawing = self._frame_tile(node, gid, tile, place.shift)
        else:
            self._budget.spend("vertices", len(figure.points))
            frame = place(figure.points[:1] if figure.kind == "point" else figure.points)
        item = LevelItem(
            name=saved.name,
            type=saved.type or (tile.type if tile else ""),
            properties=merged_properties(self._budget, tile.properties if tile else {}, saved.properties),
            layer=layer,
            shape="tile" if tile else figure.kind,
            position=tuple(place.shift.tolist()),
            points=read_only(frame),
            angle=math.radians(node.number("rotation", 0)),
            visible=node.flag("visible", True),
            object_id=own.integer("id", 0),
            tileset=tile.tileset.name if tile else "",
            tile_id=tile.id if tile else -1,
        )
        if tile:
            self._add_tile(item, tile, [(drawing, None)])
        else:
            self.solids.append(Solid(self._add_item(item), figure, place, IDENTITY, None, False))

    def _frame_tile(self, node: Node, gid: int, tile: Tile, position: Floats) -> tuple[Floats, Affine]:
        """A tile object's frame, and its drawing. The image stands upright on every kind of map."""
        size = np.array(node.pair("width", "height"))
        tile.require_size(bool(size.all()))
        size = np.where(size == 0, tile.size, size)
        alignment = tile.tileset.alignment
        if alignment == "unspecified":
            alignment = "bottom" if self.grid.orientation == "isometric" else "bottomleft"
        corner = -size * ALIGNMENTS[alignment]
        turn = Affine(rotation(node.number("rotation", 0)), position)
        drawing = tile.drawn(gid, corner, size, self.grid.orientation == "hexagonal")
        return turn(corner + UNIT_SQUARE * size), turn.after(drawing)

    def _add_item(self, item: LevelItem) -> int:
        self.items.append(item)
        return len(self.items) - 1

    def _add_tile(self, item: LevelItem, tile: Tile, drawings: list[tuple[Affine, Ints | None]]) -> None:
        """Add an item that shows a tile, in each of its drawings with the cells that have it."""
        whole = self._add_item(item)
        self._budget.spend("shapes", len(drawings) * max(len(tile.colliders), 1))
        if not tile.colliders:
            # The image of a diamond or a hexagon is mostly empty, so there the cell is the shape.
            fills_cell = item.shape == "cells" and self.grid.orientation != "orthogonal"
            figure = self._cell if fills_cell else Figure("rectangle", UNIT_SQUARE * tile.size)
            for drawing, cells in drawings:
                self.solids.append(
                    Solid(whole, figure, IDENTITY, IDENTITY if fills_cell else drawing, cells, True)
                )
        for collider, on_image in tile.colliders:
            index = whole
            if collider.name or collider.type or collider.properties:
                part = dataclasses.replace(
                    item,
                    name=item.name or collider.name,
                    type=collider.type or item.type,
                    properties=merged_properties(self._budget, item.properties, collider.properties),
                )
                index = self._add_item(part)
                self.parts.add(index)
            for drawing, cells in drawings:
                self.solids.append(Solid(index, collider.figure, on_image, drawing, cells, False))


def _grouped(gids: Gids) -> list[tuple[int, Ints]]:
    """Each distinct gid, and the rows that have it."""
    order = np.argsort(gids, kind="stable")
    starts = np.flatnonzero(np.diff(gids[order], prepend=0))
    return list(zip(gids[order[starts]].tolist(), np.split(order, starts)[1:], strict=True))
