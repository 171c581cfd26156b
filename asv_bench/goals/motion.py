"""Prints motion's speed goals, on one thread. Name any of peers, poured, scaling, others to run those."""

import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from benchmarks import motion as cases
from timing import over, race

SETTLING, RUN = 300, 20  # steps. A run is long enough to include the work that only some steps do.


def ready(case, *params):
    made = case()
    made.setup(*params)
    return made


def milliseconds(works):
    """The mean time of each work in its best run."""
    return race(*(over(work, range(RUN)) for work in works), laps=3) / RUN


def beside_box2d(name, piles):
    """Prints the goals for our pile and Box2D's, and returns our time."""
    ours, box2d = milliseconds([pile.time_step for pile in piles])
    print(
        f"step, 10,000 {name}: {ours:.2f} ms, Box2D {box2d:.2f} ms, "
        f"{box2d / ours:.1f} times faster (goal: at least 2)"
    )
    overlaps = [pile.track_overlap(0) for pile in piles]
    print("mean overlap: {:.2f}% of a diameter (goal: under 2), Box2D {:.2f}%".format(*overlaps))
    return ours


def peers():
    *piles, other = [
        ready(case, 10_000, SETTLING) for case in (cases.Pile, cases.PileBox2D, cases.PilePymunk)
    ]
    ours, (pymunk,) = beside_box2d("settled circles", piles), milliseconds([other.time_step])
    print(f"pymunk: {pymunk:.1f} ms, {pymunk / ours:.0f} times ours, overlap {other.track_overlap(0):.2f}%")


def poured():
    piles = [ready(case, 10_000, 2 * SETTLING, cases.poured) for case in (cases.Pile, cases.PileBox2D)]
    beside_box2d("poured circles of mixed radii", piles)


def scaling():
    piles = [ready(cases.Pile, n, SETTLING) for n in (10_000, 100_000)]
    small, large = milliseconds([pile.time_step for pile in piles])
    print(
        f"step, 100,000 settled circles: {large:.1f} ms, {large / small / 10:.2f} times the cost per body at "
        f"10,000 (goal: at most 1.5); mean overlap {piles[1].track_overlap(0):.2f}%"
    )


def others():
    for n in cases.Balls.params[0]:
        games = [ready(cases.Balls, n, bullet) for bullet in (False, True)]
        balls, bullets = milliseconds([partial(game.time_step, n) for game in games])
        print(f"step, {n:,} bouncing balls: {balls:.3f} ms, as bullets {bullets:.3f} ms")
    for n in cases.Characters.params[0]:
        crowd = ready(cases.Characters, n)
        (taken,) = milliseconds([crowd.time_move_and_slide])
        print(f"move_and_slide, {n:,} characters: {taken:.3f} ms")


if __name__ == "__main__":
    goals = {goal.__name__: goal for goal in (peers, poured, scaling, others)}
    for name in sys.argv[1:] or goals:
        goals[name]()
