"""The graph attention pooling layer of ABCNet."""

from functools import partial
from typing import Any, Literal, NamedTuple

import keras
from keras import ops

from abcnet_tf.core.ops.packing import create_packing, reduce_max_with_gradient
from abcnet_tf.core.ops.replicas import compute_moments
from abcnet_tf.core.types import Tensor
from abcnet_tf.layers.dense_block import create_batch_norm, project_rows
from abcnet_tf.layers.heads import AttentionHeads, create_attention_heads
from abcnet_tf.layers.neighbours import Graph

Shape = tuple[int | None, ...]
Merge = Literal["concat", "max"]


class _RowOutputs(NamedTuple):
    """The outputs of `GAPLayer` in the packed layout."""

    attention: Tensor
    graph_features: Tensor
    self_coefficients: Tensor
    coefficients: Tensor


@keras.saving.register_keras_serializable("abcnet_tf")
class GAPLayer(keras.layers.Layer):
    """Attention over each particle's k nearest neighbours (arXiv:2001.05311, equations 1 and 2).

    In each head, with h a dense layer, batch normalization and ReLU, and j over the neighbours of i:

        x'ᵢ = h(xᵢ)        y'ᵢⱼ = h(xᵢ − xⱼ)
        cᵢⱼ = softmaxⱼ LeakyReLU(a·x'ᵢ + b·y'ᵢⱼ + bias)
        attentionᵢ = Σⱼ cᵢⱼ y'ᵢⱼ        graphᵢ = maxⱼ y'ᵢⱼ

    The paper's ReLU on the attention features is omitted, because they are never negative.

    Args:
        width: The number of features per head.
        k: The number of neighbours, including the particle itself.
        heads: The number of heads.
        merge: How heads are merged: "concat", as in the authors' code, or "max", as in the paper.
        normalize: Whether h has batch normalization, over real particles and edges only. Otherwise it has a bias.
        anchored: Whether an edge also depends on its center particle: y'ᵢⱼ = h(xᵢ − xⱼ, xᵢ).
        **kwargs: Passed to `keras.layers.Layer`.

    Call arguments:
        features: [batch, particles, inputs].
        mask: [batch, particles], true on real particles. Default: the Keras mask of `features`, or all true.
        points: [batch, particles, 2], η and φ, for neighbours in ΔR. Default: Euclidean neighbours in `features`.
        graph: A `Graph` to use instead of `mask` and `points`. `features` and the outputs are then packed rows.
        edges: [k, rows, edge inputs], the features of the edges of `graph`, which are appended to xᵢ − xⱼ.
        return_coefficients: Whether to also return the self-coefficients a·x'ᵢ, [batch, particles, heads], and the
            attention coefficients cᵢⱼ, [batch, particles, heads, k], nearest neighbour first.

    Shapes:
        The outputs are the attention features and the graph features, each [batch, particles, heads * width], or
        with "max" [batch, particles, width]. All outputs are 0 on padding.

    Example:
        >>> features, mask = np.random.rand(2, 30, 8), np.ones((2, 30), bool)
        >>> attention, graph = GAPLayer(32, k=10, heads=2)(features, mask=mask, points=features[..., :2])
        >>> attention.shape
        TensorShape([2, 30, 64])
    """

    def __init__(
        self,
        width: int,
        *,
        k: int = 10,
        heads: int = 1,
        merge: Merge = "concat",
        normalize: bool = True,
        anchored: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if min(width, k, heads) < 1:
            raise ValueError(f"`width`, `k` and `heads` must be at least 1. Received: {width=}, {k=}, {heads=}")
        if merge not in ("concat", "max"):
            raise ValueError(f"`merge` must be 'concat' or 'max'. Received: {merge=}")
        self.width = width
        self.k = k
        self.heads = heads
        self.merge = merge
        self.normalize = normalize
        self.anchored = anchored
        self.supports_masking = True
        self.autocast = False  # The inputs of the neighbour search stay in float32 under mixed precision.

    def build(self, features_shape: Shape, edges_shape: Shape | None = None) -> None:
        input_count = features_shape[-1]
        output_count = self.heads * self.width
        self.point_kernel = self.add_weight((input_count, output_count), name="point_kernel")
        self.edge_kernel = self.add_weight((input_count, output_count), name="edge_kernel")
        if self.anchored:
            self.anchor_kernel = self.add_weight((input_count, output_count), name="anchor_kernel")
        if edges_shape is not None:
            self.pair_kernel = self.add_weight((edges_shape[-1], output_count), name="pair_kernel")
        if self.normalize:
            self.point_norm = create_batch_norm("point_norm")
            self.edge_norm = create_batch_norm("edge_norm")
            self.point_norm.build((None, output_count))
            self.edge_norm.build((None, output_count))
        else:
            self.point_bias = self.add_weight((output_count,), "zeros", name="point_bias")
            self.edge_bias = self.add_weight((output_count,), "zeros", name="edge_bias")
        self.self_vector = self.add_weight((output_count, 1), name="self_vector")
        self.local_vector = self.add_weight((output_count, 1), name="local_vector")
        self.coefficient_bias = self.add_weight((self.heads,), "zeros", name="coefficient_bias")

    def call(
        self,
        features: Tensor,
        mask: Tensor = None,
        points: Tensor = None,
        graph: Graph | None = None,
        edges: Tensor = None,
        return_coefficients: bool = False,
        training: bool = False,
        features_mask: Tensor = None,
    ) -> tuple[Tensor, ...]:
        if graph is not None:
            return self._compute_row_outputs(features, graph, edges, training)[: 4 if return_coefficients else 2]
        if edges is not None:
            raise ValueError(f"`edges` requires `graph`. Received: edges.shape={tuple(edges.shape)}, graph=None")
        mask = features_mask if mask is None else mask  # Keras passes `features_mask` if there are several tensors.
        _check_shape("features", features, (None, None, None))
        _check_shape("mask", mask, features.shape[:2])
        _check_shape("points", points, (*features.shape[:2], 2))
        mask = ops.ones_like(features[..., 0], dtype="bool") if mask is None else ops.cast(mask, "bool")
        packing = create_packing(mask)
        rows = packing.pack_rows(features)
        if points is None:
            graph = Graph(packing, rows, self.k)
        else:
            graph = Graph(packing, packing.pack_rows(points), self.k, "delta_r")
        outputs = self._compute_row_outputs(rows, graph, None, training)
        pooled = packing.unpack_rows(outputs.attention), packing.unpack_rows(outputs.graph_features)
        if not return_coefficients:
            return pooled
        coefficients = packing.unpack_rows(ops.reshape(outputs.coefficients, [-1, self.heads * self.k]))
        coefficients = ops.reshape(coefficients, [packing.batch_size, packing.slot_count, self.heads, self.k])
        return *pooled, packing.unpack_rows(outputs.self_coefficients), coefficients

    def _compute_row_outputs(self, rows: Tensor, graph: Graph, pairs: Tensor, training: bool) -> _RowOutputs:
        rows = self._cast_to_compute_dtype(rows)
        pairs = None if pairs is None else self._cast_to_compute_dtype(pairs)
        heads = create_attention_heads(graph, self.heads, self.width)
        if self.normalize:
            projection = partial(project_rows, rows, self.point_kernel)
            point_features = self.point_norm.normalize_projection(projection, graph.packing.row_mask, training)
            compute_batch_moments = partial(self._compute_edge_moments, rows, heads, pairs)
            scale, shift = self.edge_norm.compute_scale_and_shift(compute_batch_moments, training)
            edges = self._compute_edges(rows, heads, pairs, scale, shift)
        else:
            point_features = project_rows(rows, self.point_kernel, shift=self.point_bias)
            edges = self._compute_edges(rows, heads, pairs, shift=self.edge_bias)
        self_kernel = heads.expand_to_kernel(self._cast_to_compute_dtype(self.self_vector))
        self_coefficients = project_rows(ops.relu(point_features), self_kernel, shift=self.coefficient_bias)
        pooled = heads.pool_edges(edges, self_coefficients, self._cast_to_compute_dtype(self.local_vector))
        return _RowOutputs(
            attention=self._merge_heads(pooled.attention),
            graph_features=self._merge_heads(pooled.maximum),
            self_coefficients=self_coefficients,
            coefficients=pooled.coefficients,
        )

    def _compute_edges(
        self, rows: Tensor, heads: AttentionHeads, pairs: Tensor, scale: Tensor = None, shift: Tensor = None
    ) -> list[Tensor]:
        """Compute y' before its ReLU. Because W(xᵢ − xⱼ) = Wxᵢ − Wxⱼ, W is applied per row and not per edge."""
        neighbours = project_rows(rows, -self.edge_kernel, scale)
        if self.anchored:
            centers = project_rows(rows, self.edge_kernel + self.anchor_kernel, scale, shift)
        else:
            centers = -neighbours if shift is None else self._cast_to_compute_dtype(shift) - neighbours
        if pairs is None:
            return heads.compute_edges(centers, neighbours, None, None)
        pair_kernel = self.pair_kernel if scale is None else ops.multiply(self.pair_kernel, scale)
        return heads.compute_edges(centers, neighbours, pairs, self._cast_to_compute_dtype(pair_kernel))

    def _compute_edge_moments(self, rows: Tensor, heads: AttentionHeads, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the mean and the variance of the real edges before normalization."""
        if not self.anchored and pairs is None:
            return heads.graph.compute_difference_moments(rows, ops.cast(self.edge_kernel, self.variable_dtype))
        edges = ops.concatenate(self._compute_edges(rows, heads, pairs), axis=-1)
        return compute_moments(ops.cast(edges, self.variable_dtype), heads.convert_layout(heads.graph.edge_mask))

    def _cast_to_compute_dtype(self, values: Tensor) -> Tensor:
        """Without `autocast`, Keras casts neither the inputs nor the weights."""
        return ops.cast(values, self.compute_dtype)

    def _merge_heads(self, rows: Tensor) -> Tensor:
        if self.merge == "concat":
            return rows
        return reduce_max_with_gradient(ops.reshape(rows, [-1, self.heads, self.width]), axis=1)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor) -> list[Tensor]:
        return [previous_mask, previous_mask]

    def get_config(self) -> dict[str, Any]:
        names = ("width", "k", "heads", "merge", "normalize", "anchored")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


def _check_shape(name: str, tensor: Tensor, expected_shape: Shape) -> None:
    """Raise a `ValueError` if the rank or a static length of the optional `tensor` differs from `expected_shape`."""
    if tensor is None:
        return
    if len(tensor.shape) != len(expected_shape) or any(
        isinstance(actual, int) and isinstance(expected, int) and actual != expected
        for actual, expected in zip(tensor.shape, expected_shape, strict=True)
    ):
        raise ValueError(
            f"`{name}` must have the shape {tuple(expected_shape)}. Received: {name}.shape={tuple(tensor.shape)}"
        )
