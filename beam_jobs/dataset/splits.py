"""What photos and tables share of splitting: the names, the user's own, and the rule followed."""

import collections
import dataclasses
import difflib
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Literal

from beam_jobs.common.errors import UserError

SPLITS = ("train", "validation", "test")
SHARES = {"train": 0.8, "validation": 0.1, "test": 0.1}

_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "eval"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout"), "test"),
}


@dataclasses.dataclass(frozen=True)
class SplitRule:
    """How the test split was chosen. The defaults describe a dataset of format version 1."""

    by: Literal["random", "own", "time", "group"] = "random"
    # One sentence on what the test score measures, with the flag that changes it.
    sentence: str = ""
    # Tables: a stored column whose rows hang together, so that intervals count its values.
    groups: str = ""
    column: str = ""  # Tables: the column of times or groups that rows were held out by.
    # Tables: if `column` holds years, those of the month and the day.
    finer: list[str] = dataclasses.field(default_factory=list)


def split_named(name: str) -> str | None:
    """The split that a whole name stands for: "Val" gives "validation", "test_tube" None."""
    return _NAMES.get(name.strip().lower())


def split_mentioned(name: str) -> str | None:
    """The one split that is a word of a name: "my_trainset_03" gives "train", "latest" None."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    splits = {split_named(re.sub(r"(?i)(sets?|data|split)$", "", word)) for word in words} - {None}
    return splits.pop() if len(splits) == 1 else None


def splits_of_paths(paths: Iterable[str], stem: Callable[[str], str]) -> dict[str, str | None]:
    """Each file's split. Its own name counts most, then the nearest folder.

    `stem` takes the extensions off a name.
    """
    parts = {path: tuple(map(stem, path.split("/"))) for path in paths}
    siblings = collections.defaultdict(set)
    for own in parts.values():
        for depth, part in enumerate(own):
            siblings[own[:depth]].add(part)
    named = {folder: _splits_of(names) for folder, names in siblings.items()}
    of_files = _splits_of({own[-1] for own in parts.values()})  # Wherever they lie.

    def split(own: tuple[str, ...]) -> str | None:
        found = (named[own[:depth]].get(own[depth]) for depth in reversed(range(len(own))))
        return of_files.get(own[-1]) or next(filter(None, found), None)

    return {path: split(own) for path, own in parts.items()}


def _splits_of(siblings: Iterable[str]) -> dict[str, str]:
    """Name -> split, for those files or folders that name one.

    A word inside a longer name, as in "blood_test_2023", counts only beside a name that says train.
    """
    found = {name: split for name in siblings if (split := split_mentioned(name))}
    if "train" in found.values():
        return found
    return {
        name: split for name, split in found.items() if split_named(name.rstrip("0123456789_- "))
    }


def check_classes_meet(train: Mapping[str, int], held_out: Mapping[str, int], split: str) -> None:
    """Fails if most examples of one of the user's splits have a class that train lacks."""
    alien = sorted(name for name, count in held_out.items() if count and not train.get(name))
    if 2 * sum(held_out[name] for name in alien) <= sum(held_out.values()):
        return
    known = [name for name, count in train.items() if count]
    pairs = (
        (own, other) for own in alien[:50] for other in difflib.get_close_matches(own, known, 1, 0)
    )
    own, other = max(pairs, key=lambda pair: difflib.SequenceMatcher(None, *pair).ratio())
    raise UserError(
        f"Most of your {split} split has classes that train lacks. Is its {own!r} the {other!r} of "
        "train? Spell each class the same way in every split."
    )
