import json

import numpy as np
import pytest

from abcnet_tf.core.errors import InputError
from lcag_tf.lcag import canonical, leaves
from lcag_tf.simulate.topologies import random_topologies, read_topologies

PAIR = {"mass": 10, "children": [{"mass": 1}, {"mass": 2}]}


def iterate_decays(topology):
    if "children" in topology:
        yield topology["mass"], [child["mass"] for child in topology["children"]]
        for child in topology["children"]:
            yield from iterate_decays(child)


def make_chain(depth):
    return {"mass": depth + 1, "children": [make_chain(depth - 1), {"mass": 0}]} if depth else {"mass": 0}


def test_default_topologies_have_the_published_sizes():
    topologies = random_topologies(200)
    sizes = np.array([len(leaves(topology)) for topology in topologies])
    assert 8 < sizes.mean() < 9
    assert 0.65 < np.mean(sizes <= 10) < 0.85


def test_topologies_are_distinct_and_kinematically_allowed():
    topologies = random_topologies(200)
    assert len(set(map(canonical, topologies))) == 200
    assert all(
        2 <= len(child_masses) <= 5 and sum(child_masses) < mass
        for topology in topologies
        for mass, child_masses in iterate_decays(topology)
    )


def test_topologies_depend_only_on_the_seed():
    assert random_topologies(200) == random_topologies(200) != random_topologies(200, seed=1)


def test_child_counts_match_the_published_topologies(samples):
    published = read_topologies(samples / "trees/benchmark_topologies.json")
    fractions = []
    for topologies in (published, random_topologies(200)):
        bodies = [len(child_masses) for topology in topologies for _, child_masses in iterate_decays(topology)]
        fractions.append(np.bincount(bodies, minlength=6) / len(bodies))
    np.testing.assert_allclose(*fractions, atol=0.05)


def test_excluded_topologies_are_never_drawn():
    # Two leaves of five masses make 15 unordered pairs.
    first = random_topologies(10, max_leaves=2)
    rest = random_topologies(5, max_leaves=2, exclude=first)
    assert len({tuple(sorted(leaf["mass"] for leaf in leaves(topology))) for topology in first + rest}) == 15
    with pytest.raises(InputError, match="found only 0 distinct topologies"):
        random_topologies(1, max_leaves=2, exclude=first + rest)


def test_file_with_a_bom_and_crlf(tmp_path):
    file = tmp_path / "décays 1.json"
    file.write_bytes(
        b"\xef\xbb\xbf\r\n" + json.dumps([PAIR, make_chain(32)], indent=1).replace("\n", "\r\n\r\n").encode()
    )
    assert read_topologies(file) == [PAIR, make_chain(32)]


def test_file_with_a_single_topology(tmp_path):
    file = tmp_path / "single.json"
    file.write_text(json.dumps(PAIR))
    assert read_topologies(file) == [PAIR]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([PAIR, {**PAIR, "mass": 3}], "topology 1: impossible decay: mass 3 is not above 1 + 2"),
        ([], "has no topologies"),
        ([{"mass": 5}], "2 to 40 leaves, but has 1"),
        ([{"mass": 99, "children": [{"mass": 9, "children": [{"mass": 0}] * 5}] * 9}], "but has 45"),
        ([{"mass": 5, "children": [{"mass": 1}]}], "2 to 10 children"),
        ([{"mass": 5, "children": [{"mass": 0}] * 11}], "2 to 10 children"),
        ([{"mass": 5, "childs": []}], "unknown key 'childs'"),
        ([{**PAIR, "mass": "10"}], "a number from 0 to 1e+15"),
        ([{**PAIR, "mass": float("nan")}], "a number from 0 to 1e+15"),
        ([{**PAIR, "mass": 10**400}], "a number from 0 to 1e+15"),
        ([{**PAIR, "width": -1}], "a number from 0 to 1e+15"),
        ([{"mass": 5, "children": [{"mass": 1, "width": 0.1}, {"mass": 1}]}], "has a width, but no children"),
        ([{**PAIR, "name": 7}], "name must be a string"),
        ([[1, 2]], 'an object with a "mass"'),
        ([make_chain(33)], "more than 32 generations"),
        pytest.param(b"[" * 100_000, "more than 32 generations", id="deep"),
        (b'[{"mass": ', "is not JSON"),
        (b"\x80\x04\xff\xfe\xfd", "is not JSON"),
    ],
)
def test_invalid_file_is_rejected_with_its_name(tmp_path, content, message):
    file = tmp_path / "bad.json"
    file.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    with pytest.raises(InputError) as caught:
        read_topologies(file)
    assert str(caught.value).startswith(f"{file}: ")
    assert message in str(caught.value)
