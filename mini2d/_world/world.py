"""`World`, put together from its parts."""

from mini2d._world.adding import Adding
from mini2d._world.motion.motion import Motion
from mini2d._world.querying import Querying


class World(Adding, Querying, Motion):
    """Bodies with exact shapes, held as columns and named by ids that are never reused.

    Parameters
    ----------
    gravity : (2,) array_like
        The acceleration of dynamic bodies in `step`.
    cell_size : float, optional
        A hint for the broadphase. It changes speed only.

    Examples
    --------
    >>> from mini2d import World
    >>> world = World()
    >>> floor = world.add_boxes((0, -1), (10, 1), static=True)
    >>> balls = world.add_circles([(0, 0.25), (3, 5)], 0.5)
    >>> contacts = world.collide()
    >>> contacts.began.tolist(), contacts.depths.tolist()
    ([[0, 1]], [0.25])
    >>> world.position[balls] += (0, 1)
    >>> world.collide().ended.tolist()
    [[0, 1]]
    """
