"""`Outlines`: the shapes of bodies, for drawing."""

import itertools
import operator
from collections.abc import Iterator

from mini2d._results.html import counted, summary
from mini2d._runtime.names import public
from mini2d._runtime.types import Floats, Ints


@public()
class Outlines:
    """The `s` shapes of some bodies. Each is all that lies within its radius of a convex outline.

    Iterating or indexing gives a shape's `(vertices, radius, body)`. One vertex makes a circle, and two
    make a capsule or a segment.

    Attributes
    ----------
    vertices : (v, 2) float64
        In the world. Those of one shape run from +x toward +y.
    offsets : (s + 1,) int64
        Shape `i` owns the rows `offsets[i]` to `offsets[i + 1]` of `vertices`.
    radii : (s,) float64
    bodies : (s,) int64
        The id of each shape's body. That of a compound comes once for each piece.

    Examples
    --------
    >>> from mini2d import World
    >>> world = World()
    >>> for vertices, radius, body in world.outlines(world.add_capsules((0, 0), (4, 2), 0.5)):
    ...     print(vertices.tolist(), radius, body)
    [[0.0, 0.0], [4.0, 2.0]] 0.5 0
    """

    def __init__(self, vertices: Floats, offsets: Ints, radii: Floats, bodies: Ints) -> None:
        self.vertices, self.offsets, self.radii, self.bodies = vertices, offsets, radii, bodies

    def __len__(self) -> int:
        return len(self.bodies)

    def __getitem__(self, shape: int) -> tuple[Floats, float, int]:
        shape = range(len(self))[operator.index(shape)]
        start, stop = self.offsets[shape : shape + 2]
        return self.vertices[start:stop], float(self.radii[shape]), int(self.bodies[shape])

    def __iter__(self) -> Iterator[tuple[Floats, float, int]]:
        spans = (self.vertices[start:stop] for start, stop in itertools.pairwise(self.offsets.tolist()))
        return zip(spans, self.radii.tolist(), self.bodies.tolist(), strict=True)

    def __repr__(self) -> str:
        return f"Outlines({counted(len(self), 'shape')}, {counted(len(self.vertices), 'vertex', 'vertices')})"

    def _repr_html_(self) -> str:
        return summary(self, ["bodies", "radii"])
