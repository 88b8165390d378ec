"""The docs' examples run, their commands parse, and their links lead somewhere.

Each page's `python` blocks run in order, in an empty directory, unless the line before the fence is `<!-- not run -->`.
The tutorials' `sh` blocks run too.
"""

import doctest
import json
import logging
import re
import shlex
import subprocess
from importlib import import_module
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import click
import keras
import keras_tuner
import numpy as np
import pytest
import uproot
from click.testing import CliRunner
from markdown_it import MarkdownIt
from sklearn.metrics import roc_auc_score

import abcnet_tf
import lcag_tf
from abcnet_tf.cli import main as abcnet
from lcag_tf.cli import main as lcag

ROOT = Path(__file__).parents[1]
PAGES = [page.relative_to(ROOT).as_posix() for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))]
PROGRAMS = {"abcnet": abcnet, "lcag": lcag}
NOT_RUN = "<!-- not run -->"
#: A command that begins a line, after any variables or `exec`.
COMMAND = re.compile(r"^[ \t]*(?:\w+=\S+ |exec )*((?:abcnet|lcag) .*)", re.MULTILINE)


class Block(NamedTuple):
    language: str
    text: str
    line: int
    runs: bool


def parse_markdown(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def get_code_blocks(page):
    lines = ["", *(ROOT / page).read_text(encoding="utf-8").splitlines()]
    return [
        Block(fence.info, fence.content.replace("\\\n", ""), fence.map[0] + 1, lines[fence.map[0]].strip() != NOT_RUN)
        for fence in parse_markdown(page)
        if fence.type == "fence"
    ]


def split_command(command):
    """Split as the shell would, with any `$(...)` replaced by its output."""
    command = re.sub(r"\$\(((?:abcnet|lcag) [^)]*)\)", lambda inner: run_command(inner[1]).strip(), command)
    if command.count("'") % 2:  # The end of a script that is quoted as a whole.
        command = command.removesuffix("'")
    return [word for word in shlex.split(command, comments=True) if word != "&"]


def run_command(command):
    program, *arguments = split_command(command)
    result = CliRunner().invoke(PROGRAMS[program], arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"{command}\n{result.output}"
    print(result.output)
    return result.stdout


def run_page(page, *, shell=False):
    """Returns the names that its Python blocks define."""
    names = {"__name__": "__main__"}
    keras.utils.set_random_seed(0)
    for block in get_code_blocks(page):
        if block.language == "python":
            code = compile("\n" * block.line + block.text, ROOT / page, "exec")
            if block.runs:
                exec(code, names)
        elif block.language == "pycon" and block.runs:
            assert_examples_pass(doctest.DocTestParser().get_doctest(block.text, names, page, page, block.line))
        elif block.language == "sh" and block.runs and shell:
            for index, part in enumerate(COMMAND.split(block.text)):
                if index % 2:
                    run_command(part)
                else:
                    subprocess.run(["bash", "-ec", part], check=True)
    return names


def assert_examples_pass(test):
    messages = []
    assert not doctest.DocTestRunner(verbose=False).run(test, out=messages.append).failed, "".join(messages)


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for logger in map(logging.getLogger, ("abcnet_tf", "lcag_tf")):  # The commands take these over.
        monkeypatch.setattr(logger, "handlers", [])
        monkeypatch.setattr(logger, "propagate", True)


@pytest.mark.parametrize("page", [page for page in PAGES if "/tutorials/" not in page])
def test_python_blocks(page):
    run_page(page)


def test_every_tutorial_has_a_test_below():
    assert {Path(page).stem for page in PAGES if "/tutorials/" in page} == {"root-file", "own-network", "own-decay"}


def test_tutorial_root_file():
    run_page("docs/tutorials/root-file.md", shell=True)
    with uproot.open("events.root:Events") as events, uproot.open("friend.root:Scores") as friend:
        np.testing.assert_array_equal(friend["nJet"].array(), events["nJet"].array())
        score = np.concatenate(friend["Jet_quarkScore"].array(library="np"))
        is_quark = np.concatenate(events["Jet_partonFlavour"].array(library="np")) != 21
    assert roc_auc_score(is_quark, score) > 0.88  # Scores beside the wrong jets would give 0.5.


def test_tutorial_own_network():
    assert run_page("docs/tutorials/own-network.md", shell=True)["auc"] > 0.8


def test_tutorial_own_decay():
    run_page("docs/tutorials/own-decay.md", shell=True)
    assert json.loads(Path("report/metrics.json").read_text())["perfect_lcag"] > 0.8
    assert "Predicted, with probability" in Path("decay.svg").read_text(encoding="utf-8")


def parse_command(command):
    name, *arguments = split_command(command)
    program = PROGRAMS[name]
    while isinstance(program, click.Group) and not arguments[0].startswith("-"):
        name, program, arguments = program.resolve_command(click.Context(program), arguments)
    for file in re.findall(r"--topologies (\S+\.\w+)", command):  # Parsing looks for it.
        Path(file).touch()
    program.make_context(name, ["1" if re.fullmatch("[A-Z]+", word) else word for word in arguments])  # `--minutes M`


@pytest.mark.parametrize("page", PAGES)
def test_commands_parse(page):
    for block in get_code_blocks(page):
        for command in COMMAND.findall(block.text) if block.language == "sh" else ():
            parse_command(command)


@pytest.mark.parametrize("command", ["lcag drew a b --out c", "lcag draw a b", "abcnet tune a --out b --trails 2"])
def test_a_wrong_command_does_not_parse(command):
    with pytest.raises(click.UsageError):
        parse_command(command)


def get_anchors(page):
    """Return the anchors that GitHub generates for the headings."""
    actual = parse_markdown(page)
    headings = [actual[index + 1].content for index, token in enumerate(actual) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_resolve(page):
    inline = [child for token in parse_markdown(page) for child in token.children or ()]
    for link in filter(None, (child.attrs.get("href", child.attrs.get("src")) for child in inline)):
        if not (url := urlsplit(link)).scheme:
            target = (ROOT / page).parent / unquote(url.path) if url.path else ROOT / page
            assert target.exists(), link
            assert not url.fragment or unquote(url.fragment) in get_anchors(target), link


def find_modules_with_examples():
    sources = sorted([*ROOT.glob("abcnet_tf/**/*.py"), *ROOT.glob("lcag_tf/**/*.py")])
    with_examples = [source for source in sources if ">>> " in source.read_text(encoding="utf-8")]
    return [".".join(source.relative_to(ROOT).with_suffix("").parts) for source in with_examples]


def get_public_names(*modules):
    return {name: getattr(module, name) for module in modules for name in module.__all__}


@pytest.fixture(scope="module")
def doctest_globals():
    """What each package's docstrings use without making it: its public names, and a few events in each form."""
    common = {
        "np": np,
        "keras": keras,
        "keras_tuner": keras_tuner,
        "abcnet_tf": abcnet_tf,
        "Batches": abcnet_tf.Batches,
    }
    jets = get_public_names(abcnet_tf, abcnet_tf.layers, abcnet_tf.models)
    training, validation = abcnet_tf.load(abcnet_tf.sample_path("quark-gluon"))[:20].split(0.5)
    events = abcnet_tf.load(abcnet_tf.sample_path("pileup"))[:1]
    p4, charged, label = (events.particles[name] for name in ("p4", "charged", "label"))
    jets |= {"training": training, "validation": validation, "events": events}
    jets |= {"p4": p4, "charged": charged, "vertex": 1 - label}

    trees = get_public_names(lcag_tf, lcag_tf.layers, lcag_tf.models)
    events = lcag_tf.load(lcag_tf.sample_path("phasespace"))[:20]
    p4 = events.particles["p4"][None, :3]
    mask = np.ones((1, 3), bool)
    leaves = lcag_tf.layers.LeafEncoder(64)(lcag_tf.layers.MomentumFit()(p4, mask), mask)
    subsets = lcag_tf.layers.SubsetScorer(64)(leaves, np.array([[[1.0, 1, 0], [0, 1, 1], [1, 1, 1]]]))
    trees |= {"events": events, "p4": p4, "mask": mask, "leaves": leaves, "subsets": subsets}
    return {"abcnet_tf": common | jets, "lcag_tf": common | trees}


@pytest.mark.parametrize("name", find_modules_with_examples())
def test_docstring_examples(name, doctest_globals):
    module = import_module(name)
    names = vars(module) | doctest_globals[name.partition(".")[0]]
    actual = [test for test in doctest.DocTestFinder().find(module, globs=names) if test.examples]
    assert actual
    for test in actual:
        assert_examples_pass(test)
