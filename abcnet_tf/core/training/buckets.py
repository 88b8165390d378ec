"""The few padded widths that batches get when each distinct shape costs a compilation."""

import numpy as np

from abcnet_tf.core.types import Array

#: The maximum number of (batch size, width) shapes.
MAX_SHAPE_COUNT = 10
#: A further shape must save at least this fraction of an epoch's padded cost, and the cost of one average batch.
_MIN_SAVED_FRACTION = 0.03
#: Widths above the threshold are multiples of the alignment, which suits tensor cores.
_ALIGNMENT_THRESHOLD = 32
_ALIGNMENT = 8


def choose_bucket_widths(
    batch_sizes: Array, widths: Array, *, min_largest_width: int = 1, cost_exponent: int = 1
) -> dict[int, list[int]]:
    """Choose padded widths greedily, by the padding that each saves in one epoch.

    Args:
        batch_sizes: The number of events in each batch of the epoch, [batches].
        widths: The particle count of each batch's largest event, [batches].
        min_largest_width: A width that must fit at every batch size, because a later epoch may need it.
        cost_exponent: A batch is taken to cost its padded width to this power.

    Returns:
        The ascending padded widths for each batch size.
    """
    widths = _align_widths(widths)
    padded_widths = np.empty_like(widths)
    buckets = {}
    for size in np.unique(batch_sizes).tolist():
        largest = int(_align_widths(widths[batch_sizes == size].max(initial=min_largest_width)))
        padded_widths[batch_sizes == size] = largest
        buckets[size] = [largest]
    candidates = sorted(set(zip(batch_sizes.tolist(), widths.tolist(), strict=True)))

    def apply_bucket(shape: tuple[int, int]) -> Array:
        size, width = shape
        return np.where((batch_sizes == size) & (widths <= width), np.minimum(padded_widths, width), padded_widths)

    def compute_cost(batch_widths: Array) -> float:
        return float(np.sum(batch_widths.astype(float) ** cost_exponent))

    for _ in range(MAX_SHAPE_COUNT - len(buckets)):
        size, width = min(candidates, key=lambda shape: compute_cost(apply_bucket(shape)))
        narrower_widths = apply_bucket((size, width))
        saved_fraction = 1 - compute_cost(narrower_widths) / compute_cost(padded_widths)
        if saved_fraction < max(_MIN_SAVED_FRACTION, 1 / len(widths)):
            break
        padded_widths = narrower_widths
        buckets[size] = sorted([*buckets[size], width])
    return buckets


def _align_widths(widths: Array) -> Array:
    return np.where(widths > _ALIGNMENT_THRESHOLD, -(-widths // _ALIGNMENT) * _ALIGNMENT, widths)
