"""The direction of the metric that selects the best epoch."""

from collections.abc import Iterable, Iterator

import keras

from abcnet_tf.core.errors import InputError, format_suggestion
from abcnet_tf.core.system.output_files import PathArg
from abcnet_tf.core.training.keras_internals import get_metric_direction
from abcnet_tf.core.training.progress import Direction
from abcnet_tf.core.training.schedule import Schedule

#: A metric that declares no direction is minimized if its name has one of these words.
_MINIMIZED_WORDS = {"loss", "error"}


def find_monitor_direction(model: keras.Model, schedule: Schedule) -> Direction:
    """Return whether `schedule.monitor` is minimized or maximized. The model's metrics must be built.

    Raises:
        InputError: If the model has no such metric, if neither the metric nor `schedule.mode` gives a direction, or
            if the two contradict each other.
    """
    name = schedule.monitor.removeprefix("val_")
    if name not in (names := list(model.get_metrics_result())):
        choices = [f"val_{choice}" for choice in names]
        suggestion = format_suggestion(schedule.monitor, choices)
        raise InputError(
            f"there is no metric '{schedule.monitor}' to monitor; choose from {', '.join(choices)}{suggestion}"
        )
    metrics = list(_flatten_metrics(model.metrics))
    # Keras prefixes a name with the model's output, or with "weighted", to make it unique.
    matches = [metric for metric in metrics if metric.name == name]
    matches = matches or [metric for metric in metrics if name.endswith(f"_{metric.name}")]
    directions = set(map(get_metric_direction, matches))
    declared = directions.pop() if len(directions) == 1 else None
    if declared and schedule.mode not in (None, declared):
        raise InputError(f"`schedule.mode` is '{schedule.mode}', but '{schedule.monitor}' is best at its {declared}")
    if direction := declared or schedule.mode:
        return direction
    if _MINIMIZED_WORDS.intersection(name.split("_")):
        return "min"
    raise InputError(f"cannot determine whether '{schedule.monitor}' is best at its min or max; set `schedule.mode`")


def check_legacy_direction(monitor: str, direction: Direction, directory: PathArg) -> None:
    """Reject a run or search that stores no direction, if releases before 0.4.0 chose the opposite of `direction`."""
    if direction != ("min" if "loss" in monitor else "max"):
        raise InputError(
            f"cannot resume, because an earlier release kept the worst value of '{monitor}' in place of its "
            f"{direction}. Use another output directory.",
            file=directory,
        )


def _flatten_metrics(metrics: Iterable[keras.metrics.Metric]) -> Iterator[keras.metrics.Metric]:
    """Keras groups the metrics that were passed to `compile` in a container metric."""
    for metric in metrics:
        yield from _flatten_metrics(metric.metrics) if hasattr(metric, "metrics") else [metric]
