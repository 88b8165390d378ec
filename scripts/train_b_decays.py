"""Trains the shipped model `b-decays`, and evaluates it.

python scripts/train_b_decays.py OUT

The directory OUT receives the samples, the run, b-decays.keras and its report.
"""

import sys
from pathlib import Path

import lcag_tf  # Sets TensorFlow's defaults, so it precedes Keras: see docs/performance.md.

# isort: split
import keras

output_directory = Path(sys.argv[1])
for split, event_count, seed in (("train", 200_000, 1), ("val", 10_000, 2), ("test", 10_000, 3)):
    lcag_tf.simulate_b_decays(output_directory / f"data/{split}.h5", events=event_count, seed=seed, workers=1)

lcag_tf.train(output_directory / "data", output_directory / "run", epochs=1)
model_path = output_directory / "b-decays.keras"
keras.saving.load_model(output_directory / "run/model.keras", compile=False).save(model_path)  # Drops the optimizer.
for label, value in lcag_tf.evaluate(model_path, output_directory / "data", output_directory / "report").summary():
    print(label, value)
