"""The two networks of the ABCNet paper."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import keras
from keras import ops

from abcnet_tf.core.ops.packing import Packing, create_packing
from abcnet_tf.core.types import Tensor
from abcnet_tf.layers import DenseBlock, GAPLayer, Graph
from abcnet_tf.layers.gap import Merge as Merge
from abcnet_tf.layers.inputs.cloud import Cloud, build_delta_r_graph


class PaperTrunk(keras.layers.Layer):
    """The part that Figures 1 and 3 of arXiv:2001.05311 have in common.

    Each GAPLayer is followed by dense blocks, which also get the input features. The first GAPLayer finds its
    neighbours in ΔR, and each later one in its own input. A last dense block encodes the concatenation of the dense
    blocks' outputs, the graph features and the encoded globals.

    Args:
        k: The number of neighbours.
        heads: The number of heads of each GAPLayer.
        gap_widths: The number of features per head of each GAPLayer.
        width: The base width of the dense blocks.
        merge: How the heads of a GAPLayer are merged: "concat" or "max".
        dropout: The rates of the two dropout layers.
        **kwargs: Passed to `keras.layers.Layer`.
    """

    def __init__(
        self,
        *,
        k: int,
        heads: Sequence[int],
        gap_widths: Sequence[int],
        width: int,
        merge: Merge,
        dropout: Sequence[float],
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if len(heads) != len(gap_widths):
            raise ValueError(f"`heads` and `gap_widths` must have equal lengths. Received: {heads=}, {gap_widths=}")
        if len(dropout) != 2:
            raise ValueError(f"`dropout` must have two rates. Received: {dropout=}")
        self.k = k
        self.heads = tuple(heads)
        self.gap_widths = tuple(gap_widths)
        self.width = width
        self.merge = merge
        self.dropout = tuple(dropout)
        self.autocast = False  # `points` stay in float32 under mixed precision.

    def _get_block_widths(self, gap_index: int) -> list[int]:
        """Return the widths of the dense blocks after the GAPLayer `gap_index`."""
        return [self.width, self.width]

    def build(self, cloud_shape: Any) -> None:
        # A `.keras` file locates the weights by these attribute names.
        self.gaps = [
            GAPLayer(width, k=self.k, heads=heads, merge=self.merge)
            for heads, width in zip(self.heads, self.gap_widths, strict=True)
        ]
        self.blocks = [[DenseBlock(width) for width in self._get_block_widths(i)] for i in range(len(self.gaps))]
        self.encode_globals = DenseBlock(16)
        self.join = DenseBlock(self.width)
        self.dropouts = [keras.layers.Dropout(rate) for rate in self.dropout]

    def encode_cloud(self, cloud: Cloud, packing: Packing, training: bool) -> tuple[Tensor, Tensor]:
        """Apply the GAPLayers and their dense blocks.

        Args:
            cloud: The output of an input layer.
            packing: The packing of the cloud's mask.
            training: Whether batch normalization uses the batch statistics.

        Returns:
            The particles' features, [rows, width], and their self-coefficients, [rows, GAPLayers].
        """
        input_rows = rows = packing.pack_rows(cloud["features"])
        global_rows = packing.broadcast_to_rows(cloud["globals"])
        skip_connections = [self.encode_globals(global_rows, mask=packing.row_mask, training=training)]
        self_coefficients = []
        for index, (gap, blocks) in enumerate(zip(self.gaps, self.blocks, strict=True)):
            graph = Graph(packing, rows, self.k) if index else build_delta_r_graph(cloud, packing, self.k)
            attention, graph_features, coefficients, _ = gap(
                rows, graph=graph, return_coefficients=True, training=training
            )
            self_coefficients.append(ops.mean(coefficients, axis=-1))
            skip_connections.append(graph_features)
            rows = ops.concatenate([ops.cast(input_rows, attention.dtype), attention], axis=-1)
            for block in blocks:
                rows = block(rows, mask=packing.row_mask, training=training)
                skip_connections.append(rows)
        rows = self.join(ops.concatenate(skip_connections, axis=-1), mask=packing.row_mask, training=training)
        return rows, ops.stack(self_coefficients, axis=-1)

    def get_config(self) -> dict[str, Any]:
        names = ("k", "heads", "gap_widths", "width", "merge", "dropout")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


@keras.saving.register_keras_serializable("abcnet_tf")
class PaperNetwork(PaperTrunk):
    """The quark/gluon tagger of Figure 1, without its last layer. See `PaperTrunk` for the arguments.

    The trunk's features are averaged over the particles, and pass through two more dense blocks, each with dropout.

    Shapes:
        A `Cloud` → the jet's features [batch, 2 * width], and the self-coefficients [batch, particles, GAPLayers].
    """

    def __init__(
        self,
        *,
        k: int = 10,
        heads: Sequence[int] = (1, 2),
        gap_widths: Sequence[int] = (32, 64),
        width: int = 128,
        merge: Merge = "concat",
        dropout: Sequence[float] = (0.1, 0.4),
        **kwargs: Any,
    ) -> None:
        super().__init__(k=k, heads=heads, gap_widths=gap_widths, width=width, merge=merge, dropout=dropout, **kwargs)

    def build(self, cloud_shape: Any) -> None:
        super().build(cloud_shape)
        self.jet_blocks = [DenseBlock(self.width), DenseBlock(2 * self.width)]

    def call(self, cloud: Cloud, training: bool = False) -> tuple[Tensor, Tensor]:
        packing = create_packing(cloud["mask"])
        rows, self_coefficients = self.encode_cloud(cloud, packing, training)
        jet_features = packing.average_per_event(rows)
        for block, dropout in zip(self.jet_blocks, self.dropouts, strict=True):
            jet_features = dropout(block(jet_features, training=training), training=training)
        return jet_features, packing.unpack_rows(self_coefficients)


@keras.saving.register_keras_serializable("abcnet_tf")
class PaperParticleNetwork(PaperTrunk):
    """The pileup network of Figure 3, without its last layer. See `PaperTrunk` for the arguments.

    Three dense blocks follow each GAPLayer. Each particle's features from the trunk, concatenated with their mean over
    the event, pass through three more dense blocks, with dropout between them.

    Shapes:
        A `Cloud` → each particle's features, [batch, particles, 2 * width].
    """

    def __init__(
        self,
        *,
        k: int = 50,
        heads: Sequence[int] = (1, 1),
        gap_widths: Sequence[int] = (32, 64),
        width: int = 128,
        merge: Merge = "concat",
        dropout: Sequence[float] = (0.4, 0.4),
        **kwargs: Any,
    ) -> None:
        super().__init__(k=k, heads=heads, gap_widths=gap_widths, width=width, merge=merge, dropout=dropout, **kwargs)

    def _get_block_widths(self, gap_index: int) -> list[int]:
        base_widths = super()._get_block_widths(gap_index)
        return [*base_widths, 2 * self.width] if gap_index else [math.ceil(self.width / 2), *base_widths]

    def build(self, cloud_shape: Any) -> None:
        super().build(cloud_shape)
        self.particle_blocks = [DenseBlock(2 * self.width) for _ in range(3)]

    def call(self, cloud: Cloud, training: bool = False) -> Tensor:
        packing = create_packing(cloud["mask"])
        rows, _ = self.encode_cloud(cloud, packing, training)
        rows = ops.concatenate([rows, packing.broadcast_to_rows(packing.average_per_event(rows))], axis=-1)
        for block, dropout in zip_longest(self.particle_blocks, self.dropouts):
            rows = block(rows, mask=packing.row_mask, training=training)
            rows = rows if dropout is None else dropout(rows, training=training)
        return packing.unpack_rows(rows)
