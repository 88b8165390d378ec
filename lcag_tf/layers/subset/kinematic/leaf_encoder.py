"""The encoder of anonymous leaves."""

from typing import Any, NamedTuple

from keras import ops

from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import MaskedLayer, check_minimum, register_serializable
from lcag_tf.layers.message_passing.edge_to_node import EdgeToNode
from lcag_tf.layers.message_passing.node_to_edge import NodeToEdge
from lcag_tf.layers.message_passing.nri_block import NRIBlock
from lcag_tf.layers.subset.common.interface import EncodedLeaves
from lcag_tf.layers.subset.common.mass_table import MassTable
from lcag_tf.layers.subset.common.row_dense import RowDense
from lcag_tf.ops.graph import create_leaf_graph
from lcag_tf.ops.momenta import Momenta, encode_log_fraction
from lcag_tf.ops.tensors import add_last_axis, cast_to_float, compute_norm

#: The number of fingerprints that an event predicts for its nodes.
KEY_COUNT = 8
_MASS_EMBEDDING_DIM = 16
_EVENT_PHASE_COUNT = 96
_SET_PHASE_COUNT = 20
_LEAF_DIM = 48
_EVENT_DIM = 192


class Fingerprints(NamedTuple):
    """The traits of anonymous leaves.

    Attributes:
        phases: [batch, leaves, n], fixed random functions of each leaf's mass.
        keys: [batch, 2 n, KEY_COUNT], the fingerprints that the event predicts for its nodes.
    """

    phases: Tensor
    keys: Tensor


def compute_fingerprint(phase_sums: Tensor) -> Tensor:
    """Hash a multiset of masses, given its summed phases: [..., n] → [..., 2 n]. Hashes are nearly orthogonal."""
    return ops.concatenate([ops.sin(phase_sums), ops.cos(phase_sums)], axis=-1)


@register_serializable
class LeafEncoder(MaskedLayer):
    """Embeds each leaf from its mass and energy, from NRI message passing over its pairs, and from the event.

    The event is encoded by the sum of its leaves' embeddings, and by a fingerprint of its leaves' masses: the sines
    and cosines of Σ_i φ(m_i), for fixed random functions φ. All outputs are invariant under rotations.

    Args:
        width: The width of the embeddings.
        edge_width: The width of the message passing.
        blocks: The number of `NRIBlock`s between node-to-edge and edge-to-node.
        features: The number of additional features of each leaf.
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> LeafEncoder(64)(MomentumFit()(p4, mask), mask).embedding.shape[-1]
        64
    """

    def __init__(self, width: int, *, edge_width: int = 16, blocks: int = 1, features: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_minimum(0, blocks=blocks, features=features)
        self.kind = MassTable(_MASS_EMBEDDING_DIM, (0.1, 0.01), rows=256, pace=1.0, spread=0.5)
        self.phases = MassTable(_EVENT_PHASE_COUNT, (0.1,), rows=128, spread=1.5, trainable=False)
        self.own = RowDense(_MASS_EMBEDDING_DIM + 4 + features, _LEAF_DIM, "relu")
        self.wide_event = RowDense(2 * _EVENT_PHASE_COUNT + _LEAF_DIM + 3, _EVENT_DIM, "relu")
        self.event = RowDense(_EVENT_DIM, 2 * width, "relu")
        self.pair_mass = MassTable(edge_width, (0.08, 0.01), rows=512)
        self.to_edge = NodeToEdge(edge_width)
        self.to_node = EdgeToNode(self_edges=False)
        self.to_edge.build((None, _LEAF_DIM))
        self.blocks = [NRIBlock(edge_width, batch_norm=False) for _ in range(blocks)]
        for block in self.blocks:
            block.build((None, edge_width))
        self.mix = RowDense(_LEAF_DIM + edge_width + 2 * width, 2 * width, "relu")
        self.embed = RowDense(2 * width, width, gain=0.3)
        self.context = RowDense(2 * width, width, gain=0.5)
        self.keys = RowDense(_EVENT_DIM, 2 * _SET_PHASE_COUNT * KEY_COUNT, gain=0.1)
        self.built = True

    def call(self, momenta: Momenta, mask: Tensor, features: Tensor = None) -> EncodedLeaves[Fingerprints]:
        """Encode the leaves.

        Args:
            momenta: The output of `MomentumFit`.
            mask: [batch, leaves], true on real leaves.
            features: [batch, leaves, features], or None if there are none.

        Returns:
            The encoded events, with embeddings [batch, leaves, width].
        """
        graph = create_leaf_graph(mask)
        packing = graph.nodes
        p4 = momenta.p4
        energy = momenta.energy
        mass = momenta.compute_mass(p4)
        fractions = ops.stack([p4[..., 3], compute_norm(p4[..., :3]), mass], axis=-1) / add_last_axis(energy)
        kinematics = ops.concatenate([4 * fractions[..., :1], encode_log_fraction(fractions)], axis=-1)
        log_mass = ops.squeeze(packing.pack_rows(add_last_axis(ops.log(mass))), -1)
        leaf_inputs = [self.kind(log_mass), packing.pack_rows(kinematics)]
        if features is not None:
            leaf_inputs.append(packing.pack_rows(features))
        nodes = self.own(ops.concatenate(leaf_inputs, axis=-1))

        phases = self.phases(log_mass)
        total_mass = momenta.compute_mass(ops.sum(p4, axis=1, keepdims=True))
        event_inputs = [
            compute_fingerprint(packing.sum_per_event(phases)),
            packing.sum_per_event(nodes) / 8,
            packing.count_per_event() / 8,
            total_mass / energy,
            ops.log(total_mass) / 4,
        ]
        event_hidden = self.wide_event(ops.concatenate(event_inputs, axis=-1))
        event = self.event(event_hidden)
        keys = ops.reshape(self.keys(event_hidden) / 4, [-1, 2 * _SET_PHASE_COUNT, KEY_COUNT])

        log_pair_mass = ops.squeeze(graph.pack_edges(add_last_axis(ops.log(momenta.compute_pair_mass(mass)))), -1)
        edges = ops.relu(self.to_edge.call_packed(nodes, graph) + self.pair_mass(log_pair_mass))
        for block in self.blocks:
            edges += block.call_packed(edges, graph)
        messages = self.to_node.call_packed(edges, graph)
        hidden = self.mix(ops.concatenate([nodes, messages, packing.broadcast_to_rows(event)], axis=-1))
        return EncodedLeaves(
            momenta=momenta,
            mass=mass,
            all_leaves=cast_to_float(mask),
            embedding=packing.unpack_rows(self.embed(hidden)),
            context=self.context(event),
            traits=Fingerprints(packing.unpack_rows(phases[:, :_SET_PHASE_COUNT]), keys),
        )
