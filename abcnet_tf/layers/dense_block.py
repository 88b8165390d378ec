"""The hidden layer of the ABCNet paper."""

from functools import partial
from typing import Any

import keras
from keras import ops

from abcnet_tf.core.ops.packing import zero_padding
from abcnet_tf.core.ops.replicas import BatchNormalization
from abcnet_tf.core.types import Tensor


def create_batch_norm(name: str) -> BatchNormalization:
    """Create a batch normalization layer whose moving statistics converge within a short training run."""
    return BatchNormalization(momentum=0.9, name=name)


def project_rows(rows: Tensor, kernel: Tensor, scale: Tensor = None, shift: Tensor = None) -> Tensor:
    """Return `rows` @ (`kernel` × `scale`) + `shift`, in the dtype of `rows`. `scale` and `shift` are optional."""
    if scale is not None:
        kernel = ops.multiply(kernel, scale)
    product = ops.matmul(rows, ops.cast(kernel, rows.dtype))
    return product if shift is None else ops.add(product, ops.cast(shift, rows.dtype))


@keras.saving.register_keras_serializable("abcnet_tf")
class DenseBlock(keras.layers.Layer):
    """ReLU(BatchNorm(x W)), with the batch statistics computed where `mask` is true.

    Args:
        width: The number of output features.
        **kwargs: Passed to `keras.layers.Layer`.

    Shapes:
        features [..., inputs] and, optionally, mask [...] → [..., width].

    Example:
        >>> DenseBlock(16)(np.ones((2, 5, 3)), mask=np.ones((2, 5), bool)).shape
        TensorShape([2, 5, 16])
    """

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width = width
        self.supports_masking = True

    def build(self, features_shape: tuple[int | None, ...]) -> None:
        self.dense = keras.layers.Dense(self.width, use_bias=False, name="dense")
        self.norm = create_batch_norm("norm")
        self.dense.build(features_shape)
        self.norm.build((*features_shape[:-1], self.width))

    def call(self, features: Tensor, mask: Tensor = None, training: bool = False) -> Tensor:
        if mask is not None:
            features = zero_padding(features, mask)
        projection = partial(project_rows, features, self.dense.kernel)
        return ops.relu(self.norm.normalize_projection(projection, mask, training))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "width": self.width}
