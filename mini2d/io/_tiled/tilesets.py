"""What a map refers to: templates, tilesets, and how Tiled lays a tile and its shapes on the screen."""

import bisect
import functools
import operator
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mini2d._inputs import inside, shown
from mini2d._runtime.types import Floats
from mini2d.io._tiled.documents import (
    DIAGONAL,
    FLIP_X,
    FLIP_Y,
    HEX_120,
    TILE_BITS,
    Budget,
    Node,
    load_document,
    open_regular,
)
from mini2d.io._tiled.figures import (
    IDENTITY,
    Affine,
    CellGrid,
    Figure,
    placement,
    read_figure,
    rotation,
    shape_of,
)

Tilesets = list[tuple[int, "Tileset"]]  # of a map or a template, in the order of their first gids

_INHERITED = ("gid", "x", "y", "width", "height", "rotation", "visible")

# Where a tile object's position lies in its frame.
ALIGNMENTS = {
    (row + column or "center"): (across / 2, down / 2)
    for down, row in enumerate(("top", "", "bottom"))
    for across, column in enumerate(("left", "", "right"))
}


class SavedObject(NamedTuple):
    """An object, with what it takes from its template."""

    node: Node  # only the fields that an object can inherit
    name: str
    type: str
    properties: dict[str, Any]
    figure: Figure
    tilesets: Callable[[], Tilesets] | None = None  # those of its template, if it has its gid from there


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
    def __init__(self, node: Node, references: "References") -> None:
        self.name = node.text("name")
        self.offset = np.array(node.child("tileoffset").pair("x", "y"))
        self.alignment = node.choice("objectalignment", ("unspecified", *ALIGNMENTS), "unspecified")
        self.fits_grid = node.choice("tilerendersize", ("tile", "grid"), "tile") == "grid"
        fill_mode = node.choice("fillmode", ("stretch", "preserve-aspect-fit"), "stretch")
        self.keeps_aspect = fill_mode != "stretch"
        self._size = max(node.integer("tilewidth"), 1), max(node.integer("tileheight"), 1)
        self._grid = _isometric_grid(node.child("grid"))
        tiles = _tile_nodes(node)
        shapes = sum(len(tile.child("objectgroup").children("objects")) for tile in tiles)
        references.budget.spend("objects and kinds of tile", len(tiles) + shapes)
        self._tiles = {tile.integer("id"): self._read_tile(tile, references) for tile in tiles}

    def __getitem__(self, tile_id: int) -> Tile:
        return self._tiles.get(tile_id) or Tile(self, tile_id, np.array(self._size, np.float64), "", {}, [])

    def _read_tile(self, node: Node, references: "References") -> Tile:
        tile_id = node.integer("id")
        with inside(f"tile {tile_id}"):
            # In a collection each tile has its own image, and may show only a part of it.
            width = node.integer("width", 0) or node.integer("imagewidth", 0)
            height = node.integer("height", 0) or node.integer("imageheight", 0)
            whole, fault = self._size, ""
            if not (width and height) and (source := node.text("image")):
                try:
                    whole = references.image_size(references.path(node, "image"))
                except (OSError, ValueError) as error:
                    cause = getattr(error, "strerror", "") or error
                    fault = f"its image {shown(source)} cannot be read: {cause}"
            size = np.array([width or whole[0], height or whole[1]], np.float64)

            project = IDENTITY
            if self._grid:
                matrix, shift = self._grid.project
                project = Affine(matrix, np.add(shift, [0, size[1] - self._grid.tile_size[1]]))
            shapes = map(references.saved_object, node.child("objectgroup").children("objects"))
            colliders = [(shape, placement(shape.node, project)) for shape in shapes]
            return Tile(self, tile_id, size, node.class_name(), node.properties(), colliders, fault)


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
    tiles, values, types = map(tileset.child, ("tiles", "tileproperties", "tilepropertytypes"))
    apart = {
        key: {"id": key, "properties": values.child(key).fields, "propertytypes": types.get(key, {})}
        for key in tiles.fields | values.fields
    }
    return [Node(tiles.child(key).fields | fields, key, tileset.folder) for key, fields in apart.items()]


def tile_of(gid: int, tilesets: Tilesets) -> Tile:
    index = bisect.bisect_right(tilesets, gid & TILE_BITS, key=operator.itemgetter(0)) - 1
    if index < 0 or gid >= 2**32:
        raise ValueError(f"tile {gid} is in no tileset")
    first_gid, tileset = tilesets[index]
    return tileset[(gid & TILE_BITS) - first_gid]


def _image_size(path: str) -> tuple[int, int]:
    import imagesize

    with open_regular(Path(path)) as file:
        width, height = imagesize.get(file, exif_rotation=False)
    if width <= 0 or height <= 0:
        raise ValueError("it is no image that states its size")
    return width, height


class References:
    """Reads the tilesets, templates and images that a map refers to, each file once."""

    def __init__(self, map_path: Path, budget: Budget) -> None:
        self.budget = budget
        self.image_size = functools.cache(_image_size)
        self._map_path = map_path
        self._loaded: dict[tuple[str, str], Any] = {}

    def path(self, node: Node, key: str) -> str:
        """The file that a field refers to."""
        source = node.text(key).replace("\\", "/")
        return os.path.normpath(os.path.join(os.path.dirname(self._map_path), node.folder, source))

    def tilesets(self, entries: list[Node]) -> Tilesets:
        self.budget.spend("layers, chunks and tilesets", len(entries))
        tilesets = {}
        for entry in entries:
            if entry.has("source"):
                tileset = self._external("tileset", entry, "source")
            else:
                with inside(f"tileset {shown(entry.text('name'))}"):
                    tileset = Tileset(entry, self)
            tilesets[entry.integer("firstgid", minimum=1)] = tileset
        return sorted(tilesets.items())

    def saved_object(self, own: Node) -> SavedObject:
        fields = {key: own.fields[key] for key in _INHERITED if key in own.fields}
        shape = shape_of(own)
        if not own.has("template"):
            figure = read_figure(own, shape or "rectangle")
            return SavedObject(
                Node(fields, "object"), own.text("name"), own.class_name(), own.properties(), figure
            )

        template: SavedObject = self._external("template", own, "template")
        if min(own.pair("width", "height")) <= 0:  # as in Tiled, only a whole size replaces the template's
            fields = {key: value for key, value in fields.items() if key not in ("width", "height")}
        node = Node(template.node.fields | fields, "object")
        figure = read_figure(own, shape) if shape else template.figure
        if figure.kind not in ("polygon", "polyline"):
            figure = read_figure(node, figure.kind)
        return SavedObject(
            node,
            own.text("name") or template.name,
            own.class_name() or template.type,
            merged_properties(self.budget, template.properties, own.properties()),
            figure,
            None if own.has("gid") else template.tilesets,
        )

    def _template(self, document: Node) -> SavedObject:
        node = Node(document.get("object"), "object", document.folder)
        if node.has("template"):
            raise ValueError("it refers to a template itself, which Tiled does not allow")
        # Its tileset waits until it is needed, since that tileset's shapes may use this very template.
        entries = [document.child("tileset")] if document.has("tileset") else []
        return self.saved_object(node)._replace(tilesets=functools.cache(lambda: self.tilesets(entries)))

    def _external(self, kind: str, node: Node, key: str) -> Any:
        """The tileset or the template in the file that a field refers to."""
        path = self.path(node, key)
        if (kind, path) not in self._loaded:
            with inside(f"{kind} {shown(node.text(key))}"):
                document = self._load(Path(path), kind)
                read = Tileset(document, self) if kind == "tileset" else self._template(document)
            self._loaded[kind, path] = read
        return self._loaded[kind, path]

    def _load(self, path: Path, kind: str) -> Node:
        try:
            folder = Path(os.path.relpath(path.parent, self._map_path.parent))
        except ValueError:  # it lies on another drive
            folder = path.parent
        try:
            return load_document(path, kind, self.budget, folder.as_posix())[0]
        except OSError as error:
            cause = f"{self._map_path}: cannot read a {kind}: {error.strerror}"
            raise OSError(error.errno, cause, str(path)) from None
