"""The ABCNet paper's quark/gluon experiment, with stock `model.fit`.

    python scripts/train_abcnet.py OUT FILE...

The files are EnergyFlow's QG_jets*.npz, or any other jet files. The jets are split 80:10:10 in file order, which
for EnergyFlow's two million is the paper's 1.6M / 200k / 200k.
"""

import argparse
from pathlib import Path

import abcnet_tf  # Imported before Keras, to set TensorFlow's environment: see docs/performance.md.

# isort: split
import keras

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("out", type=Path, help="a new directory for the model and the report")
parser.add_argument("files", nargs="+")
parser.add_argument("--epochs", type=int, default=50)
args = parser.parse_args()

jets = abcnet_tf.load(args.files)
args.out.mkdir(parents=True)
test_size = len(jets) // 10
training = jets[: -2 * test_size]
validation = jets[-2 * test_size : -test_size]
test = jets[-test_size:]

keras.utils.set_random_seed(0)
preset = abcnet_tf.PRESETS["paper"]
model = preset.build(training)
model.fit(
    preset.batches(model, training, training=True),
    validation_data=preset.batches(model, validation, training=False),
    epochs=args.epochs,
    callbacks=[
        keras.callbacks.LearningRateScheduler(lambda epoch: max(1e-3 * 0.1 ** (epoch // 7), 1e-7)),
        keras.callbacks.EarlyStopping("val_accuracy", patience=args.epochs, restore_best_weights=True),
    ],
)
model.save(args.out / "model.keras")
for label, value in abcnet_tf.evaluate(model, test, args.out / "report").summary():
    print(label, value)
