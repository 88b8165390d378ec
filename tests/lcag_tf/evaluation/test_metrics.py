import json

import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve

from lcag_tf.evaluation.comparison import Candidates, compare_trees
from lcag_tf.evaluation.estimators import compute_purity_curve, measure_calibration_gap, measure_fraction
from lcag_tf.evaluation.metrics import compute_tree_metrics
from lcag_tf.evaluation.report import build_tree_report
from lcag_tf.lcag import from_tree


def make_padded_lcags(trees, width):
    return np.array([np.pad(matrix, (0, width - len(matrix)), constant_values=-1) for matrix in map(from_tree, trees)])


def make_outputs(lcag, probability):
    return {"lcag": lcag, "probability": np.array(probability), "node_probability": lcag / 100}


def sample_tree_with_nodes(leaf_count, rng):
    """Return a random tree, and the leaf sets of its inner nodes below the root."""
    forest = [(leaf, {leaf}) for leaf in range(leaf_count)]
    nodes = []
    while len(forest) > 1:
        rng.shuffle(forest)
        child_count = rng.choice([2, 2, 3])
        subtrees, leaf_sets = zip(*forest[:child_count], strict=True)
        nodes.append(set().union(*leaf_sets))
        forest = [*forest[child_count:], (list(subtrees), nodes[-1])]
    ((tree, _),) = forest
    return tree, nodes[:-1]


def compare_named_events(indices, **columns):
    """Compare copies of three events with PDG ids, background particles and decay types."""
    truth = make_padded_lcags([[[0, 1], 2, 3], [[0, 1], 2], [[0, 1], 2]], 4)
    predicted = make_padded_lcags([[[0, 1], 2, 3], [[0, 1], 2], [0, 1, 2]], 4)
    for matrices, event, leaf in ((truth, 0, 3), (predicted, 0, 3), (predicted, 2, 2)):
        matrices[event, leaf] = np.minimum(matrices[event, leaf], 0)
        matrices[event, :, leaf] = matrices[event, leaf]
    inner_ids = np.array([421, -421, 111])[:, None, None]
    predicted_ids = np.select([predicted == 1, predicted == 2], [inner_ids, 511], predicted)[indices]
    columns |= {
        "ancestor": np.select([truth == 1, truth == 2], [421, 511], truth)[indices],
        "semileptonic": np.array([True, False, False])[indices],
        "p4": np.ones((len(indices), 4, 4)) * [0, 0, 0, 1],
    }
    outputs = make_outputs(predicted[indices], np.array([0.9, 0.8, 0.7])[indices])
    outputs |= {"ancestor": predicted_ids, "stray_probability": None, "raw_lcag": predicted[indices]}
    return compare_trees(truth[indices], outputs, columns)


def assert_metrics_equal(actual, expected):
    for name, value in expected.items():
        assert actual[name] == pytest.approx(value, nan_ok=True), name


def select_fractions(metrics):
    """Return the metrics that are neither counts nor errors."""
    return {
        name: value
        for name, value in metrics.items()
        if not name.startswith(("events", "nodes_by")) and "_error" not in name
    }


@pytest.fixture(scope="module")
def example_metrics():
    truth = make_padded_lcags([[0, 1], [[0, 1], 2], [[0, 1], 2], [[0, 1], [2, 3]]], 4)
    predicted = make_padded_lcags([[0, 1], [[0, 1], 2], [0, [1, 2]], [[0, 1], [2, 3]]], 4)
    raw = np.where(truth > 0, truth, 7)
    raw[1, :3, :3] = [[0, 1, 1], [1, 0, 2], [1, 2, 0]]
    raw[2, :3, :3] = [[0, 1, 3], [1, 0, 3], [3, 3, 0]]
    return compute_tree_metrics(
        compare_trees(truth, {**make_outputs(predicted, [1.0, 0.9, 0.6, 0.5]), "raw_lcag": raw})
    )


def test_metrics_of_a_worked_example(example_metrics):
    expected = {
        "events": 4,
        "perfect_lcag": 3 / 4,
        "accuracy": 11 / 13,
        "valid_trees": 1,
        "by_leaves": {"2": 1, "3": 1 / 2, "4": 1},
        "up_to_leaves": {"2": 1, "3": 2 / 3, "4": 3 / 4},
        "events_by_leaves": {"2": 1, "3": 2, "4": 1},
        "efficiency_at_90": 2 / 4,
        "raw_perfect_lcag": 2 / 4,
        "raw_accuracy": 10 / 13,
        "raw_valid_trees": 3 / 4,
        "tree_calibration_gap": np.nan,
    }
    assert_metrics_equal(example_metrics, expected)


def test_every_fraction_has_an_error(example_metrics):
    assert {f"{name}_error" for name in select_fractions(example_metrics)} <= set(example_metrics)


def test_metrics_of_names_background_and_decay_types():
    expected = {
        "perfect_lcag": 2 / 3,
        "perfect_decay": 1 / 3,
        "valid_trees": 1,
        "accuracy": 20 / 24,
        "stray_efficiency": 1,
        "stray_purity": 1 / 2,
        "by_type": {"hadronic": 1 / 2, "semileptonic": 1},
        "nodes_by_name": {"D0": 3, "B0": 3, "pi0": 0},
        "node_efficiency": {"D0": 1, "B0": 2 / 3, "pi0": np.nan},
        "named_node_efficiency": {"D0": 1 / 3, "B0": 2 / 3, "pi0": np.nan},
        "node_purity": {"D0": 1 / 2, "B0": 1, "pi0": 0},
    }
    assert_metrics_equal(compute_tree_metrics(compare_named_events([0, 1, 2])), expected)


def test_node_mass_is_that_of_its_leaves():
    assert sorted(compare_named_events([0, 1, 2]).predicted_nodes.mass) == [2, 2, 2, 3, 3]


def test_node_is_correct_exactly_if_its_leaves_form_a_true_node():
    rng = np.random.default_rng(0)
    leaf_counts = [1, 2, 40, 40, *rng.integers(3, 8, 200)]
    truths = [sample_tree_with_nodes(count, rng) for count in leaf_counts]
    predictions = [sample_tree_with_nodes(count, rng) for count in leaf_counts]
    predictions[2] = truths[2]
    truth = make_padded_lcags([tree for tree, _ in truths], 40)
    predicted = make_padded_lcags([tree for tree, _ in predictions], 40)
    expected = [
        (matrix[np.ix_(list(node), list(node))].max() / 100, node in true_nodes)
        for matrix, (_, nodes), (_, true_nodes) in zip(predicted, predictions, truths, strict=True)
        for node in nodes
    ]
    actual = compare_trees(truth, make_outputs(predicted, np.ones(len(leaf_counts)))).nodes
    assert sorted(zip(actual.probability, actual.right, strict=True)) == sorted(expected)


@pytest.mark.parametrize(
    ("indices", "weights"), [([0, 1, 2], [3, 1, 2]), ([0, 1, 2, 0, 2], [4, 1, 5, -1, -3])], ids=["positive", "signed"]
)
def test_integer_weights_equal_repeated_events(indices, weights):
    expected = compute_tree_metrics(compare_named_events([0, 0, 0, 1, 2, 2]))
    actual = compute_tree_metrics(compare_named_events(indices, weight=np.array(weights, dtype=float)))
    assert_metrics_equal(actual, select_fractions(expected))


def test_constant_weight_changes_no_value_and_no_error():
    indices = [0, 1, 2] * 400
    actual = compute_tree_metrics(compare_named_events(indices, weight=np.full(1200, 1e-9)))
    assert_metrics_equal(actual, compute_tree_metrics(compare_named_events(indices)))


def test_error_of_a_weighted_fraction_matches_its_spread():
    rng = np.random.default_rng(0)
    passed = rng.random((2000, 1000)) < 0.3
    weights = rng.exponential(1 + 2 * passed) * rng.choice([1, -1], passed.shape, p=[0.8, 0.2])
    values, errors = np.array(list(map(measure_fraction, passed, weights, strict=True))).T
    assert errors.mean() == pytest.approx(values.std(), rel=0.05)


def test_purity_curve_matches_scikit_learn():
    rng = np.random.default_rng(0)
    probability = rng.integers(20, size=300) / 20
    candidates = Candidates(probability, rng.random(300) < probability, rng.exponential(size=300))
    precision, recall, _ = precision_recall_curve(candidates.right, probability, sample_weight=candidates.weight)
    curve = compute_purity_curve(candidates)
    np.testing.assert_allclose(curve.purity, precision[:-1])
    np.testing.assert_allclose(curve.efficiency, recall[:-1] * np.average(candidates.right, weights=candidates.weight))


def test_calibration_gap_ignores_sparse_bins():
    probability = np.repeat([0.25, 0.55, 0.95], [1000, 10, 400])
    is_correct = np.concatenate([np.arange(1000) < 260, np.zeros(10, bool), np.arange(400) < 320])
    actual = measure_calibration_gap(Candidates(probability, is_correct, np.ones(1410)))
    assert actual == pytest.approx((0.15, 0.02), abs=1e-4)


def test_calibration_gap_is_weighted():
    is_correct = np.arange(1000) < 500
    actual = measure_calibration_gap(Candidates(np.full(1000, 0.5), is_correct, np.where(is_correct, 3.0, 1.0)))
    assert actual.value == pytest.approx(0.25)


def test_report_with_a_negative_total_in_a_group(tmp_path):
    build_tree_report(compare_named_events([0, 1, 2], weight=np.array([-1.0, 3, 1]))).write(tmp_path / "out")
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert metrics["by_type"] == {"hadronic": 0.75, "semileptonic": None}
    assert "event weights, of which 1 are negative" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(("truth", "predicted", "score"), [(0, 0, 1), ([[0, 1], 2], [0, 1, 2], 0)])
def test_report_on_one_leaf_and_on_no_correct_tree(tmp_path, truth, predicted, score):
    outputs = make_outputs(make_padded_lcags([predicted], 3), [0.5])
    build_tree_report(compare_trees(make_padded_lcags([truth], 3), outputs)).write(tmp_path / "out")
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert (metrics["perfect_lcag"], metrics["efficiency_at_99"], metrics["node_calibration_gap"]) == (
        score,
        score,
        None,
    )
