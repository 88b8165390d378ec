"""The oracles and the tuner, with scores that need no training."""

import keras_tuner
import pytest

from abcnet_tf.core.tuning.hypermodel import HyperModel
from abcnet_tf.core.tuning.tuner import Tuner, make_oracle
from tests.helpers.toy import ToyPreset


def run_tuner(directory, method, score_values, *, space=None, max_trials=None):
    """Search with `score_values`, a function of a trial's values, and return the oracle's trials."""
    hp = keras_tuner.HyperParameters()
    HyperModel(ToyPreset(), None, space).get_overrides(hp)
    objective = keras_tuner.Objective("val_loss", "min")
    oracle = make_oracle(method, objective, hp, max_trials=max_trials, max_epochs=3, seed=0)
    Tuner(oracle, directory / "trials", lambda trial, _: score_values(trial.hyperparameters.values)).search()
    return list(oracle.trials.values())


@pytest.mark.parametrize(("method", "max_trials", "min_trial_count"), [("bayesian", 5, 5), ("hyperband", None, 6)])
def test_interrupted_search_repeats_only_its_running_trial(tmp_path, method, max_trials, min_trial_count):
    calls = []

    def score_values(values):
        calls.append(dict(values))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return values["schedule.learning_rate"]

    with pytest.raises(KeyboardInterrupt):
        run_tuner(tmp_path, method, score_values, max_trials=max_trials)
    trials = run_tuner(tmp_path, method, score_values, max_trials=max_trials)
    assert calls[3] == calls[2]
    assert len(calls) - 1 == len(trials) >= min_trial_count


def test_bayesian_search_repeats_no_trial(tmp_path):
    trials = run_tuner(tmp_path, "bayesian", lambda values: values["width"], space={"width": [1, 2, 3, 5, 6]})
    assert sorted(trial.hyperparameters["width"] for trial in trials) == [1, 2, 3, 4, 5, 6]
