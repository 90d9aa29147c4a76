"""Stick figures in yoga poses: photos that need no download and no licence."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

# Directions in degrees, with 0 to the right and 90 up. The spine goes from hip to neck. Then come
# the upper and lower part of each arm, and of each leg.
POSES = {
    "chair": (60, 60, 60, 65, 65, -20, -110, -25, -105),
    "cobra": (45, -85, -90, -95, -90, 185, 180, 188, 182),
    "downward dog": (-40, -42, -42, -38, -38, -125, -125, -120, -120),
    "mountain": (90, -75, -85, -105, -95, -85, -90, -95, -90),
    "plank": (15, -90, -90, -85, -90, 195, 195, 198, 198),
    "tree": (90, 50, 125, 130, 55, -90, -90, -35, -165),
    "triangle": (10, 90, 90, -90, -90, -55, -55, -125, -125),
    "warrior": (90, 0, 0, 180, 180, -15, -90, -140, -140),
}
_SUPERSAMPLING = 2


def draw_pose(pose: str, random: np.random.Generator, side: int = 192) -> Image.Image:
    """One figure, with its own build, colours, place, side and wobble, in a room of its own."""
    angles = np.radians(POSES[pose] + random.normal(0, 7, 9) + random.normal(0, 3))
    lengths = np.array([1.0, *[0.55] * 4, *[0.75] * 4]) * random.uniform(0.9, 1.1, 9)
    bones = (
        np.stack([np.cos(angles) * random.choice([-1, 1]), -np.sin(angles)], 1) * lengths[:, None]
    )
    hip, neck = np.zeros(2), bones[0]
    limbs = [
        [root, root + bones[first], root + bones[first] + bones[first + 1]]
        for root, first in ((neck, 1), (neck, 3), (hip, 5), (hip, 7))
    ]
    points = np.array([*limbs, [hip, neck, neck * 1.3]])

    size = (side * _SUPERSAMPLING * random.uniform(0.75, 1, 2)).astype(int)
    points -= points.min((0, 1))
    scale = (size / points.max((0, 1))).min() * random.uniform(0.55, 0.8)
    points = points * scale + (size - points.max((0, 1)) * scale) * random.uniform(0.35, 0.65, 2)

    def colour(low: int, high: int) -> tuple[int, ...]:
        return tuple(random.integers(low, high, 3).tolist())

    picture = Image.new("RGB", tuple(size), colour(170, 256))
    pen = ImageDraw.Draw(picture)
    for _ in range(random.integers(1, 5)):
        corners = np.sort(random.uniform(0, size, (2, 2)), axis=0)
        pen.rectangle(corners.ravel().tolist(), colour(150, 256))
    pen.rectangle((0, points[..., 1].max(), *size), colour(120, 220))
    clothes, width = colour(0, 130), round(scale * random.uniform(0.1, 0.22))
    for line in points:
        pen.line(line.ravel().tolist(), clothes, width, "curve")
    pen.circle(points[-1, -1].tolist(), scale * 0.22, colour(40, 160))
    return picture.reduce(_SUPERSAMPLING)


def draw_folder(folder: Path, each: int, seed: int = 0) -> Path:
    """A folder for each pose, with `each` pictures in it."""
    for number, pose in enumerate(POSES):
        (folder / pose).mkdir(parents=True, exist_ok=True)
        for index in range(each):
            if not (path := folder / pose / f"{index:04d}.jpg").exists():
                draw_pose(pose, np.random.default_rng([seed, number, index])).save(path, quality=90)
    return folder
