"""Exports a photo model. SavedModel takes a file's bytes, and the other formats take pixels."""

from typing import Any

import numpy as np
import tensorflow as tf

from beam_jobs.images.decode import QUALITY, as_jpeg, stored_jpeg
from beam_jobs.images.schema import PhotoSchema
from train import drawn, exporting
from train.images import inputs, serving
from train.images.model import load_model
from train.images.splits import open_splits
from train.runs.examples import original_dataset
from train.runs.folder import ModelFolder, Record

CHECKED_PHOTOS = 32
# The largest gap in any probability, and the share of photos that may exceed it. A SavedModel
# compresses the photo once more, and rounding to eight bits moves a doubtful photo most.
LIMITS = {"saved_model": (0.1, 0.1), "litert_quantized": (0.2, 0.2)}
EXACT = (1e-3, 0.0)


def export(folder: ModelFolder[PhotoSchema], format: str, output: str) -> None:
    record = folder.trained()
    names, max_side = record.schema.labels, record.schema.max_side
    model = load_model(folder, "float32")
    size = model.input_shape[1]

    def from_pixels(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"probabilities": tf.nn.softmax(model(pixels, training=False))}

    def from_files(images: tf.Tensor) -> dict[str, tf.Tensor]:
        shape = tf.TensorSpec((size, size, 3), tf.uint8)
        outputs = from_pixels(
            tf.map_fn(
                lambda x: serving.prepare(x, max_side, size), images, fn_output_signature=shape
            )
        )
        return outputs | {
            "label": tf.gather(names, tf.argmax(outputs["probabilities"], 1)),
            "confidence": tf.reduce_max(outputs["probabilities"], 1),
        }

    jpegs = _check_photos(record)
    pixels = np.stack([inputs.fit(inputs.decode(jpeg), size) for jpeg in jpegs])
    description: dict[str, Any] = {"labels": names}
    function: Any
    if format == "saved_model":
        function, spec = from_files, tf.TensorSpec([None], tf.string, "images")
        samples = np.array(jpegs, object)
    else:
        function, spec = from_pixels, tf.TensorSpec((None, size, size, 3), tf.uint8, "pixels")
        samples = pixels
        description |= {"max_side": max_side, "size": size, "steps": _steps(max_side, size)}
    tolerance, miss_share = LIMITS.get(format, EXACT)
    exporting.export(
        tf.function(function, [spec], autograph=False),
        format,
        output,
        description=description,
        checks=[({spec.name: samples}, from_pixels(pixels))],
        tolerance=tolerance,
        miss_share=miss_share,
    )


def _check_photos(record: Record[PhotoSchema]) -> list[bytes]:
    """Validation photos if the dataset is at hand, and otherwise drawings."""
    max_side = record.schema.max_side
    if dataset := original_dataset(record):
        encoded = open_splits(dataset, ["validation"])["validation"].encoded().take(CHECKED_PHOTOS)
        return [stored_jpeg(image.numpy(), max_side) for image, _ in encoded]
    random = np.random.default_rng(0)
    poses = np.resize(list(drawn.POSES), CHECKED_PHOTOS)
    return [stored_jpeg(as_jpeg(drawn.draw_pose(pose, random)), max_side) for pose in poses]


def _steps(max_side: int, size: int) -> list[str]:
    return [
        "Decode to 8-bit RGB, apply the EXIF orientation, and put any transparency on white.",
        f"If the longer side is over {max_side}, shrink it to that, keeping the proportions, "
        "with an antialiased bilinear filter.",
        f"Encode as a JPEG of quality {QUALITY} and decode it, as the training photos were.",
        f"Stretch to {size} by {size} by bilinear interpolation between pixel centres, "
        f"antialiased only if the longer side is over {2 * size}. Round to uint8.",
        "The probabilities are in the order of `labels`.",
    ]
