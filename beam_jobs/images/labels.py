"""The class names of photos: their spellings, and the --labels file."""

import collections
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from beam_jobs.common import files
from beam_jobs.common.errors import UserError, did_you_mean, quote_few
from beam_jobs.common.labels import merge_spellings


def tidy(label: str) -> str:
    """One Unicode form, on one line, without edge spaces: what TFDS's label file can hold."""
    text = label.encode(errors="backslashreplace").decode()
    return unicodedata.normalize("NFC", " ".join(text.strip().splitlines()))


def label_key(label: str) -> str:
    """Equal for spellings of one class."""
    return unicodedata.normalize("NFC", tidy(label).casefold())


def read_labels(path: str) -> list[str]:
    try:
        lines = files.read_bytes(files.absolute(path)).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8, one class a line.") from None
    labels = [tidy(line) for line in lines if line.strip()]
    if not labels:
        raise UserError(f"{path} is empty. Give it one class a line.")
    if repeated := [label for label, count in collections.Counter(labels).items() if count > 1]:
        raise UserError(f"{path} lists one class more than once: {quote_few(repeated)}.")
    return labels


def unify(
    counts: Mapping[tuple[str, str], int], known: Sequence[str], class_case: str
) -> tuple[dict[str, str], list[str]]:
    """Spelling -> class name, and notes on what was merged. `counts` are by split and spelling.

    A `known` name settles the letter case. Otherwise the rule is the one that tables follow.
    """
    exact, alike = set(known), collections.defaultdict(list)
    for label in known:
        alike[label_key(label)].append(label)
    names: dict[str, str] = {}
    unknown: collections.Counter[tuple[str, str]] = collections.Counter()
    for (split, spelling), count in counts.items():
        name, choices = tidy(spelling), alike[label_key(spelling)]
        names[spelling] = choices[0] if len(choices) == 1 else name
        if names[spelling] not in exact:
            unknown[split, name] += count
    merged, notes = merge_spellings(unknown, class_case)
    return {spelling: merged.get(name, name) for spelling, name in names.items()}, notes


def check_listed(found: Iterable[str], listed: Sequence[str], path: str) -> None:
    classes = set(found)
    if unlisted := sorted(classes - set(listed)):
        unused = [label for label in listed if label not in classes]
        raise UserError(
            f"{path} does not list {quote_few(unlisted)}.{did_you_mean(unlisted[0], unused)}"
            + (f"\nIt lists {quote_few(unused)}, which the input lacks." if unused else "")
            + "\nMake the two agree, or leave out --labels."
        )
