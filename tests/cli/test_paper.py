import sys
from pathlib import Path

import pytest
import yaml
from helpers import QUICK, write

from tuwen.cli import paper

TINY = [
    *(f"{key}={value}" for key, value in QUICK.items() if key != "experiment"),
    *("preset=demo", "data.photos=40", "data.batch_size=8", "scoring.tokenizer=space"),
    "trainer.limit_train_batches=2",
]
# Each paper's further settings, one of its tables, and that table's row names.
PAPERS = {
    "transformer_vba_rpa": (
        ["search.max_length=6"],
        "table2",
        ["VBA_IV (Lin et al., COCO)†", "Abs_Pr", "VBA_I", "VBA_II", "VBA_III", "VBA_IV", "VBA_All"],
    ),
    "chinese_caption_dual_att": (
        ["search.max_length=6", "text.tokenizer=char", "scoring.tokenizer=char"],
        "table3",
        ["CS-NIC", "Soft-ATT", "Adaptive", "SCA-CNN", "Ours"],
    ),
    "visual_story": (["search.max_length=8"], "table6", ["No knowledge graph", "Ours"]),
    "dfgan_cbam": (
        ["text_encoder.max_epochs=1", "model.width=4", "trainer.check_val_every_n_epoch=1"],
        "table3",
        ["Baseline", "Baseline+MA-GP"],
    ),
    "deep_nic": (["search.max_length=6"], "table1", [*["LSTM"] * 2, *["GRU"] * 2, *["IndRNN"] * 4]),
}


def plan_of(name):
    return yaml.safe_load((paper.PAPERS / f"{name}.yaml").read_text("utf-8"))


@pytest.mark.slow
@pytest.mark.parametrize("name", PAPERS)
def test_one_command_makes_a_papers_tables_and_figures(cli, jobs, tmp_path, name):
    settings, table, rows = PAPERS[name]
    status, output, notes = cli("paper", name, *TINY, *settings, "--out", tmp_path)
    assert status == 0, notes[-2000:]
    files = {*(tmp_path / "results").iterdir()}
    assert {file.stem for file in files} == plan_of(name)["results"].keys()
    assert {*output.splitlines()} == {*map(str, files)}
    lines = (tmp_path / f"results/{table}.md").read_text("utf-8").splitlines()
    assert [line.split(" | ")[0][2:] for line in lines if line.startswith("| ")][1:] == rows


@pytest.mark.slow
def test_a_second_command_adds_seeds_and_replaces_no_table(cli, jobs, tmp_path, monkeypatch):
    study = {"settings": "study=adding_length data.length=4 data.sequences=200"}
    table = {"kind": "table", "of": ["a"], "baseline": "1", "caption": {"en": "T", "zh": "表"}}
    plan = {"studies": {"a": study | {"generated_data": True}}, "results": {"t": table}}
    (tmp_path / "own.yaml").write_text(yaml.safe_dump(plan))
    monkeypatch.setattr(paper, "PAPERS", tmp_path)
    command = ["paper", "own", "--out", tmp_path / "out", "trainer.max_epochs=1", "data.photos=40"]
    assert cli(*command)[0] == 0 and len(jobs) == 3
    status, _, notes = cli(*command, "seed=0,1,-1", "--language", "zh")
    assert status == 1 and "Some jobs of a failed" in notes
    first, second = (
        (tmp_path / f"out/{name}/t.md").read_text("utf-8") for name in ("results", "results-2")
    )
    assert first.startswith("T\n") and "Δ" not in first
    assert second.startswith("表\n") and "ΔMSE" in second.replace("均方误差", "MSE")


@pytest.mark.parametrize("name", PAPERS)
def test_both_languages_pick_the_same_runs(name):
    for result in plan_of(name)["results"].values():
        assert all(v.keys() == {"en", "zh"} for v in result.values() if isinstance(v, dict))
        if isinstance(rows := result["row"], dict):
            english, chinese = ([row.partition(":")[2] for row in rows[key]] for key in rows)
            assert english == chinese


def test_a_mistake_is_named_before_anything_trains(cli, tmp_path):
    assert "Did you mean deep_nic" in cli("paper", "deepnic")[2]
    assert "Leave run_dir out" in cli("paper", "deep_nic", "run_dir=x")[2]
    status, _, notes = cli("paper", "dfgan_cbam", "model.widht=4", "--out", tmp_path / "out")
    assert status == 1 and notes.count("Did you mean model.width") == 1
    assert not (tmp_path / "out").exists()


def write_study(folder, *jobs):
    """Each job is its number of epochs and its failure. All have scores."""
    index = []
    for seed, (epochs, failure) in enumerate(jobs):
        config = {"name": "a", "seed": seed, "run_dir": "a", "trainer": {"max_epochs": epochs}}
        write(folder / f"{seed}/config.yaml", yaml.safe_dump(config | {"format_version": 1}))
        metrics = {"test": {"cider": 1}, "protocol": {"test": {}}, "format_version": 1}
        write(folder / f"{seed}/metrics.json", metrics)
        index.append({"folder": str(seed), "seed": seed, "overrides": {}, "failure": failure})
    write(folder / "sweep.json", {"format_version": 1, "id": "a", "keys": [], "jobs": index})


@pytest.fixture
def own_paper(tmp_path, monkeypatch):
    plan = {"studies": {"a": {"settings": ""}}, "results": {"t": {"kind": "table", "of": ["a"]}}}
    write(tmp_path / "own.yaml", yaml.safe_dump(plan))
    monkeypatch.setattr(paper, "PAPERS", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("jobs_then", "reason"),
    [([(1, "It differs.")], "failures"), ([(1, None), (4, None)], "epochs")],
)
def test_runs_of_other_settings_give_no_results(cli, own_paper, monkeypatch, jobs_then, reason):
    def sweep(arguments):
        write_study(Path("out/a"), *jobs_then)
        if jobs_then[0][1]:
            sys.exit(1)

    monkeypatch.setattr(paper.train, "main", sweep)
    status, _, notes = cli("paper", "own", "--out", "out")
    assert status == 1 and "give another --out" in notes and reason in notes.splitlines()[-1]
    assert not Path("out/results").exists()


def test_each_dataset_has_its_folder_and_no_results_come_of_a_typo(cli, own_paper, monkeypatch):
    write_study(Path("runs/own/paper-demo/a"), (1, None))
    monkeypatch.setattr(paper.train, "main", lambda arguments: sys.exit(1))
    assert cli("paper", "own")[0] == 1
    notes = cli("paper", "own", "data=coco", "--out", "runs/own/paper-demo")[2]
    assert "Its data is demo" in notes and not Path("runs/own/paper-demo/results").exists()
    monkeypatch.setattr(
        paper.train,
        "main",
        lambda arguments: write_study(Path(arguments[-1].partition("=")[2]), (1, None)),
    )
    assert cli("paper", "own", "data=coco")[0] == 0
    assert Path("runs/own/paper-coco/results/t.md").exists()
