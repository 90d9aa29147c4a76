"""The error that a user can fix, and phrases for messages."""

import difflib
from collections.abc import Iterable, Sequence


class UserError(Exception):
    """Names a cause and its fix. Commands print it without a traceback."""


class NeedsReadFlag(UserError):
    """A table's file that a flag would settle. Commands without the flag show just `cause`."""

    @property
    def cause(self) -> str:
        return str(self).partition("\n")[0]


class OtherRecords(UserError):
    """An ingest that was to publish only certain records made others, and changed nothing."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no choice is near."""
    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def first_few(names: Sequence[str], shown: int = 8, total: int = 0) -> str:
    """Such as "a, b and 7 more". Give the `total` if `names` are not all."""
    rest = max(total, len(names)) - min(shown, len(names))
    return ", ".join(names[:shown]) + (f" and {rest:,} more" if rest else "")


def quote_few(names: Sequence[str], shown: int = 8, total: int = 0) -> str:
    return first_few([repr(name) for name in names[:shown]], shown, max(total, len(names)))
