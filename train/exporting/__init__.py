"""Writes a function in a serving format, and proves it there first. It knows no task."""

import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from beam_jobs.common.errors import UserError
from train.exporting.destination import Destination
from train.exporting.formats import FORMATS, Arrays, Function, Held
from train.runs.imports import silenced


def export(
    function: Function,
    format: str,
    output: str,
    *,
    description: Mapping[str, Any],
    checks: Iterable[tuple[Arrays, Arrays]],
    tolerance: float,
    miss_share: float = 0.0,
    held: Held | None = None,
    amend: Callable[[Path], None] | None = None,
) -> None:
    """Puts the export at `output` only if, in its own runtime, it passes `checks`.

    Args:
        function: A tf.function whose input signature is named TensorSpecs. It returns a dict.
        format: "saved_model", "litert", "litert_quantized" or "onnx".
        output: A new path, or that of an earlier export.
        description: For the side file: label names, and the steps that the format cannot hold.
        checks: Batches of inputs, and the trained model's values of any of the outputs, by name.
        tolerance: How far a number may be off. Text and whole numbers must be equal.
        miss_share: The share of examples that may be further off.
        held: What the function uses.
        amend: Changes the written export in place, before it is checked.
    """
    form = FORMATS[format]
    form.require()
    destination = Destination(output, form.is_folder)
    with tempfile.TemporaryDirectory() as scratch, silenced():
        built = Path(scratch, "export")
        form.write(function, held or Held(), built)
        if amend:
            amend(built)
        run = form.load(built)
        gaps = np.concatenate([_gaps(run(inputs), expected) for inputs, expected in checks])
        misses = np.count_nonzero(~(gaps <= tolerance))  # NaN is a miss.
        if misses > miss_share * len(gaps):
            raise UserError(
                f"In {form.runtime}, the export differs from the trained model on {misses:,} of "
                f"{len(gaps):,} examples, so nothing was written."
                + " Try it without --quantize."
                * (format == "litert_quantized")
            )
        destination.fill(built, {"format": format, **_signature(function), **description})
    within = np.format_float_positional(tolerance, 2, fractional=False, trim="-")
    print(
        f"In {form.runtime}, {len(gaps) - misses:,} of {len(gaps):,} examples match the trained "
        f"model within {within}.\nExported: {destination.path}\n"
        f"Its inputs and outputs: {destination.side_file}"
    )


def _gaps(actual: Arrays, expected: Arrays) -> np.ndarray:
    """For each example, its largest difference."""
    gaps = []
    for name, values in expected.items():
        wanted, got = np.asarray(values), actual[name]
        if wanted.dtype.kind in "OU":
            got = np.vectorize(bytes.decode, [object])(got)
        if got.shape != wanted.shape:
            gap = np.full(wanted.shape, np.inf)
        elif wanted.dtype.kind == "f":
            gap = np.abs(got - wanted)
        else:
            gap = np.where(got == wanted, 0, np.inf)
        gaps.append(gap.reshape(len(wanted), -1).max(1))
    return np.max(gaps, axis=0)


def _signature(function: Function) -> dict[str, Any]:
    sides = {
        "inputs": {spec.name: spec for spec in function.input_signature},
        "outputs": function.get_concrete_function().structured_outputs,
    }
    return {
        side: {name: {"dtype": x.dtype.name, "shape": x.shape.as_list()} for name, x in own.items()}
        for side, own in sides.items()
    }
