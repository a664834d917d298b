"""Named and quoted rows, and the formats that go into a paper."""

import csv
import shutil
import subprocess
import zipfile

import docx
import pytest
from helpers import write
from python_calamine import CalamineWorkbook
from test_tables import make_run

from tuwen import UserError
from tuwen.reports.tables.published import read_published

ROWS = ["--row", "本文: model.depth=2", "--row", "基线：model.depth=1", "--baseline", "基线"]
AWKWARD = r"=1+1 & 50% $x_1$ \input{a} <b>--"


@pytest.fixture
def runs(tmp_path):
    for depth, ciders in ((1, [9, 10, 11]), (2, [14, 15, 16]), (3, [8, 11, 14])):
        for seed, cider in enumerate(ciders):
            run = tmp_path / f"runs/{depth}-{seed}"
            make_run(run, seed, cider, depth=depth, lr=0.002, tied=True)
            costs = {"flops": depth * 1.5e9, "seconds": depth / 8, "hardware": "a laptop"}
            write(run / "costs.json", {"format_version": 1, **costs})
    return tmp_path / "runs"


@pytest.fixture
def published(tmp_path):
    return ["--published", write(tmp_path / "p.csv", "Method,CIDEr,source\nNIC,85.5,[3]\n")]


def cells(markdown):
    lines = (line for line in markdown.splitlines() if line.startswith("| "))
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def test_rows_are_named_ordered_and_never_ranked_with_quoted_ones(cli, runs, published):
    options = ["--costs", "flops,seconds", "--format", "markdown"]
    _, output, notes = cli("table", runs, *ROWS, *published, *options)
    assert cells(output) == [
        ["Model", "seeds", "CIDEr", "GFLOPs", "seconds a photo", "Δ CIDEr (95% CI)"],
        [r"NIC \[3\]†", "", "85.5", "-", "-", ""],
        ["本文", "3", r"**15.00 ± 1.00**\*", "3.00", "0.250", r"+5.00 \[+2.73, +7.27\]"],
        ["基线", "3", "10.00 ± 1.00", "1.50", "0.125", ""],
    ]
    assert "Differs from 基线" in output and "Timed on a laptop." in output
    assert "left out:\n  name=deep_nic model.depth=3" in notes


def test_only_a_significant_difference_is_marked(cli, runs):
    table = cells(cli("table", runs, "--baseline", 1, "--format", "markdown")[1])
    assert [row[3].endswith(r"\*") for row in table[1:]] == [False, True, False]
    assert "Δ" not in cli("table", runs, "--baseline", 1, "--intervals", "none")[1]


@pytest.mark.parametrize(
    "picks", ["model.lr=2e-3, model.tied=True", "experiment=deep_nic", "+model.tied = true"]
)
def test_one_name_may_cover_rows_that_their_settings_tell_apart(cli, runs, picks):
    table = cells(cli("table", runs, "--row", f"k=2: big: {picks}", "--format", "markdown")[1])
    assert [row[:2] for row in table] == [["Model", "model.depth"]] + [
        ["k=2: big", depth] for depth in "123"
    ]


def test_a_csv_keeps_its_columns_and_adds_the_names(cli, runs, published):
    output = cli("table", runs, *ROWS, *published, "--format", "csv")[1]
    ours, _, quoted = csv.DictReader(output.splitlines())
    assert list(ours) == [
        *("row", "name", "model.depth", "seeds", "seeds_started", "cider", "cider_deviation"),
        *("cider_difference", "cider_low", "cider_high", "parameters", "minutes", "protocol"),
    ]
    assert (ours["row"], quoted["cider"], quoted["protocol"]) == ("本文", "85.5", "published [3]")


def test_word_gets_three_rules_bold_and_marks(cli, runs, published, tmp_path):
    options = ["--language", "zh", "--caption", "表 1\x07", "--costs", "none"]
    cli("table", runs, *ROWS, *published, *options, "--out", tmp_path / "t.docx")
    document = docx.Document(tmp_path / "t.docx")
    (table,), (caption, notes) = document.tables, document.paragraphs
    assert [[cell.text for cell in row.cells] for row in table.rows] == [
        ["模型", "CIDEr", "ΔCIDEr（95% CI）"],
        ["NIC [3]†", "85.5", ""],
        ["本文", "15.00 ± 1.00*", "+5.00 [+2.73, +7.27]"],
        ["基线", "10.00 ± 1.00", ""],
    ]
    figure, mark = table.cell(2, 1).paragraphs[0].runs
    assert figure.bold and mark.font.superscript and not table.cell(1, 1).paragraphs[0].runs[0].bold
    rules = [row.cells[0]._tc.xpath(".//w:tcBorders/*/@w:sz") for row in table.rows]
    assert rules == [["12", "6"], [], [], ["12"]]
    assert caption.text == "表 1" and "* 表示与“基线”差异显著" in notes.text


@pytest.mark.parametrize("name", [AWKWARD, "{=1+1}", "https://example.org"])
def test_excel_gets_numbers_and_runs_no_formula(cli, runs, tmp_path, name):
    cli("table", runs, "--row", f"{name}: model.depth=2", "--out", file := tmp_path / "t.xlsx")
    book = CalamineWorkbook.from_path(file)
    printed, numbers = (book.get_sheet_by_index(n).to_python() for n in range(2))
    assert printed[1][:3] == [name, "3", "15.00 ± 1.00"]
    assert dict(zip(*numbers, strict=True)).items() >= {"row": name, "cider": 15.0}.items()
    with zipfile.ZipFile(file) as parts:
        sheets = "".join(parts.read(f"xl/worksheets/sheet{n}.xml").decode() for n in (1, 2))
    assert "<f" not in sheets and "<hyperlink" not in sheets


def test_latex_sets_quoted_rows_apart(cli, runs, published):
    output = cli("table", runs, *ROWS, *published, "--costs", "none", "--format", "latex")[1]
    assert output.partition("\\toprule\n")[2].splitlines()[:5] == [
        r"Model & CIDEr & $\Delta$ CIDEr (95\% CI) \\",
        r"\midrule",
        r"NIC {[}3{]}$^{\dagger}$ & 85.5 &  \\",
        r"\midrule",
        r"本文 & \textbf{\boldmath 15.00 $\pm$ 1.00}\rlap{$^{*}$} & +5.00 {[}+2.73, +7.27{]} \\",
    ]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("xelatex"), reason="XeLaTeX is not installed")
def test_the_latex_compiles_within_the_page(cli, runs, tmp_path):
    rows = ["--row", f"{AWKWARD}: model.depth=1", "--row", "[a]: model.depth=2", "--baseline", 1]
    cli("table", runs, *rows, "--out", tmp_path / "a.tex")
    cli("table", runs, *rows, "--caption", AWKWARD, "--out", tmp_path / "b.tex")
    start = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    write(tmp_path / "p.tex", start + r"\input{a}\input{b}\end{document}")
    command = ["xelatex", "-interaction=nonstopmode", "-no-pdf", "p.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0 and "Overfull" not in result.stdout, result.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--row", "Ours"], "needs a name, a colon"),
        (["--row", "Ours: model.depth=9"], "name=deep_nic model.depth=3"),
        (["--row", "Ours: model.lr=0.002", "--baseline", "Ours"], "2  Ours, depth=2"),
        (["--costs", "flop"], "Did you mean flops"),
        (["--intervals", "cider"], "needs --baseline"),
        (["--format", "word"], "--out table.docx"),
    ],
)
def test_mistakes_are_named(cli, runs, options, message):
    status, _, notes = cli("table", runs, *options)
    assert status == 1 and message in notes


@pytest.mark.parametrize(
    "text",
    [
        "name,bleu4,cider,parameters\nNIC,27.7,85.5 ± 0.3,54.9M\n",
        "Published\n\nMODEL;B@4;CIDEr-D;Params;METEOR\nNIC;27,7;85,5±0,3;54,9 m;–\n;;;;\n",
        "方法\tBLEU-4 (%)\tCIDEr ↑\t参数量\nNIC\t27.7%\t85.5 +/- 0.3\t54.9M\n",
        "name,bleu4,cider,parameters,Remarks\nNIC,２７．７,85.5 ± 0.3,54.9M,an ensemble\n",
    ],
)
def test_published_figures_are_read_as_people_type_them(tmp_path, text):
    ((name, _, figures),) = read_published(write(tmp_path / "p.csv", text), [], "utf-8")
    assert name == "NIC" and figures == {
        "bleu4": ("27.7", 27.7),
        "cider": ("85.5 ± 0.3", 85.5),
        "parameters": ("54.9M", 54.9e6),
    }


@pytest.mark.parametrize("count", ["54900000.0", "54.900.000", '"54,900,000"', "54 900 000"])
def test_a_count_may_group_its_digits(tmp_path, count):
    (row,) = read_published(write(tmp_path / "p.csv", f"name,params\nNIC,{count}"), [], "utf-8")
    assert row.figures == {"parameters": ("54,900,000", 54_900_000)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,BLEU-4\nNIC,0.277", "line 2, BLEU-4: 0.277 looks like a fraction.*Write 27.7"),
        ("name,CIDEr\nNIC,1.13", "Write 113"),
        ("name,BLUE-4\nNIC,27.7", "Did you mean bleu4"),
        ("name,B4,BLEU-4\nNIC,1,2", "two columns give bleu4"),
        ("name,CIDEr,CIDEr\nNIC,10,20", "two columns"),
        ("name,FID\nNIC,good", "not a number"),
        ("name;FID\nNIC;1,234", "decimals or thousands"),
        ("name,parameters\nNIC,54.9", "not a count"),
        ("name,FID\nNIC,", "needs a name and a score"),
        ("name,FID\n", "no row"),
    ],
)
def test_a_doubtful_published_figure_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_published(write(tmp_path / "p.csv", text), [], "utf-8")
