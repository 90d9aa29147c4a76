"""The flags of every command that reads tables. Imports nothing slow."""

import io

from absl import flags

from beam_jobs.errors import UserError
from beam_jobs.tables.options import ReadOptions, TableOptions

TARGET = flags.DEFINE_string("target", None, "Tables: the column to predict.")
_TASK = flags.DEFINE_enum(
    "task", None, ["regression", "classification"], "Tables: by default, the target decides."
)
_IGNORE = flags.DEFINE_list("ignore", [], "Tables: columns to leave out of the dataset.")
_KEEP = flags.DEFINE_list(
    "keep", [], "Tables: columns to use although they look like an id or restate the target."
)
_NUMBERS = flags.DEFINE_list("numbers", [], "Tables: columns to read as numbers.")
_CATEGORIES = flags.DEFINE_list("categories", [], "Tables: columns to read as categories.")
_ENCODING = flags.DEFINE_string(
    "encoding", "utf-8", "Tables: the encoding of files that have no byte-order mark."
)
_HEADER = flags.DEFINE_list("header", [], "Tables: column names, for files that have no header.")
_DELIMITER = flags.DEFINE_string(
    "delimiter", "", "Tables: one character, or 'tab'. By default, each file decides."
)
_DECIMAL = flags.DEFINE_enum(
    "decimal", None, ["point", "comma"], "Tables: the decimal mark, for numbers such as 1,234."
)
_ALL = (
    TARGET,
    _TASK,
    _IGNORE,
    _KEEP,
    _NUMBERS,
    _CATEGORIES,
    _ENCODING,
    _HEADER,
    _DELIMITER,
    _DECIMAL,
)


def read_options() -> ReadOptions:
    try:
        io.TextIOWrapper(io.BytesIO(), _ENCODING.value)
    except LookupError:
        raise UserError(f"--encoding={_ENCODING.value} is not a known encoding.") from None
    delimiter = "\t" if _DELIMITER.value in ("tab", r"\t") else _DELIMITER.value
    if len(delimiter.encode()) > 1 or delimiter in ('"', "\n", "\r", " "):
        raise UserError("--delimiter must be 'tab' or one ASCII character, not a quote or space.")
    decimal = {"point": ".", "comma": ","}.get(_DECIMAL.value or "", "")
    return ReadOptions(_ENCODING.value, tuple(_HEADER.value), delimiter, decimal)


def table_options() -> TableOptions:
    if not TARGET.value:
        raise UserError("Name the column to predict with --target.")
    return TableOptions(
        target=TARGET.value,
        task=_TASK.value,  # type: ignore[arg-type]
        ignore=tuple(_IGNORE.value),
        keep=tuple(_KEEP.value),
        numbers=tuple(_NUMBERS.value),
        categories=tuple(_CATEGORIES.value),
        read=read_options(),
    )


def as_arguments() -> list[str]:
    """The flags above that differ from their defaults, to pass on to another command."""
    return [flags.FLAGS[flag.name].serialize() for flag in _ALL if flag.value != flag.default]
