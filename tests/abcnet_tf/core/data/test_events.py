import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.event_files import read_events, write_events


def make_indexed_events(counts):
    """Events whose every value tells where it belongs."""
    x = [100 * event + slot for event, count in enumerate(counts) for slot in range(count)]
    pairs = [100 * event + 10 * i + j for event, count in enumerate(counts) for i in range(count) for j in range(count)]
    return Events(
        np.array(counts),
        {"x": np.array(x, dtype=float)},
        {"number": np.arange(len(counts))},
        {"pair": np.array(pairs, dtype=int)},
        {"seed": 3},
    )


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.integers(0, 5), min_size=1, max_size=8), st.data())
def test_selecting_padding_and_summing_keep_every_value_at_its_index(counts, data):
    index = data.draw(st.lists(st.integers(0, len(counts) - 1), min_size=1, max_size=8))
    selected = make_indexed_events(counts)[index]
    padded = selected.padded(width=6)
    for row, event in enumerate(index):
        n = counts[event]
        assert padded["number"][row] == event
        assert padded["x"][row].tolist() == [100 * event + slot for slot in range(n)] + [0] * (6 - n)
        expected = [[100 * event + 10 * i + j if max(i, j) < n else -1 for j in range(6)] for i in range(6)]
        assert padded["pair"][row].tolist() == expected
        assert selected.sum_per_event(selected.particles["x"])[row] == 100 * event * n + n * (n - 1) / 2
    restored = Events.from_padded(padded["mask"], {"x": padded["x"]}, pairs={"pair": padded["pair"]})
    assert np.array_equal(restored.particles["x"], selected.particles["x"])
    assert np.array_equal(restored.pairs["pair"], selected.pairs["pair"])


def test_a_split_holds_every_event_once():
    kept, held = make_indexed_events([2] * 50).split(0.2, seed=1)
    assert len(held) == 10
    assert sorted([*kept.per_event["number"], *held.per_event["number"]]) == list(range(50))


def test_a_nan_is_traced_to_its_event():
    events = make_indexed_events([2, 0, 3, 1])
    events.particles["x"][4] = np.nan
    with pytest.raises(InputError, match="event 2: NaN or infinite value in 'x'"):
        events.require_finite()


def test_columns_must_match_the_counts():
    with pytest.raises(InputError, match="should have 3 rows"):
        Events(np.array([1, 2]), {"x": np.zeros(4)})


def test_a_file_gives_back_what_was_written(tmp_path):
    events = make_indexed_events([2, 0, 3])
    write_events(tmp_path / "é vents.h5", events, kind="things")
    restored = read_events(tmp_path / "é vents.h5", kind="things")
    assert restored.settings == {"seed": 3}
    np.testing.assert_equal(restored.padded(), events.padded())


def test_other_files_are_rejected_with_the_cause(tmp_path):
    path = tmp_path / "events.h5"
    write_events(path, make_indexed_events([2]), kind="things")
    with pytest.raises(InputError, match="holds things, not jets"):
        read_events(path, kind="jets")
    (tmp_path / "cut.h5").write_bytes(path.read_bytes()[:1000])
    with pytest.raises(InputError, match=r"cut\.h5: is not a whole HDF5 file"):
        read_events(tmp_path / "cut.h5", kind="things")
    with h5py.File(path, "a") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(InputError, match="format version 2"):
        read_events(path, kind="things")
