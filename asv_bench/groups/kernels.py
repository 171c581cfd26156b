"""A rule on every pair of a torus, through `mini2d.jit` and through a hand-written cell list."""

import numpy as np
from benchmarks.common import frames
from benchmarks.kernels import DENSITY, RULES, fast, liquid, over_pairs
from harness import beside, over

HALF_SHELL = (0, 0), (1, 0), (-1, 1), (0, 1), (1, 1)


def cell_list(name):
    """The textbook way. It works in the order of its cells, so its own arrays stay in the cache."""
    rule, blank = RULES[name]

    @fast
    def run(points, side, radius, result):
        across = int(side / radius)
        homes, starts = np.empty(len(points), np.int32), np.zeros(across**2 + 1, np.int32)
        for row in range(len(points)):
            column, line = int(points[row, 0] * across / side), int(points[row, 1] * across / side)
            homes[row] = min(line, across - 1) * across + min(column, across - 1)
            starts[homes[row]] += 1
        for cell in range(across**2):
            starts[cell + 1] += starts[cell]
        xs, ys, places = np.empty(len(points)), np.empty(len(points)), homes
        for row in range(len(points)):
            starts[homes[row]] -= 1
            places[row] = starts[homes[row]]
            xs[places[row]], ys[places[row]] = points[row, 0], points[row, 1]
        for line in range(across):
            for column in range(across):
                own = line * across + column
                for right, up in HALF_SHELL:
                    laps_x, laps_y = (column + right == across) - (column + right < 0), line + up == across
                    other = own + right - laps_x * across + (up - laps_y * across) * across
                    for i in range(starts[own], starts[own + 1]):
                        x, y = xs[i] - laps_x * side, ys[i] - laps_y * side
                        for j in range(i + 1 if other == own else starts[other], starts[other + 1]):
                            dx, dy = xs[j] - x, ys[j] - y
                            if dx * dx + dy * dy <= radius * radius:
                                rule(result, i, j, dx, dy)
        return places

    def answer(points, side, radius):
        result = blank(points, radius)
        places = run(points, side, radius, result)
        return result.take(places, axis=0) if name == "forces" else result

    return answer


def on_torus(work, side, radius):
    return lambda points: work(points, side, radius)


def rows():
    by_hand = {name: cell_list(name) for name in RULES}
    cases = (
        ("forces", 10_000, 2.5),
        ("forces", 200_000, 1.5),
        ("forces", 200_000, 2.5),
        ("histogram", 100_000, 5.0),
    )
    for name, n, radius in cases:
        inputs, side = frames(liquid, n), np.sqrt(n / DENSITY)
        ours, theirs = on_torus(over_pairs(name), side, radius), on_torus(by_hand[name], side, radius)
        assert np.allclose(ours(inputs[0]), theirs(inputs[0]), atol=1e-6)
        case = f"{name}: {n:,}, radius {radius}"
        yield beside(case, 1.2, over(ours, inputs), "cell list", over(theirs, inputs), per=len(inputs))
