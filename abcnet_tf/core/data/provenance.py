"""The columns that link a row of predictions to its input."""

from collections.abc import Sequence

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.types import Columns

SOURCE_FILE = "source_file"
#: The per-event column with each row's entry in its file. A reader adds it if an entry holds several rows.
EVENT_INDEX = "event_index"
#: The prefix of the per-event columns that are only copied into the predictions.
CARRIED = "carried:"


def get_source_indices(events: Events, first: int, index_columns: Sequence[str] = ()) -> Columns:
    """Return each event's index in its file and its `index_columns`, given that `events` start at the row `first`."""
    given = {name: events.per_event[name] for name in (EVENT_INDEX, *index_columns) if name in events.per_event}
    return {EVENT_INDEX: first + np.arange(len(events)), **given}


def add_carried_columns(outputs: Columns, events: Events, index_columns: Sequence[str] = ()) -> Columns:
    """Return `outputs` with the events' carried columns. A name that is already used gets the prefix `input_`."""
    columns = dict(outputs)
    for key, column in events.per_event.items():
        if key.startswith(CARRIED):
            name = key.removeprefix(CARRIED)
            while name in {*columns, SOURCE_FILE, EVENT_INDEX, *index_columns}:
                name = f"input_{name}"
            columns[name] = column
    return columns
