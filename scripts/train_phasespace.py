"""Trains a model like the shipped `phasespace`.

    python scripts/train_phasespace.py OUT

Most decays are exact. The rest are rounded or boosted, which makes the model robust to that, or smeared, rescaled or
off-shell, which lowers its probabilities on such input. The directory OUT receives the test samples and
phasespace.keras.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import lcag_tf  # Sets TensorFlow's defaults, so it precedes Keras: see docs/performance.md.

# isort: split
import keras

from abcnet_tf import Events
from abcnet_tf.core.kinematics import boost
from abcnet_tf.core.training.loop import run_training_loop
from lcag_tf import simulate_phasespace
from lcag_tf.data.checks import validate_trees
from lcag_tf.lcag import leaves
from lcag_tf.simulate.topologies import random_topologies

output_directory = Path(sys.argv[1])
large_path = output_directory / "large.h5"
rng = np.random.default_rng(0)


def round_momenta(events: Events) -> Events:
    """Round each event to between two and five decimals, as in a text file."""
    unit = 10.0 ** -rng.integers(2, 6, len(events))[events.event_of_particle, None]
    return replace(events, particles={"p4": np.round(events.particles["p4"] / unit) * unit})


def boost_momenta(events: Events) -> Events:
    """Boost each event along z, by up to γ = 27."""
    rapidity = rng.uniform(0, 4, len(events))[events.event_of_particle]
    frame = np.stack([0 * rapidity, 0 * rapidity, np.sinh(rapidity), np.cosh(rapidity)], axis=-1)
    return replace(events, particles={"p4": boost(events.particles["p4"].astype(float), frame, np.ones(len(frame)))})


def rescale_momenta(events: Events) -> Events:
    """Multiply each event's momenta, and so its masses, by a factor between 0.5 and 2."""
    factor = 2 ** rng.uniform(-1, 1, len(events))[events.event_of_particle, None]
    return replace(events, particles={"p4": events.particles["p4"] * factor})


largest = sorted(random_topologies(10_000, seed=5), key=lambda topology: len(leaves(topology)))[-20:]
simulate_phasespace(large_path, topologies=largest, events=100, seed=1)
simulate_phasespace(
    output_directory / "unseen.h5", topologies=200, topology_seed=1, exclude=[large_path], events=50, seed=2
)
simulate_training_decays = partial(
    simulate_phasespace, topology_seed=2, exclude=[output_directory / "unseen.h5", large_path]
)
exact = simulate_training_decays(topologies=20_000, events=15, seed=3)
large_decays = simulate_phasespace(topologies=large_path, events=2000, seed=4)
inexact = [
    round_momenta(exact[250_000:290_000]),
    boost_momenta(exact[290_000:]),
    simulate_training_decays(topologies=2000, events=8, seed=5, smear=0.01),
    simulate_training_decays(topologies=2000, events=8, seed=6, width=0.1),
]
# Without the column `topology`, the validation split is a random fraction of every kind of event.
mixed = replace(Events.concatenate([exact[:250_000], large_decays, *inexact]), per_event={})
model = lcag_tf.train(mixed, output_directory / "run", minutes=7)

# A second stage on mostly exact decays, at a lower learning rate, reduces the remaining errors on them.
fresh = simulate_training_decays(topologies=20_000, events=11, seed=7)
admixture = [rescale_momenta(fresh[:4000]), large_decays[:10_000], *(part[: len(part) // 8] for part in inexact)]
training, validation = validate_trees(Events.concatenate([fresh[4000:], *admixture])).split(0.02)
preset = lcag_tf.PRESETS["subset"]
schedule = replace(preset.schedule, learning_rate=preset.schedule.learning_rate / 3)
model.compile(schedule.make_optimizer())
training_batches = preset.batches(model, training, training=True)
validation_batches = preset.batches(model, validation, training=False)
run_training_loop(model, training_batches, validation_batches, schedule, minutes=4.5)
model.calibrate(validation)
model.save(output_directory / "with_optimizer.keras")
inference_model = keras.saving.load_model(output_directory / "with_optimizer.keras", compile=False)
inference_model.save(output_directory / "phasespace.keras")
