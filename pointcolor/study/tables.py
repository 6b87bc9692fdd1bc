"""A study's tables, as rows of plain text."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from pointcolor.study.plan import Plan, ratio_name
from pointcolor.study.results import METRICS, Result, grouped, means
from pointcolor.study.spec import Table

Row = dict[float, list[Result]]  # the seeds' results, by ratio
_SIZES: dict[str, tuple[Callable[[dict[str, float], float], float], int]] = {
    "Input space": (lambda cloud, ratio: cloud["space"] / ratio if ratio else 0, 0),
    "Output space": (lambda cloud, _: cloud["space"], 0),
    "Input points": (lambda cloud, _: cloud["guide_points"], 0),
    "Output points": (lambda cloud, _: cloud["points"], 0),
    "Up ratio": (lambda cloud, ratio: cloud["points"] / cloud["guide_points"] if ratio else 0, 1),
    "Bits a point": (lambda cloud, _: cloud["bits"], 3),
}
_FIT = "Fit: ms at no points", "ms a million points", "R²"
_USUAL = {"PSNR": "psnr", "MAE": "mae", "Colorfulness": "colorfulness", "Latency": "latency", "Training": "training"}


class Sheet(NamedTuple):
    title: str
    note: str
    header: list[str]
    rows: list[list[str]]
    best: set[tuple[int, int]]  # the row and column of each best figure


def _figure(values: Sequence[float], digits: int) -> str:
    if not values:
        return ""
    return f"{fmean(values):,.{digits}f}" + (f" ± {stdev(values):.{digits}f}" if len(values) > 1 else "")


def _quoted(figures: dict[float, float], ratio: float) -> str:
    """Give a published figure as many decimals as the longest in its row: YAML has dropped the trailing zeros."""
    digits = max((len(f"{value:.8f}".rstrip("0").partition(".")[2]) for value in figures.values()), default=0)
    return f"{figures[ratio]:,.{digits}f}" if ratio in figures else ""


def _size(name: str, seeds: list[Result]) -> str:
    (size, digits), ratio = _SIZES[name], seeds[0].cell.ratio
    return _figure([fmean(size(cloud, ratio) for cloud in seeds[0].clouds.values())], digits)


def _entry(show: str, seeds: list[Result]) -> str:
    if show == "training":
        spent = [result.training for result in seeds if result.training]
        points, seconds = (fmean(one[key] for one in spent) if spent else 0 for key in ("points", "seconds"))
        return f"{points / 1e6:,.1f}M in {seconds:,.0f} s" if spent else ""
    if show == "latency":
        return _figure([1e3 * fmean(times)], int(fmean(times) < 0.1)) if (times := means(seeds, "seconds")) else ""
    return _figure(means(seeds, show), METRICS[show].digits)


def linear_fit(row: Row) -> list[str]:
    """Fit time to the number of dense points, over all clouds and ratios, if their sizes differ enough to tell."""
    clouds = [cloud for seeds in row.values() for one in seeds for cloud in one.clouds.values() if "seconds" in cloud]
    points, times = (np.array([cloud[key] for cloud in clouds]) for key in ("points", "seconds"))
    if len(set(points)) < 3 or points.max() < 2 * points.min():
        return [""] * len(_FIT)
    slope, intercept = np.polyfit(points / 1e6, 1e3 * times, 1)
    return [f"{intercept:,.0f}", f"{slope:,.0f}", f"{np.corrcoef(points, times)[0, 1] ** 2:.4f}"]


def _sheet(title: str, table: Table, ratios: list[float], rows: dict[str, Row], published: dict) -> Sheet:
    """`rows` are those of the methods that the table shows."""
    entry: dict[str, Callable[[list[Result]], str]] = dict.fromkeys(rows, partial(_entry, table.show))
    if table.show == "sizes":
        rows = {name: {ratio: seeds for row in rows.values() for ratio, seeds in row.items()} for name in _SIZES}
        entry = {name: partial(_size, name) for name in _SIZES}
    names, columns, best = list(rows | published), dict[str, list[str]](), set()
    for ratio in ratios:
        seeds = [rows.get(name, {}).get(ratio, []) for name in names]
        if sign := table.show in METRICS and METRICS[table.show].best:
            values = {row: sign * fmean(own) for row, one in enumerate(seeds) if (own := means(one, table.show))}
            best |= {(max(values, key=values.__getitem__), len(columns) + 1)} if len(values) > 1 else set()
        columns[ratio_name(ratio)] = [entry[name](own) if own else "" for name, own in zip(names, seeds, strict=True)]
        if any(ratio in row for row in published.values()):
            columns[f"{ratio_name(ratio)}, published"] = [_quoted(published.get(name, {}), ratio) for name in names]
    if table.show == "latency" and any(map(any, fits := [linear_fit(rows.get(name, {})) for name in names])):
        columns |= dict(zip(_FIT, map(list, zip(*fits, strict=True)), strict=True))
    lines = [[name, *(column[row] for column in columns.values())] for row, name in enumerate(names)]
    kept = [row for row, line in enumerate(lines) if any(line[1:])]
    best = {(kept.index(row), column) for row, column in best}
    return Sheet(title, table.note, ["", *columns], [lines[row] for row in kept], best)


def sheets(plan: Plan, results: list[Result]) -> Iterator[Sheet]:
    """Yield each table, once for each data set that it has something for."""
    study, groups = plan.study, grouped(results)
    for name, table in (study.tables or {name: Table(show=show) for name, show in _USUAL.items()}).items():  # type: ignore[arg-type]
        for data in (data for data in table.data or groups if data in groups):
            rows = {method: groups[data][method] for method in table.methods or study.methods if method in groups[data]}
            devices = " and ".join(sorted({one.device for one in results if one.cell.data == data}))
            labels = {
                "sizes": "mean sizes",
                "latency": f"ms a cloud, {devices}",
                "training": "points seen and wall time",
            }
            label = labels.get(table.show) or METRICS[table.show].label
            title = (
                f"{label}, {study.label(data)}"
                if label.lower().startswith(name.lower())
                else f"{name}: {label}, {study.label(data)}"
            )
            if rows and (sheet := _sheet(title, table, plan.ratios(data), rows, table.published.get(data, {}))).rows:
                yield sheet
