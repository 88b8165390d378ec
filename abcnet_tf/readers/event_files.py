"""Our own event files, of jets or of pileup events, and `Events` in memory."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import h5py
import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.data.provenance import CARRIED, EVENT_INDEX
from abcnet_tf.core.io import event_files
from abcnet_tf.core.io.tables.column_names import require_columns
from abcnet_tf.core.types import Array, Columns
from abcnet_tf.data.features import FEATURE_SETTINGS
from abcnet_tf.data.jets import JET_INDEX
from abcnet_tf.data.labels import LABEL_SETTINGS
from abcnet_tf.data.particles import require_scalars
from abcnet_tf.readers.jet_columns import JetColumns, find_label_columns
from abcnet_tf.readers.reading import Reading, split_names

KINDS = ("jets", "pileup")


def can_read(file: h5py.File, reading: Reading) -> bool:
    """Return whether `write_events` wrote the file."""
    return event_files.is_event_file(file)


def describe_source(file: h5py.File) -> str:
    """Return the format and the kind of events in one line."""
    return f"abcnet-tf's HDF5, of {file.attrs.get('kind')}"


def read_blocks(file: h5py.File, reading: Reading) -> Iterator[Events]:
    """Yield the events, without the indices and carried columns that refer to the file they were first read from."""
    omitted = (EVENT_INDEX, JET_INDEX, *(() if reading.truth else ("label", "weight")))
    for stored in event_files.read_blocks(file.filename, kind=KINDS):
        kept = [name for name in stored.per_event if name not in omitted and not name.startswith(CARRIED)]
        yield _select_columns(stored, {name: stored.per_event[name] for name in kept}, reading)


def select_columns_in_memory(events: Events, reading: Reading) -> Events:
    """Apply `reading` to events in memory. A column that is absent because `load` has already applied it is skipped."""
    columns = {
        role: names
        for role, names in reading.columns.items()
        if role not in events or all(name in events for name in split_names(names))
    }
    carry = [name for name in reading.carry if CARRIED + name not in events]
    return _select_columns(events, events.per_event, replace(reading, columns=columns, carry=carry))


def _select_columns(stored: Events, per_event: Columns, reading: Reading) -> Events:
    """Return `stored` with `per_event`, and with the labels, weights and features that `reading` names."""
    particles = dict(stored.particles)
    settings = dict(stored.settings)
    label_names = split_names(reading.columns.get("label", ()))
    if "label" not in stored and not label_names:
        label_names = tuple(find_label_columns(stored.per_event))
    if label_names not in ((), ("label",)):
        settings = {key: value for key, value in settings.items() if key not in LABEL_SETTINGS}
    if label_names and all(name in particles and name not in stored.per_event for name in label_names):
        label_columns = JetColumns(particles, Reading(), label=label_names)
        particles |= label_columns.read_values(stored.particles.__getitem__)
        settings |= label_columns.settings
        reading = replace(reading, columns={role: name for role, name in reading.columns.items() if role != "label"})
        label_names = ()
    if names := list(reading.particle_features):
        available = _split_features(stored, stored.particles, "features")
        require_columns(names, available)
        particles["features"] = np.stack([require_scalars(name, available[name], "particle") for name in names], axis=1)
        settings["particle_features"] = names
    available = _split_features(stored, stored.per_event, "globals")
    jet_columns = JetColumns(available, reading, label=label_names)
    per_event = per_event | jet_columns.read_values(available.__getitem__)
    return Events(stored.counts, particles, per_event, stored.pairs, settings | jet_columns.settings)


def _split_features(events: Events, columns: Mapping[str, Array], key: str) -> Columns:
    """Return `columns`, and also each named feature in `columns[key]` as a column of its own."""
    names = events.settings.get(FEATURE_SETTINGS[key], ()) if key in columns and columns[key].ndim == 2 else ()
    return dict(zip(names, columns[key].T if names else (), strict=False)) | dict(columns)
