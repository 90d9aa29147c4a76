"""The web application, and the server that keeps it to loopback."""

import errno
import importlib.resources
import json
import re
import tempfile
from collections.abc import Mapping
from typing import Any

import flask
import pyarrow as pa
import waitress
from werkzeug import exceptions

from beam_jobs.common import files
from beam_jobs.common.errors import UserError
from train.model import Model
from train.serving import page

MAX_ROWS = 10_000  # A small compressed file can hold many more.
THREADS = 4
_MEDIA_TYPES = {"text/tab-separated-values": "rows.tsv", "application/x-ndjson": "rows.jsonl"}


def create_server(model: Model, port: int, max_megabytes: int) -> Any:
    """It is listening already, and answers once `run` is called."""
    try:
        # Waitress holds a whole body before the application sees it, so it needs a limit too.
        server = waitress.create_server(
            create_app(model, max_megabytes),
            host="127.0.0.1",
            port=port,
            threads=THREADS,
            max_request_body_size=2 * max_megabytes * 2**20,
        )
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise
        raise UserError(f"Port {port} is not free. Choose another --port.") from error
    model.warm_up()
    return server


def create_app(model: Model, max_megabytes: int) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    # Another site can point its own name at this machine, and is then told apart by that name.
    app.config.update(
        TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=max_megabytes * 2**20
    )
    app.json.sort_keys = False  # type: ignore[attr-defined]
    html = page.render(model, max_megabytes)
    script = importlib.resources.files(__package__).joinpath("templates/try.js").read_bytes()
    app.add_url_rule("/", "page", lambda: html)
    app.add_url_rule(
        "/try.js", "script", lambda: flask.Response(script, mimetype="text/javascript")
    )

    @app.post("/predict")
    def predict() -> dict[str, Any]:
        request = flask.request
        if request.origin not in (None, request.host_url.rstrip("/")):
            raise exceptions.Forbidden("Pages of other sites may not use this endpoint.")
        with tempfile.TemporaryDirectory() as scratch:
            names = _save_request(model, request, scratch)
            try:
                return {"predictions": _answers(model, names)}
            except UserError as error:
                text = re.sub("|".join(map(re.escape, names)), lambda m: names[m[0]], str(error))
                raise UserError(text) from error

    @app.errorhandler(UserError)
    def explain(error: UserError) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 400

    @app.errorhandler(exceptions.HTTPException)
    def refuse(error: exceptions.HTTPException) -> tuple[dict[str, Any], int]:
        is_large = isinstance(error, exceptions.RequestEntityTooLarge)
        limit = f"A request may hold {max_megabytes} MB. Send less, or raise --max_megabytes."
        return {"error": limit if is_large else error.description}, error.code or 500

    return app


def _save_request(model: Model, request: flask.Request, scratch: str) -> dict[str, str]:
    """The path of each upload -> the name that its sender knows it by."""
    is_table = model.record.kind == "table"
    if request.mimetype == "multipart/form-data":
        uploads = [
            (file.filename or "", file.read()) for _, file in request.files.items(multi=True)
        ]
    else:
        body = request.get_data()
        # curl calls any body a form, unless it is told otherwise.
        is_json = request.is_json or body[:1] in (b"{", b"[")
        if is_table and is_json and request.mimetype not in _MEDIA_TYPES:
            return dict.fromkeys(model.task.as_paths(_rows(body), scratch), "The request")
        name = _MEDIA_TYPES.get(request.mimetype, "rows.csv") if is_table else ""
        uploads = [(name, body)] * bool(body)
    if not uploads:
        raise UserError(f"Send {model.task.noun} as the request's body, or as the files of a form.")
    names = {}
    for number, (name, content) in enumerate(uploads):
        # A table's format goes by its ending. A photo has none, so that it is never a video.
        ending = re.search(r"(\.[A-Za-z0-9]{1,8}){0,2}$", name[-18:] if is_table else "")
        names[path := f"{scratch}/{number:04}{ending and ending[0]}"] = name
        files.write_bytes(path, content)
    return names


def _rows(body: bytes) -> list[dict[str, Any]]:
    try:
        content = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise UserError(f"The request is not valid JSON: {error}") from error
    if isinstance(content, dict):
        content = content["rows"] if isinstance(content.get("rows"), list) else [content]
    # Text would be taken for the path of a file on this machine.
    if not (
        isinstance(content, list) and content and all(x and isinstance(x, dict) for x in content)
    ):
        raise UserError('Send a row such as {"column": 1}, or a list of rows.')
    return content


def _answers(model: Model, names: Mapping[str, str]) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    for block in model.stream(list(names)).blocks:
        if len(rows) + len(block) > MAX_ROWS:
            raise UserError(f"A request may hold {MAX_ROWS:,} rows. For more, use train.predict.")
        # By way of text, so that a float32 has the digits that train.predict writes.
        columns = [
            cells.cast(pa.string()).cast(pa.float64()) if cells.type == pa.float32() else cells
            for cells in block.columns
        ]
        rows += pa.record_batch(columns, block.schema.names).to_pylist()
    if model.record.kind == "images":
        return [row | {"path": names[row["path"]] or None} for row in rows]
    return rows
