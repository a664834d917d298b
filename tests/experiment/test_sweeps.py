import json
import os
import signal
import subprocess
import sys
import time

import pytest
import wandb
import yaml
from helpers import (
    PROJECT,
    compose,
    make_photos,
    quick,
    read_json,
    run_python,
    wandb_records,
    write,
)

from tuwen.experiment import composition, sweep
from tuwen.experiment.launch import main
from tuwen.experiment.stopping import Stopped, stopping_on_sigterm
from tuwen.reports.sweep_index import SweepIndex

BRIEF = ["experiment=adding_problem", "data.length=4", "data.sequences=200", "trainer.max_epochs=1"]
TROUBLE = """
import os, signal, time, torch
from pytorch_lightning import Callback

class Trouble(Callback):
    def on_train_start(self, trainer, module):
        self.seed, self.is_new = str(torch.initial_seed()), trainer.global_step == 0

    def on_train_batch_start(self, trainer, *_):
        if self.seed == os.getenv("CRASH"):
            raise RuntimeError("the hardware is on fire")
        if self.seed == os.getenv("KILL"):
            os.kill(os.getpid(), signal.SIGKILL)
        if os.getenv("TIME_UP") and self.is_new and trainer.global_step == 1:
            os.kill(os.getppid(), signal.SIGUSR2)
            while not trainer.checkpoint_callbacks[-1].received:
                time.sleep(0.05)
"""
TROUBLED = "+callbacks.trouble._target_=trouble.Trouble"


@pytest.fixture(autouse=True)
def in_a_folder_with_trouble(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(write(tmp_path / "trouble.py", TROUBLE).parent))
    monkeypatch.chdir(tmp_path)


def launch(*settings):
    return run_python(PROJECT / "run.py", "-m", *settings, cwd=".")


@pytest.mark.slow
def test_two_seeds_on_two_processes_each_leave_two_results_and_nothing_running(cli, tmp_path):
    settings = quick("unused", "seed=0,1", "trainer=ddp_cpu", "hydra.sweep.dir=消融 (1)")
    command = [sys.executable, "-m", "tuwen", "train", "-m", *settings]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
    printed = [json.loads(line) for line in process.communicate(timeout=600)[0].splitlines()]
    with pytest.raises(ProcessLookupError):
        for _ in range(100):  # the system takes a moment to collect those that have ended
            os.killpg(process.pid, 0)
            time.sleep(0.1)
    folders = [tmp_path / "消融 (1)" / seed for seed in "01"]
    assert process.returncode == 0 and [line["run_dir"] for line in printed] == [*map(str, folders)]
    for seed, folder in enumerate(folders):
        assert f"\nseed: {seed}\n" in (folder / "config.yaml").read_text("utf-8")
        assert read_json(folder / "provenance.json")["hardware"]["processes"] == 2
    assert cli("table", "消融 (1)")[1].splitlines()[1].split()[:2] == ["deep_nic", "2"]


@pytest.mark.slow
def test_failed_jobs_stop_no_others_and_a_rerun_does_what_is_missing(cli, tmp_path, monkeypatch):
    settings, folder = [*BRIEF, TROUBLED, "logger=wandb", "seed=0,1,2", "run_dir=s"], tmp_path / "s"
    monkeypatch.setenv("CRASH", "0")
    monkeypatch.setenv("KILL", "1")
    result = launch(*settings)
    assert result.returncode == 1 and "2 of 3 jobs failed" in result.stderr
    assert result.stderr.index("(seed=0) failed: RuntimeError") < result.stderr.index("Job 1")
    assert "on fire" in (folder / "failures/0.txt").read_text()
    assert "Killed" in (folder / "failures/1.txt").read_text()

    finished = (folder / "2/metrics.json").stat().st_mtime_ns
    monkeypatch.delenv("KILL")
    assert "1 of 3 jobs failed" in launch(*settings).stderr
    assert (folder / "2/metrics.json").stat().st_mtime_ns == finished
    assert os.listdir(folder / "failures") == ["0.txt"]
    assert "2 of 3 seeds" in cli("table", folder)[1]

    starts = [wandb_records(folder / job)[-1] for job in "012"]
    assert [start["exit"][0]["exit_code"] for start in starts] == [1, 0, 0]
    assert len({start["run"][0]["run_id"] for start in starts}) == 3
    assert {start["run"][0]["run_group"] for start in starts} == {f"s-{SweepIndex.read(folder).id}"}


@pytest.mark.slow
def test_the_same_command_finds_its_folder_and_a_sweep_can_grow(cli, jobs, tmp_path):
    for seeds in ("1", "1", "0,1"):
        main(["-m", *BRIEF, "model.cell=rnn,gru", f"seed={seeds}"])
    (folder,) = tmp_path.glob("runs/adding_problem/*")
    assert jobs == ["0", "1", "2", "3"]
    lines = cli("table", folder)[1].splitlines()
    rows = [line.split()[1:3] for line in lines if line.startswith("adding_problem")]
    assert rows == [["rnn", "2"], ["gru", "2"]]


@pytest.mark.parametrize("first", [["model.cell=gru"], []], ids=["typed", "by default"])
@pytest.mark.slow
def test_a_setting_that_was_fixed_can_be_swept_later(jobs, first):
    for cells in (first, ["model.cell=indrnn,gru"]):
        main(["-m", *BRIEF, *cells, "seed=0,1", "run_dir=s"])
    assert jobs == ["0", "1", "2", "3"]


@pytest.mark.slow
def test_a_sweep_whose_data_has_changed_is_refused(jobs, tmp_path):
    make_photos(tmp_path / "photos", ["a.png", "b.png", "c.png"])
    settings = ["-m", *quick("s", "data=folder", "data.root=photos", "preset=demo")]
    write(tmp_path / "photos/captions.csv", "image,caption\na.png,x\nb.png,y\nc.png,z\n")
    main(settings)
    write(tmp_path / "photos/captions.csv", "image,caption\na.png,x\nb.png,y\nc.png,edited\n")
    with pytest.raises(SystemExit, match="1"):
        main(settings)
    assert "photos or texts have changed" in (tmp_path / "s/failures/0.txt").read_text()


def test_a_sweep_without_an_index_is_never_written_in(tmp_path, capsys):
    write(tmp_path / "s/multirun.yaml", "hydra: {}")
    with pytest.raises(SystemExit, match="1"):
        main(["-m", *BRIEF, "run_dir=s"])
    assert "not empty" in capsys.readouterr().err


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN])
def test_sigterm_stops_a_sweep_once_unless_a_launcher_handles_it(handler):
    before, stops = signal.signal(signal.SIGTERM, handler), 0
    with stopping_on_sigterm():
        for _ in range(2):
            try:
                signal.raise_signal(signal.SIGTERM)
            except Stopped:
                stops += 1
    assert signal.signal(signal.SIGTERM, before) == handler
    assert stops == (handler == signal.SIG_DFL)


@pytest.mark.parametrize("typed", ["trainer.num_nodes=2", "+trainer.num_nodes=2"])
def test_the_number_of_machines_may_be_set_or_added(typed):
    assert compose("experiment=deep_nic", typed).trainer.num_nodes == 2


@pytest.mark.slow
def test_a_study_runs_and_the_command_line_narrows_it(jobs, tmp_path):
    main(["-m", "study=adding_length", *BRIEF[1:], "run_dir=s"])
    index = SweepIndex.read(tmp_path / "s")
    swept = [index.swept(job.overrides) for job in index.jobs]
    assert swept == [{"data.length": "4", "model.cell": cell} for cell in ("rnn", "lstm", "indrnn")]


@pytest.mark.slow
def test_a_job_that_never_started_counts_as_missing(cli, jobs):
    with pytest.raises(SystemExit, match="1"):
        main(["-m", *BRIEF, "seed=0,-1,2", "run_dir=s"])
    assert "2 of 3 seeds" in cli("table", "s")[1]


@pytest.mark.slow
def test_a_changed_sweep_is_refused_and_its_results_stay(jobs, tmp_path, capsys):
    main(["-m", *BRIEF, "seed=0,1", "run_dir=s"])
    before = read_json(tmp_path / "s/0/metrics.json")
    with pytest.raises(SystemExit, match="1"):
        main(["-m", *BRIEF, "seed=0,1", "run_dir=s", "model.depth=2"])
    assert "model.depth: 1 -> 2" in (tmp_path / "s/failures/0.txt").read_text()
    assert read_json(tmp_path / "s/0/metrics.json") == before


@pytest.mark.slow
def test_optuna_finds_the_best_validation_score(jobs, tmp_path):
    search = ["study=deep_nic_search", "hydra.sweeper.n_trials=3", "monitor=val/loss"]
    for _ in range(2):
        main(["-m", *quick("s", *search)])
    assert jobs == ["0", "1", "2"]
    losses = [sweep._best_score(tmp_path / "s" / job) for job in jobs]
    found = yaml.safe_load((tmp_path / "s/optimization_results.yaml").read_text())
    assert found["best_value"] == min(losses) < max(losses)


@pytest.mark.slow
def test_a_cluster_job_whose_time_is_up_is_queued_again(tmp_path, monkeypatch):
    monkeypatch.setenv("TIME_UP", "1")
    result = launch(*BRIEF, TROUBLED, "hydra/launcher=submitit_local", "run_dir=s")
    assert result.returncode == 0, result.stderr
    assert read_json(tmp_path / "s/0/metrics.json")["resumed_at"] == [2]


def test_slurm_gets_a_task_for_each_device():
    shape = ["trainer=ddp", "trainer.devices=4", "trainer.num_nodes=2"]
    launcher = compose("experiment=deep_nic", "hydra/launcher=slurm", *shape).hydra.launcher
    assert launcher._target_.endswith("SlurmLauncher") and launcher.max_num_timeout > 0
    assert (launcher.nodes, launcher.tasks_per_node, launcher.gpus_per_node) == (2, 4, 4)


@pytest.mark.slow
def test_wandb_gets_a_sweeps_table_and_figures(jobs, tmp_path):
    main(["-m", *quick("s", "model.depth=1,2", "logger=wandb")])
    wandb.teardown()
    (summary,), (job,) = wandb_records(tmp_path / "s"), wandb_records(tmp_path / "s/0")
    assert summary["run"][0]["run_group"] == job["run"][0]["run_group"]
    (media,) = tmp_path.glob("s/wandb/offline-*/files/media")
    (table,) = map(read_json, media.glob("table/sweep/*.json"))
    rows = [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]
    assert [(row["model.depth"], row["cider"]) for row in rows] == [
        (depth, read_json(tmp_path / f"s/{n}/metrics.json")["test"]["cider"])
        for n, depth in enumerate("12")
    ]
    figures = {file.name.partition("_")[0] for file in media.glob("images/sweep/*.png")}
    assert figures == {"curves", "scores", "examples"}


def test_wandbs_sweep_file_names_real_settings():
    search = yaml.safe_load((composition.CONF / "wandb_sweep.yaml").read_text())
    ends = {key: of.get("max") or of["values"][-1] for key, of in search["parameters"].items()}
    fixed = [part for part in search["command"] if "=" in part]
    config = compose(*fixed, *(f"{key}={value}" for key, value in ends.items()))
    assert config.model.depth == 7 and f"best_{config.monitor}" == search["metric"]["name"]
