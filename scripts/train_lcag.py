"""The LCAG paper's experiment, with stock `model.fit`.

    python scripts/train_lcag.py OUT DATA

DATA is the paper's directory from Zenodo, or any other directory with train, val and test in its file names. The
defaults are the published ones, and require a GPU; use `--width 64 --epochs 5` on a CPU.
"""

import argparse
from pathlib import Path

import lcag_tf  # Sets TensorFlow's defaults, so it precedes Keras: see docs/performance.md.

# isort: split
import keras

from abcnet_tf import Batches
from lcag_tf.layers import NRIEncoder
from lcag_tf.models import EntryAccuracy, LCAGLoss, PairModel, PerfectLCAG, ValidTrees, class_weights

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("out", type=Path, help="a new directory for the model and the report")
parser.add_argument("data", type=Path)
parser.add_argument("--width", type=int, default=2048)
parser.add_argument("--epochs", type=int, default=177)
args = parser.parse_args()

training = lcag_tf.load(args.data, "train")
validation = lcag_tf.load(args.data, "val")
test = lcag_tf.load(args.data, "test")
args.out.mkdir(parents=True)
entries = training.pairs["lcag"]
classes = int(entries.max()) + 1

keras.utils.set_random_seed(0)
model = PairModel(NRIEncoder(classes, args.width, blocks=2, dropout=0.3))
model.adapt(training)
model.compile(
    keras.optimizers.Adam(1e-3),
    LCAGLoss(weights=class_weights(entries[entries > 0], classes)),
    weighted_metrics=[PerfectLCAG(), EntryAccuracy(), ValidTrees()],
)
training_weight = "weight" if "weight" in training else None
validation_weight = "weight" if "weight" in validation else None
model.fit(
    Batches(training, model, "lcag", batch_size=128, weight=training_weight),
    validation_data=Batches(validation, model, "lcag", batch_size=128, shuffle=False, weight=validation_weight),
    epochs=args.epochs,
    callbacks=[
        keras.callbacks.EarlyStopping("val_perfect_lcag", mode="max", patience=args.epochs, restore_best_weights=True)
    ],
)
model.calibrate(validation)
model.save(args.out / "model.keras")
for label, value in lcag_tf.evaluate(model, test, args.out / "report").summary():
    print(label, value)
