"""Choosing and adapting the input layer for a training sample."""

from keras import ops

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.data.features import FEATURE_SETTINGS, count_features
from abcnet_tf.data.particle_ids import has_ids
from abcnet_tf.layers import GivenFeatures, JetFeatures, Standardize
from abcnet_tf.layers.inputs.cloud import CloudInput
from abcnet_tf.layers.inputs.particle_ids import IdEncoding

#: The max number of events from which the scaling of a user's per-event features is computed.
_MAX_GLOBALS_EVENTS = 100_000


def get_feature_names(events: Events) -> dict[str, list[str]]:
    """Return the arguments `particle_features` and `jet_features` of an input layer for `events`.

    Features without names are named by their column and index, such as `features_0`.
    """
    names = {}
    for column, setting in FEATURE_SETTINGS.items():
        default_names = [f"{column}_{index}" for index in range(count_features(events, column))]
        names[setting] = list(events.settings.get(setting) or default_names) if default_names else []
    return names


def create_input_layer(events: Events, ids: IdEncoding | None, max_particles: int | None = None) -> CloudInput:
    """Create the input layer that takes all inputs of `events`.

    Args:
        events: The training events.
        ids: The encoding of PDG ids, which is used if the events have any.
        max_particles: As for `JetFeatures`.

    Returns:
        `JetFeatures` if the events have four-momenta, otherwise `GivenFeatures`.
    """
    if "p4" in events:
        ids = ids if ids and has_ids(events) else None
        names = get_feature_names(events)
        return JetFeatures(
            ids=ids,
            max_particles=max_particles,
            particle_features=names["particle_features"],
            jet_features=names["jet_features"],
        )
    if "features" not in events:
        raise InputError("some files have only four-momenta, and others only features")
    if (feature_count := count_features(events, "features")) < 2:
        raise InputError(f"at least 2 features per particle, η and φ, are required; found {feature_count}")
    return GivenFeatures(feature_count, globals=count_features(events, "globals"))


def adapt_input_layer(layer: CloudInput, sample: Events, events: Events) -> None:
    """Compute the scaling of an input layer.

    Args:
        layer: The input layer.
        sample: A subsample of `events` that is small enough to pad.
        events: The training events. A user's per-event features are scaled on these, because `sample` may have few.
    """
    layer.adapt(sample.padded(layer.inputs()))
    if global_count := layer.scale_globals.robust_features:
        scaler = Standardize()
        scaler.adapt(events.per_event["globals"][:: -(-len(events) // _MAX_GLOBALS_EVENTS)])
        for weight, trailing_values in zip(layer.scale_globals.weights, scaler.weights, strict=True):
            weight.assign(ops.concatenate([weight[:-global_count], trailing_values.value]))
