"""Write all that a study gives: its tables in three formats, its plots, and one self-contained page."""

import base64
import hashlib
from pathlib import Path
from typing import Any

import jinja2
import matplotlib

from common.data.licenses import Public
from pointcolor.records import write_text
from pointcolor.study import exports, pictures
from pointcolor.study.plan import Plan, ratio_name
from pointcolor.study.plots import plots
from pointcolor.study.results import Result
from pointcolor.study.tables import sheets

PAGE = "report.html"


def _uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _renders(plan: Plan, results: list[Result]) -> dict[str, Any]:
    """Return the views that may be shown, and their images, each once."""
    views, images = list[dict[str, str]](), {}
    for result in results:
        cell, name = result.cell, result.pictured
        paths = {layer: pictures.place(cell.path, layer) for layer in pictures.LAYERS}
        if (
            name
            and plan.module(cell.data, cell.ratio).public(name) >= Public.PICTURES
            and all(map(Path.exists, paths.values()))
        ):
            view = {"data": plan.study.label(cell.data), "ratio": ratio_name(cell.ratio), "method": cell.method}
            view["caption"] = "{}: PSNR {psnr:.2f} dB, MAE {mae:.4f}".format(name, **result.clouds[name])
            for layer, path in paths.items():
                view[layer] = hashlib.sha256(content := path.read_bytes()).hexdigest()[:12]
                images[view[layer]] = _uri("webp", content)
            if not any(all(other[key] == view[key] for key in ("data", "ratio", "method")) for other in views):
                views.append(view)
    return {"views": views, "images": images}


def write(plan: Plan, results: list[Result], failed: dict[str, str]) -> str:
    """Return the tables as Markdown."""
    study, folder, tables = plan.study, plan.folder, list(sheets(plan, results))
    notes = [*filter(None, [study.note]), *plan.remarks, *(f"{name} failed: {cause}" for name, cause in failed.items())]
    markdown = "\n".join(map(exports.as_markdown, tables))
    opening = "".join(f"{exports.markdown_text(note)}\n\n" for note in notes)
    write_text(folder / "tables.md", f"## {exports.markdown_text(study.title)}\n\n{opening}{markdown}")
    write_text(folder / "tables.tex", "\n".join(map(exports.as_latex, tables)))
    write_text(folder / "results.csv", exports.scores_csv(results, by_cloud=False))
    write_text(folder / "clouds.csv", exports.scores_csv(results, by_cloud=True))
    drawn: dict[str, list[tuple[str, str]]] = {"error": [], "speed": []}
    for kind, data, svg in plots(plan, results):
        write_text(folder / f"{kind}_{list(study.data).index(data) + 1}.svg", svg)
        drawn[kind].append((study.label(data), _uri("svg+xml", svg.encode())))
    colors = [matplotlib.colors.to_hex(matplotlib.colormaps[pictures.COLORMAP](step / 8)) for step in range(9)]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or "", ""), autoescape=True, trim_blocks=True
    )
    page = environment.get_template(PAGE).render(
        study=study,
        notes=notes,
        tables=tables,
        plots=drawn,
        renders=_renders(plan, results),
        scale=colors,
        worst=pictures.WORST,
    )
    write_text(folder / PAGE, page)
    return markdown
