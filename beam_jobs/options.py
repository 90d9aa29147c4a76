"""What the user says about the data. Each field is a flag. Imports nothing slow."""

import dataclasses
import io
from typing import Literal

from beam_jobs.common.errors import UserError
from beam_jobs.common.labels import MISSING
from beam_jobs.common.settings import setting

Task = Literal["regression", "classification"]

_SPLIT_BY = (
    "What is held out: 'auto' as the model will be used, 'random', 'folder' for the subfolders "
    "of a photo's class, or a column of split names, times or groups."
)

_CLASS_CASE = "Classes that differ only by letter case: 'merge' them, or 'keep' them apart."
_ENCODING = "The encoding of text with no byte-order mark, and of the names in a zip of photos."
_MISSING = "The cells that count as missing, such as NA,-999. Empty: only empty cells."
_CASE_RULES = ("auto", "merge", "keep")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What a table's file may not tell by itself. An empty value means that the file decides."""

    encoding: str = setting("utf-8", _ENCODING)
    header: tuple[str, ...] = setting((), "Tables: column names, for files that have no header.")
    delimiter: str = setting("", "Tables: one character, or 'tab'. By default, each file decides.")
    decimal: str = setting(
        "", "Tables: the decimal mark, for numbers such as 1,234.", choices=("point", "comma")
    )
    date_order: str = setting(
        "", "Tables: what comes first in dates such as 03/04/05.", choices=("day", "month", "year")
    )
    missing: tuple[str, ...] | None = setting(None, _MISSING)
    query: str = setting("", "Tables: the SQL query, when the input is a database's URL.")

    def __post_init__(self) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise UserError(f"--encoding={self.encoding} is not a known encoding.") from None
        if len(self.separator.encode()) > 1 or self.separator in ('"', "\n", "\r", " "):
            raise UserError(
                "--delimiter must be 'tab' or one ASCII character, not a quote or space."
            )

    @property
    def separator(self) -> str:
        return "\t" if self.delimiter in ("tab", r"\t") else self.delimiter

    @property
    def decimal_mark(self) -> str:
        return {"point": ".", "comma": ",", "": ""}[self.decimal]


@dataclasses.dataclass(frozen=True)
class TableOptions(ReadOptions):
    target: str = setting("", "Tables: the column to predict.")
    task: Task | None = setting(
        None, "Tables: by default, the target decides.", choices=("regression", "classification")
    )
    ignore: tuple[str, ...] = setting((), "Tables: columns to leave out of the dataset.")
    keep: tuple[str, ...] = setting(
        (), "Tables: columns to use although they look like an id or restate the target."
    )
    numbers: tuple[str, ...] = setting((), "Tables: columns to read as numbers.")
    categories: tuple[str, ...] = setting((), "Tables: columns to read as categories.")
    split_by: str = setting("auto", _SPLIT_BY)
    class_case: str = setting("auto", _CLASS_CASE, choices=_CASE_RULES)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.target:
            raise UserError("Name the column to predict with --target.")


@dataclasses.dataclass(frozen=True)
class PhotoOptions:
    labels: str = setting("", "Photos: a file of class names, one a line, to fix their order.")
    max_side: int = setting(256, "Photos: longer ones are shrunk to this.", low=16, high=8192)
    split_by: str = setting("auto", _SPLIT_BY)
    class_case: str = setting("auto", _CLASS_CASE, choices=_CASE_RULES)
    path_column: str = setting("", "Photos: the column of a list that names the files.")
    label_column: str = setting("", "Photos: the column of a list that holds the classes.")
    encoding: str = setting("utf-8", _ENCODING)
    missing: tuple[str, ...] | None = setting(None, _MISSING)

    def __post_init__(self) -> None:
        ReadOptions(encoding=self.encoding)

    @property
    def missing_cells(self) -> tuple[str, ...]:
        return MISSING if self.missing is None else self.missing

    @property
    def by_column(self) -> bool:
        return self.split_by not in ("auto", "random", "folder")
