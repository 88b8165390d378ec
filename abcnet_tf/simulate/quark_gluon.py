"""Quark and gluon jets from Pythia 8, with the settings of the EnergyFlow sample."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.shards import simulate_in_shards
from abcnet_tf.core.kinematics import make_massless_p4
from abcnet_tf.core.system.output_files import PathArg
from abcnet_tf.core.system.output_streams import STDOUT, suppress_output
from abcnet_tf.core.types import Array
from abcnet_tf.simulate.pythia import get_pythia_version, import_pythia, start_pythia

type PtRange = tuple[float, float]
#: Returns whether to reject a partially showered Pythia event.
type ShowerVeto = Callable[[Any], bool]

RADIUS = 0.4
PT_RANGE = (500.0, 550.0)
MAX_RAPIDITY = 1.7
#: The hard process of each label: 0 is gluon, 1 is quark.
PROCESSES = ("WeakBosonAndParton:qqbar2gmZg = on", "WeakBosonAndParton:qg2gmZq = on")
_COMMANDS = (
    "Beams:eCM = 14000",
    "WeakZ0:gmZmode = 2",
    "23:onMode = off",
    "23:onIfAny = 12 14 16",
    "23:isVisible = off",  # Excludes the undecayed Z from the jets of a partial shower.
    "Check:event = off",
)
#: The shower scale, in GeV, at which the veto runs. Showering down to it takes 10% of an event's time.
_VETO_SCALE = 4.0
#: The `stage` of `doVetoPT` during the shower of a resonance decay.
_RESONANCE_SHOWER = 5
_SHARD_SIZE = 1000


def simulate_quark_gluon(
    out: PathArg,
    *,
    events: int,
    seed: int,
    pt_range: PtRange = PT_RANGE,
    workers: int | None = None,
) -> Events:
    """Simulate equal numbers of quark jets (label 1) and gluon jets (label 0).

    Args:
        out: The HDF5 file to write. After an interruption, the same call resumes.
        events: The number of jets.
        seed: The same seed gives the same jets, for any number of workers.
        pt_range: The min and max jet pT, in GeV.
        workers: The number of processes. Default: one per core.

    Returns:
        The jets in `out`.
    """
    min_pt, max_pt = pt_range
    if not (100 <= min_pt <= 3000 and min_pt + 1 <= max_pt <= 7000):
        raise InputError(f"the pT range must have 100 ≤ min ≤ 3000 and min + 1 ≤ max ≤ 7000 GeV; found {pt_range}")
    settings = {
        "simulator": "quark-gluon",
        "classes": ["gluon", "quark"],
        "pythia": get_pythia_version(),
        "processes": list(PROCESSES),
        "commands": make_commands(pt_range),
        "jets": {"anti_kt_radius": RADIUS, "pt": list(pt_range), "max_rapidity": MAX_RAPIDITY},
    }
    make_shard = partial(_make_shard, pt_range=pt_range)
    return simulate_in_shards(
        make_shard,
        out,
        kind="jets",
        events=events,
        seed=seed,
        shard_size=_SHARD_SIZE,
        settings=settings,
        workers=workers,
    )


def make_commands(pt_range: PtRange) -> list[str]:
    """Return Pythia's settings, except the process. A tighter pTHat cut would lose jets that radiation shifts."""
    min_pt, _ = pt_range
    return [*_COMMANDS, f"PhaseSpace:pTHatMin = {0.8 * min_pt:g}"]


def _make_shard(size: int, seed: np.random.SeedSequence, *, pt_range: PtRange) -> Events:
    rng = np.random.default_rng(seed)
    labels = (rng.permutation(size) + rng.integers(2)) % 2
    jets: dict[int, Array] = {}
    with suppress_output(STDOUT):  # FastJet's banner
        for label, process in enumerate(PROCESSES):
            rows = np.flatnonzero(labels == label)
            source = generate_leading_jets(process, rng, pt_range, make_shower_veto(pt_range))
            jets.update(zip(rows, islice(source, len(rows)), strict=True))
    pt, rapidity, phi, pdg_id = np.concatenate([jets[row] for row in range(size)]).T
    return Events(
        np.array([len(jets[row]) for row in range(size)]),
        {"p4": make_massless_p4(pt, rapidity, phi).astype(np.float32), "pdg_id": pdg_id.astype(np.int32)},
        {"label": labels.astype(np.int32)},
    )


def generate_leading_jets(
    process: str, rng: np.random.Generator, pt_range: PtRange, veto: ShowerVeto
) -> Iterator[Array]:
    """Generate jets indefinitely.

    Args:
        process: The Pythia command that enables the hard process.
        rng: The source of Pythia's seed.
        pt_range: The min and max jet pT, in GeV.
        veto: Rejects partially showered events.

    Yields:
        Each leading jet that passes the cuts, as [particles, 4]: pT, rapidity, φ and PDG id, by descending pT.
    """
    min_pt, max_pt = pt_range
    hooks = _make_hooks(veto)
    pythia = start_pythia([*make_commands(pt_range), process], rng, hooks)
    finder = make_jet_finder(RADIUS, min_pt)
    while True:
        if not pythia.next():
            continue
        event = pythia.event
        finder.analyze(event)
        if finder.sizeJet() and finder.pT(0) < max_pt and abs(finder.y(0)) < MAX_RAPIDITY:
            particles = (event[index] for index in finder.constituents(0))
            yield np.array(sorted(((p.pT(), p.y(), p.phi(), p.id()) for p in particles), reverse=True))


def make_jet_finder(radius: float, min_pt: float) -> Any:
    """Return an anti-kT `SlowJet` for visible particles. It runs inside Pythia, so no particle is copied to Python."""
    anti_kt_power = -1
    max_eta = 5.0
    select_visible = 2
    use_true_masses = 2
    return import_pythia().SlowJet(anti_kt_power, radius, min_pt, max_eta, select_visible, use_true_masses)


def make_shower_veto(pt_range: PtRange) -> ShowerVeto:
    """Return a veto of partial showers that will fail the jet cuts. scripts/check_early_veto.py measures its loss."""
    # The rest of the shower moves little momentum, but can move a hard parton across the jet's edge. So a wider
    # jet bounds the final pT from above, and a narrower one from below, with a margin for neutrinos.
    min_pt, max_pt = pt_range
    wide = make_jet_finder(RADIUS + 0.1, min_pt - 15)
    narrow = make_jet_finder(RADIUS - 0.05, max_pt + max(60, 0.1 * max_pt))

    def should_veto(event: Any) -> bool:
        wide.analyze(event)
        if not any(abs(wide.y(jet)) < MAX_RAPIDITY + 0.03 for jet in range(wide.sizeJet())):
            return True
        narrow.analyze(event)
        return bool(narrow.sizeJet())

    return should_veto


def _make_hooks(veto: ShowerVeto) -> Any:
    """Return `UserHooks` that reject outgoing c and b quarks, and the showers for which `veto` is true."""

    class Hooks(import_pythia().UserHooks):  # type: ignore[misc]
        def canVetoProcessLevel(self) -> bool:
            return True

        def doVetoProcessLevel(self, process: Any) -> bool:
            return any(process[outgoing].idAbs() in (4, 5) for outgoing in (5, 6))

        def canVetoPT(self) -> bool:
            return True

        def scaleVetoPT(self) -> float:
            return _VETO_SCALE

        def doVetoPT(self, stage: int, event: Any) -> bool:
            return stage != _RESONANCE_SHOWER and veto(event)

    return Hooks()
