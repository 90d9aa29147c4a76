"""Which columns a model leans on: how much its error rises when they are shuffled."""

import numpy as np
from scipy import special

from train.tables import encoding
from train.tables.model import Predictor
from train.tables.rows import Rows

# Each column takes a run of the model, so a wide table gets a smaller sample.
CELLS = 12_000
MIN_ROWS = 100
# A run costs more with each column too. To keep time linear, more columns than this are first
# shuffled in `GROUPS` groups, and only those in the groups that matter most go on.
MAX_COLUMNS = 100
GROUPS = 50
KEPT_SHARE = 1 / 7

Place = tuple[str, int]  # An array, and a column of it.


def rows_used(predictor: Predictor, sample: Rows) -> int:
    return min(len(sample), max(MIN_ROWS, CELLS // len(predictor.schema.features)))


def importance(predictor: Predictor, sample: Rows) -> list[tuple[str, float]]:
    """The rise in RMSE, or in loss for classes, most first. `sample` is in random order."""
    rows = sample[: rows_used(predictor, sample)]
    names = {
        (array, place): column.name
        for array, columns in encoding.by_array(predictor.schema).items()
        for place, column in enumerate(columns)
    }

    def error(shuffled: list[Place]) -> float:
        arrays = {name: values.copy() for name, values in rows.arrays.items()}
        for array, place in shuffled:
            arrays[array][:, place] = np.roll(arrays[array][:, place], 1, axis=0)
        outputs = np.float64(predictor.outputs(arrays, in_bulk=True))
        if outputs.ndim == 1:
            return float(np.sqrt(np.mean((outputs - rows.targets) ** 2)))
        return float(-special.log_softmax(outputs, 1)[np.arange(len(rows)), rows.targets].mean())

    places = list(names)
    while len(places) > MAX_COLUMNS:
        groups = sorted((places[start::GROUPS] for start in range(GROUPS)), key=error, reverse=True)
        kept = max(GROUPS, round(KEPT_SHARE * len(places)))
        places = [place for group in groups for place in group][:kept]
    plain = error([])
    rises = [(names[place], error([place]) - plain) for place in places]
    return sorted(rises, key=lambda item: -item[1])
