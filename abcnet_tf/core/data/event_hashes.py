"""A hash for each event, which identifies it in any file, at any position and in any particle order."""

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.types import Array


def hash_events(events: Events) -> Array:
    """Return a uint64 for each event, from its `p4`, or else its `features`, or else all its particle columns.

    Runs store these values, so the function must not change.
    """
    names = [name for name in ("p4", "features") if name in events.particles][:1] or sorted(events.particles)

    def hash_chunk(chunk: Events) -> Array:
        row_hashes = np.zeros(chunk.counts.sum(), np.uint64)
        for name in names:
            values = chunk.particles[name].astype(np.float32)
            for bits in values.reshape(len(values), np.prod(values.shape[1:], dtype=int)).view(np.uint32).T:
                row_hashes = _mix_bits(row_hashes + bits + np.uint64(1))
        cumulative = np.concatenate([np.zeros(1, np.uint64), np.cumsum(row_hashes)])
        return np.asarray(cumulative[chunk.starts + chunk.counts] - cumulative[chunk.starts])

    return events.by_chunk(hash_chunk)


def _mix_bits(values: Array) -> Array:
    """A bijection of uint64 in which each input bit affects about half of the output bits."""
    for _ in range(2):
        values = (values ^ (values >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return values
