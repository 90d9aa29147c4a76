import contextlib
import datetime
import http.server
import json
import sqlite3
import threading

import pyarrow as pa
import pytest
from adbc_driver_postgresql import dbapi

from beam_jobs.common.errors import UserError
from beam_jobs.options import ReadOptions, TableOptions
from beam_jobs.tables.new_rows import RowStream
from beam_jobs.tables.sources import database
from beam_jobs.tables.sources.read import read_rows
from benchmarks import postgres
from tests.tables.made import Built, ingest, orders

HEADER, *ROWS = orders()
QUERY = "SELECT * FROM orders;"


def from_query(url, data_dir, query=QUERY, target="price"):
    ingest(url, TableOptions(target, query=query), "made", str(data_dir))
    return Built(data_dir / "made/1.0.0")


@pytest.fixture
def sqlite(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "my shop?.db")) as link, link:
        link.execute(f"CREATE TABLE orders ({', '.join(HEADER)})")
        plain = [[str(c) if isinstance(c, datetime.date | bool) else c for c in r] for r in ROWS]
        link.executemany(f"INSERT INTO orders VALUES ({', '.join('?' * len(HEADER))})", plain)
    return f"sqlite:///{tmp_path}/my shop?.db"


@pytest.fixture(scope="module")
def postgresql():
    if not (programs := postgres.find_programs()):
        pytest.skip("PostgreSQL's server is not installed.")
    with postgres.server(programs) as url:
        with dbapi.connect(url, autocommit=True) as link, link.cursor() as cursor:
            cursor.adbc_ingest("orders", pa.table(list(zip(*ROWS, strict=True)), names=HEADER))
        yield url


class BigQuery(http.server.BaseHTTPRequestHandler):
    """Answers jobs.query, jobs.get and jobs.getQueryResults, 25 rows a page."""

    TYPES = "DATE DATETIME STRING STRING BOOLEAN INTEGER FLOAT INTEGER FLOAT"

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])) or "{}")
        if "orders" in request.get("query", "") and "/projects/shop/" in self.path:
            self.answer(200, self.page(0))
        else:
            self.answer(400, {"error": {"code": 400, "message": "No such table"}})

    def do_GET(self):
        token = self.path.partition("pageToken=")[2].partition("&")[0]
        job = {"status": {"state": "DONE"}, "configuration": {"query": {"query": QUERY}}}
        self.answer(200, self.page(int(token or 0)) | (job if "/jobs/" in self.path else {}))

    def page(self, start):
        def text(cell):
            return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)

        fields = zip(HEADER, self.TYPES.split(), strict=True)
        return {
            "jobComplete": True,
            "jobReference": {"projectId": "shop", "jobId": "job", "location": "US"},
            "schema": {"fields": [{"name": name, "type": kind} for name, kind in fields]},
            "totalRows": str(len(ROWS)),
            "rows": [
                {"f": [{"v": None if cell is None else text(cell)} for cell in row]}
                for row in ROWS[start : start + 25]
            ],
        } | ({"pageToken": str(start + 25)} if start + 25 < len(ROWS) else {})

    def answer(self, status, content):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())


@pytest.fixture
def bigquery(monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), BigQuery) as server:
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield "bigquery://shop"
        server.shutdown()


@pytest.mark.parametrize("kind", ["sqlite", "postgresql", "bigquery"])
def test_a_query_gives_the_records_of_its_csv(tmp_path, request, monkeypatch, stored_orders, kind):
    monkeypatch.setattr(database, "_BLOCK_CELLS", 100)
    url = request.getfixturevalue(kind)
    assert from_query(url, tmp_path).manifest.digests == stored_orders.manifest.digests
    (rows,) = RowStream([url], stored_orders.schema, ReadOptions(query=QUERY))
    assert rows.values["cents"].tolist() == [row[7] for row in ROWS]
    with pytest.raises(UserError, match=r"The query on .* failed: .*(?i:no such|not exist)"):
        from_query(url, tmp_path, "SELECT * FROM nowhere")


def test_a_rerun_sees_changed_rows(tmp_path, sqlite, capsys):
    from_query(sqlite, tmp_path)
    from_query(sqlite, tmp_path)
    assert "up to date" in capsys.readouterr().out
    with contextlib.closing(sqlite3.connect(sqlite.removeprefix("sqlite:///"))) as link, link:
        link.execute("UPDATE orders SET price = 0.25 WHERE rowid = 9")
    assert 0.25 in {row["price"] for row in from_query(sqlite, tmp_path).rows}


def test_remote_workers_read_the_result_from_the_bucket(sqlite, bucket, monkeypatch):
    monkeypatch.setattr("beam_jobs.runtime.options.has_remote_workers", lambda _: True)
    ingest(sqlite, TableOptions("price", query=QUERY), "made", bucket.url)
    assert any(name.endswith(database.SNAPSHOT_NAME) for name in bucket.reads)
    assert not any(name.endswith(database.SNAPSHOT_NAME) for name in bucket.objects)


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_mistakes_are_named_and_change_nothing(tmp_path, request, kind):
    url = request.getfixturevalue(kind)
    for query, message in [
        ("", "needs a query"),
        ("SELECT * FROM orders WHERE price > 1e9", "gave no rows"),
        ("SELECT town, items FROM orders", "The query's result has no column 'price'"),
        ("DELETE FROM orders RETURNING *", "read-?only"),
    ]:
        with pytest.raises(UserError, match=message):
            from_query(url, tmp_path, query)
    with pytest.raises(UserError, match="There is no database"):
        from_query(f"sqlite:///{tmp_path}/none.db", tmp_path)
    with pytest.raises(UserError, match="--query needs a database"):
        from_query(str(tmp_path), tmp_path)


def test_postgresql_types(postgresql):
    cells = {
        "12.50::numeric(9, 2)": "12.50",
        "'2024-03-05 23:30+09'::timestamptz": "2024-03-05T14:30:00",
        "0.1::real": "0.1",
        "'a'::char(3)": "a  ",
        "ARRAY[1, 2]": "[1, 2]",
        "'{\"a\": 1}'::jsonb": '{"a": 1}',
        "'00000000-0000-0000-0000-000000000041'::uuid": "00000000-0000-0000-0000-000000000041",
        "'1 day 2 min'::interval": "86520",
        "'-1.5'::money": "-1.5",
        "NULL": "",
    }
    snapshot = database.Snapshot(postgresql, f"SELECT {', '.join(cells)}")
    ((_, _, row),) = read_rows(snapshot.path)
    assert list(row.values()) == list(cells.values())


def test_no_password_is_shown_or_stored(tmp_path, postgresql, capsys):
    from_query(postgresql, tmp_path)
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert postgres.PASSWORD not in stored.decode(errors="replace") + str(capsys.readouterr())
    for wrong in ("wrong-word", "wrong%zz-word", "wrong@/-word"):
        with pytest.raises(UserError, match=r"reader@127\.0\.0\.1") as caught:
            from_query(postgresql.replace(postgres.PASSWORD, wrong), tmp_path)
        assert "wrong" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://me:p@ss/w:rd@host:5432/db", "postgresql://me@host:5432/db"),
        ("postgres://host/db?password=x&sslmode=require", "postgres://host/db?sslmode=require"),
        (
            "postgresql+psycopg2://host:5/db?user=me&password=x",
            "postgresql+psycopg2://host:5/db?user=me",
        ),
        ("sqlite:///a:b@c.db", "sqlite:///a:b@c.db"),
        ("my:data@home.csv", "my:data@home.csv"),
    ],
)
def test_without_password(url, shown):
    assert database.without_password(url) == shown
