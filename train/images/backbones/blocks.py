"""Cuts any keras-hub network between two of its blocks, by the shape of its graph."""

import re
from typing import Any

import keras
import numpy as np


def uncut(backbone: keras.Model) -> keras.Model:
    """The backbone as one layer, from one tensor to one tensor."""
    pixels = keras.Input(backbone.inputs[0].shape[1:])
    outputs = backbone(keras.tree.pack_sequence_as(backbone.input, [pixels]))
    return keras.Model(pixels, _deepest(outputs))


def cut(backbone: keras.Model, tuned_blocks: int) -> list[keras.Model] | None:
    """What comes before the last blocks, if anything, and those blocks. None if there is no cut.

    These are plain Keras models, so that one made of Keras's own layers opens without keras-hub.
    """
    import keras_hub

    whole = keras.Model(backbone.inputs[0], _deepest(backbone.output))
    if max(layer.count_params() for layer in whole.layers) > 0.8 * whole.count_params():
        return None  # All its blocks are inside one layer.
    is_named = isinstance(backbone, keras_hub.models.EfficientNetBackbone)
    ends = _named_block_ends(whole) if is_named else _block_ends(whole)
    parts = [whole]
    if tuned_blocks < len(ends):
        end = ends[-tuned_blocks - 1]
        parts = [keras.Model(whole.input, end), keras.Model(end, whole.output)]
    return parts if _can_be_stored(parts) else None


def _deepest(outputs: Any) -> keras.KerasTensor:
    return (
        list(outputs.values())[-1] if isinstance(outputs, dict) else keras.tree.flatten(outputs)[-1]
    )


def _can_be_stored(parts: list[keras.Model]) -> bool:
    """Some of keras-hub's layers can be stored only as part of their whole backbone."""
    if all(type(layer).__module__.startswith("keras.") for x in parts for layer in x.layers):
        return True
    sides = [side or 64 for side in parts[0].input_shape[1:]]
    values = np.random.default_rng(0).normal(size=(1, *sides)).astype("float32")
    try:
        for part in parts:
            copy = keras.Model.from_config(part.get_config())
            copy.set_weights(part.get_weights())
            values, again = part(values, training=False), copy(values, training=False)
            if not np.allclose(values, again, atol=1e-4):
                return False
    except TypeError, ValueError, AttributeError:
        return False
    return True


def _named_block_ends(model: keras.Model) -> list[keras.KerasTensor]:
    """EfficientNet's blocks without a shortcut can only be told by their layers' names."""
    # Later layers of a block overwrite earlier ones.
    ends = {
        name[0]: layer.output
        for layer in model.layers
        if (name := re.match(r"block\d+[a-z]", layer.name))
    }
    return list(ends.values())


def _block_ends(model: keras.Model) -> list[keras.KerasTensor]:
    """A block ends at a tensor that nothing bypasses, once the next kernel is about to be used."""
    steps: list[Any] = model.operations[1:]
    last_use = {
        id(x): place for place, step in enumerate(steps) for x in keras.tree.flatten(step.input)
    }
    ends, needed_until, end = [], last_use[id(model.input)], None
    has_kernel = False
    for place, step in enumerate(steps):
        if any(len(weight.shape) > 1 for weight in getattr(step, "weights", ())):
            if end is not None:
                ends.append(end)
            has_kernel, end = True, None
        outputs = keras.tree.flatten(step.output)
        if has_kernel and needed_until <= place and len(outputs) == 1:
            end = outputs[0]
        needed_until = max(needed_until, *(last_use.get(id(x), 0) for x in outputs))
    return [*ends, model.output]
