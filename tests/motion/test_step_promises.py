"""What docs/motion.md promises of `step`, over random levels in every shape, heading, scale and place."""

import numpy as np
import pytest
from levels import CUTS, MOVERS, add_ground, add_mover, every_cut, random_ground, random_stage
from motion_scenes import DT, near


def seeds(count):
    return pytest.mark.parametrize("seed", range(count))


def add_movers(stage, centres, shift=0, **body):
    """The shapes in turn. Each option has a value for each."""
    ids = [
        add_mover(stage, MOVERS[(k + shift) % len(MOVERS)], centre, **{n: v[k] for n, v in body.items()})
        for k, centre in enumerate(centres)
    ]
    return np.concatenate(ids)


def drive(stage, ids, across):
    velocity = stage.velocity(ids).reshape(-1, 2)
    velocity[:, 0] = across
    stage.world.velocity[ids] = stage.vector(velocity)
    return velocity


def walkers(seed, cut, bullet, **surface):
    """Every shape both ways at three speeds, above the middle of some hills."""
    rng, stage, ground = np.random.default_rng(seed), random_stage(seed, (0, -30)), random_ground(seed, 40)
    add_ground(stage, ground, cut, **surface)
    speeds, xs = np.repeat([-11, -4, -1, 1, 4, 11], len(MOVERS)), rng.uniform(14, 26, 6 * len(MOVERS))
    ids = add_movers(stage, [(x, ground.top(x) + 0.55) for x in xs])
    stage.world.layer[ids], stage.world.mask[ids], stage.world.bullet[ids] = 2, 1, bullet
    return stage, ground, ids, speeds


@seeds(6)
@every_cut
@pytest.mark.parametrize("bullet", [False, True])
def test_a_buried_side_is_never_hit(seed, cut, bullet):
    """No slope is over 3 in 4, so no true push leans further than that from upright."""
    stage, ground, ids, speeds = walkers(seed, cut, bullet)
    for _ in range(60):
        before = drive(stage, ids, speeds)
        stage.run(1)
        across, up = (stage.velocity(ids) - before - (0, -30 * DT)).T
        assert (np.abs(across) <= 0.76 * up + 0.02).all()
    x, y = stage.position(ids).T
    assert (y > ground.height(x) + 0.45).all()


@seeds(6)
def test_a_surface_behaves_the_same_however_it_was_cut(seed):
    ends = []
    for cut in CUTS:
        stage, _, ids, speeds = walkers(seed, cut, False)
        for _ in range(40):
            drive(stage, ids, speeds)
            stage.run(1)
        ends.append(stage.position(ids))
    assert np.ptp(ends, axis=0).max() < 0.1


@seeds(6)
@every_cut
@pytest.mark.parametrize("bullet", [False, True])
def test_one_way_hills_hold_what_runs_over_them(seed, cut, bullet):
    stage, ground, ids, speeds = walkers(seed, cut, bullet, one_way=(0, 1))
    for _ in range(60):
        drive(stage, ids, speeds)
        stage.run(1)
    x, y = stage.position(ids).T
    assert (y > ground.height(x) + 0.45).all()


@seeds(8)
@pytest.mark.parametrize("how", ["velocity", "position", "static"])
def test_a_one_way_lift_catches_and_carries_however_it_is_moved(seed, how):
    rng, stage = np.random.default_rng(seed), random_stage(seed, (0, -30))
    speed, thickness = rng.uniform(1, 15), rng.choice([0, 0.1])
    body = {"static": how == "static", "mass": np.inf, "velocity": (0, speed * (how == "velocity"))}
    lift = stage.boxes((0, 0), (30, thickness), one_way=(0, 1), **body)
    ids = add_movers(stage, np.column_stack([np.arange(-21, 21, 1.5), rng.uniform(1, 4, 28)]))
    for _ in range(60):
        stage.run(1)
        assert (stage.position(ids)[:, 1] > stage.position(lift)[1] + 0.3).all()
        stage.world.position[lift] += stage.vector((0, speed * DT * (how != "velocity")))


@pytest.mark.parametrize("how", ["born", "moved", "masked"])
def test_a_body_that_was_put_inside_a_one_way_plank_falls_through(how):
    stage = random_stage(0, (0, -30))
    stage.boxes((0, -0.1), (5, 0.1), static=True, one_way=(0, 1))
    crate = stage.boxes((0, 2 if how == "moved" else 0.3), (0.5, 0.5), mask=0 if how == "masked" else 1)
    stage.run(how != "born")
    stage.world.position[crate] -= stage.vector((0, 1.7 * (how == "moved")))
    stage.world.mask[crate] = 1
    stage.run(30)
    assert stage.position(crate)[1] < -2


def slab(half_width, low, high):
    return np.array([(-half_width, low), (half_width, low), (half_width, high), (-half_width, high)])


@seeds(6)
@pytest.mark.parametrize("how", ["step", "slide", "sweep"])
@pytest.mark.parametrize("stem", [0.4, 0.1])
def test_a_compound_falls_through_a_plank_that_one_of_its_pieces_is_in(seed, how, stem):
    rng, stage = np.random.default_rng(seed), random_stage(seed, (0, -30))
    thickness, count = rng.choice([0, 0.05, 0.3]), (1, 20)[seed % 2]
    middles = np.column_stack([(np.arange(count) + 0.5) * 6 / count - 3, np.full(count, -thickness)])
    stage.boxes(middles, (3 / count, thickness), static=True, one_way=(0, 1))
    pieces = [stage.vector(slab(stem, -0.5, 0)), stage.vector(slab(0.4, 0, 0.5))]
    places = np.column_stack([rng.uniform(-2, 2, 12), np.r_[rng.uniform(0.05, 0.4, 11), 0.7]])
    ids = stage.world.add_compounds(stage.origin + stage.vector(places), pieces, layer=2, mask=1)
    if how == "sweep":
        assert stage.world.sweep(ids, stage.vector((0, -3))).found.tolist() == [False] * 11 + [True]
        return
    for _ in range(30):
        stage.run(1) if how == "step" else stage.slide(ids, (0, -0.125))
    assert stage.position(ids)[:, 1] == near([*(places[:11, 1] - 3.75), 0.5], 0.01)


@seeds(6)
def test_a_lift_that_jumps_further_than_a_sole_is_thick_keeps_its_rider(seed):
    rng, stage = np.random.default_rng(seed), random_stage(seed, (0, -30))
    lift = stage.boxes((0, -0.1), (9, 0.1), mass=np.inf, one_way=(0, 1))
    pieces = [stage.vector(slab(0.4, 0, 0.1)), stage.vector(slab(0.4, 0.1, 1))]
    riders = np.r_[stage.world.add_compounds(stage.origin, pieces), stage.boxes((3, 0.1), (0.5, 0.1))]
    stage.run(5)
    for _ in range(30):
        stage.world.position[lift] += stage.vector((0, rng.uniform(0.1, 0.29)))
        stage.run(1)
    assert stage.position(riders)[:, 1] - stage.position(lift)[1] == near([0.1, 0.2], 0.03)


@seeds(6)
@pytest.mark.parametrize("cut", [cut for cut in CUTS if cut != "segments"])
def test_a_body_that_is_put_deep_in_the_ground_rises_however_that_was_cut(seed, cut):
    rng, stage, ground = np.random.default_rng(seed), random_stage(seed, (0, -30)), random_ground(seed, 40)
    add_ground(stage, ground := ground._replace(bottom=ground.bottom - 8), cut, friction=1)
    xs = rng.uniform(12, 28, 4 * len(MOVERS))
    ids = add_movers(stage, np.column_stack([xs, ground.height(xs) - rng.uniform(-0.4, 2.5, len(xs))]))
    stage.world.layer[ids], stage.world.mask[ids], stage.world.friction[ids] = 2, 1, 1
    stage.run(90)
    x, y = stage.position(ids).T
    assert (y > ground.height(x) + 0.45).all()
    assert (y < ground.height(x) + 1).all()


@pytest.mark.parametrize("substeps", [1, 2, 4])
def test_a_ball_that_peaks_short_of_a_ceiling_does_not_bounce(substeps):
    stage = random_stage(0, (0, -980))
    stage.polygon((0, 0), [(-50, -2), (50, 2)], static=True)
    gaps, speeds = (grid.ravel() for grid in np.meshgrid(np.linspace(0, 1.5, 30), np.linspace(30, 50, 20)))
    options = {"velocity": np.outer(speeds, (0, 1)), "restitution": 0.5, "layer": 2, "mask": 1}
    balls = stage.circles(np.outer(-8.01 - gaps, (0, 1)), 8, **options)
    stage.world.step(DT, substeps=substeps)
    is_short = speeds**2 < 2 * 980 * gaps
    assert stage.velocity(balls)[is_short, 1] == near(speeds[is_short] - 980 * DT, 1e-3)


def add_pit(stage, ground, cut):
    """A ground with walls at its ends, and a lid of no thickness. Returns the lid's height."""
    add_ground(stage, ground, cut)
    stage.boxes((ground.width / 2, ground.left[0]), (ground.width, 0), static=True)
    return ground.left[0]


def assert_inside(stage, ids, ground, lid):
    x, y = stage.position(ids).T
    assert ((x > 1) & (x < ground.width - 1) & (y > ground.height(x)) & (y < lid)).all()


@seeds(5)
@every_cut
@pytest.mark.parametrize("how", ["struck", "squeezed", "driven"])
def test_no_body_ends_on_the_far_side_of_a_static_solid(seed, cut, how):
    rng, ground = np.random.default_rng(seed), random_ground(seed, 10, 3.0, 1.0, 6.0)
    stage = random_stage(seed, (0, -300 if how == "squeezed" else 0))
    lid = add_pit(stage, ground, cut)
    centres = [(x, lid - y) for x in np.arange(1.7, 8.5, 1.1) for y in (0.6, 1.7, 2.8, 3.9)]
    count = len(centres)
    body = {"mass": 10 ** rng.uniform(-3, 3, count), "friction": rng.random(count)}
    ids = add_movers(stage, centres, seed, restitution=rng.choice([0, 1], count) * (how == "struck"), **body)
    corner = rng.choice([-1, 1], 2) * rng.uniform(0.2, 1, 2)
    for frame in range(50):
        if how == "struck" and frame % 10 == 0:
            stage.world.velocity[ids] = stage.vector(
                rng.normal(0, 10 ** rng.uniform(1, 3, (count, 1)), (count, 2))
            )
        elif how == "driven":
            stage.world.velocity[ids] = stage.vector(60 * corner)
        stage.run(1)
        assert_inside(stage, ids, ground, lid)


@seeds(4)
@pytest.mark.parametrize("shape", ["circle", "capsule", "diamond", "polygon"])
@pytest.mark.parametrize("weight", [0, 1e6])
def test_nothing_is_forced_through_a_gap_that_is_too_narrow(seed, shape, weight):
    stage, rng = random_stage(seed, (0, -30 * (weight > 0))), np.random.default_rng(seed)
    half = {"circle": 0.5, "polygon": 0.45}.get(shape, 0.3)
    stage.circles([(side * (2 + 0.9 * half), 0) for side in (-1, 1)], 2, static=True, layer=4)
    body = add_mover(stage, shape, (0, 2.5))
    stage.boxes((0, 3.5), (5, 0.5), mass=weight or 1, mask=int(weight > 0))
    for _ in range(120):
        if not weight:
            stage.world.velocity[body] = stage.vector((0, -rng.uniform(5, 50)))
        stage.run(1)
    assert stage.position(body)[1] > -0.1


@seeds(3)
@pytest.mark.parametrize("shape", MOVERS)
@pytest.mark.parametrize("every", [0, 3])
def test_bodies_born_in_one_spot_part_into_a_blob_and_rest(seed, shape, every):
    stage, ids = random_stage(seed), []
    for _ in range(30):
        ids += list(add_mover(stage, shape, (0, 0)))
        stage.run(every)
    contacts = stage.run(300)[-1]
    spread = np.sqrt(np.linalg.eigvalsh(np.cov(stage.position(ids).T)))
    assert spread[1] < min(4 * spread[0], 4)
    assert contacts.depths.max(initial=0) < 0.02 * stage.scale
    assert not stage.velocity(ids).any()


@pytest.mark.parametrize("seed, count", [(0, 7), (1, 60), (2, 200), (3, 2500)])
def test_a_change_of_dt_does_not_kick_a_pile(seed, count):
    rng, stage, width = np.random.default_rng(seed), random_stage(seed, (0, -10)), max(count // 25, 4)
    walls = [(0, -1), (-1, 0), (1.15 * width + 1, 0)]
    stage.boxes(walls, [(200, 1), (1, 50), (1, 50)], static=True, friction=0.5)
    centres = (np.column_stack(np.divmod(np.arange(count), width)[::-1]) + 0.5) * 1.15
    centres += rng.uniform(-0.05, 0.05, (count, 2))
    body = {"friction": np.full(count, 0.5)}
    ids = add_movers(stage, centres, **body) if count < 100 else stage.circles(centres, 0.5, **body)
    stage.run(500)
    for dt in [1e-3, DT, 1e-6, DT, 3 * DT, DT, *rng.uniform(0.5, 2, 20) * DT, *[DT / 4] * 20, *[2 * DT] * 20]:
        stage.world.step(dt)
        assert np.abs(stage.velocity(ids)).max() < 0.2


@seeds(4)
@pytest.mark.parametrize("gravity", [0, 49])
@pytest.mark.parametrize("speed, most", [(3, 0.035), (6, 0.07), (12, 0.14)])
def test_a_pushed_row_of_crates_gives_no_more_than_in_box2d(seed, gravity, speed, most):
    stage = random_stage(seed, (0, -gravity))
    stage.floor(friction=0.5)
    stage.boxes((8, 0), (0.5, 3), static=True)
    row = stage.boxes([(x, 0.5) for x in range(8)], (0.5, 0.5), friction=0.5)
    for _ in range(90):
        drive(stage, row[:1], speed)
        stage.run(1)
        assert stage.position(row[0])[0] < most


@pytest.mark.parametrize("seed, shape", [(0, "circle"), (1, "box"), (2, "polygon")])
def test_a_dense_elastic_gas_keeps_its_energy(seed, shape):
    stage, area = random_stage(seed), {"circle": np.pi / 4, "box": 0.6, "polygon": 0.63}[shape]
    width = 1.1 if shape == "circle" else area / 0.65 / 1.05
    cell = np.array([width, area / 0.65 / width])
    stage.boxes([(0, 0), 8 * cell] * 2, [(20, 0), (20, 0), (0, 20), (0, 20)], static=True)
    angles = np.random.default_rng(seed).uniform(0, 7, 64)
    throws = zip(
        (np.argwhere(np.ones((8, 8))) + 0.5) * cell, 6 * np.c_[np.cos(angles), np.sin(angles)], strict=True
    )
    ids = np.concatenate([stage.body(shape, at, velocity=velocity, restitution=1) for at, velocity in throws])
    for _ in range(10_000 if shape == "circle" else 2000):
        stage.world.step(DT)
    assert (stage.velocity(ids) ** 2).sum() / 64 == near(36, 0.01)
    assert (np.abs(stage.position(ids) - 4 * cell) < 4 * cell).all()


@pytest.mark.slow
def test_a_steered_crowd_overlaps_little():
    stage, turns = random_stage(0), np.arange(5000)
    ids = stage.circles(0.56 * np.sqrt(turns)[:, None] * np.c_[np.cos(2.4 * turns), np.sin(2.4 * turns)], 0.5)
    for _ in range(240):
        aims = -stage.position(ids)
        stage.world.velocity[ids] = stage.vector(7.5 * aims / np.maximum(np.hypot(*aims.T), 1e-9)[:, None])
        contacts = stage.world.step(DT)
    assert contacts.depths.mean() < 0.08 * stage.scale


@pytest.mark.parametrize("rotates", [False, True])
def test_a_deep_pile_is_firm(rotates):
    stage = random_stage(1, (0, -60))
    stage.boxes([(0, -1), (-9.05, 0), (9.05, 0)], [(20, 1), (1, 500), (1, 500)], static=True)
    places = np.mgrid[-7.5:8, 0.5:70].reshape(2, -1).T
    stage.circles(places + np.random.default_rng(1).uniform(-0.02, 0.02, places.shape), 0.5, rotates=rotates)
    for _ in range(400):
        contacts = stage.world.step(DT)
    assert contacts.depths.mean() < 0.01 * stage.scale


def test_elastic_discs_do_not_sink_into_each_other():
    stage, side = random_stage(2), 22
    stage.boxes([(0, 0), (side, side)] * 2, [(30, 0), (30, 0), (0, 30), (0, 30)], static=True)
    places = (np.argwhere(np.ones((20, 20))) + 0.5) * side / 20
    stage.circles(places, 0.5, restitution=1, velocity=np.random.default_rng(2).normal(0, 5, places.shape))
    assert max(stage.world.step(DT).depths.max(initial=0) for _ in range(300)) < 0.1 * stage.scale


@seeds(3)
@pytest.mark.parametrize("fast_one", ["body", "trigger"])
def test_every_trigger_on_a_path_is_reported_without_bullet(seed, fast_one):
    stage, rng = random_stage(seed), np.random.default_rng(seed)
    lanes = 10.0 * np.arange(30)
    misses = rng.uniform(0, 1.2, 30)  # the two touch within 0.6
    stage.circles(
        np.c_[rng.uniform(20, 40, 30), lanes + misses], 0.4, static=True, trigger=fast_one == "body"
    )
    stage.circles(np.c_[np.zeros(30), lanes], 0.2, velocity=(700, 0), trigger=fast_one == "trigger")
    began = np.concatenate([stage.world.step(DT).began for _ in range(5)])
    assert sorted(began[:, 0]) == np.flatnonzero(misses < 0.6).tolist()


def test_a_spinning_blade_sets_off_a_trigger_that_it_sweeps_past():
    stage = random_stage(0)
    near_coin, _ = stage.circles([(0, 4), (0, 5.5)], 0.2, static=True, trigger=True)
    blade = stage.boxes((0, 0), (5, 0.05), rotates=True, angular_velocity=2.8 / DT)
    assert stage.world.step(DT).began.tolist() == [[near_coin, blade.item()]]


@seeds(3)
def test_a_platform_stops_a_body_as_a_static_wall_does(seed):
    stage, aims = random_stage(seed), np.random.default_rng(seed).uniform(0, 7, 30)
    stage.boxes([(-10, 0), (10, 0), (0, 10)], [(0.5, 11), (0.5, 11), (11, 0.5)], static=True)
    stage.boxes((0, -10), (11, 0.1), mass=np.inf)
    velocities = 300 * np.c_[np.cos(aims), np.sin(aims)]
    balls = stage.circles(np.zeros((30, 2)), 0.2, restitution=1, layer=2, mask=1, velocity=velocities)
    for _ in range(300):
        stage.world.step(DT)
    assert (np.abs(stage.position(balls)) < 10).all()


@seeds(3)
def test_a_written_platform_lifts_a_stack(seed):
    stage = random_stage(seed, (0, -30))
    lift = stage.boxes((0, -0.25), (3, 0.25), mass=np.inf)
    crates = stage.boxes([(0, 0.5), (0, 1.5), (0, 2.5)], (0.5, 0.5))
    for frame in range(100):
        stage.world.position[lift] += stage.vector((0, 0.3 * (frame >= 50)))
        stage.world.step(DT)
    assert stage.position(crates)[:, 1] == pytest.approx([15.5, 16.5, 17.5], abs=0.05)


@seeds(3)
def test_stacked_one_way_tiles_hold_nothing_between_them(seed):
    stage = random_stage(seed, (0, -30))
    stage.boxes([(0, 0), (0, 1), (0, 2)], (3, 0.5), static=True, one_way=(0, 1))
    crate = stage.boxes((0, 1.9), (0.3, 0.3))
    for _ in range(60):
        stage.world.step(DT)
    assert stage.position(crate)[1] < -1


@seeds(4)
@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("rest", [5, 90])
def test_a_lift_that_is_written_past_its_riders_carries_them(seed, static, rest):
    rng, stage = np.random.default_rng(seed), random_stage(seed, (0, -30))
    lift = stage.boxes((0, -0.1), (9, 0.1), mass=np.inf, static=static, one_way=(0, seed % 2))
    stack = stage.boxes([(0, 0.5), (0, 1.5), (0, 2.5)], (0.5, 0.5))
    riders = np.r_[stack, stage.circles((3, 0.1), 0.1)]
    stage.run(rest)
    for _ in range(30):
        stage.world.position[lift] += stage.vector((0, rng.uniform(0.5, 4)))
        stage.run(1)
    assert stage.position(riders) - stage.position(lift) == near(
        [(0, 0.6), (0, 1.6), (0, 2.6), (3, 0.2)], 0.03
    )

    # One that is written up and away leaves them behind.
    heights = stage.position(riders)[:, 1]
    stage.world.position[lift] += stage.vector((20, 9))
    stage.run(1)
    assert stage.position(riders)[:, 1] == near(heights, 0.03)
