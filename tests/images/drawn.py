"""Made-up photos, and the ways in which they get copied."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageOps

import beam_jobs.ingest
from beam_jobs.images.job import PhotoJob
from beam_jobs.options import PhotoOptions


def scene(seed, size=(120, 90)):
    """Smooth blobs of colour at two scales: as unlike each other as real photos are."""
    random = np.random.default_rng(seed)
    layers = [
        Image.fromarray(random.integers(0, 256, (cells, cells, 3), np.uint8)).resize(size)
        for cells in (4, 12)
    ]
    return Image.blend(*layers, 0.35)


def figure(seed, backdrop=None, height=0.7):
    """A stick figure in a random pose, in the middle of a plain or given backdrop."""
    random = np.random.default_rng(seed)
    photo = backdrop.copy() if backdrop else Image.new("RGB", (160, 160), "white")
    draw = ImageDraw.Draw(photo)
    middle, limb = np.array(photo.size) / 2, photo.height * height / 3
    neck, hip = middle - (0, limb / 2), middle + (0, limb / 2)  # noqa: RUF005
    draw.line([*neck, *hip], "black", 4)
    for joint in (neck, neck, hip, hip):
        angle = random.uniform(0, 2 * np.pi)
        draw.line([*joint, *(joint + limb * np.array([np.cos(angle), np.sin(angle)]))], "black", 4)
    return photo


def shot(seed, frame, shake=1.0):
    """One frame of a burst: a hand-held camera turns, zooms and shifts."""
    turn, zoom, left, top = np.random.default_rng((seed, frame)).uniform(-shake, shake, 4)
    view = scene((7, seed), (200, 160)).rotate(7 * turn, Image.Resampling.BILINEAR)
    margins = 0.12 + 0.03 * zoom + 0.04 * np.array([left, top, -left, -top])
    return cropped(view, *margins).resize((100, 80))


def part(seed, scratched=False):
    """A washer on a belt. Only its place, to a pixel, and the sensor's grain are its own."""
    random = np.random.default_rng(seed)
    photo, (x, y) = Image.new("L", (160, 160), 230), random.integers(79, 81, 2)
    draw = ImageDraw.Draw(photo)
    draw.ellipse((x - 55, y - 55, x + 55, y + 55), 110)
    draw.ellipse((x - 20, y - 20, x + 20, y + 20), 230)
    if scratched:
        draw.line((*random.integers((35, 70), (45, 80)), 50, 90), 170)
    return Image.fromarray((photo + random.normal(0, 3, photo.size)).clip(0, 255).astype(np.uint8))


def encoded(photo, format="JPEG", **options):
    output = io.BytesIO()
    photo.save(output, format, **options)
    return output.getvalue()


def cropped(photo, left, top, right, bottom):
    width, height = photo.size
    return photo.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height))


COPIES = {
    "identical": lambda photo: encoded(photo),
    "lossless": lambda photo: encoded(photo, "PNG"),
    "recompressed": lambda photo: encoded(photo, quality=35),
    "halved": lambda photo: encoded(photo.resize((photo.width // 2, photo.height // 2))),
    "enlarged": lambda photo: encoded(photo.resize((photo.width * 3, photo.height * 3)), "WEBP"),
    "mirrored": lambda photo: encoded(ImageOps.mirror(photo)),
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def class_files(classes=("plank", "tree"), each=10, prefix="", seed=0):
    return {
        f"{prefix}{label}/{number}.jpg": encoded(scene((seed, index, number)))
        for index, label in enumerate(classes)
        for number in range(each)
    }


def ingest(input, path, beam_flags=(), **options):
    beam_jobs.ingest.ingest(PhotoJob(str(input), PhotoOptions(**options)), path, beam_flags)
