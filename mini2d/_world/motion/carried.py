"""What motion carries from call to call, and its check when it comes from a file.

    loaded   (m, 2) int64     sorted pairs of ids that pressed on each other in the last step
    loads    (m, 2) float64   how hard: along the normal, and across it
    dt       () float64       the length of that step
    spare    () float64       the time that `advance` has not yet stepped
    riders   (r, 2) int64     rising ids of characters that stand on a floor, and the id of that floor
    stances  (r, 4) float64   where the two were

Arrays are replaced and never written to.
"""

import numpy as np

from mini2d._world.options import Array

_NOTHING: dict[str, Array] = {
    "loaded": np.empty((0, 2), np.int64),
    "loads": np.empty((0, 2)),
    "dt": np.zeros(()),
    "spare": np.zeros(()),
    "riders": np.empty((0, 2), np.int64),
    "stances": np.empty((0, 4)),
}


def recall(carried: dict[str, Array], name: str) -> Array:
    return carried.get(name, _NOTHING[name])


def check_carried(carried: dict[str, Array]) -> None:
    for name, model in _NOTHING.items():
        array = recall(carried, name)
        if array.dtype != model.dtype or array.ndim != model.ndim or array.shape[1:] != model.shape[1:]:
            raise ValueError(f"motion/{name} is {array.dtype} in shape {array.shape}; it is damaged")
        unsigned = array[:, 0] if name == "loads" else array[:0] if name == "stances" else array
        if not np.isfinite(array).all() or (unsigned < 0).any():
            raise ValueError(f"motion/{name} holds a number that is negative or not finite")
    for pairs, values in (("loaded", "loads"), ("riders", "stances")):
        a, b = recall(carried, pairs).T
        if len(a) != len(recall(carried, values)):
            raise ValueError(f"motion/{pairs} and motion/{values} differ in length")
        if not ((a[1:] > a[:-1]) | ((a[1:] == a[:-1]) & (b[1:] > b[:-1]))).all():
            raise ValueError(f"motion/{pairs} must hold sorted pairs of ids, each once")
