"""`animate`: films a copy of a world as a GIF."""

import base64
import copy
import io
import os
from collections.abc import Callable, Iterator
from typing import Any

from numpy.typing import ArrayLike

from mini2d._inputs.arrays import as_real
from mini2d._migration import public
from mini2d._results.contacts import Contacts
from mini2d._results.html import counted
from mini2d._runtime.files import replacing
from mini2d._viz.picture import canvas_module, plot, view_of
from mini2d._viz.scene import scene_of
from mini2d._world.world import World

MAX_FRAMES = 2000
_FASTEST = 50  # frames a second; viewers slow down a GIF that asks for more


@public()
class Animation:
    """A finished GIF. It plays when it is the last line of a Jupyter cell."""

    def __init__(self, gif: bytes, frames: int) -> None:
        self._gif, self._frames = gif, frames

    def save(self, path: "str | os.PathLike[str]") -> None:
        """Write the GIF to `path`, which ends in .gif. If that fails, an old file stays whole."""
        if not os.fspath(path).lower().endswith(".gif"):
            raise ValueError(f"path is {os.fspath(path)!r}; give a name that ends in .gif")
        with replacing(path) as file:
            file.write(self._gif)

    def __len__(self) -> int:
        return self._frames

    def __repr__(self) -> str:
        return f"Animation({counted(self._frames, 'frame')}, {len(self._gif) / 1000:,.0f} kB)"

    def _repr_html_(self) -> str:
        return f'<img alt="{self!r}" src="data:image/gif;base64,{base64.b64encode(self._gif).decode()}">'


def animate(
    world: World,
    seconds: float = 2.0,
    *,
    dt: float = 1 / 60,
    fps: float = 20,
    update: Callable[[World, Contacts], object] | None = None,
    view: ArrayLike | None = None,
    **switches: Any,
) -> Animation:
    """Step a copy of `world` and film it. It needs matplotlib.

    Parameters
    ----------
    world : World
        It is not changed.
    seconds : float
        How much of the world's time to film.
    dt : float
        The length of a step.
    fps : float
        Frames for each second, from 0.01 to 50.
    update : callable, optional
        The game's own rules: `update(copy, contacts)` is called after each step.
    view : xmin, ymin, xmax, ymax, optional
        By default, the region around the bodies at the start.
    **switches
        Those of `plot`. One given as a function is called with the copy, for each frame's value.

    Returns
    -------
    Animation
        It plays in Jupyter, and `save(path)` writes it as a GIF.

    Examples
    --------
    >>> from mini2d import World
    >>> world = World(gravity=(0, -10))
    >>> floor = world.add_boxes((0, -1), (5, 1), static=True)
    >>> ball = world.add_circles((0, 2), 0.5, restitution=0.8)
    >>> len(animate(world, seconds=0.1, contacts=True))
    2
    """
    drawing = canvas_module()
    if not isinstance(world, World):
        raise TypeError(f"world is a {type(world).__name__}; give a World")
    seconds, dt, fps = as_real(seconds, "seconds", 0), as_real(dt, "dt", 1e-9), as_real(fps, "fps", 0.01)
    if fps > _FASTEST:
        raise ValueError(f"fps is {fps:g}; a GIF shows at most {_FASTEST} frames a second")
    count = max(round(seconds * fps), 1)
    if count > MAX_FRAMES:
        raise ValueError(f"that makes {count:,} frames; lower seconds or fps to make at most {MAX_FRAMES:,}")
    actor = copy.deepcopy(world)

    def current() -> dict[str, Any]:
        return {name: value(actor) if callable(value) else value for name, value in switches.items()}

    first_switches = current()
    region = view_of(scene_of(actor, first_switches.get("arena"), None), view)
    ax = drawing.film_axes(region)

    def later_frames() -> Iterator[Any]:
        for frame in range(1, count):
            for _ in range(round((frame - 1) / fps / dt), round(frame / fps / dt)):
                contacts = actor.step(dt)
                if update is not None:
                    update(actor, contacts)
            drawing.wipe(ax)
            yield drawing.photograph(plot(actor, ax, view=region, **current()))

    gif, first = io.BytesIO(), drawing.photograph(plot(actor, ax, view=region, **first_switches))
    delay = 10 * round(100 / fps)  # a GIF counts in hundredths of a second
    first.save(gif, "GIF", save_all=True, append_images=later_frames(), duration=delay, loop=0)
    return Animation(gif.getvalue(), count)
