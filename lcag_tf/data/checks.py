"""Validation of the events that a tree model takes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from abcnet_tf.core import kinematics
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.data.validation import validate_momenta
from abcnet_tf.core.errors import InputError, UnitError, format_names, reject_events
from abcnet_tf.core.types import Array
from lcag_tf import species
from lcag_tf.lcag import MAX_LEAVES, are_valid, fault, pull_down

#: A median mass of the charged hadrons above this value implies MeV.
_MAX_HADRON_MASS = 50.0
#: The number of surplus same-sign tracks from which a block without negative PDG ids is rejected as unsigned.
_MIN_SURPLUS_TRACKS = 8
#: The range of a nonzero weight's magnitude, within which sums of squared weights fit float64.
_MIN_WEIGHT = 1e-100
_MAX_WEIGHT = 1e100


def validate_trees(events: Events) -> Events:
    """Validate a block of events.

    Args:
        events: The events as stored.

    Returns:
        The events, with their columns in the types that models take and `lcag` in pull-down form.

    Raises:
        InputError: For the first invalid column or event.
    """
    reject_events(events.counts == 0, "has no leaves")
    check_leaf_count(events, MAX_LEAVES)
    events = _validate_weights(_validate_pdg_ids(validate_momenta(events)))
    if "features" in events.particles and events.particles["features"].dtype.kind not in "bfiu":
        raise InputError(f"'features' must be numeric, but has the type {events.particles['features'].dtype}")
    if "lcag" not in events:
        return events
    labels = events.pairs.get("lcag")
    if labels is None or labels.ndim != 1 or labels.dtype.kind not in "fiu":
        raise InputError("'lcag' must be a pair column with one number for each pair of leaves")
    pairs = {**events.pairs, "lcag": _validate_lcags(events.counts, labels)}
    if "ancestor" in events:
        pairs["ancestor"] = _get_integer_column(events.pairs, "ancestor", "pair of leaves") * (labels > 0)
    if "semileptonic" in events:
        events = events.with_columns(semileptonic=_get_integer_column(events.per_event, "semileptonic", "event") != 0)
    return replace(events, pairs=pairs)


def check_leaf_count(events: Events, max_leaves: int, *, limit_name: str = "the limit") -> None:
    """Raise an `InputError` for the first event that has too many leaves.

    Args:
        events: The events.
        max_leaves: The maximum number of leaves.
        limit_name: What the message calls `max_leaves`.
    """
    if (is_too_large := events.counts > max_leaves).any():
        leaf_count = events.counts[is_too_large.argmax()]
        reject_events(is_too_large, f"has {leaf_count} leaves, more than {limit_name} of {max_leaves}")


def check_total_weight(events: Events) -> None:
    """Raise an `InputError` unless the event weights have a positive sum.

    Args:
        events: Validated events, with or without the column `weight`.
    """
    if "weight" in events.per_event and not (total := events.per_event["weight"].sum()) > 0:
        raise InputError(f"the sum of 'weight' over the events must be positive, but is {total:g}")


def _validate_weights(events: Events) -> Events:
    if "weight" not in events:
        return events
    weights = events.per_event.get("weight")
    if weights is None or weights.ndim != 1 or weights.dtype.kind not in "bfiu":
        raise InputError("'weight' must be a per-event column with one number for each event")
    weights = weights.astype(np.float64)
    is_out_of_range = (abs(weights) > _MAX_WEIGHT) | ((weights != 0) & (abs(weights) < _MIN_WEIGHT))
    reject_events(is_out_of_range, f"'weight' must be 0, or of a magnitude from {_MIN_WEIGHT:g} to {_MAX_WEIGHT:g}")
    return events.with_columns(weight=weights)


def _validate_pdg_ids(events: Events) -> Events:
    """Models read the charge from the PDG id, so a leaf with a `charge` and no id becomes a pion or a photon."""
    if "pdg_id" in events:
        pdg_id = _get_integer_column(events.particles, "pdg_id", "leaf")
    elif "charge" in events:
        pdg_id = np.zeros(events.counts.sum(), dtype=np.int32)
    else:
        return events
    _reject_category_codes(pdg_id)
    if "charge" in events:
        charge = _get_integer_column(events.particles, "charge", "leaf")
        reject_events(events.sum_per_event(abs(charge) > 1), "a leaf's 'charge' must be -1, 0 or 1")
        pdg_id = np.where(pdg_id != 0, pdg_id, np.where(charge != 0, species.PION * charge, species.PHOTON))
        cause = "a leaf's 'charge' differs from the charge of its 'pdg_id', which must be a signed PDG id"
        reject_events(events.sum_per_event(species.get_charges(pdg_id) != charge), cause)
    _reject_unsigned_ids(events, pdg_id)
    hadron_p4 = events.particles["p4"][np.isin(abs(pdg_id), species.CHARGED_HADRONS)]
    if len(hadron_p4) and (median_mass := np.median(kinematics.compute_mass(hadron_p4))) > _MAX_HADRON_MASS:
        raise UnitError(f"the median mass of the charged hadrons is {median_mass:.0f}; with ids, 'p4' must be in GeV")
    return replace(events, particles={**events.particles, "pdg_id": pdg_id})


def _reject_category_codes(pdg_id: Array) -> None:
    """Small integers are the PDG ids of quarks, which no detector reports. 0 stands for an unidentified leaf."""
    if invalid := [str(value) for value in np.unique(pdg_id).tolist() if value and not species.is_observable(value)]:
        raise InputError(
            f"'pdg_id' has values that are not PDG ids of final-state particles: {format_names(invalid, 8)}. "
            "Convert category codes to signed PDG ids, such as 211, -211, 321, 11 and 22"
        )


def _reject_unsigned_ids(events: Events, pdg_id: Array) -> None:
    """Detect ids without signs by charge conservation.

    A decay whose ids are all positive, such as B+ -> K+ pi0 or anti-B0 -> pi+ mu- anti-nu_mu, has at most one charged
    hadron and one charged lepton. Each further track needs a lost track of opposite charge, so only a few are allowed.
    """
    if (pdg_id < 0).any():
        return
    track_counts = (
        events.sum_per_event(np.isin(pdg_id, group)) for group in (species.CHARGED_HADRONS, species.CHARGED_LEPTONS)
    )
    if sum(np.maximum(counts - 1, 0).sum() for counts in track_counts) >= _MIN_SURPLUS_TRACKS:
        raise InputError(
            "'pdg_id' (or 'charge') is unsigned: all charged hadrons are positive and no PDG id is negative, which "
            "violates charge conservation. Give signed PDG ids, such as -211 for pi-"
        )


def _get_integer_column(columns: Mapping[str, Array], name: str, row_name: str) -> Array:
    column = columns.get(name)
    if column is None or column.ndim != 1 or column.dtype.kind not in "bfiu":
        raise InputError(f"'{name}' must be one integer for each {row_name}")
    if (abs(column.astype(float)) >= 2**31).any():
        raise InputError(f"'{name}' must be one integer for each {row_name}, of a magnitude below 2³¹")
    if column.dtype.kind == "f" and (fractional := column[column % 1 != 0]).size:
        raise InputError(f"'{name}' must be integers, but has {fractional[0]:g}")
    return column.astype(np.int32, copy=False)


def _validate_lcags(counts: Array, labels: Array) -> Array:
    """Return `labels` in pull-down form. Events are grouped by leaf count, which avoids padding."""
    entry_leaf_count = np.repeat(counts.astype(np.uint8), counts**2)
    result = np.empty(len(labels), dtype=np.int8)
    is_valid = np.ones(len(counts), dtype=bool)
    for leaf_count in np.unique(counts).tolist():
        is_in_group = entry_leaf_count == leaf_count
        matrices = labels[is_in_group].reshape(-1, leaf_count, leaf_count)
        is_valid[counts == leaf_count] = are_valid(matrices, strays=True) & (matrices[:, -1, -1] == 0)
        if is_valid.all():
            result[is_in_group] = pull_down(matrices).ravel()
    if not is_valid.all():
        index = is_valid.argmin()
        matrix = labels[np.sum(counts[:index] ** 2) :][: counts[index] ** 2].reshape(counts[index], -1)
        padding_cause = f"leaf {counts[index] - 1} has a four-momentum, but its labels are -1 (padding)"
        reject_events(~is_valid, f"its LCAG is not a tree: {fault(matrix, strays=True) or padding_cause}")
    return result
