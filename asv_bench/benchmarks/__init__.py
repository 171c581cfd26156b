"""A module for each topic, with its scenes, its asv classes and its races.

asv tracks each `time_`, `peakmem_` and `track_` method over the commits. `race.py` runs each `race_`
function, which yields `harness.Row`s. Peers are imported inside functions, so that a missing one stops
nothing else.
"""

import mini2d
from benchmarks.harness import IS_SMOKE_TEST

if IS_SMOKE_TEST:
    # With `--launch-method forkserver`, every case starts from this process, so kernels load only once.
    mini2d.warmup()
