"""What the backbone's embeddings give away: re-cropped copies, and photos in the wrong class."""

import io

import numpy as np
from PIL import Image

from beam_jobs.common.threads import cores, ordered_map
from beam_jobs.images.copies import compare, sketch
from train.images.splits import Split

SUSPECTS = 3
MAX_ERROR = 0.03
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

    Embeddings name the suspects. They cannot convict, since one pose in one studio looks alike
    whoever holds it, so each suspect is then laid over the photo and compared pixel by pixel.
    """
    centre, spread = train_embeddings.mean(0), train_embeddings.std(0) + 1e-6
    known, asked = (_unit((values - centre) / spread) for values in (train_embeddings, embeddings))
    count = min(SUSPECTS, len(train))
    blocks = np.array_split(np.arange(len(asked)), -(-len(asked) // _BLOCK))
    suspects = np.concatenate([np.argsort(-asked[rows] @ known.T)[:, :count] for rows in blocks])
    originals, photos = train.fetch(suspects.ravel().tolist()), held_out.fetch(range(len(asked)))

    def convicted(rows: np.ndarray) -> dict[int, int]:
        own = np.stack([_views(photos[row]) for row in rows])
        errors = np.ones((len(rows), count))
        for place, column in enumerate(suspects[rows].T):
            other = np.stack([_views(originals[number]) for number in column])
            for view in range(len(_WINDOWS)):
                for pair in ((own[:, 0], other[:, view]), (other[:, 0], own[:, view])):
                    errors[:, place] = np.minimum(errors[:, place], compare.recrop_error(*pair))
        # Before one backdrop all the suspects fit well, and a copy must fit far better.
        limits = np.minimum(MAX_ERROR, errors.max(1) / 4)
        guilty = (errors.min(1) < limits) & compare.has_texture(own[:, 0])
        named = suspects[rows, errors.argmin(1)]
        return dict(zip(rows[guilty].tolist(), named[guilty].tolist(), strict=True))

    return dict(pair for found in ordered_map(convicted, blocks, cores()) for pair in found.items())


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


def _views(image: bytes) -> np.ndarray:
    """Sketches of the photo's windows, since aligning only finds a crop that starts out close."""
    file = Image.open(io.BytesIO(image))
    file.draft("RGB", (2 * sketch.SIDE, 2 * sketch.SIDE))
    photo = file.convert("RGB")
    boxes = np.multiply(_WINDOWS, photo.size * 2).round()
    return sketch.sketch([sketch.thumbnail(photo.crop(tuple(box))) for box in boxes])
