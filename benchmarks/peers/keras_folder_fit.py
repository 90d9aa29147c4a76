"""Keras's folder loader and model.fit on EfficientNet-B0, every layer tuned for three epochs.

Usage: python keras_folder_fit.py PHOTOS
"""

import json
import sys

import keras
import keras_hub

EPOCHS = 3

train, held_out = keras.utils.image_dataset_from_directory(
    sys.argv[1], image_size=(224, 224), validation_split=0.2, subset="both", seed=0
)
model = keras.Sequential(
    [
        keras.Input((224, 224, 3)),
        keras.layers.RandomFlip("horizontal"),
        keras.layers.Normalization(mean=[124, 116, 104], variance=[58**2, 57**2, 57**2]),
        keras_hub.models.Backbone.from_preset("hf://timm/efficientnet_b0.ra_in1k"),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.BatchNormalization(momentum=0.9),
        keras.layers.Dropout(0.3),
        keras.layers.Dense(len(train.class_names), kernel_initializer="zeros"),
    ]
)
model.compile(
    keras.optimizers.AdamW(keras.optimizers.schedules.CosineDecay(1e-3, EPOCHS * len(train))),
    keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    metrics=["accuracy"],
)
model.fit(train, epochs=EPOCHS, verbose=0)
print(json.dumps({"held_out": round(model.evaluate(held_out, verbose=0)[1], 4)}))
