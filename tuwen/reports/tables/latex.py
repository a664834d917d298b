"""Tables for `\\input`, with booktabs' rules and the notes beneath."""

import re
from collections.abc import Sequence

from tqdm.utils import disp_len

from tuwen.console import note
from tuwen.reports.tables.layout import QUOTED, SIGNIFICANT, Cell, Layout, Sheet
from tuwen.reports.tables.summary import Table

# In points, of which a centimetre has 28.45. The first two are typical of a journal's page.
COLUMN, PAGE, LETTER, PADDING, CENTIMETRE = 250, 510, 4.7, 12, 28.45
GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho varsigma "
    "sigma tau upsilon varphi chi psi omega epsilon phi mu "
    "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega Delta"
)
SIGNS = "pm times times times div cdot to leftarrow leftrightarrow uparrow downarrow leq geq neq "
SIGNS += "approx infty surd"
# TeX's text fonts lack these, and XeLaTeX drops them without an error.
MATH = {
    **dict(zip("αβγδεζηθικλμνξπρςστυφχψωϵϕµΓΔΘΛΞΠΣΥΦΨΩ∆", GREEK.split(), strict=True)),
    **dict(zip("±×✗✘÷⋅→←↔↑↓≤≥≠≈∞√", SIGNS.split(), strict=True)),
    **dict.fromkeys("✓✔", r"ifdefined\checkmark\checkmark\else\surd\fi"),  # which amssymb has
}
ESCAPES = {
    **{sign: rf"$\{name}$" for sign, name in MATH.items()},
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)),  # Greek that TeX sets as Latin
    "−": "$-$",
    **{sign: rf"\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after a line's \\, these would be its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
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
    if (width := _width(sheet)) > COLUMN:
        _warn_of(width, is_float=bool(sheet.caption))
    if sheet.caption:
        kind = "{table*}" if width > COLUMN else "{table}"
        opening = [rf"\begin{kind}", r"\centering", rf"\caption{{{_escape(sheet.caption)}}}"]
        lines = [*opening, r"\smallskip", *lines, rf"\end{kind}"]
    return "\n".join([f"% {sheet.protocol}", *lines, ""])


def _width(sheet: Sheet) -> float:
    """An estimate, for type of 10 points."""
    columns = zip(*sheet.lines, strict=True)
    return sum(PADDING + LETTER * max(disp_len(cell.text) for cell in each) for each in columns)


def _warn_of(width: float, is_float: bool) -> None:
    place = "It is a table*" if is_float else "Put it in a table*"
    shrinks = f", and there it shrinks to about {PAGE / width:.0%}" * (width > PAGE)
    note(
        f"The table is about {width / CENTIMETRE:.0f} cm wide. {place}, which spans two "
        f"columns{shrinks}. To narrow it, use fewer --scores, --costs none, --intervals none, or "
        "short --row names."
    )


def _escape(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", text.translate(str.maketrans(ESCAPES)))  # -- would be a dash


def _cell(cell: Cell) -> str:
    text = _escape(cell.text)
    return (rf"\textbf{{\boldmath {text}}}" if cell.is_best else text) + MARKS[cell.mark]


def _figure(cell: Cell) -> str:
    return re.sub(r"(?<!\w)-(?!\D)", "$-$", _cell(cell))
