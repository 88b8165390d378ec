"""The choice of a tree's root, when some leaves may be strays."""

from itertools import product
from typing import Any

import numpy as np
from keras import ops

from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import CompositeLayer, register_serializable
from lcag_tf.layers.subset.common.interface import EncodedLeaves
from lcag_tf.layers.subset.common.row_dense import RowDense
from lcag_tf.ops.sets import make_singletons
from lcag_tf.ops.tensors import LARGE_VALUE, add_last_axis, cast_to_float, gather_per_event, gather_slices

#: The number of an event's leaves that are stray candidates.
MAX_STRAYS = 10
#: Every subset of the stray candidates, [2 ** MAX_STRAYS, MAX_STRAYS].
_COMBINATIONS = np.array(list(product([0, 1], repeat=MAX_STRAYS)), dtype=np.float32)
_COMBINATION_SIZES = _COMBINATIONS.sum(axis=1)


@register_serializable
class RootFinder(CompositeLayer):
    """Proposes roots. A root is the event without some strays, and has at least two leaves.

    A combination of strays has the proposal score Σ s_i + c(stray count), with s from each leaf's embedding and c from
    the event's. All combinations of the ten leaves with the highest s are ranked by that score. A root's gain adds a
    term from the root's own embedding.

    Args:
        width: The width of the embeddings.
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> RootFinder(64)(leaves, count=8).shape[1]
        8
    """

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.leaf = RowDense(width, 1, gain=0.3)
        self.number = RowDense(width, MAX_STRAYS + 1, gain=0.3)
        self.head = RowDense(width, 1, gain=0.1)
        self.built = True

    def call(self, leaves: EncodedLeaves[object], *, count: int) -> Tensor:
        """Propose the roots with the highest scores.

        Args:
            leaves: The encoded events.
            count: The number of roots.

        Returns:
            [batch, count, leaves], ones on each root's leaves, by descending score; zeros if there are fewer roots.
        """
        candidates, scores = self._score_combinations(leaves)
        scores, indices = ops.top_k(ops.pad(scores, [[0, 0], [0, count]], constant_values=-LARGE_VALUE), count)
        strays = ops.matmul(gather_slices(_COMBINATIONS, ops.minimum(indices, len(_COMBINATIONS) - 1)), candidates)
        is_valid = add_last_axis(cast_to_float(scores > -LARGE_VALUE / 2))
        return (ops.expand_dims(leaves.all_leaves, 1) - strays) * is_valid

    def compute_gains[Traits](self, leaves: EncodedLeaves[Traits], roots: Tensor, embedding: Tensor) -> Tensor:
        """Compute each root's contribution to the logit of a tree.

        Args:
            leaves: The encoded events.
            roots: [batch, roots, leaves], ones on each root's leaves.
            embedding: [batch, roots, width].

        Returns:
            [batch, roots].
        """
        gains = ops.stop_gradient(self._score_roots(leaves, roots)) + 3 * ops.squeeze(self.head(embedding), -1)
        return ops.where(ops.sum(roots, axis=-1) > 0, gains, -LARGE_VALUE)

    def compute_proposal_loss[Traits](self, leaves: EncodedLeaves[Traits], true_root: Tensor) -> Tensor:
        """Compute the cross-entropy of the proposal score.

        Args:
            leaves: The encoded events.
            true_root: [batch, 1, leaves], ones on the true root's leaves.

        Returns:
            [batch].
        """
        candidates, scores = self._score_combinations(leaves)
        true_score = self._score_roots(leaves, true_root)
        missed_strays = (leaves.all_leaves - true_root[:, 0]) * (1 - ops.sum(candidates, axis=1))
        is_missed = ops.sum(missed_strays, axis=1, keepdims=True) > 0
        scores = ops.concatenate([scores, ops.where(is_missed, true_score, -LARGE_VALUE)], axis=1)
        return ops.logsumexp(scores, axis=1) - true_score[:, 0]

    def _score_roots[Traits](self, leaves: EncodedLeaves[Traits], roots: Tensor) -> Tensor:
        strays = ops.expand_dims(leaves.all_leaves, 1) - roots
        stray_count = ops.cast(ops.minimum(ops.sum(strays, axis=-1), MAX_STRAYS), "int32")
        leaf_scores = ops.squeeze(ops.matmul(strays, self.leaf(leaves.embedding)), -1)
        return 3 * (leaf_scores + gather_per_event(self.number(leaves.context), stray_count))

    def _score_combinations[Traits](self, leaves: EncodedLeaves[Traits]) -> tuple[Tensor, Tensor]:
        """Return the stray candidates as sets, [batch, MAX_STRAYS, leaves], and the score of each combination."""
        leaf_scores = ops.where(leaves.all_leaves > 0, 3 * ops.squeeze(self.leaf(leaves.embedding), -1), -LARGE_VALUE)
        leaf_scores = ops.pad(leaf_scores, [[0, 0], [0, MAX_STRAYS]], constant_values=-LARGE_VALUE)
        _, indices = ops.top_k(ops.stop_gradient(leaf_scores), MAX_STRAYS)
        singletons = ops.pad(make_singletons(leaves.all_leaves), [[0, 0], [0, MAX_STRAYS], [0, 0]])
        count_scores = gather_slices(self.number(leaves.context), _COMBINATION_SIZES.astype(np.int32), axis=1)
        scores = ops.matmul(gather_per_event(leaf_scores, indices), _COMBINATIONS.T) + 3 * count_scores
        max_stray_count = ops.relu(ops.sum(leaves.all_leaves, axis=1, keepdims=True) - 2)
        scores = ops.where(ops.less_equal(_COMBINATION_SIZES, max_stray_count), scores, -LARGE_VALUE)
        return gather_per_event(singletons, indices), scores
