"""JetClass, JetClass-II and any other table whose rows hold lists of particles: of one jet, or of each of several."""

from collections.abc import Iterator
from functools import partial

import awkward as ak

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError, format_names
from abcnet_tf.core.io.tables.table import Table, TableBlock, convert_to_numpy
from abcnet_tf.core.types import Array
from abcnet_tf.readers.event_tables import read_jet_values
from abcnet_tf.readers.jet_columns import JetColumns, find_label_columns
from abcnet_tf.readers.particle_columns import TYPE_IDS, build_jets
from abcnet_tf.readers.reading import PARTICLE_ROLES, Reading

_CARTESIAN = ("px", "py", "pz")
_CYLINDRICAL = ("pt", "eta", "phi")
_PREFIXES = ("part_", "part.", "")
#: The lowercase suffixes of a role's column, in order of preference, where there are others than the role itself.
_SUFFIXES = {"energy": ("energy", "e"), "mass": ("mass", "m"), "pdg_id": ("pdg_id", "pdgid", "pid")}


def can_read(table: Table, reading: Reading) -> bool:
    """Return whether the table has columns for the particles' momenta."""
    roles = _find_roles(table, reading)
    return bool(roles) and all(name in table.columns for name in roles.values())


def describe_source(table: Table) -> str:
    """Return the format and the column names in one line."""
    return f"{table.title}, with lists of particles in the columns {format_names(table.columns, 100)}"


def read_blocks(table: Table, reading: Reading) -> Iterator[Events]:
    """Yield the jets."""
    if not (roles := _find_roles(table, reading)):
        raise InputError(
            "has no particle momenta under the standard names; name px, py, pz or pt, eta, phi with --column "
            f"ROLE=NAME. Its columns are {format_names(table.columns)}"
        )
    jet_columns = JetColumns(table.columns, reading, label=find_label_columns(table.columns), weight=["weight"])
    reference = next(iter(roles.values()))
    particle_columns = [*roles.values(), *reading.particle_features]
    for block in table.read_blocks([*particle_columns, *jet_columns.names]):
        if block.columns[reference].ndim > 2:
            per_jet = read_jet_values(block, jet_columns, reference)
            lists = {name: block.flatten_items(name, reference) for name in particle_columns}
            jets = TableBlock(block.get_item_entries(reference), lists)
        else:
            per_jet = jet_columns.read_values(partial(_read_row_values, block))
            jets = block
        values = {role: jets.flatten_numbers(name, reference) for role, name in roles.items()}
        is_missing = ak.to_numpy(ak.is_none(jets.flatten_items(reference, reference)))  # Awkward pads with None.
        values["mask"] = ~is_missing & (values.get("mask", 1) != 0)
        features = {name: jets.flatten_numbers(name, reference) for name in reading.particle_features}
        yield build_jets(jets.count_items(reference), values, features, per_jet, jet_columns.settings)


def _read_row_values(block: TableBlock, name: str) -> Array:
    return convert_to_numpy(name, block.columns[name], allow_strings=True)


def _find_roles(table: Table, reading: Reading) -> dict[str, str]:
    """Return the column of each role, with the momenta first, or {} if a momentum component is missing.

    Columns that the user has not named are searched under the prefix of those named, or else under a standard one.
    """
    named = {role: name for role, name in reading.columns.items() if role in PARTICLE_ROLES}
    by_lowercase = {name.lower(): name for name in table.columns}
    axes = {role: name.lower() for role, name in named.items() if role in _CARTESIAN + _CYLINDRICAL}
    systems = [system for system in (_CARTESIAN, _CYLINDRICAL) if axes.keys() <= set(system)]
    for prefix in [name.removesuffix(role) for role, name in axes.items()] or _PREFIXES:
        columns = {
            role: by_lowercase[prefix + suffix]
            for role in (*PARTICLE_ROLES, "charge", *TYPE_IDS)
            for suffix in reversed(_SUFFIXES.get(role, (role.lower(),)))
            if prefix + suffix in by_lowercase
        } | named
        for system in systems:
            if columns.keys() >= set(system):
                energy = [role for source in (named, columns) for role in ("energy", "mass") if role in source][:1]
                flags = ["charge", *TYPE_IDS] if columns.keys() >= {"charge", *TYPE_IDS} else []
                id_roles = [] if "pdg_id" in reading.ignore else ["pdg_id", *flags]
                return {role: columns[role] for role in (*system, *energy, "mask", *id_roles) if role in columns}
    return {}
