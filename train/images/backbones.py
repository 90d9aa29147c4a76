"""Loads a pretrained backbone through keras-hub, and cuts it into a frozen and a tuned part."""

import math
import re
from typing import Any

import keras
import numpy as np

from beam_jobs.common.errors import UserError
from train.images.settings import PhotoSettings
from train.images.transformer import Block, Patches, Pool, TokenDropout

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225])

Layers = list[keras.Layer]


def load_layers(settings: PhotoSettings) -> tuple[Layers, Layers]:
    """Frozen layers, then tuned ones. Together they turn pixels from 0 to 255 into a vector."""
    import keras_hub

    try:
        backbone = keras_hub.models.Backbone.from_preset(settings.backbone)
    except Exception as error:  # The hubs, the file formats and keras-hub each have their own.
        reason = str(error).strip().partition("\n")[0][:300]
        raise UserError(
            f"Cannot load --backbone={settings.backbone}: {reason}\nA hub name needs the network "
            "the first time. Without one, give a folder with config.json and model.safetensors."
        ) from error
    if isinstance(backbone, keras_hub.models.DINOV2Backbone) and not backbone.use_swiglu_ffn:
        frozen, tuned = _cut_transformer(backbone, settings)
    elif isinstance(backbone, keras_hub.models.EfficientNetBackbone):
        frozen, tuned = _cut_efficientnet(backbone, settings)
    else:
        raise UserError(
            f"{settings.backbone} is not an EfficientNet, or a DINOv2 up to large. "
            "For another network, use --model_builder."
        )
    for layer in frozen:
        layer.trainable = False
    scale, offset = 1 / (255 * IMAGENET_DEVIATION), -IMAGENET_MEAN / IMAGENET_DEVIATION
    (frozen or tuned).insert(0, keras.layers.Rescaling(scale.tolist(), offset.tolist()))
    return frozen, tuned


def _frozen_count(blocks: int, tuned: int) -> int:
    return 0 if tuned < 0 else max(0, blocks - tuned)


def _cut_efficientnet(backbone: keras.Model, settings: PhotoSettings) -> tuple[Layers, Layers]:
    # The last layer of each block, since later ones overwrite earlier ones.
    ends = {
        name[0]: layer.output
        for layer in backbone.layers
        if (name := re.match(r"block\d+[a-z]", layer.name))
    }
    frozen = _frozen_count(len(ends), settings.tuned_blocks)
    # Plain Keras models, so that the saved one opens without keras-hub.
    pool = keras.layers.GlobalAveragePooling2D()
    if frozen in (0, len(ends)):
        whole = [keras.Model(backbone.input, backbone.output), pool]
        return (whole, []) if frozen else ([], whole)
    cut = list(ends.values())[frozen - 1]
    return [keras.Model(backbone.input, cut)], [keras.Model(cut, backbone.output), pool]


def _cut_transformer(backbone: Any, settings: PhotoSettings) -> tuple[Layers, Layers]:
    if settings.image_size % backbone.patch_size:
        raise UserError(f"--image_size must be a multiple of {backbone.patch_size} for DINOv2.")
    used = backbone.encoder.layers
    frozen = _frozen_count(len(used), settings.tuned_blocks)
    blocks = [
        _block(layer, number < frozen, layer is used[-1]) for number, layer in enumerate(used)
    ]
    patches = _patches(backbone.embeddings, settings.image_size // backbone.patch_size)
    gain, shift = backbone.layernorm.get_weights()
    pool = Pool.holding({"gain": gain, "shift": shift}, trainable=False)
    if frozen == len(used):
        return [patches, *blocks, pool], []
    tuned = [TokenDropout(settings.token_share), *blocks[frozen:], pool]
    return ([patches, *blocks[:frozen]], tuned) if frozen else ([], [patches, *tuned])


def _patches(embeddings: Any, grid: int) -> Patches:
    kernel, bias = embeddings.patch_embeddings.projection.get_weights()
    positions = embeddings.interpolated_position_embeddings.numpy()[0]
    side = math.isqrt(len(positions) - 1)
    resized = keras.ops.image.resize(positions[1:].reshape(side, side, -1), (grid, grid), "bicubic")
    first = [embeddings.cls_token.numpy()[0] + positions[:1]]
    if embeddings.num_register_tokens:
        first.append(embeddings.register_tokens.numpy()[0])
    return Patches.holding(
        {
            "kernel": kernel,
            "positions": np.reshape(resized, (grid * grid, -1)) + bias,
            "first": np.concatenate(first),
        }
    )


def _block(layer: Any, folded: bool, last: bool) -> Block:
    attention = layer.attention.attention
    # Each dense layer, and the normalization before it or the scale after it.
    normalized = {
        "query": (attention.query_dense, "attention"),
        "key": (attention.key_dense, "attention"),
        "value": (attention.value_dense, "attention"),
        "up": (layer.mlp.fc1, "mlp"),
    }
    scaled = {
        "mix": (attention.output_dense, layer.layer_scale1),
        "down": (layer.mlp.fc2, layer.layer_scale2),
    }
    norms = {"attention": layer.norm1.get_weights(), "mlp": layer.norm2.get_weights()}
    values: dict[str, np.ndarray] = {}
    for name, (dense, norm) in normalized.items():
        (kernel, bias), (gain, shift) = _matrix(dense), norms[norm]
        if folded:
            kernel, bias = kernel * gain[:, None], bias + shift @ kernel
        else:
            values |= {f"{norm}_gain": gain, f"{norm}_shift": shift}
        values |= {name: kernel, f"{name}_bias": bias}
    for name, (dense, layer_scale) in scaled.items():
        (kernel, bias), (scale,) = _matrix(dense), layer_scale.get_weights()
        if folded:
            kernel, bias = kernel * scale, bias * scale
        else:
            values[f"{name}_scale"] = scale
        values |= {name: kernel, f"{name}_bias": bias}
    del values["key_bias"]  # It adds the same to all of a query's scores, which softmax ignores.
    return Block.holding(values, heads=layer.num_heads, last=last)


def _matrix(dense: keras.Layer) -> tuple[np.ndarray, np.ndarray]:
    kernel, bias = dense.get_weights()
    return kernel.reshape(-1, bias.size), bias.ravel()
