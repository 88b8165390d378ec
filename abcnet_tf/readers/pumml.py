"""PUMML's HDF5 files: zero-padded datasets [events, slots, columns], each named by its pileup or by a mass."""

from collections.abc import Iterator, Sequence

import h5py
import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError, format_names
from abcnet_tf.core.kinematics import make_massless_p4
from abcnet_tf.readers.jet_columns import JetColumns
from abcnet_tf.readers.padded import iterate_row_slices, remove_padding, require_numbers
from abcnet_tf.readers.particle_columns import check_pt_and_eta
from abcnet_tf.readers.reading import Reading

_REQUIRED_COLUMNS = ("pt", "eta", "phi", "charged")
#: In PUMML's mass scan, the datasets are named by a scalar's mass of at least `_MIN_MASS` GeV, and have this NPU.
_MASS_SCAN_NPU = 140
_MIN_MASS = 200
#: A name up to this number may also be the NPU of a high-luminosity study.
_MAX_PLAUSIBLE_NPU = 300
#: The largest step with which a name above `_MIN_MASS` continues a scan in NPU.
_MAX_NPU_STEP = 100


def can_read(file: h5py.File, reading: Reading) -> bool:
    """Return whether the file has `col_names`."""
    return "col_names" in file.attrs or "col_names" in file


def describe_source(file: h5py.File) -> str:
    """Return the format and the dataset names in one line."""
    return f"PUMML's HDF5, with the datasets {format_names([name for name in file if name != 'col_names'])}"


def read_blocks(file: h5py.File, reading: Reading) -> Iterator[Events]:
    """Yield the events of all datasets, in the numeric order of their names."""
    stored_names = file.attrs["col_names"] if "col_names" in file.attrs else file["col_names"][()]
    column_names = [name.decode() if isinstance(name, bytes) else str(name) for name in np.ravel(stored_names)]
    if missing := [name for name in _REQUIRED_COLUMNS if name not in column_names]:
        raise InputError(f"has no column '{missing[0]}' among its col_names, {', '.join(column_names)}")
    dataset_names = [name for name in file if name != "col_names"]
    if invalid := [name for name in dataset_names if not name.isdecimal()]:
        raise InputError(f"the dataset '{invalid[0]}' must be named by its number of pileup collisions")
    dataset_names.sort(key=int)
    jet_columns = JetColumns(["npu"], reading)
    for name, npu in zip(dataset_names, _infer_npus(list(map(int, dataset_names)), reading), strict=True):
        require_numbers(name, file[name], ("events", "slots", len(column_names)))
        for rows in iterate_row_slices(file[name]):
            padded = file[name][rows]
            columns = dict(zip(column_names, np.moveaxis(padded, 2, 0), strict=True))
            per_event = {"npu": np.full(len(padded), npu, np.float32)}
            per_event |= jet_columns.read_values(per_event.__getitem__)
            stored = remove_padding(columns["pt"] != 0, columns, per_event)
            yield Events(stored.counts, _convert_particles(stored), stored.per_event, settings=jet_columns.settings)


def _infer_npus(numbers: Sequence[int], reading: Reading) -> list[int]:
    """Return the NPU of each dataset, given the sorted numbers that name them."""
    if reading.npu is not None:
        return list(numbers) if reading.npu == "name" else [int(reading.npu)] * len(numbers)
    npus: list[int] = []
    for number in numbers:
        if number >= _MIN_MASS and not (npus and number <= max(_MIN_MASS, npus[-1] + _MAX_NPU_STEP)):
            break
        npus.append(number)
    if (masses := numbers[len(npus) :]) and masses[-1] <= _MAX_PLAUSIBLE_NPU:
        raise InputError(
            f"the dataset name '{masses[0]}' is ambiguous: give --npu name if it is the number of pileup collisions, "
            f"or --npu {_MASS_SCAN_NPU} if it is a mass, as in PUMML's mass scan"
        )
    return npus + [_MASS_SCAN_NPU] * len(masses)


def _convert_particles(stored: Events) -> dict[str, np.ndarray]:
    stored.require_finite()
    columns = stored.particles
    check_pt_and_eta(stored, columns["pt"], columns["eta"], "padding must be zeros")
    particles = {
        "p4": make_massless_p4(*(columns[name].astype(np.float64) for name in ("pt", "eta", "phi"))),
        "charged": columns["charged"] != 0,
        "slot": columns["slot"],
        **{name: columns[name].astype(np.float32) for name in ("puppi_weight", "sk_weight") if name in columns},
        **{name: columns[name].astype(np.int8) for name in ("truth_jet", "reco_jet") if name in columns},
    }
    if "vertex" in columns:
        particles["label"] = (columns["vertex"] == 0).astype(np.int8)
    return particles
