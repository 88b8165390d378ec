"""Checking that a weights file and a model have the same layers.

Keras ignores stored weights that no layer reads, and only warns if the weights of a nested list are missing.
"""

from typing import Any

import h5py
import keras
from keras.src.saving import saving_lib

from abcnet_tf.core.errors import InputError, format_names

#: A path with one of these components holds training state, which a model may be loaded without.
_TRAINING_STATE = frozenset({"optimizer", "metrics", "_metrics", "_compile_metrics", "_loss_tracker"})


class StrictWeightsMixin:
    """Makes stock `keras.saving.load_model` and `load_weights` raise if weights are missing or unused."""

    def load_own_variables(self, store: Any) -> None:
        """Keras's hook, which it calls before it loads the sublayers."""
        super().load_own_variables(store)  # type: ignore[misc]
        # A shard holds only some of the weights, and an enclosing model may store shared layers under its own paths.
        if type(store) is saving_lib.H5IOStore and not store._h5_entry_path:
            check_stored_weights(self, store.h5_file)


def check_stored_weights(model: keras.Model, weights_file: h5py.File) -> None:
    """Compare the layers that have weights in a file and in a model. Keras itself compares each layer's shapes.

    Args:
        model: A built model.
        weights_file: An open `.weights.h5` file.

    Raises:
        InputError: If a layer of `model` has no stored weights, or if stored weights belong to no layer.
    """
    recorder = _PathRecorder()
    saving_lib._save_state(model, recorder, None, "", set())
    names: list[str] = []
    weights_file.visit(names.append)
    stored_paths = {"/".join(parts[:-2]) for name in names if (parts := name.split("/"))[-2:-1] == ["vars"]}
    differences = {"missing": recorder.paths - stored_paths, "unused": stored_paths - recorder.paths}
    causes = []
    for kind, paths in differences.items():
        if layer_paths := sorted(path or "/" for path in paths if _TRAINING_STATE.isdisjoint(path.split("/"))):
            causes.append(f"{kind} weights of {format_names(layer_paths, 3)}")
    if causes:
        raise InputError(f"the stored weights do not match the model: {'; '.join(causes)}")


class _PathRecorder(saving_lib.H5IOStore):
    """A weight store that writes nothing, and records the path of each layer that has variables."""

    def __init__(self) -> None:
        self.paths: set[str] = set()
        self._current_path = ""

    def __bool__(self) -> bool:
        return True

    def __setitem__(self, key: str, value: Any) -> None:
        self.paths.add(self._current_path)

    def make(self, path: str, metadata: Any = None) -> _PathRecorder:
        self._current_path = path
        return self
