"""Both jobs on a bucket, through the real client."""

import shutil

import pytest

from beam_jobs.common import bucket as client
from beam_jobs.common.errors import UserError
from beam_jobs.dataset.draft import Draft
from beam_jobs.dataset.manifest import read_manifest
from beam_jobs.options import TableOptions
from beam_jobs.tables import plan, shuffle
from tests.dataset.test_draft import publish
from tests.images import drawn
from tests.tables import made


def photos(input, path):
    drawn.ingest(input, path)


def rows(input, path):
    made.ingest(input, TableOptions("price"), "things", str(path).removesuffix("/things/1.0.0"))


def photo_files(scale):
    return drawn.class_files(each=12 * scale)


def row_files(scale):
    return {f"{n}.csv": made.as_csv(made.houses(1000, n)).encode() for n in range(2 * scale)}


@pytest.mark.parametrize(("ingest", "make"), [(photos, photo_files), (rows, row_files)])
def test_a_bucket_gives_the_dataset_of_a_disk_at_linear_cost(
    bucket, tmp_path, capsys, monkeypatch, ingest, make
):
    monkeypatch.setattr(plan, "BUCKET_BYTES", 50_000)
    monkeypatch.setattr(shuffle, "HELD_BYTES", 20_000)
    costs = []
    for scale in (1, 10):
        folder = drawn.write(tmp_path / f"in{scale}", files := make(scale))
        input = bucket.put_folder(f"in [{scale}]", folder)
        path = f"{bucket.url}/data [{scale}]/things/1.0.0"
        bucket.counts.clear()
        ingest(input, path)
        costs.append(bucket.counts.copy())
    assert all(costs[1][kind] <= 12 * costs[0][kind] for kind in ("requests", "read", "written"))
    if ingest is photos:
        assert costs[1]["read"] <= 3 * sum(map(len, files.values()))
        assert costs[1]["requests"] <= 4 * len(files)

    manifest = read_manifest(path)
    written = {name.split("/", 2)[2] for name in bucket.objects if name.startswith("data [10]")}
    assert written == {f"1.0.0/{name}" for name in ("manifest.json", *manifest.files)}
    ingest(f"{input}/", path)
    assert capsys.readouterr().out.endswith("up to date.\n")
    ingest(folder, tmp_path / "things/1.0.0")
    assert read_manifest(tmp_path / "things/1.0.0").fingerprint == manifest.fingerprint


def test_globs_zips_and_lists_of_urls(bucket, tmp_path):
    for name, content in {"a/1.csv": 1, "a/deep/2.csv": 2, "b/3.csv": 3}.items():
        bucket.put(f"t/{name}", made.as_csv(made.houses(10 * content, content)).encode())
    for pattern, count in {"*/*.csv": 40, "**/*.csv": 60, "[a]": 30}.items():
        rows(f"{bucket.url}/t/{pattern}", tmp_path)
        assert (
            sum(
                map(read_manifest(tmp_path / "things/1.0.0").count, ("train", "validation", "test"))
            )
            == count
        )

    folder = drawn.write(tmp_path / "in", files := drawn.class_files())
    input = bucket.put_folder("in", folder)
    listed = "".join(f"{input}/{name},{name.split('/')[0]}\n" for name in files)
    (tmp_path / "list.csv").write_text(f"path,label\n{listed}")
    shutil.make_archive(tmp_path / "all", "zip", folder)
    for source in (
        tmp_path / "list.csv",
        bucket.put("all.zip", (tmp_path / "all.zip").read_bytes()),
    ):
        photos(source, tmp_path / "poses/1.0.0")
        assert read_manifest(tmp_path / "poses/1.0.0").count("train") == 16


@pytest.mark.parametrize("ingest", [photos, rows])
def test_other_schemes_are_refused_at_once(tmp_path, ingest):
    for input, data_dir in (("s3://some/in", tmp_path), (tmp_path, "s3://some/data")):
        with pytest.raises(UserError, match=r"s3://.* not supported"):
            ingest(input, f"{data_dir}/things/1.0.0")
    assert not any(tmp_path.iterdir())


def test_an_interrupted_swap_is_closed_until_the_next_run_finishes_it(bucket, monkeypatch):
    path, copy = f"{bucket.url}/things/1.0.0", client.copy
    with Draft(path) as draft:
        publish(draft, 3)

    def fail_before_opening(sources, targets):
        if targets == [f"{path}/dataset_info.json"]:
            raise OSError("Gone.")
        copy(sources, targets)

    with monkeypatch.context() as broken, pytest.raises(OSError, match="Gone"):
        broken.setattr(client, "copy", fail_before_opening)
        with Draft(path) as draft:
            publish(draft, 2)
    assert read_manifest(path) is None
    with Draft(path):
        assert read_manifest(path).count("train") == 2


def test_a_later_run_takes_over(bucket):
    path = f"{bucket.url}/things/1.0.0"
    with Draft(path) as first, Draft(path) as second:
        with pytest.raises(UserError, match="took over"):
            publish(first, 3)
        publish(second, 2)
    assert read_manifest(path).count("train") == 2
