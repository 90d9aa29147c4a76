"""The job's input files: their splits, and where each keeps every column."""

import dataclasses
from collections.abc import Iterator, Sequence

from beam_jobs.dataset import files
from beam_jobs.dataset.splits import split_mentioned
from beam_jobs.errors import UserError
from beam_jobs.tables.layout import Layout, find_layout, match_names, nearest_name
from beam_jobs.tables.options import TableOptions

MAX_COLUMNS = 10_000
_TASK_BYTES = 256 << 20


@dataclasses.dataclass(frozen=True)
class Source:
    index: int
    name: str  # Relative to the input.
    size: int  # Of its text. A guess, if it is compressed.
    split: str
    layout: Layout
    places: dict[str, int]  # Stored column, as the first file spells it -> its place in this file.


def open_sources(
    folder: str, found: Sequence[files.File], options: TableOptions
) -> tuple[list[Source], TableOptions]:
    """Checks that the files hold one table. Returns them, and the options as the header spells."""
    layouts = {
        file: layout
        for file in found
        if (layout := find_layout(f"{folder}/{file.name}", options.read, [options.target])).names
    }
    if not layouts:
        raise UserError(f"{folder}/{found[0].name} is empty.")
    # Errors should blame the odd file, and a training file is the least likely to be odd.
    first = min(layouts, key=lambda file: _split(file.name) != "train")
    reference = layouts[first]
    if len(reference.names) > MAX_COLUMNS:
        raise UserError(f"{reference.path} has over {MAX_COLUMNS:,} columns, which is the limit.")
    options = _respell(options, reference, list(layouts.values()))
    names = _stored_names(reference, options)
    if len(names) < 2:
        raise UserError(f"{reference.path} has no column to learn from beside {options.target!r}.")

    sources = []
    for index, (file, layout) in enumerate(layouts.items()):
        places = match_names(names, layout.names)
        if lacking := [name for name in names if name not in places]:
            raise _mismatch(layout, reference, lacking, options)
        taken = {layout.names[place] for place in places.values()}
        if extra := [name for name in _stored_names(layout, options) if name not in taken]:
            raise _mismatch(reference, layout, extra, options)
        size = file.size * (5 if file.name.lower().endswith(".gz") else 1)
        places = {name: places[name] for name in names}
        sources.append(Source(index, file.name, size, _split(file.name), layout, places))
    return sources, options


def group_sources(sources: Sequence[Source]) -> Iterator[list[Source]]:
    """Pieces of work: runs of small files, or one large file."""
    group: list[Source] = []
    size = 0
    for source in sources:
        if group and size + source.size > _TASK_BYTES:
            yield group
            group, size = [], 0
        group.append(source)
        size += source.size
    yield group


def _split(name: str) -> str:
    """The file's own name counts most, then the nearest folder."""
    return next(filter(None, map(split_mentioned, reversed(name.split("/")))), "train")


def _stored_names(layout: Layout, options: TableOptions) -> list[str]:
    ignored = match_names(options.ignore, layout.names).values()
    return [name for index, name in enumerate(layout.names) if index not in ignored]


def _respell(options: TableOptions, reference: Layout, layouts: list[Layout]) -> TableOptions:
    def spell(flag: str, word: str, among: Sequence[Layout] = (reference,)) -> str:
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
        ignore=tuple(spell("ignore", word, [reference, *layouts]) for word in options.ignore),
        keep=tuple(spell("keep", word) for word in options.keep),
        numbers=tuple(spell("numbers", word) for word in options.numbers),
        categories=tuple(spell("categories", word) for word in options.categories),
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
