"""`BoxTree`, a bounding volume hierarchy: building one, and joining it with itself.

The trees differ only in the rule by which a node is split. Their layout is that of the trees in a `Table`:
the entries are the bodies and then the nodes, and each node has a run of its children's entries.
"""

import itertools
import math
from typing import Annotated, Any

import numpy as np
from numba import int64, uint64

from mini2d._runtime.kernels import bare_kernel, inline, kernel, part
from mini2d._runtime.lanes import LANES
from mini2d._runtime.structs import local
from mini2d._runtime.threads import spans
from mini2d._runtime.types import Array, Bits, Box, Floats, Ints, Layout, Records, Rows
from mini2d._runtime.vector import (
    Vector,
    bits,
    count_bits,
    lane,
    load,
    lowest_bit,
    maximum,
    minimum,
    shuffle,
    splat,
    store,
)
from mini2d._spatial.collect import collect_pairs, emit
from mini2d._spatial.entries import FANOUT, PADDING, box_at, lanes_before, load_block, load_children, touching
from mini2d._spatial.heap import NO_HIT

QUADRANTS, MEDIAN, SURFACE_AREA = range(3)  # the rules
LEAF_SIZE = 8  # for every rule but QUADRANTS
QUERIES_PER_PIECE = 1024
TESTS_PER_PIECE = 1 << 25

Runs = Annotated[Array, Layout(np.int32, (2,))]

_SAMPLE = 256
_MEDIAN_SAMPLE = 16
_COST_SAMPLE = 32
_BINS = 8
_GROUP = 64 // LANES  # bodies that are joined together, so that their hits with a block fill one word
_X, _Y = int64(0), int64(1)  # plain constants would each compile a part anew

# A node while its tree is built. Only QUADRANTS uses the region.
_NODE = np.dtype([("start", "i4"), ("stop", "i4"), ("depth", "i4"), ("rule", "i4"), ("region", "f8", 4)])
# A bin of the surface area heuristic has a box, its number of bodies, and the cost of it and those above.
_BIN = np.dtype([("box", "f8", 4), ("bodies", "f8"), ("cost", "f8")])
_SCRATCH = np.dtype([("bins", _BIN, _BINS), ("sample", "f8", _MEDIAN_SAMPLE)])

_low_and_high = shuffle(0, 1, 6, 7)


@inline
def _union(first: Vector, second: Vector) -> Vector:
    return _low_and_high(minimum(first, second), maximum(first, second))


@inline
def _nothing() -> Vector:
    """The box that leaves any other as it is in a union."""
    return _low_and_high(splat(math.inf, 4), splat(-math.inf, 4))


@inline
def _half_perimeter(box: Vector) -> float:
    return (lane(box, 2) - lane(box, 0)) + (lane(box, 3) - lane(box, 1))


@part
def _partition(centers: Floats, rows: Rows, start: int, stop: int, axis: int, pivot: float) -> int:
    """Move the bodies whose centres are below `pivot` to the front, and return where the others begin."""
    middle = uint64(start)
    for at in range(uint64(start), uint64(stop)):
        center, row, below = load(centers, at + at, 2), rows[at], centers[at, uint64(axis)] < pivot
        store(centers, at + at, load(centers, middle + middle, 2))
        store(centers, middle + middle, center)
        rows[at], rows[middle] = rows[middle], row
        middle += uint64(below)
    return int64(middle)


@inline
def _median(centers: Floats, start: int, stride: int, count: int, axis: int) -> float:
    """The median of `count` centres along an axis."""
    sample = local(_SCRATCH).sample
    store(sample, 0, splat(math.inf, _MEDIAN_SAMPLE))
    for taken in range(count):
        sample[taken] = centers[uint64(start + taken * stride), uint64(axis)]
    values, median = load(sample, 0, _MEDIAN_SAMPLE), -math.inf
    for taken in range(count):
        rank = int64(count_bits(bits(values < sample[taken])))
        median = max(median, sample[taken] if 2 * rank <= count else -math.inf)
    return median


@inline
def _cheapest_cut(bins: Records) -> int:
    """How many bins to put on the low side, so that perimeter times bodies, over both sides, is least."""
    box, bodies = _nothing(), 0.0
    for cut in range(_BINS - 1, 0, -1):
        box, bodies = _union(box, load(bins[cut].box, 0, 4)), bodies + bins[cut].bodies
        bins[cut].cost = bodies * _half_perimeter(box)
    box, bodies = _nothing(), 0.0
    least, cheapest = math.inf, _BINS // 2
    for cut in range(1, _BINS):
        box, bodies = _union(box, load(bins[cut - 1].box, 0, 4)), bodies + bins[cut - 1].bodies
        cost = bodies * _half_perimeter(box) + bins[cut].cost
        least, cheapest = (cost, cut) if cost < least else (least, cheapest)
    return cheapest


@part
def _halve(boxes: Floats, centers: Floats, rows: Rows, start: int, stop: int, rule: int) -> int:
    """Split a run across its longer side, at a place judged from a sample. A leaf's run stays whole."""
    if stop - start <= LEAF_SIZE:
        return stop
    count = min(stop - start, _MEDIAN_SAMPLE if rule == MEDIAN else _COST_SAMPLE)
    stride = (stop - start) // count
    low = high = load(centers, 2 * start, 2)
    for taken in range(count):
        center = load(centers, 2 * (start + taken * stride), 2)
        low, high = minimum(low, center), maximum(high, center)
    axis = int64(lane(high - low, 1) > lane(high - low, 0))
    if rule == MEDIAN:
        pivot = _median(centers, start, stride, count, axis)
    else:
        origin, width = lane(low, axis), max(lane(high - low, axis) / _BINS, 1e-300)
        bins = local(_SCRATCH).bins[:]
        for each in bins:
            store(each.box, 0, _nothing())
            each.bodies = 0.0
        for taken in range(count):
            at = uint64(start + taken * stride)
            own = bins[uint64(min(int64((centers[at, uint64(axis)] - origin) * (1 / width)), _BINS - 1))]
            store(own.box, 0, _union(load(own.box, 0, 4), load(boxes, 4 * rows[at], 4)))
            own.bodies += 1
        pivot = origin + width * _cheapest_cut(bins)

    # Equal centres can leave one side empty. Then cut just below or just above one of them, on either axis.
    for attempt in range(5):
        middle = _partition(centers, rows, start, stop, axis, pivot)
        if start < middle < stop:
            return middle
        axis = attempt >> 1 & 1
        pivot = centers[start, axis]
        pivot += (attempt & 1) * (abs(pivot) * 2.0**-52 + 5e-324)
    return start + stop >> 1


@bare_kernel
def _split(
    boxes: Floats, centers: Floats, rows: Rows, nodes: Records, count: int, max_items: int, max_depth: int
) -> int:
    """Split the first `count` nodes, and in turn their children, reordering `centers` and `rows`.

    Returns the number of nodes.
    """
    at = 0
    while at < count:
        # Pass over leaves, and a root that has its children already.
        node = nodes[at]
        start, stop, rule = int64(node.start), int64(node.stop), int64(node.rule)
        xmin, ymin, xmax, ymax = node.region[0], node.region[1], node.region[2], node.region[3]
        x, y = (xmin + xmax) / 2, (ymin + ymax) / 2
        is_leaf = stop - start <= (LEAF_SIZE if rule == MEDIAN else max_items)
        if is_leaf or (rule == QUADRANTS and node.depth >= max_depth) or start >= len(rows):
            at += 1
            continue

        # Halve the node's bodies, and then each half.
        if rule == QUADRANTS:
            middle = _partition(centers, rows, start, stop, _Y, y)
            early = _partition(centers, rows, start, middle, _X, x)
            late = _partition(centers, rows, middle, stop, _X, x)
        else:
            middle = _halve(boxes, centers, rows, start, stop, rule)
            early = _halve(boxes, centers, rows, start, middle, rule)
            late = _halve(boxes, centers, rows, middle, stop, rule)

        # Each quarter that holds any becomes a child.
        cuts, first_child, depth = (start, early, middle, late, stop), count, node.depth + 1
        for quarter in range(4):
            size = cuts[quarter + 1] - cuts[quarter]
            if size:
                # An only child takes its parent's place, so that there are under two nodes for each body.
                child = nodes[at if size == stop - start else count]
                count += size < stop - start
                child.start, child.stop = cuts[quarter], cuts[quarter + 1]
                child.depth, child.rule = depth, rule
                child.region[0], child.region[2] = (x, xmax) if quarter & 1 else (xmin, x)
                child.region[1], child.region[3] = (y, ymax) if quarter & 2 else (ymin, y)
        if count > first_child:
            node.start, node.stop = len(rows) + first_child, len(rows) + count
            at += 1
    return count


@kernel
def _fit(bodies: Floats, size: int, runs: Rows, boxes: Floats, rows: Rows) -> None:
    """Fill in a tree's entries, given the rows of its `size` bodies. Children come after their parents."""
    for entry in range(size):
        store(boxes, 4 * entry, load(bodies, 4 * rows[entry], 4))
    for node in range(len(runs) - 1, -1, -1):
        box, lowest = _nothing(), NO_HIT
        for entry in range(runs[node, 0], runs[node, 1]):
            box, lowest = _union(box, load(boxes, 4 * entry, 4)), min(lowest, rows[uint64(entry)])
        store(boxes, 4 * (size + node), box)
        rows[size + node] = lowest


@inline
def _pair_up(
    boxes: Floats, rows: Rows, first: int, last: int, start: int, stop: int, keys: Bits, count: int
) -> int:
    """Emit the pairs of a group, the entries from `first` to `last`, with later ones of a run."""
    while start < stop:
        sides, hits = load_block(boxes, start), uint64(0)
        for member in range(first, last):
            later = lanes_before(start, stop) & ~lanes_before(start, max(member + 1, start))
            hits |= (touching(sides, box_at(boxes, member)) & later) << uint64(LANES * (member - first))
        while hits:
            bit = int64(lowest_bit(hits))
            row, other = rows[uint64(first + bit // LANES)], rows[uint64(start + bit % LANES)]
            count = emit(keys, count, min(row, other), max(row, other), True)
            hits &= hits - uint64(1)
        start += LANES
    return count


@inline
def _around(boxes: Floats, first: int, last: int) -> Box:
    xmin, ymin, xmax, ymax = box_at(boxes, first)
    for member in range(first + 1, last):
        box = box_at(boxes, member)
        xmin, ymin, xmax, ymax = min(xmin, box[0]), min(ymin, box[1]), max(xmax, box[2]), max(ymax, box[3])
    return xmin, ymin, xmax, ymax


@kernel
def _join(boxes: Floats, rows: Rows, runs: Rows, stack: Ints, cuts: Rows, keys: Bits, limit: int) -> int:
    """Emit the pairs of the groups between `cuts`. A group lies in one leaf, and descends the tree as one."""
    bodies, count = len(rows) - PADDING - len(runs), 0
    for group in range(len(cuts) - 1):
        first, last = int64(cuts[group]), int64(cuts[group + 1])
        box = _around(boxes, first, last)
        stack[0], top = 0, 1
        while top:
            top -= 1
            node = uint64(stack[uint64(top)])
            start, stop = int64(runs[node, 0]), int64(runs[node, 1])
            if start < bodies:
                count = _pair_up(boxes, rows, first, last, max(start, first), stop, keys, count)
            else:
                hits = touching(load_children(boxes, start), box) & lanes_before(start, stop)
                for child in range(FANOUT):
                    stack[uint64(top)] = start - bodies + child
                    top += int64(hits) >> child & 1
        if count > limit:
            break
    return count


@kernel
def prune(boxes: Floats, rows: Rows, ends: Ints, start: int, stop: int, keys: Bits, limit: int) -> int:
    """Emit the pairs of each entry from `start` to `stop` with the later ones before its place in `ends`."""
    count = 0
    for entry in range(start, stop):
        count = _pair_up(boxes, rows, entry, entry + 1, entry + 1, ends[entry], keys, count)
        if count > limit:
            break
    return count


class BoxTree:
    """A tree of boxes with up to four children a node. It never changes."""

    def __init__(self, bodies: Floats, order: Rows | Ints, runs: Rows, depths: Rows) -> None:
        """Fit the nodes, which have these `runs` and `depths`, around the rows `order` of `bodies`."""
        self.size, self.runs, self.depths = len(order), runs, depths
        self.depth = int(depths.max(initial=0))
        self.largest_leaf = int((runs[:, 1] - runs[:, 0]).max(initial=0))
        self.rows = np.zeros(self.size + len(runs) + PADDING, np.int32)  # a node has the lowest below it
        self.rows[: self.size] = order
        self.boxes = np.empty((len(self.rows), 4))
        self.boxes[-PADDING:] = 0
        if self.size:
            _fit(bodies, self.size, runs, self.boxes, self.rows)

    def refitted(self, bodies: Floats) -> "BoxTree":
        """The same shape around other boxes."""
        return BoxTree(bodies, self.rows[: self.size], self.runs, self.depths)

    @property
    def node_boxes(self) -> Floats:
        return self.boxes[self.size : -PADDING]

    @property
    def is_leaf(self) -> Any:
        return self.runs[:, 0] < self.size

    @property
    def piece_size(self) -> int:
        """How many queries make a piece of work that Ctrl-C can wait for."""
        return max(min(QUERIES_PER_PIECE, TESTS_PER_PIECE // (self.largest_leaf + 1)), 1)

    def pairs(self, max_pairs: int, sort: bool) -> Ints:
        """The rows of the bodies that overlap."""
        cuts = np.append(self.runs[:, 0].compress(self.is_leaf), np.int32(self.size))
        cuts.sort()
        if self.largest_leaf > _GROUP:
            cuts = np.union1d(cuts, np.arange(0, self.size, _GROUP, dtype=np.int32))
        pieces = [cuts[start : stop + 1] for start, stop in spans(len(cuts) - 1, self.piece_size)]

        def fill(piece: int, keys: Bits, limit: int) -> int:
            stack = np.empty(FANOUT * (self.depth + 3), np.int64)
            return _join(self.boxes, self.rows, self.runs, stack, pieces[piece], keys, limit)

        return collect_pairs(fill, [int(piece[-1] - piece[0]) for piece in pieces], max_pairs, sort)

    def stats(self) -> dict[str, Any]:
        sizes = np.diff(self.runs[self.is_leaf])
        return {
            "nodes": len(self.runs),
            "leaves": len(sizes),
            "depth": self.depth,
            "largest_leaf": int(sizes.max(initial=0)),
            "bytes": sum(array.nbytes for array in (self.boxes, self.rows, self.runs, self.depths)),
        }


_NO_ROWS = np.empty(0, np.int32)
EMPTY_TREE = BoxTree(np.empty((0, 4)), _NO_ROWS, _NO_ROWS.reshape(0, 2), _NO_ROWS)


def packed_tree(bodies: Floats, order: Ints, leaf_size: int) -> BoxTree:
    """A tree whose leaves take the bodies in the given order."""
    if not len(order):
        return EMPTY_TREE
    counts = [len(order), -(-len(order) // leaf_size)]  # entries on each level, from the bodies up
    while counts[-1] > 1:
        counts.append(-(-counts[-1] // FANOUT))
    levels: list[Ints] = []
    first = len(order)
    for count, below in itertools.pairwise(reversed(counts)):
        first, width = (first + count, FANOUT) if len(levels) < len(counts) - 2 else (0, leaf_size)
        cuts = first + np.minimum(np.arange(count + 1) * width, below)
        levels.append(np.column_stack([cuts[:-1], cuts[1:]]))
    depths = np.repeat(np.arange(len(levels), dtype=np.int32), counts[:0:-1])
    return BoxTree(bodies, order, np.concatenate(levels).astype(np.int32), depths)


def centers_of(bodies: Floats) -> Floats:
    corners = bodies.view(np.complex128)  # adds x and y at once, in one long loop
    centers = (corners[:, 0] + corners[:, 1]).view(np.float64)
    centers *= 0.5
    return centers.reshape(-1, 2)


def split_tree(
    bodies: Floats,
    rule: int,
    members: Rows | Ints | None = None,
    region: Box = (0.0, 0.0, 0.0, 0.0),
    max_items: int = LEAF_SIZE,
    max_depth: int = 0,
    roots: Ints | None = None,
) -> BoxTree:
    """A tree of all `bodies`, or of the rows `members`, split from the top by `rule`.

    `region` and `max_depth` are for QUADRANTS. Bodies centred outside `region` get a k-d tree beside it.
    With `roots`, each span of `members` gets a tree of its own, and the first nodes are their roots.
    """
    rows = np.arange(len(bodies), dtype=np.int32) if members is None else members.astype(np.int32)
    size = len(rows)
    if not size:
        return EMPTY_TREE
    centers = centers_of(bodies if members is None else bodies.take(members, axis=0))
    nodes, count = np.empty(2 * size + 1, _NODE), 1 if roots is None else len(roots)
    starts, stops, depths = nodes["start"], nodes["stop"], nodes["depth"]
    nodes[: count + 2] = 0, size, 0, rule, region
    if roots is not None:
        starts[:count], stops[:count] = roots.T
    elif rule == QUADRANTS:
        outside = is_outside(centers, region)
        if outside.all():
            nodes["rule"][0] = MEDIAN
        elif outside.any():  # a root above the quadtree's own joins it to the k-d tree
            order = outside.argsort(kind="stable")
            rows, centers, middle = rows[order], centers.take(order, axis=0), size - outside.sum()
            count, starts[:3], stops[:3] = 3, (size + 1, 0, middle), (size + 3, middle, size)
            depths[0], nodes["rule"][2] = -1, MEDIAN
    count = _split(bodies, centers, rows, nodes, count, max_items, max_depth)
    return BoxTree(bodies, rows, np.column_stack([starts[:count], stops[:count]]), depths[:count].copy())


def is_outside(points: Floats, region: Box) -> Any:
    x, y = points.T
    return (x < region[0]) | (y < region[1]) | (x > region[2]) | (y > region[3])


def sample_of(bodies: Floats) -> Floats:
    """A few hundred rows, taken at an odd stride, which sorted lattices seldom share."""
    return bodies[:: len(bodies) // _SAMPLE | 1]
