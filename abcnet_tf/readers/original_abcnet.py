"""The original ABCNet's HDF5 files: `data` [events, slots, features], `global`, and `pid` or `label`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import h5py
import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.hdf5 import get_datasets
from abcnet_tf.core.io.split_names import Split
from abcnet_tf.core.types import Array
from abcnet_tf.data.labels import UNMATCHED
from abcnet_tf.readers.jet_columns import JetColumns, find_label_columns
from abcnet_tf.readers.padded import iterate_row_slices, remove_padding, require_numbers
from abcnet_tf.readers.reading import Reading

#: The file list of each split. The original validates on what it calls test files.
FILE_LISTS: dict[Split, str] = {"train": "train_files.txt", "val": "test_files.txt", "test": "evaluate_files.txt"}


def can_read(file: h5py.File, reading: Reading) -> bool:
    """Return whether the file has the dataset `data`."""
    return isinstance(file.get("data"), h5py.Dataset)


def describe_source(file: h5py.File) -> str:
    """Return the format and the shapes of the datasets in one line."""
    shapes = ", ".join(f"{name} {list(dataset.shape)}" for name, dataset in get_datasets(file).items())
    return f"The original ABCNet's HDF5, with {shapes}"


def read_blocks(file: h5py.File, reading: Reading) -> Iterator[Events]:
    """Yield the events, with `features` in place of four-momenta."""
    datasets = get_datasets(file)
    data = datasets["data"]
    if data.shape[:1] == (0,):
        return
    require_numbers("data", data, ("events", "slots", "features"))
    label_shape = datasets["label"].shape if "label" in datasets else ()
    has_particle_labels = label_shape[1:2] == data.shape[1:2]
    if len(label_shape) > 2 + has_particle_labels:
        raise InputError(f"'label' must be {list(data.shape[:2])} like 'data', but is {list(label_shape)}")
    jet_labels = ["pid"] if has_particle_labels else find_label_columns(datasets, ["pid", "label"])
    has_particle_labels &= reading.columns.get("label", "label") == "label"
    if has_particle_labels:
        reading = replace(reading, columns={role: name for role, name in reading.columns.items() if role != "label"})
    jet_columns = JetColumns(datasets, reading, label=jet_labels, weight=["weight"])
    truth_name = next((name for name in jet_labels if name in ("pid", "label") and name in datasets), None)
    for rows in iterate_row_slices(data):
        read_column = partial(_read_rows, datasets, rows)
        particles = {"features": read_column("data")}
        per_event = jet_columns.read_values(read_column)
        if "global" in datasets and datasets["global"].size:
            per_event.setdefault("globals", read_column("global").reshape(len(particles["features"]), -1))
        if has_particle_labels:
            particles["label"] = read_column("label")
        if not reading.truth and truth_name:
            per_event["pid"] = _convert_to_class_indices(read_column(truth_name))
        events = remove_padding((particles["features"] != 0).any(axis=2), particles, per_event)
        yield replace(events, settings={"layout": "abcnet", **jet_columns.settings})


def _read_rows(datasets: dict[str, h5py.Dataset], rows: slice, name: str) -> Array:
    dataset = datasets[name]
    row_count = len(datasets["data"])
    is_text = name != "global" and h5py.check_string_dtype(dataset.dtype) is not None
    if dataset.shape[:1] != (row_count,) or not (is_text or dataset.dtype.kind in "fiub"):
        raise InputError(
            f"'{name}' must be numbers in {row_count:,} rows like 'data', but is {dataset.dtype} {list(dataset.shape)}"
        )
    return np.asarray(dataset[rows], dataset.dtype.newbyteorder("="))


def _convert_to_class_indices(labels: Array) -> Array:
    """Return unvalidated per-jet labels as the predictions' `pid`, which is `UNMATCHED` for a NaN or a string."""
    if labels.dtype.kind not in "fiub":
        return np.full(len(labels), UNMATCHED)
    if labels.ndim > 1:
        labels = labels[..., 0] if labels.shape[-1] == 1 else labels.argmax(axis=-1)
    return np.asarray(np.nan_to_num(labels, nan=UNMATCHED))
