"""Loading a `.keras` file."""

import io
import json
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import h5py
import keras

from abcnet_tf.core.errors import InputError, add_error_context, summarize_error
from abcnet_tf.core.inference.weight_check import StrictWeightsMixin, check_stored_weights


def read_model(path: Path, *, compile: bool = False) -> keras.Model:
    """Load a model, and check that the file has exactly its weights.

    Args:
        path: A `.keras` file.
        compile: Whether to restore the stored loss, metrics and optimizer.

    Returns:
        The model.

    Raises:
        InputError: If the file is damaged, names an unregistered class, or has missing or unused weights.
    """
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Skipping nested container")  # The check raises an error for it.
            model = keras.saving.load_model(path, compile=compile)
    except Exception as error:  # Keras propagates whatever a layer's constructor or h5py raises.
        raise InputError(_describe_load_error(error), file=path) from error
    if not isinstance(model, StrictWeightsMixin):
        with (
            add_error_context(path),
            zipfile.ZipFile(path) as archive,
            h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as weights_file,
        ):
            check_stored_weights(model, weights_file)
    return model


def read_compile_config(path: Path) -> dict[str, Any]:
    """Return the serialized arguments of `compile` in a `.keras` file. They are empty for an uncompiled model."""
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("config.json")).get("compile_config") or {}


def _describe_load_error(error: BaseException) -> str:
    while error.__context__ is not None and isinstance(error, TypeError):  # Each layer wraps its sublayers' errors.
        error = error.__context__
    if match := re.match(r"Could not locate (class|function) '(.*?)'", str(error)):
        return (
            f"cannot be loaded, because the {match[1]} '{match[2]}' is not registered with Keras; if it is your own, "
            "import it and use the Python API, and otherwise upgrade abcnet-tf"
        )
    # For weights that fail to load, Keras's first paragraph is a count and the second is the cause.
    cause = re.sub(r"^A total of \d+ objects could not be loaded.*?\n\n", "", str(error), flags=re.DOTALL)
    summary = summarize_error(ValueError(cause) if cause else error).partition(". ")[0]
    return f"cannot be loaded ({summary}); unless it is damaged, upgrade abcnet-tf"
