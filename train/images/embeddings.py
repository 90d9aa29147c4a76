"""What the backbone's embeddings give away: re-cropped copies, and photos in the wrong class."""

import io
from collections.abc import Mapping

import numpy as np
from PIL import Image

from beam_jobs.images import compare, sketch
from train.images.splits import Split

SUSPECTS = 3
MAX_ERROR = 0.04
_BLOCK = 256


def find_recrops(
    train: Split, train_embeddings: np.ndarray, held_out: Split, embeddings: np.ndarray
) -> dict[int, int]:
    """Photo of `held_out` -> the photo of `train` that it re-crops.

    Embeddings name the suspects. They cannot convict, since one pose in one studio looks alike
    whoever holds it, so each suspect is then laid over the photo and compared pixel by pixel.
    """
    centre = train_embeddings.mean(0)
    known, asked = (_unit(values - centre) for values in (train_embeddings, embeddings))
    count = min(SUSPECTS, len(train))
    suspects = np.concatenate(
        [
            np.argpartition(-asked[start : start + _BLOCK] @ known.T, count - 1)[:, :count]
            for start in range(0, len(asked), _BLOCK)
        ]
    )
    originals = _sketches(train.fetch(set(suspects.ravel().tolist())), len(train))
    own = _sketches(held_out.fetch(range(len(held_out))), len(held_out))
    found = {}
    for start in range(0, len(own), _BLOCK):
        block, named = own[start : start + _BLOCK], suspects[start : start + _BLOCK]
        errors = np.stack([compare.recrop_error(block, originals[column]) for column in named.T], 1)
        for row in np.flatnonzero((errors.min(1) < MAX_ERROR) & compare.has_texture(block)):
            found[start + int(row)] = int(named[row, errors[row].argmin()])
    return found


def strays(embeddings: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """The rising numbers of the photos that lie nearest another class, compared with their own."""
    directions = _unit(embeddings - embeddings.mean(0))
    sums = np.zeros((labels.max() + 1, directions.shape[1]), np.float32)
    np.add.at(sums, labels, directions)
    own = np.einsum("ij,ij->i", directions, _unit(sums[labels] - directions))
    blocks = np.array_split(directions, -(-len(labels) // _BLOCK))
    centres = _unit(sums).T
    nearest = np.concatenate([(block @ centres).max(1) for block in blocks])
    return np.sort(np.argsort(own - nearest)[:count])


def _unit(values: np.ndarray) -> np.ndarray:
    return values / (np.linalg.norm(values, axis=1, keepdims=True) + 1e-9)


def _sketches(images: Mapping[int, bytes], count: int) -> np.ndarray:
    photos = (Image.open(io.BytesIO(image)).convert("RGB") for image in images.values())
    sketches = np.zeros(count, sketch.SKETCH)
    sketches[list(images)] = sketch.sketch([sketch.thumbnail(photo) for photo in photos])
    return sketches
