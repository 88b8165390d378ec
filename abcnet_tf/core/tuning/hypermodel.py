"""A preset's search space, as a KerasTuner hypermodel."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import keras
import keras_tuner

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.preset import Preset, Space
from abcnet_tf.core.settings import apply_overrides, get_setting
from abcnet_tf.core.training.keras_internals import build_loss_and_metrics
from abcnet_tf.core.training.loop import run_training_loop
from abcnet_tf.core.training.monitor import find_monitor_direction
from abcnet_tf.core.training.progress import Direction, Logs

_LEARNING_RATE = "schedule.learning_rate"
#: The settings that define a trial's score, and so must be equal in all trials.
_OBJECTIVE_SETTINGS = ("schedule.monitor", "schedule.mode")


class HyperModel(keras_tuner.HyperModel):
    """The variants of any preset, for KerasTuner's own tuners. Each hyperparameter's default is the preset's value.

    Args:
        preset: The preset to vary.
        events: The labelled training events, from which models take their classes and input scales.
        space: The values to try for each setting, such as `{"k": (8, 16), "schedule.batch_size": (64, 256)}`.
            Default: the preset's `space()`, and a learning rate within a factor of 4 of the preset's.
        seed: The seed of every trial's initial weights and event order.

    Example:
        >>> hypermodel = HyperModel(abcnet_tf.PRESETS["residual"], training)
        >>> tuner = keras_tuner.RandomSearch(hypermodel, hypermodel.objective, max_trials=10)
        >>> tuner.search(training, validation_data=validation, epochs=3)  # doctest: +SKIP
        >>> best = hypermodel.preset_for(tuner.get_best_hyperparameters()[0])  # doctest: +SKIP
    """

    def __init__(self, preset: Preset, events: Events, space: Space | None = None, *, seed: int = 0) -> None:
        super().__init__()
        self.preset = preset
        self.events = events
        self.space = space
        self.seed = seed
        for name, values in (space or {}).items():
            if not isinstance(values, list | tuple) or not values:
                raise InputError(f"the space must give a list of values for '{name}', not {values!r}")
            if name in _OBJECTIVE_SETTINGS:
                raise InputError(f"the space cannot vary '{name}', because the trials' scores would not be comparable")
            for value in values:
                apply_overrides(preset, {name: value})

    @cached_property
    def objective(self) -> keras_tuner.Objective:
        """The validation metric that selects the preset's best epoch, with its direction."""
        direction = get_declared_direction(self.preset) or find_model_direction(self.preset, self.events)
        return keras_tuner.Objective(self.preset.schedule.monitor, direction)

    def get_overrides(self, hp: keras_tuner.HyperParameters) -> dict[str, Any]:
        """Declare the search space in `hp`, and read its values.

        Args:
            hp: A trial's hyperparameters, or empty ones for the preset's own values.

        Returns:
            The value of each varied setting, by name.
        """
        space = self.preset.space() if self.space is None else self.space
        overrides = {
            name: _declare_choice(hp, name, get_setting(self.preset, name), values) for name, values in space.items()
        }
        if self.space is None:
            rate = self.preset.schedule.learning_rate
            overrides[_LEARNING_RATE] = hp.Float(_LEARNING_RATE, rate / 4, rate * 4, sampling="log", default=rate)
        return overrides

    def preset_for(self, hp: keras_tuner.HyperParameters) -> Preset:
        """Apply a trial's values to the preset.

        Args:
            hp: The trial's hyperparameters.

        Returns:
            The variant of the preset, as `train` takes it.
        """
        return apply_overrides(self.preset, self.get_overrides(hp))

    def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        """KerasTuner's hook: build a trial's model.

        Args:
            hp: The trial's hyperparameters.

        Returns:
            The compiled model.
        """
        keras.utils.set_random_seed(self.seed)
        return self.preset_for(hp).build(self.events)

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: keras.Model,
        events: Events,
        validation_data: Events,
        **options: Any,
    ) -> Logs:
        """KerasTuner's hook: train a trial's model with the schedule of its variant.

        Args:
            hp: The trial's hyperparameters.
            model: The result of `build`.
            events: The training events.
            validation_data: The validation events.
            **options: `epochs`, `minutes`, `initial_epoch`, `callbacks` and `verbose`.

        Returns:
            The metrics of the best epoch.
        """
        preset = self.preset_for(hp)
        training = preset.batches(model, events, training=True, seed=self.seed)
        validation = preset.batches(model, validation_data, training=False)
        try:
            return run_training_loop(model, training, validation, preset.schedule, **options).best_logs
        except InputError as error:
            raise keras_tuner.errors.FailedTrialError(str(error)) from error


def get_declared_direction(preset: Preset) -> Direction | None:
    """Return the direction of the preset's monitored metric, if it is known without building a model."""
    return preset.schedule.mode or ("min" if preset.schedule.monitor in ("loss", "val_loss") else None)


def find_model_direction(preset: Preset, events: Events) -> Direction:
    """Build the preset's model for the training events `events`, and return the direction of its monitored metric."""
    model = preset.build(events)
    build_loss_and_metrics(model, preset.batches(model, events, training=False)[0])
    return find_monitor_direction(model, preset.schedule)


def _declare_choice(hp: keras_tuner.HyperParameters, name: str, default: Any, values: Sequence[Any]) -> Any:
    """KerasTuner's choices are all numbers or all strings, so any other values are chosen by their string form."""
    values = list(values) if default in values else [*values, default]
    if all(type(value) is int for value in values):
        return hp.Choice(name, sorted(values), default=default)
    if all(type(value) in (int, float) for value in values):
        return hp.Choice(name, sorted(map(float, values)), default=float(default))
    values_by_string = {str(value): value for value in values}
    return values_by_string[hp.Choice(name, list(values_by_string), default=str(default))]
