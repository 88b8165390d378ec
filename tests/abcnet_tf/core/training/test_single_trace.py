import keras
import numpy as np
import pytest

from abcnet_tf.core.training.batches import Batches
from abcnet_tf.core.training.single_trace import SingleTraceMixin
from tests.helpers.constant_model import build_constant_model, get_bias, make_indexed_events


class TraceCountingModel(SingleTraceMixin, keras.Model):
    def __init__(self, **compile_options):
        base = build_constant_model()
        super().__init__(base.input, base.output)
        self.compile(keras.optimizers.SGD(0.1), "mse", metrics=["mae"], **compile_options)
        self.trace_count = 0

    def train_step(self, data):
        self.trace_count += 1
        return super().train_step(data)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_fit_traces_once_for_batches_of_varying_shape(jit_compile):
    model = TraceCountingModel(jit_compile=jit_compile)
    batches = Batches(make_indexed_events([1, 2, 3, 4, 9]), model, "y", batch_size=2, static_shapes=False)
    history = model.fit(batches, validation_data=batches, epochs=2, verbose=0).history
    assert model.trace_count == 1
    assert history["val_mae"] == pytest.approx([0.8**3, 0.8**6], rel=1e-5)


@pytest.mark.parametrize("compile_options", [{}, {"steps_per_execution": 2}, {"run_eagerly": True}])
def test_arrays_and_single_batches_are_still_accepted(compile_options):
    model = TraceCountingModel(**compile_options)
    model.fit({"x": np.ones((3, 2, 1))}, np.ones((3, 1)), batch_size=2, verbose=0)
    model.fit({"x": np.ones((2, 5, 1))}, np.ones((2, 1)), sample_weight=np.ones(2), verbose=0)
    model.train_on_batch({"x": np.ones((1, 4, 1))}, np.ones((1, 1)))
    assert get_bias(model) == pytest.approx(1 - 0.8**4, rel=1e-5)
