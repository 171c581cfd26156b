"""`Snapshot`, and rolling a whole world back to one. `copies` takes and restores some of its bodies."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mini2d._collision.bodies import CACHED_CONTACT, JOINT
from mini2d._collision.columns import OWN
from mini2d._collision.restoring import find_touching
from mini2d._collision.store import Store
from mini2d._migration import public
from mini2d._results.contacts import Contacts, events_only
from mini2d._runtime.types import Floats, Ints
from mini2d._world.archive import fields_of, take_records
from mini2d._world.copies import SavedBodies, restore_bodies, save_bodies
from mini2d._world.old_formats import snapshot_from_format_1
from mini2d._world.saving import from_arrays, to_arrays

_FORMAT = 2  # of a snapshot of some bodies. One of a whole world follows `saving.VERSION`.


class SavedWorld(NamedTuple):
    store: Store  # compact, and never changed
    gravity: Floats


@public()
class Snapshot:
    """What `World.snapshot` gives. It never changes, may be restored any number of times, and pickles."""

    def __init__(self, saved: SavedWorld | SavedBodies) -> None:
        self._saved = saved

    @property
    def ids(self) -> Ints:
        """The ids that it was taken of, in the shape that they were given in."""
        saved = self._saved
        return np.array(saved.store.hidden("id") if isinstance(saved, SavedWorld) else saved.ids)

    def __getstate__(self) -> dict[str, Any]:
        saved = self._saved
        if isinstance(saved, SavedWorld):
            return {"format": _FORMAT, "world": to_arrays(*saved)}
        records = {"contacts": fields_of(saved.contacts), "joints": fields_of(saved.joints)}
        return {"format": _FORMAT} | saved._asdict() | records

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _FORMAT:
            raise ValueError(
                f"this snapshot has format {state['format']}; a newer mini2d wrote it, so upgrade"
            )
        if "world" in state:
            self._saved = SavedWorld(*from_arrays(state["world"]))
            return
        version = state["format"]
        if version < 2:
            state = snapshot_from_format_1(state)
        state = state | {
            "contacts": take_records(state["contacts"], CACHED_CONTACT, len(state["contact_ends"])),
            "joints": take_records(state["joints"], JOINT, len(state["joints"]["id"])),
        }
        self._saved = SavedBodies(*(state[name] for name in SavedBodies._fields))

    def __len__(self) -> int:
        return self.ids.size

    def __repr__(self) -> str:
        saved = self._saved
        touching = saved.store.bodies.touching if isinstance(saved, SavedWorld) else saved.touching
        return f"Snapshot({len(self):,} bodies, {len(touching):,} contacts)"


def take_snapshot(store: Store, gravity: Floats, ids: ArrayLike | None) -> Snapshot:
    if ids is None:
        return Snapshot(SavedWorld(store.compacted(), gravity))
    return Snapshot(save_bodies(store, np.atleast_1d(store.rows_of(ids))))


def restore_snapshot(
    store: Store, snapshot: Snapshot, ids: ArrayLike | None
) -> tuple[Contacts, SavedWorld | None]:
    """The events of the jump and, after a rollback, the store and the gravity that the world goes on with."""
    if not isinstance(snapshot, Snapshot):
        raise TypeError(f"saved is a {type(snapshot).__name__}; give what world.snapshot returned")
    saved = snapshot._saved
    if isinstance(saved, SavedBodies):
        return restore_bodies(store, saved, ids), None
    old = saved.store.compacted()
    if ids is not None:
        return restore_bodies(store, save_bodies(old, old.living_rows), ids), None
    _carry_over(store, old)
    return _jump_events(store, old), SavedWorld(old, saved.gravity)


def _carry_over(present: Store, old: Store) -> None:
    """Keep what a rollback does not undo: the ids that have been used, and the columns added since."""
    old.cell_size = present.cell_size
    old.bodies.next_id = max(old.next_id, present.next_id)
    old.bodies.next_joint_id = max(old.joints.next_id, present.joints.next_id)
    for key in present.own_columns:
        if key not in old.own_columns:
            old.add_column(key.removeprefix(OWN), present.options[key])
            rows = present.find(old.hidden("id"))
            old[key][rows >= 0] = present[key][rows[rows >= 0]]


def _jump_events(present: Store, old: Store) -> Contacts:
    """A pair that touches in both goes on, under the layers that it began with in the present."""
    now, then = present.bodies.touching[: present.bodies.touching_count], old.bodies.touching
    places, is_shared = find_touching(present.bodies, then)
    then[is_shared] = now[places[is_shared]]
    return events_only(then[~is_shared], np.delete(now, places[is_shared], axis=0))
