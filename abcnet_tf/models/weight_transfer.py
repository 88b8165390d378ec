"""Copying a trained classifier for fine-tuning, with other classes or additional input features."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.types import Array
from abcnet_tf.data.features import FEATURE_SETTINGS, count_features
from abcnet_tf.layers import GivenFeatures, Standardize
from abcnet_tf.layers.inputs.cloud import CloudInput
from abcnet_tf.layers.inputs.named_features import NamedFeaturesInput
from abcnet_tf.models.classifier import Classifier
from abcnet_tf.models.input_selection import adapt_input_layer, get_feature_names
from abcnet_tf.models.paper_network import PaperTrunk
from abcnet_tf.models.residual_network import ResidualNetwork, ResidualTrunk

#: The source index of a feature that the start model does not have.
_NEW_FEATURE = -1
#: The factor on a new standardized feature. It multiplies the effective learning rate of the feature's kernel rows,
#: which start at 0 and would otherwise need thousands of steps to reach the size of the trained rows.
_NEW_FEATURE_GAIN = 10.0
_GAIN_KEYS = {"features": "feature_gains", "globals": "global_gains"}


class _InputKernel(NamedTuple):
    """A kernel with one row for each standardized feature in `column`, starting at `first_row`."""

    weight: keras.Variable
    column: str
    first_row: int


def copy_for_fine_tuning[Model: Classifier](start: Model, events: Events, sample: Events, **changes: Any) -> Model:
    """Copy a trained model, and extend it to the features of the training events.

    Existing features keep their weights and their scaling, in any order. New features are scaled for `events`, and
    their kernel rows are 0, so the copy computes the same function as `start`. The head is new if the classes differ.

    Args:
        start: The trained model.
        events: The training events.
        sample: A subsample of `events` for `adapt_input_layer`.
        **changes: Constructor arguments to replace, such as `classes`.

    Returns:
        The uncompiled copy.

    Raises:
        InputError: If the events lack a feature of `start`.
    """
    config = start.get_config() | changes
    config["network"]["config"].pop("dtype", None)  # Like a new model, the copy takes the global dtype policy.
    if input_changes := _find_input_changes(start.features, events):
        sources = {column: _map_columns(start.features, column, input_changes) for column in FEATURE_SETTINGS}
        gains = {key: _extend_gains(start.features, column, sources[column]) for column, key in _GAIN_KEYS.items()}
        config["features"]["config"] |= input_changes | gains
        model = start.from_config(config)
        if missing := [name for name in model.input if name != "mask" and name not in events]:
            raise InputError(f"has no '{missing[0]}', which the model to fine-tune takes")
        adapt_input_layer(model.features, sample, events)
        _transfer_extended_weights(start, model, sources)
    else:
        model = start.from_config(config)
        model.features.set_weights(start.features.get_weights())
        model.network.set_weights(start.network.get_weights())
    if model.classes == start.classes:
        model.head.set_weights(start.head.get_weights())
    return model


def _find_input_changes(layer: CloudInput, events: Events) -> dict[str, Any]:
    """Return the config entries of `layer` that must change for it to take all features of `events`."""
    if isinstance(layer, GivenFeatures):
        # Its columns have no names, so only globals that it lacks entirely can be identified as new.
        global_count = count_features(events, "globals")
        can_extend = not layer.globals and count_features(events, "features") == layer.features
        return {"globals": global_count} if global_count and can_extend else {}
    if not isinstance(layer, NamedFeaturesInput) or "p4" not in events:
        return {}
    changes = {}
    for setting, names in get_feature_names(events).items():
        start_names = list(getattr(layer, setting))
        has_names = bool(events.settings.get(setting))
        if names == start_names or (not has_names and len(names) == len(start_names)):
            continue
        if missing := [name for name in start_names if not has_names or name not in names]:
            required = ",".join(dict.fromkeys([*start_names, *(names if has_names else ())]))
            raise InputError(
                f"has no feature named '{missing[0]}', which the model to fine-tune takes; "
                f"give --{setting.replace('_', '-')} {required}"
            )
        changes[setting] = names
    return changes


def _transfer_extended_weights(start: Classifier, model: Classifier, sources: Mapping[str, Array]) -> None:
    for column in sources:
        start_scaler = _get_scaler(start.features, column)
        scaler = _get_scaler(model.features, column)
        for weight, start_weight in zip(scaler.weights, start_scaler.weights, strict=True):
            is_new = sources[column] == _NEW_FEATURE
            weight.assign(np.where(is_new, weight.numpy(), start_weight.numpy()[sources[column]]))
    kernels = {id(kernel.weight): kernel for kernel in _find_input_kernels(start)}
    for weight, start_weight in zip(model.network.weights, start.network.weights, strict=True):
        values = start_weight.numpy()
        if kernel := kernels.get(id(start_weight)):
            row_count = _get_scaler(start.features, kernel.column).mean.shape[0]
            before, rows, after = np.split(values, [kernel.first_row, kernel.first_row + row_count])
            source = sources[kernel.column]
            values = np.concatenate([before, np.where(source[:, None] == _NEW_FEATURE, 0, rows[source]), after])
        weight.assign(values)


def _get_scaler(layer: CloudInput, column: str) -> Standardize:
    return layer.scale_features if column == "features" else layer.scale_globals


def _extend_gains(layer: CloudInput, column: str, sources: Array) -> list[float]:
    start_gains = _get_scaler(layer, column).gains
    kept_gains = 1.0 if start_gains is None else np.array(start_gains)[sources]
    return [float(gain) for gain in np.where(sources == _NEW_FEATURE, _NEW_FEATURE_GAIN, kept_gains)]


def _map_columns(layer: CloudInput, column: str, input_changes: Mapping[str, Any]) -> Array:
    """Return the index in `layer` of each standardized feature of the changed layer, or `_NEW_FEATURE`."""
    if column in input_changes:  # These are the first `globals` of a `GivenFeatures` layer.
        return np.full(input_changes[column], _NEW_FEATURE)
    start_names = getattr(layer, FEATURE_SETTINGS[column], ())
    names = input_changes.get(FEATURE_SETTINGS[column], start_names)
    built_in_count = _get_scaler(layer, column).mean.shape[0] - len(start_names)
    unused_indices = dict(enumerate(start_names, start=built_in_count))
    sources = list(range(built_in_count))
    for name in names:
        sources.append(next((index for index, known in unused_indices.items() if known == name), _NEW_FEATURE))
        unused_indices.pop(sources[-1], None)
    return np.array(sources)


def _find_input_kernels(model: Classifier) -> list[_InputKernel]:
    """Return the kernels of `model.network` that multiply the standardized features or globals."""
    network = model.network
    if isinstance(network, PaperTrunk):
        first_gap = network.gaps[0]
        weights = [
            first_gap.point_kernel,
            first_gap.edge_kernel,
            *(blocks[0].dense.kernel for blocks in network.blocks),
        ]
        globals_kernel = _InputKernel(network.encode_globals.dense.kernel, "globals", 0)
        return [*(_InputKernel(weight, "features", 0) for weight in weights), globals_kernel]
    if isinstance(network, ResidualTrunk):
        # These layers take two pooled vectors of the network's width, then the globals.
        layers = [*network.contexts, *(network.jet_layers[:1] if isinstance(network, ResidualNetwork) else ())]
        globals_kernels = [_InputKernel(layer.kernel, "globals", 2 * network.width) for layer in layers]
        return [_InputKernel(network.embed[0].kernel, "features", 0), *globals_kernels]
    raise InputError(f"features cannot be added to a model whose network is a {type(network).__name__}")
