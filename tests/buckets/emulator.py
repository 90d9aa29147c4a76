"""As much of Google Cloud Storage's JSON API as the real client asks of it, on loopback."""

import base64
import collections
import email
import http.server
import itertools
import json
import re
import threading
import time
import urllib.parse
from pathlib import Path
from typing import NamedTuple

import google_crc32c

NAME = "made-up"
PAGE_SIZE = 1000


class Reply(NamedTuple):
    status: int
    content: bytes = b""
    headers: tuple = ()


def as_json(fields, status=200):
    return Reply(status, json.dumps(fields).encode(), (("Content-Type", "application/json"),))


MISSING = as_json({"error": {"code": 404, "message": "Not Found"}}, 404)


class Bucket:
    """One bucket, at `url`.

    Attributes:
        objects: Name -> content.
        counts: `requests`, and the bytes `read` and `written`.
        reads: Name -> bytes downloaded of it.
        write_times: Name -> when the client wrote it. GCS allows one write a second.
    """

    url = f"gs://{NAME}"

    def __init__(self):
        self.objects, self._generations, self._uploads = {}, {}, {}
        self.counts, self.reads = collections.Counter(), collections.Counter()
        self.write_times = collections.defaultdict(list)
        self._numbers, self._lock = itertools.count(1), threading.Lock()
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.bucket = self
        self.endpoint = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def put(self, name, content):
        self.objects[name], self._generations[name] = content, next(self._numbers)
        return f"{self.url}/{name}"

    def put_folder(self, name, folder):
        for path in filter(Path.is_file, Path(folder).rglob("*")):
            self.put(f"{name}/{path.relative_to(folder).as_posix()}", path.read_bytes())
        return f"{self.url}/{name}"

    def written_too_often(self):
        return [
            name
            for name, times in self.write_times.items()
            if any(later - earlier < 1 for earlier, later in itertools.pairwise(times))
        ]

    def answer(self, method, url, headers, body):
        with self._lock:
            self.counts["requests"] += 1
            if url.startswith("/batch/"):
                return self._batch(headers["Content-Type"], body)
            return self._route(method, url, headers, body)

    def _route(self, method, url, headers, body):
        parts = urllib.parse.urlsplit(url)
        query = dict(urllib.parse.parse_qsl(parts.query))
        bucket, *rest = map(urllib.parse.unquote, parts.path.partition("/b/")[2].split("/"))
        match (method, *rest) if bucket == NAME else ():
            case ("GET",):
                return as_json({"name": NAME})
            case ("GET", "o"):
                return self._list(query)
            case ("POST", "o"):
                number = str(next(self._numbers))
                self._uploads[number] = json.loads(body)["name"], bytearray()
                place = f"{self.endpoint}/upload/storage/v1/b/{NAME}/uploads/{number}"
                return Reply(200, headers=(("Location", place),))
            case ("PUT", "uploads", number):
                return self._upload(number, headers["Content-Range"], body)
            case ("DELETE", "uploads", number):
                return Reply(499)
            case (_, "o", name, *_) if name not in self.objects:
                return MISSING
            case ("GET", "o", name) if query.get("alt") == "media":
                return self._download(name, headers["Range"])
            case ("GET", "o", name):
                return as_json(self._describe(name))
            case ("DELETE", "o", name):
                del self.objects[name]
                return Reply(204)
            case ("POST", "o", name, "copyTo", "b", _, "o", target):
                return self._write(target, self.objects[name])
        return MISSING

    def _describe(self, name):
        size, generation = len(self.objects[name]), self._generations[name]
        return {"bucket": NAME, "name": name, "size": str(size), "generation": str(generation)}

    def _list(self, query):
        prefix, after = query.get("prefix", ""), query.get("pageToken", "")
        names = sorted(name for name in self.objects if name.startswith(prefix) and name > after)
        if "delimiter" in query:
            names = [name for name in names if "/" not in name.removeprefix(prefix)]
        more = {"nextPageToken": names[PAGE_SIZE - 1]} if len(names) > PAGE_SIZE else {}
        return as_json({"items": [self._describe(name) for name in names[:PAGE_SIZE]], **more})

    def _upload(self, number, span, body):
        name, content = self._uploads[number]
        content += body
        self.counts["written"] += len(body)
        if span.endswith("*"):  # The total is not known yet.
            return Reply(308, headers=(("Range", f"bytes=0-{len(content) - 1}"),))
        del self._uploads[number]
        return self._write(name, bytes(content))

    def _write(self, name, content):
        self.put(name, content)
        self.write_times[name].append(time.monotonic())
        checksum = base64.b64encode(google_crc32c.value(content).to_bytes(4)).decode()
        return as_json(self._describe(name) | {"crc32c": checksum})

    def _download(self, name, span):
        whole = self.objects[name]
        first, last = re.findall(r"(\d+)-(\d*)", span or "0-")[0]
        if span and int(first) >= len(whole):
            return Reply(416)
        content = whole[int(first) : int(last) + 1 if last else None]
        self.counts["read"] += len(content)
        self.reads[name] += len(content)
        span = f"bytes {first}-{int(first) + len(content) - 1}/{len(whole)}"
        return Reply(206, content, (("Content-Range", span),))

    def _batch(self, content_type, body):
        message = email.message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body)
        parts = []
        for request in message.get_payload():
            method, url = request.get_payload().split()[:2]
            reply = self._route(method, url, {}, b"")
            head = f"Content-Type: application/http\r\nContent-ID: <{len(parts)}>\r\n\r\n"
            status = f"HTTP/1.1 {reply.status} -\r\nContent-Type: application/json\r\n\r\n"
            parts.append(f"--cut\r\n{head}{status}{reply.content.decode()}\r\n")
        kind = ("Content-Type", "multipart/mixed; boundary=cut")
        return Reply(200, "".join([*parts, "--cut--"]).encode(), (kind,))


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.bucket.answer(self.command, self.path, self.headers, body)
        self.send_response(reply.status)
        for header in (*reply.headers, ("Content-Length", len(reply.content))):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(reply.content)

    do_GET = do_POST = do_PUT = do_DELETE = respond

    def log_message(self, *_):
        pass
