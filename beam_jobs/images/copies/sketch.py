"""The 1.5 kB that stand for a photo while copies are sought."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

SIDE = 32
SKETCH = np.dtype(
    [
        ("grey", np.uint8, (SIDE, SIDE)),
        ("colour", np.uint8, (2, SIDE // 2, SIDE // 2)),
        ("aspect", np.float32),
    ]
)


def thumbnail(photo: Image.Image) -> tuple[bytes, float]:
    """What `sketch` needs of an RGB photo."""
    square = photo.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return square.convert("YCbCr").tobytes(), photo.width / photo.height


def sketch(thumbnails: Sequence[tuple[bytes, float]]) -> np.ndarray:
    pixels = np.frombuffer(b"".join(content for content, _ in thumbnails), np.uint8)
    planes = pixels.reshape(-1, SIDE, SIDE, 3).transpose(0, 3, 1, 2)
    sketches = np.empty(len(thumbnails), SKETCH)
    sketches["grey"] = planes[:, 0]
    sketches["colour"] = halve(planes[:, 1:]) + 0.5
    sketches["aspect"] = [aspect for _, aspect in thumbnails]
    return sketches


def halve(planes: np.ndarray) -> np.ndarray:
    """Means of two by two pixels."""
    rows = np.add(planes[..., ::2, :], planes[..., 1::2, :], dtype=np.float32)
    return (rows[..., ::2] + rows[..., 1::2]) * 0.25


def appearance(sketches: np.ndarray) -> np.ndarray:
    """Coarse brightness and colour. Distances between these are in grey levels."""
    grey, colour = (_folded(halve(halve(sketches[name]))) for name in ("grey", "colour"))
    return np.hstack([grey, colour]) / np.float32(np.sqrt(grey.shape[1]))


def shape(sketches: np.ndarray) -> np.ndarray:
    """Where the light and dark parts are, whatever the contrast. Unit vectors."""
    grey = halve(halve(sketches["grey"]))
    folded = _folded(grey - grey.mean(axis=(1, 2), keepdims=True))
    return folded / (np.linalg.norm(folded, axis=1, keepdims=True) + 1e-3)


def palette(sketches: np.ndarray) -> np.ndarray:
    """How much there is of each colour, which a crop changes little. Unit vectors."""
    blue, red = (
        np.digitize(np.arange(256), [104, 116, 125, 132, 141, 153])[sketches["colour"][:, plane]]
        for plane in range(2)
    )
    bins = (sketches["grey"][:, ::2, ::2] // 43 + 6 * (blue + 7 * red)).reshape(len(sketches), -1)
    size = 6 * 7 * 7
    offsets = np.arange(len(sketches))[:, None] * size
    counts = np.bincount((bins + offsets).ravel(), minlength=len(sketches) * size)
    return np.sqrt(counts.reshape(-1, size).astype(np.float32) / bins.shape[1])


def _folded(planes: np.ndarray) -> np.ndarray:
    """Vectors that a mirror does not change: the sum and the gap of the left and right halves."""
    half = planes.shape[-1] // 2
    left, right = planes[..., :half], planes[..., : half - 1 : -1]
    both = np.concatenate([left + right, np.abs(left - right)], axis=-1)
    return both.reshape(len(planes), -1) * np.float32(np.sqrt(0.5))
