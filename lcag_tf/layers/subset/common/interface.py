"""The types that connect either variant's encoder and set scorer to the layers that both variants use."""

from typing import NamedTuple

from keras import ops

from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import CompositeLayer
from lcag_tf.layers.subset.common.row_dense import RowDense
from lcag_tf.ops.momenta import Momenta


class EncodedLeaves[Traits](NamedTuple):
    """A batch of encoded events. The layers that both variants use do not read `traits`.

    Attributes:
        momenta: The four-momenta, after any fit.
        mass: [batch, leaves], their masses.
        all_leaves: float32 [batch, leaves], the set of all leaves: 1 on real leaves and 0 on padding.
        embedding: [batch, leaves, width], zero on padding.
        context: [batch, width], the event's embedding.
        traits: What only the variant's own `SetScorer` reads: `Fingerprints` or `ParticleTraits`.
    """

    momenta: Momenta
    mass: Tensor
    all_leaves: Tensor
    embedding: Tensor
    context: Tensor
    traits: Traits


class ScoredSets(NamedTuple):
    """Sets of leaves, as a `SetScorer` returns them.

    Attributes:
        members: [batch, sets, leaves], ones on each set's leaves.
        p4: [batch, sets, 4], the summed four-momentum.
        mass: [batch, sets], its mass.
        log_mass_gradient: [batch, sets, errors], from `Momenta.compute_log_mass_gradient`.
        embedding: [batch, sets, width].
        logits: [batch, sets], the logit that the set is a node.
    """

    members: Tensor
    p4: Tensor
    mass: Tensor
    log_mass_gradient: Tensor
    embedding: Tensor
    logits: Tensor


class SetScorer[Traits](CompositeLayer):
    """The base class of the set scorers: an MLP on a set's features, its leaves' embeddings and the event's context."""

    def call(self, leaves: EncodedLeaves[Traits], members: Tensor) -> ScoredSets:
        """Score sets of leaves.

        Args:
            leaves: The encoded events, from the encoder of the same variant.
            members: [batch, sets, leaves], ones on each set's leaves.

        Returns:
            The sets with their kinematics, embeddings and logits.
        """
        raise NotImplementedError

    def _create_mlp(self, feature_count: int, width: int) -> None:
        self.first = RowDense(feature_count, width, gain=0.7)
        self.second = RowDense(width, width, "relu")
        self.head = RowDense(width, 1, gain=0.1)
        self.built = True

    def _apply_mlp(
        self, leaves: EncodedLeaves[Traits], members: Tensor, features: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Return the embeddings and the logits of sets, given their `features`, each [batch, sets, n]."""
        # The context enters the sum as one more leaf, which is in every set.
        members = ops.pad(members, [[0, 0], [0, 0], [0, 1]], constant_values=1.0)
        sums = ops.matmul(members, ops.concatenate([leaves.embedding, ops.expand_dims(leaves.context, 1)], axis=1))
        projected = self.first(self.first.flatten_to_rows(ops.concatenate(features, axis=-1)))
        embedding = self.second(ops.relu(self.second.flatten_to_rows(sums) + projected))
        shape = ops.shape(sums)
        return ops.reshape(embedding, shape), ops.reshape(3 * self.head(embedding), shape[:2])
