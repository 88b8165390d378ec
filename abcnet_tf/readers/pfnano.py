"""CMS PFNano and NanoAOD: a table of links assigns each event's particle-flow candidates to its jets."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.tables.table import Table, TableBlock
from abcnet_tf.core.types import Array, Columns
from abcnet_tf.data.jets import REMOVED
from abcnet_tf.readers.event_tables import read_jet_values
from abcnet_tf.readers.jet_columns import JetColumns
from abcnet_tf.readers.particle_columns import build_jets
from abcnet_tf.readers.reading import Reading

_LINK_COLUMN = re.compile(
    r"(?P<links>(?P<jets>\w+?)(?P<candidates>PFCands|PFCand|Cands))[_.](?:pFCandsIdx|pfCandIdx|candIdx)"
)
#: The field of a candidate that holds each role.
_FIELDS = {"pt": "pt", "eta": "eta", "phi": "phi", "mass": "mass", "pdg_id": "pdgId", "puppi": "puppiWeight"}


class _Collection(NamedTuple):
    """The columns and prefixes of one jet collection. `jet_column` is any column with one item per jet."""

    jet_column: str
    link_prefix: str
    jet_index_column: str
    candidate_index_column: str
    candidate_prefix: str


def can_read(table: Table, reading: Reading) -> bool:
    """Return whether the table has jets with links to candidates."""
    return not reading.has_particle_roles and bool(_find_collections(table))


def describe_source(table: Table) -> str:
    """Return the format and the jet collections in one line."""
    collections = ", ".join(_find_collections(table))
    return f"CMS PFNano, {table.title}, {table.row_count:,} events; jet collections: {collections}"


def read_blocks(table: Table, reading: Reading) -> Iterator[Events]:
    """Yield the jets of one collection."""
    collections = _find_collections(table)
    name = reading.select_collection(collections)
    jet_column, link_prefix, jet_index_column, candidate_index_column, candidate_prefix = collections[name]
    roles = {role: column for role, field in _FIELDS.items() if (column := table.find_field(candidate_prefix, field))}
    if missing := [role for role in ("pt", "eta", "phi") if role not in roles]:
        raise InputError(f"has no column '{candidate_prefix}_{missing[0]}'")
    jet_fields = {field: column for field in ("pt", "rawFactor") if (column := table.find_field(name, field))}
    jet_columns = JetColumns(table.columns, reading, flavour=[f"{name}_partonFlavour", f"{name}.partonFlavour"])
    names = [jet_column, jet_index_column, candidate_index_column, *roles.values(), *jet_fields.values()]
    uses_puppi = None
    for block in table.read_blocks([*names, *reading.particle_features, *jet_columns.names]):
        jet_rows = _resolve_indices(block, jet_index_column, jet_index_column, jet_column)
        link_order = np.argsort(jet_rows, kind="stable")
        rows = _resolve_indices(block, candidate_index_column, jet_index_column, roles["pt"])[link_order]
        counts = np.bincount(jet_rows, minlength=block.count_items(jet_column).sum())
        values = {role: block.flatten_numbers(column, roles["pt"])[rows] for role, column in roles.items()}
        features = {
            column: block.flatten_numbers(column, jet_index_column)[link_order]
            if column.startswith(link_prefix)
            else block.flatten_numbers(column, roles["pt"])[rows]
            for column in reading.particle_features
        }
        per_jet = read_jet_values(block, jet_columns, jet_column)
        puppi_weights = values.pop("puppi", None)
        if uses_puppi is None and puppi_weights is not None and "pt" in jet_fields and (puppi_weights != 1).any():
            jets = {field: block.flatten_numbers(column, jet_column) for field, column in jet_fields.items()}
            raw_pt = jets["pt"] * (1 - jets.get("rawFactor", 0))
            uses_puppi = _is_clustered_with_weights(puppi_weights, values, counts, raw_pt)
        if uses_puppi and puppi_weights is not None:
            values |= {role: values[role] * puppi_weights for role in ("pt", "mass") if role in values}
        events = build_jets(counts, values, features, per_jet, jet_columns.settings)
        yield events.with_columns(**{REMOVED: counts - events.counts})


def _find_collections(table: Table) -> dict[str, _Collection]:
    collections = {}
    for match in filter(None, map(_LINK_COLUMN.fullmatch, table.columns)):
        jet_column = table.find_field(match["jets"], "pt", "eta", "partonFlavour")
        jet_index_column = table.find_field(match["links"], "jetIdx")
        if jet_column and jet_index_column and not table.is_counter(match.string):
            prefix = "GenCands" if match["candidates"] == "Cands" else match["candidates"]
            collections[match["jets"]] = _Collection(jet_column, match["links"], jet_index_column, match.string, prefix)
    return collections


def _resolve_indices(block: TableBlock, index_column: str, reference: str, target: str) -> Array:
    """Convert per-event indices into the column `target` to indices into all its items in the block."""
    indices = block.flatten_numbers(index_column, reference)
    sizes = block.count_items(target)
    rows = np.repeat(np.arange(len(sizes)), block.count_items(reference))
    if (is_invalid := ~((indices >= 0) & (indices < sizes[rows]))).any():
        first = is_invalid.argmax()
        size = sizes[rows[first]]
        block.reject_rows(
            np.bincount(rows[is_invalid]),
            f"the index {indices[first]} in '{index_column}' is out of range: '{target}' has length {size}",
        )
    return np.asarray(indices.astype(np.int64) + (np.cumsum(sizes) - sizes)[rows])


def _is_clustered_with_weights(weights: Array, candidates: Columns, counts: Array, raw_pt: Array) -> bool:
    """Return whether the candidates sum to the uncorrected jet pT more closely with `weights` than without.

    The file stores PUPPI weights whether or not its jets were clustered with them, which varies by collection and year.
    """
    jets = Events(counts, {})
    transverse = candidates["pt"][:, None] * np.stack([np.cos(candidates["phi"]), np.sin(candidates["phi"])], axis=1)
    unweighted_error = np.abs(np.hypot(*jets.sum_per_event(transverse).T) - raw_pt)
    weighted_error = np.abs(np.hypot(*jets.sum_per_event(transverse * weights[:, None]).T) - raw_pt)
    return bool(np.sum(weighted_error < unweighted_error) > np.sum(unweighted_error < weighted_error))
