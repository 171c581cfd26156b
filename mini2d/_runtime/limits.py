"""The constants that input checks and kernels share."""

ALL = 2**64 - 1
ANY_ARENA = -1
MAX_COORDINATE = 1e100
MAX_BODIES = 2**28  # a row and its flags share 32 bits
ROUNDING = 2.0**-50  # a few units in the last place
