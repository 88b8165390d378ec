"""A dense layer for the many small matrix multiplications of the subset network."""

from typing import Any

import keras
from keras import ops

from abcnet_tf.core.types import Tensor


class RowDense(keras.layers.Dense):
    """A `Dense` that is built on construction, and flattens its input to a matrix, which TensorFlow can fuse.

    Stored weight paths contain the name of this class.

    Args:
        input_dim: The number of input features.
        units: The number of output features.
        activation: The name of the activation, if any.
        gain: The factor on the standard deviation of the initial kernel.
        **kwargs: Passed to `keras.layers.Dense`.
    """

    def __init__(
        self, input_dim: int, units: int, activation: str | None = None, *, gain: float = 1.0, **kwargs: Any
    ) -> None:
        initializer = keras.initializers.VarianceScaling(gain**2 * (2 if activation else 1))
        super().__init__(units, activation, **{"kernel_initializer": initializer, **kwargs})
        self.input_dim = input_dim
        self.build((None, input_dim))

    def call(self, inputs: Tensor) -> Tensor:
        if len(inputs.shape) == 2:
            return super().call(inputs)
        return ops.reshape(super().call(self.flatten_to_rows(inputs)), [*ops.shape(inputs)[:-1], self.units])

    def flatten_to_rows(self, inputs: Tensor) -> Tensor:
        """[..., input_dim] → [rows, input_dim]. A sequence of layers on rows traces fewer operations."""
        return ops.reshape(inputs, [-1, self.input_dim])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "input_dim": self.input_dim}
