"""Prints World's speed goals, on one thread. Arguments pick among collide, bullets, lidar and churn."""

import sys
from pathlib import Path

import mini2d

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from benchmarks import world as cases
from timing import over, race


def ready(case, *params):
    made = case()
    made.setup(*params)
    return made


def collide():
    case = ready(cases.Collide, 100_000, "circles")
    radius, frames = cases.drifting(100_000)
    boxes = [mini2d.boxes_from_centers(frame, radius[:, None]) for frame in frames]
    works = over(lambda _: case.time_frame(0, 0), frames), over(mini2d.overlap_pairs, boxes)
    ours, floor = race(*works, laps=8) / len(frames)
    print(
        f"collide, 100,000 circles: {ours:.2f} ms, overlap_pairs {floor:.2f} ms, "
        f"{ours / floor:.2f} times (goal: at most 4); {case.time_frame(0, 0)}"
    )


class PymunkWithTree(cases.BulletHellPymunk):
    def tune(self):
        """Keep the default bounding box tree."""


def bullets():
    games = [ready(case) for case in (cases.BulletHell, cases.BulletHellPymunk, PymunkWithTree)]
    frames = 50, 4, 4  # enough of ours to include dropping the removed rows
    works = (over(type(game).time_frame, [game] * count) for game, count in zip(games, frames, strict=True))
    ours, hashed, tree = race(*works, laps=3) / frames
    print(
        f"bullet hell: {ours:.2f} ms, pymunk {hashed:.1f} ms with its hash and {tree:.1f} ms with its tree, "
        f"{min(hashed, tree) / ours:.1f} times faster (goal: at least 10)"
    )


def lidar():
    scans = ready(cases.Lidar, 1), ready(cases.Lidar, 1024)
    one, many = race(*(lambda scan=scan: scan.time_scan(0) for scan in scans)) * 1e6 / (1024 * 8 * 64)
    print(
        f"lidar: {many:.0f} ns a ray in 1,024 arenas, {one:.0f} ns in one, "
        f"{many / one:.2f} times (goal: at most 2)"
    )


def churn():
    growth = ready(cases.Churn).track_memory_growth(1000)
    print(f"a million adds and removes: late peak memory is {growth:.3f} times the early peak (goal: flat)")


if __name__ == "__main__":
    goals = {goal.__name__: goal for goal in (collide, bullets, lidar, churn)}
    for name in sys.argv[1:] or goals:
        goals[name]()
