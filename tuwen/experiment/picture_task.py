"""The parts of a run that are particular to drawing pictures from text."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from omegaconf import DictConfig
from pytorch_lightning import seed_everything
from torch import Tensor

from tuwen.data.picture_batches import PictureDataset, PromptDataset
from tuwen.errors import require, require_choice
from tuwen.experiment.building import blaming, build, factory, plain
from tuwen.experiment.task import Task
from tuwen.experiment.text_encoder_stage import TextEncoderStage
from tuwen.networks.generator import Generator
from tuwen.networks.text_encoders import TextEncoder
from tuwen.pipelines.painter import Painter, encode_texts
from tuwen.pipelines.picture_evaluation import PictureEvaluation, PictureJudge
from tuwen.stages import cached_folder, weights_fingerprint
from tuwen.training.optimization import Optimization
from tuwen.vision.pixel_cache import cache_pixels

CROP_ROOM = 76 / 64  # photos are kept this much larger than they are cropped, as in DF-GAN
GENERATOR_SETTINGS = (
    *("image_size", "width", "noise_size", "condition_size"),
    *("conditioning_augmentation", "cbam", "cbam_residual", "noise_in_blocks", "tanh"),
)


class PictureTask(Task):
    def __init__(self, config: DictConfig, data: Any) -> None:
        require(not config.init_from, "init_from is for captioners.")
        require(not config.trainer.gradient_clip_val, "The GAN has no trainer.gradient_clip_val.")
        self.config, self.data, self.records = config, data, data.load()
        self.training_set = f"{len(self.records['train']):,} photos"
        network = config.scoring.network
        distance = "val/fid" if network == "inception" else f"val/fd_{network}"
        require_choice("monitor", config.monitor, ["auto", distance])
        config.monitor, config.monitor_mode = distance, "min"

    def prepare(self, device: torch.device) -> Any:
        """All that can refuse a setting is built before the stages, which take long."""
        config, training = self.config, self.records["train"]
        with blaming("scoring"):
            self.judge = judge = PictureJudge(device, **config.scoring)
        prompts = [prompt.text for prompt in judge.prompts(self.records["val"], "val")]
        self.stage = TextEncoderStage(config, self.data)
        module = self._module(self.stage.encoder)
        painter, size = module.painter, module.generator.image_size

        for split in ("val", "test"):
            judge.rehearse(painter, self.records[split], split)
        self.stage.train(device)
        captions = [text for record in training for text in record.captions]
        sentences = _cached_sentences(painter.text_encoder, captions).float()
        if config.text_encoder.standardize:
            painter.centre = sentences.mean(0)
            painter.spread = (sentences - painter.centre).square().mean().sqrt().item() or 1.0
        sentences = sentences.sub_(painter.centre).div_(painter.spread).half()
        kept_size = round(size * CROP_ROOM) if self.data.augment else size
        pixels = cache_pixels({record.key: record.picture for record in training}, kept_size)
        self.data.datasets = {
            "train": PictureDataset(training, pixels, sentences, size, self.data.augment),
            "val": PromptDataset(painter.sentences(prompts)),
        }
        module.real_features = judge.real_features(self.records["val"], size)
        module.shown_prompts = prompts
        if config.trainer.accumulate_grad_batches > 1:  # it gets a step's batches as one
            module.part_size = self.data.batch_size
            self.data.batch_size *= config.trainer.accumulate_grad_batches
        return module

    def evaluate(self, painter: Painter, split: str) -> PictureEvaluation:
        training, protocol = self.records["train"], self.data.protocol(split)
        return self.judge.evaluate(painter, self.records[split], training, protocol)

    def stage_reports(self) -> dict[str, Any]:
        return {"text_encoder": self.stage.report} if self.stage.report else {}

    def _module(self, encoder: TextEncoder) -> Any:
        config, model = self.config, plain(self.config.model)
        settings = {name: model.pop(name) for name in GENERATOR_SETTINGS}
        settings["sentence_size"] = encoder.size
        seed_everything(config.seed, verbose=False)
        with blaming("model"):
            generator = Generator(**settings)
        teacher = Path(config.text_encoder.name or config.backbone.name).name
        painter = Painter(encoder, generator, settings, torch.zeros(encoder.size), 1, teacher)
        schedule = build("scheduler", config.scheduler)
        optimization = Optimization(factory("optimizer", config.optimizer), schedule)
        parts = {"painter": painter, "optimization": optimization, "judge": self.judge.network}
        module = build("model", DictConfig(model), **parts)
        module.build_optimizers()  # refuses a wrong setting
        return module


def _cached_sentences(encoder: TextEncoder, captions: list[str]) -> Tensor:
    def encode(folder: Path) -> None:
        sentences = {"sentences": encode_texts(encoder, captions).half()}
        safetensors.torch.save_file(sentences, folder / "sentences.safetensors")

    key = [encoder.settings, weights_fingerprint(encoder.state_dict().values()), captions]
    folder = cached_folder("sentences", key, encode)
    return safetensors.torch.load_file(folder / "sentences.safetensors")["sentences"]
