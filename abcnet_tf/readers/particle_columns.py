"""Jets from per-particle columns, in any coordinates and with ids or type flags."""

from typing import Any

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import reject_events
from abcnet_tf.core.kinematics import make_massless_p4
from abcnet_tf.core.types import Array, Columns
from abcnet_tf.data.jets import add_jet_error_context
from abcnet_tf.data.particles import require_scalars

#: No particle at a collider has an |η| near this, while the components of a four-momentum often exceed it.
MAX_ETA = 20.0
#: The PDG id that CMS assigns to each particle type: that of the neutral or positive particle.
TYPE_IDS = {"isPhoton": 22, "isNeutralHadron": 130, "isChargedHadron": 211, "isElectron": -11, "isMuon": -13}


def build_jets(counts: Array, roles: Columns, features: Columns, per_jet: Columns, settings: dict[str, Any]) -> Events:
    """Build jets without their padding: the particles that have no momentum, or that a `mask` excludes.

    Args:
        counts: The number of rows that each jet has in the per-particle columns.
        roles: `px`, `py`, `pz` or `pt`, `eta`, `phi`; optionally `energy` or `mass`, `mask`, and `pdg_id` or
            `charge` with all the flags of `TYPE_IDS`.
        features: Additional per-particle columns by name, for the model.
        per_jet: The per-event columns.
        settings: The events' settings.

    Returns:
        The jets, with `p4` and any `pdg_id` and `features`.
    """
    roles = {name: require_scalars(name, column, "particle") for name, column in roles.items()}
    features = {name: require_scalars(name, column, "particle") for name, column in features.items()}
    is_real = np.any([roles[name] != 0 for name in ("px", "py", "pz", "pt") if name in roles], axis=0)
    if "mask" in roles:
        is_real &= roles["mask"] != 0
    if not is_real.all():
        counts = Events(counts, {}).sum_per_event(is_real).astype(np.int64)
        roles = {name: column[is_real] for name, column in roles.items()}
        features = {name: column[is_real] for name, column in features.items()}
    with add_jet_error_context(per_jet):
        stored = Events(counts, {**features, **roles})
        stored.require_finite()
        if "pt" in roles:
            check_pt_and_eta(stored, roles["pt"], roles["eta"], "padding must have a pT of 0, or a mask")
    particles = {"p4": _compute_p4(roles), **_compute_ids(roles)}
    if features:
        particles["features"] = np.stack(list(features.values()), axis=1)
        settings = {**settings, "particle_features": list(features)}
    return Events(counts, particles, per_jet, settings=settings)


def check_pt_and_eta(events: Events, pt: Array, eta: Array, hint: str) -> None:
    """Raise an `InputError` that ends in `hint` for the first event with a negative `pt` or an impossible `eta`."""
    is_invalid = (pt < 0) | (np.abs(eta) > MAX_ETA)
    reject_events(events.sum_per_event(is_invalid), f"a pT is negative or an |η| is above {MAX_ETA:g}; {hint}")


def _compute_p4(roles: Columns) -> Array:
    if "pt" in roles:
        p4 = make_massless_p4(*(roles[name].astype(np.float64) for name in ("pt", "eta", "phi")))
    else:
        px, py, pz = (roles[name].astype(np.float64) for name in ("px", "py", "pz"))
        p4 = np.stack([px, py, pz, np.sqrt(px * px + py * py + pz * pz)], axis=1)
    if "energy" in roles:
        p4[:, 3] = roles["energy"]
    elif "mass" in roles:
        p4[:, 3] = np.hypot(p4[:, 3], roles["mass"])
    return p4


def _compute_ids(roles: Columns) -> Columns:
    """Return the stored PDG ids, and for a particle without one the id of its type."""
    if not roles.keys() >= {"charge", *TYPE_IDS}:
        return {"pdg_id": roles["pdg_id"]} if "pdg_id" in roles else {}
    type_ids = np.select([roles[flag] != 0 for flag in TYPE_IDS], list(TYPE_IDS.values()), 0)
    type_ids = np.where(roles["charge"] < 0, -type_ids, type_ids)
    return {"pdg_id": np.where(roles["pdg_id"] != 0, roles["pdg_id"], type_ids) if "pdg_id" in roles else type_ids}
