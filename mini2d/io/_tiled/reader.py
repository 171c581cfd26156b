"""Walks a map and the files that it refers to, and collects its layers, items and solids."""

import dataclasses
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mini2d._arrays import Floats, Ints, read_only
from mini2d.io._files import inside, shown
from mini2d.io._tiled.cells import TILE_BITS, Gids, read_cells
from mini2d.io._tiled.documents import beside, load_document
from mini2d.io._tiled.figures import Figure, placement, read_figure, rectangle, shape_of
from mini2d.io._tiled.grids import UNIT_SQUARE, Affine, CellGrid, rotation
from mini2d.io._tiled.limits import MAX_DEPTH, Budget
from mini2d.io._tiled.node import Node
from mini2d.io._tiled.records import LevelItem, LevelLayer, Solid
from mini2d.io._tiled.tilesets import ALIGNMENTS, Palette, Tile, Tileset

Loaded = TypeVar("Loaded")

_IN_PLACE = Affine(np.eye(2), np.zeros(2))
_INHERITED = ("name", "gid", "width", "height", "rotation", "visible", "x", "y")


class _Template(NamedTuple):
    fields: dict[str, Any]
    type: str
    properties: dict[str, Any]
    figure: Figure
    palette: Palette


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
        self._loaded: dict[tuple[str, str], Any] = {}

        self.map, self.checksum = load_document(path, "map", self._budget)
        self.grid = CellGrid(self.map)
        self._cell = Figure("cell", self.grid.outline)
        self._palette = self._read_palette(self.map.children("tilesets"), path)
        self._read_layers(self.map, _Group((), (0.0, 0.0), True, {}))

    def _external(self, owner: Path, source: str, kind: str, read: Callable[[Node, Path], Loaded]) -> Loaded:
        """A tileset or a template in a file of its own, which is read once."""
        path = beside(owner, source)
        with inside(f"{kind} {shown(source)}"):
            key = kind, os.path.realpath(path)
            if key not in self._loaded:
                try:
                    document, _ = load_document(path, kind, self._budget)
                except OSError as error:
                    cause = f"{owner}: cannot read its {kind}: {error.strerror}"
                    raise OSError(
                        error.errno, cause if owner == self.path else f"{self.path}: {cause}", str(path)
                    ) from None
                self._loaded[key] = read(document, path)
        return self._loaded[key]

    def _read_palette(self, entries: list[Node], owner: Path) -> Palette:
        self._budget.spend("layers, chunks and tilesets", len(entries))
        tilesets = {}
        for entry in entries:
            if entry.has("source"):
                tileset = self._external(
                    owner, entry.text("source"), "tileset", lambda node, _: Tileset(node)
                )
            else:
                with inside(f"tileset {shown(entry.text('name'))}"):
                    tileset = Tileset(entry)
            first = entry.integer("firstgid", minimum=1)
            tilesets[first] = tileset  # an empty tileset shares its first gid with the next
        return Palette(tilesets)

    def _read_template(self, document: Node, path: Path) -> _Template:
        node = Node(document.get("object"), "object")
        if node.has("template"):
            raise ValueError("it refers to a template itself, which Tiled does not allow")
        palette = self._read_palette([document.child("tileset")] if document.has("tileset") else [], path)
        fields = {key: node.get(key) for key in _INHERITED if node.has(key)}
        return _Template(fields, node.class_name(), node.properties(), read_figure(node), palette)

    def _layered(self, *properties: dict[str, Any]) -> dict[str, Any]:
        """Each set of properties over the ones before it."""
        self._budget.spend("properties", sum(map(len, properties)))
        return {name: value for some in properties for name, value in some.items()}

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
                    self._layered(around.properties, node.properties()),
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
        if has_tiles:
            self._read_tiles(layer)
            return
        objects = node.children("objects")
        self._budget.spend("objects and kinds of tile", len(objects))
        for index, entry in enumerate(objects):
            with inside(f"object {entry.integer('id', index + 1)}"):
                self._read_object(entry, layer)

    def _read_tiles(self, layer: LevelLayer) -> None:
        hexagonal = self.grid.orientation == "hexagonal"
        plain_gids = layer.gids & TILE_BITS
        self._budget.spend(
            "objects and kinds of tile", np.count_nonzero(np.diff(np.sort(plain_gids), prepend=0))
        )
        for plain_gid, rows in _grouped(plain_gids):
            tile = self._palette[plain_gid]
            centers = read_only(self.grid.centers(layer.cells[rows]) + layer.offset)
            item = LevelItem(
                name="",
                type=tile.type,
                properties=self._layered(tile.properties),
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
        template = _Template({}, "", {}, rectangle((0, 0)), self._palette)
        if own.has("template"):
            template = self._external(self.path, own.text("template"), "template", self._read_template)
        given = {key: value for key, value in own.fields.items() if value is not None}
        node = Node(template.fields | given, "object")
        place = placement(node, self.grid.project)
        place = Affine(place.matrix, place.shift + layer.offset)

        gid, tile = node.integer("gid", 0), None
        if gid:
            tile = (self._palette if own.has("gid") else template.palette)[gid]
            frame, drawing = self._frame_tile(node, gid, tile, place.shift)
        else:
            figure = read_figure(node) if shape_of(own) else _resized(template.figure, node)
            self._budget.spend("vertices", len(figure.points))
            frame = place(figure.points[:1] if figure.kind == "point" else figure.points)
        item = LevelItem(
            name=own.text("name") or Node(template.fields, "object").text("name"),
            type=own.class_name() or template.type or (tile.type if tile else ""),
            properties=self._layered(tile.properties if tile else {}, template.properties, own.properties()),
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
            self.solids.append(Solid(self._add_item(item), figure, place, None, False))

    def _frame_tile(self, node: Node, gid: int, tile: Tile, position: Floats) -> tuple[Floats, Affine]:
        """A tile object's frame, and its drawing. The image stands upright on every kind of map."""
        size = np.array(node.pair("width", "height"))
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
                self.solids.append(Solid(whole, figure, place, cells, True))
        for collider in tile.colliders:
            index = whole
            if collider.name or collider.type or collider.properties:
                part = dataclasses.replace(
                    item,
                    name=item.name or collider.name,
                    type=collider.type or item.type,
                    properties=self._layered(item.properties, collider.properties),
                )
                index = self._add_item(part)
                self.parts.add(index)
            for drawing, cells in drawings:
                self.solids.append(Solid(index, collider.figure, drawing.after(collider.place), cells, False))


def _grouped(gids: Gids) -> list[tuple[int, Ints]]:
    """Each distinct gid, and the rows that have it."""
    order = np.argsort(gids, kind="stable")
    starts = np.flatnonzero(np.diff(gids[order], prepend=0))
    return list(zip(gids[order[starts]].tolist(), np.split(order, starts)[1:], strict=True))


def _resized(figure: Figure, node: Node) -> Figure:
    """A template's figure at the size of one of its objects."""
    if figure.kind in ("polygon", "polyline"):
        return figure
    return Figure(figure.kind, UNIT_SQUARE * node.pair("width", "height"))
