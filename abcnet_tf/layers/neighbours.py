"""The k nearest neighbours (kNN) of each particle, among the real particles of its event."""

from typing import Any, Literal

import keras
from keras import ops

from abcnet_tf.core.ops.indexing import gather_rows, get_axis_length
from abcnet_tf.core.ops.packing import Packing, create_packing
from abcnet_tf.core.ops.replicas import all_reduce_sum
from abcnet_tf.core.types import Tensor
from abcnet_tf.layers.distances import MASKED_DISTANCE, Candidates, compute_squared_delta_r, compute_squared_euclidean
from abcnet_tf.layers.selection import find_k_smallest

Metric = Literal["euclidean", "delta_r"]

_DISTANCE_FUNCTIONS = {"delta_r": compute_squared_delta_r, "euclidean": compute_squared_euclidean}


class Graph:
    """The kNN graph of a batch, over the rows of a `Packing`. Several layers can share one graph.

    A particle is its own first neighbour. If its event has fewer than k particles, the remaining edges also point to
    the particle itself, and `edge_mask` is false on them. The neighbour axis comes first, so that reductions over it
    read contiguous memory.

    Args:
        packing: The batch's packing, from `abcnet_tf.core.ops.packing.create_packing`.
        points: [rows, dimensions]; for "delta_r", η and φ.
        k: The number of neighbours.
        metric: "euclidean", or "delta_r", which wraps φ at ±π.
        tie_margin: The squared distance to slot n is multiplied by 1 + n × `tie_margin`, so that the slot order, and
            not rounding, breaks ties.
        among: The number of leading slots of each event that can be neighbours of other particles. Time and memory
            are then linear in the number of particles. Default: all slots.
        pull: [rows, 1], the divisor of the squared distance to each particle, like pT² in the anti-kT algorithm.

    Attributes:
        neighbour_slots: [k, rows], each neighbour's slot in its event.
        neighbour_rows: [k, rows], each neighbour's row.
        edge_mask: [k, rows], true on real edges.
    """

    def __init__(
        self,
        packing: Packing,
        points: Tensor,
        k: int,
        metric: Metric = "euclidean",
        *,
        tie_margin: float = 0.0,
        among: int | None = None,
        pull: Tensor = None,
    ) -> None:
        _check_graph_arguments(k, metric)
        self.packing = packing
        self.k = k
        candidates = Candidates(packing, min_count=k, max_count=among)
        own_slots = packing.compute_slot_indices()
        distances = _DISTANCE_FUNCTIONS[metric](ops.stop_gradient(ops.cast(points, "float32")), candidates)
        distances = _rescale_distances(distances, candidates, tie_margin, pull)

        neighbour_count = packing.broadcast_to_rows(ops.sum(1 - candidates.is_padding, axis=1))
        is_candidate = 1.0 if among is None else ops.cast(own_slots < among, "float32")
        other_count = ops.squeeze(neighbour_count, -1) - is_candidate
        self.edge_mask = ops.expand_dims(ops.arange(k, dtype="float32"), -1) <= other_count
        if packing.row_mask is not None:
            self.edge_mask = ops.logical_and(self.edge_mask, packing.row_mask)

        slots = ops.expand_dims(own_slots, 0)
        if k > 1:
            candidate_slots = ops.arange(get_axis_length(distances, 1), dtype="float32")
            is_self = ops.equal(candidate_slots, ops.expand_dims(ops.cast(own_slots, "float32"), -1))
            other_slots = find_k_smallest(distances + MASKED_DISTANCE * ops.cast(is_self, "float32"), k - 1)
            slots = ops.concatenate([slots, other_slots], axis=0)
        self.neighbour_slots = own_slots + ops.cast(self.edge_mask, own_slots.dtype) * (slots - own_slots)
        self.neighbour_rows = packing.find_rows(self.neighbour_slots)

    def gather_neighbours(self, values: Tensor) -> Tensor:
        """Gather the values of each row's neighbours.

        Args:
            values: [rows, ...].

        Returns:
            [k, rows, ...].
        """
        dtype = keras.backend.standardize_dtype(values.dtype)
        if dtype not in ("bfloat16", "float16"):
            return gather_rows(values, self.neighbour_rows)
        # The gradient is a scatter-add. In 16 bits it would lose precision, and a GPU's atomic additions are slow.
        return ops.cast(gather_rows(ops.cast(values, "float32"), self.neighbour_rows), dtype)

    def compute_difference_moments(self, values: Tensor, kernel: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the statistics of (vᵢ − vⱼ) `kernel` over the real edges of all replicas.

        They follow from sums over rows, of which there are k times fewer than edges. An edge from a row to itself
        adds nothing to those sums, so only the edge count needs the mask.

        Args:
            values: v, [rows, inputs].
            kernel: [inputs, outputs].

        Returns:
            The mean and the variance, each [outputs].
        """
        values = ops.cast(values, kernel.dtype)
        event_means = self.packing.average_per_event(ops.stop_gradient(values))
        values = self.packing.mask_rows(values - self.packing.broadcast_to_rows(event_means))  # Limits cancellation.
        other_rows = self.neighbour_rows[1:]
        flat_rows = ops.reshape(other_rows, [-1])
        in_degree = ops.segment_sum(ops.ones_like(flat_rows, kernel.dtype), flat_rows, get_axis_length(values, 0))
        out_degree = self.k - 1
        neighbour_sums = ops.sum(gather_rows(values, other_rows), axis=0)
        difference_sum = ops.matmul(ops.expand_dims(out_degree - in_degree, 0), values)
        weighted_values = ops.expand_dims(out_degree + in_degree, 1) * values - 2 * neighbour_sums
        outer_product_sum = ops.matmul(ops.transpose(values), weighted_values)
        edge_count = ops.maximum(all_reduce_sum(ops.sum(ops.cast(self.edge_mask, kernel.dtype))), 1.0)
        mean = ops.squeeze(ops.matmul(all_reduce_sum(difference_sum), kernel), 0) / edge_count
        mean_square = ops.sum(kernel * ops.matmul(all_reduce_sum(outer_product_sum), kernel), axis=0) / edge_count
        return mean, ops.relu(mean_square - ops.square(mean))


def nearest_neighbours(points: Tensor, mask: Tensor, k: int, metric: Metric = "euclidean") -> Tensor:
    """Find each particle's k nearest neighbours. The first is the particle itself.

    Args:
        points: [batch, particles, dimensions]; for "delta_r", η and φ.
        mask: [batch, particles], true on real particles.
        k: The number of neighbours.
        metric: "euclidean", or "delta_r", which wraps φ at ±π.

    Returns:
        The neighbours' slots by ascending distance, int32 [batch, particles, k], with -1 where there is no neighbour.
    """
    packing = create_packing(ops.convert_to_tensor(mask, "bool"))
    graph = Graph(packing, packing.pack_rows(ops.convert_to_tensor(points)), k, metric)
    one_based_slots = ops.where(graph.edge_mask, graph.neighbour_slots + 1, 0)
    return ops.cast(packing.unpack_constant_rows(ops.transpose(one_based_slots)) - 1, "int32")


@keras.saving.register_keras_serializable("abcnet_tf")
class NearestNeighbours(keras.layers.Layer):
    """`nearest_neighbours` as a layer.

    Args:
        k: The number of neighbours, including the particle itself.
        metric: "euclidean", or "delta_r", which wraps φ at ±π.
        **kwargs: Passed to `keras.layers.Layer`.

    Shapes:
        points [batch, particles, dimensions] and mask [batch, particles] → int32 [batch, particles, k].

    Example:
        >>> points = np.array([[[0.0, 3.1], [0.0, 0.0], [0.0, -3.1]]])
        >>> NearestNeighbours(2, metric="delta_r")(points, mask=np.ones((1, 3), bool))[0, 0].numpy()
        array([0, 2], dtype=int32)
    """

    def __init__(self, k: int, *, metric: Metric = "euclidean", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        _check_graph_arguments(k, metric)
        self.k = k
        self.metric = metric
        self.supports_masking = True
        self.autocast = False  # `points` stay in float32 under mixed precision.

    def call(self, points: Tensor, mask: Tensor) -> Tensor:
        return nearest_neighbours(points, mask, self.k, self.metric)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "k": self.k, "metric": self.metric}


def _check_graph_arguments(k: int, metric: Metric) -> None:
    if k < 1:
        raise ValueError(f"`k` must be at least 1. Received: k={k}")
    if metric not in _DISTANCE_FUNCTIONS:
        raise ValueError(f"`metric` must be one of {list(_DISTANCE_FUNCTIONS)}. Received: metric={metric!r}")


def _rescale_distances(distances: Tensor, candidates: Candidates, tie_margin: float, pull: Tensor) -> Tensor:
    """Apply the `tie_margin` and `pull` arguments of `Graph` to `distances` [rows, candidates]."""
    if not tie_margin and pull is None:
        return distances
    factors = 1 + tie_margin * ops.arange(get_axis_length(distances, 1), dtype="float32")
    if pull is not None:
        inverse_pull = candidates.select_rows(1 / ops.stop_gradient(pull)) + candidates.is_padding
        factors = candidates.broadcast_to_rows(inverse_pull * ops.expand_dims(factors, -1))
    return distances * factors
