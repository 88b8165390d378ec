"""Models that classify each pair of leaves, like those of the LCAG paper."""

from typing import Any

import keras
import numpy as np
from keras import ops

from abcnet_tf.core.data.events import Events
from abcnet_tf.layers import Standardize
from abcnet_tf.layers.inputs.particle_ids import encode_ids
from lcag_tf.layers import PairDecoder, PairEncoder, TreeOutputs
from lcag_tf.layers.base import register_serializable
from lcag_tf.models.tree_model import TreeModel, create_leaf_inputs

_MAX_ADAPT_EVENTS = 20_000


@register_serializable
class PairModel(TreeModel):
    """Standardized leaves → an encoder → logits [batch, leaves, leaves, classes]. Train it with `LCAGLoss`.

    Args:
        encoder: An encoder such as `NRIEncoder`, `TransformerEncoder` or `GAPEncoder`.
        momenta: Whether the model takes `p4`.
        features: The number of additional features of each leaf, in the input `features`. Their scaling is robust.
        ids: Whether the model takes `pdg_id`, which it encodes as a one-hot species and quantum numbers.
        strays: Whether class 0 marks leaves that belong to no tree, which the decoder then excludes.
        trainable: False freezes all weights.
        dtype: The model's dtype policy.
        **kwargs: Passed to `keras.Model`.

    Example:
        >>> model = PairModel(NRIEncoder(classes=8, width=64))
        >>> model.adapt(events)
        >>> model.compile("adam", LCAGLoss(), metrics=[PerfectLCAG()])
        >>> model.fit(Batches(events, model, "lcag"))  # doctest: +SKIP
    """

    def __init__(
        self,
        encoder: PairEncoder,
        *,
        momenta: bool = True,
        features: int = 0,
        ids: bool = False,
        strays: bool = False,
        trainable: bool = True,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        inputs = create_leaf_inputs(momenta=momenta, features=features, ids=ids)
        column_names = tuple(name for name in inputs if name not in ("mask", "pdg_id"))
        standardize = Standardize(robust_features=features)
        leaves = standardize(ops.concatenate([inputs[name] for name in column_names], axis=-1))
        if ids:
            leaves = ops.concatenate([leaves, encode_ids(inputs["pdg_id"], "full")], axis=-1)
        super().__init__(inputs=inputs, outputs=encoder(leaves, inputs["mask"]), **kwargs)
        self.encoder = encoder
        self.standardise = standardize
        self.tree_outputs = TreeOutputs(strays=strays)
        self.momenta = momenta
        self.features = features
        self.column_names = column_names
        self.ids = ids
        self.strays = strays
        self._apply_layer_options(trainable, dtype)

    def adapt(self, events: Events) -> None:
        """Compute the scaling of the inputs. Call this before `fit`.

        Args:
            events: The training events.
        """
        sample = events.subsample(_MAX_ADAPT_EVENTS)
        self.standardise.adapt(np.concatenate([sample.particles[name] for name in self.column_names], axis=-1))

    def predictor(self) -> keras.Model:
        """Create the model for inference.

        Returns:
            A model with the outputs of `TreeOutputs`, and `raw_lcag`: each entry's argmax, which need not be a tree.
        """
        mask = self.input["mask"]
        decoded = PairDecoder(strays=self.strays)(self.output, mask)
        outputs = self.tree_outputs(decoded.pop("family"), decoded.pop("tree_logits"), decoded.pop("node_logits"), mask)
        return keras.Model(self.input, {**outputs, **decoded})

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "encoder": keras.saving.serialize_keras_object(self.encoder),
            **{name: getattr(self, name) for name in ("momenta", "features", "ids", "strays")},
        }
