import pytest

from tests.table_models import tables


@pytest.fixture(scope="package")
def prices(tmp_path_factory):
    place = tmp_path_factory.mktemp("prices")
    return tables.ingested(place, tables.messy_rows(1500), "price", ignore=("band",))


@pytest.fixture(scope="package")
def bands(tmp_path_factory):
    place = tmp_path_factory.mktemp("bands")
    return tables.ingested(place, tables.messy_rows(1500), "band", ignore=("price",))


@pytest.fixture(scope="package")
def regressor(prices, tmp_path_factory):
    return tables.trained(prices, tmp_path_factory.mktemp("regressor"))


@pytest.fixture(scope="package")
def classifier(bands, tmp_path_factory):
    return tables.trained(bands, tmp_path_factory.mktemp("classifier"), label_smoothing=0.3)
