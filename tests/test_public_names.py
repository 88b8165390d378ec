"""Users rely on the public names, and the API reference is generated from their docstrings."""

import ast
import inspect
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import abcnet_tf

ROOT = Path(__file__).parents[1]
MODULES = [
    "abcnet_tf",
    "abcnet_tf.evaluation",
    "abcnet_tf.layers",
    "abcnet_tf.models",
    "abcnet_tf.pileup",
    "lcag_tf",
    "lcag_tf.layers",
    "lcag_tf.lcag",
    "lcag_tf.models",
]
#: Hooks that Keras, KerasTuner, click, TensorFlow or Python call by name, and the commands' entry point.
FRAMEWORK_NAMES = "_moments adapt build call fit invoke main make save search truncate uniform write"
#: Names that users' programs call.
DOCUMENTED_NAMES = """attention batches boost calibrate canonical children chunks compare concatenate draw evaluate
    export fault inputs inspect leaves load padded predict predictor reconstruct reweighted rotate segmenter space
    split subsample summary tagger train tune"""


def get_public_objects(module_name):
    module = import_module(module_name)
    if hasattr(module, "__all__"):
        return {name: getattr(module, name) for name in module.__all__}
    functions = inspect.getmembers(module, inspect.isfunction)
    return {name: value for name, value in functions if value.__module__ == module_name and name[0] != "_"}


@pytest.mark.parametrize("module_name", MODULES)
def test_api_page_lists_exactly_the_public_names(module_name):
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    tables = re.findall(
        rf"^\| (?:`[\w.]+`, )?`{re.escape(module_name)}`(?:, `[\w.]+`)? \|.*\n((?:\|.*\n)+)", page, re.M
    )
    first_cells = " ".join(re.findall(r"^\|(.*?)\|", "".join(tables), re.MULTILINE))
    actual = {name for name, value in get_public_objects(module_name).items() if not inspect.ismodule(value)}
    assert actual == set(re.findall(r"`(\w+)[`(]", first_cells))


@pytest.mark.parametrize("module_name", MODULES)
def test_public_functions_document_every_argument(module_name):
    missing = [
        f"{name}({parameter})"
        for name, value in get_public_objects(module_name).items()
        if inspect.isfunction(value)
        for parameter in inspect.signature(value).parameters
        if not re.search(rf"^\s+\**{parameter}:", value.__doc__, re.MULTILINE)
    ]
    assert missing == []


def test_function_names_have_several_words():
    allowed = {*FRAMEWORK_NAMES.split(), *DOCUMENTED_NAMES.split()}
    one_word_names = [
        f"{path.relative_to(ROOT)}:{node.name}"
        for directory in ("abcnet_tf", "lcag_tf", "scripts")
        for path in (ROOT / directory).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.FunctionDef)
        and re.fullmatch(r"_?[a-z0-9]+", node.name)
        and node.name not in allowed
        and not any(re.search("property|setter", ast.unparse(decorator)) for decorator in node.decorator_list)
    ]
    assert one_word_names == []


def test_loading_data_imports_no_tensorflow():
    script = """
import inspect, sys, abcnet_tf, lcag_tf
for package, name in ((abcnet_tf, "quark-gluon"), (abcnet_tf, "pileup"), (lcag_tf, "b-decays")):
    assert len(package.load(package.sample_path(name))) and inspect.signature(package.train)
print(sorted({"keras", "tensorflow"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize("package", ["abcnet_tf", "lcag_tf"])
def test_unknown_sample_is_rejected_with_the_known_ones(package):
    with pytest.raises(abcnet_tf.InputError, match=r"no sample 'jets'; choose from \w"):
        import_module(package).sample_path("jets")
