import http.server
import json
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import tensorflow_datasets as tfds
from kagglesdk import kaggle_env

import tfds_yoga
from beam_jobs.common.errors import UserError
from beam_jobs.dataset.manifest import read_manifest
from tests.dataset.stored import command
from tests.images.drawn import class_files, write
from tfds_yoga.tfds_yoga_dataset_builder import _beam_flags


@pytest.fixture(autouse=True)
def kaggle_at(monkeypatch, tmp_path):
    """Points kagglehub at a local port, with no account, and refuses every other host."""
    look_up = socket.getaddrinfo

    def only_local(host, *arguments, **options):
        assert host == "127.0.0.1"
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_local)
    monkeypatch.setenv("KAGGLEHUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr("kagglehub.clients.get_kaggle_credentials", lambda: None)
    endpoints = kaggle_env._env_to_endpoint
    return lambda port: monkeypatch.setitem(
        endpoints, kaggle_env.get_env(), f"http://127.0.0.1:{port}"
    )


def test_builds_from_kaggle(tmp_path, kaggle_at):
    source = write(tmp_path / "in", class_files(prefix="dataset/") | {"Poses.json": b"{}"})
    archive = Path(shutil.make_archive(source, "zip", source)).read_bytes()
    asked = []

    class Kaggle(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            about = self.path.endswith("GetDataset")
            body = b'{"currentVersionNumber": 1}' if about else archive
            self.send_response(200)
            self.send_header("Content-Type", "application/json" if about else "application/zip")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Kaggle) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        kaggle_at(server.server_port)
        try:
            data, info = tfds.load("yoga_pose", data_dir=tmp_path / "data", with_info=True)
        finally:
            server.shutdown()
    assert asked[-1]["datasetSlug"] == "yoga-pose-image-classification-dataset"
    assert info.features["label"].names == ["plank", "tree"]
    assert "Saxena" in info.citation
    for example in data["test"].as_numpy_iterator():
        assert example["image"].shape == (90, 120, 3)
        assert info.features["label"].int2str(example["label"]) in example["path"].decode()
    assert len(list(tfds.load("yoga_pose", split="train", data_dir=tmp_path / "data"))) == 16


@pytest.mark.parametrize("silent", [False, True])
def test_without_kaggle_it_says_where_to_put_the_photos(tmp_path, kaggle_at, monkeypatch, silent):
    monkeypatch.setattr(tfds_yoga.kaggle, "PATIENCE_SECONDS", 0.2)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if silent:
            port.listen()
        kaggle_at(port.getsockname()[1])
        with pytest.raises(UserError, match=f"folders at {tmp_path}/downloads/manual/yoga_pose"):
            tfds.load("yoga_pose", data_dir=tmp_path)


def test_builds_from_the_manual_folder_and_loads_without_us(tmp_path):
    write(tmp_path / "downloads/manual/yoga_pose", class_files())
    tfds.builder("yoga_pose", data_dir=tmp_path).download_and_prepare()
    script = f"""
import sys, tensorflow_datasets as tfds
data = tfds.load("yoga_pose", split="train[:50%]", as_supervised=True, data_dir={str(tmp_path)!r})
print({{tuple(image.shape) for image, _ in data}}, len(data), "beam_jobs" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output == "{(90, 120, 3)} 8 False\n"


def test_beam_options_reach_the_job_as_they_were_given():
    from apache_beam.options.pipeline_options import PipelineOptions

    flags = ["--no_use_public_ips", "--streaming", "--experiments=a", "--experiments=b"]
    given = PipelineOptions([*flags, '--environment_config={"x": 1}'], num_workers=3)
    passed = PipelineOptions(_beam_flags(tfds.download.DownloadConfig(beam_options=given)))
    assert passed.get_all_options() == given.get_all_options()
    assert passed.get_all_options()["use_public_ips"] is False


def test_tfds_build(tmp_path):
    pytest.importorskip("mlcroissant")
    result = command(
        "tensorflow_datasets.scripts.cli.main",
        *("build", Path(tfds_yoga.__file__).parent, f"--data_dir={tmp_path}/data"),
        f"--manual_dir={write(tmp_path / 'in', class_files())}",
    )
    assert result.returncode == 0, result.stderr
    assert read_manifest(tmp_path / "data/yoga_pose/1.0.0").count("train") == 16
