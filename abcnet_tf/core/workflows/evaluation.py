"""Evaluating and comparing models on labelled data."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import keras

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError, add_error_context
from abcnet_tf.core.io.loading import DataSource
from abcnet_tf.core.reporting.report import Report
from abcnet_tf.core.system.output_files import PathArg, check_output_path
from abcnet_tf.core.task import Task
from abcnet_tf.core.training.batches import get_input_names
from abcnet_tf.core.workflows.leakage import find_training_events
from abcnet_tf.core.workflows.models import Model, get_model_label, load_inference_model
from abcnet_tf.core.workflows.warnings import collect_warnings

#: Builds a report from models by their labels, the events, and the notes to show first.
type _ReportBuilder = Callable[[dict[str, keras.Model], Events, list[str]], Report]


def evaluate_model(
    task: Task[Any],
    model: Model,
    source: DataSource,
    output_directory: PathArg | None = None,
    *,
    include_training_events: bool = False,
) -> Report:
    """Evaluate a model on the test split of `source`, and write the report if `output_directory` is given.

    Events that the model was trained on are left out, unless `include_training_events` is true.
    """

    def build_report(models: dict[str, keras.Model], events: Events, notes: list[str]) -> Report:
        (loaded,) = models.values()
        return task.build_report(loaded, events, [*notes, *collect_warnings(task, loaded, events)])

    return _run_evaluation(task, build_report, [model], source, output_directory, include_training_events)


def compare_models(
    task: Task[Any],
    models: Sequence[Model],
    source: DataSource,
    output_directory: PathArg | None = None,
    *,
    include_training_events: bool = False,
) -> Report:
    """The same as `evaluate_model`, for several models on the events that none of them was trained on."""

    def build_report(loaded: dict[str, keras.Model], events: Events, notes: list[str]) -> Report:
        warnings = [f"{name}: {text}" for name, one in loaded.items() for text in collect_warnings(task, one, events)]
        return task.build_comparison_report(loaded, events, [*notes, *warnings])

    return _run_evaluation(task, build_report, models, source, output_directory, include_training_events)


def _run_evaluation(
    task: Task[Any],
    build_report: _ReportBuilder,
    models: Sequence[Model],
    source: DataSource,
    output_directory: PathArg | None,
    include_training_events: bool,
) -> Report:
    if output_directory is not None:
        check_output_path(output_directory, is_directory=True)
    labels = [get_model_label(model) for model in models]
    if len(set(labels)) < len(labels):
        labels = [f"{label} ({number})" for number, label in enumerate(labels, start=1)]
    loaded = {label: load_inference_model(task, model) for label, model in zip(labels, models, strict=True)}
    source = replace(source, model_inputs={name for model in loaded.values() for name in get_input_names(model)})
    dataset = source.load_labelled_dataset(source.open_split("test"), getattr(loaded[labels[0]], "classes", ()))
    for model in loaded.values():
        dataset.check_events(partial(task.check_inputs, model))
    events = source.prepare_events(dataset)
    is_training = find_training_events(loaded.values(), events, dataset, source)
    counts = f"{is_training.sum():,} of the {len(events):,} events were used in training"
    with add_error_context(dataset.name):
        if not is_training.any():
            notes = []
        elif include_training_events:
            notes = [f"{counts} and are included, so these figures are too optimistic."]
        elif is_training.all():
            raise InputError(f"{counts}; evaluate on other events, or give --include-training-events")
        else:
            events = events[~is_training]
            notes = [f"{counts} and are left out. The others include any validation events, which chose the epoch."]
        report = build_report(loaded, events, notes)
    source.log_splits("test")
    sources = {"Model": ", ".join(loaded), "Data": dataset.name}
    if source.weighting is not None:
        sources["Weights"] = repr(source.weighting)
    report = replace(report, sources=sources)
    if output_directory is not None:
        report.write(output_directory)
    return report
