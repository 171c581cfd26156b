"""Every index against naive answers, through edits, at awkward scales and on the known traps."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from index_oracles import KINDS, PLAIN, Scene, checker, exact_box_time
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import cKDTree
from validators import validate_index

import mini2d
from mini2d import scenes

seeds = st.integers(0, 2**32)
every_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
every_class = pytest.mark.parametrize("make", PLAIN.values(), ids=PLAIN)


@given(seeds, st.sampled_from([0, 1, 5, 9, 40, 150]))
def test_all_indexes_give_the_naive_answers(seed, n):
    scene = Scene(seed)
    boxes = scene.boxes(n)
    check, pairs = checker(scene, boxes, np.arange(n))
    for make in KINDS.values():
        index = make(boxes)
        check(index)
        assert_array_equal(index.pairs(sort=True), pairs)
        assert_array_equal(np.unique(index.pairs(), axis=0, return_counts=True)[1], np.ones(len(pairs)))
        validate_index(index)


@given(seeds, st.sampled_from(list(KINDS)))
def test_answers_stay_right_through_edits(seed, kind):
    scene = Scene(seed)
    rng = scene.rng
    bodies = dict(enumerate(scene.boxes(rng.choice([0, 10, 100]))))
    index, next_id = KINDS[kind](list(bodies.values())), len(bodies)
    for edit in rng.choice(["insert", "move", "remove", "update"], 12, p=[0.3, 0.35, 0.3, 0.05]):
        boxes = scene.boxes(rng.choice([0, 1, 1, 4, 4, 60]))
        chosen = rng.choice(list(bodies), len(boxes)) if bodies else np.empty(0, int)
        if edit == "insert":
            assert index.insert(boxes).tolist() == list(range(next_id, next_id + len(boxes)))
            bodies.update(enumerate(boxes, next_id))
            next_id += len(boxes)
        elif edit == "move":
            index.move(chosen, boxes[: len(chosen)])
            bodies.update(zip(chosen, boxes, strict=False))
        elif edit == "remove":
            index.remove(chosen)
            bodies = {id_: box for id_, box in bodies.items() if id_ not in chosen}
        else:
            index.update(boxes)
            bodies, next_id = dict(enumerate(boxes)), len(boxes)
        for unknown in {*rng.integers(-1, next_id + 2, 3)} - {*bodies}:
            with pytest.raises(KeyError):
                index.remove(unknown)
        check, pairs = checker(scene, np.reshape([*bodies.values()], (-1, 4)), np.array([*bodies], int), 10)
        check(index)
        if rng.random() < 0.15:
            assert_array_equal(index.pairs(sort=True), pairs)
    validate_index(index)


@given(seeds, st.sampled_from(list(KINDS)))
def test_rays_on_a_lattice_agree_with_exact_fractions(seed, kind):
    rng = np.random.default_rng(seed)
    corners = rng.integers(-12, 12, (15, 2))
    boxes = np.hstack([corners, corners + rng.integers(0, 3, (15, 2))])
    origins, directions = rng.integers(-15, 15, (20, 2)), rng.integers(-5, 6, (20, 2))
    hits = KINDS[kind](boxes).raycast(origins, directions)
    for ray, (origin, direction) in enumerate(zip(origins.tolist(), directions.tolist(), strict=True)):
        times = [(exact_box_time(origin, direction, box), row) for row, box in enumerate(boxes.tolist())]
        time, row = min(((float(t), row) for t, row in times if t is not None), default=(math.nan, -1))
        assert hits.indices[ray] == row
        assert_allclose(hits.points[ray], origins[ray] + time * directions[ray], atol=1e-12)
        normal = hits.normals[ray]
        if time > 0:
            assert hits.distances[ray] == pytest.approx(time * math.hypot(*direction))
            assert abs(normal).sum() == 1 and normal @ direction < 0
            assert hits.points[ray] @ abs(normal) == boxes[row].reshape(2, 2)[int(normal.sum() > 0)] @ abs(
                normal
            )
        else:
            assert not normal.any()


def answers(index, points, directions):
    hits, within = index.query(np.hstack([points, points + 60])), index.within(points, 40)
    near, rays = index.nearest(points, 3), index.raycast(points, directions)
    return [
        hits.pairs(),
        within.pairs(),
        near.indices,
        near.distances,
        rays.indices,
        rays.distances,
        rays.points,
    ]


def assert_same(first, second, in_order=True):
    for place, (a, b) in enumerate(zip(first, second, strict=True)):
        assert_array_equal(*((a, b) if in_order or place > 1 else (x[np.lexsort(x.T)] for x in (a, b))))


def awkward_scenes(n):
    knot, far, huge = (scenes.uniform(n, seed) for seed in range(3))
    knot[::2] = knot[::2] * 0.02 + 900
    far[:3] += [[1e15], [-1e30], [1e9]]
    huge[:2] = [[-1e9, -1e9, 1e9, 0], [500, -1e50, 501, 1e50]]
    return {
        "knot": knot,
        "far": far,
        "huge": huge,
        **{name: make(n) for name, make in scenes.BOX_SCENES.items()},
    }


@pytest.mark.parametrize("name", awkward_scenes(10))
def test_large_scenes_with_pending_edits_match_brute_force(name):
    boxes, rng = awkward_scenes(3000)[name], np.random.default_rng(0)
    points, directions = boxes[:2100, :2] + rng.normal(0, 50, (2100, 2)), rng.normal(size=(2100, 2))
    moved = boxes.copy()
    moved[::30] += 25
    expected = answers(mini2d.BruteForce(moved), points, directions)
    for make in PLAIN.values():
        index = make(boxes)
        index.move(np.arange(0, 3000, 30), moved[::30])
        assert_same(answers(index, points, directions), expected, in_order=False)
        assert_array_equal(index.pairs(sort=True), mini2d.overlap_pairs(moved, sort=True))


@every_class
def test_results_do_not_depend_on_threads(make):
    boxes, rng = scenes.mixed(9000), np.random.default_rng(0)
    rays = boxes[:2100, :2] - 9, rng.normal(size=(2100, 2))
    mini2d.set_num_threads(1)
    alone = make(boxes)
    expected = [*answers(alone, *rays), alone.pairs()]
    mini2d.set_num_threads(3)
    shared = make(boxes)
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(lambda _: [*answers(shared, *rays), shared.pairs()], range(3)):
            assert_same(found, expected)


@every_class
def test_a_query_during_edits_sees_each_body_once(make):
    boxes = scenes.uniform(300)
    index = make(boxes)

    def edit(first):
        for row in range(first, 300, 2):
            index.move(row, boxes[row] + 1)

    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(edit, first) for first in range(2)]
        while not all(job.done() for job in jobs):
            assert_array_equal(index.query([-1e9, -1e9, 1e9, 1e9], sort=True).indices, np.arange(300))
            index.stats()
    assert_array_equal(index.boxes, boxes + 1)


@every_class
def test_zip_codes_agree_with_scipy(make, data):
    points = np.load(data / "boxes" / "us_zipcode_points.npz")["points"]
    index, tree, queries = make(points), cKDTree(points), points[::40] + 0.01
    assert_allclose(index.nearest(queries, 8).distances, tree.query(queries, 8)[0], rtol=1e-14)
    found = index.within(queries, 0.2, sort=True)
    assert [row.tolist() for row in found] == tree.query_ball_point(queries, 0.2, return_sorted=True).tolist()


@every_kind
def test_box_traps(make):
    assert make([-8, 0, 0, 8]).query([-3, 4])[0].tolist() == [0]
    assert make([[6, 6, 18, 18], [7, 7, 17, 17]]).pairs().tolist() == [[0, 1]]
    flat = make([[8, 32, 24, 32], [8, 64, 24, 64], [4, 4, 4, 4], [60, 60, 60, 60]])
    assert flat.query([10, 30, 12, 34])[0].tolist() == [0]
    ground = make([[-1e9, -1e9, 1e9, 0], [4.5, -0.25, 5.5, 0.75], [4.5, 2.5, 5.5, 3.5]])
    assert ground.pairs().tolist() == [[0, 1]]
    assert ground.query([5, 0], sort=True)[0].tolist() == [0, 1]
    assert ground.stats()["bytes"] < 1e6


@every_kind
def test_point_traps(make):
    crowd = make([[3, 7]] * 1000 + [[4, 7]])
    assert len(crowd.pairs()) == 499_500
    assert crowd.within([3, 7], 0.5).counts.tolist() == [1000]
    assert crowd.nearest([0, 0], 3).indices.tolist() == [[0, 1, 2]]
    with pytest.raises(ValueError, match="boxes row 1"):
        make([[0, 0], [math.nan, 1], [0.3, 0.4], [math.inf, 0]])
    far = np.array([[0.5, 0.5], [4294967296.5, 0.5], [4294967297.25, 0.5]])
    assert make(far).within(far, 1, sort=True).pairs().tolist() == [[0, 0], [1, 1], [1, 2], [2, 1], [2, 2]]
    assert make(far).stats()["bytes"] < 1e6
    odd = np.array([[0, 3, 10], [0, 4, 10]]).T
    odd.flags.writeable = False
    assert make(odd).within(odd, 5.5, sort=True)[0].tolist() == [0, 1]
    assert make([[1, 0], [0, 2]]).nearest([0, 0], 4).indices.tolist() == [[0, 1, -1, -1]]
    assert make([]).nearest([0, 0], 4).indices.tolist() == [[-1] * 4]


@every_kind
def test_ray_traps(make):
    hits = make([4, 2, 6, 5]).raycast([[0, 3], [0, 7], [0, 2], [9, 3]], [[1, 0]] * 3 + [[-1, -0.0]])
    assert hits.distances.tolist() == [4, math.inf, 4, 3]
    assert hits.normals.tolist() == [[-1, 0], [0, 0], [-1, 0], [1, 0]]
    assert not make([40, 0, 50, 10]).raycast([5, 25], [20, -15], 25).found[0]
    assert make([4, 2, 6, 5]).raycast([0, 3], [0.3, 0], [4, 3.999]).found.tolist() == [True, False]
    assert make([4, 2, 6, 5]).raycast([[5, 3], [0, 3]], [0, 0]).distances.tolist() == [0, math.inf]


def test_traps_with_their_own_settings():
    assert mini2d.Grid([-8, 0, 0, 8], 8).query([-3, 4])[0].tolist() == [0]
    assert mini2d.Grid([[6, 6, 18, 18], [7, 7, 17, 17]], 8).query([0, 0, 20, 20]).counts.tolist() == [2]
    boxes = [[8, 32, 24, 32], [8, 64, 24, 64], [4, 4, 4, 4], [60, 60, 60, 60]]
    assert mini2d.QuadTree(boxes, [0, 0, 64, 64], max_items=1).query([10, 30, 12, 34])[0].tolist() == [0]
    assert not mini2d.Grid([40, 0, 50, 10], 10).raycast([5, 25], [20, -15], 25).found[0]


@every_class
def test_shapes_broadcast_and_empty_input_is_fine(make):
    index = make(scenes.uniform(50))
    hits = index.raycast(np.zeros((5, 1, 2)), np.ones((5, 7, 2)), np.arange(7))
    assert hits.distances.shape == (5, 7) and hits.normals.shape == hits.points.shape == (5, 7, 2)
    assert index.raycast([], [1, 0]).points.shape == (0, 2)
    assert len(index.query([])) == len(index.within([], 1)) == 0
    assert index.nearest([], 3).vectors.shape == (0, 3, 2)
    assert index.nearest([0, 0], 0).indices.shape == (1, 0)
    assert index.within([0, 0], [0, 1e9]).counts[1] == 50
    assert make([]).pairs().shape == (0, 2)


@every_class
def test_bad_input_is_named_and_changes_nothing(make):
    boxes = scenes.uniform(20)
    index = make(boxes)
    index.remove(19)
    for error, message, call in [
        (KeyError, "ids row 1 is 19", lambda: index.remove([3, 19])),
        (KeyError, "ids row 1 is -1", lambda: index.move([3, -1], [0, 0])),
        (KeyError, "ids row 0", lambda: index.remove(2**32)),
        (TypeError, "ids", lambda: index.remove([True, False])),
        (ValueError, "boxes has shape", lambda: index.move([1, 2, 3], boxes[:2])),
        (ValueError, "boxes row 1", lambda: index.insert([[0, 0, 1, 1], [2, 0, 1, 1]])),
        (ValueError, "boxes row 0", lambda: index.update([[0, 1e101]])),
        (ValueError, "radius", lambda: index.within([0, 0], -1)),
        (ValueError, "radius", lambda: index.within([0, 0], math.inf)),
        (ValueError, "k is -1", lambda: index.nearest([0, 0], -1)),
        (ValueError, "max_distance", lambda: index.nearest([0, 0], 1, math.nan)),
        (ValueError, "directions row 0", lambda: index.raycast([0, 0], [math.nan, 1])),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert_array_equal(index.boxes, boxes[:19])
    assert index.insert([0, 0]).tolist() == [20]


@every_class
def test_max_pairs_is_exact(make):
    index = make(np.zeros((400, 2)))
    for size, call in [
        (79_800, lambda most: index.pairs(max_pairs=most)),
        (8000, lambda most: index.query(np.zeros((20, 2)), max_pairs=most).indices),
        (400, lambda most: index.within([5, 5], 1e9, max_pairs=most).indices),
        (7, lambda most: index.nearest([5, 5], 7, max_pairs=most).indices[0]),
    ]:
        assert len(call(size)) == size
        with pytest.raises(mini2d.TooManyPairs, match="max_pairs"):
            call(size - 1)


@every_class
def test_no_array_is_shared_with_the_caller(make):
    boxes, ids = np.array([[0.0, 0, 1, 1], [5, 5, 6, 6]]), np.array([1])
    index = make(boxes)
    before = index.boxes
    index.move(ids, boxes[:1])
    boxes += 100
    assert index.query([0, 0]).counts.tolist() == [2]
    assert before.tolist() == [[0, 0, 1, 1], [5, 5, 6, 6]] and ids.tolist() == [1]
    assert not index.boxes.flags.writeable and not index.ids.flags.writeable


@pytest.mark.parametrize("scale", [1, 0.1, 1e-150, 1e90])
def test_rays_through_the_corners_of_cells_hit_what_they_hit_in_a_tree(scale):
    rng = np.random.default_rng(0)
    corners = rng.integers(0, 80, (400, 2))
    boxes = np.hstack([corners, corners + rng.integers(0, 3, (400, 2))]) * float(scale)
    origins = rng.integers(-10, 90, (6000, 2)) * float(scale)
    directions = rng.choice([-2, -1, -1e-250, -0.0, 0, 5e-324, 1, 3], (6000, 2))
    grid = mini2d.Grid(boxes, 4.0 * scale)
    ours, theirs = grid.raycast(origins, directions), mini2d.BVH(boxes).raycast(origins, directions)
    assert ours.indices.tolist() == theirs.indices.tolist() and ours.found.mean() > 0.3

    # Points and normals are worked out when they are first read.
    expected = theirs.points.tobytes(), theirs.normals.tobytes()
    grid.move(np.arange(10), boxes[10:20])
    ours.indices[:] = origins[:] = directions[:] = 0
    assert (ours.points.tobytes(), ours.normals.tobytes()) == expected


@given(st.integers(0, 2**32), st.sampled_from([(20, 20), (7, np.inf), (np.inf, 0.3), (6, 1e18)]))
def test_a_grid_with_a_period_gives_the_answers_of_the_point_searches_after_each_edit(seed, period):
    rng = np.random.default_rng(seed)

    def some_points(count):
        return np.round(rng.uniform(-25, 45, (count, 2)), rng.choice([0, 1, 12]))

    points = some_points(rng.choice([3, 50, 600]))
    grid, is_alive = mini2d.Grid(points, period=period), np.ones(len(points), bool)
    for _ in range(3):
        ids, queries = np.flatnonzero(is_alive), some_points(20)
        radii, options = rng.choice([0, 0.1, 1, 3, 10, 40], 20), {"queries": queries, "period": period}
        hits = grid.within(queries, radii, sort=True)
        expected = mini2d.neighbors(points[ids], radii, sort=True, **options)
        assert_array_equal(hits.offsets, expected.offsets)
        assert_array_equal(hits.indices, ids[expected.indices])
        assert_array_equal(hits.vectors, expected.vectors)
        for reach in np.inf, radii:
            near = grid.nearest(queries, 4, reach)
            expected = mini2d.nearest_neighbors(points[ids], 4, max_distance=reach, **options)
            assert_array_equal(near.indices, np.append(ids, -1)[expected.indices])
            assert_array_equal(near.distances, expected.distances)
            assert_array_equal(near.vectors, expected.vectors)
        points, is_alive = np.vstack([points, some_points(2)]), np.append(is_alive, [True, True])
        points[ids[0]], is_alive[ids[1]] = some_points(1)[0], False
        grid.insert(points[-2:])
        grid.move(ids[0], points[ids[0]])
        grid.remove(ids[1])
        grid = pickle.loads(pickle.dumps(grid)) if rng.random() < 0.3 else grid


def test_a_grid_with_a_period_refuses_what_would_not_wrap():
    grid = mini2d.Grid([[-1, 0], [9, 0], [5, 5]], period=10)
    assert grid.pairs().tolist() == [[0, 1]]
    with pytest.raises(mini2d.TooManyPairs):
        grid.within([0, 0], 99, max_pairs=2)
    with pytest.raises(ValueError, match=r"boxes row 0 .* give \(n, 2\) points"):
        grid.insert([0, 0, 1, 1])
    with pytest.raises(ValueError, match="period is"):
        mini2d.Grid([], period=0)
    for call in lambda: grid.query([0, 0]), lambda: grid.raycast([0, 0], [1, 0]):
        with pytest.raises(ValueError, match="answers only within, nearest and pairs"):
            call()
