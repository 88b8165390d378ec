"""Merging the blocks of jet or particle files, which must agree in their inputs, units and classes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from abcnet_tf.core.data.dataset import Block
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.data.provenance import EVENT_INDEX
from abcnet_tf.core.errors import InputError, add_error_context, format_names
from abcnet_tf.core.io.merging import BlockMerger
from abcnet_tf.data.class_merging import FileClasses, MergedClasses, merge_class_names
from abcnet_tf.data.class_names import are_label_values, get_class_key
from abcnet_tf.data.features import FEATURE_SETTINGS
from abcnet_tf.data.jets import REMOVED
from abcnet_tf.data.labels import (
    CLASS_MAPPING,
    LABEL_SETTINGS,
    UNMATCHED,
    LabelSegment,
    count_label_values,
    format_mapping_hint,
    has_unmatched_labels,
    match_label_values,
    name_label_values,
    relabel_events,
)
from abcnet_tf.data.units import check_same_unit, compute_median_pt

log = logging.getLogger(__name__)

#: The columns that a reader adds, and `weight`, which has a default.
_OPTIONAL_COLUMNS = frozenset({EVENT_INDEX, REMOVED, "flavour", "pid", "slot", "slots", "weight"})
#: The number of events of each file from which its unit is estimated.
_UNIT_SAMPLE_SIZE = 200


@dataclass(eq=False)
class _LabelGroup:
    """The blocks of one file that have the same label settings."""

    file: str
    settings: dict[str, Any]
    first_event: int
    values: set[int] = field(default_factory=set)

    def get_names(self) -> dict[int, str]:
        with add_error_context(self.file):
            return name_label_values(self.settings, self.values)

    def get_classes(self) -> FileClasses:
        names = self.get_names()
        actual = frozenset(names[value] for value in self.values)
        return FileClasses(self.file, tuple(dict.fromkeys(names.values())), actual)


class CloudMerger(BlockMerger):
    """Gives the labels of all files one meaning, and rejects files whose inputs differ."""

    def __init__(self, required_columns: Sequence[str]) -> None:
        super().__init__(required_columns)
        self._first_block: Block | None = None
        self._omitted_columns: set[str] = set()
        self._median_pts: dict[str, float] = {}
        self._groups: dict[tuple[str, str], _LabelGroup] = {}
        self._block_groups: list[tuple[int, _LabelGroup]] = []
        self._event_count = 0
        self._has_unmatched_labels = False

    def check_block(self, block: Block) -> None:
        events = block.events
        if not block.first:
            sample = events[:_UNIT_SAMPLE_SIZE]
            self._check_columns(block._replace(events=sample))
            if "p4" in sample and sample.counts.any() and "unit" not in sample.settings:
                self._median_pts[block.name] = compute_median_pt(sample)
        if "label" in events:
            settings = {key: events.settings[key] for key in LABEL_SETTINGS if key in events.settings}
            new_group = _LabelGroup(block.name, settings, self._event_count)
            group = self._groups.setdefault((block.name, repr(settings)), new_group)
            group.values.update(count_label_values(events))
            self._block_groups.append((len(events), group))
            self._has_unmatched_labels |= has_unmatched_labels(events)
        self._event_count += len(events)

    def merge_samples(self, samples: Sequence[Events], model_classes: Sequence[str] | None) -> list[Events]:
        samples = list(samples)
        check_same_unit(self._median_pts)
        if self._omitted_columns:
            log.warning(
                "Only some files have the columns %s, which are omitted.", format_names(sorted(self._omitted_columns))
            )
        if self._has_unmatched_labels and not all(map(has_unmatched_labels, samples)):
            samples = [self._record_unmatched_count(events) for events in samples]
        return self._merge_labels(samples, model_classes) if self._groups else samples

    def _check_columns(self, block: Block) -> None:
        first = self._first_block = self._first_block or block
        first_names = {*first.events.particles, *first.events.per_event}
        self._omitted_columns |= (first_names ^ {*block.events.particles, *block.events.per_event}) - _OPTIONAL_COLUMNS
        for setting in FEATURE_SETTINGS.values():
            actual = list(block.events.settings.get(setting, ()))
            expected = list(first.events.settings.get(setting, ()))
            if actual != expected:
                cause = f"has the {setting} {actual}, but {first.name} has {expected}"
                raise InputError(f"{cause}; select them with --{setting.replace('_', '-')}", file=block.name)

    def _record_unmatched_count(self, events: Events) -> Events:
        """The setting preserves the meaning of `UNMATCHED` where only some files have the column `flavour`."""
        count = int((events.per_event["label"] == UNMATCHED).sum())
        return replace(events, settings={**events.settings, "unmatched": count})

    def _merge_labels(self, samples: list[Events], model_classes: Sequence[str] | None) -> list[Events]:
        groups = list(self._groups.values())
        files = [group.get_classes() for group in groups]
        mapping = groups[0].settings.get(CLASS_MAPPING, {})
        try:
            merged = merge_class_names(files, list(mapping.values()))
            if model_classes is not None and not mapping:
                _check_negative_values(files, merged)
        except InputError:
            if not model_classes:
                raise
            model_labels = {group: _match_model(group, model_classes) for group in groups}
            return self._relabel_groups(samples, model_labels, model_classes)
        if mapping and not {get_class_key(name) for name in mapping.values()} & set(map(get_class_key, merged.classes)):
            cause = f"has the classes {format_names(merged.classes)}, but --classes maps only {format_names(mapping)}"
            raise InputError(cause, file=groups[0].file)
        _check_held_out_classes(groups, files, merged, training_event_count=len(samples[0]))
        new_labels = {
            group: {value: indices[name] for value, name in group.get_names().items() if value in group.values}
            for group, indices in zip(groups, merged.indices, strict=True)
        }
        if not mapping and self._keeps_label_values(merged, is_labelled=model_classes is not None):
            return samples
        return self._relabel_groups(samples, new_labels, merged.classes)

    def _keeps_label_values(self, merged: MergedClasses, *, is_labelled: bool) -> bool:
        """Whether all files label alike and, where a model will take the labels, their values are class indices."""
        groups = list(self._groups.values())
        if any(group.settings != groups[0].settings for group in groups):
            return False
        values = set().union(*(group.values for group in groups))
        names = name_label_values(groups[0].settings, values)
        if any(group.get_names().items() - names.items() for group in groups):
            return False
        if is_labelled and not names.keys() <= {0, 1} and list(names) != list(range(len(names))):
            return False
        # Declared names that the values exceed describe some earlier labels, and must be replaced.
        declared = [str(name) for name in groups[0].settings.get("classes", ())]
        return not declared or declared == list(names.values()) == merged.classes

    def _relabel_groups(
        self, samples: list[Events], new_labels: dict[_LabelGroup, dict[int, int]], classes: Sequence[str]
    ) -> list[Events]:
        segments = [LabelSegment(event_count, new_labels[group]) for event_count, group in self._block_groups]
        return relabel_events(samples, segments, classes)


def _match_model(group: _LabelGroup, model_classes: Sequence[str]) -> dict[int, int]:
    with add_error_context(group.file):
        return match_label_values(group.get_names(), group.values, model_classes)


def _check_negative_values(files: Sequence[FileClasses], merged: MergedClasses) -> None:
    """Other than in -1/+1, a negative label may mean "unlabelled", or the antiparticle of another label."""
    if are_label_values(merged.classes) and int(merged.classes[0] if merged.classes else 0) < 0:
        file = next(file for file, indices in zip(files, merged.indices, strict=True) if 0 in indices.values())
        if not set(merged.classes) <= {"-1", "1"}:
            cause = f"has the labels {format_names(merged.classes)}, of which a negative one may not be a class"
            raise InputError(f"{cause}; remove those, or {format_mapping_hint(merged.classes)}", file=file.file)


def _check_held_out_classes(
    groups: Sequence[_LabelGroup], files: Sequence[FileClasses], merged: MergedClasses, *, training_event_count: int
) -> None:
    """Reject a class that only validation or test files have. An index between two known ones is just a rare class."""
    known = {
        index
        for group, indices in zip(groups, merged.indices, strict=True)
        if group.first_event < training_event_count
        for index in indices.values()
    }
    if known and are_label_values(merged.classes):
        known = set(range(min(known), max(known) + 1))
    for file, indices in zip(files, merged.indices, strict=True):
        if unknown := sorted(name for name in file.actual if indices[name] not in known):
            expected = format_names([merged.classes[index] for index in sorted(known)])
            cause = f"has the class '{unknown[0]}', but the training files have only {expected}"
            raise InputError(f"{cause}; {format_mapping_hint(unknown)}", file=file.file)
