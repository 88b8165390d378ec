"""The mistakes that people make with the commands. Each gets one line and exit status 1, and leaves nothing."""

import configparser
import json
import os
import shlex
import subprocess
import sys
import zipfile
from contextlib import chdir
from importlib.resources import files
from pathlib import Path

import click
import h5py
import pytest
from click.testing import CliRunner
from packaging.requirements import Requirement

import abcnet_tf
import abcnet_tf.cli
import lcag_tf
import lcag_tf.cli
from abcnet_tf.core.io.event_files import read_events, write_events

PROGRAMS = {"abcnet": abcnet_tf.cli.main, "lcag": lcag_tf.cli.main}

#: Rejected before TensorFlow is imported.
EARLY_ERRORS = {
    "abcnet --fast": "No such option",
    "abcnet evaluate jets.h5 --out o": "Usage: abcnet evaluate [OPTIONS] MODEL DATA...",
    "abcnet evaluate quark-gluon jet.h5 --out o": "jet.h5: no such file or directory; did you mean 'jets.h5'?",
    "abcnet evaluate quark_gluon jets.h5 --out o": "did you mean 'quark-gluon'?",
    "abcnet evaluate jets.h5 quark-gluon --out o": "the model comes before any data",
    "abcnet evaluate phasespace jets.h5 --out o": "phasespace: is a model for the command lcag",
    "abcnet evaluate quark-gluon trees.h5 --out o": "trees.h5: holds trees, not jets or pileup",
    "abcnet evaluate quark-gluon jets.h5 --out search": "search: already exists",
    "abcnet evaluate quark-gluon jets.h5 --out jets.h5/o": "is not a writable directory",
    "abcnet evaluate quark-gluon jets.h5 --out loop": "loop: already exists",
    "abcnet compare quark-gluon pilup --data jets.h5 --out o": "did you mean 'pileup'?",
    "abcnet predict quark-gluon empty.h5 --out o.h5": "empty.h5: is empty",
    "abcnet predict quark-gluon cut.h5 --out o.h5": "cut.h5: is not a whole HDF5 file",
    "abcnet predict quark-gluon newer.h5 --out o.h5": "newer.h5: has format version 9, and this release reads up to 1",
    "abcnet predict quark-gluon jets.h5 --out o.csv": "must end in .h5, .root or .parquet",
    "abcnet export cut.keras --out o": "cut.keras: is not a whole .keras file",
    "abcnet export run --out o": "run: has format version 9",
    "abcnet export search --out o": "search: is a search, not a run",
    "abcnet train jets.h5 --model papr --out o": "did you mean 'paper'?",
    "abcnet train jets.h5 --model quark-gluon --out o": "give it to --from",
    "abcnet train jets.h5 --model comma.json --out o": "comma.json: is not JSON",
    "abcnet train jets.h5 --minutes nan --out o": "`minutes` must be a finite number above 0, not nan",
    "abcnet train jets.h5 --column lable=y --out o": "did you mean 'label'?",
    "abcnet train jets.h5 --column label=, --out o": "no column is named for the label",
    "abcnet train jets.h5 --column weight=a --column weight=b --out o": "write ROLE=A,B",
    "abcnet train jets.h5 --out search": "search: already exists",
    "abcnet tune jets.h5 --space comma.json --out o": "comma.json: is not JSON",
    "abcnet inspect trees.h5": "holds trees",
    "abcnet inspect layer.keras": "is a model, not data",
    "abcnet simulate quark-gluon o.root --events 1": "written as HDF5",
    "abcnet simulate quark-gluon o.h5 --events 1000000000000": "at most 100,000,000",
    "abcnet simulate pileup o.h5 --events 1 --npu 9-3": "an ascending range",
    "lcag evaluate layer.keras trees.h5 --out o": "layer.keras: is a model for the command abcnet",
    "lcag draw b-decay trees.h5 --out o.svg": "did you mean 'b-decays'?",
    "lcag train jets.h5 --out o": "jets.h5: holds jets, not trees",
    "lcag tune trees.h5 --model subsets --out o": "did you mean 'subset'?",
    "lcag inspect cut.h5": "truncated or damaged",
    "lcag simulate dec o.h5 --events 1 --table absent.dec": "absent.dec: no such file",
    "lcag simulate phasespace trees.h5 --events 1": "trees.h5: already exists",
}
LATE_ERRORS = {
    "abcnet evaluate pileup jets.h5 --out o": "jets.h5: is data for jet tagging, but the model is for particle",
    "abcnet predict quark-gluon pileup.h5 --out o.h5": "pileup.h5: is data for particle labelling",
    "abcnet export layer.keras --out o": "'NewFeatures' is not registered with Keras",
    "abcnet export option.keras --out o": "{'novel': 1}); unless it is damaged, upgrade abcnet-tf",
    "abcnet train jets.h5 --out run": "run: has format version 9",
    "abcnet tune jets.h5 --out search": "search: has format version 9",
    "abcnet train jets.h5 --model rate.json --out o": "did you mean 'schedule.learning_rate'?",
    "abcnet train jets.h5 --model huge.json --out o": "huge.json: the setting 'blocks' must be from 0 to 10,000",
    "lcag simulate dec o.h5 --events 1 --table two.dec": "have 3 to 16 leaves; change --min-leaves",
    "abcnet train jets.h5 --weighting 1e308,1 --out o": "each 0 or from 1e-12 to 1e12",
}


@pytest.fixture(scope="module")
def input_directory(sample_jets, tmp_path_factory):
    input_directory = tmp_path_factory.mktemp("mistakes")
    pileup = read_events(files("abcnet_tf") / "samples/pileup/dijets.h5", kind="pileup")[:2]
    for name, events, kind in (
        ("jets", sample_jets, "jets"),
        ("newer", sample_jets, "jets"),
        ("pileup", pileup, "pileup"),
    ):
        write_events(input_directory / f"{name}.h5", events, kind=kind)
    write_events(input_directory / "trees.h5", sample_jets, kind="trees")
    with h5py.File(input_directory / "newer.h5", "a") as file:
        file.attrs["format_version"] = 9
    model = files("abcnet_tf") / "shipped/quark-gluon.keras"
    for name, change in {"layer": (b"JetF", b"NewF"), "option": (b'"trainable"', b'"novel": 1, "trainable"')}.items():
        with zipfile.ZipFile(model) as old, zipfile.ZipFile(input_directory / f"{name}.keras", "w") as new:
            for member in old.namelist():
                new.writestr(member, old.read(member).replace(*change) if "config" in member else old.read(member))
    for name, content in {
        "empty.h5": b"",
        "cut.h5": (input_directory / "jets.h5").read_bytes()[:5000],
        "cut.keras": model.read_bytes()[:5000],
        "comma.json": b'{"preset": "paper",}',
        "rate.json": b'{"preset": "paper", "changes": {"learning_rate": 0.1}}',
        "huge.json": b'{"preset": "residual", "changes": {"blocks": 1000000000}}',
        "two.dec": b"Decay B0\n1 pi+ pi- PHSP;\nEnddecay\n",
        "run/run.json": b'{"format_version": 9}',
        "search/search.json": b'{"format_version": 9}',
    }.items():
        (input_directory / name).parent.mkdir(exist_ok=True)
        (input_directory / name).write_bytes(content)
    (input_directory / "loop").symlink_to("loop")
    return input_directory


@pytest.fixture(scope="module")
def sample_jets():
    return read_events(files("abcnet_tf") / "samples/quark_gluon/quark_gluon_test.h5", kind="jets")[:20]


def get_error_message(input_directory, line):
    program, *words = line.split()
    before = sorted(input_directory.rglob("*"))
    with chdir(input_directory):
        result = CliRunner().invoke(PROGRAMS[program], words, prog_name=program, catch_exceptions=False)
    assert (result.exit_code, result.stdout, sorted(input_directory.rglob("*"))) == (1, "", before)
    (message,) = result.stderr.splitlines()
    return message


@pytest.mark.parametrize(("line", "words"), (EARLY_ERRORS | LATE_ERRORS).items())
def test_a_mistake_gets_one_helpful_line(input_directory, line, words):
    assert words in get_error_message(input_directory, line)


@pytest.mark.parametrize(
    ("module", "line", "extra"),
    [
        ("tf2onnx", "abcnet export quark-gluon --format onnx --out o", "onnx"),
        ("pythia8mc", "abcnet simulate quark-gluon o.h5 --events 1", "simulate"),
        ("pythia8mc", "lcag simulate b-decays o.h5 --events 1", "simulate"),
    ],
)
def test_a_missing_extra_names_what_it_installs(input_directory, monkeypatch, module, line, extra):
    monkeypatch.setitem(sys.modules, module, None)
    declared = configparser.ConfigParser()
    declared.read(Path(__file__).parents[1] / "setup.cfg")
    packages = [entry.partition(";")[0] for entry in declared["options.extras_require"][extra].strip().splitlines()]
    suggested = shlex.split(get_error_message(input_directory, line).partition("run: pip install ")[2])
    assert list(map(Requirement, suggested)) == list(map(Requirement, packages))


def iterate_commands(group, *words):
    yield " ".join(words), group
    for name, command in getattr(group, "commands", {}).items():
        yield from iterate_commands(command, *words, name)


COMMANDS = {line: command for name, program in PROGRAMS.items() for line, command in iterate_commands(program, name)}


def test_help_needs_no_numpy_and_early_errors_no_tensorflow(input_directory):
    code = """
import json, sys
import abcnet_tf.cli, lcag_tf.cli
for status, forbidden, lines in json.loads(sys.argv[1]):
    for program, *words in map(str.split, lines):
        try:
            (abcnet_tf if program == "abcnet" else lcag_tf).cli.main(words)
        except SystemExit as end:
            assert end.code == status and not set(forbidden) & set(sys.modules), words
"""
    steps = [(0, ["numpy"], [f"{line} --help" for line in COMMANDS]), (1, ["keras", "tensorflow"], list(EARLY_ERRORS))]
    environment = {**os.environ, "PYTHONPATH": str(Path(abcnet_tf.__file__).parents[1])}
    result = subprocess.run(
        [sys.executable, "-c", code, json.dumps(steps)],
        cwd=input_directory,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert [line[:7] for line in result.stderr.splitlines()] == ["Error: "] * len(EARLY_ERRORS)


def test_the_help_explains_every_option_and_names_every_preset():
    options = [(line, option) for line, command in COMMANDS.items() for option in command.params]
    assert [(line, each.name) for line, each in options if isinstance(each, click.Option) and not each.help] == []
    assert set(abcnet_tf.cli.CONFIG.presets) == {*abcnet_tf.PRESETS, *abcnet_tf.PARTICLE_PRESETS}
    assert set(lcag_tf.cli.CONFIG.presets) == set(lcag_tf.PRESETS)
