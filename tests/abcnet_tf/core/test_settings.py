import pytest

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.settings import apply_overrides
from tests.helpers.toy import ToyPreset


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"widht": 3}, "no setting 'widht'; choose from schedule, width"),
        ({"width.0": 3}, "no setting"),
        ({"width": 2.5}, "cannot be 2.5"),
        ({"dropout": 1.0}, "must be from 0 to 0.99"),
        ({"schedule.decay": "cosine"}, "cannot be 'cosine'"),
        ({"schedule.mode": "lowest"}, "cannot be 'lowest'"),
        ({"schedule.batch_size": 0}, "above 0"),
    ],
)
def test_invalid_override_is_rejected(overrides, message):
    with pytest.raises(InputError, match=message):
        apply_overrides(ToyPreset(), overrides)
