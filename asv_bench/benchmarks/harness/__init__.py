"""What the topics share: skipping, sizes, and how a race is timed and reported.

`peers` and `box2d` call other libraries, and `release` loads the last release.
"""

import inspect
import os
import time
from typing import NamedTuple

import numpy as np

import mini2d

# Set where the benchmarks run only to show that they work, as in CI.
IS_SMOKE_TEST = bool(os.environ.get("MINI2D_BENCH_SMOKE"))
TIE = 0.9  # the floor of a goal that asks only for a draw, which noise would otherwise decide
HEADER = "| Case | mini2d | Against | Theirs | Ratio | Floor | Unit |\n|---|--:|---|--:|--:|--:|---|"
_PER_MS = {"s": 1e-3, "ms": 1, "µs": 1e3, "ns": 1e6}


def require(*features):
    """Skip commits that lack one of the dotted names in `features`, and use one thread."""
    for feature in features:
        owner = mini2d
        try:
            for name in feature.split("."):
                owner = getattr(owner() if inspect.isclass(owner) else owner, name)
        except (AttributeError, ImportError):
            raise NotImplementedError(f"this commit has no {feature}") from None
    mini2d.set_num_threads(1)


def sizes(*rising):
    """The sizes at which asv runs a benchmark. A smoke test takes only the smallest."""
    return rising[:1] if IS_SMOKE_TEST else rising


def frames(make, n):
    """Several frames of a scene, since the processor learns a small one that is repeated."""
    return [make(n, seed) for seed in range(max(2, min(32, 100_000 // n)))]


class Row(NamedTuple):
    """A cost of mini2d's beside a rival's, which may be a peer, an easier scene or a budget.

    The ratio is theirs over ours, so more is better, and "at most 4 times" is a floor of 1 / 4.
    """

    case: str
    ours: float
    rival: str = ""
    theirs: float | None = None
    floor: float | None = None
    unit: str = "ms"

    @property
    def ratio(self):
        if self.theirs is None:
            return None
        return self.theirs / self.ours if self.ours else np.inf

    @property
    def is_short(self):
        return self.floor is not None and not self.ratio >= self.floor

    def __str__(self):
        ours, theirs, ratio, floor = map(_figure, (self.ours, self.theirs, self.ratio, self.floor))
        return f"| {' | '.join([self.case, ours, self.rival, theirs, ratio, floor, self.unit])} |"


def _figure(value):
    return "" if value is None else np.format_float_positional(value, 3, fractional=False, trim="-")


def best_times(*works, laps=5, repeats=1):
    """The time of each work in ms, as the mean of `repeats` calls in its best lap.

    They take turns, in an order that flips each lap, so that a slow spell hits them all.
    """
    best = np.full(len(works), np.inf)
    for lap in range(laps):
        for place, work in list(enumerate(works))[:: -1 if lap % 2 else 1]:
            start = time.perf_counter()
            for _ in range(repeats):
                work()
            best[place] = min(best[place], time.perf_counter() - start)
    return 1e3 * best / repeats


def beside(case, floor, ours, rival, theirs, *, per=1, unit="ms", **pace):
    """The row of two works, timed in turns. `per` divides the times, and may be a pair."""
    own, other = best_times(ours, theirs, **pace) * _PER_MS[unit] / per
    return Row(case, own, rival, other, floor, unit)


def beside_fastest(case, floor, inputs, ours, peers, same, prepare=lambda peer: peer):
    """The row of `ours` and the fastest installed peer over `inputs`, once `same` accepts each answer."""
    answer, entrants = ours(inputs[0]), {}
    for peer in peers:
        try:
            work = prepare(peer)
            agrees = same(answer, work(inputs[0]))
        except (ImportError, NotImplementedError):
            continue
        assert agrees, f"{case}: {peer.__name__} gives another answer"
        entrants[peer.__name__.split("_")[0]] = over(work, inputs)
    if not entrants:
        raise ImportError(f'{case}: no peer is installed; run pip install ".[bench]"')
    fastest = list(entrants)[best_times(*entrants.values(), laps=2).argmin()]
    return beside(case, floor, over(ours, inputs), fastest, entrants[fastest], per=len(inputs))


def geometric_mean(case, rows, floor=None):
    ours, theirs = np.exp(np.log([(row.ours, row.theirs) for row in rows]).mean(axis=0))
    return Row(case, ours, "the same", theirs, floor, rows[0].unit)


def over(work, frames):
    """A work for `best_times` that goes through all the frames."""

    def run():
        for frame in frames:
            work(frame)

    return run


def ready(benchmark, *params):
    """An instance of an asv benchmark, set up."""
    made = benchmark()
    made.setup(*params)
    return made


def same_pairs(a, b):
    keys = (np.sort(pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1].astype(np.int64)) for pairs in (a, b))
    return np.array_equal(*keys)
