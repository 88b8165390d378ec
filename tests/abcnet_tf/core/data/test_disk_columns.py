import re
from pathlib import Path

import numpy as np
import pytest

from abcnet_tf.core.data.disk_columns import DiskColumn

#: With 16 bytes per row, the file has 192 MiB.
ROW_COUNT = 12 * 2**20


@pytest.fixture(scope="module")
def large_column():
    """Row i has the values 4i to 4i + 3."""
    column = DiskColumn(np.empty((0, 4), np.int32))
    for start in range(0, 4 * ROW_COUNT, 2**22):
        column.append_rows(np.arange(start, start + 2**22, dtype=np.int32).reshape(-1, 4))
    return column


def read_resident_bytes():
    return 1024 * int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def test_random_ranges_of_a_large_file_are_read(large_column):
    rng = np.random.default_rng(0)
    starts = rng.integers(0, ROW_COUNT - 9, 500)
    sizes = rng.integers(0, 9, 500)
    expected = [
        value for start, size in zip(starts, sizes, strict=True) for value in range(4 * start, 4 * (start + size))
    ]
    assert large_column.read_rows(starts, sizes).ravel().tolist() == expected


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="requires Linux's /proc")
def test_reading_every_page_of_a_large_file_leaves_it_out_of_resident_memory(large_column):
    starts = np.arange(0, ROW_COUNT, 256)
    initial_bytes = read_resident_bytes()
    large_column.read_rows(starts, np.ones_like(starts))
    assert read_resident_bytes() - initial_bytes < 32 * 2**20


def test_empty_file_is_read():
    column = DiskColumn(np.empty((0, 4), np.float32))
    assert column.read_rows(np.zeros(2, int), np.zeros(2, int)).shape == (0, 4)
