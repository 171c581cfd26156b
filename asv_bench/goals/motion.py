"""Prints motion's speed goals, on one thread. Name some of peers, scaling, others to run only those."""

import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from benchmarks import motion as cases

SETTLING = 300  # steps


def ready(case, *params):
    made = case()
    made.setup(*params)
    return made


def milliseconds(works, repeats):
    """The median time of each. They take turns in short runs, so that a drifting clock favours none."""
    times = [[] for _ in works]
    for _ in range(repeats):
        for work, taken in zip(works, times, strict=True):
            for _ in range(3):
                start = time.perf_counter()
                work()
                taken.append(1e3 * (time.perf_counter() - start))
    return [statistics.median(taken) for taken in times]


def peers():
    piles = [ready(case, 10_000, SETTLING) for case in (cases.Pile, cases.PileBox2D, cases.PilePymunk)]
    ours, box2d, pymunk = milliseconds([lambda pile=pile: pile.time_step(0) for pile in piles], 8)
    overlaps = [pile.track_overlap(0) for pile in piles]
    print(
        f"step, 10,000 settled circles: {ours:.2f} ms, Box2D {box2d:.2f} ms, pymunk {pymunk:.1f} ms, "
        f"{box2d / ours:.1f} times faster than Box2D (goal: at least 2), {pymunk / ours:.0f} than pymunk"
    )
    print(
        "mean overlap: {:.2f}% of a diameter (goal: under 2), Box2D {:.2f}%, pymunk {:.2f}%".format(*overlaps)
    )


def scaling():
    piles = [ready(cases.Pile, n, SETTLING) for n in (10_000, 100_000)]
    small, large = milliseconds([lambda pile=pile: pile.time_step(0) for pile in piles], 8)
    print(
        f"step, 100,000 settled circles: {large:.1f} ms, {large / small / 10:.2f} times the cost per body at "
        f"10,000 (goal: at most 1.5); mean overlap {piles[1].track_overlap(0):.2f}%"
    )


def others():
    for n in cases.Balls.params[0]:
        games = [ready(cases.Balls, n, bullet) for bullet in (False, True)]
        balls, bullets = milliseconds([lambda game=game: game.time_step(0, 0) for game in games], 10)
        print(f"step, {n:,} bouncing balls: {balls:.3f} ms, as bullets {bullets:.3f} ms")
    for n in cases.Characters.params[0]:
        crowd = ready(cases.Characters, n)
        (taken,) = milliseconds([lambda crowd=crowd: crowd.time_move_and_slide(0)], 10)
        print(f"move_and_slide, {n:,} characters: {taken:.3f} ms")


if __name__ == "__main__":
    goals = {goal.__name__: goal for goal in (peers, scaling, others)}
    for name in sys.argv[1:] or goals:
        goals[name]()
