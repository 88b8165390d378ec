import tracemalloc
from dataclasses import replace

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abcnet_tf.core.data import events as events_module
from abcnet_tf.core.data.disk_cache import cache_on_disk
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.event_files import write_events
from abcnet_tf.core.training.batches import Batches
from tests.helpers import toy
from tests.helpers.toy import ToyPreset, make_toy_events


def make_numbered_events(counts):
    counts = np.array(counts)
    particles = {"x": np.arange(2.0 * counts.sum()).reshape(-1, 2), "is_odd": np.arange(counts.sum()) % 2 == 1}
    return Events(counts, particles, {"n": np.arange(len(counts))}, {"m": np.arange((counts**2).sum())})


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(0, 4), min_size=2, max_size=12), st.data())
def test_any_selection_reads_as_it_does_from_memory(counts, data):
    events = make_numbered_events(counts)
    boundary = data.draw(st.integers(0, len(counts)))
    index = np.array(data.draw(st.lists(st.integers(0, len(counts) - 1), max_size=20)), dtype=int)
    stored = cache_on_disk([events[:boundary], events[boundary:]])
    np.testing.assert_equal(stored[index][::-1].padded(), events[index][::-1].padded())


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(events_module, "CHUNK_ROWS", 2000)


def test_files_of_one_class_each_are_mixed_as_well_as_chance_allows(tmp_path, small_chunks):
    for number in range(4):
        write_events(
            tmp_path / f"{number}.h5", make_toy_events(2000).with_columns(y=np.full(2000, number // 2)), kind="toy"
        )
    batches = Batches(toy.load_splits(tmp_path).training, ["x"], "y", batch_size=100)
    fractions = [labels.mean() for _, labels in batches.iterate_epoch(0)]
    assert np.std(fractions) == pytest.approx(0.05, rel=0.25)  # The binomial spread.


def test_memory_does_not_grow_with_the_particles(tmp_path, small_chunks):
    events = make_toy_events(20_000)
    write_events(tmp_path / "a.h5", replace(events, particles={"x": np.ones((events.counts.sum(), 200))}), kind="toy")
    tracemalloc.start()
    for _ in Batches(toy.load_splits(tmp_path).training, ["x"], "y").iterate_epoch(0):
        pass
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.2 * (tmp_path / "a.h5").stat().st_size


def test_an_error_counts_events_from_the_start_of_its_file(tmp_path, small_chunks):
    write_events(tmp_path / "a.h5", events := make_toy_events(3000), kind="toy")
    events.particles["x"][events.starts[2500]] = np.nan
    write_events(tmp_path / "b.h5", events, kind="toy")
    with pytest.raises(InputError, match=r"b\.h5: event 2500: NaN"):
        toy.load_splits(tmp_path)


def test_blocks_of_predictions_are_padded_to_the_widest(tmp_path, small_chunks):
    events = make_toy_events(3000)
    events = events[np.argsort(events.counts)]
    model = ToyPreset().build(events)
    model.predictor = lambda: type(model)({"x": model.input["x"]}, {"first": model.input["x"][..., 0]})
    outputs = toy.predict_toy_events(model, events, tmp_path / "out.h5")
    padded = events.padded()
    with h5py.File(tmp_path / "out.h5") as file:
        np.testing.assert_array_equal(file["first"][()], outputs["first"])
    np.testing.assert_array_equal(outputs["first"][padded["mask"]], events.particles["x"][:, 0])
