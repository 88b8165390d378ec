"""Recognizing a model's training events, so that it is not evaluated on them."""

from collections.abc import Iterable
from pathlib import Path
from weakref import WeakKeyDictionary

import keras
import numpy as np

from abcnet_tf.core.data.dataset import Dataset
from abcnet_tf.core.data.event_hashes import hash_events
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import add_error_context
from abcnet_tf.core.io.file_checks import translate_decode_errors
from abcnet_tf.core.io.loading import DataSource
from abcnet_tf.core.io.model_files import EVENT_HASHES_FILE, MANIFEST_FILE, MODEL_FILE
from abcnet_tf.core.types import Array
from abcnet_tf.core.workflows.legacy_runs import reproduce_training_hashes

#: For each model, the hashes of its training events, or the directory of its run.
_ORIGINS: WeakKeyDictionary[keras.Model, Array | Path] = WeakKeyDictionary()


def attach_training_hashes(model: keras.Model, hashes: Array) -> None:
    """Record that `model` was trained on the events with these `hash_events` values."""
    _ORIGINS[model] = hashes


def attach_run_directory(model: keras.Model, directory: Path, file_name: str) -> None:
    """Record that `model` was loaded from `directory`, if that is a run and `file_name` is its model."""
    if file_name == MODEL_FILE and (directory / MANIFEST_FILE).is_file():
        _ORIGINS[model] = directory.resolve()


def get_training_hashes(model: keras.Model) -> Array:
    """Return the hashes of the events that `model` is known to have been trained on."""
    origin = _ORIGINS.get(model)
    if isinstance(origin, np.ndarray):
        return origin
    if origin is None or not (file := origin / EVENT_HASHES_FILE).is_file():
        return np.empty(0, np.uint64)
    with add_error_context(file), translate_decode_errors(".npy"):
        return np.asarray(np.load(file, mmap_mode="r"))


def find_training_events(models: Iterable[keras.Model], events: Events, dataset: Dataset, source: DataSource) -> Array:
    """Return whether each of `events`, the prepared events of `dataset`, was used to train any of `models`."""
    hashes = []
    for model in models:
        origin = _ORIGINS.get(model)
        if (
            isinstance(origin, Path)
            and (origin / MANIFEST_FILE).is_file()
            and not (origin / EVENT_HASHES_FILE).exists()
        ):
            hashes.append(reproduce_training_hashes(origin, dataset, source))
        else:
            hashes.append(get_training_hashes(model))
    known = np.concatenate(hashes)
    return np.isin(hash_events(events), known) if len(known) else np.zeros(len(events), bool)
