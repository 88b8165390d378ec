"""The state of a training that is needed to resume it, apart from the variables of the model and the optimizer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

#: Metric values by name.
Logs = dict[str, float]
#: Whether a metric is minimized or maximized.
Direction = Literal["min", "max"]


@dataclass
class Progress:
    """The position of a training, and its metrics so far. Checkpoints store these fields by name.

    Attributes:
        epoch: The number of completed epochs.
        step: The number of completed steps of the current epoch.
        seconds: The training time, without start-up and the first step.
        sums: Each training metric's mean over the current epoch, multiplied by `step`.
        history: Each metric's value in each completed epoch.
        best_epoch: The index in `history` of the best epoch so far.
        finished: Whether training is complete.
        direction: The direction of the monitored metric. Checkpoints from before 0.4.0 have none.
        has_custom_rate: Whether a user's callback controls the learning rate, in place of the schedule.
    """

    epoch: int = 0
    step: int = 0
    seconds: float = 0.0
    sums: Logs = field(default_factory=dict)
    history: dict[str, list[float]] = field(default_factory=dict)
    best_epoch: int = 0
    finished: bool = False
    direction: Direction | None = None
    has_custom_rate: bool = False

    def record_epoch(self, logs: Logs, monitor: str) -> None:
        """Append the metrics of the current epoch to `history`, update `best_epoch`, and advance to the next epoch."""
        assert self.direction is not None
        for name, value in logs.items():
            self.history.setdefault(name, []).append(value)
        self.best_epoch = self.history[monitor].index(get_best_score(self.history[monitor], self.direction))
        self.epoch += 1
        self.step = 0
        self.sums = {}

    @property
    def training_logs(self) -> Logs:
        """The training metrics of the current epoch so far."""
        return {name: total / self.step for name, total in self.sums.items()}

    @property
    def epochs_since_best(self) -> int:
        """0 if the last completed epoch is the best."""
        return len(self.history["loss"]) - 1 - self.best_epoch

    @property
    def best_logs(self) -> Logs:
        """The metrics of the best epoch."""
        return {name: values[self.best_epoch] for name, values in self.history.items()}


def get_best_score(scores: Sequence[float], direction: Direction) -> float:
    """Return the minimum or the maximum of `scores`."""
    return min(scores) if direction == "min" else max(scores)
