"""What `abcnet inspect` reports about jets and about events with per-particle labels."""

from collections import Counter
from functools import cache

import numpy as np
from particle import PDGID, InvalidParticle, Particle, ParticleNotFound

from abcnet_tf.core import kinematics
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.reporting.file_summary import Summary
from abcnet_tf.data.event_weights import get_event_weights
from abcnet_tf.data.features import FEATURE_SETTINGS
from abcnet_tf.data.jets import REMOVED, jet_observables
from abcnet_tf.data.labels import UNMATCHED, count_label_values, has_unmatched_labels, name_label_values
from abcnet_tf.data.units import BEAM_ENERGY
from abcnet_tf.readers.jet_columns import MISSING_LABEL_CAUSE

_OBSERVABLE_LABELS = {"pt": "pT", "eta": "η", "mass": "mass"}
_NEUTRINOS = (12, 14, 16)
_SPECIAL_IDS = {0: "not identified", 1: "forward hadronic deposit", 2: "forward electromagnetic deposit"}
#: No common jet algorithm puts a particle this far from the axis.
_MAX_DELTA_R = 3.0
_MEV_WARNING = "a pT above the LHC's beam energy; for MeV give --unit MeV"
_SINGLE_CLASS_WARNING = "of one class, so training and evaluation need other files too"


def summarize_cloud(summary: Summary, events: Events) -> None:
    """Add the classes, ranges and suspect properties of validated `events` to `summary`."""
    is_per_particle = "scored" in events.particles
    summary.row = "event" if is_per_particle else "jet"
    summary.add_warning("no particles", events.counts == 0)
    if "label" in events:
        _summarize_labels(summary, events)
    elif cause := events.settings.get(MISSING_LABEL_CAUSE):
        summary.warnings[cause] += len(events)
    if "flavour" in events:
        summary.count_values("Parton flavours", np.abs(events.per_event["flavour"]))
    if REMOVED in events.per_event:
        summary.add_warning("constituents without momentum, which are left out", events.per_event[REMOVED])
    if "p4" in events and events.counts.any():
        _summarize_momenta(summary, events, is_per_particle=is_per_particle)
    if "pdg_id" in events.particles:
        _summarize_ids(summary, events)
    for key, columns in (("features", events.particles), ("globals", events.per_event)):
        names = events.settings.get(FEATURE_SETTINGS[key])
        for index, values in enumerate(columns[key].T if key in columns else ()):
            summary.update_ranges({names[index] if names else f"{key}[{index}]": values})
    if "npu" in events.per_event:
        summary.update_ranges({"NPU": events.per_event["npu"]})
    if ((weights := get_event_weights(events)) != 1).any():
        summary.update_ranges({"Weight": weights})


def _summarize_labels(summary: Summary, events: Events) -> None:
    value_counts = count_label_values(events)
    names = name_label_values(events.settings, value_counts)
    counts = summary.value_counts.setdefault("Particle labels" if "label" in events.particles else "Classes", Counter())
    for value, count in value_counts.items():
        counts[names[value]] += int(count)
    if has_unmatched_labels(events):
        counts += Counter(unmatched=int(np.count_nonzero(events.per_event["label"] == UNMATCHED)))
    del summary.warnings[_SINGLE_CLASS_WARNING]
    if len(counts.keys() - {"unmatched"}) == 1:
        summary.warnings[_SINGLE_CLASS_WARNING] = summary.events + len(events)


def _summarize_momenta(summary: Summary, events: Events, *, is_per_particle: bool) -> None:
    p4 = events.particles["p4"]
    pt = kinematics.compute_pt(p4)
    summary.update_ranges({"Particle pT": pt, "Particle η": kinematics.compute_eta(p4)})
    summary.add_warning("particles with a pT of 0, which may be padding", events.sum_per_event(pt == 0))
    if is_per_particle:
        summary.add_warning(_MEV_WARNING, events.sum_per_event(pt > BEAM_ENERGY))
        return
    observables = jet_observables(events)
    summary.update_ranges(
        {f"Jet {label}": observables[name][events.counts > 0] for name, label in _OBSERVABLE_LABELS.items()}
    )
    summary.add_warning(_MEV_WARNING, observables["pt"] > BEAM_ENERGY)
    delta_r = kinematics.compute_delta_r(p4, events.sum_per_event(p4)[events.event_of_particle])
    is_distant = (delta_r > _MAX_DELTA_R) & (pt > 0)
    summary.add_warning(f"particles beyond ΔR {_MAX_DELTA_R:g} of the axis", events.sum_per_event(is_distant))


def _summarize_ids(summary: Summary, events: Events) -> None:
    ids = events.particles["pdg_id"]
    summary.count_values("Particle ids", np.abs(ids), _get_particle_name)
    summary.add_warning("neutrinos, which no detector sees", events.sum_per_event(np.isin(np.abs(ids), _NEUTRINOS)))
    invalid_ids = [pdg_id for pdg_id in np.unique(ids).tolist() if pdg_id and not PDGID(pdg_id).is_valid]
    summary.add_warning("ids that are not PDG ids", events.sum_per_event(np.isin(ids, invalid_ids)))


@cache
def _get_particle_name(pdg_id: int) -> str:
    try:
        return _SPECIAL_IDS.get(pdg_id) or str(Particle.from_pdgid(pdg_id).name).rstrip("+-")
    except InvalidParticle, ParticleNotFound:
        return str(pdg_id)
