"""The NRI's multilayer perceptron."""

from typing import Any

import keras
from keras import ops

from abcnet_tf.core.ops.replicas import BatchNormalization
from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import MaskedLayer, Shape, check_minimum, register_serializable


@register_serializable
class MLP(MaskedLayer):
    """A stack of `repeats` perceptrons, each of them dense → ELU → dropout → dense → ELU → batch normalization.

    Args:
        width: The number of units of each dense layer.
        repeats: The number of perceptrons.
        dropout: The fraction of units that are dropped in training.
        batch_norm: Whether each perceptron ends in batch normalization.
        projected: Whether the input is already the output of the first dense layer, as that of `NodeToEdge` is.
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> MLP(8)(np.ones((3, 4))).shape
        TensorShape([3, 8])
    """

    def __init__(
        self,
        width: int,
        *,
        repeats: int = 1,
        dropout: float = 0.0,
        batch_norm: bool = True,
        projected: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_minimum(1, width=width, repeats=repeats)
        self.width = width
        self.repeats = repeats
        self.dropout = dropout
        self.batch_norm = batch_norm
        self.projected = projected

    def build(self, rows_shape: Shape) -> None:
        steps = []
        for repeat in range(self.repeats):
            if repeat or not self.projected:
                steps.append(keras.layers.Dense(self.width, activation="elu"))
            if self.dropout:
                steps.append(keras.layers.Dropout(self.dropout))
            steps.append(keras.layers.Dense(self.width, activation="elu"))
            if self.batch_norm:
                steps.append(BatchNormalization(momentum=0.9, epsilon=1e-5))
        for index, step in enumerate(steps):
            step.build((None, self.width if index else rows_shape[-1]))
        self.steps = steps

    def call(self, rows: Tensor, mask: Tensor = None, training: bool = False) -> Tensor:
        """Apply the perceptrons to each row.

        Args:
            rows: [rows, features].
            mask: [rows], true on the rows that enter the statistics of batch normalization. Default: all.
            training: Whether dropout and the batch's statistics apply.

        Returns:
            [rows, width].
        """
        if self.projected:
            rows = ops.elu(rows)
        for step in self.steps:
            if isinstance(step, BatchNormalization):
                rows = step(rows, mask=mask, training=training)
            else:
                rows = step(rows, training=training)
        return rows

    def compute_output_shape(self, rows_shape: Shape) -> Shape:
        return (rows_shape[0], self.width)
