"""Feeds yoga_pose to a PyTorch DataLoader. Set TFDS_DATA_DIR if the dataset is elsewhere."""

from collections.abc import Iterator

import tensorflow as tf
import tensorflow_datasets as tfds
import torch

tf.config.set_visible_devices([], "GPU")  # TensorFlow only reads, so the GPU is PyTorch's.


class YogaPose(torch.utils.data.IterableDataset):
    def __init__(self, split: str, size: int = 224) -> None:
        photos = tfds.load("yoga_pose", split=split, as_supervised=True, shuffle_files=True)
        self.photos = photos.shuffle(1000).map(
            lambda image, label: (tf.image.resize(image, (size, size)) / 255, label),
            tf.data.AUTOTUNE,
        )

    def __iter__(self) -> Iterator[tuple[torch.Tensor, int]]:
        for image, label in self.photos.prefetch(64).as_numpy_iterator():
            yield torch.tensor(image).permute(2, 0, 1), int(label)


# tf.data already decodes on every core, so the loader needs no workers of its own.
loader = torch.utils.data.DataLoader(YogaPose("train"), batch_size=8)
images, labels = next(iter(loader))
print(images.shape, labels)
