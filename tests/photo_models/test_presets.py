"""Backbones by name, from a Hugging Face hub that is a small server on loopback."""

import hashlib
import http.server
import json
import threading

import huggingface_hub
import kagglehub
import keras_hub
import pytest
from huggingface_hub import constants

from beam_jobs.common.errors import UserError
from tests.photo_models import tiny
from train.images.backbones import presets
from train.runs import datasets

COMMIT = "c0ffee" + "0" * 34
FILES = {
    "config.json": json.dumps({"model_type": "vit", "image_size": 224}).encode(),
    "preprocessor_config.json": b'{"size": 224}',
    "model.safetensors": b"weights",
    "pytorch_model.bin": b"not needed",
}


class Hub(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        status, headers, body = self.answer()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def answer(self):
        if self.server.is_down:
            return 400, {}, b""
        if "team/vit/" not in f"{self.path}/":
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        if self.path.endswith("/revision/v9"):
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if "/resolve/" in self.path:
            body = FILES[self.path.rpartition("/")[2]]
            return 200, {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest()}, body
        tree = [{"type": "file", "path": n, "size": len(x), "oid": "0"} for n, x in FILES.items()]
        about = tree if "/tree/" in self.path else {"id": "team/vit", "sha": COMMIT}
        return 200, {}, json.dumps(about).encode()

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.requests, server.is_down = [], False
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    files = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", files)
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10)
    yield server
    server.shutdown()
    server.server_close()


def test_a_name_gives_its_revision_and_size_and_needs_the_hub_only_once(home, hub):
    constants.HF_HUB_ETAG_TIMEOUT = 10**10  # As good as no limit. The fixture restores it.
    dataset = datasets.open_dataset(str(home / "data"), "yoga_pose")
    settings = tiny.settings(home, backbone="team/vit", image_size=None).suited_to(dataset)
    assert (settings.backbone, settings.backbone_revision) == ("hf://team/vit", COMMIT)
    assert settings.image_size == 224
    assert not any("pytorch" in path for path in hub.requests)
    hub.requests.clear()
    assert settings.suited_to(dataset) == settings
    assert presets.find("hf://team/vit").revision == COMMIT and not hub.requests


def test_a_download_that_lacks_a_file_is_completed(hub):
    huggingface_hub.snapshot_download("team/vit", allow_patterns=["config.json", "*.safetensors"])
    assert presets.find("team/vit").read("preprocessor_config.json")


@pytest.mark.parametrize(
    ("name", "revision", "message"),
    [
        ("team/vitt", "", "has no model of that name"),
        ("team/vit", "v9", "has no --backbone_revision=v9"),
        ("team/v it", "", "takes a folder, or a name"),
        ("./team/vit", "", "no such folder"),
        ("gs://bucket/vit", "", "no such folder"),
        ("resnet18_imagenet", "", "Did you mean 'resnet_18_imagenet'"),
    ],
)
def test_a_wrong_name_does_not_blame_the_network(hub, name, revision, message):
    with pytest.raises(UserError, match=message) as caught:
        presets.find(name, revision)
    assert "network" not in str(caught.value)


def test_a_hub_that_cannot_be_used_is_named(hub):
    hub.is_down = True
    with pytest.raises(UserError, match="first run needs the network"):
        presets.find("team/vit")


def test_a_preset_of_keras_hub_comes_from_kaggle_with_its_own_size(tmp_path, monkeypatch):
    keras_hub.models.ViTBackbone((32, 32, 3), 8, 1, 1, 8, 8).save_to_preset(str(tmp_path))
    asked = []
    monkeypatch.setattr(kagglehub, "model_download", lambda name: asked.append(name) or tmp_path)
    assert presets.find("vit_base_patch16_224_imagenet").fixed_size() == 32
    assert asked[0].startswith("keras/vit/keras/vit_base_patch16_224_imagenet/")
