import keras_tuner
import pytest

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.tuning.hypermodel import HyperModel
from tests.helpers import toy
from tests.helpers.toy import ToyPreset, make_toy_events, make_toy_preset

EVENTS = make_toy_events(200)


def test_stock_tuner_finds_the_best_variant_and_its_model(tmp_path):
    hypermodel = HyperModel(ToyPreset(), EVENTS, {"schedule.learning_rate": [1e-9]})
    tuner = keras_tuner.GridSearch(hypermodel, hypermodel.objective, directory=tmp_path)
    tuner.search(EVENTS[:160], validation_data=EVENTS[160:], epochs=2, verbose=0)
    assert hypermodel.preset_for(tuner.get_best_hyperparameters()[0]) == ToyPreset()
    (best,) = tuner.oracle.get_best_trials()
    assert toy.evaluate_toy_model(tuner.get_best_models()[0], EVENTS[160:]).metrics["mse"] == pytest.approx(
        best.score, rel=1e-4
    )


@pytest.mark.parametrize(("metric", "expected"), [("mae", "min"), ("cosine_similarity", "max")])
def test_objective_has_the_direction_of_the_metric(metric, expected):
    objective = HyperModel(make_toy_preset(metric=metric, monitor=f"val_{metric}"), EVENTS).objective
    assert (objective.name, objective.direction) == (f"val_{metric}", expected)


def test_space_that_varies_the_monitor_is_rejected():
    with pytest.raises(InputError, match=r"cannot vary 'schedule\.monitor'"):
        HyperModel(ToyPreset(), EVENTS, {"schedule.monitor": ["val_mae"]})


def test_objective_follows_the_mode_of_the_schedule_as_training_does():
    assert HyperModel(make_toy_preset(mode="max"), EVENTS).objective.direction == "max"
