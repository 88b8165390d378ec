"""Message passing between candidate nodes."""

from typing import Any, NamedTuple

from keras import ops

from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import CompositeLayer, register_serializable
from lcag_tf.layers.subset.common.interface import ScoredSets
from lcag_tf.layers.subset.common.row_dense import RowDense
from lcag_tf.ops.sets import SetRelations
from lcag_tf.ops.tensors import add_last_axis, cast_to_float

_STATE_DIM = 15
_MESSAGE_DIM = 7
_HIDDEN_DIM = 32
#: The set's logit, the summed probabilities of its subsets and of its supersets, and three sums over crossing sets.
_SCALAR_COUNT = 6


class NodeScores(NamedTuple):
    """The scores of candidate nodes.

    Attributes:
        logits: [batch, sets], the logit that the set is a node.
        gains: [batch, sets], the set's contribution to the logit of a tree that has it.
    """

    logits: Tensor
    gains: Tensor


@register_serializable
class PeerScorer(CompositeLayer):
    """Corrects a set's logit with messages from the candidates that are its subsets, its supersets, or cross it.

    Each message is weighted by its sender's probability. So a likely child raises the logit, and a likely crossing
    candidate lowers it. The search applies the layer repeatedly, which propagates evidence through the tree.

    Args:
        width: The width of the sets' embeddings.
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> scorer = PeerScorer(64)
        >>> features = scorer.compute_features(subsets)
        >>> scorer(subsets.members, features, (subsets.members, features, subsets.logits)).logits.shape
        TensorShape([1, 3])
    """

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.project = RowDense(width, _STATE_DIM + 2 * _MESSAGE_DIM, gain=0.7)
        self.hidden = RowDense(_STATE_DIM + 2 * _MESSAGE_DIM + _SCALAR_COUNT, _HIDDEN_DIM, "relu")
        self.head = RowDense(_HIDDEN_DIM, 2, gain=0.1)
        self.built = True

    def compute_features(self, sets: ScoredSets) -> Tensor:
        """Return the features of `sets` that `call` takes, [batch, sets, n]."""
        return ops.concatenate([add_last_axis(sets.logits), self.project(sets.embedding)], axis=-1)

    def call(self, members: Tensor, features: Tensor, peers: tuple[Tensor, Tensor, Tensor]) -> NodeScores:
        """Score sets, given the candidates.

        Args:
            members: [batch, sets, leaves], ones on each set's leaves.
            features: [batch, sets, n], from `compute_features`.
            peers: The members, the features and the logits [batch, candidates] of the candidates.

        Returns:
            The corrected logits, and the gains.
        """
        peer_members, peer_features, peer_logits = peers
        peer_logits = add_last_axis(peer_logits)
        probability = ops.sigmoid(peer_logits)
        upward, downward = ops.split(peer_features[..., 1 + _STATE_DIM :] * probability, 2, axis=-1)
        conflict = [probability, probability * probability, ops.minimum(ops.relu(peer_logits), 10.0)]
        relations = SetRelations(members, peer_members)
        messages = [
            ops.matmul(cast_to_float(relations.is_superset), ops.concatenate([upward, probability], axis=-1)),
            ops.matmul(cast_to_float(relations.is_subset), ops.concatenate([downward, probability], axis=-1)),
            ops.log1p(ops.matmul(cast_to_float(relations.is_crossing), ops.concatenate(conflict, axis=-1))),
        ]
        logits = features[..., 0]
        inputs = ops.concatenate([add_last_axis(logits / 4), features[..., 1 : 1 + _STATE_DIM], *messages], axis=-1)
        outputs = 3 * self.head(self.hidden(self.hidden.flatten_to_rows(inputs)))
        logit_offset, gain_offset = ops.unstack(ops.reshape(outputs, [*ops.shape(logits), 2]), 2, axis=-1)
        logits += logit_offset
        return NodeScores(logits, ops.stop_gradient(logits) + gain_offset)
