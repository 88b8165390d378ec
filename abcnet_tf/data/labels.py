"""The labels of jets or of particles, and the classes that they stand for.

A validated `label` is an int32 column of the particles or, if they have none, of the events. It indexes the setting
`classes`. Without that setting, each distinct value is a class of its own.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from abcnet_tf.core.data.disk_cache import cache_on_disk
from abcnet_tf.core.data.disk_columns import DiskColumnView
from abcnet_tf.core.data.events import Events, compute_chunk_slices
from abcnet_tf.core.errors import InputError, format_names, reject_events
from abcnet_tf.core.types import Array
from abcnet_tf.data.class_names import (
    are_label_values,
    find_conventional_order,
    match_class_names,
    match_equivalent_classes,
    name_complement,
    rename_class,
    sort_class_names,
)
from abcnet_tf.data.event_weights import get_event_weights
from abcnet_tf.data.selection import has_pileup_inputs, is_scored

MAX_CLASSES = 1000
#: The label of a jet whose parton `flavour` is in none of the classes.
UNMATCHED = -1
PILEUP_CLASSES = ("pileup", "leading vertex")
#: The setting that names the class which a lone binary column, such as `label_gluon`, marks.
POSITIVE_CLASS = "positive_class"
#: The setting that holds `Reading.classes` until the blocks are merged.
CLASS_MAPPING = "class_mapping"
#: The settings that say what the label values mean.
LABEL_SETTINGS = ("classes", POSITIVE_CLASS, CLASS_MAPPING)


class LabelSegment(NamedTuple):
    """Consecutive events, with the new label for each of their label values."""

    event_count: int
    new_labels: Mapping[int, int]


def validate_labels(events: Events) -> Events:
    """Convert labels that are integers, booleans, one-hot rows or strings to int32, or raise an `InputError`."""
    if "label" not in events:
        return events
    labels = _get_labels(events)

    def reject_rows(is_invalid: Array, cause: str) -> None:
        if is_invalid.any():
            reject_events(events.sum_per_event(is_invalid) if _is_per_particle(events) else is_invalid, cause)

    if labels.shape[1:] == (1,):
        labels = labels.ravel()
    if labels.dtype.kind == "O" and labels.ndim == 1:
        reject_rows(np.array([not isinstance(label, str | bytes | int) for label in labels]), "the label is missing")
        labels = np.array(labels.tolist())
    if labels.dtype.kind in "SUT" and labels.ndim == 1:
        labels, classes = _encode_strings(labels)
        reject_rows(labels < 0, "the label is an empty string")
        settings = {key: value for key, value in events.settings.items() if key != POSITIVE_CLASS}
        return replace(_replace_labels(events, labels), settings={**settings, "classes": classes})
    if labels.dtype.kind not in "fiub" or labels.ndim > 2:
        raise InputError(
            f"'label' must be integers, strings or one-hot rows, but is {labels.dtype} of shape {list(labels.shape)}"
        )
    if labels.ndim == 2:
        reject_rows(((labels == 1).sum(axis=1) != 1) | ((labels != 0).sum(axis=1) != 1), "the label is not one-hot")
        labels = labels.argmax(axis=1)
    with np.errstate(invalid="ignore"):
        integers = labels.astype(np.int32)
    reject_rows(integers != labels, "the label is not a 32-bit integer")
    return _replace_labels(events, integers)


def has_unmatched_labels(events: Events) -> bool:
    """Return whether the label `UNMATCHED` means "in no class", which it does where labels come from flavour."""
    return not _is_per_particle(events) and ("flavour" in events.per_event or "unmatched" in events.settings)


def count_label_values(events: Events, *, weighted: bool = False) -> dict[int, float]:
    """Return the number, or the total weight, of the jets or scored particles with each label value, in value order."""
    totals: Counter[int] = Counter()
    for chunk in _split_lazily(events) if _is_per_particle(events) else [events]:
        labels = _get_labels(chunk)
        weights = get_event_weights(chunk) if weighted else None
        if _is_per_particle(chunk):
            is_counted = is_scored(chunk)
            labels = labels[is_counted]
            weights = None if weights is None else np.repeat(weights, chunk.counts)[is_counted]
        values = np.unique(labels)
        sums = np.bincount(np.searchsorted(values, labels), weights)
        totals.update(dict(zip(values.tolist(), sums.tolist(), strict=True)))
    if has_unmatched_labels(events):
        del totals[UNMATCHED]
    return dict(sorted(totals.items()))


def name_label_values(settings: Mapping[str, Any], values: Collection[int]) -> dict[int, str]:
    """Return the class name of each label value, in class order.

    Args:
        settings: The events' settings.
        values: The label values that occur.

    Returns:
        The names of `values`, and of any other classes that the settings declare.
    """
    if len(values) > MAX_CLASSES:
        raise InputError(f"has {len(values):,} distinct labels; at most {MAX_CLASSES:,} classes are supported")
    classes = [str(name) for name in settings.get("classes", ())]
    negative_value = -1 if -1 in values else 0
    is_binary = POSITIVE_CLASS in settings and classes in ([], ["0", "1"]) and set(values) <= {negative_value, 1}
    if is_binary:
        names = {negative_value: name_complement(settings[POSITIVE_CLASS]), 1: settings[POSITIVE_CLASS]}
    elif classes and all(0 <= value < len(classes) for value in values):
        names = dict(enumerate(classes))
    else:
        names = {value: str(value) for value in sorted(values)}
    if not (mapping := settings.get(CLASS_MAPPING)):
        return names
    renamed = {
        value: rename_class(name, mapping) or (mapping.get(str(value)) if is_binary else None)
        for value, name in names.items()
    }
    if not are_label_values(mapping.values()):
        for value in values:
            if renamed[value] is None and are_label_values([names[value]]):
                raise InputError(f"has the label {names[value]}, to which --classes gives no class")
    return {value: renamed[value] or name for value, name in names.items()}


def get_class_names(events: Events, start_classes: Sequence[str] = ()) -> list[str]:
    """Return the classes of a model that is trained on `events`.

    Args:
        events: Validated, labelled events.
        start_classes: The classes of the model that is fine-tuned, if any.

    Returns:
        `start_classes` if the events have exactly those by name, in any order. Otherwise the events' own classes.
    """
    values = set(count_label_values(events))
    settings = events.settings
    if values <= {0, 1}:
        values = {0, 1}
        if has_pileup_inputs(events) and not settings.keys() & LABEL_SETTINGS:
            settings = {"classes": PILEUP_CLASSES}
    names = list(dict.fromkeys(name_label_values(settings, values).values()))
    if len(set(match_equivalent_classes(names, start_classes).values())) == len(start_classes) > 0:
        return list(start_classes)
    if has_pileup_inputs(events):  # The score of class 1 is used as a particle's weight.
        return find_conventional_order(names) or names
    return names


def match_classes(events: Events, classes: Sequence[str]) -> Events:
    """Convert the labels to indices into a model's classes.

    Args:
        events: Validated, labelled events, which may be larger than memory.
        classes: The model's classes.

    Returns:
        The events with the new labels, and with `classes` in their settings.

    Raises:
        InputError: If a class that occurs cannot be matched by name or by value.
    """
    values = count_label_values(events)
    names = name_label_values(events.settings, values)
    new_labels = match_label_values(names, values, classes)
    (relabelled,) = relabel_events([events], [LabelSegment(len(events), new_labels)], classes)
    return relabelled


def require_known_labels(events: Events, classes: Sequence[str]) -> None:
    """Raise an `InputError` unless the labels already are indices into a model's `classes`."""
    values = count_label_values(events)
    names = name_label_values(events.settings, values)
    if any(value != index for value, index in match_label_values(names, values, classes).items()):
        raise InputError(f"has its classes in the order {list(names.values())}, but the model's is {list(classes)}")


def match_label_values(names: Mapping[int, str], values: Collection[int], classes: Sequence[str]) -> dict[int, int]:
    """Return the index in a model's `classes` of each of `values`, given their `names`, or raise an `InputError`."""
    actual = list(dict.fromkeys(name for value, name in names.items() if value in values))
    for candidates in (list(dict.fromkeys(names.values())), actual):
        matches = match_class_names(candidates, classes)
        if matches.keys() >= set(actual):
            return {value: matches[names[value]] for value in values}
    raise InputError(
        f"has the classes {format_names(actual)}, which cannot be matched to the model's {format_names(classes)}; "
        + format_mapping_hint(actual)
    )


def format_mapping_hint(names: Sequence[str]) -> str:
    """Return the end of a message that asks for the meaning of the classes `names`."""
    pairs = ",".join(f"{name}=CLASS" for name in names[:4]) + ",…" * (len(names) > 4)
    return f'give the mapping with --classes "{pairs}", or in Python with Reading(classes=...)'


def relabel_events(samples: Sequence[Events], segments: Sequence[LabelSegment], classes: Sequence[str]) -> list[Events]:
    """Return `samples` with new labels that index `classes`. The `segments` cover the samples end to end."""
    remaining = iter(segments)
    relabelled = []
    for events in samples:
        parts = []
        offset = 0
        while offset < len(events):
            segment = next(remaining)
            parts.append((slice(offset, offset + segment.event_count), segment.new_labels))
            offset += segment.event_count
        if any(value != label for _, new_labels in parts for value, label in new_labels.items()):
            events = _apply_new_labels(events, parts)
        settings = {key: value for key, value in events.settings.items() if key not in LABEL_SETTINGS}
        relabelled.append(replace(events, settings={**settings, "classes": list(classes)}))
    return relabelled


def check_class_weights(events: Events) -> None:
    """Raise an `InputError` if the weights of a class that occurs do not have a positive sum."""
    totals = count_label_values(events, weighted=True)
    names = name_label_values(events.settings, totals)
    for value, total in totals.items():
        if total <= 0:
            raise InputError(f"the weights of the class '{names[value]}' sum to {total:g}; the sum must be positive")


def _apply_new_labels(events: Events, parts: Sequence[tuple[slice, Mapping[int, int]]]) -> Events:
    if not _is_per_particle(events):
        labels = [_look_up_labels(events.per_event["label"][rows], table, UNMATCHED) for rows, table in parts]
        return events.with_columns(label=np.concatenate(labels))
    chunks = (
        _replace_labels(chunk, _look_up_labels(chunk.particles["label"], table, 0))
        for rows, table in parts
        for chunk in events[rows].chunks()
    )
    return cache_on_disk(chunks) if isinstance(events.particles, DiskColumnView) else Events.concatenate(list(chunks))


def _look_up_labels(labels: Array, table: Mapping[int, int], default: int) -> Array:
    """`default` is for the values that are in no class: those of unmatched jets and of unscored particles."""
    values, inverse = np.unique(labels, return_inverse=True)
    return np.array([table.get(value, default) for value in values.tolist()], np.int32)[inverse]


def _encode_strings(labels: Array) -> tuple[Array, list[str]]:
    """Return each string's index into the sorted class names, or -1 if it is blank. Case and padding are ignored."""
    values, inverse = np.unique(labels, return_inverse=True)
    if len(values) > MAX_CLASSES:
        raise InputError(f"has {len(values):,} distinct labels; at most {MAX_CLASSES:,} classes are supported")
    texts = [(text.decode(errors="replace") if isinstance(text, bytes) else text).strip() for text in values.tolist()]
    classes = sort_class_names({text.casefold(): text for text in texts if text}.values())
    indices = {name.casefold(): index for index, name in enumerate(classes)}
    return np.array([indices.get(text.casefold(), -1) for text in texts], np.int32)[inverse], classes


def _split_lazily(events: Events) -> Iterator[Events]:
    """The same as `Events.chunks`, but a column on disk is read only when it is used."""
    return (events[rows] for rows in compute_chunk_slices(events.counts))


def _is_per_particle(events: Events) -> bool:
    return "label" in events.particles


def _get_labels(events: Events) -> Array:
    return events.particles["label"] if _is_per_particle(events) else events.per_event["label"]


def _replace_labels(events: Events, labels: Array) -> Events:
    if _is_per_particle(events):
        return replace(events, particles={**events.particles, "label": labels})
    return events.with_columns(label=labels)
