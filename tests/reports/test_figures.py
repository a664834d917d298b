import shutil
import warnings

import pytest
from helpers import make_photos, read_json, read_predictions, write
from matplotlib.text import Text
from PIL import Image
from test_tables import make_run

from tuwen.cli import plot
from tuwen.cli.table import read_tables
from tuwen.experiment import sweep_dashboard
from tuwen.reports.figures.style import lines_of, text_width


@pytest.fixture
def draw(cli, monkeypatch, tmp_path):
    """The figure that a command would save."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        figures = []
        with monkeypatch.context() as patch:
            patch.setattr(plot, "_save", lambda figure, out: figures.append(figure))
            status, _, notes = cli("plot", *arguments)
        assert status == 0, notes
        return figures[0]

    return run


@pytest.fixture
def runs(tmp_path):
    photos = make_photos(tmp_path / "photos", ["a.png", "b.png"])
    for cell, depth, seed in [(c, d, s) for c in ("gru", "lstm") for d in (4, 1) for s in (0, 1)]:
        run, cider = tmp_path / f"runs/{cell}{depth}-{seed}", 10 * depth + 2 * seed + len(cell)
        make_run(run, seed, cider, cell=cell, depth=depth)
        epochs = "".join(f"{n},{n * cider}\n" for n in range(1, 3 + seed))
        write(run / "history.csv", f"epoch,val/cider\n{epochs}")
        lines = (f'{{"image": "{p}", "caption": "{cell} 猫 ${p.stem}$"}}\n' for p in photos)
        write(run / "predictions.jsonl", "".join(lines))
        write(run / "references.json", {p.name: [f"one {p.stem}", "two", "three"] for p in photos})
    return tmp_path / "runs"


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text) if text.get_text()]


def test_curves_have_the_mean_a_band_and_each_longer_seeds_tail(draw, runs):
    rows = [
        "--row",
        "甲: model.cell=lstm model.depth=1",
        "--row",
        "乙: model.cell=gru model.depth=1",
    ]
    figure = draw("curves", runs, *rows, "--language", "zh")
    (axes,) = figure.axes
    tail, mean = axes.lines[:2]
    assert mean.get_xydata().tolist() == [[1, 15], [2, 30]]
    assert tail.get_xydata().tolist() == [[2, 32], [3, 48]]
    band = axes.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == pytest.approx((15 - 2**0.5, 30 + 8**0.5))
    assert texts(figure.legends[0]) == ["甲", "乙"]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("训练轮次", "验证集 CIDEr")


def test_a_score_is_drawn_against_the_number_that_was_swept(draw, runs):
    figure = draw("scores", runs, "--label", "Layers")
    lines = [bars.lines[0].get_xydata().tolist() for bars in figure.axes[0].containers]
    assert lines == [[[1, 14], [4, 44]], [[1, 15], [4, 45]]]
    assert texts(figure.legends[0]) == ["cell=gru", "cell=lstm"] and "Layers" in texts(figure)
    by_cell = draw("scores", runs, "--against", "model.cell")
    assert texts(by_cell.legends[0]) == ["depth=1", "depth=4"]


def test_rows_with_no_swept_number_are_bars(draw, runs):
    rows = ["--row", "B: model.cell=lstm model.depth=4", "--row", "A: model.cell=gru model.depth=1"]
    cider, parameters = draw("scores", runs, *rows, "--y", "cider,parameters").axes
    assert [bar.get_width() for bar in cider.patches] == [45, 14]
    assert [bar.get_width() for bar in parameters.patches] == [1234, 1234]
    assert [label.get_text() for label in cider.get_yticklabels()] == ["B", "A"]


@pytest.mark.parametrize("kind", ["curves", "scores"])
def test_each_protocol_has_its_own_panel(draw, runs, kind):
    make_run(runs / "other", cider=5, tokenizer="char", cell="gru", depth=1)
    titles = [axes.get_title() for axes in draw(kind, runs).axes]
    assert sorted(titles) == ["tokenizer=char", "tokenizer=space"]


def test_examples_set_references_beside_each_rows_caption(draw, cli, runs, tmp_path):
    options = ["--row", "G: model.cell=gru model.depth=1", "--show", "photos/b.png"]
    shown = [text.get_text() for text in draw("examples", runs, *options).axes[0].texts]
    assert shown == ["Reference", "one b", "Reference", "two", "G", "gru 猫 $b$"]
    shutil.move(tmp_path / "photos", tmp_path / "moved")
    assert "--photos" in cli("plot", "examples", runs)[2]
    assert len(draw("examples", runs, "--photos", "moved").axes[0].images) == 2


@pytest.mark.slow
def test_a_story_shows_all_its_photos(draw, story_run):
    story = read_predictions(story_run)[0]
    figure = draw("examples", story_run, "--show", story["id"], "--width", 60)
    assert len(figure.axes[0].images) == len(story["images"]) and story["story"] in texts(figure)


@pytest.mark.slow
def test_a_painters_pictures_come_from_its_folder_wherever_it_is(draw, gan_run, tmp_path):
    shutil.copytree(gan_run, moved := tmp_path / "moved")
    first = read_predictions(moved)[0]
    Image.new("RGB", (8, 8), "red").save(moved / "pictures" / first["image"].rpartition("/")[2])
    (picture,) = draw("examples", moved, "--show", first["prompt"]).axes[0].images
    assert picture.get_array()[0, 0, :3].tolist() == [255, 0, 0]


@pytest.mark.slow
def test_the_attention_picture_has_the_words_and_no_path(draw, chinese_run):
    name = list(read_json(chinese_run / "references.json"))[1]
    axes = draw("attention", chinese_run, "--show", name).axes[0]
    shown = [text.get_text() for text in axes.texts]
    assert "".join(shown[: len(axes.images)]) == read_predictions(chinese_run)[1]["caption"]
    assert not any("/" in text or name in text for text in shown)


@pytest.mark.slow
def test_files_have_the_columns_width_and_every_glyph(cli, runs, tmp_path):
    for suffix in ("png", "pdf", "svg"):
        options = ["--language", "zh", "--width", 7.62, "--out", tmp_path / f"f.{suffix}"]
        with warnings.catch_warnings(
            action="error", category=UserWarning
        ):  # as for a missing glyph
            assert (
                cli("plot", "curves", runs, "--row", r"_甲 $\bad{$: name=deep_nic", *options)[0]
                == 0
            )
    assert Image.open(tmp_path / "f.png").width == 900
    pdf = (tmp_path / "f.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf and len(pdf) < 100_000
    assert 'width="216pt"' in (tmp_path / "f.svg").read_text("utf-8")


@pytest.mark.parametrize(
    "text", ["一只狗在草地上奔跑，追着球。" * 3, "a dog runs on the grass " * 3]
)
def test_wrapped_lines_fit_and_start_with_no_closing_mark(text):
    for tenths in range(5, 20):
        lines = lines_of(text, tenths / 10)
        assert "".join(lines).replace(" ", "") == text.replace(" ", "")
        assert all(text_width(line) <= tenths / 10 and line[0] not in "，。" for line in lines)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["curves", "--y", "val/cidre"], "Did you mean val/cider"),
        (["scores", "--against", "depth"], "model.cell, model.depth"),
        (["examples", "--show", "c.png"], "a.png"),
        (["curves", "--out", "f.jpg"], ".pdf, .svg, .png"),
        (["curves", "--out", "photos/a.png"], "exists already"),
    ],
)
def test_mistakes_are_named(cli, runs, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    status, _, notes = cli("plot", *arguments, runs)
    assert status == 1 and message in notes


def test_a_row_without_the_setting_is_a_horizontal_line(draw, runs):
    make_run(runs / "plain", cider=7, name="plain")
    (axes,) = draw("scores", runs, "--against", "model.depth").axes
    assert sorted(axes.get_xticks()) == [1, 4] and list(axes.lines[0].get_ydata()) == [7, 7]
    assert axes.containers[0].lines[0].get_xydata().tolist() == [[1, 14], [4, 44]]


def test_examples_are_of_the_test_split_only(cli, runs):
    status, _, notes = cli("plot", "examples", runs, "--split", "val")
    assert status != 0 and "No such option" in notes


def test_attention_of_a_sweep_suggests_its_jobs(cli, tmp_path):
    jobs = [{"folder": "3", "seed": 0, "overrides": {}}]
    write(tmp_path / "sweep.json", {"format_version": 1, "id": "a", "keys": [], "jobs": jobs})
    status, _, notes = cli("plot", "attention", tmp_path, "--out", tmp_path / "a.pdf")
    assert status == 1 and str(tmp_path / "3") in notes


def test_a_figure_that_breaks_is_only_a_note_for_the_dashboard(runs, monkeypatch, capsys):
    figures = {"curves": lambda *_: 1 / 0, "scores": sweep_dashboard.plot_scores}
    monkeypatch.setattr(sweep_dashboard, "FIGURES", figures)
    assert [*sweep_dashboard._figures(read_tables([runs], None, "test"))] == ["scores"]
    assert "curves: division by zero" in capsys.readouterr().err
