"""The properties of labelled trees that determine a model's configuration."""

from typing import NamedTuple

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.types import Array
from lcag_tf import species

#: The max number of events from which names and class counts are taken.
_MAX_SAMPLE_SIZE = 50_000
#: The max number of events whose roots are examined.
_MAX_ROOT_COUNT = 2000
#: The fraction of bisected roots above which the search scores complements.
_MIN_BISECTED_FRACTION = 0.7


class DatasetStatistics(NamedTuple):
    """The properties of training events.

    Attributes:
        depth: The highest generation.
        feature_count: The number of additional features of each leaf.
        has_ids: Whether the leaves have PDG ids.
        has_strays: Whether any leaf belongs to no tree.
        names: The PDG ids of the nodes, with their antiparticles.
        has_bisected_roots: Whether most roots have exactly two children, each with at least three leaves.
        entries: The off-diagonal LCAG entries of a sample of the events.
    """

    depth: int
    feature_count: int
    has_ids: bool
    has_strays: bool
    names: tuple[int, ...]
    has_bisected_roots: bool
    entries: Array


def compute_dataset_statistics(events: Events) -> DatasetStatistics:
    """Compute the statistics of labelled `events`, which may be larger than memory."""
    depth = 1
    has_any_strays = False
    for chunk in events.chunks():
        depth = max(depth, int(chunk.pairs["lcag"].max()))
        has_any_strays = has_any_strays or bool(has_strays(chunk).any())
    sample = events.subsample(_MAX_SAMPLE_SIZE)
    names = set(np.unique(sample.pairs.get("ancestor", [])).tolist()) - {0}
    entries = sample.pairs["lcag"]
    is_bisected = _is_root_bisected(sample.subsample(_MAX_ROOT_COUNT).padded(["lcag"])["lcag"])
    return DatasetStatistics(
        depth=depth,
        feature_count=_count_features(events),
        has_ids="pdg_id" in events.particles,
        has_strays=has_any_strays,
        names=tuple(sorted(names | set(map(species.get_conjugate, names)))),
        has_bisected_roots=bool(is_bisected.mean() > _MIN_BISECTED_FRACTION),
        entries=np.delete(entries, np.flatnonzero(entries == 0)[: sample.counts.sum()]),
    )


def has_strays(events: Events) -> Array:
    """Return whether each of the labelled, in-memory `events` has a zero off the diagonal of its LCAG."""
    offsets = np.cumsum(events.counts**2) - events.counts**2
    return np.add.reduceat(events.pairs["lcag"] == 0, offsets, dtype=np.int64) > events.counts


def _is_root_bisected(lcag: Array) -> Array:
    """Return whether each root has exactly two children, each with at least three leaves."""
    outside_count = (lcag == lcag.max(axis=(1, 2), keepdims=True)).sum(axis=2)
    root_size = (outside_count > 0).sum(axis=1, keepdims=True)
    child_size = np.where(outside_count > 0, root_size - outside_count, np.inf)  # Of the child that has each leaf.
    child_count = (1 / np.maximum(child_size, 1)).sum(axis=1)
    return np.isclose(child_count, 2) & (child_size.min(axis=1) >= 3)


def _count_features(events: Events) -> int:
    if "features" not in events.particles:
        return 0
    shape = events[:1].particles["features"].shape
    if len(shape) != 2:
        raise InputError(f"'features' must have the shape [leaves, features], but the first event's is {shape}")
    return int(shape[1])
