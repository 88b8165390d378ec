"""Pileup mitigation in NumPy: the PUPPI and SoftKiller baselines, and jets from per-particle weights."""

from abcnet_tf.pileup.baselines import with_baselines
from abcnet_tf.pileup.jets import corrected_jets, reweighted, true_jets
from abcnet_tf.pileup.puppi import puppi_weights
from abcnet_tf.pileup.softkiller import softkiller_threshold, softkiller_weights

__all__ = [
    "corrected_jets",
    "puppi_weights",
    "reweighted",
    "softkiller_threshold",
    "softkiller_weights",
    "true_jets",
    "with_baselines",
]
