"""The input as one table: its files, where each keeps every column, and the parts to read."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from beam_jobs.common import files, progress
from beam_jobs.common.errors import UserError, first_few
from beam_jobs.common.threads import ordered_map
from beam_jobs.options import TableOptions
from beam_jobs.tables.sources.block import WHOLE, Block, Chunk, Span
from beam_jobs.tables.sources.discover import Listing, is_doubtful, list_input, splits_of_files
from beam_jobs.tables.sources.layout import Layout, match_names, nearest_name
from beam_jobs.tables.sources.non_data import parse_data
from beam_jobs.tables.sources.read import chunks, find_layout

GROUP_BYTES = 64 << 20
UNLABELLED = "has no target column"
_RULES = ("auto", "random", "folder")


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
    left_out: str = ""  # Why its rows are not read. Its layout then has no names.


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
    expansion: float = 1.0  # How much larger than guessed the reference is as text.
    others: str = ""  # Names the files that are in no format of a table.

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
        folder, found, _ = list_input(self.input)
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

    def open_source(self, listed: Listed) -> Source:
        """Checks that the file holds this table. One that plainly holds another is left out."""
        assert self.reference
        file, options = listed.file, self.options
        path = f"{listed.folder}/{file.name}"
        try:
            layout = find_layout(path, options, [options.target])
            places = match_names([*self.names, *self.ignored], layout.names)
            left_out = self._misfit(layout, places, listed)
        except UserError as error:
            if not is_doubtful(file.name) or self.reference.path.endswith(f"/{file.name}"):
                raise
            left_out = f"cannot be read as this table ({str(error).splitlines()[0].rstrip('.')})"
        if left_out:
            layout, places = Layout(path), {}
        size = round(_text_size(file) * self.expansion)
        return Source(listed.number, file.name, size, listed.split, layout, places, left_out)

    def _misfit(self, layout: Layout, places: dict[str, int], listed: Listed) -> str:
        """Why the file is left out, if it is. Fails if it is this table with a fault."""
        assert self.reference
        if not layout.names:
            return "is empty"
        names, options = self.names, self.options
        taken = {layout.names[place] for place in places.values()}
        lacking = [name for name in names if name not in places]
        extra = [name for name in _stored_names(layout, options) if name not in taken]
        if not (lacking or extra):
            return ""
        inputs, name = set(names) - {options.target}, listed.file.name
        # Without a header, a file of this table has as many columns, and none of their names.
        is_headerless = (
            not places and layout.width == self.reference.width and not is_doubtful(name)
        )
        is_other = (
            2 * len(inputs.intersection(places)) < len(inputs) or "submission" in name.lower()
        )
        if is_other and not is_headerless:
            return "holds other columns"
        if options.target in lacking and not is_headerless:
            is_misspelt = nearest_name(options.target, extra) or (extra and listed.split == "train")
            if not is_misspelt:
                return UNLABELLED
        if lacking:
            raise _mismatch(layout, self.reference, lacking, options)
        raise _mismatch(self.reference, layout, extra, options)


def open_table(input: str, listing: Listing, options: TableOptions) -> Table:
    """Reads a few files' headers, and checks the flags against the one that others must match."""
    folder, found, others = listing
    splits = splits_of_files([file.name for file in found])
    # Errors should blame the odd file, and a training file is the least likely to be odd.
    by_path = {
        f"{folder}/{file.name}": file
        for file in sorted(
            found,
            key=lambda f: (
                is_doubtful(f.name),
                splits[f.name] != "train",
                "train" not in f.name.lower(),
            ),
        )
    }
    failures: list[UserError] = []

    def layouts() -> Iterator[Layout]:
        for path, file in by_path.items():
            try:
                if (layout := find_layout(path, options, [options.target])).names:
                    yield layout
            except UserError as error:
                if not is_doubtful(file.name):
                    raise
                failures.append(error)

    labelled = (own for own in layouts() if match_names([options.target], own.names))
    first = list(itertools.islice(labelled, 3)) or list(itertools.islice(layouts(), 3))
    if not first:
        raise failures[0] if failures else UserError(f"{next(iter(by_path))} is empty.")
    # A sample submission, or a summary sheet, has the target too, but few other columns.
    reference = next(own for own in first if 2 * own.width > max(each.width for each in first))
    respelt = _respell(options, reference, layouts)
    expansion = reference.size / max(1, _text_size(by_path[reference.path])) or 1.0
    sizes = [round(_text_size(file) * expansion) for file in found]
    shown = first_few(others)
    table = Table(
        files.absolute(input), respelt, reference, sum(sizes), max(sizes), expansion, shown
    )
    if len(table.names) < 2:
        raise UserError(f"{reference.title} has no column to learn from beside {respelt.target!r}.")
    return table


def map_blocks[Result](
    work: Callable[[Part, Block], Result], parts: Sequence[Part], threads: int
) -> Iterator[Result]:
    """`work` of every block, in order. It keeps the threads busy even on one large file."""

    def all_chunks() -> Iterator[tuple[Part, Chunk]]:
        for part in parts:
            unreported = max(0, (part.span.end or part.source.size) - part.span.start)
            for chunk in chunks(part.source.layout, part.span):
                yield part, chunk
                progress.advance(step := min(unreported, chunk.size))
                unreported -= step
            progress.advance(unreported)

    def parse_and_work(task: tuple[Part, Chunk]) -> Result:
        part, chunk = task
        return work(part, parse_data(chunk, part.source.layout))

    return ordered_map(parse_and_work, all_chunks(), threads)


def _text_size(file: files.File) -> int:
    return file.size * (5 if re.search(r"\.(gz|bz2|xz|zstd?)$", file.name, re.I) else 1)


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
        listed = f" Its columns are: {first_few(names, 20)}"
        raise UserError(
            f"--{flag}: {reference.title} has no column {word!r}."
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
