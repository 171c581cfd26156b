"""A packet is one leaf of the queries' tree: eight queries that walk the points' tree together.

Two tests prune the walk. The packet's box picks among a node's eight children at once. Each query's own
limit then confirms a node, so that a packet which straddles a gap, or mixes radii, does not search it all.
"""

from typing import NamedTuple

from mini2d._runtime.compile import inline
from mini2d._runtime.lanes import LANES, item
from mini2d._runtime.types import Floats
from mini2d._runtime.vector import Vector, load
from mini2d._spatial.points.metric import BoxLanes, Period, squared_gap, squared_length
from mini2d._spatial.points.tree import PointTree, node_box, sibling_boxes

# The points, the queries, the period, each query's squared radius by its place (negative for padding), and
# whether the queries are the points themselves.
Search = tuple[PointTree, PointTree, Period, Floats, bool]


class Packet(NamedTuple):
    x: Vector
    y: Vector
    box: BoxLanes
    period: Period


@inline
def load_packet(queries: PointTree, leaf: int, period: Period) -> Packet:
    x, y = load(queries.xs, LANES * leaf, LANES), load(queries.ys, LANES * leaf, LANES)
    return Packet(x, y, node_box(queries.boxes, leaf), period)


@inline
def to_siblings(packet: Packet, tree: PointTree, first: int) -> Vector:
    """The squared gap from the whole packet to each of the eight nodes from `first` on."""
    return squared_gap(packet.box, sibling_boxes(tree.boxes, first), packet.period)


@inline
def to_node(packet: Packet, tree: PointTree, node: int) -> Vector:
    """The squared gap from each query to `node`."""
    return squared_gap((packet.x, packet.y, packet.x, packet.y), node_box(tree.boxes, node), packet.period)


@inline
def to_point(packet: Packet, tree: PointTree, place: int) -> Vector:
    """The squared distance from each query to one point; NaN for padding."""
    return squared_length(packet.x - item(tree.xs, place), packet.y - item(tree.ys, place), packet.period)
