"""Steps of piled circles beside Box2D and pymunk, how far they overlap, and the cost of a larger pile."""

from functools import partial

from benchmarks.motion import Pile, PileBox2D, PilePymunk, poured
from harness import Row, beside, race, ready

import mini2d

BODIES = 10_000
SETTLING, RUN = 300, 20  # steps. A run is long enough to include the work that only some steps do.
MOST_OVERLAP = 2  # percent of a diameter


def step_times(*piles):
    return race(*(partial(pile.time_step, None) for pile in piles), laps=3, repeats=RUN)


def beside_peers(name, peers, *setup):
    """`peers` has the benchmark and the floor of each."""
    pile, case = ready(Pile, BODIES, *setup), f"{BODIES:,} {name}"
    others = [ready(benchmark, BODIES, *setup) for benchmark, _ in peers.values()]
    (ours, *times), overlap = step_times(pile, *others), pile.track_overlap(None)
    yield Row(f"mean overlap, {case}", overlap, "budget", MOST_OVERLAP, 1, "%")
    for (peer, (_, floor)), other, theirs in zip(peers.items(), others, times, strict=True):
        yield Row(f"mean overlap, {case}", overlap, peer, other.track_overlap(None), unit="%")
        yield Row(f"step, {case}", ours, peer, theirs, floor)


def tenfold():
    sizes = 10 * BODIES, BODIES
    large, small = (ready(Pile, n, SETTLING) for n in sizes)
    ours, theirs = 1e6 * step_times(large, small) / sizes
    case = f"{sizes[0]:,} settled circles"
    yield Row(f"mean overlap, {case}", large.track_overlap(None), unit="%")
    yield Row(f"step per body, {case}", ours, f"{BODIES:,}", theirs, 1 / 1.5, "ns")

    def step_on(threads):
        mini2d.set_num_threads(threads)
        large.time_step(None)

    two, one = partial(step_on, 2), partial(step_on, 1)
    yield beside(f"step on two threads, {case}", 1.4, two, "one thread", one, laps=4, repeats=RUN // 2)


def rows():
    box2d = {"Box2D": (PileBox2D, 2)}
    yield from beside_peers("settled circles", box2d | {"pymunk": (PilePymunk, None)}, SETTLING)
    yield from beside_peers("poured circles of mixed radii", box2d, 2 * SETTLING, poured)
    yield from tenfold()
