"""The two passes of a counting sort, which rows and cells share."""

from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Bits, Words
from mini2d._runtime.vector import lane, load, prefetch, scatter, tally


@bare_kernel
def count_keys(keys: Words, counts: Words) -> None:
    whole = len(keys) & -LANES
    for at in range(0, whole, LANES):
        tally(counts, load(keys, at, LANES))
    for at in range(whole, len(keys)):
        tally(counts, load(keys, at, 1))


@inline
def distribute(
    keys: Words, cursor: Words, tags: Words, words: Bits, to_tags: Words, to_words: Bits, is_far: bool
) -> None:
    """Copy each body to the place that `cursor` has for its key, which `is_far` if it is not in the cache."""
    whole = len(keys) & -4
    for at in range(0, whole, 4):
        places = tally(cursor, load(keys, at, 4))
        scatter(to_tags, places, load(tags, at, 4))
        scatter(to_words, places, load(words, at, 4))
        for index in range(4 * is_far):
            prefetch(to_tags, lane(places, index) + 16)
            prefetch(to_words, lane(places, index) + 16)
    for at in range(whole, len(keys)):
        place = cursor[keys[at]]
        to_tags[place], to_words[place], cursor[keys[at]] = tags[at], words[at], place + 1
