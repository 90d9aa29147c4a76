"""Arithmetic on numbers that float32 cannot hold."""

import keras
import numpy as np


def in_float64(scale: float, offset: float, name: str | None = None) -> keras.Layer:
    """Multiplies and adds. Keras's plain arithmetic, or a Python float here, would be narrowed."""
    return keras.layers.Rescaling(np.array([scale]), np.array([offset]), dtype="float64", name=name)
