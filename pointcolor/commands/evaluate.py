"""`pointcolor evaluate`."""

import math
from json import dumps
from pathlib import Path
from statistics import fmean

from common.ahead import ahead
from common.errors import InputError, naming, printable
from common.io import formats
from common.io.pairs import by_name, read_pair
from common.metrics.clouds import capped, compare
from pointcolor.commands.shared import progress_bar

_LINES = (
    "PSNR {psnr:.2f} dB (Y {psnr_y:.2f}, U {psnr_u:.2f}, V {psnr_v:.2f}), "
    "MAE {mae:.5f} (one color: {constant_mae:.5f}), CIEDE2000 {ciede2000:.3f}, SSIM {ssim:.4f}"
)


def pairs(predicted: Path, true: Path) -> dict[str, tuple[Path, Path]]:
    """Pair two folders' files by name. A mean over only some of them would mislead, so none may be missing."""
    if not (predicted.is_dir() and true.is_dir()):
        other = true if predicted.is_dir() else predicted
        raise InputError(f"{other}: it is not a folder; give two files or two folders")
    ours, theirs = (by_name(folder, formats.gather([folder], formats.READABLE)) for folder in (predicted, true))
    for files, others, folder in ((theirs, ours, predicted), (ours, theirs, true)):
        if alone := [path for name, path in files.items() if name not in others]:
            more = f" (nor have {len(alone) - 1:,} more)" * (len(alone) > 1)
            raise InputError(f"{alone[0]}: it has no file of its name in {folder}{more}; give the same names in both")
    return {path.relative_to(true).as_posix(): (ours[name], path) for name, path in theirs.items()}


def _line(scores: dict[str, float]) -> str:
    line = _LINES + ", colorfulness {colorfulness:.2f}" * ("colorfulness" in scores) + ", over {points:,} points"
    return (line + "; the points differ by {gap:.4g} RMS, so the nearest were compared" * ("gap" in scores)).format(
        **scores
    )


def _stated(scores: dict[str, float]) -> dict[str, object]:
    return {name: value if math.isfinite(value) else None for name, value in scores.items()}


def run(predicted: Path, true: Path, json: bool = False) -> None:
    folders = predicted.is_dir() or true.is_dir()
    files = pairs(predicted, true) if folders else {"": (predicted, true)}
    found: dict[str, dict[str, float]] = {}
    clouds = ahead(read_pair(*pair, colors=True) for pair in files.values())
    with progress_bar() as show:
        for (name, pair), (ours, theirs) in zip(files.items(), clouds, strict=True):
            show("Scoring", len(found) / len(files))
            with naming(f"{pair[0]} and {pair[1]}"):
                found[name] = compare(ours, theirs, formats.is_survey(pair[1])) | {"points": len(theirs)}
    if not folders:
        print(dumps(_stated(found[""])) if json else _line(found[""]))
        return
    rows = list(map(capped, found.values()))
    means = {key: fmean(row[key] for row in rows if key in row) for key in {key: 0 for row in rows for key in row}}
    means["points"] = sum(row["points"] for row in rows)
    if json:
        print(dumps(means | {"files": {name: _stated(scores) for name, scores in found.items()}}))
    else:
        print(*(f"{printable(name)}: {_line(scores)}" for name, scores in found.items()), sep="\n")
        print(f"Mean of {len(found):,} files: {_line(means)}")
