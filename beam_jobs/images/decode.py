"""Any photo file to the small upright JPEG that is stored. Prediction uses this too."""

import contextlib
import io
import struct
import threading
import warnings
from typing import IO, Any

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

MAX_PIXELS = 250_000_000  # The largest phone sensors have 200 million.
EMPTY = "empty file"
NOT_A_PHOTO = "not a photo in a known format"
QUALITY = 90

# Pillow knows more, but some of those run other programs, and some match almost any bytes.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "TIFF", "AVIF", "HEIF", "JPEG2000")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
DEPTHS = (8, 10, 12, 14, 16)
_HUGE_PIXELS = 30_000_000
_one_huge_at_a_time = threading.Lock()  # So that memory does not grow with the number of cores.

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", module=r"PIL\.")  # Remarks on odd metadata.


class UnreadablePhoto(Exception):
    """Its text is the reason, in a few words."""


def stored_jpeg(content: bytes, max_side: int, bits: int = 8) -> bytes:
    """Exactly the bytes that ingest stores for this file. Thread-safe."""
    return as_jpeg(decode(content, max_side, bits)[0])


def as_jpeg(photo: Image.Image) -> bytes:
    output = io.BytesIO()
    encode(photo, output)
    return output.getvalue()


def encode(photo: Image.Image, output: IO[bytes]) -> None:
    photo.save(output, "JPEG", quality=QUALITY)


def sensor_bits(content: bytes) -> int:
    """How many bits the values of a 16-bit photo need. It is 8 for any other file."""
    try:
        photo = Image.open(io.BytesIO(content), formats=_FORMATS)
        values = (
            _sixteen_bits(photo, content) if photo.width * photo.height <= _HUGE_PIXELS else None
        )
        return 8 if values is None else _bits_for(values)
    except Exception:  # `decode` will say what is wrong with it.
        return 8


def decode(content: bytes, max_side: int, bits: int = 8) -> tuple[Image.Image, tuple[int, int]]:
    """The photo, upright, RGB and at most `max_side` long, and its size in the file.

    A 16-bit file is taken to use `bits` of them, or more if its values need more.
    """
    if not content:
        raise UnreadablePhoto(EMPTY)
    try:
        photo = Image.open(io.BytesIO(content), formats=_FORMATS)
        width, height = photo.size
        if width * height > MAX_PIXELS:
            raise Image.DecompressionBombError
        scale = min(1, max_side / max(width, height))
        size = max(1, round(width * scale)), max(1, round(height * scale))
        drafted = photo.draft(None, size)  # JPEG and HEIC can skip detail that would be lost.
        huge = photo.width * photo.height > _HUGE_PIXELS
        with _one_huge_at_a_time if huge else contextlib.nullcontext():
            small = _opaque(photo, content, bits).resize(
                size, Image.Resampling.BILINEAR, drafted[1] if drafted else None, reducing_gap=2
            )
        turn = _turn(photo)
    except Image.DecompressionBombError:
        raise UnreadablePhoto(f"too large: over {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise UnreadablePhoto(NOT_A_PHOTO) from None
    except MemoryError:  # The machine's fault, and not the file's.
        raise
    except Exception as error:  # Decoders raise all kinds on damaged files.
        raise UnreadablePhoto(f"truncated or damaged: {' '.join(str(error).split())}") from error
    small.info = {}  # Pillow would carry comments over.
    if small.mode != "RGB":
        small = small.convert("RGB")
    return (small if turn is None else small.transpose(turn)), (width, height)


def _turn(photo: Image.Image) -> Image.Transpose | None:
    """What is left to do after loading: the TIFF and HEIC decoders turn by themselves."""
    try:
        return _TURNS.get(photo.getexif().get(ExifTags.Base.Orientation, 1))
    except SyntaxError, ValueError, TypeError, OSError, struct.error:  # Viewers ignore it too.
        return None


def _opaque(photo: ImageFile.ImageFile, content: bytes, bits: int) -> Image.Image:
    """Eight-bit RGB or grey, on white where it was transparent."""
    deep = _sixteen_bits(photo, content)
    photo.load()
    if deep is not None or photo.mode in ("I", "F"):
        return _eight_bit(photo, deep, bits)
    if photo.has_transparency_data:
        layer = photo if photo.mode == "RGBA" else photo.convert("RGBA")
        white = Image.new("RGB", photo.size, "white")
        white.paste(layer, mask=layer)
        return white
    if photo.mode in ("RGB", "L"):
        return photo
    return photo.convert("L" if photo.mode == "1" else "RGB")


def _sixteen_bits(photo: ImageFile.ImageFile, content: bytes) -> np.ndarray | None:
    """The values of a 16-bit grey or RGB photo that is not yet loaded. None for any other."""
    if photo.mode.startswith("I;16"):
        return np.asarray(photo)
    if photo.mode != "RGB" or not photo.tile or "RGB;16" not in str(photo.tile[0].args):
        return None
    # Pillow keeps only the high byte of a colour. Told the other byte order, it keeps the low one.
    low = Image.open(io.BytesIO(content), formats=_FORMATS)
    low.tile = [tile._replace(args=_other_byte_order(tile.args)) for tile in low.tile]
    return np.asarray(photo).astype(np.uint16) << 8 | np.asarray(low)


def _other_byte_order(arguments: Any) -> Any:
    """A decoder's arguments are its raw mode, or start with that."""
    if isinstance(arguments, str):
        return "RGB;16L" if arguments == "RGB;16B" else "RGB;16B"
    return _other_byte_order(arguments[0]), *arguments[1:]


def _bits_for(values: np.ndarray) -> int:
    """Sensors put 10 to 14 bits in a 16-bit file, and the file seldom says so."""
    peak = int(values.max())
    return next(bits for bits in DEPTHS if peak < 1 << bits)


def _eight_bit(photo: Image.Image, values: np.ndarray | None, bits: int) -> Image.Image:
    if values is not None:
        pixels = (values >> max(bits, _bits_for(values)) - 8).astype(np.uint8)
    else:  # 32-bit files state no range, so take the smallest usual one that holds them.
        values = np.nan_to_num(np.asarray(photo, np.float32), posinf=0, neginf=0).clip(0)
        peak = float(values.max())
        limits = (1, *((1 << depth) - 1 for depth in DEPTHS))
        full = next((limit for limit in limits if peak <= limit), peak)
        pixels = np.rint(values * (255 / full)).astype(np.uint8)
    if "transparency" in photo.info:
        pixels[np.atleast_3d(values == photo.info["transparency"]).all(axis=2)] = 255
    return Image.fromarray(pixels)
