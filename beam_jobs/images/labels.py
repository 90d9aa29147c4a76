"""Class names: which spellings are one class, and their order."""

import collections
import unicodedata
from collections.abc import Iterable, Sequence

from beam_jobs.common import files
from beam_jobs.common.errors import UserError, did_you_mean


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
    counts = collections.Counter(map(label_key, labels))
    if repeated := [label for label in labels if counts[label_key(label)] > 1]:
        raise UserError(f"{path} lists one class more than once: {some(repeated)}.")
    return labels


def unify(spellings: Iterable[str], known: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Spelling -> class name (the known one, else the commonest), and a note for each merger."""
    counts = collections.Counter(spellings)
    classes = collections.defaultdict(list)
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        classes[label_key(spelling)].append(spelling)
    fixed = {label_key(label): label for label in known}
    names: dict[str, str] = {}
    notes = []
    for key, same in sorted(classes.items()):
        name = fixed.get(key, tidy(same[0]))
        names |= dict.fromkeys(same, name)
        if len(same) > 1:
            notes.append(f"Merged {some(same)} into one class, {name!r}.")
    return names, notes


def check_listed(found: Iterable[str], listed: Sequence[str], path: str) -> None:
    classes = set(found)
    if unlisted := sorted(classes - set(listed)):
        unused = [label for label in listed if label not in classes]
        raise UserError(
            f"{path} does not list {some(unlisted)}.{did_you_mean(unlisted[0], unused)}"
            + (f"\nIt lists {some(unused)}, which the input lacks." if unused else "")
            + "\nMake the two agree, or leave out --labels."
        )


def some(names: Sequence[str], shown: int = 8) -> str:
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(map(repr, names[:shown])) + more
