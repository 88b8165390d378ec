"""The style of all plots and drawings, and the escaping of users' names in them."""

import math
from collections.abc import Iterable, Iterator
from itertools import cycle
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.rcsetup import cycler

#: Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
#: Matplotlib settings. Users' text is never read as mathematics.
STYLE: Any = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.formatter.use_mathtext": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "font.size": 11,
    "legend.fontsize": 10,
    "legend.frameon": False,
    "text.parse_math": False,
    "text.usetex": False,
}
#: The maximum number of classes in a plot.
_MAX_CLASSES = 10
#: The number of legend characters that fit across a plot.
_LEGEND_WIDTH = 70
#: The maximum number of entries in a legend inside the axes.
_MAX_INSIDE_ENTRIES = 4


class CurveStyle(NamedTuple):
    """The line style and marker that distinguish a curve without its colour."""

    line: Any
    marker: str


def cycle_curve_styles() -> Iterator[CurveStyle]:
    """Yield a style for each curve. Combined with the colours, the first 42 are distinct."""
    lines = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)))
    return map(CurveStyle, cycle(lines), cycle("os^DvPX*<>"))


def select_plotted_classes(labels: Iterable[int], counts: Any) -> list[int]:
    """Return the labels that fit into a plot, in ascending order: those with the highest `counts[label]`."""
    return sorted(sorted(labels, key=lambda label: -counts[label])[:_MAX_CLASSES])


def describe_omitted_classes(classes: int) -> list[str]:
    """Return a note if the plots omit some of this many classes."""
    return [f"The plots show the {_MAX_CLASSES} most common of {classes} classes."] * (classes > _MAX_CLASSES)


def format_plot_label(name: str, max_length: int = 32) -> str:
    """Return a user's name with printable characters only, shortened in the middle to `max_length`."""
    text = "".join(character if character.isprintable() else "?" for character in name)
    if len(text) > max_length:
        text = f"{text[: max_length // 3]}…{text[max_length // 3 + 1 - max_length :]}"
    return f" {text}" if text.startswith("_") else text  # Matplotlib would leave it out of a legend.


def add_legend(axes: Axes, location: Any = None) -> None:
    """Put a short legend at `location` in the axes. Put a long one, or one without a `location`, below them."""
    _, labels = axes.get_legend_handles_labels()
    figure = axes.get_figure(root=True)
    longest = max(map(len, labels), default=0)
    if labels and figure is not None and (location is None or len(labels) > _MAX_INSIDE_ENTRIES or longest > 36):
        columns = max(1, _LEGEND_WIDTH // (longest + 9))
        figure.set_figheight(figure.get_figheight() + 0.21 * math.ceil(len(labels) / columns))
        figure.legend(loc="outside lower center", ncols=columns, columnspacing=1, handlelength=2.8)
    elif labels:
        axes.legend(loc=location)
