"""`World.move_and_slide`."""

import math

import numpy as np
from numpy.typing import ArrayLike

from mini2d._arrays import Floats, Ints, as_points, as_real, one_each
from mini2d._runtime.threads import spans
from mini2d._world.base import WorldBase
from mini2d._world.motion.carried import recall
from mini2d._world.motion.characters import WALK, measure_girths, slide_characters
from mini2d._world.motion.frame import Frame, solids_near
from mini2d._world.motion.movers import Records
from mini2d._world.motion.results import Slide
from mini2d._world.motion.surfaces import SUNK
from mini2d._world.options import Array, refuse

_CHARACTERS_PER_PIECE = 1 << 14
_SLACK = 1.01
_BLUR = 1e-11  # of a coordinate: more than the skin that a cast gives to a point


def _lengths(vectors: Floats) -> Floats:
    return np.hypot(vectors[:, 0], vectors[:, 1])


def _vectors(value: ArrayLike, name: str, count: int) -> Floats:
    return one_each(as_points(value, name), name, (count, 2))


class Sliding(WorldBase):
    """Callers of the private methods hold the lock."""

    def move_and_slide(
        self,
        ids: ArrayLike,
        displacement: ArrayLike,
        up: ArrayLike = (0, 1),
        *,
        max_slope: float = math.pi / 4,
        snap: float = 0.0,
    ) -> Slide:
        """Move characters as far as solids let them, sliding along what they meet. It writes `position` only.

        Each first rides the floor that it stood on, if that has moved, and leaves any solid that it is in.
        They move in the order of `ids`. Give them `mass=inf` if `step` is to leave them alone.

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

        Examples
        --------
        >>> from mini2d import World
        >>> world = World()
        >>> wall = world.add_boxes((3, 0), (1, 10), static=True)
        >>> hero = world.add_circles((0, 0), 1)
        >>> world.move_and_slide(hero, (4, 4)).on_wall.tolist(), world.position[hero].tolist()
        ([True], [[1.0, 4.0]])
        """
        slope, snap = as_real(max_slope, "max_slope", 0.0), as_real(snap, "snap", 0.0)
        if slope >= math.pi / 2:
            raise ValueError(f"max_slope is {slope}; give an angle in radians, under pi / 2")
        with self._lock:
            bodies = self._bodies
            rows = self._character_rows(ids)
            walks = np.zeros(len(rows), WALK)
            walks["row"], walks["wish"] = rows, _vectors(displacement, "displacement", len(rows))
            ups = _vectors(up, "up", len(rows))
            walks["up"] = ups / np.maximum(_lengths(ups), 5e-324)[:, None]
            starts, girths = bodies["position"].take(rows, axis=0), np.empty(len(rows))
            measure_girths(bodies.shapes, rows, girths)
            self._mount(walks, starts, girths)
            margins = snap + girths + _BLUR * _lengths(starts)
            ranges = _SLACK * (_lengths(walks["wish"]) + _lengths(walks["carry"])) + girths
            while True:  # again if a push out of an overlap took a character out of its range
                tried = walks.copy()
                frame = self._walk(tried, _SLACK * ranges + margins, math.cos(slope) * (1 - 1e-9), snap)
                is_astray = tried["strayed"] > ranges
                if not is_astray.any():
                    break
                ranges[is_astray] = 2 * tried["strayed"][is_astray]

            walks = tried
            frame.exchange(frame.ends("displacement"))
            self._carried = self._carried | self._footholds(walks)
            hit = walks["hit"]
            return Slide(
                bodies["position"].take(rows, axis=0) - starts,
                np.where(hit < 0, -1, bodies["_id"].take(hit)),
                *(walks[name].copy() for name in ("normal", "on_floor", "on_wall", "on_ceiling")),
            )

    def _walk(self, walks: Records, reaches: Floats, flat: float, snap: float) -> Frame:
        """Move the characters in a frame of what lies within their reaches."""
        bodies, rows = self._bodies, walks["row"]
        frame = Frame(bodies, self.gravity, 0.0, solids_near(bodies, rows, reaches))
        places, all_reaches = frame.places.take(rows), np.zeros(len(frame.rows))
        all_reaches[places] = reaches
        parts, lag = frame.parts(all_reaches, places), recall(self._carried, "dt").item()
        for start, stop in spans(len(rows), _CHARACTERS_PER_PIECE):
            slide_characters(parts, walks[start:stop], flat, snap, lag)
        return frame

    def _character_rows(self, ids: ArrayLike) -> Ints:
        bodies = self._bodies
        rows = np.atleast_1d(bodies.rows_of(ids))
        if rows.ndim != 1:
            raise ValueError(f"ids has shape {rows.shape}; give a flat list")
        named = bodies["_id"].take(rows)
        refuse(
            bodies["static"].take(rows), named, "ids", "that body is static, so write its position instead"
        )
        if len(rows) > 1 and (rows[1:] <= rows[:-1]).any():
            is_repeat = np.ones(len(rows), np.bool_)
            is_repeat[np.unique(rows, return_index=True)[1]] = False
            refuse(is_repeat, named, "ids", "name each body once")
        return rows

    def _mount(self, walks: Records, starts: Floats, girths: Floats) -> None:
        """Fill in the floor that each character still stands on, and how far that has left it behind."""
        bodies, riders = self._bodies, recall(self._carried, "riders")
        walks["floor"] = -1
        if not len(riders):
            return
        ids = bodies["_id"].take(walks["row"])
        at = riders[:, 0].searchsorted(ids)
        known, stances = (
            riders.take(at, 0, mode="clip"),
            recall(self._carried, "stances").take(at, 0, mode="clip"),
        )
        floors = bodies.find(known[:, 1].copy())[0]
        own, ride = starts - stances[:, :2], bodies["position"].take(floors, axis=0) - stances[:, 2:]
        # `step` may have taken a character part of the way. One that has gone further was put elsewhere.
        distance = _lengths(ride)
        stands = (known[:, 0] == ids) & (floors >= 0) & (_lengths(own) <= distance + SUNK * girths)
        walks["floor"] = np.where(stands, floors, -1)
        walks["carry"] = (ride - own) * (stands & (distance > 0))[:, None]

    def _footholds(self, walks: Records) -> dict[str, Array]:
        """The riders and stances, with those of these characters brought up to date."""
        bodies, riders = self._bodies, recall(self._carried, "riders")
        pairs = np.empty((len(walks), 2), np.int64)
        pairs[:, 0], pairs[:, 1] = walks["row"], walks["floor"]
        pairs = pairs.compress(pairs[:, 1] >= 0, axis=0)
        rows = bodies.find(riders[:, 0].copy())[0]
        is_renewed = np.zeros(bodies.count + 1, np.bool_)
        is_renewed[walks["row"]] = is_renewed[-1] = True
        others = (~is_renewed.take(rows)).nonzero()[0]
        riders = np.concatenate([riders.take(others, axis=0), bodies["_id"].take(pairs)])
        stances = recall(self._carried, "stances").take(others, axis=0)
        stances = np.concatenate([stances, bodies["position"].take(pairs, axis=0).reshape(-1, 4)])
        order = riders[:, 0].argsort(kind="stable")
        return {"riders": riders.take(order, axis=0), "stances": stances.take(order, axis=0)}
