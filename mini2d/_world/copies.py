"""Copies of some of a world's bodies, and putting them back on those bodies or on others.

A copy names bodies by links: the place of a body among those copied, or `-2 - id` for an outsider, or -1 for
none. It has the contacts and joints among its bodies, and those between a dynamic one and an outsider.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mini2d._collision.bodies import MOUSE, NO_BODY, NO_FEATURES, CachedContacts, JointRecords
from mini2d._collision.columns import BODY_STATE, CHARACTER_STATE, OPTIONS, OWN
from mini2d._collision.joint_table import are_apart
from mini2d._collision.restoring import (
    Edit,
    digest_shapes,
    digest_surroundings,
    edit_tables,
    find_supports,
    find_touching,
    owned_joints,
    owned_pairs,
)
from mini2d._collision.store import CLOCK, Store, keys_of, shapes_in
from mini2d._inputs.arrays import refuse
from mini2d._results.contacts import Contacts, events_only
from mini2d._runtime.structs import ample
from mini2d._runtime.types import Array, Bits, Flags, Ints

_BUILT_IN = *OPTIONS, *BODY_STATE, *CHARACTER_STATE
_LINKED = "floor", "hit_ids"  # the columns that hold ids
_NO_PAIRS = np.empty((0, 4), np.int64)
_NO_EDIT = Edit(
    np.empty(0, np.uint64), 0, np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.uint64)
)


class SavedBodies(NamedTuple):
    """Pickled snapshots hold these fields by name."""

    ids: Ints
    digests: Bits  # of each body's kind and outlines
    columns: dict[str, Array]  # by key; those in `_LINKED` hold links
    touching: Ints  # pairs of links,
    layers: Ints  # and the layers that they began with
    contacts: CachedContacts
    contact_ends: Ints  # their pairs of links,
    pieces: Ints  # and which shape of each body
    joints: JointRecords  # whose `a` and `b` are links
    surroundings: Bits | None  # see `_surroundings`; None if nothing in the world slept
    clock: dict[str, float] | None  # if they were all that moved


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

    def cached(self, store: Store) -> Ints:
        return owned_pairs(store.bodies, self.rows, self.is_static, False)

    def joints(self, store: Store) -> Ints:
        return owned_joints(store.bodies, self.rows, self.is_static)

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


def _surroundings(store: Store, chosen: _Chosen, arenas: Ints, clock: dict[str, float]) -> Bits:
    """For each dynamic body, a digest of all else that its sleep depends on. `clock` is about to be set.

    A body that is put back among the same surroundings may go on sleeping.
    """
    bodies, digests = store.bodies, np.zeros(len(arenas), np.uint64)
    gravity = (
        clock.get("last_gravity_x", bodies.last_gravity_x),
        clock.get("last_gravity_y", bodies.last_gravity_y),
    )
    dynamic = chosen.order[~chosen.is_static]
    dynamic = dynamic.take(arenas.take(dynamic).argsort())
    digests[dynamic] = digest_surroundings(bodies, chosen.rows, arenas.take(dynamic), gravity)
    return digests


def save_bodies(store: Store, rows: Ints) -> SavedBodies:
    bodies, flat = store.bodies, rows.reshape(-1)
    columns = {key: store.column(key).take(flat, axis=0) for key in (*_BUILT_IN, *store.own_columns)}
    chosen = _Chosen.of(store, rows, columns["static"])
    for name in _LINKED:
        columns[name] = chosen.links(columns[name])
    touching = bodies.touching.take(chosen.touching(store), axis=0)
    contacts = bodies.cached.take(chosen.cached(store))
    shapes = shapes_in(contacts)
    owners = bodies.owner.take(shapes)
    joints = bodies.joints.take(chosen.joints(store))
    joints["a"] = np.where(joints["kind"] == MOUSE, joints["b"], joints["a"])  # so that both ends are bodies
    for end in "ab":
        joints[end] = chosen.links(bodies.id.take(joints[end]))
    has_sleepers = store.hidden("asleep").any()
    return SavedBodies(
        ids=bodies.id.take(rows),
        digests=_digests(store, flat),
        columns=columns,
        touching=chosen.links(touching[:, :2]),
        layers=touching[:, 2:],
        contacts=contacts,
        contact_ends=chosen.links(bodies.id.take(owners)),
        pieces=shapes - bodies.shapes[owners, 0],
        joints=joints,
        surroundings=_surroundings(store, chosen, columns["arena"], {}) if has_sleepers else None,
        clock={name: getattr(bodies, name) for name in CLOCK} if chosen.are_all_that_move(store) else None,
    )


def _target_rows(store: Store, saved: SavedBodies, ids: ArrayLike | None) -> Ints:
    """The rows of bodies that fit the saved ones, in the shape of their ids."""
    name, shape = "saved.ids" if ids is None else "ids", saved.ids.shape
    rows = np.atleast_1d(store.rows_of(saved.ids if ids is None else ids, name))
    if rows.shape[-len(shape) :] != shape and rows.shape != (saved.ids.size,):
        raise ValueError(f"ids has shape {rows.shape}; give the snapshot's shape {shape}, or rows of that")
    if rows.size:
        is_other = _digests(store, rows.reshape(-1)).reshape(-1, saved.ids.size) != saved.digests
        mend = "that body's kind of shape or its vertices differ from those of the saved one"
        refuse(is_other.reshape(rows.shape), store.bodies.id.take(rows), name, mend)
    for key in saved.columns.keys() - _BUILT_IN:
        column, values = key.removeprefix(OWN), saved.columns[key]
        if key not in store.own_columns:
            raise ValueError(f"saved has a column {column!r} that this world lacks; call add_column first")
        if store[key].dtype != values.dtype or store[key].shape[1:] != values.shape[1:]:
            raise ValueError(f"saved has another type of column {column!r}; give both worlds one default")
    return rows


class _Pairs(NamedTuple):
    """Saved pairs of bodies, in all their copies."""

    rows: Ints  # (m, 2)
    which: Ints  # the saved pair that each is


class _Targets(NamedTuple):
    """Where the saved bodies go."""

    store: Store
    rows: Ints  # (copies, bodies)
    arenas: Ints  # likewise: those that they will be in
    chosen: _Chosen
    is_clone: bool

    def follow(self, links: Ints, holders: Ints) -> Ints:
        """For each copy, the rows that the links of the bodies at the places `holders` now lead to, or -1.

        An outsider is kept if it lives, and can meet the holder.
        """
        rows, is_outside = self.rows.take(links, axis=1, mode="clip"), links < 0
        if is_outside.any():
            ids = -2 - links[is_outside]
            others = self.store.find(ids)
            own, theirs = self.arenas.take(holders[is_outside], axis=1), self.store.bodies.arena.take(others)
            rows[:, is_outside] = np.where(are_apart(own, theirs) | (self.chosen.links(ids) >= 0), -1, others)
        return rows

    def pairs(self, *tables: Ints) -> tuple[list[_Pairs], Ints]:
        """What still holds of each table of links, and the rows of the bodies that lose a partner."""
        links = np.concatenate(tables)
        rows = self.follow(links, np.maximum(links, links[:, ::-1]))
        is_kept = (rows[..., 0] | rows[..., 1]) >= 0
        pairs, start = [], 0
        for table in tables:
            copy, which = is_kept[:, start : start + len(table)].nonzero()
            pairs.append(_Pairs(rows[copy, start + which], which))
            start += len(table)
        return pairs, rows[~is_kept].max(axis=1)


def _edit(table: Array, gone: Ints, places: Ints, new: Array) -> Edit:
    words, new_words = table.reshape(-1).view(np.uint64), new.reshape(-1).view(np.uint64)
    return Edit(words, table.itemsize * math.prod(table.shape[1:]) // 8, gone, places, new_words)


def _touching_edit(targets: _Targets, saved: SavedBodies, kept: _Pairs) -> tuple[Edit, Contacts]:
    """The edit and its events. A pair that touches both now and then keeps the layers that it began with."""
    bodies, (rows, which) = targets.store.bodies, kept
    pairs = np.concatenate([bodies.id.take(rows), saved.layers.take(which, axis=0)], axis=1)
    pairs = np.where(rows[:, :1] < rows[:, 1:], pairs, pairs[:, [1, 0, 3, 2]])
    pairs = pairs.take(np.lexsort((pairs[:, 1], pairs[:, 0])), axis=0)
    places, is_there = find_touching(bodies, pairs)
    owned = targets.chosen.touching(targets.store)
    is_gone = np.ones(len(owned), np.bool_)
    is_gone[owned.searchsorted(places[is_there])] = False
    gone, began = owned[is_gone], pairs[~is_there]
    if (room := bodies.touching_count + len(began)) > len(bodies.touching):
        bodies.resize(ample(room), "touching", keep=bodies.touching_count)
    return _edit(bodies.touching, gone, places[~is_there], began), events_only(began, bodies.touching[gone])


def _cached_edit(targets: _Targets, saved: SavedBodies, kept: _Pairs) -> Edit:
    store, bodies, (rows, which) = targets.store, targets.store.bodies, kept
    spans, pieces = bodies.shapes.take(rows, axis=0), saved.pieces.take(which, axis=0)
    contacts, shapes = saved.contacts.take(which), spans[..., 0] + pieces

    # A contact leads from the lower shape to the higher. Its tangent turns with its normal.
    if (is_swapped := shapes[:, 0] > shapes[:, 1]).any():
        shapes.sort(axis=1)
        for name in ("nx", "ny", "rolling_torque"):
            contacts[name][is_swapped] *= -1
        contacts["features"][is_swapped] = NO_FEATURES
    contacts["key"] = keys_of(shapes)
    fitting = np.flatnonzero((pieces < spans[..., 1]).all(axis=1))  # in another world, an outsider may differ
    contacts = contacts.take(fitting.take(contacts["key"].take(fitting).argsort()))
    if (room := bodies.cached_count + len(contacts)) > len(bodies.cached):
        bodies.resize(ample(room), "cached", keep=bodies.cached_count)
    places = store.cached["key"].searchsorted(contacts["key"])
    return _edit(bodies.cached, targets.chosen.cached(store), places, contacts)


def _ids_of_twins(joints: JointRecords, present: JointRecords) -> Ints:
    """For each joint, the id of a present one of its kind between its bodies, or -1. Each serves once."""
    ids = np.full(len(joints), -1)
    if len(present):
        wanted, known = (each["a"] + 1 << 32 | each["b"] << 3 | each["kind"] for each in (joints, present))
        order, known_order = wanted.argsort(kind="stable"), known.argsort(kind="stable")
        wanted, known = wanted[order], known[known_order]
        at = known.searchsorted(wanted) + np.arange(len(wanted)) - wanted.searchsorted(wanted)
        has_twin = (at < len(known)) & (known.take(at, mode="clip") == wanted)
        ids[order[has_twin]] = present["id"][known_order[at[has_twin]]]
    return ids


def _joint_edit(targets: _Targets, saved: SavedBodies, kept: _Pairs) -> tuple[Edit, bool]:
    """The edit, and whether the graph of joints changes."""
    table, bodies = targets.store.joints, targets.store.bodies
    if not (len(saved.joints) or bodies.joint_count):
        return _NO_EDIT, False
    gone = targets.chosen.joints(targets.store)
    present = bodies.joints.take(gone)
    rows, joints = kept.rows, saved.joints.take(kept.which)
    joints["a"], joints["b"] = np.where(joints["kind"] == MOUSE, NO_BODY, rows[:, 0]), rows[:, 1]

    # A clone keeps the ids of its own joints. Otherwise a joint gets its old id, unless that is taken.
    if targets.is_clone:
        ids = _ids_of_twins(joints, present)
    elif not np.array_equal(ids := joints["id"].copy(), present["id"]):
        ids[(table.find(ids) >= 0) & ~np.isin(ids, present["id"])] = -1
    is_new = ids < 0
    ids[is_new] = max(table.next_id, ids.max(initial=-1) + 1) + np.arange(np.count_nonzero(is_new))
    joints["id"] = ids
    joints = joints.take(ids.argsort())

    table.reserve(bodies.joint_count + len(joints))
    is_same = all(joints[name].tobytes() == present[name].tobytes() for name in ("id", "a", "b", "collide"))
    places = table.records["id"].searchsorted(joints["id"])
    return _edit(bodies.joints, gone, places, joints), not is_same


def _follow_links(targets: _Targets, saved: SavedBodies, columns: dict[str, Array]) -> None:
    """Turn the links in `columns` back into ids."""
    for name in _LINKED:
        if ((links := saved.columns[name]) != -1).any():
            others = targets.follow(links, np.indices(links.shape)[0]).reshape(columns[name].shape)
            columns[name] = np.where(others >= 0, targets.store.bodies.id.take(others), -1)


def _disturbed(
    targets: _Targets, saved: SavedBodies, columns: dict[str, Array], clock: dict[str, float], bereft: Ints
) -> Ints:
    """The rows of the sleepers to wake: those put back among new surroundings, and others in their arenas.

    The bodies at the rows `bereft` have lost a contact or a joint.
    """
    store, rows, arenas = targets.store, targets.rows.reshape(-1), targets.arenas.reshape(-1)
    asleep, is_static = store.hidden("asleep"), columns["static"]
    if not (columns["asleep"].any() or asleep.any()):
        return rows[:0]
    is_moved = ~is_static
    if saved.surroundings is not None:
        now = _surroundings(store, targets.chosen, arenas, clock)
        is_moved = (now.reshape(targets.rows.shape) != saved.surroundings).reshape(-1)
    is_moved |= store["arena"].take(rows) != arenas
    is_moved[targets.chosen.order.take(targets.chosen.rows.searchsorted(bereft))] = True
    if is_static.any():  # a static body disturbs only if it changes
        for name in OPTIONS.keys() & columns.keys():
            differs = store[name].take(rows, axis=0) != columns[name]
            is_moved |= is_static & differs.reshape(len(rows), -1).any(axis=1)
    if not is_moved.any():
        return rows[:0]
    left_and_entered = np.concatenate([store["arena"].take(rows[is_moved]), arenas[is_moved]])
    others = find_supports(store.bodies, targets.chosen.rows, np.sort(left_and_entered))
    return np.concatenate([rows[is_moved & columns["asleep"]], others[asleep.take(others)]])


def _write_columns(store: Store, rows: Ints, columns: dict[str, Array]) -> None:
    """All or, if Ctrl-C comes between two, none."""
    before = {key: store.column(key).take(rows, axis=0) for key in columns}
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


def restore_bodies(store: Store, saved: SavedBodies, ids: ArrayLike | None) -> Contacts:
    """Everything is checked and worked out before the first write."""
    bodies, rows = store.bodies, _target_rows(store, saved, ids)
    if not rows.size:
        return events_only(_NO_PAIRS, _NO_PAIRS)
    columns, copies = dict(saved.columns), rows.reshape(-1, saved.ids.size)
    if len(copies) > 1:
        sources = np.arange(rows.size) % saved.ids.size
        columns = {key: values.take(sources, axis=0) for key, values in columns.items()}
    if ids is not None:
        columns["arena"] = bodies.arena.take(copies.reshape(-1))
    chosen = _Chosen.of(store, rows, columns["static"])
    targets = _Targets(store, copies, columns["arena"].reshape(copies.shape), chosen, ids is not None)
    if columns["is_character"].any() or bodies.is_character.take(rows).any():
        _follow_links(targets, saved, columns)
        bodies.may_have_characters = True
    else:  # both sides hold the defaults
        columns = {key: values for key, values in columns.items() if key not in CHARACTER_STATE}
    clock = saved.clock if saved.clock and chosen.are_all_that_move(store) else {}

    joint_ends = np.stack([saved.joints["a"], saved.joints["b"]], axis=1)
    (touching_pairs, contact_pairs, joint_pairs), bereft = targets.pairs(
        saved.touching, saved.contact_ends, joint_ends
    )
    touching, events = _touching_edit(targets, saved, touching_pairs)
    cached = _cached_edit(targets, saved, contact_pairs)
    joints, must_relink = _joint_edit(targets, saved, joint_pairs)
    woken = _disturbed(targets, saved, columns, clock, bereft)
    edit_tables(bodies, _NO_EDIT, _NO_EDIT, _NO_EDIT, False)  # or Ctrl-C could find it compiling, halfway

    if columns["asleep"].any() or bodies.asleep.take(rows).any():
        bodies.revision += 1  # the step's kept pairs take it that sleepers stay as they are
    _write_columns(store, copies.reshape(-1), columns)
    bodies.is_written[woken] |= ~bodies.static[woken]
    for name, value in clock.items():
        setattr(bodies, name, value)
    edit_tables(bodies, touching, cached, joints, must_relink)
    return events
