"""`experiment=vlm_lora` beside transformers' Trainer with peft, from an empty cache.

python benchmarks/lora.py COCO [--photos 8] [--epochs 3]

A step is one photo with all its captions. Both sides have the same weights, precision, adapter and
optimiser. Loading the model is left out; filling the cache is not.
"""

import argparse
import os
import time
from tempfile import TemporaryDirectory
from typing import Any

import pytorch_lightning as pl
import torch
import transformers
from hydra.utils import instantiate
from torch.nn import functional as F
from torch.utils.data import DataLoader

from tuwen.captioning.vlm.batches import VLMDataset
from tuwen.data.records import Record
from tuwen.experiment.composition import ConfigLoader
from tuwen.experiment.stage_training import Stages
from tuwen.training.task import Setup
from tuwen.vision.photos import load_photo

CPU, IGNORED = torch.device("cpu"), -100


def whole_texts(prompter: Any, record: Record) -> dict[str, torch.Tensor]:
    """As transformers' manual has it, with labels on the answers alone."""
    processor, parts = (
        prompter.processor,
        [{"type": "image"}, {"type": "text", "text": prompter.prompt}],
    )
    turns = [
        [
            {"role": "user", "content": parts},
            {"role": "assistant", "content": [{"type": "text", "text": text}]},
        ]
        for text in record.captions
    ]
    texts = [text.rstrip("\n") for text in processor.apply_chat_template(turns)]
    photos = [[load_photo(record.path)]] * len(texts)
    batch = processor(
        text=texts, images=photos, padding=True, return_tensors="pt", **prompter.options
    )
    left = batch["attention_mask"].flip(1).cumsum(1).flip(1)  # tokens to the text's end
    lengths = torch.tensor([len(answer) for answer in prompter.answers(record.captions)])
    is_answer = (left <= lengths[:, None]) & batch["attention_mask"].bool()
    batch["labels"] = batch["input_ids"].masked_fill(~is_answer, IGNORED)
    return dict(batch)


def built(config: Any) -> tuple[Any, list[Record]]:
    module, data = instantiate(config.model), instantiate(config.data)
    module.build(Setup(data, CPU, Stages()))
    module.pipeline.to(CPU)
    return module, data.photos_of()["train"]


def ours(config: Any, epochs: int) -> tuple[float, float]:
    """Seconds, and the trained model's loss."""
    (module, records), started = built(config), time.perf_counter()
    rows = [(record, module.pipeline.prompter.answers(record.captions)) for record in records]
    dataset = VLMDataset(rows, module.pipeline.input_reader(records))
    quiet: Any = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = pl.Trainer(accelerator="cpu", max_epochs=epochs, limit_val_batches=0, **quiet)
    trainer.fit(module, DataLoader(dataset, collate_fn=dataset.collate))
    seconds = time.perf_counter() - started
    with torch.no_grad():
        logits, targets, _ = module.next_tokens(dataset.collate([0]), None)
    return seconds, F.cross_entropy(logits.float(), targets).item()


def theirs(config: Any, epochs: int, folder: str) -> tuple[float, float]:
    (module, records), started = built(config), time.perf_counter()
    model, prompter = module.pipeline.adapter, module.pipeline.prompter
    settings = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=1,
        num_train_epochs=epochs,
        learning_rate=config.optimizer.lr,
        weight_decay=config.optimizer.weight_decay,
        lr_scheduler_type="constant",
        max_grad_norm=0,
        train_sampling_strategy="sequential",
        remove_unused_columns=False,
        save_strategy="no",
        report_to="none",
        use_cpu=True,
    )
    transformers.Trainer(model, settings, lambda one: whole_texts(prompter, *one), records).train()
    seconds = time.perf_counter() - started
    with torch.no_grad():
        return seconds, model(**whole_texts(prompter, records[0])).loss.item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", metavar="COCO")
    parser.add_argument("--photos", type=int, default=8)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("settings", nargs="*", help="such as model.precision=float32")
    options = parser.parse_intermixed_args()
    data = ["data=coco", f"data.root={options.root}", f"data.max_photos={options.photos}"]
    steady = ["scheduler=constant", "scheduler.warmup_steps=0"]
    config = ConfigLoader().compose(["experiment=vlm_lora", *data, *steady, *options.settings])
    with TemporaryDirectory() as folder:
        os.environ["TUWEN_CACHE"] = folder
        found = {
            "tuwen": ours(config, options.epochs),
            "Trainer": theirs(config, options.epochs, folder),
        }
    for name, (seconds, loss) in found.items():
        print(f"{name}: {seconds:.1f} s, and then a loss of {loss:.4f} on the first photo")


if __name__ == "__main__":
    main()
