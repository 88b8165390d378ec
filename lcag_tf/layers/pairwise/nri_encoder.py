"""The LCAG paper's network."""

from typing import Any

from keras import ops

from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import Shape, check_minimum, register_serializable
from lcag_tf.layers.message_passing.mlp import MLP
from lcag_tf.layers.message_passing.node_to_edge import NodeToEdge
from lcag_tf.layers.message_passing.nri_block import NRIBlock
from lcag_tf.layers.pairwise.pair_encoder import PairEncoder
from lcag_tf.ops.graph import LeafGraph


@register_serializable
class NRIEncoder(PairEncoder):
    """Leaves → MLP → node-to-edge → MLP → blocks → concatenation with the blocks' input → MLP → logits.

    The inputs and outputs are those of `PairEncoder`.

    Args:
        classes: The highest generation plus one.
        width: The number of units of every hidden layer.
        blocks: The number of `NRIBlock`s. 0 is the paper's ablation.
        initial_mlps: The number of perceptrons on the leaves.
        block_mlps: The number of additional perceptrons at each of a block's three steps.
        final_mlps: The number of perceptrons before the logits.
        dropout: The fraction of units that are dropped in training.
        batch_norm: Whether each perceptron ends in batch normalization.
        aggregation: "sum" or "mean", as in `EdgeToNode`.
        self_edges: Whether the edge from a leaf to itself is aggregated.
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> NRIEncoder(6, 32)(np.ones((2, 5, 4)), np.ones((2, 5), bool)).shape
        TensorShape([2, 5, 5, 6])
    """

    def __init__(
        self,
        classes: int,
        width: int,
        *,
        blocks: int = 2,
        initial_mlps: int = 1,
        block_mlps: int = 0,
        final_mlps: int = 1,
        dropout: float = 0.0,
        batch_norm: bool = True,
        aggregation: str = "mean",
        self_edges: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(classes, width, **kwargs)
        check_minimum(0, blocks=blocks)
        mlp_options: dict[str, Any] = {"dropout": dropout, "batch_norm": batch_norm}
        self.leaf_mlp = MLP(width, repeats=initial_mlps, **mlp_options)
        self.to_edge = NodeToEdge(width)
        self.edge_mlp = MLP(width, projected=True, **mlp_options)
        self.blocks = [
            NRIBlock(width, extra_mlps=block_mlps, aggregation=aggregation, self_edges=self_edges, **mlp_options)
            for _ in range(blocks)
        ]
        self.final_mlp = MLP(width, repeats=final_mlps, **mlp_options)

    def build(self, leaves_shape: Shape) -> None:
        self.leaf_mlp.build(leaves_shape)
        for layer in (self.to_edge, self.edge_mlp, *self.blocks):
            layer.build((None, self.width))
        self.final_mlp.build((None, 2 * self.width if self.blocks else self.width))

    def encode_edges(self, leaves: Tensor, graph: LeafGraph, training: bool) -> Tensor:
        edge_mask = graph.edges.row_mask
        nodes = self.leaf_mlp(leaves, mask=graph.nodes.row_mask, training=training)
        initial_edges = self.edge_mlp(self.to_edge.call_packed(nodes, graph), mask=edge_mask, training=training)
        edges = initial_edges
        for block in self.blocks:
            edges = block.call_packed(edges, graph, training=training)
        if self.blocks:
            edges = ops.concatenate([edges, initial_edges], axis=-1)
        return self.final_mlp(edges, mask=edge_mask, training=training)
