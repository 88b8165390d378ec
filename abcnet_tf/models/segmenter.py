"""A classifier of particles."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
from keras import ops

from abcnet_tf.core.ops.indexing import compute_flat_indices
from abcnet_tf.core.ops.packing import zero_padding
from abcnet_tf.core.types import Tensor
from abcnet_tf.layers import ParticleFeatures
from abcnet_tf.layers.inputs.cloud import CloudInput
from abcnet_tf.models.classifier import Classifier
from abcnet_tf.models.residual_network import ResidualParticleNetwork


@keras.saving.register_keras_serializable("abcnet_tf")
class Segmenter(Classifier):
    """Predicts the probability of each class for each particle.

    Args:
        classes: The number of classes, or their names in label order.
        features: The input layer, which defines the model's inputs. Default: `ParticleFeatures()`, for pileup. Call
            its `adapt` on a sample of training events before `fit`.
        network: A `ResidualParticleNetwork` (the default) or a `PaperParticleNetwork`.
        trained_range: The min and max of `particles`, summed `pt` and `npu` in the training data, if known.
        known_tracks: Whether a track's class is its `puppi_weight`, 1 or 0, regardless of the network's output.
            Requires two classes and pileup inputs.
        name: The model's name.
        trainable: Whether `fit` updates the weights.

    Shapes:
        The inputs of `features` → [batch, particles, classes], with zeros on padding.

    Example:
        >>> model = Segmenter(3, features=ParticleFeatures(pileup=False))
        >>> model.compile("adam", ParticleLoss())
    """

    def __init__(
        self,
        classes: int | Sequence[str] = 2,
        *,
        features: CloudInput | None = None,
        network: keras.layers.Layer | None = None,
        trained_range: Mapping[str, Sequence[float]] | None = None,
        known_tracks: bool = False,
        name: str = "segmenter",
        trainable: bool = True,
    ) -> None:
        features = features or ParticleFeatures()
        network = network or ResidualParticleNetwork()
        if features.max_particles:
            raise ValueError(
                f"`max_particles` must be None, to label every particle. Received: {features.max_particles}"
            )

        def compute_output(inputs: dict[str, Tensor], head: keras.layers.Dense) -> Tensor:
            cloud = features(inputs, with_slots=True)
            outputs = _InInputOrder(dtype="float32", name="in_input_order")(head(network(cloud)), cloud["slot"])
            return _override_track_outputs(outputs, inputs) if known_tracks else outputs

        super().__init__(
            classes, features, network, compute_output, trained_range=trained_range, name=name, trainable=trainable
        )
        self.known_tracks = known_tracks

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "known_tracks": self.known_tracks}


def _override_track_outputs(outputs: Tensor, inputs: dict[str, Tensor]) -> Tensor:
    if outputs.shape[-1] != 2 or "charged" not in inputs:
        raise ValueError(
            f"`known_tracks` requires two classes and pileup inputs. Received: {outputs.shape[-1]} classes, {[*inputs]}"
        )
    is_track = ops.expand_dims(ops.logical_and(inputs["charged"], inputs["mask"]), -1)
    leading = ops.cast(ops.expand_dims(inputs["puppi_weight"], -1) > 0.5, "float32")
    return ops.where(is_track, ops.concatenate([1 - leading, leading], axis=-1), outputs)


class _InInputOrder(keras.layers.Layer):
    """Scatters [batch, particles, features] from a cloud's order to each particle's `slot`, which is -1 on padding."""

    def call(self, values: Tensor, slot: Tensor) -> Tensor:
        batch_size, slot_count = ops.shape(slot)
        flat_indices = compute_flat_indices(ops.maximum(slot, 0))
        rows = ops.reshape(zero_padding(values, slot >= 0), [-1, values.shape[-1]])
        scattered = ops.segment_sum(rows, ops.reshape(flat_indices, [-1]), num_segments=batch_size * slot_count)
        return ops.reshape(scattered, [batch_size, slot_count, values.shape[-1]])

    def compute_output_shape(self, values_shape: tuple[int | None, ...], slot_shape: Any) -> tuple[int | None, ...]:
        return values_shape
