"""Squared distances from each particle to the candidates for its neighbours."""

import math

from keras import ops

from abcnet_tf.core.ops.indexing import get_axis_length
from abcnet_tf.core.ops.packing import Packing
from abcnet_tf.core.ops.precision import matmul_full_precision
from abcnet_tf.core.types import Tensor
from abcnet_tf.layers.coordinates import wrap_angle

#: The squared distance to a candidate that must not be selected.
MASKED_DISTANCE = 1e30


class Candidates:
    """The slots of each event that can be neighbours of other particles.

    Args:
        packing: The batch's packing.
        min_count: The candidate axis is padded to at least this length.
        max_count: The number of leading slots that are candidates, or None for all.

    Attributes:
        is_padding: float32 [batch, candidates, 1], 1 on padding and 0 on real particles.
    """

    def __init__(self, packing: Packing, min_count: int, max_count: int | None) -> None:
        self.packing = packing
        self._max_count = max_count
        is_real = self.truncate_slots(ops.expand_dims(ops.cast(packing.mask, "float32"), -1))
        self._padding_widths = [[0, 0], [0, _count_missing_slots(get_axis_length(is_real, 1), min_count)]]
        self.is_padding = 1 - ops.pad(is_real, [*self._padding_widths, [0, 0]])

    def select_slots(self, padded: Tensor) -> Tensor:
        """[batch, slots, features] → [batch, candidates, features], with zeros in the added slots."""
        return ops.pad(self.truncate_slots(padded), [*self._padding_widths, [0, 0]])

    def select_rows(self, rows: Tensor) -> Tensor:
        """[rows, features] → [batch, candidates, features], with zeros on padding. `rows` must need no gradient."""
        return self.select_slots(self.packing.unpack_constant_rows(rows))

    def broadcast_to_rows(self, values: Tensor) -> Tensor:
        """[batch, candidates, 1] → [rows, candidates]: each row gets the values of its event's candidates."""
        return self.packing.broadcast_to_rows(ops.squeeze(values, -1))

    def pad_columns(self, values: Tensor) -> Tensor:
        """[rows, truncated slots] → [rows, candidates], with zeros in the added columns."""
        return ops.pad(values, self._padding_widths)

    def truncate_slots(self, padded: Tensor) -> Tensor:
        """Return the first `max_count` slots of `padded` [batch, slots, features]."""
        return padded if self._max_count is None else padded[:, : self._max_count]


def _count_missing_slots(slot_count: Tensor, min_count: int) -> Tensor:
    if isinstance(slot_count, int):
        return max(min_count - slot_count, 0)
    # While JAX infers a model's output shapes, `slot_count` is a symbolic dimension, and not a tensor.
    return ops.maximum(min_count - slot_count, 0) if ops.is_tensor(slot_count) else min_count


def compute_squared_delta_r(points: Tensor, candidates: Candidates) -> Tensor:
    """Return ΔR², [rows, candidates], for `points` [rows, 2] in η and φ. It is about `MASKED_DISTANCE` on padding."""
    eta = points[:, :1]
    phi = wrap_angle(points[:, 1:2])
    candidate_eta, candidate_phi = ops.split(candidates.select_rows(ops.concatenate([eta, phi], axis=1)), 2, axis=-1)
    candidate_eta = candidate_eta + math.sqrt(MASKED_DISTANCE) * candidates.is_padding
    delta_eta = candidates.broadcast_to_rows(candidate_eta) - eta
    delta_phi = ops.abs(candidates.broadcast_to_rows(candidate_phi) - phi)
    return ops.square(delta_eta) + ops.square(ops.minimum(delta_phi, 2 * math.pi - delta_phi))


def compute_squared_euclidean(points: Tensor, candidates: Candidates) -> Tensor:
    """Return |p − c|², [rows, candidates], for `points` [rows, dimensions]. It is `MASKED_DISTANCE` on padding.

    It is computed as |p|² − 2 p·c + |c|². Centering each event limits the cancellation.
    """
    packing = candidates.packing
    padded = packing.unpack_constant_rows(points)
    particle_counts = ops.expand_dims(ops.maximum(packing.count_per_event(), 1.0), -1)
    centered = padded - ops.sum(padded, axis=1, keepdims=True) / particle_counts
    squared_norms = ops.sum(ops.square(centered), axis=-1, keepdims=True)
    products = matmul_full_precision(centered, candidates.truncate_slots(centered), transpose_right=True)
    products = candidates.pad_columns(packing.pack_rows(products))
    candidate_norms = candidates.select_slots(squared_norms) + MASKED_DISTANCE * candidates.is_padding
    return candidates.broadcast_to_rows(candidate_norms) - 2 * products + packing.pack_rows(squared_norms)
