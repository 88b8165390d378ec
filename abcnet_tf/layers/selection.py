"""Selection of the k smallest values in each of many short rows."""

import math

from keras import ops

from abcnet_tf.core.ops.backend import is_compiling_with_xla
from abcnet_tf.core.ops.indexing import gather_rows, get_axis_length, get_index_dtype
from abcnet_tf.core.ops.packing import reduce_extremum, requires_portable_ops, supports_dynamic_shapes
from abcnet_tf.core.types import Tensor

#: The max k that is selected with one pass over all rows per value. For a larger k, `top_k` is faster.
_MAX_PASS_COUNT = 16
#: Sort keys resolve values in this range. Rows with smaller or larger selected values may fall back to `top_k`.
_MIN_RESOLVED_VALUE = 1e-8
_MAX_RESOLVED_VALUE = 1e6
#: Sort keys are integers below this bound, so they are exact in float32.
_KEY_BOUND = 2.0**24


def find_k_smallest(values: Tensor, k: int) -> Tensor:
    """Find the columns of each row's k smallest values, in ascending order of value. Ties go to the lower column.

    Args:
        values: float32 [rows, columns], with more than k columns.
        k: The number of values to select.

    Returns:
        The column indices, [k, rows].
    """
    if k > _MAX_PASS_COUNT or requires_portable_ops():
        return ops.transpose(_select_with_top_k(values, k))
    if supports_dynamic_shapes():
        return _select_with_sort_keys(values, k)
    return _select_with_argmin(values, k) if is_compiling_with_xla() else ops.transpose(_select_with_top_k(values, k))


def _select_with_top_k(values: Tensor, k: int) -> Tensor:
    """Return the columns as [rows, k]."""
    if supports_dynamic_shapes():  # TopK on zero rows crashes ONNX Runtime before 1.31, so add a row.
        columns = ops.top_k(-ops.pad(values, [[0, 1], [0, 0]]), k)[1][:-1]
    else:
        columns = ops.top_k(-values, k)[1]
    return ops.cast(columns, get_index_dtype())


def _select_with_argmin(values: Tensor, k: int) -> Tensor:
    """Select with k reductions. XLA fuses each with its masking, whereas its `top_k` sorts short rows entirely."""
    all_columns = ops.arange(get_axis_length(values, 1), dtype="int32")
    selected = [ops.argmin(values, axis=1)]
    for _ in range(k - 1):
        values = ops.where(ops.equal(all_columns, ops.expand_dims(selected[-1], 1)), math.inf, values)
        selected.append(ops.argmin(values, axis=1))
    return ops.cast(ops.stack(selected), get_index_dtype())


def _select_with_sort_keys(values: Tensor, k: int) -> Tensor:
    """Select with k + 1 vectorized minima over all rows. On a CPU that is faster than `top_k`'s heap for each row.

    A key is level × column count + column, where the level is the quantized logarithm of the value. All reductions
    are in float32, because ONNX Runtime's CUDA provider rounds integer reductions.
    """
    column_count = ops.cast(get_axis_length(values, 1), get_index_dtype())
    stride = ops.cast(column_count, "float32")
    level_scale = _KEY_BOUND / (math.log(_MAX_RESOLVED_VALUE / _MIN_RESOLVED_VALUE) + 1) / stride
    level_offset = ops.floor(level_scale * (0.1 - math.log(_MIN_RESOLVED_VALUE))) + 1
    logarithms = ops.log(ops.clip(values, _MIN_RESOLVED_VALUE, _MAX_RESOLVED_VALUE))
    column_keys = ops.cast(ops.arange(column_count, dtype=get_index_dtype()), "float32") + level_offset * stride
    keys = ops.transpose(ops.floor(logarithms * level_scale) * stride + column_keys)

    minima = [reduce_extremum(ops.min, keys, axis=0)]
    for _ in range(k):
        lower_bound = minima[-1] + 1
        # The negative slope maps the keys below the bound, which are already selected, above all other keys.
        offsets = ops.leaky_relu(keys - lower_bound, -_KEY_BOUND)
        minima.append(reduce_extremum(ops.min, offsets, axis=0) + lower_bound)
    selected_keys = ops.cast(ops.stack(minima), get_index_dtype())
    levels = selected_keys // column_count
    columns = ops.transpose((selected_keys - levels * column_count)[:k])

    # In a few rows two of the selected values have the same level, so that the keys do not determine their order.
    min_level_gap = reduce_extremum(ops.min, ops.cast(levels[1:] - levels[:-1], "float32"), axis=0)
    ambiguous_rows = ops.nonzero(min_level_gap <= 0)[0]
    exact_columns = _select_with_top_k(gather_rows(values, ambiguous_rows), k)
    return ops.transpose(ops.scatter_update(columns, ops.expand_dims(ambiguous_rows, -1), exact_columns))
