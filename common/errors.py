"""The error that a user can fix."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A mistake in a file or a setting. Its message is one line: what, why, and the remedy."""


@contextmanager
def naming(culprit: object) -> Iterator[None]:
    """Put a file's name in front of any InputError from the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{culprit}: {error}") from None


def one_line(error: BaseException, limit: int = 200) -> str:
    """Return a library's complaint in a form that fits inside one of our messages."""
    return " ".join(str(error).split())[:limit] or type(error).__name__


def printable(text: str) -> str:
    """Spell out the characters that would move a terminal's cursor, such as a file's name may hold."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
