"""The error that a user can fix."""


class InputError(ValueError):
    """A mistake in a file or a setting. Its message is one line: what, why, and the remedy."""


def one_line(error: BaseException) -> str:
    """Return a library's complaint in a form that fits inside one of our messages."""
    return " ".join(str(error).split())[:200] or type(error).__name__
