"""The 2.5 kB that stand for a photo while it is compared with others, and vectors made of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

SIDE = 32
SKETCH = np.dtype(
    [
        ("grey", np.uint8, (SIDE, SIDE)),
        ("colour", np.uint8, (2, SIDE // 2, SIDE // 2)),
        ("detail", np.int8, (SIDE, SIDE)),  # What is too fine for `grey`: print, and sensor grain.
        ("aspect", np.float32),
        ("size", np.int32, (2,)),  # In the input file.
    ]
)
WAVES = 4  # `waves` keeps patterns that repeat up to this often across the photo.


class Thumbnail(NamedTuple):
    pixels: bytes
    fine_grey: bytes
    aspect: float
    size: tuple[int, int]


def thumbnail(photo: Image.Image, size: tuple[int, int] | None = None) -> Thumbnail:
    """What `sketch` needs of an RGB photo, which had `size` before it was shrunk."""
    fine = photo.resize((2 * SIDE, 2 * SIDE), Image.Resampling.BILINEAR, reducing_gap=1.3)
    square = fine.resize((SIDE, SIDE), Image.Resampling.BILINEAR).convert("YCbCr")
    aspect = photo.width / photo.height
    return Thumbnail(square.tobytes(), fine.convert("L").tobytes(), aspect, size or photo.size)


def sketch(thumbnails: Sequence[Thumbnail]) -> np.ndarray:
    sketches = np.empty(len(thumbnails), SKETCH)
    if not thumbnails:
        return sketches
    pixels, fine_grey, sketches["aspect"], sketches["size"] = zip(*thumbnails, strict=True)
    planes = np.frombuffer(b"".join(pixels), np.uint8).reshape(-1, SIDE, SIDE, 3)
    sketches["grey"] = planes[..., 0]
    sketches["colour"] = halve(planes.transpose(0, 3, 1, 2)[:, 1:]) + 0.5
    fine = np.frombuffer(b"".join(fine_grey), np.uint8).reshape(-1, 2 * SIDE, 2 * SIDE)
    down = np.subtract(fine[:, ::2], fine[:, 1::2], dtype=np.int16)
    sketches["detail"] = (down[..., ::2] - down[..., 1::2]).clip(-127, 127)
    return sketches


def mirrored(sketches: np.ndarray) -> np.ndarray:
    result = sketches.copy()
    for name in ("grey", "colour"):
        result[name] = sketches[name][..., ::-1]
    result["detail"] = -sketches["detail"][..., ::-1]
    return result


def turned(sketches: np.ndarray, quarters: int) -> np.ndarray:
    result = sketches.copy()
    for name in ("grey", "colour", "detail"):
        result[name] = np.rot90(sketches[name], quarters, axes=(-2, -1))
    result["detail"] *= (-1) ** quarters
    return result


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


def any_way_up(sketches: np.ndarray) -> np.ndarray:
    """Coarse brightness that no quarter turn or flip changes. Distances are in grey levels."""
    grey = halve(halve(sketches["grey"]))
    half = grey.shape[-1] // 2
    corners = [np.rot90(grey, quarters, axes=(1, 2))[:, :half, :half] for quarters in range(4)]
    views = np.stack([*corners, *(corner.swapaxes(1, 2) for corner in corners)], axis=-1)
    vectors = np.sort(views).reshape(len(sketches), -1)
    return vectors / np.float32(np.sqrt(vectors.shape[1]))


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


def grain(sketches: np.ndarray) -> np.ndarray:
    """The finest detail, with edges counting no more than noise does."""
    return sketches["detail"].clip(-3, 3).reshape(len(sketches), -1)


def waves(sketches: np.ndarray) -> np.ndarray:
    """The coarse Fourier terms of brightness and colour, in which shifts are cheap to try."""
    colour = sketches["colour"] * np.float32(2)
    planes = np.concatenate([halve(sketches["grey"])[:, None], colour], axis=1)
    planes -= planes.mean(axis=(2, 3), keepdims=True)
    down, across = np.arange(-WAVES, WAVES + 1), np.arange(WAVES + 1)
    terms = np.fft.rfft2(planes)[:, :, down, : WAVES + 1]
    # Most photos share their coarsest terms, such as a light top and a dark middle.
    terms = terms * (np.hypot(down[:, None], across) ** 0.7 * np.where(across, 1, 0.71))
    flat = terms.reshape(len(sketches), -1).astype(np.complex64)
    flat /= np.linalg.norm(flat, axis=1, keepdims=True) + 1e-3
    return flat.reshape(len(sketches), 3, -1)


def _folded(planes: np.ndarray) -> np.ndarray:
    """Vectors that a mirror does not change: the sum and the gap of the left and right halves."""
    half = planes.shape[-1] // 2
    left, right = planes[..., :half], planes[..., : half - 1 : -1]
    both = np.concatenate([left + right, np.abs(left - right)], axis=-1)
    return both.reshape(len(planes), -1) * np.float32(np.sqrt(0.5))
