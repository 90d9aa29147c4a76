"""A training run on photos: the cached path where the trunk is frozen and sees one view."""

import keras
import numpy as np
import tensorflow as tf

from train import classification
from train.datasets import Dataset
from train.engine import Part, devices, shards
from train.engine.forward import Forward
from train.folder import ModelFolder
from train.images import inputs, report
from train.images.augment import Augment
from train.images.cache import TrunkCache
from train.images.model import build_parts
from train.images.recrops import find_recrops
from train.images.settings import PhotoSettings
from train.images.splits import open_splits
from train.task import Scored

_SAMPLES = 16


class Job:
    steps_per_call = 1
    xla = None

    def __init__(self, dataset: Dataset, settings: PhotoSettings) -> None:
        self._settings, self._names = settings, dataset.details["labels"]
        self._splits = open_splits(dataset)
        self._strategy = tf.distribute.get_strategy()
        self._scoring_batch = inputs.SCORING_BATCH * devices.local_replicas(self._strategy)
        self._parts = parts = build_parts(settings, len(self._names))
        train = self._splits["train"]
        counts = np.bincount(train.labels, minlength=len(self._names))
        self.loss = classification.create_loss(settings, self._names, counts)
        self.metrics = {"accuracy": classification.accuracy}
        self.steps_per_epoch = shards.steps_per_epoch(train.counts, settings.batch_size)

        self._augment = [Augment(settings.flip)] if settings.augment else []
        self._caches: dict[str, TrunkCache] = {}
        if parts.trunk and not settings.augment:
            forward = Forward(parts.trunk, self._strategy)
            self._caches = {
                name: TrunkCache(split, parts.trunk, forward, self._scoring_batch)
                for name, split in self._splits.items()
            }
            self._caches["train"].fill(
                "Frozen trunk", Part(0, *devices.worker_place(self._strategy))
            )
            self._body = [parts.tuned]
            source = keras.Input(parts.trunk.output_shape[1:])
        else:
            self._body = [part for part in (parts.trunk, parts.tuned) if part]
            source = parts.pixels()
        self.model = keras.Sequential([source, *self._augment, *self._body, parts.head])
        self.validation = self._in_order("validation")

    def batches(self, part: Part) -> tf.data.Dataset:
        order = {"batch_size": self._settings.batch_size, "seed": self._settings.seed}
        if self._caches:
            return self._caches["train"].training_batches(part, **order)
        size = self._settings.image_size
        return inputs.training_batches(self._splits["train"], part, size=size, **order)

    def finish(self, folder: ModelFolder) -> Scored:
        source = keras.Input(self.model.input_shape[1:], dtype=self.model.inputs[0].dtype)
        features = keras.Sequential(self._body)(source)
        forward = Forward(
            keras.Model(source, (features, self._parts.head(features))), self._strategy
        )
        embeddings, logits = {}, {}
        for name in self._splits:
            blocks = [
                (np.asarray(own[0], np.float16), np.asarray(own[1]))
                for own, _, _ in forward(self._in_order(name))
            ]
            embeddings[name], logits[name] = map(np.concatenate, zip(*blocks, strict=True))

        train = self._splits["train"]
        recrops = {
            name: find_recrops(train, embeddings["train"], self._splits[name], embeddings[name])
            for name in ("validation", "test")
        }
        fresh = np.setdiff1d(np.arange(len(logits["validation"])), list(recrops["validation"]))
        calibration = classification.calibration(
            logits["validation"][fresh], self._splits["validation"].labels[fresh]
        )
        folder.save_model(self._parts.whole(calibration))

        viewed = {
            name: report.Viewed(
                split.paths, split.labels, logits[name] * calibration.scale, split.fetch
            )
            for name, split in self._splits.items()
        }
        held_out = {name: viewed[name] for name in recrops}
        report.write_predictions(folder, self._names, held_out, viewed["train"], recrops)
        return report.score_and_report(
            folder,
            self._names,
            held_out,
            recrops=recrops,
            train=viewed["train"],
            batch=self._sample_batch(),
        )

    def _in_order(self, split: str) -> tf.data.Dataset:
        if self._caches:
            self._caches[split].fill(f"Frozen trunk, {split}")
            return self._caches[split].in_order()
        encoded = self._splits[split].encoded()
        return inputs.pixel_batches(encoded, self._settings.image_size, self._scoring_batch)

    def _sample_batch(self) -> tuple[np.ndarray, np.ndarray]:
        """Training photos as the model sees them."""
        encoded = self._splits["train"].encoded().take(_SAMPLES)
        pixels, labels = next(
            iter(inputs.pixel_batches(encoded, self._settings.image_size, _SAMPLES))
        )
        if self._augment:
            pixels = Augment(self._settings.flip)(pixels, training=True)
        return np.asarray(pixels, np.uint8), labels.numpy()
