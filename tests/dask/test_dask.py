"""`mini2d.dask` against one machine: in this process, and on a cluster of worker processes."""

import gc
import os
import signal
import sys
import time
from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import search_oracles as oracles
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st

import mini2d
from mini2d.dask import _graph
from mini2d.dask._partition import extents_of, partition_of

seeds = st.integers(0, 2**32)


def assert_same(lazy, expected):
    assert isinstance(lazy, da.Array) and lazy.dtype == np.int64
    pairs = lazy.compute()
    assert np.array_equal(pairs[np.lexsort(pairs.T[::-1])], expected)


def in_chunks(rows, count=4):
    return da.from_array(rows, chunks=(max(len(rows) // count, 1), *rows.shape[1:]))


def hard_boxes(rng, count):
    """Skew, ties, and a few boxes that are huge along one axis or both."""
    lows = oracles.SCENES[rng.choice(list(oracles.SCENES))](rng, count)
    sizes = rng.choice([0, 0.1, 1, 1e30], (count, 2), p=[0.3, 0.3, 0.35, 0.05])
    return np.hstack([lows - sizes * (sizes > 1), lows + sizes])


def loads(boxes, others, rows_per_part):
    """The rows of each part, when the sample is all the rows."""
    both = np.vstack([boxes, others])
    partition = partition_of(both, np.ones(len(both)), np.arange(len(both)) >= len(boxes), rows_per_part)
    routes = [*partition.route(boxes, False), *partition.route(others, True)]
    return np.bincount([part for part, _ in routes], [len(rows) for _, rows in routes])


@settings(max_examples=settings().max_examples // 2)
@given(seeds, st.sampled_from(["one set", "two sets", "radius"]))
def test_hard_scenes_match_one_machine(seed, job):
    rng = np.random.default_rng(seed)
    boxes, others = (hard_boxes(rng, rng.integers(rng.choice([3, 300, 300]))) for _ in range(2))
    with dask.config.set(scheduler="sync"), mock.patch.object(_graph, "_ROUTED_AT_ONCE", 60):
        if job == "radius":
            points, radius = boxes[:, 2:], rng.choice([0, 0.1, 1, 5])
            lazy = mini2d.dask.radius_pairs(in_chunks(points), radius, rows_per_part=50)
            assert_same(lazy, mini2d.radius_pairs(points, radius, sort=True))
        else:
            others = others if job == "two sets" else None
            lazy = mini2d.dask.overlap_pairs(in_chunks(boxes), others, rows_per_part=50)
            assert_same(lazy, mini2d.overlap_pairs(boxes, others, sort=True))


def some_arenas(rng, count):
    """Few or many frames, some of them `ANY_ARENA`."""
    frames = rng.integers(-1, rng.choice([1, 3, 40]), count) * rng.choice([1, 2**55 + 1])
    frames[rng.random(count) < rng.choice([0, 0.1])] = mini2d.ANY_ARENA
    return frames


@settings(max_examples=settings().max_examples // 2)
@given(seeds, st.sampled_from(["one set", "two sets", "radius", "radius"]))
def test_arenas_and_periods_match_one_machine(seed, job):
    rng = np.random.default_rng(seed)
    boxes, others = hard_boxes(rng, 200), hard_boxes(rng, 90)
    arena, other_arena = some_arenas(rng, 200), some_arenas(rng, 90)
    given = in_chunks(arena, rng.choice([4, 4, 3]))
    with dask.config.set(scheduler="sync"), mock.patch.object(_graph, "_ROUTED_AT_ONCE", 30):
        if job == "radius":
            points, radius = (
                np.round(rng.uniform(-9, 19, (200, 2)), rng.choice([0, 1, 9])),
                rng.choice([0, 1, 1, 6]),
            )
            period = [None, 10, (7.3, np.inf), (np.inf, 2)][rng.integers(4)]
            arena, given = (arena, given) if rng.random() < 0.5 else (None, None)
            lazy = mini2d.dask.radius_pairs(
                in_chunks(points), radius, period=period, arena=given, rows_per_part=25
            )
            assert_same(lazy, mini2d.radius_pairs(points, radius, period=period, arena=arena, sort=True))
        else:
            others, other_arena = (others, other_arena) if job == "two sets" else (None, None)
            lazy = mini2d.dask.overlap_pairs(
                in_chunks(boxes), others, arena=given, other_arena=other_arena, rows_per_part=40
            )
            assert_same(
                lazy, mini2d.overlap_pairs(boxes, others, arena=arena, other_arena=other_arena, sort=True)
            )


def test_labels_of_a_table_are_numbered_alike_in_all_chunks():
    rng = np.random.default_rng(0)
    frames, points = rng.integers(0, 30, 300), rng.random((300, 2))
    table = pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "time": frames / 2})
    table = table.assign(name=[f"{frame}.png" for frame in frames], when=pd.to_datetime(frames, unit="s"))
    lazy_table, expected = dd.from_pandas(table, 3), mini2d.radius_pairs(points, 0.2, arena=frames, sort=True)
    in_other_chunks = dd.from_pandas(table["name"].astype("category"), 5)
    for arena in lazy_table["time"], lazy_table["name"], lazy_table["when"], in_other_chunks, table["name"]:
        assert_same(
            mini2d.dask.radius_pairs(lazy_table[["x", "y"]], 0.2, arena=arena, rows_per_part=100), expected
        )
    lazy = mini2d.dask.overlap_pairs(points, [0, 0, 1, 1], arena=lazy_table["name"], other_arena="7.png")
    assert_same(lazy, np.argwhere(frames[:, None] == 7))


def test_frames_of_one_small_room_are_cut_apart():
    room, frames = np.tile([0.0, 0, 1, 1], (8000, 1)), np.arange(8000) // 10
    partition = partition_of(extents_of(room, frames), np.ones(8000), np.zeros(8000, bool), 500)
    assert [len(rows) for _, rows in partition.route(extents_of(room, frames), False)] == [500] * 16


def test_bad_arenas_are_named():
    points, labels = da.zeros((8, 2), chunks=4), np.arange(8.0)
    with pytest.raises(ValueError, match="arena is given without other_arena"):
        mini2d.dask.overlap_pairs(points, points, arena=labels)
    with pytest.raises(TypeError, match="arena is the text 'frame'"):
        mini2d.dask.radius_pairs(points, 1, arena="frame")
    for short in labels[:7], da.from_array(labels[:7], 4):
        with pytest.raises(ValueError, match=r"arena has shape \(7,\)"):
            mini2d.dask.radius_pairs(points, 1, arena=short)
    labels[6] = np.nan
    with pytest.raises(ValueError, match="arena row 6 is missing"):
        mini2d.dask.radius_pairs(points, 1, arena=da.from_array(labels, 4))


def test_input_that_changes_between_readings_is_refused():
    rng = np.random.default_rng(0)
    points = da.from_delayed(dask.delayed(lambda: rng.random((50, 2)))(), (50, 2), float)
    with pytest.raises(RuntimeError, match="points changed between two readings"):
        mini2d.dask.radius_pairs(points, 0.1).compute()


def test_arenas_that_change_between_readings_are_refused():
    rng = np.random.default_rng(0)
    arena = da.from_delayed(dask.delayed(lambda: rng.integers(0, 5, 50))(), (50,), int)
    with pytest.raises(RuntimeError, match="arena changed between two readings"):
        mini2d.dask.radius_pairs(da.zeros((50, 2)), 1, arena=arena).compute()


@pytest.mark.parametrize("kind", [int, str])
def test_arenas_in_other_chunks_than_rows_with_empty_ones(kind):
    points, arena = np.zeros((12, 2)), (np.arange(12) // 3).astype(kind)
    lazy = mini2d.dask.radius_pairs(
        da.from_array(points, ((0, 5, 0, 7, 0), 2)),
        1,
        arena=da.from_array(arena, ((4, 0, 8),)),
        rows_per_part=3,
    )
    assert_same(lazy, mini2d.radius_pairs(points, 1, arena=arena, sort=True))


def test_no_shuffle_goes_through_the_disk_of_one_machine(tmp_path):
    table = dd.from_pandas(pd.DataFrame(np.random.default_rng(0).random((400, 2)), columns=["x", "y"]), 4)
    with dask.config.set(temporary_directory=str(tmp_path)):
        lazy = mini2d.dask.radius_pairs(table.sort_values("x"), 0.05, rows_per_part=100)
        assert not any("partd" in str(key) for key in lazy.__dask_graph__())
        assert len(lazy.compute()) == len(mini2d.radius_pairs(table.compute(), 0.05))
    assert not list(tmp_path.iterdir())


@given(seeds)
def test_a_pair_is_new_in_exactly_one_part_whatever_the_sample(seed):
    rng = np.random.default_rng(seed)
    boxes, sample = hard_boxes(rng, 100), hard_boxes(rng, 60)
    partition, found = partition_of(sample, np.ones(60), np.zeros(60, bool), 4), np.zeros((100, 100), int)
    touch = ((boxes[:, None, :2] <= boxes[:, 2:]) & (boxes[:, None, 2:] >= boxes[:, :2])).all(2)
    for part, rows in partition.route(boxes, False):
        is_copy = boxes[rows, :2] < partition.cells[part, :2]
        found[np.ix_(rows, rows)] += ~(is_copy[:, None] & is_copy).any(2)
    assert np.all(found[touch] == 1)


def test_parts_stay_even_under_skew_long_wires_and_piles():
    rng, none = np.random.default_rng(0), np.empty((0, 4))
    knot = np.tile(rng.normal(size=(8000, 2)) * rng.choice([1e-9, 1, 1e9], (8000, 1)), 2)
    wires = np.arange(8000)[:, None] * [0, 1, 0, 1] + rng.random((8000, 4)) * [1, 0, 1, 0] + [0, 0, 1e6, 0.5]
    huge = np.tile([-1e12, -1e12, 1e12, 1e12], (20, 1))
    for boxes, others in (
        (knot, none),
        (wires, none),
        (np.vstack([knot, huge]), none),
        (huge, np.ones((8000, 4))),
    ):
        rows = loads(boxes, others, 500)
        assert rows.max() <= 750 and rows.sum() <= 9000


def test_odd_chunks_and_data_frames():
    boxes = mini2d.scenes.uniform(600)
    odd, kept = da.from_array(boxes, chunks=((0, 250, 0, 350), (1, 3))), np.arange(600) % 3 > 0
    expected = mini2d.overlap_pairs(boxes, sort=True)
    assert_same(mini2d.dask.overlap_pairs(odd, rows_per_part=200), expected)
    unknown = odd[da.from_array(kept, chunks=odd.chunks[:1])]
    assert_same(mini2d.dask.overlap_pairs(unknown), mini2d.overlap_pairs(boxes[kept], sort=True))
    table = pd.DataFrame(boxes, columns=["xmin", "ymin", "xmax", "ymax"])
    assert_same(mini2d.dask.overlap_pairs(dd.from_pandas(table, 3), rows_per_part=200), expected)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match=r"boxes has shape \(8,\)"):
        mini2d.dask.overlap_pairs(da.zeros(8, chunks=4))
    with pytest.raises(ValueError, match=r"points has shape \(8, 3\)"):
        mini2d.dask.radius_pairs(da.zeros((8, 3), chunks=2), 1)
    with pytest.raises(ValueError, match="boxes is a single column"):
        mini2d.dask.overlap_pairs(dd.from_pandas(pd.Series(range(8)), 2))
    with pytest.raises(ValueError, match="radius is -1"):
        mini2d.dask.radius_pairs(da.zeros((8, 2)), -1)
    with pytest.raises(ValueError, match="rows_per_part is 0"):
        mini2d.dask.overlap_pairs(da.zeros((8, 2)), rows_per_part=0)
    with pytest.raises(mini2d.TooManyPairs, match="max_pairs=27 "):
        mini2d.dask.overlap_pairs(da.zeros((8, 2)), max_pairs=27).compute()


@pytest.mark.parametrize("module", ["dask.array", "pyarrow"])
def test_a_missing_extra_says_what_to_install(module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r"mini2d.dask needs .* mini2d's \[dask\] extra"):
        mini2d.dask.overlap_pairs([[0, 0]])


@pytest.mark.slow
class TestOnACluster:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def client():
        mini2d.dask.overlap_pairs([[0, 0]]).compute()  # compile once, and not in each worker
        mini2d.radius_pairs([[0, 0], [1, 1]], 1)
        options = {
            "n_workers": 2,
            "threads_per_worker": 1,
            "host": "127.0.0.1",
            "dashboard_address": "127.0.0.1:0",
        }
        with LocalCluster(**options) as cluster, Client(cluster) as client:
            yield client

    def test_real_sets_match_one_machine(self, data):
        sets = {path.stem: next(iter(np.load(path).values())) for path in (data / "boxes").glob("*.npz")}
        for rows in sets.values():
            lazy = mini2d.dask.overlap_pairs(in_chunks(rows), rows_per_part=len(rows) // 7)
            assert lazy.npartitions >= 7
            assert_same(lazy, mini2d.overlap_pairs(rows, sort=True))
        points, features = sets["us_zipcode_points"], sets["natural_earth_features"]
        lazy = mini2d.dask.radius_pairs(in_chunks(points), 0.1, rows_per_part=5000)
        assert_same(lazy, mini2d.radius_pairs(points, 0.1, sort=True))
        lazy = mini2d.dask.overlap_pairs(in_chunks(features), in_chunks(points), rows_per_part=9000)
        assert_same(lazy, mini2d.overlap_pairs(features, points, sort=True))

    def test_a_graph_runs_on_any_scheduler_whenever_it_was_built(self):
        boxes = mini2d.scenes.uniform(3000)
        expected = mini2d.overlap_pairs(boxes, sort=True)
        with_client = mini2d.dask.overlap_pairs(in_chunks(boxes), rows_per_part=500)
        with dask.config.set(scheduler="threads"):
            with mock.patch("distributed.default_client", side_effect=ValueError):
                without = mini2d.dask.overlap_pairs(in_chunks(boxes), rows_per_part=500)
            assert_same(with_client, expected)
        assert_same(without, expected)

    def test_an_error_names_the_first_bad_row_of_the_whole(self):
        boxes = mini2d.scenes.uniform(1000)
        boxes[612, 0], boxes[900, 1] = 1e9, np.nan
        with pytest.raises(ValueError, match=r"^others row 612 .* a min above its max"):
            mini2d.dask.overlap_pairs(in_chunks(boxes[:500]), in_chunks(boxes))
        with pytest.raises(ValueError, match=r"^points row 900 is .*nan"):
            mini2d.dask.radius_pairs(in_chunks(boxes[:, :2]), 1)

    def test_the_result_keeps_a_persisted_input_alive(self, client):
        boxes = mini2d.scenes.uniform(3000)
        lazy = mini2d.dask.overlap_pairs(in_chunks(boxes).persist())[:, ::1]
        gc.collect()
        client.submit(time.sleep, 0.5).result()  # for the scheduler to hear of what was released
        assert_same(lazy, mini2d.overlap_pairs(boxes, sort=True))

    def test_a_worker_may_be_killed_midway(self, client, tmp_path):
        boxes, death = mini2d.scenes.uniform(50_000), tmp_path / "killed"
        lazy = mini2d.dask.overlap_pairs(in_chunks(boxes), rows_per_part=4000)
        undisturbed, workers = lazy.compute(), set(client.run(os.getpid).values())

        def kill_own_worker_once(pairs, block_id=None):
            if block_id[0] == 5 and os.getpid() in workers and not death.exists():
                death.touch()
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
            return pairs

        lazy = mini2d.dask.overlap_pairs(in_chunks(boxes), rows_per_part=4000)
        pairs = lazy.map_blocks(kill_own_worker_once, meta=undisturbed[:0]).compute()
        assert death.exists()
        assert np.array_equal(pairs, undisturbed)
        assert np.array_equal(pairs[np.lexsort(pairs.T[::-1])], mini2d.overlap_pairs(boxes, sort=True))
