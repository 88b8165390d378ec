"""Training a preset, or fine-tuning a model, on a task's data."""

import logging
import math
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import keras
import numpy as np

from abcnet_tf.core.data.dataset import Dataset, compute_fingerprint
from abcnet_tf.core.data.event_hashes import hash_events
from abcnet_tf.core.data.splits import Splits
from abcnet_tf.core.errors import InputError, add_error_context
from abcnet_tf.core.io.data_spec import Weighting
from abcnet_tf.core.io.loading import DataSource
from abcnet_tf.core.ops.backend import has_gpu
from abcnet_tf.core.preset import Preset
from abcnet_tf.core.settings import apply_overrides, resolve_preset
from abcnet_tf.core.system.output_files import PathArg
from abcnet_tf.core.task import Task
from abcnet_tf.core.training.backends import find_devices
from abcnet_tf.core.training.batches import Batches
from abcnet_tf.core.training.loop import run_training_loop
from abcnet_tf.core.training.options import TrainingOptions
from abcnet_tf.core.training.run_directory import RunDirectory
from abcnet_tf.core.workflows.leakage import attach_training_hashes, get_training_hashes
from abcnet_tf.core.workflows.models import Model, get_model_label, load_task_model
from abcnet_tf.core.workflows.warnings import collect_warnings

log = logging.getLogger(__name__)

#: The approximate number of particles in a batch from which a GPU is fully used.
_GPU_BATCH_PARTICLES = 32_768


def train_model(
    task: Task[Any],
    data: DataSource | Splits,
    output_directory: PathArg | None = None,
    options: TrainingOptions | None = None,
    *,
    preset: PathArg | Preset | None = None,
    start: Model | None = None,
) -> keras.Model:
    """Train `preset`, or fine-tune the model `start`, and return the model of the best epoch.

    Args:
        task: The task.
        data: Labelled data. Without a validation split, some events are held out.
        output_directory: The run directory. An interrupted run in it with the same settings and data is resumed.
        options: The length of training, its seed, its devices and its callbacks.
        preset: A `Preset`, its name, or a JSON file of settings. Default: the task's choice for the data.
        start: A trained model, in place of `preset`.

    Returns:
        The float32 model with the weights of its best epoch.
    """
    options = options or TrainingOptions()
    devices = find_devices(options.strategy)
    preset = _select_preset(task, data, preset, start)
    overrides = {"schedule.patience": options.patience, "schedule.batch_size": options.batch_size}
    preset = apply_overrides(preset, {name: value for name, value in overrides.items() if value is not None})
    settings = {
        "task": task.data_spec.name,
        "preset": preset.get_settings(),
        "start": None if start is None else get_model_label(start),
        "epochs": options.epochs,
        "minutes": options.minutes,
        "seed": options.seed,
    }
    run = None if output_directory is None else RunDirectory(output_directory, settings, is_chief=devices.is_chief)
    if isinstance(data, Splits):
        splits = data
    else:
        splits = data.load_splits(max_held_out=preset.schedule.validation_events, seed=options.seed)
    model = _build_model(task, preset, splits, options.seed)
    precision = options.precision if preset.mixed_precision else "float32"
    training_model = devices.get_training_model(model, partial(preset.build, splits.training), precision)
    training = preset.batches(model, splits.training, training=True, seed=options.seed)
    with add_error_context(splits.datasets[-1].name if splits.datasets else "the validation events"):
        validation = preset.batches(model, splits.validation, training=False)
    hashes = hash_events(splits.training)
    if (start_model := getattr(preset, "start", None)) is not None:
        hashes = np.union1d(hashes, get_training_hashes(start_model))
    attach_training_hashes(model, hashes)
    weighting = None if isinstance(data, Splits) or data.weighting is None else repr(data.weighting)
    metadata = {**splits.get_metadata(), "weighting": weighting}
    with (
        nullcontext()
        if run is None
        else run.lock_for_training(model, _compute_run_fingerprint(task, model, splits), metadata, hashes)
    ):
        if isinstance(data, DataSource):
            data.log_splits("train", "val")
        log.info("Training on %d events, with %d for validation", len(splits.training), len(splits.validation))
        _suggest_batch_size(training)
        run_training_loop(
            training_model,
            training,
            validation,
            preset.schedule,
            epochs=options.epochs,
            minutes=options.minutes,
            run=run,
            checkpoint_seconds=options.checkpoint_seconds,
            devices=devices,
            callbacks=options.callbacks,
            verbose=options.verbose,
        )
        model.set_weights(training_model.get_weights())
        preset.calibrate(model, splits.validation)
        if run is not None:
            run.save_model()
    return model


def prepare_splits(task: Task[Any], splits: Splits, weighting: Weighting | None = None) -> Splits:
    """Select and weight the events of a user's own `Splits` as those of files, and have `train_model` check them."""
    datasets = []
    prepared = []
    for name, events in (("the training events", splits.training), ("the validation events", splits.validation)):
        with add_error_context(name):
            if task.data_spec.target not in events:
                raise InputError(task.data_spec.describe_missing_target(events))
            selected = task.data_spec.prepare_labelled_events(events, weighting)
        datasets.append(Dataset(events, [(name, len(events))]))
        prepared.append(replace(selected, settings=events.settings))  # The settings are part of a run's fingerprint.
    training, validation = prepared
    return Splits(training, validation, datasets=datasets)


def choose_preset_name(task: Task[Any], data: DataSource | Splits) -> str:
    """Return the name of the task's default preset for `data`."""
    return task.choose_preset(data.training if isinstance(data, Splits) else next(data.iterate_blocks("train")).events)


def _compute_run_fingerprint(task: Task[Any], model: keras.Model, splits: Splits) -> str:
    """A checkpoint must not be resumed with its classes in another order, so the converted labels count."""
    return compute_fingerprint(*(task.convert_labels(model, events) for events in (splits.training, splits.validation)))


def _select_preset(
    task: Task[Any], data: DataSource | Splits, preset: PathArg | Preset | None, start: Model | None
) -> Preset:
    if start is not None:
        if preset is not None:
            raise InputError("a fine-tuned model keeps its network, so give a preset or a model to start from")
        return task.make_fine_tuning_preset(load_task_model(task, start))
    if isinstance(preset, Preset):
        return preset
    return resolve_preset(preset or choose_preset_name(task, data), task.presets, task.data_spec.name).preset


def _suggest_batch_size(batches: Batches) -> None:
    """The batch size changes the result, so it is never chosen by the device."""
    size = 2 ** round(math.log2(_GPU_BATCH_PARTICLES / max(batches.events.counts.mean(), 1)))
    if has_gpu() and not batches.events.pairs and 2 * batches.batch_size < size <= len(batches.events) // 100:
        log.info("Batches of %d events leave a GPU partly idle; try --batch-size %d", batches.batch_size, size)


def _build_model(task: Task[Any], preset: Preset, splits: Splits, seed: int) -> keras.Model:
    """Build a new model, and check that it takes all events of `splits`."""
    keras.utils.set_random_seed(seed)
    try:
        with add_error_context(splits.datasets[0].name if splits.datasets else "the training events"):
            model = preset.build(splits.training)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"these settings give no model: {error}") from error
    for dataset in splits.datasets:
        dataset.check_events(partial(task.check_inputs, model))
    for warning in collect_warnings(task, model, splits.training):
        log.warning("Training: %s", warning)
    return model
