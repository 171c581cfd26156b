"""What blocks one body among others that move in straight lines. Bullets and characters are made of this."""

import math
from typing import NamedTuple

from numba import int64, uint64

from mini2d._arrays import Bits, Floats, Ints
from mini2d._narrow.cast import cast_shape, rounding_slop
from mini2d._narrow.contact import contact_call
from mini2d._narrow.shape import POOL, Shape, Shapes, bounds, shape_of, shifted
from mini2d._runtime.compile import inline, step
from mini2d._world.motion.movers import Records, Traits, place_of
from mini2d._world.motion.surfaces import FLUSH, SUNK, faces, hides, is_one_way
from mini2d._world.traversal import Sieve, Trees, next_along, next_near, path_of, start_walk

# What kernels are given of a world: its shapes, traits, trees, the columns layer, mask and arena, then its
# movers and their places. The dynamic tree has a box round all that each body may reach.
Parts = tuple[Shapes, Traits, Trees, tuple[Bits, Bits, Ints], Records, Ints]

Touch = tuple[int, float, float, float]  # a row or -1, a time or a depth, and the normal out of that body
NOBODY = int64(-1)


class Scene(NamedTuple):
    shapes: Shapes
    traits: Traits
    trees: Trees
    filters: tuple[Bits, Bits, Ints]
    movers: Records
    places: Ints
    stack: Floats


@inline
def mover_of(scene: Scene, row: int) -> Records:
    return scene.movers[place_of(scene.places, scene.traits[0], uint64(row))]


@step
def shape_at(scene: Scene, row: int, time: float) -> Shape:
    mover, shape = mover_of(scene, row), shape_of(scene.shapes, uint64(row))
    return shifted(shape, mover.offset_x + time * mover.dx, mover.offset_y + time * mover.dy)


@inline
def sieve_of(scene: Scene, row: int) -> Sieve:
    layer, mask, arena = scene.filters
    return Sieve(arena[row], mask[row], layer[row], True)


@inline
def _thickened(shape: Shape, girth: float, slop: float) -> Shape:
    """A point or a line gets a radius, or rounding could put it on either side of another."""
    x, y, radius, half_x, half_y, cos, sin, first, corners = shape
    return Shape(
        x, y, radius + (8 * slop if girth < 8 * slop else 0.0), half_x, half_y, cos, sin, first, corners
    )


@step
def _lets_in(scene: Scene, row: int, own: int, x: float, y: float, depth: float, allowed: float) -> bool:
    """Whether one-way sides let `own` through `row`, which it is `depth` deep in along the normal `x, y`."""
    one_way = scene.traits[8]
    if not (is_one_way(one_way, row) or is_one_way(one_way, own)):
        return False
    return depth > allowed or not (faces(one_way, row, x, y) and faces(one_way, own, -x, -y))


@step
def first_hit(
    scene: Scene, own: int, now: float, dx: float, dy: float, sunk: float, skipped: int, trees: int
) -> Touch:
    """The first solid in the first `trees` trees that blocks a body from `now` to time 1, at `dx, dy` a step.

    A body that is `sunk` in a surface goes past corners that are no higher than that surface.
    """
    trigger, one_way, vertices = scene.traits[1], scene.traits[8], scene.shapes[POOL]
    shape, girth, sieve = shape_at(scene, own, now), mover_of(scene, own).girth, sieve_of(scene, own)
    path = path_of(bounds(shape, 0.0, vertices), dx, dy)
    first, best, normal_x, normal_y = NOBODY, 1 - now, 0.0, 0.0
    for index in range(trees):
        tree = scene.trees[index]
        depth = start_walk(tree, sieve, scene.stack)
        while depth:
            row, depth = next_along(tree, sieve, path, best, scene.stack, depth)
            if row < 0 or row == own or row == skipped or trigger[row]:  # noqa: SIM109
                continue
            target, mover = shape_at(scene, row, now), mover_of(scene, row)
            slop, x, y = rounding_slop(shape, target), dx - mover.dx, dy - mover.dy
            body = _thickened(shape, girth, slop)
            time, out_x, out_y = cast_shape(body, target, x, y, slop + FLUSH * girth + sunk, vertices)
            if time > best or (time == best and uint64(row) > uint64(first)):
                continue
            if is_one_way(one_way, row) or is_one_way(one_way, own):
                overlap = -contact_call(target, shape, vertices)[0] if time == 0 else 0.0
                if _lets_in(scene, row, own, out_x, out_y, overlap, SUNK * girth + slop):
                    continue
                if one_way[row, 0] * x + one_way[row, 1] * y > 0:
                    continue
            first, best, normal_x, normal_y = row, time, out_x, out_y
    return first, now + best, normal_x, normal_y


@step
def deepest(scene: Scene, own: int, now: float, hidden: int, lag: float) -> Touch:
    """The solid that a body is deepest in, or touches. Given a `hidden` row, only those that hide it count.

    A one-way body may have risen into this one for the time `lag`, and still holds it.
    """
    trigger, velocity, vertices = scene.traits[1], scene.traits[3], scene.shapes[POOL]
    shape, girth, sieve = shape_at(scene, own, now), mover_of(scene, own).girth, sieve_of(scene, own)
    box = bounds(shape, FLUSH * girth, vertices)
    found, most, normal_x, normal_y = NOBODY, -math.inf, 0.0, 0.0
    for tree in scene.trees:
        depth = start_walk(tree, sieve, scene.stack)
        while depth:
            row, depth = next_near(tree, sieve, box, 0.0, scene.stack, depth)
            if row < 0 or row == own or row == hidden or trigger[row]:  # noqa: SIM109
                continue
            target = shape_at(scene, row, now)
            gap, x, y = contact_call(target, shape, vertices)
            slop = rounding_slop(shape, target)
            if gap > FLUSH * girth + 16 * slop or -gap < most or (-gap == most and row > found):
                continue
            rise = lag * max(velocity[row, 0] * x + velocity[row, 1] * y, 0.0)
            if _lets_in(scene, row, own, x, y, -gap, SUNK * girth + slop + rise):
                continue
            if hidden < 0 or hides(target, x, y, shape_at(scene, hidden, now), girth, vertices):
                found, most, normal_x, normal_y = row, -gap, x, y
    return found, most, normal_x, normal_y


@step
def true_surface(scene: Scene, own: int, now: float, row: int, x: float, y: float) -> Touch:
    """What a body has really met, if its hit on `row` with the normal `x, y` is on the inside of a seam."""
    other, depth, other_x, other_y = deepest(scene, own, now, row, 0.0)
    if other >= 0 and other_x * x + other_y * y < 1 - 1e-14:
        one, two = mover_of(scene, row), mover_of(scene, other)
        if one.dx == two.dx and one.dy == two.dy:
            return other, max(depth, 0.0), other_x, other_y
    return row, 0.0, x, y
