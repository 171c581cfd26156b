"""Links: the pairs that touch or may within the step, each as a line that the two must not cross."""

import math

import numpy as np
from numba import int64, uint64

from mini2d._arrays import Bits, Floats, Ints
from mini2d._narrow.cast import cast_shape, rounding_slop
from mini2d._narrow.contact import contact_between
from mini2d._narrow.shape import CIRCLE, POOL, Shape, Shapes, is_upright, shape_of, shifted
from mini2d._runtime.compile import bare_kernel, inline, kernel, pasted, step
from mini2d._runtime.vector import bits, lane, load, lowest_bit, pack, shuffle, where
from mini2d._world.contact_kernels import rows_of
from mini2d._world.motion.discs import BLOCK, DISC_WORDS, disc_lines, list_discs
from mini2d._world.motion.movers import Record, Records, Traits
from mini2d._world.motion.surfaces import (
    FLUSH,
    SAME_WAY,
    SUNK,
    Line,
    faces,
    gap_along,
    hides,
    is_one_way,
    out_of_seam,
    way_across,
)

# Loads are the relative accelerations that the link last caused. They start the next step's search.
LINK = np.dtype(
    [
        ("key", "u8"),
        ("a", "u4"),  # places
        ("b", "u4"),
        ("nx", "f8"),  # from a to b
        ("ny", "f8"),
        ("gap", "f8"),  # inf once the link is cut
        ("friction", "f8"),
        ("load", "f8"),
        ("drag", "f8"),
    ],
    align=True,
)

_GRAZE = 0.02  # pushable bodies sag, so they go past corners that they cut by this share of a girth
_SLOW = 0.5 * _GRAZE  # pairs that move by less than this share of a girth need no cast

_swapped = shuffle(1, 0)


@inline
def pair_girth(a: Record, b: Record) -> float:
    """The girth of the thinner of the bodies that can be pushed."""
    return min(a.girth if a.inverse_mass > 0 else math.inf, b.girth if b.inverse_mass > 0 else math.inf)


@step
def _nearest_line(shapes: Shapes, row_a: int, row_b: int, graze: float) -> Line:
    """Corners that overlap by less than `graze` both ways have none, so boxes slide over a row of boxes."""
    a, b, vertices = shape_of(shapes, row_a), shape_of(shapes, row_b), shapes[POOL]
    gap, x, y = contact_between(a, b, vertices)
    if graze > 0 and gap > -graze and way_across(a, b, x, y, vertices)[0] > -graze:
        gap = math.inf
    return gap, x, y


@inline
def _line_now(shapes: Shapes, row_a: int, row_b: int, graze: float) -> Line:
    kind, position, radius = shapes[0], shapes[1], shapes[2]
    x, y = position[row_b, 0] - position[row_a, 0], position[row_b, 1] - position[row_a, 1]
    square = x * x + y * y
    if (kind[row_a] | kind[row_b]) != CIRCLE or square < 1e-280:
        return _nearest_line(shapes, row_a, row_b, graze)
    distance = math.sqrt(square)
    return distance - (radius[row_a] + radius[row_b]), x / distance, y / distance


@step
def _line_at_impact(shapes: Shapes, row_a: int, row_b: int, dx: float, dy: float, graze: float) -> Line:
    """Where b, moving by `dx, dy` against a, will really meet it. The nearest line would stop a near miss."""
    a, b = shape_of(shapes, row_a), shape_of(shapes, row_b)
    time, x, y = cast_shape(b, a, dx, dy, graze + rounding_slop(a, b), shapes[POOL])
    return math.inf if time == math.inf else -time * (x * dx + y * dy), x, y


@step
def _passes(one_way: Floats, row: int, line: Line, dx: float, dy: float, depth: float) -> bool:
    """Whether a body that moves by `dx, dy` against `row`, and may be `depth` deep in it, goes through."""
    gap, x, y = line
    if not is_one_way(one_way, row):
        return False
    is_leaving = gap < 0 and depth < math.inf and one_way[row, 0] * dx + one_way[row, 1] * dy > 0
    return is_leaving or gap < -depth or not faces(one_way, row, x, y)


@inline
def _ground(links: Records, index: int, place: int) -> tuple[int, int, float]:
    """The row and place at a link's other end, and the sign that turns its normal out of that body."""
    link = links[index]
    row_a, row_b = rows_of(link.key)
    return (row_a, link.a, 1.0) if link.b == place else (row_b, link.b, -1.0)


@step
def _onto_ramp(ramp: Shape, body: Shape, floor: Line, dx: float, dy: float, vertices: Floats) -> Line:
    """The line that a body would meet if it had not sagged into the floor, below the foot of the ramp."""
    lift, up_x, up_y = floor
    down = min(dx * up_x + dy * up_y, 0.0)
    lifted = shifted(body, lift * up_x, lift * up_y)
    time, x, y = cast_shape(
        lifted, ramp, dx - down * up_x, dy - down * up_y, rounding_slop(body, ramp), vertices
    )
    if time == math.inf:
        return math.inf, x, y
    return gap_along(ramp, body, x, y, vertices), x, y


@pasted
def _smooth_seams(
    shapes: Shapes, movers: Records, links: Records, place: int, first: int, after: Ints
) -> bool:
    """Among a body's links to what cannot be pushed, cut any that another's surface hides, and say if so."""
    girth, vertices = movers[place].girth, shapes[POOL]
    index, has_cuts = first, False
    while index >= 0:
        link, (row, ground, sign) = links[index], _ground(links, index, place)
        shape, other_index = shape_of(shapes, row), first
        while other_index >= 0 and link.gap < math.inf:
            other, (other_row, other_ground, other_sign) = (
                links[other_index],
                _ground(links, other_index, place),
            )
            x, y = other_sign * other.nx, other_sign * other.ny
            agreement = sign * (link.nx * x + link.ny * y)
            one, two = movers[ground], movers[other_ground]
            if other.gap < math.inf and agreement < SAME_WAY and one.dx == two.dx and one.dy == two.dy:
                surface = shape_of(shapes, other_row)
                if hides(surface, x, y, shape, girth, vertices):
                    link.gap = math.inf
                elif other.gap <= FLUSH * girth:
                    body = shape_of(shapes, rows_of(link.key)[0] + rows_of(link.key)[1] - row)
                    line = math.inf, x, y
                    if max(link.gap, other.gap) < 0:
                        line = out_of_seam(
                            shape, surface, body, sign * link.nx, sign * link.ny, girth, vertices
                        )
                    if (
                        line[0] == math.inf
                        and not is_upright(shape)
                        and min(link.gap, other.gap) > -SUNK * girth
                    ):
                        dx, dy = movers[place].dx - one.dx, movers[place].dy - one.dy
                        line = _onto_ramp(shape, body, (FLUSH * girth - other.gap, x, y), dx, dy, vertices)
                    if line[0] < math.inf:
                        link.gap, link.nx, link.ny = line[0], sign * line[1], sign * line[2]
            other_index = after[other_index]
        index, has_cuts = after[index], has_cuts | (link.gap == math.inf)
    return has_cuts


@inline
def _recall(link: Record, pair: tuple[int, int], loaded: Ints, loads: Floats, old: int) -> int:
    """Give a link the old loads of its pair of ids, looked for from `old` on. Returns where to look next."""
    ids = pack(pair)
    while old < uint64(len(loaded)):
        old_ids = load(loaded, 2 * old, 2)
        same = old_ids == ids
        is_earlier = bits(old_ids < ids) & (bits(same) << uint64(1) | uint64(1))
        if not is_earlier:  # whether the pair is there is anyone's guess, so that takes no branch
            found = where(same & _swapped(same, same), load(loads, 2 * old, 2), 0.0)
            link.load, link.drag = lane(found, 0), lane(found, 1)
            return old + uint64(bits(same) == uint64(3))
        old += uint64(1)
    link.load = link.drag = 0.0
    return old


@pasted
def _draw(shapes: Shapes, traits: Traits, a: Record, b: Record, dt: float, link: Record) -> bool:
    """Fill in the line and the friction of a link between any two bodies, unless they need none."""
    trigger, friction, one_way = traits[1], traits[7], traits[8]
    row_a, row_b = rows_of(link.key)
    if not (a.is_linkable & b.is_linkable) or trigger[row_a] | trigger[row_b]:
        return False
    if a.inverse_mass + b.inverse_mass == 0:
        return False
    dx, dy, girth = b.dx - a.dx, b.dy - a.dy, pair_girth(a, b)
    graze = 0.0 if (a.inverse_mass == 0) | (b.inverse_mass == 0) else _GRAZE * min(a.girth, b.girth)
    gap, x, y = _line_now(shapes, row_a, row_b, graze)
    if (gap + x * dx + y * dy < 0) & (gap > 0) & (dx * dx + dy * dy > (_SLOW * girth) ** 2):
        gap, x, y = _line_at_impact(shapes, row_a, row_b, dx, dy, graze)
        if gap == math.inf:
            return False
    elif gap + min(x * dx + y * dy, 0.0) > a.reach + b.reach:
        return False

    fall = (abs(b.gx - a.gx) + abs(b.gy - a.gy)) * dt * dt
    if is_one_way(one_way, row_a) | is_one_way(one_way, row_b):
        depth = math.inf if link.load > 0 else SUNK * girth + fall
        if _passes(one_way, row_a, (gap, x, y), dx, dy, depth):
            return False
        if _passes(one_way, row_b, (gap, -x, -y), -dx, -dy, depth):
            return False
    link.gap = gap - max(0.25 * fall - girth, 0.0)  # a skin, lest a point sag through a line
    link.nx, link.ny, link.friction = x, y, math.sqrt(friction[row_a] * friction[row_b])
    return True


Work = tuple[Floats, Ints, Floats, Ints]


def work_for(movers: int, keys: int, room: Floats) -> Work:
    """The working arrays of `find_links`, with `DISC_WORDS` of `room` for each mover."""
    ends, lines = np.empty((2, BLOCK), np.int64), np.empty((4, BLOCK))
    return room[: movers * DISC_WORDS], ends, lines, np.empty(movers + keys, np.int64)


@bare_kernel
def find_links(
    shapes: Shapes,
    traits: Traits,
    ids: Ints,
    movers: Records,
    rows: Ints,
    places: Ints,
    keys: Bits,
    loaded: Ints,
    loads: Floats,
    dt: float,
    links: Records,
    work: Work,
) -> int:
    """Fill `links` from the sorted candidates, and count them. `loaded` has sorted ids that had `loads`."""
    discs, ends, lines, chains = work
    list_discs(shapes, traits, movers, rows, discs)
    # Each body's links to what cannot be pushed, as a chain.
    first, after = chains[: len(movers)], chains[len(movers) :]
    for place in range(len(movers)):
        first[place] = -1
    count = old = uint64(0)
    for start in range(0, len(keys), BLOCK):
        some = keys[start : start + BLOCK]
        near, others = disc_lines(discs, places, traits, some, _SLOW, ends, lines)
        left = near | others
        while left:
            at, link = lowest_bit(left), links[count]
            left &= left - uint64(1)
            row_a, row_b = rows_of(some[at])
            link.key, link.a, link.b = some[at], ends[0, at], ends[1, at]
            old = _recall(link, (ids[row_a], ids[row_b]), loaded, loads, old)
            if near >> at & uint64(1):
                link.gap, link.nx, link.ny = lines[0, at], lines[1, at], lines[2, at]
                link.friction = lines[3, at]
            else:
                a, b = movers[link.a], movers[link.b]
                if not _draw(shapes, traits, a, b, dt, link):
                    continue
                if (a.inverse_mass == 0) | (b.inverse_mass == 0):
                    pushed = link.b if a.inverse_mass == 0 else link.a
                    after[count], first[pushed] = first[pushed], count
            count += uint64(1)

    has_cuts = False
    for place in range(len(movers)):
        if first[place] >= 0 and after[first[place]] >= 0:
            has_cuts |= _smooth_seams(shapes, movers, links, place, first[place], after)
    if not has_cuts:
        return int64(count)
    kept = uint64(0)
    for index in range(count):
        if links[index].gap < math.inf:
            links[kept] = links[index]
            kept += uint64(1)
    return int64(kept)


@kernel
def keep_loads(links: Records, ids: Ints, loaded: Ints, loads: Floats) -> int:
    """Fill in the ids and the loads of the links that bear one, and count them."""
    count = uint64(0)
    for index in range(len(links)):
        link = links[index]
        row_a, row_b = rows_of(link.key)
        loaded[count, 0], loaded[count, 1] = ids[row_a], ids[row_b]
        loads[count, 0], loads[count, 1] = link.load, link.drag
        count += uint64(link.load > 0)
    return int64(count)
