"""Delphes: a jet's `Constituents` refer to the `fUniqueID` of candidates in any of the event's collections."""

from collections.abc import Iterator
from typing import NamedTuple

import awkward as ak
import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.data.provenance import EVENT_INDEX
from abcnet_tf.core.errors import InputError, format_names
from abcnet_tf.core.io.tables.table import Table, TableBlock
from abcnet_tf.core.types import Array, Columns
from abcnet_tf.data.jets import REMOVED
from abcnet_tf.readers.event_tables import read_jet_values
from abcnet_tf.readers.jet_columns import MISSING_LABEL_CAUSE, JetColumns
from abcnet_tf.readers.particle_columns import TYPE_IDS, build_jets
from abcnet_tf.readers.reading import Reading

#: The low bits of a unique id identify the object. The others identify the process that wrote it.
_ID_BITS = 24
#: The fields of a candidate that may hold each role.
_FIELDS = {
    "id": ("fUniqueID",),
    "pt": ("PT", "ET"),
    "eta": ("Eta",),
    "phi": ("Phi",),
    "mass": ("Mass",),
    "pdg_id": ("PID",),
    "charge": ("Charge",),
}
#: For each collection of candidates, the column of each role that it has.
type _Candidates = dict[str, dict[str, str]]


class _Constituents(NamedTuple):
    """Each jet's number of constituents, and their rows among all candidates of a block, or -1 if not stored."""

    counts: Array
    rows: Array


def can_read(table: Table, reading: Reading) -> bool:
    """Return whether the table has jets with references to their constituents."""
    return not reading.has_particle_roles and bool(_find_jet_collections(table))


def describe_source(table: Table) -> str:
    """Return the format and the jet collections in one line."""
    collections = ", ".join(_find_jet_collections(table))
    return f"Delphes, {table.title}, {table.row_count:,} events; jet collections: {collections}"


def read_blocks(table: Table, reading: Reading) -> Iterator[Events]:
    """Yield the jets of one collection."""
    collections = _find_jet_collections(table)
    collection = reading.select_collection(collections)
    refs = collections[collection]
    all_candidates = _find_candidates(table)
    # The generator's particles are most of a file, so they are read only for jets that need them.
    detected = {name: roles for name, roles in all_candidates.items() if not table.find_field(name, "Status")}
    candidates = detected if _find_complete_collections(table, {collection: refs}, detected) else all_candidates
    features = {feature: _find_feature_columns(table, candidates, feature) for feature in reading.particle_features}
    jet_columns = _select_jet_columns(table, collection, reading)
    names = [column for group in (*candidates.values(), *features.values()) for column in group.values()]
    for block in table.read_blocks([refs, *names, *jet_columns.names]):
        counts, rows = _find_constituents(block, refs, candidates)
        per_jet = read_jet_values(block, jet_columns, refs)
        if (rows < 0).any():
            block.reject_rows(
                np.isin(block.entries, np.repeat(per_jet[EVENT_INDEX], counts)[rows < 0]),
                f"the constituents of '{collection}' are not all stored; pick a complete collection with "
                f"--collection: {format_names(_find_complete_collections(table, collections, all_candidates))}",
            )
        parts = [_read_candidates(block, name, roles, features) for name, roles in candidates.items()]
        values = {key: np.concatenate([part[key] for part in parts])[rows] for key in parts[0]}
        feature_values = {feature: values.pop(f"feature {feature}") for feature in features}
        events = build_jets(counts, values, feature_values, per_jet, jet_columns.settings)
        yield events.with_columns(**{REMOVED: counts - events.counts})


def _select_jet_columns(table: Table, collection: str, reading: Reading) -> JetColumns:
    """`Flavor` is the default label only for classes that do not separate gluons from light quarks.

    It is the highest |PDG id| of any parton in the cone, with gluons last, so most hard gluon jets count as quarks.
    """
    column = table.find_field(collection, "Flavor")
    light_classes = [word for word in reading.flavours if set(word) & set("udsg")]
    separates_gluons = len(light_classes) > 1 and "g" in "".join(light_classes)
    jet_columns = JetColumns(table.columns, reading, flavour=[column] if column and not separates_gluons else [])
    if column and separates_gluons and not reading.columns.keys() & {"label", "flavour"}:
        jet_columns.settings[MISSING_LABEL_CAUSE] = (
            f"has no truth for quarks and gluons: Delphes's '{column}' marks most hard gluon jets as quarks. Use it "
            "for heavy flavour with --flavours udsg,c,b, or name a column with --column flavour=NAME or label=NAME"
        )
    return jet_columns


def _find_jet_collections(table: Table) -> dict[str, str]:
    """Return each jet collection's column of references."""
    collections = {
        name[: -len(field) - 1]: name
        for field in ("Constituents", "Constituents.refs")
        for name in table.columns
        if name.endswith((f".{field}", f"_{field}")) and not table.is_counter(name)
    }
    return {name: refs for name, refs in collections.items() if not table.find_field(name, "NDF")}  # Not vertices.


def _find_candidates(table: Table) -> _Candidates:
    """Return the collections that may hold constituents. Particle flow comes first, because it has the most fields."""
    jet_collections = _find_jet_collections(table)
    id_columns = [name for name in table.columns if name.endswith("fUniqueID") and not table.is_counter(name)]
    candidates = {}
    for name in sorted((column[: -len(".fUniqueID")] for column in id_columns), key=lambda name: "Flow" not in name):
        roles = {role: column for role, fields in _FIELDS.items() if (column := table.find_field(name, *fields))}
        if name not in jet_collections and roles.keys() >= {"id", "pt", "eta", "phi"}:
            candidates[name] = roles
    if not candidates:
        raise InputError("stores no particles, tracks or towers, so its jets' constituents cannot be read")
    return candidates


def _find_feature_columns(table: Table, candidates: _Candidates, feature: str) -> dict[str, str]:
    field = feature.rpartition(".")[2]
    if not (columns := {name: column for name in candidates if (column := table.find_field(name, field))}):
        raise InputError(f"has no '{field}' in any of {format_names(candidates)}")
    return columns


def _find_complete_collections(table: Table, collections: dict[str, str], candidates: _Candidates) -> list[str]:
    """Return the jet collections whose constituents, in the first block, are all among `candidates`."""
    if not candidates:
        return []
    block = next(table.read_blocks([*collections.values(), *(roles["id"] for roles in candidates.values())]))
    rows_by_name = {name: _find_constituents(block, refs, candidates).rows for name, refs in collections.items()}
    return [name for name, rows in rows_by_name.items() if len(rows) and rows.min() >= 0]


def _find_constituents(block: TableBlock, refs: str, candidates: _Candidates) -> _Constituents:
    def compute_keys(id_block: TableBlock, column: str) -> Array:
        ids = id_block.flatten_numbers(column, column).astype(np.int64)
        return id_block.get_item_entries(column) << _ID_BITS | ids & (2**_ID_BITS - 1)

    lists = block.flatten_items(refs, refs)
    jets = TableBlock(block.get_item_entries(refs), {refs: lists.refs if ak.fields(lists) else lists})
    referenced_keys = compute_keys(jets, refs)
    stored_keys = np.concatenate([compute_keys(block, roles["id"]) for roles in candidates.values()])
    order = np.argsort(stored_keys, kind="stable")
    sorted_keys = np.append(stored_keys[order], np.iinfo(np.int64).max)
    indices = np.searchsorted(sorted_keys, referenced_keys)
    rows = np.where(sorted_keys[indices] == referenced_keys, np.append(order, -1)[indices], -1)
    return _Constituents(jets.count_items(refs), rows)


def _read_candidates(
    block: TableBlock, collection: str, roles: dict[str, str], features: dict[str, dict[str, str]]
) -> Columns:
    """Return the columns of one collection of candidates, with 0 for those that it lacks."""
    zeros = np.zeros(block.count_items(roles["id"]).sum(), np.float32)

    def read_column(name: str | None) -> Array:
        return block.flatten_numbers(name, roles["id"]) if name else zeros

    values = {role: read_column(roles.get(role)) for role in ("pt", "eta", "phi", "mass", "pdg_id", "charge")}
    values |= {f"feature {feature}": read_column(columns.get(collection)) for feature, columns in features.items()}
    # A collection without ids is named after its type. In one with ids, a neutral hadron has the id 0.
    values |= {flag: np.full(len(zeros), flag.removeprefix("is") in collection) for flag in TYPE_IDS}
    if "pdg_id" in roles:
        values["isNeutralHadron"] = values["charge"] == 0
    values["pdg_id"] = values["pdg_id"].astype(np.int64)
    return values
