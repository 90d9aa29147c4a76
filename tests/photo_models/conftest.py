import pytest

from tests.photo_models import tiny


@pytest.fixture(scope="package")
def home(tmp_path_factory):
    """Drawings, their dataset, and a tiny backbone of each kind."""
    return tiny.furnish(tmp_path_factory.mktemp("photo_models"))


@pytest.fixture(scope="package")
def trained(home):
    return tiny.train(home, home / "model", epochs=6)
