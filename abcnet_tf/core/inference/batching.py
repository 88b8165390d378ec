"""Running a model over ragged events in batches of bounded size, with the outputs in input order."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import keras
import numpy as np
from tqdm import tqdm

from abcnet_tf.core.data.events import Events, get_padding_value
from abcnet_tf.core.errors import reject_events
from abcnet_tf.core.inference.predictor import trace_model
from abcnet_tf.core.ops.backend import disable_tensor_float_32, has_gpu
from abcnet_tf.core.ops.packing import round_to_bucket_size
from abcnet_tf.core.system.environment import get_parallel_batch_count
from abcnet_tf.core.types import Array, Columns

#: The maximum number of slots in a padded batch on a CPU, so that most of its tensors fit in the cache.
_SLOT_BUDGET = 4096
#: The factor on all batch limits on a GPU.
_GPU_BATCH_FACTOR = 16
#: The number of concurrent batches on a GPU: while one runs, the host pads and transfers the others.
_GPU_THREAD_COUNT = 4
#: A wider model holds more values per pair, so the pair budget shrinks with each multiple of this weight count.
_WEIGHTS_PER_BUDGET = 250_000
#: Events are not processed concurrently if they have more pairs than this in total.
_MAX_CONCURRENT_PAIRS = 2**24
#: Narrower batches are not worth an XLA compilation of their own.
_MIN_COMPILED_WIDTH = 8


@dataclass(frozen=True)
class _BatchPlan:
    """The events of a batch, and the shape that it is padded to. Extra rows repeat its events."""

    indices: Array
    row_count: int
    width: int


def run_model(model: keras.Model, events: Events, *, batch_size: int = 256, pair_budget: int = 2**20) -> Columns:
    """Compute the outputs of `model` for all events, in batches of similar particle counts.

    Args:
        model: A functional model with dicts of inputs and outputs. If its `jit_compile` is true, the batches have
            few distinct shapes.
        events: At least one event. They may be larger than memory.
        batch_size: The maximum number of events in a batch on a CPU.
        pair_budget: The maximum number of particle pairs in a padded batch on a CPU, unless one event has more.

    Returns:
        The outputs by name, each [events, ...]. Particle axes are padded to the largest event: with NaN for floats,
        false for booleans and -1 for integers.

    Raises:
        InputError: If the model has a fixed particle axis, and an event has more particles.
    """
    is_on_gpu = has_gpu()
    factor = _GPU_BATCH_FACTOR if is_on_gpu else 1
    pair_budget //= 1 + model.count_params() // _WEIGHTS_PER_BUDGET
    plans = list(_plan_batches(model, events.counts, factor * batch_size, factor * _SLOT_BUDGET, factor * pair_budget))
    predict_batch = trace_model(model)
    input_names = list(model.input)
    output_shapes = {name: tensor.shape[1:] for name, tensor in model.output.items()}

    def run_batch(plan: _BatchPlan) -> Columns:
        max_count = int(events.counts[plan.indices].max(initial=1))
        batch = events[np.resize(plan.indices, plan.row_count)].padded(input_names, width=plan.width)
        return {
            name: rows[: len(plan.indices), *(slice(length or max_count) for length in output_shapes[name])]
            for name, rows in predict_batch(batch).items()
        }

    thread_count = min(
        _GPU_THREAD_COUNT if is_on_gpu else get_parallel_batch_count(),
        1 if model.run_eagerly else len(plans),
        1 + _MAX_CONCURRENT_PAIRS // (1 + int(events.counts.max())) ** 2,
    )
    batch_outputs = []
    with (
        disable_tensor_float_32(),
        ThreadPoolExecutor(thread_count) as pool,
        tqdm(total=len(events), unit=" events", leave=False, disable=None, delay=5) as progress_bar,
    ):
        for plan, outputs in zip(plans, (pool.map if thread_count > 1 else map)(run_batch, plans), strict=True):
            batch_outputs.append(outputs)
            progress_bar.update(len(plan.indices))
    order = np.argsort(np.concatenate([plan.indices for plan in plans]))
    return {name: rows[order] for name, rows in concatenate_outputs(batch_outputs).items()}


def concatenate_outputs(parts: Sequence[Columns], padding: Mapping[str, float] | None = None) -> Columns:
    """Concatenate named outputs along the event axis, padding their other axes to the widest part.

    Args:
        parts: The outputs of consecutive groups of events.
        padding: The padding value of each output for which `get_padding_value` does not apply.

    Returns:
        The outputs by name, each [events, ...].
    """
    outputs = {}
    for name in parts[0]:
        arrays = [part[name] for part in parts]
        widths = np.max([rows.shape[1:] for rows in arrays], axis=0).astype(int)
        padding_value = (padding or {}).get(name, get_padding_value(arrays[0]))
        dtype = np.result_type(*{rows.dtype for rows in arrays})
        outputs[name] = np.full((sum(map(len, arrays)), *widths), padding_value, dtype)
        offset = 0
        for rows in arrays:
            outputs[name][offset : offset + len(rows), *map(slice, rows.shape[1:])] = rows
            offset += len(rows)
    return outputs


def get_fixed_particle_count(model: keras.Model) -> int | None:
    """Return the length of the particle axis of a model's named inputs, or None if it is free."""
    return next((model.input[name].shape[1] for name in ("mask", "p4", "features") if name in model.input), None)


def _plan_batches(
    model: keras.Model, counts: Array, batch_size: int, slot_budget: int, pair_budget: int
) -> Iterator[_BatchPlan]:
    """Group events by descending particle count, so that the first event of a batch determines its width."""
    fixed_width = get_fixed_particle_count(model)
    if fixed_width is not None:
        reject_events(counts > fixed_width, f"has more particles than the model's fixed input size of {fixed_width}")
    remaining = np.argsort(-counts, kind="stable")
    while len(remaining):
        width = max(int(counts[remaining[0]]), 1)
        if model.jit_compile:
            width = round_to_bucket_size(max(width, _MIN_COMPILED_WIDTH))
        width = fixed_width or width
        capacity = max(min(batch_size, slot_budget // width, pair_budget // width**2), 1)
        indices = remaining[:capacity]
        # A partial last batch is padded to the capacity, so each width is compiled once. Small samples are exempt.
        row_count = min(capacity, 1 << (len(counts) - 1).bit_length()) if model.jit_compile else len(indices)
        yield _BatchPlan(indices, row_count, width)
        remaining = remaining[capacity:]
