"""Finds the solids that a body overlaps, and its way out of them.

Nothing here moves it. An `x, y` is a place relative to where it is now.
"""

import math

from numba import int64, uint64

from mini2d._collision.bodies import Bodies, body_of
from mini2d._collision.caster import (
    NOBODY,
    SEARCH,
    Pose,
    Touch,
    goes_through,
    has_one_way,
    next_contact,
    no_touch,
    posed,
    shape_at,
    start_contacts,
)
from mini2d._collision.casts import cast_from
from mini2d._collision.character_contacts import is_borne
from mini2d._collision.internal_edges import is_passed_seam, way_out
from mini2d._geometry.cast import rounding_slop
from mini2d._geometry.surfaces import FLUSH, gap_along
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.structs import local
from mini2d._runtime.types import BitMask, Record

_HAIR = 1e-9  # an overlap under this share of a min extent is left alone
_MOST_DUG = 16  # solids along one axis
_AXES = (0.0, 1.0), (0.0, -1.0), (1.0, 0.0), (-1.0, 0.0)


@inline
def _hair(bodies: Bodies, caster: Record, pose: Pose, search: Record) -> float:
    slop = rounding_slop(shape_at(bodies, search.shape, 0.0), posed(bodies, caster, search.own, pose))
    return _HAIR * caster.extent + slop


@inline
def _is_passing_one_way(
    bodies: Bodies, caster: Record, pose: Pose, touch: Touch, hair: float, clear_of: BitMask
) -> bool:
    """Whether a body is on its way through a one-way body that it overlaps, and so is not pushed out."""
    row, line = body_of(bodies, touch.shape), (-touch.amount, touch.x, touch.y)
    if bodies.layer[row] & clear_of:
        return goes_through(bodies, caster, touch.shape, line, math.inf)
    speed = bodies.velocity[row, 0] * touch.x + bodies.velocity[row, 1] * touch.y
    risen = hair + (0.0 if bodies.static[row] else bodies.last_dt * max(speed, 0.0))
    if goes_through(bodies, caster, touch.shape, line, risen):
        return True
    near = Pose(0.0, pose.x, pose.y, 0.0, FLUSH * caster.extent + risen)
    return is_passed_seam(bodies, bodies.solids, caster, near, touch, touch.amount)


@bare_kernel
def deepest_overlap(bodies: Bodies, caster: Record, x: float, y: float, clear_of: BitMask) -> Touch:
    """The deepest overlap that moves a body, or NOBODY. It also tells the caster whether it `is_outside` all.

    The body was outside the one-way bodies on the layers `clear_of`, so any that it is in now has come to it.
    """
    search, found, extent = local(SEARCH), no_touch(), caster.extent
    pose = Pose(0.0, x, y, 0.0, 0.0)
    caster.is_outside = True
    caster.touch_count = 0
    start_contacts(caster, search)
    while next_contact(bodies, bodies.solids, caster, pose, search):
        touch = Touch(search.shape, search.own, -search.gap, search.x, search.y)
        caster.touch_count += 1
        caster.touched = touch.shape
        caster.touched_normal[0], caster.touched_normal[1] = touch.x, touch.y

        # Pass over overlaps that are less deep, and those that come from rounding.
        if touch.amount < found.amount or (touch.amount == found.amount and touch.shape >= found.shape):
            continue
        hair = _hair(bodies, caster, pose, search) if touch.amount > _HAIR * extent else math.inf
        if touch.amount <= hair:
            continue
        caster.is_outside = False

        # A body of infinite mass gives way to no lighter one, unless it stands on that.
        row = body_of(bodies, touch.shape)
        is_lighter = not bodies.static[row] and bodies.mass[row] < bodies.mass[caster.row] == math.inf
        if is_lighter and not is_borne(bodies, caster.row, touch.x, touch.y):
            continue
        is_one_way = has_one_way(bodies, caster, touch.shape)
        if not (is_one_way and _is_passing_one_way(bodies, caster, pose, touch, hair, clear_of)):
            found = touch
    if found.shape < 0:
        return found
    return way_out(bodies, bodies.solids, caster, Pose(0.0, x, y, 0.0, FLUSH * extent), found)


@bare_kernel
def dig_out(bodies: Bodies, caster: Record) -> Touch:
    """The nearest free spot along an axis, if there is one within a few solids, and the last of those."""
    best = Touch(NOBODY, NOBODY, math.inf, 0.0, 0.0)
    for x, y in _AXES:
        # Go past one solid after another, until the body is free.
        distance, last = 0.0, NOBODY
        for _solid in range(_MOST_DUG):
            solid = deepest_overlap(bodies, caster, distance * x, distance * y, uint64(0))
            if solid.amount <= FLUSH * caster.extent:
                # A slanted solid may have ended well before its furthest corner.
                back = cast_from(bodies, caster, distance * x, distance * y, -distance * x, -distance * y)
                distance *= 1 - back.amount if back.shape >= 0 else 1.0
                best = Touch(last, NOBODY, distance, x, y) if distance < best.amount else best
                break
            body = posed(bodies, caster, solid.own, Pose(0.0, 0.0, 0.0, 0.0, 0.0))
            distance = -gap_along(shape_at(bodies, solid.shape, 0.0), body, x, y, bodies.vertices)
            last = solid.shape
    caster.is_outside = False
    return best


@bare_kernel
def layers_entered(bodies: Bodies, caster: Record) -> int:
    """The layers of the one-way bodies that a character is inside."""
    search, pose, layers = local(SEARCH), Pose(0.0, 0.0, 0.0, 0.0, 0.0), uint64(0)
    start_contacts(caster, search)
    while next_contact(bodies, bodies.solids, caster, pose, search):
        is_inside = -search.gap > FLUSH * caster.extent + _hair(bodies, caster, pose, search)
        if is_inside and has_one_way(bodies, caster, search.shape):
            layers |= bodies.layer[body_of(bodies, search.shape)]
    return int64(layers)
