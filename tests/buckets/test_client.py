"""The file layer, through the real client."""

import pytest

from beam_jobs.common import files


def test_files_are_written_listed_moved_and_removed(bucket):
    content = bytes(range(256)) * 70_000  # More than one chunk of an upload.
    folder = f"{bucket.url}/a [1]"
    files.write_bytes(f"{folder}/large", content)
    files.write_bytes(f"{folder}/deep/empty", b"")
    files.move_files([f"{folder}/large"], [f"{folder}/moved"])
    assert [file[:2] for file in files.walk(folder)] == [("deep/empty", 0), ("moved", len(content))]
    assert [file.name for file in files.walk(folder, deep=False)] == ["moved"]
    assert files.read_bytes(f"{folder}/moved") == content
    assert files.read_bytes(f"{folder}/deep/empty") == b""
    assert bucket.counts["read"] == bucket.counts["written"] == len(content)
    files.remove_folder(folder)
    with pytest.raises(FileNotFoundError):
        files.read_bytes(f"{folder}/moved")


def test_a_failed_write_leaves_the_object_as_it_was(bucket):
    path = bucket.put("kept", b"old")
    with pytest.raises(ZeroDivisionError), files.replacing(path) as file:
        file.write(b"new")
        raise ZeroDivisionError
    assert bucket.objects == {"kept": b"old"}
