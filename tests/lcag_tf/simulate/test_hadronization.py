import os
import signal
import threading
import time

import pytest

from lcag_tf import species
from lcag_tf.simulate.hadronization import PartonMode, hadronize_modes

pytest.importorskip("pythia8mc")

#: B0 -> u anti-d anti-c d
HADRONIC_MODE = PartonMode(511, [2, -1, -4, 1], 23, 20)


def test_hadrons_conserve_charge():
    (counts,) = hadronize_modes([HADRONIC_MODE])
    assert counts.total() == 20
    assert {species.get_charges(hadrons).sum() for hadrons in counts} == {0}


@pytest.mark.parametrize(
    "mode",
    [PartonMode(5142, [13, -14, 4, 4, 1], 23, 10), PartonMode(511, [2101, -2101], 22, 10)],
    ids=["three quarks", "two diquarks as spectators"],
)
def test_mode_on_which_pythia_never_returns_is_skipped(mode):
    assert [counts.total() for counts in hadronize_modes([mode, HADRONIC_MODE])] == [0, 20]


def test_sigint_interrupts_pythia():
    timer = threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT])
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    start = time.monotonic()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            hadronize_modes([HADRONIC_MODE._replace(draw_count=10**6)])
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous_handler)
    assert time.monotonic() - start < 20
