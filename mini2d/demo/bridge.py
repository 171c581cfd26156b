"""The second scene: a car, a plank bridge and a tower to knock down. Lengths are metres, and y points up."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mini2d import World
from mini2d.demo.platformer import FPS, Keys

GROUND, PLANK, CAR, WHEEL, BLOCK = 1, 2, 4, 8, 16
GORGE, TOWER_X, STOREYS = (8.0, 24.0), 42.0, 7
WHEEL_SPEED, ENGINE, BRAKE, COASTING = 24, 900, 2500, 30  # radians a second, and torques
CHASSIS = [(-1.7, -0.25), (1.7, -0.25), (1.7, 0.15), (0.3, 0.75), (-1.0, 0.75), (-1.7, 0.25)]


class Bridge:
    """Like `Game`, it knows nothing of windows: give it the keys that are held, once a frame."""

    is_over = False  # there is always something left to push

    def __init__(self, seed: int = 0) -> None:
        self.seed, self.frame, self.world = seed, 0, World(gravity=(0, -10))
        banks = self.add_ground()
        self.hinges = self.add_bridge(*banks)
        self.car, self.axles = self.add_car((-4, 1))
        self.blocks = self.add_tower(np.random.default_rng(seed))
        self.heights = self.world.position[self.blocks, 1]
        self.grip = np.empty(0, np.int64)  # the mouse joint, while there is one
        self.contacts = self.world.collide()

    def add_ground(self) -> NDArray[np.int64]:
        """Two banks, which it returns, the gorge's floor, and a wall at each end."""
        left, right = GORGE
        banks = [(-12, -8, left, 0), (right, -8, 66, 0)]
        walls = [(-13, -8, -12, 20), (66, -8, 67, 20)]
        low, high = np.hsplit(np.array([*banks, (left, -8, right, -6), *walls]), 2)
        centres, halves = (low + high) / 2, (high - low) / 2
        return self.world.add_boxes(centres, halves, static=True, friction=0.9, layer=GROUND)[: len(banks)]

    def add_bridge(self, left_bank: int, right_bank: int) -> NDArray[np.int64]:
        """A chain of planks along a shallow curve. A flat one would have to be infinitely taut."""
        along = np.linspace(0, 1, 17)
        pins = np.column_stack([GORGE[0] + (GORGE[1] - GORGE[0]) * along, -0.12 - 2 * along * (1 - along)])
        planks = self.world.add_capsules(
            pins[:-1], pins[1:], 0.12, mass=25, rotates=True, friction=0.9, damping=0.5, layer=PLANK
        )
        chain = np.r_[left_bank, planks, right_bank]
        return self.world.joints.add_revolute(chain[:-1], chain[1:], pins, max_motor=40, break_force=150_000)

    def add_car(self, place: ArrayLike) -> tuple[int, NDArray[np.int64]]:
        """Returns the chassis, and the joints that are its suspension and its engine."""
        world, hubs = self.world, np.add(place, [(-1.15, -0.45), (1.15, -0.45)])
        (chassis,) = world.add_polygons(place, CHASSIS, mass=300, rotates=True, friction=0.4, layer=CAR)
        wheels = world.add_circles(hubs, 0.5, mass=30, rotates=True, friction=1.2, layer=WHEEL)
        return chassis, world.joints.add_wheel(chassis, wheels, hubs, (0, 1), hertz=5, limits=(-0.3, 0.3))

    def add_tower(self, rng: np.random.Generator) -> NDArray[np.int64]:
        """Each storey is three posts and a beam. The seed sets them a little askew."""
        floors = 1.5 * np.arange(STOREYS)
        posts = [(TOWER_X + x, y + 0.6) for y in floors for x in (-1.3, 0, 1.3)]
        beams = [(TOWER_X, y + 1.35) for y in floors]
        places = np.array(posts + beams)
        places[:, 0] += rng.uniform(-0.05, 0.05, len(places))
        sizes = [(0.2, 0.6)] * len(posts) + [(1.7, 0.15)] * len(beams)
        return self.world.add_boxes(places, sizes, density=12, rotates=True, friction=0.6, layer=BLOCK)

    @property
    def fallen(self) -> int:
        """How many blocks lie well below where they stood."""
        return int(np.count_nonzero(self.world.position[self.blocks, 1] < self.heights - 0.3))

    def update(self, keys: Keys) -> None:
        self.frame += 1
        self.drive(keys.right - keys.left, keys.drop)
        self.contacts = self.world.step(1 / FPS)

    def drive(self, heading: int, is_braking: bool) -> None:
        """A motor with no speed is a brake. A write would wake the car, so a setting is written only once."""
        joints = self.world.joints
        speed = 0 if is_braking else -heading * WHEEL_SPEED  # rolling right is turning from +y toward +x
        torque = BRAKE if is_braking else ENGINE if heading else COASTING
        if (joints.motor_speed[self.axles[0]], joints.max_motor[self.axles[0]]) != (speed, torque):
            joints.motor_speed[self.axles], joints.max_motor[self.axles] = speed, torque

    def grab(self, point: ArrayLike) -> None:
        """Take hold of whatever can move at a point."""
        self.let_go()
        bodies = self.world.within(point, 0.1, mask=PLANK | CAR | WHEEL | BLOCK).indices[:1]
        self.grip = self.world.joints.add_mouse(bodies, point, max_force=500 * self.world.mass[bodies])

    def drag(self, point: ArrayLike) -> None:
        self.world.joints.point[self.grip] = point

    def let_go(self) -> None:
        self.world.joints.remove(self.grip)
        self.grip = self.grip[:0]


def driver_keys(bridge: Bridge) -> Keys:
    """A scripted driver: full speed through the tower, and then the brake."""
    is_through = bridge.world.position[bridge.car, 0] > TOWER_X + 3
    return Keys(right=not is_through, drop=bool(is_through))
