import http.server
import threading

import pytest
import wandb
from helpers import MODELS, read_history, read_json, run_training, wandb_records
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_resuming import TWELVE_STEPS, break_off


@pytest.fixture(autouse=True)
def a_fresh_client():
    yield
    wandb.teardown()


def curve(starts, name):
    rows = (row["item"] for start in starts for row in start["history"])
    return [row[name] for row in rows if name in row]


@pytest.mark.parametrize(
    ("experiment", "columns"),
    [
        ("transformer_vba_rpa", {"photo", "caption", "references", "attention"}),
        ("visual_story", {"photos", "story", "concepts"}),
        ("dfgan_cbam", {"prompt", "drawn", "real"}),
    ],
)
@pytest.mark.slow
def test_wandb_gets_the_settings_curves_examples_and_model(tmp_path, experiment, columns):
    metrics = run_training(
        tmp_path, f"experiment={experiment}", *MODELS[experiment], "logger=wandb"
    )
    (start,) = wandb_records(tmp_path)
    assert start["run"][0]["config"]["update"]["data.batch_size"] == 8
    for name, value in read_history(tmp_path)[0].items():
        if "/" in name:
            assert curve([start], name) == [pytest.approx(float(value))]
    for name, score in metrics["test"].items():
        assert curve([start], f"test/{name}") == [pytest.approx(score)]

    (table,) = map(read_json, tmp_path.glob("wandb/offline-*/files/media/table/test/*.json"))
    assert columns <= set(table["columns"]) and len(table["data"]) >= 4
    (model,) = (artifact for artifact in start["artifact"] if artifact["type"] == "model")
    stored = {file["path"] for file in model["manifest"]["contents"]}
    assert stored == {path.name for path in (tmp_path / "model").iterdir()}
    grids = list(tmp_path.glob("wandb/offline-*/files/media/images/**/*.png"))
    assert bool(grids) or experiment != "dfgan_cbam"


@pytest.mark.slow
def test_a_resumed_run_keeps_its_id(tmp_path):
    break_off(tmp_path, 5, *TWELVE_STEPS, "logger=wandb")
    run_training(tmp_path, *TWELVE_STEPS, "logger=wandb")
    starts = wandb_records(tmp_path)
    assert [start["exit"][0]["exit_code"] for start in starts] == [1, 0]
    assert len({start["run"][0]["run_id"] for start in starts}) == 1
    assert len(curve(starts, "val/loss")) == 3


@pytest.mark.slow
def test_an_unreachable_wandb_loses_no_result(tmp_path, monkeypatch, capsys):
    class Down(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_error(503)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Down) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        monkeypatch.delenv("WANDB_MODE")
        metrics = run_training(tmp_path, "logger=wandb", "logger.wandb.settings.init_timeout=3")
        server.shutdown()
    assert "recorded offline" in capsys.readouterr().err
    assert curve(wandb_records(tmp_path), "test/cider") == [pytest.approx(metrics["test"]["cider"])]


@pytest.mark.slow
def test_tensorboard_shows_one_history_after_a_resume(tmp_path):
    break_off(tmp_path, 7, *TWELVE_STEPS, "logger=tensorboard")
    run_training(tmp_path, *TWELVE_STEPS, "logger=tensorboard")
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    losses = [float(row["val/loss"]) for row in read_history(tmp_path)]
    assert [event.value for event in events.Scalars("val/loss")] == pytest.approx(losses)
    assert len(events.Scalars("lr")) == 3
    assert "test/examples/0/photo" in events.Tags()["images"]
