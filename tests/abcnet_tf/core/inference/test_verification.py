import numpy as np
import pytest

from abcnet_tf.core.errors import ExportError
from abcnet_tf.core.inference.verification import verify_export

#: The second event lies on the threshold of `predict_reference`, so rounding decides its class.
BATCH = {"value": np.float32([0.5, 1.0, 2.0])}


def predict_reference(batch):
    is_above = batch["value"] > 1
    return {"class": is_above.astype(int), "score": batch["value"] + is_above}


def verify_with_changes(**changes):
    return verify_export(lambda batch: predict_reference(batch) | changes, predict_reference, [BATCH])


def test_maximum_difference_is_reported():
    result = verify_with_changes(score=np.array([0.5, 1.00005, 3.00002]))
    assert result == (pytest.approx(5e-5), 0)


def test_tie_is_counted_and_excluded_from_the_difference():
    assert verify_with_changes(**predict_reference({"value": np.float32([0.5, 1.0000002, 2])})) == (0, 1)


@pytest.mark.parametrize(
    ("name", "values"),
    [("score", [0.5003, 1, 3]), ("score", [np.nan, 1, 3]), ("score", [[0.5], [1], [3]]), ("class", [1, 0, 1])],
    ids=["offset", "nan", "shape", "class"],
)
def test_difference_beyond_rounding_is_rejected(name, values):
    with pytest.raises(ExportError, match=f"'{name}' differs"):
        verify_with_changes(**{name: np.array(values)})
