"""Says why TensorFlow does not use a machine's NVIDIA GPU, and how to mend that."""

import importlib.metadata
import os
import shutil
import subprocess

OLDEST_DRIVER = 525  # For CUDA 12, which TensorFlow is built with.
_QUERY = ["--query-gpu=driver_version,name", "--format=csv,noheader"]


def unused_gpu_advice() -> str:
    """Empty if there is no NVIDIA driver, if the GPUs are hidden on purpose, or if all is well."""
    import tensorflow as tf

    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    program = shutil.which("nvidia-smi")
    if hidden or not program or tf.config.list_physical_devices("GPU"):
        return ""
    what, fix = _diagnosis(program, tf.test.is_built_with_cuda())
    return (
        f"TensorFlow cannot use this machine's {what}, so it runs on the CPU. {fix}\n"
        "To use the CPU without this warning, set CUDA_VISIBLE_DEVICES=-1."
    )


def _diagnosis(program: str, has_cuda: bool) -> tuple[str, str]:
    try:
        listed = subprocess.check_output([program, *_QUERY], stderr=subprocess.DEVNULL, timeout=20)
        driver, name = listed.decode().splitlines()[0].split(", ", 1)
        is_old = int(driver.partition(".")[0]) < OLDEST_DRIVER
    except subprocess.SubprocessError, OSError, ValueError, IndexError:
        return "NVIDIA driver", "nvidia-smi lists no GPU either: run it to see why."
    if not has_cuda:
        return name, "This build has no CUDA. That needs Linux on x86-64, or WSL 2 on Windows."
    if is_old:
        return name, f"Upgrade the NVIDIA driver from {driver} to {OLDEST_DRIVER} or later."
    if not any(importlib.metadata.distributions(name="nvidia-cudnn-cu12")):
        return name, (
            "The CUDA libraries are missing. In the project's folder, run:\n"
            "  pip install -c constraints.txt '.[gpu]'"
        )
    return name, (
        "Check CUDA_VISIBLE_DEVICES, and that LD_LIBRARY_PATH holds no other CUDA. "
        "TF_CPP_MIN_LOG_LEVEL=0 TF_CPP_MAX_VLOG_LEVEL=1 shows which library does not load."
    )
