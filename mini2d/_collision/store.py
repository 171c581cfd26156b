"""`Store`: the owner of a world's `Bodies`. It finds the room for each change, and builds the tables.

Each change takes effect in one kernel or one statement, so that Ctrl-C leaves the store sound.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mini2d._collision import edits
from mini2d._collision.bodies import Bodies, CachedContacts, Queries
from mini2d._collision.columns import (
    BODY_STATE,
    DERIVED,
    HIDDEN,
    OPTIONS,
    OWN,
    ColumnTable,
    Option,
    rotations,
)
from mini2d._collision.edits import BOUNDS, FILTERS, NOTHING, SLEEP
from mini2d._collision.joint_table import JointTable
from mini2d._collision.proxies import BUILD_DYNAMIC, BUILD_STATIC, list_shapes, refresh, regroup, relist
from mini2d._geometry.outlines import spanned
from mini2d._geometry.shapes import BOX
from mini2d._inputs.arrays import PLAIN_IDS, refuse
from mini2d._runtime.limits import ALL, MAX_BODIES
from mini2d._runtime.threads import ProcessLock
from mini2d._runtime.types import Array, Bits, Flags, Floats, Ints, Rows
from mini2d._spatial.entries import PADDING, PROXY, Entries, new_entries
from mini2d._spatial.table import (
    EMPTY_TABLE,
    ProxySet,
    Space,
    build_table,
    new_proxy_set,
    wants_tree,
    with_packed_boxes,
)

_BY_MOVER = "mover_rows", "places", "movers"
_BY_ENTRY = "boxes", "refs", "layers", "masks", "arenas"
_ALL_LAYERS: Any = np.uint64(ALL)
_NO_LAYERS: Any = np.uint64(0)
_MOST_KNOWN_ROWS = 4096

_DEFAULTS = {key: option.default for key, option in OPTIONS.items()} | HIDDEN

# What a write to each column outdates.
EFFECTS = {
    **dict.fromkeys(OPTIONS, SLEEP),
    **dict.fromkeys(["position", "radius", "half_size", "rotation"], BOUNDS),
    **dict.fromkeys(["layer", "mask", "arena"], FILTERS),
}

# The columns of dynamic bodies that a step writes, beside `BODY_STATE`.
_STEPPED = "position", "velocity", "angle", "angular_velocity", "time_since_slide", "platform_push"

# What a world carries from one step to the next, beside its bodies, contacts and joints.
CLOCK = "last_dt", "spare_time", "last_gravity_x", "last_gravity_y"


class Cores(NamedTuple):
    """Convex outlines for new polygons."""

    vertices: Floats
    outlines: Ints  # the first vertex and the count of each shape, for all bodies or for each
    is_internal_edge: Flags | bool = False
    shapes_each: int = 1


def _words(array: Array) -> Bits:
    return array.ravel().view(np.uint64)


def _grown(count: int, needed: int) -> int:
    return max(needed, count * 3 // 2 + 16)


def _new_list(capacity: int, is_static: bool) -> Entries:
    return new_entries(capacity, "layers", "masks", "arenas", *(["slabs"] if is_static else []))


def _new_proxies(is_static: bool) -> ProxySet:
    proxies = new_proxy_set(pending=_new_list(0, is_static))
    proxies.layer_bits = 0
    return proxies


class _KnownRows(dict[int, int]):
    """The row of each id that has been asked for alone, as games do in every frame. -1 if it is not alive."""

    def __init__(self, bodies: Bodies) -> None:
        self._bodies = bodies

    def __missing__(self, body: int) -> int:
        row = edits.find_row(self._bodies, body) if 0 <= body < self._bodies.next_id else -1
        if len(self) > _MOST_KNOWN_ROWS:
            self.clear()
        if row >= 0:
            self[body] = row
        return row


class Store(ColumnTable):
    """`store["velocity"]` is a column, removed bodies included. `compacted` makes a store without them.

    Every stored column is an attribute of `bodies`, by its key. A user's own is one that kernels do not see.
    """

    holds_joints = False

    def __init__(self, cell_size: float | None) -> None:
        self.cell_size = cell_size
        self.options = OPTIONS | DERIVED
        self.keys = {name: name for name in self.options}  # by the name that users give
        self.defaults = _DEFAULTS.copy()  # of every stored column, by key
        self.space = Space(static=_new_proxies(True), dynamic=_new_proxies(False))
        self.bodies = Bodies(
            space=self.space,
            solids=Queries(),
            swept=_new_list(0, False),
            most_corners=1,
            most_shapes=1,
            is_tidy=True,
            may_sleep=True,
        )
        self.bodies.resize(1, "dynamic_rows", *_BY_MOVER)
        self.joints = JointTable(self.bodies)
        self.few_keys = np.empty(2048, np.uint64)  # for jobs too small to be worth the collector
        self.known_rows = _KnownRows(self.bodies)
        self._capacity = self._shape_capacity = 0
        self._tree_lock = ProcessLock()

    def __getitem__(self, key: str) -> Array:
        return getattr(self.bodies, key)[: self.bodies.count]

    @property
    def living_rows(self) -> Ints:
        bodies = self.bodies
        if bodies.population == bodies.count:
            return np.arange(bodies.count, dtype=np.int64)
        return self["alive"].nonzero()[0].astype(np.int64, copy=False)

    @property
    def dynamic_rows(self) -> Rows:
        regroup(self.bodies)
        return self.bodies.dynamic_rows[: self.bodies.dynamic_count]

    @property
    def living_ids(self) -> Ints:
        """It may be a view."""
        bodies = self.bodies
        return bodies.id[: bodies.count] if bodies.population == bodies.count else self["id"][self["alive"]]

    def rows_of(self, ids: Any, name: str = "ids") -> Ints:
        if type(ids) in PLAIN_IDS and (row := self.known_rows[ids]) >= 0:
            return np.array(row, np.int64)
        return ColumnTable.rows_of(self, ids, name)

    def add_column(self, name: str, option: Option) -> None:
        """A stored world may have a column by a name that has since been built in. The name stays its own."""
        key = OWN + name
        setattr(self.bodies, key, np.full((self._capacity, *option.default.shape), option.default))
        self.options[key], self.defaults[key], self.keys[name] = option, option.default, key

    @property
    def own_keys(self) -> list[str]:
        return [key for key in self.defaults if key.startswith(OWN)]

    @property
    def own_names(self) -> list[str]:
        return [key.removeprefix(OWN) for key in self.own_keys]

    def reserve(self, count: int, shapes: int, vertices: int) -> None:
        """Make room for so many bodies, shapes and vertices in all, with defaults in the spare rows."""
        bodies = self.bodies
        if shapes > MAX_BODIES:
            raise ValueError(f"that would make {shapes:,} bodies; a world holds at most {MAX_BODIES:,}")
        if count > self._capacity:
            capacity = _grown(bodies.count, count)
            bodies.is_tidy = False
            bodies.resize(capacity, *_DEFAULTS, "size", keep=bodies.count)
            bodies.resize(capacity + 1, "dynamic_rows", keep=bodies.dynamic_count)
            bodies.resize(capacity + 1, *_BY_MOVER, keep=bodies.is_padded * len(bodies.places))
            for key in self.own_keys:
                setattr(bodies, key, np.resize(getattr(bodies, key), (capacity, *self[key].shape[1:])))
            self._capacity = capacity
        if shapes > self._shape_capacity:
            capacity = _grown(bodies.shape_count, shapes)
            bodies.resize(capacity, "owner", "outline", keep=bodies.shape_count)
            static = self.space.static.pending
            static.resize(capacity + PADDING, *_BY_ENTRY, "slabs", keep=static.size)
            for entries in (self.space.dynamic.pending, bodies.swept):
                entries.resize(capacity + PADDING, *_BY_ENTRY, keep=entries.size)
            self._shape_capacity = capacity
        if vertices > len(bodies.is_internal_edge):
            capacity = _grown(bodies.vertex_count, vertices)
            bodies.resize(capacity, "vertices", "is_internal_edge", keep=bodies.vertex_count)
        if not bodies.is_tidy:
            for key, default in self.defaults.items():
                getattr(bodies, key)[bodies.count :] = default
            bodies.is_tidy = True

    def add(
        self,
        kind: int,
        count: int,
        values: dict[str, Array],
        cores: Cores | None = None,
        density: Floats | None = None,
    ) -> Ints:
        """Append bodies, from checked values for all or for each. A `density` gives them their masses."""
        bodies, ids = self.bodies, np.empty(count, np.int64)
        shapes_each, vertices = (cores.shapes_each, len(cores.vertices)) if cores and count else (1, 0)
        start, first_shape, first_vertex = bodies.count, bodies.shape_count, bodies.vertex_count
        stop = start + count
        shape_stop = first_shape + count * shapes_each
        vertex_stop = first_vertex + vertices
        self.reserve(stop, shape_stop, vertex_stop)
        bodies.is_tidy = False
        for key, value in values.items():
            getattr(bodies, key)[start:stop] = value
        if "angle" in values:
            bodies.rotation[start:stop] = rotations(values["angle"])
        if cores and count:
            bodies.vertices[first_vertex:vertex_stop] = cores.vertices
            bodies.is_internal_edge[first_vertex:vertex_stop] = cores.is_internal_edge
            outlines = bodies.outline[first_shape:shape_stop].reshape(count, shapes_each, 2)
            outlines[:] = cores.outlines.reshape(-1, shapes_each, 2) + np.array([first_vertex, 0])
        if density is not None:
            areas = np.empty(count)
            edits.measure_new_areas(bodies, kind, shapes_each, areas)
            is_flat = areas == 0
            refuse(is_flat & ~bodies.static[start:stop], areas, "the area", "give a mass in place of density")
            with np.errstate(over="ignore"):
                masses = np.where(is_flat, 1.0, density) * np.where(is_flat, 1.0, areas)
            bodies.mass[start:stop] = OPTIONS["mass"].check(masses, "density times area")
        edits.append(bodies, kind, shapes_each, vertices, ids)
        return ids

    def remove(self, rows: Ints) -> None:
        self.known_rows.clear()
        edits.remove_rows(self.bodies, rows)

    def read(self, key: str, rows: Ints) -> Array:
        bodies = self.bodies
        if key == "awake":
            return ~bodies.static.take(rows) & (bodies.is_written.take(rows) | ~bodies.asleep.take(rows))
        if key in ("inertia", "center_of_mass"):
            centers, inertias = np.empty((len(rows), 2)), np.empty(len(rows))
            edits.measure_mass(bodies, rows, centers, inertias)
            return inertias if key == "inertia" else centers
        return getattr(bodies, key).take(rows, axis=0)

    def write(self, key: str, rows: Ints, values: Array) -> None:
        if key == "half_size":
            shapeless = (self.bodies.kind.take(rows) != BOX) & values.any(axis=1)
            refuse(shapeless, values, key, "only boxes have a half size, so write radius instead")
        elif key == "arena":
            self.joints.check_arenas(rows, values)
        self.put(key, rows, values)

    def put(self, key: str, rows: Ints, values: Array) -> None:
        """`write` for values that are known to suit their bodies, to any stored column."""
        bodies, column = self.bodies, getattr(self.bodies, key)
        if key in ("radius", "half_size"):
            bodies.is_measured[rows] = False
        if key == "static":
            edits.write_static(bodies, rows, np.array(values))
        elif key == "angle":
            edits.write_angles(bodies, rows, _words(values), _words(rotations(values)))
        elif column.itemsize == 8:
            edits.write_words(bodies, _words(column), rows, _words(values), EFFECTS.get(key, NOTHING))
        else:
            if key in OPTIONS:
                bodies.is_written[rows] = True
            column[rows] = values

    def prepare(self, queries: int, mask: int = ALL, is_static_only: bool = False) -> None:
        """Ready the proxies for about so many searches, whose masks have no bits but those of `mask`."""
        bits: Any = _ALL_LAYERS if mask == ALL else np.uint64(mask)
        if due := refresh(self.bodies, queries, bits, _NO_LAYERS if is_static_only else bits):
            if due & BUILD_STATIC:
                self._build(is_static=True)
            if due & BUILD_DYNAMIC:
                self._build(is_static=False)
            self.build_wanted_trees()

    def _build(self, is_static: bool) -> None:
        proxies = self.space.static if is_static else self.space.dynamic
        if proxies.has_table or proxies.has_tombstones:
            relist(self.bodies, is_static)
        table = build_table(
            proxies.pending, self.cell_size or 0.0, merges=is_static or proxies.wants_merged_grid
        )
        proxies.is_outdated = True  # until the set is whole again
        proxies.table, proxies.tree = with_packed_boxes(table) if is_static else table, EMPTY_TABLE
        proxies.tombstones, proxies.has_tombstones = np.zeros(self.bodies.shape_count, np.bool_), False
        if is_static:  # a fresh list touches no memory
            proxies.pending = _new_list(self._shape_capacity, is_static)
        proxies.pending.size = proxies.scan_cost = proxies.wasted_work = 0
        proxies.has_table, proxies.is_outdated = True, False

    def build_wanted_trees(self) -> None:
        """Give a tree to each set whose cells have served walks badly. Other threads may be walking."""
        for proxies in (self.space.static, self.space.dynamic):
            if proxies.wasted_work and proxies.has_table and not proxies.is_outdated:
                with self._tree_lock():
                    if wants_tree(proxies):
                        is_static = proxies is self.space.static
                        listed = _new_list(self.bodies.shape_count, is_static)
                        list_shapes(self.bodies, is_static, True, listed)
                        proxies.tree = build_table(listed, has_cells=False, merges=True)
                        proxies.wasted_work = 0

    @property
    def is_sparse(self) -> bool:
        return 3 * self.bodies.population + 256 < 2 * self.bodies.count

    def adopt(self, count: int, shapes: int, vertices: int) -> None:
        """Bring to life the bodies that were put straight into the arrays of a new store."""
        bodies = self.bodies
        bodies.count = bodies.population = count
        bodies.shape_count, bodies.vertex_count = shapes, vertices
        sizes = bodies.shapes[:count, 1]
        bodies.alive[:count], bodies.shapes[:count, 0] = True, np.cumsum(sizes) - sizes
        bodies.owner[:shapes] = np.repeat(np.arange(count), sizes)
        bodies.most_corners = bodies.outline[:shapes, 1].max(initial=1)
        bodies.most_shapes = sizes.max(initial=1)
        bodies.is_regrouped, bodies.is_measured[:count] = True, False
        bodies.may_have_characters = True
        for proxies in (self.space.static, self.space.dynamic):
            proxies.is_outdated, proxies.layer_bits = True, ALL

    def compacted(self) -> "Store":
        """A store of the living bodies alone, and of the vertices that they use."""
        old, living = self.bodies, self.living_rows
        edits.mark_bereft(old)  # while their contacts are still known

        # Pack the vertices. Shapes that shared an outline go on sharing it.
        shapes = spanned(*old.shapes.take(living, axis=0).T)
        outlines = old.outline.take(shapes, axis=0)
        polygons = outlines[:, 1].nonzero()[0]
        firsts, one_user, users = np.unique(outlines[polygons, 0], return_index=True, return_inverse=True)
        corners = outlines[polygons[one_user], 1]
        outlines[polygons, 0], vertices = (np.cumsum(corners) - corners)[users], spanned(firsts, corners)

        # Copy the columns and the shapes.
        packed = Store(self.cell_size)
        for name in self.own_names:
            packed.add_column(name, self.options[OWN + name])
        spare = self.is_sparse * (len(living) // 2 + 400)  # a world that churns will need it again
        packed.reserve(len(living) + spare, min(len(shapes) + spare, MAX_BODIES), len(vertices))
        new = packed.bodies
        for key in self.defaults:
            getattr(old, key).take(living, axis=0, out=getattr(new, key)[: len(living)], mode="clip")
        new.outline[: len(shapes)] = outlines
        new.vertices[: len(vertices)] = old.vertices[vertices]
        new.is_internal_edge[: len(vertices)] = old.is_internal_edge[vertices]
        packed.adopt(len(living), len(shapes), len(vertices))

        for name in ("next_id", "may_sleep", *CLOCK):
            setattr(new, name, getattr(old, name))
        packed.set_touching(self.touching)
        new_rows = np.cumsum(self["alive"], dtype=np.int64) - 1
        packed.joints.adopt(self.joints.records, old.next_joint_id, new_rows)

        # Renumber the cached contacts, and drop those of removed bodies.
        numbers = np.full(old.shape_count, -1)
        numbers[shapes] = np.arange(len(shapes))
        pairs = numbers[shapes_in(self.cached)]
        is_kept = (pairs[:, 0] >= 0) & (pairs[:, 1] >= 0)
        packed.set_cached(self.cached.compress(is_kept), pairs.compress(is_kept, axis=0))
        return packed

    def successor(self) -> "Store":
        """`compacted`, which takes over the static table if no static body changes its row."""
        packed, static = self.compacted(), self.space.static
        first_dead = int(self["alive"].argmin())
        if static.has_table and not (static.is_outdated or self["static"][first_dead:].any()):
            proxies, kept = packed.space.static, self.bodies.shapes[first_dead, 0]
            size = int((static.pending.refs[: static.pending.size] & PROXY < kept).sum())
            for name in (*_BY_ENTRY, "slabs"):
                getattr(proxies.pending, name)[:size] = getattr(static.pending, name)[:size]
            for name in ("has_slanted", "common_layers", "common_masks"):
                setattr(proxies.pending, name, getattr(static.pending, name))
            proxies.pending.size, proxies.table, proxies.tree = size, static.table, static.tree
            proxies.tombstones, proxies.has_tombstones = static.tombstones, static.has_tombstones
            proxies.layer_bits, proxies.is_outdated = static.layer_bits, False
        return packed

    def checkpoint(self) -> Callable[[], None]:
        """A function that undoes the steps which follow. It copies only what steps write."""
        bodies, rows = self.bodies, self.dynamic_rows.astype(np.int64)
        moving = {name: getattr(bodies, name).take(rows, axis=0) for name in (*_STEPPED, *BODY_STATE)}
        flags = {name: self[name].copy() for name in ("asleep", "is_written")}  # of static bodies too
        clock = {name: getattr(bodies, name) for name in CLOCK}
        touching = self.touching.copy()
        cached = bodies.cached.take(np.arange(bodies.cached_count))  # `copy` would go field by field
        joints = bodies.joints.take(self.joints.living_rows)

        def undo() -> None:
            for name, values in moving.items():
                getattr(bodies, name)[rows] = values
            for name, values in flags.items():
                self[name][:] = values
            for name, value in clock.items():
                setattr(bodies, name, value)
            self.set_touching(touching)
            bodies.cached, bodies.cached_count = cached, len(cached)
            self.joints.adopt(joints, bodies.next_joint_id)
            bodies.revision += 1
            self.space.dynamic.is_outdated = True

        return undo

    @property
    def touching(self) -> Ints:
        return self.bodies.touching[: self.bodies.touching_count]

    def set_touching(self, touching: Ints) -> None:
        self.bodies.resize(0, "relayered")  # which tells `new_report` to make room in both
        self.bodies.touching, self.bodies.touching_count = touching.copy(), len(touching)

    @property
    def cached(self) -> CachedContacts:
        return self.bodies.cached[: self.bodies.cached_count]

    def set_cached(self, contacts: CachedContacts, shapes: Ints) -> None:
        """Take over an array of contacts, which are between these sorted pairs of shapes."""
        contacts["key"] = keys_of(shapes)
        self.bodies.cached, self.bodies.cached_count = contacts, len(contacts)


def shapes_in(contacts: CachedContacts) -> Ints:
    """The `(m, 2)` shapes that the keys of cached contacts name."""
    keys = contacts["key"].astype(np.int64)
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1)


def keys_of(shapes: Ints) -> Bits:
    return (shapes[:, 0] << 32 | shapes[:, 1]).astype(np.uint64)
