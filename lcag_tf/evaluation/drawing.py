"""A drawing of a predicted tree, beside the true one."""

import textwrap
from pathlib import Path
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.reporting.style import COLOURS, STYLE, format_plot_label
from abcnet_tf.core.system.output_files import PathArg, check_output_path, write_atomically
from lcag_tf.decay_tree import DecayTree, Node

SUFFIXES = (".svg", ".pdf", ".png")
_MATCHED_BOX = {"boxstyle": "round,pad=0.3", "facecolor": "white", "edgecolor": COLOURS[0]}
_UNMATCHED_BOX = {"boxstyle": "square,pad=0.3", "facecolor": "#FCEBDD", "edgecolor": COLOURS[1], "ls": "--", "lw": 1.8}
#: The x coordinate of the leaves' labels. A node's x coordinate is its generation.
_LEAF_LABEL_X = -0.06


class _Spacing(NamedTuple):
    """The distances between generations and between leaves, in inches."""

    column: float
    row: float


_UNNAMED_SPACING = _Spacing(column=1.05, row=0.36)
_NAMED_SPACING = _Spacing(column=1.25, row=0.45)


def check_drawing_path(output_path: PathArg) -> None:
    """Raise an `InputError` unless `output_path` has one of `SUFFIXES` and does not exist."""
    if Path(output_path).suffix.lower() not in SUFFIXES:
        raise InputError(f"a drawing's name must end in one of {', '.join(SUFFIXES)}", file=output_path)
    check_output_path(output_path)


def draw_trees(output_path: PathArg, predicted: DecayTree, truth: DecayTree | None = None, *, title: str = "") -> None:
    """Write a drawing of one event. A node that only one of the two trees has is dashed, and marked WRONG or MISSED.

    Args:
        output_path: The .svg, .pdf or .png file to write.
        predicted: The predicted tree.
        truth: The true tree, to draw beside it.
        title: The heading.
    """
    check_drawing_path(output_path)
    trees = [predicted] if truth is None else [predicted, truth]
    matched_nodes = set.intersection(*({node.leaves for node in tree.nodes} for tree in trees))
    result = "" if truth is None else ": correct" if np.array_equal(predicted.lcag, truth.lcag) else ": incorrect"
    headings = (f"Predicted, with probability {predicted.probability:.3f}{result}", "True")
    has_names = any(node.name for tree in trees for node in tree.nodes)
    spacing = _NAMED_SPACING if has_names else _UNNAMED_SPACING
    widths = [max(spacing.column * (tree.root.generation + 1.8), 3.6) for tree in trees]
    row_count = len(predicted.root.leaves) + len(predicted.strays)
    style = {**STYLE, "svg.fonttype": "none", "font.size": 9}
    with mpl.rc_context(style), write_atomically(output_path) as temporary_path:
        figure = Figure(figsize=(sum(widths), spacing.row * row_count + 1.2))
        (panels,) = figure.subplots(1, len(trees), squeeze=False, width_ratios=widths)
        for axes, tree, heading, width in zip(panels, trees, headings, widths, strict=False):
            _draw_node(axes, tree.root, 0, matched_nodes, is_prediction=tree is predicted)
            for row, leaf in enumerate(tree.strays, start=len(tree.root.leaves)):
                label = f"{_format_leaf(leaf)}  (background)"
                axes.text(_LEAF_LABEL_X, row, label, va="center", color="0.4", style="italic")
            if tree.root.name:
                text = textwrap.fill(str(tree), int(12 * width), break_on_hyphens=False)
                axes.text(0.5, 0, text, ha="center", va="top", transform=axes.transAxes)
            axes.set(title=heading, xlim=(width / spacing.column - 1.2, -1.2), ylim=(row_count - 0.4, -0.6))
            axes.set_axis_off()
        figure.suptitle(format_plot_label(title, int(10 * sum(widths))) + "\nMasses in GeV" * has_names)
        figure.savefig(temporary_path, dpi=150, bbox_inches="tight")


def _draw_node(axes: Axes, node: Node, row: int, matched_nodes: set[tuple[int, ...]], *, is_prediction: bool) -> float:
    """Draw a subtree, with its leaves from `row` downwards, and return the y coordinate of its root."""
    if not node.children:
        axes.text(_LEAF_LABEL_X, row, _format_leaf(node), va="center")
        return row
    child_ys = []
    for child in node.children:
        child_ys.append(_draw_node(axes, child, row, matched_nodes, is_prediction=is_prediction))
        row += len(child.leaves)
    x = node.generation
    y = (min(child_ys) + max(child_ys)) / 2
    for child, child_y in zip(node.children, child_ys, strict=True):
        axes.plot([x, x - 0.5, x - 0.5, child.generation], [y, y, child_y, child_y], "0.45", lw=1)
    lines = [f"m = {_format_mass(node)}", *([f"prob {node.probability:.2f}"] if is_prediction else [])]
    if node.name:
        lines.insert(0, node.name)
    is_matched = node.leaves in matched_nodes
    if not is_matched:
        lines.insert(0, "WRONG" if is_prediction else "MISSED")
    axes.text(x, y, "\n".join(lines), ha="center", va="center", bbox=_MATCHED_BOX if is_matched else _UNMATCHED_BOX)
    return y


def _format_leaf(node: Node) -> str:
    return f"#{node.leaves[0]}  {node.name or 'm = ' + _format_mass(node)}"


def _format_mass(node: Node) -> str:
    """Return four significant digits, or 0 for a mass within the float32 rounding error of the momenta."""
    *_, energy = node.p4
    return f"{node.mass:.4g}" if node.mass > 1e-3 * energy else "0"
