"""The error that a user can fix."""

import difflib
from collections.abc import Iterable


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
