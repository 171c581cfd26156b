"""The ways to add bodies to a `World`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._arrays import Floats, Ints, as_points, as_reals, check_reals, one_each, real_array
from mini2d._narrow.shape import BOX, CIRCLE, POLYGON
from mini2d._world.base import WorldBase
from mini2d._world.options import Array, refuse
from mini2d._world.outlines import as_cores, covering_boxes, merged_cells


class Adding(WorldBase):
    """Each method takes the body options as keywords, one value for all or one each, and returns ids."""

    def add_circles(self, position: ArrayLike, radius: ArrayLike, **body: Any) -> Ints:
        """Add circles.

        Parameters
        ----------
        position : (n, 2) array_like
            The centres.
        radius : float or (n,) array_like
        **body
            One value for all or one each, for any of `static=False`, `trigger=False`, `layer=1`,
            `mask=ALL`, `arena=0`, `angle=0`, `velocity=(0, 0)`, `mass=1`, `gravity_scale=1`,
            `restitution=0`, `friction=0`, `bullet=False`, `one_way=(0, 0)` and your own columns.

        Returns
        -------
        (n,) int64
            The new ids.
        """
        return self._add(CIRCLE, as_points(position, "position"), body | {"radius": radius})

    def add_boxes(self, position: ArrayLike, half_size: ArrayLike, **body: Any) -> Ints:
        """Add boxes from `(n, 2)` centres and half sizes, and return their `(n,)` ids.

        `angle` turns a box and `radius` pads it with round corners. See `add_circles` for the options.
        """
        return self._add(BOX, as_points(position, "position"), body | {"half_size": half_size})

    def add_capsules(self, start: ArrayLike, end: ArrayLike, radius: ArrayLike, **body: Any) -> Ints:
        """Add all that lies within `radius` of the `(n, 2)` segments, and return the `(n,)` ids.

        Radius 0 is a segment. The position is the midpoint. See `add_circles` for the options.
        """
        starts, ends = as_points(start, "start"), as_points(end, "end")
        shape = ends.shape if len(starts) == 1 else starts.shape
        starts, ends = one_each(starts, "start", shape), one_each(ends, "end", shape)
        middle = 0.5 * (starts + ends)
        corners = np.stack([starts - middle, ends - middle], axis=1)
        outlines = np.stack([2 * np.arange(len(middle)), 1 + (starts != ends).any(axis=1)], axis=1)
        return self._add(POLYGON, middle, body | {"radius": radius}, (corners.reshape(-1, 2), outlines))

    def add_polygons(self, position: ArrayLike, vertices: Any, **body: Any) -> Ints:
        """Add convex polygons, and return their `(n,)` ids. See `add_circles` for the options.

        Parameters
        ----------
        position : (n, 2) array_like
            The pivots.
        vertices : (v, 2) array_like, or n of them
            Outlines, relative to the pivot, in either winding. `decompose` cuts up a concave one.
        """
        return self._add(POLYGON, as_points(position, "position"), body, as_cores(vertices))

    def add_tiles(
        self, solid: ArrayLike, tile_size: ArrayLike, origin: ArrayLike = (0, 0), **body: Any
    ) -> Ints:
        """Cover the solid cells of a grid with a few static boxes, and return their ids.

        Parameters
        ----------
        solid : (rows, columns) array_like
            Non-zero where there is a tile. Row 0 starts at the origin's y, and rows go toward +y.
        tile_size : float or (2,) array_like
        origin : (2,) array_like
            The corner of cell `[0, 0]` with the least x and y.

        Examples
        --------
        >>> from mini2d import World
        >>> world = World()
        >>> world.position[world.add_tiles([[1, 1, 1], [1, 0, 0]], 16)].tolist()
        [[24.0, 8.0], [8.0, 24.0]]
        """
        is_flags = type(solid) is np.ndarray and solid.dtype.kind in "biu"
        grid = np.asarray(solid) if is_flags else check_reals(real_array(solid, "solid"), "solid")
        if grid.ndim != 2 and grid.size:
            raise ValueError(f"solid has shape {grid.shape}; give a (rows, columns) grid")
        size, corner = as_reals(tile_size, "tile_size", (2,)), as_reals(origin, "origin", (2,))
        refuse(size <= 0, size, "tile_size", "it must be positive")
        cells = merged_cells(np.atleast_2d(grid) != 0) if grid.size else np.empty((0, 4))
        centre, half = covering_boxes(corner + cells[:, :2] * size, corner + cells[:, 2:] * size)
        _refuse_options(body, "half_size")
        options = {"static": True, **body, "half_size": half}
        return self._add(BOX, check_reals(centre, "the position of a tile"), options, count=len(centre))

    def _add(
        self,
        kind: int,
        position: Floats,
        body: dict[str, Any],
        cores: tuple[Floats, Ints] | None = None,
        count: int | None = None,
    ) -> Ints:
        _refuse_options(body, "position", "position" if kind == BOX else "half_size")
        values: dict[str, Array] = {"position": position, "_kind": np.array(kind, np.uint8)}
        if cores is not None:
            if len({len(position), len(cores[1]), 1}) == 3:
                raise ValueError(
                    f"position has {len(position):,} rows and vertices has {len(cores[1]):,} outlines; "
                    "give one for all, or one each"
                )
            values["_outline"] = cores[1]
        with self._lock:
            bodies = self._bodies
            for name, value in body.items():
                if name not in bodies.options:
                    known = ", ".join(list(bodies.options)[3:])
                    raise TypeError(f"{name!r} is not a body option; use add_column first, or one of {known}")
                values[name] = bodies.options[name].check(value, name)
            batches = [name for name, value in values.items() if value.ndim > bodies.defaults[name].ndim]
            if count is None:
                count = next((len(values[name]) for name in batches if len(values[name]) != 1), 1)
            for name, value in values.items():
                row = bodies.defaults[name].shape
                if value.shape != row and value.ndim:
                    values[name] = one_each(value, "vertices" if name == "_outline" else name, (count, *row))
            return bodies.add(count, values, None if cores is None or count == 0 else cores[0])


def _refuse_options(body: dict[str, Any], *names: str) -> None:
    for name in names:
        if name in body:
            raise TypeError(f"{name!r} is not an option for this kind of body; leave it out")
