"""The constants that input checks and kernels share."""

import numpy as np

ALL = 2**64 - 1
# Far from any frame number, and not the least int64, which NaN and NaT become. A float64 column holds it
# exactly. It is a numpy integer so that `np.where` widens an int32 column for it, and does not wrap it round.
ANY_ARENA = np.int64(-(2**53))
MAX_COORDINATE = 1e100
MAX_BODIES = 2**28  # a row and its flags share 32 bits
ROUNDING = 2.0**-50  # a few units in the last place
