"""Some of a video's frames, upright, as photo files. Memory does not grow with its length."""

import io
import math
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from beam_jobs.common import files
from beam_jobs.images.decode import UnreadablePhoto
from beam_jobs.images.discover.photo import VIDEO

if TYPE_CHECKING:
    import av

# FFmpeg also reads playlists, which would make it open other files and addresses.
_CONTAINERS = "mov,matroska,avi,asf,flv,ogg,mpeg,mpegts,mpegvideo"
_ROUNDING = 1e-3  # Matroska keeps times in whole milliseconds.


def is_video(path: str) -> bool:
    return bool(re.search(f"{VIDEO}$", path))


def frames(path: str, fps: float, max_side: int) -> Iterator[tuple[float, bytes]]:
    """The first frame of every 1 / `fps` seconds, with its time from the start.

    Raises UnreadablePhoto if the video is damaged, after the frames that can be read.
    """
    import av

    options = {"format_whitelist": _CONTAINERS}
    start, last_slot = None, None
    try:
        with (
            files.open_file(path) as file,
            av.open(file, "r", container_options=options) as container,
        ):
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream):
                raise UnreadablePhoto("no video in this file")
            stream.codec_context.thread_type = "AUTO"
            rate = float(stream.guessed_rate or 25)
            for number, frame in enumerate(_decoded(container.demux(stream))):
                time = number / rate if frame.time is None else frame.time
                start = time if start is None else start
                slot = math.floor((time - start + _ROUNDING) * fps)
                if slot != last_slot:
                    last_slot = slot
                    yield round(time - start, 3), _as_photo(frame, max_side)
    except (av.FFmpegError, OSError) as error:
        reason = "not a readable video" if start is None else "truncated or damaged"
        raise UnreadablePhoto(f"{reason}: {error.strerror or error}") from error
    if start is None:
        raise UnreadablePhoto("no video in this file")


def _decoded(packets: Iterator[av.Packet]) -> Iterator[av.VideoFrame]:
    """Like a player, it goes on past a damaged frame."""
    import av

    is_damaged = False
    for packet in packets:
        is_damaged |= packet.is_corrupt
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            is_damaged = True
    if is_damaged:
        raise UnreadablePhoto("truncated or damaged: some frames are missing")


def _as_photo(frame: av.VideoFrame, max_side: int) -> bytes:
    scale = min(1, max_side / max(frame.width, frame.height))
    width, height = (max(1, round(side * scale)) for side in (frame.width, frame.height))
    pixels = frame.to_ndarray(width=width, height=height, format="rgb24", interpolation="BILINEAR")
    # Phones store the sensor's picture, with a matrix that turns or mirrors it for display.
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PPM")
    return file.getvalue()
