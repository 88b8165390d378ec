"""The base class of the classifiers of jets and of particles."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import keras

from abcnet_tf.core.inference.weight_check import StrictWeightsMixin
from abcnet_tf.core.ops.backend import use_dtype_policy
from abcnet_tf.core.training.single_trace import SingleTraceMixin
from abcnet_tf.core.types import Tensor
from abcnet_tf.layers.inputs.cloud import CloudInput


class Classifier(StrictWeightsMixin, SingleTraceMixin, keras.Model):
    """An input layer, a network and a softmax head.

    A `.keras` file stores the weights under the attribute names `features`, `network` and `head`.

    Args:
        classes: The number of classes, or their names in label order.
        features: The input layer, which defines the model's inputs.
        network: The network between the input layer and the head.
        compute_output: Returns the model's output, given its inputs and the head.
        trained_range: The min and max of each quantity in the training data, if known.
        name: The model's name.
        trainable: Whether `fit` updates the weights.
    """

    def __init__(
        self,
        classes: int | Sequence[str],
        features: CloudInput,
        network: keras.layers.Layer,
        compute_output: Callable[[dict[str, Tensor], keras.layers.Dense], Tensor],
        *,
        trained_range: Mapping[str, Sequence[float]] | None,
        name: str,
        trainable: bool,
    ) -> None:
        class_names = tuple(map(str, range(classes) if isinstance(classes, int) else classes))
        if len(class_names) < 2:
            raise ValueError(f"a {type(self).__name__} requires at least two classes. Received: {classes=}")
        head = keras.layers.Dense(len(class_names), "softmax", dtype="float32", name="classes")
        inputs = features.inputs()
        super().__init__(inputs, compute_output(inputs, head), name=name, trainable=trainable)
        self.features = features
        self.network = network
        self.head = head
        self.classes = class_names
        self.trained_range = {quantity: tuple(limits) for quantity, limits in (trained_range or {}).items()}

    def predictor(self) -> keras.Model:
        """Create the model that `predict` and `export` run.

        Returns:
            A model with the same weights and the output `score`: for two classes the probability of label 1,
            without a class axis; otherwise the probability of each class.
        """
        return keras.Model(self.input, {"score": self.output[..., 1] if len(self.classes) == 2 else self.output})

    def get_config(self) -> dict[str, Any]:
        return {
            "classes": list(self.classes),
            "features": keras.layers.serialize(self.features),
            "network": keras.layers.serialize(self.network),
            "trained_range": {quantity: list(limits) for quantity, limits in self.trained_range.items()},
            "name": self.name,
            "trainable": self.trainable,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        # The network's sublayers have no config. They take the global dtype policy, which must equal the network's.
        with use_dtype_policy(keras.dtype_policies.get(config["network"]["config"].get("dtype"))):
            layers = {name: keras.layers.deserialize(config[name]) for name in ("features", "network")}
            return cls(**{**config, **layers})
