"""Pictures. `picture.plot` reads its subject into a `scene`, and `drawing` draws each part on a `canvas`.

The last two need matplotlib, and so are imported on first use.
"""

from mini2d._viz.picture import Animation, animate, plot

__all__ = ["Animation", "animate", "plot"]
