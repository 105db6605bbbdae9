import pytest

from tests.support import write_pictures


@pytest.fixture
def data(tmp_path):
    for seed, name in enumerate(("red", "blue")):
        write_pictures(tmp_path / "data" / name, 12, seed=seed)
    return tmp_path / "data"
