"""The input as one table: its files, where each keeps every column, and the parts to read."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from beam_jobs.common import files, progress
from beam_jobs.common.errors import UserError
from beam_jobs.common.threads import ordered_map
from beam_jobs.options import TableOptions
from beam_jobs.tables.sources.discover import find_tables, splits_of_files
from beam_jobs.tables.sources.layout import Layout, find_layout, match_names, nearest_name
from beam_jobs.tables.sources.non_data import parse_data
from beam_jobs.tables.sources.read import Block, chunks
from beam_jobs.tables.sources.text import WHOLE, Chunk, Span

MAX_COLUMNS = 10_000
GROUP_BYTES = 64 << 20
_RULES = ("auto", "random", "folder")

Result = TypeVar("Result")


class Listed(NamedTuple):
    number: int
    folder: str
    file: files.File
    split: str


@dataclasses.dataclass(frozen=True)
class Source:
    index: int
    name: str  # Relative to the input.
    size: int  # Of its text. A guess, if it is compressed.
    split: str  # As its name or folder says. Otherwise "train".
    layout: Layout
    # Column, as the first file spells it -> its place in this file. Only ignored ones may lack.
    places: dict[str, int]


class Part(NamedTuple):
    """What one worker reads of one file."""

    source: Source
    span: Span = WHOLE

    @property
    def place(self) -> tuple[int, int]:
        return self.source.index, self.span.number


@dataclasses.dataclass(frozen=True)
class Table:
    """All that the job's graph holds of the input. The defaults serve a dry run."""

    input: str
    options: TableOptions  # Spelt as the header spells them.
    reference: Layout | None = None  # The file that the others must agree with.
    size: int = 1 << 62
    largest: int = 1 << 62

    @property
    def names(self) -> list[str]:
        """The columns to store."""
        assert self.reference
        return _stored_names(self.reference, self.options)

    @property
    def ignored(self) -> list[str]:
        """Columns that are not stored, but may still say how to split."""
        assert self.reference
        return [name for name in self.reference.names if name in self.options.ignore]

    def list_groups(self) -> Iterator[list[Listed]]:
        """Runs of small files, or one large file."""
        folder, found = find_tables(self.input)
        splits = splits_of_files([file.name for file in found])
        group: list[Listed] = []
        size = 0
        for number, file in enumerate(found):
            if group and size + file.size > GROUP_BYTES:
                yield group
                group, size = [], 0
            group.append(Listed(number, folder, file, splits[file.name]))
            size += file.size
        yield group

    def open_source(self, listed: Listed) -> Source | None:
        """Checks that the file holds this table. An empty file gives None."""
        assert self.reference
        file, options, names = listed.file, self.options, self.names
        layout = find_layout(f"{listed.folder}/{file.name}", options, [options.target])
        if not layout.names:
            return None
        places = match_names([*names, *self.ignored], layout.names)
        if lacking := [name for name in names if name not in places]:
            raise _mismatch(layout, self.reference, lacking, options)
        taken = {layout.names[place] for place in places.values()}
        if extra := [name for name in _stored_names(layout, options) if name not in taken]:
            raise _mismatch(self.reference, layout, extra, options)
        return Source(listed.number, file.name, _text_size(file), listed.split, layout, places)


def open_table(
    input: str, folder: str, found: Sequence[files.File], options: TableOptions
) -> Table:
    """Reads one file's header, and checks the flags against it."""
    splits = splits_of_files([file.name for file in found])
    # Errors should blame the odd file, and a training file is the least likely to be odd.
    paths = [f"{folder}/{f.name}" for f in sorted(found, key=lambda f: splits[f.name] != "train")]

    def layouts() -> Iterator[Layout]:
        return (
            own for path in paths if (own := find_layout(path, options, [options.target])).names
        )

    if not (reference := next(layouts(), None)):
        raise UserError(f"{paths[0]} is empty.")
    if len(reference.names) > MAX_COLUMNS:
        raise UserError(f"{reference.path} has over {MAX_COLUMNS:,} columns, which is the limit.")
    sizes = list(map(_text_size, found))
    respelt = _respell(options, reference, layouts)
    table = Table(files.absolute(input), respelt, reference, sum(sizes), max(sizes))
    if len(table.names) < 2:
        raise UserError(f"{reference.path} has no column to learn from beside {respelt.target!r}.")
    return table


def map_blocks(
    work: Callable[[Part, Block], Result], parts: Sequence[Part], threads: int
) -> Iterator[Result]:
    """`work` of every block, in order. It keeps the threads busy even on one large file."""

    def all_chunks() -> Iterator[tuple[Part, Chunk]]:
        for part in parts:
            unreported = (part.span.end or part.source.size) - part.span.start
            for chunk in chunks(part.source.layout, part.span):
                yield part, chunk
                progress.advance(step := min(unreported, len(chunk.data)))
                unreported -= step
            progress.advance(unreported)

    def parse_and_work(task: tuple[Part, Chunk]) -> Result:
        part, chunk = task
        return work(part, parse_data(chunk, part.source.layout))

    return ordered_map(parse_and_work, all_chunks(), threads)


def _text_size(file: files.File) -> int:
    return file.size * (5 if file.name.lower().endswith(".gz") else 1)


def _stored_names(layout: Layout, options: TableOptions) -> list[str]:
    ignored = match_names(options.ignore, layout.names).values()
    return [name for index, name in enumerate(layout.names) if index not in ignored]


def _respell(
    options: TableOptions, reference: Layout, layouts: Callable[[], Iterator[Layout]]
) -> TableOptions:
    def spell(flag: str, word: str, among: Iterable[Layout] = (reference,)) -> str:
        for layout in among:
            if word in (places := match_names([word], layout.names)):
                return layout.names[places[word]]
        names = reference.names
        listed = f" Its columns are: {', '.join(names[:20])}{', ...' * (len(names) > 20)}"
        raise UserError(
            f"--{flag}: {reference.path} has no column {word!r}."
            + (nearest_name(word, names) or f"{listed}. If it has no header, pass --header.")
        )

    options = dataclasses.replace(
        options,
        target=spell("target", options.target),
        ignore=tuple(spell("ignore", word, layouts()) for word in options.ignore),
        keep=tuple(spell("keep", word) for word in options.keep),
        numbers=tuple(spell("numbers", word) for word in options.numbers),
        categories=tuple(spell("categories", word) for word in options.categories),
        split_by=options.split_by
        if options.split_by in _RULES
        else spell("split_by", options.split_by),
    )
    if options.target in options.ignore:
        raise UserError(f"{options.target!r} is the target, so --ignore cannot name it.")
    if both := set(options.numbers) & set(options.categories):
        raise UserError(f"--numbers and --categories both name {min(both)!r}.")
    if options.task == "regression" and options.target in options.categories:
        raise UserError("--task=regression needs numbers, but --categories names the target.")
    return options


def _mismatch(poor: Layout, rich: Layout, names: list[str], options: TableOptions) -> UserError:
    if options.target in names:
        return UserError(
            f"{poor.path} lacks the target column {options.target!r}. Leave it out of --input, "
            "or, if it has no header, name the columns with --header."
        )
    return UserError(
        f"{poor.path} lacks the column {names[0]!r}, which {rich.path} has. Give --input only "
        f"files of one table, or pass --ignore={','.join(names[:10])}"
    )
