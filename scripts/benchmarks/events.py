"""Write a file of a task's events, drawn at random from its sample:  events TASK EVENTS OUT [DIRECTORY]"""

import sys
from pathlib import Path

import numpy as np

import abcnet_tf
import lcag_tf
from abcnet_tf.core.io.event_files import read_events, write_events

SAMPLES = {
    "jets": ("jets", abcnet_tf.sample_path("quark-gluon") / "quark_gluon_train.h5"),
    "pileup": ("pileup", abcnet_tf.sample_path("pileup")),
    "trees": ("trees", lcag_tf.sample_path("phasespace")),
    "b-decays": ("trees", lcag_tf.sample_path("b-decays")),
}

task, count, out, *directories = sys.argv[1:]
kind, sample = SAMPLES[task]
events = read_events(
    next((file for directory in directories for file in Path(directory).glob(f"{task}.h5")), sample), kind=kind
)
write_events(out, events[np.resize(np.random.default_rng(0).permutation(len(events)), int(count))], kind=kind)
