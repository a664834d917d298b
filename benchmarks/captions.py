"""The CPU time of a caption on one thread, in tuwen and in its peers, at one tile a photo.

python benchmarks/captions.py PHOTOS tuwen everyday [--precision float32]
python benchmarks/captions.py PHOTOS transformers MERGED_FOLDER
python benchmarks/captions.py PHOTOS llama.cpp MODEL.gguf --mmproj MMPROJ.gguf

The peers take the adapter merged into its base, and llama-server must be on the PATH. Loading and
a first photo are left out. To time another version of tuwen, put its folder in PYTHONPATH.
"""

import argparse
import base64
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import requests
import torch

import tuwen

PROMPT, MAX_TOKENS = "Describe this photo in one short sentence.", 64  # the prompt of `everyday`
Engine = Callable[[Sequence[Path]], list[str]]


def question(image: dict[str, object]) -> list[dict[str, object]]:
    return [{"role": "user", "content": [image, {"type": "text", "text": PROMPT}]}]


@contextmanager
def in_tuwen(options: argparse.Namespace) -> Iterator[Engine]:
    model: Any = tuwen.load(options.model, "cpu", precision=options.precision)
    yield lambda photos: [
        found[0].text for found in model.candidates(photos, max_length=MAX_TOKENS)
    ]


@contextmanager
def in_transformers(options: argparse.Namespace) -> Iterator[Engine]:
    """In float32, since the checkpoint's own bfloat16 is emulated on many processors."""
    from transformers import pipeline

    dtype = options.precision or "float32"
    captioner = pipeline("image-text-to-text", options.model, device="cpu", dtype=dtype)
    captioner.processor.image_processor.do_image_splitting = False
    captioner.processor.tokenizer.padding_side = "left"

    def caption(photos: Sequence[Path]) -> list[str]:
        chats = [question({"type": "image", "path": str(photo)}) for photo in photos]
        settings = {"max_new_tokens": MAX_TOKENS, "return_full_text": False}
        found = captioner(text=chats, batch_size=len(photos), **settings)
        return [answers[0]["generated_text"] for answers in found]

    yield caption


@contextmanager
def in_llama_cpp(options: argparse.Namespace) -> Iterator[Engine]:
    """Each photo has a slot of its own, so that the server batches them too."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, slots = f"http://127.0.0.1:{port}", options.photos
    command = ["llama-server", "--model", options.model, "--mmproj", options.mmproj]
    command += f"--port {port} --threads 1 --threads-batch 1".split()
    command += f"--parallel {slots} --ctx-size {256 * slots} --cache-ram 0 --log-disable".split()

    def ask(photo: Path) -> str:
        url = f"data:image/jpeg;base64,{base64.b64encode(photo.read_bytes()).decode()}"
        chat = question({"type": "image_url", "image_url": {"url": url}})
        request: dict[str, Any] = {"messages": chat, "temperature": 0, "max_tokens": MAX_TOKENS}
        response = requests.post(f"{address}/v1/chat/completions", json=request)
        response.raise_for_status()
        reply = response.json()
        text = reply["choices"][0]["message"]["content"]
        return f"{text} ({reply['usage']['prompt_tokens']} tokens read)"  # each tile adds 64

    def is_ready() -> bool:
        try:
            return requests.get(f"{address}/health").ok
        except requests.ConnectionError:
            return False

    with subprocess.Popen(command) as server, ThreadPoolExecutor(slots) as clients:
        try:
            while server.poll() is None and not is_ready():
                time.sleep(1)
            yield lambda photos: [*clients.map(ask, photos)]
        finally:
            server.kill()


def cpu_seconds() -> float:
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:2]) for process in [own, *own.children()])


def main() -> None:
    engines = {"tuwen": in_tuwen, "transformers": in_transformers, "llama.cpp": in_llama_cpp}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="PHOTOS", type=Path, help="of JPEG files")
    parser.add_argument("engine", choices=engines)
    parser.add_argument("model")
    parser.add_argument("--photos", type=int, default=8)
    parser.add_argument("--precision")
    parser.add_argument("--mmproj", help="for llama.cpp: the image side")
    options = parser.parse_args()
    torch.set_num_threads(1)
    first, *photos = sorted(options.folder.glob("*.jpg"))[: 1 + options.photos]
    with engines[options.engine](options) as caption:
        caption([first])
        started = cpu_seconds()
        captions = caption(photos)
        seconds = (cpu_seconds() - started) / len(photos)
    print(*captions, f"{options.engine}: {seconds:.2f} s a photo", sep="\n")


if __name__ == "__main__":
    main()
