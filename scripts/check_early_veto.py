"""Measure the bias of the quark/gluon simulator's early shower veto.

    python scripts/check_early_veto.py [JETS_PER_CLASS]

Simulates every event in full, and counts the accepted jets that the veto would have rejected. Their fraction bounds
the change of any cumulative distribution.
"""

import sys
import time
from itertools import islice
from typing import Any

import numpy as np

from abcnet_tf.simulate.quark_gluon import PROCESSES, PT_RANGE, generate_leading_jets, make_shower_veto

jet_count = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
veto = make_shower_veto(PT_RANGE)
decisions: list[bool] = []


def record_decision(event: Any) -> bool:
    """Record the veto's decision, and accept the event."""
    decisions.append(veto(event))
    return False


for name, process in zip(("gluon", "quark"), PROCESSES, strict=True):
    rng = np.random.default_rng(0)
    for label, shower_veto in (("without", record_decision), ("with", veto)):
        start_time = time.process_time()
        multiplicities = []
        lost_count = 0
        for jet in islice(generate_leading_jets(process, rng, PT_RANGE, shower_veto), jet_count):
            multiplicities.append(len(jet))
            lost_count += decisions[-1]
        rate = jet_count / (time.process_time() - start_time)
        if shower_veto is record_decision:
            print(f"{name}: the veto rejects {lost_count} of {jet_count} jets")
        multiplicity = f"{np.mean(multiplicities):.1f} ± {np.std(multiplicities) / np.sqrt(jet_count):.1f}"
        print(f"  {label} the veto: multiplicity {multiplicity}, {rate:.0f} jets/s")
