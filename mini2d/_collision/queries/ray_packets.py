"""Ray packets: runs of beams that share an origin, a radius and a filter, and so one search for candidates.

Neighbouring packets share that search too. Where too many shapes are in range, a packet looks only as far as
its horizon, and the beams that get past it are cast alone. None of these choices changes an answer. The
shapes that were hit are copied, and points and normals are worked out from the copies later, if ever.
"""

import math
import weakref

import numpy as np
from numba import int32, int64, uint64

from mini2d._collision.bodies import Bodies, Queries, body_of, has_compounds, shape_of, vector_of
from mini2d._collision.queries.batch import Axes, run_queries
from mini2d._collision.queries.packet_beams import (
    BEAMS,
    BUNDLE,
    FIRSTS,
    IN_DOUBT,
    aim_beams,
    cast_bundle,
    look_around,
)
from mini2d._collision.queries.packet_candidates import (
    CANDIDATES,
    MOST_WEIGHT,
    gather_all,
    gather_nearest,
    magnitude,
)
from mini2d._collision.queries.rays import Ray, aimed_ray, first_hit, record_surface, start_of
from mini2d._collision.store import Store
from mini2d._geometry.cast import cast_ray
from mini2d._geometry.shapes import Shape, circle, is_circle
from mini2d._results.queries import RayHits, lazy_hits
from mini2d._runtime.compile import bare_kernel, inline, kernel, pasted
from mini2d._runtime.lanes import LANES, first_at_least, value_for
from mini2d._runtime.limits import MAX_COORDINATE
from mini2d._runtime.structs import Struct, local, struct
from mini2d._runtime.threads import Lazy, run_spans
from mini2d._runtime.types import Array, Box, Boxes, Floats, Ints, Record, Records, Rows, Vectors
from mini2d._runtime.vector import (
    bits,
    convert,
    count_bits,
    load,
    lowest_bit,
    minimum,
    pack,
    prefetch,
    store,
    where,
)
from mini2d._spatial.collect import Buffers
from mini2d._spatial.entries import box_at
from mini2d._spatial.heap import NO_ROW

FEWEST_BEAMS = 6  # fewer are cast faster one by one

_KEPT_BUNDLES = 32  # packets of up to this many need not aim again, if all have the same directions
_WEIGHT_PER_BEAM = 6  # gathering this much costs about half of what one ray does
_MOST_SHARING, _MOST_SPREAD = (
    256,
    8,
)  # packets that share a search, and how many times one's area it may cover
_FEATURES_PER_RAY = 5  # discs and sides that cost a packet as much as a ray alone
_INNER = 0.7  # the share of a horizon that holds half of its area
_RETRY = 64  # after this many packets, the horizon is lifted, in case the crowd has been left behind

_BEAMS_PER_COPY = 8  # with more beams than this for each shape of the world, it is quicker to copy them all
_BEAMS_PER_RAY = 32  # that take as long
_BEAMS_AHEAD = 64  # of the directions that are being fetched
_SURFACES_PER_PIECE = 8192

Copies = tuple[Floats, Floats]  # rows of x, y, radius and corners; and the rest of each shape but a circle
_BEAMS_PER_RAY = 32  # that take as long
_SURFACES_PER_PIECE = 8192

_DIRECTIONS = Buffers(most=1 << 22)

_TALLY = np.dtype([(name, "i8") for name in ("beams", "features", "outer_hits", "escapes")])


@struct
class Packets(Struct):
    """The beams of `Queries` whose rows are packets. Their `count` is that of the beams."""

    starts: Ints  # the first beam of each packet, and then the number of beams
    directions: Vectors  # by beam, and then all over again. They start again only where a packet does.
    # If the caller's own directions have a row for each beam, they are checked and copied as they are cast.
    given_directions: Vectors
    has_bad_direction: bool
    reaches: Floats  # beside the directions, if a packet's own does not serve all its beams
    # By beam, in a world with compounds: 1, the time and the normal of those that were cast alone, or zeros.
    # A copy of the piece that such a beam has hit would not tell a seam from the surface.
    impacts: Boxes


@kernel
def find_packets(queries: Queries) -> Ints:
    """The `starts` of the runs among rays that each have a row of their own."""
    starts, count, each = np.empty(queries.count + 1, np.int64), 1, queries.ignored_each
    starts[0], has_own_ids = 0, len(queries.ignored) > each
    for query in range(1, queries.count):
        is_alike = _are_alike(queries, query - 1, query)
        is_alike &= vector_of(queries.points, query - 1) == vector_of(queries.points, query)
        for place in range(query * each, (query + has_own_ids) * each):
            is_alike &= queries.ignored[place] == queries.ignored[place - each]
        starts[count] = query
        count += not is_alike
    starts[count] = queries.count
    return starts[: count + 1].copy()


@inline
def _are_alike(queries: Queries, one: int, other: int) -> bool:
    return (
        (value_for(queries.arenas, one) == value_for(queries.arenas, other))
        & (value_for(queries.masks, one) == value_for(queries.masks, other))
        & (value_for(queries.radii, one) == value_for(queries.radii, other))
    )


@inline
def _beam_of(queries: Queries, packets: Packets, packet: int, row: int) -> Ray:
    """The ray of a packet along one row of the directions."""
    reach = packets.reaches[row] if len(packets.reaches) else value_for(queries.reaches, packet)
    return aimed_ray(start_of(queries, packet), vector_of(packets.directions, row), reach)


@inline
def _packet_at(packets: Packets, beam: int) -> int:
    return first_at_least(packets.starts, beam + 1, int64(0), len(packets.starts) - 1) - 1


@inline
def _neighbors(queries: Queries, packet: int, stop: int, horizon: float) -> tuple[int, Box, float]:
    """The end of the run from `packet` on that should share a search; its origins' box and its reach."""
    (left, low), reach = vector_of(queries.points, packet), value_for(queries.reaches, packet)
    right, high, scale = left, low, 0.5 / (min(reach, horizon) + 1e-200)
    shared, other = (packet + 1, (left, low, right, high), reach), packet + 1
    while other < stop and _are_alike(queries, packet, other):
        (x, y), reach = vector_of(queries.points, other), max(reach, value_for(queries.reaches, other))
        left, low, right, high, other = min(left, x), min(low, y), max(right, x), max(high, y), other + 1
        spread = (1 + (right - left) * scale) * (1 + (high - low) * scale)
        if spread > _MOST_SPREAD:
            break
        if spread <= other - packet + 1:
            shared = other, (left, low, right, high), reach
    return shared


@bare_kernel
def _cast_alone(
    bodies: Bodies,
    queries: Queries,
    packets: Packets,
    packet: int,
    first: int,
    flags: int,
    shapes: Rows,
    distances: Floats,
) -> None:
    """Cast the flagged beams of the bundle that starts with the beam `first`."""
    while flags:
        beam = first + int64(lowest_bit(flags))
        flags &= flags - uint64(1)
        ray = _beam_of(queries, packets, packet, beam % len(packets.directions))
        hit = first_hit(bodies, queries, packet, ray)
        shapes[beam], distances[beam] = hit.shape, hit.time * ray.speed
        if len(packets.impacts):
            store(packets.impacts, 4 * beam, pack((1.0, hit.time, hit.normal_x, hit.normal_y)))


@inline
def _report(
    beams: Record,
    firsts: Record,
    reach: float,
    horizon: float,
    shapes: Rows,
    distances: Floats,
    tally: Record,
) -> int:
    """Write a bundle's hits. Returns bits for the beams that got past the horizon."""
    escapes = outer_hits = uint64(0)
    for at in range(0, beams.count, LANES):
        first, best = load(firsts.shape, at, LANES), load(firsts.distance, at, LANES)
        is_miss = first == NO_ROW
        if horizon < reach:
            escapes |= bits(is_miss & (minimum(load(beams.reach, at, LANES), reach) > horizon)) << uint64(at)
            outer_hits += count_bits(bits((first != NO_ROW) & (best > _INNER * horizon)))
        if at + LANES <= beams.count:
            store(shapes, at, convert(where(is_miss, -1, first), int32))
            store(distances, at, where(is_miss, math.inf, best))
    for beam in range(beams.count & -LANES, beams.count):
        is_hit = firsts.shape[beam] != NO_ROW
        shapes[beam], distances[beam] = (
            (int64(firsts.shape[beam]), firsts.distance[beam]) if is_hit else (-1, math.inf)
        )
    escapes &= ~uint64(0) >> uint64(BUNDLE - beams.count)
    tally.escapes += int64(count_bits(escapes))
    tally.outer_hits += int64(outer_hits)
    return escapes


@inline
def _take_directions(packets: Packets, start: int, stop: int) -> None:
    """Copy some of the given directions, with zeros for bad numbers, and start fetching those that follow."""
    given, own, bad = packets.given_directions, packets.directions, uint64(0)
    for beam in range(start, stop - 3, 4):
        prefetch(given, 2 * (beam + _BEAMS_AHEAD))
        prefetch(own, 2 * (beam + _BEAMS_AHEAD))
        numbers = load(given, 2 * beam, 8)
        is_good = magnitude(numbers) <= MAX_COORDINATE
        store(own, 2 * beam, where(is_good, numbers, 0.0))
        bad |= bits(is_good) ^ uint64(255)
    for beam in range(stop - (stop - start) % 4, stop):
        pair = load(given, 2 * beam, 2)
        store(own, 2 * beam, where(magnitude(pair) <= MAX_COORDINATE, pair, 0.0))
        bad |= bits(magnitude(pair) <= MAX_COORDINATE) ^ uint64(3)
    if bad:
        packets.has_bad_direction = True


@pasted
def _cast_packet(
    bodies: Bodies,
    queries: Queries,
    packets: Packets,
    packet: int,
    span: tuple[int, int],
    horizon: float,
    near: Record,
    bundles: Records,
    tally: Record,
    shapes: Rows,
    distances: Floats,
) -> None:
    """Cast a span of one packet's beams. `near` holds all within `horizon`, unless that is negative."""
    if len(packets.given_directions):
        _take_directions(packets, span[0], span[1])
    start, reach, firsts = start_of(queries, packet), value_for(queries.reaches, packet), local(FIRSTS)
    around = (
        look_around(bodies, queries, packet, start, min(reach, horizon), near) if horizon >= 0 else IN_DOUBT
    )

    # All beams hit a shape that holds their origin.
    if around == NO_ROW:
        tally.features += near.discs_seen + near.sides_seen
        tally.beams += span[1] - span[0]
    elif around != IN_DOUBT:
        for beam in range(uint64(span[0]), uint64(span[1])):
            shapes[beam], distances[beam] = around, 0.0
        return

    # Cast a bundle at a time, and then alone those beams that it leaves.
    first_row = int64(uint64(span[0]) % uint64(len(packets.directions)))
    for done in range(0, span[1] - span[0], BUNDLE):
        first, row, count = span[0] + done, first_row + done, min(span[1] - span[0] - done, BUNDLE)
        left = ~uint64(0) >> uint64(BUNDLE - count)
        if around == NO_ROW:
            beams = bundles[uint64(done) // uint64(BUNDLE) % uint64(_KEPT_BUNDLES)]
            if beams.first != row or beams.count != count:
                aim_beams(packets.directions, packets.reaches, row, count, beams)
            doubts = cast_bundle(near, start, min(reach, horizon), beams, firsts)
            left &= doubts | _report(beams, firsts, reach, horizon, shapes[first:], distances[first:], tally)
        if left:
            _cast_alone(bodies, queries, packets, packet, first, left, shapes, distances)


@inline
def _next_horizon(horizon: float, tally: Record) -> float:
    """Draw it in if its outer half stopped too few beams to pay, and push it out if more would."""
    is_cheap = 8 * tally.features < tally.beams
    if not is_cheap and 2 * _FEATURES_PER_RAY * tally.outer_hits < tally.features:
        return 0.85 * horizon
    gain = tally.escapes if is_cheap else min(tally.escapes, tally.outer_hits)
    return 1.2 * horizon if _FEATURES_PER_RAY * gain > tally.features else horizon


@bare_kernel
def _cast_span(
    bodies: Bodies,
    queries: Queries,
    start: int,
    stop: int,
    packets: Packets,
    candidates: Records,
    bundles: Records,
    shapes: Rows,
    distances: Floats,
) -> None:
    for place in range(len(bundles)):
        bundles[place].count = 0
    near = candidates[0]  # taken here, since a record does not keep its array alive
    packet, last, tally = _packet_at(packets, start), _packet_at(packets, stop - 1) + 1, local(_TALLY)
    horizon = math.inf
    retry = packet  # the next that tries its whole reach
    lonely, pause = packet, 1  # those before `lonely` search alone, for ever longer while sharing fails
    while packet < last:
        # Choose the packets that will share a search.
        beams = min(packets.starts[packet + 1], stop) - max(packets.starts[packet], start)
        hope = math.inf if packet >= retry else horizon
        end, area, reach = _neighbors(
            queries, packet, packet + 1 if packet < lonely else min(last, packet + _MOST_SHARING), hope
        )

        # Gather all in their reach. If that is too much, each searches alone, and as far as it can afford.
        budget = min(_WEIGHT_PER_BEAM * (beams + 10) * min(end - packet, _MOST_SPREAD), MOST_WEIGHT)
        wanted, sight = min(reach, hope), -1.0
        if wanted >= 0 and (end > packet + 1 or beams >= FEWEST_BEAMS):
            if gather_all(bodies, queries, packet, area, wanted, budget, near):
                sight = wanted
            elif end == packet + 1:
                sight = gather_nearest(bodies, queries, packet, wanted, budget, near)
            else:
                lonely, pause = packet + pause, min(2 * pause, _RETRY)
                continue
            if end > packet + 1:
                pause = 1
            if packet >= retry:
                retry = packet + _RETRY
            horizon = hope if sight == wanted else min(sight, max(horizon, 0.25 * sight))

        # Cast them, and learn from them how far the next should look.
        tally.beams = tally.features = tally.outer_hits = tally.escapes = 0
        for member in range(packet, end):
            span = max(packets.starts[member], start), min(packets.starts[member + 1], stop)
            _cast_packet(
                bodies, queries, packets, member, span, sight, near, bundles, tally, shapes, distances
            )
        if 0 < sight < reach and tally.beams:
            horizon = _next_horizon(horizon, tally)
        packet = end


@kernel
def _cast_packets(
    bodies: Bodies, queries: Queries, start: int, stop: int, packets: Packets, shapes: Rows, distances: Floats
) -> None:
    """The first shape, or -1, and its distance for the beams from `start` to `stop`."""
    candidates, bundles = np.empty(1, CANDIDATES), np.empty(_KEPT_BUNDLES, BEAMS)
    _cast_span(bodies, queries, start, stop, packets, candidates, bundles, shapes, distances)


@kernel
def _copy_hit_shapes(bodies: Bodies, shapes: Rows) -> tuple[Copies, Ints]:
    """The copies, and their ids with a last one of -1. From then on `shapes` names copies."""
    count, copies_all = bodies.shape_count, _BEAMS_PER_COPY * bodies.shape_count <= len(shapes)
    numbers = np.empty(1 if copies_all else len(shapes) + 1, np.int32)
    if not copies_all:  # a run of beams on one shape shares a copy
        count, last = 0, int64(-1)
        for beam in range(len(shapes)):
            number = numbers[count] = shapes[beam]
            count += (number != last) & (number >= 0)
            shapes[beam], last = count - 1 if number >= 0 else -1, number
    pivots, cores, ids = np.empty((count, 4)), np.empty((count, 5)), np.empty(count + 1, np.int64)
    for place in range(count):
        number = place if copies_all else numbers[place]
        shape, ids[place] = shape_of(bodies, number), bodies.id[body_of(bodies, number)]
        store(pivots, 4 * place, pack((shape.x, shape.y, shape.radius, float(shape.corners))))
        if not is_circle(shape):
            store(cores, 5 * place, pack((shape.half_x, shape.half_y, shape.cos, shape.sin)))
            cores[place, 4] = shape.first
    ids[count] = -1
    return (pivots, cores), ids


@inline
def _copied(copies: Copies, place: int) -> Shape:
    (x, y, radius, corners), core = box_at(copies[0], place), copies[1][uint64(place)]
    if corners == 1:
        return circle(x, y, radius)
    return Shape(x, y, radius, core[0], core[1], core[2], core[3], int64(core[4]), int64(corners))


@bare_kernel
def _find_surfaces(
    queries: Queries,
    start: int,
    stop: int,
    packets: Packets,
    places: Rows,
    copies: Copies,
    vertices: Floats,
    points: Floats,
    normals: Floats,
) -> None:
    """Cast the beams from `start` to `stop` again, each at the copy of the one shape that it hit."""
    for packet in range(_packet_at(packets, start), _packet_at(packets, stop - 1) + 1):
        before = packets.starts[packet] - packets.starts[packet] % len(packets.directions)
        for beam in range(max(packets.starts[packet], start), min(packets.starts[packet + 1], stop)):
            ray, impact = _beam_of(queries, packets, packet, beam - before), (math.inf, 0.0, 0.0)
            if len(packets.impacts) and packets.impacts[beam, 0]:
                impact = packets.impacts[beam, 1], packets.impacts[beam, 2], packets.impacts[beam, 3]
            elif places[beam] >= 0:
                impact = cast_ray(ray.circle, _copied(copies, places[beam]), ray.dx, ray.dy, vertices)
            record_surface(ray, impact, beam, points, normals)


class _Scan:
    """Packets that have been cast. It owns all that it reads later, but for vertices, which never change."""

    def __init__(
        self, store: Store, queries: Queries, packets: Packets, shape: Axes, order: Ints | None = None
    ) -> None:
        """`order` is the place of each beam among the rays, if that is not its own."""
        self._queries, self._packets, self._shape, self._order = queries, packets, shape, order
        count = queries.count
        block = np.empty(count + count // 2 + 1)  # malloc keeps one large block for reuse, but not two
        self._distances, self._places = block[:count], block[count:].view(np.int32)[:count]
        if len(packets.given_directions):
            buffer = _DIRECTIONS.take(2 * count)
            packets.directions = buffer[: 2 * count].view(np.float64).reshape(count, 2)
            weakref.finalize(self, _DIRECTIONS.give_back, buffer).atexit = False
        if has_compounds(store.bodies):
            packets.impacts = np.zeros((count, 4))
        run_queries(
            store, _cast_packets, queries, packets, self._places, self._distances, ease=_BEAMS_PER_RAY
        )
        packets.given_directions = packets.directions[:0]
        self._copies, self._ids = _copy_hit_shapes(store.bodies, self._places)
        self._vertices = store.bodies.vertices
        self._surfaces: Lazy[tuple[Floats, Floats]] = Lazy()

    def _surfaces_now(self) -> tuple[Floats, Floats]:
        points, normals = np.empty((len(self._places), 2)), np.empty((len(self._places), 2))
        hit, flat = (self._places, self._copies, self._vertices), (points.reshape(-1), normals.reshape(-1))

        def find(start: int, stop: int) -> None:
            _find_surfaces(self._queries, start, stop, self._packets, *hit, *flat)

        run_spans(find, len(points), _SURFACES_PER_PIECE)
        return points, normals

    def read(self, name: str) -> Array:
        flat: Array = self._distances
        if name == "indices":
            flat = self._ids.take(self._places)
        elif name != "distances":
            flat = self._surfaces.get(self._surfaces_now)[name == "normals"]
        if self._order is not None:
            by_beam, flat = flat, np.empty_like(flat)
            flat[self._order] = by_beam
        return flat.reshape(self._shape + flat.shape[1:])


def cast_packets(
    store: Store, queries: Queries, packets: Packets, shape: Axes, order: Ints | None = None
) -> RayHits:
    """All but the distances is worked out when it is first read."""
    return lazy_hits(_Scan.read, _Scan(store, queries, packets, shape, order))
