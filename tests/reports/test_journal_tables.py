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
from tuwen.reports.tables.latex import MATH
from tuwen.reports.tables.published import read_published

ROWS = ["--row", "本文: model.depth=2", "--row", "基线：model.depth=1", "--baseline", "基线"]
AWKWARD = r"=1+1 & 50% $x_1$ \input{a} <b>--"
SYMBOLS = " ".join(MATH)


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
        ["Model", "seeds", "CIDEr", "Δ CIDEr (95% CI)", "GFLOPs", "seconds a photo"],
        [r"NIC \[3\]†", "", "85.5", "", "-", "-"],
        ["本文", "3", r"**15.00 ± 1.00**\*", r"+5.00 \[+2.73, +7.27\]", "3.00 ± 0.00", "0.250"],
        ["基线", "3", "10.00 ± 1.00", "", "1.50 ± 0.00", "0.125"],
    ]
    assert "Differs from 基线" in output and "Timed on a laptop." in output
    assert "mean over 2 test outputs" in output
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
    cli("table", runs, *rows, "--caption", AWKWARD + SYMBOLS, "--out", tmp_path / "b.tex")
    start = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    write(tmp_path / "p.tex", start + r"\input{a}\input{b}\end{document}")
    command = ["xelatex", "-interaction=nonstopmode", "-no-pdf", "p.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0 and "Overfull" not in result.stdout, result.stdout
    assert "Missing character" not in (tmp_path / "p.log").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--row", "Ours"], "needs a name, a colon"),
        (["--row", "Ours: model.depth=9"], "name=deep_nic model.depth=3"),
        (["--row", "Ours: model.lr=0.002", "--baseline", "Ours"], "2  Ours, depth=2"),
        (["--row", "Ours: model.depth=1 seed=7"], "model.depth=1 seed=0,1,2"),
        (["--row", "Ours: seed=first"], "as in seed=0,1"),
        (["--baseline", "Nobody"], "one row's name"),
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
        "name,bleu4,cider,Params (M)\nNIC,27.7,85.5 ± 0.3,54.9\n",
    ],
)
def test_published_figures_are_read_as_people_type_them(tmp_path, text):
    ((name, _, figures),) = read_published(write(tmp_path / "p.csv", text), [], "utf-8")
    assert name == "NIC" and figures == {
        "bleu4": ("27.7", 27.7, None),
        "cider": ("85.5 ± 0.3", 85.5, 0.3),
        "parameters": ("54.9M", 54.9e6, None),
    }


@pytest.mark.parametrize("count", ["54900000.0", "54.900.000", '"54,900,000"', "54 900 000"])
def test_a_count_may_group_its_digits(tmp_path, count):
    (row,) = read_published(write(tmp_path / "p.csv", f"name,params\nNIC,{count}"), [], "utf-8")
    assert row.figures == {"parameters": ("54,900,000", 54_900_000, None)}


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


def test_unequal_training_is_noted_with_its_values(cli, tmp_path):
    for name, epochs in (("long", 4), ("short", 1)):
        make_run(tmp_path / name, cider=epochs, name=name)
        config = tmp_path / name / "config.yaml"
        write(config, config.read_text() + f"trainer: {{max_epochs: {epochs}}}\n")
    output = cli("table", tmp_path)[1]
    assert "The rows differ in trainer.max_epochs: 4 (long), 1 (short)." in output
    assert output.count("The rows differ") == 1


def test_a_row_may_pick_seeds(cli, runs):
    rows = ["--row", "A: model.depth=1 seed=1", "--row", "B: seed=0,2 model.depth=2"]
    table = cells(cli("table", runs, *rows, "--format", "markdown")[1])
    assert [row[:3] for row in table[1:]] == [["A", "1", "10.00"], ["B", "2", "**15.00 ± 1.41**"]]


def test_flops_vary_over_seeds(cli, runs):
    for seed in range(3):
        costs = {"flops": (seed + 1) * 1e9, "outputs": 5, "hardware": "a laptop"}
        write(runs / f"1-{seed}/costs.json", {"format_version": 1, **costs})
    output = cli("table", runs, "--row", "A: model.depth=1", "--costs", "flops")[1]
    assert "2.00 ± 1.00" in output and "mean over 5 test outputs" in output


def test_latex_keeps_symbols_and_gives_a_wide_table_two_columns(cli, runs):
    options = ["--caption", "T", "--format", "latex"]
    _, narrow, notes = cli(
        "table", runs, "--row", "λ=1 →: model.depth=1", "--costs", "none", *options
    )
    assert r"$\lambda$=1 $\to$ &" in narrow and r"\begin{table}" in narrow and "wide" not in notes
    _, wide, notes = cli("table", runs, "--baseline", 1, *options)
    assert r"\begin{table*}" in wide and r"\end{table*}" in wide and "--intervals none" in notes


def test_a_score_that_only_published_rows_have_gets_its_column(cli, runs, tmp_path):
    file = write(tmp_path / "p.csv", "name,METEOR,CIDEr,SPICE\nX,27.7,85.5 ± 0.3,21.4\n")
    options = ["--row", "A: model.depth=1", "--published", file, "--costs", "none"]
    output = cli("table", runs, *options, "--scores", "meteor,CIDEr,spice", "--format", "markdown")
    assert cells(output[1]) == [
        ["Model", "seeds", "METEOR", "CIDEr", "SPICE"],
        ["X†", "", "27.7", "85.5 ± 0.3", "21.4"],
        ["A", "3", "-", "10.00 ± 1.00", "-"],
    ]
    _, output, notes = cli("table", runs, *options, "--format", "csv")
    _, quoted = csv.DictReader(output.splitlines())
    assert (quoted["row"], quoted["cider_deviation"]) == ("X", "0.3") and "SPICE, meteor" in notes


def test_a_file_in_gbk_names_the_option(cli, runs, tmp_path):
    (file := tmp_path / "p.csv").write_bytes("模型,CIDEr\n软注意力,85.5\n".encode("gbk"))
    assert "tuwen table --encoding gb18030" in cli("table", runs, "--published", file)[2]


def test_a_score_may_be_typed_as_its_heading(cli, runs):
    output = cli(
        "table", runs, "--scores", "BLEU-2 CIDEr", "--baseline", 1, "--intervals", "BLEU-2"
    )
    assert "BLEU-2" in output[1] and "Δ BLEU-2" in output[1] and "Δ CIDEr" not in output[1]


def test_a_table_without_the_baseline_is_left_untested(cli, runs):
    make_run(runs / "debug", cider=1, tokenizer="char", depth=2)
    status, output, notes = cli("table", runs, *ROWS)
    assert status == 0 and "15.00 ± 1.00*" in output and "Table 2 is not tested" in notes


def test_ties_are_bold_and_no_variance_is_no_test(cli, tmp_path):
    for depth, seed in [(1, 0), (1, 1), (2, 0), (2, 1)]:
        make_run(tmp_path / f"{depth}-{seed}", seed, 10 * depth, depth=depth)
    options = ["--baseline", 1, "--scores", "bleu2,cider", "--format", "markdown"]
    output = cli("table", tmp_path, *options)[1]
    assert cells(output)[2][3:7] == ["**1.00 ± 0.00**", "+0.00", "**20.00 ± 0.00**", "+10.00"]
    assert "Welch" not in output and "is not tested" in output


def test_with_no_mark_the_note_says_that_nothing_is_significant(cli, runs):
    rows = ["--row", "A: model.depth=1", "--row", "B: model.depth=3", "--baseline", "A"]
    output = cli("table", runs, *rows)[1]
    assert "No difference from A is significant" in output and "*" not in output
