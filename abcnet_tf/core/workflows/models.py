"""Resolving the model that a user passes: an object, a run directory, a `.keras` file or a shipped model's name."""

from pathlib import Path
from typing import Any

import keras

from abcnet_tf.core.errors import InputError, add_error_context
from abcnet_tf.core.inference.model_loading import read_compile_config, read_model
from abcnet_tf.core.io.model_files import MANIFEST_FILE, MODEL_FILE, find_model
from abcnet_tf.core.system.output_files import PathArg
from abcnet_tf.core.task import Task
from abcnet_tf.core.workflows.leakage import attach_run_directory

type Model = keras.Model | PathArg

#: The learning rate with which a shipped model or a run's model is compiled. It suits fine-tuning.
FINE_TUNING_LEARNING_RATE = 1e-4
#: The arguments of `compile` that are kept from a run. The others depend on its schedule and its devices.
_OBJECTIVE_ARGUMENTS = ("loss", "loss_weights", "metrics", "weighted_metrics")


def load_task_model(task: Task[Any], model: Model) -> keras.Model:
    """Return `model` as an instance of `task.model_type`, or raise an `InputError`. A file is loaded uncompiled."""
    loaded = model if isinstance(model, keras.Model) else _read_with_origin(find_model(model, task.shipped_directory))
    if not isinstance(loaded, task.model_type):
        raise InputError(f"is not a model for {task.data_spec.name}", file=get_model_label(model))
    return loaded


def load_inference_model(task: Task[Any], model: Model) -> keras.Model:
    """The same as `load_task_model`, but a user's own Keras model is wrapped by `task.adapt_model`."""
    if isinstance(model, keras.Model):
        loaded = model
        path = None
    else:
        path = find_model(model, task.shipped_directory)
        loaded = _read_with_origin(path)
    if isinstance(loaded, task.model_type):
        return loaded
    compile_config = loaded.get_compile_config() if path is None else read_compile_config(path)
    with add_error_context(get_model_label(model)):
        return task.adapt_model(loaded, (compile_config or {}).get("loss"))


def load_compiled_model(task: Task[Any], model: Model) -> keras.Model:
    """Load a model that is ready for `fit`. A Keras model is returned unchanged.

    A file that was saved compiled is restored with its optimizer, unless it belongs to a run, whose learning rate
    has decayed. A run's model and an uncompiled one get a new Adam optimizer at `FINE_TUNING_LEARNING_RATE`.
    """
    if isinstance(model, keras.Model):
        return model
    path = find_model(model, task.shipped_directory)
    compile_config = read_compile_config(path)
    is_run = path.name == MODEL_FILE and path.with_name(MANIFEST_FILE).is_file()
    loaded = _read_with_origin(path, compile=bool(compile_config) and not is_run)
    if isinstance(loaded, task.model_type) and not loaded.compiled:
        stored = {name: value for name, value in compile_config.items() if name in _OBJECTIVE_ARGUMENTS}
        arguments = keras.saving.deserialize_keras_object(stored) if stored else task.get_compile_arguments(loaded)
        loaded.compile(keras.optimizers.Adam(FINE_TUNING_LEARNING_RATE), **arguments)
        loaded.optimizer.build(loaded.trainable_variables)  # As Keras does; otherwise a saved copy warns on loading.
    return loaded


def get_model_label(model: Model) -> str:
    """Return the name of `model` in messages, reports and manifests."""
    return str(model.name if isinstance(model, keras.Model) else model)


def _read_with_origin(path: Path, *, compile: bool = False) -> keras.Model:
    model = read_model(path, compile=compile)
    attach_run_directory(model, path.parent, path.name)
    return model
