import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import train
from beam_jobs.images.decode import stored_jpeg
from tests.docs import snippets
from tests.images import drawn as scenes
from train.images import graph_decode, inputs
from train.images.export import export

SAVED, PIXELS, LITERT, ONNX = snippets("docs/export.md", "Photos")[:4]
FORMS = {
    "saved_model": ("served/1", SAVED),
    "litert": ("model.tflite", PIXELS + LITERT),
    "litert_quantized": ("model.tflite", PIXELS + LITERT),
    "onnx": ("model.onnx", PIXELS + ONNX),
}


STORED = Path(__file__).parents[1] / "fixtures" / "version_1"


def expected(trained, content):
    pixels = inputs.fit(inputs.decode(stored_jpeg(content, 256)), 28)
    return tf.nn.softmax(trained.load_model()(pixels[None]))[0].numpy()


@pytest.mark.parametrize("format", FORMS)
def test_the_documented_snippets_give_the_trained_models_answer(
    home, trained, tmp_path, monkeypatch, format
):
    monkeypatch.chdir(tmp_path)
    Image.open(home / "drawings" / "tree" / "0000.jpg").resize((400, 300)).save("photo.jpg")
    path, snippet = FORMS[format]
    export(trained, format, path)
    names = {}
    exec(snippet, names)
    found = (
        names["outputs"]["probabilities"][0] if format == "saved_model" else names["probabilities"]
    )
    wanted = expected(trained, Path("photo.jpg").read_bytes())
    np.testing.assert_allclose(found, wanted, atol=0.02)
    assert names["label"] == trained.trained().schema.labels[np.argmax(found)]
    assert names["known"] is True

    Image.new("RGB", (90, 60), "navy").save("photo.jpg", "WEBP")
    exec(snippet, names)
    assert names["known"] is False

    if format == "litert":
        with zipfile.ZipFile(path) as archive:
            labels = archive.read("probabilities.txt").decode().splitlines()
        assert labels == trained.trained().schema.labels
        interpreter = names["Interpreter"](path)
        assert [own["shape"][1] for own in interpreter.get_output_details()] == [8, 1]
        assert b"TFLITE_METADATA" in Path(path).read_bytes()


def test_a_version_1_model_has_no_known(home, tmp_path):
    model = train.load(STORED / "poses_model")
    rows = model.predict(home / "drawings" / "tree")
    assert rows.known.isna().all() and rows.label.notna().all()
    model.export(tmp_path / "old.onnx", "onnx")
    assert "known" not in (tmp_path / "old.onnx.json").read_text()


def exif(orientation, endian, format="JPEG"):
    tags = Image.Exif()
    tags[0x0112], tags.endian = orientation, endian
    return scenes.encoded(scenes.scene(0, (400, 300)), format, exif=tags)


def png(mode, format="PNG"):
    photo = scenes.scene(1)
    if "A" in mode:
        photo.putalpha(Image.linear_gradient("L").resize(photo.size))
    return scenes.encoded(photo.convert(mode), format)


def test_the_graph_prepares_files_as_ingest_does():
    prepare = tf.function(graph_decode.prepare)
    grey = io.BytesIO()
    scenes.scene(2).convert("L").save(grey, "JPEG")
    deep = io.BytesIO()
    Image.fromarray(np.asarray(scenes.scene(2).convert("L"), "u2") * 16).save(deep, "PNG")
    files = [exif(orientation, "<>"[orientation % 2]) for orientation in range(1, 9)]
    files += [exif(6, "<", "WEBP"), exif(8, ">", "PNG"), png("RGB", "WEBP"), png("RGBA", "WEBP")]
    for content in [
        *files,
        *map(png, ("RGB", "RGBA", "LA", "P")),
        grey.getvalue(),
        deep.getvalue(),
    ]:
        wanted = inputs.fit(inputs.decode(stored_jpeg(content, 256)), 140)
        gap = np.abs(np.float32(prepare(tf.constant(content), 256, 140)) - np.float32(wanted))
        assert gap.mean() < 2
