"""What a map refers to: templates, tilesets, and how Tiled lays a tile and its shapes on the screen."""

import bisect
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mini2d._inputs.messages import inside, shown
from mini2d._runtime.types import Floats
from mini2d.io._files import open_regular
from mini2d.io._tiled.documents import Budget, Node, load_document
from mini2d.io._tiled.figures import Figure, placement, read_figure, shape_of
from mini2d.io._tiled.grids import UNIT_SQUARE, Affine, CellGrid, rotation
from mini2d.io._tiled.layer_data import DIAGONAL, FLIP_X, FLIP_Y, HEX_120, TILE_BITS

_INHERITED = ("gid", "x", "y", "width", "height", "rotation", "visible")

# Where a tile object's position lies in its frame.
ALIGNMENTS = {
    (row + column or "center"): (across / 2, down / 2)
    for down, row in enumerate(("top", "", "bottom"))
    for across, column in enumerate(("left", "", "right"))
}

Measure = Callable[[str], tuple[int, int]]  # gives the size of the image that a tileset refers to

Loaded = TypeVar("Loaded")


class SavedObject(NamedTuple):
    node: Node  # only the fields that an object can inherit
    name: str
    type: str
    properties: dict[str, Any]
    figure: Figure


def read_object(own: Node, template: SavedObject | None, budget: Budget) -> SavedObject:
    fields = {key: own.fields[key] for key in _INHERITED if key in own.fields}
    if template is None:
        node = Node(fields, "object")
        return SavedObject(node, own.text("name"), own.class_name(), own.properties(), read_figure(own))
    if min(own.pair("width", "height")) <= 0:  # as in Tiled, only a whole size replaces the template's
        fields = {key: value for key, value in fields.items() if key not in ("width", "height")}
    node = Node(template.node.fields | fields, "object")
    figure = read_figure(own) if shape_of(own) else template.figure
    if figure.kind not in ("polygon", "polyline"):
        figure = Figure(figure.kind, UNIT_SQUARE * node.pair("width", "height"))
    properties = merged_properties(budget, template.properties, own.properties())
    return SavedObject(
        node, own.text("name") or template.name, own.class_name() or template.type, properties, figure
    )


def merged_properties(budget: Budget, *properties: dict[str, Any]) -> dict[str, Any]:
    """Each set of properties over the ones before it."""
    budget.spend("properties", sum(map(len, properties)))
    return {name: value for some in properties for name, value in some.items()}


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


class TilesetTable:
    """The tilesets of a map or a template, by their first gids."""

    def __init__(self, tilesets: dict[int, Tileset]) -> None:
        self._tilesets, self._firsts = tilesets, sorted(tilesets)

    def __getitem__(self, gid: int) -> Tile:
        index = bisect.bisect_right(self._firsts, gid & TILE_BITS) - 1
        if index < 0 or gid >= 2**32:
            raise ValueError(f"tile {gid} is in no tileset")
        first = self._firsts[index]
        return self._tilesets[first][(gid & TILE_BITS) - first]


def _referred(source: str, owner: Path) -> Path:
    return Path(os.path.normpath(owner.parent / source.replace("\\", "/")))


def _image_size(path: Path) -> tuple[int, int]:
    import imagesize

    with open_regular(path) as file:
        width, height = imagesize.get(file, exif_rotation=False)
    if width <= 0 or height <= 0:
        raise ValueError("it is no image that states its size")
    return width, height


class References:
    """The tilesets and templates that a map refers to. Each file is read once.

    Each method takes the `owner`: the file that holds the reference, from which paths start.
    """

    def __init__(self, map_path: Path, budget: Budget) -> None:
        self._map_path, self._budget = map_path, budget
        self._by_reference: dict[tuple[str, Path, str], Any] = {}
        self._image_size = functools.cache(_image_size)
        self._by_file: dict[tuple[str, str], Any] = {}

    def tilesets(self, entries: list[Node], owner: Path) -> TilesetTable:
        self._budget.spend("layers, chunks and tilesets", len(entries))
        tilesets = {}
        for entry in entries:
            if entry.has("source"):
                tileset = self._external("tileset", entry.text("source"), owner, self._tileset)
            else:
                with inside(f"tileset {shown(entry.text('name'))}"):
                    tileset = self._tileset(entry, owner)
            tilesets[entry.integer("firstgid", minimum=1)] = tileset
        return TilesetTable(tilesets)

    def saved_object(self, node: Node, owner: Path) -> SavedObject:
        return read_object(
            node, self._template_of(node, owner)[0] if node.has("template") else None, self._budget
        )

    def template_tilesets(self, node: Node, owner: Path) -> TilesetTable:
        """The tileset in which to look up a gid that an object has from its template."""
        with inside(f"template {shown(node.text('template'))}"):
            return self._template_of(node, owner)[1]()

    def _template_of(self, node: Node, owner: Path) -> tuple[SavedObject, Callable[[], TilesetTable]]:
        return self._external("template", node.text("template"), owner, self._template)

    def _tileset(self, node: Node, owner: Path) -> Tileset:
        def measure(source: str) -> tuple[int, int]:
            return self._image_size(_referred(source, owner))

        return Tileset(node, lambda shape: self.saved_object(shape, owner), measure, self._budget)

    def _template(self, document: Node, path: Path) -> tuple[SavedObject, Callable[[], TilesetTable]]:
        node = Node(document.get("object"), "object")
        if node.has("template"):
            raise ValueError("it refers to a template itself, which Tiled does not allow")
        # Its tileset waits until it is needed, since that tileset's shapes may use this very template.
        entries = [document.child("tileset")] if document.has("tileset") else []
        return read_object(node, None, self._budget), functools.cache(lambda: self.tilesets(entries, path))

    def _external(self, kind: str, source: str, owner: Path, read: Callable[[Node, Path], Loaded]) -> Loaded:
        if (kind, owner, source) not in self._by_reference:
            path = _referred(source, owner)
            with inside(f"{kind} {shown(source)}"):
                file = kind, os.path.realpath(path)
                if file not in self._by_file:
                    self._by_file[file] = read(self._load(path, kind), path)
            self._by_reference[kind, owner, source] = self._by_file[file]
        return self._by_reference[kind, owner, source]

    def _load(self, path: Path, kind: str) -> Node:
        try:
            folder = Path(os.path.relpath(path.parent, self._map_path.parent))
        except ValueError:  # it lies on another drive
            folder = path.parent
        try:
            return load_document(path, kind, self._budget, folder.as_posix())[0]
        except OSError as error:
            cause = f"{self._map_path}: cannot read a {kind}: {error.strerror}"
            raise OSError(error.errno, cause, str(path)) from None
