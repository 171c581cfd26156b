"""`Frame`: the arrays that one call's kernels work on."""

import numpy as np

from mini2d._arrays import MAX_COORDINATE, Floats, Ints
from mini2d._broadphase.table import build_table
from mini2d._world.bodies import Bodies
from mini2d._world.motion.casting import Parts
from mini2d._world.motion.movers import MOVER, TRAITS, Traits, arrive, exchange, predict
from mini2d._world.row_kernels import flag_near
from mini2d._world.traversal import STACK

_FEWEST_TO_SIFT = 256  # from here on it pays to leave bodies that no mover can meet out of the tree
_OUTWARD = np.array([-1.0, -1.0, 1.0, 1.0])


class Frame:
    """The dynamic bodies, set to fly freely for the time `dt`."""

    def __init__(self, bodies: Bodies, gravity: Floats, dt: float) -> None:
        self.bodies, self.rows = bodies, bodies.dynamic_rows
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
        boxes = np.minimum(
            np.maximum(self.boxes + reaches[:, None] * _OUTWARD, -MAX_COORDINATE), MAX_COORDINATE
        )
        if len(rows) > _FEWEST_TO_SIFT and len(movers) < len(rows):
            corners, masks = boxes.take(movers, axis=0).reshape(-1, 2), filters[1].take(movers)
            near = flag_near(boxes, filters[0], corners, 0.0, masks).nonzero()[0]
            boxes, rows = boxes.take(near, axis=0), rows.take(near)
            filters = filters[0].take(near), filters[1].take(near), filters[2].take(near)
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
