import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import abcnet_tf


@pytest.mark.parametrize(("name", "min_auc"), [("quark-gluon", 0.89), ("quark-gluon-kinematic", 0.87)])
def test_shipped_tagger_separates_unseen_jets(name, min_auc):
    jets = abcnet_tf.load(sorted(Path(abcnet_tf.sample_path("quark-gluon")).glob("*.h5")))
    assert roc_auc_score(jets.per_event["label"], abcnet_tf.predict(name, jets)["score"]) > min_auc


def test_paper_script_runs_on_energyflow_files(tmp_path, monkeypatch):
    jets = abcnet_tf.load(abcnet_tf.sample_path("quark-gluon"), "train")[:200].padded()
    px, py, pz, _ = np.moveaxis(jets["p4"], -1, 0)
    pt = np.hypot(px, py)
    table = np.stack([pt, np.arcsinh(pz / np.maximum(pt, 1e-9)), np.arctan2(py, px), jets["pdg_id"]], axis=-1)
    np.savez(tmp_path / "QG_jets.npz", X=table, y=jets["label"])
    monkeypatch.setattr("sys.argv", ["", str(tmp_path / "out"), str(tmp_path / "QG_jets.npz"), "--epochs", "1"])
    script_globals = runpy.run_path(Path(__file__).parents[2] / "scripts" / "train_abcnet.py")
    assert [len(script_globals[split]) for split in ("training", "validation", "test")] == [160, 20, 20]
    assert json.loads((tmp_path / "out" / "report" / "metrics.json").read_text())["events"] == 20
