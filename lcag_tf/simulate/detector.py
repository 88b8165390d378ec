"""The random effects between a topology and its measured leaves: resonance widths, smearing and losses."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow_probability as tfp

from abcnet_tf.core.types import Array
from lcag_tf.simulate.parameters import check_fractions


@dataclass(frozen=True, kw_only=True)
class Detector:
    """A toy detector. With the defaults, it measures every leaf exactly.

    Attributes:
        smear: The standard deviation of the Gaussian added to each momentum component, as a fraction of the leaf's |p|.
        loss: The probability of losing each leaf. An event always keeps two.
    """

    smear: float = 0.0
    loss: float = 0.0

    def __post_init__(self) -> None:
        check_fractions(smear=self.smear, loss=self.loss)

    def smear_momenta(self, p4: Array, mass: Array, rng: np.random.Generator) -> Array:
        """Return the measured four-momenta [leaves, 4], with each energy recomputed from `mass` [leaves]."""
        if not self.smear:
            return p4
        resolution = self.smear * np.linalg.norm(p4[:, :3], axis=1, keepdims=True)
        momentum = _sample_distribution(tfp.distributions.Normal(p4[:, :3], resolution), rng)
        return np.column_stack([momentum, np.hypot(np.linalg.norm(momentum, axis=1), mass)])

    def sample_detected_counts(self, leaf_counts: Array, rng: np.random.Generator) -> Array:
        """Return how many of each event's `leaf_counts` [events] leaves are detected."""
        if not self.loss:
            return leaf_counts
        distribution = tfp.distributions.Binomial(leaf_counts.astype(np.float64), probs=np.float64(1 - self.loss))
        return np.maximum(_sample_distribution(distribution, rng).astype(np.int64), 2)


def sample_breit_wigner(peak: Array, width: Array, low: Array, high: Array, rng: np.random.Generator) -> Array:
    """Sample truncated non-relativistic Breit-Wigner distributions.

    Args:
        peak: [particles], the nominal masses.
        width: [particles], the full widths.
        low: [particles], the lower limits.
        high: [particles], the upper limits.
        rng: The source of random numbers.

    Returns:
        [particles], the masses.
    """
    return np.clip(_sample_distribution(tfp.distributions.TruncatedCauchy(peak, width / 2, low, high), rng), low, high)


def _sample_distribution(distribution: Any, rng: np.random.Generator) -> Array:
    """A seed of two integers selects stateless sampling, which ignores TensorFlow's global seed."""
    return distribution.sample(seed=rng.integers(2**31, size=2).tolist()).numpy()
