"""A training run on photos: the cached path where the trunk is frozen and sees one view."""

import functools
from collections.abc import Iterator, Mapping

import keras
import numpy as np
import tensorflow as tf

from beam_jobs.common.errors import UserError
from beam_jobs.images.schema import PhotoSchema
from train.engine import Part, devices, models, shards
from train.engine.forward import Forward
from train.engine.models import PerExample
from train.images import evaluation, familiarity, inputs, label_check, report
from train.images.augment import Augment
from train.images.cache import TrunkCache, cache_splits
from train.images.inputs import Decoded
from train.images.model import build_parts, synchronizes
from train.images.recrops import find_recrops
from train.images.settings import FEWEST_NORMALIZED, PhotoSettings
from train.images.splits import open_splits
from train.images.transformer import TokenDropout
from train.images.viewed import Viewed
from train.runs import classifiers
from train.runs.datasets import Dataset
from train.runs.folder import LABELS_TO_CHECK, ModelFolder
from train.runs.task import Scored

_SAMPLES = 16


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

        apart = 1 if synchronizes(settings) else self._strategy.num_replicas_in_sync
        least = FEWEST_NORMALIZED * settings.accumulate * apart
        if settings.batch_size < least and not settings.model_builder:
            other = "drop --nosync_batch_norm" if apart > 1 else "lower --accumulate"
            raise UserError(
                f"BatchNorm needs {FEWEST_NORMALIZED} photos at a time to learn. "
                f"Raise --batch_size to {least}, or {other}."
            )
        self._parts = parts = build_parts(settings, len(self._names))
        self._augment = [Augment(settings.flip)] if settings.augment else []
        batch = inputs.SCORING_BATCH * devices.local_replicas(self._strategy)
        self._sources: Mapping[str, Decoded | TrunkCache]
        if parts.trunk and not settings.augment:
            worker = Part(0, *devices.worker_place(self._strategy))
            self._sources = cache_splits(self._splits, parts.trunk, self._strategy, batch, worker)
            self._source_input = keras.Input(parts.trunk.output_shape[1:])
            self._body = [parts.tuned]
        else:
            self._source_input = parts.pixels()
            self._body = [part for part in (parts.trunk, parts.tuned) if part]
            embed = Forward(keras.Sequential(self._body), self._strategy)
            self._sources = {
                name: Decoded(split, settings.image_size, batch, embed)
                for name, split in self._splits.items()
            }
        self.model = keras.Sequential([self._source_input, *self._augment, *self._body, parts.head])
        # A user's own model may start from random weights, which cannot judge labels.
        self._pretrained = None if settings.model_builder else models.read(parts.tuned.weights)
        in_shards = self._sources["train"].counts
        self.steps_per_epoch = shards.steps_per_epoch(in_shards, settings.batch_size)
        self.validation = functools.cache(self._sources["validation"].in_order)

    def batches(self, part: Part) -> tf.data.Dataset:
        settings = self._settings
        return self._sources["train"].training_batches(part, settings.batch_size, settings.seed)

    def finish(self, folder: ModelFolder) -> Scored:
        originals = self._sources["train"].embeddings()
        recrops = {
            name: find_recrops(
                self._splits["train"],
                originals,
                self._splits[name],
                self._sources[name].embeddings(),
            )
            for name in ("validation", "test")
        }
        held_out = self._save_model(folder, list(recrops["validation"]))
        doubts = self._check_labels(folder)
        seen = report.Training(self._splits, doubts, *self._sample_batch(), self._unused())
        return evaluation.score_run(folder, held_out, recrops, seen)

    def _save_model(self, folder: ModelFolder, recrops: list[int]) -> dict[str, Viewed]:
        """Fits the layers after the head, on the validation photos that are not `recrops`."""
        embeddings = {name: self._embed(name) for name in ("validation", "test")}
        logits = {
            name: np.asarray(self._parts.head(x), "float32") for name, x in embeddings.items()
        }
        labels = self._splits["validation"].labels
        fresh = np.setdiff1d(np.arange(len(labels)), recrops if len(recrops) < len(labels) else [])
        calibration = classifiers.calibration(logits["validation"][fresh], labels[fresh])
        sample = familiarity.sample(self._splits["train"].labels)
        familiar = familiarity.fit(
            self._embed("train", sample),
            self._splits["train"].labels[sample],
            embeddings["validation"][fresh],
            logits["validation"][fresh],
        )
        folder.save_model(self._parts.whole(calibration, familiar))
        return {
            name: Viewed.of(self._splits[name], familiar(own, logits[name] * calibration.scale))
            for name, own in embeddings.items()
        }

    def _check_labels(self, folder: ModelFolder) -> list[label_check.Doubt]:
        """This undoes the tuning, so it comes after the model is saved."""
        if self._pretrained:
            models.write(self._parts.tuned.weights, self._pretrained)
        doubts = label_check.find_doubts(self._splits, self._names, self._features)
        folder.write(LABELS_TO_CHECK, label_check.as_csv(doubts))
        if doubts:
            print(f"Labels worth checking: {len(doubts):,}, in {folder.path / LABELS_TO_CHECK}")
        return doubts

    def _embed(self, split: str, numbers: np.ndarray | None = None) -> np.ndarray:
        return np.concatenate([stages[-1] for stages in self._features(split, numbers)])

    def _features(self, split: str, numbers: np.ndarray | None) -> Iterator[list[np.ndarray]]:
        batches = self._stages(self._sources[split].in_order(numbers))
        return (tf.nest.flatten(outputs) for outputs, _, _ in batches)

    @functools.cached_property
    def _stages(self) -> Forward:
        """From what the sources give to the trunk's output, if there is one, and the embedding."""
        stages = [self._source_input]
        for part in self._body:
            stages.append(part(stages[-1]))
        outputs = stages[-2:] if self._parts.trunk else stages[-1]
        return Forward(keras.Model(stages[0], outputs), self._strategy)

    def _unused(self) -> list[str]:
        unused = self._settings.unused()
        if not any(isinstance(layer, TokenDropout) for layer in models.layers(self._parts.tuned)):
            unused.add("token_share")
        if self._strategy.num_replicas_in_sync == 1:
            unused.add("sync_batch_norm")
        return sorted(unused)

    def _sample_batch(self) -> tuple[np.ndarray, np.ndarray]:
        """Training photos as the model sees them."""
        encoded = self._splits["train"].encoded().take(_SAMPLES)
        pixels, labels = next(
            iter(inputs.pixel_batches(encoded, self._settings.image_size, _SAMPLES))
        )
        if self._augment:
            pixels = Augment(self._settings.flip)(pixels, training=True)
        return np.asarray(pixels, np.uint8), labels.numpy()
