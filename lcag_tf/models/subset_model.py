"""The model that scores sets of leaves and complete trees."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops

from abcnet_tf.core.data.disk_cache import cache_on_disk
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.ops.replicas import get_replica_count
from abcnet_tf.core.training.keras_internals import set_metric_direction
from abcnet_tf.core.types import Tensor
from abcnet_tf.layers import Standardize
from lcag_tf.layers import SubsetNetwork, TreeOutputs
from lcag_tf.layers.base import register_serializable
from lcag_tf.models.subset_loss import SearchOutputs, compute_subset_loss
from lcag_tf.models.tree_model import TreeModel, create_leaf_inputs
from lcag_tf.ops.families import convert_lcag_to_family
from lcag_tf.ops.tensors import cast_to_float

_MAX_ADAPT_EVENTS = 4000
#: The max loss per leaf of an event with a negative weight.
_MAX_NEGATIVE_LEAF_LOSS = 5.0
#: True during a step that only needs the loss. The loss encodes the leaves itself, so `call` then computes nothing.
_is_loss_only_step = ContextVar("is_loss_only_step", default=False)


@register_serializable
class SubsetModel(TreeModel):
    """A `SubsetNetwork` as a model. It has its own loss and the metric `perfect_lcag`, so compile it with neither.

    Its outputs are those of `predictor()`, and the network's `candidates`, `trees` and `pool_logits`. To train the
    nodes' names too, use the column `named_lcag` of `with_names` as the target.

    A sample weight multiplies each event's loss. Where it is negative, the loss is clipped at 5 per leaf, so that the
    total has a lower bound.

    Args:
        network: The network. Default: `SubsetNetwork()`.
        trainable: False freezes all weights.
        dtype: The model's dtype policy.
        **kwargs: Passed to `keras.Model`.

    Example:
        >>> model = SubsetModel()
        >>> model.adapt(events)
        >>> model.compile("adam")
        >>> model.fit(Batches(events, model, "lcag", by_size=True))  # doctest: +SKIP
    """

    def __init__(
        self, network: SubsetNetwork | None = None, *, trainable: bool = True, dtype: Any = None, **kwargs: Any
    ) -> None:
        network = SubsetNetwork() if network is None else network
        inputs = create_leaf_inputs(features=network.features, ids=network.ids)
        standardize = Standardize() if network.features else None
        features = standardize(inputs["features"]) if standardize else None
        results = network(inputs["p4"], inputs["mask"], features, inputs.get("pdg_id"))
        tree_outputs = TreeOutputs(strays=network.strays)
        tree = [results.pop(name) for name in ("family", "tree_logits", "node_logits")]
        outputs = tree_outputs(*tree, inputs["mask"], results.pop("names", None))
        super().__init__(inputs=inputs, outputs={**outputs, **results}, **kwargs)
        self.network = network
        self.standardize = standardize
        self.tree_outputs = tree_outputs
        self.perfect_lcag = set_metric_direction(keras.metrics.Mean(name="perfect_lcag"), "max")
        self.seed = keras.random.SeedGenerator()
        self._apply_layer_options(trainable, dtype)

    def adapt(self, events: Events) -> None:
        """Set the `MomentumFit` or the `RestFrame`, and the robust scaling of any features. Call this before `fit`.

        Args:
            events: The training events.
        """
        events = events.subsample(_MAX_ADAPT_EVENTS)
        if self.standardize is not None:
            self.standardize.adapt(events.particles["features"])
        if self.network.rest_frame is not None:
            self.network.rest_frame.adapt(events.sum_per_event(events.particles["p4"]))
        if self.network.momentum_fit is not None:
            sample = events.padded(["p4", "mask", "lcag"])
            nodes = ops.convert_to_numpy(convert_lcag_to_family(ops.convert_to_tensor(sample["lcag"])))
            self.network.momentum_fit.adapt(sample["p4"], sample["mask"], nodes)

    def with_names(self, events: Events) -> Events:
        """Create the target that also trains the nodes' names.

        Args:
            events: Labelled events with the column `ancestor`.

        Returns:
            A copy with the model's inputs and `named_lcag` [pairs, 2], which is `lcag` and the index of `ancestor` in
                the network's `names`, or -1.
        """
        names = np.array(self.network.names)
        order = np.argsort(names)

        def add_named_target(chunk: Events) -> Events:
            ancestors = chunk.pairs["ancestor"]
            indices = order[np.minimum(np.searchsorted(names[order], ancestors), len(names) - 1)]
            target = np.column_stack([chunk.pairs["lcag"], np.where(names[indices] == ancestors, indices, -1)])
            inputs = {name: column for name, column in chunk.particles.items() if name in self.input}
            return replace(chunk, particles=inputs, pairs={"named_lcag": target.astype(np.int16)})

        return cache_on_disk(map(add_named_target, events.chunks()))

    def count_boosted_events(self, events: Events) -> int:
        if (rest_frame := self.network.rest_frame) is None:
            return 0
        return int(rest_frame.exceeds_limit(events.sum_per_event(events.particles["p4"])).sum())

    def predictor(self) -> keras.Model:
        outputs = {name: output for name, output in self.output.items() if name not in SearchOutputs._fields}
        return keras.Model(self.input, outputs)

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None, **kwargs: Any) -> dict[str, Tensor]:
        return {} if _is_loss_only_step.get() else super().call(inputs, training=training, mask=mask, **kwargs)

    def train_step(self, *arguments: Any) -> Any:
        return self._run_step(super().train_step, arguments)

    def test_step(self, *arguments: Any) -> Any:
        return self._run_step(super().test_step, arguments)

    def compute_loss(
        self, x: Any = None, y: Tensor = None, y_pred: Any = None, sample_weight: Tensor = None, training: bool = True
    ) -> Tensor:
        if self.loss is not None:
            raise ValueError(f"a `SubsetModel` has its own loss, so compile it without one. Received: loss={self.loss}")
        inputs = {name: ops.convert_to_tensor(x[name], tensor.dtype) for name, tensor in self.input.items()}
        features = None if self.standardize is None else self.standardize(inputs["features"])
        leaves = self.network.encode_leaves(inputs["p4"], inputs["mask"], features, inputs.get("pdg_id"))
        if y_pred:
            search = SearchOutputs(*(y_pred[name] for name in SearchOutputs._fields))
        else:
            proposals = self.network.propose_trees(leaves, training=training)
            search = SearchOutputs(proposals.nodes.members, proposals.trees.is_selected, proposals.pool_logits)
        losses, is_correct = compute_subset_loss(self.network, leaves, search, y, self.seed if training else 0)
        self.perfect_lcag.update_state(is_correct, sample_weight)
        if sample_weight is not None:
            weights = ops.reshape(cast_to_float(sample_weight), [-1])
            max_losses = _MAX_NEGATIVE_LEAF_LOSS * ops.sum(leaves.all_leaves, axis=1)
            losses = weights * ops.where(weights < 0, ops.minimum(losses, max_losses), losses)
        # Keras scales its own losses in the same way, since the replicas' gradients are summed.
        return (ops.mean(losses) + sum(self.losses)) / get_replica_count()

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "network": keras.saving.serialize_keras_object(self.network)}

    def _run_step(self, step: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """Run `step`, without the model's outputs unless a subclass or a compiled metric may read them."""
        has_only_own_metrics = {metric.name for metric in self.metrics} <= {"loss", self.perfect_lcag.name}
        token = _is_loss_only_step.set(type(self) is SubsetModel and has_only_own_metrics)
        try:
            return step(*arguments)
        finally:
            _is_loss_only_step.reset(token)
