"""From a request's body to a response's, without HTTP or a second process."""

import io
import json
from base64 import b64decode, encodebytes, urlsafe_b64encode
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

import pytest
from chats import CAPTIONER, PAINTER, STORYTELLER, messages
from diffusion_families import save_pipeline
from helpers import make_scenes
from openai.types import ImagesResponse
from openai.types.chat import ChatCompletion
from PIL import Image

import tuwen
from tuwen.pretrained.tiny import tiny_vlm
from tuwen.serving.inference import load_runner
from tuwen.serving.jobs import Refusal
from tuwen.serving.openai_requests import ChatRequest, ImageRequest
from tuwen.serving.openai_responses import chat_response, image_response
from tuwen.serving.settings import ModelSettings


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return make_scenes(tmp_path_factory.mktemp("photos"), ["a.jpg", "b.png", "c.webp"])


class Client:
    def __init__(self, model, folder, **settings):
        self.folder, self.runner = (
            folder,
            load_runner(ModelSettings(str(model), **settings), folder),
        )

    def job(self, **body):
        (ticket := Path(mkdtemp(dir=self.folder), "ticket")).touch()
        request = (ImageRequest if "prompt" in body else ChatRequest).parse(json.dumps(body))
        return request, request.job(ticket)

    def ask(self, **body):
        request, job = self.job(**body)
        [(_, result)] = self.runner.results({"only": job})
        if isinstance(result, Refusal):
            raise result
        if "prompt" in body:
            return ImagesResponse.model_validate_json(image_response(request, "m", result).body)
        return ChatCompletion.model_validate_json(chat_response(request, "m", result).body)

    def texts(self, **body):
        return [choice.message.content for choice in self.ask(**body).choices]

    def refusal(self, **body):
        with pytest.raises(Refusal) as refused:
            self.ask(**body)
        assert str(self.folder) not in refused.value.message
        return f"{refused.value.status} {refused.value.message}"


@pytest.fixture
def captions(tmp_path, english_run):
    return Client(english_run, tmp_path)


@pytest.mark.parametrize(
    ("asked", "search"),
    [
        ({}, {}),
        ({"temperature": 0, "top_p": 0.5, "seed": 1}, {}),
        ({"top_p": 1, "user": "a", "logprobs": False, "tools": [], "audio": None}, {}),
        ({"presence_penalty": 0.0, "response_format": {"type": "text"}, "max_tokens": 4096}, {}),
        ({"temperature": 2, "seed": 3, "n": 2}, {"sample": True, "temperature": 2, "n_best": 2}),
        ({"top_p": 0.99, "seed": 3 - 2**32}, {"sample": True, "top_p": 0.99}),
        ({"temperature": 1e-300}, {"beam_size": 1}),
        ({"top_p": 1e-300}, {"beam_size": 1}),
        ({"n": 5}, {"n_best": 5, "beam_size": 5}),
        ({"beam_size": 1, "must_exclude": "a"}, {"beam_size": 1, "must_exclude": ["a"]}),
    ],
)
def test_parameters_are_the_search_settings_of_that_meaning(captions, photos, asked, search):
    expected = next(captions.runner.model.candidates(photos[0], seed=3, **search))
    assert captions.texts(messages=messages(photos[0]), **asked) == [c.text for c in expected]


def test_a_cut_caption_says_so_unless_a_stop_ends_it_first(captions, photos):
    chat = {"messages": messages(photos[0]), "beam_size": 1}
    words = captions.texts(**chat)[0].split()
    cut = captions.ask(**chat, max_completion_tokens=2)
    assert (cut.choices[0].message.content.split(), cut.choices[0].finish_reason) == (
        words[:2],
        "length",
    )
    assert (cut.usage.completion_tokens, cut.usage.total_tokens) == (2, 2)
    (stopped,) = captions.ask(**chat, max_tokens=2, stop=["", "?", " "]).choices
    assert (stopped.message.content, stopped.finish_reason) == (words[0], "stop")


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"frequency_penalty": 0.5}, "400 frequency_penalty=0.5 is not supported"),
        ({"response_format": {"type": "json_object"}}, "400 response_format="),
        ({"temprature": 1}, "400 temprature is not supported. Did you mean temperature?"),
        ({"n": 17}, "400 n: Input should be less than or equal to 16"),
        ({"n": True}, "400 n: Input should be a valid integer"),
        ({"temperature": float("nan")}, "400 temperature: "),
        ({"repetition_penalty": 1e-300}, "400 repetition_penalty: "),
        ({"n": 3, "beam_size": 2}, "400 n_best=3 needs a beam_size"),
        ({"begin_with": "zebra"}, "400 "),
        ({"messages": [{"role": "user", "content": "Hello"}]}, "400 Send 1 to 10 photos"),
        ({"messages": [*messages(b"x"), {"role": "assistant", "content": "a"}]}, "400 Send one"),
        ({"messages": messages(b"x", b"y")}, "400 A captioner takes one photo, not 2"),
        ({"messages": messages(b"")}, "400 Photo 1: it is empty"),
        ({"messages": messages(b"%PDF")}, "400 Photo 1: it is not a picture"),
        ({"messages": messages("data:image/png;base64,狗")}, "400 Photo 1 is not valid base64"),
        ({"messages": messages("https://example.invalid/a.jpg")}, "400 Photo 1 is not a data URL"),
    ],
)
def test_what_cannot_be_honoured_is_refused(captions, photos, asked, message):
    assert captions.refusal(**{"messages": messages(photos[0])} | asked).startswith(message)


@pytest.mark.parametrize(
    "body", [b"", b"[]", b"{", b"\xff", b"[" * 9999, b'{"messages": "\\ud800"}']
)
def test_a_body_that_is_no_request_is_refused(body):
    with pytest.raises(Refusal) as refused:
        ChatRequest.parse(body)
    assert refused.value.status == 400


def test_no_path_is_opened(captions, photos):
    for url in (str(photos[0]), photos[0].as_uri()):
        assert "opens no path" in captions.refusal(messages=messages(url))


def test_a_photo_arrives_as_it_was_however_its_base64_is_written(captions, photos):
    content = photos[1].read_bytes()
    for text in (encodebytes(content), urlsafe_b64encode(content).rstrip(b"=")):
        _, job = captions.job(messages=messages(f"DATA:;base64,{text.decode()}"))
        assert job.photos[0].read_bytes() == content


def test_text_for_a_model_that_reads_none_is_refused_unless_the_server_ignores_it(captions, photos):
    plain = captions.texts(messages=messages(photos[0], text=" ", detail="low"))
    chats = [messages(photos[0], text="What is it?"), messages(photos[0], detail="high")]
    assert "takes no text" in captions.refusal(messages=chats[0])
    assert "takes no high detail" in captions.refusal(messages=chats[1])
    captions.runner.settings = replace(captions.runner.settings, ignore_prompts=True)
    assert [captions.texts(messages=chat) for chat in chats] == [plain, plain]


def test_the_servers_settings_are_each_requests_defaults(english_run, photos, tmp_path):
    search = {"sample": True, "temperature": 3.0}
    client, chat = Client(english_run, tmp_path, seed=5, search=search), messages(photos[0])
    model = client.runner.model
    assert client.texts(messages=chat) == [model.caption(photos[0], seed=5, **search)]
    assert client.texts(messages=chat, temperature=0) == [model.caption(photos[0])]


@pytest.mark.slow
def test_a_vision_language_model_is_asked_each_requests_prompt(photos, tmp_path):
    client = Client(tiny_vlm(), tmp_path, precision="float32", search={"max_length": 6})
    chats = {
        None: messages(photos[0]),
        "red square": messages(photos[0], text="red square"),
        "blue\ncircle": [
            {"role": "system", "content": "blue"},
            *messages(photos[0], text="circle"),
        ],
    }
    model = client.runner.model
    expected = {text: model.prompted(text).caption(photos[0], max_length=6) for text in chats}
    jobs = {text: client.job(messages=chat)[1] for text, chat in chats.items()}
    assert {text: found[0].text for text, found in client.runner.results(jobs)} == expected
    assert len(set(expected.values())) > 1
    assert "2,000 characters" in client.refusal(messages=messages(photos[0], text="a" * 2001))


def test_a_batch_survives_its_bad_requests(captions, photos, monkeypatch, capsys):
    model, sizes = captions.runner.model, []
    expected, candidates = model.caption(photos), model.candidates

    def spy(batch, *arguments, **search):
        sizes.append(len(batch))
        if any(Image.open(photo).format == "GIF" for photo in batch):
            raise MemoryError("the secret cause")
        return candidates(batch, *arguments, **search)

    monkeypatch.setattr(model, "candidates", spy)
    Image.open(photos[0]).save(gif := io.BytesIO(), "gif")
    sent = {"a": photos[0], "half": photos[0].read_bytes()[:900], "b": photos[1], "left": photos[2]}
    jobs = {name: captions.job(messages=messages(photo))[1] for name, photo in sent.items()}
    jobs["other"] = captions.job(messages=messages(photos[2]), beam_size=2)[1]
    jobs["left"].ticket.unlink()
    results = dict(captions.runner.results(jobs))
    assert [*results] == ["half", "left", "a", "b", "other"] and sizes == [2, 1]
    assert (results["half"].status, results["half"].code) == (400, "invalid_image")

    jobs["gif"] = captions.job(messages=messages(gif.getvalue()))[1]
    results = dict(captions.runner.results(jobs))
    assert [results[name][0].text for name in "ab"] == expected[:2]
    assert results["gif"].status == 500 and "secret" not in results["gif"].message
    assert capsys.readouterr().err.count("MemoryError: the secret cause") == 1


def test_a_story_is_that_of_its_seed(photos, tmp_path):
    client, chat = Client(STORYTELLER, tmp_path), messages(*photos)
    model, sampling = client.runner.model, {"sample": True, "temperature": 2}
    told = [model.tell(photos, seed, **sampling) for seed in (4, 5)]
    assert client.texts(messages=chat, temperature=2, seed=4, n=2) == told and told[0] != told[1]
    (choice,) = client.ask(messages=chat, temperature=2).choices
    assert choice.message.content == model.tell(photos, choice.seed, **sampling)
    (short,) = client.ask(messages=chat, temperature=0, max_tokens=7).choices
    assert short.message.content == model.tell(photos, sample=False, max_length=2)
    assert "need sampling" in client.refusal(messages=chat, temperature=0, n=2)
    assert "Photo 2: it is empty" in client.refusal(messages=messages(photos[0], b""))
    assert client.refusal(prompt="a bird").startswith("404 This model is a storyteller")


@pytest.mark.slow
def test_a_vision_language_model_tells_stories_if_it_is_served_as_that_kind(photos, tmp_path):
    search = {"max_length": 4, "best_of": 1}
    client = Client(tiny_vlm(), tmp_path, kind="storyteller", precision="float32", search=search)
    told = client.runner.model.prompted("red square").tell(photos, 1, **search)
    assert client.texts(messages=messages(*photos, text="red square"), seed=1) == [told]


def test_pictures_are_those_of_their_seeds(photos, tmp_path):
    client, prompt = Client(PAINTER, tmp_path), "a green circle on Mars"
    drawn = client.runner.model.draw(prompt, seed=7, count=2, truncation=1)
    size = f"{drawn[0].width}x{drawn[0].height}"
    answer = client.ask(prompt=prompt, seed=7, n=2, truncation=1, size=size, quality="standard")
    pictures = [Image.open(io.BytesIO(b64decode(each.b64_json))) for each in answer.data]
    assert [each.tobytes() for each in pictures] == [each.tobytes() for each in drawn]
    assert [each.info["seed"] for each in pictures] == ["7", "8"]
    assert (answer.size, answer.data[1].seed, answer.data[0].unknown_words) == (size, 8, ["mars"])

    (picture,) = client.ask(prompt=prompt, response_format="url", output_format="jpeg").data
    kind, _, content = picture.url.partition(",")
    assert kind == "data:image/jpeg;base64" and b64decode(content).startswith(b"\xff\xd8")
    assert f"400 This model draws at {size}" in client.refusal(prompt=prompt, size="1024x1024")
    for wrong in ("8192x8192", "8192", "large"):
        assert "400 size is a width and height" in client.refusal(prompt=prompt, size=wrong)
    assert "400 The model knows no word" in client.refusal(prompt="Mars")
    assert "400 background=" in client.refusal(prompt=prompt, background="transparent")
    assert "404 This model is a painter" in client.refusal(messages=messages(photos[0]))


@pytest.mark.parametrize(("model", "method"), [(STORYTELLER, "story"), (PAINTER, "paint")])
def test_no_more_is_made_once_the_client_has_left(model, method, photos, tmp_path, monkeypatch):
    client, calls = Client(model, tmp_path), []
    chat = {"messages": messages(photos[0]), "temperature": 1}
    _, job = client.job(n=16, **({"prompt": "a green circle"} if model == PAINTER else chat))
    make = getattr(client.runner.model, method)

    def leave(*arguments, **search):
        calls.append(method)
        job.ticket.unlink(missing_ok=True)
        return make(*arguments, **search)

    monkeypatch.setattr(client.runner.model, method, leave)
    [(_, result)] = client.runner.results({"only": job})
    assert len(calls) == 1 and result.status == 499


@pytest.mark.slow
def test_a_pipeline_of_diffusers_draws_at_the_size_asked_for_or_says_that_it_cannot(tmp_path):
    client = Client(save_pipeline("flux", tmp_path / "flux"), tmp_path, steps=1, size="16")
    assert [client.ask(prompt="a", size=s).size for s in ("auto", "32X16")] == ["16x16", "32x16"]
    assert "draws at 16x16, not 18x18" in client.refusal(prompt="a", size="18x18")


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (CAPTIONER, {"prompt": "Describe it."}, "for a vision-language model"),
        (CAPTIONER, {"search": {"temperature": 2}}, "--sample"),
        (CAPTIONER, {"kind": "painter"}, "not a painter"),
        (PAINTER, {"search": {"beam_size": 2}}, "no search setting"),
    ],
)
def test_wrong_settings_stop_the_server_from_starting(tmp_path, model, settings, message):
    with pytest.raises(tuwen.UserError, match=message):
        Client(model, tmp_path, **settings)
