"""What a map takes from templates, tilesets and images in other files, and which tiles merge."""

import io
import json

import pytest
from tiled_maps import boxes_of, loaded, objects, properties, shaped_tile, thing, tiles, tileset, tmx

import mini2d

FILES = {
    "creak.wav": "parts/creak.wav",
    "../sounds/creak.wav": "sounds/creak.wav",
    "../../creak.wav": "../creak.wav",
    "": "",
    "/sounds/creak.wav": "/sounds/creak.wav",
    "C:/creak.wav": "C:/creak.wav",
    "https://example.org/creak.wav": "https://example.org/creak.wav",
}


def xml_files(file):
    entry = f'type="file" value="{file}"'
    return (
        f'<properties><property name="sound" {entry}/><property name="note" value="{file}"/>'
        f'<property name="more" type="list"><item {entry}/></property></properties>'
    )


@pytest.mark.parametrize(("file", "expected"), FILES.items())
def test_file_properties_lead_from_the_maps_folder(file, expected):
    entry = {"type": "file", "value": file}
    listed = [
        {"name": "sound", **entry},
        {"name": "note", "type": "string", "value": file},
        {"name": "more", "type": "list", "value": [entry]},
    ]
    old = {"sound": file, "note": file, "more": [expected]}
    size = {"tilewidth": 8, "tileheight": 8}
    others = {
        "parts/door.tx": f"<template>{thing(xml_files(file))}</template>",
        "parts/door.tj": json.dumps({"object": {"properties": listed}}),
        "parts/old.tj": json.dumps({"object": {"properties": old, "propertytypes": {"sound": "file"}}}),
        "parts/set.tsx": tileset(f'<tile id="0">{xml_files(file)}</tile>'),
        "parts/old.tsj": json.dumps(
            {"tileproperties": {0: old}, "tilepropertytypes": {0: {"sound": "file"}}} | size
        ),
    }
    doors = [thing(template=name) for name in list(others)[:3]] + [thing(gid=1), thing(gid=9)]
    sets = '<tileset firstgid="1" source="parts/set.tsx"/><tileset firstgid="9" source="parts/old.tsj"/>'
    *inherited, own = loaded(
        tmx(sets, objects(*doors, thing(xml_files(file), template="parts/door.tx"))), others
    ).objects
    assert [item.properties for item in inherited] == [
        {"sound": expected, "note": file, "more": [expected]}
    ] * 5
    assert own.properties["sound"] == file


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ({"width": 50}, [20, 30]),
        ({"height": 50}, [20, 30]),
        ({"width": 50, "height": 0}, [20, 30]),
        ({"width": 5, "height": 6}, [5, 6]),
    ],
)
def test_only_a_whole_size_replaces_the_templates(size, expected):
    template = f"<template>{thing(width=20, height=30)}</template>"
    assert boxes_of(loaded(tmx(objects(thing(template="door.tx", **size))), {"door.tx": template})) == [
        [0, 0, *expected]
    ]


def collection(shapes=""):
    return tileset(f'<tile id="0"><image source="tree.img"/>{shapes}</tile>', tilewidth=99, tileheight=99)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "BMP", "WEBP"])
def test_a_tile_with_no_size_takes_that_of_its_image(kind):
    image = io.BytesIO()
    pytest.importorskip("PIL.Image").new("RGB", (10, 300)).save(image, kind)
    in_json = json.dumps({"tilewidth": 99, "tileheight": 99, "tiles": [{"id": 0, "image": "tree.img"}]})
    for content in (collection(), in_json):
        others = {"kit/set": content, "kit/tree.img": image.getvalue()}
        level = loaded(tmx('<tileset firstgid="1" source="kit/set"/>', tiles([[1]])), others)
        assert boxes_of(level) == [[0, -284, 10, 16]]


@pytest.mark.parametrize(
    ("others", "cause"),
    [
        ({}, "No such file|cannot find"),
        ({"tree.img": "<svg/>"}, "no image"),
        ({"tree.img": b"\xff\xd8\xff"}, "no image"),
    ],
)
def test_an_image_that_gives_no_size_is_an_error_where_the_size_counts(others, cause):
    framed = objects(thing(gid=1, y=8, width=4, height=8))
    for parts in (
        [collection(), tiles([[1]])],
        [collection(), objects(thing(gid=1))],
        [collection(objects(thing(width=1, height=1))), framed],
    ):
        with pytest.raises(ValueError, match=rf"tile 0 states no size, and its image 'tree.img' .*({cause})"):
            loaded(tmx(*parts), others)
    assert boxes_of(loaded(tmx(collection(), tiles([[2]]), framed), others))[1] == [0, 0, 4, 8]


def test_tiles_that_are_alike_merge_on_request():
    kinds = [properties(collides=True, grip=1), properties(grip=1, collides=True), properties(collides=False)]
    described = "".join(f'<tile id="{index}">{kind}</tile>' for index, kind in enumerate(kinds))
    ice = '<tile id="3" type="ice"/>' + shaped_tile(thing(type="ice", width=16, height=16), tile_id=4)
    level, world = loaded(tmx(tileset(described + ice), tiles([[1, 2, 1, 3, 3, 4, 5, 6, 7]]))), mini2d.World()
    assert len(boxes_of(level)) == len(boxes_of(level, merge=True)) == 8
    assert [box[::2] for box in boxes_of(level, merge="alike")] == [[0, 48], [48, 80], [80, 112], [112, 144]]
    level.add_to(world, merge="alike")
    assert world.position[level.ids(world, properties={"collides": True})].tolist() == [[24, 8]]
    with pytest.raises(ValueError, match="merge is 'all'"):
        level.add_to(world, merge="all")


def test_only_a_polygon_that_crosses_itself_has_the_low_limit():
    def level(*more):
        points = [*(f"{x},{x % 2}" for x in range(2001)), *more]
        return loaded(tmx(objects(thing(f'<polygon points="{" ".join(points)}"/>'))))

    assert len(level("2000,9", "0,9").add_to(mini2d.World(), compounds=True)) == 1
    with pytest.raises(ValueError, match=r"crosses itself .* limit of 2,000"):
        level("0,9", "2000,9").add_to(mini2d.World())


def test_each_dynamic_tile_is_one_body():
    two_shapes = thing(type="foot", y=8, width=16, height=8) + thing("<ellipse/>", x=4, width=8, height=8)
    level = loaded(tmx(tileset(shaped_tile(two_shapes, tile_id=1)), tiles([[1, 1, 1, 2, 2, 2 + 2**31]])))
    assert len(level.add_to(mini2d.World())) == 1 + 3 * 2
    world = mini2d.World()
    ids = level.add_to(world, static=False)
    assert sorted(world.bounds(ids).round(9).tolist()) == [[x, 0, x + 16, 16] for x in range(0, 96, 16)]
    assert sorted(item.tile_id for item in level.items(world, ids)) == [0, 0, 0, 1, 1, 1]
    assert len(level.add_to(mini2d.World(), static=False, merge=True)) == 1 + 3


@pytest.mark.parametrize("orientation", ["isometric", "staggered"])
def test_flipped_dynamic_tiles_that_fill_their_cells_are_a_body_each(orientation):
    level = loaded(tmx(tileset(), tiles([[1, 1 + 2**31, 1 + 2**30]]), orientation=orientation))
    world = mini2d.World()
    ids = level.add_to(world, static=False)
    assert sorted(world.position[ids].tolist()) == sorted(level.find()[0].points.tolist())


def test_a_dynamic_concave_object_is_one_body():
    level = loaded(tmx(objects(thing('<polygon points="0,0 2,0 2,1 1,1 1,2 0,2"/>'), thing("<point/>"))))
    assert len(level.add_to(mini2d.World(), static=False)) == 1


def test_each_dynamic_cell_of_a_grid_is_one_body():
    world = mini2d.World()
    ids = world.add_tiles([[1, 1], [0, 1]], 2, (10, 0), static=False)
    assert world.bounds(ids).tolist() == [[10, 0, 12, 2], [12, 0, 14, 2], [12, 2, 14, 4]]
    assert len(world.add_tiles([], 2, static=False)) == 0
