"""The ABCNet paper's pileup experiment, with stock `model.fit`.

    python scripts/train_pileup.py OUT --train FILE... --test FILE... [--preset paper]

The files are PUMML's, or come from `abcnet simulate pileup`. The test files are separate, since the events of one
simulated file share their minimum-bias collisions.
"""

import argparse
from pathlib import Path

import abcnet_tf  # Imported before Keras, to set TensorFlow's environment: see docs/performance.md.

# isort: split
import keras

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("out", type=Path, help="a new directory for the model and the report")
parser.add_argument("--train", nargs="+", required=True)
parser.add_argument("--test", nargs="+", required=True)
parser.add_argument("--preset", choices=abcnet_tf.PARTICLE_PRESETS, default="residual")
parser.add_argument("--epochs", type=int, help="default: the preset's")
args = parser.parse_args()

training, validation = abcnet_tf.load(args.train, "train", on_disk=True).split(0.1)
args.out.mkdir(parents=True)
preset = abcnet_tf.PARTICLE_PRESETS[args.preset]
epochs = args.epochs or preset.schedule.epochs

keras.utils.set_random_seed(0)
model = preset.build(training)
model.fit(
    preset.batches(model, training, training=True),
    validation_data=preset.batches(model, validation, training=False),
    epochs=epochs,
    callbacks=[
        keras.callbacks.LearningRateScheduler(
            lambda epoch: preset.schedule.get_learning_rate(epoch, (epoch + 0.5) / epochs)
        ),
        keras.callbacks.EarlyStopping("val_loss", patience=epochs, restore_best_weights=True),
    ],
)
model.save(args.out / "model.keras")
for label, value in abcnet_tf.evaluate(model, args.test, args.out / "report").summary():
    print(label, value)
