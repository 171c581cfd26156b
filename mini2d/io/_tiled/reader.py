"""Walks a map and the files that it refers to, and collects its layers, items and solids."""

import dataclasses
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mini2d._inputs.arrays import read_only
from mini2d._inputs.messages import inside, shown
from mini2d._runtime.types import Floats, Ints
from mini2d.io._tiled.documents import MAX_DEPTH, Budget, Node, load_document
from mini2d.io._tiled.figures import Figure, placement, rectangle
from mini2d.io._tiled.grids import UNIT_SQUARE, Affine, CellGrid, rotation
from mini2d.io._tiled.layer_data import TILE_BITS, Gids, read_cells
from mini2d.io._tiled.records import LevelItem, LevelLayer, Solid
from mini2d.io._tiled.tilesets import ALIGNMENTS, References, Tile, merged_properties

_IN_PLACE = Affine(np.eye(2), np.zeros(2))


class _Group(NamedTuple):
    """What a layer takes from the groups around it."""

    names: tuple[str, ...]
    offset: tuple[float, float]
    visible: bool
    properties: dict[str, Any]


class MapReader:
    def __init__(self, path: Path) -> None:
        self.path = path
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
        self._tilesets = self._references.tilesets(self.map.children("tilesets"), path)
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
            tile = self._tilesets[plain_gid]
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
            drawings = [
                (tile.drawn(gid, corner, size, hexagonal), layer.cells[rows[some]])
                for gid, some in _grouped(layer.gids[rows])
            ]
            self._add_tile(item, tile, drawings)

    def _read_object(self, own: Node, layer: LevelLayer) -> None:
        saved = self._references.saved_object(own, self.path)
        node, figure = saved.node, saved.figure
        place = placement(node, self.grid.project)
        place = Affine(place.matrix, place.shift + layer.offset)

        gid, tile = node.integer("gid", 0), None
        if gid:
            tile = (self._tilesets if own.has("gid") else self._references.template_tilesets(own, self.path))[
                gid
            ]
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
            self.solids.append(Solid(self._add_item(item), figure, place, _IN_PLACE, None, False))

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

    def _add_tile(self, item: LevelItem, tile: Tile, drawings: list[tuple[Affine, Any]]) -> None:
        """Add an item that shows a tile, in each of its drawings with the cells that have it."""
        whole = self._add_item(item)
        self._budget.spend("shapes", len(drawings) * max(len(tile.colliders), 1))
        if not tile.colliders:
            # The image of a diamond or a hexagon is mostly empty, so there the cell is the shape.
            fills_cell = item.shape == "cells" and self.grid.orientation != "orthogonal"
            for drawing, cells in drawings:
                figure, place = (self._cell, _IN_PLACE) if fills_cell else (rectangle(tile.size), drawing)
                self.solids.append(Solid(whole, figure, _IN_PLACE, place, cells, True))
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
