"""The default networks: residual blocks of GAPLayers on one graph with pair features."""

from typing import Any, NamedTuple

import keras
from keras import ops

from abcnet_tf.core.ops.indexing import gather_rows
from abcnet_tf.core.ops.packing import create_packing
from abcnet_tf.core.types import Tensor
from abcnet_tf.layers import GAPLayer, Graph, pair_features
from abcnet_tf.layers.inputs.cloud import Cloud, build_delta_r_graph

#: The divisor of sums over particles, which is about the particle count of a typical jet.
_TYPICAL_PARTICLE_COUNT = 32.0
#: The center of log(1 + particle count).
_LOG_COUNT_CENTER = 3.5
#: The centers and the scale of the `pair_features` of neighbours in a typical jet.
_PAIR_CENTERS = (-3.0, -3.0, -1.5, -4.0)
_PAIR_SCALE = 1.5


class EncodedCloud(NamedTuple):
    """The result of `ResidualTrunk.encode_cloud`."""

    rows: Tensor  # [rows, width]
    pt_fractions: Tensor  # [rows, 1], of the event's scalar pT sum
    global_features: Tensor  # [batch, globals + 1]: the globals and the log particle count
    self_coefficients: list[Tensor]  # For each block, [rows, heads]


class ResidualTrunk(keras.layers.Layer):
    """Residual blocks that combine each particle's neighbours, through a GAPLayer, with its whole jet or event.

    With hᵢ the particle's normalized features, each block adds MLP(hᵢ, attentionᵢ, graphᵢ, context). The context is
    the unweighted and the pT-weighted mean of h, the particle count and the globals. All blocks share one graph in
    ΔR, whose edges have embedded `pair_features`. No output depends on the other events of the batch.

    Args:
        k: The number of neighbours.
        blocks: The number of blocks.
        width: The number of features per particle.
        heads: The number of heads of each GAPLayer.
        gap_width: The number of features per head.
        **kwargs: Passed to `keras.layers.Layer`.
    """

    def __init__(
        self, *, k: int = 10, blocks: int = 3, width: int = 64, heads: int = 2, gap_width: int = 16, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if min(blocks, width) < 1:
            raise ValueError(f"`blocks` and `width` must be at least 1. Received: {blocks=}, {width=}")
        self.k = k
        self.blocks = blocks
        self.width = width
        self.heads = heads
        self.gap_width = gap_width
        self.autocast = False  # `points` and `log_pt` stay in float32 under mixed precision.

    def build(self, cloud_shape: Any) -> None:
        # A `.keras` file locates the weights by these attribute names.
        blocks = range(self.blocks)
        self.embed = [keras.layers.Dense(self.width, "relu"), keras.layers.Dense(self.width)]
        self.embed_pairs = keras.layers.Dense(16, "relu")
        self.norms = [keras.layers.RMSNormalization() for _ in blocks]
        self.gaps = [
            GAPLayer(self.gap_width, k=self.k, heads=self.heads, normalize=False, anchored=True) for _ in blocks
        ]
        self.contexts = [keras.layers.Dense(2 * self.width) for _ in blocks]
        self.expands = [keras.layers.Dense(2 * self.width, use_bias=False) for _ in blocks]
        self.updates = [keras.layers.Dense(self.width, kernel_initializer="zeros") for _ in blocks]

    def _build_trunk(self, cloud: Cloud) -> None:
        """Build the sublayers for the symbolic `cloud`, which is much faster than tracing `call`.

        `build` cannot do this, because Keras replays it with stored shapes that may be those of another input layer.
        """
        gap_output_width = self.heads * self.gap_width
        _build_once(self.embed_pairs, len(_PAIR_CENTERS))
        _build_once(self.embed[0], cloud["features"].shape[-1])
        _build_once(self.embed[1], self.width)
        for block in range(self.blocks):
            _build_once(self.norms[block], self.width)
            _build_once(self.gaps[block], self.width, edges_shape=(self.k, None, self.embed_pairs.units))
            _build_once(self.contexts[block], 2 * self.width + cloud["globals"].shape[-1] + 1)
            _build_once(self.expands[block], self.width + 2 * gap_output_width)
            _build_once(self.updates[block], 2 * self.width)

    def encode_cloud(self, cloud: Cloud, graph: Graph) -> EncodedCloud:
        """Apply the embedding and all blocks.

        Args:
            cloud: The output of an input layer.
            graph: The kNN graph of `cloud`.

        Returns:
            The features after the last block, in the packed layout of `graph`.
        """
        packing = graph.packing
        log_pt = packing.pack_rows(cloud["log_pt"])
        pairs = pair_features(graph, packing.pack_rows(cloud["points"]), log_pt)
        pairs = ops.add(ops.reshape(pairs, [-1, len(_PAIR_CENTERS)]), -ops.convert_to_tensor(_PAIR_CENTERS))
        edges = ops.reshape(self.embed_pairs(pairs / _PAIR_SCALE), [self.k, -1, self.embed_pairs.units])
        log_count = ops.log1p(packing.count_per_event()) - _LOG_COUNT_CENTER
        global_features = ops.cast(ops.concatenate([cloud["globals"], log_count], axis=-1), self.compute_dtype)
        pt = ops.exp(log_pt)
        pt_sums = packing.broadcast_to_rows(ops.maximum(packing.sum_per_event(pt), 1e-9))
        pt_fractions = ops.cast(pt / pt_sums, self.compute_dtype)

        rows = packing.pack_rows(cloud["features"])
        for layer in self.embed:
            rows = layer(rows)
        self_coefficients = []
        for norm, gap, context_dense, expand_dense, update_dense in zip(
            self.norms, self.gaps, self.contexts, self.expands, self.updates, strict=True
        ):
            normalized = norm(rows)
            attention, graph_features, coefficients, _ = gap(
                normalized, graph=graph, edges=edges, return_coefficients=True
            )
            means = [packing.average_per_event(normalized), packing.sum_per_event(pt_fractions * normalized)]
            context = context_dense(ops.concatenate([*means, global_features], axis=-1))
            hidden = expand_dense(ops.concatenate([normalized, attention, graph_features], axis=-1))
            rows = rows + update_dense(ops.relu(hidden + packing.broadcast_to_rows(context)))
            self_coefficients.append(coefficients)
        return EncodedCloud(rows, pt_fractions, global_features, self_coefficients)

    def get_config(self) -> dict[str, Any]:
        names = ("k", "blocks", "width", "heads", "gap_width")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


@keras.saving.register_keras_serializable("abcnet_tf")
class ResidualNetwork(ResidualTrunk):
    """A `ResidualTrunk` for jet tagging, with the same arguments.

    The jet's features are computed from the sum and the pT-weighted mean over particles, the particle count and the
    globals.

    Shapes:
        A `Cloud` → the jet's features [batch, 2 * width], and the self-coefficients [batch, particles, blocks].
    """

    def build(self, cloud_shape: Any) -> None:
        super().build(cloud_shape)
        self.jet_layers = [keras.layers.Dense(2 * self.width, "silu") for _ in range(2)]

    def compute_output_spec(self, cloud: Cloud) -> tuple[Tensor, Tensor]:
        self._build_trunk(cloud)
        _build_once(self.jet_layers[0], 2 * self.width + cloud["globals"].shape[-1] + 1)
        _build_once(self.jet_layers[1], 2 * self.width)
        batch_size, slot_count = cloud["mask"].shape
        jet_features = keras.KerasTensor((batch_size, 2 * self.width), self.compute_dtype)
        return jet_features, keras.KerasTensor((batch_size, slot_count, self.blocks), self.compute_dtype)

    def call(self, cloud: Cloud) -> tuple[Tensor, Tensor]:
        packing = create_packing(cloud["mask"])
        encoded = self.encode_cloud(cloud, build_delta_r_graph(cloud, packing, self.k))
        scaled_sum = packing.sum_per_event(encoded.rows) / _TYPICAL_PARTICLE_COUNT
        weighted_mean = packing.sum_per_event(encoded.pt_fractions * encoded.rows)
        jet_features = ops.concatenate([scaled_sum, weighted_mean, encoded.global_features], axis=-1)
        for layer in self.jet_layers:
            jet_features = layer(jet_features)
        return jet_features, packing.unpack_rows(ops.mean(ops.stack(encoded.self_coefficients, axis=1), axis=-1))


@keras.saving.register_keras_serializable("abcnet_tf")
class ResidualParticleNetwork(ResidualTrunk):
    """A `ResidualTrunk` for per-particle classification.

    If the cloud has `partner_slot`, the last layer also gets the partner's features, times `partner_score`.

    Args:
        pull: Neighbours are the particles with the smallest ΔR² / pT to this power. Under pileup, almost all of the
            nearest particles in ΔR alone are soft pileup particles.
        among: The number of each event's highest-priority particles that can be neighbours of other particles. All
            particles are still classified. Default: all.
        **kwargs: The arguments of `ResidualTrunk`.

    Shapes:
        A `Cloud` → each particle's features, [batch, particles, width].
    """

    def __init__(self, *, pull: float = 0.0, among: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 0 <= pull <= 2:
            raise ValueError(f"`pull` must be from 0 to 2. Received: {pull=}")
        if among is not None and among < 1:
            raise ValueError(f"`among` must be None or at least 1. Received: {among=}")
        self.pull = pull
        self.among = among

    def build(self, cloud_shape: Any) -> None:
        super().build(cloud_shape)
        self.particle_layer = keras.layers.Dense(self.width, "silu")

    def compute_output_spec(self, cloud: Cloud) -> Tensor:
        self._build_trunk(cloud)
        _build_once(self.particle_layer, 2 * self.width if "partner_slot" in cloud else self.width)
        return keras.KerasTensor((*cloud["mask"].shape, self.width), self.compute_dtype)

    def call(self, cloud: Cloud) -> Tensor:
        packing = create_packing(cloud["mask"])
        graph = build_delta_r_graph(cloud, packing, self.k, among=self.among, pull=self.pull)
        rows = self.encode_cloud(cloud, graph).rows
        if "partner_slot" in cloud:
            partner_slots = ops.squeeze(packing.pack_rows(ops.expand_dims(cloud["partner_slot"], -1)), -1)
            partner_features = gather_rows(rows, packing.find_rows(partner_slots))
            partner_scores = ops.cast(packing.pack_rows(cloud["partner_score"]), rows.dtype)
            rows = ops.concatenate([rows, partner_scores * partner_features], axis=-1)
        return packing.unpack_rows(self.particle_layer(rows))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "pull": self.pull, "among": self.among}


def _build_once(layer: keras.layers.Layer, input_width: int, **other_shapes: tuple[int | None, ...]) -> None:
    """Build `layer` for inputs [rows, `input_width`], unless it is built."""
    if not layer.built:
        layer.build((None, input_width), **other_shapes)
