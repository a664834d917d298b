"""The speeds on the results page. OMP_NUM_THREADS sets the threads.

python benchmarks/speed.py [PART...] [--repeats 5]
"""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import workloads
from PIL import Image
from pycocoevalcap.cider.cider import Cider
from timing import Work, race

from tuwen.captioning.decoder_captioner import DecoderCaptioner
from tuwen.captioning.networks.deep_nic import DeepNICDecoder
from tuwen.decoding.search import Search
from tuwen.hardware import has_fast_bfloat16
from tuwen.memory import reuse_freed_memory
from tuwen.metrics.cider_d import CiderD, padded
from tuwen.text.tokenizers import Tokenizer
from tuwen.text.vocabulary import Vocabulary
from tuwen.vision.backbone import Backbone

Race = tuple[str, int, dict[str, Work]]  # a title, the items in one piece of work, and the rivals


def search() -> Iterator[Race]:
    work = workloads.searching(workloads.transformer(), workloads.features())
    yield "Beam 3, Transformer 4 x 512, photos", workloads.PHOTOS, {"tuwen": work}


def training() -> Iterator[Race]:
    count = workloads.PHOTOS * workloads.CAPTIONS_EACH
    batch = workloads.features(), workloads.sentences(count)
    for decoder in (workloads.transformer, workloads.adaptive_attention):
        rivals = {"float32": workloads.training(decoder(), *batch, bfloat16=False)}
        if has_fast_bfloat16(torch.device("cpu")):
            rivals["bfloat16"] = workloads.training(decoder(), *batch, bfloat16=True)
        yield f"Training {decoder.__name__}, captions", count, rivals


def reward() -> Iterator[Race]:
    """Five samples of each of 24 photos. Only tuwen looks up the frequencies of 6,000 photos."""
    corpus = [workloads.sentences(5) for _ in range(6000)]
    samples, owners = workloads.sentences(120), torch.arange(120) // 5
    references = padded([words for captions in corpus[:24] for words in captions])
    batch = padded(samples), references, owners[:, None] == owners

    def texts(sentences: list[list[int]]) -> list[str]:
        return [" ".join(map(str, words)) for words in sentences]

    truths = {n: texts(corpus[n // 5]) for n in range(120)}
    candidates = {n: texts([words]) for n, words in enumerate(samples)}
    rivals: dict[str, Work] = {
        "pycocoevalcap": partial(Cider().compute_score, truths, candidates),
        "tuwen": partial(CiderD(workloads.WORDS, corpus), *batch),
    }
    yield "CIDEr-D, batches", 1, rivals


def epoch() -> Iterator[Race]:
    from epochs import Epochs

    # The cpu preset's model, with captions enough for a batch of Flickr8k's size.
    frozen = ["backbone=tiny_cnn", "backbone.finetune=false", "scoring.tokenizer=space"]
    epochs = Epochs("experiment=transformer_vba_rpa", "preset=cpu", "data.batch_size=60", *frozen)
    yield (
        "The Transformer of preset=cpu, epochs",
        1,
        {"bare loop": epochs.bare, "tuwen": epochs.whole},
    )


def gan() -> Iterator[Race]:
    from epochs import Epochs

    size = ["experiment=dfgan_cbam", "model.image_size=64", "model.width=16", "data.batch_size=16"]
    run = partial(Epochs, *size, "trainer.limit_train_batches=16")
    plain = ["trainer.precision=32-true", "+optimizer.foreach=false", "model.penalty_every=1"]
    rivals: dict[str, Work] = {
        "plain float32": run(*plain).whole,
        "tuwen": run("model.penalty_every=1").whole,
        "with the penalty every fourth step": run("model.penalty_every=4").whole,
    }
    yield "The GAN at 64 px, steps", 16, rivals


def start() -> Iterator[Race]:
    def python(*words: str) -> Work:
        return partial(subprocess.run, [sys.executable, *words], capture_output=True, check=True)

    rivals = {
        "import torch": python("-c", "import torch"),
        "tuwen --help": python("-m", "tuwen", "--help"),
    }
    yield "Starts", 1, rivals


def photo_sizes() -> Iterator[Race]:
    """Deep-NIC's table 4: from a JPEG file to its caption, one at a time, with random weights."""
    backbone = Backbone("torchvision", "inception_v3", pretrained=False)
    vocabulary = Vocabulary([f"w{n}" for n in range(workloads.WORDS - 4)])
    rest = vocabulary, Tokenizer("space"), Search(max_length=12)
    decoder = partial(DeepNICDecoder, len(vocabulary), backbone.shape)
    decoders = {
        "NIC": decoder(cell="lstm", depth=1, word_size=None, batch_norm=False),
        "Deep-NIC": decoder(),
    }
    captioners = {
        name: DecoderCaptioner(backbone, each.eval(), *rest) for name, each in decoders.items()
    }
    with TemporaryDirectory() as folder:
        for width in (1200, 3000, 4800):
            grain = np.random.default_rng(0).normal(128, 16, (width * 3 // 4, width, 3))
            photo = Path(folder, f"{width}.jpg")
            Image.fromarray(grain.clip(0, 255).astype(np.uint8)).save(photo, quality=90)
            rivals: dict[str, Work] = {n: partial(c.caption, photo) for n, c in captioners.items()}
            yield f"A JPEG of {photo.stat().st_size / 1e6:.1f} MB, photos", 1, rivals


PARTS = {part.__name__: part for part in (search, training, reward, epoch, gan, start, photo_sizes)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"{', '.join(unknown)} is not one of {', '.join(PARTS)}")
    reuse_freed_memory()
    print(f"torch {torch.__version__}, threads: {torch.get_num_threads()}")
    for name in options.parts or PARTS:
        torch.manual_seed(0)
        for title, count, rivals in PARTS[name]():
            times = race(rivals, options.repeats)
            print(f"{title} a second")
            for rival, seconds in times.items():
                ratio = next(iter(times.values())) / seconds
                print(f"  {rival}: {count / seconds:.3g} ({ratio:.2f}x)", flush=True)


if __name__ == "__main__":
    main()
