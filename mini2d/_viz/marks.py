"""Draws what bodies do to each other: candidate pairs, contacts and rays."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mini2d._inputs.rays import Rays
from mini2d._results.contacts import Contacts
from mini2d._results.hits import Hits
from mini2d._results.html import counted
from mini2d._results.rays import RayHits
from mini2d._runtime.errors import TooManyPairs
from mini2d._runtime.types import Flags, Floats, Ints
from mini2d._viz import style
from mini2d._viz.outlines import centers_of, sides_of
from mini2d._viz.scene import Scene

if TYPE_CHECKING:
    from mini2d._viz.canvas import Canvas

_MOST_MARKS = 30_000  # more add time and no information
_MOST_ARROWS = 5_000


def thinned(wanted: Flags) -> Ints:
    places = np.flatnonzero(wanted)
    return places[:: len(places) // (_MOST_MARKS + 1) + 1]


def weight_of(count: int) -> float:
    """1 for a few marks, and less as they crowd the page."""
    return float(np.clip(20 / np.sqrt(count + 1), 0.25, 1))


def within_limit(canvas: "Canvas", find: Any, max_pairs: int) -> Any:
    """What `find` gives, or None and a note. A scene with too many pairs is the one most worth a look."""
    try:
        return find(max_pairs=max_pairs)
    except TooManyPairs:
        if (note := f"over {max_pairs:,} pairs (not drawn)") not in canvas.notes:
            canvas.notes.append(note)
        return None


def _anchors(boxes: Floats, others: Floats) -> Floats:
    """Where a line to the other box starts: the centre, but on a long floor just under what lies on it."""
    is_long = boxes[:, 2:] - boxes[:, :2] > 3 * sides_of(others)[:, None]
    return np.where(is_long, centers_of(others).clip(boxes[:, :2], boxes[:, 2:]), centers_of(boxes))


def draw_pairs(canvas: "Canvas", scene: Scene, pairs: Ints) -> None:
    pairs = pairs[scene.shows(pairs)]
    canvas.notes.append(counted(len(pairs), "pair"))
    canvas.line_key("candidate pair", style.PAIR)
    rows, seen = scene.ids.searchsorted(pairs), canvas.sees(scene.boxes)
    a, b = scene.boxes[rows[thinned(seen[rows[:, 0]] & seen[rows[:, 1]])].T]
    ends = np.stack([_anchors(a, b), _anchors(b, a)], axis=1)
    weight = weight_of(len(ends))
    canvas.lines(ends, style.PAIR, 1.2 * weight, style.MARKS)
    canvas.dots(ends.reshape(-1, 2), style.PAIR, 2.2 * weight, style.MARKS)


def draw_contacts(canvas: "Canvas", scene: Scene, contacts: Contacts) -> None:
    shown = scene.shows(np.column_stack([contacts.a, contacts.b]))
    canvas.notes.append(counted(int(shown.sum()), "contact"))
    canvas.line_key("contact", style.CONTACT, "o")
    rows = thinned(shown & canvas.sees(np.tile(contacts.points, 2)))
    if len(rows):
        points, weight = contacts.points[rows], weight_of(len(rows))
        typical = np.median(sides_of(scene.boxes)) if len(scene.boxes) else 0.0
        length = np.clip(0.6 * typical, 8 * weight * canvas.point, 18 * canvas.point)
        if len(rows) <= _MOST_ARROWS:
            canvas.arrows(points, contacts.normals[rows] * length, style.CONTACT, 0.9 * weight)
        canvas.dots(points, style.CONTACT, 3 * weight, style.MARKS)


def draw_rays(canvas: "Canvas", rays: Rays, hits: RayHits) -> None:
    found = hits.found.reshape(-1)
    canvas.notes.append(f"{found.sum():,} of {counted(len(found), 'ray')} hit")
    canvas.line_key("ray", style.RAY)
    rows = thinned(np.ones(len(found), bool))
    origins, found, weight = rays.origins[rows], found[rows], weight_of(len(rows))
    view = canvas.view
    out_of_sight = np.hypot(*np.maximum(abs(origins - view[:2]), abs(origins - view[2:])).T)
    lengths = np.minimum(np.minimum(hits.distances.reshape(-1), rays.limits)[rows], out_of_sight)
    ends: Floats = np.stack([origins, origins + rays.directions[rows] * lengths[:, None]], axis=1)
    canvas.lines(ends[~found], style.RAY, 0.7 * weight, style.MARKS, 0.35)
    canvas.lines(ends[found], style.RAY, 0.7 * weight, style.MARKS, 0.85)
    canvas.dots(hits.points.reshape(-1, 2)[rows[found]], style.RAY, 3 * weight, style.MARKS)


def draw_piercing(canvas: "Canvas", rays: Rays, hits: Hits) -> None:
    """Each ray is drawn up to its last hit, with a dot at every one."""
    if hits.vectors is None or hits.distances is None:
        raise TypeError("hits has no distances; give what raycast or raycast_all returned")
    points, found = rays.origins.repeat(hits.counts, axis=0) + hits.vectors, hits.counts > 0
    last = np.where(found, hits.offsets[1:] - 1, -1)  # which picks the filler below
    ends = np.vstack([points, (np.nan, np.nan)])[last]
    draw_rays(canvas, rays, RayHits(last, np.append(hits.distances, np.inf)[last], ends, np.zeros_like(ends)))
    rows = thinned(np.ones(len(points), bool))
    canvas.dots(points[rows], style.RAY, 3 * weight_of(len(rows)), style.MARKS)
