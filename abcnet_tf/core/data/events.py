"""Ragged events: the output of every reader, and the source of every model's batches."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from abcnet_tf.core.data.disk_columns import DiskColumnView, concatenate_ranges
from abcnet_tf.core.errors import InputError, reject_events
from abcnet_tf.core.types import Array, Columns

#: The padding value of pair columns in `Events.padded`.
PAIR_PADDING = -1
#: The approximate maximum number of rows that are read or processed at once.
CHUNK_ROWS = 400_000


@dataclass(frozen=True, eq=False)
class Events:
    """Events with any number of particles each, stored without padding.

    The particle and pair columns of a large sample are in a disk cache. Selecting its events reads nothing, and
    getting such a column reads it for all selected events.

    Attributes:
        counts: The number of particles in each event.
        particles: Columns with a row per particle, event after event, such as `p4` (px, py, pz, E).
        per_event: Columns with a row per event, such as `label`.
        pairs: Columns with each event's particle-by-particle matrix, flattened, such as `lcag`.
        settings: Metadata on how the events were produced, as JSON values.
    """

    counts: Array
    particles: Mapping[str, Array]
    per_event: Columns = field(default_factory=dict)
    pairs: Mapping[str, Array] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.counts.ndim != 1 or self.counts.dtype.kind not in "iu" or (self.counts < 0).any():
            raise InputError("the particle counts must be one non-negative integer per event")
        object.__setattr__(self, "counts", self.counts.astype(np.int64, copy=False))
        for columns, sizes in self._get_column_groups():
            for name, column in () if isinstance(columns, DiskColumnView) else columns.items():
                if column.shape[:1] != (sizes.sum(),):
                    raise InputError(f"'{name}' has shape {column.shape}, but should have {sizes.sum()} rows")

    @classmethod
    def from_padded(
        cls,
        mask: ArrayLike,
        particles: Mapping[str, ArrayLike],
        per_event: Mapping[str, ArrayLike] | None = None,
        pairs: Mapping[str, ArrayLike] | None = None,
    ) -> Events:
        """Create events from padded arrays.

        Args:
            mask: [events, slots], true on real particles.
            particles: Columns of shape [events, slots, ...].
            per_event: Columns of shape [events, ...].
            pairs: Columns of shape [events, slots, slots, ...].

        Returns:
            The events, without their padding.
        """
        is_real = np.asarray(mask, dtype=bool)
        return cls(
            is_real.sum(axis=1),
            {name: np.asarray(column)[is_real] for name, column in particles.items()},
            {name: np.asarray(column) for name, column in (per_event or {}).items()},
            {name: np.asarray(column)[_make_pair_mask(is_real)] for name, column in (pairs or {}).items()},
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Events], *, check_inputs: bool = True) -> Events:
        """Concatenate events.

        Args:
            parts: At least one `Events`.
            check_inputs: Raise an `InputError` if only some parts have features, or if two name their classes or
                features differently. `load` matches the classes of several files by name.

        Returns:
            All events in order, with the columns and the settings that all parts have in common. If any part has
            the column `weight`, the events of the others have the weight 1.
        """
        if len(parts) == 1:
            return parts[0]
        if check_inputs:
            _check_same_inputs(parts)
        if any("weight" in part.per_event for part in parts):
            parts = [part.with_columns(weight=part.per_event.get("weight", np.ones(len(part)))) for part in parts]

        def concatenate_columns(tables: list[Mapping[str, Array]]) -> Columns:
            shared = [name for name in tables[0] if all(name in table for table in tables)]
            for name in shared:
                if len({table[name].shape[1:] for table in tables}) > 1:
                    raise InputError(f"'{name}' does not have the same shape in all files")
            return {name: np.concatenate([table[name] for table in tables]) for name in shared}

        return cls(
            np.concatenate([part.counts for part in parts]),
            concatenate_columns([part.particles for part in parts]),
            concatenate_columns([part.per_event for part in parts]),
            concatenate_columns([part.pairs for part in parts]),
            {
                name: value
                for name, value in parts[0].settings.items()
                if all(part.settings.get(name) == value for part in parts)
            },
        )

    def __len__(self) -> int:
        return len(self.counts)

    def __contains__(self, name: str) -> bool:
        return name in self.particles or name in self.per_event or name in self.pairs

    def __getitem__(self, selection: slice | ArrayLike) -> Events:
        """Select events by a slice, indices or a boolean mask."""
        index = np.arange(*selection.indices(len(self))) if isinstance(selection, slice) else np.atleast_1d(selection)
        counts = self.counts[index]
        return Events(
            counts,
            _select_rows(self.particles, index, lambda: concatenate_ranges(self.starts[index], counts)),
            {name: column[index] for name, column in self.per_event.items()},
            _select_rows(self.pairs, index, lambda: concatenate_ranges(self._pair_starts[index], counts**2))
            if self.pairs
            else {},
            self.settings,
        )

    def in_memory(self) -> Events:
        """Read all columns that are in the disk cache.

        Returns:
            The same events, in memory.
        """
        return replace(self, particles=dict(self.particles), pairs=dict(self.pairs))

    def chunks(self) -> Iterator[Events]:
        """Iterate over the events in bounded memory.

        Yields:
            Consecutive events in memory. There is at least one chunk.
        """
        for part in compute_chunk_slices(self.counts**2 if self.pairs else self.counts):
            yield self[part].in_memory()

    def by_chunk(self, compute: Callable[[Events], Array]) -> Array:
        """Apply a function to each of `chunks`.

        Args:
            compute: Returns an array for a chunk.

        Returns:
            The arrays, concatenated along their first axis.
        """
        return np.concatenate([compute(chunk) for chunk in self.chunks()])

    def subsample(self, max_count: int) -> Events:
        """Select evenly spaced events.

        Args:
            max_count: The maximum number of events.

        Returns:
            The selected events, in memory.
        """
        return self[:: max(1, -(-len(self) // max_count))].in_memory()

    @cached_property
    def starts(self) -> Array:
        """The row index of each event's first particle, [events]."""
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def _pair_starts(self) -> Array:
        return np.cumsum(self.counts**2) - self.counts**2

    @property
    def event_of_particle(self) -> Array:
        """The event index of each particle, [particles]."""
        return np.repeat(np.arange(len(self)), self.counts)

    def sum_per_event(self, values: Array) -> Array:
        """Sum over the particles of each event.

        Args:
            values: [particles, ...].

        Returns:
            The float64 sums, [events, ...].
        """
        sums = np.zeros((len(self), *values.shape[1:]))
        is_nonempty = self.counts > 0
        sums[is_nonempty] = np.add.reduceat(values, self.starts[is_nonempty], axis=0, dtype=np.float64)
        return sums

    def with_columns(self, **per_event: Array) -> Events:
        """Add or replace per-event columns.

        Args:
            **per_event: Columns of shape [events, ...].

        Returns:
            A copy of the events with these columns.
        """
        return replace(self, per_event={**self.per_event, **per_event})

    def padded(self, names: Iterable[str] | None = None, *, width: int | None = None) -> Columns:
        """Convert columns to rectangular arrays, as models take them.

        Args:
            names: The names of the columns, which may include `mask`. Default: `mask` and all columns.
            width: The minimum length of the particle axis. It is at least the largest event's particle count.

        Returns:
            The arrays by name. Particle columns are [events, width, ...], padded with 0. Pair columns are
            [events, width, width, ...], padded with -1. `mask` is [events, width], true on real particles.
        """
        width = max(int(self.counts.max(initial=1)), width or 1)
        mask = np.arange(width) < self.counts[:, None]
        arrays: Columns = {}
        for name in ["mask", *self.particles, *self.per_event, *self.pairs] if names is None else names:
            if name == "mask":
                arrays[name] = mask
            elif name in self.particles:
                arrays[name] = _pad_rows(self.particles[name], mask, 0)
            elif name in self.pairs:
                arrays[name] = _pad_rows(self.pairs[name], _make_pair_mask(mask), PAIR_PADDING)
            elif name in self.per_event:
                arrays[name] = self.per_event[name]
            else:
                raise InputError(f"the events have no '{name}'")
        return arrays

    def require_finite(self) -> None:
        """Raise an `InputError` that names the first event with a NaN or an infinity."""
        for columns, sizes in self._get_column_groups():
            for name, column in columns.items():
                if column.dtype.kind == "f" and not np.isfinite(column).all():
                    is_invalid_row = ~np.isfinite(column).reshape(len(column), -1).all(axis=1)
                    event_indices = np.repeat(np.arange(len(self)), sizes)[is_invalid_row]
                    reject_events(np.bincount(event_indices), f"NaN or infinite value in '{name}'")

    def split(self, fraction: float, *, seed: int = 0) -> tuple[Events, Events]:
        """Hold out random events.

        Args:
            fraction: The fraction of the events to hold out. At least one event is held out.
            seed: The seed of the selection.

        Returns:
            The remaining events and the held-out events, each in their original order.
        """
        is_held_out = np.zeros(len(self), dtype=bool)
        is_held_out[np.random.default_rng(seed).permutation(len(self))[: max(1, round(fraction * len(self)))]] = True
        return self[~is_held_out], self[is_held_out]

    def _get_column_groups(self) -> list[tuple[Mapping[str, Array], Array]]:
        """Return each group of columns, with each event's number of rows in it."""
        groups = [(self.particles, self.counts), (self.per_event, np.ones_like(self.counts))]
        return [*groups, (self.pairs, self.counts**2)] if self.pairs else groups


def _check_same_inputs(parts: Sequence[Events]) -> None:
    for name in ("features", "globals"):
        if len({name in part for part in parts}) > 1:
            raise InputError(f"only some of the events to concatenate have '{name}'")
    for setting in sorted({key for part in parts for key in part.settings if is_name_list_setting(key)}):
        name_lists = {tuple(part.settings[setting]) for part in parts if setting in part.settings}
        if len(name_lists) > 1:
            raise InputError(
                f"the events to concatenate differ in their {setting}: {sorted(map(list, name_lists), key=str)}"
            )


def is_name_list_setting(key: str) -> bool:
    """Whether the setting `key` is a list that names the classes, or the columns of a kind of features."""
    return key == "classes" or key.endswith("_features")


def compute_chunk_slices(sizes: Array) -> list[slice]:
    """Split events with these row counts into at least one slice, each of about `CHUNK_ROWS` rows."""
    boundaries = np.flatnonzero(np.diff(np.cumsum(sizes + 1) // CHUNK_ROWS)) + 1
    return [slice(*bounds) for bounds in pairwise([0, *boundaries.tolist(), len(sizes)])]


def get_padding_value(rows: Array) -> float:
    """Return the default padding value of an output with the dtype of `rows`."""
    return {"f": np.nan, "i": -1}.get(rows.dtype.kind, 0)


def _select_rows(table: Mapping[str, Array], index: Array, find_rows: Callable[[], Array]) -> Mapping[str, Array]:
    if isinstance(table, DiskColumnView):
        return table.select_events(index)
    rows = find_rows()
    # For rows of several values `take` is many times faster than indexing, but it would copy a strided column whole.
    return {
        name: column.take(rows, axis=0) if column.flags.c_contiguous else column[rows] for name, column in table.items()
    }


def _make_pair_mask(mask: Array) -> Array:
    return mask[:, :, None] & mask[:, None, :]


def _pad_rows(rows: Array, mask: Array, padding_value: int) -> Array:
    padded = np.full(mask.shape + rows.shape[1:], padding_value, dtype=rows.dtype)
    if rows.ndim == 1 or rows.dtype.hasobject or not rows.size:
        padded[mask] = rows
    else:  # A masked assignment is many times faster when each row is a single item.
        row_dtype = np.dtype((np.void, rows[0].nbytes))
        padded.reshape(-1).view(row_dtype)[mask.ravel()] = np.ascontiguousarray(rows).reshape(-1).view(row_dtype)
    return padded
