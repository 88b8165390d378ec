"""A disk cache for samples that are larger than memory."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from abcnet_tf.core.data.disk_columns import DiskColumn, DiskColumnView
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.types import Array


def cache_on_disk(blocks: Iterable[Events]) -> Events:
    """Join events as `Events.concatenate` does, but keep their particle and pair columns in temporary files.

    The result has random access to its events, so it can be shuffled fully. To keep memory bounded, iterate over all
    of it only with `chunks` or `by_chunk`.
    """
    per_event_parts: list[Events] = []
    particles: dict[str, DiskColumn] = {}
    pairs: dict[str, DiskColumn] = {}
    for block in blocks:
        for columns, table in ((particles, block.particles), (pairs, block.pairs)):
            if not per_event_parts:
                columns.update({name: DiskColumn(rows) for name, rows in table.items()})
            _append_rows(columns, table)
        per_event_parts.append(replace(block, particles={}, pairs={}))
    events = Events.concatenate(per_event_parts, check_inputs=False)
    return replace(events, particles=_make_view(particles, events.counts), pairs=_make_view(pairs, events.counts**2))


def _append_rows(columns: dict[str, DiskColumn], table: Mapping[str, Array]) -> None:
    for name, column in list(columns.items()):
        if name not in table:
            del columns[name]
        elif table[name].shape[1:] != column.row_shape or not np.can_cast(table[name].dtype, column.dtype, "same_kind"):
            raise InputError(f"'{name}' does not have the same shape and type in all files")
        elif column.dtype.hasobject:
            raise InputError(f"'{name}' must be numbers, but holds text or other objects")
        else:
            column.append_rows(table[name])


def _make_view(columns: dict[str, DiskColumn], sizes: Array) -> Mapping[str, Array]:
    return DiskColumnView(columns, np.cumsum(sizes) - sizes, sizes) if columns else {}
