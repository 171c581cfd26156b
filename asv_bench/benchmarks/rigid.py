"""Bodies that rotate, and joints.

A scene takes the class of a world, mini2d's or Box2D's. Its error is its own measure of how well it has
held together, in units of length.
"""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import mini2d
from benchmarks.harness import IS_SMOKE_TEST, Row, beside, box2d, ready, require, sizes

DT, GRAVITY = 1 / 60, (0, -10)
SOLID = {"rotates": True, "friction": 0.6}
GROUND = {"static": True, "friction": 0.6}
ROTATION = "World.angular_velocity", "World.awake"
JOINTS = *ROTATION, "World.joints.add_revolute"


class Scene(NamedTuple):
    frame: Callable[[], object]
    error: Callable[[], float]


def triangle(base):
    """The centres of a pyramid of unit boxes."""
    return np.array([(k + (row - base) / 2, row + 0.5) for row in range(base) for k in range(base - row)])


def stacked(world, places):
    """Unit boxes that should stay where they are. The error is the farthest that one has strayed."""
    boxes = world.add_boxes(places, 0.5, **SOLID)
    return Scene(partial(world.step, DT), lambda: np.abs(world.position[boxes] - places).max())


def shelves(world, count=10):
    """20 pyramids of 55 boxes on each shelf."""
    world.add_boxes([(0, 14 * shelf - 0.5) for shelf in range(count)], (140, 0.5), **GROUND)
    feet = [(13 * k - 125, 14 * shelf) for shelf in range(count) for k in range(20)]
    return stacked(world, np.vstack([triangle(10) + foot for foot in feet]))


def pyramid(new_world):
    """One pyramid of 5,050 boxes."""
    world = new_world(GRAVITY, sleep=False)
    world.add_boxes((0, -1), (100, 1), **GROUND)
    return stacked(world, triangle(100))


def pyramids(new_world):
    """200 pyramids of 55 boxes."""
    return shelves(new_world(GRAVITY, sleep=False))


def resting(new_world):
    """The same pyramids, allowed to sleep. After three seconds a ball knocks one down."""
    world = new_world(GRAVITY)
    scene = shelves(world)
    for _ in range(180):
        scene.frame()
    settled = scene.error()
    world.add_circles((-133, 3), 1, velocity=(12, 0), mass=10, **SOLID)
    return Scene(scene.frame, lambda: settled)


def tumbler(new_world):
    """2,025 small boxes in a turning drum. The error is the farthest that one is outside it."""
    world = new_world(GRAVITY, sleep=False)
    side = np.array([(-10.5, 9.5), (10.5, 9.5), (10.5, 10.5), (-10.5, 10.5)])
    sides = [side, -side, side[:, ::-1], -side[:, ::-1]]
    drum = world.add_compounds((0, 0), sides, mass=np.inf, angular_velocity=0.44, friction=0.6)
    boxes = world.add_boxes(np.mgrid[-22:23, -22:23].reshape(2, -1).T * 0.4, 0.125, **SOLID)

    def error():
        in_drum = (world.position[boxes] @ [1, 1j]) * np.exp(-1j * world.angle[drum])
        return max(0.0, np.abs([in_drum.real, in_drum.imag]).max() - 9.375)

    return Scene(partial(world.step, DT), error)


def depth_in_floor(world, ids, least_height):
    return max(0.0, least_height - world.position[ids][:, 1].min())


def pour(new_world):
    """4,000 circles, boxes, capsules and pentagons fall into a bin."""
    world, rng = new_world(GRAVITY, sleep=False), np.random.default_rng(0)
    world.add_boxes([(0, -1), (-52, 60), (52, 60)], [(53, 1), (1, 60), (1, 60)], **GROUND)
    places = np.mgrid[-40:40, 1:51].reshape(2, -1).T * 1.2 + rng.uniform(-0.1, 0.1, (4000, 2))
    circles, boxes, capsules, pentagons = rng.permutation(places).reshape(4, -1, 2)
    angles, half_length = np.arange(5) * 2 * np.pi / 5, np.array([0.25, 0])
    ids = np.concatenate(
        [
            world.add_circles(circles, 0.4, **SOLID),
            world.add_boxes(boxes, (0.45, 0.3), **SOLID),
            world.add_capsules(capsules - half_length, capsules + half_length, 0.25, **SOLID),
            world.add_polygons(pentagons, 0.48 * np.column_stack([np.cos(angles), np.sin(angles)]), **SOLID),
        ]
    )
    return Scene(partial(world.step, DT), partial(depth_in_floor, world, ids, 0.25))


def net(new_world, side=70):
    """4,900 circles hinged to their neighbours and hung by the top row. The error is the mean stretch."""
    world = new_world(GRAVITY, sleep=False)
    places = np.mgrid[:side, :side].reshape(2, -1).T[:, ::-1] * (1.0, -1.0)
    top = world.add_circles(places[:side], 0.3, static=True)
    rest = world.add_circles(places[side:], 0.3, velocity=(2, 0), **SOLID)
    ids = np.concatenate([top, rest]).reshape(side, side)
    a = np.concatenate([ids[:-1].ravel(), ids[1:, :-1].ravel()])
    b = np.concatenate([ids[1:].ravel(), ids[1:, 1:].ravel()])
    world.joints.add_revolute(a, b, (places[a] + places[b]) / 2)

    def error():
        return np.abs(np.hypot(*(world.position[a] - world.position[b]).T) - 1).mean()

    return Scene(partial(world.step, DT), error)


def add_walkers(world, count):
    """A walker on a floor in each arena. Returns (count, 5) bodies, the hull first, and (count, 4) joints."""
    arena = np.arange(count)
    world.add_boxes(np.tile((0, -1), (count, 1)), (40, 1), static=True, friction=1, arena=arena)

    def limbs(place, half_size, mass):
        places = np.tile(place, (count, 1))
        return world.add_boxes(places, half_size, mass=mass, arena=arena, rotates=True, friction=1)

    hull = limbs((0, 2.3), (1, 0.3), 5)
    bodies, joints = [hull], []
    for x in (-0.7, 0.7):
        thigh, shin = limbs((x, 1.5), (0.12, 0.5), 0.5), limbs((x, 0.5), (0.1, 0.5), 0.4)
        bodies += [thigh, shin]
        joints.append(world.joints.add_revolute(hull, thigh, (x, 2), limits=(-0.8, 1.1), max_motor=80))
        joints.append(world.joints.add_revolute(thigh, shin, (x, 1), limits=(-1.6, 0), max_motor=80))
    return np.column_stack(bodies), np.column_stack(joints)


def walkers(new_world):
    """A learning run: in each of 1,024 arenas, drive a walker's four motors, step, and read its state."""
    world, rng = new_world(GRAVITY, sleep=False), np.random.default_rng(0)
    bodies, joints = add_walkers(world, 1024)
    hulls, shins = bodies[:, 0].copy(), bodies[:, -1]

    def frame():
        world.joints.motor_speed[joints] = rng.uniform(-4, 4, joints.shape)
        world.step(DT)
        return world.joints.position[joints], world.angle[hulls], world.velocity[hulls]

    return Scene(frame, partial(depth_in_floor, world, shins, 0))


def toy(new_world):
    """A small game: a car drives into 28 crates."""
    world, hubs = new_world(GRAVITY, sleep=False), [(-11, 0.5), (-9, 0.5)]
    world.add_boxes((0, -1), (200, 1), static=True, friction=0.8)
    crates = world.add_boxes(triangle(7), 0.5, **SOLID)
    car = world.add_boxes((-10, 1.2), (1.4, 0.3), mass=20, **SOLID)
    wheels = world.add_circles(hubs, 0.5, mass=3, rotates=True, friction=1)
    world.joints.add_wheel(car, wheels, hubs, (0, 1), hertz=5, motor_speed=-15, max_motor=80)
    return Scene(partial(world.step, DT), partial(depth_in_floor, world, crates, 0.5))


class Case(NamedTuple):
    make: Callable[[type], Scene]
    needs: tuple[str, ...]
    frames: int
    floor: float  # of Box2D's time over mini2d's


CASES = {
    "pyramid": Case(pyramid, ROTATION, 200, 1),
    "pyramids": Case(pyramids, ROTATION, 100, 1),
    "resting": Case(resting, ROTATION, 200, 0.1),
    "tumbler": Case(tumbler, ROTATION, 400, 1),
    "pour": Case(pour, ROTATION, 400, 1),
    "net": Case(net, JOINTS, 200, 1),
    "walkers": Case(walkers, JOINTS, 100, 3),
    "toy": Case(toy, JOINTS, 400, 0.7),
}


def play(scene, frames):
    for _ in range(frames):
        scene.frame()


class Scenes:
    """Whole runs, since a scene's cost changes as it settles."""

    params = (list(CASES),)
    param_names = ("scene",)
    number, repeat, rounds, warmup_time = 1, 3, 1, 0

    def setup(self, name):
        case = CASES[name]
        require(*case.needs)
        self.scene = case.make(mini2d.World)
        self.frames = 5 if IS_SMOKE_TEST else case.frames

    def time_run(self, name):
        play(self.scene, self.frames)

    def track_error(self, name):
        play(self.scene, self.frames)
        return float(self.scene.error())

    track_error.unit = "length"


def beside_box2d(name):
    """The mean time of a frame and the final error. The two engines take turns of ten frames."""
    case = CASES[name]
    play(case.make(mini2d.World), 60)  # loads the kernels
    both, seconds = (case.make(mini2d.World), case.make(box2d.World)), np.zeros(2)
    for _ in range(case.frames // 10):
        for side, scene in enumerate(both):
            start = time.perf_counter()
            play(scene, 10)
            seconds[side] += time.perf_counter() - start
    ours, theirs = 1e3 * seconds / case.frames
    yield Row(f"{name}, a frame", ours, "Box2D", theirs, case.floor)
    ours, theirs = (scene.error() for scene in both)
    yield Row(
        f"{name}, error", ours, f"1.5 times Box2D's {theirs:.3f}, plus 0.02", 1.5 * theirs + 0.02, 1, ""
    )


def race_contacts():
    """Stacks, a drum and a pour, beside Box2D."""
    require(*ROTATION)
    for name in CASES:
        if CASES[name].needs == ROTATION:
            yield from beside_box2d(name)


def race_joints():
    """A net, walkers and a car, beside Box2D."""
    require(*JOINTS)
    for name in CASES:
        if CASES[name].needs == JOINTS:
            yield from beside_box2d(name)


class Threads:
    params = ([1, 2],)
    param_names = ("threads",)

    def setup(self, threads):
        require(*ROTATION)
        self.scene = pyramids(mini2d.World)
        play(self.scene, 20)

    def time_pyramids(self, threads):
        mini2d.set_num_threads(threads)
        self.scene.frame()


def race_threads():
    """The pyramids on two threads, beside one."""
    case = ready(Threads, 1)
    two, one = (partial(case.time_pyramids, threads) for threads in (2, 1))
    yield beside("pyramids on two threads", 1.5, two, "one thread", one, laps=6, repeats=10)


def wall(count):
    """A wall of bricks ten rows high, which is one island however long it is."""
    world, length = mini2d.World(GRAVITY, sleep=False), count // 10
    world.add_boxes((0.51 * length, -1), (0.51 * length + 2, 1), **GROUND)
    row, column = np.divmod(np.arange(count), length)
    return stacked(world, np.column_stack([1.02 * column + 0.4 * (row % 2), row + 0.5]))


class Wall:
    params = (sizes(10_000, 100_000),)
    param_names = ("bodies",)

    def setup(self, count):
        require(*ROTATION)
        self.scene = wall(count)
        play(self.scene, 20)

    def time_step(self, count):
        self.scene.frame()

    def track_bytes_per_body(self, count):
        """The peak while a wall is built and stepped."""
        tracemalloc.start()
        play(wall(count), 5)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / count

    track_bytes_per_body.unit = "bytes"


def race_tenfold():
    """A body's cost in time and in memory at most doubles from 10,000 bodies to 100,000."""
    counts = 100_000, 10_000
    walls = {count: ready(Wall, count) for count in counts}
    large, small = (walls[count].scene.frame for count in counts)
    yield beside(
        "step per body, 100,000 bricks", 1 / 2, large, "10,000", small, per=counts, unit="ns", repeats=4
    )
    large, small = (walls[count].track_bytes_per_body(count) for count in counts)
    yield Row("memory per body, 100,000 bricks", large, "10,000", small, 1 / 2, "bytes")


class Restore:
    """Restores one arena of many, each with 20 touching balls or a jointed walker."""

    params = (("balls", "walker"), sizes(16, 4096))
    param_names = ("contents", "arenas")

    def setup(self, contents, arenas):
        if contents == "balls":
            require("World.snapshot")
            self.world = mini2d.World()
            places = np.tile(np.mgrid[:5, :4].reshape(2, -1).T, (arenas, 1))
            bodies = self.world.add_circles(places, 0.55, arena=np.arange(arenas).repeat(20))
        else:
            require(*JOINTS)
            self.world = mini2d.World(GRAVITY)
            bodies, _ = add_walkers(self.world, arenas)
        self.ids = bodies.reshape(arenas, -1)[arenas // 2]
        self.world.step(DT)
        self.saved = self.world.snapshot(self.ids)
        self.time_restore()

    def time_restore(self, *_):
        self.world.position[self.ids] += 1
        self.world.restore(self.saved)


def race_restore():
    """Restoring one arena among 4,096 takes under a millisecond, and at most twice as long as among 16."""
    for contents in ("balls", "walker"):
        many, few = (ready(Restore, contents, arenas).time_restore for arenas in (4096, 16))
        row = beside(f"restore 1 arena of 4,096, {contents}", 1 / 2, many, "1 of 16", few, repeats=50)
        yield row
        yield Row(row.case, row.ours, "budget", 1, 1)
