"""What the commands share: checks before any work, and the progress bar."""

import os
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from common.errors import InputError, printable
from common.io.atomic import nearest_existing
from common.io.formats import check_readable, check_writable, sources
from common.process import threads

_SMALL = 1_500_000  # points


def check_paths(inputs: Sequence[Path], outputs: Sequence[Path]) -> None:
    """Refuse a bad input, and an output that cannot be made or would replace an input."""
    for path in inputs:
        check_readable(path)
    for output in outputs:
        if output.exists() and any(output.samefile(path) for given in inputs for path in sources(given)):
            raise InputError(f"{output}: it is also an input; give the output another name")
        if output.is_dir():
            raise InputError(f"{output}: it is a folder; give a file name for the output")
        _check_place(output, nearest_existing(output))


def _check_place(output: Path, folder: Path) -> None:
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{output}: cannot write in {folder}; choose another place")


def check_outputs(inputs: Sequence[Path], output: Path, preview: Path | None) -> None:
    """Do `check_paths` for a command that writes a cloud and perhaps a picture."""
    check_paths(inputs, [output, *filter(None, [preview])])
    check_writable(output)
    check_preview(preview)


def work_folder(folder: Path) -> Path:
    """Refuse a folder that cannot be made or written in."""
    _check_place(folder, nearest_existing(folder / "file"))
    return folder


def check_preview(preview: Path | None) -> None:
    if preview and preview.suffix.lower() != ".png":
        raise InputError(f"{preview}: the preview is a PNG picture; end its name in .png")


def tell(line: str) -> None:
    """Print a line that may hold names from a user's files."""
    print(printable(line))


def use_threads(jobs: float | None) -> None:
    import torch  # only now: a mistake in a file should not wait for it

    if jobs:
        torch.set_num_threads(max(1, min(int(jobs), os.cpu_count() or 1)))


def threads_for(cloud: Sized) -> AbstractContextManager[None]:
    """Use one thread for a small cloud. Its kernels compile twice as fast, and more would save little of a process."""
    return threads(1) if len(cloud) <= _SMALL else nullcontext()


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yield a function that shows what is being done and the share finished, if stderr is a terminal."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description:10}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=1)
        yield lambda step, share: bar.update(task, description=step, completed=share)
