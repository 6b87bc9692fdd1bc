"""A study's stored scores, gathered."""

from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

from pointcolor.records import read_json
from pointcolor.study.plan import Cell, Plan


class Metric(NamedTuple):
    label: str
    digits: int
    best: int  # 1 if higher is better, -1 if lower is, and 0 if neither


METRICS = {
    "psnr": Metric("PSNR, dB", 2, 1),
    "psnr_y": Metric("Y PSNR, dB", 2, 1),
    "psnr_u": Metric("U PSNR, dB", 2, 1),
    "psnr_v": Metric("V PSNR, dB", 2, 1),
    "mae": Metric("MAE", 4, -1),
    "ciede2000": Metric("CIEDE2000", 2, -1),
    "ssim": Metric("SSIM of rendered views", 3, 1),
    "colorfulness": Metric("Colorfulness, as a share of the true colors'", 2, 0),
}


class Result(NamedTuple):
    """What came of one cell."""

    cell: Cell
    clouds: dict[str, dict[str, float]]  # each test cloud's metrics, sizes and seconds
    device: str
    pictured: str | None
    training: dict[str, float]  # its trial's points and seconds, if it has one

    def mean(self, key: str) -> float | None:
        values = [row[key] for row in self.clouds.values() if key in row]
        return fmean(values) if values else None


def gather(plan: Plan) -> list[Result]:
    found = []
    for cell in plan.cells:
        if stored := read_json(cell.path):
            spent = {
                key: value
                for key, value in (cell.trial.record if cell.trial else {}).items()
                if key in ("points", "seconds")
            }
            found.append(Result(cell, stored["clouds"], stored["device"], stored["pictured"], spent))
    return found


def grouped(results: Iterable[Result]) -> dict[str, dict[str, dict[float, list[Result]]]]:
    """Return the seeds' results by data set, method and ratio."""
    groups: dict[str, dict[str, dict[float, list[Result]]]] = {}
    for result in results:
        cell = result.cell
        groups.setdefault(cell.data, {}).setdefault(cell.method, {}).setdefault(cell.ratio, []).append(result)
    return groups


def means(seeds: Iterable[Result], key: str) -> list[float]:
    """Return each seed's mean over the clouds."""
    return [value for result in seeds if (value := result.mean(key)) is not None]
