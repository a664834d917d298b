"""Training the GAN's text encoder against an image encoder, with AttnGAN's DAMSM losses."""

import torch
from torch import Tensor, nn

from lightning_modules.stage_module import StageModule
from tuwen.painting.damsm import matching_loss, sentence_scores, word_scores
from tuwen.painting.networks.text_encoders import LSTMTextEncoder
from tuwen.text.vocabulary import PAD
from tuwen.training.optimization import Optimization
from tuwen.vision.backbone import Backbone
from tuwen.vision.features import Features

Batch = tuple[Features | Tensor, Tensor, Tensor]  # photos, captions and groups


class TextEncoderModule(StageModule):
    backbone: Backbone

    def __init__(
        self, encoder: LSTMTextEncoder, backbone: Backbone, optimization: Optimization
    ) -> None:
        super().__init__(optimization, backbone)
        self.encoder, shape = encoder, backbone.shape
        self.photo, self.region = (
            nn.Sequential(nn.LayerNorm(size), nn.Linear(size, encoder.size))
            for size in (shape.vector_size, shape.region_size)
        )

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        photos, tokens, groups = batch
        vector, grid, _ = self.backbone.features_of(photos)
        words, sentences = self.encoder(tokens)
        by_word = word_scores(self.region(grid), words, tokens != PAD)
        by_sentence = sentence_scores(self.photo(vector), sentences)
        return matching_loss(by_word, groups) + matching_loss(by_sentence, groups)

    @torch.no_grad()
    def embed(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The photos and their sentences, in the space that they share."""
        photos = self.photo(self.backbone.features_of(batch[0]).vector)
        return photos.cpu(), self.encoder(batch[1].to(self.device))[1].cpu()
