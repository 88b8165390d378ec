import logging

import pytest

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.discovery import find_files
from abcnet_tf.core.io.event_files import write_events
from abcnet_tf.core.io.loading import DataSource
from tests.helpers import toy

LIST_NAMES = {"train": "train_files.txt", "test": "evaluate_files.txt"}


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def get_splits(root):
    files = find_files(root, ["*.h5", "*.npz"], LIST_NAMES).files
    return {file.path.relative_to(root).as_posix(): file.split for file in files}


@pytest.mark.parametrize(
    "expected",
    [
        {"train1.h5": "train", "x_validation.h5": "val", "a_test.h5": "test"},
        {"train/a.h5": "train", "val/b.h5": "val", "test/c.h5": "test"},
        {"train/qcd.h5": "train", "train/ttbar_test_2024.h5": "train", "test/like_train.h5": "test"},
        {"jetsTrain.h5": "train", "jetsVal.h5": "val", "jetsTest.h5": "test"},
        {"QCDTraining.h5": "train", "QCDvalid.h5": "val", "TESTING.h5": "test"},
        {"trainset.h5": "train", "valdata.h5": "val", "testSet2.h5": "test"},
        {"qgtrain.h5": "train", "qgtest.h5": "test"},
        {"trainqcd.h5": "train", "testtop.h5": "test"},
        {"jetstrain1M.h5": "train", "jetsval50k.h5": "val", "jetstest20k.h5": "test"},
        {"jets_trn.h5": "train", "jets_tst.h5": "test"},
        {"RelValTTbar/train.h5": "train", "RelValTTbar/test.h5": "test"},
        {"trainval.h5": "train", "test.h5": "test"},
        {"trainval/ttbar_test.h5": "train", "trainval/val.h5": "val", "test/a.h5": "test"},
        {"train_test_split/train.h5": "train", "train_test_split/test.h5": "test"},
        {"2024/qcd/Train/a.h5": "train", "2024/qcd/Test/a.h5": "test"},
    ],
)
def test_split_is_named_by_the_outermost_component(tmp_path, expected):
    assert get_splits(create_files(tmp_path, *expected)) == expected


def test_words_that_merely_contain_a_split_name_are_no_split(tmp_path):
    names = ["latest.h5", "interval.h5", "constrained.h5", "Eval.h5", "values.h5", "RelValQCD.h5"]
    assert get_splits(create_files(tmp_path, *names)) == dict.fromkeys(names)


def test_name_of_the_given_directory_is_no_split(tmp_path):
    assert get_splits(create_files(tmp_path / "test", "a.h5")) == {"a.h5": None}


def test_nested_files_and_unusual_extensions_are_found(tmp_path):
    names = ["one.h5", "qcd/x.h5", "top/deep/x.h5", "b.H5", "c.h5.1"]
    assert set(get_splits(create_files(tmp_path, *names, "notes.txt"))) == set(names)


def test_symlinked_directories_are_searched_once(tmp_path):
    root = create_files(tmp_path / "data", "a.h5")
    (root / "linked").symlink_to(create_files(tmp_path / "elsewhere", "b.h5"))
    (root / "loop").symlink_to(root)
    (root / "z_alias.h5").symlink_to(root / "a.h5")
    assert set(get_splits(root)) == {"a.h5", "linked/b.h5"}


def test_hidden_files_shards_and_checkpoints_are_not_data(tmp_path):
    create_files(tmp_path, "a.h5", "._a.h5", ".git/b.h5", "b.h5.shards/000000.h5", "run/run.json", "run/checkpoint.npz")
    assert set(get_splits(tmp_path)) == {"a.h5"}


def test_file_lists_assign_splits_in_nested_directories(tmp_path):
    create_files(tmp_path, "set/a.h5", "set/b.h5")
    (tmp_path / "set/TRAIN_FILES.TXT").write_text("a.h5\r\n", encoding="utf-8-sig")
    (tmp_path / "set/evaluate_files.txt").write_text("b.h5\n")
    assert get_splits(tmp_path) == {"set/a.h5": "train", "set/b.h5": "test"}


def test_uppercase_file_list_is_expanded(tmp_path):
    create_files(tmp_path, "a.h5", "b.h5")
    (tmp_path / "FILES.TXT").write_text("b.h5\na.h5\n")
    paths = find_files(tmp_path / "FILES.TXT", ["*.h5"], LIST_NAMES).get_paths("train")
    assert paths == [tmp_path / "b.h5", tmp_path / "a.h5"]


def test_files_without_a_split_serve_for_training_and_testing(tmp_path):
    files = find_files(create_files(tmp_path, "a.h5"), ["*.h5"])
    assert [len(files.get_paths(split)) for split in ("train", "val", "test")] == [1, 0, 1]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train.h5"], "no 'test' files"),
        (["test.h5", "other.h5"], "other.h5: is in a directory with splits"),
        (["test.h5", "more/other.h5"], "other.h5: is in a directory with splits"),
        (["train_test.h5"], r"names several splits \(test, train\)"),
        ([], "no data files"),
    ],
)
def test_ambiguous_directory_is_rejected(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        find_files(create_files(tmp_path, *names), ["*.h5"]).get_paths("test")


def test_one_file_in_two_splits_is_rejected(tmp_path):
    (create_files(tmp_path, "train.h5") / "test.h5").symlink_to("train.h5")
    with pytest.raises(InputError, match="is the same file as"):
        get_splits(tmp_path)


def test_dangling_symlink_is_rejected(tmp_path):
    (create_files(tmp_path, "a.h5") / "b.h5").symlink_to("unmounted/b.h5")
    with pytest.raises(InputError, match=r"b\.h5: no such file"):
        get_splits(tmp_path)


def test_file_count_of_each_split_is_logged(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("abcnet_tf"), "propagate", True)
    create_files(tmp_path, "train/a.h5", "train/b.h5", "test/a.h5")
    with caplog.at_level("INFO", "abcnet_tf"):
        DataSource(toy.TASK.data_spec, tmp_path).log_splits("test")
    assert set(caplog.messages) == {"Files: 2 train (not read), 1 test"}


def test_file_given_twice_is_trained_on_once(tmp_path):
    write_events(tmp_path / "a.h5", toy.make_toy_events(50), kind="toy")
    splits = toy.load_splits([tmp_path, tmp_path / "a.h5"])
    assert (len(splits.training), len(splits.validation)) == (45, 5)
