"""The LCAG paper's Transformer baseline."""

from typing import Any

import keras

from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import MaskedLayer, Shape, check_minimum, register_serializable
from lcag_tf.layers.pairwise.attention_encoder import AttentionEncoder
from lcag_tf.ops.graph import LeafGraph
from lcag_tf.ops.tensors import make_pair_mask


class _AttentionBlock(MaskedLayer):
    """Self-attention and a feed-forward network, each with a residual connection and layer normalization.

    Stored weight paths contain the name of this class.
    """

    def __init__(self, width: int, heads: int, dropout: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.attention = keras.layers.MultiHeadAttention(heads, width // heads, dropout=dropout)
        self.widen = keras.layers.Dense(2 * width, activation="relu")
        self.narrow = keras.layers.Dense(width)
        self.norms = [keras.layers.LayerNormalization(epsilon=1e-5) for _ in range(2)]
        self.drop = keras.layers.Dropout(dropout)

    def build(self, nodes_shape: Shape) -> None:
        self.attention.build(nodes_shape, nodes_shape)
        for layer in (self.widen, *self.norms):
            layer.build(nodes_shape)
        self.narrow.build((*nodes_shape[:-1], self.widen.units))

    def call(self, nodes: Tensor, mask: Tensor, training: bool = False) -> Tensor:
        attention_norm, feed_forward_norm = self.norms
        attended = self.attention(nodes, nodes, attention_mask=make_pair_mask(mask), training=training)
        nodes = attention_norm(nodes + self.drop(attended, training=training))
        return feed_forward_norm(nodes + self.drop(self.narrow(self.widen(nodes)), training=training))


@register_serializable
class TransformerEncoder(AttentionEncoder):
    """Leaves → MLP → Transformer encoder layers → concatenation of each pair's outputs → MLP → logits.

    The inputs and outputs are those of `PairEncoder`.

    Args:
        classes: The highest generation plus one.
        width: The number of features of a leaf, a multiple of `heads`. The feed-forward networks have twice as many.
        layers: The number of encoder layers.
        heads: The number of attention heads of each encoder layer.
        final_mlps: The number of perceptrons on the pairs.
        dropout: The fraction of units that are dropped in training.
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> TransformerEncoder(6, 32)(np.ones((2, 5, 4)), np.ones((2, 5), bool)).shape
        TensorShape([2, 5, 5, 6])
    """

    def __init__(
        self,
        classes: int,
        width: int,
        *,
        layers: int = 2,
        heads: int = 4,
        final_mlps: int = 1,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(classes, width, heads, dropout, **kwargs)
        check_minimum(1, layers=layers)
        self.blocks = [_AttentionBlock(width, heads, dropout) for _ in range(layers)]
        self.create_pair_layers(final_mlps)

    def build_blocks(self) -> None:
        for block in self.blocks:
            block.build((None, None, self.width))

    def apply_blocks(self, nodes: Tensor, graph: LeafGraph, training: bool) -> Tensor:
        nodes = graph.nodes.unpack_rows(nodes)
        for block in self.blocks:
            nodes = block(nodes, graph.nodes.mask, training=training)
        return graph.nodes.pack_rows(nodes)
