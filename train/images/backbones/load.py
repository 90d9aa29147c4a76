"""Loads a pretrained backbone through keras-hub, and cuts it into a frozen and a tuned part."""

import keras
import numpy as np

from beam_jobs.common.errors import UserError
from train.images.backbones import blocks, presets
from train.images.backbones.port import HubTransformer, as_transformer
from train.images.settings import PhotoSettings
from train.images.transformer import TokenDropout

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225])

Layers = list[keras.Layer]


def load_layers(settings: PhotoSettings) -> tuple[Layers, Layers]:
    """Frozen layers, then tuned ones. Together they turn pixels from 0 to 255 into a vector."""
    import keras_hub

    preset = presets.find(settings.backbone, settings.backbone_revision)
    try:
        backbone = keras_hub.models.Backbone.from_preset(str(preset.folder))
        first = [_preprocessing(preset)]
    except Exception as error:  # The file formats and keras-hub each have their own.
        reason = str(error).strip().partition("\n")[0][:300]
        raise UserError(
            f"Cannot load --backbone={settings.backbone}: {reason}\n"
            "Choose a model that keras-hub reads, or build your own with --model_builder."
        ) from error
    backbone = getattr(backbone, "vision_encoder", None) or backbone  # CLIP also has one for text.
    if [(len(x.shape), x.shape[-1]) for x in backbone.inputs] != [(4, 3)]:
        raise UserError(f"--backbone={settings.backbone} is not a backbone for colour photos.")
    if transformer := as_transformer(backbone):
        frozen, tuned = _cut_transformer(transformer, settings)
    else:
        frozen, tuned = _cut_graph(backbone, settings.tuned_blocks)
        sides = backbone.inputs[0].shape[1:3]
        if None not in sides and set(sides) != {settings.image_size}:
            # Keras's Resizing layer would put the layers after it in training mode by default.
            pixels = keras.Input((settings.image_size, settings.image_size, 3))
            first.append(keras.Model(pixels, keras.ops.image.resize(pixels, sides)))
    for layer in frozen:
        layer.trainable = False
    (frozen or tuned)[:0] = first
    return frozen, tuned


def _preprocessing(preset: presets.Preset) -> keras.Layer:
    """The scaling of pixels that the backbone was trained with. ImageNet's, if it states none."""
    import keras_hub

    stated = preset.read(presets.TRANSFORMERS_PREPROCESSING)
    if preset.read("image_converter.json") or "pretrained_cfg" in preset.read("config.json"):
        own = keras_hub.layers.ImageConverter.from_preset(str(preset.folder))
        scale, offset = 1.0 if own.scale is None else own.scale, own.offset or 0.0
    else:  # keras-hub does not read the file in which transformers states it.
        mean = stated.get("image_mean", IMAGENET_MEAN)
        deviation = stated.get("image_std", IMAGENET_DEVIATION)
        if not stated.get("do_normalize", True):
            mean, deviation = 0.0, 1.0
        scale = stated.get("rescale_factor", 1 / 255) / np.array(deviation)
        offset = -np.array(mean) / deviation
    return keras.layers.Rescaling(np.array(scale).tolist(), np.array(offset).tolist())


def _cut_transformer(hub: HubTransformer, settings: PhotoSettings) -> tuple[Layers, Layers]:
    frozen = 0 if settings.tuned_blocks < 0 else max(0, len(hub.blocks) - settings.tuned_blocks)
    patches, pool = hub.patches(settings.image_size), hub.pool()
    ported = [
        block.ported(number < frozen, block is hub.blocks[-1])
        for number, block in enumerate(hub.blocks)
    ]
    if frozen == len(ported):
        return [patches, *ported, pool], []
    tuned = [TokenDropout(settings.token_share), *ported[frozen:], pool]
    return ([patches, *ported[:frozen]], tuned) if frozen else ([], [patches, *tuned])


def _cut_graph(backbone: keras.Model, tuned_blocks: int) -> tuple[Layers, Layers]:
    parts = blocks.cut(backbone, max(1, tuned_blocks))
    if parts is None and tuned_blocks > 0:
        print(
            "This backbone cannot be cut between its blocks, so only the head trains. "
            "--tuned_blocks=-1 trains all of it."
        )
        tuned_blocks = 0
    parts = parts or [blocks.uncut(backbone)]
    pools = {4: keras.layers.GlobalAveragePooling2D, 3: keras.layers.GlobalAveragePooling1D}
    layers = [*parts, pools.get(len(parts[-1].output_shape), keras.layers.Identity)()]
    frozen = len(layers) if tuned_blocks == 0 else 0 if tuned_blocks < 0 else len(parts) - 1
    return layers[:frozen], layers[frozen:]
