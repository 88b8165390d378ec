import pytest

from tests.helpers.jet_formats import FORMATS, convert_to_detector_types


@pytest.fixture(scope="session")
def detector_jets(jets):
    return convert_to_detector_types(jets[:200])


@pytest.fixture(scope="session")
def format_paths(detector_jets, tmp_path_factory):
    """A file of each format. No name indicates the format, and all have spaces, colons and accents."""
    directory = tmp_path_factory.mktemp("formats") / "mes données: 1"
    directory.mkdir()
    paths = {}
    for index, (name, file_format) in enumerate(FORMATS.items()):
        path = file_format.write_file(directory.parent / str(index), detector_jets)
        paths[name] = path.rename(directory / f"jets é {index}.dat")
    return paths
