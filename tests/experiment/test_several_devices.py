import json
import os
import socket
import subprocess
import sys

import pytest
import torch
from helpers import (
    MODELS,
    PROJECT,
    STILL,
    assert_same_run,
    checkpoint,
    instantiated,
    own_trainer,
    quick,
    read_history,
    read_json,
    read_predictions,
    run_python,
    run_training,
    write,
)

pytestmark = pytest.mark.slow

SPY = """
import os, signal, torch
from pytorch_lightning import Callback

class Spy(Callback):
    def on_train_batch_start(self, trainer, module, *_):
        if (trainer.global_step, trainer.global_rank) == (int(os.getenv("STOP_AT", -1)), 1):
            os.kill(os.getpid(), signal.SIGTERM)

    def on_train_end(self, trainer, module):
        trained = {n: p.detach() for n, p in module.named_parameters() if p.requires_grad}
        torch.save(trained, f"{trainer.default_root_dir}/rank{trainer.global_rank}.pt")
"""
WATCHED = "+callbacks.spy._target_=spy.Spy"


@pytest.fixture(autouse=True)
def in_a_folder_with_the_spy(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(write(tmp_path / "spy.py", SPY).parent))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.chdir(tmp_path)


def launch(folder, *settings, status=0):
    result = run_python(PROJECT / "run.py", *quick(folder, "trainer=ddp_cpu", *settings), cwd=".")
    assert result.returncode == status, result.stderr
    return result


def run_together(arguments, ranked_by):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(spare.getsockname()[1])}
    environments = [os.environ | address | {ranked_by: rank} for rank in "01"]
    processes = [subprocess.Popen([sys.executable, *arguments], env=env) for env in environments]
    try:
        for process in processes:
            assert process.wait(900) == 0
    finally:
        for process in processes:
            process.kill()


def assert_the_processes_agree(folder):
    first, second = (torch.load(folder / f"rank{rank}.pt") for rank in "01")
    torch.testing.assert_close(first, second, atol=0, rtol=0)  # which NaN would fail too


@pytest.mark.parametrize(("photos", "processes"), [(7, 3), (2, 3), (7, 2)])
def test_scores_do_not_depend_on_the_processes(tmp_path, photos, processes):
    settings = [f"data.photos={10 * photos}", *STILL]
    alone = run_training(tmp_path / "alone", *settings)
    result = launch("run (1)", *settings, f"trainer.devices={processes}")
    folder = tmp_path / "run (1)"
    scores, scores_alone = (
        {name: float(value) for name, value in read_history(run)[0].items() if "val/" in name}
        for run in (folder, tmp_path / "alone")
    )
    assert scores == pytest.approx(scores_alone, rel=1e-5) and scores["val/rouge_l"] > 0
    assert read_json(folder / "metrics.json")["test"] == alone["test"]
    assert len(read_predictions(folder)) == photos and len(result.stdout.splitlines()) == 1


ONE_AFTER_ANOTHER = """
import json, sys
from tuwen.experiment.composition import ConfigLoader
from tuwen.experiment.train import train

for settings in json.loads(sys.argv[1]):
    train(ConfigLoader().compose(settings))
"""


def test_every_model_trains_in_mixed_precision_with_accumulation(tmp_path):
    """Two processes run all ten, since starting one takes longer than its training."""
    runs = {
        tmp_path / experiment / precision: [f"experiment={experiment}", *settings]
        for experiment, settings in MODELS.items()
        for precision in ("16-mixed", "bf16-mixed")
    }
    shared = ["trainer=ddp_cpu", "data.batch_size=2", "trainer.accumulate_grad_batches=2", WATCHED]
    commands = [
        quick(run, *settings, *shared, f"trainer.precision={run.name}", "trainer.max_epochs=2")
        for run, settings in runs.items()
    ]
    run_together(["-c", ONE_AFTER_ANOTHER, json.dumps(commands)], ranked_by="LOCAL_RANK")
    for run in runs:
        assert_the_processes_agree(run)
        optimizers = checkpoint(run)["optimizer_states"]
        assert all(each["state"] for each in optimizers), f"Every step of {run} overflowed."
        assert read_json(run / "metrics.json")["model"]["training_precision"] == run.name


def test_accumulation_stands_for_a_larger_batch(tmp_path):
    for name, parts in (("whole", 1), ("halves", 2)):
        size = [f"data.batch_size={8 // parts}", f"trainer.accumulate_grad_batches={parts}"]
        run_training(tmp_path / name, "experiment=adding_problem", "data.sequences=32", *size)
    whole, halves = (checkpoint(tmp_path / name) for name in ("whole", "halves"))
    assert whole["global_step"] == halves["global_step"] == 4
    torch.testing.assert_close(whole["state_dict"], halves["state_dict"], atol=1e-4, rtol=0)


def test_a_signal_to_one_process_stops_both_and_they_resume_exactly(
    tmp_path, monkeypatch, empty_cache
):
    settings = ["experiment=dfgan_cbam", *MODELS["dfgan_cbam"], "data.batch_size=4", WATCHED]
    settings += ["trainer.max_epochs=2", "data.photos=120"]
    assert launch("unbroken", *settings).stderr.count("Training the text_encoder") == 1
    with monkeypatch.context() as patch:
        patch.setenv("STOP_AT", "5")
        assert "run the same command" in launch("run", *settings, status=143).stderr
    launch("run", *settings)
    assert read_json(tmp_path / "run/metrics.json")["resumed_at"] == [10]
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")


def test_two_nodes_on_loopback(tmp_path):
    shape = ["trainer=ddp_cpu", "trainer.devices=1", "trainer.num_nodes=2", "data.batch_size=4"]
    run_together([PROJECT / "run.py", *quick("run", *shape, WATCHED)], ranked_by="NODE_RANK")
    assert_the_processes_agree(tmp_path / "run")
    assert checkpoint(tmp_path / "run")["global_step"] == 4  # 32 photos, 8 at a time
    assert read_json(tmp_path / "run/provenance.json")["hardware"]["processes"] == 2


EXCHANGES = """
import json, os, time
from datetime import timedelta
import numpy as np
from torch import distributed
from tuwen.processes import Processes
from tuwen.storage import row_cache

distributed.init_process_group("gloo", world_size=2, timeout=timedelta(minutes=5))
distributed.distributed_c10d._set_pg_timeout(timedelta(seconds=1))
rank, processes, computed = distributed.get_rank(), Processes(2), []
found = {"stage": processes.from_first(lambda: time.sleep(3) or f"trained by {rank}")}

def compute(items):
    computed.extend(items)
    time.sleep(0.5 * bool(items))
    return [np.array([int(item)]) for item in items]

row_cache.SHARE_SIZE, items = 4, [str(number) for number in range(18)]
rows = row_cache.cached_rows("numbers", 0, "uint8", (1,), items, compute, "Counting")
found |= {"rows": rows.read(items)[:, 0].tolist(), "computed": computed}
try:
    with processes.together():
        assert rank == 0, "its disk is full"
        processes.from_first(list)
except Exception as error:
    found["error"] = str(error)
with open(f"found{rank}.json", "w") as file:
    json.dump(found, file)
"""


def test_processes_outwait_a_stage_share_features_and_tell_of_failure(tmp_path, empty_cache):
    run_together(["-c", EXCHANGES], ranked_by="RANK")
    first, second = (read_json(tmp_path / f"found{rank}.json") for rank in "01")
    assert first["stage"] == second["stage"] == "trained by 0"
    assert first["rows"] == second["rows"] == list(range(18))
    assert sorted(map(int, first["computed"] + second["computed"])) == list(range(18))
    assert first["computed"] and second["computed"]
    assert first["error"] == "Process 1 failed: its disk is full"


COLLECTIVES = """
import json
from pytorch_lightning import Callback
from torch.profiler import profile

class Counter(Callback):
    def on_train_batch_start(self, trainer, module, batch, number):
        if number == 2:
            self.profile = profile().__enter__()
        if number == 3:
            self.profile.__exit__(None, None, None)
            names = [each.name for each in self.profile.events() if each.name.startswith("gloo:")]
            with open(f"{trainer.default_root_dir}/sent{trainer.global_rank}.json", "w") as file:
                json.dump(names, file)
"""


def test_a_step_exchanges_only_gradients_and_those_once_for_each_network(tmp_path):
    write(tmp_path / "collectives.py", COLLECTIVES)
    shared = ["trainer=ddp_cpu", "+callbacks.counter._target_=collectives.Counter"]
    gan = ["experiment=dfgan_cbam", *MODELS["dfgan_cbam"], "data.batch_size=2"]
    runs = {
        "captioner": ["model.batch_norm=false", "backbone.finetune=false", "data.batch_size=2"],
        "gan": gan,
        "in_parts": [*gan, "trainer.accumulate_grad_batches=2"],
    }
    commands = [quick(tmp_path / name, *settings, *shared) for name, settings in runs.items()]
    run_together(["-c", ONE_AFTER_ANOTHER, json.dumps(commands)], ranked_by="LOCAL_RANK")
    captioner, gan, in_parts = (read_json(tmp_path / run / "sent0.json") for run in runs)
    assert set(captioner) == {"gloo:all_reduce", "gloo:broadcast"}  # the last is of its buffers
    assert gan == in_parts and set(gan) == {"gloo:all_reduce"}


OWN_TRAINER = """
import json, sys
from hydra.utils import instantiate
from pytorch_lightning import Trainer
from tuwen.experiment.composition import ConfigLoader

config = ConfigLoader().compose(sys.argv[1:])
data, model = instantiate(config.data), instantiate(config.model)
trainer = Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, logger=False)
trainer.fit(model, datamodule=data)
(scores,) = trainer.test(model, datamodule=data)
with open(f"scores{trainer.global_rank}.json", "w") as file:
    json.dump(scores, file)
trainer.save_checkpoint("model.ckpt")
"""


def test_an_own_trainer_builds_the_stages_and_tests_on_two_processes(tmp_path, empty_cache):
    paper = "chinese_caption_dual_att"
    settings = [f"experiment={paper}", *MODELS[paper], "data.language=en", "data.photos=700"]
    settings += ["text.tokenizer=auto", "backbone.finetune=false", "data.max_photos=70"]
    script = write(tmp_path / "own.py", OWN_TRAINER)
    result = run_python(script, *quick("unused", *settings), cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    model, data = instantiated(*settings)
    alone = own_trainer().test(type(model).load_from_checkpoint(tmp_path / "model.ckpt"), data)
    assert [read_json(tmp_path / f"scores{rank}.json") for rank in (0, 1)] == alone * 2
