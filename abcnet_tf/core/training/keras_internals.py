"""Every use of Keras's private names in training. tests/test_private_names.py checks that each one still exists."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras

from abcnet_tf.core.training.progress import Direction
from abcnet_tf.core.types import Tensor

_KERAS_DIRECTIONS: dict[Direction, str] = {"min": "down", "max": "up"}


def set_metric_direction[Metric: keras.metrics.Metric](metric: Metric, direction: Direction) -> Metric:
    """Declare whether `metric` is minimized or maximized, for `train` and Keras's callbacks, and return it."""
    metric._direction = _KERAS_DIRECTIONS[direction]
    return metric


def get_metric_direction(metric: keras.metrics.Metric) -> Direction | None:
    """Return the direction that `metric` declares, if any."""
    declared = getattr(metric, "_direction", None)
    return next((direction for direction, name in _KERAS_DIRECTIONS.items() if name == declared), None)


def build_loss_and_metrics(model: keras.Model, batch: tuple[Any, ...]) -> None:
    """Create the variables of the compiled loss and metrics for batches like `batch`, without tracing the network."""
    symbolic_batch = keras.tree.map_structure(lambda array: keras.KerasTensor(array.shape, array.dtype), batch)
    inputs, targets, _ = keras.utils.unpack_x_y_sample_weight(symbolic_batch)
    outputs = model.output if isinstance(model, keras.Function) else model.compute_output_spec(inputs)
    for component in (model._compile_loss, model._compile_metrics):
        if component is not None and not component.built:
            component.build(targets, outputs)


@contextmanager
def replace_attributes(owner: Any, **attributes: Any) -> Iterator[None]:
    """Set attributes of a model or an optimizer for the duration of the block, bypassing Keras's attribute tracking."""
    previous = {name: vars(owner)[name] for name in attributes if name in vars(owner)}
    vars(owner).update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            del vars(owner)[name]
        vars(owner).update(previous)


def get_adam_moments(optimizer: keras.optimizers.Adam, variable: keras.Variable) -> tuple[Any, Any]:
    """Return Adam's first and second moment of `variable`."""
    index = get_variable_index(optimizer, variable)
    return optimizer._momentums[index], optimizer._velocities[index]


def get_variable_index(optimizer: keras.optimizers.Optimizer, variable: keras.Variable) -> int:
    """Return the index of `variable` among the variables that `optimizer` was built for."""
    return int(optimizer._get_variable_index(variable))


class FusedOptimizer(keras.optimizers.Optimizer):
    """An optimizer that updates all variables in one call, where Keras calls `update_step` for each variable."""

    def supports_fused_update(self, variables: Sequence[keras.Variable]) -> bool:
        """Return whether `update_variables` applies. Otherwise Keras's own update is used."""
        raise NotImplementedError

    def update_variables(self, gradients: Sequence[Tensor], variables: Sequence[keras.Variable], rate: Tensor) -> None:
        """Update `variables` at the learning rate `rate`. Clipping and weight decay have already been applied."""
        raise NotImplementedError

    def _backend_update_step(self, grads: Sequence[Tensor], trainable_variables: Any, learning_rate: Tensor) -> None:
        if self.supports_fused_update(trainable_variables):
            self.update_variables(grads, trainable_variables, learning_rate)
        else:
            super()._backend_update_step(grads, trainable_variables, learning_rate)
