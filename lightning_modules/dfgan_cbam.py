"""DF-GAN with conditioning augmentation and CBAM. See docs/gan.md.

The text encoder is a cached stage; what trains here is the generator and the discriminator.
"""

import copy
import inspect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import torch
from pytorch_lightning.strategies import ParallelStrategy
from torch import Tensor, nn
from torchmetrics import CatMetric

from lightning_modules.task_module import TaskModule
from tuwen.console import note
from tuwen.data.description import PhotoData
from tuwen.errors import require, require_choice, require_counts, require_fractions
from tuwen.experiment.trainers import with_scheduler
from tuwen.metrics.distances import frechet_distance
from tuwen.metrics.picture_networks import PictureNetwork
from tuwen.painting.batches import PictureDataset, PromptDataset
from tuwen.painting.code_bank import CHOOSING_NOISE, CodeBank
from tuwen.painting.codes import PhotoEncoder, with_codes
from tuwen.painting.collapse import describe_collapse
from tuwen.painting.diff_augment import AUGMENTATIONS, diff_augment
from tuwen.painting.gan_painter import GanPainter
from tuwen.painting.losses import OneWayLosses, ProjectedLosses, background_loss, redrawing_loss
from tuwen.painting.networks.discriminator import Discriminator
from tuwen.painting.networks.generator import Generator
from tuwen.painting.networks.projected_discriminator import ProjectedDiscriminator
from tuwen.painting.prompt_map import PromptMap
from tuwen.painting.stages import TextEncoderSettings, TextEncoderStage, training_set
from tuwen.painting.task import PictureTask
from tuwen.targets import Settings, make
from tuwen.training.ema import update_ema
from tuwen.training.seeds import rewound_randomness, seed_all
from tuwen.training.task import Setup

CALIBRATION_PHOTOS = 128


class MicroBatch(NamedTuple):
    share: float  # of its batch
    photos: Tensor
    sentences: Tensor
    codes: Tensor | None = None


class Drawn(NamedTuple):
    views: list[Tensor]  # the pictures, or a frozen network's features of them
    kl: Tensor
    pictures: Tensor  # before augmentation
    noise: Tensor
    real: list[Tensor] | None  # views of the photos that it redraws, with the same augmentation


class DFGANCBAM(TaskModule[GanPainter]):
    """conf/model/dfgan_cbam.yaml explains the settings."""

    task_type = PictureTask
    task: PictureTask
    feature_network: PictureNetwork  # whose features give the validation distance
    real_features: Tensor  # of the validation photos
    shown_prompts: Sequence[str] = ()
    part_size: int | None = None  # a batch's gradient is accumulated over parts of this size
    _encoder_stage: TextEncoderStage | None = None  # until the text encoder is trained

    def build(self, setup: Setup[PhotoData]) -> None:
        settings = make("text_encoder", self.task.text_encoder, TextEncoderSettings)
        self.feature_network = self.task.scorer(setup.device).network
        self._encoder_stage = TextEncoderStage(settings, self.task.text, setup.data)
        self.assemble(self._encoder_stage, **self.settings)

    def restore(self, pipeline: GanPainter) -> None:
        self.assemble(pipeline, **self.settings)

    def assemble(
        self,
        start: TextEncoderStage | GanPainter,
        discriminator_width: int = 64,
        discriminator_lr_scale: float = 4.0,
        kl_weight: float = 1.0,
        penalty: bool = True,
        penalty_every: int = 1,
        average: float = 0.0,
        augment: Sequence[str] = (),
        discriminator: str = "one_way",
        projection: Settings | None = None,
        matching_weight: float = 0.0,
        background_weight: float = 0.0,
        code_size: int = 0,
        semantic_code_size: int = 0,
        redrawing_weight: float = 5.0,
        typical_share: float = 1.0,
        **generator: object,
    ) -> None:
        """Around a new generator of the remaining settings, or around a checkpoint's painter."""
        painter = start if isinstance(start, GanPainter) else self._new_painter(start, generator)
        require_choice("model.discriminator", discriminator, ["one_way", "projected"])
        is_projected = discriminator == "projected"
        require(
            is_projected or not (matching_weight or code_size),
            "model.discriminator=one_way needs model.matching_weight=0 and model.code_size=0.",
        )
        require(matching_weight >= 0, "model.matching_weight cannot be negative.")
        require_counts(penalty_every=penalty_every)
        require_fractions(average=average)
        require(kl_weight >= 0, "model.kl_weight cannot be negative.")
        require(discriminator_lr_scale > 0, "model.discriminator_lr_scale must be above 0.")
        require(background_weight >= 0, "model.background_weight cannot be negative.")
        require(
            not background_weight or painter.generator.draws[0] > 3,
            "model.background_weight needs a model.noise_size of at least 4.",
        )
        require(redrawing_weight >= 0, "model.redrawing_weight cannot be negative.")
        require(0 < typical_share <= 1, "model.typical_share must be above 0, and at most 1.")
        require_counts(0, semantic_code_size=semantic_code_size)
        semantic_code_size = semantic_code_size if code_size else 0
        if code_size:
            self._validate_codes(
                code_size, semantic_code_size, painter.generator, background_weight
            )
        require(not isinstance(augment, str), "model.augment is a list, such as [translation].")
        for name in augment:
            require_choice("model.augment", name, AUGMENTATIONS)
        self.generator, self.automatic_optimization = painter.generator, False
        sizes = painter.text_encoder.size, self.generator.image_size, discriminator_width
        self.discriminator: Any
        self.losses: OneWayLosses | ProjectedLosses
        if is_projected:
            self.discriminator = ProjectedDiscriminator(*sizes, **projection or {})
            self.losses = ProjectedLosses(self.discriminator, matching_weight)
            names = (network.name for network in self.discriminator.networks().values())
            painter = replace(painter, projected_through=" and ".join(names))
        else:
            self.discriminator = Discriminator(*sizes, painter.settings.get("gates", False))
            self.losses = OneWayLosses(self.discriminator)
        self.photo_encoder = None
        if code_size:
            self.photo_encoder = PhotoEncoder(
                self.discriminator.frozen, code_size, semantic_code_size
            )
        self.averaged = copy.deepcopy(self.generator).requires_grad_(False) if average else None
        self.pipeline = replace(painter, generator=self.averaged or self.generator)
        self.discriminator_lr_scale, self.kl_weight = discriminator_lr_scale, kl_weight
        self.penalty, self.penalty_every = penalty, penalty_every
        self.background_weight, self.typical_share = background_weight, typical_share
        self.redrawing_weight, self.is_semantic = redrawing_weight, semantic_code_size > 0
        self.average, self.augment, self.drawn = average, augment, CatMetric("disable")

    def _validate_codes(
        self, size: int, semantic_size: int, generator: Generator, background_weight: float
    ) -> None:
        require_counts(code_size=size)
        require(
            self.task.crop_room == 1,
            "A code is of a whole photo, so a crop_room above 1 needs model.code_size=0.",
        )
        require(
            generator.draws[0] >= (least := size + semantic_size + CHOOSING_NOISE),
            f"model.code_size={size} with model.semantic_code_size={semantic_size} needs a "
            f"model.noise_size of at least {least}.",
        )
        require(
            not (generator.mirror or background_weight),
            "A photo's code decides its side and its background, so model.mirror and "
            "model.background_weight need model.code_size=0.",
        )

    def _new_painter(self, stage: TextEncoderStage, settings: Settings) -> GanPainter:
        encoder, given = stage.encoder, stage.settings.name or stage.settings.file
        # Defaults are recorded too, so that changing one never changes a stored model.
        arguments = inspect.signature(Generator).bind(encoder.size, **settings)
        arguments.apply_defaults()
        seed_all(self.task.seed)
        generator, recorded = Generator(**arguments.arguments), dict(arguments.arguments)
        teacher = Path(given or self.task.backbone["name"]).name
        return GanPainter(encoder, generator, recorded, torch.zeros(encoder.size), 1, teacher)

    def build_datasets(self, setup: Setup[PhotoData]) -> dict[str, PictureDataset | PromptDataset]:
        """Runs the stages: the text encoder, its sentence vectors and the resized photos."""
        task, painter, photos = self.task, self.pipeline, setup.data.photos_of()
        scoring, stage, self._encoder_stage = task.scorer(setup.device), self._encoder_stage, None
        if self.photo_encoder:
            self.photo_encoder.require_photos(len(photos["train"]))
        for split in ("val", "test"):
            scoring.warm_cache(painter, photos[split], split)
        if stage:
            stage.train(setup, task.backbone, task.backbone_lr_scale)
            self.reports |= {"text_encoder": stage.report} if stage.report else {}
        painter.text_encoder.eval().requires_grad_(False).to(setup.device)
        standardizes = bool(stage and stage.settings.standardize)
        training = training_set(painter, setup.data, standardizes, task.crop_room)
        training.batches_at_once, self.part_size = (
            task.accumulate_grad_batches,
            setup.data.batch_size,
        )
        captions = [text for record in photos["train"] for text in record.captions]
        if stage and (name := stage.settings.multilingual) and setup.data.language == "en":
            painter.prompt_map = PromptMap.fitted(name, captions, training.sentences)
        self.cut_training_texts = sum(bool(painter.words_past_limit(text)) for text in captions)
        if painter.adversary():
            seed_all(task.seed)
            rows = torch.randperm(len(training))[:CALIBRATION_PHOTOS].tolist()
            real = training.collate(rows)[0].to(setup.device)
            self.discriminator.to(setup.device).calibrate(real)
        if self.photo_encoder:
            encoded = self.photo_encoder.encode(training, self.discriminator.frozen)
            training.codes, training.typicality = encoded
            painter.code_bank = painter.code_bank or CodeBank.of(training, self.typical_share)
        if not hasattr(self, "feature_network"):  # a restored module gets it with its data
            self.feature_network = scoring.network
        self.real_features = scoring.real_features(
            photos["val"], painter.image_size, self.feature_network
        )
        self.shown_prompts = [prompt.text for prompt in scoring.prompts(photos["val"], "val")]
        return {"train": training, "val": PromptDataset(painter.sentences(self.shown_prompts))}

    def on_train_start(self) -> None:
        """A restored painter goes on to draw from the photos that it now learns."""
        if isinstance(training := self.datasets.get("train"), PictureDataset):
            self.pipeline.code_bank = CodeBank.of(training, self.typical_share)

    def training_step(self, batch: Sequence[Tensor], batch_index: int) -> None:
        count = len(batch[0])
        pieces = zip(*(tensor.split(self.part_size or count) for tensor in batch), strict=True)
        parts = [MicroBatch(len(tensors[0]) / count, *tensors) for tensors in pieces]
        # With one micro-batch, both updates reuse its pictures. With more, that would cost memory.
        drawn = self._draw(parts[0]) if len(parts) == 1 else None
        losses = self._train_discriminator(parts, drawn) | self._train_generator(parts, drawn)

        schedules: Any = self.lr_schedulers()
        for schedule in schedules:
            schedule.step()
        if self.averaged:
            weights = self.averaged.parameters(), self.generator.parameters()
            update_ema(*weights, self.average, self.global_step - 1)
        named = {f"train/{name}": loss for name, loss in losses.items()}
        self.log_dict(named, on_step=False, on_epoch=True, batch_size=count, sync_dist=True)

    def _draw(self, part: MicroBatch) -> Drawn:
        noise = torch.randn(len(part.photos), self.generator.noise_size, device=self.device)
        if part.codes is not None:
            noise = with_codes(noise, part.codes)
        pictures, kl = self.generator(part.sentences, noise)
        real = None
        if part.codes is not None:
            with torch.no_grad(), rewound_randomness(self.device):  # both get one augmentation
                real = self._views(part.photos)
        return Drawn(self._views(pictures), kl, pictures, noise, real)

    def _views(self, pictures: Tensor) -> list[Tensor]:
        return self.losses.views(diff_augment(pictures, self.augment))

    def _train_discriminator(
        self, parts: list[MicroBatch], drawn: Drawn | None
    ) -> dict[str, Tensor]:
        optimizer, losses = self.trainer.optimizers[1], defaultdict[str, Any](float)
        optimizer.zero_grad()
        for number, part in enumerate(parts, start=1):
            share, photos, sentences, _ = part
            with torch.no_grad():
                own = drawn or self._draw(part)
                fakes, real = [view.detach() for view in own.views], own.real or self._views(photos)
            total = self.losses.discriminator_loss(real, fakes, sentences)
            losses["discriminator_loss"] += share * total.detach()
            if self.penalty and self.global_step % self.penalty_every == 0:
                penalty = self.losses.penalty(real, sentences)
                losses["penalty"] += share * penalty.detach()
                total = total + self.penalty_every * penalty
            self._backward(share * total, is_last=number == len(parts))
        # Not through Lightning's wrapper, which would count this as a second step.
        self.trainer.strategy.optimizer_step(optimizer, lambda: None)
        return losses

    def _train_generator(self, parts: list[MicroBatch], drawn: Drawn | None) -> dict[str, Tensor]:
        optimizers: Any = self.optimizers()
        losses = defaultdict[str, Any](float)
        torch.clear_autocast_cache()  # it holds the discriminator as it was before its update
        with optimizers[0].toggle_model():
            optimizers[0].zero_grad()
            for number, part in enumerate(parts, start=1):
                share, photos, sentences, _ = part
                fakes, kl, pictures, noise, real = drawn or self._draw(part)
                loss = self.losses.generator_loss(fakes, sentences)
                total = loss + self.kl_weight * kl
                if real:
                    redrawing = redrawing_loss(fakes, real, pictures, photos, self.is_semantic)
                    losses["redrawing_loss"] += share * redrawing.detach()
                    total = total + self.redrawing_weight * redrawing
                if self.background_weight:
                    background = background_loss(pictures, noise, photos)
                    losses["background_loss"] += share * background.detach()
                    total = total + self.background_weight * background
                self._backward(share * total, is_last=number == len(parts))
                losses["generator_loss"] += share * loss.detach()
                if self.generator.augment:
                    losses["kl"] += share * kl.detach()
            optimizers[0].step()
        return losses

    def _backward(self, loss: Tensor, is_last: bool) -> None:
        """Processes average their gradients once, with a batch's last part."""
        strategy = self.trainer.strategy
        is_held = isinstance(strategy, ParallelStrategy) and not is_last
        no_sync = cast(ParallelStrategy, strategy).block_backward_sync if is_held else nullcontext
        # On a GPU, autocast would reach the penalty's second derivative and overflow it.
        with no_sync(), torch.autocast(self.device.type, enabled=False):
            self.manual_backward(loss)

    def compilable_parts(self) -> Iterable[nn.Module]:
        """The one-way discriminator's penalty reads its layers, which compiling would hide."""
        return [self.generator, *self._frozen_networks().values()]

    def frozen_weights(self) -> dict[str, Any]:
        if self.pipeline.adversary() and self.discriminator.is_published:
            return nn.ModuleDict(self._frozen_networks()).state_dict(prefix="discriminator.")
        return {}

    def _frozen_networks(self) -> dict[str, nn.Module]:
        return self.discriminator.networks() if self.pipeline.adversary() else {}

    def on_validation_start(self) -> None:
        """Averaged weights need batch statistics of their own."""
        if not (self.averaged and self.pipeline.settings.get("batch_norm")):
            return
        training = cast(PictureDataset, self.datasets["train"])
        self.averaged.measure_batch_statistics(training.sentences, self.pipeline.steer)

    def on_train_end(self) -> None:
        self.on_validation_start()

    def validation_step(self, batch: tuple[Tensor, Tensor], batch_index: int) -> None:
        seeds, sentences = batch
        features = self.feature_network.features(self.pipeline.paint(sentences, seeds.tolist()))
        self.drawn.update(torch.cat([seeds[:, None], features.to(self.device)], dim=1))

    def on_validation_epoch_end(self) -> None:
        # Processes repeat a few prompts so that each has as many.
        by_seed = {int(row[0]): row[1:] for row in self.drawn.compute().cpu()}
        fake, size = (
            torch.stack([by_seed[seed] for seed in sorted(by_seed)]),
            self.feature_network.size,
        )
        distance = frechet_distance(self.real_features[:, :size], fake[:, :size])
        self.log(f"val/{self.feature_network.frechet}", distance, prog_bar=True)
        self.drawn.reset()
        is_watched = self.trainer.is_global_zero and self.global_step and self.shown_prompts
        if is_watched and (fault := describe_collapse(self.pipeline, self.shown_prompts[0])):
            note(f"Warning: the generator may have collapsed by step {self.global_step}. {fault}")

    def build_optimizers(self) -> list[torch.optim.Optimizer]:
        networks = (self.generator, self.discriminator)
        optimizers = [self.optimization.build(network) for network in networks]
        optimizers[1].param_groups[0]["lr"] *= self.discriminator_lr_scale
        return optimizers

    def configure_optimizers(self) -> Any:
        return [
            with_scheduler(each, self.optimization, self.trainer)
            for each in self.build_optimizers()
        ]
