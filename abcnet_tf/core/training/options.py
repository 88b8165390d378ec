"""The options of one training. This module imports no Keras, so that the commands can validate them early."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from abcnet_tf.core.errors import InputError

Precision = Literal["auto", "float32", "mixed"]

#: The default checkpoint interval within an epoch.
CHECKPOINT_SECONDS = 180.0


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """The arguments of `train` that do not describe the data or the network.

    Attributes:
        epochs: The length of training. Default: the preset's.
        minutes: The length of training, in place of `epochs`.
        patience: Stop after this many epochs without improvement.
        batch_size: The number of events per step. Default: the preset's, on every device.
        seed: The seed of all random numbers.
        precision: "auto" is "mixed" on GPUs that compute in bfloat16, and otherwise "float32".
        strategy: A `tf.distribute` strategy. Default: the machines in `TF_CONFIG`, or all local GPUs.
        callbacks: Keras callbacks.
        checkpoint_seconds: The checkpoint interval within an epoch.
        verbose: Whether to show progress.
    """

    epochs: int | None = None
    minutes: float | None = None
    patience: int | None = None
    batch_size: int | None = None
    seed: int = 0
    precision: Precision = "auto"
    strategy: Any = None
    callbacks: Sequence[Any] = ()
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    verbose: bool = True

    def __post_init__(self) -> None:
        if self.epochs is not None and self.minutes is not None:
            raise InputError("give epochs or minutes, not both")
        for name in ("epochs", "minutes", "patience", "batch_size"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"`{name}` must be a finite number above 0, not {value}")
        if self.precision not in get_args(Precision):
            raise InputError(f"`precision` must be one of {', '.join(get_args(Precision))}, not '{self.precision}'")
