"""Tables in a Word file, with the three rules and the fonts that Chinese journals ask for."""

import io
import re
from collections.abc import Sequence

import docx
from docx.document import Document
from docx.enum.section import WD_ORIENT
from docx.enum.table import WD_TABLE_ALIGNMENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.oxml.xmlchemy import BaseOxmlElement
from docx.shared import Cm, Pt
from docx.text.paragraph import Paragraph
from tqdm.utils import disp_len

from tuwen.reports.tables.layout import Cell, Layout, Sheet
from tuwen.reports.tables.summary import Table

A4, MARGIN = (Cm(21), Cm(29.7)), Cm(2)
FONT_SIZE, SMALLEST, NOTE_SIZE = 9, 7.5, 7.5  # in points: 小五 and 六号
PADDING = 13  # a cell's margins, in points
THICK, THIN = 12, 6  # in eighths of a point


def as_word(tables: Sequence[Table], layout: Layout) -> bytes:
    sheets = [layout.sheet(table, for_print=True) for table in tables]
    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    style = document.styles["Normal"]
    style.font.name, style.font.size = "Times New Roman", Pt(FONT_SIZE)
    style.element.rPr.rFonts.set(qn("w:eastAsia"), "宋体")
    style.paragraph_format.line_spacing = 1
    style.paragraph_format.space_before = style.paragraph_format.space_after = Pt(2)

    page = document.sections[0]
    page.left_margin = page.right_margin = MARGIN
    page.page_width, page.page_height = A4
    if max(sum(_widths(sheet, SMALLEST)) for sheet in sheets) > A4[0].pt - 2 * MARGIN.pt:
        page.orientation, page.page_height, page.page_width = WD_ORIENT.LANDSCAPE, *A4
    for sheet in sheets:
        _add_sheet(document, sheet, page.page_width.pt - 2 * MARGIN.pt)
    document.save(file := io.BytesIO())
    return file.getvalue()


def _add_sheet(document: Document, sheet: Sheet, room: float) -> None:
    if sheet.caption:
        caption = document.add_paragraph()
        caption.add_run(sheet.caption).bold = True
        caption.alignment, caption.paragraph_format.keep_with_next = WD_ALIGN_PARAGRAPH.CENTER, True

    size = FONT_SIZE if sum(_widths(sheet, FONT_SIZE)) <= room else SMALLEST
    widths = [Pt(width * room / sum(_widths(sheet, size))) for width in _widths(sheet, size)]
    table = document.add_table(len(sheet.lines), len(widths))
    table.alignment, table.autofit = WD_TABLE_ALIGNMENT.CENTER, False
    for column, width in zip(table.columns, widths, strict=True):
        column.width = width
    for number, (row, line) in enumerate(zip(table.rows, sheet.lines, strict=True)):
        rules = {"top": THICK, "bottom": THIN} if number == 0 else {}
        rules |= {"bottom": THICK} if number == len(sheet.lines) - 1 else {}
        for place, (box, cell) in enumerate(zip(row.cells, line, strict=True)):
            box.width, paragraph = widths[place], box.paragraphs[0]
            _fill(paragraph, cell, size, is_figure=place >= sheet.labels)
            if sheet.quoted and number == len(sheet.quoted) + 1:  # a gap, not a fourth rule
                paragraph.paragraph_format.space_before = Pt(8)
            if rules:
                box._tc.get_or_add_tcPr().append(_borders(rules))
    table.rows[0]._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))  # repeats on each page

    notes = document.add_paragraph()
    notes.add_run(sheet.notes).font.size = Pt(NOTE_SIZE)
    notes.paragraph_format.space_after = Pt(18)


def _widths(sheet: Sheet, size: float) -> list[float]:
    """In points. A header may take two lines, and a figure only one."""

    def widest(title: Cell, *cells: Cell) -> float:
        heading = [_ems(title.text) * 0.6, *map(_ems, title.text.split())]
        return max(*heading, *(_ems(str(cell)) for cell in cells))

    return [widest(*column) * size + PADDING for column in zip(*sheet.lines, strict=True)]


def _ems(text: str) -> float:
    """About its width in Times New Roman."""
    return sum(0.3 if c in " .,()[]" else 0.7 if c.isupper() else disp_len(c) / 2 for c in text)


def _fill(paragraph: Paragraph, cell: Cell, size: float, is_figure: bool) -> None:
    with_minus = re.sub(r"(?<!\w)-(?!\D)", "−", cell.text)
    text = paragraph.add_run(with_minus if is_figure else cell.text)
    text.bold, text.font.size = cell.is_best, Pt(size)
    if cell.mark:
        mark = paragraph.add_run(cell.mark)
        mark.font.superscript, mark.font.size = True, Pt(size)
    paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER if is_figure else WD_ALIGN_PARAGRAPH.LEFT


def _borders(rules: dict[str, int]) -> BaseOxmlElement:
    borders = OxmlElement("w:tcBorders")
    for side, size in rules.items():
        borders.append(OxmlElement(f"w:{side}", {qn("w:val"): "single", qn("w:sz"): str(size)}))
    return borders
