"""What a captioner is built from, apart from its decoder."""

from dataclasses import dataclass

from tuwen.captioning.decoder_captioner import DecoderCaptioner
from tuwen.captioning.self_critical import SelfCritical
from tuwen.decoding.search import Search
from tuwen.text.corpus import Corpus
from tuwen.training.optimization import Optimization
from tuwen.vision.backbone import Backbone


@dataclass(frozen=True)
class Parts:
    backbone: Backbone
    corpus: Corpus
    search: Search
    optimization: Optimization
    label_smoothing: float = 0.0
    scoring_tokenizer: str = "auto"
    scheduled_sampling: float = 0.0
    self_critical: SelfCritical | None = None
    start: DecoderCaptioner | None = None  # whose weights it is fine-tuned from
    start_name: str = ""
