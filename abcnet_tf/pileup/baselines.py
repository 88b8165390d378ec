"""PUPPI and SoftKiller for a sample of full events."""

from dataclasses import replace

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.pileup.puppi import puppi_weights
from abcnet_tf.pileup.softkiller import softkiller_weights


def with_baselines(events: Events, *, leading: str = "label", max_rapidity: float = 4.0) -> Events:
    """Compute both baselines with the settings of the ABCNet paper.

    Args:
        events: Full events with `p4`, `charged` and `npu`, before any particle selection.
        leading: The particle column that is true, or 1, for the leading vertex. It is read for tracks only.
        max_rapidity: The rapidity acceptance of the particles.

    Returns:
        The events with the particle columns `puppi_weight` and `sk_weight`.
    """
    if missing := [name for name in ("p4", "charged", leading) if name not in events.particles]:
        raise InputError(f"the baselines require the particle column '{missing[0]}'")
    if "npu" not in events.per_event:
        raise InputError("PUPPI requires the per-event column 'npu'")
    columns = [events.particles[name] for name in ("p4", "charged", leading)]
    puppi = np.zeros(events.counts.sum(), dtype=np.float32)
    softkiller = np.zeros_like(puppi)
    for start, count, npu in zip(events.starts, events.counts, events.per_event["npu"], strict=True):
        rows = slice(start, start + count)
        p4, charged, is_leading = (column[rows] for column in columns)
        puppi[rows] = puppi_weights(p4, charged, is_leading, npu)
        softkiller[rows] = softkiller_weights(p4, charged, is_leading, max_rapidity=max_rapidity)
    return replace(events, particles={**events.particles, "puppi_weight": puppi, "sk_weight": softkiller})
