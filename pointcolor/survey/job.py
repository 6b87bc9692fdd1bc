"""Color a folder of tiles.

Any number of processes, on any machines that share the output folder, may run the same job. Each takes the next tile
whose lock is free, so nothing is lost if some never start or are killed.
"""

import multiprocessing
import os
import shutil
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from common.errors import InputError, naming, one_line
from common.io import formats
from common.io.formats import stamp
from common.io.streams import LasStream
from common.process import threads, tune
from common.spool import BLOCK
from common.windows import halo
from point2color_lightning.presets import load_colorizer
from pointcolor.colorizer import Colorizer
from pointcolor.records import digest, read_json, write_json
from pointcolor.survey.ground import sampled
from pointcolor.survey.look import Look, photographed, work_out
from pointcolor.survey.neighbors import Neighbors, reach
from pointcolor.survey.settings import Settings
from pointcolor.survey.status import Status
from pointcolor.survey.tile import Show, Tile

WORK = ".pointcolor"  # in the output folder
_CORES_A_PROCESS = 4


class Job:
    """`outputs` maps each input to its output's name in the folder."""

    def __init__(self, outputs: Mapping[Path, str], folder: Path, settings: Settings, began: float) -> None:
        self.folder, self.work, self.settings, self.began = folder, folder / WORK, settings, began
        self.sources = {name: path for path, name in outputs.items()}
        self.tiles, self.unreadable, reaches = {}, {}, {}
        meters = halo(load_colorizer(settings.weights)) * BLOCK
        for name, path in self.sources.items():
            try:
                tile = LasStream(path)
                with naming(path):
                    reaches[name], self.tiles[name] = reach(tile, settings.placing, meters), tile
            except InputError as error:
                self.unreadable[name] = str(error)
        self.neighbors = Neighbors(self.tiles, reaches, settings.placing, self.work / "rims")

    def run(self, processes: int | None, show: Show, report: Callable[[Status], None]) -> Status:
        """Do the job, or a share of it, and return once every tile is done or has failed."""
        self._prepare(show)
        self.status.record()
        cores, waiting = torch.get_num_threads(), len(self.sources) - len(self.status.tiles)
        count = max(1, min(processes or cores // _CORES_A_PROCESS, waiting))
        rank, world = _launcher("RANK", "SLURM_PROCID", 0), _launcher("WORLD_SIZE", "SLURM_NTASKS", 1)
        first = _launcher("LOCAL_RANK", "SLURM_LOCALID", 0) * count
        shares = [((rank * count + index) / (world * count), first + index, cores // count) for index in range(count)]
        same = {path: name for name, path in self.sources.items()}, self.folder, self.settings, self.began
        helpers = [multiprocessing.get_context("spawn").Process(target=_help, args=(same, one)) for one in shares[1:]]
        for helper in helpers:
            helper.start()
        try:
            self.work_on(*shares[0], show, report)
        finally:
            for helper in helpers:
                helper.terminate()
                helper.join()
        self.status.record()
        shutil.rmtree(self.work / "rims", ignore_errors=True)
        return self.status

    def work_on(self, start: float, worker: int, cores: int, show: Show, report: Callable[[Status], None]) -> None:
        """Go round the tiles from some share of the way, taking those that are free; then wait for the others."""
        device = self.settings.device
        if device in ("auto", "cuda") and torch.cuda.device_count() > 1:
            device = f"cuda:{worker % torch.cuda.device_count()}"
        look = Look(Colorizer(None, self.weights, device, self.settings.backend), self._plan["scale"])
        names = [*self.unreadable, *sorted(self.tiles, key=lambda name: self.tiles[name].box)]  # few rims at a time
        first = int(start * len(names))
        with threads(cores):
            for patience, name in ((wait, name) for wait in (0, -1) for name in names[first:] + names[:first]):
                if name not in self.status.tiles:
                    with suppress(Timeout), FileLock(self.work / "locks" / digest(name), patience):
                        self.status.refresh()
                        if name not in self.status.tiles:
                            self._color(name, look, show)
                        report(self.status)

    def _color(self, name: str, look: Look, show: Show) -> None:
        draft, output = self.work / f"draft-{digest(name)}" / Path(name).name, self.folder / name
        try:
            if name in self.unreadable:
                raise InputError(self.unreadable[name])
            with Tile(self.tiles[name], draft, self.settings, show) as tile:
                tile.photograph()
                if tile.gaps:
                    tile.guess(lambda _: look, self.neighbors.context(name), self.neighbors.overlap(name))
                tile.write()
            output.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(output)
            facts = {"bytes": stamp(output)[0], "points": len(tile.rgb), "guessed": tile.gaps, "remarks": tile.remarks}
        except Exception as error:  # whatever one tile does, the others must go on
            cause = f"{self.sources[name]}: it could not be colored ({one_line(error)})"
            facts = {"error": str(error) if isinstance(error, InputError) else cause}
        finally:
            shutil.rmtree(draft.parent, ignore_errors=True)  # with what a killed process left
        self.status.record(name, **facts)
        if name in self.tiles:
            self.neighbors.release(name, self.status.tiles.__contains__)

    @property
    def weights(self) -> Path:
        """The model with the job's look."""
        return self.work / f"look-{self._plan['look']}.safetensors"

    @cached_property
    def _plan(self) -> dict:
        return read_json(self.work / "look.json")

    def _prepare(self, show: Show) -> None:
        """Work out the look, unless it is stored. It holds while the settings, and any tile that it came from, do."""
        settings, tiles = self.settings, list(self.tiles.values())
        if not tiles:
            raise InputError(next(iter(self.unreadable.values())))
        if settings.photos and not photographed(tiles, settings):
            raise InputError(f"{settings.photos[0]}: no photo covers any tile; check the photos, and the tiles' CRS")
        given = [found for path in (*settings.like, *settings.photos) for found in formats.sources(path)]
        asked = digest(
            settings.weights.read_bytes().hex(), [(path.name, stamp(path)) for path in given], settings.placing
        )
        stamps = {tile.path: digest(name, stamp(tile.path)) for name, tile in self.tiles.items()}
        show("Waiting", 0)
        with FileLock(self.work / "locks" / "look"):
            if (
                self._plan.get("asked") == asked
                and {*self._plan["from"]} & {*stamps.values()}
                and self.weights.exists()
            ):
                return
            with threads(_cores()):  # the count decides the order of sums, and must not depend on the launch
                look = work_out(tiles, settings, self.work / "look", show)
            for old in self.work.glob("look-*"):
                old.unlink()
            basis = [stamps[tile.path] for tile in sampled(tiles)]
            self._plan = {"asked": asked, "from": basis, "look": digest(asked, basis), "scale": look.scale}
            look.colorizer.save(self.weights)
            write_json(self.work / "look.json", self._plan)

    @cached_property
    def status(self) -> Status:
        stamps = {name: stamp(path) for name, path in self.sources.items()}
        keys = {
            name: digest(self._plan["look"], [stamps[one] for one in (name, *self.neighbors.of.get(name, ()))])
            for name in self.sources
        }
        sizes = {name: self.tiles[name].count if name in self.tiles else 0 for name in self.sources}
        return Status(self.folder, self.work / "locks" / "status", keys, sizes, self.began)


def _help(job: tuple, share: tuple[float, int, int]) -> None:
    """Be one more process of a job, for as long as the first one lives."""

    def check(*_: object) -> None:
        if (parent := multiprocessing.parent_process()) and not parent.is_alive():
            raise SystemExit

    tune()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Job(*job).work_on(*share, check, check)


def _launcher(torchrun: str, slurm: str, alone: int) -> int:
    return int(os.environ.get(torchrun) or os.environ.get(slurm) or alone)


def _cores() -> int:
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, 16)
