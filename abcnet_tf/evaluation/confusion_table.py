"""The confusion matrix table of tagging and segmentation reports."""

from collections.abc import Sequence

import numpy as np

from abcnet_tf.core.reporting.report import Table
from abcnet_tf.core.types import Array


def build_confusion_table(matrix: Array, classes: Sequence[str]) -> Table:
    """Build the table of a confusion matrix, with each row normalized to 1.

    Args:
        matrix: The summed weights, [true classes, predicted classes].
        classes: The class names.

    Returns:
        The table. The row of an absent class is 0.
    """
    totals = matrix.sum(axis=1, keepdims=True)
    fractions = matrix / np.where(totals > 0, totals, np.inf)
    rows = [[name, *(f"{fraction:.3f}" for fraction in row)] for name, row in zip(classes, fractions, strict=True)]
    header = ["True ↓ Predicted →", *classes]
    return Table("Confusion matrix", header, rows, "Fractions of each true class.", narrow=len(classes) <= 4)
