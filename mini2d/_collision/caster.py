"""A caster is a body that is about to move, and a search yields the shapes that it may meet::

    start_search(caster, search, box, dx, dy)
    while next_shape(bodies, queries, caster, search, limit):
        ...  # test `search.shape`

A character asks many times about one spot, so it first gathers a list of all that is there. A search walks
the layers only if it leaves the list's area. Either way it finds the same.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import (
    MOVER,
    NO_EDGE,
    Bodies,
    Queries,
    body_of,
    fetch_body,
    is_compound,
    place_of,
    shape_of,
    shapes_of,
)
from mini2d._collision.joint_table import are_jointed
from mini2d._collision.queries import UNDER, admits
from mini2d._geometry.cast import rounding_slop
from mini2d._geometry.distance import contact_between
from mini2d._geometry.shapes import Shape, bounds, bounds_vector, shifted, unturned_corner
from mini2d._geometry.surfaces import SUNK, Line, gap_along, hides, is_one_way, passes
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.lanes import LANES
from mini2d._runtime.structs import local
from mini2d._runtime.types import Box, Record
from mini2d._runtime.vector import lowest_bit, pack, prefetch, store
from mini2d._spatial.entries import Filter, load_block, touching
from mini2d._spatial.heap import NO_ROW
from mini2d._spatial.walk import EVERY_ROW, WALK, next_row, skip_dynamic, walk_along, walk_around

NOBODY = int64(-1)

_MOST_LISTED = 4 * LANES
_MOVER_WORDS, _OFFSET_WORD = MOVER.itemsize // 8, MOVER.fields["offset_x"][1] // 8  # type: ignore[index]
_EVERY = uint64(2**64 - 1)

CASTER = np.dtype(
    [
        ("boxes", "f8", 4 * _MOST_LISTED),
        ("shapes", "i8", _MOST_LISTED),
        ("area", "f8", 4),  # that the list covers
        ("count", "i8"),
        *[(name, "u8") for name in ("solids", "triggers", "one_ways")],  # a bit for each that is listed
        ("row", "i8"),  # or NOBODY for a free shape, which is not in the world
        ("free", "f8", 7),  # the fields of that shape
        *[(name, "i8") for name in ("first", "corners")],
        *[(name, "i8") for name in ("first_own", "own_stop", "query", "arena")],
        *[(name, "u8") for name in ("mask", "layer")],
        ("skipped", "i8"),  # a body that it does not meet, or NOBODY
        (
            "ignored_mass",
            "f8",
        ),  # nor does it meet dynamic solids that are no heavier, unless joints hold them
        ("work", "i8"),  # counts the shapes that searches have yielded
        ("extent", "f8"),
        ("sunk", "f8"),  # it passes corners that it cuts by this much more than it would
        ("is_exact", "?"),  # it allows for rounding only, and not for surfaces that are almost level
        ("is_outside", "?"),  # it is known to be sunk in nothing
        ("touch_count", "i8"),  # of the solids that it touched when that was found out,
        ("touched", "i8"),  # the shape of the last,
        ("touched_normal", "f8", 2),  # and the normal out of that
        *[(name, "?") for name in ("is_mutual", "meets_dynamic")],
    ],
    align=True,
)
SEARCH = np.dtype(
    [
        ("walk", WALK),
        ("left", "u8"),  # a bit for each listed shape that is yet to come
        *[(name, "i8") for name in ("shape", "own")],
        *[(name, "f8") for name in ("score", "gap", "x", "y")],
        *[(name, "?") for name in ("is_walking", "seeks_triggers")],
    ],
    align=True,
)


class Touch(NamedTuple):
    shape: int  # or NOBODY
    own: int  # the moving body's shape
    amount: float  # a time or a depth
    x: float  # the normal out of `shape`
    y: float


class Pose(NamedTuple):
    """The caster at `x, y` from where it is at the time `now`."""

    now: float
    x: float
    y: float
    skin: float  # its least min extent: a point or a line gets a radius
    slack: float  # shapes that are this near touch it


@inline
def no_touch() -> Touch:
    return Touch(NOBODY, NOBODY, 0.0, 0.0, 0.0)


@inline
def own_filter(bodies: Bodies, row: int) -> Filter:
    return Filter(bodies.arena[row], bodies.mask[row], bodies.layer[row], True)


@inline
def mover_of(bodies: Bodies, shape: int) -> Record:
    return bodies.movers[place_of(bodies, body_of(bodies, shape))]


@part
def shape_at(bodies: Bodies, shape: int, time: float) -> Shape:
    """A shape in flight. An upright segment or capsule comes as a box, whose tests are much quicker."""
    mover, now = mover_of(bodies, shape), shape_of(bodies, shape)
    if (
        now.first >= 0
        and now.corners == 2
        and now.sin == 0
        and not is_compound(bodies, body_of(bodies, shape))
    ):
        (x, y), end = unturned_corner(now, 0, bodies.vertices), unturned_corner(now, 1, bodies.vertices)
        if (x == 0 or y == 0) and end == (-x, -y):
            now = Shape(now.x, now.y, now.radius, abs(x), abs(y), 1.0, 0.0, -1, 2)
    if time == 0:  # its velocity is on another cache line
        return shifted(now, mover.offset_x, mover.offset_y)
    return shifted(now, mover.offset_x + time * mover.dx, mover.offset_y + time * mover.dy)


@inline
def _forget_list(caster: Record) -> None:
    store(caster.area, 0, pack((math.inf, math.inf, -math.inf, -math.inf)))
    caster.solids = caster.triggers = caster.one_ways = _EVERY


@inline
def _start_caster(caster: Record, row: int, extent: float, wanted: Filter) -> None:
    _forget_list(caster)
    caster.arena, caster.mask, caster.layer, caster.is_mutual = wanted
    caster.row, caster.extent, caster.sunk = row, extent, 0.0
    caster.ignored_mass = 0.0
    caster.skipped, caster.query, caster.work = NOBODY, 0, 0
    caster.is_exact, caster.is_outside, caster.meets_dynamic = False, False, True


@inline
def start_body(bodies: Bodies, caster: Record, row: int, extent: float, wanted: Filter) -> None:
    _start_caster(caster, row, extent, wanted)
    caster.first_own, caster.own_stop = shapes_of(bodies, row)


@inline
def start_free_shape(caster: Record, shape: Shape, extent: float, wanted: Filter) -> None:
    _start_caster(caster, NOBODY, extent, wanted)
    free = caster.free
    free[0], free[1], free[2], free[3], free[4], free[5], free[6], caster.first, caster.corners = shape
    caster.first_own, caster.own_stop = 0, 1


@inline
def own_shape(bodies: Bodies, caster: Record, own: int, time: float) -> Shape:
    if caster.row >= 0:
        return shape_at(bodies, own, time)
    free = caster.free
    return Shape(free[0], free[1], free[2], free[3], free[4], free[5], free[6], caster.first, caster.corners)


@inline
def thickened(shape: Shape, extent: float, skin: float) -> Shape:
    """A point or a line gets a radius, or rounding could put it on either side of another."""
    x, y, radius, half_x, half_y, cos, sin, first, corners = shape
    return Shape(x, y, radius + max(skin - extent, 0.0), half_x, half_y, cos, sin, first, corners)


@part
def posed(bodies: Bodies, caster: Record, own: int, pose: Pose) -> Shape:
    shape = shifted(own_shape(bodies, caster, own, pose.now), pose.x, pose.y)
    return thickened(shape, caster.extent, pose.skin)


@bare_kernel
def _start_walk(caster: Record, search: Record, box: Box, dx: float, dy: float) -> None:
    wanted = Filter(caster.arena, caster.mask, caster.layer, caster.is_mutual)
    if dx == 0 and dy == 0:
        walk_around(search.walk, box, wanted, EVERY_ROW, UNDER)
    else:
        walk_along(search.walk, box, (dx + 0.0, dy + 0.0, 1.0), wanted, UNDER)
    if not caster.meets_dynamic:
        skip_dynamic(search.walk)


@bare_kernel
def _walk_on(bodies: Bodies, caster: Record, search: Record, limit: float) -> bool:
    """Go to the next shape of another body. If filters are mutual, joints count among them."""
    walk = search.walk
    while next_row(bodies.space, walk, limit, NO_ROW):
        other = int64(body_of(bodies, walk.row))
        if other != caster.row and not (caster.is_mutual and are_jointed(bodies, caster.row, other)):
            search.shape, search.score = walk.row, walk.score
            return True
    return False


@bare_kernel
def gather(bodies: Bodies, caster: Record, area: Box) -> None:
    """List the shapes that touch an area, unless they are too many. They must stay where they are."""
    search, count = local(SEARCH), uint64(0)
    solids = triggers = one_ways = uint64(0)
    _start_walk(caster, search, area, 0.0, 0.0)
    while _walk_on(bodies, caster, search, 0.0):
        if count == _MOST_LISTED:
            _forget_list(caster)
            return
        fetch_body(bodies, int64(body_of(bodies, search.shape)))
        caster.shapes[count], count = search.shape, count + uint64(1)
    for at in range(count):
        place = int64(bodies.places[body_of(bodies, caster.shapes[at])])
        prefetch(bodies.mover_rows, place)
        prefetch(bodies.movers.view(np.float64), place * _MOVER_WORDS + _OFFSET_WORD)
    for at in range(count):
        shape, bit = caster.shapes[at], uint64(1) << uint64(at)
        store(caster.boxes, 4 * at, bounds_vector(shape_at(bodies, shape, 0.0), 0.0, bodies.vertices))
        triggers |= bit * uint64(bodies.trigger[body_of(bodies, shape)])
        one_ways |= bit * uint64(is_one_way(bodies.one_way, body_of(bodies, shape)))
        solids |= bit
    store(caster.area, 0, pack(area))
    caster.count, caster.solids, caster.triggers, caster.one_ways = (
        count,
        solids ^ triggers,
        triggers,
        one_ways,
    )


@part
def start_search(
    caster: Record, search: Record, box: Box, dx: float, dy: float, seeks_triggers: bool
) -> None:
    """Seek the solids, or else the triggers, in the way of a box. Without a move, those that touch it."""
    path = box[0] + min(dx, 0.0), box[1] + min(dy, 0.0), box[2] + max(dx, 0.0), box[3] + max(dy, 0.0)
    area, hits = caster.area, uint64(0)
    is_listed = (path[0] >= area[0]) & (path[1] >= area[1]) & (path[2] <= area[2]) & (path[3] <= area[3])
    if is_listed:
        for at in range(0, caster.count, LANES):
            hits |= touching(load_block(caster.boxes, at), path) << uint64(at)
    else:
        _start_walk(caster, search, box, dx, dy)
    search.left, search.score = hits & (caster.triggers if seeks_triggers else caster.solids), 0.0
    search.is_walking, search.seeks_triggers = not is_listed, seeks_triggers


@inline
def next_shape(bodies: Bodies, queries: Queries, caster: Record, search: Record, limit: float) -> bool:
    """Find the next shape whose box may be reached by the time `limit`."""
    while True:
        if search.left:
            search.shape = caster.shapes[lowest_bit(search.left)]
            search.left &= search.left - uint64(1)
        elif not (search.is_walking and _walk_on(bodies, caster, search, limit)):
            return False
        row = body_of(bodies, search.shape)
        caster.work += 1
        if int64(row) == caster.skipped:
            continue
        if caster.ignored_mass > 0 and bodies.mass[row] <= caster.ignored_mass and not bodies.static[row]:
            is_held = bodies.first_edge[row] != NO_EDGE and bodies.mass[row] < math.inf
            if not is_held:
                continue
        if not search.is_walking or (
            bodies.trigger[row]
            if search.seeks_triggers
            else admits(bodies, queries, caster.query, search.shape)
        ):
            return True


@inline
def start_contacts(caster: Record, search: Record) -> None:
    search.own, search.left, search.is_walking = caster.first_own - 1, 0, False


@bare_kernel
def next_contact(bodies: Bodies, queries: Queries, caster: Record, pose: Pose, search: Record) -> bool:
    """Find the next solid that touches a shape of the caster, with their gap and the normal out of it."""
    while search.own < caster.own_stop:
        if search.left or search.is_walking:
            body = posed(bodies, caster, search.own, pose)
            while next_shape(bodies, queries, caster, search, 0.0):
                target = shape_at(bodies, search.shape, pose.now)
                search.gap, search.x, search.y = contact_between(target, body, bodies.vertices)
                if search.gap <= pose.slack + 4 * rounding_slop(target, body):
                    return True
        search.own += 1
        if search.own < caster.own_stop:
            body = posed(bodies, caster, search.own, pose)
            area = bounds(body, pose.slack + 8 * rounding_slop(body, body), bodies.vertices)
            start_search(caster, search, area, 0.0, 0.0, False)
    return False


# MERGED
# One-way bodies as a caster meets them: which side is solid, and whether it is already passing through.


@inline
def has_one_way(bodies: Bodies, caster: Record, shape: int) -> bool:
    """Whether the caster or the shape is one-way."""
    one_way = bodies.one_way
    return is_one_way(one_way, body_of(bodies, shape)) or (
        caster.row >= 0 and is_one_way(one_way, caster.row)
    )


@part
def goes_through(bodies: Bodies, caster: Record, shape: int, line: Line, slack: float) -> bool:
    """The rule for one-way bodies, for a `line` that leads out of `shape` to the caster."""
    return passes(bodies.one_way, int64(body_of(bodies, shape)), caster.row, line, caster.extent, slack)


@inline
def is_solid(bodies: Bodies, caster: Record, shape: int, x: float, y: float) -> bool:
    """Whether both are solid where they meet, with the normal `x, y` out of `shape`."""
    return not goes_through(bodies, caster, shape, (0.0, x, y), 0.0)


@inline
def is_passing_through(bodies: Bodies, caster: Record, pose: Pose, search: Record) -> bool:
    """Whether a contact is with a one-way body that the caster is well inside, whichever side it is near."""
    is_sunk = search.gap < -SUNK * caster.extent - pose.skin - pose.slack
    return is_sunk and has_one_way(bodies, caster, search.shape)


@bare_kernel
def adjoins(bodies: Bodies, pose: Pose, shape: int, other: int) -> bool:
    """Whether two shapes touch each other, within the slack."""
    a, b = shape_at(bodies, shape, pose.now), shape_at(bodies, other, pose.now)
    return contact_between(a, b, bodies.vertices)[0] <= pose.slack + 4 * rounding_slop(a, b)


@part
def _is_through(bodies: Bodies, caster: Record, pose: Pose, touch: Touch, other: Touch) -> bool:
    """Whether another piece's contact, with its gap, shows it further than the slack through a surface."""
    if other.own == touch.own or other.amount > pose.slack:
        return False
    if other.amount >= -pose.slack and is_solid(bodies, caster, other.shape, other.x, other.y):
        return False
    target, piece = shape_at(bodies, touch.shape, pose.now), posed(bodies, caster, other.own, pose)
    return gap_along(target, piece, touch.x, touch.y, bodies.vertices) < -pose.slack


@bare_kernel
def has_piece_through(
    bodies: Bodies, queries: Queries, caster: Record, pose: Pose, touch: Touch, depth: float
) -> bool:
    """Whether one piece of a compound meets a one-way surface that another is more than `depth` through."""
    target, vertices, search = shape_at(bodies, touch.shape, pose.now), bodies.vertices, local(SEARCH)
    near = Pose(pose.now, pose.x, pose.y, pose.skin, depth)
    for own in range(caster.first_own, caster.own_stop):
        gap, x, y = contact_between(target, posed(bodies, caster, own, pose), vertices)
        if _is_through(bodies, caster, near, touch, Touch(touch.shape, own, gap, x, y)):
            return True
    start_contacts(caster, search)
    while next_contact(bodies, queries, caster, near, search):
        other = Touch(search.shape, search.own, search.gap, search.x, search.y)
        if is_one_way(bodies.one_way, body_of(bodies, other.shape)) and _is_through(
            bodies, caster, near, touch, other
        ):
            neighbor = shape_at(bodies, other.shape, pose.now)
            is_level = hides(neighbor, touch.x, touch.y, target, caster.extent, vertices)
            if hides(target, touch.x, touch.y, neighbor, caster.extent, vertices) and (
                is_level or adjoins(bodies, pose, touch.shape, other.shape)
            ):
                return True
    return False
