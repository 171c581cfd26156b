"""Groups of linked rows, as a disjoint-set forest in which each group's root is its first member."""

import numpy as np
from numba import int64, uint64

from mini2d._runtime.kernels import inline, kernel
from mini2d._runtime.lanes import item
from mini2d._runtime.types import Ints, Rows


@inline
def root_of(parents: Rows, row: int) -> int:
    """The first member of a row's group. It halves the path on the way."""
    row = int64(item(parents, item(parents, row)))  # most rows are this near to their root
    while item(parents, row) != row:
        above = item(parents, item(parents, row))
        parents[uint64(row)] = above
        row = int64(above)
    return row


@inline
def link(parents: Rows, row: int, other: int) -> None:
    one, two = root_of(parents, row), root_of(parents, other)
    root = min(one, two)
    parents[uint64(max(one, two))] = parents[uint64(row)] = parents[uint64(other)] = root


@kernel
def number_groups(parents: Rows) -> Ints:
    """Each row's group, numbered in the order of their first members."""
    labels, groups = np.empty(len(parents), np.int64), 0
    for row in range(len(parents)):
        labels[row] = groups
        labels[row] = item(labels, parents[row])
        groups += parents[row] == row
    return labels
