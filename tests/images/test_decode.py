import io
import struct
import zlib

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from beam_jobs.images.decode import UnreadablePhoto, sensor_bits, stored_jpeg
from tests.images.drawn import encoded, scene
from tests.shared_data import SHARED, needs_shared_data

PHOTO = scene(0)
FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF"]
SAMPLES = {form: encoded(PHOTO, form) for form in FORMATS}


def stored(content, max_side=256):
    photo = Image.open(io.BytesIO(stored_jpeg(content, max_side)))
    assert (photo.format, photo.mode) == ("JPEG", "RGB")
    assert not {"progressive", "exif", "comment"} & set(photo.info)
    return photo


def gap(one, other):
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).mean()


@pytest.mark.parametrize("form", FORMATS)
def test_formats(form):
    assert gap(stored(SAMPLES[form]), PHOTO) < 6


def test_jpeg_kinds():
    assert gap(stored(encoded(PHOTO, progressive=True, comment="private")), PHOTO) < 4
    assert gap(stored(encoded(PHOTO.convert("CMYK"))), PHOTO) < 4


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize(("tag", "undo"), [(6, "ROTATE_90"), (2, "FLIP_LEFT_RIGHT")])
def test_orientation_is_applied_once(form, tag, undo):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = tag
    content = encoded(PHOTO.transpose(Image.Transpose[undo]), form, exif=exif.tobytes())
    assert gap(stored(content, 60), PHOTO.resize((60, 45))) < 8


def test_broken_exif_is_ignored():
    assert gap(stored(encoded(PHOTO, "WEBP", exif=b"Exif\0\0nonsense")), PHOTO) < 6


@pytest.mark.parametrize(
    "content",
    [
        encoded(Image.new("RGBA", (9, 9), (255, 0, 0, 0)), "PNG"),
        encoded(Image.new("LA", (9, 9), (0, 0)), "PNG"),
        encoded(Image.new("RGB", (9, 9), "red"), "PNG", transparency=(255, 0, 0)),
        encoded(Image.new("P", (9, 9), 0), "GIF", transparency=0),
        encoded(Image.new("I;16", (9, 9), 300), "PNG", transparency=300),
    ],
    ids=["RGBA", "LA", "keyed", "palette", "16-bit"],
)
def test_transparency_is_white(content):
    assert gap(stored(content), 255) < 1


@pytest.mark.parametrize(
    ("kind", "form", "value"),
    [("<u2", "PNG", 0x4040), (">u2", "TIFF", 0x4040), ("i4", "TIFF", 0x4040), ("f4", "TIFF", 0.25)],
)
def test_deep_values_are_scaled(kind, form, value):
    assert gap(stored(encoded(Image.fromarray(np.full((9, 9), value, kind)), form)), 64) < 1


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize(("kind", "form"), [("u2", "PNG"), ("u2", "TIFF"), ("i4", "TIFF")])
def test_a_sensor_of_fewer_bits_keeps_its_contrast(bits, kind, form):
    grey = PHOTO.convert("L")
    deep = Image.fromarray((np.asarray(grey).astype(kind) << bits - 8).astype(kind))
    assert gap(stored(encoded(deep, form)), grey.convert("RGB")) < 2


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize(
    ("codec", "pixels", "options"),
    [
        ("png", "rgb48be", {}),
        ("tiff", "rgb48le", {"compression_algo": "raw"}),
        ("tiff", "rgb48le", {"compression_algo": "lzw"}),
    ],
)
def test_so_does_a_colour_sensor(bits, codec, pixels, options):
    writer = av.CodecContext.create(codec, "w")  # Pillow cannot write these.
    writer.width, writer.height, writer.pix_fmt, writer.options = *PHOTO.size, pixels, options
    frame = av.VideoFrame.from_ndarray(np.asarray(PHOTO).astype("u2") << bits - 8, pixels)
    content = b"".join(map(bytes, [*writer.encode(frame), *writer.encode(None)]))
    assert stored_jpeg(content, 256) == stored_jpeg(SAMPLES["PNG"], 256)
    assert sensor_bits(content) == bits


@pytest.mark.parametrize("form", ["GIF", "PNG", "WEBP", "MPO", "TIFF"])
def test_first_frame(form):
    assert gap(stored(encoded(PHOTO, form, save_all=True, append_images=[scene(1)])), PHOTO) < 6


@pytest.mark.parametrize(
    ("size", "expected"), [((1000, 500), (256, 128)), ((30, 20), (30, 20)), ((1, 3000), (1, 256))]
)
def test_shrunk_but_never_enlarged(size, expected):
    assert stored(encoded(scene(0, size))).size == expected


@pytest.mark.parametrize("form", FORMATS)
def test_truncated(form):
    with pytest.raises(UnreadablePhoto):
        stored_jpeg(SAMPLES[form][: len(SAMPLES[form]) * 2 // 3], 256)


@pytest.mark.parametrize("side", [16_000, 60_000])
def test_too_many_pixels_is_seen_in_the_header(side):
    png = SAMPLES["PNG"]
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    with pytest.raises(UnreadablePhoto, match="too large"):
        stored_jpeg(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:], 256)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.sampled_from(FORMATS), st.integers(0, 400), st.binary(min_size=1, max_size=2))
def test_damage_gives_a_photo_or_a_reason(form, at, damage):
    content = SAMPLES[form][:at] + damage + SAMPLES[form][at + len(damage) :]
    try:
        assert max(stored(content).size) <= 256
    except UnreadablePhoto as error:
        assert len(str(error).splitlines()) == 1


@needs_shared_data
def test_public_samples():
    folder = SHARED / "formats"

    def found(pattern):
        paths = list(folder.glob(pattern))
        assert paths, pattern
        return paths

    upright = stored((folder / "exif-orientation/Landscape_1.jpg").read_bytes())
    for path in found("exif-orientation/*.jpg"):
        assert gap(stored(path.read_bytes()), upright) < 4, path
    for path in found("pngsuite/basi*.png"):
        plain = path.with_name(path.name.replace("basi", "basn"))
        assert gap(stored(path.read_bytes()), stored(plain.read_bytes())) == 0, path
    for path in found("pillow/**/*.*") + found("heif/*/*"):
        layer = ImageOps.exif_transpose(Image.open(path)).convert("RGBA")
        expected = Image.alpha_composite(Image.new("RGBA", layer.size, "white"), layer)
        photo = stored(path.read_bytes())
        small = (32, 32)
        assert gap(photo.resize(small), expected.convert("RGB").resize(small)) < 4, path
