"""What queries return, and the helpers that make it.

- `hits`: `Hits`. `collect`: gathering them from kernels, and sorting them.
- `nearest`: `Nearest`.
- `rays`: `RayHits`, and the checks on rays.

Kernels import `mini2d._results.kernels` only.
"""

from mini2d._results.hits import Hits
from mini2d._results.nearest import Nearest
from mini2d._results.rays import RayHits

__all__ = ["Hits", "Nearest", "RayHits"]
