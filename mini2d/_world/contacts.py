"""`Contacts`: what touches in a world, and what has changed since the last report."""

from typing import Any

from mini2d._arrays import Flags, Floats, Ints
from mini2d._html import summary
from mini2d._world.contact_kernels import pick_layers
from mini2d._world.options import as_layers


def _signed_bits(value: Any, name: str) -> int:
    bits = as_layers(value, name)
    if bits.size != 1:
        raise ValueError(f"{name} has shape {bits.shape}; give one number, joining layers with |")
    return int(bits.view("int64").item())


class Contacts:
    """The `m` pairs of bodies that touch, sorted by `a` and then `b`, and the events that led there.

    Attributes
    ----------
    a, b : (m,) int64
        Ids, with `a < b`.
    normals : (m, 2) float64
        Unit vectors from a to b.
    depths : (m,) float64
        Moving b by normal times depth is the shortest way apart for that pair alone.
    points : (m, 2) float64
        Midway between the two surfaces, where they overlap most.
    is_trigger : (m,) bool
        Whether either body is a trigger.
    began, ended : (k, 2) int64
        Pairs of ids since the previous `collide` or `step`. Every begin gets exactly one end, so `ended`
        may name removed bodies.

    Examples
    --------
    >>> from mini2d import World
    >>> world = World()
    >>> coin = world.add_circles((0, 0), 1, layer=2, trigger=True)
    >>> hero = world.add_circles((1.5, 0), 1, layer=1)
    >>> world.collide().between(1, 2).began.tolist()
    [[1, 0]]
    """

    def __init__(
        self,
        tables: tuple[Ints, Ints, Ints],
        normals: Floats,
        depths: Floats,
        points: Floats,
        is_trigger: Flags,
    ) -> None:
        self._tables = touching, began, ended = tables
        self.a, self.b, self.began, self.ended = touching[:, 0], touching[:, 1], began[:, :2], ended[:, :2]
        self.normals, self.depths, self.points, self.is_trigger = normals, depths, points, is_trigger

    def between(self, layer_a: int, layer_b: int) -> "Contacts":
        """The contacts and events between two sets of layer bits, turned so that `a` is on the first.

        A pair ends under the layers that it had when it began. One that fits both ways keeps `a < b`.
        """
        layers = _signed_bits(layer_a, "layer_a"), _signed_bits(layer_b, "layer_b")
        (touching, places, signs), began, ended = (pick_layers(table, *layers) for table in self._tables)
        return Contacts(
            (touching, began[0], ended[0]),
            self.normals.take(places, axis=0) * signs[:, None] + 0.0,
            self.depths.take(places),
            self.points.take(places, axis=0),
            self.is_trigger.take(places),
        )

    def __len__(self) -> int:
        return len(self.a)

    def __repr__(self) -> str:
        return f"Contacts({len(self):,} touching, {len(self.began):,} began, {len(self.ended):,} ended)"

    def _repr_html_(self) -> str:
        return summary(self, ["a", "b", "normals", "depths", "points", "is_trigger"])
