"""Training and validation steps under JAX."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import jax
import keras
import numpy as np

from abcnet_tf.core.training.batches import Batch, Batches
from abcnet_tf.core.training.devices import Devices
from abcnet_tf.core.training.keras_internals import replace_attributes
from abcnet_tf.core.training.progress import Logs
from abcnet_tf.core.training.steps import OUT_OF_MEMORY_MESSAGE, StepRunner
from abcnet_tf.core.types import Tensor


class _State(NamedTuple):
    """Variables, or their values, in the order that `model.train_step` takes them."""

    trainable: list[Any]
    non_trainable: list[Any]
    optimizer: list[Any]
    metrics: list[Any]


class JaxStepRunner(StepRunner):
    """Keeps the state on the device, and dispatches the steps of an execution without waiting for their results.

    The steps are separate calls because `lax.scan` would need batches of one shape, and a second compilation of it.
    """

    def __init__(self, model: keras.Model, devices: Devices) -> None:
        super().__init__(model, devices)
        optimizer = model.optimizer
        self._variables = _State(
            model.trainable_variables, model.non_trainable_variables, optimizer.variables, model.metrics_variables
        )
        self._rate_index = list(map(id, optimizer.variables)).index(id(optimizer.learning_rate))
        #: The current values, or None while the variables hold them.
        self._state: _State | None = None
        self._training_step = self._compile_step(self._run_training_step)
        self._validation_step = self._compile_step(self._run_validation_step)

    @contextmanager
    def attach_to_model(self) -> Iterator[None]:
        try:
            # Keras calls `state_sync` whenever a callback reads `self.model`.
            with replace_attributes(self.model, state_sync=self.synchronize_variables):
                yield
        except jax.errors.JaxRuntimeError as error:
            self._state = None
            if "RESOURCE_EXHAUSTED" in str(error):  # JAX has one exception class for all status codes.
                raise MemoryError(OUT_OF_MEMORY_MESSAGE) from error
            raise
        finally:
            self.synchronize_variables()

    @contextmanager
    def open_epoch(self, batches: Batches, epoch: int, first_step: int) -> Iterator[Iterator[Batch]]:
        thread_count = self.devices.prefetch_thread_count or 1
        with closing(batches.iterate_epoch(epoch, first_step, thread_count=thread_count)) as iterator:
            yield iterator

    def run_training_steps(self, iterator: Iterator[Batch], learning_rates: Sequence[float]) -> Logs:
        for rate in learning_rates:
            logs, self._state = self._training_step(self._get_state(), next(iterator), np.float32(rate))
        return _to_floats(logs)

    def run_validation_steps(self, iterator: Iterator[Batch], step_count: int) -> Logs:
        for _ in range(step_count):
            logs, self._state = self._validation_step(self._get_state(), next(iterator))
        return _to_floats(logs)

    def synchronize_variables(self) -> None:
        if self._state is not None:
            for variables, values in zip(self._variables, self._state, strict=True):
                for variable, value in zip(variables, values, strict=True):
                    variable.assign(value)
            self._state = None

    def get_learning_rate(self) -> float:
        return super().get_learning_rate() if self._state is None else float(self._state.optimizer[self._rate_index])

    def _get_state(self) -> _State:
        return self._state or _State(*([variable.value for variable in group] for group in self._variables))

    def _compile_step(self, step: Callable[..., Any]) -> Callable[..., Any]:
        if self.model.jit_compile and not self.model.run_eagerly:
            return jax.jit(step, donate_argnums=0)
        return lambda state, *arguments: step(state, *jax.device_put(arguments))

    def _run_training_step(self, state: _State, batch: Batch, rate: Tensor) -> tuple[dict[str, Tensor], _State]:
        optimizer_values = list(state.optimizer)
        optimizer_values[self._rate_index] = rate
        logs, values = self.model.train_step(tuple(state._replace(optimizer=optimizer_values)), batch)
        return logs, _State(*values)

    def _run_validation_step(self, state: _State, batch: Batch) -> tuple[dict[str, Tensor], _State]:
        logs, values = self.model.test_step((state.trainable, state.non_trainable, state.metrics), batch)
        trainable, non_trainable, metrics = values
        return logs, _State(trainable, non_trainable, state.optimizer, metrics)


def _to_floats(logs: dict[str, Tensor]) -> Logs:
    return {name: float(value) for name, value in jax.device_get(logs).items()}
