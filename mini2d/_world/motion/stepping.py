"""`World.step` and `World.advance`."""

from typing import Any

import numpy as np

from mini2d._arrays import Bits, Flags, Floats, as_count, as_real
from mini2d._errors import MAX_PAIRS, too_many_pairs
from mini2d._world.colliding import Colliding
from mini2d._world.contacts import Contacts
from mini2d._world.motion.batches import FIELDS
from mini2d._world.motion.bullets import fly, launch
from mini2d._world.motion.carried import recall
from mini2d._world.motion.discs import DISC_WORDS
from mini2d._world.motion.frame import Frame
from mini2d._world.motion.hits import HIT, parted_links, with_hits
from mini2d._world.motion.islands import FEWEST_SUBSTEPS, plan_islands
from mini2d._world.motion.links import LINK, find_links, keep_loads, work_for
from mini2d._world.motion.movers import Records, encloses
from mini2d._world.motion.neighbours import FEWEST_TO_KEEP, neighbours_of
from mini2d._world.motion.results import Advance
from mini2d._world.motion.scratch import borrow, give_back
from mini2d._world.motion.solver import solve

_LINK_WORDS = LINK.itemsize // 8
_NO_HITS = np.empty(0, HIT)
_SHORTEST = 1e-100
_NEARLY = 1e-9  # of a step. Ten times 0.1 must make a second, though in floats it falls short.


def _as_dt(value: Any, minimum: float) -> float:
    dt = as_real(value, "dt", 0.0)
    if dt < _SHORTEST and (dt > 0 or minimum > 0):
        raise ValueError(f"dt is {dt}; give a time of at least {_SHORTEST:g}")
    return dt


class Stepping(Colliding):
    """Callers of the private methods hold the lock."""

    def step(self, dt: float, *, sort: bool = False, max_pairs: int = MAX_PAIRS) -> Contacts:
        """Move the dynamic bodies through the time `dt`: gravity, push-out, bounce and friction.

        Parameters
        ----------
        dt : float
            Keep it the same from step to step, as `advance` does. With 0, nothing moves.
        sort, max_pairs
            As for `collide`.

        Returns
        -------
        Contacts
            The pairs that touch at the end of the step, and at depth 0 those that met during it and have
            parted again: bounces, bullets' hits and the triggers that bullets crossed.

        Examples
        --------
        >>> from mini2d import World
        >>> world = World()
        >>> wall = world.add_boxes((6, 0), (1, 5), static=True)
        >>> ball = world.add_circles((0, 0), 1, velocity=(8, 0), restitution=1)
        >>> world.step(1).began.tolist(), world.velocity[ball].tolist()
        ([[0, 1]], [[-8.0, 0.0]])
        """
        dt, max_pairs = _as_dt(dt, 0.0), as_count(max_pairs, "max_pairs")
        with self._lock:
            return self._step(dt, max_pairs) if dt else self.collide(max_pairs=max_pairs)

    def advance(
        self, elapsed: float, dt: float = 1 / 60, max_steps: int = 8, *, max_pairs: int = MAX_PAIRS
    ) -> Advance:
        """Take as many steps of `dt` as fit in `elapsed` and the time that earlier calls left over.

        Whole steps beyond `max_steps` are dropped, so a slow frame slows the game and does not stall it.

        Examples
        --------
        >>> from mini2d import World
        >>> world = World()
        >>> [len(world.advance(0.01).steps) for frame in range(5)]
        [0, 1, 0, 1, 1]
        """
        elapsed, dt = as_real(elapsed, "elapsed", 0.0), _as_dt(dt, _SHORTEST)
        max_steps, max_pairs = as_count(max_steps, "max_steps", 1), as_count(max_pairs, "max_pairs")
        with self._lock:
            due, spare = divmod(recall(self._carried, "spare").item() + elapsed, dt)
            if spare > (1 - _NEARLY) * dt:
                due, spare = due + 1, 0.0
            count = int(min(due, max_steps))
            start = Frame(self._bodies, self.gravity, 0.0) if count > 1 else None
            carried, touching = self._carried, self._touching
            states = None if start is None else start.ends("dt")
            try:
                steps = [self._step(dt, max_pairs) for _ in range(count)]
            except BaseException:
                if start is not None and states is not None:
                    start.exchange(states)
                    self._carried, self._touching = carried, touching
                raise
            self._carried = self._carried | {"spare": np.array(spare)}
            return Advance(steps, spare / dt)

    def _step(self, dt: float, max_pairs: int) -> Contacts:
        frame = Frame(self._bodies, self.gravity, dt)
        keys = self._keys_near(frame, frame.boxes, max_pairs)
        # After the links comes room for the discs, which the solver's batches then take over.
        split = len(keys) * _LINK_WORDS
        room = borrow(split + max(len(frame.movers) * DISC_WORDS, len(keys) * (FIELDS + 1)))
        links = self._link(frame, keys, dt, room[:split].view(LINK), room[split:])
        struck = _solve(frame, links, dt, room[split:])
        contacts = self._finish(frame, keys, links, struck, dt, max_pairs)
        give_back(room)
        return contacts

    def _finish(
        self, frame: Frame, keys: Bits, links: Records, struck: Flags, dt: float, max_pairs: int
    ) -> Contacts:
        """Fly the bullets, write the world and report."""
        bodies = self._bodies
        loaded, loads = np.empty((len(links), 2), np.int64), np.empty((len(links), 2))
        count = keep_loads(links, bodies["_id"], loaded, loads)
        carried = self._carried | {"loaded": loaded[:count], "loads": loads[:count], "dt": np.array(dt)}
        shots = self._fly(frame, links, dt, max_pairs) if frame.bullets else _NO_HITS
        states = frame.ends("dt")
        frame.exchange(states)
        try:
            if not encloses(frame.boxes, bodies.dynamic_boxes):
                keys = self._keys_near(frame, bodies.dynamic_boxes, max_pairs)
            found = self._narrow(keys, 0.0)
            hits = np.empty(len(links), HIT)
            hits = hits[: parted_links(bodies.shapes, links, struck, found[0], states, dt, hits)]
            if len(shots):
                hits = np.concatenate([shots, hits], dtype=HIT)
                hits = hits.take(hits["key"].argsort(kind="stable"))
            contacts = self._report(*(with_hits(found, hits) if len(hits) else found))
        except BaseException:
            frame.exchange(states)
            raise
        self._carried = carried
        return contacts

    def _keys_near(self, frame: Frame, boxes: Floats, max_pairs: int) -> Bits:
        bodies, search = self._bodies, self._candidate_keys
        if len(boxes) < FEWEST_TO_KEEP:
            return search(boxes, max_pairs)
        return neighbours_of(bodies).keys(bodies, frame.movers, boxes, search, max_pairs)

    def _link(self, frame: Frame, keys: Bits, dt: float, links: Records, room: Floats) -> Records:
        bodies = self._bodies
        loaded, loads = recall(self._carried, "loaded"), recall(self._carried, "loads")
        world = bodies.shapes, frame.traits, bodies["_id"], frame.movers, frame.rows, frame.places
        work = work_for(len(frame.movers), len(keys), room)
        return links[: find_links(*world, keys, loaded, loads, dt, links, work)]

    def _fly(self, frame: Frame, links: Records, dt: float, max_pairs: int) -> Records:
        """Fly the bullets, and return all that they meet, in order of time."""
        bodies, reaches = self._bodies, np.empty(len(frame.rows))
        launch(frame.movers, links, bodies["bullet"], frame.rows, dt, reaches)
        columns = bodies["bullet"], bodies["restitution"], bodies["friction"], bodies["_id"]
        rest = columns, frame.rows, self._touching, bool(bodies["trigger"].any()), dt
        bullets = bodies["bullet"].take(frame.rows).nonzero()[0]
        words = frame.movers.view(np.uint64)
        launched, room = words.copy(), 2 * frame.bullets + 1024
        while True:  # again if the hits did not fit, or if a bullet outran its box
            hits = np.empty(room, HIT)
            count = fly(frame.parts(reaches, bullets), *rest, hits, max_pairs)
            if count > max_pairs:
                raise too_many_pairs(max_pairs)
            reached = frame.movers["reach"][:-1]
            outran = (reached > reaches).nonzero()[0]
            if count <= room and len(outran) == 0:
                return hits[:count]
            reaches[outran] = 2 * reached[outran]
            words[:], room = launched, max(room, 2 * count)


def _solve(frame: Frame, links: Records, dt: float, room: Floats) -> Flags:
    """Move the linked bodies, and say which links pushed."""
    struck, movers = np.empty(len(links), np.bool_), frame.movers
    if len(links):
        plan, pushes = np.empty(len(movers), np.int64), np.empty((len(movers), 2))
        plan_islands(movers, links, dt, plan, pushes)
        substeps, restitution = FEWEST_SUBSTEPS, frame.bodies["restitution"]
        while substeps:
            substeps = solve(movers, links, restitution, plan, pushes, substeps, dt, struck, room)
    return struck
