"""`pointcolor upsample`."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from common.cloud import Cloud
from common.errors import InputError, printable
from common.io import formats, pairs
from pointcolor.commands.shared import (
    check_outputs,
    check_paths,
    check_preview,
    progress_bar,
    tell,
    threads_for,
    use_threads,
)
from pointcolor.sequence import Frame, upsample_frames

if TYPE_CHECKING:  # these import PyTorch, which a mistake in a file should not wait for
    from common.understanding.reading import Reading
    from pointcolor.upsampler import Upsampler


class _OptionError(Exception):
    """A mistake that is no one frame's."""


def run(
    low: Path,
    dense: Path,
    output: Path,
    method: str = "cunet",
    weights: str | None = None,
    voxel_size: float | None = None,
    origin: Sequence[float] | None = None,
    guide: str = "auto",
    device: str = "auto",
    backend: str = "auto",
    preview: Path | None = None,
    jobs: float | None = None,
) -> None:
    folders = low.is_dir() or dense.is_dir()
    frames = _frames(low, dense, output) if folders else [Frame(low, dense, output)]
    if not folders:
        check_outputs([low, dense], output, preview)
    elif preview:
        check_preview(preview)
        check_paths([frames[0].low, frames[0].dense], [preview])
    done: list[Frame] = []

    @cache
    def upsampler() -> Upsampler:
        show("Starting", 0.1 / len(frames))
        use_threads(jobs)
        from pointcolor.upsampler import Upsampler

        try:
            return Upsampler(method, weights, device, backend)
        except InputError as error:
            raise _OptionError(error) from None

    def advance(share: float) -> None:
        show("Coloring", (len(done) + 0.3 + 0.6 * share) / len(frames))

    def color(coarse: Cloud, cloud: Cloud, earlier: Reading | None) -> tuple[Cloud, Reading]:
        explain = upsampler().explain
        advance(0)
        with nullcontext() if jobs or folders or weights or method != "cunet" else threads_for(cloud):
            rgb, reading = explain(coarse.xyz, coarse.rgb, cloud.xyz, voxel_size, origin, guide, advance, earlier)
        colored = cloud.with_rgb(rgb)
        if preview and not earlier:
            from pointcolor.preview import save_preview

            save_preview(preview, reading, colored)
        return colored, reading

    with progress_bar() as show:
        show("Reading", 0)
        try:
            done.extend(upsample_frames(frames, color))  # one at a time, so the bar can count them
        except _OptionError as error:
            raise InputError(str(error)) from None
    _report(done, output, folders)


def _frames(low: Path, dense: Path, output: Path) -> list[Frame]:
    """Pair two folders' files, and name each output as its dense frame is named."""
    for path in (low, dense):
        if not path.is_dir():
            raise InputError(f"{path}: it is not a folder; give two files or two folders")
    if (
        output.resolve() in (low.resolve(), dense.resolve())
        or output.suffix.lower() in formats.CLOUDS
        or output.is_file()
    ):
        raise InputError(f"{output}: the inputs are folders, so the output must be a third folder; name one")

    def files(folder: Path) -> dict[str, Path]:
        others = [one.resolve() for one in (low, dense, output) if folder.resolve() in one.resolve().parents]
        found = formats.gather([folder], formats.READABLE)
        if not (own := [path for path in found if not any(map(path.parent.resolve().is_relative_to, others))]):
            raise InputError(f"{folder}: it holds no frame of its own; check the path")
        return pairs.by_name(folder, own)

    guides, clouds = files(low), files(dense)
    frames = [
        Frame(*pair, output / formats.recolored_name(pair[1].relative_to(dense)))
        for pair in pairs.frames(guides, clouds)
    ]
    inputs = {path.resolve() for path in (*guides.values(), *clouds.values())}
    for frame in frames:
        if frame.output.resolve() in inputs:
            raise InputError(f"{frame.output}: it is also an input; give the output folder another name")
    check_paths([], [frames[0].output])
    return frames


def _report(frames: list[Frame], output: Path, folders: bool) -> None:
    written, errors = [frame for frame in frames if not frame.error], [frame.error for frame in frames if frame.error]
    if errors and not folders:
        raise InputError(errors[0])
    for frame in written:
        for remark in frame.remarks:
            tell(f"{frame.dense.name}: {remark}" if folders and frame is not written[0] else remark)
    tell(
        f"Wrote {sum(frame.points for frame in written):,} points{f' in {len(written):,} frames' * folders} to {output}"
    )
    for error in errors:
        print(f"pointcolor: {printable(error)}", file=sys.stderr)
    if errors:
        raise InputError(f"{len(errors):,} of {len(frames):,} frames failed; fix them, and run the command again")
