"""The reports and the table, as a browser shows them from disk."""

import re
from itertools import product

import pytest
import torch
from helpers import clipped, read_history, read_json, write
from PIL import Image
from test_tables import make_run

from tuwen.captioning.attention_picture import draw_explanation
from tuwen.captioning.pipeline import Caption, Explanation
from tuwen.reports.curves import PANEL_DPI
from tuwen.vision.photos import load_thumbnail

WIDTHS = [1280, 390]


def show(page, file, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(file.as_uri())


def label_heights(page):
    """The size of each plot's 10-point labels on the screen, in pixels."""
    scales = page.locator(".panels img").evaluate_all(
        "all => all.map(plot => plot.width / plot.naturalWidth)"
    )
    return [10 / 72 * PANEL_DPI * scale for scale in scales]


@pytest.mark.parametrize(("size", "shown"), [((6000, 10), (64, 1)), ((8, 16), (32, 64))])
def test_a_thumbnail_keeps_both_its_sides(size, shown):
    assert load_thumbnail(Image.new("RGB", size), 64).size == shown


def test_an_attention_sheet_names_its_model():
    why = Explanation(Caption("a", ["a"], 0), torch.ones(1, 4), None, None)
    one, other = (draw_explanation(Image.new("RGB", (9, 9)), why, name) for name in "xy")
    assert one.size == other.size and one != other


def test_a_report_names_its_run_seed_and_best_epoch(english_run):
    best = max(read_history(english_run), key=lambda row: float(row["val/cider"]))["epoch"]
    assert read_json(english_run / "metrics.json")["model"]["best_epoch"] == int(best)
    page = (english_run / "report.html").read_text("utf-8")
    assert f"<title>run, seed 0, best epoch {best}: deep_nic</title>" in page


def test_a_gans_best_and_worst_pictures_differ(gan_run):
    page = (gan_run / "report.html").read_text("utf-8")
    best, worst = (
        set(re.findall(rf'alt="{name}, seed (\d+)"', page)) for name in ("Best", "Worst")
    )
    assert len(best) == len(worst) == 8 and not best & worst


@pytest.mark.slow
@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("run", ["chinese_run", "story_run", "gan_run"])
def test_a_report_fits_the_screen(page, request, run, width):
    show(page, request.getfixturevalue(run) / "report.html", width)
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    assert clipped(page, "html, .scrolls") == []


@pytest.mark.slow
@pytest.mark.parametrize("width", WIDTHS)
def test_a_table_fits_the_screen_and_leads_to_a_report(page, cli, english_run, tmp_path, width):
    cli("table", english_run, "--out", tmp_path / "table.html")
    show(page, tmp_path / "table.html", width)
    assert clipped(page, "html, .scrolls") == []
    assert page.locator("td[data-name=CIDEr]").is_visible()
    page.get_by_role("link", name="seed 0").click()
    assert page.locator("#run").inner_text().startswith("run, seed 0")


@pytest.mark.slow
@pytest.mark.parametrize("width", WIDTHS)
def test_a_sweep_with_intervals_and_a_failure_is_all_in_view(page, cli, tmp_path, width):
    scores = ["bleu1", "bleu4", "meteor", "rouge_l", "cider", "distinct4"]
    jobs = []
    for number, (positions, seed) in enumerate(product(["absolute", "relative", "none"], [0, 1])):
        run, settings = tmp_path / f"s/{number}", {"positions": positions, "vba_layers": positions}
        diverges = positions == "none"
        make_run(run, seed, None if diverges else 1, "transformer_vba_rpa", **settings)
        failure = "The loss became NaN." if diverges else None
        jobs.append({"folder": run.name, "seed": seed, "overrides": {}, "failure": failure})
        if not diverges:
            found = {"test": dict.fromkeys(scores, 100 + number)}
            write(run / "metrics.json", read_json(run / "metrics.json") | found)
            write(run / "report.html", "")
    write(tmp_path / "s/sweep.json", {"format_version": 1, "id": "a", "keys": [], "jobs": jobs})
    cli("table", tmp_path / "s", "--baseline", 1, "--out", tmp_path / "t.html")
    show(page, tmp_path / "t.html", width)
    assert clipped(page, "html, .scrolls") == []
    assert page.locator("td[data-name='Δ CIDEr (95% CI)']").inner_text() == "+2.00 [-1.04, +5.04]"
    assert page.get_by_text("failed with seed 0: The loss became NaN.").is_visible()
    assert min(label_heights(page)) >= 12


@pytest.mark.slow
@pytest.mark.parametrize("run", ["english_run", "gan_run"])
def test_curves_can_be_read_on_a_phone(page, request, run):
    show(page, request.getfixturevalue(run) / "report.html", WIDTHS[1])
    assert len(heights := label_heights(page)) >= 2 and min(heights) >= 12
