"""A task's warnings, counted over all blocks of events."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import keras

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.task import Task


def collect_warnings(task: Task[Any], model: keras.Model, events: Events) -> list[str]:
    """Return the sentences that apply to prepared, labelled events, which may be larger than memory."""
    counts: Counter[str] = Counter()
    for chunk in events.chunks():
        counts.update(task.count_warnings(model, chunk))
    return [*task.data_spec.describe_omitted_events(events), *format_warnings(counts, len(events))]


def format_warnings(counts: Mapping[str, int], event_count: int) -> list[str]:
    """Fill in the sentences of `Task.count_warnings` that apply to at least one event."""
    return [text.format(count=f"{count:,}", total=f"{event_count:,}") for text, count in counts.items() if count]
