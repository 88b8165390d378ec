from dataclasses import replace

import numpy as np
import pytest

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.training.batches import Batches
from tests.helpers.constant_model import build_constant_model, make_indexed_events
from tests.helpers.toy import add_noise

#: Particle counts like those of jets.
COUNTS = np.random.default_rng(0).gamma(6, 7, 20_003).astype(int) + 1


@pytest.mark.parametrize("by_size", [False, True])
def test_each_epoch_has_every_event_once_in_a_new_order(by_size):
    batches = Batches(make_indexed_events(np.arange(103) % 7 + 1), ["x"], "number", batch_size=10, by_size=by_size)
    first_order = np.concatenate([numbers for _, numbers in batches]).tolist()
    batches.on_epoch_end()
    second_order = np.concatenate([numbers for _, numbers in batches]).tolist()
    assert sorted(first_order) == sorted(second_order) == list(range(103))
    assert first_order != second_order


def test_prefetching_keeps_the_batches_and_their_order():
    batches = Batches(make_indexed_events(COUNTS[:300]), ["x"], "number", batch_size=10, augment=add_noise)
    np.testing.assert_equal(list(batches.iterate_epoch(2, 3, thread_count=3)), list(batches.iterate_epoch(2))[3:])


@pytest.mark.parametrize("jit_compile", [False, True])
def test_fit_accepts_a_wider_batch_after_two_of_one_width(jit_compile):
    model = build_constant_model(jit_compile=jit_compile)
    model.fit(Batches(make_indexed_events([3, 3, 9]), model, "y", batch_size=1, shuffle=False), verbose=0)
    assert model.optimizer.iterations.numpy() == 3


@pytest.mark.parametrize("by_size", [False, True])
def test_model_with_jit_compile_gets_few_shapes_with_little_padding(by_size):
    model = build_constant_model(jit_compile=True)
    batches = Batches(make_indexed_events(COUNTS), model, "number", batch_size=128, by_size=by_size)
    two_epochs = [*batches.iterate_epoch(0), *batches.iterate_epoch(1)]
    assert len({inputs["x"].shape for inputs, _ in two_epochs}) <= 10
    padded_width = sum(inputs["x"].shape[1] for inputs, _ in two_epochs)
    assert padded_width < 1.25 * sum(COUNTS[numbers].max() for _, numbers in two_epochs)


def test_model_without_jit_compile_gets_the_width_of_the_largest_event():
    model = build_constant_model(jit_compile=False)
    batches = Batches(make_indexed_events(COUNTS[:1000]), model, "number")
    assert all(inputs["x"].shape[1] == COUNTS[numbers].max() for inputs, numbers in batches.iterate_epoch(0))


def test_static_shapes_add_only_padding_to_augmented_batches():
    events = make_indexed_events(COUNTS[:50])
    events = replace(events, pairs={"pair": np.ones((events.counts**2).sum(), int)})
    dynamic, static = (
        Batches(events, ["x", "mask"], "pair", batch_size=8, augment=add_noise, static_shapes=static_shapes)
        for static_shapes in (False, True)
    )
    for (inputs, pairs), actual in zip(dynamic.iterate_epoch(1), static.iterate_epoch(1), strict=True):
        padding = (0, actual[0]["mask"].shape[1] - inputs["mask"].shape[1])
        expected_inputs = {
            "x": np.pad(inputs["x"], [(0, 0), padding, (0, 0)]),
            "mask": np.pad(inputs["mask"], [(0, 0), padding]),
        }
        np.testing.assert_equal(
            actual, (expected_inputs, np.pad(pairs, [(0, 0), padding, padding], constant_values=-1))
        )


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ([1e-9, 2e-9, 3e-9], [0.5, 1.0, 1.5]),
        ([2.0, -2.0, 2.0], [1.0, -1.0, 1.0]),
        ([3.0, -3.0, 3e-6], [1.5, -1.5, 1.5e-6]),
    ],
)
def test_weights_are_scaled_to_a_mean_magnitude_of_one(weights, expected):
    events = make_indexed_events([1, 1, 1]).with_columns(weight=np.array(weights))
    _, _, actual = Batches(events, ["x"], "y", weight="weight", shuffle=False)[0]
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize("weights", [[1.0, -1.0], [1.0, -2.0], [0.0, 0.0]])
def test_weights_without_a_positive_sum_are_rejected(weights):
    events = make_indexed_events([1, 1]).with_columns(weight=np.array(weights))
    with pytest.raises(InputError, match="the sum of 'weight' over the 2 events must be positive"):
        Batches(events, ["x"], "y", weight="weight")
