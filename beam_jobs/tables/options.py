"""What the user says about a table. Imports nothing slow."""

import dataclasses
from typing import Literal

Task = Literal["regression", "classification"]


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """What a file may not tell by itself. An empty value means that the file decides."""

    encoding: str = "utf-8"
    header: tuple[str, ...] = ()
    delimiter: str = ""
    decimal: str = ""


@dataclasses.dataclass(frozen=True)
class TableOptions:
    target: str
    task: Task | None = None
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    read: ReadOptions = dataclasses.field(default_factory=ReadOptions)
