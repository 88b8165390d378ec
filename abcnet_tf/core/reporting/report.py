"""The result of an evaluation: metrics.json, the plots, and one self-contained page."""

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from abcnet_tf.core.reporting.statistics import format_measurement
from abcnet_tf.core.system.output_files import PathArg, check_output_path, write_atomically, write_json

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Table:
    """A table of the page. Cells are shown as text. A `narrow` one takes half the width, as most plots do."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""
    narrow: bool = False


@dataclass(frozen=True)
class Plot:
    """A plot of the page, also saved as `<name>.png`. `draw` fills the empty figure that it is given."""

    name: str
    title: str
    draw: Callable[[Figure], None]
    caption: str = ""
    size: tuple[float, float] = (5.5, 4.0)


@dataclass(frozen=True)
class Report:
    """The result of an evaluation: metrics, tables and plots.

    Attributes:
        title: The page's heading.
        metrics: The content of metrics.json: plain numbers, with uncertainties under `<name>_error`.
        headline: The metrics to print and to put at the top of the page, each with its label.
        sections: Tables and plots, in order.
        notes: Sentences that a reader of the figures must see, such as how many events were cut.
        sources: What was evaluated, such as the model and the data.
    """

    title: str
    metrics: dict[str, Any]
    headline: dict[str, str]
    sections: Sequence[Table | Plot] = ()
    notes: Sequence[str] = ()
    sources: dict[str, str] = field(default_factory=dict)

    def summary(self) -> list[tuple[str, str]]:
        """Return the headline figures, as pairs of label and text."""
        return [
            (label, f"{first}  ({', '.join(rest)})" if rest else first)
            for label, (first, *rest) in self._format_headline()
        ]

    def _format_headline(self) -> list[tuple[str, list[str]]]:
        figures = [
            (label, _format_figure(self.metrics[name], self.metrics.get(f"{name}_error")))
            for name, label in self.headline.items()
        ]
        return [("Events", [f"{self.metrics['events']:,}"]), *figures]

    def write(self, folder: PathArg) -> None:
        """Write metrics.json, report.html and the plots into the new directory `folder`, atomically."""
        check_output_path(folder, is_directory=True)
        with write_atomically(folder) as temporary_directory:
            write_json(temporary_directory / "metrics.json", self.metrics)
            images = {
                plot.name: _render_plot(plot, temporary_directory) for plot in self.sections if isinstance(plot, Plot)
            }
            template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
            page = jinja2.Environment(autoescape=True).from_string(template)
            text = page.render(report=self, figures=self._format_headline(), images=images)
            (temporary_directory / "report.html").write_text(text, encoding="utf-8", errors="replace")


def _format_figure(value: Any, error: Any) -> list[str]:
    """Format a value with its error. For a mapping of methods, all values but the first are labelled by name."""
    if not isinstance(value, Mapping):
        return [format_measurement(value, error)]
    (_, first), *others = ((key, format_measurement(value[key], (error or {}).get(key))) for key in value)
    return [first, *(f"{key} {text}" for key, text in others)]


def _render_plot(plot: Plot, directory: Path) -> str:
    """Save the plot, and return it in base 64."""
    # Imported late, because prediction needs no plots.
    import matplotlib as mpl
    from matplotlib.figure import Figure

    from abcnet_tf.core.reporting.style import STYLE

    path = directory / f"{plot.name}.png"
    with mpl.rc_context(STYLE):
        figure = Figure(figsize=plot.size)
        plot.draw(figure)
        figure.savefig(path, dpi=150)
    return base64.b64encode(path.read_bytes()).decode("ascii")
