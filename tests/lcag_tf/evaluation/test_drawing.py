from xml.etree import ElementTree

import pytest

from lcag_tf import DecayTree
from lcag_tf.evaluation.drawing import draw_trees
from lcag_tf.lcag import from_tree

P4 = [[0, 0, 0, mass] for mass in (1, 2, 4, 8)]
TRUTH = DecayTree.from_lcag(from_tree([[0, 1], [2, 3]]), P4)
PREDICTED = DecayTree.from_lcag(from_tree([[[0, 1], 2], 3]), P4, 0.25)


def read_svg_texts(file):
    return [element.text for element in ElementTree.parse(file).iter("{http://www.w3.org/2000/svg}text")]


def test_unmatched_nodes_are_marked(tmp_path):
    draw_trees(tmp_path / "tree.svg", PREDICTED, TRUTH, title="<b>$a_1$ & c</b>")
    lines = read_svg_texts(tmp_path / "tree.svg")
    marked = [(line, lines[index + 1]) for index, line in enumerate(lines) if line in ("WRONG", "MISSED")]
    assert marked == [("WRONG", "m = 7"), ("MISSED", "m = 12")]
    assert {"Predicted, with probability 0.250: incorrect", "True", "<b>$a_1$ & c</b>"} <= set(lines)


@pytest.mark.parametrize(("truth", "tree_count"), [(None, 1), (PREDICTED, 2)])
def test_nothing_is_marked_without_truth_or_without_errors(tmp_path, truth, tree_count):
    draw_trees(tmp_path / "tree.svg", PREDICTED, truth)
    lines = read_svg_texts(tmp_path / "tree.svg")
    assert lines.count("m = 15") == tree_count
    assert not {"WRONG", "MISSED"} & set(lines)


def test_background_particle_is_drawn_outside_the_tree(tmp_path):
    lcag = [[0, 1, 0], [1, 0, 0], [0, 0, 0]]
    tree = DecayTree.from_lcag(lcag, P4[:3], pdg_id=[22, 22, 211], ancestor=[[0, 111, 0], [111, 0, 0], [0, 0, 0]])
    draw_trees(tmp_path / "tree.svg", tree, DecayTree.from_lcag(from_tree([[0, 1], 2]), P4[:3]))
    assert {"pi0", "#2  pi+  (background)", "pi0 -> gamma gamma; strays: pi+", "MISSED"} <= set(
        read_svg_texts(tmp_path / "tree.svg")
    )
