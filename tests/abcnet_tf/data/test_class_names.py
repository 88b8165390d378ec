import pytest

from abcnet_tf.data.class_names import find_positive_class, match_class_names


@pytest.mark.parametrize(
    ("names", "classes", "expected"),
    [
        ("q,g", "gluon,quark", [1, 0]),
        ("uds,g", "gluon,quark", [1, 0]),
        ("Light Jets,GLUONS", "gluon,quark", [1, 0]),
        ("is_quark,isGluon", "g,sud", [1, 0]),
        ("udsc,gluon", "gluon,quark", [1, 0]),
        ("not gluon,gluon", "gluon,quark", [1, 0]),
        ("not quark,quark", "not gluon,gluon", [1, 0]),
        ("not top,top", "top,qcd", [1, 0]),
        ("sig,bkg", "gluon,quark", [1, 0]),
        ("qcd,top", "signal,background", [1, 0]),
        ("b,c,light,g", "gluon,uds,charm,bottom", [3, 2, 1, 0]),
        ("Z,W", "wboson,zboson", [1, 0]),
        ("LV,PU", "pileup,leading vertex", [1, 0]),
        ("W+,W-", "W-,W+", [1, 0]),
        ("0,1", "gluon,quark", [0, 1]),
        ("0,2", "a,b,c", [0, 2]),
        ("1,21", "gluon,quark", [1, 0]),
        ("1,2,3,21", "q,g", [0, 0, 0, 1]),
        ("21", "gluon,quark", [0]),
        ("gluon,quark", "1,21", [1, 0]),
        ("gluon,quark", "0,1", [0, 1]),
        ("+1", "-1,1", [1]),
        ("True,False", "0,1", [1, 0]),
        ("1,21", ",".join(map(str, range(22))), [1, 21]),
    ],
)
def test_unambiguous_names_are_matched(names, classes, expected):
    matches = match_class_names(names.split(","), classes.split(","))
    assert [matches.get(name) for name in names.split(",")] == expected


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        ("1,2", "gluon,quark"),
        ("-1,1", "gluon,quark"),
        ("0,1", "1,2"),
        ("0,1", "quark,gluon"),
        ("0,1", "not gluon,gluon"),
        ("q,g", "0,1"),
        ("not gluon,gluon", "0,1"),
        ("W,Z", "0,1"),
        ("qcd,top", "gluon,quark"),
        ("gluon,top", "gluon,quark"),
        ("not top,top", "gluon,quark"),
        ("not gluon,gluon", "gluon,light,c,b"),
        ("5,21", "gluon,quark"),
    ],
)
def test_ambiguous_names_are_not_all_matched(names, classes):
    assert match_class_names(names.split(","), classes.split(",")).keys() < set(names.split(","))


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ("label_gluon", "gluon"),
        ("is_signal", "signal"),
        ("Jet_isQuark", "Quark"),
        ("gluon", "gluon"),
        ("truth_gluon", "gluon"),
        ("isgluon", "gluon"),
        ("g", "g"),
        ("non_gluon", "non_gluon"),
        ("quark_gluon", None),
        ("label", None),
        ("jet_label", None),
        ("label_id", None),
        ("isolation", None),
        ("y", None),
    ],
)
def test_lone_column_names_its_positive_class(column, expected):
    assert find_positive_class(column) == expected
