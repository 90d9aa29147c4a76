import pytest

from tests.dataset.stored import records
from tests.images.drawn import ingest, write


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data" / "poses" / "1.0.0"


@pytest.fixture
def build(tmp_path, path):
    """Adds files to the input, ingests it, and gives each path's record."""

    def run(files, **options):
        ingest(str(write(tmp_path / "in", files)), path, **options)
        return {record["path"].decode(): record for record in records(path)}

    return run
