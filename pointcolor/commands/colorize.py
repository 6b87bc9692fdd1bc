"""`pointcolor colorize`."""

import shutil
import sys
import time
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from common.errors import InputError, printable
from common.io import formats
from common.io.atomic import atomic_output
from common.io.streams import open_stream
from common.units import in_meters, parse_crs, parse_units
from point2color_lightning.shipped import SHIPPED
from pointcolor.commands.shared import check_outputs, check_paths, check_preview, progress_bar, tell, use_threads
from pointcolor.survey.settings import Placing, Settings
from pointcolor.survey.tile import PREDICTED, Tile

if TYPE_CHECKING:  # these import PyTorch, which a mistake or a tile that photos cover should not wait for
    from pointcolor.survey.ground import Ground
    from pointcolor.survey.look import Look

_WORTH_LEARNING = 5000  # points that photos miss. A few specks do not need a well-learned look
_PREVIEW_POINTS = 4_000_000


def run(
    source: Path,
    output: Path,
    like: Sequence[Path] = (),
    photo: Sequence[Path] = (),
    weights: str = "default",
    save_weights: Path | None = None,
    crs: str | None = None,
    units: str = "",
    recolor: bool = False,
    device: str = "auto",
    backend: str = "auto",
    preview: Path | None = None,
    jobs: float | None = None,
) -> None:
    if units:
        parse_units(units)
    if save_weights and save_weights.suffix != ".safetensors":
        raise InputError(f"{save_weights}: weights are safetensors; end their name in .safetensors")
    given = formats.gather(like, formats.CLOUDS), formats.gather(photo, formats.PHOTOS)
    placing = Placing(parse_crs(crs), units)
    settings = Settings(formats.find_weights(weights, SHIPPED), *given, placing, recolor, device, backend)
    check_preview(preview)
    check_paths([settings.weights, *settings.like, *settings.photos], list(filter(None, [preview, save_weights])))
    if weights not in SHIPPED and _colored_as_object(source, output, settings, save_weights, preview, jobs):
        return
    written, failed = (_folder if source.is_dir() else _file)(source, output, settings, save_weights, jobs)
    if preview and written:
        _draw(preview, written, placing)
    if failed:
        raise InputError(failed)


def _colored_as_object(
    source: Path, output: Path, settings: Settings, save_weights: Path | None, preview: Path | None, jobs: float | None
) -> bool:
    """Do the job if the weights were trained on objects, which have no ground, units or photos."""
    from common.render import portrait, save_picture
    from pointcolor.colorizer import Colorizer

    colorizer = Colorizer(None, settings.weights, settings.device, settings.backend)
    if not colorizer.model.recipe.get("objects"):
        return False
    if source.is_dir() or settings.like or settings.photos or save_weights:
        raise InputError(f"{settings.weights}: these weights color objects; give one file, and no --like or --photo")
    check_outputs([source, settings.weights], output, None)
    cloud = formats.read(source, colors=not settings.recolor)
    if cloud.rgb is not None and cloud.rgb.any():
        raise InputError(f"{source}: it already has colors; add --recolor to replace them")
    use_threads(jobs)
    colored = cloud.with_rgb(colorizer(cloud))
    formats.write(output, colored, note=PREDICTED, say=tell)
    if preview:
        save_picture(preview, portrait((shown := colored.finite()).xyz, [np.asarray(shown.rgb)], upright=False))
    print(_summary(len(cloud), len(cloud), output))
    return True


def _file(
    source: Path, output: Path, settings: Settings, save_weights: Path | None, jobs: float | None
) -> tuple[list[Path], str]:
    check_outputs([source, settings.weights, *settings.like, *settings.photos], output, None)
    stream = open_stream(source, not settings.recolor, whole=not formats.is_survey(output))
    with progress_bar() as show, Tile(stream, output, settings, show) as tile:

        def look(ground: Ground) -> Look:
            from pointcolor.survey.look import work_out

            effort = 1 if settings.like or save_weights else min(0.1 + tile.gaps / _WORTH_LEARNING, 1)
            found = work_out([stream], settings, output, show, ground, effort)
            if save_weights:
                found.colorizer.save(save_weights)
            return found

        tile.photograph()
        if settings.photos and tile.gaps == stream.count:
            raise InputError(f"{source}: no photo covers any of it; check the photos, and the CRS of both")
        if tile.gaps or save_weights:
            use_threads(jobs)
            tile.guess(look)
        tile.write()
    for remark in tile.remarks:
        tell(remark)
    print(_summary(stream.count, tile.gaps, output))
    return [output], ""


def _folder(
    source: Path, output: Path, settings: Settings, save_weights: Path | None, jobs: float | None
) -> tuple[list[Path], str]:
    began, names = time.time(), _output_names(source, output, settings)
    from pointcolor.survey.job import Job
    from pointcolor.survey.status import Status

    def report(status: Status) -> None:
        seconds = status.seconds_left if len(status.tiles) < len(names) else None
        left = "" if seconds is None else f", about {timedelta(seconds=seconds)} left"
        print(f"{len(status.tiles)} of {len(names)} tiles{left}", flush=True)

    job = Job(names, output, settings, began)
    with progress_bar() as show:
        status = job.run(int(jobs) if jobs else None, show, report)
    if save_weights:
        with atomic_output(save_weights) as file, job.weights.open("rb") as stored:
            shutil.copyfileobj(stored, file)
    done = {name: entry for name, entry in sorted(status.tiles.items()) if "error" not in entry}
    for remark, count in Counter(remark for entry in done.values() for remark in entry["remarks"]).items():
        print(f"{count} of {len(names)} tiles: {remark}")
    points, guessed = (sum(entry[key] for entry in done.values()) for key in ("points", "guessed"))
    print(_summary(points, guessed, output))
    for error in status.failed.values():
        print(f"pointcolor: {printable(error)}", file=sys.stderr)
    failed = f"{status.path}: {len(status.failed)} of {len(names)} tiles failed; fix them, and run the command again"
    return [output / name for name in done], failed if status.failed else ""


def _output_names(source: Path, output: Path, settings: Settings) -> dict[Path, str]:
    """Name each tile's output as the tile is named. The output folder may lie inside the input's."""
    if output.resolve() == source.resolve() or output.suffix.lower() in formats.CLOUDS or output.is_file():
        raise InputError(f"{output}: the input is a folder, so the output must be another folder; name one")
    nested = output.resolve().is_relative_to(source.resolve())
    tiles = formats.gather([source], formats.SURVEYS)
    tiles = [path for path in tiles if not (nested and path.parent.resolve().is_relative_to(output.resolve()))]
    if not tiles:
        raise InputError(f"{source}: all its tiles lie in the output folder; name another for the output")
    names, taken = {}, {path.resolve(): path for path in (*tiles, *settings.like)}
    for path in tiles:
        names[path] = formats.recolored_name(path.relative_to(source)).as_posix()
        if (target := (output / names[path]).resolve()) in taken:
            raise InputError(f"{path}: its output would replace {taken[target]} or that file's; move one of them")
        taken[target] = path
    check_paths([], [output / "any"])
    return names


def _summary(points: int, guessed: int, output: Path) -> str:
    photographed = f": {points - guessed:,} from photos, {guessed:,} predicted" * (guessed < points)
    return f"Wrote {points:,} points to {output}{photographed}"


def _draw(preview: Path, written: list[Path], placing: Placing) -> None:
    """Draw from above the outputs that are in the first one's CRS."""
    from common.render import from_above, save_picture

    streams = list(map(open_stream, written))
    placing, random = placing.of(streams[0]), np.random.default_rng(0)
    streams = [stream for stream in streams if stream.crs == streams[0].crs]
    share, xyz, rgb = _PREVIEW_POINTS / sum(stream.count for stream in streams), [], []
    for part in (part.finite() for stream in streams for part in stream.parts(colors=True)):
        shown = random.random(len(part)) < share
        xyz.append(part.xyz[shown])
        rgb.append(np.zeros_like(xyz[-1], np.float32) if part.rgb is None else part.rgb[shown])
    save_picture(preview, from_above(in_meters(np.concatenate(xyz), *placing), [np.concatenate(rgb)]))
