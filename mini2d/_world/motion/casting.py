"""What blocks one body among others that move in straight lines. Bullets and characters are made of this."""

import math
from typing import Any, NamedTuple

from numba import int64, uint64

from mini2d._arrays import Bits, Flags, Floats, Ints
from mini2d._narrow.cast import cast_shape, rounding_slop
from mini2d._narrow.contact import contact_between
from mini2d._narrow.minkowski import length
from mini2d._narrow.shape import POOL, Shape, Shapes, bounds, is_upright, shape_of, shifted
from mini2d._runtime.compile import inline, step
from mini2d._world.motion.movers import Record, Records, place_of
from mini2d._world.motion.surfaces import (
    FLUSH,
    SAME_WAY,
    SUNK,
    Line,
    faces,
    gap_along,
    hides,
    is_one_way,
    is_side,
    out_of_seam,
    way_across,
)
from mini2d._world.traversal import Sieve, Trees, next_along, next_near, path_of, start_walk

Parts = tuple[Any, ...]  # a `Scene` as a plain tuple, which numba takes from Python much faster
Touch = tuple[int, float, float, float]  # a row or -1, a time or a depth, and the normal out of that body

NOBODY = int64(-1)
STATIC, EVERYTHING = int64(1), int64(2)  # how many of the trees to heed
_ASKEW = 1e-15  # of a speed: more than rounding turns a move that runs along a surface
ADRIFT = 0.0, 0.0, 0.0  # the footing of a body that has met no surface


class Scene(NamedTuple):
    """The dynamic tree has a box round all that each body may reach."""

    shapes: Shapes
    trees: Trees
    static: Flags
    trigger: Flags
    one_way: Floats
    velocity: Floats
    layer: Bits
    mask: Bits
    arena: Ints
    movers: Records
    places: Ints
    stack: Floats


@step
def shape_at(shapes: Shapes, mover: Record, row: int, time: float) -> Shape:
    shape = shape_of(shapes, uint64(row))
    return shifted(shape, mover.offset_x + time * mover.dx, mover.offset_y + time * mover.dy)


@inline
def _skin(slop: float, dx: float, dy: float) -> float:
    """Far more than rounding can move a body that goes by `dx, dy` a step."""
    return 64 * slop + 1e-11 * (abs(dx) + abs(dy))


@inline
def _thickened(shape: Shape, girth: float, skin: float) -> Shape:
    """A point or a line gets a radius, or rounding could put it on either side of another."""
    x, y, radius, half_x, half_y, cos, sin, first, corners = shape
    return Shape(x, y, radius + max(skin - girth, 0.0), half_x, half_y, cos, sin, first, corners)


@step
def _side_normal(
    body: Shape, target: Shape, dx: float, dy: float, hit: Line, vertices: Floats
) -> tuple[float, float]:
    """A hit on a corner of the target is on a side, if a small shift makes it so: a ramp, not its foot."""
    tolerance, x, y = hit
    if is_side(target, x, y, vertices):
        return x, y
    scale = tolerance / length(dx, dy)
    for side in (-scale, scale):
        time, other_x, other_y = cast_shape(
            shifted(body, -side * dy, side * dx), target, dx, dy, 0.0, vertices
        )
        if time < math.inf and is_side(target, other_x, other_y, vertices):
            return other_x, other_y
    return x, y


@inline
def _is_solid(one_way: Floats, row: int, own: int, x: float, y: float) -> bool:
    """Whether both bodies are solid where they meet, with the normal `x, y` out of `row`."""
    return faces(one_way, row, x, y) and faces(one_way, own, -x, -y)


@step
def first_hit(
    scene: Scene, own: int, now: float, dx: float, dy: float, footing: Line, skipped: int, tree_count: int
) -> Touch:
    """The first solid that blocks a body from `now` to time 1, at `dx, dy` a step.

    `footing` is how deep it is sunk in the surface that it last met, and that surface's normal. It goes past
    corners that are no higher than that surface.
    """
    shapes, trees, static, trigger, one_way, _, layer, mask, arena, movers, places, stack = scene
    mover, sieve, vertices = movers[places[own]], Sieve(arena[own], mask[own], layer[own], True), shapes[POOL]
    shape, girth = shape_at(shapes, mover, own, now), mover.girth
    sunk, up_x, up_y = footing
    path = path_of(bounds(shape, _skin(rounding_slop(shape, shape), dx, dy), vertices), dx, dy)
    first, best, soonest, normal_x, normal_y = NOBODY, 1 - now, 1 - now, 0.0, 0.0
    for tree in trees:
        depth, tree_count = start_walk(tree, sieve, stack) if tree_count > 0 else 0, tree_count - 1
        while depth:
            row, depth = next_along(tree, sieve, path, best, stack, depth)
            if (row < 0) | (row == own) | (row == skipped) or trigger[row]:
                continue
            other = movers[place_of(places, static, row)]
            target, x, y = shape_at(shapes, other, row, now), dx - other.dx, dy - other.dy
            slop = rounding_slop(shape, target)
            body = _thickened(shape, girth, _skin(slop, x, y))
            time, out_x, out_y = cast_shape(body, target, x, y, slop + FLUSH * girth + sunk, vertices)
            thickening = body.radius - shape.radius
            if thickening > 0 and time == math.inf:  # a cast allows a drift that a point has no room for
                gap, out_x, out_y = contact_between(target, shape, vertices)
                if 0 <= gap <= thickening and out_x * x + out_y * y < -_ASKEW * length(x, y):
                    time = 0.0
            # No hit ranks before the walk's arrival at its box, or the tree's layout would pick the winner.
            rank = max(time, stack[uint64(depth), 0])
            is_later = time > soonest or (time == soonest and uint64(row) > uint64(first))
            if rank > best or (rank == best and is_later):
                continue
            if thickening > 0 and (up_x != 0 or up_y != 0):  # its skin must not catch on a seam
                dip = min(x * up_x + y * up_y, 0.0) * (1 - now)
                if gap_along(target, shape, up_x, up_y, vertices) + dip >= -slop:
                    continue
            if is_one_way(one_way, row) | is_one_way(one_way, own):
                is_leaving = one_way[row, 0] * x + one_way[row, 1] * y > 0
                is_inside = time == 0 and contact_between(target, shape, vertices)[0] < -SUNK * girth - slop
                if is_inside or is_leaving or not _is_solid(one_way, row, own, out_x, out_y):
                    continue
            if not (is_upright(body) and is_upright(target)):
                out_x, out_y = _side_normal(
                    body, target, x, y, (slop + FLUSH * girth + sunk, out_x, out_y), vertices
                )
            first, best, soonest, normal_x, normal_y = row, rank, time, out_x, out_y
    return first, now + soonest, normal_x, normal_y


@step
def deepest(scene: Scene, own: int, now: float, dx: float, dy: float, hidden: int, lag: float) -> Touch:
    """The solid that a body is deepest in, or touches as it goes by `dx, dy`, or -1.

    Given a `hidden` row, only solids that move with it and hide it count: the body has met the inside of a
    seam, and this is the true surface. A one-way body may have risen into this one for the time `lag`.
    """
    shapes, trees, static, trigger, one_way, velocity, layer, mask, arena, movers, places, stack = scene
    mover, sieve, vertices = movers[places[own]], Sieve(arena[own], mask[own], layer[own], True), shapes[POOL]
    shape, girth = shape_at(shapes, mover, own, now), mover.girth
    box = bounds(shape, FLUSH * girth + 2 * _skin(rounding_slop(shape, shape), dx, dy), vertices)
    found, most, normal_x, normal_y = NOBODY, -math.inf, 0.0, 0.0
    for tree in trees:
        depth = start_walk(tree, sieve, stack)
        while depth:
            row, depth = next_near(tree, sieve, box, 0.0, stack, depth)
            if (row < 0) | (row == own) | (row == hidden) or trigger[row]:
                continue
            other = movers[place_of(places, static, row)]
            target = shape_at(shapes, other, row, now)
            gap, x, y = contact_between(target, shape, vertices)
            slop = rounding_slop(shape, target)
            if gap > FLUSH * girth + 2 * _skin(slop, dx, dy) or -gap < most or (-gap == most and row > found):
                continue
            if is_one_way(one_way, row) | is_one_way(one_way, own):
                rise = 0.0 if static[row] else lag * max(velocity[row, 0] * x + velocity[row, 1] * y, 0.0)
                if -gap > SUNK * girth + slop + rise or not _is_solid(one_way, row, own, x, y):
                    continue
            if hidden >= 0:
                behind = movers[place_of(places, static, hidden)]
                if (behind.dx != other.dx) | (behind.dy != other.dy):
                    continue
                tile = shape_at(shapes, behind, hidden, now)
                # A corner that the body only brushes is no surface: the tile under the foot of a ramp.
                is_flat_on = is_side(target, x, y, vertices)
                is_flat_on = is_flat_on and way_across(target, shape, x, y, vertices)[0] <= -SUNK * girth
                if not (is_flat_on and hides(target, x, y, tile, girth, vertices)):
                    gap, x, y = out_of_seam(target, tile, shape, x, y, girth, vertices)
                    if gap > 0:
                        continue
            found, most, normal_x, normal_y = row, -gap, x, y
    return found, most, normal_x, normal_y


@inline
def true_surface(cover: Touch, row: int, x: float, y: float) -> Touch:
    """What a body has really met, given what `deepest` says hides the `row` that it hit."""
    other, depth, other_x, other_y = cover
    if other >= 0 and other_x * x + other_y * y < SAME_WAY:
        return other, max(depth, 0.0), other_x, other_y
    return row, 0.0, x, y
