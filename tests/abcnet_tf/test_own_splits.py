"""A user's own `Splits` get the selection, the weighting and the checks that files get."""

from dataclasses import replace

import keras
import numpy as np
import pytest

import abcnet_tf
from abcnet_tf import InputError, Splits, Weighting
from abcnet_tf.core.workflows.training import prepare_splits
from abcnet_tf.data.labels import UNMATCHED
from abcnet_tf.tasks.tagging import TAGGING

PRESET = replace(abcnet_tf.PRESETS["residual"], k=4, blocks=1, width=8, gap_width=4)


def test_weighting_applies_to_training_and_validation(jets):
    validation = jets[20:40]
    history = keras.callbacks.History()
    model = abcnet_tf.train(
        Splits(jets[:20], validation),
        preset=PRESET,
        epochs=1,
        weighting=Weighting(classes=(1, 9)),
        callbacks=[history],
        verbose=False,
    )
    labels = validation.per_event["label"]
    losses = -np.log(model(validation.padded(model.input)).numpy()[np.arange(20), labels])
    expected = np.average(losses, weights=np.where(labels == 1, 9, 1))
    assert expected != pytest.approx(losses.mean(), rel=1e-3)
    assert history.history["val_loss"] == pytest.approx([expected], rel=1e-4)


def test_unmatched_jets_are_left_out(jets):
    events = jets[:20].with_columns(label=np.resize([0, 1, 0, UNMATCHED], 20))
    splits = prepare_splits(TAGGING, Splits(events, events[:8]))
    assert splits.training.per_event["label"].tolist() == [0, 1, 0] * 5
    assert splits.validation.per_event["label"].tolist() == [0, 1, 0] * 2


def test_validation_features_in_another_order_are_rejected(jets):
    events = jets[:20].with_columns(globals=np.arange(40, dtype=np.float32).reshape(20, 2))
    training, validation = (replace(events, settings={"jet_features": [*names]}) for names in ("ab", "ba"))
    with pytest.raises(InputError, match=r"the validation events.*--jet-features a,b"):
        abcnet_tf.train(Splits(training, validation), preset=PRESET, epochs=1)


def test_split_without_labels_is_rejected(jets):
    with pytest.raises(InputError, match="the validation events: has no truth"):
        abcnet_tf.train(Splits(jets[:20], replace(jets[:20], per_event={})), preset=PRESET)
