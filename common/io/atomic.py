"""Output that appears whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from common.errors import InputError

_DESCRIPTORS = Path("/proc/self/fd")


def nearest_existing(path: Path) -> Path:
    """Return the closest of a path's parents that is already there."""
    return next(parent for parent in path.resolve().parents if parent.exists())


def unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"{path}: cannot write it ({error.strerror or error}); choose another place")


def _nameless(folder: Path) -> int | None:
    """Open a file that vanishes with the process, even if that is killed. Not every system or disk has them."""
    with suppress(OSError, AttributeError):
        if _DESCRIPTORS.is_dir():
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None


@contextmanager
def atomic_output(path: Path) -> Iterator[BinaryIO]:
    """Yield a nameless or else a hidden file beside `path`, and move it into place if the block succeeds."""
    target = Path(os.path.realpath(path))  # a link keeps pointing at the output
    if target.exists() and not target.is_file():
        raise InputError(f"{path}: it is not a plain file; give a file name for the output")
    partial = target.with_name(f".pointcolor-{secrets.token_hex(6)}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        nameless = _nameless(target.parent)
        with partial.open("xb") if nameless is None else os.fdopen(nameless, "wb") as file:
            if target.exists():
                os.chmod(nameless or partial, target.stat().st_mode)  # noqa: PTH101 (it may be a descriptor)
            yield file
            file.flush()
            if nameless is not None:  # given a folder's descriptor, which it ignores, `link` follows the link
                os.link(_DESCRIPTORS / str(nameless), partial, src_dir_fd=nameless)
        partial.replace(target)
    except OSError as error:
        raise unwritable(path, error) from None
    finally:
        with suppress(OSError):
            partial.unlink()
