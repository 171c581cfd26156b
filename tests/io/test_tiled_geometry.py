"""Where shapes land. Every expected value follows from the format's rules, not from running the reader."""

import math

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from tiled_maps import (
    boxes_of,
    corners_of,
    loaded,
    objects,
    regions_of,
    shaped_tile,
    shapes_of,
    thing,
    tiles,
    tileset,
    tmx,
)

import mini2d

H, V, D, R120 = 1 << 31, 1 << 30, 1 << 29, 1 << 28
ISOMETRIC = {"orientation": "isometric", "tilewidth": 32}  # its top corner is at x = 4 * 16
DOT = thing("<ellipse/>", x=2, y=4, width=2, height=2)  # a circle at (3, 5)


def polygon(points, **settings):
    return thing(f'<polygon points="{" ".join(f"{x},{y}" for x, y in points)}"/>', **settings)


def dot_of(*contents, **settings):
    [(core, radius)] = shapes_of(loaded(tmx(*contents, **settings)))
    return pytest.approx((*core[0], radius))


@pytest.mark.parametrize(
    ("flags", "x", "y"),
    [
        (0, 3, 5),
        (R120, 3, 5),
        (H, 13, 5),
        (V, 3, 11),
        (H | V, 13, 11),
        (D, 5, 3),
        (D | H, 11, 3),
        (D | V, 5, 13),
        (D | H | V, 11, 13),
    ],
)
def test_flips(flags, x, y):
    assert dot_of(tileset(shaped_tile(DOT)), tiles([[0, 1 | flags]])) == (16 + x, y, 1)


def test_large_tiles_stand_on_the_bottom_left_of_their_cell():
    tall = tileset(tilewidth=20, tileheight=40)
    assert boxes_of(loaded(tmx(tall, tiles([[0, 1]])))) == [[16, -24, 36, 16]]
    assert boxes_of(loaded(tmx(tall, tiles([[0, 1 | D]])))) == [[16, -4, 56, 16]]
    assert dot_of(tileset(shaped_tile(DOT), tilewidth=20, tileheight=40), tiles([[1 | D | H]])) == (35, -1, 1)


def test_a_collection_gives_each_tile_its_own_size():
    whole = '<tile id="0"><image width="8" height="24"/></tile>'
    part = '<tile id="5" x="3" y="3" width="4" height="6"><image width="8" height="24"/></tile>'
    level = loaded(tmx(tileset(whole + part), tiles([[1, 6]])))
    assert boxes_of(level) == [[0, -8, 8, 16], [16, 10, 20, 16]]


def test_tile_offsets_are_not_flipped():
    offset = '<tileoffset x="2" y="-3"/>'
    assert dot_of(tileset(offset + shaped_tile(DOT)), tiles([[1 | H]])) == (15, 2, 1)
    assert boxes_of(loaded(tmx(tileset(offset), tiles([[1, 2]])))) == [[2, -3, 34, 13]]


def test_render_size_and_fill_mode():
    wide = {"tilewidth": 64, "tileheight": 32, "tilerendersize": "grid"}
    assert boxes_of(loaded(tmx(tileset(**wide), tiles([[1]])))) == [[0, 0, 16, 16]]
    fitted = tileset('<tileoffset x="8"/>', fillmode="preserve-aspect-fit", **wide)
    assert boxes_of(loaded(tmx(fitted, tiles([[1]])))) == [[2, 4, 18, 12]]


def test_group_offsets_add_up_for_tiles_and_objects():
    inner = tiles([[1]], offsetx=0.5) + objects(thing(x=1, y=1, width=2, height=2), offsety=-5)
    groups = f'<group offsetx="100" offsety="10"><group offsetx="20">{inner}</group></group>'
    assert boxes_of(loaded(tmx(tileset(), groups))) == [[120.5, 10, 136.5, 26], [121, 6, 123, 8]]


def test_isometric_cells():
    level = loaded(tmx(tileset(tilewidth=32, tileheight=32), tiles([[0, 1, 1]]), **ISOMETRIC))
    assert corners_of(level) == [{(80, 8), (112, 24), (96, 32), (64, 16)}]
    assert corners_of(level, merge=False)[0] == {(80, 8), (96, 16), (80, 24), (64, 16)}
    block = tileset(shaped_tile(DOT), tilewidth=32, tileheight=32)
    assert dot_of(block, tiles([[0], [1]]), **ISOMETRIC) == (32 + 3, -8 + 5, 1)


def test_shapes_drawn_on_an_isometric_tileset_grid():
    grid = '<grid orientation="isometric" width="32" height="16"/>'
    block = tileset(grid + shaped_tile(thing(width=16, height=16)), tilewidth=32, tileheight=48)
    assert corners_of(loaded(tmx(block, tiles([[1]]), **ISOMETRIC))) == [
        {(64, 0), (80, 8), (64, 16), (48, 8)}
    ]


def test_isometric_objects_are_projected_and_then_turned():
    def corners(**settings):
        return corners_of(loaded(tmx(tileset(), objects(thing(x=16, y=0, **settings)), **ISOMETRIC)))

    assert corners(width=16, height=32) == [{(80, 8), (96, 16), (64, 32), (48, 24)}]
    assert corners(width=16, height=32, rotation=90) == [{(80, 8), (72, 24), (56, -8), (64, -24)}]
    assert corners(gid=1) == [{(72, -8), (88, -8), (88, 8), (72, 8)}]


def test_oblique():
    contents = tileset(), tiles([[0, 0], [0, 1]]), objects(thing(x=32, y=0, width=16, height=0))
    level = loaded(tmx(*contents, orientation="oblique", skewx=8, skewy=4))
    assert corners_of(level) == [{(32, 8), (48, 12)}, {(24, 20), (40, 24), (48, 40), (32, 36)}]
    shaped = tileset(shaped_tile(DOT)), tiles([[1]])
    assert dot_of(*shaped, orientation="oblique", skewx=8, skewy=4) == (8 + 3, 5, 1)


@pytest.mark.parametrize(
    ("orientation", "axis", "index", "centers"),
    [
        ("staggered", "y", "odd", [(16, 8), (48, 8), (32, 16), (64, 16)]),
        ("staggered", "y", "even", [(32, 8), (64, 8), (16, 16), (48, 16)]),
        ("staggered", "x", "odd", [(16, 8), (32, 16), (16, 24), (32, 32)]),
        ("hexagonal", "y", "odd", [(16, 8), (48, 8), (32, 20), (64, 20)]),
        ("hexagonal", "x", "even", [(16, 16), (36, 8), (16, 32), (36, 24)]),
    ],
)
def test_staggered_and_hexagonal_cells(orientation, axis, index, centers):
    outline = {
        "sx": [(-16, 0), (0, -8), (16, 0), (0, 8)],
        "sy": [(-16, 0), (0, -8), (16, 0), (0, 8)],
        "hx": [(-16, 0), (-4, -8), (4, -8), (16, 0), (4, 8), (-4, 8)],
        "hy": [(0, -8), (16, -4), (16, 4), (0, 8), (-16, 4), (-16, -4)],
    }[orientation[0] + axis]
    settings = {"orientation": orientation, "staggeraxis": axis, "staggerindex": index}
    level = loaded(tmx(tileset(), tiles([[1, 1], [1, 1]]), tilewidth=32, hexsidelength=8, **settings))
    assert corners_of(level) == [{(x + dx, y + dy) for dx, dy in outline} for x, y in centers]


@pytest.mark.parametrize(("flags", "degrees"), [(0, 0), (D, 60), (R120, 120), (D | R120, 180), (H | D, 240)])
def test_hexagonal_tiles_turn(flags, degrees):
    spoke = tileset(shaped_tile(thing("<ellipse/>", x=11, y=7, width=2, height=2)))  # 4 right of the centre
    angle = math.radians(degrees)
    found = dot_of(spoke, tiles([[1 | flags]]), orientation="hexagonal", hexsidelength=8)
    assert found == (8 + 4 * math.cos(angle), 8 + 4 * math.sin(angle), 1)


@pytest.mark.parametrize(
    ("alignment", "x", "y"),
    [
        ("unspecified", 100, 80),
        ("topleft", 100, 100),
        ("center", 80, 90),
        ("right", 60, 90),
        ("bottom", 80, 80),
    ],
)
def test_tile_object_alignment(alignment, x, y):
    contents = tileset(objectalignment=alignment), objects(thing(gid=1, x=100, y=100, width=40, height=20))
    assert boxes_of(loaded(tmx(*contents))) == [[x, y, x + 40, y + 20]]


def test_tile_objects_scale_flip_and_turn_their_shapes():
    # Doubled and mirrored, the dot is at (26, -22) from the bottom left; a quarter turn makes that (22, 26).
    placed = objects(thing(gid=1 | H, x=100, y=200, width=32, height=32, rotation=90))
    assert dot_of(tileset(shaped_tile(DOT)), placed) == (122, 226, 2)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (thing(x=1, y=2, width=4, height=2, rotation=90), [{(1, 2), (1, 6), (-1, 6), (-1, 2)}]),
        (
            thing(width=5, height=10, rotation=math.degrees(math.atan2(3, 4))),
            [{(0, 0), (4, 3), (-2, 11), (-6, 8)}],
        ),
        (thing("<ellipse/>", x=1, y=2, width=4, height=4, rotation=180), [({(-1, 0)}, 2)]),
        (thing("<capsule/>", x=8, y=8, width=16, height=48), [({(16, 16), (16, 48)}, 8)]),
        (thing("<capsule/>", width=10, height=4, rotation=-90), [({(2, -2), (2, -8)}, 2)]),
        (thing("<capsule/>", width=4, height=4), [({(2, 2)}, 2)]),
        (thing('<polyline points="0,0 4,0 4,0 4,3"/>', x=1, y=1), [{(1, 1), (5, 1)}, {(5, 1), (5, 4)}]),
        (polygon([(0, 0), (4, 0), (0, 3)], x=1, y=1, rotation=90), [{(1, 1), (1, 5), (-2, 1)}]),
        (polygon([(0, 0), (4, 0)]), [{(0, 0), (4, 0)}]),
        (thing(width=0, height=5), [{(0, 0), (0, 5)}]),
        (thing("<point/>", x=1, y=1), []),
        (thing(x=1, y=1), []),
        (thing("<text>Hello</text>", width=50, height=10), []),
        (polygon([]), []),
    ],
)
def test_object_shapes(shape, expected):
    assert corners_of(loaded(tmx(objects(shape)))) == expected


def test_squashed_round_shapes_become_close_polygons():
    [ellipse] = regions_of(loaded(tmx(objects(thing("<ellipse/>", x=10, y=20, width=40, height=10)))))
    assert ellipse.bounds == (10, 20, 50, 30)
    assert ellipse.area == pytest.approx(math.pi * 20 * 5, rel=0.01)
    for size in ({"width": 16, "height": 4}, {"width": 4, "height": 16}):
        stretched = objects(thing(gid=1, y=16, width=32, height=16))
        [capsule] = regions_of(loaded(tmx(tileset(shaped_tile(thing("<capsule/>", **size))), stretched)))
        assert capsule.bounds == (0, 0, 2 * size["width"], size["height"])
        assert capsule.area == pytest.approx(2 * (12 * 4 + math.pi * 4), rel=0.01)


@pytest.mark.parametrize(
    ("points", "area"),
    [
        ([(0, 0), (4, 0), (4, 2), (2, 2), (2, 4), (0, 4)], 12),
        ([(0, 0), (4, 4), (4, 0), (0, 4)], 8),
        ([(0, 0), (2, 2), (4, 0), (4, 4), (2, 2), (0, 4)], 8),
        ([(0, 0), (6, 0), (6, 6), (0, 6), (0, 0), (2, 2), (2, 4), (4, 4), (4, 2), (2, 2)], 32),
    ],
    ids=["concave", "crossing", "touching", "keyhole"],
)
def test_polygons_are_cut_into_convex_pieces(points, area):
    pieces = regions_of(loaded(tmx(objects(polygon(points)))))
    assert sum(piece.area for piece in pieces) == shapely.union_all(pieces).area == area


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=3, max_size=10))
def test_any_polygon_is_filled_by_the_even_odd_rule(points):
    world = mini2d.World()
    loaded(tmx(objects(polygon(points)))).add_to(world)
    probes = np.random.default_rng(0).random((200, 2)) * 6
    crossings = np.zeros(len(probes), int)
    for (x0, y0), (x1, y1) in zip(points, points[1:] + points[:1], strict=True):
        if y0 != y1:
            x, y = probes.T
            crossings += ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * (x1 - x0) / (y1 - y0))
    assert world.query(probes).counts.tolist() == (crossings % 2).tolist()


@given(st.lists(st.lists(st.integers(0, 3), min_size=6, max_size=6), min_size=1, max_size=6))
def test_merged_tiles_cover_each_cell_once(rows):
    covered = np.zeros((len(rows), 6), int)
    for left, top, right, bottom in np.array(boxes_of(loaded(tmx(tileset(), tiles(rows)))), int) // 16:
        covered[top:bottom, left:right] += 1
    assert covered.tolist() == (np.array(rows) > 0).tolist()


def test_full_tiles_merge_whatever_their_image_and_flips():
    full, half = thing(width=16, height=16), thing(width=16, height=8)
    shapes = tileset(shaped_tile(full, tile_id=1) + shaped_tile(half, tile_id=2))
    level = loaded(tmx(shapes, tiles([[1, 2 | D, 3], [1 | H, 4, 0]])))
    assert boxes_of(level) == [[0, 0, 32, 32], [32, 0, 48, 8]]
    assert len(boxes_of(level, merge=False)) == len(boxes_of(level, trigger=True)) == 5
    assert boxes_of(level, bare_tiles=False) == [[16, 0, 32, 16], [32, 0, 48, 8]]


def test_a_concave_object_becomes_one_body_on_request(tmp_path):
    (tmp_path / "a.tmx").write_text(
        '<map orientation="orthogonal" width="9" height="9" tilewidth="16" tileheight="16"><objectgroup>'
        '<object id="1" name="step" x="10" y="10">'
        '<polygon points="0,0 20,0 20,10 10,10 10,20 0,20"/></object>'
        "</objectgroup></map>"
    )
    level, world = mini2d.io.load_tiled(tmp_path / "a.tmx"), mini2d.World()
    (body,) = level.add_to(world, compounds=True)
    assert world.bounds(body).tolist() == [10, 10, 30, 30] and level.items(world, body)[0].name == "step"
    assert world.query([(15, 25), (25, 15), (25, 25)]).counts.tolist() == [1, 1, 0]
    assert len(level.add_to(world)) == 2
