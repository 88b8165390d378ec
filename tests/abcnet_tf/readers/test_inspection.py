import subprocess
import sys

import numpy as np

from abcnet_tf import inspect
from tests.helpers.jet_formats import make_jetclass_columns, replace_particle_columns, write_jets, write_parquet


def test_summary_has_the_counts_and_the_suspect_properties(detector_jets, tmp_path):
    jets = detector_jets[[0, 1, 2, 2]].with_columns(label=np.array([0, 1, 1, 1]))
    path = write_jets(tmp_path / "jets.h5", replace_particle_columns(jets, p4=jets.particles["p4"] * 1000))
    assert {
        "Jets 4",
        "Classes 1: 3, 0: 1",
        f"Multiplicity {jets.counts.min()} to {jets.counts.max()}",
        "Suspect 1 of 4 jets: a copy of another",
        "Suspect 4 of 4 jets: a pT above the LHC's beam energy; for MeV give --unit MeV",
    } <= {" ".join(line.split()) for line in str(inspect(path)).splitlines()}


def test_command_reports_every_file_without_tensorflow(detector_jets, tmp_path):
    columns = make_jetclass_columns(detector_jets[:3])
    write_parquet(tmp_path / "a.parquet", columns | {"part_energy": columns["part_energy"] / 10})
    (tmp_path / "b.root").write_text("text")
    code = "import sys; sys.modules.update(tensorflow=None, keras=None); from abcnet_tf.cli import main; main()"
    process = subprocess.run([sys.executable, "-c", code, "inspect", tmp_path], capture_output=True, encoding="utf-8")
    assert process.returncode == 1
    assert "event 0: a particle's energy is far below" in process.stdout
    assert "b.root: is of no known format" in process.stderr
