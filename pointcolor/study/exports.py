"""Tables as CSV, Markdown and LaTeX. Names stay text in each."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence

from pointcolor.study.results import METRICS, Result
from pointcolor.study.tables import Sheet

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's end, it would open an option
    "*": "{*}",
    "±": r"$\pm$",
    "²": "$^2$",
}
_SIZES = "points", "guide_points", "bits", "seconds"


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    text = io.StringIO()
    guarded = (
        [f"'{one}" if isinstance(one, str) and re.match(r"\s*[=+\-@]", one) else one for one in row] for row in rows
    )
    csv.writer(text, lineterminator="\n").writerows(guarded)
    return text.getvalue()


def scores_csv(results: Sequence[Result], by_cloud: bool) -> str:
    """Return a row for each cell, with its means over the clouds; or one for each of its clouds."""
    keys = *METRICS, *_SIZES
    rows: list[Sequence[object]] = [
        ["data", "ratio", "method", "seed", *(["cloud"] if by_cloud else ["train_points", "train_seconds"]), *keys]
    ]
    for result in results:
        if by_cloud:
            rows += [[*result.cell[:4], name, *map(cloud.get, keys)] for name, cloud in result.clouds.items()]
        else:
            rows.append([*result.cell[:4], *map(result.training.get, ("points", "seconds")), *map(result.mean, keys)])
    return as_csv(rows)


def _lines(sheet: Sheet, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    return [
        [(bold if (row, column) in sheet.best else "%s") % escape(text) for column, text in enumerate(line)]
        for row, line in enumerate([sheet.header, *sheet.rows], -1)
    ]


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(text.split()))


def as_markdown(sheet: Sheet) -> str:
    header, *rows = (f"| {' | '.join(line)} |" for line in _lines(sheet, markdown_text, "**%s**"))
    table = "\n".join([header, "|---" + "|---:" * (len(sheet.header) - 1) + "|", *rows])
    return "\n\n".join(filter(None, [f"### {markdown_text(sheet.title)}", table, markdown_text(sheet.note)])) + "\n"


def _latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))


def as_latex(sheet: Sheet) -> str:
    """It needs the booktabs package."""
    header, *rows = (" & ".join(line) + r" \\" for line in _lines(sheet, _latex_text, r"\textbf{%s}"))
    opening = r"\begin{table}", r"\centering", rf"\caption{{{_latex_text(f'{sheet.title}. {sheet.note}')}}}"
    body = r"\begin{tabular}{l" + "r" * (len(sheet.header) - 1) + "}", r"\toprule", header, r"\midrule", *rows
    return "\n".join([*opening, *body, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])
