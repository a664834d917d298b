import csv
import re
import shutil
from itertools import product
from urllib.parse import unquote

import pytest
import yaml
from helpers import load_data, make_photos, read_json, write

from tuwen.reports.tables.summary import Row, Spread, Table


def make_run(folder, seed=0, cider=None, name="deep_nic", tokenizer="space", **model):
    config = {"format_version": 1, "name": name, "seed": seed, "run_dir": str(folder)}
    config |= {"model": model, "callbacks": {"export": {"folder": str(folder / "model")}}}
    write(folder / "config.yaml", yaml.safe_dump(config))
    write(folder / "history.csv", "epoch,seconds\n1,30\n2,60\n")
    if cider is not None:
        protocol = {"tokenizer": tokenizer, "absent": {}, "knowledge": str(model)}
        scores = {"test": {"cider": cider, "bleu2": 1}, "val": {"cider": 2 * cider}}
        facts = {"protocol": dict.fromkeys(scores, protocol), "model": {"parameters": 1234}}
        write(folder / "metrics.json", scores | facts | {"format_version": 1})


@pytest.fixture
def sweep(tmp_path):
    jobs = [(1, 0, 10), (1, 1, 12), (1, 2, 17), (7, 0, 20), (7, 1, None), (7, 2, 21)]
    for number, (depth, seed, cider) in enumerate(jobs):
        make_run(tmp_path / f"消融 (1)/{number}", seed, cider, depth=depth, cell="indrnn")
    return tmp_path / "消融 (1)"


def test_a_row_for_each_setting_with_the_spread_of_its_seeds(cli, sweep):
    make_run(sweep / "more/nic", cider=5, name="nic", depth=1, cell="lstm")
    status, output, notes = cli("table", sweep, sweep / "0", "--format", "Markdown")
    assert output.splitlines()[:5] == [
        "| name | model.depth | seeds | CIDEr | parameters | training minutes |",
        "|---|---|--:|--:|--:|--:|",
        "| deep_nic | 1 | 3 | 13.00 ± 3.61 | 1,234 | 1.5 |",
        "| deep_nic | 7 | 2 of 3 seeds | **20.50 ± 0.71** | 1,234 | 1.5 |",
        "| nic | 1 | 1 | 5.00 | 1,234 | 1.5 |",
    ]
    assert status == 0 and str(sweep / "4") in notes
    assert "26.00 ± 7.21" in cli("table", sweep, "--split", "val")[1]
    assert "BLEU-2" in cli("table", sweep, "--scores", "BLEU2, cider")[1]


def test_a_baseline_gives_welchs_interval(cli, tmp_path):
    for depth, ciders in ((1, [9, 10, 11]), (2, [14, 15, 16]), (3, [12])):
        for seed, cider in enumerate(ciders):
            make_run(tmp_path / f"{depth}-{seed}", seed, cider, depth=depth)
    # 5 ± t(4 degrees of freedom) * sqrt(1/3 + 1/3), where t is 2.776
    output = cli("table", tmp_path, "--baseline", 1)[1]
    assert re.search(r"15.00 ± 1.00\*  \+5.00 \[\+2.73, \+7.27\]  1,234", output)
    assert output.count("[") == 1 and "* Differs from depth=1 (Welch's" in output
    sheet = cli("table", tmp_path, "--baseline", 2, "--format", "csv")[1]
    assert float(next(csv.DictReader(sheet.splitlines()))["cider_low"]) == pytest.approx(
        -7.267, 1e-3
    )
    assert "two finished seeds" in cli("table", tmp_path, "--baseline", 3)[2]
    assert "from 1 to 3" in cli("table", tmp_path, "--baseline", 0)[2]


def test_two_protocols_are_never_averaged(cli, tmp_path):
    make_run(tmp_path / "a", 0, 10)
    make_run(tmp_path / "b", 1, 30, tokenizer="char")
    output = cli("table", tmp_path)[1]
    assert output.count("CIDEr") == 2 and "10.00" in output and "30.00" in output


def test_an_unfinished_run_stays_out_of_another_datasets_table(cli, tmp_path):
    make_run(tmp_path / "a", cider=10)
    make_run(tmp_path / "b", name="stray")
    config = tmp_path / "b/config.yaml"
    write(config, config.read_text() + "data: {name: cub}\n")
    _, output, notes = cli("table", tmp_path)
    assert "stray" not in output and str(tmp_path / "b") in notes


def test_a_copied_run_counts_once_and_a_rival_is_refused(cli, tmp_path):
    make_run(tmp_path / "a", 0, 10)
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    assert cli("table", tmp_path)[1].splitlines()[1].split()[:3] == ["deep_nic", "1", "10.00"]
    make_run(tmp_path / "b", 0, 11)
    assert "same settings and seed" in cli("table", tmp_path)[2]


def test_text_stays_text_in_every_format(cli, tmp_path):
    make_run(tmp_path / "runs/a", cider=1, name="=1+1", shift=-0.5)
    make_run(tmp_path / "runs/b", cider=1, name="=1+1", shift="<script>|5% \\x_")
    for suffix in ("csv", "html", "tex", "md"):
        assert cli("table", tmp_path / "runs", "--out", tmp_path / f"t.{suffix}")[0] == 0
    text = {file.suffix: file.read_text("utf-8-sig") for file in tmp_path.glob("t.*")}
    first = next(csv.DictReader(text[".csv"].splitlines()))
    assert (first["name"], first["model.shift"], first["cider"]) == ("'=1+1", "-0.5", "1.0")
    assert "<script>|" not in text[".html"] and "&lt;script&gt;|" in text[".html"]
    assert "data:image/png" in text[".html"]
    assert r"\textless{}script\textgreater{}\textbar{}5\% \textbackslash{}x\_" in text[".tex"]
    assert r"\<script\>\|5% \\x\_" in text[".md"]
    assert "exists already" in cli("table", tmp_path / "runs", "--out", tmp_path / "t.md")[2]


def test_mistakes_are_named(cli, sweep, tmp_path):
    write(tmp_path / "other/config.yaml", "port: 80\n")
    assert "holds no run" in cli("table", tmp_path / "other")[2]
    assert "is not a folder" in cli("table", tmp_path / "absent")[2]
    assert "no scores yet" in cli("table", sweep / "4")[2]
    assert "Did you mean cider" in cli("table", sweep, "--scores", "cidre")[2]
    write(sweep / "0/metrics.json", {"protocol": {}, "format_version": 2})
    assert "later tuwen" in cli("table", sweep)[2]


def test_a_real_run_has_its_row_and_its_provenance(cli, english_run, chinese_run):
    rows = list(csv.DictReader(cli("table", english_run, "--format", "csv")[1].splitlines()))
    assert [float(row["cider"]) for row in rows] == [
        read_json(english_run / "metrics.json")["test"]["cider"]
    ]
    english, chinese = (read_json(run / "provenance.json") for run in (english_run, chinese_run))
    assert english["packages"]["pycocoevalcap"] == "1.2" and english["hardware"]["processes"] == 1
    assert english["data_fingerprint"] != chinese["data_fingerprint"]


def test_the_datas_fingerprint_follows_its_content_and_not_its_place(tmp_path):
    def fingerprint(folder, last_caption):
        make_photos(folder, ["a.png", "b.png", "c.png"])
        write(folder / "captions.csv", f"image,caption\na.png,x\nb.png,y\nc.png,{last_caption}\n")
        return load_data("folder", folder).fingerprint()

    here, there = fingerprint(tmp_path / "here", "z"), fingerprint(tmp_path / "there", "z")
    assert here == there != fingerprint(tmp_path / "edited", "w")


def test_a_setting_that_was_refused_keeps_its_row(cli, tmp_path):
    jobs = [
        {"folder": str(n), "seed": 0, "overrides": {"model.size": size, "model.depth": depth}}
        for n, (depth, size) in enumerate(product("12", ["32", "-7"]))
    ]
    for job in jobs[1::2]:
        job["failure"] = "size must be at least 1."
    keys = ["model.depth", "model.size"]
    write(tmp_path / "sweep.json", {"format_version": 1, "id": "a", "keys": keys, "jobs": jobs})
    for folder, depth in (("0", 1), ("2", 2)):
        make_run(tmp_path / folder, cider=10, size=32, depth=depth)
    output = cli("table", tmp_path)[1]
    rows = [line.split()[1:4] for line in output.splitlines()[1:5]]
    assert sorted(rows) == [[d, *rest] for d in "12" for rest in (["-7", "refused"], ["32", "1"])]
    assert output.count("was refused before training: size must be at least 1.") == 2


def test_a_job_that_failed_in_training_gives_its_reason(cli, tmp_path):
    jobs = [
        {"folder": str(n), "seed": seed, "overrides": {"model.lr": lr}}
        for n, (lr, seed) in enumerate([("1", 0), ("1", 1), ("9", 0)])
    ]
    for job in jobs:  # the first was refused by a later command, and keeps its scores
        job["failure"] = "The loss became NaN."
        cider = 10 if job["folder"] == "0" else None
        make_run(tmp_path / job["folder"], job["seed"], cider, lr=job["overrides"]["model.lr"])
    write(tmp_path / "sweep.json", {"format_version": 1, "id": "a", "keys": [], "jobs": jobs})
    for folders in ([tmp_path], [tmp_path / job for job in "012"]):
        output = cli("table", *folders)[1]
        assert "1 of 2 seeds" in output and output.splitlines()[2].split()[1:3] == ["9", "failed"]
        assert re.findall(r"(lr=\d) failed with seed (\d): The loss became NaN", output) == [
            ("lr=1", "1"),
            ("lr=9", "0"),
        ]
    assert "became NaN" in cli("table", tmp_path / "2")[2]


@pytest.mark.slow
def test_evaluations_have_their_runs_rows_unless_their_settings_differ(cli, english_run, tmp_path):
    config = yaml.safe_load((english_run / "config.yaml").read_text("utf-8"))
    jobs = [({}, []), ({"seed": 1}, []), ({"seed": 2}, ["search.beam_size=7"])]
    for number, (changes, settings) in enumerate(
        [*jobs, ({"seed": 3, "label_smoothing": 0.3}, [])]
    ):
        shutil.copytree(english_run, run := tmp_path / str(number))
        write(run / "config.yaml", yaml.safe_dump(config | changes))
        assert cli("evaluate", run, *settings, "--out", tmp_path / f"scored/{number}")[0] == 0
        shutil.rmtree(run)
    options = ["--row", f"Ours: name={config['name']}", "--format", "csv"]
    rows = list(csv.DictReader(cli("table", tmp_path / "scored", *options)[1].splitlines()))
    assert [row["seeds"] for row in rows] == ["2", "1", "1"]
    assert (rows[1]["search.beam_size"], rows[2]["label_smoothing"]) == ("7", "0.3")
    parameters = read_json(english_run / "metrics.json")["model"]["parameters"]
    assert {float(row["parameters"]) for row in rows} == {parameters}


@pytest.mark.slow
def test_evaluations_of_two_unfinished_jobs_have_different_names(cli, english_run, tmp_path):
    for sweep in ("depth", "width"):
        shutil.copytree(english_run, tmp_path / sweep / "0")
        (tmp_path / sweep / "0/metrics.json").unlink()
        cli("evaluate", tmp_path / sweep / "0", "--out", tmp_path / "scored" / sweep)
    lines = cli("table", tmp_path / "scored")[1].splitlines()
    assert [line.split()[0] for line in lines[1:3]] == ["depth/0", "width/0"]


def test_the_page_marks_the_best_and_links_to_the_reports(cli, sweep, tmp_path):
    write(sweep / "3/report.html", "")
    cli("table", sweep, "--out", tmp_path / "pages/t.html")
    page = (tmp_path / "pages/t.html").read_text("utf-8")
    assert re.findall(r'class="best">(.*?)<', page) == ["20.50 ±\xa00.71"]
    (link,) = re.findall(r'href="(.*?)"', page)
    assert (tmp_path / "pages" / unquote(link)).samefile(sweep / "3/report.html")


@pytest.mark.parametrize(
    ("means", "style"), [([15.234, 120.5], ".1f"), ([0.17, 0.00031], ".5f"), ([0], ".3f")]
)
def test_a_column_has_the_same_decimals_throughout(means, style):
    rows = [Row([], {"fid": Spread(n, None, [n])}) for n in means]
    assert Table({}, [], [], rows).style("fid") == style


def test_means_that_print_alike_share_the_bold():
    rows = [Row([], {"cider": Spread(n, None, [n])}) for n in (1, 2.001, 2.002)]
    assert [Table({}, [], [], rows).is_best(row, "cider") for row in rows] == [False, True, True]


def test_the_best_distance_is_the_lowest():
    rows = [Row([], dict.fromkeys(["fid", "own"], Spread(n, None, [n]))) for n in (1, 2)]
    table = Table({}, [], ["fid", "own"], rows)
    assert [table.is_best(row, key) for key in table.scores for row in rows] == [True, *[False] * 3]
