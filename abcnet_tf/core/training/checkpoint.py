"""The complete state of a training, and its file format."""

import json
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

import keras
import numpy as np

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.training.progress import Progress
from abcnet_tf.core.types import Array, Columns


@dataclass
class Checkpoint:
    """The state of a training.

    Attributes:
        progress: The position and the metrics so far.
        model: The model in training, with its optimizer and its random state.
        best_weights: The model's weights at the end of the best epoch so far.
    """

    progress: Progress
    model: keras.Model
    best_weights: list[Array] = field(default_factory=list)

    def to_arrays(self) -> Columns:
        """Return the whole state as keyword arguments for `np.savez`."""
        return {
            "progress": np.array(json.dumps(asdict(self.progress))),
            **{name: variable.numpy() for name, variable in self._get_variables().items()},
            **{f"best_{index}": weights for index, weights in enumerate(self.best_weights)},
        }

    def load_file(self, file: Path) -> None:
        """Restore the state from a file with the result of `to_arrays`."""
        try:
            with file.open("rb") as stream, np.lib.npyio.NpzFile(stream) as stored:
                self.progress = Progress(**json.loads(stored["progress"].item()))
                for name, variable in self._get_variables().items():
                    variable.assign(stored[name])
                self.best_weights = [stored[name] for name in stored if name.startswith("best_")]
        except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(
                f"is damaged, or does not match this model ({error}); remove it to restart training", file=file
            ) from error

    def _get_variables(self) -> dict[str, keras.Variable]:
        groups = {"model": self.model.variables, "optimizer": self.model.optimizer.variables}
        return {
            f"{prefix}_{index}": variable
            for prefix, variables in groups.items()
            for index, variable in enumerate(variables)
        }
