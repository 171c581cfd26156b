"""Gathers hits from kernels into compressed rows of exactly the right size.

A kernel answers the queries from `start` to `stop`, in order::

    total = 0
    for query in range(start, stop):
        before = total
        for body in ...:
            total = note_hit(found, total, body, is_hit)  # from mini2d._results.kernels
        counts[query] = total - before
        if total > limit:
            break
    return total

and Python calls `offsets, indices = collect_hits(fill, spans(q, 2048), max_pairs)`. As with pairs, a piece
whose hits overflow its buffer runs again, so `max_pairs` is enforced before the memory is taken.
`sorted_hits` then serves `sort=True`.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from mini2d._arrays import Floats, Ints
from mini2d._errors import too_many_pairs
from mini2d._results.hits import Hits
from mini2d._runtime.threads import run_pieces

# fill(start, stop, counts, found, limit) -> total
Fill = Callable[[int, int, Ints, Ints, int], int]

_ROOM_PER_QUERY = 16
_SPARE_ROOM = 1 << 12


def collect_hits(fill: Fill, pieces: Sequence[tuple[int, int]], max_pairs: int) -> tuple[Ints, Ints]:
    """Offsets and indices for all queries. `pieces` are (start, stop) spans that cover them in order."""
    offsets = np.zeros(pieces[-1][1] + 1, np.int64)
    counts = offsets[1:]
    allowance = [max_pairs]

    def try_piece(piece: tuple[int, int]) -> tuple[int, Ints | None]:
        start, stop = piece
        found = np.empty(_ROOM_PER_QUERY * (stop - start) + _SPARE_ROOM, np.int64)
        total = fill(start, stop, counts, found, allowance[0])
        allowance[0] -= total  # a lost update only delays the error
        if allowance[0] < 0:
            raise too_many_pairs(max_pairs)
        return total, found[:total].copy() if total < len(found) else None

    totals, parts = zip(*run_pieces(try_piece, pieces), strict=True)
    starts = [0, *itertools.accumulate(totals)]
    if starts[-1] > max_pairs:
        raise too_many_pairs(max_pairs)
    if len(parts) == 1 and parts[0] is not None:
        indices = parts[0]
    else:
        indices = np.empty(starts[-1], np.int64)

        def place_piece(piece: int) -> None:
            found, total = parts[piece], totals[piece]
            if found is None:
                found = np.empty(total + 1, np.int64)  # rejected bodies are written too, past the last hit
                if fill(*pieces[piece], counts, found, total) != total:
                    raise RuntimeError("the input changed during the call; give each thread its own copy")
            indices[starts[piece] : starts[piece + 1]] = found[:total]

        run_pieces(place_piece, range(len(pieces)))
    np.cumsum(counts, out=counts)
    return offsets, indices


def _taken(array: Floats | None, places: Ints) -> Floats | None:
    return None if array is None else array.take(places, axis=0)


def _rearranged(hits: Hits, places: Ints) -> Hits:
    vectors = hits._vectors if callable(hits._vectors) else _taken(hits._vectors, places)
    distances = _taken(hits._distances, places)
    return Hits(hits.offsets, hits.indices[places], hits._size, distances, vectors, by_row=hits._by_row)


def sorted_hits(hits: Hits) -> Hits:
    """`hits` with each query's bodies in rising order."""
    if len(hits) * hits._size >= 2**63:
        return _rearranged(hits, np.lexsort((hits.indices, hits._queries())))
    bases = hits._queries()
    bases *= hits._size
    keys = bases + hits.indices
    if hits._distances is not None or isinstance(hits._vectors, np.ndarray):
        return _rearranged(hits, keys.argsort())
    keys.sort()
    keys -= bases
    return Hits(hits.offsets, keys, hits._size, None, hits._vectors, by_row=hits._by_row)
