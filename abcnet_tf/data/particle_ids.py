"""Checks that the column `pdg_id` holds signed PDG ids."""

from dataclasses import replace

import numpy as np

from abcnet_tf.core import kinematics
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError, format_names, reject_events
from abcnet_tf.core.types import Array

_LEPTONS = (11, 12, 13, 14, 15, 16)
_PHOTON = 22
_COMMON_IDS = (_PHOTON, 130, 211)
_CHARGED_HADRONS = (211, 321, 2212)
#: CMS gives these ids to deposits in its forward calorimeter, which lies beyond `_MIN_FORWARD_ETA`.
_FORWARD_IDS = (1, 2)
_MIN_FORWARD_ETA = 2.5
#: The probability that this many charged hadrons are all positive is below one in a million.
_MIN_HADRONS_FOR_SIGN_CHECK = 20
_IGNORE_HINT = "convert them, or use a model without ids, such as quark-gluon-kinematic (to train, --ignore pdg_id)"


def validate_particle_ids(events: Events) -> Events:
    """Convert `pdg_id`, if the events have it, to int32. Category codes and unsigned ids raise an `InputError`."""
    if (stored := events.particles.get("pdg_id")) is None:
        return events
    if stored.shape[1:] not in ((), (1,)) or stored.dtype.kind not in "fiu":
        raise InputError(
            f"'pdg_id' must be one number per particle, but is {stored.dtype} of shape {list(stored.shape)}"
        )
    with np.errstate(invalid="ignore"):
        ids = stored.ravel().astype(np.int32)
    if (is_invalid := ids != stored.ravel()).any():
        reject_events(events.sum_per_event(is_invalid), f"a PDG id is not a 32-bit integer; {_IGNORE_HINT}")
    if "p4" in events.particles:
        _check_species(ids, events.particles["p4"])
        _check_signs(ids)
    return replace(events, particles={**events.particles, "pdg_id": ids})


def has_ids(events: Events) -> bool:
    """Return whether any particle is identified, that is, has an id other than 0."""
    return "pdg_id" in events and any(chunk.particles["pdg_id"].any() for chunk in events.chunks())


def _check_species(ids: Array, p4: Array) -> None:
    """Reject ids that mostly denote no final-state particle, or that do so in part and include no photon or hadron."""
    magnitudes = np.abs(ids)
    identified_count = np.count_nonzero(ids)
    if 2 * sum(np.count_nonzero(magnitudes == pdg_id) for pdg_id in _COMMON_IDS) >= identified_count:
        return
    from particle import PDGID  # Imported late, because it loads slowly and real data rarely gets here.

    values = np.unique(magnitudes).tolist()
    valid = [value for value in values if value in (0, _PHOTON, *_LEPTONS) or (value > 100 and PDGID(value).is_valid)]
    is_forward = np.isin(ids, _FORWARD_IDS) & (np.abs(kinematics.compute_eta(p4)) > _MIN_FORWARD_ETA)
    invalid_count = np.count_nonzero(~np.isin(magnitudes, valid) & ~is_forward)
    if 2 * invalid_count > identified_count or (invalid_count and values[-1] < _PHOTON):
        actual = format_names([str(value) for value in np.unique(ids)], 15)
        raise InputError(f"'pdg_id' holds {actual}, which are not PDG ids of final-state particles; {_IGNORE_HINT}")


def _check_signs(ids: Array) -> None:
    if (
        ids.min(initial=0) > -min(_CHARGED_HADRONS)
        and (count := np.isin(ids, _CHARGED_HADRONS).sum()) >= _MIN_HADRONS_FOR_SIGN_CHECK
    ):
        raise InputError(
            f"'pdg_id' holds unsigned numbers, not PDG ids: all {count:,} charged hadrons are positive; {_IGNORE_HINT}"
        )
