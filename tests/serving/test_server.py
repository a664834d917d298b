"""`tuwen serve` in its own processes, through the `openai` package."""

import http.client
import json
import os
import signal
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from urllib.parse import urlsplit

import openai
import psutil
import pytest
from chats import CAPTIONER, PAINTER, messages
from helpers import make_scenes, run_python
from servers import served, wait_until

import tuwen

pytestmark = pytest.mark.slow
KEY = "a-key-for-this-test"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return make_scenes(tmp_path_factory.mktemp("photos"), [f"{n}.jpg" for n in range(4)])


@pytest.fixture(scope="module")
def server(english_run, tmp_path_factory):
    options = "--name", "own/model", "--queue-size", 4, "--max-request-mb", 0.1
    with served(tmp_path_factory.mktemp("server"), english_run, *options, key=KEY) as running:
        yield running


def ask(server, photo, **more):
    return server.client.chat.completions.create(
        model="own/model", messages=messages(photo), **more
    )


def status_of(future):
    return future.exception().status_code if future.exception() else 200


def raw(server, method, path, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=60)
    usual = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
    connection.request(method, path, body, usual | headers)
    return connection


def test_it_gives_the_command_lines_captions_whole_or_streamed(server, photos, english_run):
    model = tuwen.load(english_run)
    with ThreadPoolExecutor(4) as clients:
        answers = clients.map(lambda photo: ask(server, photo), photos)
        assert [each.choices[0].message.content for each in answers] == model.caption(photos)
    with server.client.chat.completions.stream(
        model="own/model", messages=messages(photos[0]), n=2, stream_options={"include_usage": True}
    ) as stream:
        whole = stream.get_final_completion()
    best = next(model.candidates(photos[0], n_best=2))
    assert [(c.message.content, c.finish_reason) for c in whole.choices] == [
        (caption.text, "stop") for caption in best
    ]
    assert whole.usage.completion_tokens == sum(len(caption.words) for caption in best)
    assert [each.id for each in server.client.models.list()] == ["own/model"]
    assert server.client.models.retrieve("own/model").owned_by == "tuwen"


def test_errors_have_their_status_and_openais_body(server, photos):
    with pytest.raises(openai.BadRequestError, match="Photo 1: it is not a picture") as bad:
        ask(server, b"text", stream=True)
    assert (bad.value.code, bad.value.type) == ("invalid_image", "invalid_request_error")
    with pytest.raises(openai.NotFoundError, match="has the model 'own/model', not 'other'"):
        server.client.chat.completions.create(model="other", messages=messages(photos[0]))
    with pytest.raises(openai.AuthenticationError):
        server.client.with_options(api_key="wrong").models.list()
    with pytest.raises(openai.APIStatusError, match=r"413.*up to 0\.1 MB"):
        ask(server, bytes(20_000_000))
    chat = "POST", "/v1/chat/completions"
    for status, connection in {
        413: raw(server, *chat, iter([bytes(60_000)] * 3)),  # with no Content-Length
        415: raw(server, *chat, "{}", **{"content-type": "text/plain"}),
        400: raw(server, *chat, "{"),
        405: raw(server, "GET", chat[1]),
        404: raw(server, "GET", "/docs"),
    }.items():
        response = connection.getresponse()
        assert response.status == status and json.load(response)["error"]["message"]
    assert raw(server, "GET", "/health", authorization="").getresponse().status == 200
    assert server.photos() == [] and "Traceback" not in server.log()


def test_a_full_queue_refuses_the_newcomer_and_loses_no_other(server, photos):
    with ThreadPoolExecutor(5) as clients, server.paused():
        sent = [clients.submit(ask, server, photos[0]) for _ in range(5)]
        (refused,) = wait(sent, 60, FIRST_COMPLETED).done
    assert sorted(map(status_of, sent)) == [200, 200, 200, 200, 429]
    assert refused.exception().response.headers["retry-after"] == "2"


def test_a_request_whose_client_left_is_withdrawn(server, photos):
    with server.paused():
        body = json.dumps({"messages": messages(photos[0])})
        connection = raw(server, "POST", "/v1/chat/completions", body)
        (photo,) = wait_until(server.photos)
        connection.close()
        wait_until(lambda: not photo.with_name("ticket").exists())
    wait_until(lambda: not server.photos())
    assert "Traceback" not in server.log()


def test_a_killed_model_fails_its_requests_at_once_and_starts_again(server, photos):
    before = ask(server, photos[0]).choices
    with ThreadPoolExecutor(1) as clients:
        server.worker().suspend()
        lost = clients.submit(ask, server, photos[0])
        wait_until(server.photos)
        server.worker().kill()
        assert status_of(lost) == 503
    wait_until(lambda: raw(server, "GET", "/health").getresponse().status == 503)
    wait_until(lambda: raw(server, "GET", "/health").getresponse().status == 200)
    assert ask(server, photos[0]).choices == before
    assert "was ended by SIGKILL" in server.log()


def test_the_key_shows_nowhere_and_only_the_model_has_torch(server):
    processes = [server.process, *server.process.children()]
    assert KEY not in server.log() + str([each.cmdline() for each in processes])
    has_torch = [p for p in processes if any("libtorch" in m.path for m in p.memory_maps())]
    assert has_torch == [server.worker()]


def test_ctrl_c_finishes_the_waiting_requests_and_leaves_nothing(tmp_path):
    with served(tmp_path, PAINTER) as server, ThreadPoolExecutor(1) as clients:
        events = server.client.images.generate(model="gan", prompt="a circle", n=2, stream=True)
        assert [event.type for event in events] == ["image_generation.completed"] * 2
        children = server.process.children(recursive=True)
        with server.paused():
            waiting = clients.submit(server.client.images.generate, prompt="a circle")
            wait_until(lambda: [*tmp_path.rglob("ticket")])
            for process in (server.process, *children):  # as a terminal does
                process.send_signal(signal.SIGINT)
            wait_until(lambda: "Finishing" in server.log())
        assert waiting.result().data[0].b64_json and server.process.wait(60) == 0
        wait_until(lambda: all(map(has_ended, children)))
    assert "Traceback" not in server.log()
    assert not [*tmp_path.glob("*.py"), *tmp_path.glob("tuwen-*")]


@pytest.mark.parametrize("stop", ["SIGTERM to all", "SIGKILL"])
def test_no_process_outlives_the_command(tmp_path, stop):
    with served(tmp_path, CAPTIONER) as server:
        children = server.process.children(recursive=True)
        for process in (*children * stop.endswith("all"), server.process):
            process.send_signal(signal.Signals[stop.split()[0]])
        assert server.process.wait(60) == (0 if stop.endswith("all") else -signal.SIGKILL)
        wait_until(lambda: all(map(has_ended, children)))
    assert "Traceback" not in server.log() and not [*tmp_path.glob("tuwen-*")]


def test_a_model_that_cannot_load_ends_it_with_one_line(tmp_path):
    ended = run_python("-m", "tuwen", "serve", tmp_path / "absent", "--port", 0)
    assert (ended.returncode, ended.stdout) == (1, "")
    assert ended.stderr.startswith(f"Error: {tmp_path}{os.sep}absent does not exist.")
    assert ended.stderr.count("\n") == 1


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
