"""The public functions. `load` and `inspect` need no Keras, so the others import it when they are called."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.data.splits import Splits
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.discovery import Data
from abcnet_tf.core.io.inspection import inspect_file
from abcnet_tf.core.io.loading import DataSource
from abcnet_tf.core.io.prediction_files import Predicted
from abcnet_tf.core.io.split_names import Split
from abcnet_tf.core.reporting.file_summary import Summary
from abcnet_tf.core.system.output_files import PathArg
from abcnet_tf.core.training.options import Precision, TrainingOptions
from abcnet_tf.core.tuning import Method
from abcnet_tf.core.types import Columns
from lcag_tf.data.reading import Reading
from lcag_tf.data.spec import TREE_DATA
from lcag_tf.decay_tree import DecayTree, build_decay_trees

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
    return DataSource(TREE_DATA, data, reading).load_events(split, on_disk=on_disk)


def inspect(file: PathArg, reading: Reading | None = None) -> Summary:
    """Summarize a data file in one pass, with the validation that training applies.

    Args:
        file: The file.
        reading: How the files are read.

    Returns:
        Its format, sizes, ranges and suspect properties. `str` gives the text that the command prints.
    """
    return inspect_file(TREE_DATA, Path(file), reading)


def load_model(model: Model) -> KerasModel:
    """Load a model.

    Args:
        model: A Keras model, a run directory, a `.keras` file or the name of a shipped model.

    Returns:
        The Keras model, ready for `fit`. A shipped model or a run's model has a new Adam optimizer at a rate of 1e-4.
    """
    from abcnet_tf.core.workflows.models import load_compiled_model

    return load_compiled_model(_import_task(), model)


def train(
    data: Data | Events | Splits,
    out: PathArg | None = None,
    *,
    preset: PathArg | Preset | None = None,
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
    """Train a preset.

    Args:
        data: Labelled files, directories or events. Without a validation split, some events are held out.
        out: The run directory. An interrupted run in it with the same settings and data is resumed.
        preset: A preset, its name, or a JSON file of settings as `tune` writes it. Default: the best for the data.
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
    task = _import_task()
    source = prepare_splits(task, data) if isinstance(data, Splits) else DataSource(task.data_spec, data, reading)
    return train_model(task, source, out, options, preset=preset)


def tune(
    data: Data | Events,
    out: PathArg,
    *,
    preset: PathArg | None = None,
    space: Mapping[str, Sequence[Any]] | None = None,
    method: Method = "bayesian",
    trials: int | None = None,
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
        reading: How the files are read.
        epochs: The length of a trial; with Hyperband, of the longest. Default: the preset's.
        minutes: The length of a trial, in place of `epochs`.
        seed: The seed of all random numbers.

    Returns:
        The report, which is also written to `out/report`. On a worker of a parallel search, None.
    """
    from abcnet_tf.core.tuning.search import tune_preset

    options = TrainingOptions(epochs=epochs, minutes=minutes, seed=seed)
    task = _import_task()
    source = DataSource(task.data_spec, data, reading)
    return tune_preset(task, source, out, options, preset=preset, space=space, method=method, trials=trials)


def evaluate(
    model: Model,
    data: Data | Events,
    out: PathArg | None = None,
    *,
    reading: Reading | None = None,
    include_training_events: bool = False,
) -> Report:
    """Evaluate a model on labelled events.

    Args:
        model: A Keras model, a run directory, a `.keras` file or the name of a shipped model.
        data: Labelled files, directories or events. Of a directory with splits, the test split is read.
        out: The directory for metrics.json, report.html and the plots. Default: nothing is written.
        reading: How the files are read.
        include_training_events: Also score the events that a model was trained on. By default they are recognized
            and left out, for a model from a run directory or from `train`.

    Returns:
        The report, with `metrics`, `summary()` and `write(folder)`.
    """
    from abcnet_tf.core.workflows.evaluation import evaluate_model

    task = _import_task()
    source = DataSource(task.data_spec, data, reading)
    return evaluate_model(task, model, source, out, include_training_events=include_training_events)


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
        The outputs by name, each [events, ...] in input order, such as `lcag` [events, leaves, leaves].
    """
    from abcnet_tf.core.workflows.prediction import predict_events

    task = _import_task()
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

    task = _import_task()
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

    return export_task_model(_import_task(), model, out, format, particles)


def reconstruct(model: Model, data: Data | Events, *, reading: Reading | None = None) -> list[DecayTree]:
    """Reconstruct each event's most probable tree.

    Args:
        model: A Keras model, a run directory, a `.keras` file or the name of a shipped model.
        data: Files, directories or events. Of a directory with splits, the test split is read.
        reading: How the files are read.

    Returns:
        A tree for each event, with the name, leaves, four-momentum, mass and probability of every node.
    """
    blocks = predict_blocks(model, data, reading=reading)
    return [tree for block, outputs in blocks for tree in build_decay_trees(block.events, outputs)]


def true_trees(data: Data | Events, *, reading: Reading | None = None) -> list[DecayTree]:
    """Read each labelled event's true tree.

    Args:
        data: Labelled files, directories or events. Of a directory with splits, the test split is read.
        reading: How the files are read.

    Returns:
        A tree for each event.
    """
    source = DataSource(TREE_DATA, data, reading)
    events = source.load_labelled_dataset(source.open_split("test")).events
    return [tree for chunk in events.chunks() for tree in build_decay_trees(chunk, chunk.padded(chunk.pairs))]


def draw(model: Model, data: PathArg | Events, out: PathArg, *, event: int = 0, reading: Reading | None = None) -> None:
    """Draw one event's predicted tree, beside the true tree if the data has it.

    Args:
        model: A Keras model, a run directory, a `.keras` file or the name of a shipped model.
        data: A file, a directory or events.
        out: The .svg, .pdf or .png file to write.
        event: The index of the event, from 0.
        reading: How the files are read.
    """
    from lcag_tf.evaluation.drawing import check_drawing_path, draw_trees

    check_drawing_path(out)
    loaded = load_model(model)
    file = None if isinstance(data, Events) else data
    source = DataSource(TREE_DATA, data, reading)
    events = source.load_events(on_disk=True)
    if not 0 <= event < len(events):
        raise InputError(f"there is no event {event}; the events are 0 to {len(events) - 1}", file=file)
    selected = events[event].in_memory()
    try:
        (predicted,) = reconstruct(loaded, selected)
    except InputError as error:
        raise InputError(error.cause, file=file, event=event) from None
    truth = true_trees(selected)[0] if TREE_DATA.target in selected else None
    source.log_splits("test")
    draw_trees(out, predicted, truth, title=f"Event {event}" if file is None else f"{Path(file).name}, event {event}")


def _import_task() -> Task[Reading]:
    from lcag_tf.task import TREES

    return TREES
