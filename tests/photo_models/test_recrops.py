import types

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from tests.images import drawn as scenes
from train.images.recrops import find_recrops


def garment(number):
    """Trousers on black. Any two are much alike once they are stretched onto each other."""
    random = np.random.default_rng(number)
    hip, hem, gap, crotch = random.uniform([16, 12, 2, 35], [30, 34, 9, 65])
    half = [(hip, 0), (hem, 128), (gap, 128), (0, crotch)]
    outline = [(64 + x, y) for x, y in half] + [(64 - x, y) for x, y in reversed(half)]
    cloth = Image.fromarray(random.integers(150, 230, (12, 12), np.uint8)).resize((128, 128))
    ImageDraw.Draw(mask := Image.new("L", (128, 128))).polygon(outline, 255)
    whole = Image.composite(cloth, Image.new("L", (128, 128)), mask)
    return whole.filter(ImageFilter.GaussianBlur(2)).convert("RGB")


class Photos(types.SimpleNamespace):
    def __init__(self, photos):
        small = [np.ravel(photo.convert("L").resize((8, 8))) for photo in photos]
        jpegs = dict(enumerate(map(scenes.encoded, photos)))
        super().__init__(fetch=lambda _: jpegs, related=np.arange(len(photos)))
        self.embeddings = np.float32(small)

    def __len__(self):
        return len(self.related)


def test_look_alikes_on_a_plain_ground_stay_in_the_score_and_a_recrop_does_not():
    train = Photos([scenes.scene(2), *map(garment, range(60))])
    recrop = scenes.cropped(scenes.scene(2), 0.04, 0.04, 0.06, 0.06)
    held_out = Photos([recrop, *map(garment, range(100, 140))])
    found = find_recrops(train, train.embeddings, held_out, held_out.embeddings)
    assert found.pop(0) == 0 and len(found) <= 1
