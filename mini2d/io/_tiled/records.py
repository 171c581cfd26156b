"""What a level is made of."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from mini2d._migration import public
from mini2d._runtime.types import Floats, Ints
from mini2d.io._tiled.figures import Figure
from mini2d.io._tiled.grids import Affine
from mini2d.io._tiled.layer_data import Gids


@public("mini2d.io")
@dataclass(frozen=True, eq=False, repr=False)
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
@dataclass(frozen=True, eq=False, repr=False)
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
        labels = "".join(
            f" {key}={text!r}" for key, text in (("name", self.name), ("type", self.type)) if text
        )
        x, y = self.position
        return f"<LevelItem {self.shape}{labels} at ({x:g}, {y:g}) in {self.layer.path!r}>"


class Solid(NamedTuple):
    """A figure on the screen or, in a tile layer, around the centre of each of its `cells`."""

    item: int  # its place among the level's items
    figure: Figure
    place: Affine  # on the screen, or on the image of its tile
    drawing: Affine  # from that image to the screen
    cells: Ints | None
    is_bare_tile: bool  # whether it stands in for a tile that has no collision shapes
