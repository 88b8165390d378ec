"""The base class of input layers that take a user's named features beside the four-momenta."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras

from abcnet_tf.core.ops.packing import zero_padding
from abcnet_tf.core.types import Tensor
from abcnet_tf.layers.inputs.cloud import CloudInput, ParticleOrder


class NamedFeaturesInput(CloudInput):
    """A `CloudInput` whose standardized features end with a user's named features, which are scaled robustly.

    Args:
        particle_features: The names of the columns of the input `features`, [batch, particles, names].
        jet_features: The names of the columns of the input `globals`, [batch, names].
        **kwargs: Passed to `CloudInput`.
    """

    def __init__(
        self, *, particle_features: Sequence[str] = (), jet_features: Sequence[str] = (), **kwargs: Any
    ) -> None:
        super().__init__(robust_features=len(particle_features), robust_globals=len(jet_features), **kwargs)
        self.particle_features = tuple(particle_features)
        self.jet_features = tuple(jet_features)

    def _create_named_inputs(self) -> dict[str, keras.KerasTensor]:
        inputs = {}
        if self.particle_features:
            inputs["features"] = keras.Input((None, len(self.particle_features)), name="features")
        if self.jet_features:
            inputs["globals"] = keras.Input((len(self.jet_features),), name="globals")
        return inputs

    def _sort_named_features(self, inputs: Mapping[str, Tensor], order: ParticleOrder) -> list[Tensor]:
        return [order.sort_values(zero_padding(inputs["features"], inputs["mask"]))] if self.particle_features else []

    def _get_named_globals(self, inputs: Mapping[str, Tensor]) -> list[Tensor]:
        return [inputs["globals"]] if self.jet_features else []

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "particle_features": list(self.particle_features),
            "jet_features": list(self.jet_features),
        }
