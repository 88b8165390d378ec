"""The boost to the rest frame, for events with a higher total momentum than any training event."""

from typing import Any

import keras
import numpy as np
from keras import ops

from abcnet_tf.core.types import Array, Tensor
from lcag_tf.layers.base import register_serializable
from lcag_tf.ops.momenta import METRIC, MIN_MASS_FRACTION, compute_bounded_mass
from lcag_tf.ops.tensors import LARGE_VALUE, add_last_axis, compute_norm

#: The momentum limit, as a multiple of the highest total momentum in `adapt`.
_LIMIT_FACTOR = 1.25


@register_serializable
class RestFrame(keras.layers.Layer):
    """Boosts each event whose total momentum exceeds a limit to its rest frame. `adapt` sets the limit.

    So a model that was trained on B mesons from the Υ(4S) can take one from a hadron collider. An event whose total
    is massless within rounding, such as collinear photons, has no rest frame and is unchanged.

    Args:
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> RestFrame()(np.ones((2, 5, 4))).shape
        TensorShape([2, 5, 4])
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.limit = self.add_weight((), keras.initializers.Constant(LARGE_VALUE), trainable=False, name="limit")
        self.built = True

    def call(self, p4: Tensor) -> Tensor:
        """Boost the events above the limit.

        Args:
            p4: [batch, leaves, 4], zero on padding.

        Returns:
            [batch, leaves, 4].
        """
        total = ops.sum(p4, axis=1, keepdims=True)
        total_p3 = total[..., :3]
        total_energy = total[..., 3:]
        mass_squared = ops.sum(total * total * METRIC, axis=-1, keepdims=True)
        mass = compute_bounded_mass(mass_squared, total_energy + 1e-9)
        energy = ops.sum(p4 * total * METRIC, axis=-1, keepdims=True) / mass
        p3 = p4[..., :3] - total_p3 * (p4[..., 3:] + energy) / (total_energy + mass)
        has_rest_frame = mass_squared > ops.square(MIN_MASS_FRACTION * total_energy)
        is_boosted = has_rest_frame & (add_last_axis(compute_norm(total_p3)) > self.limit)
        return ops.where(is_boosted, ops.concatenate([p3, energy], axis=-1), p4)

    def adapt(self, totals: Array) -> None:
        """Set the limit.

        Args:
            totals: [events, 4], the total four-momenta of training events.
        """
        self.limit.assign(_LIMIT_FACTOR * np.linalg.norm(totals[:, :3], axis=1).max())

    def exceeds_limit(self, totals: Array) -> Array:
        """Return whether the momentum of each of `totals` [events, 4] exceeds the limit, [events]."""
        return np.linalg.norm(totals[:, :3], axis=1) > self.limit.numpy()
