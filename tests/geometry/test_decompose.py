"""`decompose`, against shapely and exact arithmetic."""

import itertools
import re
from fractions import Fraction

import numpy as np
import pytest
import shapely
from hypothesis import given
from world_oracles import rngs

from mini2d import World, decompose
from mini2d._geometry.triangulation import orientation, scale_exactly
from mini2d._runtime.kernels import kernel

SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)
ROOM = 10 * SQUARE


@kernel
def compiled_orientation(points, a, b, c):
    return orientation(points, a, b, c)


def area(ring):
    """Twice the signed area, exactly."""
    points = [(Fraction(x), Fraction(y)) for x, y in np.asarray(ring).tolist()]
    return sum(
        x * next_y - y * next_x for (x, y), (next_x, next_y) in itertools.pairwise(points + points[:1])
    )


def polygons(pieces):
    rings = np.repeat(np.arange(len(pieces)), [len(piece) for piece in pieces])
    return shapely.polygons(shapely.linearrings(np.concatenate(pieces), indices=rings))


def assert_covers(pieces, whole, rings):
    given_points = {tuple(point) for ring in rings for point in np.asarray(ring).tolist()}
    for piece in pieces:
        assert given_points.issuperset(map(tuple, piece.tolist()))
        assert all(area(piece[[at - 2, at - 1, at]]) > 0 for at in range(len(piece)))
    shapes = polygons(pieces)
    assert shapely.area(shapes).sum() == pytest.approx(whole.area)
    assert shapely.union_all(shapes).symmetric_difference(whole).area <= 1e-9 * whole.area
    assert len(World().add_polygons((0, 0), pieces)) == len(pieces)


def respelled(ring, rng):
    """The same ring from another start, in either winding, with some vertices twice."""
    points = np.roll(shapely.get_coordinates(ring)[:-1], rng.integers(99), axis=0)[:: rng.choice([-1, 1])]
    return np.repeat(points, rng.choice([1, 1, 1, 2], len(points)), axis=0)


def test_turns_are_exact_where_floats_are_not():
    rng = np.random.default_rng(0)
    for scale in (1e-300, 1e-9, 1, 1e99):
        for _ in range(200):
            points = np.outer(rng.normal(size=3), rng.normal(size=2)) * scale
            scaled = points.copy()
            scale_exactly(scaled.reshape(-1))
            assert compiled_orientation(scaled, 0, 1, 2) == np.sign(area(points))


@given(rngs)
def test_lattice_shapes_whose_rings_touch(rng):
    cells = np.argwhere(np.ones((7, 7)))[:, None]
    halves = np.concatenate([cells + SQUARE[[0, 1, 2]], cells + SQUARE[[0, 2, 3]]])
    halves = halves[rng.random(len(halves)) < rng.uniform(0.6, 0.95)] @ [(1, rng.integers(-1, 2)), (0, 1)]
    whole = max(shapely.get_parts(shapely.union_all(shapely.polygons(halves))), key=shapely.area)
    rings = [respelled(ring, rng) for ring in shapely.get_rings(whole)]
    assert_covers(decompose(rings[0], rings[1:]), whole, rings)


@given(rngs)
def test_random_shapes_with_holes(rng):
    cloud = shapely.MultiPoint(rng.normal(size=(80, 2)) + rng.choice([0, 1e6]))
    whole = shapely.concave_hull(cloud, rng.random() / 4, allow_holes=True)
    rings = [respelled(ring, rng) for ring in shapely.get_rings(whole)]
    assert_covers(decompose(rings[0], holes=rings[1:]), whole, rings)


@given(rngs)
def test_holes_that_share_sides_with_each_other_and_the_outline(rng):
    holes = np.argwhere(rng.random((5, 5)) < 0.4)[:, None] * 2 + 2 * SQUARE
    holes[:, 2:, 1] -= rng.integers(0, 2, (len(holes), 1))  # so that corners lie in the middle of sides
    whole = shapely.Polygon(ROOM).difference(shapely.union_all(shapely.polygons(holes)))
    assert_covers(decompose(ROOM, holes), whole, [ROOM, *holes])


def windings(ring, points):
    a, b = ring[:, None] - points, np.roll(ring, -1, axis=0)[:, None] - points
    angles = np.arctan2(a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0], (a * b).sum(axis=2))
    return np.rint(angles.sum(axis=0) / (2 * np.pi)).astype(int)


@given(rngs)
def test_any_scribble_is_filled_once_or_refused(rng):
    probes = rng.uniform(0, 3, (300, 2))
    for _ in range(20):
        ring = rng.integers(0, 4, (rng.integers(3, 10), 2)).astype(float)
        try:
            pieces = decompose(ring)
        except ValueError as error:
            assert re.search("cross|no area", str(error))
            assert not shapely.Polygon(ring).is_valid
        else:
            covered = sum(windings(piece, probes) for piece in pieces)
            assert covered.max() <= 1
            assert covered.tolist() == (windings(ring, probes) * np.sign(area(ring))).tolist()


def spiral(count):
    angles = np.linspace(7, 7 + count / 40, count // 2)
    rays = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.vstack([rays * angles[:, None], (rays * (angles[:, None] - 3))[::-1]])


def large_shapes(count):
    angles = np.arange(count) * 2 * np.pi / count
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    teeth = np.vstack(
        [*(np.arange(count // 4)[:, None, None] * (0, 2) + SQUARE * (900, 1)), [(-1, count // 2), (-1, 0)]]
    )
    cells = np.argwhere(np.ones((int((count / 4) ** 0.5),) * 2))[:, None]
    petals = np.stack([0 * circle[::3][: count // 3], circle[::3][: count // 3], circle[1::3]], axis=1)
    return {
        "circle": (circle, []),
        "star": (circle * np.random.default_rng(0).uniform(0.1, 1, (count, 1)), []),
        "comb": (teeth, []),
        "upright comb": (teeth[:, ::-1], []),
        "spiral": (spiral(count), []),
        "many holes": (SQUARE * count - 1, cells * 2 + SQUARE),
        "holes at one point": (SQUARE * 4 - 2, petals),
    }


@pytest.mark.parametrize("name", large_shapes(12))
def test_large_outlines(name):
    outline, holes = large_shapes(30_000)[name]
    pieces, rng = decompose(outline, holes), np.random.default_rng(0)
    shapes, cut = polygons(pieces), polygons(holes) if len(holes) else []
    assert shapely.area(shapes).sum() == pytest.approx(
        shapely.Polygon(outline).area - shapely.area(cut).sum()
    )
    probes = shapely.centroid(rng.choice(shapes, 30))
    assert shapely.contains(shapely.Polygon(outline), probes).all()
    assert len(shapely.STRtree([*shapes, *cut]).query(probes, "within")[0]) == len(probes)
    assert len(World().add_polygons((0, 0), pieces)) == len(pieces)


@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**-200, 2.0**300])
def test_the_pieces_do_not_depend_on_units(scale):
    outline = spiral(200)
    assert [(piece / scale).tolist() for piece in decompose(outline * scale)] == [
        piece.tolist() for piece in decompose(outline)
    ]


def test_a_convex_outline_comes_back_as_it_was():
    assert [piece.tolist() for piece in decompose(np.roll(ROOM, 1, axis=0))] == [
        np.roll(ROOM, 1, axis=0).tolist()
    ]


@pytest.mark.parametrize(
    ("outline", "ends"),
    [([(1, 1), (3, 3), (0, 0), (2, 2)], [[3, 3], [0, 0]]), ([(1, 2)] * 3, [[1, 2]]), ([(1, 2)], [[1, 2]])],
)
def test_vertices_in_line_give_a_segment_or_a_point(outline, ends):
    assert [piece.tolist() for piece in decompose(outline)] == [ends]


def test_holes_with_no_area_are_none_and_one_that_fills_the_outline_leaves_nothing():
    assert len(decompose(ROOM, [[], [(1, 1)], [(1, 1), (2, 2), (3, 3)]])) == 1
    assert decompose(ROOM, [ROOM]) == []


@pytest.mark.parametrize(
    ("outline", "holes", "message"),
    [
        ([(0, 0), (4, 4), (4, 0), (0, 1)], [], r"cross themselves .* rows 0 and 2, at \(0.8, 0.8\)"),
        ([(0, 0), (1, 1), (3, 4), (3, -1), (1, 1), (0, 3)], [], r"cross themselves .* at \(1, 1\)"),
        (np.vstack([ROOM, ROOM]), [], "go round twice"),
        (ROOM, [SQUARE + 1, [(8, 4), (12, 4), (8, 5)]], r"holes\[1\] crosses vertices .* at \(10, 4\)"),
        (ROOM, [2 * SQUARE + 1, 2 * SQUARE + 2], r"holes\[1\] crosses holes\[0\] .* at \(2, 3\)"),
        (ROOM, [[(1, 1), (3, 3), (3, 1), (1, 3)]], r"holes\[0\] crosses itself .* at \(2, 2\)"),
        (ROOM, [SQUARE + 20], r"outside the outline at \(20, 20\), which is holes\[0\] row 0"),
        (ROOM, [5 * SQUARE + 1, SQUARE + 2], r"overlaps a hole at \(2, 2\), which is holes\[1\] row 0"),
        (ROOM, SQUARE, r"holes\[0\] is one point"),
        (ROOM, [[(1, 1), (2, np.nan)]], r"holes\[0\] row 1"),
        ([], [], "vertices has 0 rows"),
        ([(0, 0), (1, 0), (1, 1), (1, 0)], [], "no area"),
    ],
)
def test_errors_say_where(outline, holes, message):
    with pytest.raises(ValueError, match=message):
        decompose(outline, holes)
