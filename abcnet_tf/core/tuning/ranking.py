"""The ranking and the report of a search."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from abcnet_tf.core.reporting.report import Plot, Report, Table
from abcnet_tf.core.training.progress import Direction

#: The name of the trial that trains the unchanged preset.
START_TRIAL = "start"
_PLOT_COLUMN_COUNT = 3


@dataclass(frozen=True)
class TrialResult:
    """The result of one trial.

    Attributes:
        name: The trial's id, or `START_TRIAL`.
        run_directory: The trial's run.
        overrides: The settings that were applied to the preset.
        minutes: The trial's time limit, if any.
        score: The best value of the monitored metric, unless the trial failed.
        failure: The cause of the failure, if any.
    """

    name: str
    run_directory: Path
    overrides: dict[str, Any]
    minutes: float | None
    score: float | None = None
    failure: str | None = None

    def get_settings(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """Return `defaults` with this trial's overrides and time limit."""
        return {**defaults, **self.overrides, **({"minutes": self.minutes} if self.minutes else {})}


def rank_trials(results: Sequence[TrialResult], direction: Direction) -> list[TrialResult]:
    """Return `results` with the best score first, and the failed trials last."""
    sign = 1 if direction == "min" else -1
    return sorted(results, key=lambda result: math.inf if result.score is None else sign * result.score)


def build_search_report(
    ranking: Sequence[TrialResult], monitor: str, defaults: Mapping[str, Any], test_reports: Mapping[str, Report]
) -> Report:
    """Build the report of the ranked trials, with the test metrics of the best trial and of the start.

    Args:
        ranking: The result of `rank_trials`.
        monitor: The name of the metric that the scores are values of.
        defaults: The start's value of each varied setting.
        test_reports: The reports on the test events by trial name, with the best trial's first.

    Returns:
        The report, whose notes include those of the best trial's test report.
    """
    best_report = test_reports[ranking[0].name]
    summaries = [dict(report.summary()) for report in test_reports.values()]
    test_table = Table(
        "On events that the search never saw",
        ["", *(f"Trial {name}" for name in test_reports)],
        [[label, *(summary[label] for summary in summaries)] for label in summaries[0]],
    )
    plot = Plot(
        "settings",
        "Score against each setting",
        partial(_draw_scores, [result for result in ranking if result.score is not None], defaults, monitor),
        size=(9, 2.6 * math.ceil(len(defaults) / _PLOT_COLUMN_COUNT)),
    )
    metrics = {
        **best_report.metrics,
        "start": test_reports[START_TRIAL].metrics if START_TRIAL in test_reports else None,
        "objective": monitor,
        "trials": [
            {"trial": result.name, "score": result.score, "failure": result.failure, "changes": result.overrides}
            for result in ranking
        ],
    }
    failures = [f"Trial {result.name} failed: {result.failure}" for result in ranking if result.failure]
    return Report(
        "Search",
        metrics,
        best_report.headline,
        [_build_trial_table(ranking, monitor, defaults), test_table, *([plot] if defaults else [])],
        [*best_report.notes, *failures],
        {"Winner": str(ranking[0].run_directory)},
    )


def _build_trial_table(ranking: Sequence[TrialResult], monitor: str, defaults: Mapping[str, Any]) -> Table:
    all_settings = [result.get_settings(defaults) for result in ranking]
    length_names = [name for name in ("schedule.epochs", "minutes") if any(name in row for row in all_settings)]
    names = list(dict.fromkeys([*defaults, *length_names]))
    rows = [
        [
            result.name,
            "failed" if result.score is None else f"{result.score:.4f}",
            *(_format_value(settings.get(name, "")) for name in names),
        ]
        for result, settings in zip(ranking, all_settings, strict=True)
    ]
    return Table(
        "Trials, best first",
        ["Trial", monitor, *map(_format_name, names)],
        rows,
        f"Scores are on the validation events. '{START_TRIAL}' is the preset that the search started from.",
    )


def _draw_scores(results: Sequence[TrialResult], defaults: Mapping[str, Any], monitor: str, figure: Figure) -> None:
    row_count = math.ceil(len(defaults) / _PLOT_COLUMN_COUNT)
    grid = figure.subplots(row_count, min(len(defaults), _PLOT_COLUMN_COUNT), sharey=True, squeeze=False)
    for axes, name in zip(grid.flat, defaults, strict=False):
        _draw_setting(axes, name, results, [result.get_settings(defaults)[name] for result in results])
    for axes in grid.flat[len(defaults) :]:
        axes.remove()
    figure.supylabel(monitor, fontsize="medium")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=2)


def _draw_setting(axes: Axes, name: str, results: Sequence[TrialResult], values: list[Any]) -> None:
    if name.endswith("learning_rate"):
        positions = values
        axes.set_xscale("log")
        axes.xaxis.set_minor_formatter("")
        ticks = [min(values), math.sqrt(min(values) * max(values)), max(values)]
        labels = [f"{tick:.2g}" for tick in ticks]
    else:
        ordered = sorted(values, key=lambda value: value if isinstance(value, int | float) else 0)
        labels = list(dict.fromkeys(map(_format_value, ordered)))
        positions = [labels.index(_format_value(value)) for value in values]
        ticks = list(range(len(labels)))
        axes.margins(x=0.2)
    for is_start, label, marker in ((False, "Trials", "o"), (True, "Start", "D")):
        indices = [index for index, result in enumerate(results) if (result.name == START_TRIAL) == is_start]
        scores: list[Any] = [results[index].score for index in indices]
        axes.scatter([positions[index] for index in indices], scores, label=label, marker=marker)
    axes.set_xticks(ticks, labels)
    axes.set_xlabel(_format_name(name))


def _format_name(name: str) -> str:
    return name.removeprefix("schedule.")


def _format_value(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
