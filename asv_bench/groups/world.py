"""A bullet-hell frame beside pymunk, lidar in many arenas beside one, and memory under churn."""

from functools import partial

from benchmarks.world import BulletHell, BulletHellPymunk, Churn, Lidar
from harness import TIE, Row, beside, over, race, ready


class PymunkWithTree(BulletHellPymunk):
    def tune(self):
        """Keep the default bounding box tree."""


def bullet_hell():
    games = [ready(case) for case in (BulletHell, BulletHellPymunk, PymunkWithTree)]
    frames = 50, 4, 4  # enough of ours to include dropping the removed rows
    works = (over(type(game).time_frame, [game] * count) for game, count in zip(games, frames, strict=True))
    ours, hashed, tree = race(*works, laps=3) / frames
    yield Row("a bullet-hell frame", ours, "pymunk's hash", hashed, 10)
    yield Row("a bullet-hell frame", ours, "pymunk's tree", tree, 10)


def lidar():
    many, one = (partial(ready(Lidar, arenas).time_scan, arenas) for arenas in (1024, 1))
    return beside("a lidar ray in 1,024 arenas", 1 / 2, many, "one arena", one, per=1024 * 8 * 64, unit="ns")


def churn():
    growth = ready(Churn).track_memory_growth(1000)
    return Row("late peak memory in a million adds and removes", 100 * growth, "early peak", 100, TIE, "%")


def rows():
    yield from bullet_hell()
    yield lidar()
    yield churn()
