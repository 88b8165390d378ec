"""Dijet events under pileup from Pythia 8, with the settings of the PUMML sample."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from abcnet_tf.core import kinematics
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.shards import simulate_in_shards
from abcnet_tf.core.system.extras import require_extra
from abcnet_tf.core.system.output_files import PathArg
from abcnet_tf.core.system.output_streams import STDOUT, suppress_output
from abcnet_tf.core.types import Array
from abcnet_tf.data.labels import PILEUP_CLASSES
from abcnet_tf.pileup import puppi_weights, softkiller_weights
from abcnet_tf.simulate.dijets import (
    MATCH_RADIUS,
    MAX_JET_ETA,
    MIN_JET_PT,
    RADIUS,
    Jets,
    find_reco_jets,
    find_truth_jets,
)
from abcnet_tf.simulate.pythia import get_pythia_version, start_pythia

MAX_NPU = 200
MAX_ETA = 4.0
MIN_TRACK_PT = 0.5
_BEAMS = ("Beams:eCM = 13000", "Tune:pp = 5", "Check:event = off")  # Tune 5 is 4C.
#: A narrow scalar of 500 GeV, which decays to d, u and s quarks equally often.
HARD_PROCESS = (
    *_BEAMS,
    "HiggsSM:gg2H = on",
    "25:m0 = 500",
    "25:mWidth = 0.01",
    "25:doForceWidth = on",
    "25:onMode = off",  # The default decays to light quarks are almost all to s.
    *(f"25:addChannel = 1 0.1 100 {quark} -{quark}" for quark in (1, 2, 3)),
)
MINIMUM_BIAS = (*_BEAMS, "SoftQCD:inelastic = on")
_NEUTRINOS = (12, 14, 16)
#: The max number of minimum-bias collisions that the events of one shard share. Shards share none.
_POOL_SIZE = 1500
_SHARD_SIZE = 1000
#: The number of events in one call to Pythia or FastJet, each of which has an overhead of milliseconds.
_BATCH_SIZE = 40


class Collision(NamedTuple):
    """The visible particles of one collision.

    Attributes:
        p4: Massless four-momenta with the particles' pT, η and φ, [particles, 4].
        charged: True for tracks, [particles].
    """

    p4: Array
    charged: Array


class Overlay(NamedTuple):
    """A full event: one hard collision and its pileup.

    Attributes:
        p4: [particles, 4].
        charged: True for tracks, [particles].
        leading: True for the particles of the hard collision, [particles].
        truth: The two truth jets.
        npu: The number of pileup collisions.
    """

    p4: Array
    charged: Array
    leading: Array
    truth: Jets
    npu: int


def simulate_pileup(
    out: PathArg,
    *,
    events: int,
    seed: int,
    npu: float | tuple[int, int] = 140,
    fixed: bool = False,
    workers: int | None = None,
) -> Events:
    """Simulate dijet events under pileup, and write the particles of their jets.

    The events of one file reuse minimum-bias collisions with random rotations, so write a test sample to its own file.

    Args:
        out: The HDF5 file to write. After an interruption, the same call resumes.
        events: The number of events.
        seed: The same seed gives the same events, for any number of workers.
        npu: The Poisson mean of the number of pileup collisions, or the min and max of a uniform distribution;
            from 0 to 200.
        fixed: Whether every event has exactly `npu` pileup collisions.
        workers: The number of processes. Default: one per core.

    Returns:
        The events in `out`.
    """
    npu_distribution = _validate_npu(npu, fixed)
    version = get_pythia_version()
    require_extra("simulate", "fastjet")
    settings = {
        "simulator": "pileup",
        "classes": list(PILEUP_CLASSES),
        "pythia": version,
        "commands": list(HARD_PROCESS),
        "pileup_commands": list(MINIMUM_BIAS),
        "npu": npu_distribution,
        "particles": {"max_eta": MAX_ETA, "min_track_pt": MIN_TRACK_PT},
        "jets": {"anti_kt_radius": RADIUS, "min_pt": MIN_JET_PT, "max_eta": MAX_JET_ETA, "match": MATCH_RADIUS},
    }
    make_shard = partial(_make_shard, npu_distribution=npu_distribution)
    return simulate_in_shards(
        make_shard,
        out,
        kind="pileup",
        events=events,
        seed=seed,
        shard_size=_SHARD_SIZE,
        settings=settings,
        workers=workers,
    )


def _validate_npu(npu: float | tuple[int, int], fixed: bool) -> dict[str, Any]:
    """Return the distribution of NPU as JSON values: a Poisson `mean` or an inclusive uniform `range`."""
    values = np.ravel(npu).astype(float)
    if len(values) not in (1, 2) or not 0 <= values[0] <= values[-1] <= MAX_NPU:
        raise InputError(f"NPU must be a number or an ascending range, from 0 to {MAX_NPU}; found {npu}")
    if len(values) == 1 and not fixed:
        return {"mean": float(values[0])}
    if (values % 1).any() or (fixed and len(values) == 2):
        raise InputError(f"a fixed NPU must be one integer, and a range two integers; found {npu}")
    return {"range": [int(values[0]), int(values[-1])]}


def _sample_npu(distribution: dict[str, Any], rng: np.random.Generator) -> int:
    if "mean" in distribution:
        return int(rng.poisson(distribution["mean"]))
    min_npu, max_npu = distribution["range"]
    return int(rng.integers(min_npu, max_npu, endpoint=True))


def _make_shard(size: int, seed: np.random.SeedSequence, *, npu_distribution: dict[str, Any]) -> Events:
    # The distribution is part of the seed, so that samples that differ only in NPU share no collision.
    rng = np.random.default_rng([*seed.generate_state(4), *repr(npu_distribution).encode()])
    hard_collisions = _select_dijet_collisions(generate_collisions(HARD_PROCESS, rng))
    minimum_bias = generate_collisions(MINIMUM_BIAS, rng)
    pool: list[Collision] = []

    def sample_pileup() -> list[Collision]:
        npu = _sample_npu(npu_distribution, rng)
        pool.extend(islice(minimum_bias, min(npu, _POOL_SIZE - len(pool))))
        return [pool[index] for index in rng.permutation(len(pool))[:npu]]

    accepted: list[Events] = []
    with suppress_output(STDOUT):  # FastJet's banner
        while missing_count := size - len(accepted):
            batch = [
                overlay_pileup(hard, truth, sample_pileup(), rng)
                for hard, truth in islice(hard_collisions, min(missing_count, _BATCH_SIZE))
            ]
            matches = find_reco_jets([event.p4 for event in batch], [event.truth for event in batch])
            accepted += [_select_jet_particles(event, reco) for event, reco in zip(batch, matches, strict=True) if reco]
    return Events.concatenate(accepted)


def generate_collisions(commands: tuple[str, ...], rng: np.random.Generator) -> Iterator[Collision]:
    """Generate collisions indefinitely.

    Args:
        commands: Pythia settings.
        rng: The source of Pythia's seed.

    Yields:
        The visible particles of each collision.
    """
    pythia = start_pythia(commands, rng)
    while True:
        records = pythia.nextBatch(_BATCH_SIZE).prt
        event_index = np.repeat(np.arange(len(records)), ak.num(records).to_numpy())
        rows = ak.flatten(records)
        pdg_ids = rows.id.to_numpy()
        p4 = np.stack([rows.p[axis].to_numpy() for axis in ("px", "py", "pz", "e")], axis=1)
        is_final = rows.status.to_numpy() > 0
        is_visible = is_final & ~np.isin(np.abs(pdg_ids), _NEUTRINOS) & (np.abs(kinematics.compute_eta(p4)) < MAX_ETA)
        p4 = p4[is_visible]
        p4[:, 3] = np.linalg.norm(p4[:, :3], axis=1)
        species, species_index = np.unique_inverse(pdg_ids[is_visible])
        has_charge = np.array([pythia.particleData.chargeType(int(pdg_id)) != 0 for pdg_id in species], dtype=bool)
        charged = has_charge[species_index] & (kinematics.compute_pt(p4) > MIN_TRACK_PT)
        offsets = np.searchsorted(event_index[is_visible], np.arange(1, len(records)))
        yield from map(Collision, np.split(p4, offsets), np.split(charged, offsets), strict=True)


def _select_dijet_collisions(collisions: Iterator[Collision]) -> Iterator[tuple[Collision, Jets]]:
    """Yield the collisions that have two truth jets, with those jets."""
    while batch := list(islice(collisions, _BATCH_SIZE)):
        truths = find_truth_jets([collision.p4 for collision in batch])
        yield from ((collision, truth) for collision, truth in zip(batch, truths, strict=True) if truth)


def overlay_pileup(hard: Collision, truth: Jets, pileup: list[Collision], rng: np.random.Generator) -> Overlay:
    """Add pileup to a hard collision.

    Args:
        hard: The hard collision.
        truth: Its truth jets.
        pileup: The minimum-bias collisions. Each is rotated about the beam axis and reflected along it at random.
        rng: The source of the rotations and reflections.

    Returns:
        The full event, with the particles of `hard` first.
    """
    sizes = np.array([len(collision.p4) for collision in pileup], dtype=int)
    p4 = np.concatenate([collision.p4 for collision in (hard, *pileup)])
    charged = np.concatenate([collision.charged for collision in (hard, *pileup)])
    pileup_p4 = p4[len(hard.p4) :]
    rotations = np.repeat(np.exp(2j * np.pi * rng.random(len(sizes))), sizes)
    transverse = (pileup_p4[:, 0] + 1j * pileup_p4[:, 1]) * rotations
    pileup_p4[:, 0] = transverse.real
    pileup_p4[:, 1] = transverse.imag
    pileup_p4[:, 2] *= np.repeat(rng.choice([-1, 1], len(sizes)), sizes)
    jet_index = np.pad(truth.jet_index, (0, len(pileup_p4)), constant_values=-1)
    return Overlay(p4, charged, np.arange(len(p4)) < len(hard.p4), Jets(truth.p4, jet_index), len(pileup))


def _select_jet_particles(event: Overlay, reco: Jets) -> Events:
    """Return the particles of the truth and reco jets, with the baselines' weights from the full event."""
    particles = {
        "p4": event.p4,
        "charged": event.charged,
        "puppi_weight": puppi_weights(event.p4, event.charged, event.leading, event.npu),
        "sk_weight": softkiller_weights(event.p4, event.charged, event.leading, max_rapidity=MAX_ETA),
        "label": event.leading.astype(np.int32),
        "truth_jet": event.truth.jet_index,
        "reco_jet": reco.jet_index,
    }
    indices = np.flatnonzero((event.truth.jet_index >= 0) | (reco.jet_index >= 0))
    # Sorted by pT, so that the order does not leak the vertex.
    indices = indices[np.argsort(-kinematics.compute_pt(event.p4[indices]), kind="stable")]
    columns = {
        name: rows[indices].astype("f4" if rows.dtype.kind == "f" else rows.dtype) for name, rows in particles.items()
    }
    return Events(np.array([len(indices)]), columns, {"npu": np.array([event.npu], dtype=np.int32)})
