"""Uncertainties of measured figures."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from abcnet_tf.core.types import Array


def estimate_fraction(passed: ArrayLike) -> tuple[float, float]:
    """Return the fraction of true flags, and the half-width of its 68% Wilson interval, which is never 0."""
    flags = np.asarray(passed, dtype=bool)
    if not flags.size:
        return np.nan, np.nan
    fraction = float(flags.mean())
    return fraction, float(np.sqrt(flags.size * fraction * (1 - fraction) + 0.25) / (flags.size + 1))


def compute_bootstrap_error(statistic: Callable[[Array], ArrayLike], events: int, *, repeats: int = 100) -> Array:
    """Return the standard error of `statistic`, which is called with each event's count in a resample.

    Resamples for which it returns NaN are ignored.
    """
    rng = np.random.default_rng(0)
    resamples = (np.bincount(rng.integers(events, size=events), minlength=events) for _ in range(repeats))
    values = np.array([statistic(counts) for counts in resamples])
    finite = values[np.isfinite(values).reshape(repeats, -1).all(axis=1)]
    return np.asarray(finite.std(axis=0, ddof=1)) if len(finite) > 1 else np.full(values.shape[1:], np.nan)


def format_measurement(value: float, error: float | None = None) -> str:
    """Format a value with as many decimals as two digits of its error need."""
    if not np.isfinite(value):
        return "not measurable"
    if error is None or not np.isfinite(error) or error <= 0:
        return f"{value:.4g}"
    decimals = max(0, 1 - int(np.floor(np.log10(error))))
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"
