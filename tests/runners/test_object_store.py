"""The jobs on storage with no folders, no rename and no lock, as a Beam file system in memory."""

import io

import pytest
from apache_beam.io.filesystem import FileMetadata, FileSystem

from beam_jobs.dataset.current import stored_manifest
from beam_jobs.dataset.draft import Draft
from beam_jobs.errors import UserError
from beam_jobs.images.ingest import ingest
from tests.dataset.test_draft import publish
from tests.images.drawn import class_files, write

OBJECTS = {}
PATH = "az://bucket/data/poses/1.0.0"


class Upload(io.BytesIO):
    def __init__(self, path):
        self.path = path

    def __exit__(self, *_):
        OBJECTS[self.path] = self.getvalue()


class Store(FileSystem):
    @classmethod
    def scheme(cls):
        return "az"  # One that etils accepts, and for which Beam has no client of its own.

    def create(self, path, *_):
        return Upload(path)

    def open(self, path, *_):
        return io.BytesIO(OBJECTS[path])

    def exists(self, path):
        return path in OBJECTS

    def metadata(self, path):
        return FileMetadata(path, len(OBJECTS[path]))

    def _list(self, prefix):
        return [self.metadata(path) for path in OBJECTS if path.startswith(prefix)]

    def copy(self, sources, targets):
        OBJECTS.update(zip(targets, [OBJECTS[path] for path in sources], strict=True))

    def rename(self, sources, targets):
        self.copy(sources, targets)
        self.delete(sources)

    def delete(self, paths):
        for path in paths:
            del OBJECTS[path]


Store.__abstractmethods__ = frozenset()  # The jobs must need no more than the above.


@pytest.fixture(autouse=True)
def bucket():
    OBJECTS.clear()
    OBJECTS.update(class_files(prefix="az://bucket/in [1]/"))


def test_same_records_as_on_disk(tmp_path, capsys):
    ingest("az://bucket/in [1]", PATH, max_side=50)
    ingest("az://bucket/in [1]", PATH)
    ingest("az://bucket/in [1]/", PATH)
    assert capsys.readouterr().out.endswith("up to date.\n")
    local = tmp_path / "poses/1.0.0"
    ingest(str(write(tmp_path / "in", class_files())), local, max_side=50)
    ingest(str(tmp_path / "in"), local)
    manifest = stored_manifest(PATH)
    assert manifest.fingerprint == stored_manifest(local).fingerprint
    written = {path.removeprefix(f"{PATH}/") for path in OBJECTS if "/data/" in path}
    assert written == {"manifest.json", *manifest.files}


def test_csv_of_urls(tmp_path):
    rows = "".join(f"{path},{path.split('/')[-2]}\n" for path in OBJECTS)
    (tmp_path / "list.csv").write_text(f"path,label\n{rows}")
    ingest(str(tmp_path / "list.csv"), tmp_path / "poses/1.0.0")
    assert stored_manifest(tmp_path / "poses/1.0.0").count("train") == 16


def test_interrupted_swap_is_closed_until_the_next_run_finishes_it(monkeypatch):
    with Draft(PATH) as draft:
        publish(draft, 3)
    copy = Store.copy

    def fail_before_opening(store, sources, targets):
        if targets == [f"{PATH}/dataset_info.json"]:
            raise OSError("Gone.")
        copy(store, sources, targets)

    with monkeypatch.context() as broken, pytest.raises(OSError, match="Gone"):
        broken.setattr(Store, "copy", fail_before_opening)
        with Draft(PATH) as draft:
            publish(draft, 2)
    assert stored_manifest(PATH) is None
    with Draft(PATH):
        assert stored_manifest(PATH).count("train") == 2


def test_later_run_takes_over():
    with Draft(PATH) as first, Draft(PATH) as second:
        with pytest.raises(UserError, match="took over"):
            publish(first, 3)
        publish(second, 2)
    assert stored_manifest(PATH).count("train") == 2
