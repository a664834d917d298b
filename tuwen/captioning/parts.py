"""What a captioner is built from, apart from its decoder."""

from typing import NamedTuple

from tuwen.captioning.networks.sentence_memory import SentenceMemory
from tuwen.text.corpus import Corpus
from tuwen.vision.backbone import Backbone
from tuwen.vision.features import FeatureShape


class Parts(NamedTuple):
    backbone: Backbone
    corpus: Corpus  # the training captions, with their vocabulary
    memory: SentenceMemory | None = (
        None  # if it learns from sentences, it reads photos through this
    )

    @property
    def shape(self) -> FeatureShape:
        """Of the features that the decoder reads."""
        return (self.memory or self.backbone).shape
