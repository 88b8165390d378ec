import keras_tuner
import pytest

import abcnet_tf
import lcag_tf
from abcnet_tf.core.settings import apply_overrides, get_setting

TASKS = {"jets": abcnet_tf.PRESETS, "particles": abcnet_tf.PARTICLE_PRESETS, "trees": lcag_tf.PRESETS}
each_preset = pytest.mark.parametrize(
    "preset",
    [pytest.param(preset, id=f"{task}-{name}") for task, presets in TASKS.items() for name, preset in presets.items()],
)


@each_preset
def test_space_has_valid_values_for_at_least_five_settings(preset):
    assert len(preset.space()) >= 5
    for setting, values in preset.space().items():
        assert [get_setting(apply_overrides(preset, {setting: value}), setting) for value in values] == list(values)


@each_preset
def test_default_hyperparameters_give_the_preset(preset):
    assert lcag_tf.HyperModel(preset, None).preset_for(keras_tuner.HyperParameters()) == preset
