"""Deep-NIC: a deep stack of IndRNN and batch norm that reads word2vec. See docs/deep_nic.md."""

from pathlib import Path
from typing import Any

from torch import Tensor
from torch.nn import functional as F
from torch.optim import Optimizer

from lightning_modules.captioning import CaptioningModule
from lightning_modules.text_generation import Tokens
from tuwen.captioning.networks.deep_nic import DeepNICDecoder
from tuwen.captioning.networks.indrnn import clamp_recurrent_weights
from tuwen.captioning.parts import Parts
from tuwen.errors import require, require_choice, require_counts
from tuwen.text.word_vectors import embedding_table, train_word2vec


class DeepNIC(CaptioningModule):
    """conf/model/deep_nic.yaml explains the settings. Those not named here are the decoder's."""

    def assemble(
        self,
        parts: Parts,
        embedding: str = "word2vec",
        embedding_file: str | Path | None = None,
        tune_word2vec: bool = False,
        word_size: int = 256,
        **network: Any,
    ) -> None:
        require_choice("model.embedding", embedding, ["word2vec", "learned", "one_hot"])
        require_counts(word_size=word_size)
        require(
            embedding == "word2vec" or not embedding_file,
            "model.embedding_file is read only with model.embedding=word2vec.",
        )
        corpus, size = parts.corpus, None if embedding == "one_hot" else word_size
        decoder = DeepNICDecoder(len(corpus.vocabulary), parts.shape, word_size=size, **network)
        if embedding == "word2vec":
            file = embedding_file or train_word2vec(corpus.sentences, word_size)
            table = embedding_table(Path(file).expanduser(), corpus.vocabulary, word_size)
            decoder.embedding.load_state_dict({"weight": table})
            decoder.embedding.requires_grad_(tune_word2vec)
        self.use_decoder(parts, decoder)

    def loss(self, tokens: Tokens) -> Tensor:
        """The negative log-likelihood of each next word, given the photo and the words before."""
        smoothing = self.task.label_smoothing  # 0 in the paper
        return F.cross_entropy(tokens.logits, tokens.targets, label_smoothing=smoothing)

    def build_optimizer(self) -> Optimizer:
        """The paper's is SGD at 0.2, on the decoder alone: Inception and word2vec stay frozen."""
        return self.optimization.build(self, pretrained=self.backbone.parameters())

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        """IndRNN's recurrent weights are bounded after each update, so gradients cannot explode."""
        super().optimizer_step(*args, **kwargs)
        clamp_recurrent_weights(self.decoder)
