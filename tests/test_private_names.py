"""The private names of other libraries that we call or override. setup.cfg gives these libraries upper bounds."""

import inspect
from importlib.metadata import requires
from pkgutil import resolve_name

import keras
import keras_tuner
import pytest
from packaging.requirements import Requirement

#: Each private function, with the parameters that we rely on.
PRIVATE_FUNCTIONS = {
    "keras:Optimizer._backend_update_step": ["grads", "trainable_variables", "learning_rate"],
    "keras:Optimizer._get_variable_index": ["variable"],
    "keras:layers.BatchNormalization._moments": ["inputs", "mask"],
    "keras_tuner:Oracle._get_oracle_fname": [],
    "keras_tuner:Oracle._get_trial_dir": ["trial_id"],
    "keras_tuner:Oracle._save_trial": ["trial"],
    "keras_tuner:Oracle._duplicate": ["values"],
    "keras_tuner:oracles.BayesianOptimizationOracle._random_populate_space": [],
    "keras_tuner.engine.base_tuner:BaseTuner._try_run_and_update_trial": ["trial"],
    "keras_tuner.engine.trial:Trial.get_state": [],
    "tf2onnx.onnx_opset.controlflow:Select.version_9": ["ctx", "node"],
}


@pytest.mark.parametrize(("name", "parameters"), PRIVATE_FUNCTIONS.items())
def test_private_function_has_the_expected_parameters(name, parameters):
    assert set(parameters) <= set(inspect.signature(resolve_name(name)).parameters)


@pytest.mark.parametrize("name", ["_compile_loss", "_compile_metrics"])
def test_compiled_model_has_an_unbuilt_component(name):
    model = keras.Sequential()
    model.compile(loss="mse", metrics=["mae"])
    assert getattr(model, name).built is False


@pytest.mark.parametrize("name", ["_momentums", "_velocities"])
def test_adam_has_a_moment_for_each_variable(name):
    optimizer = keras.optimizers.Adam()
    optimizer.build([keras.Variable([1.0, 2.0])])
    assert [moment.shape for moment in getattr(optimizer, name)] == [(2,)]


@pytest.mark.parametrize(("metric", "expected"), [("MeanAbsoluteError", "down"), ("Accuracy", "up")])
def test_metric_has_a_direction(metric, expected):
    assert keras.metrics.get(metric)._direction == expected


def test_oracle_has_a_retry_queue():
    assert keras_tuner.Oracle("loss")._retry_queue == []


@pytest.mark.parametrize("library", ["keras", "keras-tuner", "phasespace", "tf2onnx"])
def test_library_has_an_upper_bound(library):
    requirement = next(item for item in map(Requirement, requires("abcnet-tf")) if item.name == library)
    assert "<" in {specifier.operator for specifier in requirement.specifier}
