"""B-meson decays from Pythia 8's Υ(4S) → BB̄ at rest."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.system.output_files import PathArg
from abcnet_tf.simulate.pythia import import_pythia, start_pythia
from lcag_tf.data.records import Record, find_leaves, find_roots
from lcag_tf.lcag import MAX_LEAVES
from lcag_tf.simulate.b_detector import BDetector
from lcag_tf.simulate.sampling import simulate_sample
from lcag_tf.species import B_MESONS, UPSILON_4S, UPSILON_4S_MASS

PYTHIA_COMMANDS = (
    "ProcessLevel:all = off",
    "Check:event = off",
    f"{UPSILON_4S}:new = Upsilon(4S) void 3 0 0 {UPSILON_4S_MASS}",
    f"{UPSILON_4S}:addChannel = 1 0.514 0 521 -521",
    f"{UPSILON_4S}:addChannel = 1 0.486 0 511 -511",
)
#: The number of Υ(4S) in one Pythia event. They decay independently, and one large record is much faster to read.
_UPSILONS_PER_EVENT = 500
#: Pythia's record has no entry for an oscillation, but the children of an oscillated B⁰ have these statuses.
_OSCILLATION_STATUSES = (92, 94)


def simulate_b_decays(
    out: PathArg, *, events: int, seed: int = 0, whole_event: bool = False, workers: int | None = None, **detector: Any
) -> Events:
    """Simulate Pythia's B decays in a toy detector, with one tree for each B.

    Args:
        out: The HDF5 file to write. After an interruption, the same call resumes.
        events: The number of trees.
        seed: The same seed and number of events give the same trees, on any number of cores.
        whole_event: Make each Υ(4S) one tree, by default of up to 40 leaves. Its background particles are
            all fake photons.
        workers: The number of processes. Default: one per core.
        **detector: The attributes of `BDetector`, such as `strays=2`.

    Returns:
        The simulated events.
    """
    if whole_event:
        detector = {"max_leaves": MAX_LEAVES, **detector, "fake_share": 1.0}
    b_detector = BDetector(**detector)
    version = import_pythia().Pythia("", False).settings.parm("Pythia:versionNumber")
    settings = {
        "simulator": "b-decays",
        "pythia": version,
        "commands": list(PYTHIA_COMMANDS),
        "whole_event": whole_event,
    }
    generator = partial(_generate_decays, (UPSILON_4S,) if whole_event else B_MESONS)
    return simulate_sample(generator, b_detector, out, events=events, seed=seed, settings=settings, workers=workers)


def _generate_decays(roots: tuple[int, ...], _tree_count: int, rng: np.random.Generator) -> Iterator[Events]:
    pythia = start_pythia(PYTHIA_COMMANDS, rng)
    while True:
        pythia.event.reset()
        for _ in range(_UPSILONS_PER_EVENT):
            pythia.event.append(UPSILON_4S, 1, 0, 0, 0.0, 0.0, 0.0, UPSILON_4S_MASS, UPSILON_4S_MASS)
        for particles in pythia.nextBatch(1).prt:  # The batch is empty if the event failed.
            pdg_id = np.array(particles["id"])
            parent = np.array(particles["mother1"])
            pdg_id[parent[np.isin(abs(np.array(particles["status"])), _OSCILLATION_STATUSES)]] *= -1
            p4 = np.column_stack([np.asarray(particles["p"][name]) for name in ("px", "py", "pz", "e")])
            record = Record(pdg_id, np.where(parent > 0, parent, -1), p4)
            yield find_leaves(record, find_roots(record, roots))
