"""Snapshots of some of a world's bodies, and putting them back on those bodies or on others."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mini2d._collision.bodies import Bodies
from mini2d._collision.columns import HIDDEN, OPTIONS, SLIDE_MEMORY, key_of_released
from mini2d._collision.edits import BOUNDS, write_words
from mini2d._collision.memory import digest_shapes, owned_pairs, place_pairs, replace_pairs
from mini2d._collision.store import Store
from mini2d._inputs.values import refuse
from mini2d._results.contacts import Contacts, events_only
from mini2d._runtime.limits import ANY_ARENA
from mini2d._runtime.names import public
from mini2d._runtime.types import Array, Bits, Flags, Floats, Ints
from mini2d._search.saving import migrated_arenas

_HIDDEN_STATE = [
    name for name in HIDDEN if name not in ("id", "alive", "kind", "shapes", "first_edge", "is_measured")
]
_LINKED = "floor", "hit_ids"  # the columns that hold ids

Edit = tuple[Ints, Ints, Bits]  # the places of the rows to drop, those to insert before, and the new words
_NO_EDIT: Edit = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.uint64)


# What a pickle holds. A link is the place of a body in `ids`, or `-2 - id` for one outside, or -1 for none.
_FORMAT = 2
_PICKLED = (
    "ids",
    "digests",  # of each body's kind and outlines
    "columns",  # by name; those in `_LINKED` hold links
    "touching",  # pairs of links,
    "layers",  # and the layers that they began with
    "pressed",  # pairs of links,
    "pieces",  # which shape of each body,
    "impulses",  # and what the solver remembers of them
    "clock",  # the last dt and the spare time, or None
)


@public()
class Snapshot:
    """What `World.snapshot` gives. It never changes, may be restored any number of times, and pickles."""

    def __init__(self, store: Store, rows: Ints) -> None:
        bodies, flat = store.bodies, rows.reshape(-1)
        chosen = _Chosen.of(store, rows, bodies.static.take(flat))
        self._ids, self._digests = bodies.id.take(rows), _digests(store, flat)
        self._columns = {
            name: store.column(name).take(flat, axis=0)
            for name in (*OPTIONS, *store.own_columns, *_HIDDEN_STATE)
        }
        touching = bodies.touching.take(chosen.touching(store), axis=0)
        self._touching, self._layers = chosen.links(touching[:, :2]), touching[:, 2:]
        places = chosen.pressed(store)
        keys = bodies.pressed.take(places).view(np.int64)
        shapes = keys[:, None] >> np.array([32, 0]) & 0xFFFFFFFF
        owners = bodies.owner.take(shapes)
        self._pressed, self._pieces = chosen.links(bodies.id.take(owners)), shapes - bodies.shapes[owners, 0]
        self._impulses = bodies.impulses.take(places, axis=0)
        for name in _LINKED:
            self._columns[name] = chosen.links(self._columns[name])
        self._clock = (bodies.last_dt, bodies.spare_time) if chosen.are_all_that_move(store) else None

    @property
    def ids(self) -> Ints:
        """The ids that it was taken of, in the shape that they were given in."""
        return np.array(self._ids)

    def __getstate__(self) -> dict[str, Any]:
        return {"format": _FORMAT} | {name: getattr(self, f"_{name}") for name in _PICKLED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _FORMAT:
            raise ValueError(
                f"this snapshot has format {state['format']}; a newer mini2d wrote it, so upgrade"
            )
        vars(self).update({f"_{name}": state[name] for name in _PICKLED})
        if state["format"] < 2:
            self._columns = {k if k in HIDDEN else key_of_released(k): v for k, v in self._columns.items()}
            self._columns = self._columns | {"arena": migrated_arenas(self._columns["arena"])}
        if "is_character" not in self._columns:
            self._columns = self._columns | _first_slide_memory(self._columns)

    def __len__(self) -> int:
        return self._ids.size

    def __repr__(self) -> str:
        return f"Snapshot({len(self):,} bodies, {len(self._touching):,} contacts)"


def _first_slide_memory(columns: dict[str, Array]) -> dict[str, Array]:
    """What a snapshot of format 1 lacks: its characters knew only their floors."""
    is_character = (columns["floor"] != -1) | (columns["clear_of"] != 0)
    memory = {"is_character": is_character}
    for name, default in SLIDE_MEMORY.items():
        layout = Bodies.layouts[name]
        memory[name] = np.full((len(is_character), *layout.row), default, layout.dtype)
    return memory


class _Chosen(NamedTuple):
    """The bodies of one call, by rising id."""

    order: Ints  # their places in the call
    rows: Ints
    ids: Ints
    is_static: Flags

    @staticmethod
    def of(store: Store, rows: Ints, is_static: Flags) -> "_Chosen":
        order = rows.argsort(axis=None, kind="stable")
        rising = rows.take(order)
        if (is_repeat := rising[1:] == rising[:-1]).any():
            repeats = np.zeros(rows.size, np.bool_)
            repeats[order[1:][is_repeat]] = True
            refuse(repeats.reshape(rows.shape), store.bodies.id.take(rows), "ids", "name each body once")
        return _Chosen(order, rising, store.bodies.id.take(rising), is_static.take(order))

    def touching(self, store: Store) -> Ints:
        return owned_pairs(store.bodies, self.ids, self.is_static, True)

    def pressed(self, store: Store) -> Ints:
        return owned_pairs(store.bodies, self.rows, self.is_static, False)

    def links(self, ids: Ints) -> Ints:
        """The place in the call of each id that is chosen, and `-2 - id` for the others."""
        if not len(self.ids):
            return -2 - ids
        at = self.ids.searchsorted(ids)
        return np.where(self.ids.take(at, mode="clip") == ids, self.order.take(at, mode="clip"), -2 - ids)

    def are_all_that_move(self, store: Store) -> bool:
        return np.count_nonzero(~store.bodies.static.take(self.rows)) == len(store.dynamic_rows)


def _digests(store: Store, rows: Ints) -> Bits:
    digests = np.empty(len(rows), np.uint64)
    digest_shapes(store.bodies, rows, digests)
    return digests


def take_snapshot(store: Store, ids: ArrayLike) -> Snapshot:
    return Snapshot(store, np.atleast_1d(store.rows_of(ids)))


def _target_rows(store: Store, saved: Snapshot, ids: ArrayLike | None) -> Ints:
    """The rows of bodies that fit the snapshot, in the shape of their ids."""
    if not isinstance(saved, Snapshot):
        raise TypeError(f"saved is a {type(saved).__name__}; give what world.snapshot returned")
    name, shape = "saved.ids" if ids is None else "ids", saved._ids.shape
    rows = np.atleast_1d(store.rows_of(saved._ids if ids is None else ids, name))
    if rows.shape[-len(shape) :] != shape and rows.shape != (len(saved),):
        raise ValueError(f"ids has shape {rows.shape}; give the snapshot's shape {shape}, or rows of that")
    if rows.size:
        is_other = _digests(store, rows.reshape(-1)).reshape(-1, len(saved)) != saved._digests
        mend = "that body's kind of shape or its vertices differ from those of the saved one"
        refuse(is_other.reshape(rows.shape), store.bodies.id.take(rows), name, mend)
    for column, values in saved._columns.items():
        if column not in store.options and column not in _HIDDEN_STATE:
            raise ValueError(f"saved has a column {column!r} that this world lacks; call add_column first")
        own = store.column(column)
        if own.dtype != values.dtype or own.shape[1:] != values.shape[1:]:
            raise ValueError(f"saved has another type of column {column!r}; give both worlds one default")
    return rows


class _Copies(NamedTuple):
    """Where a snapshot goes."""

    store: Store
    rows: Ints  # (copies, bodies)
    chosen: _Chosen
    is_clone: bool

    def follow(self, links: Ints, holders: Ints) -> Ints:
        """For each copy, the rows that the links of the bodies at the places `holders` now lead to, or -1.

        A body outside the snapshot is kept if it lives, and for a clone if it is in that clone's arena too.
        """
        rows, is_outside = self.rows.take(links, axis=1, mode="clip"), links < 0
        if is_outside.any():
            ids = -2 - links[is_outside]
            others = self.store.find(ids)
            if self.is_clone:
                arena = self.store.bodies.arena
                own, theirs = arena.take(self.rows.take(holders[is_outside], axis=1)), arena.take(others)
                may_meet = (own == theirs) | (own == ANY_ARENA) | (theirs == ANY_ARENA)
                others = np.where(may_meet & (self.chosen.links(ids) < 0), others, -1)
            rows[:, is_outside] = others
        return rows

    def pairs(self, links: Ints) -> tuple[Ints, Ints]:
        """The `(m, 2)` rows of all copies of the pairs that still hold, and which saved pair each is."""
        rows = self.follow(links, np.maximum(links, links[:, ::-1])).reshape(-1, 2)
        kept = np.flatnonzero((rows[:, 0] | rows[:, 1]) >= 0)
        return rows.take(kept, axis=0), kept % max(len(links), 1)


def _touching_edit(copies: _Copies, saved: Snapshot) -> Edit:
    """A pair that touches both now and in the snapshot stays, under the layers that it began with."""
    bodies, (rows, which) = copies.store.bodies, copies.pairs(saved._touching)
    pairs = np.concatenate([bodies.id.take(rows), saved._layers.take(which, axis=0)], axis=1)
    pairs = np.where(rows[:, :1] < rows[:, 1:], pairs, pairs[:, [1, 0, 3, 2]])
    pairs = pairs.take(np.lexsort((pairs[:, 1], pairs[:, 0])), axis=0)
    places, is_there = np.empty(len(pairs), np.int64), np.empty(len(pairs), np.bool_)
    place_pairs(bodies, pairs, places, is_there)
    owned = copies.chosen.touching(copies.store)
    is_gone = np.ones(len(owned), np.bool_)
    is_gone[owned.searchsorted(places[is_there])] = False
    return owned[is_gone], places[~is_there], pairs[~is_there].reshape(-1).view(np.uint64)


def _pressed_edit(copies: _Copies, saved: Snapshot) -> tuple[Edit, Floats]:
    """Swapping a pair's ends turns its normal round too, so its impulses hold either way."""
    bodies, (rows, which) = copies.store.bodies, copies.pairs(saved._pressed)
    spans = bodies.shapes.take(rows, axis=0)
    shapes = spans[..., 0] + (pieces := saved._pieces.take(which, axis=0))
    shapes.sort(axis=1)
    keys = (shapes[:, 0] << 32 | shapes[:, 1]).view(np.uint64)
    kept = np.flatnonzero((pieces < spans[..., 1]).all(axis=1))  # in another world, an outsider may differ
    kept = kept.take(keys.take(kept).argsort())
    keys = keys.take(kept)
    places = bodies.pressed[: bodies.pressed_count].searchsorted(keys)
    return (copies.chosen.pressed(copies.store), places, keys), saved._impulses.take(which.take(kept), axis=0)


def _write(store: Store, name: str, rows: Ints, values: Array) -> None:
    if name == "rotation":  # after `angle`, whose cosine another machine may have rounded otherwise
        words: Any = store.bodies.rotation.reshape(-1).view(np.uint64)
        write_words(store.bodies, words, rows, values.reshape(-1).view(np.uint64), BOUNDS)
    else:
        store.put(name, rows, values)


def _write_columns(store: Store, rows: Ints, columns: dict[str, Array]) -> None:
    """All or, if Ctrl-C comes between two, none."""
    before = {name: store.column(name).take(rows, axis=0) for name in columns}
    changed = [name for name, values in columns.items() if values.tobytes() != before[name].tobytes()]
    changed += ["rotation"] * ("angle" in changed)
    try:
        for name in changed:
            _write(store, name, rows, np.array(columns[name]))
    except BaseException:
        for name in changed:
            _write(store, name, rows, before[name])
        raise


def restore_snapshot(store: Store, saved: Snapshot, ids: ArrayLike | None) -> Contacts:
    """Everything is checked and worked out before the first write."""
    bodies, rows = store.bodies, _target_rows(store, saved, ids)
    if not rows.size:
        return events_only(np.empty((0, 4), np.int64), np.empty((0, 4), np.int64))
    columns, count = dict(saved._columns), rows.size // len(saved)
    if count > 1:
        sources = np.arange(rows.size) % len(saved)
        columns = {name: values.take(sources, axis=0) for name, values in columns.items()}
    copies = _Copies(
        store, rows.reshape(count, -1), _Chosen.of(store, rows, columns["static"]), ids is not None
    )
    if copies.is_clone:
        del columns["arena"]
    for name in _LINKED:
        if ((links := saved._columns[name]) != -1).any():
            holders = np.indices(links.shape)[0]
            others = copies.follow(links, holders).reshape(columns[name].shape)
            columns[name] = np.where(others >= 0, bodies.id.take(others), -1)

    touching, (pressed, impulses) = _touching_edit(copies, saved), _pressed_edit(copies, saved)
    events = events_only(touching[2].view(np.int64).reshape(-1, 4), bodies.touching.take(touching[0], axis=0))
    if (room := bodies.touching_count + len(touching[1])) > len(bodies.touching):
        bodies.resize(room + room // 4, "touching", keep=bodies.touching_count)
    if (room := bodies.pressed_count + len(impulses)) > min(len(bodies.pressed), len(bodies.impulses)):
        bodies.resize(room + room // 4, "pressed", "impulses", keep=bodies.pressed_count)
    clock = saved._clock if saved._clock and copies.chosen.are_all_that_move(store) else None
    replace_pairs(bodies, _NO_EDIT, _NO_EDIT, impulses[:0])  # or Ctrl-C could find it compiling, halfway

    bodies.may_have_characters = True
    _write_columns(store, rows.reshape(-1), columns)
    if clock:
        bodies.last_dt, bodies.spare_time = clock
    replace_pairs(bodies, touching, pressed, impulses)
    return events
