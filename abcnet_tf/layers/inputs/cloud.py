"""The interface between the input layers and the networks."""

from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypedDict

import keras
from keras import ops

from abcnet_tf.core.ops.indexing import compute_flat_indices, gather_slots, get_axis_length, get_index_dtype
from abcnet_tf.core.ops.packing import Packing, zero_padding
from abcnet_tf.core.types import Columns, Tensor
from abcnet_tf.layers.neighbours import Graph
from abcnet_tf.layers.standardize import Standardize

#: The relative increase of ΔR² per slot, which exceeds the float32 rounding error of ΔR².
_TIE_MARGIN = 3e-5


class Cloud(TypedDict):
    """A padded batch of particles in a canonical order, which does not depend on the order of the input.

    Attributes:
        mask: [batch, particles], true on real particles.
        points: [batch, particles, 2], η and φ.
        log_pt: [batch, particles, 1].
        features: [batch, particles, features].
        globals: [batch, globals], the per-event features.
        slot: [batch, particles], each particle's slot in the input, or -1 on padding. Requires `with_slots`.
        log_priority: [batch, particles, 1], the descending sort key, if it differs from `log_pt`.
        partner_slot: [batch, particles], the slot of another particle that may have the same label.
        partner_score: [batch, particles, 1], the strength of that association, from 0 to 1.
    """

    mask: Tensor
    points: Tensor
    log_pt: Tensor
    features: Tensor
    globals: Tensor
    slot: NotRequired[Tensor]
    log_priority: NotRequired[Tensor]
    partner_slot: NotRequired[Tensor]
    partner_score: NotRequired[Tensor]


class CloudInput(keras.layers.Layer):
    """Base class of the layers that convert a model's named inputs to a standardized `Cloud`, in float32.

    Args:
        min_global_scale: The lower bound of the scales of the linearly scaled per-event features.
        robust_features: The number of trailing per-particle features that `Standardize` scales robustly.
        robust_globals: The same for the per-event features.
        feature_gains: A constant factor for each standardized per-particle feature. Default: 1.
        global_gains: The same for the per-event features.
        **kwargs: Passed to `keras.layers.Layer`.
    """

    #: The max number of particles that are kept, or None to keep all.
    max_particles: int | None = None

    def __init__(
        self,
        *,
        min_global_scale: float = 0.0,
        robust_features: int = 0,
        robust_globals: int = 0,
        feature_gains: Sequence[float] | None = None,
        global_gains: Sequence[float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.scale_features = Standardize(robust_features=robust_features, gains=feature_gains, name="scale_features")
        self.scale_globals = Standardize(
            min_scale=min_global_scale, robust_features=robust_globals, gains=global_gains, name="scale_globals"
        )

    def inputs(self) -> dict[str, keras.KerasTensor]:
        """Create the Keras inputs of this layer.

        Returns:
            A new `keras.Input` for each input name.
        """
        raise NotImplementedError

    def compute_unscaled_cloud(self, inputs: Mapping[str, Tensor]) -> tuple[Cloud, list[Tensor]]:
        """Compute the features, without standardizing them.

        Args:
            inputs: A padded batch, with the names of `inputs()`.

        Returns:
            The cloud, with the `slots` of its `ParticleOrder` as `slot`; and additional per-particle features,
            each [batch, particles, features], which are appended without standardization.
        """
        raise NotImplementedError

    def adapt(self, sample: Columns) -> None:
        """Compute the centers and the scales of the features.

        Args:
            sample: Padded training events, with the names of `inputs()`.
        """
        inputs = {name: ops.convert_to_tensor(sample[name], spec.dtype) for name, spec in self.inputs().items()}
        cloud = keras.tree.map_structure(ops.convert_to_numpy, self.compute_unscaled_cloud(inputs)[0])
        self.scale_features.adapt(cloud["features"][cloud["mask"]])
        self.scale_globals.adapt(cloud["globals"])

    def build(self, inputs_shape: Any) -> None:
        """Do nothing: each `Standardize` layer is built by its first call."""

    def call(self, inputs: Mapping[str, Tensor], with_slots: bool = False) -> Cloud:
        cloud, appended_features = self.compute_unscaled_cloud(inputs)
        slots = cloud.pop("slot")
        if with_slots:
            cloud["slot"] = ops.where(cloud["mask"], slots, -1)
        features = ops.concatenate([self.scale_features(cloud["features"]), *appended_features], axis=-1)
        cloud["features"] = zero_padding(features, cloud["mask"])
        cloud["globals"] = self.scale_globals(cloud["globals"])
        return cloud

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "feature_gains": self.scale_features.gains,
            "global_gains": self.scale_globals.gains,
        }


class ParticleOrder:
    """The permutation of each event that puts its real particles first, by descending `key`.

    Args:
        key: [batch, particles], the sort key.
        mask: [batch, particles], true on real particles.

    Attributes:
        slots: [batch, particles], the input slot of each sorted particle.
        mask: [batch, particles], the sorted mask.
    """

    def __init__(self, key: Tensor, mask: Tensor) -> None:
        _, slots = ops.top_k(ops.where(mask, key, float("-inf")), get_axis_length(mask, 1))
        self.slots = ops.cast(slots, get_index_dtype())
        self._flat_indices = compute_flat_indices(self.slots)
        self.mask = ops.squeeze(self.sort_values(ops.expand_dims(ops.cast(mask, "bool"), -1)), -1)

    def sort_values(self, values: Tensor) -> Tensor:
        """Apply the permutation to `values` [batch, particles, features]."""
        return gather_slots(values, self._flat_indices)


def build_delta_r_graph(
    cloud: Cloud, packing: Packing, k: int, *, among: int | None = None, pull: float = 0.0
) -> Graph:
    """Build the kNN graph in ΔR. The cloud's canonical order breaks ties, such as those on a calorimeter grid.

    Args:
        cloud: The particles.
        packing: The packing of the cloud's mask.
        k: The number of neighbours.
        among: See `Graph`.
        pull: ΔR² is divided by the neighbour's priority (by default its pT) to this power.

    Returns:
        The graph over the rows of `packing`.
    """
    divisors = ops.exp(pull * packing.pack_rows(cloud.get("log_priority", cloud["log_pt"]))) if pull else None
    points = packing.pack_rows(cloud["points"])
    return Graph(packing, points, k, "delta_r", tie_margin=_TIE_MARGIN, among=among, pull=divisors)
