"""A query's rows, streamed once into a Parquet file that is then read like any other.

The job reads its input twice, and a table may change in between. This way it also sends one query,
and no worker needs the database or its password. Imports nothing slow.
"""

import contextlib
import itertools
import os
import re
import tempfile
import urllib.parse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from beam_jobs.common.errors import UserError

if TYPE_CHECKING:
    import pyarrow as pa

SNAPSHOT_NAME = "query result"
_URL = re.compile(r"(sqlite|postgres(?:ql)?|bigquery)(?:\+\w+)?://", re.IGNORECASE)
# A password may hold an unescaped @ or /, so it runs to the last @.
_IN_AUTHORITY = re.compile(r"(?<=://)([^:/?]*):(.*)(?=@)", re.DOTALL)
_IN_PARAMETERS = re.compile(r"(?<=[?&])(?:ssl)?password=([^&]*)&?", re.IGNORECASE)
_BLOCK_CELLS = 250_000


def is_database(input: object) -> bool:
    return isinstance(input, str) and bool(_URL.match(input))


def without_password(input: str) -> str:
    """What may be shown or stored of an input. PostgreSQL then takes PGPASSWORD or ~/.pgpass."""
    if not is_database(input):
        return input
    return _IN_AUTHORITY.sub(r"\1", _IN_PARAMETERS.sub("", input)).rstrip("?&")


class Snapshot:
    """Runs the query. The file at `path` lasts as long as this object."""

    def __init__(self, url: str, query: str) -> None:
        import pyarrow.parquet

        if not query.strip():
            raise UserError("A database needs a query, such as --query='SELECT * FROM orders'.")
        self._folder = tempfile.TemporaryDirectory()
        self.path = f"{self._folder.name}/{SNAPSHOT_NAME}"
        scheme, rest = _URL.split(url, 1)[1:]
        read = {"sqlite": _sqlite, "bigquery": _bigquery}.get(scheme.lower(), _postgresql)
        batches = filter(len, read(rest, query.strip().rstrip(";"), _failure(url)))
        if (first := next(batches, None)) is None:
            raise UserError("The query gave no rows.")
        plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
        with pyarrow.parquet.ParquetWriter(self.path, first.schema, **plain) as writer:
            for batch in itertools.chain([first], batches):
                writer.write_batch(batch)


Failure = Callable[[Exception], UserError]


def _failure(url: str) -> Failure:
    """Drivers quote the URL, or the part of it that they cannot parse."""
    found = [*_IN_PARAMETERS.findall(url), *(match[1] for match in _IN_AUTHORITY.findall(url))]
    parts = {
        part for secret in found for part in (secret, urllib.parse.quote(secret, safe="%")) if part
    }
    secrets = sorted({*parts, *map(urllib.parse.unquote, parts)}, key=len, reverse=True)

    def failure(error: Exception) -> UserError:
        cause = str(error).strip()
        for secret in secrets:
            cause = cause.replace(secret, "***")
        return UserError(f"The query on {without_password(url)} failed: {cause}")

    return failure


def _sqlite(place: str, query: str, failure: Failure) -> Iterator[pa.RecordBatch]:
    import sqlite3

    import pyarrow as pa

    from beam_jobs.tables.sources.block import as_text, from_values

    path = Path(place.removeprefix("/")).expanduser()
    if not path.is_file():
        raise UserError(
            f"There is no database at {path}. After sqlite:/// comes a relative path, and after "
            "sqlite://// an absolute one."
        )
    try:
        link = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
        with contextlib.closing(link):
            cursor = link.execute(query)
            names = [column[0] for column in cursor.description or ()]
            while names and (rows := cursor.fetchmany(1 + _BLOCK_CELLS // len(names))):
                # As text, since any cell of a column may be of any type.
                columns = [as_text(from_values(cells)) for cells in zip(*rows, strict=True)]
                yield pa.record_batch(columns, names=names)
    except sqlite3.Error as error:
        raise failure(error) from None


def _postgresql(place: str, query: str, failure: Failure) -> Iterator[pa.RecordBatch]:
    import pyarrow as pa
    from adbc_driver_postgresql import StatementOptions, dbapi

    def escape(match: re.Match[str]) -> str:
        """Otherwise part of a password would be looked up as a host. 5432/ starts no password."""
        is_port = re.match(r"\d+/", match[2])
        return match[0] if is_port else f"{match[1]}:{urllib.parse.quote(match[2], safe='%')}"

    try:
        with (
            dbapi.connect(_IN_AUTHORITY.sub(escape, f"postgresql://{place}")) as link,
            link.cursor() as cursor,
        ):
            cursor.execute("SET TRANSACTION READ ONLY")
            size = {StatementOptions.BATCH_SIZE_HINT_BYTES.value: str(8 << 20)}
            cursor.adbc_statement.set_options(**size)
            cursor.execute(query)
            yield from map(_storable, map(_in_units, cursor.fetch_record_batch()))
    except (dbapi.Error, pa.ArrowException, OSError) as error:
        raise failure(error) from None


def _in_units(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The driver gives money in cents."""
    import pyarrow.compute as pc

    for place, field in enumerate(batch.schema):
        if (field.metadata or {}).get(b"POSTGRESQL:type") == b"money":
            batch = batch.set_column(place, field.name, pc.divide(batch[place], 100.0))
    return batch


def _bigquery(place: str, query: str, failure: Failure) -> Iterator[pa.RecordBatch]:
    try:
        from google.api_core.exceptions import GoogleAPIError
        from google.auth.credentials import AnonymousCredentials
        from google.auth.exceptions import GoogleAuthError
        from google.cloud import bigquery
    except ImportError:
        raise UserError(
            "BigQuery needs the gcp extra. In the project's folder: pip install '.[gcp]'"
        ) from None
    project, _, dataset = place.strip("/").partition("/")
    credentials = AnonymousCredentials() if os.environ.get("BIGQUERY_EMULATOR_HOST") else None
    config = bigquery.QueryJobConfig(default_dataset=f"{project}.{dataset}") if dataset else None
    try:
        with bigquery.Client(project, credentials) as client:
            rows = client.query_and_wait(query, job_config=config)
            yield from map(_storable, rows.to_arrow_iterable())
    except (GoogleAPIError, GoogleAuthError, OSError) as error:
        raise failure(error) from None


def _storable(batch: Any) -> pa.RecordBatch:
    """Parquet lacks some of the types that databases have."""
    import pyarrow as pa

    from beam_jobs.tables.sources.block import from_arrow
    from beam_jobs.tables.sources.parquet import flattened

    names, columns = zip(*flattened(batch), strict=True)
    return pa.record_batch(list(map(from_arrow, columns)), names=names)
