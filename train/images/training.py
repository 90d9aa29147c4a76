"""A training run on photos: the cached path where the trunk is frozen and sees one view."""

import functools
from collections.abc import Mapping

import keras
import numpy as np
import tensorflow as tf

from beam_jobs.common.errors import UserError
from beam_jobs.images.schema import PhotoSchema
from train.engine import Part, devices, shards
from train.engine.forward import Forward
from train.engine.models import PerExample
from train.images import evaluation, inputs, report
from train.images.augment import Augment
from train.images.cache import TrunkCache, cache_splits
from train.images.embeddings import find_recrops, strays
from train.images.inputs import Decoded
from train.images.model import build_parts
from train.images.settings import FEWEST_NORMALIZED, PhotoSettings
from train.images.splits import open_splits
from train.images.viewed import Viewed
from train.runs import classifiers
from train.runs.datasets import Dataset
from train.runs.folder import ModelFolder
from train.runs.task import Scored

_SAMPLES = 16
_SUSPECTS = 96


class PhotoTraining:
    gives_logits = True
    steps_per_call = 1
    xla: bool | None = None

    def __init__(self, dataset: Dataset[PhotoSchema], settings: PhotoSettings) -> None:
        self._settings, self._names = settings, dataset.schema.labels
        self._splits = open_splits(dataset)
        self._strategy = tf.distribute.get_strategy()
        train = self._splits["train"]
        counts = np.bincount(train.labels, minlength=len(self._names))
        self.loss = classifiers.create_loss(settings, self._names, counts)
        self.metrics: Mapping[str, PerExample] = {"accuracy": classifiers.accuracy}

        apart = 1 if settings.sync_batch_norm else self._strategy.num_replicas_in_sync
        least = FEWEST_NORMALIZED * settings.accumulate * apart
        if settings.batch_size < least and not settings.model_builder:
            raise UserError(
                f"BatchNorm needs {FEWEST_NORMALIZED} photos at a time to learn. "
                f"Raise --batch_size to {least}, or lower --accumulate."
            )
        self._parts = parts = build_parts(settings, len(self._names))
        self._augment = [Augment(settings.flip)] if settings.augment else []
        batch = inputs.SCORING_BATCH * devices.local_replicas(self._strategy)
        self._sources: Mapping[str, Decoded | TrunkCache]
        if parts.trunk and not settings.augment:
            worker = Part(0, *devices.worker_place(self._strategy))
            self._sources = cache_splits(self._splits, parts.trunk, self._strategy, batch, worker)
            layers = [keras.Input(parts.trunk.output_shape[1:]), parts.tuned]
        else:
            body = [part for part in (parts.trunk, parts.tuned) if part]
            embed = Forward(keras.Sequential(body), self._strategy)
            self._sources = {
                name: Decoded(split, settings.image_size, batch, embed)
                for name, split in self._splits.items()
            }
            layers = [parts.pixels(), *self._augment, *body]
        self.model = keras.Sequential([*layers, parts.head])
        in_shards = self._sources["train"].counts
        self.steps_per_epoch = shards.steps_per_epoch(in_shards, settings.batch_size)
        self.validation = functools.cache(self._sources["validation"].in_order)

    def batches(self, part: Part) -> tf.data.Dataset:
        settings = self._settings
        return self._sources["train"].training_batches(part, settings.batch_size, settings.seed)

    def finish(self, folder: ModelFolder) -> Scored:
        train, known = self._splits["train"], self._sources["train"].embeddings()
        forward = Forward(self.model, self._strategy)

        def view(split: str, numbers: np.ndarray) -> Viewed:
            blocks = forward(self._sources[split].in_order(numbers))
            logits = np.concatenate([logits for logits, _, _ in blocks])
            return Viewed.of(self._splits[split], numbers, logits)

        held_out, recrops = {}, {}
        for name in ("validation", "test"):
            split = self._splits[name]
            held_out[name] = view(name, np.arange(len(split)))
            recrops[name] = find_recrops(train, known, split, self._sources[name].embeddings())
        validation = held_out["validation"].without(recrops["validation"])
        calibration = classifiers.calibration(validation.logits, validation.labels)
        folder.save_model(self._parts.whole(calibration))

        held_out = {name: own.scaled(calibration.scale) for name, own in held_out.items()}
        suspects = view("train", strays(known, train.labels, _SUSPECTS)).scaled(calibration.scale)
        seen = report.Training(train, suspects, *self._sample_batch())
        return evaluation.score_run(folder, held_out, recrops, seen)

    def _sample_batch(self) -> tuple[np.ndarray, np.ndarray]:
        """Training photos as the model sees them."""
        encoded = self._splits["train"].encoded().take(_SAMPLES)
        pixels, labels = next(
            iter(inputs.pixel_batches(encoded, self._settings.image_size, _SAMPLES))
        )
        if self._augment:
            pixels = Augment(self._settings.flip)(pixels, training=True)
        return np.asarray(pixels, np.uint8), labels.numpy()
