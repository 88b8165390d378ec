"""The set scorer for anonymous leaves."""

from typing import Any

from keras import ops

from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import register_serializable
from lcag_tf.layers.subset.common.interface import EncodedLeaves, ScoredSets, SetScorer
from lcag_tf.layers.subset.common.mass_table import MassTable
from lcag_tf.layers.subset.kinematic.leaf_encoder import KEY_COUNT, Fingerprints, compute_fingerprint
from lcag_tf.ops.momenta import encode_log_fraction
from lcag_tf.ops.tensors import add_last_axis, compute_norm, compute_safe_sqrt, matmul_unrounded

_TABLE_DIM = 8
_KINEMATIC_FEATURE_COUNT = 9


@register_serializable
class SubsetScorer(SetScorer[Fingerprints]):
    """An MLP on the sum of a set's leaf embeddings, the event's context, a `MassTable` of its mass, and kinematics.

    The kinematic features are the set's mass, energy and momentum, the mass of its complement, its Q value, and its
    mass resolution per unit of relative momentum error, from which the network learns the width of a peak. A further
    input is the similarity of the set's fingerprint to those that the event predicts.

    Args:
        width: The width of the `LeafEncoder`'s embeddings, and of the hidden layers.
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> SubsetScorer(64)(leaves, np.array([[[1.0, 1, 0], [0, 1, 1]]])).logits.shape
        TensorShape([1, 2])
    """

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.table = MassTable(_TABLE_DIM)
        self._create_mlp(2 * _TABLE_DIM + _KINEMATIC_FEATURE_COUNT + KEY_COUNT, width)

    def call(self, leaves: EncodedLeaves[Fingerprints], members: Tensor) -> ScoredSets:
        """Score sets of leaves.

        Args:
            leaves: The output of `LeafEncoder`.
            members: [batch, sets, leaves], ones on each set's leaves.

        Returns:
            The sets with their kinematics, embeddings [batch, sets, width] and logits [batch, sets].
        """
        momenta = leaves.momenta
        p4 = matmul_unrounded(members, momenta.p4)
        mass = momenta.compute_mass(p4)
        log_mass_gradient = momenta.compute_log_mass_gradient(members, p4, mass)
        px, py, pz, energy = ops.unstack(p4, 4, axis=-1)
        mass_fraction = mass / momenta.energy
        complement_fraction = momenta.compute_mass(ops.sum(momenta.p4, axis=1, keepdims=True) - p4) / momenta.energy
        momentum_fraction = compute_safe_sqrt(px * px + py * py + pz * pz) / momenta.energy
        q_fraction = 1 - ops.sum(members * ops.expand_dims(leaves.mass, 1), axis=-1) / mass
        resolution = add_last_axis(encode_log_fraction(compute_norm(log_mass_gradient)))
        peaks = self.table(ops.log(mass))
        fingerprint = compute_fingerprint(matmul_unrounded(members, leaves.traits.phases))
        features = [
            2 * ops.stack([mass_fraction, complement_fraction, energy / momenta.energy, momentum_fraction], axis=-1),
            encode_log_fraction(ops.stack([mass_fraction, complement_fraction, momentum_fraction, q_fraction], -1)),
            resolution,
            peaks,
            peaks * resolution,
            ops.matmul(fingerprint, leaves.traits.keys),
        ]
        return ScoredSets(members, p4, mass, log_mass_gradient, *self._apply_mlp(leaves, members, features))
