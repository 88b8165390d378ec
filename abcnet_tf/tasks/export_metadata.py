"""What an export records about a tagger or a segmenter."""

from typing import Any

from abcnet_tf.data.units import BEAM_ENERGY
from abcnet_tf.models.classifier import Classifier


def get_classifier_metadata(model: Classifier) -> dict[str, Any]:
    """Return the classes, the momentum unit, the training ranges and the feature names of `model`."""
    min_pt, _ = model.trained_range.get("pt", (0, 0))
    units = {"p4": "MeV" if min_pt > BEAM_ENERGY else "GeV"} if "p4" in model.input else {}
    feature_names = {
        setting: list(names)
        for setting in ("particle_features", "jet_features")
        if (names := getattr(model.features, setting, ()))
    }
    return {"classes": model.classes, "units": units, "trained_range": model.trained_range, **feature_names}
