"""Finds held-out photos that are re-crops of training photos, which ingest can miss."""

import io

import numpy as np
from PIL import Image

from beam_jobs.common.threads import cores, ordered_map
from beam_jobs.images.copies import compare, sketch
from train.images.splits import Split

CANDIDATES = 3
MAX_ERROR = 0.03
_SURE_ERROR = 0.004  # Even garments of one cut, on black, hardly ever fit this well.
_BLOCK = 128
_WINDOWS = [
    (0, 0, 1, 1),
    (0.15, 0.15, 0.85, 0.85),
    *((left, top, left + 0.75, top + 0.75) for left in (0, 0.25) for top in (0, 0.25)),
]


def find_recrops(
    train: Split, train_embeddings: np.ndarray, held_out: Split, embeddings: np.ndarray
) -> dict[int, int]:
    """Photo of `held_out` -> the photo of `train` that it re-crops.

    The nearest embeddings are only candidates, since one pose in one studio looks alike whoever
    holds it. Each candidate is laid over the photo and compared pixel by pixel.
    """
    centre, spread = train_embeddings.mean(0), train_embeddings.std(0) + 1e-6
    trained, asked = (
        _unit((values - centre) / spread) for values in (train_embeddings, embeddings)
    )
    count = min(CANDIDATES, len(train))
    blocks = np.array_split(np.arange(len(asked)), -(-len(asked) // _BLOCK))
    candidates = np.concatenate(
        [np.argsort(-asked[rows] @ trained.T)[:, :count] for rows in blocks]
    )
    originals, photos = train.fetch(candidates.ravel().tolist()), held_out.fetch(range(len(asked)))

    def compared(rows: np.ndarray) -> np.ndarray:
        own = np.stack([_views(photos[row]) for row in rows])
        errors = np.ones((len(rows), count))
        for place, column in enumerate(candidates[rows].T):
            other = np.stack([_views(originals[number]) for number in column])
            for view in range(len(_WINDOWS)):
                for pair in ((own[:, 0], other[:, view]), (other[:, 0], own[:, view])):
                    errors[:, place] = np.minimum(errors[:, place], compare.recrop_error(*pair))
        return np.where(compare.has_texture(own[:, 0])[:, None], errors, 1.0)

    errors = np.concatenate(list(ordered_map(compared, blocks, cores())))
    rows = np.flatnonzero(errors.min(1) < _limits(errors, train.related[candidates]))
    return dict(zip(rows.tolist(), candidates[rows, errors[rows].argmin(1)].tolist(), strict=True))


def _limits(errors: np.ndarray, related: np.ndarray) -> np.ndarray:
    """A re-crop must fit far better than other photos do, which before one backdrop is well.

    A photo has one original, so how well the unrelated runners-up fit is what chance gives.
    """
    closest = np.take_along_axis(related, errors.argmin(1)[:, None], 1)
    by_chance = np.quantile(np.where(related == closest, 1.0, errors).min(1), 0.05)
    return np.minimum(np.clip(by_chance / 4, _SURE_ERROR, MAX_ERROR), errors.max(1) / 4)


def _unit(values: np.ndarray) -> np.ndarray:
    return values / (np.linalg.norm(values, axis=1, keepdims=True) + 1e-9)


def _views(image: bytes) -> np.ndarray:
    """Sketches of the photo's windows, since aligning only finds a crop that starts out close."""
    file = Image.open(io.BytesIO(image))
    file.draft("RGB", (2 * sketch.SIDE, 2 * sketch.SIDE))
    photo = file.convert("RGB")
    boxes = np.multiply(_WINDOWS, photo.size * 2).round()
    return sketch.sketch([sketch.thumbnail(photo.crop(tuple(box))) for box in boxes])
