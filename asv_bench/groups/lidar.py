"""Lidar in 1,024 arenas beside a hand-written kernel, and resetting one arena of many."""

import numpy as np
from benchmarks.kernels import fast
from benchmarks.lidar import BEAMS, RANGE, ROBOTS, ROOMS, SIDE, Reset, Rooms
from harness import beside, ready


@fast
def brute_force(centers, radii, xs, ys):
    """Each circle in range against all beams of a robot, in loops that the compiler vectorises."""
    distances = np.empty((ROOMS, ROBOTS, BEAMS))
    for room in range(ROOMS):
        for robot in range(ROBOTS):
            x, y, nearest = centers[room, robot, 0], centers[room, robot, 1], distances[room, robot]
            fan = (room * ROBOTS + robot) % len(xs)
            cos, sin = xs[fan], ys[fan]
            for beam in range(BEAMS):
                to_side = (SIDE - x if cos[beam] > 0 else x) / (abs(cos[beam]) + 1e-30)
                to_end = (SIDE - y if sin[beam] > 0 else y) / (abs(sin[beam]) + 1e-30)
                nearest[beam] = min(to_side, to_end, RANGE)
            for circle in range(centers.shape[1]):
                dx, dy = centers[room, circle, 0] - x, centers[room, circle, 1] - y
                squared, radius = dx * dx + dy * dy, radii[room, circle]
                if circle == robot or squared > (RANGE + radius) ** 2:
                    continue
                power = squared - radius * radius
                if power <= 0:
                    nearest[:] = 0
                    break
                for beam in range(BEAMS):
                    ahead = dx * cos[beam] + dy * sin[beam]
                    square = ahead * ahead - power
                    entry = ahead - np.sqrt(max(square, 0.0))
                    is_nearer = (square >= 0) & (ahead > 0) & (entry < nearest[beam])
                    nearest[beam] = entry if is_nearer else nearest[beam]
    return distances


def scan(beams):
    rooms = ready(Rooms, beams)
    xs, ys = np.moveaxis(rooms.beams.reshape(-1, BEAMS, 2), -1, 0).copy()

    def by_hand():
        rooms.move()
        return brute_force(rooms.centers, rooms.radii, xs, ys)

    ours = np.minimum(rooms.time_scan(beams), RANGE)
    assert np.allclose(ours, brute_force(rooms.centers, rooms.radii, xs, ys), atol=1e-5)
    return beside(f"lidar, {beams} beams", 1.5, lambda: rooms.time_scan(beams), "by hand", by_hand, laps=10)


def reset():
    many, few = ready(Reset, 4096), ready(Reset, 16)
    ours, easy = lambda: many.time_restore(4096), lambda: few.time_restore(16)
    return beside("restore 1 arena of 4,096", 1 / 2, ours, "1 of 16", easy, unit="µs", repeats=50)


def rows():
    yield from map(scan, Rooms.params)
    yield reset()
