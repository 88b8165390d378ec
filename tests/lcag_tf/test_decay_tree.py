import numpy as np
import pytest

from abcnet_tf.core.errors import InputError
from lcag_tf import DecayTree

P4 = [[3, 0, 0, 5], [0, 0, 0, 2], [-3, 0, 0, 5], [0, 0, 0, 0]]
LCAG = [[0, 4, 2, -1], [4, 0, 4, -1], [2, 4, 0, -1], [-1, -1, -1, -1]]
LCAG_WITH_BACKGROUND = [[0, 0, 2, 1], [0, 0, 0, 0], [2, 0, 0, 2], [1, 0, 2, 0]]


def test_nodes_have_leaves_momentum_mass_and_probability():
    tree = DecayTree.from_lcag(LCAG, P4, 0.5, np.where(np.equal(LCAG, 2), 0.75, 1.0))
    assert [(node.leaves, node.mass, node.probability, node.generation) for node in tree.root.iterate_nodes()] == [
        ((0, 1, 2), 12, 1, 2),
        ((0, 2), 10, 0.75, 1),
        ((0,), 4, 1, 0),
        ((2,), 4, 1, 0),
        ((1,), 2, 1, 0),
    ]
    assert [node.p4.tolist() for node in tree.nodes] == [[0, 0, 0, 12], [0, 0, 0, 10]]
    assert tree.probability == 0.5


def test_lcag_is_in_pull_down_form():
    assert DecayTree.from_lcag(LCAG, P4).lcag.tolist() == [[0, 2, 1], [2, 0, 2], [1, 2, 0]]


@pytest.mark.parametrize(
    ("lcag", "expected"),
    [(LCAG, "(12 -> (10 -> #0 #2) #1)"), (LCAG_WITH_BACKGROUND, "(10 -> (4 -> #0 #3) #2); strays: #1")],
)
def test_unnamed_tree_prints_masses_and_indices(lcag, expected):
    assert str(DecayTree.from_lcag(lcag, P4)) == expected


def test_too_few_momenta_are_rejected():
    with pytest.raises(InputError, match="for each of 3 leaves"):
        DecayTree.from_lcag(LCAG, P4[:2])


def test_named_tree_prints_its_decay():
    ancestor = np.choose(LCAG_WITH_BACKGROUND, [0, -421, 521])
    tree = DecayTree.from_lcag(LCAG_WITH_BACKGROUND, P4, pdg_id=[-211, 22, -13, 321], ancestor=ancestor)
    assert str(tree) == "B+ -> (anti-D0 -> K+ pi-) mu+; strays: gamma"


def test_background_particle_is_outside_the_root():
    tree = DecayTree.from_lcag(LCAG_WITH_BACKGROUND, P4)
    assert (tree.root.leaves, tree.root.mass, [leaf.leaves for leaf in tree.strays]) == ((0, 2, 3), 10, [(1,)])
    assert tree.lcag.tolist() == LCAG_WITH_BACKGROUND
