"""The `DataSpec`s of jet tagging and of per-particle segmentation, and the choice between the two."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.data.splits import Splits
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.data_spec import DataSpec, Weighting
from abcnet_tf.core.io.discovery import Data
from abcnet_tf.core.io.loading import IN_MEMORY
from abcnet_tf.core.io.merging import BlockMerger
from abcnet_tf.core.io.split_names import Split
from abcnet_tf.core.reporting.file_summary import Summary
from abcnet_tf.data import labels
from abcnet_tf.data.jets import JET_INDEX, validate_jets
from abcnet_tf.data.merging import CloudMerger
from abcnet_tf.data.particles import validate_particles
from abcnet_tf.data.selection import has_pileup_inputs
from abcnet_tf.readers.event_files import KINDS, select_columns_in_memory
from abcnet_tf.readers.files import apply_common_options, read_jets
from abcnet_tf.readers.formats import open_file
from abcnet_tf.readers.jet_columns import MISSING_LABEL_CAUSE
from abcnet_tf.readers.original_abcnet import FILE_LISTS
from abcnet_tf.readers.reading import Reading

log = logging.getLogger(__name__)


class CloudDataSpec(DataSpec[Reading]):
    """Clouds of particles in any of the supported formats, with labels for the clouds or for the particles."""

    patterns = ("*.h5", "*.hdf5", "*.hdf", "*.he5", "*.npz", "*.root", "*.parquet", "*.parq", "*.pq")
    target = "label"
    index_columns = (JET_INDEX,)
    required_columns = ("p4", "pdg_id", "features", "globals", "label", "charged", "puppi_weight", "sk_weight", "npu")
    event_kinds = KINDS
    list_names = FILE_LISTS

    def read_file(self, path: Path, options: Reading | None) -> Iterator[Events]:
        @cache
        def check_labels() -> None:  # Reads the file again, with the labels that `options` may skip.
            self._check_task(_detect_file_specs(path, options and replace(options, truth=True)))

        for events in read_jets(path, options):
            if self not in (_detect_specs(events) or [self]):
                check_labels()
            yield events

    def read_events(self, events: Events, options: Reading | None) -> Iterable[Events]:
        for chunk in events.chunks():
            selected = _read_in_memory(chunk, options)
            self._check_task(_detect_specs(selected))
            yield selected

    def create_block_merger(self) -> BlockMerger:
        return CloudMerger(self.required_columns)

    def describe_missing_target(self, events: Events) -> str:
        return events.settings.get(MISSING_LABEL_CAUSE) or super().describe_missing_target(events)

    def describe_file(self, path: Path, options: Reading | None) -> str:
        with open_file(path, options or Reading()) as file:
            return file.description

    def summarize_events(self, summary: Summary, events: Events) -> None:
        from abcnet_tf.readers.inspection import summarize_cloud  # Imported late, because `particle` loads slowly.

        summarize_cloud(summary, events)

    def _check_task(self, specs: list[CloudDataSpec]) -> None:
        if specs and self.name not in [spec.name for spec in specs]:
            raise InputError(f"is data for {specs[0].name}, but the model is for {self.name}")


class JetDataSpec(CloudDataSpec):
    """Jets with one label each."""

    name = "jet tagging"
    id_columns = ("pdg_id",)

    def validate_events(self, events: Events) -> Events:
        return validate_jets(events)

    def get_prediction_options(self, options: Reading | None) -> Reading:
        return replace(options or Reading(), truth=False)

    def prepare_labelled_events(self, events: Events, weighting: Weighting | None) -> Events:
        if (is_unmatched := events.per_event["label"] == labels.UNMATCHED).all():
            raise InputError("has no jet with the parton flavour of a class; see --flavours, or name a label --column")
        events = events[~is_unmatched]
        if empty_count := np.count_nonzero(events.counts == 0):
            log.warning("%s jets have no particles, and are left out.", f"{empty_count:,}")
            events = events[events.counts > 0]
        labels.check_class_weights(events)
        _require_two_classes(events)
        if weighting is not None:
            events = weighting(events)
            _require_two_classes(events)
        return _record_classes(replace(events, settings={**events.settings, "unmatched": int(is_unmatched.sum())}))

    def describe_omitted_events(self, events: Events) -> list[str]:
        count = events.settings.get("unmatched")
        return [f"{count:,} unmatched jets, whose parton flavour is in no class, were left out."] if count else []


class ParticleDataSpec(CloudDataSpec):
    """Events with one label for each particle."""

    name = "particle labelling"

    def validate_events(self, events: Events) -> Events:
        return validate_particles(events)

    def prepare_labelled_events(self, events: Events, weighting: Weighting | None) -> Events:
        if "label" not in events.particles:
            raise InputError(f"{self.name} needs a label for each particle, in every file")
        if not labels.count_label_values(events):
            raise InputError("has no particles to score")
        if "weight" in events.per_event:
            labels.check_class_weights(events)
        return super().prepare_labelled_events(_record_classes(events), weighting)


JET_DATA = JetDataSpec()
PARTICLE_DATA = ParticleDataSpec()


def detect_data_spec(
    data: Data | Events | Splits, split: Split | None, reading: Reading | None, *, for_training: bool = False
) -> CloudDataSpec:
    """Return the spec that the labels of the first events require. Data without labels is taken as jets."""
    name = IN_MEMORY
    specs: list[CloudDataSpec] = []
    if isinstance(data, Splits):
        specs = _detect_specs(data.training)
    elif isinstance(data, Events):
        with suppress(InputError):  # The error is reported when the events are read.
            specs = _detect_specs(_read_in_memory(data[:1].in_memory(), reading))
    else:
        for path in JET_DATA.find_files(data).get_paths(split):
            if specs := _detect_file_specs(path, reading):
                name = str(path)
                break
    if for_training and len(specs) > 1 and not (reading and "label" in reading.columns):
        cause = "has labels for both jets and particles; choose with --column label=pid or --column label=label"
        raise InputError(cause, file=name)
    return specs[0] if specs else JET_DATA


def _read_in_memory(events: Events, reading: Reading | None) -> Events:
    reading = reading or Reading()
    return apply_common_options(select_columns_in_memory(events, reading), reading)


def _detect_file_specs(path: Path, reading: Reading | None) -> list[CloudDataSpec]:
    with suppress(InputError, OSError):  # The error is reported when the file is read.
        for events in filter(len, read_jets(path, reading) if path.stat().st_size else ()):
            return _detect_specs(events)
    return []


def _detect_specs(events: Events) -> list[CloudDataSpec]:
    has_jet_labels = "label" in events.per_event
    is_per_particle = "label" in events.particles or (has_pileup_inputs(events) and not has_jet_labels)
    return [spec for spec, matches in ((PARTICLE_DATA, is_per_particle), (JET_DATA, has_jet_labels)) if matches]


def _require_two_classes(events: Events) -> None:
    totals = labels.count_label_values(events, weighted=True)
    names = labels.name_label_values(events.settings, totals)
    if len(actual := [names[value] for value, total in totals.items() if total > 0]) < 2:
        cause = f"only jets of label {actual[0]}" if actual else "no jet with particles and a weight above 0"
        raise InputError(f"has {cause}; at least two classes are needed")


def _record_classes(events: Events) -> Events:
    """Set `classes` before the split, so that a rare class stays known even if all its events are held out.

    The setting is part of a run's data fingerprint, so labels without declared names are named by their indices.
    """
    class_count = max(labels.count_label_values(events)) + 1
    is_pileup = (
        "label" in events.particles and has_pileup_inputs(events) and labels.POSITIVE_CLASS not in events.settings
    )
    names = events.settings.get("classes", labels.PILEUP_CLASSES if is_pileup else ())
    classes = [str(name) for name in (names if len(names) >= class_count else range(max(class_count, 2)))]
    return replace(events, settings={**events.settings, "classes": classes})
