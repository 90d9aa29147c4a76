"""The names that people give their own splits."""

import re

SHARES = {"train": 0.8, "validation": 0.1, "test": 0.1}

_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def split_named(name: str) -> str | None:
    """The split that a whole name stands for: "Val" gives "validation", "test_tube" None."""
    return _NAMES.get(name.strip().lower())


def split_mentioned(name: str) -> str | None:
    """The one split that is a word of a name: "my_train_03.csv" gives "train", "latest" None."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    splits = {split_named(word) for word in words} - {None}
    return splits.pop() if len(splits) == 1 else None
