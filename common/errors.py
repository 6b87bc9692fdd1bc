"""The error that a user can fix."""


class InputError(ValueError):
    """A mistake in a file or a setting. Its message is one line: what, why, and the remedy."""


def one_line(error: BaseException, limit: int = 200) -> str:
    """Return a library's complaint in a form that fits inside one of our messages."""
    return " ".join(str(error).split())[:limit] or type(error).__name__
