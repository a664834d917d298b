"""DF-GAN with conditioning augmentation and CBAM. See docs/gan.md.

The text encoder is a cached stage; what trains here is the generator and the discriminator.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn
from torchmetrics import CatMetric

from lightning_modules.base import CHECKPOINT_FORMAT_VERSION, scheduled
from tuwen.errors import require, require_choice, require_counts, require_fractions
from tuwen.metrics.distances import frechet_distance
from tuwen.metrics.picture_networks import PictureNetwork
from tuwen.networks.discriminator import Discriminator
from tuwen.pipelines.painter import Painter
from tuwen.pipelines.painter_storage import save_painter
from tuwen.training.adversarial import gradient_penalty, hinge_loss
from tuwen.training.diff_augment import AUGMENTATIONS, diff_augment
from tuwen.training.optimization import Optimization


class DFGANCBAM(LightningModule):
    """conf/model/dfgan_cbam.yaml explains the settings."""

    real_features: Tensor  # of the validation photos
    shown_prompts: Sequence[str] = ()

    def __init__(
        self,
        painter: Painter,
        optimization: Optimization,
        judge: PictureNetwork,
        discriminator_width: int = 64,
        discriminator_lr_scale: float = 4.0,
        kl_weight: float = 1.0,
        penalty: bool = True,
        penalty_every: int = 1,
        average: float = 0.0,
        augment: Sequence[str] = (),
    ) -> None:
        super().__init__()
        require_counts(penalty_every=penalty_every)
        require_fractions(average=average)
        require(kl_weight >= 0 < discriminator_lr_scale, "A weight or a rate cannot be negative.")
        require(not isinstance(augment, str), "model.augment is a list, such as [translation].")
        for name in augment:
            require_choice("model.augment", name, AUGMENTATIONS)
        self.automatic_optimization = False
        self.generator, self.optimization, self.judge = painter.generator, optimization, judge
        self.discriminator = Discriminator(
            painter.text_encoder.size, self.generator.image_size, discriminator_width
        )
        self.averaged = copy.deepcopy(self.generator).requires_grad_(False) if average else None
        self.painter = replace(painter, generator=self.averaged or self.generator)
        self.discriminator_lr_scale, self.kl_weight = discriminator_lr_scale, kl_weight
        self.penalty, self.penalty_every = penalty, penalty_every
        self.average, self.augment, self.drawn = average, augment, CatMetric("disable")

    def training_step(self, batch: tuple[Tensor, Tensor], batch_index: int) -> None:
        photos, sentences = batch
        noise = torch.randn(len(photos), self.generator.noise_size, device=self.device)
        fakes, kl = self.generator(sentences, noise)
        photos, fakes = diff_augment(photos, self.augment), diff_augment(fakes, self.augment)
        losses = self._train_discriminator(photos, fakes.detach(), sentences)
        losses |= self._train_generator(fakes, kl, sentences)

        schedules: Any = self.lr_schedulers()
        for schedule in schedules:
            schedule.step()
        if self.averaged:  # forgetful at first, so that it leaves the random start behind
            update = get_ema_multi_avg_fn(min(self.average, 1 - 9 / (8 + self.global_step)))
            update([*self.averaged.parameters()], [*self.generator.parameters()], None)
        named = {f"train/{name}": loss.detach() for name, loss in losses.items()}
        self.log_dict(named, on_step=False, on_epoch=True, batch_size=len(photos), sync_dist=True)

    def _train_discriminator(
        self, photos: Tensor, fakes: Tensor, sentences: Tensor
    ) -> dict[str, Tensor]:
        judge, real = self.discriminator.judge, self.discriminator.look(photos)
        mismatched = judge(real[:-1], sentences[1:])
        hinge = hinge_loss(judge(real, sentences), self.discriminator(fakes, sentences), mismatched)
        losses, total = {"discriminator_loss": hinge}, hinge
        if self.penalty and self.global_step % self.penalty_every == 0:
            losses["penalty"] = gradient_penalty(self.discriminator, photos, sentences)
            total = hinge + self.penalty_every * losses["penalty"]
        optimizer = self.trainer.optimizers[1]
        optimizer.zero_grad()
        self._backward(total)
        # Not through Lightning's wrapper, which would count this as a second step.
        self.trainer.strategy.optimizer_step(optimizer, lambda: None)
        return losses

    def _train_generator(self, fakes: Tensor, kl: Tensor, sentences: Tensor) -> dict[str, Tensor]:
        optimizers: Any = self.optimizers()
        torch.clear_autocast_cache()  # it holds the discriminator as it was before its update
        with optimizers[0].toggle_model():
            loss = -self.discriminator(fakes, sentences).mean()
            optimizers[0].zero_grad()
            self._backward(loss + self.kl_weight * kl)
            optimizers[0].step()
        return {"generator_loss": loss} | ({"kl": kl} if self.generator.augment else {})

    def _backward(self, loss: Tensor) -> None:
        # On a GPU, autocast would reach the penalty's second derivative and overflow it.
        with torch.autocast(self.device.type, enabled=False):
            self.manual_backward(loss)

    def validation_step(self, batch: tuple[Tensor, Tensor], batch_index: int) -> None:
        seeds, sentences = batch
        features = self.judge.features(self.painter.paint(sentences, seeds.tolist()))
        self.drawn.update(torch.cat([seeds[:, None], features.to(self.device)], dim=1))

    def on_validation_epoch_end(self) -> None:
        # Processes repeat a few prompts so that each has as many.
        by_seed = {int(row[0]): row[1:] for row in self.drawn.compute().cpu()}
        fake, size = torch.stack([by_seed[seed] for seed in sorted(by_seed)]), self.judge.size
        distance = frechet_distance(self.real_features[:, :size], fake[:, :size])
        self.log(f"val/{self.judge.frechet}", distance, prog_bar=True)
        self.drawn.reset()

    def build_optimizers(self) -> list[torch.optim.Optimizer]:
        networks = (self.generator, self.discriminator)
        optimizers = [self.optimization.build(network.parameters(), []) for network in networks]
        optimizers[1].param_groups[0]["lr"] *= self.discriminator_lr_scale
        return optimizers

    def configure_optimizers(self) -> Any:
        return [
            scheduled(each, self.optimization, self.trainer) for each in self.build_optimizers()
        ]

    def on_train_start(self) -> None:
        torch.manual_seed(torch.initial_seed() + self.global_rank)  # each process its own noise

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["format_version"] = CHECKPOINT_FORMAT_VERSION

    def export(self, folder: Path) -> None:
        save_painter(self.painter, folder)
