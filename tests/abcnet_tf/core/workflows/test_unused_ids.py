"""Invalid particle ids are an error only for a model that takes ids."""

from dataclasses import replace

import numpy as np
import pytest

import abcnet_tf
import lcag_tf


def load_sample(package, name):
    return package.load(package.sample_path(name))[:20]


def remove_signs(events):
    return replace(events, particles={"p4": events.particles["p4"], "pdg_id": abs(events.particles["pdg_id"])})


@pytest.mark.parametrize(
    ("package", "model_name", "sample_name", "output"),
    [(abcnet_tf, "quark-gluon-kinematic", "quark-gluon", "score"), (lcag_tf, "phasespace", "phasespace", "lcag")],
)
def test_model_without_ids_ignores_category_codes(package, model_name, sample_name, output):
    model = package.load_model(model_name)
    events = load_sample(package, sample_name)
    coded = replace(events, particles={**events.particles, "pdg_id": np.arange(events.counts.sum()) % 5})
    np.testing.assert_array_equal(package.predict(model, coded)[output], package.predict(model, events)[output])
    assert package.evaluate(model, coded).metrics.keys() == package.evaluate(model, events).metrics.keys()


def test_model_with_ids_rejects_unsigned_ids():
    with pytest.raises(abcnet_tf.InputError, match="unsigned numbers"):
        abcnet_tf.predict("quark-gluon", remove_signs(load_sample(abcnet_tf, "quark-gluon")))


def test_model_without_ids_rejects_mev_that_the_ids_reveal():
    decays = load_sample(lcag_tf, "b-decays")
    in_mev = replace(decays, particles={**decays.particles, "p4": 1000 * decays.particles["p4"]})
    with pytest.raises(abcnet_tf.InputError, match="must be in GeV"):
        lcag_tf.predict("phasespace", in_mev)
