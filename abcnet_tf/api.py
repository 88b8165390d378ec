"""The public functions. `load` and `inspect` need no Keras, so the others import it when they are called.

A function that takes a model follows the model's task. The others follow the labels: one per jet, or one per particle.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.data.splits import Splits
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.discovery import Data
from abcnet_tf.core.io.inspection import inspect_file
from abcnet_tf.core.io.loading import DataSource, make_reusable
from abcnet_tf.core.io.model_files import find_model, read_registered_name
from abcnet_tf.core.io.prediction_files import Predicted
from abcnet_tf.core.io.split_names import Split
from abcnet_tf.core.reporting.file_summary import Summary
from abcnet_tf.core.system.output_files import PathArg
from abcnet_tf.core.training.options import Precision, TrainingOptions
from abcnet_tf.core.tuning import Method
from abcnet_tf.core.types import Columns
from abcnet_tf.data.weights import Weighting
from abcnet_tf.readers.reading import Reading
from abcnet_tf.readers.specs import PARTICLE_DATA, detect_data_spec
from abcnet_tf.tasks import SHIPPED_DIRECTORY

if TYPE_CHECKING:
    import keras

    from abcnet_tf.core import preset as presets
    from abcnet_tf.core.reporting import report as reports
    from abcnet_tf.core.task import Task


# Aliases are evaluated lazily, so `inspect.signature` works without importing Keras.
type KerasModel = keras.Model
type Model = keras.Model | PathArg
type Callback = keras.callbacks.Callback
type Preset = presets.Preset
type Report = reports.Report


def load(
    data: Data | Events, split: Split = "test", *, reading: Reading | None = None, on_disk: bool = False
) -> Events:
    """Read and validate events.

    Args:
        data: Files, directories or events.
        split: "train", "val" or "test": what to read of a directory with splits.
        reading: How the files are read.
        on_disk: Keep the particle columns in temporary files, for data that is larger than memory.

    Returns:
        The events, with their columns in the types that models take.
    """
    data = make_reusable(data)
    return DataSource(detect_data_spec(data, split, reading), data, reading).load_events(split, on_disk=on_disk)


def inspect(file: PathArg, reading: Reading | None = None) -> Summary:
    """Summarize a data file in one pass, with the validation that training applies.

    Args:
        file: The file.
        reading: How the files are read.

    Returns:
        Its format, sizes, ranges and suspect properties. `str` gives the text that the command prints.
    """
    return inspect_file(detect_data_spec(file, None, reading), Path(file), reading)


def load_model(model: Model) -> KerasModel:
    """Load a model.

    Args:
        model: A Keras model, a run directory, a `.keras` file or the name of a shipped model.

    Returns:
        The Keras model, ready for `fit`. A shipped model or a run's model has a new Adam optimizer at a rate of 1e-4.
    """
    from abcnet_tf.core.workflows.models import load_compiled_model

    return load_compiled_model(_detect_model_task(model), model)


def train(
    data: Data | Events | Splits,
    out: PathArg | None = None,
    *,
    preset: PathArg | Preset | None = None,
    start: Model | None = None,
    weighting: Weighting | None = None,
    reading: Reading | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    patience: int | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    precision: Precision = "auto",
    strategy: Any = None,
    callbacks: Sequence[Callback] = (),
    verbose: bool = True,
) -> KerasModel:
    """Train a preset, or fine-tune a model.

    Args:
        data: Labelled files, directories or events. Without a validation split, some events are held out.
        out: The run directory. An interrupted run in it with the same settings and data is resumed.
        preset: A preset, its name, or a JSON file of settings as `tune` writes it. Default: the best for the data.
        start: A trained model to fine-tune, in place of a preset.
        weighting: Reweights the jets by class or by spectrum.
        reading: How the files are read.
        epochs: The length of training. Default: the preset's.
        minutes: The length of training, in place of `epochs`.
        patience: Stop after this many epochs without improvement.
        batch_size: The number of events per step. Default: the preset's, on every device.
        seed: The seed of all random numbers.
        precision: "auto" is "mixed" on GPUs that compute in bfloat16, and otherwise "float32".
        strategy: A `tf.distribute` strategy. Default: the machines in `TF_CONFIG`, or all local GPUs.
        callbacks: Keras callbacks, which get the batch and epoch hooks as in `model.fit`.
        verbose: Whether to show progress.

    Returns:
        The model with the weights of its best epoch.
    """
    from abcnet_tf.core.workflows.training import prepare_splits, train_model

    options = TrainingOptions(
        epochs=epochs,
        minutes=minutes,
        patience=patience,
        batch_size=batch_size,
        seed=seed,
        precision=precision,
        strategy=strategy,
        callbacks=callbacks,
        verbose=verbose,
    )
    data = make_reusable(data)
    task = _detect_training_task(data, reading) if start is None else _detect_model_task(start)
    source = (
        prepare_splits(task, data, weighting)
        if isinstance(data, Splits)
        else DataSource(task.data_spec, data, reading, weighting)
    )
    return train_model(task, source, out, options, preset=preset, start=start)


def tune(
    data: Data | Events,
    out: PathArg,
    *,
    preset: PathArg | None = None,
    space: Mapping[str, Sequence[Any]] | None = None,
    method: Method = "bayesian",
    trials: int | None = None,
    weighting: Weighting | None = None,
    reading: Reading | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
) -> Report | None:
    """Search for better settings with KerasTuner, and evaluate the best trial on events that the search never saw.

    Args:
        data: Labelled files, directories or events. Without validation and test splits, some events are held out.
        out: The search directory. An interrupted search in it with the same settings and data is resumed.
        preset: The preset to vary: its name, or a JSON file of settings. Default: the best for the data.
        space: The values to try for each setting. Default: the preset's `space()`, and the learning rate.
        method: "bayesian", "hyperband" or "random".
        trials: The number of trials. Default: 20, or as many as Hyperband asks for.
        weighting: Reweights the jets by class or by spectrum.
        reading: How the files are read.
        epochs: The length of a trial; with Hyperband, of the longest. Default: the preset's.
        minutes: The length of a trial, in place of `epochs`.
        seed: The seed of all random numbers.

    Returns:
        The report, which is also written to `out/report`. On a worker of a parallel search, None.
    """
    from abcnet_tf.core.tuning.search import tune_preset

    options = TrainingOptions(epochs=epochs, minutes=minutes, seed=seed)
    data = make_reusable(data)
    task = _detect_training_task(data, reading)
    source = DataSource(task.data_spec, data, reading, weighting)
    return tune_preset(task, source, out, options, preset=preset, space=space, method=method, trials=trials)


def evaluate(
    model: Model,
    data: Data | Events,
    out: PathArg | None = None,
    *,
    weighting: Weighting | None = None,
    reading: Reading | None = None,
    include_training_events: bool = False,
) -> Report:
    """Evaluate a model on labelled events.

    Args:
        model: A Keras model, a run directory, a `.keras` file or the name of a shipped model.
        data: Labelled files, directories or events. Of a directory with splits, the test split is read.
        out: The directory for metrics.json, report.html and the plots. Default: nothing is written.
        weighting: Reweights the jets by class or by spectrum.
        reading: How the files are read.
        include_training_events: Also score the events that a model was trained on. By default they are recognized
            and left out, for a model from a run directory or from `train`.

    Returns:
        The report, with `metrics`, `summary()` and `write(folder)`.
    """
    from abcnet_tf.core.workflows.evaluation import evaluate_model

    task = _detect_model_task(model)
    source = DataSource(task.data_spec, data, reading, weighting)
    return evaluate_model(task, model, source, out, include_training_events=include_training_events)


def compare(
    models: Sequence[Model],
    data: Data | Events,
    out: PathArg | None = None,
    *,
    weighting: Weighting | None = None,
    reading: Reading | None = None,
    include_training_events: bool = False,
) -> Report:
    """Evaluate several taggers, or several pileup models and the baselines, on the same events.

    Args:
        models: Keras models, run directories, `.keras` files or names of shipped models.
        data: Labelled files, directories or events. Of a directory with splits, the test split is read.
        out: The directory for metrics.json, report.html and the plots. Default: nothing is written.
        weighting: Reweights the jets by class or by spectrum.
        reading: How the files are read.
        include_training_events: Also score the events that a model was trained on. By default they are recognized
            and left out, for a model from a run directory or from `train`.

    Returns:
        One report of all models.
    """
    from abcnet_tf.core.workflows.evaluation import compare_models

    if isinstance(models, str) or not isinstance(models, Sequence) or not models:
        raise InputError(f"`models` must be a list of at least one model, not {models!r}")
    task = _detect_model_task(models[0])
    source = DataSource(task.data_spec, data, reading, weighting)
    return compare_models(task, models, source, out, include_training_events=include_training_events)


def predict(
    model: Model, data: Data | Events, out: PathArg | None = None, *, reading: Reading | None = None
) -> Columns:
    """Compute a model's outputs.

    Args:
        model: A Keras model, a run directory, a `.keras` file or the name of a shipped model.
        data: Files, directories or events. Of a directory with splits, the test split is read.
        out: A .h5, .root or .parquet file to write the outputs to. Default: nothing is written.
        reading: How the files are read.

    Returns:
        The outputs by name, each [events, ...] in input order, such as `score` [events].
    """
    from abcnet_tf.core.workflows.prediction import predict_events

    task = _detect_model_task(model)
    return predict_events(task, model, DataSource(task.data_spec, data, reading), out)


def predict_blocks(
    model: Model, data: Data | Events, out: PathArg | None = None, *, reading: Reading | None = None
) -> Iterator[Predicted]:
    """Compute a model's outputs one block of events at a time, in bounded memory.

    Args:
        model: A Keras model, a run directory, a `.keras` file or the name of a shipped model.
        data: Files, directories or events. Of a directory with splits, the test split is read.
        out: A .h5, .root or .parquet file, which is created after the last block. Default: nothing is written.
        reading: How the files are read.

    Returns:
        An iterator of pairs: a block of events, and its outputs as `predict` returns them.
    """
    from abcnet_tf.core.workflows.prediction import predict_event_blocks

    task = _detect_model_task(model)
    return predict_event_blocks(task, model, DataSource(task.data_spec, data, reading), out)


def export(
    model: Model, out: PathArg, *, format: Literal["savedmodel", "onnx"] = "savedmodel", particles: int | None = None
) -> float:
    """Write a model for use without this package, after verifying it against Keras.

    Args:
        model: A Keras model, a run directory, a `.keras` file or the name of a shipped model.
        out: The directory for the model and its model.json.
        format: "savedmodel" or "onnx".
        particles: Fix the particle axis to this length, so that no shape depends on the input values.

    Returns:
        The maximum difference from the Keras model on synthetic events.
    """
    from abcnet_tf.core.workflows.export import export_task_model

    return export_task_model(_detect_model_task(model), model, out, format, particles)


def _detect_training_task(data: Data | Events | Splits, reading: Reading | None) -> Task[Reading]:
    from abcnet_tf.tasks.segmentation import SEGMENTATION
    from abcnet_tf.tasks.tagging import TAGGING

    return SEGMENTATION if detect_data_spec(data, "train", reading, for_training=True) is PARTICLE_DATA else TAGGING


def _detect_model_task(model: Model) -> Task[Reading]:
    """Return the task of `model`. A file is loaded only if it holds a user's own model."""
    import keras

    from abcnet_tf.core.inference.model_loading import read_model
    from abcnet_tf.models.adapter import is_per_particle_model
    from abcnet_tf.tasks.segmentation import SEGMENTATION
    from abcnet_tf.tasks.tagging import TAGGING

    if not isinstance(model, keras.Model):
        path = find_model(model, SHIPPED_DIRECTORY)
        tasks = {keras.saving.get_registered_name(task.model_type): task for task in (SEGMENTATION, TAGGING)}
        if task := tasks.get(read_registered_name(path)):
            return task
        model = read_model(path)
    return SEGMENTATION if is_per_particle_model(model) else TAGGING
