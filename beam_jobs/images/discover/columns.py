"""What the columns of a list hold, judged from their names and a sample of the rows."""

import collections
import dataclasses
import math
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from beam_jobs.common.errors import UserError, did_you_mean, quote_few
from beam_jobs.common.labels import has_codes
from beam_jobs.dataset.splits import split_mentioned
from beam_jobs.images.discover.layout import has_enough_groups
from beam_jobs.images.discover.rows import SEVERAL, Cells
from beam_jobs.options import PhotoOptions

FOLDER = "/"  # Stands for a column that holds the folder of each path.
GROUP_WORDS = (
    r"group|person|patient|subject|participant|individual|user|actor|signer|specimen|lesion|video"
    r"|vid|clip|burst|shoot|session|sequence|seq|recording|scene|take"
)
_PATHS = ("path", "filepath", "imagepath", "filename", "file", "image")
_LABELS = ("label", "class", "labels", "classname", "labelname", "category", "target")
_GROUP = re.compile(rf"({GROUP_WORDS})(id|no|nr|number|name)?")
_TRIED = 10  # Cells of a column. On a bucket each costs a request.
_YES, _NO = ("1", "1.0", "true"), ("0", "0.0", "false")


@dataclasses.dataclass(frozen=True)
class Columns:
    path: str
    labels: tuple[str, ...] = ()  # None, one, or a column of ones and zeros for each class.
    sure: bool = False  # Whether a flag or the header names the labels as such.
    choices: tuple[str, ...] = ()  # Where it is unclear, the columns that might hold the labels.
    split: str = ""
    split_names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    group: str = ""
    time: str = ""
    missing: Sequence[str] = ()  # Cells that name no group.
    coded: Sequence[str] = ()  # Columns in which NA does name one, beside EU or AB.

    def label_of(self, cells: Cells) -> str:
        if len(self.labels) == 1:
            return cells.get(self.labels[0], "")
        return SEVERAL.join(name for name in self.labels if cells.get(name, "").lower() in _YES)

    def split_of(self, cell: str) -> str | None:
        return self.split_names.get(cell.lower()) or split_mentioned(cell)

    def group_of(self, cells: Cells) -> str:
        if self.group == FOLDER:
            return posixpath.basename(posixpath.dirname(cells[self.path].replace("\\", "/")))
        cell = cells.get(self.group, "")
        is_code = cell == "NA" and self.group in self.coded
        return cell if is_code or cell not in self.missing else ""


def is_group_name(name: str) -> bool:
    return bool(_GROUP.fullmatch(_key(name)))


def path_column(sample: Sequence[Cells], flag: str, exists: Callable[[str], bool]) -> str:
    """The column that names most files. Without any file, the one that is named like it."""
    names = list(sample[0])
    if flag:
        return _named(names, [flag])

    def merit(name: str) -> tuple[int, bool, bool]:
        cells = list(filter(None, dict.fromkeys(row.get(name, "") for row in sample)))
        found = [cell for cell in cells[:_TRIED] if exists(cell)]
        # Row numbers and numbered classes match files named 0.jpg and 1.jpg, too.
        if 2 * len(found) < len(cells[:_TRIED]) or (
            len(cells) < len(sample) / 2 and "." not in "".join(found)
        ):
            found = []
        return (
            bool(found) * (1 + any("." in cell for cell in found)),
            _key(name) in _PATHS,
            not _is_index(name),
        )

    best = max(names, key=merit)
    return best if merit(best)[0] else _named(names, _PATHS)


def read_columns(sample: Sequence[Cells], path: str, options: PhotoOptions) -> Columns:
    values = {name: [row.get(name, "") for row in sample] for name in sample[0] if name != path}
    chosen = _named(values, [options.split_by]) if options.by_column else ""
    label = _named(values, [options.label_column] if options.label_column else _LABELS)
    rest = {name: own for name, own in values.items() if name != label}
    split, split_names = _split_column(rest, chosen, options.split_by == "auto")
    rest = {name: own for name, own in rest.items() if name not in (split, chosen)}
    coded = [name for name in values if options.missing is None and has_codes(values[name])]
    columns = Columns(
        path, split=split, split_names=split_names, missing=options.missing_cells, coded=coded
    )
    if label:
        columns = dataclasses.replace(columns, labels=(label,), sure=True)
    elif not options.label_column:
        columns = _with_labels(columns, rest, headerless=path.isdigit())
    if chosen and chosen != split:
        kind = "time" if _holds_times(chosen, values[chosen]) else "group"
        return dataclasses.replace(columns, **{kind: chosen})  # type: ignore[arg-type]
    if options.split_by == "folder":
        return dataclasses.replace(columns, group=FOLDER)
    if options.split_by != "auto":
        return columns
    others = [name for name in rest if name not in columns.labels]
    return dataclasses.replace(columns, group=_group_column(columns, others, sample))


def missing_column(flag: str, wanted: str, names: Sequence[str]) -> UserError:
    return UserError(
        f"--{flag}={wanted} names no column of the list, which has {quote_few(names)}."
        + did_you_mean(wanted, names)
    )


def as_times(cells: Sequence[str], order: str = "") -> list[float]:
    """Dates or plain numbers as numbers that rise with time. Any other cell is NaN."""
    import pyarrow as pa

    from beam_jobs.tables import dates

    moments = dates.seconds(dates.iso_text(dates.read_dates(pa.array(cells, pa.string()), order)))
    return [_number(cell, moment) for cell, moment in zip(cells, moments.tolist(), strict=True)]


def date_order(name: str, cells: Sequence[str]) -> str:
    import pyarrow as pa

    from beam_jobs.tables import dates

    text = pa.array(cells, pa.string())
    order = dates.settle_order(dates.count_dates(text), text)
    if order is None:
        raise UserError(
            f"In the column {name!r}, {cells[0]!r} may start with the day or the month. Write "
            "the dates as 2024-03-05."
        )
    return order


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _named(names: Iterable[str], wanted: Iterable[str]) -> str:
    keys = {_key(name): name for name in names}
    return next((keys[_key(name)] for name in wanted if _key(name) in keys), "")


def _is_index(name: str) -> bool:
    return bool(re.fullmatch(r"unnamed\d+|index", _key(name)))


def _number(cell: str, otherwise: float = math.nan) -> float:
    return float(cell) if re.fullmatch(r"-?\d+(\.\d*)?", cell) else otherwise


def _split_column(
    values: Mapping[str, list[str]], chosen: str, search: bool
) -> tuple[str, dict[str, str]]:
    """Its name, and the splits of cells such as True that do not name one."""
    named = _named(values, ["split"])
    if chosen or (search and not named):
        import pyarrow as pa

        from beam_jobs.tables.infer.split_column import is_named_like_flag, split_names

        for name in [chosen] if chosen else values:
            names = split_names(name, pa.array(values[name], pa.string()))
            in_train = [names.get(cell.lower()) == "train" for cell in values[name]]
            # An "is_valid" that is mostly true is a check, and no split.
            is_flag = is_named_like_flag(name) and 2 * sum(in_train) >= len(in_train)
            if names and (chosen or "1" not in names or is_flag):
                return name, {cell: split for cell, split in names.items() if cell}
    return named, {}


def _with_labels(columns: Columns, values: Mapping[str, list[str]], headerless: bool) -> Columns:
    """Finds the labels where no column is named so."""
    if headerless:
        return dataclasses.replace(columns, labels=tuple(values)[:1])
    marks = [name for name, own in values.items() if _holds_marks(own)]
    rows = zip(*(values[name] for name in marks), strict=True)
    single = [sum(cell.lower() in _YES for cell in row) == 1 for row in rows]
    if len(marks) > 1 and (2 * sum(single) > len(single) or len(marks) == len(values)):
        return dataclasses.replace(columns, labels=tuple(marks), sure=True)
    choices = [
        n for n, own in values.items() if any(own) and not (_is_index(n) or is_group_name(n))
    ]
    if len(choices) > 1:  # Ids are no labels.
        choices = [n for n in choices if len(set(values[n])) < len(values[n])] or choices
    if len(choices) == 1:
        return dataclasses.replace(columns, labels=tuple(choices))
    return dataclasses.replace(columns, choices=tuple(choices))


def _holds_marks(cells: Sequence[str]) -> bool:
    """Ones, and zeros or blanks. A few odd cells do not overrule the column."""
    filled = [cell.lower() for cell in cells if cell]
    odd = sum(cell not in _YES + _NO for cell in filled)
    return odd <= max(1, len(filled) / 100) and len(filled) > 4 * odd


def _group_column(columns: Columns, others: Sequence[str], sample: Sequence[Cells]) -> str:
    """The likeliest column of groups. Unless its name says so, the photos must bear it out."""
    found = {}
    for name in [*others, FOLDER]:
        trial = dataclasses.replace(columns, group=name)
        rows = [(columns.label_of(cells), trial.group_of(cells)) for cells in sample]
        counts = collections.Counter(group for _, group in rows if group)
        is_measure = any(_number(group) % 1 > 0 for group in counts)
        repeats = len(counts) < 0.7 * len(rows) and not is_measure
        if (
            has_enough_groups(set(rows), 2)
            if is_group_name(name)
            else repeats and has_enough_groups(set(rows))
        ):
            # A patient holds several lesions, and of other columns the finest is likeliest.
            fineness = -len(counts) if is_group_name(name) else len(counts)
            found[name] = _key(name) == "group", is_group_name(name), fineness
    return max(found, key=found.__getitem__, default="")


def _holds_times(name: str, cells: Sequence[str]) -> bool:
    import pyarrow as pa

    from beam_jobs.tables import dates
    from beam_jobs.tables.infer.times import is_time

    filled = [cell for cell in cells if cell]
    numbers = list(map(_number, filled))
    if not any(map(math.isnan, numbers)):
        return is_time(name, pa.array(numbers, pa.float64()))
    return bool(dates.count_dates(pa.array(filled, pa.string())).max() >= 0.95 * len(filled))
