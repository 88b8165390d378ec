"""The fused optimizers against Keras's own. test_jax.py runs some of these tests under JAX."""

import keras
import numpy as np
import pytest

from abcnet_tf.core.training.optimizers import FusedAdam, FusedAdamW, FusedMuon

SHAPES = [(), (5,), (3, 4, 2), (1, 7), (7, 1), (6, 6), (3, 40), (40, 3), (20, 70), (100, 30)]


def run_optimizer(optimizer):
    """Return the variables and the optimizer's state after three steps with fixed random gradients."""
    rng = np.random.default_rng(0)
    variables = [keras.Variable(rng.normal(size=shape), dtype="float32") for shape in SHAPES]
    for _ in range(3):
        gradients = [keras.ops.convert_to_tensor(rng.normal(size=shape), "float32") for shape in SHAPES]
        optimizer.apply(gradients, variables)
    return [variable.numpy() for variable in (*variables, *optimizer.variables)]


@pytest.mark.parametrize(
    ("fused_type", "stock_type", "options"),
    [
        (FusedAdam, keras.optimizers.Adam, {"global_clipnorm": 1.0}),
        (FusedAdamW, keras.optimizers.AdamW, {"weight_decay": 0.5}),
        (FusedMuon, keras.optimizers.Muon, {"weight_decay": 0.5, "adam_lr_ratio": 0.3}),
        (FusedMuon, keras.optimizers.Muon, {"nesterov": False, "rms_rate": None}),
    ],
)
def test_fused_optimizer_equals_the_stock_optimizer(fused_type, stock_type, options):
    actual_values = run_optimizer(fused_type(0.01, **options))
    for actual, expected in zip(actual_values, run_optimizer(stock_type(0.01, **options)), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=5e-7)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_sparse_gradient_gives_the_stock_update(jit_compile):
    def fit_table(optimizer):
        table = keras.layers.Embedding(5, 3, embeddings_initializer="ones", name="table")
        model = keras.Sequential([keras.Input((), dtype="int32"), table])
        model.compile(optimizer, "mse", jit_compile=jit_compile)
        model.fit(np.array([1, 1, 4, 2]), np.arange(12.0).reshape(4, 3), batch_size=2, shuffle=False, verbose=0)
        return model.get_weights()[0]

    np.testing.assert_allclose(fit_table(FusedAdam(0.1)), fit_table(keras.optimizers.Adam(0.1)), rtol=1e-5)
