"""The length, optimizer and learning rate of a training."""

import math
from dataclasses import dataclass
from typing import Literal

import keras

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.training.optimizers import FusedAdam, FusedAdamW, FusedMuon
from abcnet_tf.core.training.progress import Direction

#: The fraction of a training with linear decay in which the learning rate rises, and its relative initial value.
_WARMUP_FRACTION = 0.05
_INITIAL_RATE_FACTOR = 0.02
_POSITIVE_FIELDS = ("epochs", "most_steps", "batch_size", "learning_rate", "clip_norm", "patience", "validation_events")


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """A preset's training settings.

    Attributes:
        epochs: The length of training, unless the user gives another length or a time limit.
        most_steps: If given, the number of epochs is reduced for large datasets, to stay near this many steps.
        batch_size: The number of events per step.
        learning_rate: The maximum learning rate.
        decay: "constant"; "steps", a factor of 10 every 7 epochs down to 1e-7, as in the ABCNet paper; or "linear",
            a short warm-up followed by a linear decay to 0 at the end of training.
        weight_decay: The decoupled weight decay. Without `muon`, 0 selects Adam and any other value AdamW.
        clip_norm: The maximum global gradient norm, if any.
        muon: Whether to update matrices with Muon, which orthogonalizes their updates, and other weights with Adam.
        monitor: The validation metric that selects the best epoch.
        mode: Whether `monitor` is best at its "min" or its "max". Default: the direction that the metric declares;
            losses and errors are minimized.
        patience: If given, training stops after this many epochs without improvement of `monitor`.
        validation_events: The maximum number of events that are held out for validation, which is otherwise a tenth.
    """

    epochs: int
    most_steps: int | None = None
    batch_size: int
    learning_rate: float = 1e-3
    decay: Literal["constant", "steps", "linear"] = "constant"
    weight_decay: float = 0.0
    clip_norm: float | None = None
    muon: bool = False
    monitor: str = "val_loss"
    mode: Direction | None = None
    patience: int | None = None
    validation_events: int = 10_000

    def __post_init__(self) -> None:
        for name in _POSITIVE_FIELDS:
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"`schedule.{name}` must be a finite number above 0. Received: {value}")
        if self.mode not in (None, "min", "max"):
            raise InputError(f"`schedule.mode` must be 'min', 'max' or None. Received: {self.mode!r}")

    def make_optimizer(self) -> keras.optimizers.Optimizer:
        """Create the optimizer.

        Returns:
            A new optimizer with the maximum learning rate.
        """
        rate = float(self.learning_rate)
        if self.muon:
            return FusedMuon(
                rate, weight_decay=self.weight_decay, adam_weight_decay=None, global_clipnorm=self.clip_norm
            )
        if not self.weight_decay:
            return FusedAdam(rate, global_clipnorm=self.clip_norm)
        optimizer = FusedAdamW(rate, self.weight_decay, global_clipnorm=self.clip_norm)
        optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
        return optimizer

    def get_epoch_count(self, steps_per_epoch: int) -> int:
        """Compute the default length of training.

        Args:
            steps_per_epoch: The number of batches in an epoch.

        Returns:
            The number of epochs.
        """
        if self.most_steps is None:
            return self.epochs
        return max(1, min(self.epochs, round(self.most_steps / steps_per_epoch)))

    def get_learning_rate(self, epoch: int, completed_fraction: float) -> float:
        """Compute the learning rate at one point of training.

        Args:
            epoch: The index of the epoch, from 0.
            completed_fraction: The fraction of the whole training that is complete, from 0 to 1.

        Returns:
            The learning rate.
        """
        if self.decay == "steps":
            return max(self.learning_rate * math.pow(0.1, epoch // 7), 1e-7)
        if self.decay == "linear":
            warmup_factor = _INITIAL_RATE_FACTOR + completed_fraction / _WARMUP_FRACTION
            decay_factor = (1 - completed_fraction) / (1 - _WARMUP_FRACTION)
            return self.learning_rate * max(min(warmup_factor, decay_factor, 1.0), 0.0)
        return self.learning_rate
