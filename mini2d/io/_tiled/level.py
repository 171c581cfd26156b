"""`load_tiled` and the `Level` that it returns."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from mini2d._inputs.messages import inside
from mini2d._migration import public
from mini2d._runtime.types import Ints
from mini2d.io._tiled.bodies import Bodies
from mini2d.io._tiled.figures import Figure
from mini2d.io._tiled.grids import Affine, CellGrid
from mini2d.io._tiled.reader import MapReader
from mini2d.io._tiled.records import LevelItem, LevelLayer, Solid

if TYPE_CHECKING:
    from mini2d._world.world import World

Layers = str | LevelLayer | Iterable[str | LevelLayer] | None

# A column of the world ties each body to its item, so the tie follows removals and survives saving.
# It holds the map's checksum above the item's number, which keeps several levels in one world apart.
_COLUMN = "tiled_item"
_ITEM_BITS = 21
_VECTOR_OPTIONS = ("velocity", "one_way")


def load_tiled(path: str | os.PathLike[str]) -> "Level":
    """Read a map of the Tiled editor, with its tilesets and templates.

    No images are needed, unless a tile in a collection of images does not state its size.

    Parameters
    ----------
    path : path
        A map as XML (.tmx) or JSON (.tmj, .json).

    Returns
    -------
    Level
        In the map's own pixels, with y down.

    Raises
    ------
    ValueError
        If a file is broken, or the map is over a limit. The message names the file and the cause.
    OSError
        If the map, a tileset or a template cannot be read.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "map.tmx")
    ...     _ = path.write_text('''<map orientation="orthogonal" tilewidth="16" tileheight="16">
    ...         <objectgroup><object name="spawn" x="8" y="24"><point/></object></objectgroup></map>''')
    ...     level = load_tiled(path)
    >>> level.find("spawn")[0].position
    (8.0, 24.0)
    """
    return Level(path)


@public("mini2d.io")
class Level:
    """A Tiled map's collision geometry, and its names, classes and properties. See `load_tiled`.

    Attributes
    ----------
    path : pathlib.Path
    orientation : {"orthogonal", "isometric", "oblique", "staggered", "hexagonal"}
    size : (int, int)
        Columns and rows. An infinite map may have cells outside them.
    tile_size : (int, int)
    type : str
        The map's class.
    properties : dict
    layers : tuple of LevelLayer
        Its tile and object layers from the bottom up, taken out of their groups.
    objects : tuple of LevelItem
        The objects on all layers.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        with inside(self.path):
            reader = MapReader(self.path)
            self.size = reader.map.integer("width", 0), reader.map.integer("height", 0)
            self.type, self.properties = reader.map.text("class"), reader.map.properties()
        self.orientation, self.tile_size = reader.grid.orientation, reader.grid.tile_size
        self.layers = tuple(reader.layers)
        self._grid, self._items, self._solids = reader.grid, reader.items, reader.solids
        self._layers_by_name = reader.layers_by_name
        self._whole_items = [item for index, item in enumerate(reader.items) if index not in reader.parts]
        self._first_key = reader.checksum << _ITEM_BITS
        self.objects = tuple(item for item in self._whole_items if item.shape != "cells")

    def __getstate__(self) -> dict[str, Any]:
        """Private classes become dictionaries and tuples, so that they are free to move."""
        drawings = {id(solid.drawing): tuple(solid.drawing) for solid in self._solids}
        solids = [
            (item, vars(figure), tuple(place), drawings[id(drawing)], cells, is_bare_tile)
            for item, figure, place, drawing, cells, is_bare_tile in self._solids
        ]
        grid = vars(self._grid) | {"project": tuple(self._grid.project)}
        return vars(self) | {"_grid": grid, "_solids": solids}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._grid = _with_fields(CellGrid, state["_grid"])
        self._grid.project = Affine(*self._grid.project)
        # Solids that shared a figure or a drawing share it again.
        figures: dict[int, Figure] = {}
        drawings: dict[int, Affine] = {}
        self._solids = []
        for item, figure, place, drawing, cells, is_bare_tile in state["_solids"]:
            figure = figures.setdefault(id(figure), _with_fields(Figure, figure))
            drawing = drawings.setdefault(id(drawing), Affine(*drawing))
            self._solids.append(Solid(item, figure, Affine(*place), drawing, cells, is_bare_tile))

    def __repr__(self) -> str:
        tiles = sum(len(layer.gids) for layer in self.layers)
        return (
            f"<Level {self.path.name!r}: {self.orientation}, {len(self.layers)} layers, "
            f"{tiles:,} tiles, {len(self.objects):,} objects>"
        )

    def add_to(
        self,
        world: "World",
        layers: Layers = None,
        *,
        merge: bool | Literal["alike"] | None = None,
        bare_tiles: bool = True,
        compounds: bool = False,
        **body: Any,
    ) -> Ints:
        """Add the level's shapes to a world, as static bodies. Points and text make none.

        Parameters
        ----------
        world : World
        layers : str, LevelLayer or a list of those, optional
            Names or paths of layers or of groups. The default is every tile and object layer.
        merge : bool or "alike", optional
            Whether to join full tiles that have no class or properties. By default they are, unless
            they are triggers or not static. "alike" also joins those whose class and properties are equal.
        bare_tiles : bool
            Whether a tile with no collision shapes is solid all over. If not, it makes no body.
        compounds : bool
            Whether a concave polygon or a polyline becomes one body, and not one for each convex piece.
            With `static=False`, each tile and each object is one body, whatever its shapes.
        **body
            Options of `World.add_boxes`, each with one value for all.

        Returns
        -------
        (n,) int64 array of the new bodies' ids.
        """
        for option, value in body.items():
            if option in ("position", "radius", "half_size"):
                raise TypeError(f"{option!r} comes from the map; leave it out")
            if np.ndim(value) > (option in _VECTOR_OPTIONS):
                raise ValueError(
                    f"{option} has shape {np.shape(value)}; give one value for all, "
                    "and set others afterwards through Level.ids"
                )
        if isinstance(merge, str) and merge != "alike":
            raise ValueError(f"merge is {merge!r}; give True, False or 'alike'")
        chosen = self._chosen(layers)
        is_static = bool(body.get("static", True))
        merges = is_static and not body.get("trigger") if merge is None else merge
        bodies = Bodies(self._grid, self._items, merges, compounds or not is_static)
        solids = [solid for solid in self._solids if self._items[solid.item].layer in chosen]
        with inside(self.path):
            solids = [solid for solid in solids if bare_tiles or not solid.is_bare_tile]
            bodies.add_all([[solid] for solid in solids] if is_static else self._by_owner(solids))
            batches = list(bodies.batches())

        ids = items = np.empty(0, np.int64)
        try:
            for method, some, arguments in batches:
                ids = np.append(ids, getattr(world, method)(*arguments, **{"static": True, **body}))
                items = np.append(items, some)
            if _column(world) is None:
                world.add_column(_COLUMN, default=-1)
            world[_COLUMN][ids] = self._first_key + items
        except BaseException:
            world.remove(ids)
            raise
        return ids

    def _by_owner(self, solids: list[Solid]) -> list[list[Solid]]:
        """The solids of each object, and of each tile as it is drawn. Several stand for their whole tile."""
        wholes = set(self._whole_items)
        # The items for a tile's own collision shapes follow the item for the whole tile.
        owners = np.maximum.accumulate([index * (item in wholes) for index, item in enumerate(self._items)])
        groups = defaultdict(list)
        for solid in solids:
            if solid.figure.convex:
                groups[int(owners[solid.item]), id(solid.drawing)].append(solid)
        return [
            [solid._replace(item=owner) for solid in group] if len(group) > 1 else group
            for (owner, _), group in groups.items()
        ]

    def find(
        self,
        name: str | None = None,
        *,
        type: str | None = None,
        layers: Layers = None,
        properties: Mapping[str, Any] | None = None,
    ) -> list[LevelItem]:
        """The objects and tiles that match all that is given, with or without bodies, such as spawn points.

        Parameters
        ----------
        name, type : str, optional
            The name, and the class.
        layers : str, LevelLayer or a list of those, optional
        properties : mapping, optional
            Values that an item's properties must have.
        """
        chosen = self._chosen(layers)
        return [item for item in self._whole_items if _matches(item, name, type, chosen, properties)]

    def ids(
        self,
        world: "World",
        name: str | None = None,
        *,
        type: str | None = None,
        layers: Layers = None,
        properties: Mapping[str, Any] | None = None,
    ) -> Ints:
        """The `(n,)` ids of this level's living bodies in `world` whose items match, as for `find`."""
        chosen, ids = self._chosen(layers), world.ids
        matching = [_matches(item, name, type, chosen, properties) for item in self._items]
        return ids[np.array([*matching, False])[self._item_numbers(world, ids)]]

    def items(self, world: "World", ids: ArrayLike) -> list[LevelItem | None]:
        """The item behind each id, or None for -1, a removed body or one that this level did not add."""
        return [self._items[number] if number >= 0 else None for number in self._item_numbers(world, ids)]

    def _item_numbers(self, world: "World", ids: ArrayLike) -> Ints:
        column = _column(world)
        if column is None:
            return np.full(np.size(ids), -1)
        numbers = np.ravel(column.get(ids, -1)).astype(np.int64) - self._first_key
        return np.where((numbers >= 0) & (numbers < len(self._items)), numbers, -1)

    def _chosen(self, layers: Layers) -> set[LevelLayer]:
        if layers is None:
            return set(self.layers)
        chosen = set()
        for layer in [layers] if isinstance(layers, str) or not isinstance(layers, Iterable) else layers:
            if not isinstance(layer, str | LevelLayer):
                raise TypeError(f"layers holds {layer!r}; give names of layers, or entries of Level.layers")
            if layer not in (self._layers_by_name if isinstance(layer, str) else self.layers):
                known = ", ".join(repr(known.path) for known in self.layers) or "none"
                raise ValueError(f"{self.path}: no layer is named {layer!r}; its layers are {known}")
            chosen.update(self._layers_by_name[layer] if isinstance(layer, str) else [layer])
        return chosen


def _with_fields(kind: type, stored: Any) -> Any:
    """An instance of `kind` with the fields of a dictionary or, from a pickle before 0.3.0, of an object."""
    made: Any = object.__new__(kind)
    vars(made).update(stored if isinstance(stored, dict) else vars(stored))
    return made


def _column(world: "World") -> Any:
    try:
        return world[_COLUMN]
    except KeyError:
        return None


def _matches(
    item: LevelItem,
    name: str | None,
    type: str | None,
    layers: set[LevelLayer],
    properties: Mapping[str, Any] | None,
) -> bool:
    return (
        name in (None, item.name)
        and type in (None, item.type)
        and item.layer in layers
        and (properties is None or properties.items() <= item.properties.items())
    )
