"""The package that remote workers install."""

import base64
import hashlib
import zipfile
from importlib.metadata import version
from pathlib import Path

import beam_jobs

# Beam's own container has the rest, and workers need neither TensorFlow nor TFDS.
_REQUIREMENTS = ("absl-py", "etils[epath]", "google-crc32c", "jinja2", "scipy", "tqdm")
# Held to the driver's versions, since they decide the stored bytes.
_PINNED = ("numpy", "pillow", "pillow-heif", "pyarrow", "python-calamine")


def build_worker_wheel(folder: str) -> str:
    """Packs the `beam_jobs` that is running, so a checkout and an installed wheel work alike."""
    package = Path(beam_jobs.__file__).parent
    contents = {
        path.relative_to(package.parent).as_posix(): path.read_bytes()
        for path in sorted(package.rglob("*"))
        if path.suffix in (".py", ".html")
    }
    release = version("yoga-pose")
    stem = f"yoga_pose_worker-{release}"
    requirements = [*_REQUIREMENTS, *(f"{name}=={version(name)}" for name in _PINNED)]
    contents[f"{stem}.dist-info/METADATA"] = (
        f"Metadata-Version: 2.1\nName: yoga-pose-worker\nVersion: {release}\n"
        + "".join(f"Requires-Dist: {requirement}\n" for requirement in requirements)
    ).encode()
    contents[f"{stem}.dist-info/WHEEL"] = (
        b"Wheel-Version: 1.0\nGenerator: beam_jobs\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    )
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in contents.items()]
    contents[record] = "".join([*lines, f"{record},,\n"]).encode()
    wheel = f"{folder}/{stem}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in contents.items():
            archive.writestr(name, data)
    return wheel


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
