"""The base class of the decay-tree models."""

from typing import Any

import keras
import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.inference.batching import run_model
from abcnet_tf.core.inference.predictor import get_predictor
from abcnet_tf.core.inference.weight_check import StrictWeightsMixin
from abcnet_tf.core.training.single_trace import SingleTraceMixin
from abcnet_tf.core.types import Tensor
from lcag_tf.data.checks import check_total_weight
from lcag_tf.evaluation.comparison import Candidates, Comparison, compare_trees
from lcag_tf.layers import Calibration, TreeOutputs
from lcag_tf.lcag import MAX_LEAVES


def create_leaf_inputs(*, momenta: bool = True, features: int = 0, ids: bool = False) -> dict[str, Tensor]:
    """Return a model's inputs: `p4` if `momenta`, `features` if there are any, `pdg_id` if `ids`, and `mask`."""
    widths = {"p4": 4 if momenta else 0, "features": features}
    inputs = {name: keras.Input((None, width), name=name) for name, width in widths.items() if width}
    if not inputs:
        raise ValueError(f"a model needs `momenta` or `features`. Received: momenta={momenta}, features={features}")
    if ids:
        inputs["pdg_id"] = keras.Input((None,), dtype="int32", name="pdg_id")
    return {**inputs, "mask": keras.Input((None,), dtype="bool", name="mask")}


class TreeModel(StrictWeightsMixin, SingleTraceMixin, keras.Model):
    """A network from leaves to a tree.

    Its inputs are `p4` [batch, leaves, 4] and `mask` [batch, leaves]; `pdg_id` [batch, leaves] if it was built for
    ids; and `features` [batch, leaves, n] if it was built for n additional features. Its target is `lcag` [batch,
    leaves, leaves].
    """

    #: The max number of leaves in an event.
    max_leaves = MAX_LEAVES

    tree_outputs: TreeOutputs

    def predictor(self) -> keras.Model:
        """Create the model for inference.

        Returns:
            A model with the same weights and inputs, and with the outputs of `TreeOutputs`.
        """
        raise NotImplementedError

    def count_boosted_events(self, events: Events) -> int:
        """Count the events whose total momentum exceeds the limit of the model's `RestFrame`, if it has one.

        Args:
            events: Events in memory.

        Returns:
            The number of such events.
        """
        return 0

    def compare(self, events: Events) -> Comparison:
        """Compare the predicted trees with the true ones, in bounded memory.

        Args:
            events: Labelled events.

        Returns:
            The results for each event and each node.
        """
        predictor = get_predictor(self)
        chunks = ((chunk.padded(), run_model(predictor, chunk)) for chunk in events.chunks())
        return Comparison.from_parts(compare_trees(columns["lcag"], outputs, columns) for columns, outputs in chunks)

    def calibrate(self, events: Events) -> None:
        """Fit the calibration of the trees' and the nodes' probabilities.

        Args:
            events: Labelled events that the model was not trained on. Their column `weight`, if any, is applied.
        """
        check_total_weight(events)
        self.tree_outputs.tree_calibration.reset_state()
        self.tree_outputs.node_calibration.reset_state()
        events = events[events.counts > 2]
        if len(events):
            comparison = self.compare(events)
            _fit_calibration(self.tree_outputs.tree_calibration, comparison.trees)
            _fit_calibration(self.tree_outputs.node_calibration, comparison.nodes)

    def get_config(self) -> dict[str, Any]:
        return keras.layers.Layer.get_config(self)  # The constructor rebuilds the functional graph.

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> TreeModel:
        return cls(**keras.saving.deserialize_keras_object(config, custom_objects))

    def _apply_layer_options(self, trainable: bool, dtype: Any) -> None:
        """Keras ignores a functional model's `dtype`, and with `trainable=True` would unfreeze every sublayer."""
        if not trainable:
            self.trainable = False
        if dtype is not None:
            self.dtype_policy = dtype


def _fit_calibration(calibration: Calibration, candidates: Candidates) -> None:
    with np.errstate(divide="ignore"):
        logits = np.log(candidates.probability / (1 - candidates.probability))
    calibration.adapt(logits, candidates.right, candidates.weight)
