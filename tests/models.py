"""Small datasets and models that are made once, for every test that asks."""

import pytest


@pytest.fixture(scope="session")
def prices(tmp_path_factory):
    from tests.table_models import tables

    place = tmp_path_factory.mktemp("prices")
    return tables.ingested(place, tables.messy_rows(1500), "price", ignore=("band",))


@pytest.fixture(scope="session")
def bands(tmp_path_factory):
    from tests.table_models import tables

    place = tmp_path_factory.mktemp("bands")
    return tables.ingested(place, tables.messy_rows(1500), "band", ignore=("price",))


@pytest.fixture(scope="session")
def regressor(prices, tmp_path_factory):
    from tests.table_models import tables

    return tables.trained(prices, tmp_path_factory.mktemp("regressor"))


@pytest.fixture(scope="session")
def classifier(bands, tmp_path_factory):
    from tests.table_models import tables

    return tables.trained(bands, tmp_path_factory.mktemp("classifier"), label_smoothing=0.3)


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """Drawings, their dataset, and a tiny backbone of each kind."""
    from tests.photo_models import tiny

    return tiny.furnish(tmp_path_factory.mktemp("photo_models"))


@pytest.fixture(scope="session")
def trained(home):
    from tests.photo_models import tiny

    return tiny.train(home, home / "model", epochs=6)
