"""Jets from arrays in memory."""

from collections.abc import Mapping
from typing import Any

import awkward as ak
import numpy as np
import vector

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError, add_error_context
from abcnet_tf.core.io.tables.table import TableBlock, convert_to_numpy
from abcnet_tf.core.types import Array, Columns
from abcnet_tf.readers.jet_columns import JetColumns
from abcnet_tf.readers.particle_columns import build_jets
from abcnet_tf.readers.reading import Reading

_ID_FIELDS = ("pdg_id", "pdgId", "pid")


def jets_from_arrays(
    p4: Any,
    mask: Any = None,
    *,
    pdg_id: Any = None,
    label: Any = None,
    weight: Any = None,
    particle_features: Mapping[str, Any] | None = None,
    jet_features: Mapping[str, Any] | None = None,
) -> Events:
    """Build jets from NumPy or awkward arrays, padded or ragged.

    Args:
        p4: [jets, particles, 4] as px, py, pz, E in GeV, or [jets, particles] of momenta in any coordinates that
            `vector` supports. Their field `pdg_id`, `pdgId` or `pid` is the default for `pdg_id`.
        mask: [jets, particles], true on real particles. Particles without momentum are padding in any case.
        pdg_id: Signed PDG ids, [jets, particles].
        label: Integers, booleans or strings, [jets]; or one-hot rows, [jets, classes].
        weight: [jets].
        particle_features: Additional inputs of the model by name, each [jets, particles].
        jet_features: The same, each [jets].

    Returns:
        Events that `train`, `evaluate` and `predict` take in place of files.

    Example:
        >>> jets_from_arrays(ak.Array([[{"pt": 30.0, "eta": 0.1, "phi": 2.0, "mass": 0.0}], []])).counts
        array([1, 0])
    """
    with add_error_context("arrays in memory"):
        momenta = _convert_to_awkward(p4)
        if pdg_id is None:
            pdg_id = next((momenta[name] for name in _ID_FIELDS if name in momenta.fields), None)
        if momenta.ndim != (2 if momenta.fields else 3):
            raise InputError(f"'p4' must be [jets, particles, 4], or [jets, particles] of vectors, not {momenta.type}")
        optional = _convert_columns({"mask": mask, "pdg_id": pdg_id}, len(momenta))
        features = _convert_columns(particle_features or {}, len(momenta))
        block = TableBlock(np.arange(len(momenta)), {**features, **optional, "p4": momenta})
        roles = {name: block.flatten_numbers(name, "p4") for name in optional}
        particles = block.flatten_items("p4", "p4")
        is_missing = ak.is_none(particles[particles.fields[0]] if particles.fields else particles)
        roles["mask"] = ~ak.to_numpy(is_missing) & (roles.get("mask", 1) != 0)
        per_jet = _convert_columns({**(jet_features or {}), "label": label, "weight": weight}, len(momenta))
        reading = Reading(jet_features=list(jet_features or ()))
        jet_columns = JetColumns(per_jet, reading, label=["label"], weight=["weight"])
        return build_jets(
            block.count_items("p4"),
            roles | _get_components(particles, roles["mask"]),
            {name: block.flatten_numbers(name, "p4") for name in features},
            jet_columns.read_values(lambda name: convert_to_numpy(name, per_jet[name], allow_strings=True)),
            jet_columns.settings,
        )


def _convert_to_awkward(array: Any) -> ak.Array:
    if isinstance(array, Mapping):
        return ak.zip({name: _convert_to_awkward(column) for name, column in array.items()})
    if isinstance(array, np.ndarray) and array.dtype.names:
        return _convert_to_awkward({name: np.asarray(array)[name] for name in array.dtype.names})
    if isinstance(array, ak.Array | list):
        return ak.Array(array)
    values = np.asarray(np.ma.filled(array, 0))
    if values.dtype.hasobject:
        return ak.from_iter(values)
    return ak.from_numpy(values.astype(values.dtype.newbyteorder("="), copy=False))


def _convert_columns(arrays: Mapping[str, Any], jet_count: int) -> dict[str, ak.Array]:
    """Convert the arrays that are not None, each of which must have `jet_count` rows."""
    columns = {name: _convert_to_awkward(array) for name, array in arrays.items() if array is not None}
    for name, column in columns.items():
        if len(column) != jet_count:
            raise InputError(f"'{name}' has {len(column):,} rows, but there are {jet_count:,} jets")
    return columns


def _get_components(particles: ak.Array, is_real: Array) -> Columns:
    """Return px, py, pz and any energy of a flat array of four-vectors or of momentum records."""
    if not particles.fields:
        p4 = convert_to_numpy("p4", particles) if len(particles) else np.zeros((0, 4))
        if p4.shape[1] != 4:
            raise InputError(f"'p4' must be four numbers per particle (px, py, pz, E), not {p4.shape[1]}")
        return dict(zip(("px", "py", "pz", "energy"), p4.T, strict=True))
    fields = [name for name in particles.fields if particles[name].ndim == 1 and not particles[name].fields]
    try:
        vectors = vector.zip({name: ak.values_astype(particles[name], np.float64) for name in fields})
    except TypeError as error:
        raise InputError(f"the fields {', '.join(particles.fields)} are not a momentum's coordinates") from error
    if not isinstance(vectors, vector.Vector3D | vector.Vector4D):
        raise InputError(f"the fields {', '.join(particles.fields)} give no momentum along the beam")
    with np.errstate(all="ignore"):
        pt = convert_to_numpy("p4", vectors.rho)
        if (pt[is_real] < 0).any():
            raise InputError("a pT is negative; if that marks padding, give a mask")
        axes = {"px": "x", "py": "y", "pz": "z", **({"energy": "t"} if isinstance(vectors, vector.Vector4D) else {})}
        components = {role: convert_to_numpy("p4", getattr(vectors, axis)) for role, axis in axes.items()}
    return {role: np.where(pt == 0, np.nan_to_num(column), column) for role, column in components.items()}
