"""`load_tiled`, the `Level` that it returns, and how a level's solids become bodies."""

import itertools
import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mini2d._inputs import inside, shown
from mini2d._migration import public
from mini2d._runtime.types import Floats, Ints
from mini2d.io._tiled.documents import Budget
from mini2d.io._tiled.figures import UNIT_SQUARE, Affine, CellGrid, Figure
from mini2d.io._tiled.reader import LevelItem, LevelLayer, MapReader, Solid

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
        self._grid = reader.grid
        self._items, self._solids = reader.items, reader.solids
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
        solids = [solid for solid in self._solids if self._items[solid.item].layer in chosen]
        solids = [solid for solid in solids if bare_tiles or not solid.is_bare_tile]
        with inside(self.path):
            bodies = _Bodies(self._grid, self._items, merges, compounds or not is_static)
            batches = bodies.batches([[solid] for solid in solids] if is_static else self._by_owner(solids))

        ids = items = np.empty(0, np.int64)
        try:
            for batch in batches:
                ids = np.append(
                    ids, getattr(world, batch.method)(*batch.arguments, **{"static": True, **body})
                )
                items = np.append(items, batch.items)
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
                groups[int(owners[solid.item]), id(solid.drawing), id(solid.cells)].append(solid)
        return [
            [solid._replace(item=owner) for solid in group] if len(group) > 1 else group
            for (owner, _, _), group in groups.items()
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
        return list(filter(self._test(name, type, layers, properties), self._whole_items))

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
        matching, ids = map(self._test(name, type, layers, properties), self._items), world.ids
        return ids[np.array([*matching, False])[self._item_numbers(world, ids)]]  # the last is for -1

    def items(self, world: "World", ids: ArrayLike) -> list[LevelItem | None]:
        """The item behind each id, or None for -1, a removed body or one that this level did not add."""
        return [self._items[number] if number >= 0 else None for number in self._item_numbers(world, ids)]

    def _item_numbers(self, world: "World", ids: ArrayLike) -> Ints:
        column = _column(world)
        if column is None:
            return np.full(np.size(ids), -1)
        numbers = np.ravel(column.get(ids, -1)).astype(np.int64) - self._first_key
        return np.where((numbers >= 0) & (numbers < len(self._items)), numbers, -1)

    def _test(
        self, name: str | None, type: str | None, layers: Layers, properties: Mapping[str, Any] | None
    ) -> Callable[[LevelItem], bool]:
        """Tells whether an item matches all that is given."""
        chosen = self._chosen(layers)
        return lambda item: (
            name in (None, item.name)
            and type in (None, item.type)
            and item.layer in chosen
            and (properties is None or properties.items() <= item.properties.items())
        )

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


# From solids to bodies


class _Batch(NamedTuple):
    method: str  # of World
    items: Ints  # the number of the item behind each body that it makes
    arguments: list[Any]


class _Bodies:
    """Gathers the convex pieces of solids into one batch for each kind of body."""

    def __init__(self, grid: CellGrid, items: list[LevelItem], merge: bool | str, compounds: bool) -> None:
        self._grid = grid
        self._items = items
        self._merge = False if grid.is_staggered else merge
        self._makes_compounds = compounds
        self._budget = Budget()
        self._cell_corners = sorted(grid.outline.tolist())
        # The solids to merge, by their layer, their traits as text, and their shift from their cells.
        self._full: dict[tuple[LevelLayer, str, tuple[float, float]], list[Solid]] = defaultdict(list)
        self._calls: dict[str, list[tuple[Any, ...]]] = defaultdict(list)  # item numbers, then arguments
        self._compounds: list[_Batch] = []

    def batches(self, groups: list[list[Solid]]) -> list[_Batch]:
        """The bodies of groups of solids that share an item and its cells. One group makes a compound."""
        # The pieces are counted first, since one outline that many objects share can make millions.
        for solid in itertools.chain.from_iterable(groups):
            item = self._items[solid.item]
            owner = f"object {item.object_id}" if solid.cells is None else f"tile {item.tile_id}"
            with inside(f"layer {shown(item.layer.name)}: {owner}"):
                self._budget.spend("shapes", len(solid.figure.convex))
        for group in groups:
            self._add(group)
        for (_, _, shift), solids in self._full.items():
            self._add_merged(solids, shift)
        batches = []
        for method, calls in sorted(self._calls.items()):
            items, *arguments = map(_joined, zip(*calls, strict=True))
            batches.append(_Batch(method, items, arguments))
        return batches + self._compounds

    def _add(self, group: list[Solid]) -> None:
        solid, item = group[0], self._items[group[0].item]
        pieces = [
            piece
            for part in group
            for piece in part.figure.placed(part.drawing.after(part.place), keeps_round=len(group) == 1)
        ]
        anchors = np.zeros((1, 2))  # an object's pieces lie on the screen already
        if solid.cells is not None:
            traits = [item.name, item.type, item.properties]
            may_merge = self._merge == "alike" or (self._merge and not any(traits))
            if may_merge and len(pieces) == 1 and sorted(pieces[0].points.tolist()) == self._cell_corners:
                x, y = pieces[0].center + item.layer.offset
                self._full[item.layer, json.dumps(traits, sort_keys=True), (x, y)].append(solid)
                return
            anchors = self._grid.centers(solid.cells) + item.layer.offset
        self._budget.spend("bodies", len(pieces) * len(anchors))
        items = np.full(len(anchors), solid.item)
        if self._makes_compounds and len(pieces) > 1:
            pivot = np.mean([piece.center for piece in pieces], axis=0)
            outlines = [piece.points + (piece.center - pivot) for piece in pieces]
            self._budget.spend("vertices", sum(map(len, outlines)))
            self._compounds.append(_Batch("add_compounds", items, [anchors + pivot, outlines]))
        else:
            for piece in pieces:
                self._add_copies(items, anchors + piece.center, piece.points, piece.radius)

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

    def _add_merged(self, solids: list[Solid], shift: tuple[float, float]) -> None:
        cells = [solid.cells for solid in solids if solid.cells is not None]
        items = np.repeat([solid.item for solid in solids], list(map(len, cells)))
        all_cells = np.concatenate(cells)
        firsts, sizes = _merge_cells(all_cells)
        self._budget.spend("bodies", len(firsts))
        centers = self._grid.centers(all_cells[firsts] + (sizes - 1) / 2) + shift
        if self._grid.orientation == "orthogonal":
            self._calls["add_boxes"].append((items[firsts], centers, sizes * self._grid.outline[2]))
        else:
            corners = sizes[:, None] * (UNIT_SQUARE - 0.5)
            self._calls["add_polygons"].append((items[firsts], centers, list(corners @ self._grid.steps)))


def _joined(parts: tuple[Any, ...]) -> Any:
    return list(itertools.chain(*parts)) if isinstance(parts[0], list) else np.concatenate(parts)


def _merge_cells(cells: Ints) -> tuple[Ints, Ints]:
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
