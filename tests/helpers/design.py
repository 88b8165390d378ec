"""Checks of the invariants that docs/architecture.md states for every model, and inputs for them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from abcnet_tf.core.inference.export import export_saved_model
from abcnet_tf.core.kinematics import make_massless_p4

TOLERANCE = {"rtol": 2e-3, "atol": 2e-4}
PARTICLE_COUNTS = (7, 3, 12, 5)


def make_random_particles(counts, width, seed=0):
    """Return zero-padded `p4`, `pdg_id` and `mask` of events with `counts` particles."""
    rng = np.random.default_rng(seed)
    shape = (len(counts), width)
    mask = np.arange(width) < np.array(counts)[:, None]
    p4 = make_massless_p4(rng.uniform(1, 30, shape), rng.normal(0.5, 0.3, shape), rng.normal(1, 0.3, shape))
    p4[..., 3] = np.hypot(p4[..., 3], rng.choice([1.0, 2.0, 3.0], shape))
    pdg_id = rng.choice([22, 211, -211, 130, 11, 2212], shape)
    return {"p4": (p4 * mask[..., None]).astype("float32"), "pdg_id": (pdg_id * mask).astype("int32"), "mask": mask}


def make_degenerate_particles():
    """Return five events: one particle; two; coincident ones; φ across ±π; zero pT (along z, at rest, all zero)."""
    batch = make_random_particles([1, 2, 5, 4, 5], 5, seed=1)
    batch["p4"][2] = batch["p4"][2, 0]
    batch["p4"][3, :4] = make_massless_p4(np.full(4, 9.0), np.zeros(4), np.array([np.pi, -np.pi, 3.1, -3.1]))
    batch["p4"][4, :3] = [[0, 0, 7, 7], [0, 0, 0, 1], [0, 0, 0, 0]]
    return batch


def add_pileup_inputs(batch):
    """Return `batch` with a pileup model's additional inputs, which depend on `pdg_id` and not on the slot."""
    ids = batch["pdg_id"]
    real = batch["mask"]
    return batch | {
        "charged": ids % 2 == 1,
        "puppi_weight": np.where(real, np.where(ids % 2, ids > 0, ids % 7 / 7), batch["p4"][..., 0]).astype("float32"),
        "sk_weight": np.where(real, ids > 100, batch["p4"][..., 1]).astype("float32"),
        "npu": 30 * real.sum(axis=1).astype("float32") - 30,
    }


def perturb_weights(model):
    """Add noise to the weights and return `model`. A zero-initialized block would otherwise hide errors inside it."""
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign_add(rng.normal(0, 0.1, weight.shape).astype("float32"))
    return model


@dataclass(frozen=True)
class DesignCase:
    """The argument of each function in `DESIGN_CHECKS`. The checks may share one case, in any order.

    Attributes:
        model: A compiled model without dropout or other sampling. It takes some of `p4`, `pdg_id`, `mask` and the
            columns of `add_pileup_inputs`, and has a `predictor()`.
        make_labels: Returns a batch's target, given its mask.
        directory: A directory for saved files.
        particle_axes: The number of output axes, after the first, that index particles. For named outputs, a dict
            with an entry for each output to compare.
    """

    model: keras.Model
    make_labels: Callable
    directory: Path
    particle_axes: int | dict[str, int] = 0

    @property
    def axis_counts(self):
        return self.particle_axes if isinstance(self.particle_axes, dict) else {None: self.particle_axes}

    def select_inputs(self, batch):
        return {name: add_pileup_inputs(batch)[name] for name in self.model.input}

    def select_outputs(self, outputs):
        return {name: np.asarray(outputs if name is None else outputs[name]) for name in self.axis_counts}

    def compute_outputs(self, batch, training=False):
        return self.select_outputs(self.model(self.select_inputs(batch), training=training))


def check_fit_gives_finite_weight_updates(case):
    """Stock `fit` works on ordinary and on degenerate events. A non-finite gradient would reach the weights."""
    model = case.model
    for batch in (_make_reference_batch(), make_degenerate_particles()):
        initial_weights = [weight.numpy() for weight in model.trainable_weights]
        history = model.fit(case.select_inputs(batch), case.make_labels(batch["mask"]), verbose=0)
        assert np.isfinite(history.history["loss"]).all()
        assert all(np.isfinite(weight.numpy()).all() for weight in model.weights)
        assert any(
            (old != new.numpy()).any() for old, new in zip(initial_weights, model.trainable_weights, strict=True)
        )


def check_output_is_finite_on_degenerate_events(case):
    for training in (False, True):
        outputs = case.compute_outputs(make_degenerate_particles(), training)
        assert all(np.isfinite(output).all() for output in outputs.values())


def check_output_is_permutation_invariant(case):
    rng = np.random.default_rng(2)
    slots = [rng.permutation(count) for count in PARTICLE_COUNTS]
    _assert_same_outputs(case, _move_particles(slots, _make_reference_batch()), slots)


def check_output_is_independent_of_padding(case):
    """More padding, between the particles and with NaN, infinite and large values, changes nothing."""
    rng = np.random.default_rng(2)
    slots = [np.sort(rng.permutation(16)[:count]) for count in PARTICLE_COUNTS]
    _assert_same_outputs(case, _move_particles(slots, _make_invalid_padding()), slots)


def check_predict_matches_call(case):
    batch = _make_reference_batch()
    actual = case.select_outputs(case.model.predict(case.select_inputs(batch), batch_size=3, verbose=0))
    _assert_all_close(actual, case.compute_outputs(batch))


def check_reloaded_model_matches_call(case):
    batch = _make_reference_batch()
    case.model.save(case.directory / "model.keras")
    reloaded = keras.saving.load_model(case.directory / "model.keras")
    _assert_all_close(case.select_outputs(reloaded(case.select_inputs(batch))), case.compute_outputs(batch))


def check_export_accepts_any_batch_shape(case):
    predictor = case.model.predictor()
    export_saved_model(predictor, case.directory / "exported")
    exported = tf.saved_model.load(str(case.directory / "exported"))
    rng = np.random.default_rng(2)
    slots = [rng.permutation(16)[:count] for count in PARTICLE_COUNTS]
    for batch in (_move_particles(slots, _make_invalid_padding()), make_random_particles([2], 2)):
        inputs = case.select_inputs(batch)
        _assert_all_close(exported.signatures["serving_default"](**inputs), predictor(inputs))


#: Use as `@pytest.mark.parametrize("check", DESIGN_CHECKS)`, with a module-scoped `DesignCase` fixture.
DESIGN_CHECKS = (
    check_fit_gives_finite_weight_updates,
    check_output_is_finite_on_degenerate_events,
    check_output_is_permutation_invariant,
    check_output_is_independent_of_padding,
    check_predict_matches_call,
    check_reloaded_model_matches_call,
    check_export_accepts_any_batch_shape,
)


def _make_reference_batch():
    return make_random_particles(PARTICLE_COUNTS, max(PARTICLE_COUNTS))


def _make_invalid_padding():
    rng = np.random.default_rng(3)
    shape = (len(PARTICLE_COUNTS), 16)
    return {
        "p4": rng.choice([np.nan, np.inf, 1e6, -3.0], (*shape, 4)).astype("float32"),
        "pdg_id": rng.integers(-(10**6), 10**6, shape, dtype="int32"),
        "mask": np.zeros(shape, bool),
    }


def _move_particles(slots, destination):
    """Copy the reference batch's particles into `slots[event]` of the batch `destination`, and return that."""
    for name, column in _make_reference_batch().items():
        for event, count in enumerate(PARTICLE_COUNTS):
            destination[name][event, slots[event]] = column[event, :count]
    return destination


def _assert_same_outputs(case, batch, slots):
    """Assert that `batch` has the reference batch's outputs at `slots[event]`, in training and in inference."""
    for training in (True, False):
        expected = case.compute_outputs(_make_reference_batch(), training)
        actual = case.compute_outputs(batch, training)
        for name, axis_count in case.axis_counts.items():
            for event, count in enumerate(PARTICLE_COUNTS):
                np.testing.assert_allclose(
                    actual[name][event][np.ix_(*[slots[event]] * axis_count)],
                    expected[name][event][np.ix_(*[range(count)] * axis_count)],
                    **TOLERANCE,
                )


def _assert_all_close(actual, expected):
    assert actual.keys() == expected.keys()
    for name, output in actual.items():
        np.testing.assert_allclose(output, expected[name], **TOLERANCE)
