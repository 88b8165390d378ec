"""Run directories: a model with its manifest, history and checkpoint."""

import logging
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import keras
import numpy as np

from abcnet_tf.core.errors import OutputError
from abcnet_tf.core.io.model_files import EVENT_HASHES_FILE, FORMAT_VERSION, MANIFEST_FILE, MODEL_FILE
from abcnet_tf.core.system.locking import LOCK_FILE, check_manifest, lock_file, lock_output_directory
from abcnet_tf.core.system.output_files import PathArg, write_atomically, write_json
from abcnet_tf.core.training.checkpoint import Checkpoint
from abcnet_tf.core.training.tensorboard_log import append_epoch

log = logging.getLogger(__name__)

HISTORY_FILE = "history.json"
CHECKPOINT_FILE = "checkpoint.npz"


class RunDirectory:
    """The output directory of a training.

    Args:
        directory: It must be absent, empty, or a run with the same settings.
        settings: The JSON values that determine the result.
        is_chief: Whether this process writes. It is false on all but one of several workers.
    """

    def __init__(self, directory: PathArg, settings: Mapping[str, Any], *, is_chief: bool = True) -> None:
        self.directory = Path(directory)
        self.is_chief = is_chief
        self.settings = {"format_version": FORMAT_VERSION, **settings}
        check_manifest(self.directory / MANIFEST_FILE, self.settings)
        if is_chief and (self.directory / LOCK_FILE).exists():
            with lock_file(self.directory / LOCK_FILE):  # Rejects a second process before it reads its data.
                pass

    @contextmanager
    def lock_for_training(
        self, model: keras.Model, fingerprint: str, metadata: Mapping[str, Any], event_hashes: np.ndarray
    ) -> Iterator[None]:
        """Lock the directory, and write or check its manifest.

        Args:
            model: The model that `save_model` writes.
            fingerprint: The fingerprint of the data, which must equal a stored one.
            metadata: Values for the manifest that are not compared on resume.
            event_hashes: The hashes of the training events, which are saved with the model.
        """
        self._model = model
        self._event_hashes = event_hashes
        manifest_path = self.directory / MANIFEST_FILE
        settings = {**self.settings, "data_fingerprint": fingerprint}
        check_manifest(manifest_path, settings)
        with (
            lock_output_directory(manifest_path, settings, {**metadata, "versions": get_library_versions()})
            if self.is_chief
            else nullcontext()
        ):
            yield

    def load_checkpoint(self, state: Checkpoint) -> None:
        """Restore `state` from the checkpoint, if there is one."""
        if (file := self.directory / CHECKPOINT_FILE).exists():
            state.load_file(file)
            if state.progress.finished:
                log.info("This run has finished its training")
            else:
                log.info("Resuming from step %d of epoch %d", state.progress.step, state.progress.epoch + 1)

    def save_checkpoint(self, state: Checkpoint) -> None:
        """Write the checkpoint. All workers must call this, because reading a distributed variable is collective."""
        arrays = state.to_arrays()
        if self.is_chief:
            with self._write_file(CHECKPOINT_FILE) as path:
                np.savez(path, allow_pickle=False, **arrays)

    def save_epoch(self, state: Checkpoint) -> None:
        """Write the history and the TensorBoard log after an epoch, and the model if that epoch is the best so far."""
        if not self.is_chief:
            return
        if state.progress.epochs_since_best == 0:
            current_weights = self._model.get_weights()  # A user's callback may have changed them.
            self._model.set_weights(state.best_weights)
            self.save_model()
            self._model.set_weights(current_weights)
        with self._translate_write_errors():
            write_json(self.directory / HISTORY_FILE, state.progress.history)
            append_epoch(self.directory / "logs", state.progress)

    def save_model(self) -> None:
        """Write the model with its current weights."""
        if not self.is_chief:
            return
        if not (self.directory / EVENT_HASHES_FILE).exists():
            with self._write_file(EVENT_HASHES_FILE) as path:
                np.save(path, self._event_hashes)
        with self._write_file(MODEL_FILE) as path:
            self._model.save(path)

    @contextmanager
    def _write_file(self, name: str) -> Iterator[Path]:
        with self._translate_write_errors(), write_atomically(self.directory / name, overwrite=True) as path:
            yield path

    @contextmanager
    def _translate_write_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, OutputError) as error:
            cause = getattr(error.__cause__ or error, "strerror", None) or error
            raise OutputError(
                f"cannot be written ({cause}); the last checkpoint is kept, and the same command resumes from it",
                file=self.directory,
            ) from error


def get_library_versions() -> dict[str, str]:
    """Return the versions of Python and of the libraries that determine a result."""
    backend = keras.backend.backend()
    return {
        "python": platform.python_version(),
        "abcnet-tf": version("abcnet-tf"),
        "keras": keras.version(),
        "numpy": np.__version__,
        backend: import_module(backend).__version__,
    }
