"""`tuwen serve` on a free port of loopback, for the length of a test."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import openai
import psutil
from helpers import PROJECT


@dataclass
class Server:
    process: psutil.Popen
    url: str
    client: openai.OpenAI
    folder: Path  # its working folder and its temporary one

    def log(self):
        return (self.folder / "server.log").read_text()

    def photos(self):
        walk = (Path(at, name) for at, _, names in os.walk(self.folder) for name in names)
        return [file for file in walk if file.name.startswith("photo ")]

    def worker(self):
        return max(self.process.children(), key=lambda child: child.memory_info().rss)

    @contextmanager
    def paused(self):
        (worker := self.worker()).suspend()
        try:
            yield
        finally:
            worker.resume()


@contextmanager
def served(folder, *arguments, key=None):
    command = [sys.executable, "-m", "tuwen", "serve", *map(str, arguments), "--port", "0"]
    variables = {name: value for name, value in os.environ.items() if name != "TUWEN_API_KEY"}
    variables |= {"PYTHONPATH": str(PROJECT), "TMPDIR": str(folder)}
    variables |= {"TUWEN_API_KEY": key} if key else {}
    with (folder / "server.log").open("w") as log:
        pipes = {"stdout": subprocess.PIPE, "stderr": log}
        process = psutil.Popen(command, cwd=folder, env=variables, text=True, **pipes)
    try:
        url = process.stdout.readline().strip()
        assert url.startswith("http://127.0.0.1:"), (folder / "server.log").read_text()
        direct = openai.DefaultHttpxClient(trust_env=False)  # through no proxy
        options = {"max_retries": 0, "timeout": 120, "http_client": direct}
        yield Server(
            process, url, openai.OpenAI(base_url=url, api_key=key or "none", **options), folder
        )
    finally:
        if process.is_running():
            process.terminate()
        process.communicate(timeout=60)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found
