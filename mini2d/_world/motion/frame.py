"""`Frame`: the arrays that one call's kernels work on."""

import numpy as np

from mini2d._arrays import MAX_COORDINATE, Bits, Flags, Floats, Ints
from mini2d._broadphase.table import build_table
from mini2d._world.bodies import Bodies
from mini2d._world.motion.casting import Parts
from mini2d._world.motion.movers import MOVER, TRAITS, Traits, arrive, exchange, predict
from mini2d._world.row_kernels import flag_near
from mini2d._world.traversal import STACK

_FEWEST_TO_SIFT = 256  # from here on it pays to leave bodies that no mover can meet out of the tree
_MOST_SCANS = 8  # of all the boxes. More movers than this share scans.
_OUTWARD = np.array([-1.0, -1.0, 1.0, 1.0])


def _grown(boxes: Floats, reaches: Floats) -> Floats:
    return np.minimum(np.maximum(boxes + reaches[:, None] * _OUTWARD, -MAX_COORDINATE), MAX_COORDINATE)


def _near(boxes: Floats, layers: Bits, own: Floats, masks: Bits) -> Flags:
    """Flag at least the boxes that meet one of the `own` boxes, and have a layer in its mask."""
    flags, size = np.zeros(len(boxes), np.bool_), len(own) // _MOST_SCANS + 1
    for start in range(0, len(own), size):
        corners = own[start : start + size].reshape(-1, 2)
        flags |= flag_near(boxes, layers, corners, 0.0, masks[start : start + size])
    return flags


def solids_near(bodies: Bodies, rows: Ints, reaches: Floats) -> Ints | None:
    """The places of `rows` and of the dynamic solids that they can meet, or None if all may as well stay."""
    everyone = bodies.dynamic_rows
    if len(everyone) <= _FEWEST_TO_SIFT + 2 * len(rows):
        return None
    boxes, (layers, masks, _), own = bodies.dynamic_boxes, bodies.dynamic_filters, everyone.searchsorted(rows)
    flags = _near(boxes, layers, _grown(boxes.take(own, axis=0), reaches), masks.take(own))
    flags &= (masks & np.bitwise_or.reduce(layers.take(own))).astype(np.bool_)
    flags &= ~bodies["trigger"].take(everyone)
    flags[own] = True
    return flags.nonzero()[0]


class Frame:
    """The dynamic bodies, or those at the `chosen` places, set to fly freely for the time `dt`."""

    def __init__(self, bodies: Bodies, gravity: Floats, dt: float, chosen: Ints | None = None) -> None:
        self.bodies, self._chosen = bodies, chosen
        self.rows = bodies.dynamic_rows if chosen is None else bodies.dynamic_rows.take(chosen)
        self.traits: Traits = tuple([bodies[name] for name in TRAITS])  # type: ignore[assignment]
        count = len(self.rows)
        self.movers, self.boxes = np.empty(count + 1, MOVER), np.empty((count, 4))
        self.places = np.empty(bodies.count + 1, np.int64)
        gravity_x, gravity_y = gravity.tolist()
        self.bullets = predict(
            bodies.shapes,
            self.traits,
            self.rows,
            gravity_x,
            gravity_y,
            dt,
            self.movers,
            self.places,
            self.boxes,
        )

    def parts(self, reaches: Floats, movers: Ints) -> Parts:
        """The world for casts of the places `movers`. No body strays further than its reach from its box."""
        bodies, rows, filters = self.bodies, self.rows, self.bodies.dynamic_filters
        boxes, kept = _grown(self.boxes, reaches), self._chosen
        if kept is None and len(rows) > _FEWEST_TO_SIFT and len(movers) < len(rows):
            kept = _near(boxes, filters[0], boxes.take(movers, axis=0), filters[1].take(movers)).nonzero()[0]
            boxes, rows = boxes.take(kept, axis=0), rows.take(kept)
        if kept is not None:
            filters = filters[0].take(kept), filters[1].take(kept), filters[2].take(kept)
        trees = bodies.static_tree, (*build_table(boxes, *filters), rows)
        columns = [
            bodies[name] for name in ("static", "trigger", "one_way", "velocity", "layer", "mask", "arena")
        ]
        return bodies.shapes, trees, *columns, self.movers, self.places, np.empty((STACK, 2))

    def ends(self, cause: str) -> Floats:
        """`(n, 4)` x, y, vx, vy of where the movers have got to."""
        ends = np.empty((len(self.rows), 4))
        row = arrive(self.movers, self.rows, self.bodies["position"], ends)
        if row >= 0:
            raise ValueError(
                f"{cause} would take the position or velocity of body {self.bodies['_id'][row]} beyond "
                f"±{MAX_COORDINATE:g}; give a smaller one, or slow that body down"
            )
        return ends

    def exchange(self, states: Floats) -> None:
        """Swap the world's x, y, vx, vy with `states`."""
        self.bodies.moved()
        exchange(self.rows, self.bodies["position"], self.bodies["velocity"], states)
