"""Summarizing a data file in one pass of bounded memory."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from abcnet_tf.core.data.event_hashes import hash_events
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError, add_error_context
from abcnet_tf.core.io.data_spec import DataSpec
from abcnet_tf.core.io.event_files import check_event_kind
from abcnet_tf.core.io.file_checks import require_path
from abcnet_tf.core.reporting.file_summary import Summary
from abcnet_tf.core.types import Array


def inspect_file(spec: DataSpec[Any], path: Path, reading: Any = None) -> Summary:
    """Read and validate a file as training does. Errors in its events are recorded in the summary, and not raised."""
    check_event_kind(require_path(path), spec.event_kinds)
    with add_error_context(path):
        summary = Summary(str(path), spec.describe_file(path, reading))
    errors: dict[str, str] = {}

    def record_error(error: InputError) -> None:
        error.file = None
        if error.event is not None:
            error.event += summary.events
        errors.setdefault("".join(filter(str.isalpha, error.cause.partition(" (and in")[0])), str(error))

    def read_until_error() -> Iterator[Events]:
        try:
            yield from spec.read_file(path, reading)
        except InputError as error:
            record_error(error)
            summary.is_complete = False

    for stored in read_until_error():
        try:
            if len(stored):
                events = spec.validate_events(stored)
                summary.add_warning("a copy of another", _is_duplicate(events))
                spec.summarize_events(summary, events)
        except InputError as error:
            record_error(error)
        summary.update_ranges({"Multiplicity": stored.counts})
        summary.events += len(stored)
        summary.particles += int(stored.counts.sum())
    summary.errors = list(errors.values()) or ([] if summary.events else ["has no events"])
    return summary


def _is_duplicate(events: Events) -> Array:
    """Whether each event has the same particles as an earlier one of the block."""
    is_duplicate = events.counts > 0
    _, first_indices = np.unique(hash_events(events), return_index=True)
    is_duplicate[first_indices] = False
    return is_duplicate
