"""Rows that are quoted from other papers, out of a user's CSV file."""

import re
import unicodedata
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from tuwen.console import note
from tuwen.data.tables import Columns, plain_name, table_entries
from tuwen.errors import UserError, require, suggestion
from tuwen.metrics.titles import SCORE_TITLES
from tuwen.reports.wording import FIGURE_TITLES, Language
from tuwen.storage.files import ENCODING_REMEDY, read_text

NAMES = ["name", "model", "method", "system", "models", "methods", "模型", "方法"]
ADVICE = "Give each score a column after it, as in name,BLEU-4,CIDEr."
SOURCES = ("source", "citation", "reference", "来源", "文献")
OTHER_NAMES = {
    **{f"b{n}": f"bleu{n}" for n in range(1, 5)},
    "rouge": "rouge_l",
    "ciderd": "cider",
    "is": "inception_score",
    "params": "parameters",
}
MISSING = ("", "-", "--", "–", "—", "/", "na", "n/a", "nan", "null", "none")
MULTIPLES = {"k": 1e3, "m": 1e6, "b": 1e9}
# Columns such as Params (M), by their plain names.
UNITS = {name + unit: unit for name in ("params", "parameters", "参数量") for unit in MULTIPLES}
MISSPELT_FROM = 0.8  # the likeness of BLUE-4 to BLEU-4
_NUMBER = r"[-+]?(?:\d+[.,]?\d*|\.\d+)(?:e[-+]?\d+)?"
_FIGURE = re.compile(rf"({_NUMBER}) ?(%?)(?: ?(?:±|\+/?-) ?({_NUMBER}) ?%?)?")


class Quoted(NamedTuple):
    text: str  # with as many digits as were published
    value: float
    deviation: float | None = None


class PublishedRow(NamedTuple):
    name: str
    source: str
    figures: dict[str, Quoted]


def read_published(path: Path, own_scores: list[str], encoding: str) -> list[PublishedRow]:
    """`own_scores` are the keys of the runs' scores, which may be a user's own.

    A score that tuwen does not know has its column's title as its key.
    """
    try:
        read_text(path, encoding)
    except UserError as error:
        remedy = "Save it as UTF-8, or name its encoding: `tuwen table --encoding gb18030` for GBK."
        raise UserError(str(error).replace(ENCODING_REMEDY, remedy)) from None
    keys = OTHER_NAMES | {
        plain_name(name): key
        for key in [*FIGURE_TITLES, *own_scores]
        for name in (key, *(language.title_of(key) for language in Language))
    }
    keys |= dict.fromkeys(SOURCES, "source") | dict.fromkeys(UNITS, "parameters")
    del keys["flops"]  # papers give them in several units, and GFLOPs says which
    columns = Columns({"name": NAMES} | {name: [name] for name in keys}, required=1, advice=ADVICE)
    keys, rows, unread = keys | dict.fromkeys(NAMES, "name"), [], set()
    for place, fields, _ in table_entries(path, columns, encoding):
        cells: dict[str, str] = {}
        for title, cell in fields.items():
            plain, is_figure = plain_name(title), _FIGURE.fullmatch(_plain(cell))
            if not (key := keys.get(plain, "")) and is_figure:
                require(
                    not get_close_matches(plain, keys, cutoff=MISSPELT_FROM),
                    f"{path}: the column {title!r} is no score that tuwen knows."
                    f"{suggestion(plain, keys)} Rename it, or remove it.",
                )
                key = " ".join(title.split())
            if not key:
                unread |= {title} if _plain(cell) not in MISSING else set()
                continue
            require(key not in cells, f"{path}: two columns give {key}. Keep one.")
            cells[key] = " ".join(cell.split()) + (UNITS.get(plain, "") if is_figure else "")
        name, source = cells.pop("name"), cells.pop("source", "")
        figures = {
            key: _quoted(key, cell, f"{place}, {FIGURE_TITLES.get(key, key)}")
            for key, cell in cells.items()
            if _plain(cell) not in MISSING
        }
        require(name and figures, f"{place} needs a name and a score. Add them, or remove it.")
        rows.append(PublishedRow(name, source, figures))
    require(rows, f"{path} has no row under its header.")
    if unread:
        note(f"Columns of {path} that hold no score are not read: {', '.join(sorted(unread))}.")
    return rows


def _plain(cell: str) -> str:
    """Without the full-width digits of a Chinese keyboard, or the minus sign of a PDF."""
    return unicodedata.normalize("NFKC", cell).lower().replace("−", "-")


def _quoted(key: str, cell: str, place: str) -> Quoted:
    if key == "parameters":
        return _parameters(cell, place)
    if not (parts := _FIGURE.fullmatch(_plain(cell))):
        raise UserError(f"{place}: {cell!r} is not a number. Write it as 26.7, or 26.7 ± 0.3.")
    require(
        not re.fullmatch(r"[1-9]\d{0,2},\d{3}", parts[1]),
        f"{place}: the comma in {cell!r} may mark decimals or thousands. Write a point, or none.",
    )
    mean, percent, deviation = (part.replace(",", ".") for part in parts.groups(""))
    value = float(mean)
    require(
        percent or key not in SCORE_TITLES or not 0 < value < (2 if key == "cider" else 1),
        f"{place}: {cell} looks like a fraction, and tuwen's scores are x100. Write "
        f"{100 * value:g}, or {mean}% if it is that low.",
    )
    text, unit = mean + (deviation and f" ± {deviation}"), 1e9 if key == "flops" else 1
    return Quoted(text, value * unit, float(deviation) * unit if deviation else None)


def _parameters(cell: str, place: str) -> Quoted:
    digits = _plain(cell).removesuffix(".0")
    if re.fullmatch(r"\d{4,}|\d{1,3}(([, ]\d{3})+|(\.\d{3}){2,})", digits):
        count = int(re.sub(r"\D", "", digits))
        return Quoted(f"{count:,}", count)
    if parts := re.fullmatch(r"(\d+(?:[.,]\d+)?) ?([kmb])", _plain(cell)):
        number, unit = parts[1].replace(",", "."), parts[2]
        return Quoted(f"{number}{unit.upper()}", float(number) * MULTIPLES[unit])
    raise UserError(f"{place}: {cell!r} is not a count. Write it as 54900000, or 54.9M.")
