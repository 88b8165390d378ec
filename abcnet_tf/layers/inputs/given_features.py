"""The input layer for precomputed features."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from abcnet_tf.core.ops.packing import zero_padding
from abcnet_tf.core.types import Tensor
from abcnet_tf.layers.coordinates import wrap_angle
from abcnet_tf.layers.inputs.cloud import Cloud, CloudInput, ParticleOrder


@keras.saving.register_keras_serializable("abcnet_tf")
class GivenFeatures(CloudInput):
    """Standardizes precomputed features. Columns 0 and 1 must be η and φ, or Δη and Δφ.

    All other features are scaled robustly; see `Standardize`.

    Args:
        features: The number of features per particle, at least 2.
        globals: The number of features per event. With 0, the layer has no `globals` input.
        wrap_phi: Whether to wrap column 1 to [-π, π), so that the output does not depend on the stored range of φ.
        **kwargs: Passed to `keras.layers.Layer`.

    Shapes:
        {"features": [batch, particles, features], "mask": [batch, particles], "globals": [batch, globals]}
        → a `Cloud`.

    Example:
        >>> GivenFeatures(5)({"features": np.ones((1, 9, 5)), "mask": np.ones((1, 9), bool)})["points"].shape
        TensorShape([1, 9, 2])
    """

    def __init__(self, features: int, *, globals: int = 0, wrap_phi: bool = True, **kwargs: Any) -> None:
        if features < 2:
            raise ValueError(f"`features` must be at least 2, for η and φ. Received: features={features}")
        super().__init__(robust_features=features - 2, robust_globals=globals, **kwargs)
        self.features = features
        self.globals = globals
        self.wrap_phi = wrap_phi

    def inputs(self) -> dict[str, keras.KerasTensor]:
        inputs = {
            "features": keras.Input((None, self.features), name="features"),
            "mask": keras.Input((None,), dtype="bool", name="mask"),
        }
        if self.globals:
            inputs["globals"] = keras.Input((self.globals,), name="globals")
        return inputs

    def compute_unscaled_cloud(self, inputs: Mapping[str, Tensor]) -> tuple[Cloud, list[Tensor]]:
        features = zero_padding(inputs["features"], inputs["mask"])
        if self.wrap_phi:
            features = ops.concatenate([features[..., :1], wrap_angle(features[..., 1:2]), features[..., 2:]], axis=-1)
        # The sort key is an arbitrary projection; it only has to differ between particles.
        key = ops.sum(features * np.cos(np.arange(self.features, dtype=np.float32)), axis=-1)
        order = ParticleOrder(key, inputs["mask"])
        features = order.sort_values(features)
        cloud = Cloud(
            mask=order.mask,
            slot=order.slots,
            points=features[..., :2],
            log_pt=ops.zeros_like(features[..., :1]),
            features=features,
            globals=inputs["globals"] if self.globals else ops.zeros_like(features[:, 0, :1]),
        )
        return cloud, []

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "features": self.features, "globals": self.globals, "wrap_phi": self.wrap_phi}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> GivenFeatures:
        return cls(**{"wrap_phi": False, **config})  # A model whose config has no `wrap_phi` was trained without it.
