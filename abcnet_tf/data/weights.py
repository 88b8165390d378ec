"""Weights that balance the classes, or give them the same jet spectra."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.types import Array
from abcnet_tf.data.event_weights import get_event_weights
from abcnet_tf.data.jets import jet_observables
from abcnet_tf.data.labels import check_class_weights, get_class_names, match_classes

#: The number of jets of the rarest class that a cell of the pT-η grid should hold.
_JETS_PER_CELL = 50
_MAX_BINS_PER_AXIS = 30


@dataclass(frozen=True, kw_only=True)
class Weighting:
    """Multiplies the jets' own weights. Pass it as `weighting` to `train` or `evaluate`, or call it on events.

    Negative weights keep their sign, and count negatively in every sum. The sum of each class must be positive.

    Attributes:
        classes: A factor for each class in label order, or "balanced", which gives all classes the same total.
        match_spectra: Give all classes the same joint spectrum of jet pT and η, keeping each one's total. Jets in
            a cell where some class has no positive sum of weights get weight 0.
    """

    classes: Sequence[float] | Literal["balanced"] | None = None
    match_spectra: bool = False

    def __call__(self, events: Events) -> Events:
        """Reweight labelled jets.

        Args:
            events: Labelled jets. Matching the spectra requires their four-momenta.

        Returns:
            The jets with the new column `weight`, [jets].
        """
        check_class_weights(events)
        class_names = get_class_names(events)
        labels = match_classes(events, class_names).per_event["label"]
        weights = get_event_weights(events).astype(np.float64)
        has_class = labels >= 0
        labels = labels[has_class]
        if self.match_spectra:
            weights[has_class] = _match_spectra(weights[has_class], labels, _find_cells(events[has_class], labels))
        if self.classes is not None:
            weights[has_class] *= self._compute_factors(np.bincount(labels, weights[has_class]), class_names)[labels]
        return events.with_columns(weight=weights)

    def _compute_factors(self, totals: Array, class_names: Sequence[str]) -> Array:
        if isinstance(self.classes, str):
            if self.classes != "balanced":
                raise InputError(f"class weights must be numbers or 'balanced', not '{self.classes}'")
            return _divide_where_positive(totals.sum() / np.count_nonzero(totals), totals)
        factors = np.asarray(self.classes, dtype=float)
        # A split whose labels are class indices may lack the last classes.
        may_lack_classes = all(name == str(index) for index, name in enumerate(class_names))
        has_valid_length = len(factors) >= len(totals) and (len(factors) <= len(class_names) or may_lack_classes)
        if not has_valid_length or not np.all((factors == 0) | ((factors >= 1e-12) & (factors <= 1e12))):
            expected = f"{len(class_names)} numbers, each 0 or from 1e-12 to 1e12"
            raise InputError(f"class weights must be {expected}, not {factors.tolist()}")
        return factors


def _find_cells(events: Events, labels: Array) -> Array:
    """Return each jet's cell in a grid of pT and η quantiles."""
    min_class_size = np.unique_counts(labels).counts.min()
    bin_count = int(np.clip(np.sqrt(min_class_size / _JETS_PER_CELL), 2, _MAX_BINS_PER_AXIS))
    observables = jet_observables(events)
    quantiles = np.linspace(0, 1, bin_count + 1)[1:-1]
    bins = {name: np.digitize(observables[name], np.quantile(observables[name], quantiles)) for name in ("pt", "eta")}
    return np.asarray(bins["pt"] * bin_count + bins["eta"])


def _match_spectra(weights: Array, labels: Array, cells: Array) -> Array:
    sums = np.zeros((labels.max() + 1, cells.max() + 1))
    np.add.at(sums, (labels, cells), weights)
    totals = sums.sum(axis=1, keepdims=True)
    spectra = _divide_where_positive(sums, totals)
    # All classes can match the minimum of the spectra without large weights.
    target = spectra[totals[:, 0] > 0].min(axis=0).clip(min=0)
    if not target.any():
        raise InputError("the classes do not overlap in jet pT and η, so their spectra cannot be matched")
    return np.asarray(weights * _divide_where_positive(target / target.sum(), spectra)[labels, cells])


def _divide_where_positive(numerator: Array, denominator: Array) -> Array:
    """Return the quotient, and 0 where `denominator` is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.inf))
