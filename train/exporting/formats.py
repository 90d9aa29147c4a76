"""How each format is written, and run in its own runtime."""

import dataclasses
import functools
import importlib.util
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from beam_jobs.common.errors import UserError

Arrays = Mapping[str, np.ndarray]
Function = Any  # A tf.function with an input signature.
Runner = Callable[[Arrays], Arrays]

ONNX_OPSET = 18


@dataclasses.dataclass(frozen=True)
class Held:
    """What a function uses, where a format has to be told."""

    tables: Any = None  # Whatever owns its look-up tables.
    matrices: Sequence[keras.Variable] = ()  # Large weights that are only ever multiplied.


@dataclasses.dataclass(frozen=True)
class Format:
    runtime: str
    write: Callable[[Function, Held, Path], None]
    load: Callable[[Path], Runner]
    is_folder: bool = False
    extra: str = ""
    modules: tuple[str, ...] = ()

    def require(self) -> None:
        if missing := [name for name in self.modules if not importlib.util.find_spec(name)]:
            raise UserError(
                f"This format needs {' and '.join(missing)}. "
                f"In the project's folder, run: pip install '.[{self.extra}]'"
            )


def _write_saved_model(function: Function, held: Held, path: Path) -> None:
    holder = tf.Module()
    holder.used, holder.tracked = list(function.get_concrete_function().variables), held.tables
    signatures = {"serving_default": function.get_concrete_function()}
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(holder, str(path), signatures, options)


def _load_saved_model(path: Path) -> Runner:
    loaded = tf.saved_model.load(str(path))

    def run(inputs: Arrays) -> Arrays:
        tensors = {name: tf.constant(value) for name, value in inputs.items()}
        outputs = loaded.signatures["serving_default"](**tensors)
        return {name: value.numpy() for name, value in outputs.items()}

    return run


def _write_litert(function: Function, held: Held, path: Path, quantize: bool = False) -> None:
    # Only by way of a SavedModel do the inputs and outputs keep their names.
    saved = path.with_name("saved_model")
    _write_saved_model(function, held, saved)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(saved))
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if quantize else []
    try:
        path.write_bytes(converter.convert())
    except Exception as error:  # The converter's own error class is not public.
        raise _cannot_hold("LiteRT", error) from error


def _load_litert(path: Path) -> Runner:
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(model_content=path.read_bytes()).get_signature_runner()
    return lambda inputs: runner(**inputs)


def _write_onnx(function: Function, held: Held, path: Path) -> None:
    """tf2onnx copies a graph's constants dozens of times, so it sees the matrices as inputs."""
    import tf2onnx
    from onnx import numpy_helper

    count, matrices = len(function.input_signature), held.matrices
    specs = [tf.TensorSpec(x.shape, x.dtype, f"matrix_{n}") for n, x in enumerate(matrices)]

    def with_matrices(*inputs: tf.Tensor) -> Any:
        with keras.StatelessScope(list(zip(matrices, inputs[count:], strict=True))):
            return function.python_function(*inputs[:count])

    signature = [*function.input_signature, *specs]
    opened = tf.function(with_matrices, signature, autograph=False) if matrices else function
    model, _ = tf2onnx.convert.from_function(opened, signature, ONNX_OPSET)
    del model.graph.input[count:]
    for spec, matrix in zip(specs, matrices, strict=True):
        model.graph.initializer.append(numpy_helper.from_array(matrix.numpy(), spec.name))
    # tf2onnx sorts the outputs by name, and callers may take them by position.
    order = list(function.get_concrete_function().structured_outputs)
    model.graph.output.sort(key=lambda output: order.index(output.name))
    path.write_bytes(model.SerializeToString())


def _load_onnx(path: Path) -> Runner:
    from train.runs.onnx_runtime import open_session

    try:
        session = open_session(path)
    except Exception as error:  # tf2onnx leaves in the operations that it cannot convert.
        raise _cannot_hold("ONNX", error) from error
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, dict(inputs)), strict=True))


def _cannot_hold(format: str, error: Exception) -> UserError:
    lines = str(error).strip().splitlines() or [repr(error)]
    reason = lines[0].rpartition("))): ")[2][-300:]  # LiteRT starts with a long location.
    return UserError(f"{format} cannot hold this model: {reason}\nTry --format=saved_model.")


_LITERT = Format("LiteRT", _write_litert, _load_litert, extra="litert", modules=("ai_edge_litert",))
FORMATS = {
    "saved_model": Format("TensorFlow", _write_saved_model, _load_saved_model, is_folder=True),
    "litert": _LITERT,
    "litert_quantized": dataclasses.replace(
        _LITERT, write=functools.partial(_write_litert, quantize=True)
    ),
    "onnx": Format("ONNX Runtime", _write_onnx, _load_onnx, extra="onnx", modules=("tf2onnx",)),
}
