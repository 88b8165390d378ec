"""Input scaling that is stored in the model."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from abcnet_tf.core.types import Array, Tensor

#: Standardized values of a larger magnitude are compressed.
_LINEAR_LIMIT = 2.0
#: The max fraction of the sample's weight that one repeated value has in the median and in the scale.
_MAX_VALUE_FRACTION = 0.1
#: The min fraction of the sample that a frequent value has.
_MIN_FREQUENT_FRACTION = 0.05
#: The min distance of two frequent values after scaling.
_MIN_RESOLUTION = 0.1
#: The ratio of the standard deviation to the median absolute deviation of a normal distribution.
_NORMAL_MAD_FACTOR = 1.4826
#: A feature whose scale is at most this fraction of its center is constant, up to float32 rounding.
_CONSTANT_TOLERANCE = 1e-6
_FLOAT32 = np.finfo(np.float32)


@keras.saving.register_keras_serializable("abcnet_tf")
class Standardize(keras.layers.Layer):
    """Centers and scales each feature with statistics that `adapt` computes from a sample.

    With z = (x − center) / scale, a linear feature gives z, from its mean and standard deviation. A robust feature
    uses its median and median absolute deviation (MAD), and its tails are compressed monotonically:

        z                                                for |z| ≤ 2
        sign(z) (2 + 2 ln(1 + ln(|z| − 1) / 2))          otherwise, which is below 10 for every float32

    A repeated value counts for at most a tenth of the sample. So a feature keeps its resolution if most of its values
    are 0 or a sentinel such as -999. A constant feature has scale 1.

    The weight `mean` holds the centers. The weight `scale` holds the scales, negated for robust features. The weights
    therefore determine the function: a model or checkpoint that was stored with linear scaling keeps it.

    Args:
        min_scale: The lower bound of the scales. If `robust_features` is given, it applies to linear features only.
        robust_features: The number of trailing features that are robust; the others are linear. Default: all.
        gains: A constant factor for each output feature. Default: 1.
        **kwargs: Passed to `keras.layers.Layer`.

    Shapes:
        [..., features] → [..., features].

    Example:
        >>> layer = Standardize()
        >>> layer.adapt(np.array([[1.0], [5.0]]))
        >>> layer(np.array([[7.0], [-999.0]])).numpy().round(1)
        array([[ 2. ],
               [-4.8]], dtype=float32)
    """

    def __init__(
        self,
        *,
        min_scale: float = 0.0,
        robust_features: int | None = None,
        gains: Sequence[float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        if robust_features is not None and robust_features < 0:
            raise ValueError(f"`robust_features` must be None or at least 0. Received: {robust_features}")
        self.min_scale = min_scale
        self.robust_features = robust_features
        self.gains = None if gains is None else tuple(gains)

    def build(self, features_shape: tuple[int | None, ...]) -> None:
        self.mean = self.add_weight(features_shape[-1:], "zeros", trainable=False, name="mean")
        self.scale = self.add_weight(features_shape[-1:], "ones", trainable=False, name="scale")

    def adapt(self, rows: ArrayLike) -> None:
        """Compute the centers and the scales.

        Args:
            rows: A sample without padding, [rows, features].
        """
        rows = np.asarray(rows, dtype=np.float64)
        if not self.built:
            self.build(rows.shape)
        feature_count = rows.shape[1]
        linear_count = 0 if self.robust_features is None else feature_count - self.robust_features
        is_robust = np.arange(feature_count) >= linear_count
        center = rows.mean(axis=0)
        scale = rows.std(axis=0)
        for index in np.flatnonzero(is_robust):
            center[index], scale[index] = _estimate_robust_statistics(rows[:, index])
        scale = np.where(scale > _CONSTANT_TOLERANCE * np.abs(center), scale, 1.0)
        is_bounded = ~is_robust | (self.robust_features is None)
        scale = np.maximum(scale, np.maximum(is_bounded * self.min_scale, _FLOAT32.smallest_normal))
        self.mean.assign(center)
        self.scale.assign(np.where(is_robust, -scale, scale))

    def call(self, features: Tensor) -> Tensor:
        if self.robust_features == 0:
            outputs = (features - self.mean) / self.scale
        else:
            outputs = (features - self.mean) / ops.abs(self.scale)
            outputs = ops.where(ops.less(self.scale, 0), _compress_tails(outputs), outputs)
        return outputs if self.gains is None else outputs * np.array(self.gains, np.float32)

    def compute_output_shape(self, features_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return features_shape

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "min_scale": self.min_scale,
            "robust_features": self.robust_features,
            "gains": self.gains,
        }


def _compress_tails(values: Tensor) -> Tensor:
    """Apply the formula in the docstring of `Standardize`. An overflowed, infinite value gives a finite result."""
    clipped = ops.clip(values, -_LINEAR_LIMIT, _LINEAR_LIMIT)
    excess = ops.minimum(ops.abs(values - clipped), float(_FLOAT32.max) / 2)
    return clipped * (1 + ops.log(1 + ops.log(1 + excess) / _LINEAR_LIMIT))


def _estimate_robust_statistics(column: Array) -> tuple[float, float]:
    """Return the median and the scale of `column`, with the count of each repeated value capped.

    The scale is the MAD in units of a normal standard deviation, or the standard deviation if that is smaller.
    """
    values, counts = np.unique(column, return_counts=True)
    weights = np.minimum(counts, _compute_count_cap(counts))
    median = _compute_weighted_median(values, weights)
    deviations = np.abs(values - median)
    mad_scale = _NORMAL_MAD_FACTOR * _compute_weighted_median(deviations, weights)
    scale = min(mad_scale, float(np.sqrt(np.average(deviations**2, weights=weights))))
    # The cap lets the tails of a discrete feature, such as a count, outweigh its core of a few frequent values.
    is_frequent = counts >= max(2, _MIN_FREQUENT_FRACTION * len(column))
    gaps = np.diff(values[is_frequent])
    if len(gaps) and counts[is_frequent].sum() > len(column) / 2 and gaps.min() < _MIN_RESOLUTION * scale:
        return float(values[is_frequent][gaps.argmin()]), float(gaps.min() / (2 * _MIN_RESOLUTION))
    return median, scale


def _compute_count_cap(counts: Array) -> float:
    """Return the largest cap with cap ≤ `_MAX_VALUE_FRACTION` × Σ min(count, cap), or 1 if that is larger."""
    capped_count = np.arange(min(len(counts) + 1, round(1 / _MAX_VALUE_FRACTION)))
    uncapped_sums = counts.sum() - np.cumulative_sum(np.sort(counts)[::-1], include_initial=True)[capped_count]
    return max(1.0, float(np.min(uncapped_sums / (1 / _MAX_VALUE_FRACTION - capped_count))))


def _compute_weighted_median(values: Array, weights: Array) -> float:
    order = np.argsort(values)
    midpoints = np.cumsum(weights[order]) - weights[order] / 2
    return float(np.interp(weights.sum() / 2, midpoints, values[order]))
