"""A training run on photos: the cached path where the trunk is frozen and sees one view."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Mapping

import keras
import numpy as np
import tensorflow as tf
import threadpoolctl

from beam_jobs.common.errors import UserError
from beam_jobs.common.threads import background, cores
from beam_jobs.images.schema import PhotoSchema
from train.engine import Part, devices, models, shards
from train.engine.forward import Forward
from train.engine.models import PerExample
from train.images import centres, evaluation, familiarity, inputs, label_check, report
from train.images.augment import Augment
from train.images.cache import TrunkCache
from train.images.frozen import Frozen, untuned_copy
from train.images.inputs import Decoded
from train.images.int8 import gains, quantized
from train.images.kept_outputs import KeptOutputs, default_folder
from train.images.model import build_parts, synchronizes
from train.images.recrops import find_recrops
from train.images.settings import FEWEST_NORMALIZED, PhotoSettings
from train.images.splits import open_splits
from train.images.transformer import TokenDropout
from train.images.viewed import Recrops, Viewed
from train.runs import classifiers
from train.runs.datasets import Dataset
from train.runs.examples import HELD_OUT
from train.runs.folder import LABELS_TO_CHECK, ModelFolder
from train.runs.settings import RunOptions
from train.runs.task import Scored

_SAMPLES = 16


class PhotoTraining:
    gives_logits = True
    steps_per_call = 1
    xla: bool | None = None

    def __init__(
        self, dataset: Dataset[PhotoSchema], settings: PhotoSettings, options: RunOptions
    ) -> None:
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
        self._int8, self._cancelled = False, threading.Event()
        self._augment = [Augment(settings.flip)] if settings.augment else []
        batch = inputs.SCORING_BATCH * devices.local_replicas(self._strategy)
        # A user's own model may start from random weights, which cannot judge labels.
        untuned = parts.tuned if settings.model_builder else untuned_copy(parts.tuned)
        self._sources: Mapping[str, Decoded | TrunkCache]
        self._inspected: Callable[[], tuple[Recrops, list[label_check.Doubt]]] = self._inspect
        if parts.trunk and not settings.augment:
            source, body = keras.Input(parts.trunk.output_shape[1:]), [parts.tuned]
            self._embed = Forward(parts.tuned, self._strategy)
            self._cache(parts.trunk, untuned, batch, options)
        else:
            source, body = parts.pixels(), [part for part in (parts.trunk, parts.tuned) if part]
            self._embed = Forward(keras.Sequential(body), self._strategy)
            stages = [parts.trunk(source)] if parts.trunk else []
            stages.append(untuned(stages[0] if stages else source))
            pretrained = Forward(keras.Model(source, stages), self._strategy)
            self._sources = {
                name: Decoded(split, settings.image_size, batch, self._embed, pretrained)
                for name, split in self._splits.items()
            }
        self.model = keras.Sequential([source, *self._augment, *body, parts.head])
        in_shards = self._sources["train"].counts
        self.steps_per_epoch = shards.steps_per_epoch(in_shards, settings.batch_size)
        self.validation = functools.cache(self._sources["validation"].in_order)

    def batches(self, part: Part) -> tf.data.Dataset:
        settings = self._settings
        return self._sources["train"].training_batches(part, settings.batch_size, settings.seed)

    @contextlib.contextmanager
    def inspecting(self) -> Iterator[None]:
        """Cached outputs do not depend on training, so they are inspected on a thread beside it."""
        with background(self._cancelled) as pool:
            if isinstance(self._sources["train"], TrunkCache):
                self._inspected = pool.submit(self._inspect).result
            yield

    def finish(self, folder: ModelFolder) -> Scored:
        recrops, doubts = self._inspected()
        held_out = self._save_model(folder, list(recrops["validation"]))
        folder.write(LABELS_TO_CHECK, label_check.as_csv(doubts))
        if doubts:
            print(f"Labels worth checking: {len(doubts):,}, in {folder.path / LABELS_TO_CHECK}")
        seen = report.Training(self._splits, doubts, *self._sample_batch(), self._unused())
        return evaluation.score_run(folder, held_out, recrops, seen, self._int8)

    def _cache(
        self, trunk: keras.Model, untuned: keras.Model, batch: int, options: RunOptions
    ) -> None:
        """Caches the training photos. The held-out ones follow when they are first asked for."""
        kept = KeptOutputs(default_folder(), options.cache_gb * 1e9)
        # Held-out photos go through the model as it is saved, so that the scores are its own.
        frozen = dict.fromkeys(self._splits, exact := Frozen(trunk, untuned))
        if self._settings.int8 and gains(trunk):
            train = self._splits["train"]
            some = np.arange(len(train))[:: -(-len(train) // _SAMPLES)]
            if quick := exact.in_int8(Decoded(train, exact.size, batch).in_order(some)):
                frozen["train"], self._int8 = quick, True
        self._sources = caches = {
            name: TrunkCache(split, batch, frozen[name], kept, self._cancelled)
            for name, split in self._splits.items()
        }
        caches["train"].fill(Part(0, *devices.worker_place(self._strategy)), shown=True)

    def _inspect(self) -> tuple[Recrops, list[label_check.Doubt]]:
        """The held-out photos that re-crop training photos, and the labels worth checking."""
        sources, splits = self._sources, self._splits
        originals = sources["train"].embeddings()
        recrops = {
            name: find_recrops(splits["train"], originals, splits[name], sources[name].embeddings())
            for name in HELD_OUT
        }
        # Beside training, more threads would only spin while they wait for a core.
        with threadpoolctl.threadpool_limits(max(1, cores() // 2), "blas"):
            return recrops, label_check.find_doubts(
                splits, self._names, lambda name, numbers: sources[name].untuned(numbers)
            )

    def _save_model(self, folder: ModelFolder, recrops: list[int]) -> dict[str, Viewed]:
        """Fits the layers after the head, on the validation photos that are not `recrops`."""
        settings, trained = self._settings, self._splits["train"].labels
        embeddings = {name: self._embeddings(self._embed, name) for name in HELD_OUT}
        quick = self._embed
        if self._int8:
            quick = Forward(keras.Sequential(quantized(self._parts.tuned.layers)), self._strategy)
        sample = centres.sample(trained)
        fitted = centres.Centres(
            self._embeddings(quick, "train", sample), trained[sample], len(self._names)
        )
        labels = self._splits["validation"].labels
        fresh = np.setdiff1d(np.arange(len(labels)), recrops if len(recrops) < len(labels) else [])
        validation = embeddings["validation"][fresh]
        # The centres would undo what a user's own model, loss or weights ask for.
        alone = bool(settings.model_builder or settings.loss or settings.class_weights)
        blend = centres.blend(self._parts.head, fitted, validation, labels[fresh], alone)
        logits = {name: np.asarray(blend(own), "float32") for name, own in embeddings.items()}
        familiar = familiarity.fit(fitted, validation, logits["validation"][fresh])
        folder.save_model(self._parts.whole(blend, familiar))
        return {
            name: Viewed.of(self._splits[name], familiar(own, logits[name]))
            for name, own in embeddings.items()
        }

    def _embeddings(
        self, embed: Forward, split: str, numbers: np.ndarray | None = None
    ) -> np.ndarray:
        return inputs.joined(embed(self._sources[split].in_order(numbers)))

    def _unused(self) -> list[str]:
        unused = self._settings.unused()
        if not any(isinstance(layer, TokenDropout) for layer in models.layers(self._parts.tuned)):
            unused.add("token_share")
        if self._settings.int8 and not self._int8:
            unused.add("int8")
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
