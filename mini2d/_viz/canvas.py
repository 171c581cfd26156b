"""`Canvas`: all that is asked of matplotlib. Each call adds one collection, however many bodies it draws."""

from typing import Any

import numpy as np
from matplotlib import colors, ticker, transforms
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.collections import EllipseCollection, LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from PIL import Image

from mini2d._runtime.types import Flags, Floats
from mini2d._viz.scene import Style

UNDER, BODIES, STRUCTURE, MARKS = 1, 2, 3, 4  # what is drawn over what

FRAME, TEXT = "#8b919c", "#374151"
HEAT = ["#fffdf2", "#fff7d9", "#feebb4", "#fdc97c", "#f4793f", "#b3182b"]
DEPTH = ["#3b0f70", "#8c2981", "#de4968", "#f9924f"]

_LONGEST_LEGEND = 12
_WIDTH, _HEIGHT = 8.0, 5.6  # inches that the axes may take
_MARGINS = 1.4, 1.1
_TEXT_ROW = 0.17


def _figure_size(view: Floats, scale: float) -> Any:
    sides = view[2:] - view[:2]
    return np.maximum(sides * scale * min(_WIDTH / sides[0], _HEIGHT / sides[1]) + _MARGINS, (5, 2))


def new_axes(view: Floats) -> Axes:
    """Axes in a new pyplot figure that has the proportions of `view`."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=_figure_size(view, 1), layout="compressed").add_subplot()


def film_axes(view: Floats) -> Axes:
    """Smaller axes that need no display, with room for the title and the legend of later frames to grow."""
    width, height = _figure_size(view, 0.75) + np.array([0, 2 * _TEXT_ROW])
    spare = _TEXT_ROW / height
    layout = ConstrainedLayoutEngine(rect=(0, spare, 1, 1 - 2 * spare))
    return FigureCanvasAgg(Figure(figsize=(width, height), dpi=100, layout=layout)).figure.add_subplot()


def page() -> Axes:
    """Large axes that need no display, to be cropped when they are saved."""
    return Figure(figsize=(12, 9), dpi=130).add_subplot()


def as_colors(color: Any, count: int) -> Floats:
    """`(count, 4)` colours, from one for all or one each."""
    try:
        rgba = colors.to_rgba_array(color)
    except (TypeError, ValueError) as error:
        raise ValueError(f"color must be a matplotlib colour, or one for each body ({error})") from None
    if len(rgba) not in (1, count):
        raise ValueError(f"color has {len(rgba):,} entries; give one for all, or one for each of {count:,}")
    return np.broadcast_to(rgba, (count, 4))


def _paint(look: Style, width: float) -> dict[str, Any]:
    edges = colors.to_rgba_array(look.color)
    faces = edges * (1, 1, 1, look.fill) if look.fill else "none"
    # Dashes are slow, and too fine to see on a thin line.
    dashes = look.dashes if width > 0.5 else "solid"
    return {"edgecolors": edges, "facecolors": faces, "linewidths": width, "linestyles": dashes}


class Canvas:
    """Axes that show `view`, and the notes and legend entries that drawing has gathered."""

    def __init__(self, ax: Axes, view: Floats, y_down: bool) -> None:
        self.ax, self.view = ax, view
        self._notes: list[str] = []
        self._keys: list[Any] = []
        self._has_scale = False
        ax.set_xlim(view[0], view[2])
        ax.set_ylim(*((view[3], view[1]) if y_down else (view[1], view[3])))
        ax.set_aspect("equal")
        ax.tick_params(labelsize=8, color=FRAME, labelcolor=TEXT, length=2)
        ax.spines[:].set_color(FRAME)
        for axis in (ax.xaxis, ax.yaxis):
            axis.get_offset_text().set_fontsize(8)
        room = np.array(ax.get_position(original=True).size) * ax.figure.bbox.size * 72 / ax.figure.dpi
        self.point = float(((view[2:] - view[:2]) / room).max())  # world units in 1/72 inch, roughly
        self._points_wide = (view[2] - view[0]) / self.point

    def sees(self, boxes: Floats) -> Flags:
        meets = (boxes[:, :2] <= self.view[2:]) & (boxes[:, 2:] >= self.view[:2])
        return meets[:, 0] & meets[:, 1]

    def _add(self, collection: Any, level: float) -> None:
        collection.set_zorder(level)
        self.ax.add_collection(collection, autolim=False)

    def polygons(self, corners: Floats, look: Style, width: float, level: float = BODIES) -> None:
        self._add(PolyCollection(corners, joinstyle="round", **_paint(look, width)), level)  # type: ignore[arg-type]

    def circles(self, centers: Floats, radii: Floats, look: Style, width: float) -> None:
        place: dict[str, Any] = {"units": "xy", "offsets": centers, "offset_transform": self.ax.transData}
        self._add(EllipseCollection(2 * radii, 2 * radii, 0, **place, **_paint(look, width)), BODIES)

    def lines(self, ends: Floats, color: Any, width: Any, level: float = MARKS, alpha: Any = None) -> None:
        """`(m, 2, 2)` segments."""
        lines = LineCollection(ends, colors=color, linewidths=width, alpha=alpha, capstyle="round")  # type: ignore[arg-type]
        self._add(lines, level)

    def dots(self, points: Floats, color: Any, size: float, level: float = MARKS) -> None:
        if np.ndim(color) == 2 and (color == color[:1]).all():
            color = color[:1]  # matplotlib stamps dots of one colour many times faster
        self.ax.scatter(points[:, 0], points[:, 1], s=size**2, color=color, linewidths=0, zorder=level)

    def arrows(self, starts: Floats, steps: Floats, color: str, width: float) -> None:
        shape: dict[str, Any] = {"units": "inches", "width": width / 72, "headwidth": 4, "minlength": 0}
        scale: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1}
        self.ax.quiver(*starts.T, *steps.T, color=color, zorder=MARKS, **shape, **scale)

    def heat(self, xs: Floats, ys: Floats, counts: Any, top: int, label: str, level: float) -> None:
        """Colour the cells between edges by their counts, on a scale up to `top`. Empty ones stay clear."""
        ramp = colors.LinearSegmentedColormap.from_list("heat", HEAT)
        norm = colors.PowerNorm(0.5, 0, top)
        masked = np.ma.masked_equal(counts, 0)
        alpha = 0.75 if level > BODIES else None
        self.ax.pcolormesh(xs, ys, masked, cmap=ramp, norm=norm, alpha=alpha, zorder=level, rasterized=True)
        self._scale(ScalarMappable(norm, ramp), label)

    def depth_colors(self, depths: Any) -> Floats:
        """A colour for each depth in a tree, which also gets its scale drawn."""
        ramp = colors.LinearSegmentedColormap.from_list("depth", DEPTH)
        scale = ScalarMappable(colors.Normalize(0, max(depths.max(initial=0), 1)), ramp)
        self._scale(scale, "depth")
        return np.asarray(scale.to_rgba(depths)).reshape(-1, 4)

    def _scale(self, scale: ScalarMappable, label: str) -> None:
        """A colour bar beside the axes. There is room for one."""
        if self._has_scale:
            return
        self._has_scale = True
        strip = self.ax.inset_axes((1 + 6 / self._points_wide, 0, 7 / self._points_wide, 1))
        ticks = ticker.MaxNLocator(5, integer=True, steps=(1, 2, 5, 10))
        bar = self.ax.figure.colorbar(scale, cax=strip, ticks=ticks, format="{x:,.0f}")
        bar.set_label(label, size=8, color=TEXT)
        bar.minorticks_off()
        strip.spines[:].set_visible(False)
        strip.tick_params(labelsize=8, length=0, labelcolor=TEXT)

    def note(self, *notes: str) -> None:
        """Add figures to the title."""
        self._notes += notes

    def key(self, label: str, look: Style) -> None:
        face = colors.to_rgba(look.color, look.fill)
        self._keys.append(Patch(facecolor=face, edgecolor=look.color, linestyle=look.dashes, label=label))

    def line_key(self, label: str, color: str, marker: str = "") -> None:
        self._keys.append(Line2D([], [], color=color, marker=marker, markersize=3, label=label))

    def finish(self, name: str, legend: bool) -> None:
        """Write the notes above the axes, and the legend below."""
        rows, longest = [f"{name}:"] if name else [""], max(self._points_wide / 4.6, 36)
        for place, note in enumerate(self._notes):
            note += "," * (place < len(self._notes) - 1)
            if place and len(rows[-1]) + len(note) > longest:
                rows.append("")
            rows[-1] = f"{rows[-1]} {note}".lstrip()
        self.ax.set_title("\n".join(rows), fontsize=9, color=TEXT, parse_math=False)
        if legend and self._keys:
            keys = self._keys[-_LONGEST_LEGEND:]
            labels = [key.get_label()[:30] for key in keys]
            below = transforms.offset_copy(self.ax.transAxes, self.ax.figure, y=-14, units="points")  # type: ignore[arg-type]
            box = self.ax.legend(
                keys,
                labels,
                loc="upper center",
                bbox_to_anchor=(0.5, 0),
                bbox_transform=below,
                ncols=max(int(self._points_wide / (30 + 4.5 * np.mean([len(text) for text in labels]))), 2),
                fontsize=8,
                labelcolor=TEXT,
                frameon=False,
                handlelength=1.4,
                columnspacing=1.2,
            )
            for text in box.get_texts():
                text.set_parse_math(False)


def wipe(ax: Axes) -> None:
    """Remove what a `Canvas` drew. `ax.clear()` would also make the ticks anew, which is slow."""
    for artist in [*ax.collections, *ax.child_axes, *filter(None, [ax.get_legend()])]:
        artist.remove()


def photograph(ax: Axes) -> Image.Image:
    """The figure of `ax` in 256 colours. Its layout then stays as it is, so that frames do not jitter."""
    figure: Any = ax.figure
    figure.canvas.draw()
    figure.set_layout_engine("none")
    pixels = np.asarray(figure.canvas.buffer_rgba())
    return Image.fromarray(pixels).convert("RGB").quantize(method=Image.Quantize.FASTOCTREE)
