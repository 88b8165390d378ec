"""Reading a file of jets or of pileup events, in any format."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from abcnet_tf.core.data.events import CHUNK_ROWS, Events
from abcnet_tf.core.errors import add_error_context
from abcnet_tf.data.features import FEATURE_SETTINGS
from abcnet_tf.data.labels import CLASS_MAPPING
from abcnet_tf.readers.formats import open_file
from abcnet_tf.readers.reading import GEV_PER_UNIT, Reading

log = logging.getLogger(__name__)


def read_jets(path: Path, reading: Reading | None = None) -> Iterator[Events]:
    """Yield the events of one file in blocks of bounded size. They are in GeV, but not yet validated."""
    reading = reading or Reading()
    with add_error_context(path), open_file(path, reading) as file:
        if not path.stat().st_size:
            log.warning("%s is empty.", path)
        for block in file.blocks:
            events = apply_common_options(block, reading)
            yield from events.chunks() if events.counts.sum() > 2 * CHUNK_ROWS else [events]


def apply_common_options(events: Events, reading: Reading) -> Events:
    """Apply the options that are the same for every format: `ignore`, `unit` and `classes`."""
    particles = {name: column for name, column in events.particles.items() if name not in reading.ignore}
    per_event = {name: column for name, column in events.per_event.items() if name not in reading.ignore}
    ignored_settings = [FEATURE_SETTINGS.get(name) for name in reading.ignore]
    settings = {key: value for key, value in events.settings.items() if key not in ignored_settings}
    if reading.unit is not None:
        settings["unit"] = "GeV"  # Records that the user has stated the unit.
        if "p4" in particles:
            particles["p4"] = particles["p4"] * np.float64(GEV_PER_UNIT[reading.unit])
    if reading.classes:
        settings[CLASS_MAPPING] = reading.classes
    return replace(events, particles=particles, per_event=per_event, settings=settings)
