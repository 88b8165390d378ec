import numpy as np
import pytest

from lcag_tf import DecayTree, species
from lcag_tf.data.records import Record, build_labelled_events, find_leaves, find_roots
from lcag_tf.lcag import from_tree


def make_record(*decays):
    """Convert nested lists [id, child, ...]. A float id is below the momentum threshold; otherwise px is the index."""
    rows = []

    def add_particle(particle, parent):
        pdg_id, *children = particle if isinstance(particle, list) else [particle]
        rows.append((int(pdg_id), parent, 0.049 if isinstance(pdg_id, float) else len(rows)))
        index = len(rows) - 1
        for child in children:
            add_particle(child, index)

    for decay in decays:
        add_particle(decay, -1)
    pdg_id, parent, px = map(np.array, zip(*rows, strict=True))
    return Record(pdg_id, parent, np.outer(px, [1.0, 0, 0, 1]))


def extract_trees(record, roots=species.B_MESONS):
    return build_labelled_events(find_leaves(record, find_roots(record, roots)), np.random.default_rng(0))


def format_trees(events):
    arrays = events.padded()
    rows = zip(*(arrays[name] for name in ("lcag", "p4", "pdg_id", "ancestor")), strict=True)
    return [str(DecayTree.from_lcag(lcag, p4, pdg_id=ids, ancestor=names)) for lcag, p4, ids, names in rows]


@pytest.mark.parametrize(
    ("decay", "text", "semileptonic"),
    [
        ([511, [-413, [-421, 321, -211], -211], -13, 14], "B0 -> (D*- -> (anti-D0 -> K+ pi-) pi-) mu+", True),
        ([521, [113, 211, -211], [311, [310, 211, -211]], 211], "B+ -> (K_S0 -> pi+ pi-) pi+ pi+ pi-", False),
        ([521, [-423, [-421, 321, -211], 22.0], 211], "B+ -> (anti-D0 -> K+ pi-) pi+", False),
        ([511, [-411, [130, 211, -211], 11, -12], [111, 22, 22.0], [2112, 2212]], "B0 -> e- gamma", False),
        ([511, [211, [-13, -11], 14], [22, 11, -11], -211], "B0 -> pi+ pi- gamma", False),
        ([511, [-511, [-511, [411, -321, 211, 211], -211]]], "anti-B0 -> (D+ -> K- pi+ pi+) pi-", False),
        ([521, [-15, 211, 211, -211, -16], 16], "tau+ -> pi+ pi+ pi-", True),
        ([523, [521, [-421, 321, -211], [24, -11, 12]], 22], "B+ -> (anti-D0 -> K+ pi-) e+", True),
    ],
)
def test_leaves_and_nodes_follow_the_rules(decay, text, semileptonic):
    events = extract_trees(make_record(decay))
    assert format_trees(events) == [text]
    assert events.per_event["semileptonic"].tolist() == [semileptonic]


def test_any_root_is_a_node_and_only_the_outermost_counts():
    record = make_record([300553, [511, [221, 22, 22], 22], [-511, 211, -211]], [221, 22, 22])
    assert format_trees(extract_trees(record, [300553])) == [
        "Upsilon(4S) -> (B0 -> gamma gamma gamma) (anti-B0 -> pi+ pi-)"
    ]
    assert format_trees(extract_trees(record, [221, 511])) == [
        "B0 -> gamma gamma gamma",
        "anti-B0 -> pi+ pi-",
        "eta -> gamma gamma",
    ]


def test_record_with_a_cycle_has_no_root():
    record = Record(np.array([511, 421, 211, 211]), np.array([1, 0, 1, 1]), np.ones((4, 4)))
    assert not len(find_roots(record, [511]))


def test_random_records_match_a_recursive_reference():
    rng = np.random.default_rng(0)

    def sample_decay(depth):
        pdg_id = rng.choice([22, 211, 130, 12, 111, 421, 113, 313] if depth < 4 else [22, -211]).item()
        child_count = 0 if depth >= 4 else rng.integers(1, 3)
        return [float(pdg_id) if rng.random() < 0.1 else pdg_id, *(sample_decay(depth + 1) for _ in range(child_count))]

    record = make_record(*([511, sample_decay(1), sample_decay(1), 321] for _ in range(150)))

    def find_subtrees(row):
        pdg_id = abs(record.pdg_id[row])
        if pdg_id in (22, 211, 321, 130, 12):
            return [int(row)] if pdg_id not in (130, 12) and record.p4[row, 0] > 0.05 else []
        trees = [tree for child in np.flatnonzero(record.parent == row) for tree in find_subtrees(child)]
        return [trees] if pdg_id in (111, 421, 511) and len(trees) > 1 else trees

    def renumber_leaves(tree, rows):
        return [renumber_leaves(child, rows) for child in tree] if isinstance(tree, list) else rows.index(tree)

    events = extract_trees(record)
    assert events.pairs["lcag"].max() >= 3
    for index, root in enumerate(np.flatnonzero(record.parent < 0)):
        event = events[index].padded()
        tree = renumber_leaves(find_subtrees(root)[0], event["p4"][0, :, 0].tolist())
        np.testing.assert_array_equal(event["lcag"][0], from_tree(tree))
