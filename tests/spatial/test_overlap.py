import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from numpy.testing import assert_array_equal
from pair_oracles import generators, hard_scene, naive_pairs, sizes, touching

import mini2d
from mini2d import overlap_pairs, scenes


def shapely_pairs(boxes):
    lines = shapely.linestrings(boxes.reshape(-1, 2, 2))
    first, second = shapely.STRtree(lines).query(lines)
    keys = np.sort((first << 32 | second)[first < second])
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF])


@given(generators, sizes)
def test_one_set_matches_the_oracle(rng, n):
    boxes = hard_scene(rng, n)
    assert_array_equal(overlap_pairs(boxes, sort=True), naive_pairs(boxes))


@given(generators, sizes, sizes)
def test_two_sets_match_the_oracle(rng, n, k):
    boxes, others = np.split(hard_scene(rng, n + k), [n])
    assert_array_equal(overlap_pairs(boxes, others, sort=True), np.argwhere(touching(boxes, others)))


@pytest.mark.parametrize("name", scenes.BOX_SCENES)
def test_large_scenes_match_shapely_in_one_order_for_every_thread_count(name):
    boxes, results = scenes.BOX_SCENES[name](110_000), []
    for threads in (1, 2, 5):
        mini2d.set_num_threads(threads)
        results.append(overlap_pairs(boxes))
        assert_array_equal(results[-1], results[0])
    expected = shapely_pairs(boxes)
    assert_array_equal(results[0][np.lexsort(results[0].T[::-1])], expected)
    assert_array_equal(overlap_pairs(boxes, sort=True), expected)


def test_walls_that_leave_no_cheap_cut():
    half = np.arange(1.0, 501)[:, None]
    rings = np.vstack(
        [half * side for side in ([-1, -1, 1, -1], [-1, 1, 1, 1], [-1, -1, -1, 1], [1, -1, 1, 1])]
    )
    assert_array_equal(overlap_pairs(rings, sort=True), naive_pairs(rings))


@pytest.mark.parametrize(("gap", "touchers"), [(0, 700), (1e-15, 0), (1e-9, 0)])
def test_two_piles_a_hair_apart(gap, touchers):
    left, right = np.tile([0.0, 0, 1, 1], (900, 1)), np.tile([1 + gap, 0, 2, 1], (700, 1))
    assert len(overlap_pairs(left, right)) == 900 * touchers
    right[5, 0] = 1
    assert len(overlap_pairs(left, right)) == 900 * max(touchers, 1)


@pytest.mark.parametrize("sort", [False, True])
def test_a_pile_among_many_bodies_outgrows_its_buffer(sort):
    boxes = np.vstack([scenes.uniform(100_000), np.tile([-90.0, 5000, -80, 5010], (1500, 1))])
    pairs = overlap_pairs(boxes, sort=sort)
    assert_array_equal(pairs if sort else pairs[np.lexsort(pairs.T[::-1])], shapely_pairs(boxes))


@pytest.mark.parametrize(
    ("boxes", "expected"),
    [
        pytest.param([[-8, 0, 0, 8], [-3, 4, -3, 4]], [[0, 1]], id="left of the origin"),
        pytest.param([[6, 6, 18, 18], [7, 7, 17, 17]], [[0, 1]], id="many shared cells"),
        pytest.param([[8, 32, 24, 32], [8, 64, 24, 64], [10, 30, 12, 34]], [[0, 2]], id="flat box"),
        pytest.param(
            [[-1e9, -1e9, 1e9, 0], [4.5, -0.25, 5.5, 0.75], [4.5, 2.5, 5.5, 3.5]], [[0, 1]], id="huge"
        ),
        pytest.param(
            [[0, 0, 1, 1], [2**32, 0, 2**32 + 1, 1], [2**32 + 0.75, 0, 2**32 + 2, 1]], [[1, 2]], id="far"
        ),
        pytest.param([[0, 0, 1, 1], [1, 1, 2, 2], [np.nextafter(2, 3), 2, 3, 3]], [[0, 1]], id="corners"),
        pytest.param([[-0.0, 0.0], [0.0, -0.0], [5e-324, 0]], [[0, 1]], id="zeros"),
        pytest.param(
            [[-1e100, -1e100, 1e100, 1e100], [1e100, 1e100, 1e100, 1e100]], [[0, 1]], id="the limit"
        ),
    ],
)
def test_known_traps(boxes, expected):
    assert overlap_pairs(boxes).tolist() == expected


def test_coincident_points():
    assert len(overlap_pairs([[3, 7]] * 1000 + [[4, 7]])) == 499_500


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        pd.DataFrame,
        lambda boxes: boxes.astype(np.float32),
        lambda boxes: boxes.astype(np.int16),
        lambda boxes: boxes.astype(">f8"),
        lambda boxes: np.repeat(boxes, 2, axis=0)[::2],
        lambda boxes: np.frombuffer(boxes.tobytes()).reshape(-1, 4),
        lambda boxes: np.frombuffer(bytearray(b"x" + boxes.tobytes()), offset=1).reshape(-1, 4),
        lambda boxes: [[Fraction(value) for value in row] for row in boxes],
    ],
)
def test_any_array_of_real_numbers_is_read(form):
    boxes = scenes.tiles(50)
    assert_array_equal(overlap_pairs(form(boxes), sort=True), naive_pairs(boxes))


@pytest.mark.parametrize("few", [[], np.empty((0, 4)), np.empty((0, 2)), [0, 0, 1, 1], [0, 0]])
def test_no_pairs_have_the_right_shape(few):
    for pairs in (overlap_pairs(few), overlap_pairs(few, []), overlap_pairs([], few)):
        assert (pairs.shape, pairs.dtype) == ((0, 2), np.int64)


@pytest.mark.parametrize(
    ("boxes", "error", "words"),
    [
        ([[0, 0], [np.nan, 1], [0.3, 0.4], [np.inf, 0]], ValueError, "row 1 .* finite"),
        ([[0, 0, 1, 1], [0, 0, np.inf, 1]], ValueError, "row 1 .* finite"),
        ([[0, 0, 1, 1], [0, 0, 1, np.nan]], ValueError, "row 1 .* finite"),
        ([[0, 0, 1, 1], [-2e100, 0, 1, 1]], ValueError, r"row 1 .*1e\+100"),
        ([[0, 0, 1, 1], [0, 0, 10**400, 1]], ValueError, r"row 1 .*1e\+100"),
        ([[0, 0, 1, 1], [0, 2, 1, 1], [np.nan] * 4], ValueError, "row 1 .*boxes_from_rects"),
        ([[0, 0, 1, 1], [0, 0, 1]], ValueError, "row 1"),
        (np.ma.masked_equal([[0, 0], [1, 1]], 1), ValueError, "row 1 is masked"),
        (np.zeros((5, 3)), ValueError, r"has shape \(5, 3\)"),
        (np.zeros((2, 2, 4)), ValueError, "has shape"),
        (3.0, ValueError, "has shape"),
        ("level.csv", TypeError, "holds"),
        ([[0, 0], [1, None]], TypeError, "row 1"),
        (np.zeros((2, 4), complex), TypeError, "row 0"),
    ],
)
def test_bad_input_is_named(boxes, error, words):
    with pytest.raises(error, match=f"boxes {words}"):
        overlap_pairs(boxes)
    with pytest.raises(error, match=f"others {words}"):
        overlap_pairs([[0, 0]], boxes)


@pytest.mark.parametrize("n", [5000, 450_000])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e101])
def test_one_bad_number_among_many_is_found(n, value):
    boxes = scenes.uniform(n)
    for column in range(4):
        broken = boxes.copy()
        broken[[n // 3, n - 1], column] = value
        with pytest.raises(ValueError, match=f"row {n // 3} "):
            overlap_pairs(broken)


def test_max_pairs_is_exact():
    for boxes in (np.zeros((30, 2)), scenes.uniform(100_000)):
        count = len(overlap_pairs(boxes))
        assert len(overlap_pairs(boxes, max_pairs=count)) == count
        with pytest.raises(mini2d.TooManyPairs, match="max_pairs"):
            overlap_pairs(boxes, max_pairs=count - 1)


def test_results_belong_to_the_caller_and_input_is_left_alone():
    boxes = scenes.uniform(2000)
    first = overlap_pairs(boxes)
    kept = first.copy()
    overlap_pairs(scenes.tiles(2000))
    assert first.flags.owndata
    assert_array_equal(first, kept)
    assert_array_equal(boxes, scenes.uniform(2000))


@pytest.mark.parametrize("scene", ["outliers", "dense", "pile"])
def test_memory_follows_the_bodies_and_the_result(scene):
    n = 300_000
    boxes = scenes.uniform(n)
    if scene == "outliers":
        boxes[::1000] *= 1e90
    elif scene == "dense":
        boxes[:, 2:] += 100
    else:
        boxes[:] = 0
    others = [[5, 5]] if scene == "pile" else None
    overlap_pairs(boxes, others)
    mini2d.set_num_threads(2)
    mini2d._spatial.collect.KEY_BUFFERS.clear()
    tracemalloc.start()
    pairs = overlap_pairs(boxes, others)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - pairs.nbytes < 150 * n


def test_boxes_from_centers_takes_one_size_or_one_each():
    centers = [[0, 0], [10, 10], [20, 20]]
    assert mini2d.boxes_from_centers(centers, [1, 2])[1].tolist() == [9, 8, 11, 12]
    assert mini2d.boxes_from_centers(centers, [1, 2, 3])[2].tolist() == [17, 17, 23, 23]
    assert mini2d.boxes_from_centers([0, 0], [[1, 2], [3, 4]]).tolist() == [[-1, -2, 1, 2], [-3, -4, 3, 4]]
    assert mini2d.boxes_from_centers([], 1).shape == mini2d.boxes_from_rects([]).shape == (0, 4)


def test_negative_sizes_are_refused():
    with pytest.raises(ValueError, match=r"half_size row 1 .* negative"):
        mini2d.boxes_from_centers([[0, 0]] * 3, [1, -1, 1])
    with pytest.raises(ValueError, match=r"xywh row 1 .* negative"):
        mini2d.boxes_from_rects([[0, 0, 1, 1], [0, 0, 1, -1]])
