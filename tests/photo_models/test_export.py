import io
import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from beam_jobs.images.decode import stored_jpeg
from tests.images import drawn as scenes
from train.exporting.formats import FORMATS
from train.images import inputs, serving
from train.images.export import export


def expected(trained, content):
    pixels = inputs.fit(inputs.decode(stored_jpeg(content, 256)), 28)
    return tf.nn.softmax(trained.load_model()(pixels[None]))[0].numpy()


def test_a_saved_model_turns_a_files_bytes_into_a_label(home, trained, tmp_path):
    export(trained, "saved_model", str(tmp_path / "1"))
    content = (home / "drawings" / "tree" / "0000.jpg").read_bytes()
    answer = FORMATS["saved_model"].load(tmp_path / "1")({"images": [content]})
    wanted = expected(trained, content)
    np.testing.assert_allclose(answer["probabilities"][0], wanted, atol=0.01)
    assert answer["label"][0].decode() == trained.trained().details["labels"][wanted.argmax()]


@pytest.mark.parametrize("format", ["litert", "litert_quantized", "onnx"])
def test_other_formats_take_pixels(home, trained, tmp_path, format):
    export(trained, format, str(tmp_path / "model"))
    side = json.loads((tmp_path / "model.json").read_text())
    assert side["labels"] == trained.trained().details["labels"]
    assert side["inputs"] == {"pixels": {"dtype": "uint8", "shape": [None, 28, 28, 3]}}


def exif(orientation, endian):
    tags = Image.Exif()
    tags[0x0112], tags.endian = orientation, endian
    return scenes.encoded(scenes.scene(0, (400, 300)), exif=tags)


def png(mode):
    photo = scenes.scene(1)
    if "A" in mode:
        photo.putalpha(Image.linear_gradient("L").resize(photo.size))
    return scenes.encoded(photo.convert(mode), "PNG")


def test_the_graph_prepares_files_as_ingest_does():
    prepare = tf.function(serving.prepare)
    grey = io.BytesIO()
    scenes.scene(2).convert("L").save(grey, "JPEG")
    files = [exif(orientation, "<>"[orientation % 2]) for orientation in range(1, 9)]
    for content in [*files, *map(png, ("RGB", "RGBA", "LA", "P")), grey.getvalue()]:
        wanted = inputs.fit(inputs.decode(stored_jpeg(content, 256)), 140)
        gap = np.abs(np.float32(prepare(tf.constant(content), 256, 140)) - np.float32(wanted))
        assert gap.mean() < 2
