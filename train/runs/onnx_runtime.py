"""ONNX Runtime, imported so that it reports nothing to its makers, as by default it would."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime


def open_session(model: bytes | os.PathLike, threads: int = 0) -> onnxruntime.InferenceSession:
    """On the CPU. With 0 `threads`, a run uses every core."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
