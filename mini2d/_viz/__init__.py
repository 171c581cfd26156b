"""Pictures. `picture.plot` reads its subject into a `scene`, and draws that on a `canvas`.

`bodies`, `indexes` and `queries` each draw a part.
Only `canvas` imports matplotlib, and it is itself imported on first use, by `picture.canvas_module`.
"""

from mini2d._viz.animation import Animation, animate
from mini2d._viz.picture import plot

__all__ = ["Animation", "animate", "plot"]
