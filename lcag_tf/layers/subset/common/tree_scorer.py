"""The scoring of complete trees."""

from typing import Any

from keras import ops

from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import CompositeLayer, register_serializable
from lcag_tf.layers.subset.common.interface import EncodedLeaves, ScoredSets
from lcag_tf.layers.subset.common.mass_table import MassTable
from lcag_tf.layers.subset.common.row_dense import RowDense
from lcag_tf.ops.momenta import encode_log_fraction
from lcag_tf.ops.tensors import (
    add_last_axis,
    cast_to_float,
    compute_dot_products,
    compute_norm,
    make_off_diagonal_mask,
    matmul_unrounded,
)
from lcag_tf.ops.tree_rows import TreeRows

_RESIDUAL_DIM = 4
_DECAY_FEATURE_COUNT = 10
_Q_TABLE_DIM = 6


@register_serializable
class TreeScorer(CompositeLayer):
    """Corrects the sum of a tree's node gains, with an MLP on each node and another on the sum over the nodes.

    A node's inputs are its own, its children's and its parent's embeddings; its decay (the child count, the Q value
    and its resolution, and the phase-space volume); and the tree's other nodes, each weighted by the correlation of
    the two masses' errors.

    Args:
        width: The width of the sets' embeddings.
        units: The number of units of the hidden layers.
        freed_table: Whether the Q value also passes through a `MassTable`, for decays such as D* → D π.
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> corrections, _ = TreeScorer(64)(leaves, subsets, np.array([[[1.0, 0, 0], [1, 1, 0], [1, 0, 1]]]))
    """

    def __init__(self, width: int, units: int = 64, *, freed_table: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.own = RowDense(width, units, gain=0.5)
        self.up = RowDense(width, units, gain=0.5)
        self.down = RowDense(width, units, gain=0.5)
        self.leaf = RowDense(width, units, gain=0.5)
        self.pull = RowDense(width, _RESIDUAL_DIM)
        self.freed = MassTable(_Q_TABLE_DIM, (0.25, 0.03), rows=512, pace=3.0) if freed_table else None
        feature_count = _DECAY_FEATURE_COUNT + 2 * _RESIDUAL_DIM + 1 + _Q_TABLE_DIM * freed_table
        self.decay = RowDense(feature_count, units, gain=0.7)
        self.second = RowDense(units, units, "relu")
        self.whole = RowDense(units + width, units, "relu")
        self.head = RowDense(2 * units, 1, gain=0.1)
        self.built = True

    def call(self, leaves: EncodedLeaves[object], nodes: ScoredSets, is_selected: Tensor) -> tuple[Tensor, Tensor]:
        """Score trees.

        Args:
            leaves: The encoded events.
            nodes: The candidate nodes, [batch, candidates]. The roots come first.
            is_selected: [batch, trees, candidates], ones on each tree's nodes, which include one root.

        Returns:
            The corrections to the trees' logits, [batch, trees], and the trees' embeddings, [batch, trees, units].
        """
        rows = TreeRows(nodes.members, is_selected)
        decay_features, q_fraction = _compute_decay_features(leaves, nodes, rows)
        features = [decay_features, self._compute_correlation_features(nodes, rows, is_selected)]
        if self.freed is not None:
            mass = ops.squeeze(rows.gather_nodes(add_last_axis(nodes.mass)), -1)
            features.append(self.freed(ops.log(q_fraction * mass)))
        # The leaves that are a node's children are all of its leaves, without those of its child nodes.
        leaf_sums = ops.matmul(nodes.members, self.leaf(leaves.embedding))
        hidden = (
            rows.gather_nodes(self.own(nodes.embedding) + leaf_sums)
            + rows.sum_children(rows.gather_nodes(self.up(nodes.embedding) - leaf_sums))
            + rows.gather_parents(self.down(nodes.embedding))
            + self.decay(ops.concatenate(features, axis=-1))
        )
        node_sums = rows.sum_per_tree(self.second(ops.relu(hidden)))
        context = ops.tile(ops.expand_dims(leaves.context, 1), [1, is_selected.shape[1], 1])
        embedding = self.whole(ops.concatenate([node_sums / 2, context], axis=-1))
        return 2 * ops.squeeze(self.head(ops.concatenate([node_sums, embedding], axis=-1)), -1), embedding

    def _compute_correlation_features(self, nodes: ScoredSets, rows: TreeRows, is_selected: Tensor) -> Tensor:
        """Return Σ ρ z, z_n Σ ρ z and Σ ρ² over the other nodes of each node n's tree, with a learned residual z."""
        direction = nodes.log_mass_gradient / add_last_axis(compute_norm(nodes.log_mass_gradient) + 1e-3)
        is_other = cast_to_float(make_off_diagonal_mask(rows.candidate_count))
        correlation = rows.gather_nodes(compute_dot_products(direction, direction) * is_other)
        correlation *= rows.packing.broadcast_to_rows(ops.reshape(is_selected, [-1, rows.candidate_count]))
        residuals = self.pull(nodes.embedding)
        weighted_sums = rows.sum_candidates(correlation, residuals)
        square_sums = ops.sum(ops.square(correlation), axis=-1, keepdims=True)
        return ops.concatenate([weighted_sums, weighted_sums * rows.gather_nodes(residuals), square_sums], axis=-1)


def _compute_decay_features(leaves: EncodedLeaves[object], nodes: ScoredSets, rows: TreeRows) -> tuple[Tensor, Tensor]:
    """Return each node's features [rows, _DECAY_FEATURE_COUNT] from its own and its children's masses, and Q / m."""

    def stack_mass_terms(mass: Tensor) -> Tensor:
        return ops.stack([ops.ones_like(mass), mass, ops.square(mass), ops.log(mass)], axis=-1)

    energy = leaves.momenta.energy
    relative_mass = nodes.mass / energy
    leaf_terms = rows.gather_nodes(matmul_unrounded(nodes.members, stack_mass_terms(leaves.mass / energy)))
    node_terms = rows.gather_nodes(stack_mass_terms(relative_mass))
    child_terms = leaf_terms + rows.sum_children(node_terms - leaf_terms)
    child_count, mass_sum, square_sum, log_sum = ops.unstack(child_terms, 4, axis=1)
    _, mass, mass_squared, log_mass = ops.unstack(node_terms, 4, axis=1)
    q_fraction = ops.maximum(1 - mass_sum / mass, 1e-3)
    # For two children, (m₁ − m₂)² = 2 Σ m² − (Σ m)², and `two_body_momentum` is 2 p* / m.
    asymmetry = (2 * square_sum - mass_sum * mass_sum) / mass_squared
    two_body_momentum = ops.sqrt(ops.clip(q_fraction * (2 - q_fraction) * (1 - asymmetry), 1e-6, 1.0))
    mass_gradient = rows.gather_nodes(nodes.log_mass_gradient * add_last_axis(relative_mass))
    q_resolution = compute_norm(mass_gradient - rows.sum_children(mass_gradient)) / mass
    is_two_body = cast_to_float(child_count < 2.5)
    extra_children = child_count - 2
    features = [
        # The first three are the terms of the log phase-space volume.
        is_two_body * ops.log(two_body_momentum),
        extra_children * log_mass / 2,
        extra_children * ops.log(q_fraction) / 2,
        extra_children,
        is_two_body,
        2 * q_fraction,
        encode_log_fraction(q_fraction),
        encode_log_fraction(q_resolution),
        cast_to_float(rows.has_parent),
        (log_sum - child_count * log_mass) / 4,
    ]
    return ops.stack(features, axis=-1), q_fraction
