"""Photo files through a trained model, in flat memory, decoded as ingest decodes them."""

import itertools
from collections.abc import Callable, Iterable, Iterator

import keras
import numpy as np
import tensorflow as tf

from beam_jobs.common.threads import cores, ordered_map
from beam_jobs.images.decode import UnreadablePhoto, stored_jpeg
from beam_jobs.images.schema import PhotoSchema
from train.engine import devices
from train.images import inputs
from train.images.familiarity import Answer, answering

Read = Callable[[], bytes]
Result = Answer | str  # Or why the photo has none.


def classifier(
    model: keras.Model, schema: PhotoSchema
) -> Callable[[Iterable[Read]], Iterator[Result]]:
    """A function, traced once, that gives a result for each of its reads, in order."""
    size, model = model.input_shape[1], answering(model)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def answer(jpegs: tf.Tensor) -> list[tf.Tensor]:
        shape = tf.TensorSpec([size, size, 3], tf.uint8)
        pixels = tf.map_fn(
            lambda jpeg: inputs.fit(inputs.decode(jpeg), size), jpegs, fn_output_signature=shape
        )
        return model(pixels, training=False)

    def stored(read: Read) -> bytes | str:
        try:
            return stored_jpeg(read(), schema.max_side, schema.bits)
        except UnreadablePhoto as error:
            return str(error)

    def run(batch: list[Read]) -> list[Result]:
        photos = [stored(read) for read in batch]
        jpegs = [photo for photo in photos if isinstance(photo, bytes)]
        rows = map(Answer, *map(np.asarray, traced(tf.constant(jpegs)))) if jpegs else iter(())
        return [photo if isinstance(photo, str) else next(rows) for photo in photos]

    traced = answer.get_concrete_function()
    # Whole batches run side by side, so that the model is busy while others decode.
    threads = cores() if devices.has_gpu() else min(cores(), 8) + 1

    def classify(reads: Iterable[Read]) -> Iterator[Result]:
        rest = iter(reads)
        batches = iter(lambda: list(itertools.islice(rest, inputs.SCORING_BATCH)), [])
        if len(first := next(batches, [])) < inputs.SCORING_BATCH:
            return iter(run(first))  # For one photo, another thread only adds a wait.
        results = ordered_map(run, itertools.chain([first], batches), threads, lasting=True)
        return itertools.chain.from_iterable(results)

    return classify
