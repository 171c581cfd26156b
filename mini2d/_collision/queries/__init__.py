"""A world's queries on exact shapes. Each module has its kernels first, and then the function that runs them.

A kernel answers the queries `start` to `stop` of a checked `Queries`. For each it starts a walk, which yields
the shapes whose boxes are near, and tests those exactly. `batch` has what all kinds share.

`walk.proxy` is a shape, and `body_of` gives its body's row. A compound comes once for each piece, and a
slanted shape may come more than once.
"""

from mini2d._collision.queries.batch import UNDER, admits

__all__ = ["UNDER", "admits"]
