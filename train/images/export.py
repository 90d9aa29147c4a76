"""Exports a photo model. SavedModel takes a file's bytes, and the other formats take pixels."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from beam_jobs.images.decode import as_jpeg, stored_jpeg
from beam_jobs.images.schema import PhotoSchema
from train import drawn, exporting
from train.engine import models
from train.images import graph_decode, inputs
from train.images.familiarity import answering, has_familiarity
from train.images.litert_metadata import add_metadata
from train.images.model import load_model
from train.images.splits import open_splits
from train.images.transformer import Block
from train.runs.examples import original_dataset
from train.runs.folder import ModelFolder, Record

CHECKED_PHOTOS = 32
# The largest gap in any output, and the share of photos that may exceed it. A SavedModel resizes
# and compresses with other code than ingest, and eight-bit weights move a doubtful photo most.
LIMITS = {"saved_model": (0.1, 0.1), "litert_quantized": (0.2, 0.2)}
EXACT = (1e-3, 0.0)


def export(folder: ModelFolder[PhotoSchema], format: str, output: str) -> None:
    record = folder.trained()
    names, max_side = record.schema.labels, record.schema.max_side
    stored = load_model(folder, "float32")
    size, model = stored.input_shape[1], answering(stored)
    # MediaPipe takes each output as scores of labelled columns, so `known` is one of those too.
    columns = {"probabilities": names} | ({"known": ["known"]} if has_familiarity(stored) else {})

    def from_pixels(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        logits, familiarity = model(pixels, training=False)
        known = tf.cast(familiarity >= 0, tf.float32)[:, None]
        outputs = {"probabilities": tf.nn.softmax(logits), "known": known}
        return {name: outputs[name] for name in columns}

    def named(outputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """A SavedModel's outputs, which need no side file to be understood."""
        chances = outputs["probabilities"]
        best = {
            "label": tf.gather(names, tf.argmax(chances, 1)),
            "confidence": tf.reduce_max(chances, 1),
        }
        known = {"known": outputs["known"][:, 0] > 0} if "known" in outputs else {}
        return outputs | best | known

    def from_files(images: tf.Tensor) -> dict[str, tf.Tensor]:
        prepare = functools.partial(
            graph_decode.prepare, max_side=max_side, size=size, bits=record.schema.bits
        )
        shape = tf.TensorSpec((size, size, 3), tf.uint8)
        return named(from_pixels(tf.map_fn(prepare, images, fn_output_signature=shape)))

    photos = _check_photos(record)
    pixels = np.stack([inputs.fit(inputs.decode(stored_jpeg(x, max_side)), size) for x in photos])
    expected = from_pixels(pixels)
    description: dict[str, Any] = {"labels": names}
    function: Any
    if format == "saved_model":
        function, spec = from_files, tf.TensorSpec([None], tf.string, "images")
        samples, expected = np.array(photos, object), named(expected)
    else:
        function, spec = from_pixels, tf.TensorSpec((None, size, size, 3), tf.uint8, "pixels")
        samples = pixels
        steps = _steps(size, "known" in columns)
        description |= {"max_side": max_side, "size": size, "steps": steps}
    blocks = [layer for layer in models.layers(stored) if isinstance(layer, Block)]
    tolerance, miss_share = LIMITS.get(format, EXACT)
    exporting.export(
        tf.function(function, [spec], autograph=False),
        format,
        output,
        description=description,
        checks=[({spec.name: samples}, {name: expected[name] for name in columns})],
        tolerance=tolerance,
        miss_share=miss_share,
        held=exporting.Held(matrices=[x for block in blocks for x in block.weights if x.ndim == 2]),
        amend=functools.partial(add_metadata, labels=columns) if "litert" in format else None,
    )


def _check_photos(record: Record[PhotoSchema]) -> list[bytes]:
    """Validation photos if the dataset is at hand, and otherwise drawings."""
    if dataset := original_dataset(record):
        encoded = open_splits(dataset, ["validation"])["validation"].encoded().take(CHECKED_PHOTOS)
        return [stored_jpeg(image.numpy(), record.schema.max_side) for image, _ in encoded]
    random = np.random.default_rng(0)
    poses = np.resize(list(drawn.POSES), CHECKED_PHOTOS)
    return [as_jpeg(drawn.draw_pose(pose, random)) for pose in poses]


def _steps(size: int, has_known: bool) -> list[str]:
    return [
        "Decode to 8-bit RGB, apply the EXIF orientation, and put any transparency on white.",
        f"Resize the whole photo to {size} by {size}, with a bilinear filter and no cropping.",
        "The probabilities are in the order of `labels`.",
        *["`known` is 1, or 0 for a photo that is unlike the training photos."] * has_known,
    ]
