"""Moves a character out of the solids that it overlaps, and finds out whether it is crushed."""

from numba import int64

from mini2d._character.pushing import is_platform
from mini2d._character.slide import slide_character
from mini2d._character.walker import SQUEEZED, WALKING, Batch, advance, meet, progress_of, set_out
from mini2d._collision.bodies import Bodies, body_of, faces_seam, shape_of
from mini2d._collision.caster import Touch, has_one_way
from mini2d._collision.casts import cast_from
from mini2d._collision.character_contacts import widest_separation
from mini2d._collision.depenetration import deepest_overlap, dig_out
from mini2d._geometry.surfaces import FLUSH
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.types import BitMask, Record

_MOST_OVERLAPS = 8
_BURIED = 0.5  # the share of a min extent past which an overlap is more than a tight fit
CRUSHED = 0.05  # and that past which one that cannot be left crushes
_NARROWEST_WEDGE = 0.03  # the square of the sine of 10°. A wedge that is narrower holds a character fast.


@inline
def _is_buried(bodies: Bodies, caster: Record, solid: Touch) -> bool:
    """Whether a character is so deep in the level that the nearest side of this solid is no way out."""
    depth, x, y = solid.amount, solid.x, solid.y
    if not bodies.static[body_of(bodies, solid.shape)] or depth <= _BURIED * caster.extent:
        return False
    is_seam = faces_seam(bodies, shape_of(bodies, solid.shape), x, y)
    return is_seam or cast_from(bodies, caster, 0.0, 0.0, depth * x, depth * y).shape >= 0


@bare_kernel
def push_out(bodies: Bodies, batch: Batch, depth: float, x: float, y: float, cause: int) -> float:
    """Slide the character by `depth` along the normal `x, y`. Returns how far it gets along that."""
    walker = batch.walkers[0]
    set_out(bodies, walker, depth * x, depth * y)
    slide_character(bodies, batch, cause)
    dx, dy = progress_of(bodies, walker)
    gain = dx * x + dy * y

    # A surface has bent the move, so the character is in a wedge. It goes on that way until it is out.
    if cause == SQUEEZED and _NARROWEST_WEDGE * depth < gain < (1 - FLUSH) * depth:
        set_out(bodies, walker, dx * (depth / gain - 1), dy * (depth / gain - 1))
        slide_character(bodies, batch, cause)
        dx, dy = progress_of(bodies, walker)
        gain += dx * x + dy * y
    return gain


@inline
def leave_overlaps(bodies: Bodies, batch: Batch, dx: float, dy: float, clear_of: BitMask) -> None:
    """Leave one solid after another, deepest first. The character will then move by `dx, dy`."""
    walker = batch.walkers[0]
    caster, earlier_shoves = walker.caster, batch.shove_count
    for attempt in range(_MOST_OVERLAPS + 1):
        solid = deepest_overlap(bodies, caster, 0.0, 0.0, clear_of)
        if solid.shape < 0:
            return
        if attempt == _MOST_OVERLAPS:
            break

        # From inside the level, it goes to the nearest free spot.
        if _is_buried(bodies, caster, solid):
            spot = dig_out(bodies, caster)
            if spot.shape < 0:
                break
            advance(bodies, batch, walker, spot.amount * spot.x, spot.amount * spot.y)
            meet(bodies, batch, walker, spot, False)
            return

        # From any other overlap it slides out, so that it goes through nothing.
        cause = SQUEEZED if is_platform(bodies, batch, int64(body_of(bodies, solid.shape))) else WALKING
        gain = push_out(bodies, batch, solid.amount, solid.x, solid.y, int64(cause))
        if dx * solid.x + dy * solid.y <= 0:
            meet(bodies, batch, walker, solid, False)
        if gain <= FLUSH * solid.amount:
            break

    # A jointed body gives way a step late, so a platform may gain on it for two steps.
    bearable = CRUSHED * caster.extent
    if batch.shove_count > earlier_shoves:
        bearable += 2 * widest_separation(
            bodies, caster.row, int64(body_of(bodies, solid.shape)), bodies.last_dt
        )

    # It is hemmed in. A one-way body lets it through, and any other crushes it.
    if solid.amount > bearable and not has_one_way(bodies, caster, solid.shape):
        walker.is_crushed = True
        meet(bodies, batch, walker, solid, False)
