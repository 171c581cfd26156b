"""`Broadphase`: the overlapping pairs among a level's static boxes and each frame's dynamic ones."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import (
    as_boxes,
    as_cell_size,
    as_count,
    as_layers,
    as_whole,
    box_array,
    check_boxes,
    one_each,
)
from mini2d._migration import migrated_arenas, public, saved_state, state_of
from mini2d._results.html import summary
from mini2d._runtime.kernels import kernel
from mini2d._runtime.lanes import LANES
from mini2d._runtime.limits import ALL, ANY_ARENA, MAX_PAIRS, TooManyPairs, too_many_pairs
from mini2d._runtime.structs import local
from mini2d._runtime.types import ARENA_0, NO_BITS, Bits, Floats, Ints
from mini2d._search.arenas import (
    per_row,
)
from mini2d._search.overlap import check_and_sweep
from mini2d._spatial.collect import collect_pairs, in_spans, unpack
from mini2d._spatial.entries import entries_of
from mini2d._spatial.probe import probe_boxes
from mini2d._spatial.sweep.driver import filtered_work
from mini2d._spatial.table import ProxySet, build_table, new_proxy_set, with_packed_boxes

_PROBES_PER_PIECE = 16_000
_FEW = 200  # dynamic boxes, whose whole frame is one call of a kernel
_FEW_PAIRS = 8 * _FEW + 256
_FEW_SCRATCH = np.dtype([("keys", "u8", _FEW_PAIRS + 2 * LANES), ("arenas", "i8", 1)])


@public()
class Candidates(NamedTuple):
    """The overlapping pairs of one frame.

    Attributes
    ----------
    dynamic : (m, 2) int64 array
        Dynamic rows `i < j`.
    static : (k, 2) int64 array
        [dynamic row, static row].
    """

    dynamic: Ints
    static: Ints

    def __repr__(self) -> str:
        return f"Candidates({len(self.dynamic):,} dynamic pairs, {len(self.static):,} static pairs)"

    def _repr_html_(self) -> str:
        return summary(self, {}, (0,), facts={"dynamic": self.dynamic, "static": self.static})


def _bits_each(value: ArrayLike, name: str, count: int) -> Bits:
    return one_each(as_layers(value, name), name, (count,))


def _arenas_of(arena: ArrayLike | None, count: int) -> Ints:
    return ARENA_0 if arena is None else per_row(as_whole(arena, "arena"), "arena", count)


def _leaves_arena_0(arenas: Ints) -> bool:
    """Whether some of these bodies would not meet a body that was given no arena."""
    return bool(((arenas != 0) & (arenas != ANY_ARENA)).any())


@kernel
def _collect_few(static: ProxySet, boxes: Floats) -> tuple[bool, Ints, int]:
    """A small frame in one call: whether that sufficed, all its pairs, and how many are dynamic."""
    scratch = local(_FEW_SCRATCH)
    keys, arenas = scratch.keys[:], scratch.arenas[:]
    is_sound, dynamic, leftovers = check_and_sweep(boxes, keys, _FEW_PAIRS)
    count, is_done = dynamic, is_sound and leftovers is None
    if is_done and count <= _FEW_PAIRS:
        arenas[0] = 0
        none, room = keys[:0], _FEW_PAIRS - count
        count += probe_boxes(static, boxes, none, none, arenas, 0, len(boxes), keys[count:], room)
    is_done &= count <= _FEW_PAIRS
    pairs = np.empty((count if is_done else 0, 2), np.int64)
    unpack(keys, len(pairs), pairs)
    return is_done, pairs, dynamic


@public()
class Broadphase:
    """Finds the overlapping boxes of each frame, against static boxes that are indexed only once.

    Two bodies meet if each one's mask has a bit of the other's layer, and their arenas are equal or one is
    `ANY_ARENA`. Static bodies never meet each other.

    Parameters
    ----------
    static_boxes : (n, 4) or (n, 2) array_like
    layer, mask : int or (n,) array_like
        64 bits each.
    arena : int or (n,) array_like, optional
        One of many separate worlds on the same coordinates. If the static or the dynamic boxes have arenas,
        both need them. A level that all arenas share is in `ANY_ARENA`.
    cell_size : float, optional
        The side of a cell in the static grid. It changes speed only.

    Examples
    --------
    >>> broad = Broadphase([[0, 0, 100, 10]])
    >>> found = broad.collect([[5, 8, 15, 18], [12, 15, 22, 25]])
    >>> found.dynamic.tolist(), found.static.tolist()
    ([[0, 1]], [[0, 0]])
    """

    def __init__(
        self,
        static_boxes: ArrayLike = (),
        *,
        layer: ArrayLike = 1,
        mask: ArrayLike = ALL,
        arena: ArrayLike | None = None,
        cell_size: float | None = None,
    ) -> None:
        boxes = as_boxes(static_boxes, "static_boxes")
        n = self._count = len(boxes)
        layers, masks = _bits_each(layer, "layer", n), _bits_each(mask, "mask", n)
        arenas, side = one_each(_arenas_of(arena, n), "arena", (n,)), as_cell_size(cell_size)
        self._given: dict[str, Any] = {
            "static_boxes": boxes.copy(),
            "layer": layers.copy(),
            "mask": masks.copy(),
            "arena": None if arena is None else arenas.copy(),
            "cell_size": side or None,
        }
        self._needs_arenas = _leaves_arena_0(arenas)
        listed = entries_of(boxes, layers=layers, masks=masks, arenas=arenas)
        self._static = new_proxy_set(with_packed_boxes(build_table(listed, side, merges=True)))
        self._shared_layers, self._shared_masks = listed.common_layers, listed.common_masks

    def __len__(self) -> int:
        """The number of static bodies."""
        return self._count

    def __repr__(self) -> str:
        return f"Broadphase({self._count:,} static bodies)"

    def collect(
        self,
        dynamic_boxes: ArrayLike,
        *,
        layer: ArrayLike = 1,
        mask: ArrayLike = ALL,
        arena: ArrayLike | None = None,
        sort: bool = False,
        max_pairs: int = MAX_PAIRS,
    ) -> Candidates:
        """The pairs among `dynamic_boxes`, and between them and the static boxes.

        Parameters
        ----------
        dynamic_boxes : (n, 4) or (n, 2) array_like
        layer, mask, arena : int or (n,) array_like
        sort : bool
            Put both lists in lexicographic order.
        max_pairs : int
            More pairs than this, in both lists together, raise `TooManyPairs`.
        """
        boxes, max_pairs = box_array(dynamic_boxes, "dynamic_boxes"), as_count(max_pairs, "max_pairs")
        n, is_plain = len(boxes), self._meets_everything(layer, mask)
        if arena is None and self._needs_arenas:
            raise ValueError(
                "the static boxes have arenas, but arena is not given; give the dynamic boxes' too"
            )
        if n <= _FEW and is_plain and arena is None and not sort:
            is_done, pairs, split = _collect_few(self._static, boxes)
            if is_done and len(pairs) <= max_pairs:
                return tuple.__new__(Candidates, (pairs[:split], pairs[split:]))  # skips a Python call
        check_boxes(boxes, "dynamic_boxes")
        layers = masks = NO_BITS
        if not is_plain:
            layers, masks = _bits_each(layer, "layer", n), _bits_each(mask, "mask", n)
        arenas = _arenas_of(arena, n)
        if arena is not None and self._given["arena"] is None and self._count and _leaves_arena_0(arenas):
            raise ValueError(
                "arena is given, but the static boxes have none; give Broadphase their arenas, "
                "or arena=mini2d.ANY_ARENA if they are in all of them"
            )
        dynamic = collect_pairs(*filtered_work(boxes, layers, masks, arenas), max_pairs, sort)
        probes = n if self._count else 0
        work = in_spans(probe_boxes, probes, _PROBES_PER_PIECE, self._static, boxes, layers, masks, arenas)
        try:
            return Candidates(dynamic, collect_pairs(*work, max_pairs - len(dynamic), sort))
        except TooManyPairs:
            raise too_many_pairs(max_pairs) from None

    def _meets_everything(self, layer: Any, mask: Any) -> bool:
        """Whether bodies that all have this layer and mask meet each other and every static body."""
        if not (type(layer) is type(mask) is int and 0 <= layer <= ALL and 0 <= mask <= ALL):
            return False
        return bool(layer & mask and layer & self._shared_masks and mask & self._shared_layers)

    def __getstate__(self) -> dict[str, Any]:
        """The bodies and not the tables, which are free to change between releases."""
        return state_of(arguments=self._given)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "version" not in state:  # before 0.3.0, the state was the bare arguments
            state = state_of(arguments=state | {"arena": migrated_arenas(state["arena"])})
        Broadphase.__init__(self, **saved_state(state)["arguments"])
