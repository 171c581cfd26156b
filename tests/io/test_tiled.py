"""Reading Tiled's files, finding things in a level, and refusing what is broken or too large."""

import base64
import gzip
import json
import os
import pickle
import random
import tracemalloc
import zlib

import numpy as np
import pytest
import zstandard
from mutations import mutated, rounds
from tiled_maps import boxes_of, loaded, objects, properties, shaped_tile, thing, tiles, tileset, tmx

import mini2d
from mini2d.io._tiled import documents

PACKERS = {"": bytes, "zlib": zlib.compress, "gzip": gzip.compress, "zstd": zstandard.compress}
GIDS = [0, 2**31 + 1, 7, 0]


def packed(raw, compression):
    return base64.b64encode(PACKERS[compression](raw)).decode()


def layer(data, size=2, **encoding):
    settings = " ".join(f'{name}="{value}"' for name, value in encoding.items())
    return f'<layer name="ground" width="{size}" height="{size}"><data {settings}>{data}</data></layer>'


def tmj(*layers, **settings):
    tilesets = [{"firstgid": 1, "tilewidth": 16, "tileheight": 16}]
    defaults = {"orientation": "orthogonal", "tilewidth": 16, "tileheight": 16, "tilesets": tilesets}
    return json.dumps(defaults | {"layers": layers} | settings)


def encodings():
    grid = {"type": "tilelayer", "width": 2, "height": 2}
    yield tmx(tileset(), layer("".join(f'<tile gid="{gid}"/>' if gid else "<tile/>" for gid in GIDS)))
    yield tmx(tileset(), tiles([GIDS[:2], GIDS[2:]]))
    yield tmj(grid | {"data": GIDS})
    for compression in PACKERS:
        data = packed(np.array(GIDS, "<u4").tobytes(), compression)
        yield tmx(tileset(), layer(f"\n {data}\n", encoding="base64", compression=compression))
        yield tmj(grid | {"data": data, "encoding": "base64", "compression": compression})


@pytest.mark.parametrize("text", list(encodings()), ids=range(11))
def test_encodings(text):
    [ground] = loaded(text).layers
    assert (ground.cells.tolist(), ground.gids.tolist()) == ([[1, 0], [0, 1]], [2**31 + 1, 7])


def test_infinite_maps_merge_across_chunks_and_pay_nothing_for_gaps():
    chunks = [{"x": x, "y": -1, "width": 2, "height": 1} for x in (-2, 0, 10**9)]
    as_xml = "".join(f'<chunk x="{chunk["x"]}" y="-1" width="2" height="1">1,1</chunk>' for chunk in chunks)
    as_json = {"type": "tilelayer", "chunks": [chunk | {"data": [1, 1]} for chunk in chunks]}
    for text in (
        tmx(tileset(), layer(as_xml, encoding="csv"), layer("\n", encoding="csv"), infinite=1),
        tmj(as_json, {"type": "tilelayer", "chunks": []}, infinite=True),
    ):
        assert boxes_of(loaded(text)) == [[-32, -16, 32, 0], [16e9, -16, 16e9 + 32, 0]]


TEMPLATED = tmx(
    tileset(tilewidth=2, tileheight=2),
    '<tileset firstgid="10" source="kit\\coins.tsj"/>',
    objects(
        thing(template="kit/coin.tx", x=100, y=50),
        thing(properties(worth=9), template="kit/coin.tx", name="big", y=200, width=32, height=32),
        thing(template="kit/coin.tx", gid=1, y=300),
        thing(template="kit/pond.tj", x=400, width=20, height=20),
        thing('<polyline points="0,0 5,0"/>', template="kit/pond.tj", x=500),
    ),
)
KIT = {
    "kit/coin.tx": '<template><tileset firstgid="1" source="coins.tsj"/>'
    + thing(properties(worth=5, spin=True), name="coin", gid=1)
    + "</template>",
    "kit/pond.tj": json.dumps({"object": {"ellipse": True, "width": 4, "height": 4, "class": "water"}}),
    "kit/coins.tsj": json.dumps(
        {
            "name": "coins",
            "tilewidth": 8,
            "tileheight": 8,
            "tiles": [{"id": 0, "type": "loot", "properties": [{"name": "gold", "value": True}]}],
        }
    ),
}


def test_templates_and_tilesets_in_either_format():
    level = loaded(TEMPLATED, KIT)
    assert [(item.name, item.type, item.shape, item.tileset) for item in level.objects] == [
        ("coin", "loot", "tile", "coins"),
        ("big", "loot", "tile", "coins"),
        ("coin", "", "tile", "set"),
        ("", "water", "ellipse", ""),
        ("", "water", "polyline", ""),
    ]
    assert level.objects[1].properties == {"gold": True, "worth": 9, "spin": True}
    expected = [[0, 168, 32, 200], [0, 298, 2, 300], [100, 42, 108, 50], [410, 10, 410, 10], [500, 0, 505, 0]]
    assert boxes_of(level) == expected


def test_a_tile_may_take_its_shape_from_a_template_that_names_its_tileset():
    files = {
        "kit/set.tsx": tileset(shaped_tile(thing(template="bar.tx", x=1, y=2))),
        "kit/bar.tx": '<template><tileset firstgid="1" source="set.tsx"/>'
        + thing(width=3, height=4)
        + "</template>",
    }
    level = loaded(tmx('<tileset firstgid="1" source="kit/set.tsx"/>', tiles([[1]])), files)
    assert boxes_of(level) == [[1, 2, 4, 6]]


TYPED_XML = tmx("""<properties>
    <property name="note">two\nlines</property>
    <property name="speed" type="float" value="2"/>
    <property name="door" type="class"><properties><property name="key" type="object" value="4"/></properties>
    </property>
    <property name="route" type="list"><item type="int" value="1"/>
        <item type="list"><item type="bool" value="false"/></item></property>
</properties>""")
TYPED_JSON = tmj(
    properties=[
        {"name": "note", "value": "two\nlines"},
        {"name": "speed", "type": "float", "value": 2},
        {"name": "door", "type": "class", "value": {"key": 4}},
        {
            "name": "route",
            "type": "list",
            "value": [{"type": "int", "value": 1.0}, {"value": [{"type": "bool", "value": False}]}],
        },
    ]
)


@pytest.mark.parametrize("text", [TYPED_XML, TYPED_JSON], ids=["xml", "json"])
def test_property_types(text):
    expected = {"note": "two\nlines", "speed": 2.0, "door": {"key": 4}, "route": [1, [False]]}
    assert repr(loaded(text).properties) == repr(expected)


def test_xml_in_a_namespace():
    assert boxes_of(loaded(tmx(tileset(), tiles([[1]]), xmlns="urn:tiled"))) == [[0, 0, 16, 16]]


def test_json_of_old_versions():
    old = {"firstgid": 1, "tilewidth": 16, "tileheight": 16, "tileproperties": {"0": {"ice": True}}}
    ground = {"type": "tilelayer", "width": 1, "height": 1, "data": [1], "properties": {"depth": 2}}
    [item] = loaded(tmj(ground, tilesets=[old])).find()
    assert (item.properties, item.layer.properties) == ({"ice": True}, {"depth": 2})


GAME = tmx(
    tileset(
        f'<tile id="1" class="coin">{properties(worth=5)}</tile>'
        + shaped_tile(thing(width=16, height=4, type="spikes"), thing(y=8, width=16, height=8), tile_id=2)
    ),
    '<group name="stage" visible="0">',
    properties(dark=True),
    tiles([[2, 2, 3], [1, 1, 1]]),
    objects(thing("<point/>", id=7, name="spawn", x=8, y=-8), thing(name="exit", x=64, width=16, height=16)),
    "</group>",
    '<imagelayer name="sky"/>',
)


def test_a_game_finds_its_coins_and_its_spawn_point():
    level, world = loaded(GAME), mini2d.World()
    [other] = world.add_circles((500, 0), 1)
    ids = level.add_to(world, friction=0.5)
    assert world.ids.tolist() == [other, *ids]
    assert len(ids) == 6
    assert world.static[ids].all()
    assert (world.friction[ids] == 0.5).all()

    [spawn] = level.find("spawn")
    assert (spawn.position, spawn.object_id, spawn.layer.path) == ((8, -8), 7, "stage/things")
    assert (spawn.layer.visible, spawn.layer.properties) == (False, {"dark": True})
    assert level.ids(world, "spawn").tolist() == []

    coins = level.ids(world, type="coin")
    assert world.position[coins].tolist() == level.find(type="coin")[0].points.tolist() == [[8, 8], [24, 8]]
    assert world.position[level.ids(world, type="spikes")].tolist() == [[40, 2]]
    world.remove(coins[0])
    assert level.ids(world, properties={"worth": 5}).tolist() == [coins[1]]
    gone, coin, foreign, nothing = level.items(world, [*coins, other, -1])
    assert (gone, coin.properties, foreign, nothing) == (None, {"worth": 5}, None, None)


def test_items_outlive_saving_and_other_levels(tmp_path):
    level, annex, world = loaded(GAME), loaded(GAME.replace("exit", "gate")), mini2d.World()
    assert level.ids(world).tolist() == []
    [exit_id], [gate_id] = level.add_to(world, "things"), annex.add_to(world, "things")
    world.save(tmp_path / "game.npz")
    world = mini2d.World.load(tmp_path / "game.npz")
    assert loaded(GAME).ids(world).tolist() == [exit_id]
    assert [item and item.name for item in pickle.loads(pickle.dumps(annex)).items(world, world.ids)] == [
        None,
        "gate",
    ]
    assert annex.ids(world, "gate").tolist() == [gate_id]


def test_choosing_layers():
    level = loaded(GAME)
    choices = ["stage", "ground", ["stage/things"], level.layers[1], ["things", "things"], "sky", []]
    assert [len(boxes_of(level, layers=layers)) for layers in choices] == [6, 5, 1, 1, 1, 0, 0]
    with pytest.raises(ValueError, match=r"map\.tmx: .* 'Walls'; .* 'stage/ground', 'stage/things'"):
        level.add_to(mini2d.World(), "Walls")


@pytest.mark.parametrize("body", [{"friction": -1}, {"colour": 1}, {"layer": [1, 2]}, {"radius": 1}])
def test_a_refused_call_adds_nothing(body):
    level, world = loaded(TEMPLATED, KIT), mini2d.World()
    with pytest.raises((ValueError, TypeError), match=next(iter(body))):
        level.add_to(world, **body)
    assert world.add_circles((0, 0), 1).tolist() == world.ids.tolist() == [0]


LAUGHS = '<!DOCTYPE map [<!ENTITY a "ha"><!ENTITY b "&a;&a;">]>' + tmx("&b;")
LONG_POLYGON = f'<polygon points="{" ".join(f"{x},{x * x}" for x in range(100_001))}"/>'
DEEP_GROUPS = '{"type": "group", "layers": [' * 100 + "]}" * 100


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        (tmx(properties(worth=5).replace("5", "many")), "property 'worth' is 'many', which is no int"),
        ("level 1", "neither XML nor JSON"),
        (tmj({"type": "objectgroup", "objects": [{"x": None}]}), "x is None"),
        (tmx()[:-3], "broken XML: .* line 1"),
        (tmj()[:-3], "broken JSON: .* line 1"),
        (tileset(), "holds a 'tileset', not a Tiled map"),
        ('{"name": "my-package"}', "it is JSON, and not a Tiled map"),
        (
            '{"__header__": {"app": "LDtk"}, "levels": []}',
            "it is an LDtk project or level, and not a Tiled map",
        ),
        ('{"type": "FeatureCollection"}', "it is GeoJSON"),
        ('{"type": "map"}', "orientation is missing"),
        (tmx(orientation="round"), "orientation is 'round'"),
        (tmx(tilewidth=0), "tilewidth is 0"),
        (tmx(tiles([[1]])), "layer 'ground': tile 1 is in no tileset"),
        (tmx(tileset(), layer("1,1,1", encoding="csv")), "has 3 cells where its size is 2 x 2"),
        (tmx(tileset(), layer("1,1,x,1", encoding="csv")), "not a tile id"),
        (tmj({"type": "tilelayer", "width": 1, "height": 1, "data": [True]}), "not a tile id"),
        (tmx(tileset(), layer("AQ$A", encoding="base64")), "broken base64"),
        (tmx(tileset(), layer("AAAA", encoding="base64", compression="zlib")), "broken zlib"),
        (tmx(tileset(), layer("AAAA", encoding="base64", compression="lzma")), "compression is 'lzma'"),
        (tmx(objects(thing(id=4, x="nan"))), "layer 'things': object 4: x is 'nan'"),
        (tmx(objects(thing(template="loop.tx"))), "template 'loop.tx': it refers to a template"),
        (tmx('<tileset firstgid="1" source="map.tmx"/>'), "holds a 'map', not a Tiled tileset"),
        (tmx('<tileset firstgid="1" source="."/>'), "not a regular file"),
        (LAUGHS, "entity"),
        (tmx("<group>" * 100, "</group>" * 100), "limit of 64 deep"),
        (tmj("?").replace('"?"', DEEP_GROUPS), "limit of 64 deep"),
        ('{"a":' * 100_000, "nested too deeply"),
        (tmx(layer("", size=10**6, encoding="csv")), "limit of 67,108,864 cells"),
        (tmx(objects(thing(LONG_POLYGON))), "limit of 100,000"),
    ],
    ids=lambda value: value[:30],
)
def test_broken_maps_name_the_file_and_the_cause(text, message):
    with pytest.raises(ValueError, match=rf"map\.tmx: .*{message}"):
        loaded(text, {"loop.tx": f"<template>{thing(template='loop.tx')}</template>"})


def test_a_missing_tileset_names_both_files():
    with pytest.raises(FileNotFoundError, match=r"map\.tmx.* cannot read a tileset.*coins\.tsj"):
        loaded(TEMPLATED)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="named pipes")
def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="not a regular file"):
        loaded(tmx(objects(thing(template=tmp_path / "pipe"))))


@pytest.mark.parametrize("compression", ["zlib", "gzip", "zstd"])
def test_decompression_stops_at_the_size_of_the_layer(compression):
    text = tmx(layer(packed(bytes(20_000_000), compression), encoding="base64", compression=compression))
    tracemalloc.start()
    with pytest.raises(ValueError, match="more cells"):
        loaded(text)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 19_000_000


@pytest.mark.parametrize("what", documents.TOTALS)
def test_every_total_is_enforced(what, monkeypatch):
    monkeypatch.setitem(documents.TOTALS, what, 1)
    with pytest.raises(ValueError, match=rf"map\.tmx: .*limit of 1 {what}"):
        loaded(GAME).add_to(mini2d.World())


def test_damaged_maps_load_or_give_one_clear_line():
    rng = random.Random(0)
    shapes = objects(
        thing('<polygon points="0,0 4,4 4,0 0,4 2,7"/>', rotation=30),
        thing("<capsule/>", width=3, height=9),
        thing(gid=3, width=5, height=9),
    )
    slanted = GAME.replace('"orthogonal"', '"oblique" skewx="3" hexsidelength="4"').replace("</map>", "")
    samples = [*encodings(), TYPED_XML, TYPED_JSON, *[TEMPLATED, GAME, f"{slanted}{shapes}</map>"] * 5]
    for _ in range(rounds()):
        sample = rng.choice(samples)
        files = {name: text.encode() for name, text in (KIT if sample is TEMPLATED else {}).items()}
        files["map.tmx"] = sample.encode()
        name = rng.choice(list(files))
        files[name] = mutated(files[name], rng)
        try:
            world = mini2d.World()
            ids = loaded("", files).add_to(world)
        except (ValueError, OSError) as error:
            assert "map.tmx: " in str(error)
            assert "\n" not in str(error)
        else:
            assert np.isfinite(world.position[ids]).all()
