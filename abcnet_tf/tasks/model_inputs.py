"""The check that events have exactly the inputs of a tagger or a segmenter."""

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.data.features import FEATURE_SETTINGS, check_features
from abcnet_tf.data.particle_ids import has_ids
from abcnet_tf.data.units import check_unit
from abcnet_tf.models.classifier import Classifier


def check_model_inputs(model: Classifier, events: Events) -> None:
    """Raise an `InputError` if `events` lack an input of `model`, have features that it lacks, or another unit."""
    if "p4" in model.input and "p4" not in events:
        raise InputError("has precomputed features, but no four-momenta, which the model takes")
    for column, setting in FEATURE_SETTINGS.items():
        expected_count = model.input[column].shape[-1] if column in model.input else 0
        check_features(events, column, expected_count, getattr(model.features, setting, ()))
    if "pdg_id" in model.input and events.counts.any() and not has_ids(events):
        raise InputError(
            "has no particle ids, which the model takes; use a model without ids, such as quark-gluon-kinematic"
        )
    if missing := [name for name in model.input if name != "mask" and name not in events]:
        raise InputError(f"has no '{missing[0]}', which the model takes")
    check_unit(events, model.trained_range)
