"""Runs the property tests on very many fresh seeds, without hypothesis's overhead. Too long for CI.

    python tests/long_run.py 1000000
    python tests/long_run.py 1 --kind "two sets" --seed 1234     # repeats a failure

A case is one random scene, checked against its oracle. Every kind gets the same time, so small scenes
make up most of the count.
"""

import argparse
import random
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

sys.path += [str(folder) for folder in Path(__file__).parent.iterdir() if folder.is_dir()]

import numpy as np
import search_oracles
import test_broadphase
import test_bsp
import test_bullets
import test_indexes
import test_layers
import test_motion_state
import test_overlap
import test_queries
import test_search
import test_shapes
import test_step
from index_oracles import KINDS

SEED, RNG = (lambda seed: seed), np.random.default_rng
FEW, MANY, EITHER = [2, 3, 7, 8, 9, 17, 34, 50], [150, 420, 700, 1200, 3000], [False, True]
STRUCTURES = ["grid", "tree"]


def few_points(seed):
    return search_oracles.random_scene(seed, sizes=[6, 20, 50])


# Each test, then for each of its arguments a function of the seed or a list to choose from.
CASES = {
    "one set": (test_overlap.test_one_set_matches_the_oracle, RNG, FEW),
    "one large set": (test_overlap.test_one_set_matches_the_oracle, RNG, MANY),
    "two sets": (test_overlap.test_two_sets_match_the_oracle, RNG, FEW, FEW),
    "two large sets": (test_overlap.test_two_sets_match_the_oracle, RNG, MANY, FEW + MANY),
    "masks": (test_broadphase.test_masks_and_arenas_match_the_oracle, RNG, FEW, FEW + MANY[:2]),
    "large level": (
        test_broadphase.test_a_large_level_matches_the_oracle_at_any_cell_size,
        RNG,
        [None, 9],
        [0],
    ),
    "radius pairs": (test_search.test_pairs_match_brute_force, STRUCTURES, few_points),
    "neighbours": (test_search.test_neighbors_and_counts_match_brute_force, STRUCTURES, few_points, EITHER),
    "nearest": (
        test_search.test_nearest_matches_brute_force,
        search_oracles.random_scene,
        [1, 3, 9, 30],
        EITHER,
    ),
    "indexes": (test_indexes.test_all_indexes_give_the_naive_answers, SEED, [1, 5, 9, 40, 150]),
    "index edits": (test_indexes.test_answers_stay_right_through_edits, SEED, list(KINDS)),
    "walls": (test_bsp.test_lattice_walls_agree_with_exact_fractions, SEED, [1, 6, 30], [1, 2.0**300]),
    "contacts": (test_shapes.test_contacts_have_the_least_depth_and_a_normal_that_gives_it, RNG, EITHER),
    "sweeps": (test_shapes.test_a_sweep_stops_at_the_first_touch_that_blocks, RNG, EITHER),
    "shape rays": (test_shapes.test_a_ray_stops_at_the_first_touch, RNG, EITHER, [0.0, 0.5]),
    "shape distances": (test_queries.test_distances_are_those_to_the_exact_shapes, RNG, EITHER),
    "world edits": (
        test_layers.test_small_changes_give_the_answers_of_a_fresh_world,
        RNG,
        [[0], [0, 7, -1]],
    ),
    "events": (test_motion_state.test_contacts_hold_all_that_touches_and_events_stay_paired, SEED),
    "momentum": (test_step.test_momentum_is_kept_and_energy_never_grows, SEED),
    "bullets": (test_bullets.test_nothing_escapes_a_cage_of_lines, SEED, [0, 1e-3, 0.3], [0, 1e6]),
}


def passes(kind, seed):
    test, *sources = CASES[kind]
    choose = random.Random(seed).choice
    try:
        test.hypothesis.inner_test(
            *(source(seed) if callable(source) else choose(source) for source in sources)
        )
    except Exception:
        print(f'FAILED: --kind "{kind}" --seed {seed}\n{traceback.format_exc(limit=-3)}', flush=True)
        return False
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", type=int)
    parser.add_argument("--kind", action="append", choices=CASES, help="run only this kind; may be repeated")
    parser.add_argument("--seed", type=int, default=random.getrandbits(40), help="the first seed")
    args = parser.parse_args()
    seconds, counts, failures = dict.fromkeys(args.kind or CASES, 0.0), Counter(), 0
    try:
        for seed in range(args.seed, args.seed + args.cases):
            kind, began = min(seconds, key=seconds.get), time.process_time()
            failures += not passes(kind, seed)
            seconds[kind] += min(time.process_time() - began, 0.5)  # or a kind would pay for its compiling
            counts[kind] += 1
    finally:
        print(*(f"{count:>9,} {kind}" for kind, count in counts.items()), sep="\n")
        print(f"{counts.total():>9,} cases, {failures} failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
