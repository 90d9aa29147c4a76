"""Your own outer loop: one train_step a batch, and a plot of the loss in loss.png."""

import keras
import matplotlib.pyplot as plt
import numpy as np

from train.engine import Trainer, create_strategy

with create_strategy().scope():
    model = keras.Sequential([keras.layers.Dense(32, "relu"), keras.layers.Dense(2)])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    trainer = Trainer(model, loss, keras.optimizers.Adam(0.02))

random = np.random.default_rng(0)
losses = []
for _ in range(200):
    points = random.normal(size=(64, 2)).astype("float32")
    inside_circle = (np.hypot(*points.T) < 1.2).astype(int)
    losses.append(trainer.train_step(points, inside_circle))

plt.plot(losses)
plt.xlabel("batch")
plt.ylabel("loss")
plt.savefig("loss.png")
