import pytest

from beam_jobs.tables import plan, shuffle
from beam_jobs.tables.infer import profiling
from beam_jobs.tables.sources import block, spans, table
from tests.tables.made import build, houses, orders


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    return build(tmp_path_factory.mktemp("clean"), houses())


@pytest.fixture(scope="session")
def stored_orders(tmp_path_factory):
    return build(tmp_path_factory.mktemp("orders"), orders())


@pytest.fixture
def in_small_pieces(monkeypatch):
    """A few thousand rows then take the paths of many millions."""
    monkeypatch.setattr(block, "CHUNK_SIZE", 3000)
    monkeypatch.setattr(table, "GROUP_BYTES", 20_000)
    monkeypatch.setattr(spans, "SPAN_BYTES", 8_000)
    monkeypatch.setattr(shuffle, "ONE_ROUND_BYTES", 50_000)
    monkeypatch.setattr(profiling, "SAMPLE_BYTES", 1)
    monkeypatch.setattr(shuffle, "HELD_BYTES", 10_000)
    monkeypatch.setattr(plan, "BUCKET_BYTES", 30_000)
