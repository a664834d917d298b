"""A report says which job and which stories it shows."""

import json
import re
import shutil

import pytest
from helpers import PROJECT, read_json, write

from tuwen.reports.rendering import TEMPLATES, write_run_page
from tuwen.reports.sweep_index import SweepIndex


def job_report(run, sweep, name):
    """That of `run`, written again as a job of a sweep."""
    with SweepIndex.editing(sweep) as index:
        index.keys = ["model.cell", "model.depth"]
        index.job_for(0, {"model.cell": "gru", "model.depth": "1", "data.photos": "40"}, "0")
        index.job_for(0, {"model.cell": "<b>", "model.depth": "3", "data.photos": "40"}, name)
    (folder := sweep / name).mkdir(parents=True)
    shutil.copy(run / "config.yaml", folder)
    write_run_page(folder, TEMPLATES / "run.html", read_json(run / "metrics.json"), title="nic")
    return folder / "report.html"


@pytest.mark.parametrize("name", ["1", "depth/3"])
def test_a_jobs_report_names_its_swept_values(tmp_path, name):
    write(tmp_path / "depth/sweep.json", {"method": "another program's"})
    page = job_report(PROJECT / "tests/fixtures/release_0.1.0/finished", tmp_path, name).read_text(
        "utf-8"
    )
    for label in ("<title>", '<p id="run">'):
        assert re.search(f"{label}[^,]+, model.cell=&lt;b&gt;, model.depth=3, seed 0", page)


@pytest.mark.slow
def test_the_best_and_worst_stories_show_their_ids(page, story_run):
    lines = (story_run / "per_photo.jsonl").read_text("utf-8").splitlines()
    ciders = {row["image"]: row["cider"] for row in map(json.loads, lines)}
    page.goto((story_run / "report.html").as_uri())
    titles = page.get_by_role("heading", level=3).all_inner_texts()
    shown = [re.fullmatch(r"Story (.+), CIDEr (.+)", title).groups() for title in titles]
    assert len(shown) == 9 and all(f"{ciders[name]:.1f}" == cider for name, cider in shown)
    assert (ciders[shown[0][0]], ciders[shown[3][0]]) == (
        max(ciders.values()),
        min(ciders.values()),
    )
