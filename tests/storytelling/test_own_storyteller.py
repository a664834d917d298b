"""A stored storyteller that has only what docs/api.md asks of one."""

import json

import pytest
from helpers import make_photos

from tuwen.decoding.search import Search
from tuwen.storage.loading import Loader
from tuwen.storage.model_folder import write_model
from tuwen.storytelling.pipeline import Story, Storyteller
from tuwen.storytelling.scene import Scene


class NamesThePhotos(Storyteller):
    search = Search()

    def to(self, device):
        return self

    def story(self, photos, seed=0, **search):
        sentences = [f"This is {photo.stem}." for photo in photos]
        return Story(sentences, [Scene(photo.name) for photo in photos])


LOADER = Loader(
    "storyteller", "tuwen story", "tuwen.storytelling.task.StoryTask", lambda *_: NamesThePhotos()
)


@pytest.fixture
def command(tmp_path):
    write_model(tmp_path / "model", "storyteller", {"loader": f"{__name__}.LOADER"}, {})
    make_photos(tmp_path, ["a.jpg", "b.jpg"])
    return "story", tmp_path / "model", tmp_path / "a.jpg", tmp_path / "b.jpg"


@pytest.mark.parametrize("options", [[], ["--raw"]])
def test_the_command_tells_its_story(cli, command, options):
    status, out, _ = cli(*command, "--allow-custom-code", *options)
    assert (status, out) == (0, "This is a. This is b.\n")


def test_the_command_prints_its_sentences_as_json(cli, command):
    _, out, _ = cli(*command, "--allow-custom-code", "--json")
    assert json.loads(out)["sentences"] == ["This is a.", "This is b."]


def test_a_file_of_concepts_is_refused(cli, command):
    status, _, error = cli(*command, "--allow-custom-code", "--concepts", "concepts.json")
    assert status == 1 and "reads no concepts" in error
