"""The base classes of the tree layers, their registration with Keras, and the checks of their arguments."""

from typing import Any

import keras

from abcnet_tf.core.types import Tensor

#: A static shape. None stands for an axis of unknown length.
Shape = tuple[Any, ...]

register_serializable = keras.saving.register_keras_serializable(package="lcag_tf")


class CompositeLayer(keras.layers.Layer):
    """A layer with sublayers. With `trainable=False`, it also freezes the sublayers that it creates later."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if not getattr(self, "trainable", True):
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, keras.layers.Layer):
                    item.trainable = False


class MaskedLayer(CompositeLayer):
    """A layer that takes its mask as an argument, and attaches no Keras mask to its outputs."""

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor) -> None:
        return None


def check_minimum(minimum: int, **arguments: int) -> None:
    """Raise a `ValueError` for the first of the constructor `arguments` that is less than `minimum`."""
    for name, value in arguments.items():
        if value < minimum:
            raise ValueError(f"`{name}` must be at least {minimum}. Received: {name}={value}")
