"""A captioner of your own: one GRU, which starts from the photo."""

from typing import Any

from torch import Tensor, nn

from lightning_modules.captioning import CaptioningModule
from tuwen.captioning.parts import Parts
from tuwen.decoding.decoder import Decoder, Rows, Step
from tuwen.text.vocabulary import PAD
from tuwen.vision.features import Features, FeatureShape


class GRUDecoder(Decoder):
    def __init__(self, vocabulary_size: int, shape: FeatureShape, hidden_size: int = 256) -> None:
        super().__init__()
        self.photo = nn.Linear(shape.vector_size, hidden_size)
        self.embedding = nn.Embedding(vocabulary_size, hidden_size)
        self.gru = nn.GRU(hidden_size, hidden_size, batch_first=True)
        self.output = nn.Linear(hidden_size, vocabulary_size)

    def prepare(self, features: Features) -> Rows:
        return {"photo": self.photo(features.vector).tanh()}  # [photos, hidden]

    def forward(self, memory: Rows, words: Tensor) -> Tensor:
        hidden = self._read(words, memory["photo"])
        return self.output(hidden[words != PAD])  # [tokens, vocabulary]

    def start(self, memory: Rows) -> Rows:
        return {"hidden": memory["photo"]}

    def step(self, memory: Rows, state: Rows, words: Tensor) -> Step:
        hidden = self._read(words[:, None], state["hidden"])[:, 0]  # [rows, hidden]
        return Step(self.output(hidden), {"hidden": hidden})

    def _read(self, words: Tensor, before: Tensor) -> Tensor:
        return self.gru(self.embedding(words), before[None])[0]  # [rows, length, hidden]


class GRUCaptioner(CaptioningModule):
    def assemble(self, parts: Parts, **network: Any) -> None:
        words, shape = len(parts.corpus.vocabulary), parts.shape
        self.use_decoder(parts, GRUDecoder(words, shape, **network))
