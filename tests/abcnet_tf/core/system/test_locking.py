from pathlib import Path

import pytest

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.system.locking import check_manifest, lock_output_directory


def start_other_worker_after(method_name, manifest_path, settings, monkeypatch):
    """Let another worker lock the directory right after the first call of this method of `Path`."""
    original = getattr(Path, method_name)

    def call_and_start_worker(path):
        result = original(path)
        monkeypatch.undo()
        with lock_output_directory(manifest_path, settings):
            return result

    monkeypatch.setattr(Path, method_name, call_and_start_worker)


@pytest.mark.parametrize("method_name", ["is_file", "is_dir"])
def test_worker_accepts_the_directory_that_another_is_creating(tmp_path, monkeypatch, method_name):
    manifest_path = tmp_path / "run" / "manifest.json"
    start_other_worker_after(method_name, manifest_path, {"seed": 1}, monkeypatch)
    check_manifest(manifest_path, {"seed": 1})
    assert manifest_path.is_file()


def test_concurrently_created_manifest_with_other_settings_is_rejected(tmp_path, monkeypatch):
    manifest_path = tmp_path / "run" / "manifest.json"
    start_other_worker_after("is_file", manifest_path, {"seed": 2}, monkeypatch)
    with pytest.raises(InputError, match=r"`seed` \(stored: 2, requested: 1\)"):
        check_manifest(manifest_path, {"seed": 1})
