"""A study's plots. A method has the same color and marker in all of them."""

import io
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from pointcolor.study.plan import Plan, ratio_name
from pointcolor.study.results import METRICS, Result, grouped, means
from pointcolor.study.spec import CONSTANT
from pointcolor.study.tables import Row

_STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "svg.hashsalt": "0",
    "svg.fonttype": "none",
}
_MARKERS = "osD^vP*X<>ph"
_PANEL = 3.8, 3.3  # inches
_COLORS = [matplotlib.colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2))]
Styles = dict[str, dict[str, Any]]


def _styles(plan: Plan) -> Styles:
    """What learns in the study gets the first colors and solid lines."""
    methods, styles = plan.study.methods, {}
    for index, name in enumerate(sorted(methods, key=lambda name: not methods[name].trains)):
        line = {"linewidth": 1.8, "zorder": 3} if methods[name].trains else {"linewidth": 0.9, "linestyle": "--"}
        styles[name] = {
            "color": _COLORS[index % len(_COLORS)],
            "marker": _MARKERS[index % len(_MARKERS)],
            "markersize": 4,
        } | line
    return styles


def _spread(seeds: list[Result], key: str) -> tuple[float, list[list[float]]]:
    """Return the mean over seeds, and the distances to the lowest and the highest."""
    values = means(seeds, key)
    return fmean(values), [[max(fmean(values) - min(values), 0)], [max(max(values) - fmean(values), 0)]]


def _log_axis(axes: Any, label: str) -> None:
    axes.set(xscale="log", xlabel=label)
    axes.xaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter())
    if (limits := axes.get_xlim())[1] < 100 * limits[0]:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))


def _curve(axes: Any, rows: dict[str, Row], key: str, styles: Styles, over: Row | None = None) -> None:
    """Draw a metric, or its lead `over` a method's, against bits a point. No guide has none, and stands at the left."""
    if over:
        rows = {name: {ratio: row[ratio] for ratio in row if ratio in over} for name, row in rows.items()}
    bits = {ratio: fmean(means(seeds, "bits")) for row in rows.values() for ratio, seeds in row.items()}
    apart = min(filter(None, bits.values())) / 4
    for name, row in rows.items():
        spreads = {ratio: _spread(seeds, key) for ratio, seeds in row.items()}
        heights = {ratio: mean - (_spread(over[ratio], key)[0] if over else 0) for ratio, (mean, _) in spreads.items()}
        guided = sorted(filter(None, row), reverse=True)
        axes.plot([bits[ratio] for ratio in guided], [heights[ratio] for ratio in guided], **styles[name])
        for ratio, (_, spread) in spreads.items():
            axes.errorbar(bits[ratio] or apart, heights[ratio], spread, capsize=2, **styles[name] | {"linestyle": ""})
    label = "PSNR over the nearest color's, dB" if over else METRICS[key].label
    axes.set(xscale="log", xlabel="Bits of guide a point, and the ratio", ylabel=label)
    labels = [
        f"{value:.{2 + (value >= 10)}g}\n{ratio_name(ratio) if ratio else 'none'}" for ratio, value in bits.items()
    ]
    axes.set_xticks([value or apart for value in bits.values()], labels, fontsize=min(9, 54 / len(labels)))
    axes.minorticks_off()
    if 0 in bits:
        axes.axvline(2 * apart, color="gray", linewidth=0.6)


def _ranking(axes: Any, rows: dict[str, Row], key: str, styles: Styles) -> None:
    """Draw the methods one under another, where there is only one ratio."""
    for place, (name, row) in enumerate(rows.items()):
        for seeds in row.values():
            mean, spread = _spread(seeds, key)
            axes.errorbar(mean, -place, xerr=spread, capsize=2, **styles[name] | {"linestyle": ""})
    axes.set_yticks(range(0, -len(rows), -1), list(rows))
    axes.set_xlabel(METRICS[key].label)


def _speed(axes: Any, rows: dict[str, Row], ratio: float, styles: Styles) -> None:
    for name, row in rows.items():
        if times := means(row.get(ratio, []), "seconds"):
            speed = fmean(means(row[ratio], "points")) / fmean(times) / 1e6
            axes.errorbar(speed, *_spread(row[ratio], "psnr"), **styles[name] | {"linestyle": "", "markersize": 6})
    axes.set(title=ratio_name(ratio), ylabel=METRICS["psnr"].label)
    _log_axis(axes, "Million points a second")


def _svg(title: str, panels: Sequence[Callable[[Any], None]], legend: Styles, height: float = _PANEL[1]) -> str:
    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure = Figure((_PANEL[0] * columns + 2.4, height * rows + 0.4), layout="constrained")
    for index, draw in enumerate(panels, 1):
        draw(figure.add_subplot(rows, columns, index))
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold")
    if legend:
        handles = [Line2D([], [], **style) for style in legend.values()]
        figure.legend(handles, list(legend), loc="outside right center", frameon=False)
    figure.savefig(text := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


def plots(plan: Plan, results: list[Result]) -> Iterator[tuple[str, str, str]]:
    """Yield each plot's kind, its data set and its SVG."""
    styles, methods = _styles(plan), plan.study.methods
    with matplotlib.rc_context(_STYLE):
        for data, found in grouped(results).items():
            rows, label = {name: found[name] for name in methods if name in found}, plan.study.label(data)
            ratios = [ratio for ratio in plan.ratios(data) if any(ratio in row for row in rows.values())]
            legend, draw = {name: styles[name] for name in rows}, _curve if len(ratios) > 1 else _ranking
            # The constant color ignores the guide, and would flatten the panels that compare guided methods.
            rivals = {name: {0.0: row[0]} if 0 in row else {} for name, row in rows.items()}
            rivals |= {name: row for name, row in rows.items() if methods[name].baseline != CONSTANT}
            panels = [partial(draw, rows=rows, key=key, styles=styles) for key in ("psnr", "mae")]
            if len(ratios) > 1:
                nearest = [row for name, row in rows.items() if methods[name].baseline == "nearest"]
                panels += [partial(_curve, rows=rivals, key="psnr", styles=styles, over=row) for row in nearest[:1]]
                yield "error", data, _svg(label, panels, legend)
            else:
                yield "error", data, _svg(label, panels, {}, 0.8 + 0.2 * len(rows))
            timed = [ratio for ratio in ratios if any(means(row.get(ratio, []), "seconds") for row in rivals.values())]
            if panels := [partial(_speed, rows=rivals, ratio=ratio, styles=styles) for ratio in timed]:
                yield (
                    "speed",
                    data,
                    _svg(label, panels, legend, max(_PANEL[1], 0.2 * len(rows) / (1 + (len(timed) > 3)))),
                )
