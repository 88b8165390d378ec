"""Hadronization of the decay modes that end in quarks or gluons. Like EvtGen, it uses Pythia.

On some flavour combinations Pythia loops for ever without releasing the GIL, so no Python signal handler can run. It
therefore runs in a child process, which is this module. The kernel terminates the child if one decay exceeds a CPU time
limit, and the parent stays interruptible.
"""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from abcnet_tf.core.system.output_streams import STDOUT, suppress_output
from abcnet_tf.simulate.pythia import import_pythia, start_pythia
from lcag_tf.species import is_parton

#: The number of occurrences of each sorted tuple of PDG ids.
type HadronCounts = Counter[tuple[int, ...]]

_PYTHIA_COMMANDS = ("ProcessLevel:all = off", "Check:event = off", "ParticleDecays:mixB = off")
#: The CPU time limit of one decay, which normally takes under a millisecond.
_TIMEOUT_SECONDS = 1.0
#: The maximum number of products of one of Pythia's decay channels.
_MAX_PRODUCTS = 8


class PartonMode(NamedTuple):
    """A decay mode with partons.

    Attributes:
        parent: The PDG id of the particle that decays.
        children: The PDG ids of its products.
        code: Pythia's `meMode`.
        draw_count: The number of decays to simulate.
    """

    parent: int
    children: Sequence[int]
    code: int
    draw_count: int


def hadronize_modes(modes: Sequence[PartonMode]) -> list[HadronCounts]:
    """Sample the hadrons that the partons of each mode become, with a fixed seed.

    Args:
        modes: The modes. They draw from one random stream, in order.

    Returns:
        For each mode, the counts of its sets of direct products. They are empty if Pythia fails, hangs or crashes.
    """
    import_pythia()
    results: list[HadronCounts] = []
    while len(results) < len(modes):
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=json.dumps(modes[len(results) :]),
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            text=True,
        )
        if child.returncode > 0:
            raise RuntimeError(f"the hadronization process failed: {child.stderr}")
        for line in child.stdout.splitlines():
            results.append(Counter({tuple(hadrons): count for hadrons, count in json.loads(line)}))
        if len(results) < len(modes):  # A signal terminated the child in this mode.
            results.append(Counter())
    return results


def _run_child() -> None:
    """Read the modes from stdin, and write one line of JSON for each to stdout."""
    modes = [PartonMode(*fields) for fields in json.load(sys.stdin)]
    with os.fdopen(os.dup(STDOUT), "w") as output, suppress_output(STDOUT):
        pythia = start_pythia(_PYTHIA_COMMANDS, np.random.default_rng(0))
        for mode in modes:
            print(json.dumps(list(_hadronize_mode(pythia, mode).items())), file=output, flush=True)


def _hadronize_mode(pythia: Any, mode: PartonMode) -> HadronCounts:
    particle_data = pythia.particleData
    counts: HadronCounts = Counter()
    if not _is_supported(particle_data, mode):
        return counts
    products = " ".join(str(child if mode.parent > 0 else particle_data.antiId(child)) for child in mode.children)
    pythia.readString(f"{abs(mode.parent)}:oneChannel = 1 1 {mode.code} {products}")
    particle_data.mayDecay(abs(mode.parent), True)
    mass = particle_data.m0(mode.parent)
    event = pythia.event
    for _ in range(mode.draw_count):
        event.reset()
        event.append(mode.parent, 1, 0, 0, 0.0, 0.0, 0.0, mass, mass)
        signal.setitimer(signal.ITIMER_PROF, _TIMEOUT_SECONDS)  # The default action of SIGPROF is to terminate.
        if pythia.next() and (indices := _find_hadrons(event, 1)):
            counts[tuple(sorted(event[index].id() for index in indices))] += 1
    signal.setitimer(signal.ITIMER_PROF, 0)
    particle_data.mayDecay(abs(mode.parent), False)
    return counts


def _is_supported(particle_data: Any, mode: PartonMode) -> bool:
    """Reject the modes that are known to fail, without waiting for the timeout."""
    if len(mode.children) > _MAX_PRODUCTS or not all(map(particle_data.isParticle, (mode.parent, *mode.children))):
        return False
    # Pythia pairs quarks and diquarks into hadrons, which never ends for an odd number, as in "c c d".
    triplet_count = sum(abs(particle_data.colType(child)) == 1 for child in mode.children)
    is_closed = sum(map(particle_data.m0, mode.children)) > 2 * particle_data.m0(mode.parent)
    return triplet_count % 2 == 0 and not is_closed


def _find_hadrons(event: Any, index: int) -> set[int]:
    """Return the indices of the first descendants of `event[index]` that are not partons."""
    children = event[index].daughterList()
    return set().union(
        *(_find_hadrons(event, child) if is_parton(event[child].id()) else {child} for child in children)
    )


if __name__ == "__main__":
    _run_child()
