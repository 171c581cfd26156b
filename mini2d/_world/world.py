"""`World`: checks arguments, takes the lock and calls down."""

import math
import os
import threading
import weakref
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from mini2d._character.controller import pass_time
from mini2d._collision.candidates import overlapping_bodies
from mini2d._collision.columns import user_option
from mini2d._collision.contacts import collide
from mini2d._collision.edits import measure_bounds
from mini2d._collision.store import Cores, Store
from mini2d._dynamics.step import Stepper, as_substeps
from mini2d._geometry.outlines import as_cores
from mini2d._geometry.shapes import BOX, CIRCLE, POLYGON
from mini2d._inputs.arrays import as_cell_size, as_count, as_flags, as_layers, as_points, as_real, as_xy
from mini2d._migration import public
from mini2d._results.contacts import Contacts
from mini2d._results.hits import Hits
from mini2d._results.html import ROWS, summary
from mini2d._results.motion import Advance, Slide
from mini2d._results.queries import Nearest, Outlines, RayHits, Sweep
from mini2d._runtime.cache import prepare_first_frame
from mini2d._runtime.files import AnyPath, replacing
from mini2d._runtime.limits import ALL, MAX_PAIRS
from mini2d._runtime.types import Array, Flags, Floats, Ints
from mini2d._world import queries
from mini2d._world.arguments import SingleQuery, as_dt
from mini2d._world.column import BuiltIn, Column, column_of, write_whole
from mini2d._world.edits import add_bodies, add_tiles, apply_push, capsule_cores, compound_cores
from mini2d._world.joints import Joints
from mini2d._world.queries import outlines_of
from mini2d._world.saving import from_arrays, read_arrays, to_arrays
from mini2d._world.sliding import Slider
from mini2d._world.snapshots import Snapshot, restore_snapshot, take_snapshot

Loaded = TypeVar("Loaded", bound="World")

_OWN_ATTRIBUTES = frozenset(["_lock", "_gravity", "_pull", "_store", "_single", "_slider", "_last_stepper"])

_worlds: "weakref.WeakSet[World]" = weakref.WeakSet()


def _renew_locks() -> None:
    """A thread that held a lock at the fork does not exist in the child, and would never release it."""
    for world in _worlds:
        world._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


@public()
class World:
    """Bodies with exact shapes, held as columns and named by ids that are never reused.

    Parameters
    ----------
    gravity : (2,) array_like
        The acceleration of dynamic bodies in `step`.
    cell_size : float, optional
        A hint for the broadphase. It changes speed only.
    sleep : bool
        Whether bodies that have come to rest may sleep, and so cost a step almost nothing.

    Examples
    --------
    >>> world = World()
    >>> floor = world.add_boxes((0, -1), (10, 1), static=True)
    >>> balls = world.add_circles([(0, 0.25), (3, 5)], 0.5)
    >>> contacts = world.collide()
    >>> contacts.began.tolist(), contacts.depths.tolist()
    ([[0, 1]], [0.25])
    >>> world.position[balls] += (0, 1)
    >>> world.collide().ended.tolist()
    [[0, 1]]
    """

    position = BuiltIn()
    radius = BuiltIn()
    half_size = BuiltIn()
    angle = BuiltIn()
    static = BuiltIn()
    trigger = BuiltIn()
    layer = BuiltIn()
    mask = BuiltIn()
    arena = BuiltIn()
    velocity = BuiltIn()
    mass = BuiltIn()
    gravity_scale = BuiltIn()
    restitution = BuiltIn()
    friction = BuiltIn()
    bullet = BuiltIn()
    one_way = BuiltIn()
    rotates = BuiltIn()
    angular_velocity = BuiltIn()
    inertia = BuiltIn()
    damping = BuiltIn()
    angular_damping = BuiltIn()
    rolling_resistance = BuiltIn()
    surface_speed = BuiltIn()
    center_of_mass = BuiltIn()
    awake = BuiltIn()

    def __init__(
        self, gravity: ArrayLike = (0, 0), cell_size: float | None = None, *, sleep: bool = True
    ) -> None:
        # Every method holds the lock while it uses `_store`, which `remove` and `restore` may replace.
        self._lock = threading.RLock()
        self.gravity = gravity
        self._store = Store(as_cell_size(cell_size) or None)
        self._last_stepper: Stepper | None = None
        self._single = SingleQuery()
        self._slider = Slider()
        self.sleep = sleep
        _worlds.add(self)

    @property
    def _stepper(self) -> Stepper:
        if self._last_stepper is None or self._last_stepper.store is not self._store:
            self._last_stepper = Stepper(self._store)
        return self._last_stepper

    @property
    def gravity(self) -> Floats:
        """`(2,)` acceleration of dynamic bodies. Assign a whole new pair to change it."""
        return self._gravity

    @gravity.setter
    def gravity(self, value: ArrayLike) -> None:
        gravity = as_xy(value, "gravity").copy()
        if gravity.shape != (2,):
            raise ValueError(f"gravity has shape {gravity.shape}; give one x, y pair")
        gravity.flags.writeable = False
        self._gravity, self._pull = gravity, (float(gravity[0]), float(gravity[1]))

    @property
    def sleep(self) -> bool:
        """Whether bodies at rest may sleep. Setting it to False wakes them all."""
        with self._lock:
            return self._store.bodies.may_sleep

    @sleep.setter
    def sleep(self, value: bool) -> None:
        may_sleep = as_flags(value, "sleep")
        if may_sleep.ndim:
            raise ValueError(f"sleep has shape {may_sleep.shape}; give one True or False for the whole world")
        with self._lock:
            store = self._store
            if not may_sleep:
                store["is_written"][store["asleep"]] = True
            store.bodies.may_sleep = bool(may_sleep)

    @property
    def joints(self) -> Joints:
        """The world's joints: add, remove, write and read them there."""
        return Joints(self)

    @property
    def ids(self) -> Ints:
        """`(n,)` ids of the living bodies, rising."""
        with self._lock:
            return self._store.living_ids.copy()

    def __len__(self) -> int:
        with self._lock:
            return self._store.bodies.population

    def has(self, ids: ArrayLike) -> Flags:
        """Whether each id names a living body, in the shape of `ids`."""
        with self._lock:
            return self._store.find(ids) >= 0

    def on_layer(self, layers: int) -> Ints:
        """The ids, rising, of the bodies whose layer has any of these bits."""
        layer_bits = as_layers(layers, "layers")
        if layer_bits.ndim:
            raise ValueError(f"layers has shape {layer_bits.shape}; join them into one integer with |")
        with self._lock:
            store = self._store
            return store["id"][store["alive"] & (store["layer"] & layer_bits != 0)]

    def bounds(self, ids: ArrayLike) -> Floats:
        """The xmin, ymin, xmax, ymax around each body, in the shape of `ids` plus an axis of 4."""
        with self._lock:
            rows = self._store.rows_of(ids)
            boxes = np.empty((*rows.shape, 4))
            measure_bounds(self._store.bodies, rows.ravel(), boxes.reshape(-1, 4))
            return boxes

    def outlines(self, ids: ArrayLike | None = None) -> Outlines:
        """The shapes of some bodies, or of all, where they now lie. They come in the order of `ids`."""
        with self._lock:
            store = self._store
            rows = store.living_rows if ids is None else store.rows_of(ids).reshape(-1)
            return outlines_of(store.bodies, rows)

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
            `restitution=0`, `friction=0`, `bullet=False`, `one_way=(0, 0)`, `rotates=False`,
            `angular_velocity=0`, `inertia`, `damping=0`, `angular_damping=0`, `rolling_resistance=0`,
            `surface_speed=0` and your own columns. `density` may take the place of `mass`.

        Returns
        -------
        (n,) int64
            The new ids.
        """
        with self._lock:
            return add_bodies(self._store, CIRCLE, as_points(position, "position"), body | {"radius": radius})

    def add_boxes(self, position: ArrayLike, half_size: ArrayLike, **body: Any) -> Ints:
        """Add boxes from `(n, 2)` centres and half sizes, and return their `(n,)` ids.

        Two numbers are always a half width and a half height. For squares, give sizes in shape `(n, 1)`.
        `angle` turns a box and `radius` pads it with round corners. See `add_circles` for the options.
        """
        centers = as_points(position, "position")
        with self._lock:
            return add_bodies(self._store, BOX, centers, body | {"half_size": half_size})

    def add_capsules(self, start: ArrayLike, end: ArrayLike, radius: ArrayLike, **body: Any) -> Ints:
        """Add all that lies within `radius` of the `(n, 2)` segments, and return the `(n,)` ids.

        Radius 0 is a segment. The position is the midpoint. See `add_circles` for the options.
        """
        middle, cores = capsule_cores(start, end)
        with self._lock:
            return add_bodies(self._store, POLYGON, middle, body | {"radius": radius}, cores)

    def add_polygons(self, position: ArrayLike, vertices: Any, **body: Any) -> Ints:
        """Add convex polygons, and return their `(n,)` ids. See `add_circles` for the options.

        Parameters
        ----------
        position : (n, 2) array_like
            The pivots.
        vertices : (v, 2) array_like, or n of them
            Outlines, relative to the pivot, in either winding. For a concave one, see `add_compounds`.
        """
        pivots, cores = as_points(position, "position"), Cores(*as_cores(vertices))
        with self._lock:
            return add_bodies(self._store, POLYGON, pivots, body, cores)

    def add_compounds(self, position: ArrayLike, pieces: Any, **body: Any) -> Ints:
        """Add bodies that are each made of several convex shapes, and return their `(n,)` ids.

        A compound moves as one, every result names it once, and the seams between its pieces catch nothing.
        See `add_circles` for the options.

        Parameters
        ----------
        position : (n, 2) array_like
            The pivots.
        pieces : list of (v, 2) array_like
            Convex outlines, relative to the pivot, as `decompose` gives. All the new bodies share them.
        """
        pivots, cores = as_points(position, "position"), compound_cores(pieces)
        with self._lock:
            return add_bodies(self._store, POLYGON, pivots, body, cores)

    def add_tiles(
        self, solid: ArrayLike, tile_size: ArrayLike, origin: ArrayLike = (0, 0), **body: Any
    ) -> Ints:
        """Cover the solid cells of a grid with a few static boxes, and return their ids.

        With `static=False`, each cell becomes a body of its own, row by row.

        Parameters
        ----------
        solid : (rows, columns) array_like
            Non-zero where there is a tile. Row 0 starts at the origin's y, and rows go toward +y.
        tile_size : float or (2,) array_like
        origin : (2,) array_like
            The corner of cell `[0, 0]` with the least x and y.
        """
        with self._lock:
            return add_tiles(self._store, solid, tile_size, origin, body)

    def remove(self, ids: ArrayLike) -> None:
        """Remove living bodies, and their joints. Their contacts end in the next report.

        An id may be named more than once.
        """
        with self._lock:
            store = self._store
            store.remove(store.rows_of(ids).ravel())
            if store.is_sparse:
                self._store, self._last_stepper = store.successor(), None

    def add_column(self, name: str, default: ArrayLike = 0.0) -> None:
        """Give every body, now and later, a value of your own: `world[name]`, and a keyword of `add_*`.

        The column holds bool, int64 or float64, as `default` does, which may be a row of numbers.
        """
        option = user_option(name, default)
        with self._lock:
            if name in self._store.keys or name == "density":
                raise ValueError(f"name is {name!r}, which is a column or an option already; choose another")
            self._store.add_column(name, option)

    def __getitem__(self, name: str) -> Column:
        if not isinstance(name, str):
            raise TypeError(f"name is {name!r}; give a column's name, as in world['position'][ids]")
        keys = self._store.keys
        if name not in keys:
            names = ", ".join(keys)
            raise KeyError(f"there is no column {name!r}; call add_column first, or use one of {names}")
        return column_of(keys[name], self)

    def __setitem__(self, name: str, value: ArrayLike) -> None:
        write_whole(self[name]._key, self, value)

    __iter__: Any = None  # or Python would try world[0], world[1], ...

    def apply_impulse(self, ids: ArrayLike, impulse: ArrayLike, point: ArrayLike | None = None) -> None:
        """Change the momentum of bodies at once. An id that is named several times gets the sum.

        Static bodies and those of infinite mass are not moved, and only bodies that rotate gain spin.

        Parameters
        ----------
        ids : (n,) array_like
        impulse : (2,) or (n, 2) array_like
        point : (2,) or (n, 2) array_like, optional
            Where in the world it acts; by default, on the centre of mass.
        """
        with self._lock:
            apply_push(self._store, ids, "impulse", impulse, point)

    def apply_force(self, ids: ArrayLike, force: ArrayLike, point: ArrayLike | None = None) -> None:
        """Push bodies throughout the next step, and that step only. See `apply_impulse`."""
        with self._lock:
            apply_push(self._store, ids, "force", force, point)

    def apply_torque(self, ids: ArrayLike, torque: ArrayLike) -> None:
        """Turn bodies that rotate, from +x toward +y, throughout the next step. See `apply_impulse`."""
        with self._lock:
            apply_push(self._store, ids, "torque", torque, None)

    def candidates(self, *, max_pairs: int = MAX_PAIRS) -> Ints:
        """`(m, 2)` sorted ids, `a < b`, of the bodies that may meet and whose bounding boxes overlap."""
        with self._lock:
            return overlapping_bodies(self._store, as_count(max_pairs, "max_pairs"))

    def collide(self, *, max_pairs: int = MAX_PAIRS) -> Contacts:
        """Find every pair of bodies that touch, and which pairs began and ended. Nothing moves.

        `max_pairs` limits the candidates. Past 16 for each dynamic shape, each counts as 16 against the
        default or a larger limit, since a contact takes that much more memory than a pair.
        """
        prepare_first_frame()
        with self._lock:
            return collide(self._store, as_count(max_pairs, "max_pairs"))

    def query(
        self,
        boxes: ArrayLike,
        *,
        mask: ArrayLike = ALL,
        arena: ArrayLike = 0,
        ignore: ArrayLike | None = None,
        max_pairs: int = MAX_PAIRS,
    ) -> Hits:
        """The bodies, triggers included, whose shapes touch each box. Each query's ids rise.

        Parameters
        ----------
        boxes : (..., 4) or (..., 2) array_like
            Rows of xmin, ymin, xmax, ymax, or points. The other arguments broadcast to their leading axes.
        mask : int or array_like
            Only bodies with one of these layer bits are found.
        arena : int or array_like
        ignore : int or array_like, optional
            Ids to leave out; -1 for none. They may have been removed. For several a query, give one more
            axis than the queries have.
        """
        with self._lock:
            return queries.query(self._store, self._single, boxes, (mask, arena, ignore, True), max_pairs)

    def within(
        self,
        points: ArrayLike,
        radius: ArrayLike,
        *,
        mask: ArrayLike = ALL,
        arena: ArrayLike = 0,
        ignore: ArrayLike | None = None,
        max_pairs: int = MAX_PAIRS,
        direction: ArrayLike | None = None,
        half_angle: ArrayLike = math.pi,
    ) -> Hits:
        """The bodies whose shapes come within `radius` of `(..., 2)` points. Leading axes broadcast.

        Distances and vectors lead to the nearest point of a shape, and are 0 inside it. See `query`.

        Parameters
        ----------
        direction : (..., 2) array_like, optional
            Of any length but 0. Only shapes that touch the sector about it are found. Their nearest points
            may lie outside it.
        half_angle : float or array_like
            From the direction to either side of the sector, in radians up to pi.
        """
        with self._lock:
            filters = mask, arena, ignore, True
            return queries.within(
                self._store, self._single, points, radius, direction, half_angle, filters, max_pairs
            )

    def overlap(
        self,
        position: ArrayLike,
        vertices: Any,
        radius: ArrayLike = 0,
        angle: ArrayLike = 0,
        *,
        mask: ArrayLike = ALL,
        arena: ArrayLike = 0,
        ignore: ArrayLike | None = None,
        max_pairs: int = MAX_PAIRS,
    ) -> Hits:
        """The bodies, triggers included, that would touch a shape which is not in the world.

        Parameters
        ----------
        position : (..., 2) array_like
            Its leading axes broadcast with those of `vertices`, `radius` and `angle`.
        vertices : (..., v, 2) array_like, or a list of outlines
            Convex outlines, relative to the position. One vertex makes a circle, and two a capsule.
        radius, angle : float or array_like
            As for a body.
        mask, arena, ignore
            As for `query`.
        """
        with self._lock:
            filters = mask, arena, ignore, True
            return queries.overlap(
                self._store, self._single, position, vertices, radius, angle, filters, max_pairs
            )

    def nearest(
        self,
        points: ArrayLike,
        k: int = 1,
        max_distance: ArrayLike = math.inf,
        *,
        mask: ArrayLike = ALL,
        arena: ArrayLike = 0,
        ignore: ArrayLike | None = None,
        max_pairs: int = MAX_PAIRS,
    ) -> Nearest:
        """The `k` bodies whose shapes are nearest to each of `(..., 2)` points. See `within` and `query`."""
        with self._lock:
            filters = mask, arena, ignore, True
            return queries.nearest(self._store, self._single, points, k, max_distance, filters, max_pairs)

    def raycast(
        self,
        origins: ArrayLike,
        directions: ArrayLike,
        max_distance: ArrayLike = math.inf,
        radius: ArrayLike = 0,
        *,
        mask: ArrayLike = ALL,
        arena: ArrayLike = 0,
        ignore: ArrayLike | None = None,
        triggers: bool = False,
    ) -> RayHits:
        """The first body that each ray touches. One that starts in touch hits at 0, with a zero normal.

        Parameters
        ----------
        origins, directions : (..., 2) array_like
            Their leading axes broadcast, and the other arguments broadcast to those. Directions may have
            any length; a zero one tests the origin alone.
        max_distance : float or array_like
        radius : float or array_like
            Makes the ray a moving circle. Distances are those that its centre travels, and points lie on
            the surface that it hits.
        mask, arena, ignore
            As for `query`.
        triggers : bool
            Whether triggers stop rays.

        Examples
        --------
        >>> world = World()
        >>> me, other = world.add_circles([(0, 0), (5, 0)], 1)
        >>> world.raycast((0, 0), [(1, 0), (0, 1)], ignore=me).distances.tolist()
        [4.0, inf]
        """
        with self._lock:
            filters = mask, arena, ignore, triggers
            return queries.raycast(
                self._store, self._single, origins, directions, max_distance, radius, filters
            )

    def raycast_all(
        self,
        origins: ArrayLike,
        directions: ArrayLike,
        max_distance: ArrayLike = math.inf,
        radius: ArrayLike = 0,
        *,
        stop: ArrayLike = 0,
        max_hits: int | None = None,
        mask: ArrayLike = ALL,
        arena: ArrayLike = 0,
        ignore: ArrayLike | None = None,
        triggers: bool = False,
        max_pairs: int = MAX_PAIRS,
    ) -> Hits:
        """Every body that each ray touches, nearest first. See `raycast`.

        Rays with several leading axes are flattened. Distances run along the ray, and vectors lead from
        its origin to the points that it hits.

        Parameters
        ----------
        stop : int or array_like
            Layer bits. The first body with any of them is the ray's last hit. `mask` must let it be seen.
        max_hits : int, optional
            The most hits of one ray.
        """
        with self._lock:
            rays, filters = (origins, directions, max_distance, radius), (mask, arena, ignore, triggers)
            return queries.raycast_all(self._store, self._single, rays, stop, max_hits, filters, max_pairs)

    def line_of_sight(
        self,
        starts: ArrayLike,
        ends: ArrayLike,
        *,
        mask: ArrayLike = ALL,
        arena: ArrayLike = 0,
        ignore: ArrayLike | None = None,
        triggers: bool = False,
    ) -> Flags:
        """Whether nothing lies between each start and its end, whose leading axes broadcast. See `raycast`.

        A surface that is only left at the start, or only reached at the end, does not block. So either may
        be the point that a ray hit. A body that holds one of them inside does block: `ignore` it.
        """
        with self._lock:
            return queries.line_of_sight(
                self._store, self._single, starts, ends, (mask, arena, ignore, triggers)
            )

    def shape_cast(
        self,
        position: ArrayLike,
        vertices: Any,
        displacement: ArrayLike,
        radius: ArrayLike = 0,
        angle: ArrayLike = 0,
        *,
        mask: ArrayLike = ALL,
        arena: ArrayLike = 0,
        ignore: ArrayLike | None = None,
        triggers: bool = False,
    ) -> Sweep:
        """What would first block a shape that is not in the world. See `overlap` and `sweep`."""
        with self._lock:
            filters = mask, arena, ignore, triggers
            return queries.shape_cast(self._store, position, vertices, displacement, radius, angle, filters)

    def sweep(
        self,
        ids: ArrayLike,
        displacement: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        arena: ArrayLike | None = None,
        ignore: ArrayLike | None = None,
        triggers: bool = False,
    ) -> Sweep:
        """What each body would hit first if it moved by `displacement` while all others stood still.

        Nothing moves. A body that starts in touch is blocked only if it heads further in, one that slides
        past a corner is not blocked, and a one-way body blocks only on its solid side.

        Parameters
        ----------
        ids : array_like
        displacement : (..., 2) array_like
            Its leading axes broadcast with those of `ids`.
        mask, arena, ignore
            As for `query`. By default a body hits what it would collide with.
        triggers : bool
            Whether triggers block.
        """
        with self._lock:
            return queries.sweep(self._store, ids, displacement, (mask, arena, ignore, triggers))

    def step(self, dt: float, substeps: int | None = None, *, max_pairs: int = MAX_PAIRS) -> Contacts:
        """Move the dynamic bodies through the time `dt`, under gravity, forces, contacts and joints.

        Parameters
        ----------
        dt : float
            Keep it the same from step to step, as `advance` does. With 0, nothing moves.
        substeps : int, optional
            How many parts the solver cuts the step into, from 1 to 256. More make contacts stiffer and
            cost more. By default each island of touching bodies takes as many as it needs, from 4 up.
        max_pairs
            As for `collide`.

        Returns
        -------
        Contacts
            The pairs that touch at the end of the step, and at depth 0 those that met during it and have
            parted again: bounces, bullets' hits and the triggers that were crossed.

        Examples
        --------
        >>> world = World()
        >>> wall = world.add_boxes((6, 0), (1, 5), static=True)
        >>> ball = world.add_circles((0, 0), 1, velocity=(8, 0), restitution=1)
        >>> world.step(1).began.tolist(), world.velocity[ball].tolist()
        ([[0, 1]], [[-8.0, 0.0]])
        """
        dt, max_pairs = as_dt(dt, True), as_count(max_pairs, "max_pairs")
        parts = 0 if substeps is None else as_substeps(substeps)
        prepare_first_frame()
        with self._lock:
            if not dt:
                return collide(self._store, max_pairs)
            contacts = self._stepper.step(self._pull, dt, max_pairs, parts)
            pass_time(self._store, dt)
            return contacts

    def advance(
        self,
        elapsed: float,
        dt: float = 1 / 60,
        max_steps: int = 8,
        *,
        substeps: int | None = None,
        max_pairs: int = MAX_PAIRS,
    ) -> Advance:
        """Take as many steps of `dt` as fit in `elapsed` and the time that earlier calls left over.

        Whole steps beyond `max_steps` are dropped, so a slow frame slows the game and does not stall it.
        `substeps` and `max_pairs` are as for `step`.
        """
        elapsed, dt = as_real(elapsed, "elapsed", 0.0), as_dt(dt, False)
        max_steps, max_pairs = as_count(max_steps, "max_steps", 1), as_count(max_pairs, "max_pairs")
        parts = 0 if substeps is None else as_substeps(substeps)
        prepare_first_frame()
        with self._lock:
            result = self._stepper.advance(self._pull, elapsed, dt, max_steps, max_pairs, parts)
            pass_time(self._store, dt * len(result.steps))
            return result

    def move_and_slide(
        self,
        ids: ArrayLike,
        displacement: ArrayLike,
        up: ArrayLike = (0, 1),
        *,
        max_slope: float = math.pi / 4,
        snap: float = 0.0,
        step_height: float = 0.0,
        push: bool = False,
        constant_speed: bool = False,
    ) -> Slide:
        """Move characters as far as solids let them, sliding along what they meet. It changes no velocity.

        Each first rides the floor that it stood on, if that has moved, has turned or is a conveyor belt, and
        leaves any solid that it is in. They move in the order of `ids`. Give them `mass=inf` if `step` is to
        leave them alone.

        Parameters
        ----------
        ids : (q,) array_like
            Dynamic bodies, each once.
        displacement : (2,) or (q, 2) array_like
        up : (2,) or (q, 2) array_like
            Tells floors from walls and ceilings. Give `(0, -1)` if y points down, and `(0, 0)` for a view
            from above, where all is wall.
        max_slope : float
            The steepest floor, in radians. A character does not slip down a floor or walk up a wall.
        snap : float
            A character that was on a floor, and is not moving up, steps down to one within this distance.
        step_height : float
            A character on a floor walks up any step whose top is no higher than this above its feet.
        push : bool
            Whether characters push the dynamic bodies that they walk into, if those have a finite mass that
            is no greater than their own. Pushed bodies slide, push each other and take along what lies on
            them. Those that rotate also turn. A body with joints gains speed instead, and the next step
            moves it as far as they allow.
        constant_speed : bool
            Whether a character covers the same distance along a sloping floor as it would on a level one.

        Returns
        -------
        Slide
            What each character met, the floor that it stands on, the triggers on its way, and whether it
            is crushed.
        """
        options = up, max_slope, snap, step_height, push, constant_speed
        prepare_first_frame()
        with self._lock:
            return self._slider.slide(self._store, ids, displacement, options)

    def snapshot(self, ids: ArrayLike | None = None) -> Snapshot:
        """Copy the whole world, or all that some bodies' future depends on, for `restore`.

        That is their columns, your own included, their joints and contacts, and the solver's memory.

        Parameters
        ----------
        ids : (n,) array_like, optional
            Living bodies, each once: usually all those of one arena. Shared walls need not be among them.

        Returns
        -------
        Snapshot
            It has `ids` and a length, never changes, and pickles.
        """
        with self._lock:
            return take_snapshot(self._store, self._gravity, ids)

    def restore(self, saved: Snapshot, ids: ArrayLike | None = None) -> Contacts:
        """Put bodies back as `snapshot` found them, so that the same calls repeat their run bit for bit.

        A snapshot of the whole world also brings back removed bodies, and drops later ones. The ids of those
        are not used again. Joints come back, and later ones go, with either kind.

        Parameters
        ----------
        saved : Snapshot
            If it was taken of some bodies, those must not have been removed, unless `ids` is given.
        ids : (n,) or (k, n) array_like, optional
            Other bodies to make into one clone, or `k`. They must have the same kinds of shape and the same
            vertices, and they keep their `arena` and the ids of their joints.

        Returns
        -------
        Contacts
            Events only: the pairs that the jump itself `began` and `ended`. With these, every begin still
            gets exactly one end.

        Examples
        --------
        >>> world = World()
        >>> balls = world.add_circles([(0, 0), (1, 0), (5, 0), (9, 0)], 1, arena=[0, 0, 1, 1])
        >>> world.collide().began.tolist()
        [[0, 1]]
        >>> world.restore(world.snapshot(balls[:2]), balls[2:]).began.tolist()
        [[2, 3]]
        >>> world.position[balls, 0].tolist(), world.arena[balls].tolist()
        ([0.0, 1.0, 0.0, 1.0], [0, 0, 1, 1])
        """
        with self._lock:
            events, rolled_back = restore_snapshot(self._store, saved, ids)
            if rolled_back is not None:
                self._store, self.gravity = rolled_back
            return events

    def save(self, path: AnyPath) -> None:
        """Write the world to an `.npz` file at exactly `path`. If that fails, an old file stays whole."""
        arrays = self._to_arrays()
        with replacing(path) as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]

    @classmethod
    def load(cls: type[Loaded], path: AnyPath) -> Loaded:
        """Read a world that `save` wrote. It goes on bit for bit like the original.

        Raises
        ------
        ValueError
            If the file is damaged, is not a saved world, or is of a newer format.
        """
        world, name = cls.__new__(cls), os.fspath(path)
        try:
            world._from_arrays(read_arrays(name))
        except ValueError as error:
            raise ValueError(f"cannot load {name!r} as a world: {error}") from None
        return world

    def __getstate__(self) -> dict[str, Any]:
        added = {name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES}
        return {"arrays": self._to_arrays(), "attributes": added}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._from_arrays(state["arrays"])
        vars(self).update(state["attributes"])

    def _to_arrays(self) -> dict[str, Array]:
        with self._lock:
            return to_arrays(self._store, self.gravity)

    def _from_arrays(self, arrays: dict[str, Array]) -> None:
        store, gravity = from_arrays(arrays)
        World.__init__(self, gravity)
        self._store = store

    def __repr__(self) -> str:
        with self._lock:
            static = len(self) - len(self._store.dynamic_rows)
            return f"{type(self).__name__}({len(self):,} bodies, {static:,} static)"

    def _repr_html_(self) -> str:
        with self._lock:
            ids, own_names = self.ids[:ROWS], self._store.own_names[:ROWS]
            names = ["position", "velocity", "static", "trigger", "layer", *own_names]
            touching = self._store.bodies.touching_count
            facts = {"triggers": int(self.trigger[:].sum()), "touching": touching, "gravity": self.gravity}
            return summary(self, {"id": ids} | {name: self[name][ids] for name in names}, facts=facts)
