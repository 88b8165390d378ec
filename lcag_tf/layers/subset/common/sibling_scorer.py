"""A low-cost score for the union of two sets of leaves."""

from typing import Any, NamedTuple

from keras import ops

from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import CompositeLayer, register_serializable
from lcag_tf.layers.subset.common.interface import ScoredSets
from lcag_tf.layers.subset.common.mass_table import MassTable
from lcag_tf.layers.subset.common.row_dense import RowDense
from lcag_tf.ops.momenta import METRIC, compute_bounded_mass, encode_log_fraction
from lcag_tf.ops.tensors import add_last_axis, compute_dot_products, compute_precise_dot_products

_KEY_DIM = 12
_SLOPE_DIM = 4
#: The columns of `compute_features`.
_P4 = slice(0, 4)
_MASS_SQUARED = slice(4, 5)
_QUERY = slice(_MASS_SQUARED.stop, _MASS_SQUARED.stop + _KEY_DIM)
_QUERY_SLOPE = slice(_QUERY.stop, _QUERY.stop + _SLOPE_DIM)
_KEY = slice(_QUERY_SLOPE.stop, _QUERY_SLOPE.stop + _KEY_DIM)
_KEY_SLOPE = slice(_KEY.stop, _KEY.stop + _SLOPE_DIM)


class SiblingScores(NamedTuple):
    """The scores of the unions of groups and partners.

    Attributes:
        logits: [batch, groups, partners], the logit that they are siblings.
        log_peak_factors: [batch, groups, partners], the log factor on that probability for completing their parent.
    """

    logits: Tensor
    log_peak_factors: Tensor


@register_serializable
class SiblingScorer(CompositeLayer):
    """Scores whether a node or leaf u is a sibling of a group g of siblings, and whether it completes their parent.

    With m the mass of their union, the sibling logit is q_g·k_u + (q'_g·k'_u) ln m + T(m). Completion multiplies that
    probability by exp T'(m). T and T' are `MassTable`s, so no dense layer is evaluated per pair.

    Args:
        width: The width of the sets' embeddings.
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> scorer = SiblingScorer(64)
        >>> features = scorer.compute_features(subsets)
        >>> scorer(features, features, leaves.momenta.energy).logits.shape
        TensorShape([1, 3, 3])
    """

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.project = RowDense(width, 2 * (_KEY_DIM + _SLOPE_DIM), gain=0.5)
        self.coarse = MassTable(2, (0.008,), rows=1024, interpolate=False, pace=10.0)
        self.fine = MassTable(1, (1e-4,), interpolate=False, pace=10.0)
        self.built = True

    def compute_features(self, sets: ScoredSets) -> Tensor:
        """Return the features of `sets` that `call` takes, [batch, sets, n]."""
        return ops.concatenate([sets.p4, add_last_axis(ops.square(sets.mass)), self.project(sets.embedding)], axis=-1)

    def call(self, groups: Tensor, partners: Tensor, energy: Tensor) -> SiblingScores:
        """Score the union of each group with each partner.

        Args:
            groups: [batch, groups, n], from `compute_features`.
            partners: [batch, partners, n], from `compute_features`.
            energy: [batch, 1], the event's energy.

        Returns:
            The sibling logits, and T'(m).
        """
        group_squares = groups[..., _MASS_SQUARED]
        partner_squares = partners[..., _MASS_SQUARED]
        mass_squared = compute_precise_dot_products(
            ops.concatenate([groups[..., _P4] * (2 * METRIC), group_squares, ops.ones_like(group_squares)], axis=-1),
            ops.concatenate([partners[..., _P4], ops.ones_like(partner_squares), partner_squares], axis=-1),
        )
        mass = ops.stop_gradient(compute_bounded_mass(mass_squared, add_last_axis(energy)))
        log_mass = ops.log(mass)
        logits = compute_dot_products(groups[..., _QUERY], partners[..., _KEY])
        slopes = compute_dot_products(groups[..., _QUERY_SLOPE], partners[..., _KEY_SLOPE])
        logits += slopes * encode_log_fraction(mass * add_last_axis(1 / energy))
        logit_offsets, coarse_factors = ops.unstack(self.coarse(log_mass), 2, axis=-1)
        return SiblingScores(logits + logit_offsets, coarse_factors + ops.squeeze(self.fine(log_mass), -1))
