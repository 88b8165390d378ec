"""The set scorer for leaves with PDG ids."""

from typing import Any

from keras import ops

from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import register_serializable
from lcag_tf.layers.subset.common.interface import EncodedLeaves, ScoredSets, SetScorer
from lcag_tf.layers.subset.common.mass_table import MassTable
from lcag_tf.layers.subset.identified.mass_peaks import MassPeaks
from lcag_tf.layers.subset.identified.particle_encoder import PAIR_EMBEDDING_DIM, ParticleTraits
from lcag_tf.ops.measurement import ERROR_UNIT
from lcag_tf.ops.momenta import METRIC
from lcag_tf.ops.tensors import (
    add_last_axis,
    cast_to_float,
    compute_norm,
    compute_precise_dot_products,
    compute_safe_sqrt,
    matmul_unrounded,
)

#: π⁰, K_S, Λ, D⁰, D⁺, D_s, D*⁰, D*⁺, D_s*, Λ_c, J/ψ, B⁰ and B⁺.
_PEAK_IDS = (111, 310, 3122, 421, 411, 431, 423, 413, 433, 4122, 443, 511, 521)
#: The approximate mass difference of a D* and a D, or of a D_s* and a D_s, in GeV.
_MASS_SPLITTING = 0.144
#: The half width of the Lorentzian around `_MASS_SPLITTING`, in GeV.
_SPLITTING_WIDTH = 0.006
_TABLE_DIM = 8
_SCALAR_FEATURE_COUNT = 17


@register_serializable
class ParticleScorer(SetScorer[ParticleTraits]):
    """Scores sets of leaves that have PDG ids. It is the counterpart of `SubsetScorer`.

    A set's features are its kinematics, a `MassTable` of its mass, its charge, its `MassPeaks`, the summed embeddings
    of the pairs that it separates, and whether one leaf adds the mass difference of a D* and a D.

    Args:
        width: The width of the `ParticleEncoder`'s embeddings, and of the hidden layers.
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> particles = ParticleEncoder(64)(p4, mask, np.array([[211, -211, 22]]))
        >>> ParticleScorer(64)(particles, np.array([[[1.0, 1, 0], [0, 1, 1]]])).logits.shape
        TensorShape([1, 2])
    """

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.peaks = MassPeaks(_PEAK_IDS)
        self.table = MassTable(_TABLE_DIM, (0.1, 0.012), rows=512, pace=3.0)
        self._create_mlp(len(_PEAK_IDS) + _TABLE_DIM + PAIR_EMBEDDING_DIM + _SCALAR_FEATURE_COUNT, width)

    def call(self, leaves: EncodedLeaves[ParticleTraits], members: Tensor) -> ScoredSets:
        """Score sets of leaves.

        Args:
            leaves: The output of `ParticleEncoder`.
            members: [batch, sets, leaves], ones on each set's leaves.

        Returns:
            The sets with their kinematics, embeddings [batch, sets, width] and logits [batch, sets].
        """
        momenta = leaves.momenta
        batch_size, set_count, slot_count = ops.shape(members)
        complements = ops.expand_dims(leaves.all_leaves, 1) - members
        p4 = matmul_unrounded(members, momenta.p4)
        complement_p4 = matmul_unrounded(complements, momenta.p4)
        mass = momenta.compute_mass(p4)
        log_mass = ops.log(mass)
        log_mass_gradient = momenta.compute_log_mass_gradient(members, p4, mass)
        resolution = ERROR_UNIT * compute_norm(log_mass_gradient)
        integer_sums = ops.matmul(members, ops.stack([leaves.traits.charge, leaves.all_leaves], axis=-1))
        charge, size = ops.unstack(integer_sums, 2, axis=-1)

        p3 = p4[..., :3]
        complement_p3 = complement_p4[..., :3]
        momentum = compute_norm(p3)
        complement_momentum = compute_norm(complement_p3)
        complement_mass = momenta.compute_mass(complement_p4)
        magnitudes = [mass, complement_mass, p4[..., 3], complement_p4[..., 3], momentum, complement_momentum]
        scalars = [
            *(cast_to_float(charge == value) for value in (-1, 0, 1)),
            *(cast_to_float(size == value) for value in (1, 2)),
            cast_to_float(size >= ops.sum(leaves.all_leaves, axis=1, keepdims=True) - 1),
            log_mass / 2,
            2.5 + ops.log(resolution + 3e-4) / 2,
            ops.sum(p3 * complement_p3, axis=-1) / (momentum * complement_momentum + 0.01),
        ]
        is_separated = add_last_axis(members) * ops.expand_dims(complements, -2)
        is_separated = ops.reshape(is_separated, [batch_size, set_count, slot_count * slot_count])
        features = [
            ops.stack(scalars, axis=-1),
            2 * ops.log1p(ops.relu(ops.stack(magnitudes, axis=-1))) - 1.5,
            _compute_splitting_features(leaves, members, p4, mass),
            self.peaks(mass, resolution, charge),
            self.table(log_mass),
            ops.matmul(is_separated, leaves.traits.pair_embedding),
        ]
        return ScoredSets(members, p4, mass, log_mass_gradient, *self._apply_mlp(leaves, members, features))


def _compute_splitting_features(
    leaves: EncodedLeaves[ParticleTraits], members: Tensor, p4: Tensor, mass: Tensor
) -> Tensor:
    """Sum a Lorentzian in m(set) − m(set without the leaf) over the photons and over the rest, [batch, sets, 2]."""
    squares = add_last_axis(ops.square(mass)) + ops.expand_dims(ops.square(leaves.mass), 1)
    remaining_mass = compute_safe_sqrt(squares - 2 * compute_precise_dot_products(p4, leaves.momenta.p4 * METRIC))
    residual = (add_last_axis(mass) - remaining_mass - _MASS_SPLITTING) / _SPLITTING_WIDTH
    is_photon = leaves.traits.is_photon
    return ops.matmul(members / (1 + ops.square(residual)), ops.stack([is_photon, 1 - is_photon], axis=-1))
