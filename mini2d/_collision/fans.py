"""Fans: runs of rays that share an origin, a radius and a filter, and so one search for the shapes near them.

Neighbouring fans share that search too. Where too many shapes are in range, a fan looks only as far as its
horizon, and the beams that get past it are cast alone. None of these choices changes an answer.
"""

import math

import numpy as np
from numba import int32, int64, uint64

from mini2d._collision.beams import FIRSTS, IN_DOUBT, cast_bundle, look_around
from mini2d._collision.bodies import Bodies, Queries, vector_of
from mini2d._collision.bundles import BEAMS, BUNDLE, aim_beams
from mini2d._collision.gathering import gather_all, gather_nearest
from mini2d._collision.queries import filter_of
from mini2d._collision.rays import Ray, aimed_ray, first_hit, start_of
from mini2d._collision.scenery import MOST_WEIGHT, SCENERY
from mini2d._runtime.compile import bare_kernel, inline, kernel, pasted
from mini2d._runtime.lanes import LANES, first_at_least, value_for
from mini2d._runtime.structs import Struct, local, struct
from mini2d._runtime.types import Box, Floats, Ints, Record, Records, Rows, Vectors
from mini2d._runtime.vector import (
    bits,
    convert,
    count_bits,
    load,
    lowest_bit,
    minimum,
    store,
    where,
)
from mini2d._spatial.heap import NO_ROW

FEWEST_BEAMS = 6  # fewer are cast faster one by one

_KEPT_BUNDLES = 32  # fans of up to this many need not aim again, if all have the same directions
_WEIGHT_PER_BEAM = 6  # gathering this much costs about half of what one ray does
_MOST_SHARING, _MOST_SPREAD = 256, 8  # fans that share a search, and how many times one's area it may cover
_FEATURES_PER_RAY = 5  # discs and sides that cost a fan as much as a ray alone
_INNER = 0.7  # the share of a horizon that holds half of its area
_RETRY = 64  # after this many fans, the horizon is lifted, in case the crowd has been left behind

_TALLY = np.dtype([(name, "i8") for name in ("beams", "features", "outer_hits", "escapes")])


@struct
class Fans(Struct):
    """The beams of `Queries` whose rows are fans. Their `count` is that of the beams."""

    starts: Ints  # the first beam of each fan, and then the number of beams
    directions: Vectors  # by beam, and then all over again. They start again only where a fan does.
    reaches: Floats  # beside the directions, if a fan's own does not serve all its beams


@kernel
def find_fans(queries: Queries) -> Ints:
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
def beam_of(queries: Queries, fans: Fans, fan: int, row: int) -> Ray:
    """The ray of a fan along one row of the directions."""
    reach = fans.reaches[row] if len(fans.reaches) else value_for(queries.reaches, fan)
    return aimed_ray(start_of(queries, fan), vector_of(fans.directions, row), reach)


@inline
def fan_at(fans: Fans, beam: int) -> int:
    return first_at_least(fans.starts, beam + 1, int64(0), len(fans.starts) - 1) - 1


@inline
def _neighbors(queries: Queries, fan: int, stop: int, horizon: float) -> tuple[int, Box, float]:
    """The end of the run of fans, from `fan` on, that should share a search; their origins' box and reach."""
    (left, low), reach = vector_of(queries.points, fan), value_for(queries.reaches, fan)
    right, high, scale = left, low, 0.5 / (min(reach, horizon) + 1e-200)
    shared, other = (fan + 1, (left, low, right, high), reach), fan + 1
    while other < stop and _are_alike(queries, fan, other):
        (x, y), reach = vector_of(queries.points, other), max(reach, value_for(queries.reaches, other))
        left, low, right, high, other = min(left, x), min(low, y), max(right, x), max(high, y), other + 1
        spread = (1 + (right - left) * scale) * (1 + (high - low) * scale)
        if spread > _MOST_SPREAD:
            break
        if spread <= other - fan + 1:
            shared = other, (left, low, right, high), reach
    return shared


@bare_kernel
def _cast_alone(
    bodies: Bodies,
    queries: Queries,
    fans: Fans,
    fan: int,
    row: int,
    flags: int,
    shapes: Rows,
    distances: Floats,
) -> None:
    """Cast the flagged beams of a bundle whose directions start at `row`."""
    while flags:
        beam, flags = int64(lowest_bit(flags)), flags & flags - uint64(1)
        ray = beam_of(queries, fans, fan, row + beam)
        shapes[beam], time, _, _ = first_hit(bodies, queries, fan, ray, filter_of(queries, fan), -1)
        distances[beam] = time * ray.speed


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


@pasted
def _cast_fan(
    bodies: Bodies,
    queries: Queries,
    fans: Fans,
    fan: int,
    span: tuple[int, int],
    horizon: float,
    near: Record,
    bundles: Records,
    tally: Record,
    shapes: Rows,
    distances: Floats,
) -> None:
    """Cast a span of one fan's beams. `near` holds all within `horizon`, unless that is negative."""
    start, reach, firsts = start_of(queries, fan), value_for(queries.reaches, fan), local(FIRSTS)
    around = look_around(bodies, queries, fan, start, min(reach, horizon), near) if horizon >= 0 else IN_DOUBT
    if around == NO_ROW:
        tally.features += near.discs_seen + near.sides_seen
        tally.beams += span[1] - span[0]
    elif around != IN_DOUBT:
        for beam in range(uint64(span[0]), uint64(span[1])):
            shapes[beam], distances[beam] = around, 0.0
        return
    first_row = int64(uint64(span[0]) % uint64(len(fans.directions)))
    for done in range(0, span[1] - span[0], BUNDLE):
        first, row, count = span[0] + done, first_row + done, min(span[1] - span[0] - done, BUNDLE)
        left = ~uint64(0) >> uint64(BUNDLE - count)
        if around == NO_ROW:
            beams = bundles[uint64(done) // uint64(BUNDLE) % uint64(_KEPT_BUNDLES)]
            if beams.first != row or beams.count != count:
                aim_beams(fans.directions, fans.reaches, row, count, beams)
            doubts = cast_bundle(near, start, min(reach, horizon), beams, firsts)
            left &= doubts | _report(beams, firsts, reach, horizon, shapes[first:], distances[first:], tally)
        if left:
            _cast_alone(bodies, queries, fans, fan, row, left, shapes[first:], distances[first:])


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
    fans: Fans,
    scenery: Records,
    bundles: Records,
    shapes: Rows,
    distances: Floats,
) -> None:
    for place in range(len(bundles)):
        bundles[place].count = 0
    near = scenery[0]  # taken here, since a record does not keep its array alive
    fan, last, tally = fan_at(fans, start), fan_at(fans, stop - 1) + 1, local(_TALLY)
    horizon, retry, lonely, pause = math.inf, fan, fan, 1
    while fan < last:
        beams = min(fans.starts[fan + 1], stop) - max(fans.starts[fan], start)
        hope = math.inf if fan >= retry else horizon
        end, area, reach = _neighbors(
            queries, fan, fan + 1 if fan < lonely else min(last, fan + _MOST_SHARING), hope
        )
        budget = min(_WEIGHT_PER_BEAM * (beams + 10) * min(end - fan, _MOST_SPREAD), MOST_WEIGHT)
        wanted, sight = min(reach, hope), -1.0
        if wanted >= 0 and (end > fan + 1 or beams >= FEWEST_BEAMS):
            if gather_all(bodies, queries, fan, area, wanted, budget, near):
                sight = wanted
            elif end == fan + 1:
                sight = gather_nearest(bodies, queries, fan, wanted, budget, near)
            else:
                lonely, pause = fan + pause, min(2 * pause, _RETRY)
                continue
            pause, retry = 1 if end > fan + 1 else pause, fan + _RETRY if fan >= retry else retry
            horizon = hope if sight == wanted else min(sight, max(horizon, 0.25 * sight))
        tally.beams = tally.features = tally.outer_hits = tally.escapes = 0
        for member in range(fan, end):
            span = max(fans.starts[member], start), min(fans.starts[member + 1], stop)
            _cast_fan(bodies, queries, fans, member, span, sight, near, bundles, tally, shapes, distances)
        if 0 < sight < reach and tally.beams:
            horizon = _next_horizon(horizon, tally)
        fan = end


@kernel
def cast_fans(
    bodies: Bodies, queries: Queries, start: int, stop: int, fans: Fans, shapes: Rows, distances: Floats
) -> None:
    """The first shape, or -1, and its distance for the beams from `start` to `stop`."""
    scenery, bundles = np.empty(1, SCENERY), np.empty(_KEPT_BUNDLES, BEAMS)
    _cast_span(bodies, queries, start, stop, fans, scenery, bundles, shapes, distances)
