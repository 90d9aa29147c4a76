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
