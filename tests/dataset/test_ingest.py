"""The protocol that both jobs follow."""

import pytest
from apache_beam.metrics import MetricsFilter

from beam_jobs.common import outputs
from beam_jobs.common.errors import UserError
from beam_jobs.ingest import free_name, ingest
from beam_jobs.options import TableOptions
from beam_jobs.runtime import runner
from beam_jobs.tables import pipeline
from beam_jobs.tables.job import TableJob
from tests.dataset.stored import snapshot
from tests.tables.made import as_csv, build, houses


def test_counts_are_beam_metrics_and_the_graph_holds_no_listing(tmp_path, monkeypatch):
    runs, wait = [], runner._wait

    def watched(built, local):
        runs.append((built.to_runner_api().ByteSize(), wait(built, local)))

    monkeypatch.setattr(runner, "_wait", watched)
    build(tmp_path / "a", [*houses(), ["1"]])
    counters = runs[0][1].metrics().query(MetricsFilter().with_namespace("beam_jobs"))["counters"]
    counts = {counter.key.metric.name: counter.committed for counter in counters}
    assert counts == {"found": 121, "stored": 120, "rejected": 1}
    build(tmp_path / "b", {f"{n:05}.csv": houses(1, n) for n in range(200)})
    assert runs[1][0] < runs[0][0] + 500


def test_lost_rows_publish_nothing(tmp_path, monkeypatch):
    before = snapshot(build(tmp_path, houses()).path)
    store = pipeline.store_bucket

    def lose_a_shard(*arguments):
        stored = store(*arguments)
        stored.shards.pop()
        return stored

    monkeypatch.setattr(pipeline, "store_bucket", lose_a_shard)
    with pytest.raises(UserError, match=r"Found 130 rows, but stored 1[01]\d and rejected 0"):
        build(tmp_path, houses(130))
    assert snapshot(tmp_path / "data/made/1.0.0") == before


def test_a_new_version_of_the_job_rebuilds(tmp_path, monkeypatch, capsys):
    build(tmp_path, houses())
    monkeypatch.setattr(TableJob, "version", TableJob.version + 1)
    build(tmp_path, {})
    assert "up to date" not in capsys.readouterr().out


def test_the_users_rejected_csv_survives_failure_and_success(tmp_path):
    folder, job = tmp_path / "loans", TableJob(str(tmp_path / "loans"), TableOptions("price"))
    folder.mkdir()
    (folder / "rejected.csv").write_text(own := as_csv(houses()))
    (folder / "accepted.csv").write_text(as_csv(houses(seed=1) + [["1"]] * 50))
    with pytest.raises(UserError, match=r"listed in .*rejected-2\.csv"):
        ingest(job, folder / "1.0.0")
    (folder / "accepted.csv").write_text(as_csv(houses(seed=1)))
    ingest(TableJob(str(folder), TableOptions("price")), folder / "1.0.0")
    assert (folder / "rejected.csv").read_text() == own
    assert not (folder / "rejected-2.csv").exists()


def test_unrelated_data_replaces_nothing_under_a_default_name(tmp_path):
    first, second = (TableJob(str(tmp_path / name), TableOptions("price")) for name in "ab")
    for name, seed in (("a", 0), ("b", 1)):
        (tmp_path / name).write_text(as_csv(houses(seed=seed)))
    ingest(first, tmp_path / "data/t/1.0.0", named=False)
    before = snapshot(tmp_path / "data")
    with pytest.raises(UserError, match="--name"):
        ingest(second, tmp_path / "data/t/1.0.0", named=False)
    assert snapshot(tmp_path / "data") == before
    assert [free_name(job, tmp_path / "data", "t") for job in (first, second)] == ["t", "t_2"]


def test_only_an_unchanged_output_is_replaced(tmp_path):
    def write(content):
        with outputs.writing(tmp_path / "out.csv") as file:
            file.write(content)

    write(b"first")
    write(b"second")
    (tmp_path / "out.csv").write_bytes(b"edited")
    with pytest.raises(UserError, match="changed since"):
        write(b"third")
    assert (tmp_path / "out.csv").read_bytes() == b"edited"


def test_a_name_in_the_tfds_catalogue_gets_advice(tmp_path, capsys):
    (tmp_path / "t.csv").write_text(as_csv(houses()))
    ingest(TableJob(str(tmp_path / "t.csv"), TableOptions("price")), tmp_path / "iris/1.0.0")
    assert "tfds.load('iris:1.0.0')" in capsys.readouterr().out
