"""The encoder of leaves with PDG ids."""

from typing import Any, NamedTuple

from keras import ops

from abcnet_tf.core.ops.packing import zero_padding
from abcnet_tf.core.types import Tensor
from abcnet_tf.layers.inputs.particle_ids import encode_ids
from lcag_tf.layers.base import MaskedLayer, check_minimum, register_serializable
from lcag_tf.layers.subset.common.interface import EncodedLeaves
from lcag_tf.layers.subset.common.mass_table import MassTable
from lcag_tf.layers.subset.common.row_dense import RowDense
from lcag_tf.layers.subset.identified.mass_peaks import MassPeaks
from lcag_tf.ops.measurement import Measurement
from lcag_tf.ops.tensors import add_last_axis, cast_to_float, compute_dot_products, compute_norm, make_pair_mask
from lcag_tf.species import PHOTON, PION

#: The number of features of a pair that `ParticleScorer` receives.
PAIR_EMBEDDING_DIM = 16
#: π⁰, η, K_S, Λ, D⁰ and J/ψ. The photon pairs are fitted to the mass of the first.
_PAIR_PEAK_IDS = (111, 221, 310, 3122, 421, 443)
#: The number of columns of `encode_ids`, and the index of the charge among them.
_ID_FEATURE_COUNT = 17
_CHARGE_COLUMN = 14
_TABLE_DIM = 6
_LEAF_FEATURE_COUNT = 5
_PAIR_FEATURE_COUNT = 5
_EVENT_FEATURE_COUNT = 7
_BELIEF_PROPAGATION_STEPS = 3


class ParticleTraits(NamedTuple):
    """The traits of leaves with PDG ids.

    Attributes:
        sign: [batch, 1], -1 where the event has been charge-conjugated, and otherwise 1.
        charge: [batch, leaves], after that conjugation.
        is_photon: float32 [batch, leaves], 1 on photons.
        pair_logits: [batch, leaves, leaves], the logit that two leaves alone form a node.
        pair_embedding: [batch, leaves * leaves, PAIR_EMBEDDING_DIM].
    """

    sign: Tensor
    charge: Tensor
    is_photon: Tensor
    pair_logits: Tensor
    pair_embedding: Tensor


@register_serializable
class ParticleEncoder(MaskedLayer):
    """Embeds leaves that have PDG ids and momenta in GeV. It is the counterpart of `LeafEncoder`.

    An event and its charge conjugate are mapped to one canonical form, so each is a training example for both. Each
    pair gets the logit of being a node, under the constraint that a leaf is in at most one pair. The photons of
    likely pairs are then fitted to the π⁰ mass.

    Args:
        width: The width of the leaves' embeddings.
        edge_width: The width of the message passing.
        blocks: The number of message-passing rounds after the pairs' logits are computed.
        features: The number of additional features of each leaf.
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> ParticleEncoder(64)(np.ones((2, 5, 4)), np.ones((2, 5), bool), np.full((2, 5), 22)).embedding.shape
        TensorShape([2, 5, 64])
    """

    def __init__(self, width: int, *, edge_width: int = 24, blocks: int = 1, features: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_minimum(0, blocks=blocks, features=features)
        event_dim = _ID_FEATURE_COUNT + _EVENT_FEATURE_COUNT
        self.own = RowDense(_ID_FEATURE_COUNT + _LEAF_FEATURE_COUNT + event_dim + features, width, "relu")
        self.peaks = MassPeaks(_PAIR_PEAK_IDS)
        self.table = MassTable(_TABLE_DIM, (0.04,), rows=256)
        self.pair = RowDense(len(_PAIR_PEAK_IDS) + _TABLE_DIM + _PAIR_FEATURE_COUNT, edge_width)
        self.ends = [RowDense(width, 2 * edge_width, gain=0.7) for _ in range(blocks + 1)]
        self.pair_head = RowDense(edge_width, 1, gain=0.1)
        self.to_nodes = [RowDense(2 * width + 2 * edge_width + 1, width, "relu") for _ in range(blocks)]
        self.to_edges = [RowDense(edge_width + 2, edge_width) for _ in range(blocks)]
        self.bond = RowDense(edge_width, PAIR_EMBEDDING_DIM - 1, gain=0.3)
        self.event = RowDense(width + event_dim, width, "relu")
        self.mix = RowDense(2 * width + edge_width, width, "relu")
        self.embed = RowDense(width, width, gain=0.3)
        self.context = RowDense(width, width, gain=0.5)
        self.built = True

    def call(self, p4: Tensor, mask: Tensor, pdg_id: Tensor, features: Tensor = None) -> EncodedLeaves[ParticleTraits]:
        """Encode the leaves.

        Args:
            p4: [batch, leaves, 4], in GeV.
            mask: [batch, leaves], true on real leaves.
            pdg_id: [batch, leaves].
            features: [batch, leaves, features], or None if there are none.

        Returns:
            The encoded events, with embeddings [batch, leaves, width].
        """
        p4 = zero_padding(p4, mask)
        pdg_id = ops.where(mask, pdg_id, 0)
        all_leaves = cast_to_float(mask)
        leaf_weights = add_last_axis(all_leaves)
        sign = _choose_conjugation(p4, pdg_id)
        id_features = encode_ids(pdg_id * ops.cast(sign, pdg_id.dtype), "full")
        charge = id_features[..., _CHARGE_COLUMN]
        measurement = Measurement(p4, charge)

        leaf_kinematics, event_kinematics = _compute_kinematics(measurement, all_leaves, sign)
        event_features = ops.concatenate([ops.sum(id_features, axis=1) / 2, event_kinematics], axis=-1)
        leaf_inputs = [id_features, leaf_kinematics, ops.expand_dims(event_features, 1) * leaf_weights]
        if features is not None:
            leaf_inputs.append(zero_padding(features, mask))
        nodes = self.own(ops.concatenate(leaf_inputs, axis=-1))

        is_pair = cast_to_float(make_pair_mask(mask, diagonal=False))
        edges = _add_endpoints(self.pair(self._compute_pair_features(measurement, charge)), self.ends[0](nodes))
        pair_logits = 3 * ops.squeeze(self.pair_head(edges), -1)
        pair_logits = _compute_matching_logits(pair_logits + ops.swapaxes(pair_logits, 1, 2) - 2, is_pair)
        pair_probability = ops.stop_gradient(ops.sigmoid(pair_logits)) * is_pair
        matching = ops.stack([2 * pair_probability, ops.stop_gradient(ops.maximum(pair_logits, -8.0)) / 4], axis=-1)
        for to_node, to_edge, to_endpoints in zip(self.to_nodes, self.to_edges, self.ends[1:], strict=True):
            messages = [
                _sum_edges(edges, is_pair / 4),
                _sum_edges(edges, pair_probability),
                ops.matmul(pair_probability, nodes),
                ops.sum(pair_probability, axis=-1, keepdims=True),
            ]
            nodes += to_node(ops.concatenate([nodes, *messages], axis=-1))
            edges = _add_endpoints(to_edge(ops.concatenate([edges, matching], axis=-1)), to_endpoints(nodes))

        node_sum = ops.squeeze(ops.matmul(ops.expand_dims(all_leaves, 1), nodes), 1)
        event = self.event(ops.concatenate([node_sum / 8, event_features], axis=-1))
        mix_inputs = [nodes, _sum_edges(edges, is_pair / 4), ops.expand_dims(event, 1) * leaf_weights]
        pair_embedding = ops.concatenate([self.bond(edges) / 4, matching[..., :1]], axis=-1)
        pair_count = measurement.slot_count * measurement.slot_count
        pair_embedding = ops.reshape(pair_embedding, [measurement.batch_size, pair_count, PAIR_EMBEDDING_DIM])
        is_photon = cast_to_float(pdg_id == PHOTON)
        pi0_probability = pair_probability * add_last_axis(is_photon) * ops.expand_dims(is_photon, 1)
        momenta = measurement.fit_pair_masses(pi0_probability, self.peaks.log_masses[0])
        return EncodedLeaves(
            momenta=momenta,
            mass=momenta.compute_mass(momenta.p4),
            all_leaves=all_leaves,
            embedding=self.embed(self.mix(ops.concatenate(mix_inputs, axis=-1))) * leaf_weights,
            context=self.context(event),
            traits=ParticleTraits(sign, charge, is_photon, pair_logits, pair_embedding),
        )

    def _compute_pair_features(self, measurement: Measurement, charge: Tensor) -> Tensor:
        mass = measurement.pair_mass
        resolution = measurement.pair_resolution
        energy = measurement.momenta.p4[..., 3]
        scalars = [
            ops.log1p(mass),
            ops.log1p(ops.relu(add_last_axis(energy) + ops.expand_dims(energy, 1))),
            compute_dot_products(measurement.direction, measurement.direction),
            add_last_axis(charge) * ops.expand_dims(charge, 1),
            2 + ops.log(resolution) / 2,
        ]
        peaks = self.peaks(mass, resolution, add_last_axis(charge) + ops.expand_dims(charge, 1))
        return ops.concatenate([peaks, self.table(ops.log(mass)), ops.stack(scalars, axis=-1)], axis=-1)


def _choose_conjugation(p4: Tensor, pdg_id: Tensor) -> Tensor:
    """Return the sign of the energy-weighted charge, [batch, 1]. Kaons and leptons tag flavour; pions break ties."""
    charge = encode_ids(pdg_id, "full")[..., _CHARGE_COLUMN]
    weighted_charge = charge * p4[..., 3] * ops.where(ops.abs(pdg_id) == PION, 0.01, 1.0)
    return ops.where(ops.sum(weighted_charge, axis=1, keepdims=True) < 0, -1.0, 1.0)


def _compute_kinematics(measurement: Measurement, all_leaves: Tensor, sign: Tensor) -> tuple[Tensor, Tensor]:
    """Return the features of each leaf, [batch, leaves, n], and those of the event, [batch, n]."""
    momenta = measurement.momenta
    energy = momenta.energy
    total = ops.sum(momenta.p4, axis=1, keepdims=True)
    total_p3 = total[..., :3]
    total_momentum = compute_norm(total_p3)
    total_mass = momenta.compute_mass(total)
    leaf_features = [
        1 + ops.log(measurement.momentum + 0.01),
        2 * ops.log1p(measurement.momentum),
        4 * momenta.p4[..., 3] / energy,
        ops.squeeze(compute_dot_products(measurement.direction, total_p3), -1) / (total_momentum + 0.3),
        ops.log1p(ops.relu(total_mass - momenta.compute_mass(total - momenta.p4))),
    ]
    event_features = [
        ops.sum(all_leaves, axis=1, keepdims=True) / 4 - 2,
        sign / 4,
        2 * ops.log1p(total_momentum) - 1,
        2 * total_momentum / energy,
        4 * ops.log1p(ops.concatenate([total_mass, energy, energy + total_momentum], axis=-1)) - 6.5,
    ]
    return ops.stack(leaf_features, axis=-1), ops.concatenate(event_features, axis=-1)


def _add_endpoints(edges: Tensor, endpoints: Tensor) -> Tensor:
    """Return relu(e_ij + a_i + b_j), where a and b are the halves of `endpoints` [batch, leaves, 2 × edge width]."""
    first, second = ops.split(endpoints, 2, axis=-1)
    return ops.relu(edges + ops.expand_dims(first, 2) + ops.expand_dims(second, 1))


def _sum_edges(edges: Tensor, weights: Tensor) -> Tensor:
    """Return Σ_j w_ij e_ij, [batch, leaves, edge width]."""
    return ops.sum(edges * add_last_axis(weights), axis=2)


def _compute_matching_logits(logits: Tensor, is_pair: Tensor) -> Tensor:
    """Return each pair's marginal logit when no leaf may be in two pairs, by belief propagation."""
    weights = ops.exp(ops.clip(logits, -20.0, 10.0)) * is_pair
    # The probability that leaf i is in no pair, given that it is not paired with j.
    unmatched_probability = ops.ones_like(weights)
    for _ in range(_BELIEF_PROPAGATION_STEPS):
        messages = weights * ops.swapaxes(unmatched_probability, 1, 2)
        unmatched_probability = 1 / (1 + ops.matmul(messages, is_pair))
    return logits + ops.log(unmatched_probability * ops.swapaxes(unmatched_probability, 1, 2))
