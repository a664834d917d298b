"""`tuwen serve` under eight clients, a tenth of whose requests are bad, beside `tuwen caption`.

python benchmarks/serving.py MODEL PHOTOS [--requests 400] [--clients 8]

The two take turns, so that whatever else the machine does slows them alike. Loading the model is
not timed. The status is 1 if any request is lost or gets a wrong answer.
"""

import argparse
import json
import subprocess
import sys
import time
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import openai
import psutil

from tuwen.vision.photos import find_photos

ROUNDS, BATCH_SIZE, MAX_MEGABYTES = 5, 16, 20
FAULTS = ("truncated", "not a photo", "empty", "an address", "too large", "unsupported parameter")


class Request(NamedTuple):
    photo: Path
    fault: str | None


@dataclass
class Cost:
    photos: int = 0
    seconds: float = 0
    cpu_seconds: float = 0

    @contextmanager
    def of(self, command: psutil.Process) -> Iterator[None]:
        def cpu() -> float:
            return sum(sum(each.cpu_times()[:2]) for each in family(command))

        started, used = time.perf_counter(), cpu()
        yield
        self.seconds += time.perf_counter() - started
        self.cpu_seconds += cpu() - used

    @property
    def rates(self) -> tuple[float, float]:
        return self.photos / self.seconds, self.photos / self.cpu_seconds


def family(command: psutil.Process) -> list[psutil.Process]:
    return [command, *command.children(recursive=True)]


@contextmanager
def running(*arguments: object) -> Iterator[psutil.Popen]:
    command = [sys.executable, "-m", "tuwen", *map(str, arguments)]
    with psutil.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield process
        finally:
            process.resume()
            process.terminate()


def send(client: openai.OpenAI, request: Request) -> tuple[int, str]:
    """The status, which is 0 for a lost request, and the caption or the error."""
    photo, fault = request.photo.read_bytes(), request.fault
    broken = {"truncated": photo[: len(photo) // 2], "not a photo": b"text", "empty": b""}
    photo = bytes(MAX_MEGABYTES * 10**6) if fault == "too large" else broken.get(fault or "", photo)
    url = f"data:image/jpeg;base64,{b64encode(photo).decode()}"
    part = {"url": "https://example.invalid/a.jpg" if fault == "an address" else url}
    chat: Any = [{"role": "user", "content": [{"type": "image_url", "image_url": part}]}]
    try:
        answer = client.chat.completions.create(
            model="served", messages=chat, logprobs=fault == "unsupported parameter"
        )
    except openai.APIError as error:
        return getattr(error, "status_code", 0), str(error)
    return 200, answer.choices[0].message.content or ""


def plan(photos: Sequence[Path], count: int) -> list[Request]:
    if len(photos) < count:
        sys.exit(f"{count} requests need as many photos, and there are {len(photos)}.")
    faults = (FAULTS[n // 10 % len(FAULTS)] if n % 10 == 5 else None for n in range(count))
    return [*map(Request, photos, faults)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("photos", type=Path)
    parser.add_argument("--requests", type=int, default=400)
    parser.add_argument("--clients", type=int, default=8)
    options = parser.parse_args()
    requests = plan(find_photos(options.photos), options.requests)
    good = [request.photo for request in requests if not request.fault]
    limits = "--name", "served", "--port", 0, "--max-request-mb", MAX_MEGABYTES
    serving, captioning, idle = Cost(), Cost(), Cost()
    answers, megabytes = list[tuple[int, str]](), []
    with (
        running("serve", options.model, *limits) as server,
        running("caption", options.model, *good, "--json") as command,
        ThreadPoolExecutor(options.clients) as clients,
    ):
        lines = [*islice(command.stdout, BATCH_SIZE)]
        command.suspend()
        url, direct = server.stdout.readline().strip(), openai.DefaultHttpxClient(trust_env=False)
        client = openai.OpenAI(base_url=url, api_key="none", max_retries=0, http_client=direct)
        # Whole batches, and never the last, after which the command ends.
        batches = (len(good) - 1) // BATCH_SIZE - 1
        for turn in range(ROUNDS):
            share = requests[turn * len(requests) // ROUNDS : (turn + 1) * len(requests) // ROUNDS]
            with serving.of(server):
                answers += clients.map(lambda request: send(client, request), share)
            megabytes.append(sum(each.memory_info().rss for each in family(server)) / 1e6)
            count = len(range(turn, batches, ROUNDS)) * BATCH_SIZE
            with captioning.of(command), idle.of(server):
                command.resume()
                lines += islice(command.stdout, count)
                command.suspend()
            captioning.photos += count
        command.resume()
        lines += command.stdout
    serving.photos = len(good)

    expected = {Path(line["image"]): line["caption"] for line in map(json.loads, lines)}
    outcomes = Counter[str]()
    for (photo, fault), (status, text) in zip(requests, answers, strict=True):
        wanted = (413 if fault == "too large" else 400) if fault else 200
        is_right = status == wanted and (fault or text == expected[photo])
        outcomes[f"{fault or 'good'}, {status}" if is_right else "lost or wrong"] += 1
        if not is_right:
            print(f"{photo} ({fault or expected[photo]}): {status} {text}")
    print("Requests:", dict(outcomes))
    print("The server's MB after each round:", [round(each) for each in megabytes])
    print(f"Idle, it uses {idle.cpu_seconds / idle.seconds:.1%} of a core.")
    for unit, ours, theirs in zip(
        ("second", "CPU-second"), serving.rates, captioning.rates, strict=True
    ):
        print(f"Captions a {unit}: serve {ours:.2f}, caption {theirs:.2f}: {ours / theirs:.0%}")
    sys.exit(int("lost or wrong" in outcomes))


if __name__ == "__main__":
    main()
