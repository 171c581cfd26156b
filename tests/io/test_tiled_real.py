"""Maps by other people, against their listed counts and against pytiled-parser."""

import re
import warnings

import numpy as np
import pytest
import pytiled_parser
from tiled_maps import boxes_of

import mini2d
from mini2d.io import load_tiled


@pytest.fixture(scope="module")
def maps(data):
    """Each map's level, its listed tiles and objects, and whether pytiled-parser reads it."""
    row = r"`(tiled/[^`]+)`.*\| ([\d,]+) tiles, ([\d,]+) objects.*pytiled-parser: (ok)?"
    found = re.findall(row, (data / "SOURCES.md").read_text(encoding="utf-8"))
    assert len(found) == 89
    return [
        (load_tiled(data / name), [int(count.replace(",", "")) for count in counts], bool(peer_reads_it))
        for name, *counts, peer_reads_it in found
    ]


def test_counts(maps):
    for level, counts, _ in maps:
        assert [sum(len(layer.gids) for layer in level.layers), len(level.objects)] == counts, level.path


def test_every_tile_and_shape_has_a_body(maps):
    absent = set()
    for level, _, _ in maps:
        world = mini2d.World()
        ids = level.add_to(world, merge=False)
        np.testing.assert_array_equal(level.ids(world), ids)
        present = {(item.layer, item.object_id, item.tile_id) for item in level.items(world, ids)}
        for item in level.find():
            has_size = item.shape == "cells" or np.ptp(item.points, axis=0).any()
            if (
                has_size
                and item.shape != "text"
                and (item.layer, item.object_id, item.tile_id) not in present
            ):
                absent.add((level.path.stem, item.tile_id))
    assert absent == {("orthogonal-complex", 57)}  # whose collision shapes are all points


def test_xml_and_json_twins_give_the_same_bodies(maps):
    levels = {level.path: level for level, _, _ in maps}
    twins = [
        (level, levels.get(path.with_suffix(".tmx")))
        for path, level in levels.items()
        if path.suffix != ".tmx"
    ]
    # A few twins were edited apart, which shows in their layers' offsets.
    twins = [
        pair
        for pair in twins
        if pair[1]
        and np.allclose(*([0, *(sum(layer.offset) for layer in one.layers)] for one in pair), atol=0.01)
    ]
    assert len(twins) > 15
    for first, second in twins:
        np.testing.assert_allclose(boxes_of(first), boxes_of(second), atol=0.01, err_msg=str(first.path))


def peer_layers(layers):
    for layer in layers or []:
        if isinstance(layer, pytiled_parser.LayerGroup):
            yield from peer_layers(layer.layers)
        elif not isinstance(layer, pytiled_parser.ImageLayer):
            yield layer


def peer_cells(layer):
    blocks = [(chunk.coordinates, chunk.data) for chunk in layer.chunks or []] or [((0, 0), layer.data or [])]
    return {
        (left + x, top + y): gid
        for (left, top), rows in blocks
        for y, row in enumerate(rows)
        for x, gid in enumerate(row)
        if gid
    }


def test_against_pytiled_parser(maps):
    for level, _, peer_reads_it in maps:
        if not peer_reads_it or b'"zstd"' in level.path.read_bytes():  # for which it needs another package
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            peer = pytiled_parser.parse_map(level.path)
        assert (level.size, level.tile_size) == (peer.map_size, peer.tile_size)
        theirs = {
            (type(layer) is pytiled_parser.TileLayer, layer.name): layer for layer in peer_layers(peer.layers)
        }
        for layer in level.layers:
            twin = theirs[layer.kind == "tiles", layer.name]
            if layer.kind == "tiles":
                cells = dict(zip(map(tuple, layer.cells.tolist()), layer.gids.tolist(), strict=True))
                assert cells == peer_cells(twin), level.path
                continue
            for item, other in zip(level.find(layers=layer), twin.tiled_objects, strict=True):
                assert (item.object_id, item.name) == (other.id, other.name or ""), level.path
                assert item.position == pytest.approx(np.add(other.coordinates, layer.offset)), level.path
                assert np.degrees(item.angle) == pytest.approx(other.rotation or 0), level.path
                assert set(other.properties or {}) <= set(item.properties), level.path
