"""Photo files through a trained model, in flat memory, decoded as ingest decodes them."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator

import keras
import numpy as np
import tensorflow as tf
from scipy import special

from beam_jobs.common.threads import cores, ordered_map
from beam_jobs.images.decode import UnreadablePhoto, stored_jpeg
from beam_jobs.images.schema import PhotoSchema
from train.engine import devices
from train.images import inputs
from train.images.familiarity import Answer, answering
from train.images.model import load_model
from train.runs.folder import ModelFolder

Read = Callable[[], bytes]
Result = Answer | str  # Or why the photo has none.
Answering = Callable[[list[bytes]], Answer]

# int8's answer stands if it is this confident, and this far from the threshold of `known`.
_SURE_CONFIDENCE = 0.95
_SURE_FAMILIARITY = 0.2


def classifier(folder: ModelFolder[PhotoSchema]) -> Callable[[Iterable[Read]], Iterator[Result]]:
    """A function, traced once, that gives a result for each of its reads, in order."""
    record, model = folder.trained(), answering(load_model(folder))
    schema, settings = record.schema, record.settings
    answer = _traced(model)
    # Beside bfloat16, int8 gains too little to pay for asking twice.
    is_slow = settings["precision"] != "float32" and devices.fastest_policy() == "float32"
    if is_slow and record.findings.get("int8_holds"):
        from train.images.int8 import quantized_model

        if quick := quantized_model(model):
            answer = functools.partial(_checked, _traced(quick), answer)

    def stored(read: Read) -> bytes | str:
        try:
            return stored_jpeg(read(), schema.max_side, schema.bits)
        except UnreadablePhoto as error:
            return str(error)

    def run(batch: Iterable[Read]) -> list[Result]:
        photos = [stored(read) for read in batch]
        jpegs = [photo for photo in photos if isinstance(photo, bytes)]
        rows = map(Answer, *answer(jpegs), strict=True) if jpegs else iter(())
        return [photo if isinstance(photo, str) else next(rows) for photo in photos]

    # Whole batches run side by side, so that the model is busy while others decode.
    threads = cores() if devices.has_gpu() else min(cores(), 8) + 1

    def classify(reads: Iterable[Read]) -> Iterator[Result]:
        batches = itertools.batched(reads, inputs.SCORING_BATCH, strict=False)
        if len(first := next(batches, ())) < inputs.SCORING_BATCH:
            return iter(run(first))  # For one photo, another thread only adds a wait.
        results = ordered_map(run, itertools.chain([first], batches), threads, lasting=True)
        return itertools.chain.from_iterable(results)

    return classify


def _traced(model: keras.Model) -> Answering:
    size = model.input_shape[1]

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def answer(jpegs: tf.Tensor) -> list[tf.Tensor]:
        shape = tf.TensorSpec([size, size, 3], tf.uint8)
        pixels = tf.map_fn(
            lambda jpeg: inputs.fit(inputs.decode(jpeg), size), jpegs, fn_output_signature=shape
        )
        return model(pixels, training=False)

    traced = answer.get_concrete_function()
    return lambda jpegs: Answer(*map(np.array, traced(tf.constant(jpegs))))


def _checked(quick: Answering, exact: Answering, jpegs: list[bytes]) -> Answer:
    """The quick answers, and the exact ones where rounding could have changed the verdict."""
    logits, familiarity = quick(jpegs)
    is_sure = special.softmax(logits, 1).max(1) > _SURE_CONFIDENCE
    if len(again := np.flatnonzero(~(is_sure & (familiarity > _SURE_FAMILIARITY)))):
        logits[again], familiarity[again] = exact([jpegs[number] for number in again])
    return Answer(logits, familiarity)
