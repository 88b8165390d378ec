"""Decay-tree reconstruction as a task."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from abcnet_tf.core.data.events import PAIR_PADDING, Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.inference.batching import run_model
from abcnet_tf.core.task import Task
from abcnet_tf.core.types import Columns
from lcag_tf.data.checks import check_leaf_count, check_total_weight
from lcag_tf.data.reading import Reading
from lcag_tf.data.spec import TREE_DATA
from lcag_tf.decay_tree import build_decay_trees
from lcag_tf.lcag import MAX_LEAVES
from lcag_tf.models import DEFAULT_PRESET, DEFAULT_WITH_IDS, PRESETS, LCAGLoss, PairModel, PerfectLCAG, TreeModel
from lcag_tf.models.adapter import AdaptedPairModel
from lcag_tf.models.dataset_statistics import has_strays

if TYPE_CHECKING:
    from abcnet_tf.core.reporting.report import Report

#: The size of the output `decay`: sufficient for 40 leaves and 39 nodes with the longest names.
_MAX_DECAY_BYTES = 1280
_BACKGROUND_WARNING = (
    "{count} of {total} events have background particles (strays), which this model was not trained to reject."
)
_BOOST_WARNING = (
    "{count} of {total} events have a larger boost than the training events. The model evaluates them in their rest "
    "frames, where its probabilities are not calibrated."
)
_UNUSED_IDS_WARNING = "{count} of {total} events have PDG ids or charges, which this model does not use."


class TreeReconstruction(Task[Reading]):
    """Reconstruction of each event's decay tree from the four-momenta of its leaves."""

    data_spec = TREE_DATA
    model_type = TreeModel
    presets = PRESETS
    default_preset = DEFAULT_PRESET
    shipped_directory = Path(__file__).parent / "shipped"
    output_padding = MappingProxyType({"node_probability": 0, "stray_probability": 0})
    export_sizes = (1, 3, 9, MAX_LEAVES)
    tensor_descriptions = MappingProxyType(
        {
            "lcag": "the most probable tree; 0 on the diagonal and for background particles, -1 on padding",
            "raw_lcag": "the entry-wise argmax, which need not be a tree",
            "probability": f"that the whole tree is correct; NaN for more than {MAX_LEAVES} leaves",
            "node_probability": "that each pair's lowest common ancestor has exactly the leaves of a true node",
            "ancestor": "the PDG id of each pair's lowest common ancestor; 0 or -1 where lcag is 0 or -1",
            "stray_probability": "that each leaf is a background particle, which belongs to no tree",
        }
    )

    def check_inputs(self, model: keras.Model, events: Events) -> None:
        check_leaf_count(events, model.max_leaves, limit_name="this model's limit")
        if "features" in events.particles and "features" not in model.input:
            raise InputError(
                "has the column 'features', but the model has no such input. "
                "Remove the column, or use a model that was trained with it"
            )
        for name, tensor in model.input.items():
            row_shape = tensor.shape[2:]
            if name != "mask" and (name not in events.particles or events.particles[name].shape[1:] != row_shape):
                expected = f"{row_shape[0]} numbers" if row_shape else "one number"
                raise InputError(f"the model needs '{name}', with {expected} for each leaf")

    def count_warnings(self, model: keras.Model, events: Events) -> Mapping[str, int]:
        has_unsupported_background = "lcag" in events and not model.tree_outputs.strays
        has_unused_ids = "pdg_id" in events and "pdg_id" not in model.input
        return {
            _BACKGROUND_WARNING: int(has_strays(events).sum()) if has_unsupported_background else 0,
            _BOOST_WARNING: model.count_boosted_events(events),
            _UNUSED_IDS_WARNING: len(events) if has_unused_ids else 0,
        }

    def adapt_model(self, model: keras.Model, loss_config: Any) -> TreeModel:
        return AdaptedPairModel(model, loss_config)

    def get_export_metadata(self, model: keras.Model) -> dict[str, Any]:
        unit = "GeV" if "pdg_id" in model.input else "GeV, unless the training data had another unit"
        return {"units": {"p4": unit} if "p4" in model.input else {}, "max_leaves": model.max_leaves}

    def get_compile_arguments(self, model: keras.Model) -> dict[str, Any]:
        return {"loss": LCAGLoss(), "weighted_metrics": [PerfectLCAG()]} if isinstance(model, PairModel) else {}

    def choose_preset(self, events: Events) -> str:
        return DEFAULT_WITH_IDS if "pdg_id" in events else DEFAULT_PRESET

    def compute_outputs(self, predictor: keras.Model, events: Events) -> Columns:
        outputs = run_model(predictor, events)
        outputs["node_probability"][outputs["lcag"] == PAIR_PADDING] = 0  # The model's own padding value.
        if "stray_probability" in outputs:
            outputs["stray_probability"][outputs["lcag"][:, 0] == PAIR_PADDING] = 0
        if "ancestor" in outputs:
            decays = [str(tree) for tree in build_decay_trees(events, outputs)]
            outputs["decay"] = np.array(decays, dtype=f"S{_MAX_DECAY_BYTES}")
        return outputs

    def build_report(self, model: keras.Model, events: Events, notes: Sequence[str]) -> Report:
        from lcag_tf.evaluation.report import build_tree_report  # Imported late, so that `predict` needs no matplotlib.

        check_total_weight(events)
        return build_tree_report(model.compare(events), list(notes))


TREES = TreeReconstruction()
