"""The `DataSpec` of decay trees: events with `p4` and, where the file has the truth, `lcag`."""

import logging
import math
from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.data_spec import DataSpec
from abcnet_tf.core.io.event_files import read_blocks
from abcnet_tf.core.reporting.file_summary import Summary
from lcag_tf.data.checks import validate_trees
from lcag_tf.data.hepmc import read_hepmc
from lcag_tf.data.hepmc_parser import is_hepmc
from lcag_tf.data.inspection import summarize_trees
from lcag_tf.data.reading import Reading
from lcag_tf.data.zenodo import read_zenodo

log = logging.getLogger(__name__)

#: With more topologies than this, a model is meant to generalize to new ones, and not to memorize each.
_MAX_MEMORIZED_TOPOLOGIES = 1000
_HDF5 = "HDF5"
_ZENODO = "Zenodo's .npy"
_HEPMC = "HepMC"
_EMPTY = "An empty file"


class TreeDataSpec(DataSpec[Reading]):
    """Decay trees from our event files, the paper's `.npy` files and HepMC."""

    name = "decay trees"
    patterns = ("*.h5", "*.hdf5", "*.hdf", "*.he5", "leaves*.npy", "*.hepmc*")
    target = "lcag"
    required_columns = ("p4", "features", "pdg_id", "ancestor")
    id_columns = ("pdg_id", "charge")
    event_kinds = ("trees",)

    def describe_file(self, path: Path, options: Reading | None) -> str:
        if not path.stat().st_size:
            return _EMPTY
        if h5py.is_hdf5(path):
            return _HDF5
        if ".npy" in map(str.lower, path.suffixes):
            return _ZENODO
        if is_hepmc(path):
            return _HEPMC
        raise InputError("is neither an HDF5 file of decay trees, nor HepMC text, nor a .npy file of leaves", file=path)

    def read_file(self, path: Path, options: Reading | None) -> Iterable[Events]:
        file_format = self.describe_file(path, options)
        if file_format == _EMPTY:
            log.warning("%s is empty.", path)
            return ()
        if file_format == _ZENODO:
            return read_zenodo(path).chunks()
        if file_format == _HDF5:
            return read_blocks(path, kind="trees")
        return read_hepmc(path, (options or Reading()).roots)

    def validate_events(self, events: Events) -> Events:
        return validate_trees(events)

    def hold_out_events(self, events: Events, fraction: float, seed: int) -> tuple[Events, Events]:
        """With many topologies, hold out entire ones, because calibration on training topologies is overconfident."""
        topologies = np.unique(events.per_event.get("topology", []))
        if len(topologies) <= _MAX_MEMORIZED_TOPOLOGIES:
            return super().hold_out_events(events, fraction, seed)
        held_out = np.random.default_rng(seed).permutation(topologies)[: math.ceil(fraction * len(topologies))]
        is_held_out = np.isin(events.per_event["topology"], held_out)
        return events[~is_held_out], events[is_held_out]

    def summarize_events(self, summary: Summary, events: Events) -> None:
        summarize_trees(summary, events)


TREE_DATA = TreeDataSpec()
