"""Data whose labels are coin flips, one for each entity, copied row or burst."""

import numpy as np

from tests.images import drawn
from tests.table_models.tables import write


def entities(random, place):
    traits, labels = random.normal(size=(120, 2)), random.choice(["no", "yes"], 120)
    rows = [
        {"kunde": f"k{entity}", "a": a, "b": b, "y": labels[entity]}
        for entity in random.permutation(np.repeat(np.arange(120), 8))
        for a, b in [(traits[entity] + random.normal(0, 0.01, 2)).round(4)]
    ]
    return write(place / "rows.csv", rows)


def copies(random, place):
    rows = [
        {"a": a, "b": b, "y": random.choice(["no", "yes"])}
        for a, b in random.normal(size=(200, 2)).round(4)
    ]
    return write(place / "rows.csv", (rows[at] for at in random.integers(200, size=1000)))


def bursts(random, place):
    files = {}
    for burst in range(40):
        scene, label = drawn.scene(random.integers(2**32), (64, 48)), random.choice(["no", "yes"])
        for frame in range(4):
            view = drawn.cropped(scene, *random.uniform(0, 0.1, 4))
            files[f"{label}/shoot{burst}/{frame}.jpg"] = drawn.encoded(view)
    return drawn.write(place / "photos", files)
