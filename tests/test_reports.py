"""Layout and escaping of report pages and their plots."""

import re
from html.parser import HTMLParser

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy.special import softmax

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.reporting.report import Plot, Report, Table
from abcnet_tf.core.reporting.style import STYLE
from abcnet_tf.evaluation import JetImages, Scores
from abcnet_tf.evaluation.segmentation.particle_report import build_particle_report
from abcnet_tf.evaluation.tagging.report import build_comparison_report, build_tagging_report

NAMES = ["<b>gluon & co", r"$\no{math$", "_hidden", "long_" * 30, *(f"class {n}" for n in range(8))]


def make_scores(classes, jets=240):
    labels = np.arange(jets) % classes
    probabilities = softmax(np.eye(classes)[labels] + np.random.default_rng(0).normal(size=(jets, classes)), axis=1)
    return Scores(probabilities, labels, np.ones(jets), NAMES[:classes])


def make_tagging_report():
    images = JetImages(dict.fromkeys(NAMES, np.ones((2, 3, 3))), np.arange(4), 0.05)
    return build_tagging_report(make_scores(12), {"multiplicity": np.arange(240)}, images)


def make_particle_report():
    scores = make_scores(12)
    return build_particle_report([(Events(np.full(24, 10), {"label": scores.labels}), scores.probabilities)], NAMES)


def make_comparison_report():
    return build_comparison_report(dict.fromkeys(NAMES[:10], make_scores(2)))


@pytest.fixture(scope="module", params=[make_tagging_report, make_particle_report, make_comparison_report])
def figures(request):
    """The ROC and calibration plots of a report, each with ten curves."""
    figures = []
    for section in request.param().sections:
        if isinstance(section, Plot) and section.name in ("roc", "calibration"):
            with mpl.rc_context(STYLE):
                figures.append(Figure(figsize=section.size))
                section.draw(figures[-1])
                FigureCanvasAgg(figures[-1]).draw()
    assert figures
    return figures


def test_legend_shows_names_with_special_characters(figures):
    for figure in figures:
        texts = [text.get_text().strip() for text in figure.legends[0].get_texts()]
        assert len(texts) == 10
        assert all(map(str.startswith, texts, NAMES[:3], strict=False))


def test_legend_fits_below_the_axes(figures):
    for figure in figures:
        box = figure.legends[0].get_window_extent()
        assert 0 <= box.x0 < box.x1 <= figure.bbox.x1
        assert 0 <= box.y0 < box.y1 <= figure.axes[0].get_tightbbox().y0


def test_axes_are_labelled(figures):
    assert all(figure.axes[0].get_xlabel() and figure.axes[0].get_ylabel() for figure in figures)


def test_each_curve_has_an_error_band_or_bars(figures):
    assert {len(figure.axes[0].collections) for figure in figures} == {10}


def test_curves_differ_in_line_style(figures):
    for figure in figures:
        curves = [line for line in figure.axes[0].lines if line.get_color() != "grey"]
        assert len({line.get_linestyle() for line in curves[:4]}) == 4


MARKUP = '<img src="x"> & $a$'


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """A report page with `MARKUP` in all 12 of its text fields."""
    directory = tmp_path_factory.mktemp("report")
    table = Table(MARKUP, [MARKUP], [[MARKUP]], MARKUP)
    plot = Plot("plot", MARKUP, lambda figure: figure.suptitle(NAMES[1]), MARKUP)
    metrics = {"events": 1, "width": {"abcnet": 1.0, MARKUP: 2.0}}
    Report(MARKUP, metrics, {"width": MARKUP}, [table, plot], [MARKUP], {"Data": f"{MARKUP}\udce9"}).write(directory)
    return (directory / "report.html").read_text(encoding="utf-8")


def test_page_escapes_user_text(page):
    texts = []
    parser = HTMLParser()
    parser.handle_data = texts.append
    parser.feed(page)
    assert sum(MARKUP in text for text in texts) == 12


def test_page_loads_no_external_resource(page):
    links = []
    parser = HTMLParser()
    parser.handle_starttag = lambda _, pairs: links.extend(value for key, value in pairs if key in ("src", "href"))
    parser.feed(page)
    assert [link[:5] for link in links] == ["data:", "data:"]
    assert "default-src 'none'" in page
    assert not re.search(r"<script|url\(|@import", page)


def test_write_takes_its_documented_keyword(tmp_path):
    Report("Title", {"events": 3}, {}).write(folder=tmp_path / "report")
    assert sorted(path.name for path in (tmp_path / "report").iterdir()) == ["metrics.json", "report.html"]
