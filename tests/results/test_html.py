"""The summaries that Jupyter shows."""

import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import mini2d
from mini2d import scenes


def tables(thing):
    """The text of each cell, by table and row. Parsing also proves the markup sound."""
    root = ElementTree.fromstring(thing._repr_html_())
    assert root.find("strong").text == repr(thing)
    return [[[cell.text for cell in row] for row in table.iter("tr")] for table in root.iter("table")]


def everything(count):
    boxes, world = scenes.uniform(count), mini2d.World()
    points, index = boxes[:, :2], mini2d.Grid(boxes)
    ids = world.add_circles(points, 16)
    return [
        index,
        mini2d.BVH(boxes),
        mini2d.BSP(boxes),
        index.query(boxes),
        index.nearest(points, 20),
        index.raycast(points[:, None], np.eye(2)),
        mini2d.Broadphase(boxes).collect(boxes),
        world,
        world.collide(),
        world.sweep(ids, (1, 0)),
        world.move_and_slide(ids, (1, 0)),
        world.advance(0.04),
    ]


@pytest.mark.parametrize("count", [0, 1, 1000])
def test_summaries_are_sound_and_short(count):
    for thing in everything(count):
        assert all(len(table) <= 7 for table in tables(thing))
        assert len(thing._repr_html_()) < 2500


def test_a_million_rows_and_a_million_hits_in_a_row():
    points = scenes.points(1_000_000)
    assert "and 999,994 more" in mini2d.BruteForce(points)._repr_html_()
    hits = mini2d.neighbors(points, 1e6, queries=(0, 0), sort=True)
    assert tables(hits) == [[["query", "count", "indices"], ["0", "1000000", "[0, 1, 2, 3, 4, 5, …]"]]]


def test_an_index_shows_its_figures_and_its_bodies_after_edits():
    grid = mini2d.Grid([[9, 9, 9, 9], [0, 0, 1.5, 1]], cell_size=4)
    grid.remove(0)
    facts, bodies = tables(grid)
    assert dict(zip(*facts, strict=True))["cell size"] == "4"
    assert bodies == [["id", "box"], ["1", "[0, 0, 1.5, 1]"]]


def test_a_world_escapes_its_column_names_and_keeps_its_events():
    world = mini2d.World()
    world.add_column("<b>&hp", default=7)
    world.remove(world.add_circles([(5, 5), (0, 0), (1, 0)], 1)[0])
    header, first, _ = tables(world)[1]
    assert (header[-1], first[0], first[-1]) == ("<b>&hp", "1", "7")
    contacts = world.collide()
    assert contacts.began.tolist() == [[1, 2]]
    assert tables(contacts)[0][1] == ["1", "2", "[1, 0]", "1", "[0.5, 0]", "False"]


def test_summaries_need_no_matplotlib():
    script = "import sys, mini2d; mini2d.World()._repr_html_(); print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
