"""The validation that jets and events with per-particle labels share."""

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.data.validation import require_finite_inputs, validate_momenta
from abcnet_tf.core.errors import InputError
from abcnet_tf.data.event_weights import validate_weights
from abcnet_tf.data.features import validate_features
from abcnet_tf.data.labels import validate_labels
from abcnet_tf.data.particle_ids import validate_particle_ids


def validate_cloud(events: Events) -> Events:
    """Convert momenta, features, ids, weights and labels to the types that models take, or raise an `InputError`.

    The events must have `p4`, `features` or both.
    """
    events = validate_features(events)
    if "p4" in events.particles or "features" not in events.particles:
        events = validate_momenta(events)
    elif (feature_count := events.particles["features"].shape[1]) < 2:
        raise InputError(f"has {feature_count} feature per particle, but needs at least two, with η and φ first")
    else:
        require_finite_inputs(events)
    return validate_labels(validate_weights(validate_particle_ids(events)))
