"""A classifier of jets."""

from collections.abc import Mapping, Sequence

import keras

from abcnet_tf.core.types import Tensor
from abcnet_tf.layers import JetFeatures
from abcnet_tf.layers.inputs.cloud import CloudInput
from abcnet_tf.models.classifier import Classifier
from abcnet_tf.models.residual_network import ResidualNetwork


@keras.saving.register_keras_serializable("abcnet_tf")
class Tagger(Classifier):
    """Predicts the probability of each class for each jet.

    Args:
        classes: The number of classes, or their names in label order.
        features: The input layer, which defines the model's inputs. Default: `JetFeatures()`, which takes `p4`,
            `mask` and `pdg_id`. Call its `adapt` on a sample of training jets before `fit`.
        network: A `ResidualNetwork` (the default) or a `PaperNetwork`.
        trained_range: The min and max jet `pt` and `eta` of the training data, if known.
        name: The model's name.
        trainable: Whether `fit` updates the weights.

    Shapes:
        The inputs of `features` → [batch, classes].

    Example:
        >>> model = Tagger(["gluon", "quark"], features=JetFeatures(ids=None))
        >>> model.compile("adam", "sparse_categorical_crossentropy")
    """

    def __init__(
        self,
        classes: int | Sequence[str] = 2,
        *,
        features: CloudInput | None = None,
        network: keras.layers.Layer | None = None,
        trained_range: Mapping[str, Sequence[float]] | None = None,
        name: str = "tagger",
        trainable: bool = True,
    ) -> None:
        features = features or JetFeatures()
        network = network or ResidualNetwork()

        def compute_output(inputs: dict[str, Tensor], head: keras.layers.Dense) -> Tensor:
            jet_features, *_ = network(features(inputs))
            return head(jet_features)

        super().__init__(
            classes, features, network, compute_output, trained_range=trained_range, name=name, trainable=trainable
        )

    def attention(self) -> keras.Model:
        """Create a model that returns the attention on each particle, with the same weights.

        Returns:
            A model with the output `self_coefficients` [batch, particles, GAPLayers], averaged over the heads. The
            particles are in the input layer's order, so their `points`, `log_pt` and `mask` are outputs too.
        """
        cloud = self.features(self.input)
        _, self_coefficients = self.network(cloud)
        outputs = {"points": cloud["points"], "log_pt": cloud["log_pt"], "mask": cloud["mask"]}
        return keras.Model(self.input, {**outputs, "self_coefficients": self_coefficients})
