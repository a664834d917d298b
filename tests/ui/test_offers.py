import shutil

import pytest

from tuwen.storage.model_folder import SHIPPED_MODELS
from tuwen.ui.offers import offers
from tuwen.ui.registry import ModelRegistry
from tuwen.ui.wording import LANGUAGES, wording


@pytest.fixture(autouse=True)
def no_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("language", "order"),
    [("en", "everyday en zh zh_flickr8k"), ("zh", "zh zh_flickr8k everyday en")],
)
def test_the_widest_model_of_the_pages_language_is_first(language, order):
    assert [each.name for each in offers(ModelRegistry(), "captioner", language)] == order.split()


@pytest.mark.parametrize("language", LANGUAGES)
def test_narrator_comes_before_the_papers_storyteller(language):
    found = offers(ModelRegistry(), "storyteller", language)
    assert [(each.name, each.takes_prompt) for each in found] == [
        ("narrator", True),
        ("vist", False),
    ]


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_shipped_model_has_a_line(language):
    assert all(wording(language)[f"about {name}"] for name in SHIPPED_MODELS)


def test_a_run_with_a_shipped_name_is_described_by_its_own_card(tmp_path):
    shutil.copytree(SHIPPED_MODELS["zh"], tmp_path / "runs/everyday/model")
    *_, own = offers(ModelRegistry(), "captioner", "en")
    assert own == ("everyday", "everyday\nTrained on the dataset “coco_cn”.", False)
