"""What `advance` and `move_and_slide` return."""

from mini2d._results.contacts import Contacts
from mini2d._results.html import summary
from mini2d._runtime.names import public
from mini2d._runtime.types import Flags, Floats, Ints


@public()
class Advance:
    """The fixed steps that one call of `World.advance` took.

    Attributes
    ----------
    steps : list of Contacts
        One for each step, in order. It is empty if too little time has passed for one.
    alpha : float
        The time left over, as a share of a step from 0 up to 1, for drawing between two steps.

    Examples
    --------
    >>> from mini2d import World
    >>> World().advance(0.625, dt=0.25)
    Advance(2 steps, alpha=0.5)
    """

    def __init__(self, steps: list[Contacts], alpha: float) -> None:
        self.steps, self.alpha = steps, alpha

    def __repr__(self) -> str:
        return f"Advance({len(self.steps):,} steps, alpha={self.alpha:.3g})"

    def _repr_html_(self) -> str:
        return summary(self, ["steps"], (len(self.steps),))


@public()
class Slide:
    """How each of `q` characters fared in `World.move_and_slide`.

    Attributes
    ----------
    moved : (q, 2) float64
        The whole change of position, with any ride on a platform and any push out of an overlap.
    indices : (q,) int64
        The last body that blocked or pushed the character, or -1.
    normals : (q, 2) float64
        Unit vectors out of that body, or zero.
    on_floor, on_wall, on_ceiling : (q,) bool
        The kinds of surface that it met. `on_floor` also holds if it ends at rest on a floor.

    Examples
    --------
    >>> from mini2d import World
    >>> world = World()
    >>> floor = world.add_boxes((0, -1), (10, 1), static=True)
    >>> slide = world.move_and_slide(world.add_boxes((0, 2), 1), (4, -2))
    >>> slide.moved.tolist(), slide.on_floor.tolist()
    ([[4.0, -1.0]], [True])
    """

    def __init__(
        self,
        moved: Floats,
        indices: Ints,
        normals: Floats,
        on_floor: Flags,
        on_wall: Flags,
        on_ceiling: Flags,
    ) -> None:
        self.moved, self.indices, self.normals = moved, indices, normals
        self.on_floor, self.on_wall, self.on_ceiling = on_floor, on_wall, on_ceiling

    @property
    def found(self) -> Flags:
        """`(q,)` whether anything blocked or pushed each character."""
        return self.indices >= 0

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        return f"Slide({len(self):,} bodies, {self.found.sum():,} found, {self.on_floor.sum():,} on a floor)"

    def _repr_html_(self) -> str:
        names = ["moved", "indices", "normals", "on_floor", "on_wall", "on_ceiling"]
        return summary(self, names, self.indices.shape)
