"""Draws a batch of yoga_pose in batch.png. Set TFDS_DATA_DIR if the dataset is elsewhere."""

import matplotlib.pyplot as plt
import tensorflow_datasets as tfds

import tfds_yoga  # noqa: F401 (It lets TFDS build the dataset if it is not there yet.)

photos, info = tfds.load("yoga_pose", split="train", as_supervised=True, with_info=True)
batch = photos.shuffle(1000).take(12)

figure, grid = plt.subplots(3, 4, figsize=(10, 8), layout="tight")
for axes, (image, label) in zip(grid.flat, tfds.as_numpy(batch), strict=False):
    axes.imshow(image)
    axes.set_title(info.features["label"].int2str(label), parse_math=False)
    axes.axis("off")
figure.savefig("batch.png")
