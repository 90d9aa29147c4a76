"""Copies a keras-hub DINOv2 or ViT into our own transformer layers, which are quicker."""

import dataclasses
import math
from typing import Any

import keras
import numpy as np

from beam_jobs.common.errors import UserError
from train.images.transformer import Block, Patches, Pool, folded


@dataclasses.dataclass(frozen=True)
class HubBlock:
    """keras-hub's layers for one block. The two families name them differently."""

    attention_norm: keras.Layer
    attention: keras.layers.MultiHeadAttention
    mlp_norm: keras.Layer
    up: keras.Layer
    down: keras.Layer
    scales: tuple[keras.Layer, ...] = ()  # DINOv2 has one after the attention and one after `down`.

    def ported(self, frozen: bool, last: bool) -> Block:
        attention = self.attention
        values: dict[str, np.ndarray] = {}
        # The order is that of the weights in a checkpoint.
        for name, dense, norm in [
            ("query", attention.query_dense, "attention"),
            ("key", attention.key_dense, ""),
            ("value", attention.value_dense, ""),
            ("up", self.up, "mlp"),
        ]:
            if norm:
                gain, shift = getattr(self, f"{norm}_norm").get_weights()
                values |= {f"{norm}_gain": gain, f"{norm}_shift": shift}
            values[name], values[f"{name}_bias"] = _matrix(dense)
        last_layers = {"mix": attention.output_dense, "down": self.down}
        for place, (name, dense) in enumerate(last_layers.items()):
            if self.scales:
                (values[f"{name}_scale"],) = self.scales[place].get_weights()
            values[name], values[f"{name}_bias"] = _matrix(dense)
        # It adds the same to all of a query's scores, which softmax ignores.
        del values["key_bias"]
        own = folded(values) if frozen else values
        return Block.holding(own, heads=attention.num_heads, last=last)


@dataclasses.dataclass(frozen=True)
class HubTransformer:
    projection: keras.Layer
    positions: np.ndarray  # The class token's, then those of a square of patches.
    first: list[np.ndarray]  # The class token, and any registers.
    blocks: list[HubBlock]
    norm: keras.Layer

    def patches(self, image_size: int) -> Patches:
        kernel, bias = self.projection.get_weights()
        grid, rest = divmod(image_size, len(kernel))
        if rest:
            raise UserError(f"--image_size must be a multiple of {len(kernel)} for this backbone.")
        side = math.isqrt(len(self.positions) - 1)
        square = self.positions[1:].reshape(side, side, -1)
        resized = keras.ops.image.resize(square, (grid, grid), "bicubic")
        return Patches.holding(
            {
                "kernel": kernel,
                "positions": np.reshape(resized, (grid * grid, -1)) + bias,
                "first": np.concatenate([self.first[0] + self.positions[:1], *self.first[1:]]),
            }
        )

    def pool(self) -> Pool:
        gain, shift = self.norm.get_weights()
        return Pool.holding({"gain": gain, "shift": shift}, trainable=False)


def as_transformer(backbone: Any) -> HubTransformer | None:
    """None for a network that our layers cannot hold."""
    import keras_hub

    if isinstance(backbone, keras_hub.models.DINOV2Backbone) and not backbone.use_swiglu_ffn:
        return _dinov2(backbone)
    if isinstance(backbone, keras_hub.models.ViTBackbone):
        parts = ("use_class_token", "use_patch_bias", "use_mha_bias", "use_mlp_bias")
        height, width, _ = backbone.image_shape
        if height == width and all(getattr(backbone, part) for part in parts):
            return _vit(backbone)
    return None


def _dinov2(backbone: Any) -> HubTransformer:
    embeddings = backbone.embeddings
    first = [embeddings.cls_token.numpy()[0]]
    if embeddings.num_register_tokens:
        first.append(embeddings.register_tokens.numpy()[0])
    blocks = [
        HubBlock(
            x.norm1,
            x.attention.attention,
            x.norm2,
            x.mlp.fc1,
            x.mlp.fc2,
            (x.layer_scale1, x.layer_scale2),
        )
        for x in backbone.encoder.layers
    ]
    positions = embeddings.interpolated_position_embeddings.numpy()[0]
    projection = embeddings.patch_embeddings.projection
    return HubTransformer(projection, positions, first, blocks, backbone.layernorm)


def _vit(backbone: keras.Model) -> HubTransformer:
    embeddings, encoder = backbone.layers[-2:]
    blocks = [
        HubBlock(x.layer_norm_1, x.mha, x.layer_norm_2, x.mlp.dense_1, x.mlp.dense_2)
        for x in encoder.encoder_layers
    ]
    (positions,) = embeddings.position_embedding.get_weights()
    first = [embeddings.class_token.numpy()[0]]
    return HubTransformer(embeddings.patch_embedding, positions, first, blocks, encoder.layer_norm)


def _matrix(dense: keras.Layer) -> tuple[np.ndarray, np.ndarray]:
    kernel, bias = dense.get_weights()
    return kernel.reshape(-1, bias.size), bias.ravel()
