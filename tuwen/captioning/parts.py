"""What a captioner is built from, apart from its decoder."""

from typing import NamedTuple

from tuwen.text.corpus import Corpus
from tuwen.vision.backbone import Backbone


class Parts(NamedTuple):
    backbone: Backbone
    corpus: Corpus  # the training captions, with their vocabulary
