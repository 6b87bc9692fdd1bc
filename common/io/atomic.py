"""Output that appears whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from common.errors import InputError


def nearest_existing(path: Path) -> Path:
    """Return the closest of a path's parents that is already there."""
    return next(parent for parent in path.resolve().parents if parent.exists())


def unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"{path}: cannot write it ({error.strerror or error}); choose another place")


@contextmanager
def atomic_output(path: Path) -> Iterator[BinaryIO]:
    """Yield a hidden file beside `path`, and rename it into place if the block succeeds."""
    target = Path(os.path.realpath(path))  # a link keeps pointing at the output
    if target.exists() and not target.is_file():
        raise InputError(f"{path}: it is not a plain file; give a file name for the output")
    partial = target.with_name(f".pointcolor-{secrets.token_hex(6)}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            yield file
        partial.replace(target)
    except OSError as error:
        raise unwritable(path, error) from None
    finally:
        with suppress(OSError):
            partial.unlink()
