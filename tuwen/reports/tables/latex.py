"""Tables for `\\input`, with booktabs' rules and the notes beneath."""

import re
from collections.abc import Sequence

from tuwen.reports.tables.layout import QUOTED, SIGNIFICANT, Cell, Layout, Sheet
from tuwen.reports.tables.summary import Table

ESCAPES = {
    **{sign: rf"\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after a line's \\, these would be its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "Δ": r"$\Delta$",
    "†": r"\dag{}",
}
# A significance mark hangs into the margin, so that the figures of a column stay aligned.
MARKS = {"": "", SIGNIFICANT: r"\rlap{$^{*}$}", QUOTED: r"$^{\dagger}$"}


def as_latex(tables: Sequence[Table], layout: Layout) -> str:
    return "\n".join(_table(layout.sheet(table, for_print=True)) for table in tables)


def _table(sheet: Sheet) -> str:
    """The tabular is measured in a box, so that the notes get its width."""

    def line(cells: Sequence[Cell]) -> str:
        labels, figures = cells[: sheet.labels], cells[sheet.labels :]
        return " & ".join([*map(_cell, labels), *map(_figure, figures)]) + r" \\"

    lines = [
        r"\ifdefined\tuwentable\else\newsavebox{\tuwentable}\fi",
        r"\begin{lrbox}{\tuwentable}",
        rf"\begin{{tabular}}{{{'l' * sheet.labels}{'c' * (len(sheet.header) - sheet.labels)}}}",
        r"\toprule",
        line(sheet.header),
        r"\midrule",
        *map(line, sheet.quoted),
        *[r"\midrule"] * bool(sheet.quoted),
        *map(line, sheet.own),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{lrbox}%",
        r"\sbox{\tuwentable}{\begin{minipage}{\wd\tuwentable}",
        r"\usebox{\tuwentable}\par\smallskip",
        rf"\footnotesize {_escape(sheet.notes)}",
        r"\end{minipage}}%",
        r"\noindent\ifdim\wd\tuwentable>\linewidth\resizebox{\linewidth}{!}{\usebox{\tuwentable}}%",
        r"\else\usebox{\tuwentable}\fi",
    ]
    if sheet.caption:
        opening = [r"\begin{table}", r"\centering", rf"\caption{{{_escape(sheet.caption)}}}"]
        lines = [*opening, r"\smallskip", *lines, r"\end{table}"]
    return "\n".join([f"% {sheet.protocol}", *lines, ""])


def _escape(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", text.translate(str.maketrans(ESCAPES)))  # -- would be a dash


def _cell(cell: Cell) -> str:
    text = _escape(cell.text)
    return (rf"\textbf{{\boldmath {text}}}" if cell.is_best else text) + MARKS[cell.mark]


def _figure(cell: Cell) -> str:
    return re.sub(r"(?<!\w)-(?!\D)", "$-$", _cell(cell))
