"""The state of a shape cast, and its search for the shapes near the body that it moves::

    start_search(cast, search, box, dx, dy, False)
    while next_shape(bodies, queries, cast, search, limit):
        ...  # test `search.shape`

One `CAST` serves any number of casts and overlap tests of its body. A character makes many in one spot, so it
first gathers a list of all that is there. A search walks the broadphase only if it leaves the list's area.
Either way it finds the same.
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
from mini2d._geometry.surfaces import is_one_way
from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.lanes import LANES
from mini2d._runtime.structs import local
from mini2d._runtime.types import Box, Record
from mini2d._runtime.vector import lowest_bit, pack, prefetch, store
from mini2d._spatial.entries import Filter, load_block, touching
from mini2d._spatial.heap import NO_HIT
from mini2d._spatial.walk import EVERY_PROXY, WALK, next_proxy, skip_dynamic, walk_along, walk_around

NOBODY = int64(-1)

_MOST_LISTED = 4 * LANES
_MOVER_WORDS, _OFFSET_WORD = MOVER.itemsize // 8, MOVER.fields["offset_x"][1] // 8  # type: ignore[index]
_EVERY = uint64(2**64 - 1)

CAST = np.dtype(
    [
        # The list of what is near.
        ("boxes", "f8", 4 * _MOST_LISTED),
        ("shapes", "i8", _MOST_LISTED),
        ("area", "f8", 4),
        ("count", "i8"),
        *[(name, "u8") for name in ("solids", "triggers", "one_ways")],  # a bit for each that is listed
        # The body.
        ("row", "i8"),  # or NOBODY for a free shape, which is not in the world
        ("free", "f8", 7),  # the fields of that shape, with the next two
        *[(name, "i8") for name in ("first", "corners")],
        *[(name, "i8") for name in ("first_own", "own_stop")],  # the range of its shapes
        ("extent", "f8"),  # its min extent
        ("sag", "f8"),  # it may have sagged so far into a floor, and so passes corners that it cuts by this
        # What it meets.
        *[(name, "i8") for name in ("query", "arena")],
        *[(name, "u8") for name in ("mask", "layer")],
        ("skipped", "i8"),  # a body that it does not meet, or NOBODY
        ("ignored_mass", "f8"),  # nor does it meet unjointed dynamic solids that are no heavier than this
        *[(name, "?") for name in ("is_mutual", "meets_dynamic")],
        ("is_exact", "?"),  # it allows for rounding only, and not for surfaces that are almost level
        # What `deepest_overlap` has found out.
        ("is_outside", "?"),  # it overlaps nothing
        ("touches_one_plane", "?"),  # it touches one solid, or static ones that all have the same normal
        ("touched", "i8"),  # the lowest of their shapes, or NOBODY
        ("touched_normal", "f8", 2),
        ("work", "i8"),  # counts the shapes that searches have yielded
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
    """Where a shape of the world meets one of the cast's own."""

    shape: int  # or NOBODY
    own: int
    x: float  # the normal out of `shape`
    y: float


class Pose(NamedTuple):
    """The cast's body at `x, y` from where it is at the time `now`."""

    now: float
    x: float
    y: float
    skin: float  # its least min extent: a point or a line gets a radius
    slack: float  # shapes that are this near touch it


@inline
def no_touch() -> Touch:
    return Touch(NOBODY, NOBODY, 0.0, 0.0)


@inline
def pose_at(x: float, y: float, slack: float) -> Pose:
    """A pose among bodies at rest."""
    return Pose(0.0, x, y, 0.0, slack)


@inline
def mover_of(bodies: Bodies, shape: int) -> Record:
    return bodies.movers[place_of(bodies, body_of(bodies, shape))]


@inline
def is_static(bodies: Bodies, shape: int) -> bool:
    return bodies.static[body_of(bodies, shape)]


@part
def shape_at(bodies: Bodies, shape: int, time: float) -> Shape:
    """A shape in flight. An upright segment or capsule comes as a box, whose tests are much quicker."""
    mover, now = mover_of(bodies, shape), shape_of(bodies, shape)
    is_unturned_segment = now.first >= 0 and now.corners == 2 and now.sin == 0
    if is_unturned_segment and not is_compound(bodies, body_of(bodies, shape)):
        (x, y), end = unturned_corner(now, 0, bodies.vertices), unturned_corner(now, 1, bodies.vertices)
        if (x == 0 or y == 0) and end == (-x, -y):
            now = Shape(now.x, now.y, now.radius, abs(x), abs(y), 1.0, 0.0, -1, 2)
    if time == 0:  # its velocity is on another cache line
        return shifted(now, mover.offset_x, mover.offset_y)
    return shifted(now, mover.offset_x + time * mover.dx, mover.offset_y + time * mover.dy)


@inline
def own_filter(bodies: Bodies, row: int) -> Filter:
    return Filter(bodies.arena[row], bodies.mask[row], bodies.layer[row], True)


@inline
def _forget_list(cast: Record) -> None:
    store(cast.area, 0, pack((math.inf, math.inf, -math.inf, -math.inf)))
    cast.solids = cast.triggers = cast.one_ways = _EVERY


@inline
def _start_cast(cast: Record, row: int, extent: float, wanted: Filter) -> None:
    _forget_list(cast)
    cast.row, cast.extent = row, extent
    cast.arena, cast.mask, cast.layer, cast.is_mutual = wanted
    cast.skipped = NOBODY
    cast.query = cast.work = 0
    cast.sag = cast.ignored_mass = 0.0
    cast.is_exact = cast.is_outside = False
    cast.meets_dynamic = True


@inline
def start_body(bodies: Bodies, cast: Record, row: int, extent: float, wanted: Filter) -> None:
    _start_cast(cast, row, extent, wanted)
    cast.first_own, cast.own_stop = shapes_of(bodies, row)


@inline
def start_mover(bodies: Bodies, cast: Record, place: int) -> None:
    """Start a cast of a mover, which meets what it collides with."""
    row = int64(bodies.mover_rows[place])
    start_body(bodies, cast, row, bodies.movers[place].min_extent, own_filter(bodies, row))


@inline
def start_free_shape(cast: Record, shape: Shape, extent: float, wanted: Filter) -> None:
    _start_cast(cast, NOBODY, extent, wanted)
    free = cast.free
    free[0], free[1], free[2], free[3], free[4], free[5], free[6], cast.first, cast.corners = shape
    cast.first_own, cast.own_stop = 0, 1


@inline
def own_shape(bodies: Bodies, cast: Record, own: int, time: float) -> Shape:
    if cast.row >= 0:
        return shape_at(bodies, own, time)
    free = cast.free
    return Shape(free[0], free[1], free[2], free[3], free[4], free[5], free[6], cast.first, cast.corners)


@inline
def thickened(shape: Shape, extent: float, skin: float) -> Shape:
    """A point or a line gets a radius, or rounding could put it on either side of another."""
    x, y, radius, half_x, half_y, cos, sin, first, corners = shape
    return Shape(x, y, radius + max(skin - extent, 0.0), half_x, half_y, cos, sin, first, corners)


@part
def posed(bodies: Bodies, cast: Record, own: int, pose: Pose) -> Shape:
    return thickened(shifted(own_shape(bodies, cast, own, pose.now), pose.x, pose.y), cast.extent, pose.skin)


@inline
def shapes_in(bodies: Bodies, cast: Record, pose: Pose, touch: Touch) -> tuple[Shape, Shape]:
    """The target of a touch, and the cast's own shape."""
    return shape_at(bodies, touch.shape, pose.now), posed(bodies, cast, touch.own, pose)


@bare_kernel
def adjoins(bodies: Bodies, now: float, shape: int, other: int, slack: float) -> bool:
    """Whether two shapes of the world touch each other, within the slack."""
    a, b = shape_at(bodies, shape, now), shape_at(bodies, other, now)
    return contact_between(a, b, bodies.vertices)[0] <= slack + 4 * rounding_slop(a, b)


@bare_kernel
def _start_walk(cast: Record, search: Record, box: Box, dx: float, dy: float) -> None:
    wanted = Filter(cast.arena, cast.mask, cast.layer, cast.is_mutual)
    if dx == 0 and dy == 0:
        walk_around(search.walk, box, wanted, EVERY_PROXY, UNDER)
    else:
        walk_along(search.walk, box, (dx + 0.0, dy + 0.0, 1.0), wanted, UNDER)
    if not cast.meets_dynamic:
        skip_dynamic(search.walk)


@bare_kernel
def _walk_on(bodies: Bodies, cast: Record, search: Record, limit: float) -> bool:
    """Go to the next shape of another body. If filters are mutual, joints count among them."""
    walk = search.walk
    may_have_joints = cast.is_mutual and cast.row != NOBODY  # a free shape has none
    while next_proxy(bodies.space, walk, limit, NO_HIT):
        other = int64(body_of(bodies, walk.proxy))
        if other != cast.row and not (may_have_joints and are_jointed(bodies, cast.row, other)):
            search.shape, search.score = walk.proxy, walk.score
            return True
    return False


@inline
def fetch_offset(bodies: Bodies, place: int) -> None:
    prefetch(bodies.movers.view(np.float64), place * _MOVER_WORDS + _OFFSET_WORD)


@bare_kernel
def gather(bodies: Bodies, cast: Record, area: Box) -> None:
    """List the shapes that touch an area, unless they are too many. They must stay where they are."""
    # Find them, and have their columns and then their movers loaded side by side.
    search, count = local(SEARCH), uint64(0)
    _start_walk(cast, search, area, 0.0, 0.0)
    while _walk_on(bodies, cast, search, 0.0):
        if count == _MOST_LISTED:
            _forget_list(cast)
            return
        row = int64(body_of(bodies, search.shape))
        fetch_body(bodies, row)
        prefetch(bodies.id, row)
        cast.shapes[count] = search.shape
        count += uint64(1)
    for at in range(count):
        place = int64(bodies.places[body_of(bodies, cast.shapes[at])])
        prefetch(bodies.mover_rows, place)
        prefetch(bodies.movers, place)
        fetch_offset(bodies, place)

    # Note their boxes and their kinds.
    listed = triggers = one_ways = uint64(0)
    for at in range(count):
        shape, bit = cast.shapes[at], uint64(1) << uint64(at)
        store(cast.boxes, 4 * at, bounds_vector(shape_at(bodies, shape, 0.0), 0.0, bodies.vertices))
        triggers |= bit * uint64(bodies.trigger[body_of(bodies, shape)])
        one_ways |= bit * uint64(is_one_way(bodies.one_way, body_of(bodies, shape)))
        listed |= bit
    store(cast.area, 0, pack(area))
    cast.count = count
    cast.solids, cast.triggers, cast.one_ways = listed ^ triggers, triggers, one_ways


@part
def start_search(cast: Record, search: Record, box: Box, dx: float, dy: float, seeks_triggers: bool) -> None:
    """Seek the solids, or else the triggers, in the way of a box. Without a move, those that touch it."""
    path = box[0] + min(dx, 0.0), box[1] + min(dy, 0.0), box[2] + max(dx, 0.0), box[3] + max(dy, 0.0)
    area, hits = cast.area, uint64(0)
    is_listed = (path[0] >= area[0]) & (path[1] >= area[1]) & (path[2] <= area[2]) & (path[3] <= area[3])
    if is_listed:
        for at in range(0, cast.count, LANES):
            hits |= touching(load_block(cast.boxes, at), path) << uint64(at)
    else:
        _start_walk(cast, search, box, dx, dy)
    search.left = hits & (cast.triggers if seeks_triggers else cast.solids)
    search.score = 0.0
    search.is_walking, search.seeks_triggers = not is_listed, seeks_triggers


@inline
def _is_ignored(bodies: Bodies, cast: Record, row: int) -> bool:
    if cast.ignored_mass > 0 and bodies.mass[row] <= cast.ignored_mass and not bodies.static[row]:
        return bodies.first_edge[row] == NO_EDGE or bodies.mass[row] == math.inf
    return False


@inline
def next_shape(bodies: Bodies, queries: Queries, cast: Record, search: Record, limit: float) -> bool:
    """Find the next shape whose box may be reached by the time `limit`."""
    while True:
        if search.left:
            search.shape = cast.shapes[lowest_bit(search.left)]
            search.left &= search.left - uint64(1)
        elif not (search.is_walking and _walk_on(bodies, cast, search, limit)):
            return False
        row = body_of(bodies, search.shape)
        cast.work += 1
        if int64(row) == cast.skipped or _is_ignored(bodies, cast, row):
            continue
        if not search.is_walking:  # the list's bits have told triggers from solids
            return True
        if (
            bodies.trigger[row]
            if search.seeks_triggers
            else admits(bodies, queries, cast.query, search.shape)
        ):
            return True


@inline
def start_contacts(cast: Record, search: Record) -> None:
    search.own = cast.first_own - 1
    search.left, search.is_walking = 0, False


@bare_kernel
def next_contact(bodies: Bodies, queries: Queries, cast: Record, pose: Pose, search: Record) -> bool:
    """Find the next solid that touches one of the cast's shapes, as `search.gap` and `touch_of(search)`."""
    while search.own < cast.own_stop:
        if search.left or search.is_walking:
            body = posed(bodies, cast, search.own, pose)
            while next_shape(bodies, queries, cast, search, 0.0):
                target = shape_at(bodies, search.shape, pose.now)
                search.gap, search.x, search.y = contact_between(target, body, bodies.vertices)
                if search.gap <= pose.slack + 4 * rounding_slop(target, body):
                    return True
        search.own += 1
        if search.own < cast.own_stop:
            body = posed(bodies, cast, search.own, pose)
            area = bounds(body, pose.slack + 8 * rounding_slop(body, body), bodies.vertices)
            start_search(cast, search, area, 0.0, 0.0, False)
    return False


@inline
def touch_of(search: Record) -> Touch:
    return Touch(search.shape, search.own, search.x, search.y)
