"""A pair encoder with ABCNet's graph attention."""

from typing import Any

from keras import ops

from abcnet_tf.core.types import Tensor
from abcnet_tf.layers import GAPLayer, Graph
from lcag_tf.layers.base import check_minimum, register_serializable
from lcag_tf.layers.message_passing.mlp import MLP
from lcag_tf.layers.pairwise.attention_encoder import AttentionEncoder
from lcag_tf.ops.graph import LeafGraph


@register_serializable
class GAPEncoder(AttentionEncoder):
    """Leaves → MLP → blocks → node-to-edge → MLP → logits. A block is h' = MLP([h, attention, graph]).

    The attention and graph features are those of a `GAPLayer` over each leaf's nearest neighbours in the space of h.
    The inputs and outputs are those of `PairEncoder`.

    Args:
        classes: The highest generation plus one.
        width: The number of units of every hidden layer, a multiple of `heads`.
        blocks: The number of blocks.
        k: The number of neighbours of a leaf, including the leaf itself.
        heads: The number of attention heads of each block.
        final_mlps: The number of perceptrons on the pairs.
        dropout: The fraction of units that are dropped in training.
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> GAPEncoder(6, 32)(np.ones((2, 5, 4)), np.ones((2, 5), bool)).shape
        TensorShape([2, 5, 5, 6])
    """

    def __init__(
        self,
        classes: int,
        width: int,
        *,
        blocks: int = 2,
        k: int = 10,
        heads: int = 2,
        final_mlps: int = 1,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(classes, width, heads, dropout, **kwargs)
        check_minimum(1, blocks=blocks)
        self.gaps = [GAPLayer(width // heads, k=k, heads=heads, anchored=True) for _ in range(blocks)]
        self.node_mlps = [MLP(width, dropout=dropout) for _ in range(blocks)]
        self.create_pair_layers(final_mlps)

    def build_blocks(self) -> None:
        for gap, mlp in zip(self.gaps, self.node_mlps, strict=True):
            gap.build((None, self.width))
            mlp.build((None, 3 * self.width))

    def apply_blocks(self, nodes: Tensor, graph: LeafGraph, training: bool) -> Tensor:
        for gap, mlp in zip(self.gaps, self.node_mlps, strict=True):
            pooled = gap(nodes, graph=Graph(graph.nodes, nodes, gap.k), training=training)
            nodes = mlp(ops.concatenate([nodes, *pooled], axis=-1), mask=graph.nodes.row_mask, training=training)
        return nodes
