"""`Snapshot`: a copy of a whole world, or of some bodies, and putting it back.

A world is copied as a compact store, which takes the place of the present one. Some bodies are copied with
the contacts and joints among them, and those between a dynamic one and an outsider. They are put back on
themselves or on clones, by writes to the present store.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mini2d._collision import restoring
from mini2d._collision.bodies import CACHED_CONTACT, JOINT, MOUSE, NO_BODY, NO_FEATURES, Bodies
from mini2d._collision.columns import BODY_STATE, CHARACTER_STATE, OPTIONS, OWN
from mini2d._collision.joint_table import are_apart
from mini2d._collision.restoring import Edit
from mini2d._collision.store import CLOCK, Store, keys_of, shapes_in
from mini2d._inputs.arrays import refuse
from mini2d._migration import public, take_array, upgraded_snapshot
from mini2d._results.contacts import Contacts, events_only
from mini2d._runtime.structs import ample
from mini2d._runtime.types import NO_BITS, Array, Bits, Flags, Floats, Ints, Records
from mini2d._world.saving import VERSION, check_version, fields_of, from_arrays, take_records, to_arrays

_BUILT_IN = *OPTIONS, *BODY_STATE, *CHARACTER_STATE
_NO_PAIRS = np.empty((0, 4), np.int64)
_NO_EDIT = Edit(NO_BITS, 0, np.empty(0, np.int64), np.empty(0, np.int64), NO_BITS)


class SavedWorld(NamedTuple):
    store: Store  # compact, and never changed
    gravity: Floats


class SavedBodies(NamedTuple):
    """Pickles hold these fields by name. Bodies are named by the ids that they had."""

    ids: Ints
    digests: Bits  # of each body's kind and outlines
    columns: dict[str, Array]  # by key
    touching: Ints  # a pair table
    contacts: Records
    contact_ends: Ints  # their pairs of bodies,
    pieces: Ints  # and which shape of each
    joints: Records  # a mouse joint has its body at both ends
    surroundings: Bits | None  # see `_Group.surroundings`; None if nothing in the world slept
    clock: dict[str, float] | None  # if they were all that moved


@public()
class Snapshot:
    """What `World.snapshot` gives. It never changes, may be restored any number of times, and pickles."""

    def __init__(self, saved: SavedWorld | SavedBodies) -> None:
        self._saved = saved

    @property
    def ids(self) -> Ints:
        """The ids that it was taken of, in the shape that they were given in."""
        saved = self._saved
        return np.array(saved.store["id"] if isinstance(saved, SavedWorld) else saved.ids)

    def __getstate__(self) -> dict[str, Any]:
        saved = self._saved
        if isinstance(saved, SavedWorld):
            return {"format": VERSION, "world": to_arrays(*saved)}
        records = {"contacts": fields_of(saved.contacts), "joints": fields_of(saved.joints)}
        return {"format": VERSION} | saved._asdict() | records

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version(state["format"], "this snapshot's")
        if "world" in state:
            self._saved = SavedWorld(*from_arrays(state["world"]))
            return
        state = upgraded_snapshot(state)
        columns = dict(state["columns"])
        for key in _BUILT_IN:  # one that is missing would keep its present values
            dtype, row = Bodies.layouts[key]
            columns[key] = take_array(columns, key, dtype, (state["ids"].size, *row))
        state = state | {
            "columns": columns,
            "contacts": take_records(state["contacts"], CACHED_CONTACT, len(state["contact_ends"])),
            "joints": take_records(state["joints"], JOINT, len(state["joints"]["id"])),
        }
        self._saved = SavedBodies(*(state[name] for name in SavedBodies._fields))

    def __len__(self) -> int:
        return self.ids.size

    def __repr__(self) -> str:
        saved = self._saved
        touching = saved.store.touching if isinstance(saved, SavedWorld) else saved.touching
        return f"Snapshot({len(self):,} bodies, {len(touching):,} contacts)"


def take_snapshot(store: Store, gravity: Floats, ids: ArrayLike | None) -> Snapshot:
    if ids is None:
        return Snapshot(SavedWorld(store.compacted(), gravity))
    return Snapshot(_save_bodies(store, np.atleast_1d(store.rows_of(ids))))


def restore_snapshot(
    store: Store, snapshot: Snapshot, ids: ArrayLike | None
) -> tuple[Contacts, SavedWorld | None]:
    """The events of the jump and, after a rollback, the store and the gravity that the world goes on with."""
    if not isinstance(snapshot, Snapshot):
        raise TypeError(f"saved is a {type(snapshot).__name__}; give what world.snapshot returned")
    saved = snapshot._saved
    if isinstance(saved, SavedWorld):
        old = saved.store.compacted()
        if ids is None:
            return _roll_back(store, old), SavedWorld(old, saved.gravity)
        saved = _save_bodies(old, old.living_rows)
    rows = _target_rows(store, saved, ids)
    if not rows.size:
        return events_only(_NO_PAIRS, _NO_PAIRS), None
    return _Restoration(store, saved, rows, is_clone=ids is not None).apply(), None


def _roll_back(present: Store, old: Store) -> Contacts:
    """Make `old` fit to take the place of `present`, and return the events of that jump."""
    # The ids that have been used stay so, and the columns added since stay too.
    old.cell_size = present.cell_size
    old.bodies.next_id = max(old.bodies.next_id, present.bodies.next_id)
    old.bodies.next_joint_id = max(old.bodies.next_joint_id, present.bodies.next_joint_id)
    for key in present.own_keys:
        if key not in old.options:
            old.add_column(key.removeprefix(OWN), present.options[key])
            rows = present.find(old["id"])
            old[key][rows >= 0] = present[key][rows[rows >= 0]]

    # A pair that touches in both goes on, under the layers that it began with in the present.
    now, then = present.touching, old.touching
    places, is_shared = restoring.locate_pairs(present.bodies, then)
    then[is_shared] = now[places[is_shared]]
    return events_only(then[~is_shared], np.delete(now, places[is_shared], axis=0))


class _Group:
    """The bodies of one call, in the rising order that kernels need."""

    def __init__(self, store: Store, rows: Ints, is_static: Flags) -> None:
        self.store = store
        self.order = rows.argsort(axis=None, kind="stable")  # their places in the call
        self.rows, self.is_static = rows.take(self.order), is_static.take(self.order)
        if (is_repeat := self.rows[1:] == self.rows[:-1]).any():
            repeats = np.zeros(rows.shape, np.bool_)
            repeats.flat[self.order[1:][is_repeat]] = True
            refuse(repeats, store["id"].take(rows), "ids", "name each body once")

    def touching(self) -> Ints:
        bodies = self.store.bodies
        return restoring.owned_pairs(bodies, bodies.id.take(self.rows), self.is_static, True)

    def cached(self) -> Ints:
        return restoring.owned_pairs(self.store.bodies, self.rows, self.is_static, False)

    def joints(self) -> Ints:
        return restoring.owned_joints(self.store.bodies, self.rows, self.is_static)

    def is_all_that_moves(self) -> bool:
        return np.count_nonzero(~self.store.bodies.static.take(self.rows)) == len(self.store.dynamic_rows)

    def surroundings(self, arenas: Ints, clock: dict[str, float]) -> Bits:
        """For each dynamic body, a digest of all else that its sleep depends on. `clock` is about to be set.

        A body that is put back among the same surroundings may go on sleeping.
        """
        bodies, digests = self.store.bodies, np.zeros(len(arenas), np.uint64)
        x, y = (clock.get(name, getattr(bodies, name)) for name in ("last_gravity_x", "last_gravity_y"))
        dynamic = self.order[~self.is_static]
        dynamic = dynamic.take(arenas.take(dynamic).argsort())
        digests[dynamic] = restoring.digest_surroundings(bodies, self.rows, arenas.take(dynamic), (x, y))
        return digests


def _save_bodies(store: Store, rows: Ints) -> SavedBodies:
    bodies, flat = store.bodies, rows.reshape(-1)
    columns = {key: getattr(bodies, key).take(flat, axis=0) for key in (*_BUILT_IN, *store.own_keys)}
    group = _Group(store, rows, columns["static"])
    contacts, joints = bodies.cached.take(group.cached()), bodies.joints.take(group.joints())
    shapes = shapes_in(contacts)
    owners = bodies.owner.take(shapes)
    joints["a"] = bodies.id.take(np.where(joints["kind"] == MOUSE, joints["b"], joints["a"]))
    joints["b"] = bodies.id.take(joints["b"])
    return SavedBodies(
        ids=bodies.id.take(rows),
        digests=restoring.digest_shapes(bodies, flat),
        columns=columns,
        touching=bodies.touching.take(group.touching(), axis=0),
        contacts=contacts,
        contact_ends=bodies.id.take(owners),
        pieces=shapes - bodies.shapes[owners, 0],
        joints=joints,
        surroundings=group.surroundings(columns["arena"], {}) if store["asleep"].any() else None,
        clock={name: getattr(bodies, name) for name in CLOCK} if group.is_all_that_moves() else None,
    )


def _target_rows(store: Store, saved: SavedBodies, ids: ArrayLike | None) -> Ints:
    """The rows of bodies that fit the saved ones, in the shape of their ids."""
    name, shape = "saved.ids" if ids is None else "ids", saved.ids.shape
    rows = np.atleast_1d(store.rows_of(saved.ids if ids is None else ids, name))
    if rows.shape[-len(shape) :] != shape and rows.shape != (saved.ids.size,):
        raise ValueError(f"ids has shape {rows.shape}; give the snapshot's shape {shape}, or rows of that")
    if rows.size:
        digests = restoring.digest_shapes(store.bodies, rows.reshape(-1))
        is_other = digests.reshape(-1, saved.ids.size) != saved.digests
        mend = "that body's kind of shape or its vertices differ from those of the saved one"
        refuse(is_other.reshape(rows.shape), store.bodies.id.take(rows), name, mend)
    for key in saved.columns.keys() - _BUILT_IN:
        column, values = key.removeprefix(OWN), saved.columns[key]
        if key not in store.options:
            raise ValueError(f"saved has a column {column!r} that this world lacks; call add_column first")
        if store[key].dtype != values.dtype or store[key].shape[1:] != values.shape[1:]:
            raise ValueError(f"saved has another type of column {column!r}; give both worlds one default")
    return rows


def _edit(table: Array, gone: Ints, places: Ints, new: Array) -> Edit:
    words, new_words = table.reshape(-1).view(np.uint64), new.reshape(-1).view(np.uint64)
    return Edit(words, table.itemsize * math.prod(table.shape[1:]) // 8, gone, places, new_words)


def _matching_ids(joints: Records, present: Records) -> Ints:
    """For each joint, the id of a present one of its kind between its bodies, or -1. Each serves once."""
    ids = np.full(len(joints), -1)
    if len(present):
        wanted, known = (each["a"] + 1 << 32 | each["b"] << 3 | each["kind"] for each in (joints, present))
        order, known_order = wanted.argsort(kind="stable"), known.argsort(kind="stable")
        wanted, known = wanted[order], known[known_order]
        at = known.searchsorted(wanted) + np.arange(len(wanted)) - wanted.searchsorted(wanted)
        has_match = (at < len(known)) & (known.take(at, mode="clip") == wanted)
        ids[order[has_match]] = present["id"][known_order[at[has_match]]]
    return ids


class _Restoration:
    """Puts saved bodies on one or more copies of them. It works everything out before its first write."""

    def __init__(self, store: Store, saved: SavedBodies, rows: Ints, is_clone: bool) -> None:
        self.store, self.saved, self.is_clone = store, saved, is_clone
        self.rows = rows.reshape(-1, saved.ids.size)  # a row for each copy
        self.columns = dict(saved.columns)
        if len(self.rows) > 1:
            sources = np.arange(rows.size) % saved.ids.size
            self.columns = {key: values.take(sources, axis=0) for key, values in self.columns.items()}
        if is_clone:
            self.columns["arena"] = store.bodies.arena.take(rows.reshape(-1))
        self.group = _Group(store, rows, self.columns["static"])
        self.has_lost = np.zeros(self.rows.shape, np.bool_)  # a contact or a joint

    def apply(self) -> Contacts:
        bodies, saved, columns, rows = self.store.bodies, self.saved, self.columns, self.rows.reshape(-1)
        if columns["is_character"].any() or bodies.is_character.take(rows).any():
            self._rename_ids("floor")
            self._rename_ids("hit_ids")
            bodies.may_have_characters = True
        else:  # both sides hold the defaults
            for key in CHARACTER_STATE:
                del columns[key]
        clock = saved.clock if saved.clock and self.group.is_all_that_moves() else {}
        joint_ends = np.stack([saved.joints["a"], saved.joints["b"]], axis=1)
        of_touching, of_contacts, of_joints = self._follow_pairs(
            saved.touching[:, :2], saved.contact_ends, joint_ends
        )
        touching, events = self._touching_edit(*of_touching)
        cached = self._cached_edit(*of_contacts)
        joints, must_relink = self._joint_edit(*of_joints)
        has_sleepers = columns["asleep"].any() or self.store["asleep"].any()
        woken = self._disturbed(clock) if has_sleepers else rows[:0]
        restoring.edit_tables(bodies, _NO_EDIT, _NO_EDIT, _NO_EDIT, False)  # load it before Ctrl-C can harm

        if columns["asleep"].any() or bodies.asleep.take(rows).any():
            bodies.revision += 1  # the step's kept pairs take it that sleepers stay as they are
        _write_columns(self.store, rows, columns)
        bodies.is_written[woken] |= ~bodies.static[woken]
        for name, value in clock.items():
            setattr(bodies, name, value)
        restoring.edit_tables(bodies, touching, cached, joints, must_relink)
        return events

    def _places_of(self, ids: Ints) -> Ints:
        """The place of each id among the saved ones, or -1 for an outsider."""
        saved = self.saved.ids.reshape(-1)
        order = saved.argsort()
        places = order.take(saved.take(order).searchsorted(ids), mode="clip")
        return np.where(saved.take(places) == ids, places, -1)

    def _follow(self, ids: Ints, places: Ints, holders: Ints) -> Ints:
        """For each copy, the rows that saved ids now stand for, or -1. They have these `_places_of`.

        An outsider stands for itself if it lives, is not written over, and can meet the body at the place
        that `holders` gives.
        """
        rows, is_outside = self.rows.take(places, axis=1), places < 0
        if is_outside.any():
            others, taken = self.store.find(ids[is_outside]), self.group.rows
            arenas = self.columns["arena"].reshape(self.rows.shape).take(holders[is_outside], axis=1)
            is_lost = are_apart(arenas, self.store.bodies.arena.take(others))
            is_lost |= taken.take(taken.searchsorted(others), mode="clip") == others
            rows[:, is_outside] = np.where(is_lost, -1, others)
        return rows

    def _rename_ids(self, key: str) -> None:
        """Make a column of ids name the bodies that those now stand for."""
        if ((ids := self.saved.columns[key]) != -1).any():
            rows = self._follow(ids, self._places_of(ids), np.indices(ids.shape)[0])
            renamed = np.where(rows >= 0, self.store["id"].take(rows), -1)
            self.columns[key] = renamed.reshape(self.columns[key].shape)

    def _follow_pairs(self, *tables: Ints) -> Iterator[tuple[Ints, Ints]]:
        """For each table of saved pairs, the rows of those that hold in each copy, and which they are."""
        ids = np.concatenate(tables)
        places = self._places_of(ids)
        holders = np.maximum(places, places[:, ::-1])
        rows = self._follow(ids, places, holders)
        is_kept = (rows[..., 0] | rows[..., 1]) >= 0
        copy, which = (~is_kept).nonzero()
        self.has_lost[copy, holders[which, 0]] = True
        start = 0
        for table in tables:
            copy, which = is_kept[:, start : start + len(table)].nonzero()
            yield rows[copy, start + which], which
            start += len(table)

    def _touching_edit(self, rows: Ints, which: Ints) -> tuple[Edit, Contacts]:
        """The edit and its events. A pair that touches now and then keeps the layers that it began with."""
        bodies, pairs = self.store.bodies, self.saved.touching.take(which, axis=0)
        pairs[:, :2] = bodies.id.take(rows)
        pairs = np.where(rows[:, :1] < rows[:, 1:], pairs, pairs[:, [1, 0, 3, 2]])
        pairs = pairs.take(np.lexsort((pairs[:, 1], pairs[:, 0])), axis=0)
        places, is_there = restoring.locate_pairs(bodies, pairs)
        owned = self.group.touching()
        is_gone = np.ones(len(owned), np.bool_)
        is_gone[owned.searchsorted(places[is_there])] = False
        gone, began = owned[is_gone], pairs[~is_there]
        if (room := bodies.touching_count + len(began)) > len(bodies.touching):
            bodies.resize(ample(room), "touching", keep=bodies.touching_count)
        events = events_only(began, bodies.touching[gone])
        return _edit(bodies.touching, gone, places[~is_there], began), events

    def _cached_edit(self, rows: Ints, which: Ints) -> Edit:
        bodies, contacts = self.store.bodies, self.saved.contacts.take(which)
        spans, pieces = bodies.shapes.take(rows, axis=0), self.saved.pieces.take(which, axis=0)
        shapes = spans[..., 0] + pieces

        # A contact leads from the lower shape to the higher. Its tangent turns with its normal.
        if (is_swapped := shapes[:, 0] > shapes[:, 1]).any():
            shapes.sort(axis=1)
            for name in ("nx", "ny", "rolling_torque"):
                contacts[name][is_swapped] *= -1
            contacts["features"][is_swapped] = NO_FEATURES
        contacts["key"] = keys_of(shapes)

        # In another world, an outsider may have fewer shapes.
        fitting = np.flatnonzero((pieces < spans[..., 1]).all(axis=1))
        contacts = contacts.take(fitting.take(contacts["key"].take(fitting).argsort()))
        if (room := bodies.cached_count + len(contacts)) > len(bodies.cached):
            bodies.resize(ample(room), "cached", keep=bodies.cached_count)
        places = self.store.cached["key"].searchsorted(contacts["key"])
        return _edit(bodies.cached, self.group.cached(), places, contacts)

    def _joint_edit(self, rows: Ints, which: Ints) -> tuple[Edit, bool]:
        """The edit, and whether the graph of joints changes."""
        table, bodies = self.store.joints, self.store.bodies
        if not (len(which) or bodies.joint_count):
            return _NO_EDIT, False
        gone = self.group.joints()
        present, joints = bodies.joints.take(gone), self.saved.joints.take(which)
        joints["a"], joints["b"] = np.where(joints["kind"] == MOUSE, NO_BODY, rows[:, 0]), rows[:, 1]

        # A clone keeps the ids of its own joints. Otherwise a joint gets its old id, unless that is taken.
        if self.is_clone:
            ids = _matching_ids(joints, present)
        elif not np.array_equal(ids := joints["id"].copy(), present["id"]):
            ids[(table.find(ids) >= 0) & ~np.isin(ids, present["id"])] = -1
        is_new = ids < 0
        ids[is_new] = max(bodies.next_joint_id, ids.max(initial=-1) + 1) + np.arange(np.count_nonzero(is_new))
        joints["id"] = ids
        joints = joints.take(ids.argsort())

        table.reserve(bodies.joint_count + len(joints))
        is_same = all(joints[key].tobytes() == present[key].tobytes() for key in ("id", "a", "b", "collide"))
        places = table.records["id"].searchsorted(joints["id"])
        return _edit(bodies.joints, gone, places, joints), not is_same

    def _disturbed(self, clock: dict[str, float]) -> Ints:
        """The rows of the sleepers to wake: those among new surroundings, and others in their arenas."""
        store, columns, rows = self.store, self.columns, self.rows.reshape(-1)
        arenas, is_static = columns["arena"], columns["static"]
        is_moved = ~is_static
        if self.saved.surroundings is not None:
            now = self.group.surroundings(arenas, clock)
            is_moved = (now.reshape(self.rows.shape) != self.saved.surroundings).reshape(-1)
        is_moved |= self.has_lost.reshape(-1) | (store["arena"].take(rows) != arenas)
        if is_static.any():  # a static body disturbs only if it changes
            for key in OPTIONS:
                differs = store[key].take(rows, axis=0) != columns[key]
                is_moved |= is_static & differs.reshape(len(rows), -1).any(axis=1)
        if not is_moved.any():
            return rows[:0]
        left_and_entered = np.concatenate([store["arena"].take(rows[is_moved]), arenas[is_moved]])
        others = restoring.find_supports(store.bodies, self.group.rows, np.sort(left_and_entered))
        return np.concatenate([rows[is_moved & columns["asleep"]], others[store["asleep"].take(others)]])


def _write_columns(store: Store, rows: Ints, columns: dict[str, Array]) -> None:
    """All or, if Ctrl-C comes between two, none."""
    before = {key: getattr(store.bodies, key).take(rows, axis=0) for key in columns}
    changed = [key for key, values in columns.items() if values.tobytes() != before[key].tobytes()]
    changed += ["rotation"] * ("angle" in changed)  # whose cosine another machine may have rounded otherwise
    changed += ["is_written"]  # which the other writes set
    try:
        for key in changed:
            store.put(key, rows, np.array(columns[key]))
    except BaseException:
        for key in changed:
            store.put(key, rows, before[key])
        raise
