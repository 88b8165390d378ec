"""Our own parsers on corrupt input. Each gives a result or an `InputError`, in bounded time and memory."""

import bz2
import json
import zipfile
from contextlib import suppress
from io import BytesIO

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import abcnet_tf
import lcag_tf
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.event_files import write_events
from abcnet_tf.core.settings import apply_overrides, get_setting
from abcnet_tf.readers.files import read_jets
from lcag_tf.data.spec import TREE_DATA
from lcag_tf.lcag import from_tree, is_valid
from lcag_tf.simulate.decay_table import DecayTable
from lcag_tf.simulate.topologies import read_topologies

DETERMINISTIC = settings(max_examples=100, derandomize=True, database=None, deadline=None)
NUMBERS = st.sampled_from([0, 1, 2, 0.5, 90, -1, 10**30, 1e300, np.nan, np.inf])
VALUES = st.recursive(NUMBERS | st.booleans() | st.none() | st.text(max_size=2), st.lists, max_leaves=3)
TOKENS = st.sampled_from(["0", "-1", "2", "-2", "2000000000", "-2000000000", "1e300", "nan", "x", "", "P", "V", "E"])
DEC = "Alias MyD D0\nDecay B0\n0.5 MyD pi0 PHSP;\n0.5 K+ pi- PHSP;\nEnddecay\nDecay MyD\n1 K- pi+ PHSP;\nEnddecay\n"
HEPMC2 = """HepMC::IO_GenEvent-START_EVENT_LISTING
E 0 0 0 0 0 0 0 1 1 0 0 1 1
N 1 "w"
U GEV MM
V -1 0 0 0 0 0 1 2 0
P 1 511 0 0 0 5 5 2 0 0 -1 0
P 2 211 0 0 2 2.5 0 1 0 0 0 0
P 3 -211 0 0 -2 2.5 0 1 0 0 0 0
HepMC::IO_GenEvent-END_EVENT_LISTING
"""


def make_hepmc3(generations):
    """Return a chain of mesons that ends in two pions."""
    chain = [f"P {row + 1} {row} {421 if row else 511} 0 0 0 5 5 2\n" for row in range(generations)]
    pions = [f"P {generations + row} {generations} 211 0 0 2 2.5 0 1\n" for row in (1, 2)]
    header = f"HepMC::Asciiv3-START_EVENT_LISTING\nE 0 {generations} {generations + 2}\nU GEV MM\n"
    return "".join([header, *chain, *pions, "HepMC::Asciiv3-END_EVENT_LISTING\n"])


@st.composite
def corrupt_text(draw, text):
    """Return `text` with one line deleted or one token replaced."""
    lines = [line.split(" ") for line in text.split("\n")]
    row = draw(st.integers(0, len(lines) - 1))
    if (column := draw(st.integers(0, len(lines[row])))) == len(lines[row]):
        del lines[row]
    else:
        lines[row][column] = draw(TOKENS)
    return "\n".join(map(" ".join, lines))


def write_file(directory, content, name="file"):
    (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory / name


@pytest.fixture(scope="module")
def fuzz_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def make_parent_strategy(children):
    return st.fixed_dictionaries({"mass": st.just(90) | VALUES, "children": st.lists(children, min_size=2, max_size=3)})


@DETERMINISTIC
@given(st.recursive(st.just({"mass": 1}) | st.fixed_dictionaries({"mass": VALUES}), make_parent_strategy, max_leaves=5))
def test_accepted_topology_is_a_valid_tree(fuzz_directory, content):
    try:
        (topology,) = read_topologies(write_file(fuzz_directory, json.dumps(content)))
    except InputError:
        return
    assert is_valid(from_tree(topology))
    assert topology["mass"] > sum(child["mass"] for child in topology["children"]) >= 0


@DETERMINISTIC
@given(
    st.sampled_from(["k", "heads", "heads.1", "heads.2", "dropout", "merge", "k.k", "schedule.weight_decay"]), VALUES
)
def test_accepted_setting_is_applied_and_in_range(name, value):
    try:
        preset = apply_overrides(abcnet_tf.PRESETS["paper"], {name: value})
    except InputError:
        return
    assert np.array_equal(get_setting(preset, name), value)
    assert all(0 <= number < 1e6 for number in (preset.k, *preset.heads, *preset.dropout, preset.schedule.weight_decay))
    assert len(preset.dropout) == 2 and max(preset.dropout) < 1


@settings(DETERMINISTIC, max_examples=300)
@given(corrupt_text(HEPMC2) | corrupt_text(make_hepmc3(2)))
def test_corrupt_hepmc_gives_the_tree_or_an_input_error(fuzz_directory, text):
    with suppress(InputError):
        (events,) = TREE_DATA.read_file(write_file(fuzz_directory, text), None)
        assert events.pairs["lcag"].tolist() == [0, 1, 1, 0]


@settings(DETERMINISTIC, max_examples=25)
@given(corrupt_text(DEC))
def test_corrupt_decay_file_gives_decays_or_an_input_error(fuzz_directory, text):
    with suppress(InputError):
        table = DecayTable([write_file(fuzz_directory, text)])
        assert len(table.draw_chain(table.roots[0], np.random.default_rng(0))["children"]) >= 2


@pytest.mark.parametrize(
    "content",
    [f"\ufeff{DEC}".encode(), f"# Müller\n{DEC}".encode("latin-1"), DEC.rstrip().encode()],
)
def test_decay_file_is_read_in_common_encodings(fuzz_directory, content):
    assert DecayTable([write_file(fuzz_directory, content)]).roots == ["B0"]


def make_npy_header(shape):
    stream = BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return stream.getvalue()


def test_deeply_nested_topology_is_rejected(fuzz_directory):
    with pytest.raises(InputError, match="more than 32 generations"):
        read_topologies(write_file(fuzz_directory, '{"mass": 1, "children": [' * 50_000))


def test_infinite_mass_in_a_decay_file_is_rejected(fuzz_directory):
    with pytest.raises(InputError, match="line 1: the mass of B0 must be"):
        DecayTable([write_file(fuzz_directory, f"Particle B0 1e400 0\n{DEC}")])


def test_recursive_model_alias_terminates(fuzz_directory):
    path = write_file(fuzz_directory, "ModelAlias A A;\nDecay B0\n1 pi+ pi- A;\nEnddecay\n")
    assert DecayTable([path]).roots == ["B0"]


@pytest.mark.parametrize(
    ("name", "make_content", "message"),
    [
        ("a.hepmc", lambda: make_hepmc3(200), "more than 100 nodes"),
        ("a.hepmc", lambda: make_hepmc3(2000), "more than 1,000 generations"),
        ("a.hepmc", lambda: HEPMC2.replace("V -1 0 0 0 0 0 1 2 0\n", ""), "line 2: the event that starts here"),
        ("a.hepmc", lambda: HEPMC2.replace("1 2 0\n", "1 2 2000000000\n"), "line 2: the event that starts here"),
        ("a.hepmc", lambda: bz2.compress(HEPMC2[:50].encode()) + bz2.compress(b"0" * 2**20) * 9999, "16 MB a line"),
        ("leaves.npy", lambda: make_npy_header((10**10, 0, 4)), "declares the shape"),
        ("leaves.npy", lambda: make_npy_header((10**30, 1, 4)), "cannot be read as a NumPy array"),
    ],
)
def test_small_tree_file_that_needs_many_resources_is_rejected(fuzz_directory, name, make_content, message):
    path = write_file(fuzz_directory, make_content(), name)
    with pytest.raises(InputError, match=message):
        list(TREE_DATA.read_file(path, None))


@pytest.mark.parametrize("shape", [(10**12, 0, 4), (1, 10**9, 4), (2, -2, 4)])
def test_archive_that_declares_an_impossible_shape_is_rejected(fuzz_directory, shape):
    with zipfile.ZipFile(fuzz_directory / "a.npz", "w") as archive:
        archive.writestr("X.npy", make_npy_header(shape))
    with pytest.raises(InputError, match="'X' declares the shape"):
        list(read_jets(fuzz_directory / "a.npz"))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("counts", (10**12,), "'counts' declares the shape"),
        ("particles/features", (2, 10**10), "'features' declares the shape"),
        ("data", (10**12, 100, 4), "'data' declares the shape"),
        ("counts", np.array([2**62] * 4 + [2]), "event 0: has more than 1,000,000 particles"),
        ("counts", h5py.SoftLink("/counts"), "damaged"),
        ("particles/slot", np.array([0, 2**40]), "'slot' is not an integer from 0"),
        ("settings", "[" * 100_000, "damaged"),
        ("settings", "[]", "must be a JSON object"),
        ("settings", '{"classes": ["a", "a"]}', "a list of different names"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_corrupt_event_file_is_rejected(tmp_path, name, value, message):
    events = Events(np.array([2]), {"p4": np.array([[1.0, 0, 0, 1]] * 2), "label": np.arange(2)})
    write_events(tmp_path / "a.h5", events, kind="pileup")
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file.pop(name, None)
        if isinstance(value, tuple):
            file.create_dataset(name, value, "i4", chunks=(1,) * len(value))
        else:
            (file.attrs if isinstance(value, str) else file)[name] = value
    with pytest.raises(InputError, match=message):
        abcnet_tf.load(tmp_path / "a.h5")


def test_uncorrupted_hepmc_texts_are_read(fuzz_directory):
    for text in (HEPMC2, make_hepmc3(2)):
        assert lcag_tf.load(write_file(fuzz_directory, text)).counts.tolist() == [2]


def test_error_message_is_one_short_printable_line():
    message = str(InputError(f"has no '{'x' * 10**6}\x1b[2J'\n here", file="a\nb"))
    assert message.startswith("a\\nb: has no 'xx") and message.endswith("xx\\x1b[2J' here") and len(message) < 1100
