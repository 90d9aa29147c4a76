"""What a stored table's columns are. Needs neither Beam, TFDS, Arrow nor TensorFlow."""

import dataclasses
from typing import Any, Literal, Self

from beam_jobs.dataset.splits import SplitRule
from beam_jobs.options import Task

QUANTILE_COUNT = 257
MAX_VOCABULARY = 10_000
MAX_CLASSES = 10_000

Dtype = Literal["float32", "int64", "float64", "string"]


@dataclasses.dataclass(frozen=True)
class Column:
    """One feature of the stored `tf.train.Example`s, each holding exactly one value.

    float32  Numbers, in a float_list. Missing is NaN.
    int64    Class indices, and whole numbers past 2**24, in an int64_list. Never missing.
    float64  Other numbers that float32 would lose (missing is NaN), as 8 little-endian bytes.
    string   Categories as UTF-8, and dates as ISO 8601 (see `dates.iso_text`). Missing is "".
    """

    name: str  # As in the header, and the feature's key.
    kind: Literal["number", "category", "date"]
    dtype: Dtype
    excluded: str = ""  # Why the model does not use it.
    # Other spellings of a category or class, such as TRUE for True -> the one that is stored.
    spellings: dict[str, str] = dataclasses.field(default_factory=dict)
    date_order: str = ""  # What came first in dates such as 03/04/05, if there were any.
    decimal: str = ""  # Its decimal mark, if that differs from the rest of the file's.
    unit: str = ""  # Its currency or percent sign. A row with another cannot be used.

    # The rest describes the train split alone. Missing cells count only in `missing_share`.
    missing_share: float = 0.0
    mean: float = 0.0
    deviation: float = 0.0
    # QUANTILE_COUNT evenly spaced ones, from the minimum to the maximum. Empty if all is missing.
    quantiles: list[float] = dataclasses.field(default_factory=list)
    # The MAX_VOCABULARY commonest values at most, commonest first, and how often each occurs.
    vocabulary: list[str] = dataclasses.field(default_factory=list)
    counts: list[int] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True)
class Schema:
    target: str
    task: Task
    class_names: list[str]  # The target is stored as an index into these. Empty for regression.
    columns: list[Column]  # All that are stored, the target among them, in the header's order.
    # Delimiter -> the decimal mark of the ingested files that used it.
    decimal_marks: dict[str, str] = dataclasses.field(default_factory=dict)
    numeric_classes: bool = False  # Whether "1.0" and "1" name one class.
    split: SplitRule = dataclasses.field(default_factory=SplitRule)
    # Whether equal rows are separate observations, as in a survey of yes-or-no answers.
    chance_repeats: bool = False
    missing: list[str] | None = None  # The cells that count as missing, if --missing named them.
    # Files that lack the target column, such as Kaggle's test.csv, relative to the input.
    unlabelled: list[str] = dataclasses.field(default_factory=list)

    @property
    def features(self) -> list[Column]:
        """The model's inputs."""
        return [c for c in self.columns if c.name != self.target and not c.excluded]

    @property
    def target_column(self) -> Column:
        return next(column for column in self.columns if column.name == self.target)

    def to_json(self) -> dict[str, Any]:
        # `dataclasses.asdict` would copy every quantile and vocabulary.
        columns = [dict(vars(column)) for column in self.columns]
        return vars(self) | {"columns": columns, "split": vars(self.split)}

    def for_model(self) -> dict[str, Any]:
        """A model is passed on, so it keeps no values of the ids and names that it does not use."""
        columns = [
            dataclasses.replace(own, quantiles=[], vocabulary=[], counts=[])
            if own.excluded
            else own
            for own in self.columns
        ]
        return dataclasses.replace(self, columns=columns).to_json()

    def identity(self) -> dict[str, Any]:
        """For the fingerprint: all but how the files spelt cells, and what lay beside them."""
        columns = [dataclasses.replace(own, date_order="", decimal="") for own in self.columns]
        return dataclasses.replace(self, columns=columns, decimal_marks={}, unlabelled=[]).to_json()

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        columns = [Column(**column) for column in fields["columns"]]
        split = SplitRule(**fields.get("split", {}))
        return dataclasses.replace(cls(**fields), columns=columns, split=split)
