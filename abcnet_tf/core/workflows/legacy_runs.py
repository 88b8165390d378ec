"""Finding the training events of a run that stores no event hashes, as runs before version 0.4.0 do not."""

import filecmp
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from abcnet_tf.core.data.dataset import Dataset
from abcnet_tf.core.data.event_hashes import hash_events
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.loading import HELD_OUT_FRACTION, DataSource
from abcnet_tf.core.io.model_files import MANIFEST_FILE
from abcnet_tf.core.io.split_names import find_innermost_splits
from abcnet_tf.core.system.output_files import read_json
from abcnet_tf.core.types import Array


def reproduce_training_hashes(run_directory: Path, dataset: Dataset, source: DataSource) -> Array:
    """Return hashes that include those of the run's training events in `dataset`, which `source` has read.

    If `dataset` has any file of the run's manifest, all those files are read and the run's split is repeated. Where
    that is impossible, every event of a shared training file counts as a training event.
    """
    manifest = read_json(run_directory / MANIFEST_FILE)
    stored_paths = [Path(name) for name in manifest.get("data", ())]
    evaluated_paths = [Path(name) for name, _ in dataset.files if Path(name).is_file()]
    paths = [_locate_file(stored, run_directory, evaluated_paths) for stored in stored_paths]
    originals = {
        evaluated: stored
        for evaluated in evaluated_paths
        for stored, path in zip(stored_paths, paths, strict=True)
        if path is not None and filecmp.cmp(evaluated, path, shallow=False)
    }
    if not originals:
        return np.empty(0, np.uint64)
    if None not in paths:
        try:
            run_source = replace(source, data=[path for path in paths if path is not None], weighting=None)
            events = run_source.prepare_events(run_source.load_labelled_dataset(run_source.open_split("train")))
        except InputError:  # The run's other files may need other reading options.
            pass
        else:
            if (training := _repeat_split(manifest, events, source)) is not None:
                return hash_events(training)
            if set(originals.values()) == set(stored_paths):
                return np.empty(0, np.uint64)  # The event count shows that these are other files of the same names.
    training_paths = {path for path, stored in originals.items() if not _is_validation_file(stored, stored_paths)}
    is_training = np.repeat(
        [Path(name) in training_paths for name, _ in dataset.files], [count for _, count in dataset.files]
    )
    return np.asarray(hash_events(dataset.events)[is_training])


def _locate_file(stored: Path, run_directory: Path, evaluated_paths: Sequence[Path]) -> Path | None:
    """Find `stored`, which may be relative to an unknown directory, or else an evaluated file that it was moved to."""
    candidates = [directory / stored for directory in (*run_directory.parents, Path.cwd())]
    candidates += [
        path
        for path in evaluated_paths
        if path.name == stored.name and _get_file_splits(path) == _get_file_splits(stored)
    ]
    return next((path for path in candidates if path.is_file()), None)


def _get_file_splits(path: Path) -> set[str]:
    """Directories further up, such as a project's, rarely name a split."""
    return find_innermost_splits(Path(*path.parts[-2:]))


def _is_validation_file(stored: Path, stored_paths: Sequence[Path]) -> bool:
    """A manifest lists the training files first."""
    return find_innermost_splits(stored) == {"val"} != find_innermost_splits(stored_paths[0])


def _repeat_split(manifest: Mapping[str, Any], events: Events, source: DataSource) -> Events | None:
    """Return the training events among `events`, those of all the run's files, or None if their number differs."""
    training_count = manifest.get("training_events", 0)
    validation_count = manifest.get("validation_events", 0)
    if len(events) != training_count + validation_count:
        return None
    stored_paths = [Path(name) for name in manifest["data"]]
    if not _is_validation_file(stored_paths[-1], stored_paths):
        max_held_out = manifest["preset"]["schedule"].get("validation_events", validation_count)
        fraction = min(HELD_OUT_FRACTION, max_held_out / len(events))
        training, _ = source.spec.hold_out_events(events, fraction, manifest["seed"])
        if len(training) == training_count:
            return training
    return events[:training_count]
