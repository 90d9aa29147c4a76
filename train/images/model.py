"""A photo model: a frozen trunk, tuned blocks, and a head."""

import dataclasses

import keras
import tensorflow as tf

from beam_jobs.common.errors import UserError
from train.engine import devices, models
from train.images import transformer
from train.images.backbones.load import load_layers
from train.images.centres import Blend
from train.images.familiarity import Familiarity
from train.images.settings import ENOUGH_NORMALIZED, PhotoSettings
from train.runs.folder import ModelFolder
from train.runs.imports import import_own

MAX_EMBEDDING = 4096  # Telling unknown photos takes a square matrix of this side.


@dataclasses.dataclass(frozen=True)
class Parts:
    size: int
    trunk: keras.Model | None
    tuned: keras.Layer  # Ends in the photo's embedding.
    head: keras.Layer

    def pixels(self) -> keras.KerasTensor:
        return keras.Input((self.size, self.size, 3), dtype="uint8", name="pixels")

    def whole(self, blend: Blend, familiarity: Familiarity) -> keras.Model:
        """Pixels to logits, in float32, which suits every machine."""
        pixels = self.pixels()
        embedding = self.tuned(self.trunk(pixels) if self.trunk else pixels)
        model = keras.Model(pixels, familiarity(embedding, blend(embedding)).logits)
        set_precision(model, "float32")
        return model


def build_parts(settings: PhotoSettings, classes: int) -> Parts:
    size = settings.image_size
    pixels = keras.Input((size, size, 3))
    trunk = None
    if settings.model_builder:
        own = import_own(settings.model_builder, "model_builder")(size, classes)
        if (shape := keras.Sequential([pixels, own]).output_shape) != (None, classes):
            raise UserError(f"--model_builder must give {classes} logits, not {shape}.")
        body, head = _cut_own(own)
        tuned = keras.Sequential([pixels, *body], name="tuned")
    else:
        frozen, layers = load_layers(settings)
        if frozen:
            trunk = keras.Sequential([pixels, *frozen], name="trunk")
        source = keras.Input(trunk.output_shape[1:]) if trunk else pixels
        tuned = keras.Sequential([source, *(layers or [keras.layers.Identity()])], name="tuned")
        head = _head(tuned.output_shape[-1], classes, settings)
    for part in filter(None, (trunk, tuned)):
        set_precision(part, settings.precision)
    for layer in (*models.layers(tuned), *models.layers(head)):
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.synchronized |= synchronizes(settings)
    return Parts(size, trunk, tuned, head)


def synchronizes(settings: PhotoSettings) -> bool:
    """Whether BatchNorm sees the whole batch. Call it in the strategy's scope."""
    if settings.sync_batch_norm is not None:
        return settings.sync_batch_norm
    pieces = settings.accumulate * tf.distribute.get_strategy().num_replicas_in_sync
    return not devices.has_gpu() or settings.batch_size < ENOUGH_NORMALIZED * pieces


def load_model(folder: ModelFolder, precision: str | None = None) -> keras.Model:
    """By default in this machine's fastest precision, unless training asked for float32."""
    model = folder.load_model()
    asked = precision or folder.trained().settings["precision"]
    for part in model.layers:
        if part.name in ("trunk", "tuned"):
            set_precision(part, "float32" if asked == "float32" else "auto")
    return model


def set_precision(model: keras.Layer, precision: str) -> None:
    layers = models.layers(model)
    if precision == "auto":
        # On a CPU, only a transformer's large products gain from bfloat16. Convolutions lose.
        gains = devices.has_gpu() or any(isinstance(x, transformer.Block) for x in layers)
        precision = devices.fastest_policy() if gains else "float32"
    for layer in layers:
        # Pixels are scaled before any digits are dropped.
        if not isinstance(layer, keras.Model | keras.layers.InputLayer | keras.layers.Rescaling):
            layer.dtype_policy = precision


def _cut_own(model: keras.Layer) -> tuple[list[keras.Layer], keras.Layer]:
    """A user's model as the layers up to its embedding, and its last Dense layer.

    If it cannot be cut there, its logits serve as the embedding.
    """
    last = model.layers[-1] if isinstance(model, keras.Model) and model.layers else None
    if isinstance(last, keras.layers.Dense) and last.kernel.shape[0] <= MAX_EMBEDDING:
        if isinstance(model, keras.Sequential):
            return model.layers[:-1], last
        if isinstance(model, keras.Function) and last.output is model.outputs[0]:
            return [keras.Model(model.input, last.input)], last
    return [model], keras.layers.Identity()


def _head(width: int, classes: int, settings: PhotoSettings) -> keras.Model:
    layers = [
        keras.Input((width,)),
        keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5, center=False, scale=False),
        keras.layers.Dropout(settings.dropout),
        # Adam's steps have one size, so larger inputs are a higher learning rate for this layer.
        keras.layers.Rescaling(settings.head_boost),
        keras.layers.Dense(classes, kernel_initializer="zeros"),
    ]
    return keras.Sequential(layers, name="head")
